//! A mergeable section as a list of pieces, each of which knows where its bytes have gone.

use std::hash::Hash;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use tsugi_base::{Id, intern};
use tsugi_layout::{SectionId, align_up};
use wide::u8x16;

/// Sections merge only with others of their kind.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Kind {
    pub entry_size: usize,
    pub alignment_log2: u8,
    pub is_strings: bool,
}

pub struct Merged {
    /// Never empty.
    pub pieces: Vec<Piece>,
    blocks: Vec<Block>,
    /// What this section still holds: where each run of bytes is in the input and in the output, and its length.
    stored: Vec<[u32; 3]>,
    pub size: u32,
    original_size: u32,
    entry_size: u32,
}

/// Describes 64 bytes of the input.
#[derive(Clone, Copy, Default)]
#[repr(Rust, packed(4))]
struct Block {
    /// A bit for each byte that starts a piece.
    starts: u64,
    pieces_before: u32,
}

pub struct Piece {
    start: u32,
    length: u32,
    /// The index of the section that has its bytes now, and their offset there. Until then, the offset holds its hash.
    section: AtomicU32,
    offset: AtomicU32,
}

/// A bit for each zero byte.
#[inline(always)]
fn zeros_in(block: &[u8; 64]) -> u64 {
    let zeros = |part: &[u8; 16]| u64::from(u8x16::from_array(*part).simd_eq(u8x16::ZERO).to_bitmask());
    block.as_chunks().0.iter().zip([0, 16, 32, 48]).fold(0, |all, (part, shift)| all | zeros(part) << shift)
}

impl Merged {
    /// Each piece is hashed while it is in the cache. `data` may have gained a terminator beyond `original_size`.
    pub fn split(data: &[u8], original_size: u32, kind: Kind) -> Self {
        let is_plain_text = kind.is_strings && kind.entry_size == 1;
        let mut blocks = vec![Block::default(); data.len().div_ceil(64)];
        let mut count = data.len() / kind.entry_size;
        if is_plain_text {
            // For now the blocks hold the terminators.
            let (whole, rest) = data.as_chunks();
            let mut last = [1; 64];
            last[..rest.len()].copy_from_slice(rest);
            blocks.iter_mut().zip(whole.iter().chain([&last])).for_each(|(block, bytes)| {
                tsugi_sys::prefetch_beyond(bytes);
                block.starts = zeros_in(bytes);
            });
            count = blocks.iter().map(|block| block.starts.count_ones() as usize).sum();
        }
        let (mut pieces, mut start) = (Vec::with_capacity(count), 0);
        let mut add = |end: usize, blocks: &mut [Block]| {
            // Zeros after a string are padding, except where an empty string could start.
            if !kind.is_strings || end - start > kind.entry_size || start % (1 << kind.alignment_log2) == 0 {
                let (section, offset) = (0.into(), intern::hash(&data[start..end]).into());
                pieces.push(Piece { start: start as u32, length: (end - start) as u32, section, offset });
                blocks[start / 64].starts |= 1 << (start % 64);
            }
            start = end;
        };
        if is_plain_text {
            for index in 0..blocks.len() {
                let mut zeros = blocks[index].starts;
                blocks[index].starts = 0;
                while zeros != 0 {
                    add(index * 64 + zeros.trailing_zeros() as usize + 1, &mut blocks);
                    zeros &= zeros - 1;
                }
            }
        } else {
            let ends_piece = |(_, entry): &(usize, &[u8])| !kind.is_strings || entry.iter().all(|&byte| byte == 0);
            (1..)
                .zip(data.chunks(kind.entry_size))
                .filter(ends_piece)
                .for_each(|(n, _)| add(n * kind.entry_size, &mut blocks));
        }
        blocks.iter_mut().fold(0, |count, block| {
            block.pieces_before = count;
            count + block.starts.count_ones()
        });
        Self { pieces, blocks, stored: Vec::new(), size: 0, original_size, entry_size: kind.entry_size as u32 }
    }

    /// Packs the pieces that stay in this section, given by their indexes.
    pub fn store(&mut self, id: SectionId, kind: Kind, indexes: impl Iterator<Item = usize>) {
        for index in indexes {
            let piece = &mut self.pieces[index];
            let offset = align_up(self.size.into(), 1 << piece.alignment_log2(kind)) as u32;
            (piece.section, piece.offset) = ((id.index() as u32).into(), offset.into());
            match self.stored.last_mut() {
                Some([from, to, length]) if (*from + *length, *to + *length) == (piece.start, offset) => {
                    *length += piece.length
                }
                _ => self.stored.push([piece.start, offset, piece.length]),
            }
            self.size = offset + piece.length;
        }
    }

    #[inline]
    pub fn locate(&self, id: SectionId, offset: u64) -> (SectionId, u64) {
        if offset >= self.original_size.into() {
            return (id, self.size.into());
        }
        let Block { starts, pieces_before } = self.blocks[offset as usize / 64];
        let piece = &self.pieces[(pieces_before + (starts << (63 - offset % 64)).count_ones()) as usize - 1];
        // The padding after a string reads as that string's terminator.
        let within = offset as u32 - piece.start;
        let offset =
            piece.offset.load(Relaxed) + if within < piece.length { within } else { piece.length - self.entry_size };
        (SectionId::new(piece.section.load(Relaxed) as usize), offset.into())
    }

    /// For a caller that is about to locate this many offsets. Fetching the tables in order beats missing at random.
    pub fn prepare_for(&self, lookups: usize) {
        const FITS_IN_CACHE: usize = 1 << 15;
        if self.pieces.len() < lookups.min(FITS_IN_CACHE) {
            self.blocks.iter().step_by(5).for_each(tsugi_sys::prefetch);
            self.pieces.iter().step_by(4).for_each(tsugi_sys::prefetch);
        }
    }

    pub fn copy(&self, data: &[u8], out: &mut [u8]) {
        for [from, to, length] in self.stored.iter().map(|run| run.map(|number| number as usize)) {
            out[to..][..length].copy_from_slice(&data[from..][..length]);
        }
    }
}

impl Piece {
    #[inline]
    pub fn bytes<'d>(&self, data: &'d [u8]) -> &'d [u8] {
        &data[self.start as usize..][..self.length as usize]
    }

    /// Valid until the piece is given a place.
    #[inline]
    pub fn hash(&self) -> u32 {
        self.offset.load(Relaxed)
    }

    /// A piece keeps the alignment that it happens to have in the input.
    pub fn alignment_log2(&self, kind: Kind) -> u8 {
        kind.alignment_log2.min(self.start.trailing_zeros() as u8)
    }

    /// Lets this piece use the last bytes of one that has been stored.
    #[inline]
    pub fn share(&self, holder: &Self) {
        self.section.store(holder.section.load(Relaxed), Relaxed);
        self.offset.store(holder.offset.load(Relaxed) + holder.length - self.length, Relaxed);
    }
}
