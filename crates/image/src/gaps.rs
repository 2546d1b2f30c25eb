//! Which gaps an image writes, and with what.
//!
//! A chip's erased value need not be the fill, and a loader need not erase. So a gap that has a value is written like
//! any other byte. Only addresses matter here, not contents.

use std::ops::Range;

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
        let stored = united(self.stored.iter().cloned());
        let stated = united(self.backgrounds.iter().map(|background| background.range.clone()));
        // A gap that leaves the memory with a value, as from flash to RAM, is not within the image.
        let between = stored.windows(2).map(|pair| pair[0].end..pair[1].start);
        let between = between.filter(|gap| outside(gap.clone(), &stated).is_empty());
        let holes = united(self.holes.iter().cloned());
        let inner = between.flat_map(|gap| outside(gap, &holes));
        let covered = united(self.covered.iter().cloned()).into_iter().flat_map(|range| outside(range, &stored));
        united(inner.chain(covered)).into_iter().flat_map(|gap| values_in(gap, &self.backgrounds)).collect()
    }
}

/// The parts of `range` that have a value, in order.
pub(crate) fn values_in(range: Range<u64>, backgrounds: &[Fill]) -> Vec<Fill> {
    let (mut fills, mut rest) = (Vec::new(), vec![range]);
    for Fill { range, byte } in backgrounds {
        fills.extend(rest.iter().filter_map(|part| Some(Fill { range: overlap(part, range)?, byte: *byte })));
        rest = rest.into_iter().flat_map(|part| outside(part, std::slice::from_ref(range))).collect();
    }
    fills.sort_by_key(|fill| fill.range.start);
    fills
}

/// The addresses that two ranges share, if there are any.
pub fn overlap(one: &Range<u64>, other: &Range<u64>) -> Option<Range<u64>> {
    Some(one.start.max(other.start)..one.end.min(other.end)).filter(|shared| !shared.is_empty())
}

/// The parts of `range` that none of `others` holds, in order.
pub fn uncovered(range: Range<u64>, others: impl IntoIterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    outside(range, &united(others.into_iter()))
}

/// The same addresses as ranges that are in order, and neither touch nor are empty.
fn united(ranges: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut ranges: Vec<_> = ranges.filter(|range| !range.is_empty()).collect();
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        if touches {
            last.end = last.end.max(next.end);
        }
        touches
    });
    ranges
}

/// `others` are in order, and do not overlap.
fn outside(range: Range<u64>, others: &[Range<u64>]) -> Vec<Range<u64>> {
    let first = others.partition_point(|other| other.end <= range.start);
    let (mut parts, mut start) = (Vec::new(), range.start);
    for other in others[first..].iter().take_while(|other| other.start < range.end) {
        parts.push(start..other.start);
        start = other.end;
    }
    parts.push(start..range.end);
    parts.retain(|part| !part.is_empty());
    parts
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
