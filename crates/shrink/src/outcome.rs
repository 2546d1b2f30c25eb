//! What shrinking answers. Sections are named by the caller's numbers, as in [`Place`].

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use tsugi_base::offset_map::OffsetMap;
use tsugi_machine_code::{InstructionSet, Place, Reason, Register};

/// New code does the operations of the old, but for these differences:
///
/// - Some instructions of a basic block are replaced by one direct jump or call to a [`SharedPiece`]. They may have
///   changed places with others that do not depend on them.
/// - A RISC-V function may move its stack pointer in two steps.
/// - A direct branch, jump or call has another length, or goes by way of another jump. So RISC-V's `auipc` and `jalr` may
///   become `jal`, `c.jal` or `c.j`; as in relaxation, a tail call then leaves `t1` unwritten.
/// - A literal is loaded from another place.
/// - Distances and padding follow, as after any [`Code::edit`](tsugi_machine_code::Code::edit).
///
/// It holds only as a whole: if one section cannot take its new code or its place, short jumps in others may not reach.
#[derive(Clone, Debug, Default)]
pub struct Shrunk {
    /// Those that change.
    pub sections: Vec<NewSection>,
    pub added: Vec<Added>,
    pub sequences: Vec<Sequence>,
    /// In bytes, less what the technique adds. Relaxation is taken to make each call four bytes, which is not counted.
    pub savings: BTreeMap<Technique, i64>,
    pub left_alone: Vec<LeftAlone>,
}

#[derive(Clone, Debug)]
pub struct NewSection {
    pub section: u32,
    pub bytes: Vec<u8>,
    pub alignment: u64,
    /// In order.
    pub relocations: Vec<NewRelocation>,
    pub map: OffsetMap,
    pub frame_rows: Vec<FrameRow>,
}

/// The last instruction of a replacement, which runs while the frame has a size that the old code never had.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FrameRow {
    pub new: Range<u64>,
    pub size: u32,
    pub size_otherwise: u32,
}

/// A new section, of shared code or of literals.
#[derive(Clone, Debug)]
pub struct Added {
    /// The section whose relocations it takes.
    pub donor: u32,
    pub alignment: u64,
    pub bytes: Vec<u8>,
    pub relocations: Vec<NewRelocation>,
    pub piece: Option<SharedPiece>,
}

/// Code without branches or calls, which is entered at any instruction, and which relaxation does not shorten. It moves the
/// stack pointer only by constants.
#[derive(Clone, Debug)]
pub struct SharedPiece {
    pub set: InstructionSet,
    /// What it is called with: `ra`, `t0` or `lr`. `None` if it is jumped to, and is the end of its owners.
    pub link: Option<Register>,
    /// Where its last instruction jumps to, unless that returns. One that is called has then left the frame alone.
    pub exit: Option<Label>,
    pub technique: Technique,
    /// The places in the old code that lead to it.
    pub owners: Vec<Place>,
}

/// Sections that must lie directly behind one that stays where it is, in this order.
#[derive(Clone, Debug)]
pub struct Sequence {
    pub leader: u32,
    pub followers: Vec<Unit>,
    /// The sections from which short jumps may lead past the one before. So may they from all that is added.
    pub attached: Vec<u32>,
}

#[derive(Clone, Copy, Debug)]
pub enum Unit {
    Section(u32),
    Added(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NewRelocation {
    pub offset: u64,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// By its index in the old section's list.
    Old(usize),
    /// The same target, for an instruction of another form.
    Retyped(usize, Form),
    New(Label, Form),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Label {
    /// In the old code.
    Code(Place),
    Added {
        index: usize,
        offset: u64,
    },
}

/// Named as the relocation types. Relaxation changes none of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    RiscVBranch,
    RiscVJal,
    RiscVCompressedBranch,
    RiscVCompressedJump,
    ThumbCall,
    ThumbJump8,
    ThumbJump11,
    ThumbJump19,
    ThumbJump24,
    ThumbLiteral8,
    ThumbLiteral12,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Technique {
    Outlining,
    SharedTails,
    SharedFrames,
    /// Pieces that are nothing but a jump, which two-byte calls can reach.
    Springboards,
    ShortCalls,
    ShortBranches,
    SharedLiterals,
}

/// A function that keeps its instructions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LeftAlone {
    pub section: u32,
    pub old: Range<u64>,
    pub why: Why,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Why {
    NotUnderstood(Reason),
    Exempted,
    Assembly,
    Orphan,
    PinnedByScript,
    InitRoutine,
    LandingPads,
    ReturnsTwice,
    SystemInstruction,
    NoRelaxation,
    UnusualControl,
    OutOfReach,
    Descriptions,
}

impl fmt::Display for Technique {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Outlining => "outlining",
            Self::SharedTails => "shared tails",
            Self::SharedFrames => "shared prologues and epilogues",
            Self::ShortCalls => "short calls",
            Self::SharedLiterals => "shared literals",
            Self::Springboards => "springboards",
            Self::ShortBranches => "short branches",
        })
    }
}

impl fmt::Display for Why {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::NotUnderstood(reason) => return reason.fmt(formatter),
            Self::Exempted => "--no-shrink",
            Self::Assembly => "an object that no compiler has signed, such as assembly",
            Self::PinnedByScript => "a rule with KEEP, SORT or REACHABLE_FROM",
            Self::Orphan => "a section that no rule of the script takes, as `*(.text .text.*)` would",
            Self::InitRoutine => "a routine of INIT_TABLE, which may yet be left out",
            Self::LandingPads => "an exception table",
            Self::ReturnsTwice => "a call of setjmp or its like",
            Self::SystemInstruction => "a system instruction, as in interrupt handlers and context switches",
            Self::NoRelaxation => "code that forbids relaxation",
            Self::UnusualControl => "control flow that compilers do not write",
            Self::OutOfReach => "a branch or a literal that would be out of reach",
            Self::Descriptions => "debug information or references that cannot follow the code",
        })
    }
}
