//! Which sections may share code, and what the layout may still do to them.

use hashbrown::{HashMap, HashSet};
use object::elf;
use tsugi_layout::{Layout, Matcher, Output, Program, RuleId, SectionId, Step};
use tsugi_machine_code::InstructionSet;
use tsugi_script::Sort;
use tsugi_shrink::Parting;

use crate::inputs::{Inputs, Place};
use crate::options::Options;
use crate::rewrite::machine_code::{self, CodeSection};
use crate::select::Draft;

/// With less code than this, every Thumb core's veneers fit behind the whole of an output section.
const CODE_WITHOUT_VENEERS: u64 = 1 << 20;
/// Holes that leave every four-byte call of a group in reach.
const SMALL_HOLES: u64 = 128 << 10;
/// Code that is spread over regions is shared only within portions of about this size, which stay whole.
const PORTION: u64 = 8 << 10;

pub struct Group {
    /// In the order of a plain link, with the sections of data between those of code.
    pub sections: Vec<SectionId>,
    /// How many of them belong to earlier rules than the last, in which the shared code will lie.
    pub ahead: usize,
    /// Whether that order is known.
    pub is_in_order: bool,
    /// It has the code that may yet move to another rule, which counts as data in all other groups.
    pub is_loose: bool,
    pub parting: Parting,
}

pub fn of(draft: &Draft, code: &[CodeSection], matcher: &Matcher, options: &Options) -> Vec<Group> {
    let Draft { inputs, live, layout, .. } = draft;
    let mut by_rule = HashMap::<Option<RuleId>, Vec<SectionId>>::new();
    for id in inputs.tables.iter().flat_map(|table| table.sections()).filter(|&id| live[id]) {
        by_rule.entry(matcher.rule_of(inputs.matches[id])).or_default().push(id);
    }
    let members = |rule: Option<RuleId>| by_rule.get(&rule).map_or(&[][..], Vec::as_slice);
    let size_of_code = |&id: &SectionId| machine_code::find(code, id).map_or(0, |_| inputs.sections[id].size);
    let code_size = |rule: RuleId| members(Some(rule)).iter().map(size_of_code).sum::<u64>();
    let is_thumb = code.first().is_some_and(|first| first.facts.set == InstructionSet::Thumb);
    let has_veneers = is_thumb
        && (options.arm.stub_group_size.is_some()
            || code.iter().map(|code| size_of_code(&code.id)).sum::<u64>() > CODE_WITHOUT_VENEERS);
    let loaded = live.ids().filter(|&id| {
        live[id] && inputs.sections[id].has(elf::SHF_ALLOC) && inputs.sections[id].kind != elf::SHT_NOBITS
    });
    let image_size = loaded.fold(0u64, |sum, id| sum.saturating_add(inputs.sections[id].size));

    let unordered =
        |sections, is_loose| Group { sections, ahead: 0, is_in_order: false, is_loose, parting: Parting::Never };
    let mut groups =
        vec![unordered(members(None).to_vec(), false), unordered(code.iter().map(|it| it.id).collect(), true)];
    for output in layout.program.outputs.iter() {
        let holes = holes_among(output, layout, image_size);
        let is_spread = !output.syntax.trailer.further_regions.is_empty() || (holes > SMALL_HOLES && !is_thumb);
        let parting = match () {
            () if has_veneers => Parting::Anywhere,
            () if holes != 0 && !is_spread => Parting::BetweenBundles,
            () => Parting::Never,
        };
        for rules in joined_rules(&layout.program, output, |rule| if is_spread { 0 } else { code_size(rule) }) {
            let (main, sections) =
                (rules[rules.len() - 1], rules.iter().flat_map(|&rule| members(Some(rule))).copied());
            let (is_in_order, mut size) = (keeps_order(&layout.program, main), 0);
            let sections: Vec<SectionId> = sections.collect();
            let ahead = sections.len() - members(Some(main)).len();
            let portions = sections.split_inclusive(|&id| {
                size += inputs.sections[id].size;
                let is_full = is_spread && size >= PORTION;
                size = if is_full { 0 } else { size };
                is_full
            });
            groups.extend(portions.map(|portion| Group {
                sections: portion.to_vec(),
                ahead,
                is_in_order,
                is_loose: false,
                parting,
            }));
        }
    }
    groups
}

/// The size of the reserved ranges that the section may have to flow around.
fn holes_among(output: &Output, layout: &Layout, image_size: u64) -> u64 {
    let (mut total, is_own) =
        (0u64, |region| [output.region, output.load_region].contains(&Some(region)) || output.region.is_none());
    for hole in layout.state.reserved.iter().filter(|hole| is_own(hole.region)) {
        let room_before = hole.range.start - layout.state.regions[hole.region].origin;
        if room_before != 0 && room_before.saturating_sub(total) < image_size.saturating_add(image_size / 8) {
            total = total.saturating_add(hole.range.end - hole.range.start);
        }
    }
    total
}

/// The rules ahead of the one with the most code join it, as `*(.text.startup*)` does `*(.text*)`, if nothing stands
/// between them.
fn joined_rules(program: &Program, output: &Output, code_size: impl Fn(RuleId) -> u64) -> Vec<Vec<RuleId>> {
    let rule_of = |step: &Step| if let Step::Inputs(rule) = *step { Some(rule) } else { None };
    let is_free = |step: &Step| rule_of(step).is_some_and(|rule| keeps_order(program, rule));
    let mut joined = Vec::new();
    for run in output.steps.chunk_by(|one, other| is_free(one) && is_free(other)) {
        let rules: Vec<RuleId> = run.iter().filter_map(rule_of).collect();
        let Some(main) = (0..rules.len()).rev().max_by_key(|&index| code_size(rules[index])) else { continue };
        joined.push(rules[..=main].to_vec());
        joined.extend(rules[main + 1..].iter().map(|&rule| vec![rule]));
    }
    joined
}

/// Whether a rule lays its sections out one behind the other, as they come.
pub fn keeps_order(program: &Program, rule: RuleId) -> bool {
    let (rule, output) = (&program.rules[rule].syntax, &program.outputs[program.rules[rule].output]);
    let is_plain = output.syntax.input_alignment.is_none() && output.syntax.constraint.is_none() && !output.discards();
    let is_unsorted = |sort| matches!(sort, Sort::Unspecified | Sort::Never);
    is_plain
        && rule.as_ref().is_some_and(|rule| !rule.sorts_files && rule.sections.iter().all(|it| is_unsorted(it.sort)))
}

/// All that the functions of `REACHABLE_FROM` rules refer to, however indirectly. The rules choose from it later.
/// `reached` adds what no relocation leads to, such as a callback that their callers pass in.
pub fn within_reach_of_rules(inputs: &Inputs, program: &Program, reached: &[SectionId]) -> HashSet<SectionId> {
    let (mut found, mut pending) = (HashSet::new(), Vec::from_iter(reached.iter().copied().map(Place::Section)));
    for (_, name, _) in program.rules_by_reach() {
        for file in inputs.files.ids() {
            let object = &inputs.files[file].object;
            let named = (1..object.symbol_count()).filter(|&index| object.name_of(index) == name.as_bytes());
            pending.extend(named.map(|index| inputs.definition(file, index).place));
        }
    }
    while let Some(place) = pending.pop() {
        if let Place::Section(id) = place
            && found.insert(id)
        {
            pending.extend(
                inputs.relocations(id).iter().map(|it| inputs.definition(inputs.sections[id].file, it.symbol).place),
            );
        }
    }
    found
}
