//! The C types and numbers of the plugin interface.

use std::ffi::{c_char, c_int, c_void};

pub type Status = c_int;
pub const OK: Status = 0;
pub const BAD_HANDLE: Status = 2;
pub const FAILED: Status = 3;

pub const FATAL: c_int = 3;

#[derive(Clone, Copy)]
#[repr(C)]
pub enum Tag {
    End = 0,
    ApiVersion = 1,
    LinkerOutput = 3,
    Option = 4,
    RegisterClaimFile = 5,
    RegisterAllSymbolsRead = 6,
    RegisterCleanup = 7,
    AddSymbols = 8,
    GetSymbols = 9,
    AddInputFile = 10,
    Message = 11,
    GetInputFile = 12,
    ReleaseInputFile = 13,
    OutputName = 15,
    SetExtraLibraryPath = 16,
    GnuLdVersion = 17,
    GetView = 18,
    GetSymbolsV2 = 25,
    GetWrapSymbols = 32,
}

#[repr(C)]
pub union Value {
    pub number: c_int,
    pub pointer: *const c_void,
}

/// An entry of the transfer vector, the list of what the linker offers.
#[repr(C)]
pub struct Offer(pub Tag, pub Value);

#[repr(C)]
pub struct InputFile {
    pub name: *const c_char,
    pub descriptor: c_int,
    pub offset: i64,
    pub size: i64,
    pub handle: usize,
}

#[repr(C)]
pub struct Symbol {
    pub name: *const c_char,
    pub version: *const c_char,
    /// The low byte is the kind. The others describe the symbol's type and section.
    pub kinds: c_int,
    pub visibility: c_int,
    pub size: u64,
    pub comdat_key: *const c_char,
    pub resolution: c_int,
}

pub type OnLoad = unsafe extern "C" fn(*const Offer) -> Status;
pub type ClaimFile = unsafe extern "C" fn(*const InputFile, *mut c_int) -> Status;
pub type Hook = unsafe extern "C" fn() -> Status;
