//! Entries for types, their members, namespaces, and the declarations of functions.

use gimli::constants::*;
use gimli::write::{AttributeValue, UnitEntryId};
use tsugi_bitcode::bitstream::Fields;

use super::Writer;
use crate::ir::metadata::{Node, kind};

/// Of namespaces and classes. Damaged ones may form a cycle.
pub const MAX_NESTING: usize = 64;

const INCOMPLETE: u64 = 1 << 2;
pub const ARTIFICIAL: u64 = 1 << 6;
const PROTOTYPED: u64 = 1 << 8;
const VIRTUAL: u64 = 1 << 5;
const VECTOR: u64 = 1 << 11;
const STATIC_MEMBER: u64 = 1 << 12;
const BIT_FIELD: u64 = 1 << 19;
const NO_RETURN: u64 = 1 << 20;
const ENUM_CLASS: u64 = 1 << 24;

/// The fields of derived and composite types.
const SIZE: usize = 7;
const OFFSET: usize = 9;
const ELEMENTS: usize = 11;
/// The field of a subroutine type that lists its result and then its parameters.
const SIGNATURE: usize = 2;
/// The field of a subprogram that has the two flags below.
const PROPERTIES: usize = 9;
const IS_LOCAL: u64 = 1 << 2;
const IS_DEFINITION: u64 = 1 << 3;

fn tag(node: Node) -> Option<DwTag> {
    match node.kind {
        kind::BASIC_TYPE | kind::DERIVED_TYPE | kind::COMPOSITE_TYPE => {
            u16::try_from(node.number(1)).ok().filter(|&tag| tag != 0).map(DwTag)
        }
        kind::SUBROUTINE_TYPE => Some(DW_TAG_subroutine_type),
        kind::SUBPROGRAM => Some(DW_TAG_subprogram),
        kind::NAMESPACE => Some(DW_TAG_namespace),
        _ => None,
    }
}

impl<'a> Writer<'a> {
    pub(super) fn entry(&mut self, node: Node<'a>) -> Option<UnitEntryId> {
        self.nested_entry(node, 0)
    }

    fn nested_entry(&mut self, node: Node<'a>, depth: usize) -> Option<UnitEntryId> {
        let (key, tag) = (self.key(node), tag(node)?);
        if let Some(&entry) = self.entries.get(&key) {
            return Some(entry);
        }
        let parent = self.container(node, depth);
        // Making a class makes its members.
        Some(self.entries.get(&key).copied().unwrap_or_else(|| {
            let entry = self.add_entry(node, parent, tag);
            self.add_members(node, entry);
            entry
        }))
    }

    fn add_entry(&mut self, node: Node<'a>, parent: UnitEntryId, tag: DwTag) -> UnitEntryId {
        let entry = self.dwarf.unit.add(parent, tag);
        self.entries.insert(self.key(node), entry);
        self.unfilled.push((node, entry));
        entry
    }

    /// They are made at once, so that they stand in their order.
    fn add_members(&mut self, node: Node<'a>, entry: UnitEntryId) {
        let members = node.list(ELEMENTS).flatten().filter(|_| node.kind == kind::COMPOSITE_TYPE);
        for member in members.filter(|member| matches!(member.kind, kind::DERIVED_TYPE | kind::SUBPROGRAM)) {
            if let Some(tag) = tag(member).filter(|_| !self.entries.contains_key(&self.key(member))) {
                self.add_entry(member, entry, tag);
            }
        }
    }

    /// The class or the namespace around a node, or else the unit. The types of a function go there too.
    pub(super) fn container(&mut self, node: Node<'a>, depth: usize) -> UnitEntryId {
        let is_outside = |scope: &Node| match node.kind {
            kind::SUBPROGRAM if node.number(PROPERTIES) & IS_DEFINITION == 0 => false,
            kind::SUBPROGRAM | kind::GLOBAL_VARIABLE => scope.kind == kind::COMPOSITE_TYPE,
            _ => false,
        };
        let scope = node
            .scope()
            .filter(|scope| matches!(scope.kind, kind::COMPOSITE_TYPE | kind::NAMESPACE) && !is_outside(scope));
        let chain = std::iter::successors(scope, |scope| scope.scope());
        let is_shallow = depth > 0 || chain.take(MAX_NESTING).count() < MAX_NESTING;
        scope
            .filter(|_| is_shallow)
            .and_then(|scope| self.nested_entry(scope, depth + 1))
            .unwrap_or(self.dwarf.unit.root())
    }

    /// No type is `void`.
    pub(super) fn set_type(&mut self, entry: UnitEntryId, ty: Option<Node<'a>>) {
        if let Some(ty) = ty.and_then(|ty| self.entry(ty)) {
            self.set(entry, DW_AT_type, AttributeValue::UnitRef(ty));
        }
    }

    pub(super) fn fill_entries(&mut self) {
        while let Some((node, entry)) = self.unfilled.pop() {
            match node.kind {
                kind::BASIC_TYPE => self.basic_type(node, entry),
                kind::DERIVED_TYPE => self.derived_type(node, entry),
                kind::COMPOSITE_TYPE => self.composite_type(node, entry),
                kind::SUBROUTINE_TYPE => {
                    self.set_type(entry, node.list(SIGNATURE).next().flatten());
                    self.set_flag(entry, DW_AT_prototyped, true);
                    self.parameter_types(node, entry);
                }
                kind::SUBPROGRAM if node.number(PROPERTIES) & IS_DEFINITION != 0 => {
                    self.subprogram(node, entry);
                    self.set(entry, DW_AT_inline, AttributeValue::Inline(DW_INL_inlined));
                }
                kind::SUBPROGRAM => {
                    self.subprogram(node, entry);
                    self.set_flag(entry, DW_AT_declaration, true);
                    node.ty().into_iter().for_each(|ty| self.parameter_types(ty, entry));
                }
                _ => {
                    self.set_string(entry, DW_AT_name, node.name());
                    self.set_flag(entry, DW_AT_export_symbols, node.number(0) & 2 != 0);
                }
            }
        }
    }

    /// What a function's declaration, its definition and its inlined copies have in common.
    pub(super) fn subprogram(&mut self, node: Node<'a>, entry: UnitEntryId) {
        const DECLARATION: usize = 14;
        if let Some(declaration) = node.node(DECLARATION).and_then(|node| self.entry(node)) {
            self.set(entry, DW_AT_specification, AttributeValue::UnitRef(declaration));
        }
        self.set_declaration(entry, node);
        self.set_string(entry, DW_AT_linkage_name, node.string(3));
        self.set_type(entry, node.ty().and_then(|ty| ty.list(SIGNATURE).next().flatten()));
        self.set_flag(entry, DW_AT_prototyped, node.flags() & PROTOTYPED != 0);
        self.set_flag(entry, DW_AT_noreturn, node.flags() & NO_RETURN != 0);
        self.set_flag(entry, DW_AT_external, node.number(PROPERTIES) & IS_LOCAL == 0);
    }

    pub(super) fn is_variadic(subprogram: Node) -> bool {
        subprogram.ty().is_some_and(|ty| ty.list(SIGNATURE).skip(1).any(|parameter| parameter.is_none()))
    }

    fn parameter_types(&mut self, signature: Node<'a>, entry: UnitEntryId) {
        for ty in signature.list(SIGNATURE).skip(1) {
            let parameter = self
                .dwarf
                .unit
                .add(entry, if ty.is_some() { DW_TAG_formal_parameter } else { DW_TAG_unspecified_parameters });
            self.set_type(parameter, ty);
            self.set_flag(parameter, DW_AT_artificial, ty.is_some_and(|ty| ty.flags() & ARTIFICIAL != 0));
        }
    }

    fn basic_type(&mut self, node: Node<'a>, entry: UnitEntryId) {
        self.set_string(entry, DW_AT_name, node.name());
        if tag(node) == Some(DW_TAG_base_type) {
            self.set(entry, DW_AT_encoding, AttributeValue::Encoding(DwAte(node.number(5) as u8)));
            self.set_number(entry, DW_AT_byte_size, node.constant(3).unwrap_or(0).div_ceil(8));
        }
    }

    fn derived_type(&mut self, node: Node<'a>, entry: UnitEntryId) {
        const EXTRA: usize = 11;
        self.set_declaration(entry, node);
        self.set_type(entry, node.ty());
        let [size, offset] = [SIZE, OFFSET].map(|index| node.constant(index).unwrap_or(0));
        let (tag, flags) = (tag(node).unwrap_or(DW_TAG_null), node.flags());
        if flags & STATIC_MEMBER != 0 {
            self.set_flag(entry, DW_AT_external, true);
            self.set_flag(entry, DW_AT_declaration, true);
            if let Some(value) = node.constant(EXTRA) {
                self.set(entry, DW_AT_const_value, AttributeValue::Sdata(value as i64));
            }
        } else if flags & BIT_FIELD != 0 {
            self.set_number(entry, DW_AT_bit_size, size);
            self.set_number(entry, DW_AT_data_bit_offset, offset);
        } else if tag == DW_TAG_inheritance && flags & VIRTUAL != 0 {
            self.set(entry, DW_AT_virtuality, AttributeValue::Virtuality(DW_VIRTUALITY_virtual));
            self.set(
                entry,
                DW_AT_data_member_location,
                AttributeValue::Exprloc(super::expressions::virtual_base(offset)),
            );
        } else if tag == DW_TAG_member || tag == DW_TAG_inheritance {
            self.set_number(entry, DW_AT_data_member_location, offset / 8);
        } else if let Some(class) =
            node.node(EXTRA).filter(|_| tag == DW_TAG_ptr_to_member_type).and_then(|class| self.entry(class))
        {
            self.set(entry, DW_AT_containing_type, AttributeValue::UnitRef(class));
        }
    }

    fn composite_type(&mut self, node: Node<'a>, entry: UnitEntryId) {
        self.set_declaration(entry, node);
        self.set_type(entry, node.ty());
        self.set_flag(entry, DW_AT_declaration, node.flags() & INCOMPLETE != 0);
        self.set_flag(entry, DW_AT_enum_class, node.flags() & ENUM_CLASS != 0);
        self.set_flag(entry, DW_AT_GNU_vector, node.flags() & VECTOR != 0);
        if node.flags() & INCOMPLETE == 0 && tag(node) != Some(DW_TAG_array_type) {
            self.set_number(entry, DW_AT_byte_size, node.constant(SIZE).unwrap_or(0) / 8);
        }
        for element in node.list(ELEMENTS).flatten() {
            match element.kind {
                kind::SUBRANGE => {
                    let range = self.dwarf.unit.add(entry, DW_TAG_subrange_type);
                    // An array of unknown size has a negative count, and one of variable size no constant.
                    if let Some(count) = element.constant(1).filter(|&count| count as i64 >= 0) {
                        self.set_number(range, DW_AT_count, count);
                    }
                }
                kind::ENUMERATOR => self.enumerator(element, entry),
                _ => {}
            }
        }
    }

    fn enumerator(&mut self, node: Node<'a>, enumeration: UnitEntryId) {
        const IS_UNSIGNED: u64 = 2;
        let entry = self.dwarf.unit.add(enumeration, DW_TAG_enumerator);
        self.set_string(entry, DW_AT_name, node.name());
        let (bits, spare) = (Fields(&[node.number(3)]).signed().unwrap_or(0), 64 - node.number(1).clamp(1, 64));
        let is_signed = node.number(0) & IS_UNSIGNED == 0;
        let value =
            if is_signed { AttributeValue::Sdata(bits << spare >> spare) } else { AttributeValue::Udata(bits as u64) };
        self.set(entry, DW_AT_const_value, value);
    }
}
