//! Checks that rewritten RISC-V and Thumb code does what the original did.
//!
//! It is given the bytes and relocations of a program before and after, and where the old offsets have gone. It shares
//! the decoders with whatever rewrites code, and nothing else: it finds branches, tables and live registers by itself.
//!
//! From every place where control can come in, it steps through the old and the new code side by side. They must do
//! the same operations on the same operands, and branch to places that correspond in turn. Between two steps the new
//! code may jump, call into an added section, and return from there. Where the order of straight code differs, both are
//! run on names, and must leave memory the same. Each register that may then hold something else than before is followed
//! through the old program, into callees and back to callers, and must be overwritten before anything reads it.
//!
//! The calling convention is assumed only where control leaves for an address that is not known.

mod clobbers;
mod listing;
mod lockstep;
mod operation;
mod program;
mod references;
mod step;
mod symbolic;

pub use program::{Code, Fault, Mismatch, Place, Relocation, Rewriting, Section, Target};

use rayon::prelude::*;

use clobbers::Follower;
use listing::Listing;

/// The old program, decoded. That can be done while the new one is still being made.
pub struct Original<'a> {
    listings: Vec<Option<Listing<'a>>>,
    calls: clobbers::Calls,
}

impl<'a> Original<'a> {
    pub fn read(sections: &'a [Section<'a>]) -> Self {
        let listings: Vec<Option<Listing>> = (sections.par_iter().zip(references::ways_in(sections)).enumerate())
            .map(|(number, (section, ways_in))| Listing::of(number as u32, section, ways_in))
            .collect();
        Self { calls: clobbers::Calls::of(&listings), listings }
    }

    /// Whether a section has a step that cannot be compared, such as a branch with a relocation for another kind.
    pub fn has_unknown_step(&self, section: u32) -> bool {
        self.listings[section as usize]
            .iter()
            .flat_map(|listing| &listing.steps)
            .any(|step| step.action == step::Action::Unknown)
    }

    /// `rewriting` must have the same old sections. Of several mismatches, it gives the same one on every run.
    pub fn check(self, rewriting: &Rewriting<'_>) -> Result<(), Mismatch> {
        references::check_unchanged_sections(rewriting)?;
        let rewritten =
            self.listings.par_iter().flatten().filter(|listing| rewriting.moves.contains_key(&listing.number));
        let compared: Vec<_> = rewritten.map(|listing| lockstep::compare(rewriting, listing)).collect();
        let clobbers: Vec<Vec<_>> = compared.into_iter().collect::<Result<_, _>>()?;
        Follower::check(&self.listings, self.calls, clobbers.concat())
    }
}
