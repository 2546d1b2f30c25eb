//! The shape of a CPU's procedure linkage table, and the relocations that its dynamic loader takes.

use object::elf::RelocationType;

use crate::format::Applied;

/// How a CPU's programs talk to the dynamic loader.
#[derive(Clone, Copy)]
pub struct Abi {
    pub interpreter: &'static str,
    pub relative: RelocationType,
    pub resolve: RelocationType,
    pub pointer: RelocationType,
    pub address_slot: RelocationType,
    pub call_slot: RelocationType,
    pub copy: RelocationType,
    pub module: RelocationType,
    pub module_offset: RelocationType,
    pub thread_offset: RelocationType,
    pub descriptor: RelocationType,
    pub header_size: u64,
    pub stub_size: u64,
    /// The code that calls the loader, given the addresses of the table and of `.got.plt`.
    pub header: fn(u64, u64) -> Applied<Vec<u8>>,
    pub stub: fn(Stub) -> Applied<Vec<u8>>,
    /// Until its function is found, a slot leads this far into its own stub, or else to the header.
    pub lazy_offset: Option<u64>,
    /// The stubs of IFUNC symbols, if they differ from the others.
    pub indirect_stubs: Option<StubShape>,
    /// The stubs are Thumb code, so their addresses are odd.
    pub is_thumb: bool,
    pub static_indirect: StaticIndirect,
    /// `None` where the linker gives the stubs no unwind information.
    pub unwinding: Option<StubUnwinding>,
}

/// Offsets in a piece of code, each with the number of words that lie on top of the return address from there on.
pub type Pushes = &'static [(u8, u8)];

#[derive(Clone, Copy)]
pub struct StubUnwinding {
    /// DWARF's numbers for these two.
    pub stack_pointer: u8,
    pub return_address: u8,
    pub header: Pushes,
    pub stub: Pushes,
    /// For [`Abi::indirect_stubs`].
    pub indirect_stub: Pushes,
}

/// What GNU ld makes for IFUNC symbols in a static link.
#[derive(Clone, Copy)]
pub struct StaticIndirect {
    /// They are never bound lazily, and so may be shorter than the usual ones.
    pub short_stubs: Option<StubShape>,
    pub alignment: u64,
    pub prefix: Option<StubPrefix>,
    pub first_value: FirstValue,
    pub order: IndirectOrder,
    /// Even a function that is only loaded from the GOT has a stub.
    pub always_has_stub: bool,
    /// A pointer in writable data is no reason for a stub.
    pub resolves_pointers: bool,
    pub stubs_need_got: bool,
}

impl StaticIndirect {
    pub const USUAL: Self = Self {
        short_stubs: None,
        alignment: 16,
        prefix: None,
        first_value: FirstValue::FirstStub,
        order: IndirectOrder::ByStub,
        always_has_stub: false,
        resolves_pointers: true,
        stubs_need_got: false,
    };
}

/// Code in front of a stub, for branches that cannot switch to its instruction set.
#[derive(Clone, Copy)]
pub struct StubPrefix {
    pub code: &'static [u8],
    pub is_needed_by: fn(RelocationType) -> bool,
}

/// What a stub's slot holds in the file.
#[derive(Clone, Copy)]
pub enum FirstValue {
    Resolver,
    FirstStub,
    InOwnStub(u64),
}

/// The order of the relocations, with which goes an order of the slots.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IndirectOrder {
    /// Globals have their slots first. In the GOT, all come behind those of other symbols.
    ByStub,
    /// The stubs' relocations fill the table from its end. In the GOT, only locals come last.
    Backwards,
    /// Locals have their slots first.
    ByUse,
}

#[derive(Clone, Copy)]
pub struct StubShape {
    pub size: u64,
    pub stub: fn(Stub) -> Applied<Vec<u8>>,
}

#[derive(Clone, Copy)]
pub struct Stub {
    pub address: u64,
    pub slot: u64,
    pub index: u32,
    /// The size of an entry in the table of the slots' relocations.
    pub relocation_size: u32,
    pub header: u64,
    /// Where the section of its slot starts.
    pub slots: u64,
}
