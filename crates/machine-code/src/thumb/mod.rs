//! Thumb as M-profile cores have it, from Armv6-M to Armv8-M Mainline with DSP, floating point and security.
//!
//! An operation has several forms, which hold different operands: `adds r0, #1` and `add.w r0, r1, #1` are both
//! [`Op::Add`] with three operands. [`Instruction::forms`] lists those that fit. Not known are Armv8.1-M, what only
//! A-profile has, an offset of `#-0`, and most of what the architecture calls unpredictable. The Custom Datapath
//! Extension reads as the coprocessor instructions whose encodings it takes.

mod codec;
mod fields;
mod float_table;
mod letters;
mod rows;
mod semantics;
mod table;
mod text;

pub use rows::Op;

use crate::meaning::{Condition, Shift};
use crate::register::Register;

pub const SP: Register = Register::integer(13);
pub const LR: Register = Register::integer(14);
pub const PC: Register = Register::integer(15);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    op: Op,
    /// In the order of assembly language, and then [`Operand::None`]. A destination that is also the first source
    /// stands twice.
    pub operands: [Operand; 4],
    pub condition: Condition,
    pub in_it_block: bool,
    /// Most narrow forms set the flags exactly when they are outside an IT block.
    pub sets_flags: bool,
    length: u8,
    form: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    None,
    /// An integer register, or a single.
    Register(Register),
    Double(u8),
    /// Half of a double, given as the single that it is.
    Lane(Register),
    Immediate(i32),
    /// The eight bits of `vmov`.
    FloatImmediate(u8),
    /// Never by nothing: that is a plain register.
    Shifted {
        register: Register,
        shift: Shift,
        amount: u8,
    },
    /// Bit `n` stands for `rn`.
    List(u16),
    FloatList {
        first: u8,
        count: u8,
        doubles: bool,
    },
    /// With `pc` as its base, a literal: the offset then counts from `pc` rounded down to a word.
    Address {
        base: Register,
        offset: i16,
        indexing: Indexing,
    },
    Indexed {
        base: Register,
        index: Register,
        shift: u8,
    },
    /// Of a multiple load or store.
    Base {
        register: Register,
        writeback: bool,
    },
    /// A branch's distance from `pc`, which is four bytes past the instruction's start.
    Target(i32),
    /// The distance of `adr`, from `pc` rounded down to a word.
    Label(i16),
    Condition(Condition),
    /// `SYSm`, and for `msr` the two bits that choose parts of `APSR`.
    Special {
        number: u8,
        mask: u8,
    },
    /// `FPSCR`.
    FloatStatus,
    /// `APSR_nzcv`.
    Flags,
    Coprocessor {
        number: u8,
        opcode: Option<u8>,
    },
    CoprocessorRegister(u8),
    CoprocessorRegisters {
        first: u8,
        second: u8,
        opcode: u8,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Indexing {
    Offset,
    Before,
    After,
}

/// The conditions that an IT instruction has left for the instructions to come, as in the architecture's `ITSTATE`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ItState(u8);

impl ItState {
    pub fn after(self, instruction: &Instruction) -> Self {
        match instruction.operands {
            [Operand::Condition(first), Operand::Immediate(mask), ..] if instruction.op == Op::It => {
                Self((first as u8) << 4 | mask as u8 & 0xf)
            }
            _ if self.0 & 7 == 0 => Self(0),
            _ => Self(self.0 & 0xe0 | self.0 << 1 & 0x1f),
        }
    }

    pub fn is_in_block(self) -> bool {
        self.0 & 0xf != 0
    }

    /// That of the next instruction, if it is in a block.
    pub fn condition(self) -> Option<Condition> {
        Condition::from_bits((self.0 >> 4).into()).filter(|_| self.is_in_block())
    }
}

impl Instruction {
    pub fn op(&self) -> Op {
        self.op
    }

    pub fn length(&self) -> u8 {
        self.length
    }

    pub fn is_unknown(&self) -> bool {
        self.op == Op::Unknown
    }
}
