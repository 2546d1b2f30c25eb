//! The two hash tables through which the loader finds symbols.

/// The Bloom filter's second bit comes from this far up the hash.
const BLOOM_SHIFT: u32 = 26;
const BLOOM_BITS_FOR_SYMBOL: u32 = 12;

pub fn bucket_count(symbols: usize) -> u32 {
    (symbols as u32 / 3) | 1
}

pub fn bytes_of(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// `hashes` belong to the symbols from index 1 on.
pub fn system_v(hashes: &[u32]) -> Vec<u8> {
    let count = hashes.len() as u32 + 1;
    let (mut buckets, mut chains) = (vec![0; count as usize], vec![0]);
    for (index, hash) in (1..).zip(hashes) {
        chains.push(std::mem::replace(&mut buckets[(hash % count) as usize], index));
    }
    bytes_of(&[&[count, count], &buckets[..], &chains].concat())
}

/// `hashes` belong to the symbols from index `first` on, which are sorted by bucket.
pub fn gnu(hashes: &[u32], first: u32, word_size: u32) -> Vec<u8> {
    let (count, word_bits) = (bucket_count(hashes.len()), 8 * word_size);
    let filter_words = (hashes.len() as u32 / (word_bits / BLOOM_BITS_FOR_SYMBOL)).next_power_of_two();
    let (mut filter, mut buckets) = (vec![0u32; (filter_words * word_size / 4) as usize], vec![0; count as usize]);
    for hash in hashes {
        for bit in
            [hash, &(hash >> BLOOM_SHIFT)].map(|bit| hash / word_bits % filter_words * word_bits + bit % word_bits)
        {
            filter[bit as usize / 32] |= 1 << (bit % 32);
        }
    }
    let mut chains = Vec::with_capacity(hashes.len());
    for chain in hashes.chunk_by(|a, b| a % count == b % count) {
        buckets[(chain[0] % count) as usize] = first + chains.len() as u32;
        chains.extend((1..).zip(chain).map(|(position, hash)| hash & !1 | u32::from(position == chain.len())));
    }
    bytes_of(&[&[count, first, filter_words, BLOOM_SHIFT], &filter[..], &buckets, &chains].concat())
}
