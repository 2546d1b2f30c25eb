//! Byte ranges that the layout removes from a section: a map of offsets that only shrinks.

use std::ops::Range;

use itertools::Itertools;
use tsugi_base::offset_map::{OffsetMap, Splice};

#[derive(Clone, Default)]
pub struct Cuts(OffsetMap);

impl Cuts {
    /// The ranges must come in the order of their starts. What overlaps is cut once.
    pub fn new(ranges: impl IntoIterator<Item = Range<u64>>) -> Self {
        Self(OffsetMap::new(ranges.into_iter().map(Splice::cut)))
    }

    pub fn with(&self, more: &[Range<u64>]) -> Self {
        let mut more = more.to_vec();
        more.sort_by_key(|range| range.start);
        Self::new(self.splices().map(|cut| cut.old).merge_by(more, |earlier, later| earlier.start <= later.start))
    }

    /// How many bytes are removed.
    pub fn total(&self) -> u64 {
        u64::MAX - self.start(u64::MAX)
    }
}

impl std::ops::Deref for Cuts {
    type Target = OffsetMap;

    fn deref(&self) -> &OffsetMap {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::Cuts;

    #[test]
    fn later_cuts_join_earlier_ones() {
        let cuts = Cuts::new([1..3, 6..7]).with(&[2..4, 8..9]);
        let mut out = [0; 4];
        cuts.copy_surviving(b"abcdefghi", &mut out);
        assert_eq!((&out, cuts.total()), (b"aefh", 5));
    }
}
