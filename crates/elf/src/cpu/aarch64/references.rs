//! Which of AArch64's relocations take an address, for the stack analysis.

use object::elf::{self, RelocationType};
use tsugi_stack::ReferenceKind::{Instruction, Offset};

use super::facts::use_of;
use crate::cpu::Taking;
use crate::target::Use;

pub fn taking(kind: RelocationType) -> Option<Taking> {
    match kind {
        elf::R_AARCH64_ADD_ABS_LO12_NC
        | elf::R_AARCH64_LDST8_ABS_LO12_NC
        | elf::R_AARCH64_LDST16_ABS_LO12_NC
        | elf::R_AARCH64_LDST32_ABS_LO12_NC
        | elf::R_AARCH64_LDST64_ABS_LO12_NC
        | elf::R_AARCH64_LDST128_ABS_LO12_NC => Taking::of(Use::Absolute, Instruction),
        elf::R_AARCH64_ABS32
        | elf::R_AARCH64_ABS16
        | elf::R_AARCH64_PREL64
        | elf::R_AARCH64_PREL32
        | elf::R_AARCH64_PREL16
        | elf::R_AARCH64_PLT32
        | elf::R_AARCH64_GOTPCREL32 => Taking::of(use_of(kind), Offset),
        _ => Taking::of(use_of(kind), Instruction),
    }
}
