//! What is done with shrunk code besides linking it: it is checked, and its shared pieces are named and described.

#![expect(dead_code, reason = "no option asks for shrinking")]

use tsugi_layout::SectionId;
use tsugi_shrink::Shrunk;

use super::machine_code::CodeSection;

/// Shrunk code that is about to replace the old, which the inputs still hold.
pub struct Proposal<'a> {
    /// All live code, in the order of its ids. [`Shrunk`] numbers each section by the index of its id.
    pub old: &'a [CodeSection],
    pub new: &'a Shrunk,
    /// The added section of each of `new.pieces`, still empty.
    pub piece_sections: &'a [SectionId],
}
