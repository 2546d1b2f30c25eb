//! Which of RISC-V's relocations take an address, for the stack analysis.

use object::elf::{self, RelocationType};
use tsugi_stack::ReferenceKind::{Instruction, Offset};

use super::facts::use_of;
use crate::cpu::Taking;
use crate::target::Use;

/// The low half of a PC-relative pair takes none: it names its `auipc`.
pub fn taking(kind: RelocationType, is_64: bool) -> Option<Taking> {
    match kind {
        elf::R_RISCV_LO12_I | elf::R_RISCV_LO12_S | elf::R_RISCV_GPREL_I | elf::R_RISCV_GPREL_S => {
            Taking::of(Use::Absolute, Instruction)
        }
        elf::R_RISCV_ADD8
        | elf::R_RISCV_ADD16
        | elf::R_RISCV_ADD32
        | elf::R_RISCV_ADD64
        | elf::R_RISCV_SET8
        | elf::R_RISCV_SET16
        | elf::R_RISCV_SET32
        | elf::R_RISCV_SET_ULEB128 => Taking::of(Use::Relative, Offset),
        elf::R_RISCV_32 | elf::R_RISCV_64 | elf::R_RISCV_32_PCREL | elf::R_RISCV_PLT32 | elf::R_RISCV_GOT32_PCREL => {
            Taking::of(use_of(kind, is_64), Offset)
        }
        _ => Taking::of(use_of(kind, is_64), Instruction),
    }
}
