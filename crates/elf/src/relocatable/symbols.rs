//! The object's symbol table: a symbol for each section, each file's locals, and then the globals.

use hashbrown::HashMap;
use object::elf;
use rayon::prelude::*;
use tsugi_base::{Id, IdVec};
use tsugi_layout::FileId;
use tsugi_machine_code::mapping;

use super::place::Arrangement;
use super::relocations::can_take_offset;
use crate::format::{ABSOLUTE, COMMON, LARGE_COMMON, Symbol, SymbolEntry, SymbolPlace};
use crate::image::Image;
use crate::image::number_locals;
use crate::inputs::{Place, State, SymbolId};
use crate::options::{Discard, Strip};

type Named = (&'static [u8], SymbolEntry);

pub struct Symbols {
    /// A section's symbol has the section's own index.
    pub entries: Vec<Named>,
    pub first_global: u32,
    /// The new index of each of a file's locals; zero if it has none.
    locals: IdVec<FileId, Vec<u32>>,
    globals: IdVec<SymbolId, u32>,
}

struct Planner<'p> {
    image: &'p Image<'p>,
    arrangement: &'p Arrangement,
    /// The new index of each group's section, by its file and its index there.
    groups: HashMap<(FileId, u32), u32>,
}

impl Symbols {
    pub fn plan(image: &Image<'_>, arrangement: &Arrangement) -> Self {
        let inputs = image.inputs;
        let groups = arrangement.groups.iter().map(|group| (group.file, group.index)).zip(1..).collect();
        let planner = Planner { image, arrangement, groups };
        let sections = 1..=(arrangement.groups.len() + arrangement.outputs.len()) as u32;
        let mut entries: Vec<Named> = vec![(b"", SymbolEntry::default())];
        entries.extend(
            sections.map(|section| (&b""[..], SymbolEntry { kind: elf::STT_SECTION, section, ..Default::default() })),
        );
        let mut add = |named: Option<Named>| {
            named.map_or(0, |named| {
                entries.push(named);
                entries.len() as u32 - 1
            })
        };
        let locals: Vec<_> =
            (0..inputs.files.len()).into_par_iter().map(|file| planner.locals(FileId::new(file))).collect();
        let first_global =
            1 + planner.groups.len() + arrangement.outputs.len() + locals.iter().flatten().flatten().count();
        let locals = locals.into_iter().map(|list| list.into_iter().map(&mut add).collect()).collect();
        let globals = inputs.definitions.ids().map(|id| add(planner.global(id))).collect();
        if image.options.sections.numbers_locals {
            let locals = entries[..first_global].iter_mut().filter(|(_, entry)| entry.kind != elf::STT_FILE);
            number_locals(locals.map(|(name, _)| name));
        }
        Self { entries, first_global: first_global as u32, locals, globals }
    }

    /// `None` if a file's symbol has no entry of its own.
    pub fn index(&self, image: &Image<'_>, file: FileId, symbol: u32) -> Option<u32> {
        let global = image.inputs.files[file].global(symbol).map(|id| self.globals[id]);
        global.or_else(|| self.locals[file].get(symbol as usize).copied()).filter(|&index| index != 0)
    }
}

impl Planner<'_> {
    /// `None` if the symbol's section is not in the output.
    fn entry(&self, file: FileId, symbol: &Symbol, place: Place, offset: u64) -> Option<SymbolEntry> {
        let (section, value) = match (place, symbol.place) {
            (Place::Section(home), _) => (
                self.arrangement.index_of(home, self.image.layout)?,
                self.image.layout.state.positions[home].offset.wrapping_add(offset),
            ),
            (Place::Absolute, _) => (ABSOLUTE, offset),
            (Place::Undefined, _) => (0, 0),
            // A symbol that only names a group may be defined in the group's own section.
            (Place::Dropped, SymbolPlace::Section(index)) => (*self.groups.get(&(file, index))?, 0),
            (Place::Dropped, _) => return None,
        };
        let Symbol { binding, kind, other, size, .. } = *symbol;
        Some(SymbolEntry { binding, kind, other, section, value, size })
    }

    fn locals(&self, file: FileId) -> Vec<Option<Named>> {
        let (inputs, options, object) = (self.image.inputs, self.image.options, &self.image.inputs.files[file].object);
        if inputs.files[file].is_just_symbols {
            return Vec::new();
        }
        // A section's symbol is needed only where a relocation cannot count from the start of the output section.
        let mut is_needed = vec![false; object.first_global as usize];
        let placed =
            inputs.tables[file].sections().filter(|&id| self.image.layout.state.positions[id].output.is_some());
        for relocation in placed.flat_map(|id| inputs.relocations(id).iter()) {
            if let Some(is_needed) = is_needed.get_mut(relocation.symbol as usize) {
                *is_needed |= !can_take_offset(inputs.target, relocation.kind)
                    || object.symbol(relocation.symbol).kind != elf::STT_SECTION;
            }
        }
        for header in object.sections().filter(|header| header.kind == elf::SHT_GROUP) {
            if let Some(is_needed) = is_needed.get_mut(header.info as usize) {
                *is_needed |= object.symbol(header.info).kind != elf::STT_SECTION;
            }
        }
        let local = |(index, is_needed): (u32, bool)| {
            let symbol = object.symbol(index);
            let entry = self.entry(file, &symbol, inputs.definition_in(file, &symbol).place, symbol.value)?;
            if symbol.kind == elf::STT_SECTION {
                return (is_needed && entry.value != 0)
                    .then_some((&b""[..], SymbolEntry { kind: elf::STT_NOTYPE, ..entry }));
            }
            let name = object.symbol_name(&symbol);
            let is_stripped = match options.discard {
                // The final link tells code from data by the mapping symbols.
                _ if mapping::is_reserved(name) => false,
                _ if options.strip == Strip::All => true,
                Some(Discard::Locals) => true,
                Some(Discard::Temporaries) => name.starts_with(b".L"),
                _ => options.sections.retained.as_ref().is_some_and(|names| !names.contains(name)),
            };
            (index != 0 && (is_needed || !is_stripped)).then_some((name, entry))
        };
        (0..).zip(is_needed).map(local).collect()
    }

    fn global(&self, id: SymbolId) -> Option<Named> {
        let (inputs, layout, addresses) = (self.image.inputs, self.image.layout, &self.image.addresses);
        let (resolution, definition, symbol) =
            (inputs.symbols.resolutions[id], inputs.definitions[id], inputs.entry_of(id));
        let mut name = inputs.symbols.names.text(id);
        let mut entry = SymbolEntry { binding: elf::STB_GLOBAL, other: symbol.other, ..SymbolEntry::default() };
        if let Some(scripted) = addresses.script_symbol(id) {
            let value = addresses.of_global(id);
            let home = scripted.output().filter(|&home| self.arrangement.indexes[home] != 0);
            (entry.section, entry.value) = match home.or_else(|| self.image.nearest_sections.of_symbol(scripted)) {
                Some(home) => {
                    (self.arrangement.indexes[home], value.pointer().wrapping_sub(layout.state.outputs[home].address))
                }
                None => (ABSOLUTE, value.pointer()),
            };
            let other = if scripted.is_hidden { elf::STV_HIDDEN.0 } else { resolution.visibility };
            return Some((name, SymbolEntry { kind: value.kind, other, ..entry }));
        }
        match (resolution.state, resolution.file) {
            (State::Unseen, _) => return None,
            (State::Common, _) if self.arrangement.keeps_commons => {
                let common = inputs.symbols.commons[&id];
                (entry.size, entry.value, entry.kind) = (common.size, common.alignment, symbol.kind);
                entry.kind = self
                    .image
                    .options
                    .sections
                    .common_type
                    .filter(|_| symbol.kind != elf::STT_TLS)
                    .unwrap_or(symbol.kind);
                entry.section = if common.is_large { LARGE_COMMON } else { COMMON };
            }
            (State::Weak | State::Common | State::Defined, Some(file)) => {
                entry =
                    self.entry(file, &symbol, definition.place, definition.value | u64::from(definition.is_thumb))?;
                // That name has the default version too.
                name = inputs.files[file].object.symbol_name(&symbol);
            }
            (State::WeakUndefined, _) => (entry.binding, entry.kind) = (elf::STB_WEAK, symbol.kind),
            _ => entry.kind = symbol.kind,
        }
        Some((name, SymbolEntry { other: entry.other & !3 | resolution.visibility, ..entry }))
    }
}
