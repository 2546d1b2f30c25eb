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

use listing::Listing;

/// Of several mismatches, it gives the same one on every run.
pub fn check(rewriting: &Rewriting<'_>) -> Result<(), Mismatch> {
    references::check_unchanged_sections(rewriting)?;
    let ways_in = references::ways_in(rewriting);
    let listings: Vec<Option<Listing>> = (rewriting.old.par_iter().zip(ways_in).enumerate())
        .map(|(number, (section, ways_in))| Listing::of(number as u32, section, ways_in))
        .collect();
    let rewritten = listings.par_iter().flatten().filter(|listing| rewriting.moves.contains_key(&listing.number));
    let compared: Vec<_> = rewritten.map(|listing| lockstep::compare(rewriting, listing)).collect();
    let clobbers: Vec<Vec<_>> = compared.into_iter().collect::<Result<_, _>>()?;
    clobbers::check(&listings, clobbers.concat())
}
