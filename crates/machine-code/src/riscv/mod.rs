//! RV32 and RV64 with I, E, M, A, F, D, C, Zicsr, Zifencei, Zicond, Zba, Zbb, Zbs, Zcb, Zcmp and the privileged
//! instructions.
//!
//! To make an instruction, fill in its operands:
//! `Instruction::new(Op::Addi, xlen).rd(SP).rs1(SP).immediate(-16).encode()`.

mod codec;
mod isa;
mod semantics;
mod shapes;
mod table;
mod text;

pub use isa::{Extensions, Isa, Xlen};
pub use table::Op;

use crate::register::{Register, RegisterSet};

pub const ZERO: Register = Register::integer(0);
pub const RA: Register = Register::integer(1);
pub const SP: Register = Register::integer(2);
pub const GP: Register = Register::integer(3);
pub const T0: Register = Register::integer(5);
pub const A0: Register = Register::integer(10);
pub const A1: Register = Register::integer(11);

/// Operands that the operation lacks are zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    op: Op,
    pub rd: Register,
    pub rs1: Register,
    pub rs2: Register,
    pub rs3: Register,
    /// As the instruction uses it: shifted for `lui`, in bytes for a branch. Also a CSR's number, a fence's two sets,
    /// and what Zcmp adds to `sp`.
    pub immediate: i32,
    /// A rounding mode, the `aq` and `rl` bits, the five bits of `csrrwi`, or Zcmp's `rlist`.
    pub modifier: u8,
    xlen: Xlen,
    length: u8,
    row: u16,
}

impl Instruction {
    pub fn op(&self) -> Op {
        self.op
    }

    pub fn xlen(&self) -> Xlen {
        self.xlen
    }

    pub fn length(&self) -> u8 {
        self.length
    }

    pub fn is_unknown(&self) -> bool {
        self.op == Op::Unknown
    }

    pub fn rd(self, rd: Register) -> Self {
        Self { rd, ..self }
    }

    pub fn rs1(self, rs1: Register) -> Self {
        Self { rs1, ..self }
    }

    pub fn rs2(self, rs2: Register) -> Self {
        Self { rs2, ..self }
    }

    pub fn immediate(self, immediate: i32) -> Self {
        Self { immediate, ..self }
    }

    /// What a push or a pop of Zcmp transfers.
    fn register_list(&self) -> RegisterSet {
        // There is no list that ends at s10.
        let saved = if self.modifier == 15 { 12 } else { self.modifier.saturating_sub(4) };
        [1, 8, 9].into_iter().chain(18..28).take(usize::from(saved) + 1).map(Register::integer).collect()
    }
}
