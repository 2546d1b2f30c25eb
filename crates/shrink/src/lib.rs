//! Makes the RISC-V or Thumb code of a whole program smaller. Nothing here knows a linker or an object format.
//!
//! Describe each live section of code in an [`Input`], and call [`shrink`]. [`Shrunk`] says what may differ between the
//! old code and the new. The steps:
//!
//! 1. `program` analyses every section, and `exemptions` says which functions must stay as they are.
//! 2. `liveness` finds where a link register is free, and `heat` guesses where an added jump costs most.
//! 3. The sections of each group are divided into neighbourhoods, small enough for a four-byte call to cross. `nodes` lists
//!    the instructions of one, and `order` puts its sections in a new order.
//! 4. `frames` shares prologues and epilogues. `mining` finds what else is repeated, and `choice` takes the best first.
//!    `suffixes` lets what is left enter those pieces midway.
//! 5. `placement` gives that code its copies, and adds springboards.
//! 6. `settle` edits the sections and fills the `pools` of literals, giving each jump its two-byte form if that reaches.
//!
//! Each function keeps an address of its own, and data is not touched.

mod branches;
mod choice;
mod draft;
mod exemptions;
mod finish;
mod footprint;
mod frames;
mod heat;
mod homes;
mod input;
mod jumps;
mod literals;
mod liveness;
mod loops;
mod mining;
mod neighbourhood;
mod nodes;
mod order;
mod outcome;
mod patterns;
mod placement;
mod pools;
mod program;
mod settle;
mod stretch;
mod suffixes;

use std::ops::Range;

use hashbrown::HashSet;
use rayon::prelude::*;

pub use input::{Identity, Input, Parting, Value};
pub use outcome::{
    Added, Form, FrameRow, Label, LeftAlone, NewRelocation, NewSection, Origin, Sequence, SharedPiece, Shrunk,
    Technique, Unit, Why,
};

use literals::Pool;
use neighbourhood::{Facts, Listing, Neighbourhood};
use program::Program;

/// How often a neighbourhood is tried without the sections that have failed, before none of it shares anything.
const ATTEMPTS: usize = 6;

/// The inputs of one group must stand together, in the order in which a plain link would lay them out.
///
/// Some of the work keeps only one core busy. `meanwhile` is run once, beside that.
pub fn shrink(inputs: &[Input<'_>], meanwhile: impl FnOnce() + Send) -> Shrunk {
    let program = Program::analyse(inputs);
    let (live, tolls) = rayon::join(|| liveness::of_program(&program), || heat::tolls(&program));
    let pools = program.sections.par_iter().enumerate().map(|(section, it)| Pool::liftable(it, section)).collect();
    let facts = Facts { program: &program, live, tolls, pools };
    let mut shrunk = Shrunk { left_alone: program.left_alone(), ..Shrunk::default() };
    let mut neighbourhoods = program.neighbourhoods();
    neighbourhoods.retain(|sections| program.sections[sections.clone()].iter().any(|it| it.exemptions.contains(&None)));
    let list = |sections: &Range<usize>| Listing::new(&facts, sections.clone(), &HashSet::new());
    let listings: Vec<Listing<'_>> = neighbourhoods.par_iter().map(list).collect();
    let arrange = || listings.into_par_iter().map(|listing| Neighbourhood::new(&facts, listing)).collect::<Vec<_>>();
    for (sections, first_try) in neighbourhoods.into_iter().zip(rayon::join(arrange, meanwhile).0) {
        shrink_neighbourhood(first_try, sections, &mut shrunk);
    }
    shrunk
}

fn shrink_neighbourhood(mut neighbourhood: Neighbourhood<'_>, sections: Range<usize>, shrunk: &mut Shrunk) {
    let (facts, mut plain) = (neighbourhood.facts, HashSet::new());
    for attempt in 1..=ATTEMPTS + 1 {
        let mut patterns = Vec::new();
        frames::share(&mut neighbourhood, &mut patterns);
        choice::choose(&mut neighbourhood, &mut patterns);
        suffixes::share(&mut neighbourhood, &mut patterns);
        let placement = placement::place(&mut neighbourhood, &patterns);
        match settle::settle(&neighbourhood, placement) {
            Ok(settled) => return finish::finish(settled, &patterns, shrunk),
            Err(failed) if attempt < ATTEMPTS => plain.extend(failed),
            Err(_) => plain.extend(sections.clone()),
        }
        neighbourhood = Neighbourhood::new(facts, Listing::new(facts, sections.clone(), &plain));
    }
    for analysed in &facts.program.sections[sections] {
        let functions = analysed.code.functions.iter().zip(&analysed.exemptions).filter(|(_, why)| why.is_none());
        let entry = |old| LeftAlone { section: analysed.input.number, old, why: Why::OutOfReach };
        shrunk.left_alone.extend(functions.map(|(function, _)| entry(function.range.clone())));
    }
}
