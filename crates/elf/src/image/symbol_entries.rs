//! What `.symtab` and `.dynsym` say of a symbol.

use object::elf;
use tsugi_base::IdVec;
use tsugi_layout::{Dialect, OutputId};

use super::Image;
use crate::format::{ABSOLUTE, Symbol, SymbolEntry};
use crate::inputs::{Definition, Inputs, Place, Reach, State, Status, SymbolId};

/// The index of each output section in the section table; zero if it has none.
pub type SectionIndexes = IdVec<OutputId, u32>;

pub fn section_indexes(image: &Image<'_>) -> SectionIndexes {
    let mut indexes = IdVec::filled(0, image.layout.program.outputs.len());
    image.layout.present_outputs().zip(1..).for_each(|(id, index)| indexes[id] = index);
    indexes
}

/// Whether a symbol without a section of its own is listed where GNU ld lists it. A kernel copies the letters that `nm`
/// derives from that into its image.
fn follows_gnu_ld(image: &Image<'_>) -> bool {
    let is_static = !image.inputs.linkage.is_dynamic && !image.options.sections.is_relocatable;
    image.inputs.is_firmware || (is_static && image.options.dialect == Dialect::GNU && image.options.has_script())
}

#[inline]
pub fn is_listed(image: &Image<'_>, id: SymbolId) -> bool {
    let (state, value) = (image.inputs.symbols.resolutions[id].state, image.addresses.of_global(id));
    // A name that only collected code needed is of no interest.
    let is_unneeded = state == State::Unseen || (state == State::Undefined && image.options.collects_garbage);
    value.is_scripted || (value.status != Status::Dropped && (value.is_dynamic || !is_unneeded))
}

/// `None` if the symbol's section is not in the output.
#[inline]
pub fn entry_of(
    image: &Image<'_>,
    indexes: &SectionIndexes,
    symbol: &Symbol,
    definition: Definition,
) -> Option<SymbolEntry> {
    let mut entry = SymbolEntry {
        binding: symbol.binding,
        kind: definition.kind,
        other: symbol.other,
        section: ABSOLUTE,
        value: definition.value,
        size: symbol.size,
    };
    match definition.place {
        Place::Absolute => {}
        Place::Undefined => (entry.section, entry.size) = (0, 0),
        Place::Dropped => return None,
        Place::Section(section) => {
            let output = image.layout.state.positions[section].output?;
            entry.value = image.addresses.of_offset(section, definition.value)?;
            entry.section = match indexes[output] {
                0 if follows_gnu_ld(image) => {
                    image.nearest_sections.in_place_of(output, entry.value).map_or(ABSOLUTE, |near| indexes[near])
                }
                0 => image.nearest_sections.of_address(entry.value).map_or(ABSOLUTE, |near| indexes[near]),
                index => index,
            };
            entry.size = image.addresses.edited_size(definition, symbol.size);
        }
    }
    Some(finish(image, entry, definition.is_thumb))
}

fn finish(image: &Image<'_>, mut entry: SymbolEntry, is_thumb: bool) -> SymbolEntry {
    if entry.kind == elf::STT_TLS && entry.section != 0 {
        entry.value = entry.value.wrapping_sub(image.tls_start);
    }
    SymbolEntry { value: entry.value | u64::from(is_thumb), ..entry }
}

#[inline]
pub fn global_entry(image: &Image<'_>, indexes: &SectionIndexes, id: SymbolId) -> Option<SymbolEntry> {
    let (inputs, resolution, value) =
        (image.inputs, image.inputs.symbols.resolutions[id], image.addresses.of_global(id));
    if let Some(symbol) = image.addresses.script_symbol(id) {
        let nearest = &image.nearest_sections;
        let home = if follows_gnu_ld(image) { nearest.of_symbol_to_gnu_ld(symbol) } else { nearest.of_symbol(symbol) };
        let section = home.map_or(ABSOLUTE, |output| indexes[output]);
        let is_bound = resolution.reach.contains(Reach::PROMISED)
            && !resolution.reach.contains(Reach::LOCAL)
            && resolution.visibility == 0;
        let of_bounds = image.options.dynamic.visibility_of_bounds.unwrap_or(elf::STV_PROTECTED.0);
        let entry = SymbolEntry {
            binding: elf::STB_GLOBAL,
            kind: value.kind,
            other: if is_bound { of_bounds } else { resolution.visibility },
            section,
            value: value.address,
            size: 0,
        };
        return Some(finish(image, entry, value.is_thumb));
    }
    if !is_listed(image, id) {
        return None;
    }
    let mut symbol = inputs.entry_of(id);
    symbol.other = symbol.other & !3 | resolution.visibility;
    symbol.binding = match resolution.state {
        State::Weak | State::WeakUndefined => elf::STB_WEAK,
        _ if symbol.binding == elf::STB_GNU_UNIQUE && !image.options.lld.forgets_uniqueness => symbol.binding,
        _ => elf::STB_GLOBAL,
    };
    let entry = entry_of(image, indexes, &symbol, inputs.definitions[id])?;
    Some(if inputs.is_firmware && is_table_as_constant(inputs, id) {
        SymbolEntry { section: ABSOLUTE, ..entry }
    } else {
        entry
    })
}

fn is_table_as_constant(inputs: &Inputs, id: SymbolId) -> bool {
    let (quirks, name) = (&inputs.target.cpu.quirks.firmware, inputs.symbols.names.text(id));
    quirks.lists_tables_as_constants && quirks.table_symbols.iter().any(|table| table.as_bytes() == name)
}

/// `-z unique-symbol`: adds to each name how many of its kind came before it, in hexadecimal.
pub fn number_locals<'n>(names: impl Iterator<Item = &'n mut &'static [u8]>) {
    let mut counts = hashbrown::HashMap::<&[u8], u32>::new();
    for name in names.filter(|name| !name.is_empty()) {
        let count = counts.entry(*name).or_default();
        *name = [*name, format!(".{count:x}").as_bytes()].concat().leak();
        *count += 1;
    }
}
