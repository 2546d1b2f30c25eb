//! Where the pieces of a mergeable section start. It finds the piece at any offset without a search, which matters
//! with millions of relocations.

use std::ops::Range;

use wide::u8x16;

use super::Kind;

pub struct Starts(Vec<Block>);

/// Describes 64 bytes of the input.
#[derive(Clone, Copy, Default)]
struct Block {
    /// A bit for each byte that starts a piece.
    starts: u64,
    pieces_before: u32,
    /// Where the last of those starts.
    last_start: u32,
}

/// A bit for each zero byte.
#[inline(always)]
fn zeros_in(block: &[u8; 64]) -> u64 {
    let zeros = |part: &[u8; 16]| u64::from(u8x16::from_array(*part).simd_eq(u8x16::ZERO).to_bitmask());
    block.as_chunks().0.iter().zip([0, 16, 32, 48]).fold(0, |all, (part, shift)| all | zeros(part) << shift)
}

fn is_zero(entry: &[u8]) -> bool {
    entry.iter().all(|&byte| byte == 0)
}

impl Starts {
    /// Also returns how many pieces there are. Zeros after a string are padding, except where an empty one could start.
    pub(super) fn of(input: &[u8], kind: Kind) -> (Self, usize) {
        let alignment = 1usize << kind.alignment_log2;
        let mut blocks = vec![Block::default(); input.len().div_ceil(64)];
        if kind.is_strings && kind.entry_size == 1 {
            let aligned = (0..64).step_by(alignment).fold(0, |bits, bit| bits | 1 << bit);
            let (whole, rest) = input.as_chunks();
            let (mut last, mut follows_zero) = ([1; 64], 1);
            last[..rest.len()].copy_from_slice(rest);
            for (index, (block, bytes)) in blocks.iter_mut().zip(whole.iter().chain([&last])).enumerate() {
                tsugi_sys::prefetch_beyond(bytes);
                let (zeros, aligned) = (zeros_in(bytes), if (index * 64) & (alignment - 1) == 0 { aligned } else { 0 });
                block.starts = (zeros << 1 | follows_zero) & (!zeros | aligned);
                follows_zero = zeros >> 63;
            }
            blocks.get_mut(whole.len()).into_iter().for_each(|block| block.starts &= (1 << rest.len()) - 1);
        } else {
            let mut follows_end = true;
            for (start, entry) in (0..).step_by(kind.entry_size).zip(input.chunks(kind.entry_size)) {
                let is_terminator = kind.is_strings && is_zero(entry);
                if follows_end && (!is_terminator || start % alignment == 0) {
                    blocks[start / 64].starts |= 1 << (start % 64);
                }
                follows_end = is_terminator || !kind.is_strings;
            }
        }
        let (mut count, mut last_start) = (0, 0);
        for (base, block) in (0u32..).step_by(64).zip(&mut blocks) {
            (block.pieces_before, block.last_start) = (count, last_start);
            count += block.starts.count_ones();
            last_start = block.starts.checked_ilog2().map_or(last_start, |bit| base + bit);
        }
        (Self(blocks), count as usize)
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        let (mut index, mut bits) = (0, self.0.first().map_or(0, |block| block.starts));
        std::iter::from_fn(move || {
            while bits == 0 {
                index += 1;
                bits = self.0.get(index)?.starts;
            }
            let start = index * 64 + bits.trailing_zeros() as usize;
            bits &= bits - 1;
            Some(start)
        })
    }

    /// The bytes of each piece, without the padding behind it.
    #[inline(always)]
    pub(super) fn pieces(&self, input: &[u8], kind: Kind) -> impl Iterator<Item = Range<usize>> {
        let (mut starts, is_padded) = (self.iter(), kind.is_strings && 1 << kind.alignment_log2 > kind.entry_size);
        let mut next = starts.next();
        std::iter::from_fn(move || {
            let start = next?;
            next = starts.next();
            let end = next.unwrap_or(input.len());
            Some(start..if is_padded { start + unpadded_length(&input[start..end], kind.entry_size) } else { end })
        })
    }

    /// The index and the start of the piece that holds this byte of the input, or that it pads.
    #[inline(always)]
    pub fn piece_at(&self, offset: u32) -> (usize, u32) {
        let block = self.0[offset as usize / 64];
        let so_far = block.starts << (63 - offset % 64);
        let start = if so_far == 0 { block.last_start } else { offset - so_far.leading_zeros() };
        ((block.pieces_before + so_far.count_ones()) as usize - 1, start)
    }

    /// The index of the piece that starts at this offset, if one does.
    #[inline(always)]
    pub fn piece_starting_at(&self, offset: u64) -> Option<usize> {
        let block = self.0.get(usize::try_from(offset / 64).ok()?)?;
        let so_far = block.starts << (63 - offset % 64);
        (so_far >> 63 != 0).then(|| (block.pieces_before + so_far.count_ones()) as usize - 1)
    }

    /// For a caller that is about to ask for many offsets. Reading in order beats missing the cache at random.
    pub fn fetch(&self) {
        std::hint::black_box(self.0.iter().step_by(4).fold(0, |any, block| any | block.starts));
    }
}

/// The length of a string with its terminator, given the string and any padding.
pub fn unpadded_length(padded: &[u8], entry_size: usize) -> usize {
    let zeros = padded.rchunks(entry_size).take_while(|entry| is_zero(entry)).count();
    padded.len() - zeros.saturating_sub(1) * entry_size
}
