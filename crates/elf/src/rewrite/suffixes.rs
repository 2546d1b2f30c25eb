//! Lets a string that ends another one share its bytes.

use rayon::prelude::*;

/// A string with its terminator. No two are equal.
#[derive(Clone, Copy)]
pub struct Candidate<'s> {
    pub bytes: &'s [u8],
    pub alignment_log2: u8,
}

/// For each string, the index of the one whose last bytes it uses, which may be its own.
pub fn hosts(strings: &[Candidate<'_>], entry_size: usize) -> Vec<u32> {
    let Some(first) = strings.first().map(|string| string.alignment_log2) else { return Vec::new() };
    // Only strings whose lengths agree modulo their alignment can share, so those are sorted together.
    let is_uniform = 1 << first > entry_size && strings.iter().all(|string| string.alignment_log2 == first);
    let length_mask = if is_uniform { (1 << first) - 1 } else { 0 };
    // Sorted by their reversed bytes, strings stand right before the ones that they end. The last few mostly decide.
    let keyed = |(index, &Candidate { bytes, .. }): (usize, &Candidate<'_>)| {
        let text = &bytes[..bytes.len() - entry_size];
        let mut key = [0; 16];
        let tail = &text[text.len().saturating_sub(10)..];
        key[14 - tail.len()..14].copy_from_slice(tail);
        key[14..].copy_from_slice(&((text.len() & length_mask) as u16).to_le_bytes());
        u128::from_le_bytes(key) | index as u128
    };
    let mut sorted: Vec<u128> = strings.par_iter().enumerate().with_min_len(1024).map(keyed).collect();
    let reversed = |key: u128| strings[key as u32 as usize].bytes.iter().rev();
    sorted.par_sort_unstable_by(|&a, &b| (a >> 32).cmp(&(b >> 32)).then_with(|| reversed(a).cmp(reversed(b))));
    let mut hosts = vec![0; strings.len()];
    let mut holder = None;
    for index in sorted.into_iter().rev().map(|key| key as u32) {
        let guest = strings[index as usize];
        let fits = |&host: &u32| {
            let host = strings[host as usize];
            host.bytes.ends_with(guest.bytes)
                && host.alignment_log2 >= guest.alignment_log2
                && (host.bytes.len() - guest.bytes.len()).is_multiple_of(1 << guest.alignment_log2)
        };
        holder = holder.filter(fits);
        hosts[index as usize] = *holder.get_or_insert(index);
    }
    hosts
}
