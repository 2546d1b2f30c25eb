//! What shrinking answers. Sections are named by the caller's numbers, as in [`Place`].

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use tsugi_base::offset_map::OffsetMap;
use tsugi_machine_code::{InstructionSet, Place, Reason, Register};

/// New code runs the same instructions as the old, in the same order, but for these differences:
///
/// - The run of an [`Owner`] is replaced by one direct jump or call to its [`SharedPiece`].
/// - A direct branch, jump or call has another length, with the same condition, link register and target. So RISC-V's
///   `auipc` and `jalr` may become `jal`, `c.jal` or `c.j`; as in relaxation, a tail call then leaves `t1` unwritten.
/// - Distances and padding follow, as after any [`Code::edit`](tsugi_machine_code::Code::edit).
///
/// It holds only as a whole: if one section cannot take its new code, short jumps in others may not reach.
#[derive(Clone, Debug, Default)]
pub struct Shrunk {
    /// Those that change.
    pub sections: Vec<NewSection>,
    /// Those with the same host lie behind it in this order.
    pub pieces: Vec<SharedPiece>,
    /// In bytes, less what the pieces take. What relaxation would have saved anyway is estimated, and not counted.
    pub savings: BTreeMap<Technique, u64>,
    pub left_alone: Vec<LeftAlone>,
}

#[derive(Clone, Debug)]
pub struct NewSection {
    pub section: u32,
    pub bytes: Vec<u8>,
    /// In order.
    pub relocations: Vec<NewRelocation>,
    /// The run of each owner is one splice.
    pub map: OffsetMap,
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
    /// Leads to the start of one of [`Shrunk::pieces`].
    Piece(usize, Form),
}

/// Named as the relocation types. Relaxation changes none of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    RiscVBranch,
    RiscVJal,
    RiscVCompressedBranch,
    RiscVCompressedJump,
    ThumbCall,
    ThumbJump11,
    ThumbJump19,
    ThumbJump24,
}

/// One copy of a run of instructions, in a section of its own.
///
/// But for the last, its instructions are the run's own bytes. None of those has a relocation, depends on its address,
/// branches or calls, and IT blocks are whole. The stack pointer changes only by constants.
#[derive(Clone, Debug)]
pub struct SharedPiece {
    /// The section that it lies directly behind.
    pub host: u32,
    pub set: InstructionSet,
    pub alignment: u64,
    pub bytes: Vec<u8>,
    pub linkage: Linkage,
    /// Its only relocation, if the run ends in a direct call or a jump to another function.
    pub exit: Option<Exit>,
    pub owners: Vec<Owner>,
}

/// How a piece is entered and left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Linkage {
    /// Called with `link`, which is `ra`, `t0` or `lr`. A jump through it follows the run.
    ///
    /// The run neither reads nor writes `link`, and after it nothing reads the old value. For `t0` that includes direct
    /// callers, which may know that the function left it alone. Code reached through a pointer follows the ABI.
    Returns { link: Register },
    /// Called with `ra` or `lr`. The run ends in a call, which has become a jump, so the callee returns to the owner.
    /// Before that, the run does not touch the link register, move the stack pointer or save a register of the caller's.
    EndsInCall,
    /// Jumped to. The run ends in a return, or in a jump to another function.
    Tail,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit {
    /// Of the piece's last instruction.
    pub offset: u64,
    pub form: Form,
    /// In the old code.
    pub target: Place,
}

/// A place where a piece's run stood.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    pub section: u32,
    /// Only its first instruction may be a label.
    pub old: Range<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Technique {
    Outlining,
    SharedTails,
    /// Pieces that are nothing but a jump, which two-byte calls can reach.
    Springboards,
    ShortBranches,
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
    PinnedByScript,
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
            Self::Springboards => "springboards",
            Self::ShortBranches => "short branches",
        })
    }
}

impl fmt::Display for Why {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::NotUnderstood(reason) => return reason.fmt(formatter),
            Self::Exempted => "named by --no-shrink",
            Self::Assembly => "an object that no compiler has signed, such as assembly",
            Self::PinnedByScript => "a section under KEEP or SORT, or under no rule",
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
