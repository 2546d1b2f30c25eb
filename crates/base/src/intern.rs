//! Finds the equal ones among many byte strings, on all threads and without locks.
//!
//! Each slot of one open-addressed table ends up holding the lowest index of its string, whichever thread came first,
//! so the result does not depend on scheduling.

use std::hash::{BuildHasher, Hasher};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::fast::FixedState;
use rayon::prelude::*;
use tsugi_sys::prefetch;

/// Strings are hashed in batches before any is looked up, so that the batch's cache misses overlap.
const BATCH: usize = 32;

/// There must be fewer than 2^31 strings.
struct Table {
    /// A hash above an index plus one. Zero is an empty slot.
    slots: Vec<AtomicU64>,
}

#[inline]
pub fn hash(string: &[u8]) -> u32 {
    let mut hasher = FixedState::default().build_hasher();
    hasher.write(string);
    hasher.finish() as u32
}

impl Table {
    fn for_strings(count: usize) -> Self {
        let slots = (0..count + count / 2 + 1).into_par_iter().with_min_len(1 << 16).map(|_| AtomicU64::new(0));
        Self { slots: slots.collect() }
    }

    #[inline]
    fn home(&self, hash: u32) -> usize {
        ((u64::from(hash) * self.slots.len() as u64) >> 32) as usize
    }

    #[inline]
    fn after(&self, slot: usize) -> usize {
        if slot + 1 == self.slots.len() { 0 } else { slot + 1 }
    }

    #[inline]
    fn prefetch(&self, hash: u32) {
        prefetch(&self.slots[self.home(hash)]);
    }

    /// Returns the string's slot. `equals` compares the string with the one of a given index.
    #[inline]
    fn insert(&self, index: usize, hash: u32, equals: impl Fn(usize) -> bool) -> u32 {
        let own = u64::from(hash) << 32 | (index as u64 + 1);
        let mut slot = self.home(hash);
        loop {
            let mut entry = self.slots[slot].load(Relaxed);
            if entry == 0 {
                let Err(winner) = self.slots[slot].compare_exchange(0, own, Relaxed, Relaxed) else {
                    return slot as u32;
                };
                entry = winner;
            }
            if (entry >> 32) as u32 == hash && equals(entry as u32 as usize - 1) {
                if own < entry {
                    self.slots[slot].fetch_min(own, Relaxed);
                }
                return slot as u32;
            }
            slot = self.after(slot);
        }
    }

    /// Once all strings are in, turns each slot into the index of the first string that went there.
    fn settle(&self, slots: &mut [u32]) {
        let first = |slot: u32| self.slots[slot as usize].load(Relaxed) as u32 - 1;
        slots.par_iter_mut().with_min_len(1 << 13).for_each(|slot| *slot = first(*slot));
    }

    #[inline]
    fn find(&self, hash: u32, equals: impl Fn(usize) -> bool) -> Option<u32> {
        let mut slot = self.home(hash);
        loop {
            match self.slots[slot].load(Relaxed) {
                0 => return None,
                entry if (entry >> 32) as u32 == hash && equals(entry as u32 as usize - 1) => {
                    return Some(entry as u32 - 1);
                }
                _ => slot = self.after(slot),
            }
        }
    }
}

pub struct Interner<'a> {
    strings: Vec<&'a [u8]>,
    table: Table,
}

impl<'a> Interner<'a> {
    /// Also returns, for each string, the index of the first one equal to it.
    pub fn new(strings: Vec<&'a [u8]>) -> (Self, Vec<u32>) {
        let table = Table::for_strings(strings.len());
        let mut firsts = vec![0u32; strings.len()];
        firsts.par_chunks_mut(BATCH).with_min_len(32).enumerate().for_each(|(batch, slots)| {
            let own = &strings[batch * BATCH..];
            for (hashed, string) in slots.iter_mut().zip(own) {
                *hashed = hash(string);
                table.prefetch(*hashed);
            }
            for ((slot, &string), index) in slots.iter_mut().zip(own).zip(batch * BATCH..) {
                *slot = table.insert(index, *slot, |other| strings[other] == string);
            }
        });
        table.settle(&mut firsts);
        (Self { strings, table }, firsts)
    }

    /// The index of the first string equal to this one.
    pub fn find(&self, string: &[u8]) -> Option<u32> {
        self.table.find(hash(string), |other| self.strings[other] == string)
    }

    /// Finds each string, and hands the result to `found` with the string's tag. Faster than one by one.
    pub fn find_all<'s, Tag: Copy + Default>(
        &self,
        mut strings: impl Iterator<Item = (Tag, &'s [u8])>,
        mut found: impl FnMut(Tag, Option<u32>),
    ) {
        let mut batch = [(Tag::default(), &[][..], 0, None); BATCH];
        loop {
            let mut count = 0;
            for (entry, (tag, string)) in batch.iter_mut().zip(&mut strings) {
                (*entry, count) = ((tag, string, hash(string), None), count + 1);
                self.table.prefetch(entry.2);
            }
            // Each step fetches what the next one reads. An equal hash nearly always means an equal string.
            for (_, _, hash, likely) in &mut batch[..count] {
                *likely = self.table.find(*hash, |_| true);
                likely.inspect(|&likely| prefetch(&self.strings[likely as usize]));
            }
            batch[..count]
                .iter()
                .filter_map(|entry| entry.3)
                .for_each(|likely| prefetch(self.strings[likely as usize]));
            for &(tag, string, _, likely) in &batch[..count] {
                let is_equal = likely.is_none_or(|likely| self.strings[likely as usize] == string);
                found(tag, if is_equal { likely } else { self.find(string) });
            }
            if count < BATCH {
                return;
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

    #[test]
    fn strings_with_equal_hashes_stay_apart() {
        // Among this many, some hundred pairs share their 32 bits.
        let texts: Vec<String> = (0..1_000_000).map(|index| format!("name{index}")).collect();
        let (interner, firsts) = Interner::new(texts[..500_000].iter().map(String::as_bytes).collect());
        assert!(firsts.into_iter().eq(0..500_000));
        let mut count = 0;
        interner.find_all((0..).zip(texts.iter().map(String::as_bytes)), |index: u32, found| {
            assert_eq!(found, Some(index).filter(|&index| index < 500_000));
            count += 1;
        });
        assert_eq!(count, texts.len());
    }
}
