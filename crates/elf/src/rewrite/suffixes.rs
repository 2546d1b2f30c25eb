//! Lets a string that ends another one share its bytes.

use rayon::prelude::*;

/// `holders` has, for each string, the one whose bytes it uses. `alignments` holds logarithms.
pub fn share<'s>(holders: &mut [u32], string: impl Fn(usize) -> &'s [u8] + Sync, alignments: &[u8], entry_size: usize) {
    let distinct: Vec<usize> = (0..holders.len()).filter(|&index| holders[index] as usize == index).collect();
    let Some(&first) = distinct.first() else { return };
    // Only strings whose lengths agree modulo their alignment can share, so those are sorted together.
    let is_uniform =
        distinct.iter().all(|&index| alignments[index] == alignments[first]) && 1 << alignments[first] > entry_size;
    let length_mask = if is_uniform { (1 << alignments[first]) - 1 } else { 0 };
    // Sorted by their reversed bytes, strings stand right before the ones that they end. The last eight mostly decide.
    let keyed = |&index: &usize| {
        let bytes = string(index);
        let tail = bytes.iter().rev().zip((0..8).rev()).fold(0, |tail, (&byte, at)| tail | u64::from(byte) << (8 * at));
        (((bytes.len() - entry_size) & length_mask, tail), bytes, index)
    };
    let mut sorted: Vec<_> = distinct.par_iter().with_min_len(1024).map(keyed).collect();
    sorted.par_sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| a.1.iter().rev().cmp(b.1.iter().rev())));
    let mut hosts: Vec<u32> = (0..holders.len() as u32).collect();
    sorted.into_iter().map(|(_, bytes, index)| (bytes, index)).rev().reduce(|host, guest| {
        let fits = host.0.ends_with(guest.0)
            && alignments[host.1] >= alignments[guest.1]
            && (host.0.len() - guest.0.len()).is_multiple_of(1 << alignments[guest.1]);
        let holder = if fits { host } else { guest };
        hosts[guest.1] = holder.1 as u32;
        holder
    });
    holders.iter_mut().for_each(|holder| *holder = hosts[*holder as usize]);
}
