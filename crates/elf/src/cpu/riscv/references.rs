//! Which of RISC-V's relocations take an address, for the stack analysis.

use object::elf::{self, RelocationType};
use tsugi_layout::SectionId;
use tsugi_stack::ReferenceKind::{Instruction, Offset};

use super::facts::use_of;
use crate::cpu::Taking;
use crate::format::{bits, load32};
use crate::image::Image;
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

/// The first address that start-up code loads into `sp`.
pub fn initial_stack(image: &Image<'_>, start: SectionId) -> Option<u64> {
    const STACK_POINTER: u32 = 2;
    let (inputs, file) = (image.inputs, image.inputs.sections[start].file);
    let load = inputs.relocations(start).iter().find(|relocation| {
        let instruction = load32(inputs.bodies[start].data, relocation.offset as usize);
        matches!(relocation.kind, elf::R_RISCV_HI20 | elf::R_RISCV_PCREL_HI20)
            && inputs.files[file].object.has_symbol(relocation.symbol)
            && instruction.is_ok_and(|word| bits(word.into(), 11, 7) == STACK_POINTER)
    })?;
    Some(image.addresses.target(file, load.symbol, load.addend).address.wrapping_add_signed(load.addend))
}
