//! The bytes of one instruction.

use std::ops::Deref;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Encoding {
    bytes: [u8; 4],
    length: u8,
}

impl Encoding {
    pub(crate) fn new(little_endian: u32, length: u8) -> Self {
        Self { bytes: little_endian.to_le_bytes(), length }
    }
}

impl Deref for Encoding {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.length.into()]
    }
}

pub(crate) fn halfword(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u16::from_le_bytes(*bytes.get(at..)?.first_chunk()?).into())
}

pub(crate) fn sign_extend(value: u32, width: u32) -> i32 {
    (value << (32 - width)) as i32 >> (32 - width)
}
