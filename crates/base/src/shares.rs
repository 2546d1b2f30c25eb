//! Arrays that several threads fill, each its own share.

use rayon::prelude::*;

/// Leaves room for more values. Room that is never used costs nothing, while growing copies all on one thread.
pub fn with_room<T: Send>(values: impl IndexedParallelIterator<Item = T>) -> Vec<T> {
    let mut all = Vec::with_capacity(values.len() + values.len() / 4 + 256);
    all.par_extend(values);
    all
}

/// Fills on all threads, which shares out the page faults.
pub fn filled<T: Clone + Send>(value: T, count: usize) -> Vec<T> {
    with_room(rayon::iter::repeat_n(value, count).with_min_len(1 << 14))
}

/// Copies the lists into one, on all threads.
pub fn joined<T: Copy + Send + Sync>(lists: &[impl AsRef<[T]> + Sync]) -> Vec<T> {
    let Some(&any) = lists.iter().flat_map(AsRef::as_ref).next() else { return Vec::new() };
    let lengths = lists.iter().map(|list| list.as_ref().len());
    let mut all = filled(any, lengths.clone().sum());
    shares_of(&mut all, lengths)
        .into_par_iter()
        .zip(lists)
        .for_each(|(share, list)| share.copy_from_slice(list.as_ref()));
    all
}

/// Consecutive slices of these lengths.
pub fn shares_of<T>(mut values: &mut [T], lengths: impl Iterator<Item = usize>) -> Vec<&mut [T]> {
    lengths.map(|length| values.split_off_mut(..length).unwrap_or_default()).collect()
}
