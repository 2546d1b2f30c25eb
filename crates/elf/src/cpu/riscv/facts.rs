//! The emulations, and what the passes ask about RISC-V.

use object::elf::{self, RelocationType};
use tsugi_dwarf::{Operation, Width};

use super::relocate::arithmetic;
use super::{GLOBAL_POINTER, RiscV, plt};
use crate::format::{Addends, ByteOrder, Variant};
use crate::image::{Encoding, plain_field};
use crate::target::{
    Constants, DynamicFacts, EarlySlots, Facts, FirmwareQuirks, GotOwner, GotShape, LoaderExtras, Quirks,
    RelocationFacts, SectionSymbols, Slot, Target, ThreadLocalFacts, ThreadPointer, Use,
};

const NARROW: Variant = Variant {
    format: "elf32-littleriscv",
    description: "32-bit RISC-V",
    machine: elf::EM_RISCV,
    is_64: false,
    order: ByteOrder::Little,
    addends: Addends::Explicit,
    max_page_size: 0x1000,
};
const WIDE: Variant = Variant { format: "elf64-littleriscv", description: "64-bit RISC-V", is_64: true, ..NARROW };

pub const TARGETS: &[Target] = &[
    Target {
        emulations: &["elf32lriscv", "elf32lriscv_ilp32", "elf32lriscv_ilp32f"],
        tool_prefix: "riscv32",
        variant: NARROW,
        is_linux: false,
        image_base: 0x1_0000,
        cpu: &FACTS,
    },
    Target {
        emulations: &["elf64lriscv", "elf64lriscv_lp64", "elf64lriscv_lp64f"],
        tool_prefix: "riscv64",
        variant: WIDE,
        is_linux: false,
        image_base: 0x1_0000,
        cpu: &FACTS,
    },
];

const PAIRS: &[(RelocationType, Width, Operation)] = &[
    (elf::R_RISCV_SET6, Width::Bits6, Operation::Set),
    (elf::R_RISCV_SUB6, Width::Bits6, Operation::Subtract),
    (elf::R_RISCV_SET_ULEB128, Width::Uleb128, Operation::Set),
    (elf::R_RISCV_SUB_ULEB128, Width::Uleb128, Operation::Subtract),
    (elf::R_RISCV_SET8, Width::Bytes(1), Operation::Set),
    (elf::R_RISCV_SET16, Width::Bytes(2), Operation::Set),
    (elf::R_RISCV_SET32, Width::Bytes(4), Operation::Set),
    (elf::R_RISCV_ADD8, Width::Bytes(1), Operation::Add),
    (elf::R_RISCV_ADD16, Width::Bytes(2), Operation::Add),
    (elf::R_RISCV_ADD32, Width::Bytes(4), Operation::Add),
    (elf::R_RISCV_ADD64, Width::Bytes(8), Operation::Add),
    (elf::R_RISCV_SUB8, Width::Bytes(1), Operation::Subtract),
    (elf::R_RISCV_SUB16, Width::Bytes(2), Operation::Subtract),
    (elf::R_RISCV_SUB32, Width::Bytes(4), Operation::Subtract),
    (elf::R_RISCV_SUB64, Width::Bytes(8), Operation::Subtract),
];

static FACTS: Facts = Facts {
    architectures: &["riscv"],
    triple: "riscv64-linux-gnu",
    script_conditions: &["riscv", "hosted"],
    separates_code: false,
    code_fill: None,
    needs_stack_header: false,
    has_small_data: true,
    has_thumb_bit: false,
    attributes_type: Some(elf::SHT_RISCV_ATTRIBUTES),
    own_segment: Some((elf::SHT_RISCV_ATTRIBUTES, elf::PT_RISCV_ATTRIBUTES)),
    relocations: RelocationFacts {
        use_of,
        branch_before: None,
        takes_own_address: |_| false,
        address_types: (elf::R_RISCV_32, Some(elf::R_RISCV_64)),
        data_field: |kind| arithmetic(kind).or(plain_field::<RiscV>(kind)),
        partial_fields: PAIRS,
        addend_in_place: RiscV::addend_in_place,
        ordered_units: |_| &[],
        lead: |_| 0,
        renamed: &[],
    },
    got: GotShape { reserved_words: 1, reserved_plt_words: 2, is_based_on_plt: false },
    thread_locals: ThreadLocalFacts { pointer: ThreadPointer::Start, module_offset_bias: 0x800, module_base: None },
    dynamic: DynamicFacts {
        abi: |is_64, _| plt::abi(is_64),
        has_only_calls_in_plt: false,
        special_convention_tag: Some(elf::DT_RISCV_VARIANT_CC),
        marked_plt_tag: None,
        // The loader sets `gp` from this before it calls the program's resolvers.
        loader_symbol: Some(GLOBAL_POINTER),
        extras: LoaderExtras::NONE,
    },
    quirks: Quirks {
        got_owner: GotOwner::FirstWithRelocations,
        prepares_tables: Some(|kind, _, is_undefined| {
            let is_address =
                matches!(kind, elf::R_RISCV_32 | elf::R_RISCV_64 | elf::R_RISCV_HI20 | elf::R_RISCV_PCREL_HI20);
            let is_branch = matches!(
                kind,
                elf::R_RISCV_JAL | elf::R_RISCV_BRANCH | elf::R_RISCV_RVC_JUMP | elf::R_RISCV_RVC_BRANCH
            );
            (is_address || is_branch) && is_undefined()
        }),
        prepares_text_relocations: true,
        makes_notes_first: false,
        empty_iplt_alignment: None,
        reserves_idle_relocations: true,
        requires_regions: false,
        firmware: FirmwareQuirks {
            interpreters: ["/lib/ld.so.1"; 2],
            section_symbols: SectionSymbols::First,
            constants: Constants::Move,
            early_slots: EarlySlots::Local,
            drops_idle_got: true,
            plt_alignment: 16,
            makes_plt_first: false,
            names_protected_functions: true,
            table_symbols: &["_DYNAMIC", "_GLOBAL_OFFSET_TABLE_", "_PROCEDURE_LINKAGE_TABLE_"],
            lists_tables_as_constants: true,
            leaves_words_to_loader: true,
            lists_symbols_with_slots: true,
            always_describes_relocations: true,
            has_old_defaults_on_bare_metal: false,
        },
        scans_discarded: true,
        lld_page_size: 0x1000,
        allows_distance_to_missing: true,
        lld_trap: 0,
        lld_placeholders: &[],
    },
};

/// The instruction's link register, not the type, tells a call from a jump, so all that can call count as calls.
#[inline(always)]
pub fn use_of(kind: RelocationType, is_64: bool) -> Use {
    match kind {
        elf::R_RISCV_CALL | elf::R_RISCV_CALL_PLT | elf::R_RISCV_JAL | elf::R_RISCV_RVC_JUMP => Use::Call,
        elf::R_RISCV_BRANCH | elf::R_RISCV_RVC_BRANCH => Use::ShortJump,
        elf::R_RISCV_PLT32 => Use::Callable,
        elf::R_RISCV_32 if !is_64 => Use::Pointer,
        elf::R_RISCV_64 if is_64 => Use::Pointer,
        elf::R_RISCV_32 | elf::R_RISCV_64 | elf::R_RISCV_HI20 | elf::R_RISCV_RVC_LUI => Use::Absolute,
        elf::R_RISCV_PCREL_HI20 | elf::R_RISCV_32_PCREL => Use::Relative,
        elf::R_RISCV_GOT_HI20 | elf::R_RISCV_GOT32_PCREL => Use::Slot(Slot::Address),
        elf::R_RISCV_TLS_GOT_HI20 => Use::Slot(Slot::TlsOffset),
        elf::R_RISCV_TLS_GD_HI20 => Use::Slot(Slot::TlsPair),
        elf::R_RISCV_TLSDESC_HI20 => Use::Slot(Slot::TlsDescriptor),
        elf::R_RISCV_TPREL_HI20 => Use::ThreadOffset,
        _ => Use::Nothing,
    }
}
