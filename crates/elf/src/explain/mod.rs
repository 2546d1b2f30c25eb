//! What a link tells about itself: lints, the map and other listings, and the report.

pub mod causes;
mod lints;
pub mod listings;
mod map;
pub mod report;
mod shrinking;
mod sites;

use tsugi_base::Result;
use tsugi_report::stack::StackRecord;

use self::report::Reasons;
use crate::job::Job;
use crate::load::Goal;
use crate::place::Trial;
use crate::select::Draft;
use crate::write::{Writer, Written};

/// A map helps most when the link has failed, so this runs whatever became of the output. It hands that back, unless
/// something has been found that fails the link.
pub fn link<'w>(
    written: Result<Written<'w>>,
    writer: &Writer<'_>,
    draft: &Draft,
    trial: Option<&Trial>,
    stack: Option<StackRecord>,
    goal: &Goal,
    job: Job<'_>,
) -> Result<Written<'w>> {
    let Job { options, diagnostics, timer } = job;
    timer.pass("lint", || lints::run(writer, &draft.live, trial, goal, diagnostics));
    if options.dynamic.lists_relative_relocations {
        tsugi_base::diagnostics::print_to_stderr(&writer.dynamic.list_relative_relocations(writer, &goal.output));
    }
    timer.pass("listings", || listings::write(writer, &draft.live, &goal.requests, &goal.output))?;
    if written.is_ok() && options.guards.tolerates_errors {
        diagnostics.revise(|diagnostic| {
            *diagnostic = options.guards.judge(diagnostic.clone());
            true
        });
    }
    causes::write(draft, &goal.requests, options)?;
    let written = written.and_then(|written| diagnostics.check_before_output(options.fatal_warnings).map(|()| written));
    let reasons = Reasons { draft, matcher: &goal.matcher };
    timer.pass("report", || report::write(writer, &reasons, &goal.output, written.is_err(), stack, diagnostics))?;
    written
}
