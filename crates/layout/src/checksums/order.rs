//! One checksum may cover another's value, and then follows it. In a circle none can be first.

use std::ops::Range;

use tsugi_base::{Diagnostic, Result};

use crate::checksum_table::{Checksums, Sources};
use crate::{Layout, Step, error_at};

/// How long a chain of checksums may be in which each covers the next.
pub const MAX_CHECKSUM_DEPTH: usize = 32;

/// Stored bytes that are computed from checksums.
pub struct Holder {
    /// Load addresses.
    pub range: Range<u64>,
    pub sources: Sources,
    /// For an object's reference to a symbol, the words that describe it.
    pub reference: Option<String>,
}

impl Layout {
    /// The data commands that hold checksums.
    pub fn checksum_holders(&self, last_address: u64) -> Vec<Holder> {
        let mut holders = Vec::new();
        for stored in self.stored_outputs(last_address) {
            for (index, step) in self.program.outputs[stored.output].steps.iter().enumerate() {
                let Step::Data { size, value } = step else { continue };
                let start = stored.range.start.wrapping_add(self.state.outputs[stored.output].step_offset(index));
                let (range, sources) =
                    (start..start.saturating_add((*size).into()), self.state.checksums.sources_of(value));
                holders.extend((!sources.is_empty()).then_some(Holder { range, sources, reference: None }));
            }
        }
        holders
    }
}

/// A checksum covers the value of `source` where `holder` is.
#[derive(Clone, Copy)]
struct Cover<'h> {
    source: usize,
    holder: &'h Holder,
}

impl Checksums {
    pub fn check_order(&self, holders: &[Holder]) -> Result<()> {
        let mut is_waiting: Vec<bool> = self.all.iter().map(|checksum| !checksum.ranges.is_empty()).collect();
        let covered: Vec<Vec<&Holder>> =
            self.all.iter().map(|it| holders.iter().filter(|holder| it.covers(&holder.range)).collect()).collect();
        for depth in 0.. {
            let obstacle = |holders: &Vec<_>| {
                holders.iter().find_map(|&holder: &&Holder| {
                    Some(Cover { source: *holder.sources.iter().find(|&&source| is_waiting[source])?, holder })
                })
            };
            let obstacles: Vec<_> = covered.iter().map(obstacle).collect();
            let next: Vec<bool> = obstacles.iter().map(Option::is_some).collect();
            let Some(first) = next.iter().position(|&waits| waits) else { break };
            if next == is_waiting {
                return Err(self.circle(first, &obstacles).into());
            }
            if depth + 1 == MAX_CHECKSUM_DEPTH {
                let message = format!("checksums cover each other's values more than {MAX_CHECKSUM_DEPTH} deep");
                return Err(error_at(&self.all[first].place, message));
            }
            is_waiting = next;
        }
        Ok(())
    }

    /// Each checksum that waits has an obstacle that waits too, so the way from `start` leads into a circle.
    fn circle(&self, start: usize, obstacles: &[Option<Cover<'_>>]) -> Diagnostic {
        let onward = |&index: &usize| Some(obstacles[index]?.source);
        let inside = std::iter::successors(Some(start), onward).nth(obstacles.len()).unwrap_or(start);
        let mut members = vec![inside];
        members.extend(std::iter::successors(onward(&inside), onward).take_while(|&index| index != inside));
        members.sort_unstable();
        let (message, whose) = match members.len() {
            1 => ("the checksum covers itself".to_owned(), "its value"),
            count => (format!("{count} checksums cover each other"), "it covers another's value, which"),
        };
        let covers = members.iter().filter_map(|&index| Some((&self.all[index], obstacles[index]?.holder)));
        let error = covers.fold(Diagnostic::error(message), |error, (checksum, holder)| {
            let error = error.at(checksum.place.clone(), format!("{whose} is stored at {:#x}", holder.range.start));
            holder.reference.iter().fold(error, Diagnostic::note)
        });
        error
            .note("end the range before that address, and start another behind the value; or store the value elsewhere")
    }
}
