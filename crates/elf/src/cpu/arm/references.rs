//! Which of Arm's relocations take an address, for the stack analysis.

use object::elf::{self, RelocationType};
use tsugi_stack::ReferenceKind;

use super::facts::use_of;
use crate::cpu::Taking;

pub fn taking(kind: RelocationType) -> Option<Taking> {
    let is_data = matches!(
        kind,
        elf::R_ARM_ABS32_NOI
            | elf::R_ARM_ABS16
            | elf::R_ARM_ABS8
            | elf::R_ARM_REL32
            | elf::R_ARM_REL32_NOI
            | elf::R_ARM_PREL31
            | elf::R_ARM_GOT32
            | elf::R_ARM_GOT_PREL
            | elf::R_ARM_GOT_ABS
            | elf::R_ARM_GOTOFF
            | elf::R_ARM_GOTPC
    );
    Taking::of(use_of(kind), if is_data { ReferenceKind::Offset } else { ReferenceKind::Instruction })
}
