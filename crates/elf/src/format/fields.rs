//! Reads and fills the fields that relocations name, and says what can go wrong with one.

#[derive(Clone, Copy, Debug)]
pub enum Problem {
    Undefined,
    Dropped,
    OutOfRange { value: i64, lowest: i64, highest: i64 },
    Misaligned { value: i64, alignment: i64 },
    Unsupported,
    OutsideSection,
    NoGot,
    Other(&'static str),
}

pub type Applied<T = ()> = Result<T, Problem>;

#[inline(always)]
pub fn load(bytes: &[u8], at: usize, size: usize) -> Applied<u64> {
    let mut word = [0; 8];
    word[..size].copy_from_slice(bytes.get(at..).and_then(|rest| rest.get(..size)).ok_or(Problem::OutsideSection)?);
    Ok(u64::from_le_bytes(word))
}

#[inline(always)]
pub fn store_bytes(out: &mut [u8], at: usize, bytes: &[u8]) -> Applied {
    out.get_mut(at..)
        .and_then(|rest| rest.get_mut(..bytes.len()))
        .ok_or(Problem::OutsideSection)?
        .copy_from_slice(bytes);
    Ok(())
}

#[inline(always)]
pub fn store(out: &mut [u8], at: usize, value: u64, size: usize) -> Applied {
    store_bytes(out, at, &value.to_le_bytes()[..size])
}

#[inline(always)]
pub fn load32(bytes: &[u8], at: usize) -> Applied<u32> {
    load(bytes, at, 4).map(|word| word as u32)
}

/// Replaces the bits of an instruction of `size` bytes that `mask` covers.
#[inline(always)]
pub fn patch(out: &mut [u8], at: usize, size: usize, mask: u32, bits: u32) -> Applied {
    store(out, at, (load(out, at, size)? as u32 & !mask | bits & mask).into(), size)
}

/// Bits `high` down to `low` of a value.
#[inline(always)]
pub fn bits(value: i64, high: u32, low: u32) -> u32 {
    ((value >> low) & ((1 << (high - low + 1)) - 1)) as u32
}

#[inline(always)]
pub fn sign_extend(value: u64, width: u32) -> i64 {
    (value << (64 - width)) as i64 >> (64 - width)
}

#[inline(always)]
pub fn fits_signed(value: i64, width: u32) -> bool {
    sign_extend(value as u64, width) == value
}

#[inline(always)]
pub fn in_range(value: i64, lowest: i64, highest: i64) -> Applied<i64> {
    if (lowest..=highest).contains(&value) { Ok(value) } else { Err(Problem::OutOfRange { value, lowest, highest }) }
}

#[inline(always)]
pub fn signed(value: i64, width: u32) -> Applied<i64> {
    in_range(value, -1 << (width - 1), (1 << (width - 1)) - 1)
}

#[inline(always)]
pub fn unsigned(value: i64, width: u32) -> Applied<i64> {
    in_range(value, 0, (1 << width) - 1)
}

/// For a field that may be read as signed or as unsigned.
#[inline(always)]
pub fn either_sign(value: i64, width: u32) -> Applied<i64> {
    in_range(value, -1 << (width - 1), (1 << width) - 1)
}

#[inline(always)]
pub fn aligned(value: i64, alignment: i64) -> Applied<i64> {
    if value % alignment == 0 { Ok(value) } else { Err(Problem::Misaligned { value, alignment }) }
}
