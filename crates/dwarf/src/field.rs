//! Reading numbers together with the references that apply to them. gimli's parsers give values but not where they
//! stand, so whatever is edited is read with this.

use std::ops::Range;

use gimli::{EndianSlice, Endianity, Reader, RunTimeEndian};

use crate::error::{Problem, Result};
use crate::object::{Object, Operation, Place, Reference, Width};

pub type Bytes<'o> = EndianSlice<'o, RunTimeEndian>;

/// A reference, with its index among its section's.
#[derive(Clone, Copy)]
pub struct Term<'o> {
    pub index: usize,
    pub reference: &'o Reference,
}

#[derive(Clone, Copy)]
pub struct Field<'o> {
    pub place: Place,
    pub width: Width,
    pub size: u64,
    pub stored: u64,
    pub plus: Option<Term<'o>>,
    pub minus: Option<Term<'o>>,
}

impl Field<'_> {
    pub fn range(&self) -> Range<u64> {
        self.place.offset..self.place.offset + self.size
    }

    pub fn is_constant(&self) -> bool {
        self.plus.is_none() && self.minus.is_none()
    }

    /// What an address or a section offset points to, if that is in this object.
    pub fn target(&self) -> Result<Option<Place>> {
        // Some assemblers write a relative pointer as a pair that subtracts its own place.
        if self.minus.is_some_and(|minus| minus.reference.target != Some(self.place)) {
            return Err(Problem::UnexpectedReference.at(self.place));
        }
        Ok(self.plus.and_then(|plus| plus.reference.target))
    }

    pub fn required_target(&self) -> Result<Place> {
        self.target()?.ok_or(Problem::Unsupported("an offset into an unknown section").at(self.place))
    }

    /// The value of a constant, or of a pair of references into one section.
    pub fn distance(&self) -> Result<u64> {
        if self.is_constant() {
            return Ok(self.stored);
        }
        let of_pair = || {
            let (plus, minus) = (self.plus?.reference, self.minus?.reference);
            let (to, from) = (plus.target?, minus.target?);
            let is_plain = to.section == from.section && (plus.operation == Operation::Set || self.stored == 0);
            to.offset.checked_sub(from.offset).filter(|_| is_plain)
        };
        of_pair().ok_or(Problem::UnexpectedReference.at(self.place))
    }
}

pub fn fits(value: u64, size: u64) -> bool {
    size >= 8 || value >> (8 * size) == 0
}

pub fn uleb128_size(value: u64) -> u64 {
    tsugi_base::leb128::unsigned_size(value) as u64
}

pub fn write_fixed(out: &mut [u8], value: u64, endian: RunTimeEndian) {
    out.copy_from_slice(&value.to_le_bytes()[..out.len()]);
    if endian.is_big_endian() {
        out.reverse();
    }
}

/// A contribution to a DWARF section, or a record of call frame information.
pub struct Unit<'o> {
    pub length: Field<'o>,
    pub body: Cursor<'o>,
}

impl Unit<'_> {
    /// 4 in 32-bit DWARF, and 8 in 64-bit DWARF.
    pub fn offset_size(&self) -> u8 {
        self.length.size as u8
    }
}

#[derive(Clone)]
pub struct Cursor<'o> {
    section: usize,
    rest: Bytes<'o>,
    /// The offset at which `rest` ends.
    end: u64,
    references: &'o [Reference],
    /// No reference before this one applies to `rest`.
    next_reference: usize,
}

impl<'o> Cursor<'o> {
    pub fn new(object: &Object<'o>, place: Place) -> Result<Self> {
        let found = object.sections.get(place.section).and_then(|section| {
            Some(Self {
                section: place.section,
                rest: Bytes::new(section.bytes.get(usize::try_from(place.offset).ok()?..)?, object.machine.endian()),
                end: section.bytes.len() as u64,
                references: section.references,
                next_reference: section.references.partition_point(|reference| reference.offset < place.offset),
            })
        });
        found.ok_or(Problem::Damaged("an offset beyond its end").at(place))
    }

    pub fn offset(&self) -> u64 {
        self.end - self.rest.len() as u64
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn place(&self) -> Place {
        Place { section: self.section, offset: self.offset() }
    }

    pub fn rest(&self) -> Bytes<'o> {
        self.rest
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    #[inline]
    pub fn read<T>(&mut self, read: impl FnOnce(&mut Bytes<'o>) -> gimli::Result<T>) -> Result<T> {
        let place = self.place();
        read(&mut self.rest).map_err(|error| Problem::Unreadable(error).at(place))
    }

    pub fn byte(&mut self) -> Result<u8> {
        self.read(Bytes::read_u8)
    }

    pub fn number(&mut self) -> Result<u64> {
        self.read(Bytes::read_uleb128)
    }

    /// Passes over a LEB128 of either sign.
    pub fn skip_number(&mut self) -> Result<()> {
        self.read(Bytes::skip_leb128)
    }

    pub fn skip(&mut self, size: u64) -> Result<()> {
        self.split(size).map(drop)
    }

    pub fn split(&mut self, size: u64) -> Result<Self> {
        let rest = self.read(|bytes| bytes.split(usize::try_from(size).unwrap_or(usize::MAX)))?;
        Ok(Self { rest, end: self.offset(), ..*self })
    }

    pub fn fixed(&mut self, size: u8) -> Result<Field<'o>> {
        self.field(Width::Bytes(size))
    }

    pub fn field(&mut self, width: Width) -> Result<Field<'o>> {
        let place = self.place();
        let stored = match width {
            Width::Bits6 => u64::from(self.byte()? & 0x3f),
            Width::Bytes(size) => self.read(|bytes| bytes.read_address(size))?,
            Width::Uleb128 => self.number()?,
        };
        let end = self.offset();
        let mut field = Field { place, width, size: end - place.offset, stored, plus: None, minus: None };
        while let Some(reference) = self.references.get(self.next_reference).filter(|it| it.offset < end) {
            let term = Term { index: self.next_reference, reference };
            self.next_reference += 1;
            if reference.offset < place.offset || reference.operation == Operation::Mark {
                continue;
            }
            let side = if reference.operation == Operation::Subtract { &mut field.minus } else { &mut field.plus };
            if side.replace(term).is_some() || reference.offset != place.offset || reference.width != width {
                return Err(Problem::UnexpectedReference.at(place));
            }
        }
        Ok(field)
    }

    /// Reads an initial length, and splits off what it covers.
    pub fn unit(&mut self) -> Result<Unit<'o>> {
        let mut length = self.fixed(4)?;
        if length.stored == u64::from(u32::MAX) {
            length = self.fixed(8)?;
        }
        Ok(Unit { length, body: self.split(length.distance()?)? })
    }
}
