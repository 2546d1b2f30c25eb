//! The global offset table: addresses and thread-local offsets that code loads instead of computing.

use std::num::NonZeroU32;

use hashbrown::HashMap;
use object::elf;
use tsugi_base::Id;
use tsugi_layout::{InputSection, Matcher, SectionId};

use crate::addresses::SymbolKey;
use crate::arch::Cpu;
use crate::resolve::State;
use crate::scan::Needs;
use crate::sections::{Body, Definition, Inputs, Made, Place, made_section};
use crate::target::Machine;
use crate::write::Image;
use crate::{gnu_order, notes};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Slot {
    Address,
    /// The arguments of `__tls_get_addr`: a module and an offset.
    TlsPair,
    TlsDescriptor,
    /// An offset from the thread pointer.
    TlsOffset,
    /// The arguments of `__tls_get_addr` for the start of this module's block.
    Module,
}

/// A slot and the symbol that it is for.
pub type Entry = (Option<SymbolKey>, Slot);

impl Slot {
    pub fn of(self, key: SymbolKey) -> Entry {
        ((self != Self::Module).then_some(key), self)
    }

    fn words(self) -> u64 {
        if matches!(self, Self::Address | Self::TlsOffset) { 1 } else { 2 }
    }
}

/// How a CPU's ABI arranges `.got` and `.got.plt`.
pub struct Shape {
    pub reserved_words: u64,
    pub reserved_plt_words: u64,
    /// `_GLOBAL_OFFSET_TABLE_` is the start of `.got.plt`, not of `.got`.
    pub is_based_on_plt: bool,
}

#[derive(Default)]
pub struct Got {
    slots: Vec<Entry>,
    offsets: HashMap<Entry, u64>,
    /// The same for the addresses of globals, which most relocations ask for. Empty if there are few.
    address_offsets: Vec<Option<NonZeroU32>>,
    pub section: Option<SectionId>,
    pub for_plt: Option<SectionId>,
    /// The section that `_GLOBAL_OFFSET_TABLE_` starts.
    pub base: Option<SectionId>,
}

impl Got {
    pub fn plan(inputs: &mut Inputs, needs: Needs, cpu: &dyn Cpu, matcher: &Matcher) -> Self {
        let (shape, word, machine) = (cpu.got_shape(), inputs.target.word_size(), inputs.target.machine);
        let symbol =
            inputs.symbols.find("_GLOBAL_OFFSET_TABLE_").filter(|&id| inputs.definitions[id].place == Place::Undefined);
        let is_dynamic = inputs.linkage.is_dynamic;
        let is_named = symbol.is_some_and(|id| inputs.symbols.resolutions[id].state != State::Unseen);
        // The x86 assembler names the symbol whenever an operand has a suffix such as `@tpoff`.
        let is_used =
            (is_named && machine != Machine::X86_64) || needs.has_got || is_dynamic || !needs.slots.is_empty();
        let owner = match machine {
            Machine::X86_64 => Some(notes::first_file(inputs)),
            Machine::AArch64 => needs.preparer,
            Machine::Arm | Machine::RiscV => needs.owner,
        };
        let Some(owner) = owner.or(is_used.then(|| needs.owner.unwrap_or(notes::first_file(inputs)))) else {
            return Self::default();
        };
        // A dynamic link's table is not GNU ld's in any case.
        let slots = if is_dynamic { needs.slots } else { in_gnu_order(needs.slots, inputs) };
        let mut got = Self { slots, ..Self::default() };
        got.offsets.reserve(got.slots.len());
        if got.slots.len() > 1024 {
            got.address_offsets = vec![None; inputs.definitions.len()];
        }
        let mut size = shape.reserved_words * word;
        for &entry in &got.slots {
            got.offsets.insert(entry, size);
            if let (Some(SymbolKey::Global(id)), Slot::Address) = entry
                && let Some(offset) = got.address_offsets.get_mut(id.index())
            {
                *offset = u32::try_from(size).ok().and_then(NonZeroU32::new);
            }
            size += entry.1.words() * word;
        }
        let (relocations, _) = inputs.target.relocation_section();
        let names: [&[u8]; 2] =
            if relocations == elf::SHT_RELA { [b".rela.got", b".rela.iplt"] } else { [b".rel.got", b".rel.iplt"] };
        // For RISC-V, GNU ld leaves room for relocations of global thread-local slots even where it needs none.
        let is_idle = |&&(key, slot): &&Entry| {
            machine == Machine::RiscV
                && !is_dynamic
                && matches!(key, Some(SymbolKey::Global(_)))
                && slot != Slot::Address
        };
        let idle_size = got.slots.iter().filter(is_idle).map(|entry| entry.1.words()).sum::<u64>()
            * inputs.target.relocation_size();
        // The empty ones count too: they bring output sections about, and so become anchors for orphans.
        let mut add = |name, kind, flags: u64, alignment, size, body| {
            let section = made_section(owner, name, kind, elf::SHF_ALLOC.0 | flags, alignment);
            inputs.add_section(InputSection { size, is_vacated: size == 0, ..section }, body, Some(matcher))
        };
        if is_used || machine == Machine::X86_64 {
            add(names[0], relocations, 0, word, idle_size, Body::default());
            let plain = add(b".got", elf::SHT_PROGBITS, elf::SHF_WRITE.0, word, size, Body::made(Made::Got));
            let plt_size = if is_used { shape.reserved_plt_words * word } else { 0 };
            let for_plt =
                add(b".got.plt", elf::SHT_PROGBITS, elf::SHF_WRITE.0, word, plt_size, Body::made(Made::GotPlt));
            got.for_plt = Some(for_plt);
            (got.section, got.base) = (Some(plain), Some(if shape.is_based_on_plt { for_plt } else { plain }));
        }
        if machine == Machine::RiscV && needs.preparer.is_some() {
            add(b".rela.text", relocations, 0, word, 0, Body::default());
        }
        if machine != Machine::RiscV {
            let alignment = match machine {
                Machine::Arm | Machine::AArch64 => 4,
                _ => 1,
            };
            add(b".iplt", elf::SHT_PROGBITS, elf::SHF_EXECINSTR.0, alignment, 0, Body::default());
            add(names[1], relocations, 0, word, 0, Body::default());
            add(b".igot.plt", elf::SHT_PROGBITS, elf::SHF_WRITE.0, word, 0, Body::default());
        }
        if let Some(base) = got.base.filter(|_| is_used || is_named) {
            let id = inputs.intern(b"_GLOBAL_OFFSET_TABLE_");
            inputs.define_own(
                id,
                Definition { place: Place::Section(base), value: 0, kind: elf::STT_OBJECT, is_thumb: false },
            );
        }
        got
    }

    /// `None` if the script has discarded the table.
    #[inline]
    pub fn slot_address(&self, entry: Entry, image: &Image<'_>) -> Option<u64> {
        let quick = match entry {
            (Some(SymbolKey::Global(id)), Slot::Address) => self.address_offsets.get(id.index()).copied().flatten(),
            _ => None,
        };
        let offset = quick.map(|offset| offset.get().into()).or_else(|| self.offsets.get(&entry).copied())?;
        Some(image.layout.state.address_of(self.section?)? + offset)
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
        for &(key, slot) in &self.slots {
            let value = key.map(|key| image.addresses.of_key(key, 0)).unwrap_or_default();
            // An executable is module 1.
            let words = match slot {
                _ if value.is_dynamic => [0, 0],
                Slot::Address => [value.pointer(), 0],
                // The loader adds the place of the library's block.
                Slot::TlsOffset | Slot::TlsDescriptor if image.inputs.linkage.is_shared_library => {
                    [value.address.wrapping_sub(image.tls_start), 0]
                }
                Slot::TlsOffset => [image.thread_offset(&value), 0],
                Slot::TlsPair => [1, image.module_offset(&value)],
                Slot::Module => [1, 0],
                Slot::TlsDescriptor => [0, 0],
            };
            let fields = out[self.offsets[&(key, slot)] as usize..].chunks_exact_mut(word).take(slot.words() as usize);
            fields.zip(words).for_each(|(field, value)| field.copy_from_slice(&value.to_le_bytes()[..word]));
        }
    }
}

/// Local symbols by file and index, then the module, then global symbols.
fn in_gnu_order(mut slots: Vec<Entry>, inputs: &Inputs) -> Vec<Entry> {
    slots.sort_by_key(|&(key, slot)| {
        (key.map_or(1, |key| if matches!(key, SymbolKey::Local(..)) { 0 } else { 2 }), key, slot)
    });
    let mut globals: Vec<_> = slots
        .iter()
        .filter_map(|&(key, slot)| if let Some(SymbolKey::Global(id)) = key { Some((id, slot)) } else { None })
        .collect();
    gnu_order::sort(&mut globals, &inputs.symbols, |&(id, _)| id);
    slots.truncate(slots.len() - globals.len());
    slots.extend(globals.into_iter().map(|(id, slot)| (Some(SymbolKey::Global(id)), slot)));
    slots
}
