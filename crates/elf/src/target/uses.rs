//! What a relocation does with its symbol, in terms that all CPUs share. Each CPU classifies its types once.

use std::hash::Hash;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// Nothing has to be made, whatever the symbol is: a marker, or the lesser half of a pair.
    Nothing,
    /// Calls the symbol, through a stub or a veneer if need be.
    Call,
    /// Branches to it in the same way, and does not come back.
    Jump,
    /// Branches to it with a reach too short for any stub.
    ShortJump,
    /// Takes an address that only has to be good for calling, so that a stub's will do.
    Callable,
    /// Stores a whole address, which a dynamic loader could do too.
    Pointer,
    /// Stores an address with a signature, which only the loader or start-up code can compute.
    SignedPointer,
    /// Puts an address, or part of one, where only the linker can.
    Absolute,
    /// Takes the address by its distance.
    Relative,
    Slot(Slot),
    /// Measures from the GOT's start, which must therefore exist.
    GotBase,
    /// An offset from the thread pointer, which only an executable's link knows.
    ThreadOffset,
}

impl Use {
    /// Control passes to the symbol, and the program never sees its address.
    pub fn is_branch(self) -> bool {
        matches!(self, Self::Call | Self::Jump | Self::ShortJump)
    }

    /// A stub in the PLT may stand in for the symbol.
    #[inline(always)]
    pub fn accepts_stub(self) -> bool {
        matches!(self, Self::Call | Self::Jump | Self::Callable)
    }
}

/// How a relocation in data changes its field.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Set,
    Add,
    Subtract,
}

/// A whole number of bytes that a relocation fills with a plain value.
#[derive(Clone, Copy)]
pub struct DataField {
    pub size: usize,
    pub operation: Operation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Slot {
    Address,
    /// The arguments of `__tls_get_addr`: a module and an offset.
    TlsPair,
    TlsDescriptor,
    /// An address, and a descriptor, that are signed at run time.
    SignedAddress,
    SignedDescriptor,
    /// The next with the opposite sign.
    NegatedTlsOffset,
    /// An offset from the thread pointer.
    TlsOffset,
    /// The arguments of `__tls_get_addr` for the start of this module's block.
    Module,
}

impl Operation {
    #[inline(always)]
    pub fn apply(self, old: u64, value: u64) -> u64 {
        match self {
            Self::Set => value,
            Self::Add => old.wrapping_add(value),
            Self::Subtract => old.wrapping_sub(value),
        }
    }
}
