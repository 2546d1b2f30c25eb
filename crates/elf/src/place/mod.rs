//! Placement: gives every section and symbol its address.

mod driver;
pub mod ordering;
mod trial;

use tsugi_base::{Diagnostics, Result};
use tsugi_layout::{FileImage, Matcher};

pub use self::driver::{gather_options, segment_options};
pub use self::trial::Trial;
use crate::addresses::{Addresses, Edits, Placement};
use crate::image::{Got, Image};
use crate::inputs::Value;
use crate::job::Job;
use crate::options::Options;
use crate::select::Draft;
use crate::synthesise::Tables;

/// A layout that has settled. Nothing moves after this.
pub struct Placed {
    pub draft: Draft,
    pub edits: Edits,
    pub file: FileImage,
    /// The value of every global.
    finals: Vec<Value>,
}

/// The one layout driver. It takes the draft, so a caller that wants to try again keeps a copy.
pub fn lay_out(mut draft: Draft, tables: &Tables, matcher: &Matcher, job: Job<'_>) -> Result<Placed> {
    while draft.layout.may_spill_from_the_end() {
        let said = Diagnostics::default();
        let outcome = lay_out_once(draft.clone(), tables, matcher, Job { diagnostics: &said, ..job });
        let spills = |Placed { draft, .. }: &Placed| draft.layout.next_spills(&draft.inputs.sections);
        let moving = outcome.as_ref().map(spills).unwrap_or_default();
        if moving.is_empty() {
            said.revise(|message| {
                job.diagnostics.report(message.clone());
                false
            });
            return outcome;
        }
        draft.layout.spill(&moving);
    }
    lay_out_once(draft, tables, matcher, job)
}

fn lay_out_once(mut draft: Draft, tables: &Tables, matcher: &Matcher, job: Job<'_>) -> Result<Placed> {
    let Job { options, diagnostics, timer } = job;
    let (Draft { inputs, layout, live, frames, cpu, .. }, mut edits) = (&mut draft, Edits::default());
    for (&section, &rule) in &layout.state.premises.reached {
        matcher.reassign(&mut inputs.matches[section], rule);
    }
    let mut placement = Placement { inputs, edits: &mut edits, layout, options, diagnostics };
    timer.pass("place sections", || placement.gather(live, matcher))?;
    timer.pass("merge strings", || placement.merge());
    if let Some(seed) = options.lld.padding_seed {
        ordering::pad_at_random(placement.inputs, placement.layout, seed);
    }
    placement.divide();
    let file = timer.pass("assign addresses", || placement.settle(&mut **cpu, frames, tables))?;
    let finals = timer.pass("value symbols", || placement.addresses().all_globals());
    Ok(Placed { draft, edits, file, finals })
}

impl Placed {
    /// For when the script's symbols have new values, and nothing has moved.
    pub fn value_symbols_again(&mut self) {
        let Draft { inputs, layout, .. } = &self.draft;
        self.finals = Addresses { inputs, edits: &self.edits, state: &layout.state, finals: &[] }.all_globals();
    }

    pub fn image<'i>(&'i self, got: &'i Got, options: &'i Options) -> Image<'i> {
        let Draft { inputs, layout, .. } = &self.draft;
        let mut image = Image::new(
            Addresses { inputs, edits: &self.edits, state: &layout.state, finals: &self.finals },
            layout,
            got,
            options,
        );
        image.segments = &self.file.segments;
        image
    }
}
