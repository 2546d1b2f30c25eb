//! Thumb's relocations, in the terms of `tsugi_machine_code`.

use object::elf;
use tsugi_machine_code::{BranchForm, InstructionSet, RelocationKind};

use super::attributes::Core;
use super::facts::use_of;
use super::relocate::{THM_ALU_ABS_G0, THM_ALU_ABS_G3};
use crate::cpu::CodeFacts;
use crate::format::Relocation;

pub fn facts(core: &Core) -> CodeFacts {
    let jump = core.has_thumb2.then_some((&[0x00, 0xf0, 0x00, 0xb8][..], elf::R_ARM_THM_JUMP24));
    let type_of = |form| match form {
        BranchForm::ThumbJump11 => elf::R_ARM_THM_PC11,
        BranchForm::ThumbJump19 => elf::R_ARM_THM_JUMP19,
        _ => elf::R_ARM_THM_JUMP24,
    };
    let is_absolute = |kind| {
        matches!(kind, elf::R_ARM_ABS32 | elf::R_ARM_TLS_LE32 | elf::R_ARM_THM_MOVW_ABS_NC | elf::R_ARM_THM_MOVT_ABS)
    };
    CodeFacts {
        set: InstructionSet::Thumb,
        has_thumb2: core.has_thumb2,
        kind_of,
        type_of,
        is_absolute,
        is_upper_part: |_| false,
        jump,
    }
}

fn kind_of(relocation: &Relocation) -> RelocationKind {
    match relocation.kind {
        elf::R_ARM_NONE | elf::R_ARM_V4BX => RelocationKind::Marker,
        elf::R_ARM_THM_PC8 | elf::R_ARM_THM_PC12 | elf::R_ARM_THM_ALU_PREL_11_0 => RelocationKind::Relative,
        kind if use_of(kind).is_branch() => RelocationKind::Relative,
        elf::R_ARM_THM_MOVW_ABS_NC | elf::R_ARM_THM_MOVT_ABS | elf::RelocationType(THM_ALU_ABS_G0..=THM_ALU_ABS_G3) => {
            RelocationKind::Immediate
        }
        // In an instruction, this makes the function opaque.
        _ => RelocationKind::Data,
    }
}
