//! `.debug_info`: the lengths of functions and scopes, return addresses, and the way to every list.
//!
//! Entries refer to each other by offset, also from inside expressions, so this section never changes its size.

use gimli::{Abbreviations, Attribute, AttributeSpecification, AttributeValue, DebugAbbrev, DebugAbbrevOffset};
use gimli::{DebugInfo, DwTag, Encoding, Reader, UnitHeader};
use hashbrown::HashMap;
use hashbrown::hash_map::Entry;

use crate::code::{Address, Meaning};
use crate::editor::Editor;
use crate::error::{Problem, Result};
use crate::field::{Bytes, Field};
use crate::lines::Views;
use crate::lists::{Bases, Kind, Lists};
use crate::object::{Place, Width};

pub fn follow(editor: &mut Editor<'_, '_>, sections: impl Iterator<Item = usize>) -> Result<Views> {
    let lists = Lists::new(editor);
    let mut walk = Walk { editor, lists, views: Views::Unused, indexed_returns: Vec::new() };
    let mut tables = HashMap::new();
    for section in sections {
        let mut rest = walk.editor.whole(section)?;
        while !rest.is_empty() {
            let (start, bytes) = (rest.place(), rest.rest());
            let header = DebugInfo::from(bytes).header_from_offset(gimli::DebugInfoOffset(0));
            let header = header.map_err(|error| Problem::Unreadable(error).at(start))?;
            let mut unit = rest.unit()?;
            // The version; in DWARF 5 also the kind of unit and the size of an address.
            unit.body.skip(if header.version() >= 5 { 4 } else { 2 })?;
            let table = unit.body.fixed(unit.offset_size())?.required_target()?;
            let abbreviations = match tables.entry(table) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(
                    (walk.editor.cursor(table)?)
                        .read(|bytes| DebugAbbrev::from(*bytes).abbreviations(DebugAbbrevOffset(0)))?,
                ),
            };
            walk.unit(start, &header, abbreviations)?;
        }
    }
    let Walk { editor, lists, views, indexed_returns } = walk;
    for field in indexed_returns.iter().filter(|field| !lists.instruction_addresses.contains(&field.place)) {
        editor.address(field, Meaning::AfterInstruction)?;
    }
    lists.follow_headers(editor)?;
    Ok(views)
}

/// Whether an attribute may speak of code, or lead to something that does.
fn matters(specification: AttributeSpecification, encoding: Encoding) -> bool {
    let by_name = matches!(
        specification.name(),
        gimli::DW_AT_low_pc
            | gimli::DW_AT_high_pc
            | gimli::DW_AT_entry_pc
            | gimli::DW_AT_start_scope
            | gimli::DW_AT_call_pc
            | gimli::DW_AT_call_return_pc
            | gimli::DW_AT_dwo_name
            | gimli::DW_AT_GNU_dwo_name
            | gimli::DW_AT_GNU_locviews
            | gimli::DW_AT_GNU_entry_view
    );
    by_name
        || match specification.form() {
            gimli::DW_FORM_sec_offset | gimli::DW_FORM_loclistx | gimli::DW_FORM_rnglistx => true,
            gimli::DW_FORM_indirect => true,
            gimli::DW_FORM_data4 | gimli::DW_FORM_data8 => encoding.version < 4,
            _ => false,
        }
}

/// An attribute, and where its value stands.
struct Found<'o> {
    attribute: Attribute<Bytes<'o>>,
    place: Place,
    size: usize,
}

/// Clang also names another file in the units that stand for modules, which have no code.
fn is_skeleton(attributes: &[Found<'_>]) -> bool {
    let code = [gimli::DW_AT_low_pc, gimli::DW_AT_ranges, gimli::DW_AT_addr_base, gimli::DW_AT_GNU_addr_base];
    attributes.iter().any(|found| code.contains(&found.attribute.name()))
}

struct Walk<'w, 'e, 'o> {
    editor: &'w mut Editor<'e, 'o>,
    lists: Lists,
    views: Views,
    /// Return addresses in `.debug_addr`. They wait until it is known whether a scope starts with the same entry.
    indexed_returns: Vec<Field<'o>>,
}

impl<'o> Walk<'_, '_, 'o> {
    fn unit(&mut self, start: Place, header: &UnitHeader<Bytes<'o>>, abbreviations: &Abbreviations) -> Result<()> {
        let place_of = |offset: gimli::UnitOffset| Place { offset: start.offset + offset.0 as u64, ..start };
        let encoding = header.encoding();
        let mut entries = header.entries_raw(abbreviations, None).map_err(|it| Problem::Unreadable(it).at(start))?;
        let (mut bases, mut found) = (None, Vec::new());
        // By the code of the abbreviation. Most entries describe types, and none of their attributes matters.
        let mut is_idle = [false; 256];
        while !entries.is_empty() {
            let entry = place_of(entries.next_offset());
            let unreadable = |error| Problem::Unreadable(error).at(entry);
            let Some(abbreviation) = entries.read_abbreviation().map_err(unreadable)? else { continue };
            let (mut rest, known) = (abbreviation.attributes(), is_idle.get_mut(abbreviation.code() as usize));
            if known.as_deref() == Some(&true) {
                entries.skip_attributes(rest).map_err(unreadable)?;
                continue;
            }
            found.clear();
            while let Some(index) = rest.iter().position(|&specification| matters(specification, encoding)) {
                entries.skip_attributes(&rest[..index]).map_err(unreadable)?;
                let mut value_start = entries.next_offset();
                if rest[index].form() == gimli::DW_FORM_indirect {
                    let mut form = header.range_from(value_start..).map_err(unreadable)?;
                    let before = form.len();
                    form.skip_leb128().map_err(unreadable)?;
                    value_start.0 += before - form.len();
                }
                let attribute = entries.read_attribute(rest[index]).map_err(unreadable)?;
                found.push(Found {
                    attribute,
                    place: place_of(value_start),
                    size: entries.next_offset().0 - value_start.0,
                });
                rest = &rest[index + 1..];
            }
            entries.skip_attributes(rest).map_err(unreadable)?;
            known.into_iter().for_each(|is_idle| *is_idle = found.is_empty());
            match &bases {
                Some(bases) => self.entry(abbreviation.tag(), &found, bases)?,
                None => {
                    let first = self.bases(&found, encoding)?;
                    self.entry(abbreviation.tag(), &found, bases.insert(first))?;
                }
            }
        }
        Ok(())
    }

    fn bases(&mut self, attributes: &[Found<'o>], encoding: Encoding) -> Result<Bases> {
        let mut bases = Bases { encoding, address: None, address_table: None, range_table: None, location_table: None };
        for found in attributes {
            let table = match found.attribute.name() {
                gimli::DW_AT_addr_base => &mut bases.address_table,
                gimli::DW_AT_rnglists_base => &mut bases.range_table,
                gimli::DW_AT_loclists_base => &mut bases.location_table,
                gimli::DW_AT_dwo_name | gimli::DW_AT_GNU_dwo_name if is_skeleton(attributes) => {
                    return Err(Problem::Unsupported("split DWARF").at(found.place));
                }
                _ => continue,
            };
            *table = Some(self.field(found)?.required_target()?);
        }
        if let Some(low) = attributes.iter().find(|found| found.attribute.name() == gimli::DW_AT_low_pc) {
            bases.address = self.address(low, &bases)?;
        }
        Ok(bases)
    }

    fn entry(&mut self, tag: DwTag, attributes: &[Found<'o>], bases: &Bases) -> Result<()> {
        let low = attributes.iter().find(|found| found.attribute.name() == gimli::DW_AT_low_pc);
        for found in attributes {
            let is_constant = found.attribute.udata_value().is_some();
            match found.attribute.name() {
                gimli::DW_AT_call_return_pc => self.return_address(found, bases)?,
                gimli::DW_AT_low_pc if tag == gimli::DW_TAG_GNU_call_site => self.return_address(found, bases)?,
                gimli::DW_AT_high_pc | gimli::DW_AT_entry_pc | gimli::DW_AT_start_scope if is_constant => {
                    let low = low.ok_or(Problem::Unsupported("an offset into a scattered scope").at(found.place))?;
                    if let Some(low) = self.address(low, bases)? {
                        self.offset(found, low)?;
                    }
                }
                gimli::DW_AT_low_pc | gimli::DW_AT_high_pc | gimli::DW_AT_entry_pc | gimli::DW_AT_call_pc => {
                    self.address(found, bases)?;
                }
                gimli::DW_AT_GNU_locviews | gimli::DW_AT_GNU_entry_view => self.views = Views::Used,
                _ => self.section_offset(found, bases)?,
            }
        }
        Ok(())
    }

    fn field(&self, found: &Found<'o>) -> Result<Field<'o>> {
        let width = match found.attribute.raw_value() {
            AttributeValue::Udata(_) => Width::Uleb128,
            AttributeValue::Sdata(_) => return Err(Problem::Unsupported("a signed or implicit offset").at(found.place)),
            _ => Width::Bytes(found.size.try_into().unwrap_or(0)),
        };
        self.editor.cursor(found.place)?.field(width)
    }

    fn address(&mut self, found: &Found<'o>, bases: &Bases) -> Result<Option<Address>> {
        match found.attribute.raw_value() {
            AttributeValue::Addr(_) => self.editor.address(&self.field(found)?, Meaning::Instruction),
            AttributeValue::DebugAddrIndex(index) => {
                let field = bases.indexed_address(self.editor, index.0 as u64, found.place)?;
                self.lists.shared_address(self.editor, &field)
            }
            _ => Err(Problem::Unsupported("a computed address").at(found.place)),
        }
    }

    fn return_address(&mut self, found: &Found<'o>, bases: &Bases) -> Result<()> {
        match found.attribute.raw_value() {
            AttributeValue::Addr(_) => self.editor.address(&self.field(found)?, Meaning::AfterInstruction).map(drop),
            AttributeValue::DebugAddrIndex(index) => {
                self.indexed_returns.push(bases.indexed_address(self.editor, index.0 as u64, found.place)?);
                Ok(())
            }
            _ => Err(Problem::Unsupported("a computed address").at(found.place)),
        }
    }

    fn offset(&mut self, found: &Found<'o>, low: Address) -> Result<()> {
        let (field, before) = (self.field(found)?, self.editor.edits[found.place.section].growth());
        self.editor.distance(&field, low, Meaning::Instruction)?;
        match self.editor.edits[found.place.section].growth() == before {
            true => Ok(()),
            false => Err(Problem::TooNarrow.at(found.place)),
        }
    }

    fn section_offset(&mut self, found: &Found<'o>, bases: &Bases) -> Result<()> {
        let indexed =
            |kind, index: usize| Ok((kind, bases.indexed_list(self.editor, kind, index as u64, found.place)?));
        let (kind, list) = match found.attribute.value() {
            AttributeValue::RangeListsRef(_) => (Kind::Ranges, self.field(found)?.required_target()?),
            AttributeValue::LocationListsRef(_) => (Kind::Locations, self.field(found)?.required_target()?),
            AttributeValue::DebugRngListsIndex(index) => indexed(Kind::Ranges, index.0)?,
            AttributeValue::DebugLocListsIndex(index) => indexed(Kind::Locations, index.0)?,
            // Only a reference lets the linker find a later line table again.
            AttributeValue::DebugLineRef(offset) if offset.0 != 0 => {
                return self.field(found)?.required_target().map(drop);
            }
            _ => return Ok(()),
        };
        self.lists.follow(self.editor, list, kind, bases)
    }
}
