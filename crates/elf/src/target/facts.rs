//! What the passes need to know about a CPU before they have seen any object. Each CPU's folder has one such table.

use object::elf::{self, RelocationType};
use tsugi_dwarf::Width;

use super::plt::Abi;
use super::quirks::Quirks;
use super::uses::{DataField, Use};
use crate::format::Applied;

pub struct Facts {
    /// How the names start that `OUTPUT_ARCH` takes.
    pub architectures: &'static [&'static str],
    /// The name of the folders in which Linux distributions keep its libraries.
    pub triple: &'static str,
    /// The conditions of the default script that hold.
    pub script_conditions: &'static [&'static str],
    /// By default, code gets pages of its own.
    pub separates_code: bool,
    /// What the default script pads code with. `.init` and `.fini` are pasted together, and run through their padding.
    pub code_fill: Option<u32>,
    /// Linux gives an executable stack to a program without `PT_GNU_STACK`.
    pub needs_stack_header: bool,
    /// Small variables are gathered, to be reached from a register.
    pub has_small_data: bool,
    /// The low bit of a function's address tells its instruction set.
    pub has_thumb_bit: bool,
    /// The type of the section that holds build attributes.
    pub attributes_type: Option<elf::SectionType>,
    /// A section type that gets a segment of its own, and that segment's type.
    pub own_segment: Option<(elf::SectionType, elf::ProgramType)>,
    pub relocations: RelocationFacts,
    pub got: GotShape,
    pub thread_locals: ThreadLocalFacts,
    pub dynamic: DynamicFacts,
    pub quirks: Quirks,
}

pub type BranchBefore = fn(&[u8]) -> Option<Use>;

pub struct RelocationFacts {
    /// What a type does, whatever its symbol is. The second argument says whether the class is 64-bit.
    pub use_of: fn(RelocationType, bool) -> Use,
    /// Where one type serves both branches and addresses: the branch, if any, whose operand follows these bytes.
    pub branch_before: Option<BranchBefore>,
    /// Whether code may take its own address without a relocation.
    pub takes_own_address: fn(&[u8]) -> bool,
    /// The types that store an address in four bytes, and in eight.
    pub address_types: (RelocationType, Option<RelocationType>),
    pub data_field: fn(RelocationType) -> Option<DataField>,
    /// The types in debug information and unwind tables that are one of a pair, or fill only some bits of their field.
    pub partial_fields: &'static [(RelocationType, Width, tsugi_dwarf::Operation)],
    /// Reads the addend of a `SHT_REL` relocation from little-endian bytes at an offset.
    pub addend_in_place: fn(RelocationType, &[u8], usize) -> Applied<i64>,
    /// The sizes of the numbers in a field that a big-endian object stores in its own order.
    pub ordered_units: fn(RelocationType) -> &'static [u8],
    /// How far beyond symbol plus addend a type leads, because the program counter reads ahead.
    pub lead: fn(RelocationType) -> i64,
    /// The types that the psABI calls otherwise than the C library's header does.
    pub renamed: &'static [(u32, &'static str)],
}

/// How a psABI arranges `.got` and `.got.plt`.
pub struct GotShape {
    pub reserved_words: u64,
    pub reserved_plt_words: u64,
    /// `_GLOBAL_OFFSET_TABLE_` is the start of `.got.plt`, not of `.got`.
    pub is_based_on_plt: bool,
}

/// Where the thread pointer points, seen from a program's own block of thread-local variables.
#[derive(Clone, Copy)]
pub enum ThreadPointer {
    Start,
    /// At a control block of two words, which the variables follow.
    ControlBlock,
    End,
}

pub struct ThreadLocalFacts {
    pub pointer: ThreadPointer,
    /// What is taken from the offsets that `__tls_get_addr` gets, to use the whole range of an immediate.
    pub module_offset_bias: u64,
    /// The name through which code finds the start of its module's block.
    pub module_base: Option<&'static str>,
}

pub struct DynamicFacts {
    /// The arguments say whether the class is 64-bit, and whether the targets of indirect branches are marked.
    pub abi: fn(bool, bool) -> Abi,
    /// The loader takes nothing but calls in the PLT's table of relocations.
    pub has_only_calls_in_plt: bool,
    /// The tag which says that some stub's function keeps registers that lazy binding would not.
    pub special_convention_tag: Option<elf::DynamicTag>,
    /// The tag which says that the stubs are marked as branch targets.
    pub marked_plt_tag: Option<elf::DynamicTag>,
    /// A script's symbol that the loader looks for in every program.
    pub loader_symbol: Option<&'static str>,
    pub extras: LoaderExtras,
}

/// What few dynamic loaders do.
pub struct LoaderExtras {
    /// The type with which it fills in a distance, for libraries that are not position-independent code.
    pub distance: Option<RelocationType>,
    /// The type with which it fills a [`Slot::NegatedTlsOffset`](super::Slot).
    pub negated_thread_offset: Option<RelocationType>,
    pub has_addend_in_second_word_of_descriptor: bool,
    pub signing: Option<Signing>,
}

/// The types with which a loader signs pointers, and what a GOT slot holds to tell it how.
#[derive(Clone, Copy)]
pub struct Signing {
    pub relative: RelocationType,
    pub pointer: RelocationType,
    pub address_slot: RelocationType,
    pub descriptor: RelocationType,
    pub function_schema: u64,
    pub data_schema: u64,
}

impl LoaderExtras {
    pub const NONE: Self = Self {
        distance: None,
        negated_thread_offset: None,
        has_addend_in_second_word_of_descriptor: false,
        signing: None,
    };
}
