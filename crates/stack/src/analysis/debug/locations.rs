//! Where functions and variables are.

use std::ops::Range;

use gimli::{AttributeValue, Operation};
use rayon::prelude::*;

use super::{Debug, EntryId, Reader};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Register(u16),
    /// From the stack pointer at the function's entry.
    Frame(i64),
    Address(u64),
}

/// A parameter or a local variable, while the instructions of a range run.
pub struct Local {
    pub range: Range<u64>,
    pub location: Location,
    pub entry: EntryId,
}

/// The functions and the static variables of C and C++, sorted by address.
#[derive(Default)]
pub struct Directory {
    pub functions: Vec<(u64, EntryId)>,
    pub variables: Vec<(u64, EntryId)>,
}

impl<'a> Debug<'a> {
    pub fn directory(&self) -> Directory {
        let parts: Vec<_> = (0..self.units.len()).into_par_iter().filter_map(|unit| self.directory_of(unit)).collect();
        let mut all = Directory::default();
        for part in parts {
            all.functions.extend(part.functions);
            all.variables.extend(part.variables);
        }
        all.functions.sort_unstable();
        all.variables.sort_unstable();
        all
    }

    fn directory_of(&self, index: usize) -> Option<Directory> {
        let (unit, mut found) = (&self.units[index], Directory::default());
        let mut entries = unit.entries_raw(None).ok()?;
        while !entries.is_empty() {
            let id = EntryId { unit: index, offset: entries.next_offset() };
            let Some(abbreviation) = entries.read_abbreviation().ok()? else { continue };
            let wanted = match abbreviation.tag() {
                gimli::DW_TAG_compile_unit => gimli::DW_AT_language,
                gimli::DW_TAG_subprogram => gimli::DW_AT_low_pc,
                gimli::DW_TAG_variable => gimli::DW_AT_location,
                _ => gimli::DW_AT_null,
            };
            let attributes = abbreviation.attributes();
            let position = attributes.iter().position(|it| it.name() == wanted).unwrap_or(attributes.len());
            entries.skip_attributes(&attributes[..position]).ok()?;
            let Some((&attribute, rest)) = attributes[position..].split_first() else { continue };
            match entries.read_attribute(attribute).ok()?.value() {
                AttributeValue::Language(language) if !is_c_or_cpp(language) => return None,
                AttributeValue::Exprloc(expression) => {
                    if let Some(Location::Address(address)) = self.location(id, expression) {
                        found.variables.push((address, id));
                    }
                }
                value if wanted == gimli::DW_AT_low_pc => {
                    found
                        .functions
                        .extend(self.dwarf.attr_address(unit, value).ok()?.map(|address| (address & !1, id)));
                }
                _ => {}
            }
            entries.skip_attributes(rest).ok()?;
        }
        Some(found)
    }

    fn location(&self, of: EntryId, expression: gimli::Expression<Reader<'a>>) -> Option<Location> {
        let unit = &self.units[of.unit];
        let mut operations = expression.operations(unit.encoding());
        let location = match operations.next().ok()?? {
            Operation::Register { register } => Location::Register(register.0),
            Operation::FrameOffset { offset } => Location::Frame(offset),
            Operation::Address { address } => Location::Address(address),
            Operation::AddressIndex { index } => Location::Address(self.dwarf.address(unit, index).ok()?),
            _ => return None,
        };
        operations.next().ok()?.is_none().then_some(location)
    }

    /// With those of the functions that are inlined in it.
    pub(super) fn locals(&self, function: EntryId) -> Option<Vec<Local>> {
        let (unit, mut locals) = (&self.units[function.unit], Vec::new());
        let mut cursor = unit.entries_at_offset(function.offset).ok()?;
        let top = cursor.next_dfs().ok()??;
        let (depth, frame_base) = (top.depth(), top.attr_value(gimli::DW_AT_frame_base));
        let counts_from_entry = frame_base
            .and_then(|it| it.exprloc_value())
            .is_some_and(|it| it.0.slice() == [gimli::DW_OP_call_frame_cfa.0]);
        while let Some(entry) = cursor.next_dfs().ok()?.filter(|entry| entry.depth() > depth) {
            let id = EntryId { offset: entry.offset(), ..function };
            let mut add = |range, expression| {
                let location =
                    self.location(id, expression).filter(|it| counts_from_entry || !matches!(it, Location::Frame(_)));
                locals.extend(location.map(|location| Local { range, location, entry: id }));
            };
            let is_local = matches!(entry.tag(), gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter);
            match entry.attr_value(gimli::DW_AT_location).filter(|_| is_local) {
                // One register for a whole scope holds only within that scope.
                Some(AttributeValue::Exprloc(expression))
                    if entry.depth() > depth + 1
                        && matches!(self.location(id, expression), Some(Location::Register(_))) => {}
                Some(AttributeValue::Exprloc(expression)) => add(0..u64::MAX, expression),
                Some(value) => {
                    let Ok(Some(mut list)) = self.dwarf.attr_locations(unit, value) else { continue };
                    while let Ok(Some(part)) = list.next() {
                        add(part.range.begin..part.range.end, part.data);
                    }
                }
                None => {}
            }
        }
        Some(locals)
    }
}

fn is_c_or_cpp(language: gimli::DwLang) -> bool {
    language.static_string().is_some_and(|name| {
        name.strip_prefix("DW_LANG_C")
            .is_some_and(|rest| rest.starts_with("_plus_plus") || rest.bytes().all(|it| it.is_ascii_digit()))
    })
}
