//! The emulations, and what the passes ask about Arm.

use object::elf::{self, RelocationType};
use tsugi_dwarf::Width;

use super::branches::Branch;
use super::relocate::{encoded_addend, rare_use};
use super::{Arm, big_endian, plt};
use crate::format::{Addends, ByteOrder, Variant};
use crate::image::plain_field;
use crate::target::{
    Constants, DynamicFacts, EarlySlots, Facts, FirmwareQuirks, GotOwner, GotShape, LoaderExtras, Quirks,
    RelocationFacts, Slot, Target, ThreadLocalFacts, ThreadPointer, Use,
};

const VARIANT: Variant = Variant {
    format: "elf32-littlearm",
    description: "Arm",
    machine: elf::EM_ARM,
    is_64: false,
    order: ByteOrder::Little,
    addends: Addends::InPlace,
    max_page_size: 0x1000,
};

const BIG_ENDIAN: Variant =
    Variant { format: "elf32-bigarm", description: "big-endian Arm", order: ByteOrder::Big, ..VARIANT };

const BARE: Target = Target {
    emulations: &["armelf"],
    tool_prefix: "arm",
    variant: VARIANT,
    is_linux: false,
    image_base: 0x8000,
    cpu: &FACTS,
};

const LINUX: Target = Target { emulations: &["armelf_linux_eabi"], is_linux: true, image_base: 0x1_0000, ..BARE };

pub const TARGETS: &[Target] = &[
    BARE,
    LINUX,
    Target { emulations: &["armelfb"], tool_prefix: "armeb", variant: BIG_ENDIAN, ..BARE },
    Target { emulations: &["armelfb_linux_eabi"], tool_prefix: "armeb", variant: BIG_ENDIAN, ..LINUX },
];

static FACTS: Facts = Facts {
    architectures: &["arm", "cortex"],
    triple: "arm-linux-gnueabihf",
    script_conditions: &["arm", "arm-family"],
    separates_code: false,
    code_fill: None,
    needs_stack_header: true,
    has_small_data: false,
    has_thumb_bit: true,
    attributes_type: Some(elf::SHT_ARM_ATTRIBUTES),
    own_segment: Some((elf::SHT_ARM_EXIDX, elf::PT_ARM_EXIDX)),
    relocations: RelocationFacts {
        use_of: |kind, _| use_of(kind),
        branch_before: None,
        takes_own_address: |_| false,
        address_types: (elf::R_ARM_ABS32, None),
        data_field: plain_field::<Arm>,
        partial_fields: &[(elf::R_ARM_PREL31, Width::Bytes(4), tsugi_dwarf::Operation::Set)],
        addend_in_place: encoded_addend,
        ordered_units: big_endian::units,
        lead,
        renamed: &[
            (4, "R_ARM_LDR_PC_G0"),
            (10, "R_ARM_THM_CALL"),
            (24, "R_ARM_GOTOFF32"),
            (25, "R_ARM_BASE_PREL"),
            (26, "R_ARM_GOT_BREL"),
            (102, "R_ARM_THM_JUMP11"),
            (103, "R_ARM_THM_JUMP8"),
        ],
    },
    got: GotShape { reserved_words: 0, reserved_plt_words: 3, is_based_on_plt: true },
    thread_locals: ThreadLocalFacts { pointer: ThreadPointer::ControlBlock, module_offset_bias: 0, module_base: None },
    dynamic: DynamicFacts {
        abi: |_, _| plt::abi(),
        has_only_calls_in_plt: true,
        special_convention_tag: None,
        marked_plt_tag: None,
        loader_symbol: None,
        extras: LoaderExtras::NONE,
    },
    quirks: Quirks {
        got_owner: GotOwner::FirstWithRelocations,
        prepares_tables: None,
        prepares_text_relocations: false,
        makes_notes_first: true,
        empty_iplt_alignment: Some(4),
        reserves_idle_relocations: false,
        requires_regions: false,
        firmware: FirmwareQuirks {
            has_old_defaults_on_bare_metal: true,
            ..FirmwareQuirks::of_arm_family(["/usr/lib/ld.so.1"; 2], Constants::Move, EarlySlots::All)
        },
        scans_discarded: true,
        lld_page_size: 0x1_0000,
        allows_distance_to_missing: false,
        lld_trap: 0xd4,
        lld_placeholders: &[
            (".ARM.exidx", elf::SHT_ARM_EXIDX, 0, 4),
            (".gnu.sgstubs", elf::SHT_PROGBITS, elf::SHF_EXECINSTR.0, 32),
        ],
    },
};

/// `R_ARM_TARGET1` and `R_ARM_TARGET2` count as pointers until the platform has said what they stand for.
#[inline(always)]
pub fn use_of(kind: RelocationType) -> Use {
    match kind {
        elf::R_ARM_ABS32 | elf::R_ARM_TARGET1 | elf::R_ARM_TARGET2 => Use::Pointer,
        elf::R_ARM_CALL | elf::R_ARM_THM_PC22 | elf::R_ARM_PLT32 | elf::R_ARM_PC24 => Use::Call,
        elf::R_ARM_JUMP24 | elf::R_ARM_THM_JUMP24 | elf::R_ARM_THM_JUMP19 => Use::Jump,
        elf::R_ARM_THM_PC11 | elf::R_ARM_THM_PC9 | elf::R_ARM_THM_JUMP6 => Use::ShortJump,
        elf::R_ARM_PREL31 => Use::Callable,
        elf::R_ARM_ABS32_NOI
        | elf::R_ARM_ABS16
        | elf::R_ARM_ABS8
        | elf::R_ARM_MOVW_ABS_NC
        | elf::R_ARM_MOVT_ABS
        | elf::R_ARM_THM_MOVW_ABS_NC
        | elf::R_ARM_THM_MOVT_ABS => Use::Absolute,
        elf::R_ARM_REL32
        | elf::R_ARM_REL32_NOI
        | elf::R_ARM_MOVW_PREL_NC
        | elf::R_ARM_MOVT_PREL
        | elf::R_ARM_THM_MOVW_PREL_NC
        | elf::R_ARM_THM_MOVT_PREL => Use::Relative,
        elf::R_ARM_GOT32 | elf::R_ARM_GOT_PREL | elf::R_ARM_GOT_ABS => Use::Slot(Slot::Address),
        elf::R_ARM_GOTOFF | elf::R_ARM_GOTPC => Use::GotBase,
        elf::R_ARM_TLS_GD32 => Use::Slot(Slot::TlsPair),
        elf::R_ARM_TLS_LDM32 => Use::Slot(Slot::Module),
        elf::R_ARM_TLS_IE32 => Use::Slot(Slot::TlsOffset),
        elf::R_ARM_TLS_GOTDESC => Use::Slot(Slot::TlsDescriptor),
        elf::R_ARM_TLS_LE32 => Use::ThreadOffset,
        _ => rare_use(kind),
    }
}

fn lead(kind: RelocationType) -> i64 {
    match kind {
        _ if let Some(branch) = Branch::of(kind) => branch.lead(),
        elf::R_ARM_THM_PC11
        | elf::R_ARM_THM_PC9
        | elf::R_ARM_THM_JUMP6
        | elf::R_ARM_THM_PC8
        | elf::R_ARM_THM_PC12
        | elf::R_ARM_THM_ALU_PREL_11_0 => 4,
        _ => 0,
    }
}
