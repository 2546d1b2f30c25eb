//! The symbols that the linker can define, and what each is for.

use crate::object::FUNCTION_TABLE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Builtin {
    CallConstructors,
    InitTls,
    ApplyDataRelocations,
    ApplyTlsRelocations,
    InitMemory,
    ApplyGlobalRelocations,
    ApplyGlobalTlsRelocations,
    Start,
    StackPointer,
    MemoryBase,
    TableBase,
    TlsBase,
    TlsSize,
    TlsAlign,
    FunctionTable,
    DsoHandle,
    DataEnd,
    StackLow,
    StackHigh,
    GlobalBase,
    HeapBase,
    HeapEnd,
    FirstPageEnd,
    InitMemoryFlag,
}

impl Builtin {
    pub fn name(self) -> &'static str {
        match self {
            Self::CallConstructors => "__wasm_call_ctors",
            Self::InitTls => "__wasm_init_tls",
            Self::ApplyDataRelocations => "__wasm_apply_data_relocs",
            Self::ApplyTlsRelocations => "__wasm_apply_tls_relocs",
            Self::InitMemory => "__wasm_init_memory",
            Self::ApplyGlobalRelocations => "__wasm_apply_global_relocs",
            Self::ApplyGlobalTlsRelocations => "__wasm_apply_global_tls_relocs",
            Self::Start => "__wasm_start",
            Self::StackPointer => "__stack_pointer",
            Self::MemoryBase => "__memory_base",
            Self::TableBase => "__table_base",
            Self::TlsBase => "__tls_base",
            Self::TlsSize => "__tls_size",
            Self::TlsAlign => "__tls_align",
            Self::FunctionTable => FUNCTION_TABLE,
            Self::DsoHandle => "__dso_handle",
            Self::DataEnd => "__data_end",
            Self::StackLow => "__stack_low",
            Self::StackHigh => "__stack_high",
            Self::GlobalBase => "__global_base",
            Self::HeapBase => "__heap_base",
            Self::HeapEnd => "__heap_end",
            Self::FirstPageEnd => "__wasm_first_page_end",
            Self::InitMemoryFlag => "__wasm_init_memory_flag",
        }
    }
}

/// Where the value of a symbol of the linker's object comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role<'a> {
    /// From the symbol itself.
    Plain,
    Builtin(Builtin),
    /// A function that traps, in place of one that cannot be called.
    Trap {
        missing: &'a str,
    },
    SegmentStart(&'a str),
    SegmentEnd(&'a str),
}
