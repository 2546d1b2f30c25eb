//! Exception tables, or LSDAs, in the format that the personality routines of C++, C, Ada and Rust share.
//!
//! A header leads to a table of call sites, each with its range and its landing pad as distances from the start of the
//! function. Actions and types follow, which say nothing about code. The tables have no length and cannot be told from
//! padding, so they are found from `.eh_frame` or `.ARM.exidx`.

use gimli::DwEhPe;

use crate::cfi::pointer_size;
use crate::code::{Address, Meaning};
use crate::editor::Editor;
use crate::error::{Problem, Result};
use crate::field::{Cursor, Field, uleb128_size};
use crate::object::{CallSite, Place, Width};

/// Of the table of types, and of whatever follows an exception table.
const ALIGNMENT: u64 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Table {
    pub place: Place,
    pub function: Address,
}

pub fn find_in_arm_index(editor: &mut Editor<'_, '_>, section: usize, tables: &mut Vec<Table>) -> Result<()> {
    let mut entries = editor.whole(section)?;
    while !entries.is_empty() {
        let (function, entry) = (entries.fixed(4)?, entries.fixed(4)?);
        if let Some(function) = editor.address(&function, Meaning::Exact)?
            && !entry.is_constant()
            && let Some(place) = find_in_arm_entry(editor.cursor(entry.required_target()?)?)?
        {
            tables.push(Table { place, function });
        }
    }
    Ok(())
}

/// An entry of `.ARM.extab` starts with a personality routine and the instructions for unwinding.
fn find_in_arm_entry(mut entry: Cursor<'_>) -> Result<Option<Place>> {
    let first = entry.fixed(4)?;
    if first.stored >> 31 == 0 {
        let more_words = entry.fixed(4)?.stored >> 24;
        entry.skip(4 * more_words)?;
        return Ok(Some(entry.place()));
    }
    // The ABI's own routines, of which the first has no room for more words, take a list of scopes instead.
    let more_words = if first.stored >> 24 == 0x80 { 0 } else { first.stored >> 16 & 0xff };
    entry.skip(4 * more_words)?;
    if entry.is_empty() || entry.fixed(4)?.stored == 0 {
        return Ok(None);
    }
    Err(Problem::Unsupported("exception descriptors of Arm's compact model").at(first.place))
}

/// Returns the call sites as they were.
pub fn follow(editor: &mut Editor<'_, '_>, mut tables: Vec<Table>) -> Result<Vec<CallSite>> {
    tables.sort_by_key(|table| table.place);
    tables.dedup();
    let (mut followed, mut call_sites) = (Place { section: 0, offset: 0 }, Vec::new());
    for table in tables {
        if table.place < followed {
            return Err(Problem::Shared.at(table.place));
        }
        followed = follow_table(editor, table, &mut call_sites)?;
    }
    Ok(call_sites)
}

/// Returns the end of the call sites.
fn follow_table(
    editor: &mut Editor<'_, '_>,
    Table { place, function }: Table,
    call_sites: &mut Vec<CallSite>,
) -> Result<Place> {
    let mut header = editor.cursor(place)?;
    if DwEhPe(header.byte()?) != gimli::DW_EH_PE_omit {
        return Err(Problem::Unsupported("landing pads outside their function").at(place));
    }
    let has_types = DwEhPe(header.byte()?) != gimli::DW_EH_PE_omit;
    let types_offset = has_types.then(|| header.field(Width::Uleb128)).transpose()?;
    let width = match DwEhPe(header.byte()?) {
        gimli::DW_EH_PE_uleb128 => Width::Uleb128,
        encoding => {
            let size = pointer_size(encoding.0, editor.object.machine).filter(|_| encoding == encoding.format());
            Width::Bytes(size.ok_or(Problem::Unsupported("an unusual encoding of call sites").at(place))?)
        }
    };
    let length = header.field(Width::Uleb128)?;
    let mut sites = header.split(length.distance()?)?;
    let before = editor.edits[place.section].growth();
    while !sites.is_empty() {
        let start = editor.distance(&sites.field(width)?, function, Meaning::Exact)?;
        let end = editor.distance(&sites.field(width)?, start, Meaning::Exact)?;
        // Zero stands for no landing pad.
        let field = sites.field(width)?;
        let landing_pad =
            (field.distance()? != 0).then(|| editor.distance(&field, function, Meaning::Exact)).transpose()?;
        if landing_pad.is_some_and(|pad| pad.new == function.new) {
            return Err(Problem::Unsupported("a landing pad at the start of its function").at(field.place));
        }
        let landing_pad = landing_pad.map(|pad| pad.old);
        call_sites.push(CallSite { section: function.section, range: start.old..end.old, landing_pad });
        sites.skip_number()?;
    }
    let growth = (editor.edits[place.section].growth() - before) as u64;
    if growth != 0 {
        grow_header(editor, types_offset.as_ref(), &length, growth)?;
    }
    Ok(header.place())
}

/// There is no other place for padding, so redundant bytes in the length of the call sites keep all that follows aligned.
fn grow_header(
    editor: &mut Editor<'_, '_>,
    types_offset: Option<&Field<'_>>,
    length: &Field<'_>,
    growth: u64,
) -> Result<()> {
    let size_for = |field: &Field<'_>, value| field.size.max(uleb128_size(value));
    let new_length = length.distance()? + growth;
    let old_offset = types_offset.map_or(Ok(0), Field::distance)?;
    let mut length_size = size_for(length, new_length);
    loop {
        let behind_offset = growth + length_size - length.size;
        let new_offset = old_offset.saturating_add(behind_offset);
        let offset_growth = types_offset.map_or(0, |field| size_for(field, new_offset) - field.size);
        if (behind_offset + offset_growth).is_multiple_of(ALIGNMENT) {
            editor.store_uleb128(length, new_length, length_size);
            return types_offset.map_or(Ok(()), |field| editor.store(field, new_offset));
        }
        length_size += 1;
    }
}
