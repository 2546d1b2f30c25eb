//! Which run-time relocations GNU ld gives, in which order, and what it leaves in the words that they name.

use hashbrown::{HashMap, HashSet};
use object::elf::{self, RelocationType};
use tsugi_base::demangle::demangle;
use tsugi_base::{Diagnostic, Diagnostics, IdVec};
use tsugi_layout::{Matcher, SectionId};

use super::super::constants::is_constant;
use super::super::fixup::{Action, Fixup};
use super::super::symbols::Symbols;
use super::symbols::has_slot_and_name;
use crate::format::Relocation;
use crate::image::{Got, Image};
use crate::inputs::{Entry, Inputs, Made, Reach, Role, SymbolKey};
use crate::options::Options;
use crate::select::Draft;
use crate::target::{Abi, Constants, EarlySlots, Use};

fn is_in_got(fixup: &Fixup, inputs: &Inputs) -> bool {
    inputs.bodies[fixup.section].role == Role::Made(Made::Got)
}

/// Changes what is done for addresses in this module, where GNU ld does something else.
pub fn adapt(fixups: &mut [Fixup], inputs: &Inputs, got: &Got, options: &Options) {
    let with_slots: HashSet<_> = has_slot_and_name(inputs, got).collect();
    let is_library = inputs.linkage.is_shared_library;
    for fixup in fixups.iter_mut().filter(|fixup| fixup.action <= Action::RelativeIfPlaced) {
        let is_slot = is_in_got(fixup, inputs);
        let global = if let Some(SymbolKey::Global(id)) = fixup.symbol { Some(id) } else { None };
        let resolution = global.map(|id| inputs.symbols.resolutions[id]).unwrap_or_default();
        let is_exported = resolution.reach.contains(Reach::EXPORTED);
        let is_open = global.is_some_and(|id| inputs.is_open_to_loader(id, options));
        let is_protected = resolution.visibility == elf::STV_PROTECTED.0;
        let is_function = global.is_some_and(|id| inputs.definitions[id].kind == elf::STT_FUNC);
        let is_listed = is_exported || global.is_some_and(|id| with_slots.contains(&id));
        let is_named = match (is_slot, is_protected) {
            (true, true) => is_open && is_function && inputs.target.cpu.quirks.firmware.names_protected_functions,
            (true, false) => is_open && resolution.is_scripted,
            (false, _) if !is_library => is_listed && inputs.target.cpu.quirks.firmware.lists_symbols_with_slots,
            (false, _) => is_open && (resolution.is_scripted || is_protected),
        };
        let moves_constant = match inputs.target.cpu.quirks.firmware.constants {
            Constants::Move => true,
            Constants::MoveIfLocalOrExported => is_slot || global.is_none() || is_exported,
            Constants::Stay => is_slot,
        };
        match (is_named, is_slot) {
            (true, true) => fixup.action = Action::Address,
            (true, false) => fixup.action = Action::Pointer,
            (false, _) if moves_constant => fixup.action = Action::Relative,
            (false, _) => {}
        }
    }
}

/// GNU ld relocates some slots when it meets their first use. The others wait until it writes their symbols, and it
/// writes those that it has made local first.
pub fn sort_slots(fixups: &mut [Fixup], by_first_use: &[Entry], inputs: &Inputs) {
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    enum Turn {
        AtFirstUse(usize),
        WithLocals,
        WithGlobals,
    }
    let ranks: HashMap<_, usize> = by_first_use.iter().map(|&(key, _)| key).zip(0..).collect();
    fixups.sort_by_key(|fixup| {
        let early = Turn::AtFirstUse(ranks.get(&fixup.symbol).copied().unwrap_or(0));
        let Some(SymbolKey::Global(id)) = fixup.symbol else { return early };
        let reach = inputs.symbols.resolutions[id].reach;
        match inputs.target.cpu.quirks.firmware.early_slots {
            EarlySlots::All => early,
            EarlySlots::Unlisted if reach.contains(Reach::LOCAL) && !inputs.linkage.is_shared_library => early,
            _ if reach.contains(Reach::LOCAL) => Turn::WithLocals,
            EarlySlots::Unlisted if !reach.intersects(Reach::EXPORTED | Reach::DYNAMIC) => early,
            _ => Turn::WithGlobals,
        }
    });
}

/// GNU ld makes room for the pointers to globals even in sections that the script discards. A kernel has many such.
pub fn add_discarded(fixups: &mut Vec<Fixup>, draft: &Draft, matcher: &Matcher) {
    let Draft { inputs, layout, live, .. } = draft;
    if !inputs.target.cpu.quirks.scans_discarded {
        return;
    }
    let is_discarded = |&id: &SectionId| {
        live[id] && inputs.sections[id].has(elf::SHF_ALLOC) && matcher.discards(inputs.matches[id], &layout.program)
    };
    // The room lies where the first pointer of any kind in a section of that name would have had it.
    let (kept, mut firsts) = (fixups.len(), HashMap::new());
    for section in inputs.tables.iter().flat_map(|table| table.sections()).filter(is_discarded) {
        let is_pointer = |own: &Relocation| inputs.target.use_in_code(own, inputs.bodies[section].data) == Use::Pointer;
        for relocation in inputs.relocations(section).iter().filter(is_pointer) {
            let first = *firsts.entry(inputs.sections[section].name).or_insert(section);
            let key = inputs.key(inputs.sections[section].file, relocation.symbol);
            if matches!(key, SymbolKey::Global(_)) && !inputs.prospect(key).is_missing() {
                fixups.push(Fixup::at(first, 0, Action::RelativeIfPlaced, key));
            }
        }
    }
    if fixups.len() > kept {
        fixups.sort_by_key(|fixup| fixup.section);
    }
}

/// Whether the word keeps the bytes that it had in its object, or zero in the GOT.
pub fn is_word_left(fixup: &Fixup, inputs: &Inputs, options: &Options) -> bool {
    match fixup.action {
        Action::Pointer | Action::Address => true,
        Action::Relative | Action::RelativeIfPlaced if inputs.target.has_explicit_addends() => {
            inputs.target.cpu.quirks.firmware.leaves_words_to_loader
                || (options.dynamic.leaves_words_to_loader && !is_in_got(fixup, inputs))
        }
        _ => false,
    }
}

/// One table's entries. Where room was made for a relocation that is not needed after all, there is one of type 0.
pub fn in_order(fixups: &[Fixup], is_sorted: bool, image: &Image<'_>, abi: &Abi, symbols: &Symbols) -> Vec<Relocation> {
    let nothing = Relocation { offset: 0, kind: RelocationType(0), symbol: 0, addend: 0 };
    let mut fixups: Vec<&Fixup> = fixups.iter().collect();
    if !is_sorted {
        // GNU ld relocates a whole file when it comes to the first of its sections in the output.
        let mut ranks = IdVec::filled(usize::MAX, image.inputs.files.len());
        let placed = image.layout.present_outputs().flat_map(|output| image.layout.inputs_of(output));
        for (rank, section) in placed.map(|id| &image.inputs.sections[id]).enumerate() {
            if !section.is_synthetic {
                ranks[section.file] = rank.min(ranks[section.file]);
            }
        }
        fixups.sort_by_key(|fixup| (fixup.action == Action::Resolve, ranks[image.inputs.sections[fixup.section].file]));
    }
    let mut table: Vec<Relocation> =
        fixups.iter().map(|fixup| fixup.finish(image, abi, symbols).unwrap_or(nothing)).collect();
    if is_sorted {
        // The relative ones go first. The others stand together by symbol, in the order of each one's first use.
        let mut first_uses = HashMap::new();
        for own in table.iter().filter(|own| own.kind != abi.relative) {
            first_uses.entry(own.symbol).and_modify(|first| *first = own.offset.min(*first)).or_insert(own.offset);
        }
        table.sort_by_key(|own| {
            let first_use = (own.kind != abi.relative).then(|| first_uses[&own.symbol]);
            (own.kind == abi.resolve, first_use, own.offset)
        });
    }
    table
}

/// A peripheral's address that start-up code moves along with the image is almost surely a mistake.
pub fn advise_of_moved_constants<'f>(
    fixups: impl Iterator<Item = &'f Fixup>,
    image: &Image<'_>,
    diagnostics: &Diagnostics,
) {
    let mut seen = HashSet::new();
    for fixup in fixups.filter(|fixup| fixup.action == Action::Relative) {
        let Some(SymbolKey::Global(id)) = fixup.symbol else { continue };
        if seen.insert(id) && is_constant(id, image) && fixup.is_needed(image) {
            let name = demangle(image.inputs.symbols.names.text(id));
            let place = image.inputs.describe(fixup.section, fixup.offset);
            let warning = Diagnostic::advice(format!("`{name}` is a constant, but it is relocated with the image"))
                .of_lint("relocated-constant")
                .note(format!("as with GNU ld, {place} gets a relative relocation"))
                .note("if it is to stay fixed, write the number in the source instead");
            diagnostics.report(warning);
        }
    }
}
