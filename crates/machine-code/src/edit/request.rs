//! What the editor is asked, and what it answers. Offsets in a question are those of the old section.

use std::fmt;
use std::ops::Range;

use tsugi_base::offset_map::OffsetMap;

use crate::code::{Opaque, Placed};
use crate::instruction::Instruction;

/// Puts pieces in the place of whole instructions of one function, of which only the first may be a label. That label
/// goes to the first piece. If the range is empty, the pieces stand ahead of any label there, so only control that
/// falls through meets them.
///
/// An edit may also delete the pool at the end of the section, with the padding before it, once nothing is aimed there.
///
/// That the pieces do what the program needs is the caller's concern.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    pub old: Range<u64>,
    pub new: Vec<Piece>,
}

impl Edit {
    pub fn delete(old: Range<u64>) -> Self {
        Self { old, new: Vec::new() }
    }

    /// The pieces run whenever the instruction is reached, also by a jump.
    pub fn before(placed: &Placed, pieces: impl IntoIterator<Item = Piece>) -> Self {
        Self { old: placed.offset..placed.end(), new: pieces.into_iter().chain([Piece::Old(placed.offset)]).collect() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece {
    /// The instruction from this offset, with its target and its relocations.
    Old(u64),
    /// One that does not depend on its address.
    New(Instruction),
    /// A branch, a literal load or `adr`, to be aimed at wherever an old offset goes. It gets no relocation, so it is
    /// not for RISC-V code that is still to be relaxed.
    Aimed { instruction: Instruction, target: u64 },
    /// One that is written as it is, and gets a relocation that the caller knows by the tag.
    Relocated { instruction: Instruction, tag: u32 },
}

/// Symbols, mapping symbols and the targets of relocations are for the caller to move, by the map. Bits that a
/// relocation decides stay as they were, so an addend that is stored there is the old one. Where mapping symbols come
/// to share an offset, the one that stood last holds.
#[derive(Clone, Debug)]
pub struct Edited {
    pub bytes: Vec<u8>,
    /// In order. Those of deleted instructions are gone.
    pub relocations: Vec<MovedRelocation>,
    pub map: OffsetMap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MovedRelocation {
    pub offset: u64,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// By its index in the section's list.
    Old(usize),
    /// The same, but its branch took another form, so it needs another type. The new branch aims at itself.
    Widened(usize, BranchForm),
    Tagged(u32),
}

/// Named as the relocation types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BranchForm {
    RiscVBranch,
    RiscVJal,
    ThumbJump11,
    ThumbJump19,
    ThumbJump24,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Opaque(Opaque),
    /// The edit is out of order, is not on whole instructions of one function, or has a label inside.
    Misplaced {
        at: u64,
    },
    /// The edit parts instructions that belong together, or an `auipc` from its label.
    SplitsSequence {
        at: u64,
    },
    /// A piece cannot be encoded, is not in the instruction set, or is the wrong kind of piece for its instruction.
    BadPiece {
        at: u64,
    },
    /// No form of the instruction or table reaches.
    OutOfReach {
        at: u64,
        target: u64,
    },
    /// Branches kept pushing each other out of reach, for more rounds than real code needs.
    Unsettled,
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Opaque(Opaque { at, reason }) => write!(formatter, "there is {reason} at {at:#x}"),
            Self::Misplaced { at } => write!(formatter, "the edit at {at:#x} is not on a run of instructions"),
            Self::SplitsSequence { at } => write!(formatter, "the edit at {at:#x} splits a fixed sequence"),
            Self::BadPiece { at } => {
                write!(formatter, "the edit at {at:#x} has an instruction that cannot stand there")
            }
            Self::OutOfReach { at, target } => write!(formatter, "{target:#x} would be out of reach from {at:#x}"),
            Self::Unsettled => formatter.write_str("the lengths of the branches do not settle"),
        }
    }
}

impl std::error::Error for Refusal {}
