//! Code that is to be shared, before it has a place.

use std::ops::Range;

use tsugi_machine_code::{Instruction, InstructionSet, Register};

use crate::jumps;
use crate::nodes::Aim;
use crate::outcome::Technique;

pub struct Pattern {
    pub set: InstructionSet,
    /// The section that its old parts are from.
    pub donor: usize,
    pub parts: Vec<Part>,
    /// Of the nodes that it stands for, in the order of its parts. A jump at its end has one too.
    pub kinds: Vec<u32>,
    /// The most parts that may be skipped. Unwind tables must not describe what has not been done.
    pub last_entry: usize,
    /// The estimated positions of its copies.
    pub homes: Vec<u64>,
    /// What it is called with. `None` if it is jumped to.
    pub link: Option<Register>,
    pub end: End,
    pub technique: Technique,
    /// The bytes that it stands for, in all places together.
    pub replaced: u64,
}

#[derive(Clone)]
pub enum Part {
    Old(Range<u64>),
    New(Instruction),
}

#[derive(Clone, Copy)]
pub enum End {
    /// Its last part is a return.
    Return,
    /// A jump through this link register follows.
    Back(Register),
    Jump(Aim),
}

impl Part {
    pub fn size(&self) -> u64 {
        match self {
            Self::Old(range) => range.end - range.start,
            Self::New(instruction) => instruction.length(),
        }
    }
}

impl End {
    /// At most.
    pub fn size(self, set: InstructionSet) -> u64 {
        match self {
            Self::Return => 0,
            Self::Back(link) => jumps::back(set, link).length(),
            Self::Jump(_) => 4,
        }
    }
}

impl Pattern {
    /// At most, and without its first `skipped` parts.
    pub fn size(&self, skipped: usize) -> u64 {
        self.parts[skipped..].iter().map(Part::size).sum::<u64>() + self.end.size(self.set)
    }
}
