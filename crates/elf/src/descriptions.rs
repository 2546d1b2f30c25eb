//! A short cut for sections that are not loaded.
//!
//! Debug information has most of a link's relocations. Nearly all of them store a plain address, and take it from one
//! of a few symbols, whose meaning is therefore remembered. Any other relocation is left to the CPU's own loop.

use object::elf::{self, RelocationType};
use tsugi_layout::{FileId, SectionId};

use crate::addresses::{Status, Value};
use crate::edits::{Edit, Merged};
use crate::input::Relocations;
use crate::relocate::{load32, store};
use crate::sections::Place;
use crate::target::Machine;
use crate::write::Image;

const REMEMBERED: usize = 32;

/// What a symbol stands for.
#[derive(Clone, Copy)]
enum Base<'b> {
    Address(u64),
    /// The addend selects a piece of this section.
    Merged(&'b Merged, SectionId),
    Dropped,
    Other,
}

pub struct ShortCut<'s> {
    image: &'s Image<'s>,
    file: FileId,
    /// The types that store an address in four bytes, and in eight.
    types: (RelocationType, Option<RelocationType>),
    tombstone: u64,
    relocation_count: usize,
    has_met_strings: bool,
    remembered: [(u32, Base<'s>); REMEMBERED],
}

impl<'s> ShortCut<'s> {
    pub fn new(image: &'s Image<'s>, section: SectionId) -> Option<Self> {
        let inputs = image.inputs;
        if inputs.sections[section].has(elf::SHF_ALLOC) || image.addresses.edits.get(section).is_some() {
            return None;
        }
        let types = match inputs.target.machine {
            Machine::Arm => (elf::R_ARM_ABS32, None),
            Machine::AArch64 => (elf::R_AARCH64_ABS32, Some(elf::R_AARCH64_ABS64)),
            Machine::RiscV => (elf::R_RISCV_32, Some(elf::R_RISCV_64)),
            Machine::X86_64 => (elf::R_X86_64_32, Some(elf::R_X86_64_64)),
        };
        let (file, tombstone) = (inputs.sections[section].file, inputs.tombstone(section).ok()?);
        let (relocation_count, remembered) = (inputs.relocations(section).count(), [(0, Base::Other); REMEMBERED]);
        Some(Self { image, file, types, tombstone, relocation_count, has_met_strings: false, remembered })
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
        while self.apply(relocations, index, out).is_some() {
            index += 1;
        }
        index
    }

    #[inline(always)]
    fn apply(&mut self, relocations: Relocations, index: usize, out: &mut [u8]) -> Option<()> {
        let relocation = relocations.get_in_order(index)?;
        let (at, is_narrow) = (relocation.offset as usize, relocation.kind == self.types.0);
        if !is_narrow && Some(relocation.kind) != self.types.1 {
            return None;
        }
        let addend = match relocations {
            Relocations::Rel32(_) => (load32(out, at).ok()? as i32).into(),
            _ => relocation.addend,
        };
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
            Base::Dropped => self.tombstone,
            Base::Other => return None,
        };
        if is_narrow { store(out, at, u32::try_from(value).ok()?.into(), 4) } else { store(out, at, value, 8) }.ok()
    }

    #[inline]
    fn base_of(&mut self, index: u32) -> Base<'s> {
        let Image { inputs, addresses, .. } = self.image;
        let object = &inputs.files[self.file].object;
        let symbol = object.symbol(index);
        let value = if index >= object.symbol_count() {
            Value::default()
        } else if symbol.kind == elf::STT_SECTION && index < object.first_global {
            let definition = inputs.definition_in(self.file, &symbol);
            if let Place::Section(section) = definition.place
                && let Some(Edit::Merged(merged)) = addresses.edits.get(section)
            {
                if !std::mem::replace(&mut self.has_met_strings, true) {
                    merged.prepare_for(self.relocation_count);
                }
                return if definition.value == 0 { Base::Merged(merged, section) } else { Base::Other };
            }
            addresses.of_definition(definition)
        } else {
            addresses.target(self.file, index, 0)
        };
        match value.status {
            Status::Dropped => Base::Dropped,
            _ if value.is_defined() && !value.is_thumb && !value.is_dynamic => Base::Address(value.address),
            _ => Base::Other,
        }
    }
}
