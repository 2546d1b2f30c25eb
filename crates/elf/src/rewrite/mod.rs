//! New contents for sections: merged strings, edited unwind tables, and rewritten code with all that describes it.

mod checked;
mod descriptions;
pub mod eh_frame;
mod machine_code;
pub mod merge;
mod no_operations;

mod replacement;
mod retarget;
mod second_copies;
mod shrink;
mod suffixes;

use tsugi_layout::{Matcher, SectionId};

pub use self::second_copies::make_second_copies;
pub use self::shrink::{can_shrink, shrink};
use crate::job::Job;
use crate::select::Draft;

/// Rewrites the code, if anything asks for that. `REACHABLE_FROM` rules are expected to take what `reached` gives.
pub fn code(draft: &mut Draft, matcher: &Matcher, reached: impl FnOnce(&Draft) -> Vec<SectionId>, job: Job<'_>) {
    if job.options.sections.shrinks {
        shrink(draft, matcher, &reached(draft), job);
    } else if let Some(seed) = no_operations::requested_seed() {
        job.timer.pass("rewrite code", || no_operations::insert(draft, seed));
    }
}
