//! Where an instruction's operands lie among its bits, and how assembly language writes them.

use super::{Instruction, RA, SP, Xlen};
use crate::encoding::sign_extend;
use crate::register::Register;

pub(super) struct Shape {
    /// `d`, `s`, `t`, `r`: rd, rs1, rs2, rs3. `i`: the immediate; `u`: its upper 20 bits; `p`: as a target;
    /// `f`: as a fence's sets. `m`: the modifier; `o`: as a rounding mode; `l`: as a register list.
    pub syntax: &'static str,
    pub fields: &'static [Field],
}

#[derive(Clone, Copy)]
pub(super) enum Slot {
    Rd,
    Rs1,
    Rs2,
    Rs3,
}

#[derive(Clone, Copy)]
pub(super) enum Bank {
    Integer,
    NotZero,
    Float,
    /// `x8` to `x15`, in three bits.
    Popular,
    PopularFloat,
    /// `s0` to `s7`, in three bits.
    Saved,
}

/// A run of an immediate's bits: the lowest bit in the instruction, the lowest bit in the value, and how many.
type Run = (u8, u8, u8);

#[derive(Clone, Copy)]
pub(super) enum Field {
    Reg(Slot, Bank, u8),
    Implied(Slot, Register),
    Signed(&'static [Run]),
    Unsigned(&'static [Run]),
    /// An immediate that is implied.
    Constant(i32),
    /// Conditions on the immediate that an earlier field has read.
    NonZero,
    BelowXlen,
    Rounding,
    Ordering,
    CsrImmediate,
    /// Zcmp's register list and the growth of `sp`, with its sign.
    Frame(i32),
}

use Bank::*;
use Field::*;
use Slot::*;

const ROUNDING_MODES: [u32; 6] = [0, 1, 2, 3, 4, 7];

impl Field {
    pub fn mask(self) -> u32 {
        match self {
            Reg(_, Integer | NotZero | Float, at) => 0x1f << at,
            Reg(_, Popular | PopularFloat | Saved, at) => 7 << at,
            Signed(runs) | Unsigned(runs) => scatter(runs, u32::MAX),
            Rounding => 7 << 12,
            Ordering => 3 << 25,
            CsrImmediate => 0x1f << 15,
            Frame(_) => 0xfc,
            Implied(..) | Constant(_) | NonZero | BelowXlen => 0,
        }
    }

    /// `None` if the value is reserved.
    pub fn read(self, word: u32, instruction: &mut Instruction) -> Option<()> {
        match self {
            Reg(slot, bank, at) => {
                let number = ((word & self.mask()) >> at) as u8;
                *instruction.slot(slot) = match bank {
                    NotZero if number == 0 => return None,
                    Integer | NotZero => Register::integer(number),
                    Float => Register::float(number),
                    Popular => Register::integer(number + 8),
                    PopularFloat => Register::float(number + 8),
                    Saved => Register::integer(number + if number < 2 { 8 } else { 16 }),
                };
            }
            Implied(slot, register) => *instruction.slot(slot) = register,
            Signed(runs) => {
                let width = 32 - gather(runs, u32::MAX).leading_zeros();
                instruction.immediate = sign_extend(gather(runs, word), width);
            }
            Unsigned(runs) => instruction.immediate = gather(runs, word) as i32,
            Constant(value) => instruction.immediate = value,
            NonZero => (instruction.immediate != 0).then_some(())?,
            BelowXlen => (instruction.immediate < 32 || instruction.xlen == Xlen::Rv64).then_some(())?,
            Rounding if !ROUNDING_MODES.contains(&(word >> 12 & 7)) => return None,
            Rounding | Ordering | CsrImmediate => {
                instruction.modifier = ((word & self.mask()) >> self.mask().trailing_zeros()) as u8;
            }
            Frame(sign) => {
                instruction.modifier = Some((word >> 4 & 0xf) as u8).filter(|&list| list >= 4)?;
                instruction.immediate = sign * (least_frame(instruction) + (word >> 2 & 3) as i32 * 16);
            }
        }
        Some(())
    }

    /// Drops what does not fit. The encoder notices, since it decodes its result.
    pub fn write(self, mut instruction: Instruction) -> u32 {
        let bits = match self {
            Reg(slot, _, at) => u32::from(instruction.slot(slot).number()) << at,
            Signed(runs) | Unsigned(runs) => scatter(runs, instruction.immediate as u32),
            Rounding | Ordering | CsrImmediate => u32::from(instruction.modifier) << self.mask().trailing_zeros(),
            Frame(_) => {
                let extra = instruction.immediate.unsigned_abs().wrapping_sub(least_frame(&instruction) as u32);
                u32::from(instruction.modifier) << 4 | ((extra / 16) & 3) << 2
            }
            Implied(..) | Constant(_) | NonZero | BelowXlen => 0,
        };
        bits & self.mask()
    }
}

impl Instruction {
    fn slot(&mut self, slot: Slot) -> &mut Register {
        match slot {
            Rd => &mut self.rd,
            Rs1 => &mut self.rs1,
            Rs2 => &mut self.rs2,
            Rs3 => &mut self.rs3,
        }
    }
}

fn least_frame(instruction: &Instruction) -> i32 {
    (instruction.register_list().len() * u32::from(instruction.xlen.bytes())).next_multiple_of(16) as i32
}

fn gather(runs: &[Run], word: u32) -> u32 {
    runs.iter().fold(0, |value, &(at, from, count)| value | (word >> at & ((1 << count) - 1)) << from)
}

fn scatter(runs: &[Run], value: u32) -> u32 {
    runs.iter().fold(0, |word, &(at, from, count)| word | (value >> from & ((1 << count) - 1)) << at)
}

const RD: Field = Reg(Rd, Integer, 7);
const RS1: Field = Reg(Rs1, Integer, 15);
const RS2: Field = Reg(Rs2, Integer, 20);
const FD: Field = Reg(Rd, Float, 7);
const FS1: Field = Reg(Rs1, Float, 15);
const FS2: Field = Reg(Rs2, Float, 20);
const I_IMMEDIATE: Field = Signed(&[(20, 0, 12)]);
const S_IMMEDIATE: Field = Signed(&[(7, 0, 5), (25, 5, 7)]);
const CSR_NUMBER: Field = Unsigned(&[(20, 0, 12)]);

// Compressed instructions. Where the destination is also the first source, both fields read the same bits.
const C_RS1: Field = Reg(Rs1, Integer, 7);
const C_RS2: Field = Reg(Rs2, Integer, 2);
const HIGH_RD: Field = Reg(Rd, Popular, 7);
const HIGH_RS1: Field = Reg(Rs1, Popular, 7);
const LOW_RD: Field = Reg(Rd, Popular, 2);
const LOW_RS2: Field = Reg(Rs2, Popular, 2);
const FROM_SP: Field = Implied(Rs1, SP);
const SIX_BITS: &[Run] = &[(2, 0, 5), (12, 5, 1)];
const JUMP_OFFSET: Field =
    Signed(&[(3, 1, 3), (11, 4, 1), (2, 5, 1), (7, 6, 1), (6, 7, 1), (9, 8, 2), (8, 10, 1), (12, 11, 1)]);
const BYTE_OFFSET: Field = Unsigned(&[(6, 0, 1), (5, 1, 1)]);
const HALF_OFFSET: Field = Unsigned(&[(5, 1, 1)]);
const WORD_OFFSET: Field = Unsigned(&[(6, 2, 1), (10, 3, 3), (5, 6, 1)]);
const DOUBLE_OFFSET: Field = Unsigned(&[(10, 3, 3), (5, 6, 2)]);
const LOAD_WORD_SLOT: Field = Unsigned(&[(4, 2, 3), (12, 5, 1), (2, 6, 2)]);
const LOAD_DOUBLE_SLOT: Field = Unsigned(&[(5, 3, 2), (12, 5, 1), (2, 6, 3)]);
const STORE_WORD_SLOT: Field = Unsigned(&[(9, 2, 4), (7, 6, 2)]);
const STORE_DOUBLE_SLOT: Field = Unsigned(&[(10, 3, 3), (7, 6, 3)]);

macro_rules! shapes {
    ($($name:ident $syntax:literal $fields:expr;)*) => {
        $(pub(super) const $name: Shape = Shape { syntax: $syntax, fields: &$fields };)*
    };
}

shapes! {
    BARE "" [];
    R "d, s, t" [RD, RS1, RS2];
    I "d, s, i" [RD, RS1, I_IMMEDIATE];
    U "d, u" [RD, Signed(&[(12, 12, 20)])];
    J "d, p" [RD, Signed(&[(21, 1, 10), (20, 11, 1), (12, 12, 8), (31, 20, 1)])];
    B "s, t, p" [RS1, RS2, Signed(&[(8, 1, 4), (25, 5, 6), (7, 11, 1), (31, 12, 1)])];
    UNARY "d, s" [RD, RS1];
    SHIFT "d, s, i" [RD, RS1, Unsigned(&[(20, 0, 6)]), BelowXlen];
    SHIFT_WORD "d, s, i" [RD, RS1, Unsigned(&[(20, 0, 5)])];
    LOAD "d, i(s)" [RD, RS1, I_IMMEDIATE];
    STORE "t, i(s)" [RS1, RS2, S_IMMEDIATE];
    FENCE "f" [Unsigned(&[(20, 0, 8)])];
    SOURCES "s, t" [RS1, RS2];
    CSR "d, i, s" [RD, RS1, CSR_NUMBER];
    CSR_IMMEDIATE "d, i, m" [RD, CsrImmediate, CSR_NUMBER];
    RESERVE "d, (s)" [RD, RS1, Ordering];
    ATOMIC "d, t, (s)" [RD, RS1, RS2, Ordering];

    F_LOAD "d, i(s)" [FD, RS1, I_IMMEDIATE];
    F_STORE "t, i(s)" [RS1, FS2, S_IMMEDIATE];
    F_FUSED "d, s, t, r, o" [FD, FS1, FS2, Reg(Rs3, Float, 27), Rounding];
    F_ROUNDED "d, s, t, o" [FD, FS1, FS2, Rounding];
    F_EXACT "d, s, t" [FD, FS1, FS2];
    F_UNARY "d, s, o" [FD, FS1, Rounding];
    F_COMPARE "d, s, t" [RD, FS1, FS2];
    F_TO_INTEGER "d, s, o" [RD, FS1, Rounding];
    F_FROM_INTEGER "d, s, o" [FD, RS1, Rounding];
    F_MOVE_OUT "d, s" [RD, FS1];
    F_MOVE_IN "d, s" [FD, RS1];

    C_ADDI4SPN "d, s, i" [LOW_RD, FROM_SP, Unsigned(&[(6, 2, 1), (5, 3, 1), (11, 4, 2), (7, 6, 4)]), NonZero];
    C_ADDI16SP "d, i" [
        Implied(Rd, SP), FROM_SP, Signed(&[(6, 4, 1), (2, 5, 1), (5, 6, 1), (3, 7, 2), (12, 9, 1)]), NonZero
    ];
    C_ADDI "d, i" [RD, C_RS1, Signed(SIX_BITS)];
    C_ADDIW "d, i" [Reg(Rd, NotZero, 7), C_RS1, Signed(SIX_BITS)];
    C_LI "d, i" [RD, Signed(SIX_BITS)];
    C_LUI "d, u" [RD, Signed(&[(2, 12, 5), (12, 17, 1)]), NonZero];
    C_SLLI "d, i" [RD, C_RS1, Unsigned(SIX_BITS), BelowXlen];
    C_SHIFT "d, i" [HIGH_RD, HIGH_RS1, Unsigned(SIX_BITS), BelowXlen];
    C_ANDI "d, i" [HIGH_RD, HIGH_RS1, Signed(SIX_BITS)];
    C_BINARY "d, t" [HIGH_RD, HIGH_RS1, LOW_RS2];
    C_UNARY "d" [HIGH_RD, HIGH_RS1];
    C_ZEXT_B "d" [HIGH_RD, HIGH_RS1, Constant(0xff)];
    C_NOT "d" [HIGH_RD, HIGH_RS1, Constant(-1)];
    C_MV "d, t" [RD, Reg(Rs2, NotZero, 2)];
    C_ADD "d, t" [RD, C_RS1, Reg(Rs2, NotZero, 2)];
    C_J "p" [JUMP_OFFSET];
    C_JAL "p" [Implied(Rd, RA), JUMP_OFFSET];
    C_JR "s" [Reg(Rs1, NotZero, 7)];
    C_JALR "s" [Implied(Rd, RA), Reg(Rs1, NotZero, 7)];
    C_BRANCH "s, p" [HIGH_RS1, Signed(&[(3, 1, 2), (10, 3, 2), (2, 5, 1), (5, 6, 2), (12, 8, 1)])];
    C_LB "d, i(s)" [LOW_RD, HIGH_RS1, BYTE_OFFSET];
    C_LH "d, i(s)" [LOW_RD, HIGH_RS1, HALF_OFFSET];
    C_LW "d, i(s)" [LOW_RD, HIGH_RS1, WORD_OFFSET];
    C_LD "d, i(s)" [LOW_RD, HIGH_RS1, DOUBLE_OFFSET];
    C_FLW "d, i(s)" [Reg(Rd, PopularFloat, 2), HIGH_RS1, WORD_OFFSET];
    C_FLD "d, i(s)" [Reg(Rd, PopularFloat, 2), HIGH_RS1, DOUBLE_OFFSET];
    C_SB "t, i(s)" [LOW_RS2, HIGH_RS1, BYTE_OFFSET];
    C_SH "t, i(s)" [LOW_RS2, HIGH_RS1, HALF_OFFSET];
    C_SW "t, i(s)" [LOW_RS2, HIGH_RS1, WORD_OFFSET];
    C_SD "t, i(s)" [LOW_RS2, HIGH_RS1, DOUBLE_OFFSET];
    C_FSW "t, i(s)" [Reg(Rs2, PopularFloat, 2), HIGH_RS1, WORD_OFFSET];
    C_FSD "t, i(s)" [Reg(Rs2, PopularFloat, 2), HIGH_RS1, DOUBLE_OFFSET];
    C_LWSP "d, i(s)" [Reg(Rd, NotZero, 7), FROM_SP, LOAD_WORD_SLOT];
    C_LDSP "d, i(s)" [Reg(Rd, NotZero, 7), FROM_SP, LOAD_DOUBLE_SLOT];
    C_FLWSP "d, i(s)" [FD, FROM_SP, LOAD_WORD_SLOT];
    C_FLDSP "d, i(s)" [FD, FROM_SP, LOAD_DOUBLE_SLOT];
    C_SWSP "t, i(s)" [C_RS2, FROM_SP, STORE_WORD_SLOT];
    C_SDSP "t, i(s)" [C_RS2, FROM_SP, STORE_DOUBLE_SLOT];
    C_FSWSP "t, i(s)" [Reg(Rs2, Float, 2), FROM_SP, STORE_WORD_SLOT];
    C_FSDSP "t, i(s)" [Reg(Rs2, Float, 2), FROM_SP, STORE_DOUBLE_SLOT];
    CM_PUSH "l, i" [Frame(-1)];
    CM_POP "l, i" [Frame(1)];
    CM_MOVE "s, t" [Reg(Rs1, Saved, 7), Reg(Rs2, Saved, 2)];
}
