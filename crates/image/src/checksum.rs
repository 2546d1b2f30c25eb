//! Checksums over ranges of an image.

use std::ops::Range;

use sha2::Digest;

use crate::catalogue::{self, Parameters};
use crate::memory::Memory;

/// A multiple of every unit.
const CHUNK: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    Crc(&'static Parameters),
    /// Fed words, each from its highest byte down, as a peripheral with a 32-bit data register is.
    CrcOfWords(&'static Parameters),
    /// The sum of words, modulo 2^32.
    Sum32,
    Sha256,
}

impl Algorithm {
    /// zlib's.
    pub fn crc32() -> Self {
        Self::crc_named("CRC-32/ISO-HDLC").expect("it is in the catalogue")
    }

    /// Fails with names that may have been meant.
    pub fn crc_named(name: &str) -> Result<Self, Vec<String>> {
        let found = match &*catalogue::plain(name) {
            "STM32" | "CRC32STM32" => catalogue::find("CRC-32/MPEG-2").map(Self::CrcOfWords),
            _ => catalogue::find(name).map(Self::Crc),
        };
        found.ok_or_else(|| catalogue::similar(name))
    }

    /// The length of each range must be a multiple of this.
    pub fn unit(self) -> u64 {
        if matches!(self, Self::CrcOfWords(_) | Self::Sum32) { 4 } else { 1 }
    }

    /// Over the ranges one after another. A digest comes in its own order, and a number from its lowest byte up.
    pub fn compute(self, memory: &Memory<'_>, ranges: &[Range<u64>], is_big_endian: bool) -> Vec<u8> {
        let feed = |take: &mut dyn FnMut(&[u8])| {
            ranges.iter().for_each(|range| memory.for_each_chunk(range.clone(), CHUNK, |_, bytes| take(bytes)));
        };
        let read = |word| if is_big_endian { u32::from_be_bytes(word) } else { u32::from_le_bytes(word) };
        let feed_words = |take: &mut dyn FnMut(u32)| {
            feed(&mut |bytes| bytes.as_chunks().0.iter().for_each(|&word| take(read(word))));
        };
        match self {
            Self::Crc(parameters) | Self::CrcOfWords(parameters) => {
                let crc = crc::Crc::<u64>::new(parameters);
                let mut register = crc.digest();
                match self {
                    Self::Crc(_) => feed(&mut |bytes| register.update(bytes)),
                    _ => feed_words(&mut |word| register.update(&word.to_be_bytes())),
                }
                register.finalize().to_le_bytes()[..usize::from(parameters.width.div_ceil(8))].into()
            }
            Self::Sum32 => {
                let mut sum = 0u32;
                feed_words(&mut |word| sum = sum.wrapping_add(word));
                sum.to_le_bytes().into()
            }
            Self::Sha256 => {
                let mut hash = sha2::Sha256::new();
                feed(&mut |bytes| hash.update(bytes));
                hash.finalize().to_vec()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Fill;

    fn number(bytes: Vec<u8>) -> u64 {
        bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte))
    }

    #[test]
    fn every_crc_gives_its_check_value_across_blocks_gaps_and_ranges() {
        let gap = Fill { range: 3..4, byte: b'4' };
        let memory = Memory::new([(0, &b"123"[..]), (4, b"56x"), (100, b"789")], &[gap], &[]).unwrap();
        for (name, parameters) in catalogue::CATALOGUE {
            let value = Algorithm::crc_named(name).unwrap().compute(&memory, &[0..6, 100..103], false);
            assert_eq!(number(value), parameters.check, "{name}");
        }
    }

    #[test]
    fn words_are_in_the_order_of_the_target() {
        let memory = Memory::new([(2, &[0x78, 0x56, 0x34, 0x12, 0, 0, 0, 0xf0][..])], &[], &[]).unwrap();
        assert_eq!(number(Algorithm::crc_named("stm32").unwrap().compute(&memory, &[2..6, 6..6], false)), 0xdf8a_8a2b);
        assert_eq!(number(Algorithm::Sum32.compute(&memory, &[2..6, 6..10], false)), 0x0234_5678);
        assert_eq!(number(Algorithm::Sum32.compute(&memory, &[2..6, 6..10], true)), 0x7856_3502);
    }
}
