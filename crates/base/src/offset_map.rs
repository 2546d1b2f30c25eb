//! Where the bytes of a section have gone after it was changed.
//!
//! Whatever changes a section describes the change as splices: ranges of the old bytes, each with the length of what
//! stands in its place. A cut has the new length 0, and an insertion an empty range. Bytes keep their order, so an
//! offset between splices moves by the growth of all that lie before it.

use std::ops::Range;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Splice {
    pub old: Range<u64>,
    pub new_length: u64,
}

impl Splice {
    pub fn cut(old: Range<u64>) -> Self {
        Self { old, new_length: 0 }
    }

    pub fn insertion(at: u64, length: u64) -> Self {
        Self { old: at..at, new_length: length }
    }
}

#[derive(Clone, Debug, Default)]
pub struct OffsetMap {
    /// Sorted, and never overlapping.
    steps: Vec<Step>,
    /// If there are many steps: for each block of the section, how many start before it. There are about as many blocks.
    before_block: Vec<u32>,
    block_size_log2: u32,
}

#[derive(Clone, Copy, Debug)]
struct Step {
    old_start: u64,
    old_end: u64,
    new_start: u64,
    new_end: u64,
}

impl OffsetMap {
    /// The splices must come in the order of their starts. What overlaps an earlier one counts once.
    pub fn new(splices: impl IntoIterator<Item = Splice>) -> Self {
        let splices = splices.into_iter();
        let mut map = Self { steps: Vec::with_capacity(splices.size_hint().0), ..Self::default() };
        for Splice { old, new_length } in splices {
            let (behind_old, behind_new) = map.steps.last().map_or((0, 0), |last| (last.old_end, last.new_end));
            let old_start = old.start.max(behind_old);
            let old_end = old.end.max(old_start);
            if old_start < old_end || new_length > 0 {
                let new_start = behind_new + (old_start - behind_old);
                map.steps.push(Step { old_start, old_end, new_start, new_end: new_start + new_length });
            }
        }
        if let [.., last] = map.steps[..]
            && map.steps.len() > 16
        {
            map.block_size_log2 = (last.old_start / map.steps.len() as u64 + 1).ilog2() + 1;
            map.before_block.reserve_exact((last.old_start >> map.block_size_log2) as usize + 1);
            for (count, step) in (0..).zip(&map.steps) {
                while map.before_block.len() <= (step.old_start >> map.block_size_log2) as usize {
                    map.before_block.push(count);
                }
            }
        }
        map
    }

    pub fn is_identity(&self) -> bool {
        self.steps.is_empty()
    }

    pub fn splices(&self) -> impl Iterator<Item = Splice> {
        self.steps
            .iter()
            .map(|step| Splice { old: step.old_start..step.old_end, new_length: step.new_end - step.new_start })
    }

    /// The new offset of what starts at an offset: a label, an instruction, a range. It stands behind bytes that are
    /// inserted there. Inside a replaced range the distance from its start is kept, as far as the new bytes reach, so
    /// a byte that is cut goes to whatever follows.
    #[inline]
    pub fn start(&self, offset: u64) -> u64 {
        self.last_step_from(offset).map_or(offset, |step| step.follow(offset))
    }

    /// The new offset of what ends at an offset. It stands ahead of bytes that are inserted there.
    #[inline]
    pub fn end(&self, offset: u64) -> u64 {
        let Some(last_byte) = offset.checked_sub(1) else { return 0 };
        self.last_step_from(last_byte).map_or(offset, |step| step.follow(offset))
    }

    /// An empty range stays empty.
    pub fn range(&self, old: Range<u64>) -> Range<u64> {
        let start = self.start(old.start);
        start..self.end(old.end).max(start)
    }

    /// The new offset of a byte, unless it is cut or replaced.
    #[inline]
    pub fn surviving(&self, offset: u64) -> Option<u64> {
        self.last_step_from(offset).map_or(Some(offset), |step| (offset >= step.old_end).then(|| step.follow(offset)))
    }

    /// Copies the bytes that no splice touches to their new places.
    pub fn copy_surviving(&self, old: &[u8], new: &mut [u8]) {
        let (mut from, mut to) = (0, 0);
        for step in &self.steps {
            new[to..step.new_start as usize].copy_from_slice(&old[from..step.old_start as usize]);
            (from, to) = (step.old_end as usize, step.new_end as usize);
        }
        new[to..][..old.len() - from].copy_from_slice(&old[from..]);
    }

    /// The last step that starts at or before an offset.
    #[inline]
    fn last_step_from(&self, offset: u64) -> Option<&Step> {
        let block = ((offset >> self.block_size_log2) as usize).min(self.before_block.len().saturating_sub(1));
        let first = self.before_block.get(block).map_or(0, |&count| count as usize);
        let end = self.before_block.get(block + 1).map_or(self.steps.len(), |&count| count as usize);
        self.steps[..first + self.steps[first..end].partition_point(|step| step.old_start <= offset)].last()
    }
}

impl Step {
    #[inline]
    fn follow(&self, offset: u64) -> u64 {
        match offset.checked_sub(self.old_end) {
            Some(behind) => self.new_end.wrapping_add(behind),
            None => (self.new_start + (offset - self.old_start)).min(self.new_end),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{OffsetMap, Splice};

    #[test]
    fn offsets_and_bytes_agree_after_cuts() {
        let map = OffsetMap::new([1..3, 2..4, 6..7, 8..9].map(Splice::cut));
        let mut new = [0; 4];
        map.copy_surviving(b"abcdefghi", &mut new);
        assert_eq!(&new, b"aefh");
        assert_eq!((0..10).map(|offset| map.start(offset)).collect::<Vec<_>>(), [0, 1, 1, 1, 1, 2, 3, 3, 4, 4]);
        assert_eq!([3, 4, 6].map(|offset| map.surviving(offset)), [None, Some(1), None]);
    }

    #[test]
    fn an_insertion_belongs_to_neither_neighbour() {
        let map = OffsetMap::new([Splice::insertion(4, 2)]);
        assert_eq!([map.range(0..4), map.range(4..8), map.range(2..6), map.range(4..4)], [0..4, 6..10, 2..8, 6..6]);
    }

    #[test]
    fn a_replacement_keeps_the_labels_at_both_of_its_ends() {
        let map = OffsetMap::new([Splice { old: 2..4, new_length: 6 }]);
        assert_eq!([map.start(2), map.start(3), map.start(4), map.end(2), map.end(4)], [2, 3, 8, 2, 8]);
    }

    #[test]
    fn many_uneven_cuts_are_found_through_their_blocks() {
        let starts = || (1..200u64).map(|number| number * number * 3);
        let map = OffsetMap::new(starts().map(|start| Splice::cut(start..start + 2)));
        for offset in (0..130_000).step_by(7) {
            let removed: u64 = starts().map(|start| u64::saturating_sub(offset, start).min(2)).sum();
            assert_eq!(map.start(offset), offset - removed);
        }
    }
}
