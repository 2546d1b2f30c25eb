//! The classes of a script, and where each is used.

use hashbrown::HashMap;
use tsugi_base::{Diagnostic, Result};
use tsugi_script::Name;

use crate::{InputSection, RuleId};

#[derive(Clone, Default)]
pub(crate) struct Classes {
    /// In the order of their definitions.
    pub all: Vec<Class>,
    pub by_name: HashMap<String, usize>,
    /// For each rule of a class, where its sections may go.
    pub uses: HashMap<RuleId, Vec<Use>>,
}

#[derive(Clone)]
pub(crate) struct Class {
    pub name: Name,
    pub rules: Vec<RuleId>,
    pub is_used: bool,
}

#[derive(Clone)]
pub(crate) struct Use {
    pub rule: RuleId,
    pub required_flags: u32,
    pub forbidden_flags: u32,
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
