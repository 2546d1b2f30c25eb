//! Where an address in rewritten code goes. At the edge of an insertion, or inside a replacement, that depends on what
//! the address stands for.

use std::ops::Range;

use tsugi_base::offset_map::OffsetMap;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    /// The edge of a line or a scope. A debugger plants breakpoints there, so it must stay on an instruction.
    Instruction,
    /// The end of an instruction: where its change to the frame takes effect, or where a call returns to.
    AfterInstruction,
    /// Where a variable changes its location. GCC puts the loss of a register in a call on the call's last byte.
    Location,
    /// Something that the program needs in order to unwind.
    Exact,
}

/// A place in rewritten code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub section: usize,
    pub old: u64,
    pub new: u64,
}

pub struct Code<'o> {
    pub moves: &'o OffsetMap,
    /// The old ranges that were replaced, and not merely cut.
    replaced: Vec<Range<u64>>,
}

impl<'o> Code<'o> {
    pub fn new(moves: &'o OffsetMap) -> Self {
        let replacements = moves.splices().filter(|splice| splice.new_length > 0 && !splice.old.is_empty());
        Self { moves, replaced: replacements.map(|splice| splice.old).collect() }
    }

    /// `None` if an exact address is lost.
    pub fn follow(&self, offset: u64, meaning: Meaning) -> Option<u64> {
        let before = &self.replaced[..self.replaced.partition_point(|range| range.start < offset)];
        match (before.last().filter(|range| offset < range.end), meaning) {
            (None, Meaning::AfterInstruction) => Some(self.moves.end(offset)),
            (None, _) => Some(self.moves.start(offset)),
            (Some(range), Meaning::Instruction) => Some(self.moves.start(range.start)),
            (Some(range), Meaning::AfterInstruction) => Some(self.moves.end(range.end)),
            (Some(range), Meaning::Location) => Some(self.moves.end(range.end) - 1),
            (Some(_), Meaning::Exact) => None,
        }
    }
}
