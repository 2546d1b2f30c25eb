//! A linked program, as the analysis wants it. Addresses are those at which things run, without Thumb's low bit
//! unless said otherwise. No list needs an order. Little-endian only; sections must not overlap, as overlays do.

use std::ops::Range;

use tsugi_machine_code::mapping::Mapping;
use tsugi_machine_code::riscv;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cpu {
    /// M-profile.
    Thumb,
    RiscV(riscv::Isa),
    AArch64,
}

#[derive(Clone, Debug)]
pub struct Program<'a> {
    pub cpu: Cpu,
    pub entry: Option<u64>,
    /// Nothing has named the entry point, so it is just the start of the code. A vector table knows better.
    pub is_entry_a_default: bool,
    /// The allocated output sections, relocated. `.tbss` takes no addresses, and is left out.
    pub sections: Vec<Section<'a>>,
    /// Where each input section went. Arithmetic on an address is taken to stay inside one. What lies between two
    /// counts as one more.
    pub input_sections: Vec<Range<u64>>,
    /// Local and global, with those of the script and of veneers; no thread-local ones, and no `.L` labels.
    pub symbols: Vec<Symbol<'a>>,
    /// `$t`, `$d` and so on, also those of veneers.
    pub mappings: Vec<(u64, Mapping<'a>)>,
    /// Every place in `sections` where an address is taken. One that is missing can make a bound too low.
    pub references: Vec<Reference>,
    /// The relocated and uncompressed `.debug_*` sections, by name. They give source lines and types.
    pub debug_sections: Vec<(&'a str, &'a [u8])>,
}

#[derive(Clone, Debug)]
pub struct Section<'a> {
    pub name: &'a [u8],
    pub address: u64,
    pub load_address: u64,
    pub size: u64,
    /// Empty if the file holds none, as for `.bss`.
    pub bytes: &'a [u8],
    pub is_writable: bool,
    /// It is the first contents of each thread's data.
    pub is_thread_local: bool,
}

#[derive(Clone, Debug)]
pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub address: u64,
    pub size: u64,
    pub kind: SymbolKind,
    /// Of several names for one address, a global one is shown before a weak or local one.
    pub is_global: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    Function,
    Object,
    /// `STT_NOTYPE`.
    Label,
    /// It has no name, and spans an input section that holds constants although its output section is writable.
    Constants,
}

/// A relocation, or a word that the linker made itself, such as a GOT entry or a script's `LONG(symbol)`.
///
/// Left out are: direct calls and branches (`R_RISCV_CALL` too); markers such as `R_RISCV_RELAX`; thread-local
/// offsets; the subtracted half of a difference; `R_RISCV_PCREL_LO12_*`; and references to undefined weak symbols.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reference {
    /// After relaxation. A reference whose instruction was deleted may be left out, if its partner is there.
    pub place: u64,
    /// The symbol plus the addend, with or without Thumb's bit. For a reference through the GOT, the GOT's entry.
    pub target: u64,
    /// An address inside what is referred to, for when the addend leads out of it, as in `table - 4`: the symbol
    /// without the addend. For a section symbol, the start of the input section; in merged strings, the target.
    pub anchor: u64,
    /// If the script or the linker defines the symbol, as with `__init_array_start` or `__start_NAME`, or if an empty
    /// section does: any number that tells it from other symbols. Code walks from such a symbol across input sections.
    pub script_symbol: Option<u32>,
    pub kind: ReferenceKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReferenceKind {
    /// The place holds the address, as wide as a pointer.
    Pointer,
    /// Any other data: a distance to the target, or some bits of it.
    Offset,
    /// An instruction that builds the address, or part of it.
    Instruction,
}
