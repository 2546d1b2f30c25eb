//! AArch64, as far as following control, addresses and the stack pointer needs. It is not encoded or printed.
//!
//! Instructions are told apart by the classes of the architecture's decoding tables, which say where their registers
//! are. SVE, SME, memory tags and the memory-copy instructions are unknown.

mod arithmetic;
mod control;
mod memory;

use crate::meaning::{Effect, Flow, Source};
use crate::register::{Register, RegisterSet};

pub const LR: Register = Register::integer(30);
pub const SP: Register = Register::integer(31);
/// `xzr` in a transfer. It shares its number with `sp`, so a flag that AArch64 lacks stands for it.
pub const ZERO: Register = Register::SATURATION;

/// What an instruction does. A vector register counts as the floating-point register of its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summary {
    pub flow: Flow,
    /// Whether a jump may also not be taken.
    pub is_conditional: bool,
    pub effect: Effect,
    pub detail: Detail,
    /// These two leave out flags, and the vector registers of instructions that touch no integer register.
    pub reads: RegisterSet,
    pub writes: RegisterSet,
    pub is_system: bool,
}

/// What an [`Effect`] cannot say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    None,
    /// The right operand or the index is cut to `bits` and extended before it is shifted.
    Extends {
        bits: u8,
        is_signed: bool,
    },
    /// `movk`, whose effect is [`Effect::Other`].
    Inserts {
        value: u16,
        shift: u8,
    },
}

pub fn summarise(word: u32, address: u64) -> Summary {
    let word = Word(word);
    let known = match word.field(25, 4) {
        0b0000 if word.field(16, 16) == 0 => Some(Summary::flowing(Flow::Trap)),
        0b0000..=0b0011 => None,
        0b1000 | 0b1001 => arithmetic::with_immediate(word, address),
        0b1010 | 0b1011 => control::summarise(word, address),
        0b0101 | 0b1101 => arithmetic::with_registers(word),
        0b0111 | 0b1111 => Some(arithmetic::vector(word)),
        _ => memory::summarise(word, address),
    };
    known.unwrap_or(Summary { reads: RegisterSet::ALL, writes: RegisterSet::ALL, ..Summary::flowing(Flow::Unknown) })
}

impl Summary {
    fn flowing(flow: Flow) -> Self {
        let none = RegisterSet::EMPTY;
        let (effect, detail) = (Effect::Other, Detail::None);
        Self { flow, is_conditional: false, effect, detail, reads: none, writes: none, is_system: false }
    }

    fn other(written: &[Register], read: &[Register]) -> Self {
        let set = |registers: &[Register]| registers.iter().copied().collect::<RegisterSet>() - ZERO;
        Self { reads: set(read), writes: set(written), ..Self::flowing(Flow::Next) }
    }

    fn with(self, effect: Effect) -> Self {
        match effect {
            Effect::Move { to: ZERO, .. } | Effect::Compute { to: ZERO, .. } => self,
            _ => Self { effect, ..self },
        }
    }
}

fn source(register: Register) -> Source {
    if register == ZERO { Source::Constant(0) } else { Source::Register(register) }
}

#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    fn field(self, lowest: u32, width: u32) -> u32 {
        self.0 >> lowest & ((1 << width) - 1)
    }

    fn signed(self, lowest: u32, width: u32) -> i32 {
        (self.0 << (32 - lowest - width)) as i32 >> (32 - width)
    }

    fn bit(self, position: u32) -> bool {
        self.field(position, 1) == 1
    }

    fn is(self, mask: u32, bits: u32) -> bool {
        self.0 & mask == bits
    }

    fn register_or_sp(self, lowest: u32) -> Register {
        Register::integer(self.field(lowest, 5) as u8)
    }

    fn register(self, lowest: u32) -> Register {
        if self.field(lowest, 5) == 31 { ZERO } else { self.register_or_sp(lowest) }
    }

    fn vector(self, lowest: u32) -> Register {
        Register::float(self.field(lowest, 5) as u8)
    }

    /// The extension that bits 13 to 15 name.
    fn extension(self) -> Detail {
        match self.field(13, 2) {
            3 => Detail::None,
            size => Detail::Extends { bits: 8 << size, is_signed: self.bit(15) },
        }
    }

    /// From a distance in words.
    fn target(self, address: u64, lowest: u32, width: u32) -> u64 {
        address.wrapping_add_signed(i64::from(self.signed(lowest, width)) * 4)
    }
}
