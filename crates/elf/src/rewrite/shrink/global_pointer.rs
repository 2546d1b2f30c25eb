//! Chooses where RISC-V's `gp` points, if the script only provides it.
//!
//! Relaxation deletes the `lui` of an address within 2 KiB of `gp`. Scripts aim it at small variables, but many programs
//! name constants more often. Then the constants that are named most for their size are put together, and `gp` among them.

use std::cmp::Reverse;

use hashbrown::{HashMap, HashSet};
use object::elf;
use tsugi_base::Id;
use tsugi_layout::{Matcher, RuleId, SectionId, Step};
use tsugi_machine_code::{RelocationKind, Target};
use tsugi_shrink::{Input, Value, Why};

use super::id_of;

use crate::inputs::{Definition, Inputs, Place, Role, Sequence, Shrinkage, SymbolId};
use crate::options::Options;
use crate::rewrite::machine_code::{self, CodeSection};
use crate::rewrite::replacement;
use crate::select::Draft;

/// What relaxation keeps clear at both ends of the reach, for padding.
const MARGIN: u64 = 32;

/// Gives the sections that are expected to be in reach.
pub fn choose(
    draft: &mut Draft,
    code: &[CodeSection],
    requests: &[Input<'_>],
    shrinkage: &mut Shrinkage,
    matcher: &Matcher,
    options: &Options,
) -> HashSet<SectionId> {
    let Some(facts) = draft.cpu.global_pointer(options) else { return HashSet::new() };
    let Some(symbol) = draft.inputs.symbols.find(facts.symbol) else { return HashSet::new() };
    let inputs = &draft.inputs;
    // The entry point may name a constant before it has loaded the pointer.
    let entry = draft.entry.map(|entry| inputs.definitions[entry].place);
    let may_use = |request: &&Input<'_>| {
        let is_named = request.exempt_places.iter().any(|it| it.1 == Why::Exempted);
        request.exemption.is_none() && !is_named && entry != Some(Place::Section(id_of(request.number)))
    };
    let users: HashSet<SectionId> = requests.iter().filter(may_use).map(|request| id_of(request.number)).collect();
    let mut uses = HashMap::<SectionId, u64>::new();
    for code in code.iter().filter(|code| users.contains(&code.id)) {
        for (relocation, neutral) in code.relocations.iter().zip(&code.section.relocations) {
            if let (true, Target::At(place)) = (facts.upper_types.contains(&relocation.kind), neutral.target) {
                // Relaxation keeps the `auipc` of merged constants, as GNU ld's does.
                let home = id_of(place.section);
                if neutral.kind != RelocationKind::PcHigh || !inputs.sections[home].has(elf::SHF_MERGE) {
                    *uses.entry(home).or_default() += 1;
                }
            }
        }
    }
    let gain = |sections: &[SectionId]| sections.iter().filter_map(|id| uses.get(id)).sum::<u64>();
    let room = 2 * (facts.reach - MARGIN);
    let variables =
        densest(inputs, room, &uses, uses.keys().copied().filter(|&id| inputs.sections[id].has(elf::SHF_WRITE)));
    let mut windows = Vec::new();
    for (sequence, order) in shrinkage.sequences.iter().enumerate() {
        for (behind, behind_size) in neighbours(draft, matcher, order).into_iter().filter(|&(_, size)| size <= room) {
            let chosen = densest(inputs, room - behind_size, &uses, order.sections.iter().copied());
            windows.push(Window { sequence, chosen, behind, behind_size });
        }
    }
    let gain_of = |window: &Window| gain(&window.chosen) + gain(&window.behind);
    let best = windows.into_iter().max_by_key(gain_of).filter(|window| gain_of(window) > gain(&variables));
    let Some(Window { sequence, mut chosen, behind, behind_size }) =
        best.filter(|_| is_set_first(draft, code, symbol) && draft.layout.withdraw_provided(facts.symbol))
    else {
        let inputs = &draft.inputs;
        return variables.into_iter().filter(|&id| inputs.sections[id].name.starts_with(b".s")).collect();
    };
    let (inputs, order) = (&mut draft.inputs, &mut shrinkage.sequences[sequence]);
    let near: HashSet<SectionId> = chosen.iter().copied().chain(behind).collect();
    chosen.sort_by_key(|&id| Reverse(inputs.sections[id].alignment_log2));
    // Merging makes the chosen sections smaller, so the pointer counts from their end.
    let end = replacement::add_section(inputs, order.place);
    inputs.sections[end].flags &= !((elf::SHF_MERGE.0 | elf::SHF_STRINGS.0) as u32);
    inputs.sections[end].alignment_log2 = 0;
    order.sections.retain(|id| !near.contains(id));
    order.sections.extend(chosen.into_iter().chain([end]));
    inputs.symbols.resolutions[symbol].is_scripted = false;
    let (place, value) = (Place::Section(end), behind_size.wrapping_sub(facts.reach - MARGIN));
    inputs.define_own(symbol, Definition { place, value, kind: elf::STT_NOTYPE, is_thumb: false });
    shrinkage.global_pointer_users = Some(users);
    near
}

/// Shared code may use a pointer that has moved, so code that may not keeps its addresses to itself.
pub fn keep_from_others(shrinkage: &Shrinkage, requests: &mut [Input<'_>]) {
    let Some(users) = &shrinkage.global_pointer_users else { return };
    for request in requests.iter_mut().filter(|request| !users.contains(&id_of(request.number))) {
        request.values.fill(Value::Bound);
    }
}

/// What the pointer would reach: the sections that are put at the end of a sequence, and some that follow it anyway.
struct Window {
    sequence: usize,
    chosen: Vec<SectionId>,
    behind: Vec<SectionId>,
    behind_size: u64,
}

/// What lies behind a sequence, with its size: nothing, and then all up to the end of each rule that follows directly.
/// That is where scripts have the small constants, `.srodata`.
fn neighbours(
    Draft { inputs, live, layout, .. }: &Draft,
    matcher: &Matcher,
    order: &Sequence,
) -> Vec<(Vec<SectionId>, u64)> {
    let mut found = vec![(Vec::new(), 0)];
    let Some(own) = matcher.rule_of(inputs.matches[order.place]) else { return found };
    let steps = layout.program.outputs[layout.program.rules[own].output].steps.iter();
    let rule_of = |step: &Step| if let Step::Inputs(rule) = *step { Some(rule) } else { None };
    let rules: Vec<RuleId> = steps.map(rule_of).skip_while(|&rule| rule != Some(own)).map_while(|rule| rule).collect();
    let mut members = vec![Vec::new(); rules.len()];
    for id in live.ids().filter(|&id| live[id]) {
        let place = matcher.rule_of(inputs.matches[id]).and_then(|rule| rules.iter().position(|&other| other == rule));
        place.filter(|&place| place > 0 || id > order.place).into_iter().for_each(|place| members[place].push(id));
    }
    for sections in members.into_iter().filter(|sections| !sections.is_empty()) {
        let (mut all, size) = found[found.len() - 1].clone();
        // Equal constants of different files will be merged, so they count once.
        let (mut seen, mut size) = (HashSet::new(), size);
        for &id in &sections {
            let (section, bytes) = (&inputs.sections[id], inputs.bodies[id].data);
            let is_constants = inputs.bodies[id].role == Role::Mergeable && !section.has(elf::SHF_STRINGS);
            size = size.saturating_add(
                match is_constants.then(|| inputs.header(id).entry_size).filter(|&entry| entry != 0) {
                    Some(entry) => {
                        entry * bytes.chunks(entry as usize).filter(|&constant| seen.insert(constant)).count() as u64
                    }
                    None => padded_size(inputs, id),
                },
            );
        }
        all.extend(sections);
        found.push((all, size));
    }
    found
}

fn padded_size(inputs: &Inputs, id: SectionId) -> u64 {
    inputs.sections[id].size.checked_next_multiple_of(1 << inputs.sections[id].alignment_log2).unwrap_or(u64::MAX)
}

/// Those of some sections that fit in so many bytes and are used most.
fn densest(
    inputs: &Inputs,
    mut room: u64,
    uses: &HashMap<SectionId, u64>,
    sections: impl Iterator<Item = SectionId>,
) -> Vec<SectionId> {
    let size = |id: SectionId| padded_size(inputs, id).max(1);
    let mut used: Vec<SectionId> = sections.filter(|id| uses.contains_key(id)).collect();
    used.sort_by_key(|&id| (Reverse((uses[&id] << 16) / size(id)), id.index()));

    used.retain(|&id| room.checked_sub(size(id)).map(|left| room = left).is_some());
    used
}

/// Whether the entry point loads the pointer before it calls anything. Otherwise compiled code may run without it, and
/// works only because it names no variable.
fn is_set_first(Draft { inputs, entry, .. }: &Draft, code: &[CodeSection], symbol: SymbolId) -> bool {
    let Some(Definition { place: Place::Section(home), value, .. }) = entry.map(|entry| inputs.definitions[entry])
    else {
        return false;
    };
    let (Some(code), file) = (machine_code::find(code, home), &inputs.files[inputs.sections[home].file]) else {
        return false;
    };
    let behind_entry = || code.relocations.iter().zip(&code.section.relocations).filter(|(it, _)| it.offset >= value);
    let loading =
        behind_entry().filter(|(it, _)| file.global(it.symbol) == Some(symbol)).map(|(it, _)| it.offset).min();
    let leaves = |neutral: &tsugi_machine_code::Relocation| {
        matches!(neutral.kind, RelocationKind::CallPair | RelocationKind::Relative)
            && !matches!(neutral.target, Target::Here(_))
    };
    loading.is_some_and(|loading| !behind_entry().any(|(it, neutral)| it.offset < loading && leaves(neutral)))
}
