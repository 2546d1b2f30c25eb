//! LEB128: a number in groups of seven bits, lowest first, with the top bit set in every byte but the last.
//!
//! A linker patches such numbers in place, so it needs forms longer than the shortest, which the formats' libraries
//! do not write.

const MORE: u8 = 0x80;

/// How many bytes the shortest form takes.
#[inline]
pub fn unsigned_size(value: u64) -> usize {
    (u64::BITS - value.leading_zeros()).div_ceil(7).max(1) as usize
}

/// Fills `out`, with redundant bytes if the value needs fewer. The value's type says whether it is signed.
#[inline(always)]
pub fn write_padded(out: &mut [u8], value: impl Into<i128>) {
    let (value, size) = (value.into(), out.len());
    for (index, byte) in out.iter_mut().enumerate() {
        *byte = (value >> (7 * index).min(127)) as u8 & !MORE | if index + 1 < size { MORE } else { 0 };
    }
}

/// The shortest form.
pub fn unsigned_bytes(value: u64) -> Vec<u8> {
    let mut bytes = vec![0; unsigned_size(value)];
    write_padded(&mut bytes, value);
    bytes
}

/// Appends the shortest signed form.
pub fn push_signed(out: &mut Vec<u8>, value: i64) {
    let (start, bits) = (out.len(), i64::BITS + 1 - (value ^ value >> 63).leading_zeros());
    out.resize(start + bits.div_ceil(7) as usize, 0);
    write_padded(&mut out[start..], value);
}

/// How many bytes the number at the start takes; `None` if it does not end.
#[inline]
pub fn stored_size(bytes: &[u8]) -> Option<usize> {
    Some(bytes.iter().position(|byte| byte & MORE == 0)? + 1)
}

/// Takes a number off the start. Bits past the 64th are lost.
#[inline]
pub fn take_unsigned(bytes: &mut &[u8]) -> Option<u64> {
    let number = bytes.split_off(..stored_size(bytes)?)?;
    Some(number.iter().rfold(0, |value, byte| value << 7 | u64::from(byte & !MORE)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_examples_of_the_dwarf_standard() {
        assert_eq!([2, 127, 128, 12857].map(unsigned_bytes), [&[2][..], &[127], &[0x80, 1], &[0xb9, 100]]);
        let mut bytes = [0; 2];
        write_padded(&mut bytes, -129);
        assert_eq!(bytes, [0xff, 0x7e]);
        let mut signed = Vec::new();
        [2, -2, 127, -127, 128, -128].into_iter().for_each(|value| push_signed(&mut signed, value));
        assert_eq!(signed, [2, 0x7e, 0xff, 0, 0x81, 0x7f, 0x80, 1, 0x80, 0x7f]);
    }

    #[test]
    fn a_number_reads_back_with_any_padding() {
        for value in (0..64).flat_map(|bit| [1 << bit, u64::MAX >> bit]).chain([0]) {
            for size in unsigned_size(value)..24 {
                let mut bytes = vec![0xaa; size + 1];
                write_padded(&mut bytes[..size], value);
                let mut rest = &bytes[..];
                assert_eq!((take_unsigned(&mut rest), rest), (Some(value), &[0xaa][..]));
                assert_eq!(take_unsigned(&mut rest), None);
            }
        }
    }
}
