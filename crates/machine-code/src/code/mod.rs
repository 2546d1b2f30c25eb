//! What a section of code consists of.
//!
//! An assembler leaves no relocation where it could work a distance out itself, so moving code is safe only if every
//! such distance is found again. The steps here account for each byte and each reference. Where one of them cannot,
//! the function is opaque; if that may hide a reference to the rest of the section, all of it is frozen.

mod blocks;
mod parts;
mod references;
mod sweep;
mod tables;

pub use parts::{Block, Code, Entries, Function, JumpTable, Opaque, Placed, Reason};

use crate::section::Section;

impl<'a> Code<'a> {
    pub fn analyse(section: &'a Section<'a>) -> Self {
        let mut code = sweep::functions_and_instructions(section);
        references::attach_relocations(&mut code);
        references::join_resolved_pairs(&mut code);
        tables::find_inline(&mut code);
        tables::find_elsewhere(&mut code);
        references::follow(&mut code);
        blocks::find(&mut code);
        references::freeze_if_tied_to_opaque(&mut code);
        code
    }
}
