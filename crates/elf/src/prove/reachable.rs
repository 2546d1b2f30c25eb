//! Finds the sections that `REACHABLE_FROM` rules take.
//!
//! Code is taken if the function can call it. A constant must also be named by a relocation in something that is
//! reached: an address alone may be that of a table between two script symbols, which would be left empty, or of
//! whichever section happens to hold the one copy of a merged string.

use std::collections::{BTreeMap, BTreeSet};

use bstr::ByteSlice;
use object::elf;
use tsugi_base::Diagnostic;
use tsugi_layout::{OutputId, RuleId, SectionId};
use tsugi_stack::{Reach, Reached};

use super::code::Code;
use super::sections::SectionMap;
use crate::format::Relocation;
use crate::image::Image;
use crate::inputs::{Place, Role};
use crate::select::Draft;

/// Adds what the rules need and do not have yet. Nothing is ever taken out again, so the rounds come to an end.
pub fn extend(taken: &mut BTreeMap<SectionId, RuleId>, code: &Code<'_>, draft: &Draft) -> Vec<Diagnostic> {
    let (image, program) = (code.image, &draft.layout.program);
    if program.rules_by_reach().next().is_none() {
        return Vec::new();
    }
    let (map, mut messages, mut decided) = (SectionMap::new(image, draft), Vec::new(), BTreeSet::new());
    let entries = Vec::from_iter(code.entries().filter_map(|entry| map.at(code.graph.function(entry).address)));
    for (rule, name, place) in program.rules_by_reach() {
        let mut say = |message: Diagnostic| messages.push(message.at(place.clone(), ""));
        let Ok(function) = code.function(name).map_err(&mut say) else { continue };
        let (reach, output) = (Reach::of(code.graph, function), program.rules[rule].output);
        if let obstacles @ [_, ..] = &reach.obstacles()[..] {
            say(code.explain(
                Diagnostic::warning(format!("`{name}` may need more than this rule takes")).of_lint("incomplete-reach"),
                obstacles,
            ));
        }
        // Of two such rules, the first wins.
        for id in needed(&map, &reach, code).into_iter().filter(|&id| decided.insert(id)) {
            if image.layout.state.positions[id].output.is_some_and(|part| image.layout.whole_of(part) == output) {
                continue;
            }
            if let Some(reason) = reason_to_stay(id, output, image, &entries) {
                let (section, file) = (image.inputs.sections[id].name.as_bstr(), image.inputs.source_of(id));
                let message =
                    format!("`{name}` needs `{section}` of {}, which cannot move", image.inputs.origins[file]);
                say(Diagnostic::warning(message).of_lint("incomplete-reach").note(reason));
            } else {
                taken.entry(id).and_modify(|other| *other = rule.min(*other)).or_insert(rule);
            }
        }
    }
    messages
}

fn reason_to_stay(id: SectionId, output: OutputId, image: &Image<'_>, entries: &[SectionId]) -> Option<&'static str> {
    let (inputs, section, target) = (image.inputs, &image.inputs.sections[id], &image.layout.state.outputs[output]);
    let is_reset_vector = |it: Relocation| {
        it.offset == 4
            && matches!(inputs.definition(section.file, it.symbol).place, Place::Section(home) if entries.contains(&home))
    };
    let is_listed = inputs.matches[id].is_kept || !section.name.starts_with(b".");
    if entries.contains(&id) && target.is_copied() {
        Some("it holds the entry point, which runs before anything is copied; compile with -ffunction-sections")
    } else if !section.has(elf::SHF_EXECINSTR) && inputs.relocations(id).iter().any(is_reset_vector) {
        Some("it is a vector table, which the core reads at reset")
    } else if matches!(section.name, b".init" | b".fini") {
        Some("the sections of that name form one function")
    } else if is_listed && !section.has(elf::SHF_EXECINSTR) && !is_plain_constant(section.name) {
        Some("data that is in a KEEP, or has no dot before its name, is taken for part of a table")
    } else {
        None
    }
}

/// The compiler's own names for constants that it pools, which no table is made of.
fn is_plain_constant(name: &[u8]) -> bool {
    name == b".rodata" || name.starts_with(b".rodata.cst") || name.starts_with(b".rodata.str")
}

/// The code and the constants. Variables are passed through, since they may point to constants.
fn needed(map: &SectionMap, reach: &Reach<'_>, code: &Code<'_>) -> BTreeSet<SectionId> {
    let (inputs, state) = (code.image.inputs, &code.image.layout.state);
    let (mut needed, mut reached) = (BTreeSet::new(), BTreeSet::new());
    for item in reach.all() {
        reached.extend(map.within(item.addresses(code.graph)));
        if let Reached::Function(_) = item {
            needed.extend(map.within(item.addresses(code.graph)));
        }
    }
    for &user in &reached {
        for relocation in inputs.relocations(user).iter() {
            if let Place::Section(id) = inputs.definition(inputs.sections[user].file, relocation.symbol).place
                && (reached.contains(&id) || inputs.bodies[id].role == Role::Mergeable)
            {
                needed.insert(id);
            }
        }
    }
    needed.retain(|&id| {
        let section = &inputs.sections[id];
        matches!(inputs.bodies[id].role, Role::Plain | Role::Mergeable)
            && section.has(elf::SHF_ALLOC)
            && !(section.has(elf::SHF_WRITE) || section.has(elf::SHF_TLS) || section.has(elf::SHF_LINK_ORDER))
            && state.positions[id].output.is_some()
    });
    needed
}
