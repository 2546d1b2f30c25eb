//! Sets of addresses.

use std::ops::Range;

/// The addresses that two ranges share, if there are any.
pub fn overlap(one: &Range<u64>, other: &Range<u64>) -> Option<Range<u64>> {
    Some(one.start.max(other.start)..one.end.min(other.end)).filter(|shared| !shared.is_empty())
}

/// Ranges that are in order, and neither touch nor are empty.
pub struct Ranges(Vec<Range<u64>>);

impl FromIterator<Range<u64>> for Ranges {
    fn from_iter<T: IntoIterator<Item = Range<u64>>>(ranges: T) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().filter(|range| !range.is_empty()).collect();
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, last| {
            let touches = next.start <= last.end;
            if touches {
                last.end = last.end.max(next.end);
            }
            touches
        });
        Self(ranges)
    }
}

impl Ranges {
    pub fn into_vec(self) -> Vec<Range<u64>> {
        self.0
    }

    /// From the first address to the last.
    pub fn span(&self) -> Range<u64> {
        self.0.first().zip(self.0.last()).map_or(0..0, |(first, last)| first.start..last.end)
    }

    /// The parts of `range` that are not in the set, in order.
    pub fn gaps_in(&self, range: Range<u64>) -> Vec<Range<u64>> {
        let first = self.0.partition_point(|own| own.end <= range.start);
        let (mut gaps, mut start) = (Vec::new(), range.start);
        for own in self.0[first..].iter().take_while(|own| own.start < range.end) {
            gaps.push(start..own.start);
            start = own.end;
        }
        gaps.push(start..range.end);
        gaps.retain(|gap| !gap.is_empty());
        gaps
    }
}
