//! Checks that each byte that a checksum covers will have a known value in the device.

use std::ops::Range;

use tsugi_base::{Diagnostic, Error, Result, units};
use tsugi_image::{MAX_SIZE, Ranges, overlap};

use crate::checksum_table::Checksum;
use crate::load_map::{Hole, LoadMap, Owner};
use crate::{Layout, RegionId};

/// `range` is the part at fault.
fn refusal(checksum: &Checksum, what: &str, range: &Range<u64>) -> Diagnostic {
    let label = format!("{:#x} to {:#x}", range.start, range.end);
    Diagnostic::error(format!("the checksum covers {what}")).at(checksum.place.clone(), label)
}

impl Layout {
    pub fn check_coverage(&self, map: &LoadMap) -> Result<()> {
        let stored: Ranges = map.ranges().collect();
        let stated: Ranges = map.backgrounds.iter().map(|background| background.range.clone()).collect();
        let (mut errors, mut total) = (Vec::new(), 0u64);
        for checksum in self.state.checksums.in_use() {
            let fault_in = |range| self.fault_in(checksum, range, map, &stored, &stated);
            match checksum.ranges.iter().find_map(fault_in) {
                Some(error) => errors.push(error),
                None => total = checksum.ranges.iter().fold(total, |sum, it| sum.saturating_add(it.end - it.start)),
            }
            if total > MAX_SIZE {
                let message = format!("the checksums cover more than {} together", units::size(MAX_SIZE));
                errors.push(Diagnostic::error(message).at(checksum.place.clone(), ""));
                break;
            }
        }
        if errors.is_empty() { Ok(()) } else { Err(Error(errors)) }
    }

    fn fault_in(
        &self,
        checksum: &Checksum,
        range: &Range<u64>,
        map: &LoadMap,
        stored: &Ranges,
        stated: &Ranges,
    ) -> Option<Diagnostic> {
        let Some(size) = range.end.checked_sub(range.start) else {
            let error = refusal(checksum, "a range that ends before it starts", range);
            return Some(error.note("each range is a start and an end, not a length"));
        };
        if !size.is_multiple_of(checksum.algorithm.unit()) {
            let error = refusal(checksum, &format!("{}, which are not whole words", units::bytes(size)), range);
            return Some(error.note("put `. = ALIGN(4);` before the symbols that bound it"));
        }
        let gaps = stored.gaps_in(range.clone());
        let in_hole = |hole: &Hole| {
            let first = gaps.partition_point(|gap| gap.end <= hole.range.start);
            self.fault_in_hole(checksum, hole, &overlap(gaps.get(first)?, &hole.range)?)
        };
        map.holes.iter().find_map(in_hole).or_else(|| {
            let unstated = gaps.iter().flat_map(|gap| stated.gaps_in(gap.clone())).next()?;
            Some(self.unstated_gap(checksum, &unstated))
        })
    }

    fn fault_in_hole(&self, checksum: &Checksum, hole: &Hole, shared: &Range<u64>) -> Option<Diagnostic> {
        let around =
            format!("leave it out with two ranges: `..., {:#x}, {:#x}, ...`", hole.range.start, hole.range.end);
        let name_of = |id| &self.program.outputs[id].syntax.name;
        Some(match &hole.owner {
            Owner::Reservation(place) => {
                refusal(checksum, "a reserved range", shared).at(place.clone(), "").note(around)
            }
            Owner::Copy(id) => {
                let name = name_of(*id);
                refusal(checksum, &format!("the run addresses of `{}`", name.text), shared)
                    .at(name.place.clone(), "this is stored elsewhere")
                    .note(format!("a checksum goes by load addresses, such as `LOADADDR({})`", name.text))
            }
            Owner::Variables(id) => {
                let name = name_of(*id);
                refusal(checksum, &format!("`{}`, which is not in the image", name.text), shared)
                    .at(name.place.clone(), "nothing is stored for this")
                    .note(around)
            }
            Owner::Headers => refusal(checksum, "the ELF headers", shared).note(around),
            Owner::Space => return None,
        })
    }

    fn unstated_gap(&self, checksum: &Checksum, gap: &Range<u64>) -> Diagnostic {
        let what = format!("a gap of {} whose value is not stated", units::bytes(gap.end - gap.start));
        let error = refusal(checksum, &what, gap);
        let holds =
            |&id: &RegionId| self.program.regions[id].syntax.is_some() && self.bounds_of(id).contains(&gap.start);
        let region = self.program.regions.ids().filter(holds).min_by_key(|&id| self.state.regions[id].length);
        match region.and_then(|id| self.program.regions[id].syntax.as_ref()) {
            Some(region) => error.at(region.name.place.clone(), "").note(format!(
                "add `, FILL = 0xff` after the length of region `{}`, or whichever byte its gaps are to hold",
                region.name.text
            )),
            None => error.note("it lies in no region; leave it out, or declare one in MEMORY with `, FILL = 0xff`"),
        }
    }
}
