//! Build attributes, in the format that Arm and RISC-V share: a vendor's list of tags with numbers or strings.

use std::collections::BTreeMap;

use object::Endianness;
use object::elf::{FileHeader32, SHF_EXECINSTR, SectionType, Tag_File};
use object::read::elf::AttributesSection;
use tsugi_base::{Result, leb128};
use tsugi_layout::FileId;

use crate::format::{ByteOrder, Object};
use crate::inputs::{Inputs, Role};

#[derive(Clone, Default, PartialEq)]
pub struct Attributes {
    /// The text that follows the number of the one tag that has both.
    pub text_of_double: Vec<u8>,
    pub numbers: BTreeMap<u64, u64>,
    pub texts: BTreeMap<u64, Vec<u8>>,
}

pub struct Vendor {
    pub name: &'static [u8],
    pub is_text: fn(u64) -> bool,
    /// The tag that has a number and then a text. Only the number is read, and it is not written.
    pub double_tag: Option<u64>,
}

impl Attributes {
    pub fn number(&self, tag: u64) -> u64 {
        self.numbers.get(&tag).copied().unwrap_or(0)
    }
}

impl Vendor {
    /// The attributes of each file that has some. A library's members mostly repeat each other; repeats are left out.
    pub fn read_all(&self, inputs: &Inputs) -> Result<Vec<(FileId, Attributes)>> {
        let mut seen = hashbrown::HashSet::new();
        let distinct = inputs
            .with_role(Role::Attributes)
            .filter(|&id| !inputs.bodies[id].data.is_empty() && seen.insert(inputs.bodies[id].data));
        let read = |id| {
            let file = inputs.sections[id].file;
            Ok((
                file,
                self.read(inputs.bodies[id].data, inputs.target.order)
                    .map_err(|error| inputs.files[file].object.damaged(error))?,
            ))
        };
        distinct.map(read).collect()
    }

    /// A shared library's attributes. They are not merged, so a library that lacks them or has damaged ones says nothing.
    pub fn read_library(&self, library: &Object, kind: SectionType) -> Option<Attributes> {
        let header = library.sections().find(|header| header.kind == kind)?;
        self.read(library.contents(&header).ok()?, library.order).ok()
    }

    fn read(&self, data: &[u8], order: ByteOrder) -> object::Result<Attributes> {
        let mut attributes = Attributes::default();
        for subsection in AttributesSection::<FileHeader32<Endianness>>::new(order.endianness(), data)?.subsections()? {
            let subsection = subsection?;
            for scope in subsection.subsubsections().filter(|_| subsection.vendor() == self.name) {
                let scope = scope?;
                let mut reader = scope.attributes();
                while let Some(tag) = reader.read_tag()?.filter(|_| scope.tag() == Tag_File) {
                    if Some(tag) == self.double_tag {
                        attributes.numbers.insert(tag, reader.read_integer()?);
                        attributes.text_of_double = reader.read_string()?.to_vec();
                    } else if (self.is_text)(tag) {
                        attributes.texts.insert(tag, reader.read_string()?.to_vec());
                    } else {
                        attributes.numbers.insert(tag, reader.read_integer()?);
                    }
                }
            }
        }
        Ok(attributes)
    }

    /// Empty if there is nothing to say.
    pub fn encode(&self, attributes: &Attributes, order: ByteOrder) -> Vec<u8> {
        let numbers = attributes
            .numbers
            .iter()
            .filter(|&(&tag, &value)| value != 0 && Some(tag) != self.double_tag)
            .map(|(&tag, &value)| (tag, leb128::unsigned_bytes(value)));
        let texts = attributes.texts.iter().map(|(&tag, text)| (tag, [text, &[0][..]].concat()));
        let fields: BTreeMap<u64, Vec<u8>> = numbers.chain(texts).collect();
        let body: Vec<u8> =
            fields.into_iter().flat_map(|(tag, value)| [leb128::unsigned_bytes(tag), value].concat()).collect();
        if body.is_empty() {
            return body;
        }
        let scope_size = 5 + body.len() as u32;
        let vendor_size = 5 + self.name.len() as u32 + scope_size;
        [&b"A"[..], &order.u32(vendor_size), self.name, &[0, Tag_File.0], &order.u32(scope_size), &body].concat()
    }
}

/// Only files with code have an ABI.
pub fn has_code(inputs: &Inputs, file: FileId) -> bool {
    inputs.tables[file].sections().any(|id| inputs.sections[id].has(SHF_EXECINSTR))
}

pub fn libraries_with_code(inputs: &Inputs) -> impl Iterator<Item = &Object> {
    let libraries = inputs.symbols.shared.libraries.iter().map(|library| &library.object);
    libraries.filter(|library| library.sections().any(|header| header.has(SHF_EXECINSTR)))
}
