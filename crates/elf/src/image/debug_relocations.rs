//! A short cut for sections that are not loaded.
//!
//! Debug information has most of a link's relocations. Nearly all of them store a plain address or select a string, and
//! a tight loop takes those from arrays. Then come the few symbols that need more, whose meaning is remembered. Any other
//! relocation is left to the CPU's own loop.

use object::elf::{self, RelocationType};
use tsugi_base::pool::Starts;
use tsugi_layout::{FileId, SectionId};

use super::Image;
use super::plain_addresses::Plain;
use super::tombstones::{Tombstone, is_offset};
use crate::addresses::{Edit, Merged};
use crate::format::{Relocation, Relocations, SymbolPlace, load32, store};
use crate::inputs::{Place, Status, Value};
use crate::options::Folding;

const REMEMBERED: usize = 32;

/// What a symbol stands for.
#[derive(Clone, Copy)]
enum Base<'b> {
    Address(u64),
    /// The addend selects a piece of this section.
    Merged(&'b Merged, SectionId),
    /// It is not in the output, and this stands for it whatever the addend.
    Dead(u64),
    Other,
}

/// The section of strings that most relocations refer to.
struct Strings<'s> {
    symbol: u32,
    starts: &'s Starts,
    /// That of each string.
    addresses: Vec<u64>,
}

pub struct DebugRelocations<'s> {
    image: &'s Image<'s>,
    file: FileId,
    /// The types that store an address in four bytes, and in eight.
    types: (RelocationType, Option<RelocationType>),
    tombstone: Tombstone,
    /// Only the line table goes on describing folded code, so that a breakpoint on one of its lines is still reached.
    hides_folded_code: bool,
    relocation_count: usize,
    symbols: &'s [Plain],
    strings: Option<Strings<'s>>,
    remembered: [(u32, Base<'s>); REMEMBERED],
}

impl<'s> DebugRelocations<'s> {
    pub fn new(image: &'s Image<'s>, section: SectionId) -> Option<Self> {
        let inputs = image.inputs;
        if inputs.sections[section].has(elf::SHF_ALLOC) || image.addresses.edits.get(section).is_some() {
            return None;
        }
        let types = inputs.target.cpu.relocations.address_types;
        let (file, tombstone) = (inputs.sections[section].file, image.tombstones.in_section(section).ok()?);
        let hides_folded_code = image.options.sections.folding != Folding::Nothing
            && inputs.sections[section].is_debug()
            && inputs.sections[section].name != b".debug_line";
        let (relocation_count, remembered) = (inputs.relocations(section).count(), [(0, Base::Other); REMEMBERED]);
        Some(Self {
            image,
            file,
            types,
            tombstone,
            hides_folded_code,
            relocation_count,
            symbols: if hides_folded_code { &[] } else { image.plain_addresses.of(file, &image.addresses) },
            strings: None,
            remembered,
        })
    }

    /// Applies relocations from `index` on, and returns the index of the first that needs more.
    #[inline(never)]
    pub fn apply_from(&mut self, relocations: Relocations, index: usize, out: &mut [u8]) -> usize {
        // Each arm gets a loop of its own, without this choice in it.
        match relocations {
            Relocations::Rel32(entries) => self.run(Relocations::Rel32(entries), index, out),
            Relocations::Rela32(entries) => self.run(Relocations::Rela32(entries), index, out),
            Relocations::Rela64(entries) => self.run(Relocations::Rela64(entries), index, out),
        }
    }

    #[inline(always)]
    fn run(&mut self, relocations: Relocations, mut index: usize, out: &mut [u8]) -> usize {
        loop {
            index = self.run_from_arrays(relocations, index, out);
            if self.apply(relocations, index, out).is_none() {
                return index;
            }
            index += 1;
        }
    }

    #[inline(always)]
    fn run_from_arrays(&self, relocations: Relocations, mut index: usize, out: &mut [u8]) -> usize {
        let (symbols, strings, dead) = (self.symbols, self.strings.as_ref(), self.tombstone.address);
        let (of_strings, addresses) = strings.map_or((0, &[][..]), |strings| (strings.symbol, &strings.addresses));
        let mut apply = |index| {
            let (relocation, is_narrow) = self.read(relocations, index, out)?;
            let value = if relocation.symbol == of_strings {
                addresses[strings?.starts.piece_starting_at(relocation.addend as u64)?]
            } else {
                match *symbols.get(relocation.symbol as usize)? {
                    Plain::DROPPED if is_narrow => dead & u64::from(u32::MAX),
                    Plain::DROPPED => dead,
                    plain => plain.address()?.wrapping_add_signed(relocation.addend),
                }
            };
            store_address(out, relocation.offset as usize, value, is_narrow)
        };
        while apply(index).is_some() {
            index += 1;
        }
        index
    }

    /// The relocation with its addend, if it stores an address, and whether that takes four bytes.
    #[inline(always)]
    fn read(&self, relocations: Relocations, index: usize, out: &[u8]) -> Option<(Relocation, bool)> {
        let mut relocation = relocations.get_in_order(index)?;
        let is_narrow = relocation.kind == self.types.0;
        if !is_narrow && Some(relocation.kind) != self.types.1 {
            return None;
        }
        if !relocations.has_addends() {
            relocation.addend = (load32(out, relocation.offset as usize).ok()? as i32).into();
        }
        Some((relocation, is_narrow))
    }

    #[inline(always)]
    fn apply(&mut self, relocations: Relocations, index: usize, out: &mut [u8]) -> Option<()> {
        let (relocation @ Relocation { addend, .. }, is_narrow) = self.read(relocations, index, out)?;
        let slot = relocation.symbol as usize % REMEMBERED;
        if self.remembered[slot].0 != relocation.symbol {
            self.remembered[slot] = (relocation.symbol, self.base_of(relocation.symbol));
        }
        let value = match self.remembered[slot].1 {
            Base::Address(address) => address.wrapping_add_signed(addend),
            Base::Merged(merged, section) => {
                let (holder, offset) = merged.locate(section, addend as u64);
                self.image.layout.state.address_of(holder)?.wrapping_add(offset)
            }
            Base::Dead(tombstone) if is_narrow => tombstone & u64::from(u32::MAX),
            Base::Dead(tombstone) => tombstone,
            // `-r` has found it dead.
            Base::Other if relocation.symbol == 0 && addend == i64::from(self.tombstone.usual) => {
                self.tombstone.address
            }
            Base::Other => return None,
        };
        store_address(out, relocation.offset as usize, value, is_narrow)
    }

    /// Finding all the addresses in order beats missing the cache for each, unless few are needed.
    fn consider_strings(&mut self, symbol: u32, merged: &'s Merged) {
        let (count, known) = (merged.homes.len(), self.strings.as_ref().map_or(0, |strings| strings.addresses.len()));
        if 2 * known < count
            && count <= 2 * self.relocation_count
            && let Some(addresses) = merged.addresses(&self.image.layout.state)
        {
            self.strings = Some(Strings { symbol, starts: &merged.starts, addresses });
        }
    }

    fn is_folded_code(&self, place: SymbolPlace) -> bool {
        let (inputs, SymbolPlace::Section(index)) = (self.image.inputs, place) else { return false };
        inputs.tables[self.file].id(index).is_some_and(|home| {
            let is_own = inputs.sections[home].file == self.file && inputs.bodies[home].index == index;
            !is_own && inputs.sections[home].has(elf::SHF_EXECINSTR)
        })
    }

    #[inline]
    fn base_of(&mut self, index: u32) -> Base<'s> {
        if index == 0 {
            return Base::Other;
        }
        let Image { inputs, addresses, .. } = self.image;
        let object = &inputs.files[self.file].object;
        let symbol = object.symbol(index);
        if self.hides_folded_code && self.is_folded_code(symbol.place) {
            return Base::Dead(self.tombstone.address);
        }
        let value = if index >= object.symbol_count() {
            Value::default()
        } else if symbol.kind == elf::STT_SECTION && index < object.first_global {
            let definition = inputs.definition_in(self.file, &symbol);
            if let Place::Section(section) = definition.place
                && let Some(Edit::Merged(merged)) = addresses.edits.get(section)
            {
                if definition.value != 0 {
                    return Base::Other;
                }
                self.consider_strings(index, merged);
                return Base::Merged(merged, section);
            }
            if matches!(definition.place, Place::Section(section) if addresses.edits.cuts(section).is_some()) {
                return Base::Other;
            }
            addresses.of_definition(definition)
        } else {
            addresses.target(self.file, index, 0)
        };
        match value.status {
            Status::Dropped if is_offset(object, &symbol) => Base::Dead(self.tombstone.offset),
            Status::Dropped => Base::Dead(self.tombstone.address),
            _ if value.is_defined() && !value.is_thumb && !value.is_dynamic => Base::Address(value.address),
            _ => Base::Other,
        }
    }
}

#[inline(always)]
fn store_address(out: &mut [u8], at: usize, value: u64, is_narrow: bool) -> Option<()> {
    if is_narrow { store(out, at, u32::try_from(value).ok()?.into(), 4) } else { store(out, at, value, 8) }.ok()
}
