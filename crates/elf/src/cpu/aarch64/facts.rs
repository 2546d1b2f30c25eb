//! The emulations, and what the passes ask about AArch64.

use object::elf::{self, RelocationType};

use super::relocate::{requested_slot, signed_pointers};
use super::{AArch64, code_models, plt};
use crate::format::{Addends, ByteOrder, Variant};
use crate::image::{Encoding, plain_field};
use crate::target::{
    Constants, DynamicFacts, EarlySlots, Facts, FirmwareQuirks, GotOwner, GotShape, LoaderExtras, Quirks,
    RelocationFacts, Slot, Target, ThreadLocalFacts, ThreadPointer, Use,
};

const VARIANT: Variant = Variant {
    format: "elf64-littleaarch64",
    description: "AArch64",
    machine: elf::EM_AARCH64,
    is_64: true,
    order: ByteOrder::Little,
    addends: Addends::Explicit,
    max_page_size: 0x1_0000,
};

const BIG_ENDIAN: Variant =
    Variant { format: "elf64-bigaarch64", description: "big-endian AArch64", order: ByteOrder::Big, ..VARIANT };

const LINUX: Target = Target {
    emulations: &["aarch64linux"],
    tool_prefix: "aarch64",
    variant: VARIANT,
    is_linux: true,
    image_base: 0x40_0000,
    cpu: &FACTS,
};

const BARE: Target = Target { emulations: &["aarch64elf"], is_linux: false, ..LINUX };

pub const TARGETS: &[Target] = &[
    LINUX,
    BARE,
    Target { emulations: &["aarch64linuxb"], tool_prefix: "aarch64_be", variant: BIG_ENDIAN, ..LINUX },
    Target { emulations: &["aarch64elfb"], tool_prefix: "aarch64_be", variant: BIG_ENDIAN, ..BARE },
];

static FACTS: Facts = Facts {
    architectures: &["aarch64"],
    triple: "aarch64-linux-gnu",
    script_conditions: &["arm-family"],
    separates_code: false,
    code_fill: Some(0x1f20_03d5),
    needs_stack_header: false,
    has_small_data: false,
    has_thumb_bit: false,
    attributes_type: Some(elf::SHT_ARM_ATTRIBUTES),
    own_segment: None,
    relocations: RelocationFacts {
        use_of: |kind, _| use_of(kind),
        branch_before: None,
        takes_own_address: |_| false,
        address_types: (elf::R_AARCH64_ABS32, Some(elf::R_AARCH64_ABS64)),
        data_field: plain_field::<AArch64>,
        partial_fields: &[],
        addend_in_place: AArch64::addend_in_place,
        ordered_units: data_units,
        lead: |_| 0,
        renamed: &[],
    },
    got: GotShape { reserved_words: 1, reserved_plt_words: 3, is_based_on_plt: false },
    thread_locals: ThreadLocalFacts { pointer: ThreadPointer::ControlBlock, module_offset_bias: 0, module_base: None },
    dynamic: DynamicFacts {
        abi: |_, marks_branch_targets| plt::abi(marks_branch_targets),
        has_only_calls_in_plt: false,
        special_convention_tag: Some(elf::DT_AARCH64_VARIANT_PCS),
        marked_plt_tag: Some(elf::DT_AARCH64_BTI_PLT),
        loader_symbol: None,
        extras: LoaderExtras { signing: Some(signed_pointers::SIGNING), ..LoaderExtras::NONE },
    },
    quirks: Quirks {
        got_owner: GotOwner::Preparer,
        prepares_tables: Some(|kind, used, _| match kind {
            elf::R_AARCH64_ABS64 | elf::R_AARCH64_ADR_PREL_PG_HI21 | elf::R_AARCH64_ADD_ABS_LO12_NC => true,
            elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26 => used.is_branch(),
            _ => used == Use::Slot(Slot::Address),
        }),
        prepares_text_relocations: false,
        makes_notes_first: false,
        empty_iplt_alignment: Some(4),
        reserves_idle_relocations: false,
        requires_regions: true,
        firmware: FirmwareQuirks::of_arm_family(
            ["/lib/ld.so.1", "/lib/ld-linux-aarch64.so.1"],
            Constants::MoveIfLocalOrExported,
            EarlySlots::Unlisted,
        ),
        scans_discarded: true,
        lld_page_size: 0x1_0000,
        allows_distance_to_missing: false,
        lld_trap: 0,
        lld_placeholders: &[],
    },
};

#[inline(always)]
pub fn use_of(kind: RelocationType) -> Use {
    let is_within = |first: RelocationType, last: RelocationType| (first.0..=last.0).contains(&kind.0);
    match kind {
        elf::R_AARCH64_CALL26 => Use::Call,
        elf::R_AARCH64_JUMP26 | elf::R_AARCH64_CONDBR19 | elf::R_AARCH64_TSTBR14 => Use::Jump,
        elf::R_AARCH64_PLT32 => Use::Callable,
        elf::R_AARCH64_ABS64 => Use::Pointer,
        elf::R_AARCH64_ABS32 | elf::R_AARCH64_ABS16 => Use::Absolute,
        elf::R_AARCH64_PREL64
        | elf::R_AARCH64_PREL32
        | elf::R_AARCH64_PREL16
        | elf::R_AARCH64_ADR_PREL_PG_HI21_NC
        | elf::R_AARCH64_ADR_PREL_PG_HI21
        | elf::R_AARCH64_ADR_PREL_LO21
        | elf::R_AARCH64_LD_PREL_LO19 => Use::Relative,
        elf::R_AARCH64_ADR_GOT_PAGE
        | elf::R_AARCH64_LD64_GOT_LO12_NC
        | elf::R_AARCH64_LD64_GOTPAGE_LO15
        | elf::R_AARCH64_GOT_LD_PREL19
        | elf::R_AARCH64_LD64_GOTOFF_LO15
        | elf::R_AARCH64_GOTPCREL32 => Use::Slot(Slot::Address),
        elf::R_AARCH64_TLSIE_LD_GOTTPREL_PREL19 => Use::Slot(Slot::TlsOffset),
        elf::R_AARCH64_TLSLE_LDST128_TPREL_LO12 | elf::R_AARCH64_TLSLE_LDST128_TPREL_LO12_NC => Use::ThreadOffset,
        _ if is_within(elf::R_AARCH64_MOVW_UABS_G0, elf::R_AARCH64_MOVW_SABS_G2) => Use::Absolute,
        _ if is_within(elf::R_AARCH64_MOVW_GOTOFF_G0, elf::R_AARCH64_MOVW_GOTOFF_G3) => Use::Slot(Slot::Address),
        _ if is_within(elf::R_AARCH64_MOVW_PREL_G0, elf::R_AARCH64_MOVW_PREL_G3) => Use::Relative,
        _ if is_within(elf::R_AARCH64_TLSLE_MOVW_TPREL_G2, elf::R_AARCH64_TLSLE_LDST64_TPREL_LO12_NC) => {
            Use::ThreadOffset
        }
        _ if let Some(used) = signed_pointers::use_of(kind) => used,
        _ => requested_slot(kind).or(code_models::kept_slot(kind)).map_or(Use::Nothing, Use::Slot),
    }
}

/// Instructions are little-endian in every object.
fn data_units(kind: RelocationType) -> &'static [u8] {
    match kind {
        elf::R_AARCH64_ABS16 | elf::R_AARCH64_PREL16 => &[2],
        elf::R_AARCH64_ABS32
        | elf::R_AARCH64_PREL32
        | elf::R_AARCH64_GOTREL32
        | elf::R_AARCH64_PLT32
        | elf::R_AARCH64_GOTPCREL32 => &[4],
        elf::R_AARCH64_ABS64 | elf::R_AARCH64_PREL64 | elf::R_AARCH64_GOTREL64 | elf::R_AARCH64_TLS_DTPREL => &[8],
        _ => &[],
    }
}
