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
    pub header: u64,
    /// Where the section of its slot starts.
    pub slots: u64,
}
