//! Changes instructions, and lays the section out again around them.
//!
//! Every distance that the assembler worked out is worked out anew. A branch or a load that no longer reaches takes
//! a longer form, which can push others out of reach, so the layout is repeated until nothing grows. Pools and opaque
//! functions keep their offsets modulo the section's alignment, and entries keep their alignment.

mod layout;
mod plan;
mod request;
mod widen;

pub use request::{BranchForm, Edit, Edited, MovedRelocation, Origin, Piece, Refusal};

use crate::code::Code;

impl Code<'_> {
    /// The edits must come in order and not overlap. With none, the bytes stay as they are.
    pub fn edit(&self, edits: &[Edit]) -> Result<Edited, Refusal> {
        layout::settle(self, plan::chunks(self, edits)?)
    }
}
