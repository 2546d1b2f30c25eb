//! Range lists and location lists, in the forms of DWARF 4 and of DWARF 5.
//!
//! A list may count from the base address of its unit, and GCC puts tables of views between lists. So they cannot be
//! read from one end of their section to the other, only from the attributes that refer to them.

use gimli::{DwLle, DwRle, Encoding};
use hashbrown::{HashMap, HashSet};

use crate::code::{Address, Meaning};
use crate::editor::Editor;
use crate::error::{Problem, Result};
use crate::field::{Cursor, Field};
use crate::object::{Place, Width};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Ranges,
    Locations,
}

impl Kind {
    fn meaning(self) -> Meaning {
        if self == Self::Ranges { Meaning::Instruction } else { Meaning::Location }
    }
}

/// What a unit's first entry says about the others.
#[derive(Clone, Copy)]
pub struct Bases {
    pub encoding: Encoding,
    /// `None` unless it is in rewritten code.
    pub address: Option<Address>,
    pub address_table: Option<Place>,
    pub range_table: Option<Place>,
    pub location_table: Option<Place>,
}

impl Bases {
    pub fn indexed_address<'o>(&self, editor: &Editor<'_, 'o>, index: u64, blamed: Place) -> Result<Field<'o>> {
        element(editor, self.address_table, index, self.encoding.address_size, blamed)
    }

    pub fn indexed_list(&self, editor: &Editor<'_, '_>, kind: Kind, index: u64, blamed: Place) -> Result<Place> {
        let table = if kind == Kind::Ranges { self.range_table } else { self.location_table };
        let offset = element(editor, table, index, self.encoding.format.word_size(), blamed)?.distance()?;
        table.map(|table| Place { offset: table.offset.saturating_add(offset), ..table }).ok_or(NO_TABLE.at(blamed))
    }
}

const NO_TABLE: Problem = Problem::Damaged("an index without a table");

fn element<'o>(
    editor: &Editor<'_, 'o>,
    table: Option<Place>,
    index: u64,
    size: u8,
    blamed: Place,
) -> Result<Field<'o>> {
    let table = table.ok_or(NO_TABLE.at(blamed))?;
    editor
        .cursor(Place { offset: table.offset.saturating_add(index.saturating_mul(size.into())), ..table })?
        .fixed(size)
}

/// What an entry says about addresses.
enum Entry<'o> {
    End,
    Nothing,
    Base(Field<'o>),
    IndexedBase(Field<'o>),
    /// From the base address, or whole addresses where that is zero.
    Offsets([Field<'o>; 2]),
    Addresses([Field<'o>; 2]),
    IndexedAddresses([Field<'o>; 2]),
    Length {
        start: Field<'o>,
        length: Field<'o>,
    },
    IndexedLength {
        start: Field<'o>,
        length: Field<'o>,
    },
}

fn read_old_entry<'o>(cursor: &mut Cursor<'o>, kind: Kind, address_size: u8) -> Result<Entry<'o>> {
    let [first, second] = [cursor.fixed(address_size)?, cursor.fixed(address_size)?];
    if first.is_constant() && first.stored == u64::MAX >> (64 - 8 * first.size) {
        return Ok(Entry::Base(second));
    }
    if [first, second].iter().all(|field| field.is_constant() && field.stored == 0) {
        return Ok(Entry::End);
    }
    if kind == Kind::Locations {
        let length = cursor.fixed(2)?.distance()?;
        cursor.skip(length)?;
    }
    Ok(Entry::Offsets([first, second]))
}

fn read_entry<'o>(editor: &Editor<'_, 'o>, cursor: &mut Cursor<'o>, kind: Kind, bases: &Bases) -> Result<Entry<'o>> {
    let (place, size) = (cursor.place(), bases.encoding.address_size);
    let indexed = |cursor: &mut Cursor<'o>| bases.indexed_address(editor, cursor.number()?, place);
    // The two kinds number their entries alike, but for the default location.
    let code = match (kind, DwRle(cursor.byte()?)) {
        (Kind::Ranges, gimli::DW_RLE_base_address) => gimli::DW_LLE_base_address,
        (Kind::Ranges, gimli::DW_RLE_start_end) => gimli::DW_LLE_start_end,
        (Kind::Ranges, gimli::DW_RLE_start_length) => gimli::DW_LLE_start_length,
        (Kind::Ranges, DwRle(8..)) => DwLle(u8::MAX),
        (_, DwRle(code)) => DwLle(code),
    };
    let entry = match code {
        gimli::DW_LLE_end_of_list => return Ok(Entry::End),
        gimli::DW_LLE_base_address => return Ok(Entry::Base(cursor.fixed(size)?)),
        gimli::DW_LLE_base_addressx => return Ok(Entry::IndexedBase(indexed(cursor)?)),
        gimli::DW_LLE_GNU_view_pair => return cursor.skip_number().and(cursor.skip_number()).map(|()| Entry::Nothing),
        gimli::DW_LLE_default_location => Entry::Nothing,
        gimli::DW_LLE_offset_pair => Entry::Offsets([cursor.field(Width::Uleb128)?, cursor.field(Width::Uleb128)?]),
        gimli::DW_LLE_start_end => Entry::Addresses([cursor.fixed(size)?, cursor.fixed(size)?]),
        gimli::DW_LLE_startx_endx => Entry::IndexedAddresses([indexed(cursor)?, indexed(cursor)?]),
        gimli::DW_LLE_start_length => {
            Entry::Length { start: cursor.fixed(size)?, length: cursor.field(Width::Uleb128)? }
        }
        gimli::DW_LLE_startx_length => {
            Entry::IndexedLength { start: indexed(cursor)?, length: cursor.field(Width::Uleb128)? }
        }
        _ => return Err(Problem::Unsupported("an unknown kind of list entry").at(place)),
    };
    if kind == Kind::Locations {
        let length = cursor.number()?;
        cursor.skip(length)?;
    }
    Ok(entry)
}

pub struct Lists {
    /// The entries that have been followed, each with the base address at that time. Lists may share their tails.
    followed: HashMap<Place, Option<Address>>,
    /// How many more times an entry may be read again with another base. It keeps the time linear.
    repeats_left: usize,
    /// The sections of DWARF 5 lists, whose headers measure them.
    with_headers: Vec<usize>,
    /// The entries of `.debug_addr` that stand for the start of an instruction.
    pub instruction_addresses: HashSet<Place>,
}

impl Lists {
    pub fn new(editor: &Editor<'_, '_>) -> Self {
        Self {
            followed: HashMap::new(),
            repeats_left: editor.object.sections.iter().map(|section| section.bytes.len()).sum(),
            with_headers: Vec::new(),
            instruction_addresses: HashSet::new(),
        }
    }

    /// Follows an entry of `.debug_addr`. It may serve many purposes, so it keeps the default meaning.
    pub fn shared_address(&mut self, editor: &mut Editor<'_, '_>, field: &Field<'_>) -> Result<Option<Address>> {
        self.instruction_addresses.insert(field.place);
        editor.address(field, Meaning::Instruction)
    }

    pub fn follow(&mut self, editor: &mut Editor<'_, '_>, list: Place, kind: Kind, bases: &Bases) -> Result<()> {
        let (mut cursor, mut base, meaning) = (editor.cursor(list)?, bases.address, kind.meaning());
        let is_old = bases.encoding.version < 5;
        if !is_old && !self.with_headers.contains(&list.section) {
            self.with_headers.push(list.section);
        }
        loop {
            let place = cursor.place();
            let entry = match is_old {
                true => read_old_entry(&mut cursor, kind, bases.encoding.address_size)?,
                false => read_entry(editor, &mut cursor, kind, bases)?,
            };
            match self.followed.insert(place, base) {
                None => {}
                Some(earlier) if earlier == base => return Ok(()),
                Some(_)
                    if self.repeats_left == 0 || matches!(&entry, Entry::Offsets([first, _]) if is_distance(first)) =>
                {
                    return Err(Problem::Shared.at(place));
                }
                Some(_) => self.repeats_left -= 1,
            }
            match entry {
                Entry::End => return Ok(()),
                Entry::Nothing => {}
                Entry::Base(field) => base = editor.address(&field, meaning)?,
                Entry::IndexedBase(field) => base = self.shared_address(editor, &field)?,
                Entry::Offsets(fields) if fields.iter().any(is_distance) => {
                    follow_offsets(editor, &fields, base, meaning, is_old)?;
                }
                Entry::Offsets(fields) | Entry::Addresses(fields) => {
                    fields.iter().try_for_each(|field| editor.address(field, meaning).map(drop))?;
                }
                Entry::IndexedAddresses(fields) => self.instruction_addresses.extend(fields.map(|field| field.place)),
                Entry::Length { start, length } => {
                    if let Some(start) = editor.address(&start, meaning)? {
                        editor.distance(&length, start, meaning)?;
                    }
                }
                Entry::IndexedLength { start, length } => {
                    if let Some(start) = self.shared_address(editor, &start)? {
                        editor.distance(&length, start, meaning)?;
                    }
                }
            }
        }
    }

    /// Keeps the lengths and the tables of offsets right, in sections whose lists have grown.
    pub fn follow_headers(&self, editor: &mut Editor<'_, '_>) -> Result<()> {
        for &section in &self.with_headers {
            let mut units = editor.whole(section)?;
            let edits = &mut editor.edits[section];
            while edits.growth() != 0 && !units.is_empty() {
                let mut unit = units.unit()?;
                edits.measure(&unit.length, unit.body.offset()..unit.body.end());
                // The version, and the sizes of an address and of a segment selector.
                unit.body.skip(4)?;
                let (count, table) = (unit.body.fixed(4)?.stored, unit.body.offset());
                for _ in 0..count {
                    let offset = unit.body.fixed(unit.offset_size())?;
                    edits.measure(&offset, table..table.saturating_add(offset.stored));
                }
            }
        }
        Ok(())
    }
}

fn is_distance(field: &Field<'_>) -> bool {
    field.plus.is_some() == field.minus.is_some()
}

fn follow_offsets(
    editor: &mut Editor<'_, '_>,
    fields: &[Field<'_>; 2],
    base: Option<Address>,
    meaning: Meaning,
    is_old: bool,
) -> Result<()> {
    let Some(base) = base else {
        let is_lost = |field: &&Field<'_>| field.plus.is_some_and(|plus| editor.has_moved(plus.reference.target));
        return fields.iter().find(is_lost).map_or(Ok(()), |field| Err(Problem::UnexpectedReference.at(field.place)));
    };
    let mut ends = [editor.reach(&fields[0], base, 1, meaning)?, editor.reach(&fields[1], base, 1, meaning)?];
    // Before DWARF 5, two zeros would end the list. Any other empty range does not.
    if is_old && ends.iter().all(|end| end.new == base.new) && ends[1].old != base.old {
        ends.iter_mut().for_each(|end| end.new = end.new.wrapping_add(1));
    }
    for (field, end) in fields.iter().zip(ends) {
        let distance = editor.span(field, base, end, 1)?;
        editor.store(field, distance)?;
    }
    Ok(())
}
