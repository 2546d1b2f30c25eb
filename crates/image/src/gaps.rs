//! Which gaps an image writes, and with what.
//!
//! A chip's erased value need not be the fill, and a loader need not erase. So a gap that has a value is written like
//! any other byte. Only addresses matter here, not contents.

use std::ops::Range;

use crate::ranges::{Ranges, overlap};

/// Addresses that all hold one value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fill {
    pub range: Range<u64>,
    pub byte: u8,
}

/// The lists may be in any order, and their ranges may overlap.
#[derive(Default)]
pub struct Plan {
    /// Where the sections' bytes are.
    pub stored: Vec<Range<u64>>,
    /// The value that a gap has in each stretch of memory. The first that holds an address counts.
    pub backgrounds: Vec<Fill>,
    /// What belongs to somebody else.
    pub holes: Vec<Range<u64>>,
    /// What checksums cover.
    pub covered: Vec<Range<u64>>,
}

impl Plan {
    /// In order: the gaps that checksums cover, and those between stored bytes, less the holes.
    pub fn filled_gaps(&self) -> Vec<Fill> {
        let [stored, holes, covered] =
            [&self.stored, &self.holes, &self.covered].map(|ranges| Ranges::from_iter(ranges.iter().cloned()));
        let stated: Ranges = self.backgrounds.iter().map(|background| background.range.clone()).collect();
        // A gap that leaves the memory with a value, as from flash to RAM, is not within the image.
        let between = stored.gaps_in(stored.span()).into_iter().filter(|gap| stated.gaps_in(gap.clone()).is_empty());
        let inner = between.flat_map(|gap| holes.gaps_in(gap));
        let gaps: Ranges = inner.chain(covered.into_vec().into_iter().flat_map(|it| stored.gaps_in(it))).collect();
        gaps.into_vec().into_iter().flat_map(|gap| values_in(gap, &self.backgrounds)).collect()
    }
}

/// The parts of `range` that have a value, in order.
pub(crate) fn values_in(range: Range<u64>, backgrounds: &[Fill]) -> Vec<Fill> {
    let (mut fills, mut rest) = (Vec::new(), vec![range]);
    for Fill { range, byte } in backgrounds.iter().filter(|background| !background.range.is_empty()) {
        fills.extend(rest.iter().filter_map(|part| Some(Fill { range: overlap(part, range)?, byte: *byte })));
        let around = |part: Range<u64>| [part.start..part.end.min(range.start), part.start.max(range.end)..part.end];
        rest = rest.into_iter().flat_map(around).filter(|part| !part.is_empty()).collect();
    }
    fills.sort_by_key(|fill| fill.range.start);
    fills
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPACE: u64 = 64;

    fn ranges(random: &mut fastrand::Rng, longest: u64) -> Vec<Range<u64>> {
        let count = random.usize(0..4);
        let range = |_| {
            let start = random.u64(0..SPACE);
            start..SPACE.min(start + random.u64(0..longest))
        };
        (0..count).map(range).collect()
    }

    /// The rule, for one address at a time.
    fn value_at(plan: &Plan, address: u64) -> Option<u8> {
        let is_in = |ranges: &[Range<u64>], address| ranges.iter().any(|range| range.contains(&address));
        let stated = |address| Some(plan.backgrounds.iter().find(|fill| fill.range.contains(&address))?.byte);
        let before = (0..address).rfind(|&other| is_in(&plan.stored, other));
        let after = (address..SPACE).find(|&other| is_in(&plan.stored, other));
        let is_inner = before.zip(after).is_some_and(|(low, high)| (low + 1..high).all(|at| stated(at).is_some()));
        let is_wanted = is_in(&plan.covered, address) || (is_inner && !is_in(&plan.holes, address));
        stated(address).filter(|_| is_wanted && !is_in(&plan.stored, address))
    }

    #[test]
    fn random_plans_follow_the_rule() {
        let mut filled = 0;
        for seed in 0..3000 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let backgrounds = ranges(random, 80).into_iter().zip(1..).map(|(range, byte)| Fill { range, byte });
            let (backgrounds, stored) = (backgrounds.collect(), ranges(random, 8));
            let plan = Plan { backgrounds, stored, holes: ranges(random, 6), covered: ranges(random, 10) };
            let gaps = plan.filled_gaps();
            let found: Vec<_> = gaps.iter().flat_map(|gap| gap.range.clone().map(|at| (at, gap.byte))).collect();
            let expected: Vec<_> = (0..SPACE).filter_map(|at| Some((at, value_at(&plan, at)?))).collect();
            assert_eq!(found, expected, "seed {seed}");
            filled += usize::from(!found.is_empty());
        }
        assert!(filled > 1000, "{filled}");
    }
}
