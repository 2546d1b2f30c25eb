//! Types, and whether a function can be what a pointer of some type points to.
//!
//! C programs cast function pointers freely, and most such casts work. So a function is ruled out only where the call
//! could not work: it would miss an argument or a result, or take a structure for an unrelated one.

use gimli::AttributeValue;

use super::{Debug, Entry, EntryId};

/// No type is nested more deeply, unless its description is damaged.
const DEEPEST: usize = 12;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Parameter {
    /// The names of the structure, and of those that start it or that it derives from.
    StructurePointer(Vec<Vec<u8>>),
    /// To a number or to another pointer.
    PlainPointer,
    Integer,
    Float,
    VoidPointer,
    /// Whatever is not told apart.
    Anything,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Signature {
    pub parameters: Vec<Parameter>,
    /// It is variadic, or has no prototype.
    pub is_open: bool,
    /// That moves the other parameters in ways that are not followed.
    pub has_structure_by_value: bool,
    pub result: Option<Parameter>,
    /// The type that compilers give every entry of a vtable.
    pub is_of_vtable: bool,
}

impl Signature {
    /// Whether it can without a cast, but for `void *` and the sizes of integers.
    pub fn agrees_with(&self, callee: &Self) -> bool {
        let is_number = |it: &Parameter| matches!(it, Parameter::Integer | Parameter::Float);
        self.can_call(callee)
            && (self.is_open, self.result.is_some(), self.parameters.len())
                == (callee.is_open, callee.result.is_some(), callee.parameters.len())
            && self
                .parameters
                .iter()
                .zip(&callee.parameters)
                .all(|(passed, taken)| is_number(passed) == is_number(taken))
    }

    pub fn can_call(&self, callee: &Self) -> bool {
        let fits = |(passed, taken): (&Parameter, &Parameter)| match (passed, taken) {
            (Parameter::Anything | Parameter::VoidPointer, _) | (_, Parameter::Anything | Parameter::VoidPointer) => {
                true
            }
            (Parameter::StructurePointer(a), Parameter::StructurePointer(b)) => a.iter().any(|name| b.contains(name)),
            _ => passed == taken,
        };
        (self.is_open || callee.is_open) && self.parameters.iter().zip(&callee.parameters).all(fits)
            || self.has_structure_by_value
            || callee.has_structure_by_value
            || callee.parameters.len() <= self.parameters.len()
                && (callee.result.is_some() || self.result.is_none())
                && self.parameters.iter().zip(&callee.parameters).all(fits)
    }
}

fn is_structure(entry: &Entry) -> bool {
    matches!(entry.tag(), gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type)
}

fn is_pointer(entry: &Entry) -> bool {
    matches!(
        entry.tag(),
        gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type
    )
}

impl<'a> Debug<'a> {
    /// Without typedefs and qualifiers. `None` also for `void`.
    pub(super) fn type_of(&self, id: EntryId) -> Option<(EntryId, Entry<'a>)> {
        let mut found =
            self.lineage(id).find_map(|(id, entry)| self.referred(id, entry.attr_value(gimli::DW_AT_type)?))?;
        for _ in 0..DEEPEST {
            let entry = self.entry(found)?;
            match entry.tag() {
                gimli::DW_TAG_typedef
                | gimli::DW_TAG_const_type
                | gimli::DW_TAG_volatile_type
                | gimli::DW_TAG_restrict_type
                | gimli::DW_TAG_atomic_type => found = self.referred(found, entry.attr_value(gimli::DW_AT_type)?)?,
                _ => return Some((found, entry)),
            }
        }
        None
    }

    pub(super) fn pointee(&self, pointer: EntryId) -> Option<(EntryId, Entry<'a>)> {
        self.entry(pointer).filter(is_pointer).and_then(|_| self.type_of(pointer))
    }

    pub(super) fn size_of(&self, id: EntryId, entry: &Entry) -> Option<i64> {
        let size = entry.attr_value(gimli::DW_AT_byte_size).and_then(|size| size.udata_value());
        size.or(is_pointer(entry).then_some(self.units[id.unit].encoding().address_size.into()))
            .and_then(|it| it.try_into().ok())
    }

    fn name_of(&self, id: EntryId, entry: &Entry<'a>) -> Option<&'a [u8]> {
        Some(self.dwarf.attr_string(&self.units[id.unit], entry.attr_value(gimli::DW_AT_name)?).ok()?.slice())
    }

    fn members(&self, structure: EntryId) -> impl DoubleEndedIterator<Item = (i64, EntryId)> {
        self.children(structure, &[gimli::DW_TAG_member, gimli::DW_TAG_inheritance]).into_iter().filter_map(
            |(id, member)| {
                let is_plain = !member.has_attr(gimli::DW_AT_declaration) && !member.has_attr(gimli::DW_AT_bit_size);
                let offset =
                    member.attr_value(gimli::DW_AT_data_member_location).map_or(Some(0), |it| it.udata_value());
                Some((i64::try_from(offset.filter(|_| is_plain)?).ok()?, id))
            },
        )
    }

    /// Adds the types of the pointers that a value of a type has at an offset: several, in a union.
    pub(super) fn pointers_at(&self, id: EntryId, offset: i64, depth: usize, found: &mut Vec<EntryId>) -> Option<()> {
        let entry = self.entry(id).filter(|_| depth < DEEPEST && found.len() < 64)?;
        if is_pointer(&entry) {
            return (offset == 0).then(|| found.push(id));
        }
        if entry.tag() == gimli::DW_TAG_array_type {
            let (element, entry) = self.type_of(id)?;
            return self.pointers_at(
                element,
                offset.checked_rem_euclid(self.size_of(element, &entry).unwrap_or(i64::MAX))?,
                depth + 1,
                found,
            );
        }
        self.size_of(id, &entry).filter(|&size| is_structure(&entry) && (0..size).contains(&offset))?;
        let members: Vec<_> = self.members(id).filter(|&(start, _)| start <= offset).collect();
        let last_start = members.iter().map(|&(start, _)| start).max()?;
        let count = found.len();
        for &(start, member) in members.iter().filter(|&&(start, _)| start == last_start) {
            self.pointers_at(self.type_of(member)?.0, offset - start, depth + 1, found);
        }
        (found.len() > count).then_some(())
    }

    /// Of a function, or of a function's type.
    pub(super) fn signature(&self, id: EntryId) -> Option<Signature> {
        let (declaration, entry) = self.lineage(id).last()?;
        let result = self.type_of(id);
        let mut signature = Signature {
            parameters: Vec::new(),
            is_open: false,
            has_structure_by_value: result.as_ref().is_some_and(|(_, entry)| is_structure(entry)),
            result: result.map(|(id, entry)| self.parameter(id, &entry)),
            is_of_vtable: false,
        };
        for (id, child) in
            self.children(declaration, &[gimli::DW_TAG_formal_parameter, gimli::DW_TAG_unspecified_parameters])
        {
            match self.type_of(id).filter(|_| child.tag() == gimli::DW_TAG_formal_parameter) {
                Some((id, entry)) if !is_structure(&entry) => signature.parameters.push(self.parameter(id, &entry)),
                Some(_) => signature.has_structure_by_value = true,
                None => signature.is_open = true,
            }
        }
        matches!(entry.tag(), gimli::DW_TAG_subprogram | gimli::DW_TAG_subroutine_type).then_some(signature)
    }

    pub(super) fn signature_of_pointer(&self, pointer: EntryId) -> Option<Signature> {
        let is_of_vtable = self.name_of(pointer, &self.entry(pointer)?) == Some(b"__vtbl_ptr_type");
        let signature = self.signature(self.pointee(pointer)?.0)?;
        // `void (*)(void)` is also C's way to keep a pointer to any function.
        let is_generic = signature.parameters.is_empty() && signature.result.is_none();
        Some(Signature { is_of_vtable, is_open: signature.is_open || is_of_vtable || is_generic, ..signature })
    }

    fn parameter(&self, id: EntryId, entry: &Entry) -> Parameter {
        match (entry.tag(), entry.attr_value(gimli::DW_AT_encoding)) {
            (gimli::DW_TAG_base_type, Some(AttributeValue::Encoding(gimli::DW_ATE_float))) => Parameter::Float,
            (gimli::DW_TAG_base_type | gimli::DW_TAG_enumeration_type, _) => Parameter::Integer,
            _ if is_pointer(entry) && self.pointee(id).is_none() => Parameter::VoidPointer,
            _ if self.pointee(id).is_some_and(|(_, it)| it.tag() == gimli::DW_TAG_base_type || is_pointer(&it)) => {
                Parameter::PlainPointer
            }
            _ => {
                let mut names = Vec::new();
                let structure = self.pointee(id).filter(|(_, entry)| is_structure(entry));
                let is_known = structure.and_then(|(id, entry)| self.add_names(id, &entry, &mut names));
                is_known.map_or(Parameter::Anything, |()| Parameter::StructurePointer(names))
            }
        }
    }

    /// A structure with no name of its own goes by those of its members. So does one with a name, because C programs
    /// also make one structure start like another by repeating the first member.
    fn add_names(&self, id: EntryId, entry: &Entry<'a>, names: &mut Vec<Vec<u8>>) -> Option<()> {
        if names.len() > 4 * DEEPEST || entry.has_attr(gimli::DW_AT_declaration) {
            return None;
        }
        names.push(self.name_of(id, entry).map_or_else(|| format!("{id:?}").into_bytes(), <[u8]>::to_vec));
        for (offset, member) in self.members(id) {
            let found = self.entry(member)?;
            if offset != 0 && found.tag() != gimli::DW_TAG_inheritance {
                continue;
            }
            names.extend(self.name_of(member, &found).map(|name| [b".", name].concat()));
            if let Some((inner, entry)) = self.type_of(member).filter(|(_, entry)| is_structure(entry)) {
                self.add_names(inner, &entry, names)?;
            }
        }
        Some(())
    }
}
