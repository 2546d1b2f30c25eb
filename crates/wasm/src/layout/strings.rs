//! String merging: equal strings, and a string that ends another, share their bytes.
//!
//! The result is sorted by the strings' reversed bytes, as wasm-ld's is, so literals get the same addresses.

use std::cmp::Ordering;

use rayon::prelude::*;
use tsugi_base::intern::Interner;

use crate::names::split_like;
use crate::object::Chunk;

#[derive(Default)]
pub struct Strings<'a> {
    /// The strings that hold the others, in output order, with their terminators.
    pub kept: Vec<&'a [u8]>,
    pub size: u64,
    inputs: Vec<Input>,
}

/// Finds the string at any offset without a search, which matters with millions of relocations.
struct Input {
    /// For each 64 bytes: a bit for each terminator, and how many terminators come before.
    blocks: Vec<(u64, u32)>,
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
        let (pieces, blocks): (Vec<_>, Vec<_>) = inputs.par_iter().map(|input| split(input)).unzip();
        let (interner, firsts) = Interner::new(pieces.concat());
        let distinct =
            (interner.strings(), &firsts).into_par_iter().enumerate().filter(|&(id, (_, &first))| id == first as usize);
        let mut sorted: Vec<_> = distinct.map(|(id, (&string, _))| (sort_key(string), string, id)).collect();
        let mut offsets = vec![0u32; firsts.len()];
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
        let inputs = (&pieces, split_like(&firsts, &pieces), blocks).into_par_iter().map(|(pieces, firsts, blocks)| {
            let starts = pieces.iter().scan(0, |end, piece| Some(std::mem::replace(end, *end + piece.len() as u32)));
            let shifts = starts.zip(firsts).map(|(start, &first)| offsets[first as usize].wrapping_sub(start));
            Input { blocks, shifts: shifts.collect() }
        });
        Self { kept, size, inputs: inputs.collect() }
    }

    /// Where a byte of an input went. An offset past the end counts from the last string.
    #[inline]
    pub fn offset_of(&self, input: u32, offset: u32) -> u64 {
        let Input { blocks, shifts } = &self.inputs[input as usize];
        let rank =
            |&(terminators, before): &(u64, u32)| before + (terminators & !(u64::MAX << (offset % 64))).count_ones();
        let string = blocks.get(offset as usize / 64).map_or(u32::MAX, rank);
        offset.wrapping_add(shifts[(string as usize).min(shifts.len() - 1)]).into()
    }
}

/// An input's strings, and its [`Input::blocks`].
fn split(input: &[u8]) -> (Vec<&[u8]>, Vec<(u64, u32)>) {
    let (mut pieces, mut blocks) = (Vec::new(), vec![(0u64, 0); input.len().div_ceil(64)]);
    let mut start = 0;
    for end in memchr::memchr_iter(0, input) {
        pieces.push(&input[start..=end]);
        blocks[end / 64].0 |= 1 << (end % 64);
        start = end + 1;
    }
    let mut before = 0;
    for (terminators, rank) in &mut blocks {
        (*rank, before) = (before, before + terminators.count_ones());
    }
    (pieces, blocks)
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
