//! Tells the rules that collect a table from those that take what compilers emit by themselves.

use tsugi_script::Sort;

use crate::{Program, RuleId};

/// A pattern that takes one of these names, or any that starts with it, takes what compilers emit by themselves.
const ORDINARY: [&str; 8] = [".text", ".rodata", ".srodata", ".data", ".sdata", ".bss", ".sbss", "COMMON"];

impl Program {
    pub fn takes_ordinary_sections(&self, rule: RuleId) -> bool {
        let Some(syntax) = &self.rules[rule].syntax else { return false };
        let mut names = ORDINARY.iter().flat_map(|&name| [name.to_owned(), format!("{name}.any")]);
        syntax.reachable_from.is_some()
            || names.any(|name| syntax.sections.iter().any(|pattern| pattern.name.matches(name.as_bytes())))
    }

    /// `KEEP(*(SORT(.commands.*)))` needs no symbols of the script: the objects mark its ends, with sections whose names
    /// sort first and last.
    pub fn sorts_a_table(&self, rule: RuleId) -> bool {
        let is_by_name = |sort| matches!(sort, Sort::Name | Sort::NameThenAlignment | Sort::InitPriority);
        let syntax = self.rules[rule].syntax.as_ref();
        syntax.is_some_and(|it| it.keeps && it.sections.iter().any(|pattern| is_by_name(pattern.sort)))
            && !self.takes_ordinary_sections(rule)
    }
}

/// What the end of a range may be called, if this names its start: `__bss_end` for `__bss_start`, `_ebss` for `_sbss`.
pub fn end_names(start: &str) -> impl Iterator<Item = String> {
    const WORDS: [(&str, &str); 6] =
        [("start", "end"), ("start", "stop"), ("begin", "end"), ("START", "END"), ("Start", "End"), ("_s", "_e")];
    WORDS.into_iter().filter(|(word, _)| start.contains(word)).map(|(word, other)| start.replacen(word, other, 1))
}
