//! Byte ranges that are removed from a section.

use std::ops::Range;

/// Sorted, and never overlapping.
#[derive(Clone, Default)]
pub struct Cuts {
    cuts: Vec<Cut>,
    /// If there are many: for each block of the section, how many start before it. There are about as many blocks.
    before_block: Vec<u32>,
    block_size_log2: u32,
}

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
            let start = range.start.max(cuts.cuts.last().map_or(0, |last| last.end));
            if start < range.end {
                cuts.cuts.push(Cut { start, end: range.end, earlier: cuts.total() });
            }
        }
        if let [.., last] = cuts.cuts[..]
            && cuts.cuts.len() > 16
        {
            cuts.block_size_log2 = (last.start / cuts.cuts.len() as u64 + 1).ilog2() + 1;
            for (count, cut) in (0..).zip(&cuts.cuts) {
                cuts.before_block.resize((cut.start >> cuts.block_size_log2) as usize + 1, count);
            }
        }
        cuts
    }

    pub fn with(&self, more: &[Range<u64>]) -> Self {
        let mut all: Vec<Range<u64>> =
            self.cuts.iter().map(|cut| cut.start..cut.end).chain(more.iter().cloned()).collect();
        all.sort_by_key(|range| range.start);
        Self::new(all)
    }

    pub fn total(&self) -> u64 {
        self.cuts.last().map_or(0, |last| last.earlier + (last.end - last.start))
    }

    /// The last cut that starts at or before an offset.
    #[inline]
    fn before(&self, offset: u64) -> Option<&Cut> {
        let block = ((offset >> self.block_size_log2) as usize).min(self.before_block.len().saturating_sub(1));
        let first = self.before_block.get(block).map_or(0, |&count| count as usize);
        let end = self.before_block.get(block + 1).map_or(self.cuts.len(), |&count| count as usize);
        self.cuts[..first + self.cuts[first..end].partition_point(|cut| cut.start <= offset)].last()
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
        for cut in self.cuts.iter().copied().chain([Cut { start: data.len() as u64, end: 0, earlier: self.total() }]) {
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

    #[test]
    fn many_uneven_cuts_are_found_through_their_blocks() {
        let starts = || (1..200u64).map(|number| number * number * 3);
        let cuts = Cuts::new(starts().map(|start| start..start + 2));
        for offset in (0..130_000).step_by(7) {
            let removed: u64 = starts().map(|start| u64::saturating_sub(offset, start).min(2)).sum();
            assert_eq!(cuts.shifted(offset), offset - removed);
        }
    }
}
