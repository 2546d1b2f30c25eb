//! What a caller tells about a section of code. Every place is an offset in it, without Thumb's low bit.

use crate::instruction::InstructionSet;
use crate::mapping::Mapping;

#[derive(Clone, Debug)]
pub struct Section<'a> {
    /// What holds ahead of the first mapping symbol, and after a plain `$x`.
    pub set: InstructionSet,
    /// Whether a Thumb core has the wide branches, loads and `adr`, as Armv7-M has and Armv6-M has not.
    pub has_thumb2: bool,
    pub bytes: &'a [u8],
    pub alignment: u64,
    pub functions: Vec<FunctionSymbol>,
    /// Of several at one offset, the last holds.
    pub mappings: Vec<(u64, Mapping<'a>)>,
    pub relocations: Vec<Relocation>,
    /// Other places where control may come in: global labels, and those that other sections' code refers to.
    pub entries: Vec<u64>,
    /// The words of other sections' data that point into this one. Unwind tables and debug information do not count.
    pub pointers: Vec<Pointer>,
    /// Whether an exception table covers the section. Code that nothing else reaches then counts as landing pads.
    pub has_landing_pads: bool,
}

impl<'a> Section<'a> {
    /// With no symbols and no relocations.
    pub fn new(set: InstructionSet, bytes: &'a [u8], alignment: u64) -> Self {
        Self {
            set,
            has_thumb2: false,
            bytes,
            alignment,
            functions: Vec::new(),
            mappings: Vec::new(),
            relocations: Vec::new(),
            entries: Vec::new(),
            pointers: Vec::new(),
            has_landing_pads: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FunctionSymbol {
    pub offset: u64,
    pub size: u64,
}

/// A place in another section, under whatever number the caller has for that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub section: u32,
    pub offset: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pointer {
    pub from: Place,
    pub to: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub offset: u64,
    pub kind: RelocationKind,
    pub target: Target,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelocationKind {
    /// Gives one instruction its [target](crate::Instruction::target): `R_RISCV_BRANCH`, `R_ARM_THM_CALL`.
    Relative,
    /// `auipc` and `jalr` together: `R_RISCV_CALL`.
    CallPair,
    /// Any other on an `auipc`.
    PcHigh,
    /// Names the `auipc` that it completes: `R_RISCV_PCREL_LO12_I`.
    PcLow,
    /// Any other part of a value in one instruction: `R_RISCV_HI20`, `R_ARM_THM_MOVW_ABS_NC`.
    Immediate,
    /// `R_ARM_ABS32`, `R_RISCV_ADD32`.
    Data,
    /// `R_RISCV_ALIGN`, with the no-operations that the linker may remove.
    Align { padding: u64 },
    /// Changes no bytes, and stays with its instruction: `R_RISCV_RELAX`, `R_ARM_NONE`.
    Marker,
}

/// What a relocation finally names: the symbol with the addend, but without what the addend holds only to make up for
/// Thumb's `pc`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Here(u64),
    /// Telling this from `Other` only serves to part jump tables that lie next to each other.
    At(Place),
    CaseHelper(CaseHelper),
    Other,
}

/// The routines of libgcc by which Thumb-1 code jumps through a table that follows the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CaseHelper {
    SignedByte,
    UnsignedByte,
    SignedHalfword,
    UnsignedHalfword,
    Word,
}

impl CaseHelper {
    pub fn named(symbol: &[u8]) -> Option<Self> {
        Some(match symbol.strip_prefix(b"__gnu_thumb1_case_")? {
            b"sqi" => Self::SignedByte,
            b"uqi" => Self::UnsignedByte,
            b"shi" => Self::SignedHalfword,
            b"uhi" => Self::UnsignedHalfword,
            b"si" => Self::Word,
            _ => return None,
        })
    }
}
