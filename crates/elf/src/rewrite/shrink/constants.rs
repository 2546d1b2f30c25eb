//! Which read-only data may change places, and an order for it that needs little padding.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hashbrown::HashSet;
use object::elf;
use rayon::prelude::*;
use tsugi_base::Id;
use tsugi_layout::{FileId, Matcher, Program, RuleId, SectionId, Step};
use tsugi_script::{FilePattern, InputRule};

use super::{groups, permissions};
use crate::inputs::{Inputs, Sequence};
use crate::select::Draft;

pub fn orders(Draft { inputs, live, layout, .. }: &Draft, matcher: &Matcher) -> Vec<Sequence> {
    let of_file = |file: FileId| {
        let is_constant = |&id: &SectionId| {
            let section = &inputs.sections[id];
            let is_plain =
                !section.has(elf::SHF_WRITE) && !section.has(elf::SHF_EXECINSTR) && !section.has(elf::SHF_GNU_RETAIN);
            live[id] && is_plain && section.has(elf::SHF_ALLOC) && section.size != 0 && !inputs.matches[id].is_kept
        };
        let mut sections: Vec<SectionId> = inputs.tables[file].sections().filter(is_constant).collect();
        if !sections.is_empty() {
            let (object, is_compiled) = (&inputs.files[file].object, permissions::is_compiled(inputs, file));
            let names = (1..object.symbol_count()).map(|index| object.name_of(index)).collect();
            sections.retain(|&id| is_compiled && is_named_by_compiler(inputs, id, &names));
        }
        sections
    };
    let mut by_rule = BTreeMap::<RuleId, Vec<SectionId>>::new();
    for id in (0..inputs.files.len()).into_par_iter().map(FileId::new).flat_map_iter(of_file).collect::<Vec<_>>() {
        matcher.rule_of(inputs.matches[id]).into_iter().for_each(|rule| by_rule.entry(rule).or_default().push(id));
    }
    by_rule.retain(|&rule, _| groups::keeps_order(&layout.program, rule) && takes_any_constant(&layout.program, rule));
    let order = |mut sections: Vec<SectionId>| {
        // Code of the same rule stays together, and nothing comes ahead of what was before all the constants.
        let place = sections[sections.len() - 1];
        sections.sort_by_key(|&id| Reverse(inputs.sections[id].alignment_log2));
        Sequence { place, sections }
    };
    by_rule.into_values().map(order).collect()
}

/// A name that the programmer gave may be that of a table, whose entries are walked in the order of the link.
fn is_named_by_compiler(inputs: &Inputs, id: SectionId, symbols: &HashSet<&[u8]>) -> bool {
    let section = &inputs.sections[id];
    match section.name.strip_prefix(b".rodata") {
        Some([]) => true,
        Some([b'.', own @ ..]) => section.has(elf::SHF_MERGE) || own.starts_with(b".L") || symbols.contains(own),
        _ => false,
    }
}

/// Nobody can walk what such a rule takes, but for a checksum, unless it stands alone between two symbols.
fn takes_any_constant(program: &Program, rule: RuleId) -> bool {
    let steps = &program.outputs[program.rules[rule].output].steps;
    let is_label = |step: &Step| matches!(step, Step::Assign(id) if !program.assignments[*id].moves_dot());
    let is_bracketed = |steps: &[Step]| {
        is_label(&steps[0]) && matches!(steps[1], Step::Inputs(own) if own == rule) && is_label(&steps[2])
    };
    let takes_any_file = |syntax: &&InputRule| matches!(&syntax.file, FilePattern::Name(name) if name.text() == "*");
    let mut patterns = program.rules[rule].syntax.iter().filter(takes_any_file).flat_map(|syntax| &syntax.sections);
    patterns.any(|pattern| pattern.name.matches(b".rodata.\x01")) && !steps.windows(3).any(is_bracketed)
}
