//! The relocations that are left for run time.

use object::elf::{self, RelocationType};
use rayon::prelude::*;
use tsugi_layout::SectionId;

use super::tags::Tags;
use super::{Maker, Table};
use crate::addresses::{Status, SymbolKey};
use crate::got::{Got, Slot};
use crate::input::Relocation;
use crate::options::Options;
use crate::resolve::SymbolId;
use crate::sections::{Inputs, Role};
use crate::write::Image;
use crate::write::encode::Encoder;

/// What the loader stores. The table has them in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    /// An address in this module.
    Relative,
    /// The same, unless the symbol turns out to be a constant or the place is cut out.
    RelativeIfPlaced,
    Pointer,
    Address,
    Module,
    ModuleOffset,
    ThreadOffset,
    Descriptor,
    Copy,
    Call,
    /// What an IFUNC symbol's resolver returns.
    Resolve,
}

#[derive(Clone, Copy)]
pub struct Fixup {
    pub section: SectionId,
    pub offset: u64,
    pub action: Action,
    pub symbol: Option<SymbolKey>,
    pub addend: i64,
}

#[derive(Default)]
pub struct Fixups {
    general: Vec<Fixup>,
    for_calls: Vec<Fixup>,
    /// The words of `.relr.dyn`. An even one is an offset in its section, and an odd one a bitmap of the next places.
    packed: Vec<(SectionId, u64)>,
    /// The sections of those three.
    sections: [Option<SectionId>; 3],
}

impl Fixup {
    pub fn at(section: SectionId, offset: u64, action: Action, symbol: SymbolKey) -> Self {
        Self { section, offset, action, symbol: Some(symbol), addend: 0 }
    }

    /// `None` where the symbol need not be looked up.
    fn global(&self) -> Option<SymbolId> {
        match (self.action, self.symbol?) {
            (Action::Relative | Action::RelativeIfPlaced | Action::Resolve, _) | (_, SymbolKey::Local(..)) => None,
            (_, SymbolKey::Global(id)) => Some(id),
        }
    }

    fn place(&self, image: &Image<'_>) -> Option<u64> {
        let offset =
            image.addresses.edits.cuts(self.section).map_or(Some(self.offset), |cuts| cuts.surviving(self.offset))?;
        let last = || image.inputs.sections[self.section].size.wrapping_sub(image.inputs.target.word_size());
        let offset = if image.is_reversed(self.section) { last().wrapping_sub(offset) } else { offset };
        Some(image.layout.state.address_of(self.section)?.wrapping_add(offset))
    }

    fn finish(&self, image: &Image<'_>) -> Option<Relocation> {
        let (abi, offset) = (&image.dynamic.abi, self.place(image)?);
        let value = self.symbol.map(|key| image.addresses.of_key(key, self.addend)).unwrap_or_default();
        let symbol = self.global().filter(|_| value.is_dynamic).map_or(0, |id| image.dynamic.symbols.index(id));
        let own = value.pointer().wrapping_add_signed(self.addend);
        let in_block = if symbol == 0 && value.is_defined() { own.wrapping_sub(image.tls_start) } else { 0 };
        let (kind, addend) = match self.action {
            Action::RelativeIfPlaced if value.status != Status::Placed => return None,
            Action::Relative | Action::RelativeIfPlaced => (abi.relative, own),
            Action::Pointer => (abi.pointer, self.addend as u64),
            Action::Address => (abi.address_slot, 0),
            Action::Module => (abi.module, 0),
            Action::ModuleOffset => (abi.module_offset, 0),
            Action::ThreadOffset => (abi.thread_offset, in_block),
            Action::Descriptor => (abi.descriptor, in_block),
            Action::Copy => (abi.copy, 0),
            Action::Call => (abi.call_slot, 0),
            Action::Resolve => {
                (abi.resolve, image.addresses.of_definition(image.inputs.definition_of(self.symbol?)).pointer())
            }
        };
        Some(Relocation { offset, kind, symbol, addend: addend as i64 })
    }
}

pub fn for_got(inputs: &Inputs, got: &Got) -> Vec<Fixup> {
    let Some(section) = got.section.filter(|_| inputs.linkage.is_dynamic) else { return Vec::new() };
    let mut fixups = Vec::new();
    for ((symbol, slot), offset) in got.entries() {
        let value = symbol.map(|key| inputs.prospect(key)).unwrap_or_default();
        let moves = inputs.linkage.is_position_independent && value.status == Status::Placed;
        let actions: &[Action] = match slot {
            Slot::Address if value.is_dynamic => &[Action::Address],
            Slot::Address if moves && value.is_scripted => &[Action::RelativeIfPlaced],
            Slot::Address if moves => &[Action::Relative],
            Slot::Address => &[],
            // An executable's own thread-local block is known to the linker.
            _ if !value.is_dynamic && !inputs.linkage.is_shared_library => &[],
            Slot::TlsPair if value.is_dynamic => &[Action::Module, Action::ModuleOffset],
            Slot::TlsPair | Slot::Module => &[Action::Module],
            Slot::TlsOffset => &[Action::ThreadOffset],
            Slot::TlsDescriptor => &[Action::Descriptor],
        };
        let places = (offset..).step_by(inputs.target.word_size() as usize);
        fixups.extend(actions.iter().zip(places).map(|(&action, offset)| Fixup {
            section,
            offset,
            action,
            symbol,
            addend: 0,
        }));
    }
    fixups
}

/// Each input section is packed by itself, so that the table's size does not depend on addresses.
fn pack(inputs: &Inputs, fixups: &mut Vec<Fixup>) -> Vec<(SectionId, u64)> {
    let word = inputs.target.word_size();
    let can_be_packed = |fixup: &mut Fixup| {
        let section = &inputs.sections[fixup.section];
        let keeps_its_shape = section.has(elf::SHF_WRITE)
            && !section.has(elf::SHF_EXECINSTR)
            && inputs.bodies[fixup.section].role != Role::Mergeable
            && !section.name.starts_with(b".ctors")
            && !section.name.starts_with(b".dtors");
        fixup.action == Action::Relative
            && keeps_its_shape
            && (fixup.offset | 1 << section.alignment_log2).is_multiple_of(word)
    };
    let places =
        super::distinct(fixups.extract_if(.., can_be_packed).map(|fixup| (fixup.section, fixup.offset)).collect());
    let (mut words, span) = (Vec::new(), (8 * word - 1) * word);
    let mut places = places.into_iter().peekable();
    while let Some((section, first)) = places.next() {
        words.push((section, first));
        let mut base = first.saturating_add(word);
        loop {
            let near =
                std::iter::from_fn(|| places.next_if(|&(other, offset)| other == section && offset - base < span));
            match near.fold(0, |bitmap, (_, offset)| bitmap | 2 << ((offset - base) / word)) {
                0 => break,
                bitmap => words.push((section, bitmap | 1)),
            }
            base = base.saturating_add(span);
        }
    }
    words
}

impl Fixups {
    pub(super) fn plan(
        maker: &mut Maker<'_>,
        mut general: Vec<Fixup>,
        for_calls: Vec<Fixup>,
        options: &Options,
    ) -> Self {
        let target = maker.inputs.target;
        let packed = if options.dynamic.packs_relocations { pack(maker.inputs, &mut general) } else { Vec::new() };
        // The loader remembers the last symbol that it looked up.
        let mut others: Vec<Fixup> = general.extract_if(.., |fixup| fixup.action != Action::Relative).collect();
        others.par_sort_by_key(|fixup| (fixup.action, fixup.global()));
        general.extend(others);
        let (kind, prefix) = target.relocation_section();
        let name = |rest: &str| -> &'static str { format!("{prefix}.{rest}").leak() };
        let calls_name = name(if maker.inputs.linkage.is_dynamic { "plt" } else { "iplt" });
        let sections = [
            (name("dyn"), kind, general.len() as u64 * target.relocation_size(), Table::Relocations),
            (calls_name, kind, for_calls.len() as u64 * target.relocation_size(), Table::CallRelocations),
            (".relr.dyn", elf::SHT_RELR, packed.len() as u64 * target.word_size(), Table::PackedRelocations),
        ];
        let sections =
            sections.map(|(name, kind, size, table)| (size != 0).then(|| maker.table(name, kind, 0, size, table)));
        Self { general, for_calls, packed, sections }
    }

    /// The globals that the loader may have to look up.
    pub fn symbols(&self) -> impl Iterator<Item = SymbolId> {
        self.general.iter().chain(&self.for_calls).filter_map(Fixup::global)
    }

    pub fn is_packed(&self) -> bool {
        !self.packed.is_empty()
    }

    pub fn uses_thread_offsets(&self) -> bool {
        self.general.iter().any(|fixup| fixup.action == Action::ThreadOffset)
    }

    pub(super) fn add_tags(&self, inputs: &Inputs, tags: &mut Tags) {
        let target = inputs.target;
        let [table, size, entry_size, count] = if target.has_explicit_addends() {
            [elf::DT_RELA, elf::DT_RELASZ, elf::DT_RELAENT, elf::DT_RELACOUNT]
        } else {
            [elf::DT_REL, elf::DT_RELSZ, elf::DT_RELENT, elf::DT_RELCOUNT]
        };
        let descriptions = [
            (table, size, entry_size, target.relocation_size()),
            (elf::DT_JMPREL, elf::DT_PLTRELSZ, elf::DT_PLTREL, table.0 as u64),
            (elf::DT_RELR, elf::DT_RELRSZ, elf::DT_RELRENT, target.word_size()),
        ];
        for (section, (start, size, format, value)) in self.sections.into_iter().zip(descriptions) {
            let Some(section) = section else { continue };
            tags.address(start, Some(section));
            tags.number(size, inputs.sections[section].size);
            tags.number(format, value);
        }
        if let relative @ 1.. = self.general.partition_point(|fixup| fixup.action == Action::Relative) {
            tags.number(count, relative as u64);
        }
    }

    pub fn write(&self, image: &Image<'_>, table: Table, out: &mut [u8]) {
        const IN_TASK: usize = 4096;
        let (fixups, target) =
            (if table == Table::Relocations { &self.general } else { &self.for_calls }, image.inputs.target);
        let nothing = Relocation { offset: 0, kind: RelocationType(0), symbol: 0, addend: 0 };
        out.par_chunks_mut(IN_TASK * target.relocation_size() as usize).zip(fixups.par_chunks(IN_TASK)).for_each(
            |(out, fixups)| {
                let mut encoder = Encoder::new(out, target);
                fixups.iter().for_each(|fixup| encoder.relocation(&fixup.finish(image).unwrap_or(nothing)));
            },
        );
    }

    pub fn write_packed(&self, image: &Image<'_>, out: &mut [u8]) {
        let mut encoder = Encoder::new(out, image.inputs.target);
        for &(section, word) in &self.packed {
            let start = image.layout.state.address_of(section);
            encoder.word(start.map_or(1, |start| if word & 1 == 0 { start.wrapping_add(word) } else { word }));
        }
    }
}
