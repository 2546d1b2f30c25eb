//! Finds the names that a unit defines outside functions, by going through its entries.

use std::borrow::Cow;

use gimli::{AttributeValue, DebuggingInformationEntry, Dwarf, Unit, constants as dw};

use super::{Bytes, Symbol};

const TYPE: u8 = 1 << 4;
const VARIABLE: u8 = 2 << 4;
const FUNCTION: u8 = 3 << 4;
const STATIC: u8 = 1 << 7;
/// An inlined copy leads to its abstract instance, and that to a declaration. LTO adds a step or two.
const MAX_STEPS: usize = 8;
/// Each name repeats those of its scopes, so without a limit a deep nest would take memory by its square.
const MAX_SCOPE_BYTES: usize = 1 << 14;

#[derive(Default)]
pub struct Entries<'b>(Vec<Entry<'b>>);

struct Entry<'b> {
    /// In `.debug_info`.
    offset: usize,
    name: Name<'b>,
    attributes: u8,
    is_definition: bool,
}

enum Name<'b> {
    /// With its scopes, as in `board::Uart::send`.
    Own(Cow<'b, [u8]>),
    /// That of the entry at this offset, which also says whether it is static.
    Of(usize),
}

struct Scope {
    depth: isize,
    /// How long the prefix of names was outside it.
    outer_length: usize,
}

impl<'b> Entries<'b> {
    pub fn of(dwarf: &Dwarf<Bytes<'b>>, unit: &Unit<Bytes<'b>>) -> gimli::Result<Self> {
        let (mut cursor, start) = (unit.entries(), unit.header.offset().0);
        let Some(root) = cursor.next_dfs()? else { return Ok(Self::default()) };
        let language = root.attr(dw::DW_AT_language).and_then(|language| language.udata_value());
        let language = gimli::DwLang(language.unwrap_or(0) as u16);
        let is_cpp = language.static_string().is_some_and(|name| name.contains("plus_plus"));
        let has_scopes = is_cpp || language == dw::DW_LANG_Rust;
        let (mut found, mut prefix, mut scopes) = (Vec::new(), Vec::new(), Vec::<Scope>::new());
        while let Some(entry) = cursor.next_dfs()? {
            while let Some(left) = scopes.pop_if(|scope| scope.depth >= entry.depth()) {
                prefix.truncate(left.outer_length);
            }
            let (tag, offset) = (entry.tag(), start + entry.offset().0);
            let Some(attributes) = attributes_of(entry, is_cpp) else { continue };
            let origin = match entry.attr_value(dw::DW_AT_specification).or(entry.attr_value(dw::DW_AT_abstract_origin))
            {
                Some(AttributeValue::UnitRef(origin)) => Some(start.wrapping_add(origin.0)),
                Some(AttributeValue::DebugInfoRef(origin)) => Some(origin.0),
                _ => None,
            };
            let is_definition = !has_flag(entry, dw::DW_AT_declaration) || entry.attr(dw::DW_AT_const_value).is_some();
            let is_outside_functions = entry.depth() == scopes.last().map_or(0, |scope| scope.depth) + 1;
            // After LTO, a function may be inlined in a unit that has no other entry for it.
            let is_foreign = |origin| !(start..start + unit.header.length_including_self()).contains(&origin);
            if !(is_outside_functions || (tag == dw::DW_TAG_inlined_subroutine && origin.is_some_and(is_foreign))) {
                continue;
            }
            let own = match entry.attr_value(dw::DW_AT_name) {
                Some(name) => Some(dwarf.attr_string(unit, name)?.slice()),
                None => (tag == dw::DW_TAG_namespace).then_some(&b"(anonymous namespace)"[..]),
            };
            let qualified = |own: &'b [u8]| if prefix.is_empty() { own.into() } else { [&prefix, own].concat().into() };
            let name = origin.map(Name::Of).or_else(|| own.map(|own| Name::Own(qualified(own))));
            found.extend(name.map(|name| Entry { offset, name, attributes, is_definition }));
            if attributes & !STATIC == TYPE && prefix.len() < MAX_SCOPE_BYTES {
                scopes.push(Scope { depth: entry.depth(), outer_length: prefix.len() });
                let is_transparent = tag == dw::DW_TAG_enumeration_type && !has_flag(entry, dw::DW_AT_enum_class);
                if let Some(own) = own.filter(|_| has_scopes && !is_transparent) {
                    prefix.extend(own.iter().chain(b"::"));
                }
            }
        }
        Ok(Self(found))
    }

    /// `all` holds the entries of every unit, and `starts` the units' offsets.
    pub fn symbols<'n>(&'n self, starts: &[usize], all: &'n [Self]) -> Vec<Symbol<'n>> {
        let at = |offset: usize| {
            let entries = &all[starts.partition_point(|&start| start <= offset).checked_sub(1)?].0;
            Some(&entries[entries.binary_search_by_key(&offset, |entry| entry.offset).ok()?])
        };
        let symbol_of = |mut entry: &'n Entry<'b>| {
            for _ in 0..MAX_STEPS {
                match &entry.name {
                    Name::Own(name) => return Some(Symbol { name, attributes: entry.attributes }),
                    Name::Of(origin) => entry = at(*origin)?,
                }
            }
            None
        };
        self.0.iter().filter(|entry| entry.is_definition).filter_map(symbol_of).collect()
    }
}

fn has_flag(entry: &DebuggingInformationEntry<Bytes<'_>>, name: gimli::DwAt) -> bool {
    matches!(entry.attr_value(name), Some(AttributeValue::Flag(true)))
}

/// `None` for an entry that the index does not list.
fn attributes_of(entry: &DebuggingInformationEntry<Bytes<'_>>, is_cpp: bool) -> Option<u8> {
    let is_external = || has_flag(entry, dw::DW_AT_external);
    let (kind, is_global) = match entry.tag() {
        dw::DW_TAG_subprogram | dw::DW_TAG_inlined_subroutine => (FUNCTION, is_external()),
        dw::DW_TAG_variable | dw::DW_TAG_constant => (VARIABLE, is_external()),
        // Before DWARF 5, this declares a static member.
        dw::DW_TAG_member if has_flag(entry, dw::DW_AT_declaration) => (VARIABLE, is_external()),
        dw::DW_TAG_enumerator => (VARIABLE, is_cpp),
        dw::DW_TAG_namespace => (TYPE, true),
        dw::DW_TAG_base_type | dw::DW_TAG_typedef => (TYPE, false),
        dw::DW_TAG_class_type | dw::DW_TAG_structure_type | dw::DW_TAG_union_type | dw::DW_TAG_enumeration_type => {
            (TYPE, is_cpp)
        }
        _ => return None,
    };
    Some(if is_global { kind } else { kind | STATIC })
}
