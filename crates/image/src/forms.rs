//! The files that flashing tools take.

use std::ops::Range;

use crate::memory::Memory;
use crate::{records, uf2};

/// Of the bytes that a form holds. A raw binary spans all its addresses, so one stray section makes it huge.
pub const MAX_SIZE: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Binary,
    IntelHex,
    SRecords,
    Uf2 { family: u32 },
}

/// Why an image cannot take a form.
#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It would hold this many bytes.
    TooLarge(u64),
    /// The image ends here, and the form has 32-bit addresses.
    HighEnd(u64),
    HighEntry(u64),
}

impl Form {
    /// What a tool writes when it flashes an image of these ranges, which are in order. The results may overlap.
    pub fn footprint(self, ranges: &[Range<u64>]) -> Vec<Range<u64>> {
        match self {
            Self::Binary => Vec::from_iter(ranges.first().zip(ranges.last()).map(|(low, high)| low.start..high.end)),
            Self::IntelHex | Self::SRecords => ranges.to_vec(),
            Self::Uf2 { .. } => ranges.iter().cloned().map(uf2::pages_of).collect(),
        }
    }

    /// Needs no contents, so it can run before they are made.
    pub fn check(self, ranges: &[Range<u64>], entry: u64) -> Result<(), Refusal> {
        let footprint = self.footprint(ranges);
        let end = footprint.iter().map(|range| range.end).max().unwrap_or(0);
        match footprint.iter().map(|range| range.end - range.start).fold(0, u64::saturating_add) {
            _ if self != Self::Binary && end > 1 << 32 => Err(Refusal::HighEnd(end)),
            _ if matches!(self, Self::IntelHex | Self::SRecords) && entry >= 1 << 32 => Err(Refusal::HighEntry(entry)),
            size if size > MAX_SIZE => Err(Refusal::TooLarge(size)),
            _ => Ok(()),
        }
    }

    /// The image has passed [`Form::check`].
    pub fn encode<'m>(self, memory: &'m Memory<'m>, entry: u32) -> Encoded<'m> {
        match self {
            Self::Binary => Encoded::Span(memory),
            Self::IntelHex => Encoded::Bytes(records::intel_hex(memory, entry)),
            Self::SRecords => Encoded::Bytes(records::s_records(memory, entry)),
            Self::Uf2 { family } => Encoded::Bytes(uf2::blocks(memory, family)),
        }
    }
}

/// A file's contents.
pub enum Encoded<'m> {
    /// Its gaps may be huge, so it goes straight to the file, and they are never touched.
    Span(&'m Memory<'m>),
    Bytes(Vec<u8>),
}

impl Encoded<'_> {
    pub fn size(&self) -> u64 {
        match self {
            Self::Span(memory) => memory.span().end - memory.span().start,
            Self::Bytes(bytes) => bytes.len() as u64,
        }
    }

    /// `file` has that size, and holds zeros.
    pub fn write(&self, file: &mut [u8]) {
        match self {
            Self::Span(memory) => memory.read(memory.span().start, file),
            Self::Bytes(bytes) => file.copy_from_slice(bytes),
        }
    }
}
