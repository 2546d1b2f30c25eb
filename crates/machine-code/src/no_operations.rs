//! Moves code about without changing what it does, to test everything that has to follow it.

use crate::code::{Code, Placed};
use crate::edit::{Edit, Edited, Piece, Refusal};
use crate::section::RelocationKind;

/// One instruction in so many gets no-operations.
const RARITY: u32 = 5;

impl Code<'_> {
    /// Puts no-operations at random places in each function that can be edited, and at least one unless that would
    /// put something out of reach. Each stands behind its place's labels, so a function starts with its own.
    pub fn with_no_operations(&self, seed: u64) -> Result<Edited, Refusal> {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut edits = Vec::new();
        for function in self.functions.iter().filter(|function| self.frozen.or(function.opaque).is_none()) {
            let instructions = self.instructions_in(function.range.clone());
            let places: Vec<&Placed> = instructions.iter().filter(|placed| self.can_be_prefixed(placed)).collect();
            let certain = random.usize(..places.len().max(1));
            for (number, placed) in places.into_iter().enumerate() {
                if number == certain || random.u32(..RARITY) == 0 {
                    let filler = Piece::New(self.set_at(placed.offset).no_operation());
                    edits.push(Edit::before(placed, vec![filler; random.usize(1..=3)]));
                }
            }
        }
        loop {
            let (at, target) = match self.edit(&edits) {
                Err(Refusal::OutOfReach { at, target }) if !edits.is_empty() => (at, target),
                result => return result,
            };
            // If none lies between the two, the cause is padding or a branch that edits elsewhere have made longer.
            let is_between = |edit: &Edit| (at.min(target)..at.max(target)).contains(&edit.old.start);
            let has_some_between = edits.iter().any(is_between);
            edits.retain(|edit| (has_some_between && !is_between(edit)) || random.bool());
        }
    }

    fn can_be_prefixed(&self, placed: &Placed) -> bool {
        let is_named_by_offset = self
            .relocations_in(placed.offset..placed.end())
            .any(|(_, relocation)| matches!(relocation.kind, RelocationKind::PcHigh | RelocationKind::Align { .. }));
        !placed.is_padding
            && !is_named_by_offset
            && self.instruction_before(placed.offset).is_none_or(|before| !before.binds_next)
    }
}
