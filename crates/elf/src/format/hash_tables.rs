//! The two hash tables through which the loader finds symbols.

use super::variant::Variant;

/// The Bloom filter's second bit comes from this far up the hash.
const BLOOM_SHIFT: u32 = 26;
const BLOOM_BITS_FOR_SYMBOL: u32 = 12;

#[derive(Clone, Copy)]
pub struct GnuShape {
    pub buckets: u32,
    pub filter_words: u32,
    pub shift: u32,
}

impl GnuShape {
    pub fn for_quick_lookup(symbols: usize, word_size: u32) -> Self {
        let filter_words = (symbols as u32 / (8 * word_size / BLOOM_BITS_FOR_SYMBOL)).next_power_of_two();
        Self { buckets: (symbols as u32 / 3) | 1, filter_words, shift: BLOOM_SHIFT }
    }

    pub fn of_lld(symbols: usize, word_size: u32) -> Self {
        let filled_words = symbols as u64 * u64::from(BLOOM_BITS_FOR_SYMBOL) / u64::from(8 * word_size);
        let filter_words = (filled_words as u32 + 1).next_power_of_two();
        Self { buckets: (symbols as u32 / 4).max(1), filter_words, shift: BLOOM_SHIFT }
    }
}

/// `entries` pairs hashes with the indexes of their symbols.
pub fn system_v(
    entries: impl Iterator<Item = (u32, u32)>,
    bucket_count: u32,
    symbol_count: u32,
    variant: Variant,
) -> Vec<u8> {
    let (mut buckets, mut chains) = (vec![0; bucket_count as usize], vec![0; symbol_count as usize]);
    for (hash, index) in entries {
        chains[index as usize] = std::mem::replace(&mut buckets[(hash % bucket_count) as usize], index);
    }
    variant.order.words(&[&[bucket_count, symbol_count], &buckets[..], &chains].concat())
}

/// `hashes` belong to the symbols from index `first` on, which are sorted by bucket.
pub fn gnu(hashes: &[u32], first: u32, variant: Variant, shape: GnuShape) -> Vec<u8> {
    let word_size = variant.word_size() as u32;
    let (GnuShape { buckets: count, filter_words, shift }, word_bits) = (shape, 8 * word_size);
    let (mut filter, mut buckets) = (vec![0u32; (filter_words * word_size / 4) as usize], vec![0; count as usize]);
    for hash in hashes {
        for bit in [hash, &(hash >> shift)].map(|bit| hash / word_bits % filter_words * word_bits + bit % word_bits) {
            filter[bit as usize / 32] |= 1 << (bit % 32);
        }
    }
    let mut chains = Vec::with_capacity(hashes.len());
    for chain in hashes.chunk_by(|a, b| a % count == b % count) {
        buckets[(chain[0] % count) as usize] = first + chains.len() as u32;
        chains.extend((1..).zip(chain).map(|(position, hash)| hash & !1 | u32::from(position == chain.len())));
    }
    if variant.is_64 && variant.order.is_big() {
        filter.chunks_exact_mut(2).for_each(<[u32]>::reverse);
    }
    variant.order.words(&[&[count, first, filter_words, shift], &filter[..], &buckets, &chains].concat())
}
