//! The pool's hash table: open addressing, one word for each slot, and no locks.
//!
//! From the top, a word holds bits of the hash, how much alignment the piece lacks, its input, and its start. So the
//! piece that stands for its equals has the lowest word, whichever thread comes first. No length is needed, since no
//! piece starts with another.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use foldhash::fast::FixedState;
use rayon::prelude::*;
use tsugi_sys::prefetch;
use wide::u8x16;

use super::{Distinct, Kind};

/// Pieces are looked up in batches, so that their cache misses overlap.
const BATCH: usize = 64;

/// A piece this short is hashed and compared in one step. Branches on its length would cost more than the work.
const SHORT: usize = 32;

const ALIGNMENT_BITS: u32 = 4;

pub struct Table<'t> {
    pub inputs: &'t [&'t [u8]],
    pub kind: Kind,
    /// Zero is an empty slot.
    slots: Vec<AtomicU64>,
    /// How many slots may be taken, and how many are, or are reserved.
    room: usize,
    taken: AtomicUsize,
    start_bits: u32,
    /// Those of the input and the start together.
    place_bits: u32,
    hash_mask: u64,
}

/// A piece on its way into the table.
#[derive(Clone, Copy, Default)]
struct Piece {
    start: u32,
    length: u32,
    word: u64,
    /// Where the search for it goes on.
    slot: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    New,
    /// It has taken the slot from an equal piece.
    Displaces,
    Repeat,
}

/// A cell for each slot, which any thread may set.
pub struct Values(Vec<AtomicU64>);

/// Of the first [`SHORT`] bytes, the first `length`, and then zeros.
#[inline(always)]
fn masked(bytes: &[u8; SHORT], length: usize) -> [u64; 4] {
    static MASKS: [u8; 2 * SHORT] = {
        let mut masks = [0; 2 * SHORT];
        masks.split_at_mut(SHORT).0.copy_from_slice(&[0xff; SHORT]);
        masks
    };
    let word = |bytes: &[u8], index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
    let mask = &MASKS[SHORT - length..][..SHORT];
    [0, 1, 2, 3].map(|index| word(bytes, index) & word(mask, index))
}

/// Hashes the first `length` bytes.
#[inline(always)]
fn hash(bytes: &[u8], length: usize) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    match bytes.first_chunk() {
        _ if length > SHORT => hasher.write(&bytes[..length]),
        Some(bytes) => masked(bytes, length).into_iter().for_each(|word| hasher.write_u64(word)),
        None => return hash_near_end(bytes, length),
    }
    hasher.finish()
}

#[cold]
fn hash_near_end(bytes: &[u8], length: usize) -> u64 {
    hash(&std::array::from_fn::<u8, SHORT, _>(|index| bytes.get(index).copied().unwrap_or(0)), length)
}

/// Whether `other` starts with the first `length` bytes of `own`.
#[inline(always)]
fn starts_alike(own: &[u8], other: &[u8], length: usize) -> bool {
    match (own.first_chunk::<SHORT>(), other.first_chunk::<SHORT>()) {
        (Some(own), Some(other)) if length <= SHORT => {
            let equal = |half: usize| {
                let [own, other] = [own, other].map(|bytes| u8x16::from_array(bytes.as_chunks().0[half]));
                u64::from(own.simd_eq(other).to_bitmask())
            };
            (equal(0) | equal(1) << 16).trailing_ones() as usize >= length
        }
        _ => other.starts_with(&own[..length]),
    }
}

impl<'t> Table<'t> {
    pub fn new(inputs: &'t [&'t [u8]], kind: Kind, room: usize) -> Self {
        let bits_for = |count: usize| usize::BITS - count.leading_zeros();
        let start_bits = bits_for(inputs.iter().map(|input| input.len()).max().unwrap_or(0));
        let place_bits = start_bits + bits_for(inputs.len());
        let slots = (0..room + room / 2 + 1).into_par_iter().with_min_len(1 << 16).map(|_| AtomicU64::new(0));
        let hash_mask = u64::MAX << (place_bits + ALIGNMENT_BITS);
        Self { inputs, kind, slots: slots.collect(), room, taken: 0.into(), start_bits, place_bits, hash_mask }
    }

    pub fn room(&self) -> usize {
        self.room
    }

    pub fn taken(&self) -> usize {
        self.taken.load(Relaxed)
    }

    /// Says whether there was room for so many more pieces.
    pub fn reserve(&self, count: usize) -> bool {
        self.taken.try_update(Relaxed, Relaxed, |taken| Some(taken + count).filter(|&all| all <= self.room)).is_ok()
    }

    pub fn give_back(&self, count: usize) {
        self.taken.fetch_sub(count, Relaxed);
    }

    /// Inserts pieces of the input that has this index. Room for them must have been reserved.
    #[inline(always)]
    pub fn insert_all(
        &self,
        index: usize,
        mut pieces: impl Iterator<Item = Range<usize>>,
        mut inserted: impl FnMut(Distinct, Outcome),
    ) {
        let (input, mut batch, mut count) = (self.inputs[index], [Piece::default(); BATCH], BATCH);
        while count == BATCH {
            count = 0;
            for (piece, bytes) in batch.iter_mut().zip(&mut pieces) {
                (*piece, count) = (self.describe(index, input, bytes), count + 1);
            }
            batch[..count].iter_mut().for_each(|piece| self.approach(piece));
            for piece in &batch[..count] {
                let (slot, outcome) = self.insert(input, piece);
                inserted(Distinct { start: piece.start, length: piece.length, slot }, outcome);
            }
        }
    }

    /// The first step: hashes a piece of the input that has this index, and starts to fetch its slot.
    #[inline(always)]
    fn describe(&self, index: usize, input: &[u8], bytes: Range<usize>) -> Piece {
        let (start, length) = (bytes.start as u32, (bytes.end - bytes.start) as u32);
        let hash = hash(&input[bytes.start..], length as usize);
        let slot = ((u64::from(hash as u32) * self.slots.len() as u64) >> 32) as usize;
        prefetch(&self.slots[slot]);
        let lack = u64::from(self.kind.alignment_log2 - self.kind.alignment_log2_at(start));
        let word = (hash | 1 << 63) & self.hash_mask | lack << self.place_bits | self.place(index, start);
        Piece { start, length, word, slot }
    }

    /// The second step: passes the slots of other hashes, and starts to fetch the piece that is likely to be equal.
    #[inline(always)]
    fn approach(&self, piece: &mut Piece) {
        loop {
            let word = self.slots[piece.slot].load(Relaxed);
            if word == 0 {
                return;
            }
            if (word ^ piece.word) & self.hash_mask == 0 {
                let other = self.bytes_from(word);
                prefetch(other);
                return prefetch(other.get(piece.length as usize..).unwrap_or(other));
            }
            piece.slot = self.after(piece.slot);
        }
    }

    /// The last step. Returns the piece's slot.
    #[inline(always)]
    fn insert(&self, input: &[u8], piece: &Piece) -> (u32, Outcome) {
        let (own, length, mut slot) = (&input[piece.start as usize..], piece.length as usize, piece.slot);
        loop {
            let mut word = self.slots[slot].load(Relaxed);
            if word == 0 {
                match self.slots[slot].compare_exchange(0, piece.word, Relaxed, Relaxed) {
                    Ok(_) => return (slot as u32, Outcome::New),
                    Err(winner) => word = winner,
                }
            }
            if (word ^ piece.word) & self.hash_mask == 0 && starts_alike(own, self.bytes_from(word), length) {
                let displaces = piece.word < word && piece.word < self.slots[slot].fetch_min(piece.word, Relaxed);
                return (slot as u32, if displaces { Outcome::Displaces } else { Outcome::Repeat });
            }
            slot = self.after(slot);
        }
    }

    #[inline]
    pub fn is_held_by(&self, slot: u32, index: usize, start: u32) -> bool {
        self.slots[slot as usize].load(Relaxed) & !(u64::MAX << self.place_bits) == self.place(index, start)
    }

    pub fn into_values(self) -> Values {
        Values(self.slots)
    }

    #[inline(always)]
    fn place(&self, index: usize, start: u32) -> u64 {
        (index as u64) << self.start_bits | u64::from(start)
    }

    /// The piece that a word names, and the rest of its input.
    #[inline(always)]
    fn bytes_from(&self, word: u64) -> &'t [u8] {
        let place = word & !(u64::MAX << self.place_bits);
        &self.inputs[(place >> self.start_bits) as usize][(place & !(u64::MAX << self.start_bits)) as usize..]
    }

    #[inline(always)]
    fn after(&self, slot: usize) -> usize {
        if slot + 1 == self.slots.len() { 0 } else { slot + 1 }
    }
}

impl Values {
    #[inline]
    pub fn set(&self, slot: u32, value: u64) {
        self.0[slot as usize].store(value, Relaxed);
    }

    #[inline]
    pub fn get(&self, slot: u32) -> u64 {
        self.0[slot as usize].load(Relaxed)
    }
}
