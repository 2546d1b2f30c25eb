//! A mergeable section as a list of pieces, each of which knows where its bytes have gone.

use tsugi_base::Id;
use tsugi_base::pool::{Starts, unpadded_length};
use tsugi_layout::{SectionId, State};

pub struct Merged {
    /// The input, which may have gained a terminator beyond `original_size`.
    pub data: &'static [u8],
    pub original_size: u32,
    pub entry_size: u32,
    pub starts: Starts,
    /// One for each piece.
    pub homes: Vec<Home>,
    pub stored: Stored,
}

/// The section that has a piece's bytes now, above their offset there.
#[derive(Clone, Copy)]
pub struct Home(pub u64);

/// What a section still holds.
#[derive(Default)]
pub struct Stored {
    /// Where each run of bytes is in the input and in the output, and its length.
    runs: Vec<[u32; 3]>,
    pub size: u32,
}

impl Home {
    pub fn new(section: SectionId, offset: u32) -> Self {
        Self((section.index() as u64) << 32 | u64::from(offset))
    }

    #[inline(always)]
    fn section(self) -> SectionId {
        SectionId::new((self.0 >> 32) as usize)
    }

    #[inline(always)]
    fn offset(self) -> u64 {
        self.0 & u64::from(u32::MAX)
    }
}

impl Stored {
    /// Returns the piece's new offset.
    #[inline]
    pub fn add(&mut self, start: u32, length: u32, alignment_log2: u8) -> u32 {
        let offset = tsugi_layout::align_up(self.size.into(), 1 << alignment_log2) as u32;
        match self.runs.last_mut() {
            Some([from, to, run]) if (*from + *run, *to + *run) == (start, offset) => *run += length,
            _ => self.runs.push([start, offset, length]),
        }
        self.size = offset + length;
        offset
    }
}

impl Merged {
    #[inline]
    pub fn locate(&self, id: SectionId, offset: u64) -> (SectionId, u64) {
        if offset >= self.original_size.into() {
            return (id, self.stored.size.into());
        }
        let (index, start) = self.starts.piece_at(offset as u32);
        let within = if offset == u64::from(start) { 0 } else { self.within_piece(start as usize, offset as usize) };
        (self.homes[index].section(), self.homes[index].offset() + within as u64)
    }

    /// The padding after a string reads as that string's terminator.
    fn within_piece(&self, start: usize, offset: usize) -> usize {
        let (within, entry_size) = (offset - start, self.entry_size as usize);
        let length = unpadded_length(&self.data[start..][..(within + 1).next_multiple_of(entry_size)], entry_size);
        if within < length { within } else { length - entry_size }
    }

    /// The address of each piece, for a caller that is about to ask for most of them.
    pub fn addresses(&self, state: &State) -> Option<Vec<u64>> {
        self.starts.fetch();
        let (mut addresses, mut are_placed) = (Vec::new(), true);
        addresses.extend(self.homes.iter().map(|home| {
            let base = state.address_of(home.section());
            are_placed &= base.is_some();
            base.unwrap_or(0).wrapping_add(home.offset())
        }));
        are_placed.then_some(addresses)
    }

    pub fn copy(&self, out: &mut [u8]) {
        for [from, to, length] in self.stored.runs.iter().map(|run| run.map(|number| number as usize)) {
            out[to..][..length].copy_from_slice(&self.data[from..][..length]);
        }
    }
}
