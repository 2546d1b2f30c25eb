//! The emulation, and what the passes ask about i386.

use object::elf::{self, RelocationType};

use super::thread_local::requested_slot;
use super::{I386, plt};
use crate::cpu::x86;
use crate::format::{Addends, ByteOrder, Variant};
use crate::image::{Encoding, plain_field};
use crate::target::{
    DynamicFacts, Facts, FirmwareQuirks, GotOwner, GotShape, LoaderExtras, Quirks, RelocationFacts, Slot, Target,
    ThreadLocalFacts, ThreadPointer, Use,
};

const VARIANT: Variant = Variant {
    format: "elf32-i386",
    description: "i386",
    machine: elf::EM_386,
    is_64: false,
    order: ByteOrder::Little,
    addends: Addends::InPlace,
    max_page_size: 0x1000,
};

const TARGET: Target = Target {
    emulations: &["elf_i386"],
    tool_prefix: "i686",
    variant: VARIANT,
    is_linux: true,
    image_base: 0x804_8000,
    cpu: &FACTS,
};

pub const TARGETS: &[Target] = &[
    TARGET,
    Target { emulations: &[], tool_prefix: "i586", ..TARGET },
    Target { emulations: &[], tool_prefix: "i486", ..TARGET },
    Target { emulations: &[], tool_prefix: "i386", ..TARGET },
];

static FACTS: Facts = Facts {
    architectures: &["i386", "i8086"],
    triple: "i386-linux-gnu",
    script_conditions: &["x86"],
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
        takes_own_address: |_| false,
        address_types: (elf::R_386_32, None),
        data_field: plain_field::<I386>,
        partial_fields: &[],
        addend_in_place: I386::addend_in_place,
        ordered_units: |_| &[],
        lead: |_| 0,
        renamed: &[(7, "R_386_JUMP_SLOT")],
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
        extras: LoaderExtras {
            distance: Some(elf::R_386_PC32),
            negated_thread_offset: Some(elf::R_386_TLS_TPOFF32),
            has_addend_in_second_word_of_descriptor: true,
            signing: None,
        },
    },
    quirks: Quirks {
        got_owner: GotOwner::FirstFile,
        prepares_tables: None,
        prepares_text_relocations: false,
        makes_notes_first: false,
        empty_iplt_alignment: Some(1),
        reserves_idle_relocations: false,
        requires_regions: true,
        firmware: FirmwareQuirks { interpreters: ["/usr/lib/libc.so.1"; 2], ..x86::FIRMWARE },
        scans_discarded: false,
        lld_page_size: 0x1000,
        allows_distance_to_missing: true,
        lld_trap: 0xcc,
        lld_placeholders: &[],
    },
};

#[inline(always)]
pub fn use_of(kind: RelocationType) -> Use {
    match kind {
        elf::R_386_PLT32 => Use::Callable,
        elf::R_386_PC32 | elf::R_386_PC16 | elf::R_386_PC8 => Use::Relative,
        elf::R_386_32 => Use::Pointer,
        elf::R_386_16 | elf::R_386_8 => Use::Absolute,
        elf::R_386_GOT32 | elf::R_386_GOT32X => Use::Slot(Slot::Address),
        elf::R_386_GOTOFF | elf::R_386_GOTPC => Use::GotBase,
        elf::R_386_TLS_LE | elf::R_386_TLS_LE_32 => Use::ThreadOffset,
        _ => requested_slot(kind).map_or(Use::Nothing, Use::Slot),
    }
}
