//! The order in which GNU ld visits a table of names.
//!
//! It lays out common symbols, GOT slots and secure gateways in that order, so the same image needs the same order:
//! by bucket of a hash table that starts with 4051 buckets and grows when three quarters full, and the newest first
//! within a bucket.

use std::cmp::Reverse;

use crate::resolve::{State, SymbolId, Symbols};

const FIRST_SIZE: u64 = 4051;
const LATER_SIZES: [u64; 14] =
    [4093, 8191, 16381, 32749, 65521, 131071, 262139, 524287, 1048573, 2097143, 4194301, 8388593, 16777213, 33554393];

fn hash(name: &[u8]) -> u64 {
    let mix = |hash: u64, value: u32| {
        let sum = hash.wrapping_add(value.wrapping_add(value << 17).into());
        sum ^ (sum >> 2)
    };
    mix(name.iter().fold(0, |hash, &byte| mix(hash, byte.into())), name.len() as u32)
}

/// The key by which a name sorts in a table of `count` names. `age` grows with the order of insertion.
pub fn key<Age>(name: &[u8], age: Age, count: usize) -> (u64, Reverse<Age>) {
    let mut sizes = std::iter::once(FIRST_SIZE).chain(LATER_SIZES);
    let size = sizes.find(|size| count as u64 <= size * 3 / 4).unwrap_or(LATER_SIZES[LATER_SIZES.len() - 1]);
    (hash(name) % size, Reverse(age))
}

/// Sorts things by the global symbol that each belongs to.
pub fn sort<T>(things: &mut [T], symbols: &Symbols, symbol_of: impl Fn(&T) -> SymbolId) {
    if things.len() > 1 {
        let count = symbols
            .resolutions
            .iter()
            .filter(|resolution| resolution.state != State::Unseen || resolution.is_scripted)
            .count();
        things.sort_by_cached_key(|thing| key(symbols.names.text(symbol_of(thing)), symbol_of(thing), count));
    }
}
