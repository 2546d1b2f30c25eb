//! The bytes of an image, by load address.

use std::ops::Range;

use crate::gaps::{Fill, values_in};
use crate::ranges::overlap;

#[derive(Clone, Copy)]
enum Contents<'m> {
    Bytes(&'m [u8]),
    Repeated(u8),
}

/// Addresses that the image writes.
struct Block<'m> {
    range: Range<u64>,
    contents: Contents<'m>,
}

pub struct Memory<'m> {
    /// In order. None is empty, and none overlaps another.
    blocks: Vec<Block<'m>>,
    backgrounds: &'m [Fill],
}

impl<'m> Memory<'m> {
    /// Takes the sections' bytes, the gaps that are written with them, and the values of other gaps, for the forms
    /// that cannot leave one out. Fails with an address that has two values, or from which the bytes wrap round.
    pub fn new(
        sections: impl IntoIterator<Item = (u64, &'m [u8])>,
        gaps: &[Fill],
        backgrounds: &'m [Fill],
    ) -> Result<Self, u64> {
        let of_gap = |gap: &Fill| Block { range: gap.range.clone(), contents: Contents::Repeated(gap.byte) };
        let mut blocks: Vec<_> = gaps.iter().map(of_gap).collect();
        for (start, bytes) in sections {
            let end = start.checked_add(bytes.len() as u64).ok_or(start)?;
            blocks.push(Block { range: start..end, contents: Contents::Bytes(bytes) });
        }
        blocks.retain(|block| !block.range.is_empty());
        blocks.sort_by_key(|block| block.range.start);
        match blocks.windows(2).find(|pair| pair[1].range.start < pair[0].range.end) {
            Some(pair) => Err(pair[1].range.start),
            None => Ok(Self { blocks, backgrounds }),
        }
    }

    /// What the image writes, in order.
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.blocks.iter().map(|block| block.range.clone())
    }

    /// From the first byte to the last.
    pub fn span(&self) -> Range<u64> {
        self.blocks.first().zip(self.blocks.last()).map_or(0..0, |(first, last)| first.range.start..last.range.end)
    }

    /// Gives the bytes from `start` on to `out`, which holds zeros. An address without a value keeps its zero.
    pub fn read(&self, start: u64, out: &mut [u8]) {
        let wanted = start..start.saturating_add(out.len() as u64);
        let offsets = |part: &Range<u64>, base: u64| (part.start - base) as usize..(part.end - base) as usize;
        for fill in values_in(wanted.clone(), self.backgrounds) {
            out[offsets(&fill.range, start)].fill(fill.byte);
        }
        let first = self.blocks.partition_point(|block| block.range.end <= start);
        for block in &self.blocks[first..] {
            let Some(part) = overlap(&block.range, &wanted) else { break };
            let out = &mut out[offsets(&part, start)];
            match block.contents {
                Contents::Bytes(bytes) => out.copy_from_slice(&bytes[offsets(&part, block.range.start)]),
                Contents::Repeated(byte) => out.fill(byte),
            }
        }
    }

    /// Visits the bytes of a range with their addresses, `size` at a time and then the rest.
    pub(crate) fn for_each_chunk(&self, range: Range<u64>, size: usize, mut visit: impl FnMut(u64, &[u8])) {
        let mut chunk = Vec::new();
        for start in range.clone().step_by(size) {
            chunk.clear();
            chunk.resize((range.end - start).min(size as u64) as usize, 0);
            self.read(start, &mut chunk);
            visit(start, &chunk);
        }
    }
}
