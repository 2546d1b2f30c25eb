//! The global offset table: addresses and thread-local offsets that code loads instead of computing.

use std::num::NonZeroU32;

use hashbrown::{HashMap, HashSet};
use object::elf;
use tsugi_base::Id;
use tsugi_layout::SectionId;

use super::Image;
use crate::format::Encoder;
use crate::inputs::{Entry, Inputs, SymbolKey};
use crate::target::Slot;

#[derive(Default)]
pub struct Got {
    slots: Vec<Entry>,
    offsets: HashMap<Entry, u64>,
    /// The same for the addresses of globals, which most relocations ask for. Empty if there are few.
    address_offsets: Vec<Option<NonZeroU32>>,
    /// Slots in other sections, with their offsets there.
    borrowed: HashMap<Entry, (SectionId, u64)>,
    /// These stay zero.
    pub unused: HashSet<Entry>,
    pub section: Option<SectionId>,
    pub for_plt: Option<SectionId>,
    /// The section that `_GLOBAL_OFFSET_TABLE_` starts.
    pub base: Option<SectionId>,
}

impl Got {
    /// Lays the slots out from the offset `start`. Also returns where they end.
    pub fn new(slots: Vec<Entry>, start: u64, inputs: &Inputs) -> (Self, u64) {
        let (mut got, mut end) = (Self { slots, ..Self::default() }, start);
        got.offsets.reserve(got.slots.len());
        if got.slots.len() > 1024 {
            got.address_offsets = vec![None; inputs.definitions.len()];
        }
        for &entry in &got.slots {
            got.offsets.insert(entry, end);
            if let (Some(SymbolKey::Global(id)), Slot::Address) = entry
                && let Some(offset) = got.address_offsets.get_mut(id.index())
            {
                *offset = u32::try_from(end).ok().and_then(NonZeroU32::new);
            }
            end += entry.1.words() * inputs.target.word_size();
        }
        (got, end)
    }

    /// `None` if the script has discarded the table.
    #[inline]
    pub fn slot_address(&self, entry: Entry, image: &Image<'_>) -> Option<u64> {
        let quick = match entry {
            (Some(SymbolKey::Global(id)), Slot::Address) => self.address_offsets.get(id.index()).copied().flatten(),
            _ => None,
        };
        let (section, offset) =
            quick.map_or_else(|| self.place_of(entry), |offset| self.section.zip(Some(offset.get().into())))?;
        Some(image.layout.state.address_of(section)? + offset)
    }

    pub fn place_of(&self, entry: Entry) -> Option<(SectionId, u64)> {
        self.section.zip(self.offsets.get(&entry).copied()).or_else(|| self.borrowed.get(&entry).copied())
    }

    pub fn borrow_slot(&mut self, entry: Entry, section: SectionId, offset: u64) {
        self.borrowed.insert(entry, (section, offset));
    }

    /// Each entry with its offset.
    pub fn entries(&self) -> impl Iterator<Item = (Entry, u64)> {
        self.slots.iter().map(|entry| (*entry, self.offsets[entry]))
    }

    pub fn base_address(&self, image: &Image<'_>) -> Option<u64> {
        image.layout.state.address_of(self.base?)
    }

    /// Where the output section starts that holds the slots.
    pub fn output_address(&self, image: &Image<'_>) -> Option<u64> {
        let state = &image.layout.state;
        Some(state.outputs[state.positions[self.section?].output?].address)
    }

    pub fn write(&self, image: &Image<'_>, out: &mut [u8]) {
        let word = image.inputs.target.word_size() as usize;
        let (is_library, extras) = (image.inputs.linkage.is_shared_library, &image.inputs.target.cpu.dynamic.extras);
        let (function_schema, data_schema) = extras.signing.map_or((0, 0), |it| (it.function_schema, it.data_schema));
        for &(key, slot) in &self.slots {
            let value = key.map(|key| image.addresses.of_key(key, 0)).unwrap_or_default();
            let in_block = if value.is_defined() { value.address.wrapping_sub(image.tls_start) } else { 0 };
            // An executable is module 1.
            let words = match slot {
                _ if self.unused.contains(&(key, slot)) => [0, 0],
                Slot::SignedAddress if value.is_missing() => [0, 0],
                Slot::SignedAddress if value.kind == elf::STT_FUNC => [function_schema, 0],
                Slot::SignedAddress => [data_schema, 0],
                Slot::SignedDescriptor => [function_schema, data_schema],
                _ if value.is_dynamic => [0, 0],
                Slot::Address => [value.pointer(), 0],
                // The loader adds the place of the library's block.
                Slot::TlsDescriptor if is_library && extras.has_addend_in_second_word_of_descriptor => [0, in_block],
                Slot::TlsOffset | Slot::TlsDescriptor if is_library => [in_block, 0],
                Slot::NegatedTlsOffset if is_library => [in_block.wrapping_neg(), 0],
                Slot::NegatedTlsOffset => [image.thread_offset(&value).wrapping_neg(), 0],
                Slot::TlsOffset => [image.thread_offset(&value), 0],
                Slot::TlsPair => [1, image.module_offset(&value)],
                Slot::Module => [1, 0],
                Slot::TlsDescriptor => [0, 0],
            };
            let fields = out[self.offsets[&(key, slot)] as usize..].chunks_exact_mut(word).take(slot.words() as usize);
            fields
                .zip(words)
                .for_each(|(field, value)| _ = Encoder::new(field, image.inputs.target.variant).word(value));
        }
    }
}
