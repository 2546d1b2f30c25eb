//! An instruction together with what analyses ask about each.
//!
//! A program has some thousands of different instructions, each many times over, so each thread remembers the answers.

use std::cell::RefCell;

use crate::instruction::{Instruction, InstructionSet};
use crate::meaning::Flow;
use crate::register::RegisterSet;
use crate::{riscv, thumb};

const REMEMBERED_LOG2: u32 = 13;

#[derive(Clone, Copy, Debug)]
pub struct Decoded {
    pub instruction: Instruction,
    pub reads: RegisterSet,
    pub writes: RegisterSet,
    /// It goes on to the next instruction, does not depend on its address, and is no no-operation.
    pub only_computes: bool,
}

#[derive(Clone, Copy, PartialEq)]
struct Question {
    bits: u32,
    set: InstructionSet,
    it_state: thumb::ItState,
}

thread_local! {
    static ANSWERS: RefCell<Vec<Option<(Question, Decoded)>>> = RefCell::new(vec![None; 1 << REMEMBERED_LOG2]);
}

impl Decoded {
    /// `None` only if the bytes end too soon.
    pub fn at_start_of(bytes: &[u8], set: InstructionSet, it_state: thumb::ItState) -> Option<Self> {
        let first = u16::from_le_bytes(*bytes.first_chunk()?);
        let bits = match set {
            InstructionSet::Thumb if first < 0xe800 => first.into(),
            InstructionSet::RiscV(_) if first & 3 != 3 => first.into(),
            InstructionSet::RiscV(_) if first & 0x1f == 0x1f => return Self::work_out(bytes, set, it_state),
            _ => u32::from_le_bytes(*bytes.first_chunk()?),
        };
        let (question, slot) =
            (Question { bits, set, it_state }, bits.wrapping_mul(0x9e37_79b1) >> (32 - REMEMBERED_LOG2));
        ANSWERS.with_borrow_mut(|answers| match &mut answers[slot as usize] {
            Some((asked, answer)) if *asked == question => Some(*answer),
            other => Some(other.insert((question, Self::work_out(bytes, set, it_state)?)).1),
        })
    }

    fn work_out(bytes: &[u8], set: InstructionSet, it_state: thumb::ItState) -> Option<Self> {
        let instruction = match set {
            InstructionSet::RiscV(isa) => Instruction::RiscV(riscv::Instruction::decode(bytes, isa)?),
            InstructionSet::Thumb => Instruction::Thumb(thumb::Instruction::decode(bytes, it_state)?),
        };
        let is_free = instruction.target(0).is_none() && !instruction.uses_own_address();
        let only_computes = instruction.flow(0) == Flow::Next && is_free && !instruction.does_nothing();
        Some(Self { instruction, reads: instruction.reads(), writes: instruction.writes(), only_computes })
    }
}
