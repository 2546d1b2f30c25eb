//! The emulation, and what the passes ask about x86-64.

use object::elf::{self, RelocationType};

use super::thread_local::requested_slot;
use super::{X86_64, plt};
use crate::cpu::x86;
use crate::format::{Addends, ByteOrder, Variant};
use crate::image::{Encoding, plain_field};
use crate::target::{
    DynamicFacts, Facts, GotOwner, GotShape, LoaderExtras, Quirks, RelocationFacts, Slot, Target, ThreadLocalFacts,
    ThreadPointer, Use,
};

const VARIANT: Variant = Variant {
    format: "elf64-x86-64",
    description: "x86-64",
    machine: elf::EM_X86_64,
    is_64: true,
    order: ByteOrder::Little,
    addends: Addends::Explicit,
    max_page_size: 0x1000,
};

pub const TARGETS: &[Target] = &[Target {
    emulations: &["elf_x86_64"],
    tool_prefix: "x86_64",
    variant: VARIANT,
    is_linux: true,
    image_base: 0x40_0000,
    cpu: &FACTS,
}];

static FACTS: Facts = Facts {
    architectures: &["i386", "x86"],
    triple: "x86_64-linux-gnu",
    script_conditions: &["x86", "x86-64"],
    separates_code: true,
    code_fill: None,
    needs_stack_header: true,
    has_small_data: false,
    has_thumb_bit: false,
    attributes_type: None,
    own_segment: None,
    relocations: RelocationFacts {
        use_of: |kind, _| use_of(kind),
        branch_before: Some(x86::branch_before),
        // The assembler itself resolves a static function's `lea` of its own start.
        takes_own_address: |code| {
            (0i32..).zip(code.windows(6)).any(|(at, bytes)| bytes[0] == 0x8d && bytes[2..] == (-at - 6).to_le_bytes())
        },
        address_types: (elf::R_X86_64_32, Some(elf::R_X86_64_64)),
        data_field: plain_field::<X86_64>,
        partial_fields: &[],
        addend_in_place: X86_64::addend_in_place,
        ordered_units: |_| &[],
        lead: |_| 0,
        renamed: &[],
    },
    got: GotShape { reserved_words: 0, reserved_plt_words: 3, is_based_on_plt: true },
    thread_locals: ThreadLocalFacts {
        pointer: ThreadPointer::End,
        module_offset_bias: 0,
        module_base: Some("_TLS_MODULE_BASE_"),
    },
    dynamic: DynamicFacts {
        abi: |_, marks_branch_targets| plt::abi(marks_branch_targets),
        has_only_calls_in_plt: false,
        special_convention_tag: None,
        marked_plt_tag: None,
        loader_symbol: None,
        extras: LoaderExtras::NONE,
    },
    quirks: Quirks {
        got_owner: GotOwner::FirstFile,
        prepares_tables: None,
        prepares_text_relocations: false,
        makes_notes_first: false,
        empty_iplt_alignment: Some(1),
        reserves_idle_relocations: false,
        requires_regions: true,
        firmware: x86::FIRMWARE,
        scans_discarded: false,
        lld_page_size: 0x1000,
        allows_distance_to_missing: false,
        lld_trap: 0xcc,
        lld_placeholders: &[],
    },
};

#[inline(always)]
pub fn use_of(kind: RelocationType) -> Use {
    match kind {
        elf::R_X86_64_PLT32 | elf::R_X86_64_PLTOFF64 => Use::Callable,
        elf::R_X86_64_PC32 | elf::R_X86_64_PC64 | elf::R_X86_64_PC16 | elf::R_X86_64_PC8 => Use::Relative,
        elf::R_X86_64_64 => Use::Pointer,
        elf::R_X86_64_32 | elf::R_X86_64_32S | elf::R_X86_64_16 | elf::R_X86_64_8 => Use::Absolute,
        elf::R_X86_64_GOTPCREL
        | elf::R_X86_64_GOTPCRELX
        | elf::R_X86_64_REX_GOTPCRELX
        | elf::R_X86_64_GOT32
        | elf::R_X86_64_GOT64
        | elf::R_X86_64_GOTPCREL64
        | elf::R_X86_64_GOTPLT64
        | elf::R_X86_64_CODE_4_GOTPCRELX
        | elf::R_X86_64_CODE_5_GOTPCRELX
        | elf::R_X86_64_CODE_6_GOTPCRELX => Use::Slot(Slot::Address),
        elf::R_X86_64_GOTOFF64 | elf::R_X86_64_GOTPC32 | elf::R_X86_64_GOTPC64 => Use::GotBase,
        elf::R_X86_64_TPOFF32 | elf::R_X86_64_TPOFF64 => Use::ThreadOffset,
        _ => requested_slot(kind).map_or(Use::Nothing, Use::Slot),
    }
}
