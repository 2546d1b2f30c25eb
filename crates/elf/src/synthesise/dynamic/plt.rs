//! The procedure linkage table: a stub for each function that is found at run time, which jumps through a slot.

use object::elf;
use tsugi_layout::SectionId;

use super::demands::Demands;
use super::fixup::{Action, Fixup};
use super::tags::Tags;
use super::{Maker, distinct};
use crate::format::Encoder;
use crate::image::{Got, Image};
use crate::inputs::{Body, Inputs, Made, SymbolKey, Table};
use crate::quirks::gnu_order;
use crate::synthesise::notes::Notes;
use crate::target::{Abi, Stub, StubShape};

/// In `st_other`: the function keeps registers that lazy binding would not.
pub const SPECIAL_CONVENTION: u8 = 0x80;

/// Stubs and their slots.
struct Run {
    symbols: Vec<SymbolKey>,
    stubs: SectionId,
    first_stub: u64,
    shape: StubShape,
    slots: SectionId,
    first_slot: u64,
}

#[derive(Default)]
pub struct Plt {
    lazy: Option<Run>,
    indirect: Option<Run>,
}

impl Plt {
    /// Also returns what the loader must do to the slots.
    pub(super) fn plan(maker: &mut Maker<'_>, abi: &Abi, got: &Got, demands: &mut Demands) -> (Self, Vec<Fixup>) {
        let word = maker.inputs.target.word_size();
        let mut calls = std::mem::take(&mut demands.calls);
        calls.extend(&demands.pinned);
        let mut calls = distinct(calls);
        if maker.inputs.is_firmware {
            gnu_order::sort(&mut calls, &maker.inputs.files, &maker.inputs.symbols, |&id| id);
        }
        let calls: Vec<SymbolKey> = calls.into_iter().map(SymbolKey::Global).collect();
        let indirect = distinct(std::mem::take(&mut demands.indirect));
        let mut fixups = Vec::new();
        let mut add_run = |maker: &mut Maker<'_>, symbols: Vec<SymbolKey>, slots: SectionId, table| {
            let is_lazy = table == Table::Calls;
            let (name, first_stub, action) =
                if is_lazy { (".plt", abi.header_size, Action::Call) } else { (".iplt", 0, Action::Resolve) };
            let shape = abi.indirect_stubs.filter(|_| !is_lazy);
            let shape = shape.unwrap_or(StubShape { size: abi.stub_size, stub: abi.stub });
            let (count, first_slot) = (symbols.len() as u64, maker.inputs.sections[slots].size);
            let stubs =
                maker.table(name, elf::SHT_PROGBITS, elf::SHF_EXECINSTR.0, first_stub + count * shape.size, table);
            maker.inputs.sections[slots].size += count * word;
            for (index, &key) in (0..).zip(&symbols) {
                let is_pinned = matches!(key, SymbolKey::Global(id) if demands.pinned.binary_search(&id).is_ok());
                let entry = (first_stub + index * shape.size) | u64::from(abi.is_thumb);
                maker.inputs.stubs.insert(key, (stubs, entry, is_pinned || !is_lazy));
                fixups.push(Fixup::at(slots, first_slot + index * word, action, key));
            }
            Run { symbols, stubs, first_stub, shape, slots, first_slot }
        };
        let lazy = got.for_plt.filter(|_| !calls.is_empty()).map(|slots| add_run(maker, calls, slots, Table::Calls));
        let indirect = (!indirect.is_empty()).then(|| {
            let slots =
                maker.add(".igot.plt", elf::SHT_PROGBITS, elf::SHF_WRITE.0, word, 0, Body::made(Made::IndirectSlots));
            add_run(maker, indirect, slots, Table::IndirectCalls)
        });
        (Self { lazy, indirect }, fixups)
    }

    pub(super) fn add_tags(&self, inputs: &Inputs, notes: &Notes, tags: &mut Tags) {
        let is_special = |key: &SymbolKey| match *key {
            SymbolKey::Global(id) => inputs.entry_of(id).other & SPECIAL_CONVENTION != 0,
            SymbolKey::Local(..) => false,
        };
        let has_special = self.lazy.iter().flat_map(|run| &run.symbols).any(is_special);
        let facts = &inputs.target.cpu.dynamic;
        let present = [
            facts.special_convention_tag.filter(|_| has_special),
            facts.marked_plt_tag.filter(|_| notes.marks_branch_targets),
        ];
        present.into_iter().flatten().for_each(|tag| tags.number(tag, 0));
    }

    pub(super) fn write(&self, image: &Image<'_>, abi: &Abi, table: Table, out: &mut [u8]) -> Result<(), String> {
        let Some(run) = (if table == Table::Calls { &self.lazy } else { &self.indirect }) else { return Ok(()) };
        let state = &image.layout.state;
        let (Some(header), Some(slots)) = (state.address_of(run.stubs), state.address_of(run.slots)) else {
            return Err("the PLT needs its slots, but the script discards them".into());
        };
        let out_of_reach = |_| "the PLT is too far from its slots".to_owned();
        let relocation_size = image.inputs.target.for_loader(image.options).relocation_size() as u32;
        let (start, stubs) = out.split_at_mut(run.first_stub as usize);
        if !start.is_empty() {
            start.copy_from_slice(&(abi.header)(header, slots).map_err(out_of_reach)?);
        }
        for (index, out) in (0..).zip(stubs.chunks_exact_mut(run.shape.size as usize)) {
            let address = header.wrapping_add(run.first_stub + index * run.shape.size);
            let slot = slots.wrapping_add(run.first_slot + index * image.inputs.target.word_size());
            out.copy_from_slice(
                &(run.shape.stub)(Stub { address, slot, index: index as u32, relocation_size, header, slots })
                    .map_err(out_of_reach)?,
            );
        }
        Ok(())
    }

    pub(super) fn write_slots(&self, image: &Image<'_>, abi: &Abi, section: SectionId, out: &mut [u8]) {
        let word = image.inputs.target.word_size() as usize;
        for run in self.lazy.iter().chain(&self.indirect).filter(|run| run.slots == section) {
            let header = image.layout.state.address_of(run.stubs).unwrap_or(0);
            for ((index, &key), slot) in
                (0..).zip(&run.symbols).zip(out[run.first_slot as usize..].chunks_exact_mut(word))
            {
                let value = match abi.lazy_offset {
                    _ if run.first_stub == 0 => {
                        image.addresses.of_definition(image.inputs.definition_of(key)).pointer()
                    }
                    Some(offset) => header.wrapping_add(run.first_stub + index * abi.stub_size + offset),
                    None => header | u64::from(abi.is_thumb),
                };
                Encoder::new(slot, image.inputs.target.variant).word(value);
            }
        }
    }
}
