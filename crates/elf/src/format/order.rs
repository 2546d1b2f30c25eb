//! Byte order.
//!
//! The linker's own tables, and the code that applies relocations, are little-endian. A big-endian file's tables are
//! turned round once as it is loaded, and a section's fields before and after it is relocated.

use super::fields::{Applied, load, store};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ByteOrder {
    Little,
    Big,
}

impl ByteOrder {
    pub fn big_if(is_big: bool) -> Self {
        if is_big { Self::Big } else { Self::Little }
    }

    #[inline(always)]
    pub fn is_big(self) -> bool {
        self == Self::Big
    }

    pub fn endianness(self) -> object::Endianness {
        if self.is_big() { object::Endianness::Big } else { object::Endianness::Little }
    }

    #[inline(always)]
    pub fn u16(self, value: u16) -> [u8; 2] {
        if self.is_big() { value.to_be_bytes() } else { value.to_le_bytes() }
    }

    #[inline(always)]
    pub fn u32(self, value: u32) -> [u8; 4] {
        if self.is_big() { value.to_be_bytes() } else { value.to_le_bytes() }
    }

    #[inline(always)]
    pub fn u64(self, value: u64) -> [u8; 8] {
        if self.is_big() { value.to_be_bytes() } else { value.to_le_bytes() }
    }

    pub fn words(self, words: &[u32]) -> Vec<u8> {
        words.iter().flat_map(|&word| self.u32(word)).collect()
    }

    /// The number that up to eight bytes hold.
    pub fn number(self, field: &[u8]) -> u64 {
        let add = |value: u64, &byte: &u8| value << 8 | u64::from(byte);
        if self.is_big() { field.iter().fold(0, add) } else { field.iter().rfold(0, add) }
    }

    #[inline(always)]
    pub fn load(self, bytes: &[u8], at: usize, size: usize) -> Applied<u64> {
        load(bytes, at, size).map(|value| self.turn(value, size))
    }

    #[inline(always)]
    pub fn store(self, out: &mut [u8], at: usize, value: u64, size: usize) -> Applied {
        store(out, at, self.turn(value, size), size)
    }

    #[inline(always)]
    fn turn(self, value: u64, size: usize) -> u64 {
        if self.is_big() { value.swap_bytes().unbounded_shr(64 - 8 * size as u32) } else { value }
    }
}

/// Reverses the bytes of each of these consecutive fields, as far as they are there.
pub fn swap_fields(mut bytes: &mut [u8], sizes: &[u8]) {
    for &size in sizes {
        let Some(field) = bytes.split_off_mut(..size.into()) else { return };
        field.reverse();
    }
}

/// The same for a table of records.
pub fn swap_records(bytes: &mut [u8], sizes: &[u8]) {
    let size = sizes.iter().copied().map(usize::from).sum();
    bytes.chunks_exact_mut(size).for_each(|record| swap_fields(record, sizes));
}
