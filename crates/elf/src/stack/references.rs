//! Every place where the program takes an address: relocations, the GOT, `INIT_TABLE`, and a script's `LONG` and `QUAD`.
//! An indirect call can only reach what is listed here, so a place that is missed can make a bound too low.

use object::elf;
use rayon::prelude::*;
use tsugi_base::Id;
use tsugi_layout::{FileId, OutputId, SectionId, Step};
use tsugi_script::Term;
use tsugi_stack::{Reference, ReferenceKind};

use super::sections::Rendered;
use crate::addresses::Edit;
use crate::cpu::StackFacts;
use crate::format::{Relocation, load};
use crate::inputs::{INIT_TABLE, Initialiser, Place, Status, SymbolKey};
use crate::target::Slot;
use crate::write::Writer;

pub fn all(writer: &Writer<'_>, rendered: &Rendered, facts: &StackFacts<'_>) -> Vec<Reference> {
    let stored = || rendered.in_memory.iter().filter(|(_, bytes)| !bytes.is_empty());
    let sections: Vec<SectionId> = stored().flat_map(|&(id, _)| writer.layout.inputs_of(id)).collect();
    let of_section = |section: SectionId| {
        let relocations = writer.cpu.as_applied(writer, section).into_iter();
        relocations.filter_map(move |relocation| of_relocation(writer, section, &relocation, facts))
    };
    let mut references: Vec<_> = sections.into_par_iter().with_min_len(64).flat_map_iter(of_section).collect();
    references.extend(of_got(writer).chain(of_init_table(writer)));
    references.extend(stored().flat_map(|(id, bytes)| of_script_data(writer, *id, bytes)));
    let last_address = writer.inputs.target.last_address();
    for Reference { place, target, anchor, .. } in &mut references {
        [place, target, anchor].into_iter().for_each(|address| *address &= last_address);
    }
    references
}

fn of_relocation(
    writer: &Writer<'_>,
    section: SectionId,
    relocation: &Relocation,
    facts: &StackFacts<'_>,
) -> Option<Reference> {
    let (inputs, taking) = (writer.inputs, (facts.taking)(relocation.kind)?);
    let (file, cuts) = (inputs.sections[section].file, writer.addresses.edits.cuts(section));
    if relocation.symbol == 0 || !inputs.files[file].object.has_symbol(relocation.symbol) {
        return None;
    }
    let mut offset = cuts.map_or(Some(relocation.offset), |cuts| cuts.surviving(relocation.offset))?;
    if writer.is_reversed(section) {
        offset = inputs.sections[section].size.checked_sub(offset.checked_add(inputs.target.word_size())?)?;
    }
    let place = writer.layout.state.address_of(section)?.wrapping_add(offset);
    let (key, kind) = (inputs.key(file, relocation.symbol), taking.kind);
    if taking.is_through_got {
        let slot = writer.got.slot_address(Slot::Address.of(key), writer)?;
        return Some(Reference { place, target: slot, anchor: slot, script_symbol: None, kind });
    }
    let addend = inputs.addend(section, relocation).ok()?;
    let lead = (inputs.target.cpu.relocations.lead)(relocation.kind);
    Some(Reference { kind, ..pointer(writer, place, key, addend.wrapping_add(lead))? })
}

fn pointer(writer: &Writer<'_>, place: u64, key: SymbolKey, addend: i64) -> Option<Reference> {
    let (inputs, value) = (writer.inputs, writer.addresses.of_key(key, addend));
    let target = value.is_defined().then(|| value.address.wrapping_add_signed(addend) | u64::from(value.is_thumb))?;
    let anchor = match inputs.definition_of(key).place {
        Place::Section(home) if value.kind == elf::STT_SECTION => match writer.addresses.edits.get(home) {
            Some(Edit::Merged(_)) => target,
            _ => writer.layout.state.address_of(home)?,
        },
        _ => value.address,
    };
    let script_symbol = match key {
        SymbolKey::Global(id) if value.is_scripted => (!value.is_alias).then_some(id),
        SymbolKey::Global(id) => {
            let is_the_linkers = inputs.symbols.resolutions[id].file == Some(FileId::new(0));
            (is_the_linkers && inputs.name_of(key) != INIT_TABLE.as_bytes()).then_some(id)
        }
        SymbolKey::Local(..) => None,
    };
    let script_symbol = script_symbol.map(|id| id.index() as u32).or_else(|| marker(writer, key));
    Some(Reference { place, target, anchor, script_symbol, kind: ReferenceKind::Pointer })
}

/// An empty section with a name of the program's own has nothing to point to. It marks an end of a table, as a script's
/// symbol does. Its number counts down, so that it is no symbol's.
fn marker(writer: &Writer<'_>, key: SymbolKey) -> Option<u32> {
    let Place::Section(home) = writer.inputs.definition_of(key).place else { return None };
    let section = &writer.inputs.sections[home];
    if section.size != 0 || section.is_vacated || section.is_synthetic || section.has(elf::SHF_EXECINSTR) {
        return None;
    }
    let rule = writer.layout.state.positions[home].rule?;
    (!writer.layout.program.takes_ordinary_sections(rule)).then(|| u32::MAX - home.index() as u32)
}

fn of_got<'w>(writer: &'w Writer<'_>) -> impl Iterator<Item = Reference> + 'w {
    writer.got.entries().filter(|(entry, _)| !writer.got.unused.contains(entry)).filter_map(|(entry, _)| match entry {
        (Some(key), Slot::Address) => pointer(writer, writer.got.slot_address(entry, writer)?, key, 0),
        _ => None,
    })
}

/// Its other addresses are only for giving variables their first values, which the analysis knows already.
fn of_init_table<'w>(writer: &'w Writer<'_>) -> impl Iterator<Item = Reference> + 'w {
    let inputs = writer.inputs;
    (0..).zip(&inputs.initialisers).filter_map(move |(index, entry)| {
        let table = writer.layout.state.address_of(inputs.section_defining(INIT_TABLE)?)?;
        let place = table.wrapping_add(index * Initialiser::WORDS * inputs.target.word_size());
        pointer(writer, place, SymbolKey::Global(inputs.symbols.find(entry.routine.symbol())?), 0)
    })
}

/// A word that is a symbol's address is a pointer to it. One that is computed in another way may still lead to any of
/// the symbols that it names. `ADDR` and `LOADADDR` name no function, and count as plain numbers, as checksums do.
fn of_script_data(writer: &Writer<'_>, output: OutputId, bytes: &[u8]) -> Vec<Reference> {
    let (placed, mut references) = (&writer.layout.state.outputs[output], Vec::new());
    for (index, step) in writer.layout.program.outputs[output].steps.iter().enumerate() {
        let (Step::Data { size, value }, offset) = (step, placed.step_offset(index)) else { continue };
        if value.has_checksum() {
            continue;
        }
        let Ok(word) = load(bytes, offset as usize, usize::from(*size)) else { continue };
        let mut named = Vec::new();
        value.walk(&mut |part| {
            if let Term::Symbol(name) = &part.term {
                named.extend(writer.inputs.symbols.find(name));
            }
        });
        for id in named.into_iter().filter(|&id| writer.addresses.of_global(id).status == Status::Placed) {
            let reference = pointer(writer, placed.address.wrapping_add(offset), SymbolKey::Global(id), 0);
            references.extend(reference.map(|reference| {
                let is_whole = u64::from(*size) == writer.inputs.target.word_size() && word | 1 == reference.target | 1;
                if is_whole { reference } else { Reference { kind: ReferenceKind::Offset, ..reference } }
            }));
        }
    }
    references
}
