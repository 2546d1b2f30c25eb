//! `CLASS`: rules that take their sections where the class is defined, and place them where it is used.
//!
//! The first use gets the class's own rules. Each later use gets copies, which match nothing: sections come to them
//! only by [spilling](crate::spilling).

use tsugi_base::{Id, Result};
use tsugi_script::{ClassUse, InputRule, Name};

use crate::class_table::{Class, Use};
use crate::matching::flag_masks;
use crate::program::Rule;
use crate::{OutputId, Program, RuleId, error_at};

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
