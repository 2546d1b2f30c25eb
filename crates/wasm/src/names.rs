//! Names of symbols and COMDAT groups, and strings to merge, become integers, on all threads at once.
//!
//! Which integer a name gets depends on timing, so no output may follow their order.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use rayon::prelude::*;
use tsugi_base::{Id, define_id};

define_id!(pub NameId);

const MAX_SHARDS: usize = 256;

struct Entry<'a> {
    name: &'a [u8],
    /// Growing the table need not read the name again.
    hash: u32,
    id: NameId,
}

/// A cache line of its own keeps threads from slowing each other.
#[derive(Default)]
#[repr(align(64))]
struct Shard<'a>(Mutex<HashTable<Entry<'a>>>);

pub struct Names<'a> {
    shards: Vec<Shard<'a>>,
    hasher: RandomState,
    reserved: AtomicUsize,
}

impl<'a> Names<'a> {
    /// A table for the names in so much input. A small one is quicker to make.
    pub fn for_input(bytes: usize) -> Self {
        let shard_count = (bytes >> 14).next_power_of_two().min(MAX_SHARDS);
        let shards = std::iter::repeat_with(Shard::default).take(shard_count).collect();
        Self { shards, hasher: RandomState::default(), reserved: AtomicUsize::new(0) }
    }

    /// A function that interns up to `count` names. New ones get neighbouring ids, so one file's stay close in memory.
    pub fn interner(&self, count: usize) -> impl FnMut(&'a [u8]) -> NameId {
        let mut next = self.reserved.fetch_add(count, Ordering::Relaxed);
        move |name| {
            let hash = self.hasher.hash_one(name);
            let mut table =
                self.shards[hash as usize & (self.shards.len() - 1)].0.lock().unwrap_or_else(PoisonError::into_inner);
            let hash = (hash >> 32) as u32;
            let entry =
                table.entry(widen(hash), |entry| entry.hash == hash && entry.name == name, |entry| widen(entry.hash));
            let new = || {
                next += 1;
                Entry { name, hash, id: NameId::new(next - 1) }
            };
            entry.or_insert_with(new).get().id
        }
    }

    pub fn intern(&self, name: &'a str) -> NameId {
        self.interner(1)(name.as_bytes())
    }

    /// Each distinct name, in no particular order.
    pub fn into_distinct(self) -> impl ParallelIterator<Item = (&'a [u8], NameId)> {
        let tables =
            self.shards.into_par_iter().map(|shard| shard.0.into_inner().unwrap_or_else(PoisonError::into_inner));
        tables.flatten_iter().map(|entry| (entry.name, entry.id))
    }

    /// Every id so far is below this.
    pub fn limit(&self) -> usize {
        self.reserved.load(Ordering::Relaxed)
    }
}

/// The table takes its bucket from the low bits and its tag from the high ones.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
