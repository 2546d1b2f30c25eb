//! `CLASS`: rules that take their sections where the class is defined, and place them where it is used.
//!
//! The first use gets the class's own rules. Each later use gets copies, which match nothing: sections come to them
//! only by [spilling](crate::spilling).

use hashbrown::HashMap;
use tsugi_base::{Diagnostic, Id, Result};
use tsugi_script::{ClassUse, InputRule, Name};

use crate::matching::flag_masks;
use crate::program::Rule;
use crate::{InputSection, OutputId, Program, RuleId, error_at};

#[derive(Clone, Default)]
pub(crate) struct Classes {
    /// In the order of their definitions.
    all: Vec<Class>,
    by_name: HashMap<String, usize>,
    /// For each rule of a class, where its sections may go.
    uses: HashMap<RuleId, Vec<Use>>,
}

#[derive(Clone)]
struct Class {
    name: Name,
    rules: Vec<RuleId>,
    is_used: bool,
}

#[derive(Clone)]
struct Use {
    rule: RuleId,
    required_flags: u32,
    forbidden_flags: u32,
}

impl Classes {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// The rules that may place a section which `rule` matches, in order.
    pub fn places(&self, rule: RuleId, section: &InputSection<'_>) -> Vec<RuleId> {
        let admits = |it: &&Use| section.flags & (it.required_flags | it.forbidden_flags) == it.required_flags;
        self.uses.get(&rule).map_or(vec![rule], |uses| uses.iter().filter(admits).map(|it| it.rule).collect())
    }

    pub fn check_used(&self) -> Result<()> {
        let Some(Class { name, .. }) = self.all.iter().find(|class| !class.is_used) else { return Ok(()) };
        let error = Diagnostic::error(format!("no section uses class `{}`", name.text)).at(name.place.clone(), "");
        Err(error.note(format!("write `CLASS({})` inside an output section below it", name.text)).into())
    }
}

impl Program {
    pub fn has_classes(&self) -> bool {
        !self.classes.is_empty()
    }

    /// Whether some class is used in several places.
    pub fn has_spilling_class(&self) -> bool {
        self.classes.uses.values().any(|uses| uses.len() > 1)
    }

    pub(crate) fn add_class(&mut self, name: Name, rules: Vec<InputRule>) -> Result<()> {
        if self.classes.by_name.insert(name.text.clone(), self.classes.all.len()).is_some() {
            return Err(error_at(&name.place, format!("class `{}` is defined twice", name.text)));
        }
        if let Some(rule) = rules.iter().find(|rule| rule.reachable_from.is_some()) {
            return Err(error_at(&rule.place, "REACHABLE_FROM cannot stand in a class"));
        }
        // The first use gives them their section.
        let add = |rule| self.rules.push(Rule { syntax: Some(rule), output: OutputId::new(0), copy_of: None });
        let rules = rules.into_iter().map(add).collect();
        self.classes.all.push(Class { name, rules, is_used: false });
        Ok(())
    }

    /// The rules that stand for a use of a class.
    pub(crate) fn use_class(&mut self, used: &ClassUse, output: OutputId) -> Result<Vec<RuleId>> {
        let Some(&index) = self.classes.by_name.get(&used.name.text) else {
            return Err(error_at(
                &used.name.place,
                format!("class `{}` is not defined above this use", used.name.text),
            ));
        };
        let (class, (required_flags, forbidden_flags)) = (&mut self.classes.all[index], flag_masks(&used.flags)?);
        let is_first = !std::mem::replace(&mut class.is_used, true);
        let place = |&own: &RuleId| {
            self.rules[own].syntax.iter_mut().for_each(|syntax| syntax.keeps |= used.keeps);
            let copy = Rule { output, copy_of: Some(own), ..self.rules[own].clone() };
            let rule = if is_first { own } else { self.rules.push(copy) };
            self.rules[rule].output = output;
            self.classes.uses.entry(own).or_default().push(Use { rule, required_flags, forbidden_flags });
            rule
        };
        Ok(class.rules.iter().map(place).collect())
    }
}
