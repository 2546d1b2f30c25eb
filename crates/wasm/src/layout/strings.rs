//! String merging: equal strings, and a string that ends another, share their bytes.
//!
//! The result is sorted by the strings' reversed bytes, as wasm-ld's is, so literals get the same addresses.

use std::cmp::Ordering;

use rayon::prelude::*;
use tsugi_base::{Id, IdVec};

use crate::names::{NameId, Names};
use crate::object::Chunk;

#[derive(Default)]
pub struct Strings<'a> {
    /// The strings that hold the others, in output order, with their terminators.
    pub kept: Vec<&'a [u8]>,
    pub size: u64,
    /// For each input, where each of its strings starts there and in the output.
    inputs: Vec<Vec<(u32, u32)>>,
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
        let names = Names::new();
        let split = |input: &&'a [u8]| {
            let mut pieces = Vec::with_capacity(memchr::memchr_iter(0, input).count());
            let (mut intern, mut start) = (names.interner(pieces.capacity()), 0);
            for end in memchr::memchr_iter(0, input) {
                pieces.push((start as u32, intern(&input[start..=end]).index() as u32));
                start = end + 1;
            }
            pieces
        };
        let mut inputs: Vec<_> = inputs.par_iter().map(split).collect();

        let mut offsets = IdVec::filled(0, names.limit());
        let mut sorted: Vec<_> = names.into_distinct().map(|(string, id)| (sort_key(string), string, id)).collect();
        sorted.par_sort_unstable_by(|one, other| other.0.cmp(&one.0).then_with(|| compare_reversed(other.1, one.1)));
        let ends_previous = |index: usize| index > 0 && sorted[index - 1].1.ends_with(sorted[index].1);
        let is_tail: Vec<bool> = (0..sorted.len()).into_par_iter().with_min_len(1024).map(ends_previous).collect();
        let (mut kept, mut size) = (Vec::new(), 0);
        for ((_, string, id), is_tail) in sorted.into_iter().zip(is_tail) {
            if !is_tail {
                kept.push(string);
                size += string.len() as u64;
            }
            offsets[id] = (size - string.len() as u64) as u32;
        }
        let place = |(_, id): &mut (u32, u32)| *id = offsets[NameId::new(*id as usize)];
        inputs.par_iter_mut().for_each(|pieces| pieces.iter_mut().for_each(place));
        Self { kept, size, inputs }
    }

    /// Where a byte of an input went.
    pub fn offset_of(&self, input: u32, offset: u32) -> u64 {
        let pieces = &self.inputs[input as usize];
        let (start, output) = pieces[pieces.partition_point(|&(start, _)| start <= offset) - 1];
        u64::from(output) + u64::from(offset - start)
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
        let inputs: [&[u8]; 4] = [b"file\0\0range\0", long, &long[2..], b"range\0profile\0"];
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
