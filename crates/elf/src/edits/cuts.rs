//! Byte ranges that are removed from a section.

use std::ops::Range;

/// Sorted, and never overlapping.
#[derive(Clone, Default)]
pub struct Cuts(Vec<Cut>);

#[derive(Clone, Copy)]
struct Cut {
    start: u64,
    end: u64,
    /// How many bytes are removed before this cut.
    earlier: u64,
}

impl Cuts {
    /// The ranges must come in the order of their starts. What overlaps is cut once.
    pub fn new(ranges: impl IntoIterator<Item = Range<u64>>) -> Self {
        let mut cuts = Self::default();
        for range in ranges {
            let start = range.start.max(cuts.0.last().map_or(0, |last| last.end));
            if start < range.end {
                cuts.0.push(Cut { start, end: range.end, earlier: cuts.total() });
            }
        }
        cuts
    }

    pub fn with(&self, more: &[Range<u64>]) -> Self {
        let mut all: Vec<Range<u64>> =
            self.0.iter().map(|cut| cut.start..cut.end).chain(more.iter().cloned()).collect();
        all.sort_by_key(|range| range.start);
        Self::new(all)
    }

    pub fn total(&self) -> u64 {
        self.0.last().map_or(0, |last| last.earlier + (last.end - last.start))
    }

    /// The last cut that starts at or before an offset.
    #[inline]
    fn before(&self, offset: u64) -> Option<&Cut> {
        self.0[..self.0.partition_point(|cut| cut.start <= offset)].last()
    }

    /// The new offset of a byte. One that is removed goes to whatever follows the cut.
    #[inline]
    pub fn shifted(&self, offset: u64) -> u64 {
        self.before(offset).map_or(offset, |cut| offset - cut.earlier - (offset.min(cut.end) - cut.start))
    }

    /// The new offset of a byte, unless it is removed.
    #[inline]
    pub fn surviving(&self, offset: u64) -> Option<u64> {
        self.before(offset)
            .map_or(Some(offset), |cut| (offset >= cut.end).then(|| offset - cut.earlier - (cut.end - cut.start)))
    }

    /// Copies what remains of `data` to the start of `out`.
    pub fn copy(&self, data: &[u8], out: &mut [u8]) {
        let mut from = 0;
        for cut in self.0.iter().copied().chain([Cut { start: data.len() as u64, end: 0, earlier: self.total() }]) {
            let kept = &data[from..cut.start as usize];
            out[from - cut.earlier as usize..][..kept.len()].copy_from_slice(kept);
            from = cut.end as usize;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Cuts;

    #[test]
    fn offsets_and_bytes_agree() {
        let cuts = Cuts::new([1..3, 6..7]).with(&[2..4, 8..9]);
        let mut out = [0; 4];
        cuts.copy(b"abcdefghi", &mut out);
        assert_eq!(&out, b"aefh");
        assert_eq!((0..10).map(|offset| cuts.shifted(offset)).collect::<Vec<_>>(), [0, 1, 1, 1, 1, 2, 3, 3, 4, 4]);
        assert_eq!([3, 4, 6].map(|offset| cuts.surviving(offset)), [None, Some(1), None]);
    }
}
