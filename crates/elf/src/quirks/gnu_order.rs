//! The order in which GNU ld visits a table of names.
//!
//! It lays out common symbols, GOT slots and secure gateways in that order, so the same image needs the same order:
//! by bucket of a hash table that starts with 4051 buckets and grows when three quarters full, and the newest first
//! within a bucket.

use std::cmp::Reverse;

use crate::inputs::{Entry, Inputs, State, SymbolId, SymbolKey, Symbols};

const FIRST_SIZE: u64 = 4051;
/// The sizes that a table grows to, and that `--hash-size` is rounded up to.
const PRIMES: [u64; 21] = [
    31, 61, 127, 251, 509, 1021, 2039, 4093, 8191, 16381, 32749, 65521, 131071, 262139, 524287, 1048573, 2097143,
    4194301, 8388593, 16777213, 33554393,
];

fn hash(name: &[u8]) -> u64 {
    let mix = |hash: u64, value: u32| {
        let sum = hash.wrapping_add(value.wrapping_add(value << 17).into());
        sum ^ (sum >> 2)
    };
    mix(name.iter().fold(0, |hash, &byte| mix(hash, byte.into())), name.len() as u32)
}

/// How many buckets a table has once it holds `count` names.
pub fn buckets(count: usize, hash_size: Option<u64>) -> u64 {
    let first = hash_size.filter(|&size| size != 0);
    let sizes = first.is_none().then_some(FIRST_SIZE).into_iter();
    let mut sizes = sizes.chain(PRIMES.into_iter().filter(|&size| size >= first.unwrap_or(FIRST_SIZE)));
    sizes.find(|size| count as u64 <= size * 3 / 4).unwrap_or(PRIMES[PRIMES.len() - 1])
}

/// The key by which a name sorts in a table. `age` grows with the order of insertion.
pub fn key<Age>(name: &[u8], age: Age, buckets: u64) -> (u64, Reverse<Age>) {
    (hash(name) % buckets, Reverse(age))
}

/// Sorts things by the global symbol that each belongs to.
pub fn sort<T>(things: &mut [T], symbols: &Symbols, symbol_of: impl Fn(&T) -> SymbolId) {
    if things.len() > 1 {
        let count = symbols
            .resolutions
            .iter()
            .filter(|resolution| resolution.state != State::Unseen || resolution.is_scripted)
            .count();
        let buckets = buckets(count, symbols.hash_size);
        things.sort_by_cached_key(|thing| key(symbols.names.text(symbol_of(thing)), symbol_of(thing), buckets));
    }
}

/// Local symbols by file and index, then the module, then global symbols.
pub fn got_slots(mut slots: Vec<Entry>, inputs: &Inputs) -> Vec<Entry> {
    slots.sort_by_key(|&(key, slot)| {
        (key.map_or(1, |key| if matches!(key, SymbolKey::Local(..)) { 0 } else { 2 }), key, slot)
    });
    let mut globals: Vec<_> = slots
        .iter()
        .filter_map(|&(key, slot)| if let Some(SymbolKey::Global(id)) = key { Some((id, slot)) } else { None })
        .collect();
    sort(&mut globals, &inputs.symbols, |&(id, _)| id);
    slots.truncate(slots.len() - globals.len());
    slots.extend(globals.into_iter().map(|(id, slot)| (Some(SymbolKey::Global(id)), slot)));
    slots
}
