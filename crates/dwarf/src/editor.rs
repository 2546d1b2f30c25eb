//! What all formats do alike: find the code that a field speaks of, and make the field say the same of the new code.

use tsugi_base::leb128;
use tsugi_base::offset_map::OffsetMap;

use crate::code::{Address, Code, Meaning};
use crate::edits::{Carried, Edits};
use crate::error::{Problem, Result};
use crate::field::{Cursor, Field, Term, fits, uleb128_size, write_fixed};
use crate::object::{Object, Place, Rewritten, Section, Width};

pub struct Editor<'e, 'o> {
    pub object: &'e Object<'o>,
    /// For each section, if it is rewritten code.
    code: Vec<Option<Code<'o>>>,
    pub edits: Vec<Edits>,
}

impl<'e, 'o> Editor<'e, 'o> {
    /// `moves_of` gives a map for each section whose descriptions are to be followed.
    pub fn new(object: &'e Object<'o>, moves_of: impl Fn(&Section<'o>) -> Option<&'o OffsetMap>) -> Result<Self> {
        let sections = object.sections;
        if let Some(section) = sections.iter().position(|it| !it.references.is_sorted_by_key(|it| it.offset)) {
            return Err(Problem::Damaged("relocations out of order").at(Place { section, offset: 0 }));
        }
        let code = sections.iter().map(|it| moves_of(it).map(Code::new)).collect();
        Ok(Self { object, code, edits: sections.iter().map(|_| Edits::default()).collect() })
    }

    pub fn finish(self) -> Result<Vec<Rewritten<'o>>> {
        let endian = self.object.machine.endian();
        (self.edits.into_iter().zip(self.object.sections).enumerate())
            .filter_map(|(index, (edits, section))| edits.apply(index, section, endian).transpose())
            .collect()
    }

    pub fn cursor(&self, place: Place) -> Result<Cursor<'o>> {
        Cursor::new(self.object, place)
    }

    pub fn whole(&self, section: usize) -> Result<Cursor<'o>> {
        self.cursor(Place { section, offset: 0 })
    }

    fn code(&self, section: usize) -> Option<&Code<'o>> {
        self.code.get(section)?.as_ref()
    }

    pub fn has_moved(&self, target: Option<Place>) -> bool {
        target.is_some_and(|target| self.code(target.section).is_some())
    }

    pub fn refuse_references_to_moved_code(&self, section: usize) -> Result<()> {
        match self.object.sections[section].references.iter().find(|it| self.has_moved(it.target)) {
            Some(it) => Err(Problem::Unsupported("an unknown format").at(Place { section, offset: it.offset })),
            None => Ok(()),
        }
    }

    /// The default for all of a section's references, which those with another meaning override.
    pub fn put_addresses_on_instructions(&mut self, section: usize) {
        for (index, reference) in self.object.sections[section].references.iter().enumerate() {
            if let Some(target) = reference.target
                && let Some(code) = self.code(target.section)
                && let Some(new) = code.follow(target.offset, Meaning::Instruction)
            {
                self.retarget(section, Term { index, reference }, new);
            }
        }
    }

    /// What must be added to a reference into rewritten code, so that it points to a new offset.
    pub fn adjustment(&self, term: Term<'_>, new: u64) -> i64 {
        let by_default = |target: Place| Some(self.code(target.section)?.moves.start(target.offset));
        term.reference.target.and_then(by_default).map_or(0, |default| new.wrapping_sub(default) as i64)
    }

    fn retarget(&mut self, section: usize, term: Term<'_>, new: u64) {
        let adjustment = self.adjustment(term, new);
        self.edits[section].adjust(term.index, adjustment, self.object.sections[section].references.len());
    }

    /// Follows a field that holds an address. `None` unless that is in rewritten code.
    pub fn address(&mut self, field: &Field<'_>, meaning: Meaning) -> Result<Option<Address>> {
        let (Some(plus), Some(Place { section, offset })) = (field.plus, field.target()?) else { return Ok(None) };
        let Some(code) = self.code(section) else { return Ok(None) };
        let new = code.follow(offset, meaning).ok_or(Problem::InsideReplacement.at(field.place))?;
        self.retarget(field.place.section, plus, new);
        Ok(Some(Address { section, old: offset, new }))
    }

    /// The address that lay some bytes behind another. It never comes to lie before it.
    pub fn behind(&self, from: Address, distance: u64, meaning: Meaning, blamed: Place) -> Result<Address> {
        let old = from.old.checked_add(distance).ok_or(Problem::Damaged("an endless range").at(blamed))?;
        let new = self.code(from.section).and_then(|code| code.follow(old, meaning));
        Ok(Address { old, new: new.ok_or(Problem::InsideReplacement.at(blamed))?.max(from.new), ..from })
    }

    /// Where a field leads that holds a distance from an address, in units of so many bytes.
    pub fn reach(&self, field: &Field<'_>, from: Address, unit: u64, meaning: Meaning) -> Result<Address> {
        let start = Some(Place { section: from.section, offset: from.old });
        if field.minus.is_some_and(|minus| minus.reference.target != start || unit != 1) {
            return Err(Problem::UnexpectedReference.at(field.place));
        }
        self.behind(from, field.distance()?.saturating_mul(unit), meaning, field.place)
    }

    /// Points a field's pair of references, if it has one, to both ends of a distance. Returns the distance in units.
    pub fn span(&mut self, field: &Field<'_>, from: Address, to: Address, unit: u64) -> Result<u64> {
        if let (Some(plus), Some(minus)) = (field.plus, field.minus) {
            self.retarget(field.place.section, plus, to.new);
            self.retarget(field.place.section, minus, from.new);
        }
        in_units(to.new.wrapping_sub(from.new), unit, field.place)
    }

    /// Follows a field that holds a distance in bytes from an address, and returns where it leads.
    pub fn distance(&mut self, field: &Field<'_>, from: Address, meaning: Meaning) -> Result<Address> {
        let to = self.reach(field, from, 1, meaning)?;
        let distance = self.span(field, from, to, 1)?;
        self.store(field, distance)?;
        Ok(to)
    }

    /// Writes a constant, or makes sure that the value of a pair has room. A ULEB128 grows as needed, and never shrinks.
    pub fn store(&mut self, field: &Field<'_>, value: u64) -> Result<()> {
        match field.width {
            Width::Uleb128 => self.store_uleb128(field, value, field.size.max(uleb128_size(value))),
            Width::Bits6 if value < 0x40 => {
                let opcode = self.object.sections[field.place.section].bytes[field.place.offset as usize] & 0xc0;
                self.overwrite(field, value, &[opcode | value as u8]);
            }
            Width::Bytes(size) if fits(value, field.size) => {
                let bytes = &mut [0; 8][..size.into()];
                write_fixed(bytes, value, self.object.machine.endian());
                self.overwrite(field, value, bytes);
            }
            _ => return Err(Problem::TooNarrow.at(field.place)),
        }
        Ok(())
    }

    pub fn store_uleb128(&mut self, field: &Field<'_>, value: u64, size: u64) {
        let bytes = &mut [0; LONGEST_ULEB128][..size as usize];
        leb128::write_padded(bytes, value);
        if size == field.size {
            self.overwrite(field, value, bytes);
        } else {
            self.edits[field.place.section].replace(field.range(), bytes, carried(field, 0, Width::Uleb128));
        }
    }

    fn overwrite(&mut self, field: &Field<'_>, value: u64, bytes: &[u8]) {
        if field.is_constant() && value != field.stored {
            self.edits[field.place.section].replace(field.range(), bytes, Carried::Nothing);
        }
    }

    /// Replaces an instruction that starts at `start` and ends with `field` by one with a wider operand.
    pub fn widen(&mut self, start: u64, field: &Field<'_>, opcode: u8, width: Width, value: u64) {
        let mut bytes = [opcode; 1 + LONGEST_ULEB128];
        let size = if let Width::Bytes(size) = width { size.into() } else { uleb128_size(value) as usize };
        match width {
            Width::Bytes(_) => write_fixed(&mut bytes[1..=size], value, self.object.machine.endian()),
            _ => leb128::write_padded(&mut bytes[1..=size], value),
        }
        self.edits[field.place.section].replace(start..field.range().end, &bytes[..=size], carried(field, 1, width));
    }
}

/// Ten bytes hold any value. The rest is room for padding.
const LONGEST_ULEB128: usize = 24;

fn carried(field: &Field<'_>, at: u8, width: Width) -> Carried {
    if field.is_constant() { Carried::Nothing } else { Carried::Pair { at, width } }
}

pub fn in_units(distance: u64, unit: u64, blamed: Place) -> Result<u64> {
    distance.checked_div(unit).filter(|_| distance.is_multiple_of(unit)).ok_or(Problem::Misaligned.at(blamed))
}
