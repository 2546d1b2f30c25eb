//! Arrays that several threads fill, each its own share.

use rayon::prelude::*;

/// Fills on all threads, which shares out the page faults, and leaves room for a few more values.
pub fn filled<T: Clone + Send>(value: T, count: usize) -> Vec<T> {
    let mut values = Vec::with_capacity(count + 256);
    values.par_extend(rayon::iter::repeat_n(value, count).with_min_len(1 << 14));
    values
}

/// Consecutive slices of these lengths.
pub fn shares_of<T>(mut values: &mut [T], lengths: impl Iterator<Item = usize>) -> Vec<&mut [T]> {
    lengths.map(|length| values.split_off_mut(..length).unwrap_or_default()).collect()
}
