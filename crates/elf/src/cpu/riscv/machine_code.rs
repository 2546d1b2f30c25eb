//! RISC-V's relocations, in the terms of `tsugi_machine_code`.

use object::elf;
use tsugi_machine_code::riscv::{Extensions, Isa, Xlen};
use tsugi_machine_code::{BranchForm, InstructionSet, RelocationKind};

use super::COMPRESSED;
use crate::cpu::CodeFacts;
use crate::format::{Object, Relocation};

/// `architecture` is that of the whole link.
pub fn facts(architecture: &str, object: &Object) -> CodeFacts {
    let mut isa = Isa::parse(architecture).unwrap_or(Isa::general(if object.is_64 { Xlen::Rv64 } else { Xlen::Rv32 }));
    // An object without compressed code has left too little padding for any to be added.
    if object.flags & COMPRESSED == 0 {
        isa.extensions -= Extensions::ZCA | Extensions::ZCF | Extensions::ZCD | Extensions::ZCB | Extensions::ZCMP;
    }
    let type_of = |form| if form == BranchForm::RiscVBranch { elf::R_RISCV_BRANCH } else { elf::R_RISCV_JAL };
    CodeFacts {
        set: InstructionSet::RiscV(isa),
        has_thumb2: false,
        kind_of,
        type_of,
        is_absolute: |kind| matches!(kind, elf::R_RISCV_HI20 | elf::R_RISCV_LO12_I | elf::R_RISCV_LO12_S),
        is_upper_part: |kind| kind == elf::R_RISCV_HI20,
        jump: Some((&[0x6f, 0, 0, 0], elf::R_RISCV_JAL)),
    }
}

fn kind_of(relocation: &Relocation) -> RelocationKind {
    match relocation.kind {
        elf::R_RISCV_NONE | elf::R_RISCV_RELAX => RelocationKind::Marker,
        elf::R_RISCV_ALIGN => RelocationKind::Align { padding: relocation.addend as u64 },
        elf::R_RISCV_BRANCH | elf::R_RISCV_JAL | elf::R_RISCV_RVC_BRANCH | elf::R_RISCV_RVC_JUMP => {
            RelocationKind::Relative
        }
        elf::R_RISCV_CALL | elf::R_RISCV_CALL_PLT => RelocationKind::CallPair,
        elf::R_RISCV_PCREL_HI20 | elf::R_RISCV_GOT_HI20 | elf::R_RISCV_TLS_GOT_HI20 | elf::R_RISCV_TLS_GD_HI20 => {
            RelocationKind::PcHigh
        }
        elf::R_RISCV_PCREL_LO12_I | elf::R_RISCV_PCREL_LO12_S => RelocationKind::PcLow,
        elf::R_RISCV_HI20
        | elf::R_RISCV_LO12_I
        | elf::R_RISCV_LO12_S
        | elf::R_RISCV_TPREL_HI20
        | elf::R_RISCV_TPREL_LO12_I
        | elf::R_RISCV_TPREL_LO12_S
        | elf::R_RISCV_TPREL_ADD => RelocationKind::Immediate,
        // In an instruction, this makes the function opaque.
        _ => RelocationKind::Data,
    }
}
