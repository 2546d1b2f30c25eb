//! Finds the equal ones among many byte strings, on all threads and without locks.
//!
//! Each slot of one open-addressed table ends up holding the lowest index of its string, whichever thread came first,
//! so the result does not depend on scheduling.

use std::hash::{BuildHasher, Hasher};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::fast::FixedState;
use rayon::prelude::*;

/// Strings are hashed in batches before any is inserted, so that the batch's cache misses overlap.
const BATCH: usize = 32;
const INDEX_MASK: u64 = u32::MAX as u64;

pub struct Interner<'a> {
    strings: Vec<&'a [u8]>,
    /// The high half of a hash above an index plus one. Zero is an empty slot.
    slots: Vec<AtomicU64>,
}

fn hash(string: &[u8]) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    hasher.write(string);
    hasher.finish()
}

impl<'a> Interner<'a> {
    /// Also returns, for each string, the index of the first one equal to it. There must be fewer than 2^31.
    pub fn new(strings: Vec<&'a [u8]>) -> (Self, Vec<u32>) {
        let capacity = (strings.len() + strings.len() / 2 + 1).next_power_of_two();
        let slots = (0..capacity).into_par_iter().with_min_len(1 << 16).map(|_| AtomicU64::new(0)).collect();
        let interner = Self { strings, slots };
        let mut firsts = vec![0u32; interner.strings.len()];
        firsts.par_chunks_mut(BATCH).with_min_len(32).enumerate().for_each(|(batch, slots)| {
            let mut hashes = [0; BATCH];
            for (hashed, string) in hashes.iter_mut().zip(&interner.strings[batch * BATCH..]) {
                *hashed = hash(string);
            }
            let touched =
                hashes.iter().fold(0, |sum, &hashed| sum | interner.slots[interner.home(hashed)].load(Relaxed));
            std::hint::black_box(touched);
            for (offset, slot) in slots.iter_mut().enumerate() {
                *slot = interner.insert(batch * BATCH + offset, hashes[offset]) as u32;
            }
        });
        firsts
            .par_iter_mut()
            .with_min_len(1 << 13)
            .for_each(|first| *first = interner.slots[*first as usize].load(Relaxed) as u32 - 1);
        (interner, firsts)
    }

    fn home(&self, hash: u64) -> usize {
        hash as usize & (self.slots.len() - 1)
    }

    fn holds(&self, entry: u64, hash: u64, string: &[u8]) -> bool {
        (entry ^ hash) & !INDEX_MASK == 0 && self.strings[(entry & INDEX_MASK) as usize - 1] == string
    }

    /// Returns the string's slot.
    fn insert(&self, index: usize, hash: u64) -> usize {
        let own = hash & !INDEX_MASK | (index as u64 + 1);
        let mut slot = self.home(hash);
        loop {
            let mut entry = self.slots[slot].load(Relaxed);
            if entry == 0 {
                let Err(winner) = self.slots[slot].compare_exchange(0, own, Relaxed, Relaxed) else { return slot };
                entry = winner;
            }
            if self.holds(entry, hash, self.strings[index]) {
                if own < entry {
                    self.slots[slot].fetch_min(own, Relaxed);
                }
                return slot;
            }
            slot = self.home(slot as u64 + 1);
        }
    }

    /// The index of the first string equal to this one.
    pub fn find(&self, string: &[u8]) -> Option<u32> {
        let hash = hash(string);
        let mut slot = self.home(hash);
        loop {
            match self.slots[slot].load(Relaxed) {
                0 => return None,
                entry if self.holds(entry, hash, string) => return Some(entry as u32 - 1),
                _ => slot = self.home(slot as u64 + 1),
            }
        }
    }

    pub fn strings(&self) -> &[&'a [u8]] {
        &self.strings
    }
}

#[cfg(test)]
mod tests {
    use super::Interner;

    #[test]
    fn the_first_occurrence_wins() {
        let texts: Vec<String> = (0..50_000).map(|index| format!("name{}", index % 777)).collect();
        let (interner, firsts) = Interner::new(texts.iter().map(String::as_bytes).collect());
        assert!(firsts.iter().enumerate().all(|(index, &first)| first as usize == index % 777));
        assert_eq!((interner.find(b"name5"), interner.find(b"name777")), (Some(5), None));
    }
}
