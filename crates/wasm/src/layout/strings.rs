//! String merging: equal strings, and a string that ends another, share their bytes.
//!
//! The result is sorted by the strings' reversed bytes, as wasm-ld's is, so literals get the same addresses.

use std::cmp::Ordering;

use rayon::prelude::*;
use tsugi_base::pool::{Distinct, Kind, Pooled, Starts, pool};
use tsugi_base::shares::joined;

use crate::object::Chunk;

#[derive(Default)]
pub struct Strings<'a> {
    /// The strings that hold the others, in output order, with their terminators.
    pub kept: Vec<&'a [u8]>,
    pub size: u64,
    inputs: Vec<Input>,
}

struct Input {
    starts: Starts,
    last_offset: u32,
    /// For each string, what to add to an offset in it.
    shifts: Vec<u32>,
}

pub fn can_merge(chunk: &Chunk<'_>) -> bool {
    chunk.bytes.last() == Some(&0) && chunk.relocations.0.is_empty()
}

impl<'a> Strings<'a> {
    /// Each input must pass [`can_merge`].
    pub fn merge(inputs: &[&'a [u8]]) -> Self {
        if inputs.is_empty() {
            return Self::default();
        }
        let (pooled, offsets) = pool(inputs, Kind::TEXT);
        let keyed = |(pooled, &input): (&Pooled, &&'a [u8])| -> Vec<_> {
            let entry = |piece: &Distinct| (sort_key(piece.bytes(input)), piece.bytes(input), piece.slot);
            pooled.distinct.iter().map(entry).collect()
        };
        let mut sorted = joined(&pooled.par_iter().zip(inputs).map(keyed).collect::<Vec<_>>());
        sorted.par_sort_unstable_by(|one, other| other.0.cmp(&one.0).then_with(|| compare_reversed(other.1, one.1)));
        let ends_previous = |index: usize| {
            let (Some((host_key, host, _)), (key, string, _)) = (sorted.get(index.wrapping_sub(1)), sorted[index])
            else {
                return false;
            };
            // The keys settle most pairs, without a look at the strings.
            (string.len() <= 8 || host_key[0] == key[0]) && host.ends_with(string)
        };
        let is_tail: Vec<bool> = (0..sorted.len()).into_par_iter().with_min_len(1024).map(ends_previous).collect();
        let (mut kept, mut size) = (Vec::with_capacity(sorted.len()), 0);
        for ((_, string, slot), is_tail) in sorted.into_iter().zip(is_tail) {
            if !is_tail {
                kept.push(string);
                size += string.len() as u64;
            }
            offsets.set(slot, size - string.len() as u64);
        }
        let inputs = pooled.into_par_iter().zip(inputs).map(|(Pooled { starts, slots: mut shifts, .. }, input)| {
            shifts.iter_mut().for_each(|slot| *slot = offsets.get(*slot) as u32);
            shifts.iter_mut().zip(starts.iter()).for_each(|(shift, start)| *shift = shift.wrapping_sub(start as u32));
            Input { starts, last_offset: input.len() as u32 - 1, shifts }
        });
        Self { kept, size, inputs: inputs.collect() }
    }

    /// Where a byte of an input went. An offset past the end counts from the last string.
    #[inline]
    pub fn offset_of(&self, input: u32, offset: u32) -> u64 {
        let Input { starts, last_offset, shifts } = &self.inputs[input as usize];
        offset.wrapping_add(shifts[starts.piece_at(offset.min(*last_offset)).0]).into()
    }
}

/// The last sixteen bytes before the terminator, the last the most significant. Most comparisons end with it.
fn sort_key(string: &[u8]) -> [u64; 2] {
    let tail = &string[string.len().saturating_sub(17)..string.len() - 1];
    let mut key = [0; 16];
    key[16 - tail.len()..].copy_from_slice(tail);
    let key = u128::from_le_bytes(key);
    [(key >> 64) as u64, key as u64]
}

fn compare_reversed(mut one: &[u8], mut other: &[u8]) -> Ordering {
    while let (Some((one_rest, one_end)), Some((other_rest, other_end))) =
        (one.split_last_chunk::<8>(), other.split_last_chunk())
        && one_end == other_end
    {
        (one, other) = (one_rest, other_rest);
    }
    one.iter().rev().cmp(other.iter().rev())
}

#[cfg(test)]
mod tests {
    use super::Strings;

    #[test]
    fn tails_share_and_every_byte_is_found_again() {
        let long = b"a rather long string that ends in file\0";
        let inputs: [&[u8]; 4] = [b"file\0\0range\0", &long.repeat(5), &long[2..], b"range\0profile\0"];
        let strings = Strings::merge(&inputs);
        let merged = strings.kept.concat();
        assert_eq!(merged, [&b"profile\0"[..], long, b"range\0"].concat());
        for (number, input) in inputs.iter().enumerate() {
            for offset in 0..input.len() {
                let string = input[offset..].split_inclusive(|&byte| byte == 0).next().unwrap();
                assert!(merged[strings.offset_of(number as u32, offset as u32) as usize..].starts_with(string));
            }
        }
    }
}
