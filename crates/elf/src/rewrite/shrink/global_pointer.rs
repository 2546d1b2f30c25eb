//! Chooses where RISC-V's `gp` points, if the script only provides it.
//!
//! Relaxation deletes the `lui` of an address within 2 KiB of `gp`. Scripts aim it at small variables, but many programs
//! name constants more often. Then the constants that are named most for their size are put together, and `gp` among them.

use std::cmp::Reverse;

use hashbrown::{HashMap, HashSet};
use object::elf;
use tsugi_base::Id;
use tsugi_layout::SectionId;
use tsugi_machine_code::{RelocationKind, Target};
use tsugi_shrink::{Input, Value, Why};

use super::id_of;
use crate::cpu::GlobalPointer;
use crate::inputs::{Definition, Inputs, Place, Shrinkage, SymbolId};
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
                *uses.entry(id_of(place.section)).or_default() += 1;
            }
        }
    }
    let gain = |sections: &[SectionId]| sections.iter().map(|id| uses[id]).sum::<u64>();
    let variables =
        densest(inputs, &facts, &uses, uses.keys().copied().filter(|&id| inputs.sections[id].has(elf::SHF_WRITE)));
    let windows = shrinkage
        .sequences
        .iter_mut()
        .map(|order| (densest(inputs, &facts, &uses, order.sections.iter().copied()), order));
    let best = windows.max_by_key(|(window, _)| gain(window)).filter(|(window, _)| gain(window) > gain(&variables));
    let Some((mut window, order)) =
        best.filter(|_| is_set_first(draft, code, symbol) && draft.layout.withdraw_provided(facts.symbol))
    else {
        let inputs = &draft.inputs;
        return variables.into_iter().filter(|&id| inputs.sections[id].name.starts_with(b".s")).collect();
    };
    let inputs = &mut draft.inputs;
    let near: HashSet<SectionId> = window.iter().copied().collect();
    window.sort_by_key(|&id| Reverse(inputs.sections[id].alignment_log2));
    let start = replacement::add_section(inputs, window[0]);
    inputs.sections[start].flags &= !((elf::SHF_MERGE.0 | elf::SHF_STRINGS.0) as u32);
    order.sections.retain(|id| !near.contains(id));
    order.sections.splice(0..0, [start].into_iter().chain(window));
    inputs.symbols.resolutions[symbol].is_scripted = false;
    let (place, value) = (Place::Section(start), facts.reach - MARGIN);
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

/// Those of some sections that fit in the pointer's reach and are used most.
fn densest(
    inputs: &Inputs,
    facts: &GlobalPointer,
    uses: &HashMap<SectionId, u64>,
    sections: impl Iterator<Item = SectionId>,
) -> Vec<SectionId> {
    let size =
        |id: SectionId| inputs.sections[id].size.next_multiple_of(1 << inputs.sections[id].alignment_log2).max(1);
    let mut used: Vec<SectionId> = sections.filter(|id| uses.contains_key(id)).collect();
    used.sort_by_key(|&id| (Reverse((uses[&id] << 16) / size(id)), id.index()));
    let mut room = 2 * (facts.reach - MARGIN);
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
