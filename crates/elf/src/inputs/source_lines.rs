//! The source line of a place in an object, for messages.
//!
//! The object's debug sections are relocated as if the section in question stood alone at one address.

use addr2line::gimli::{self, EndianSlice};
use tsugi_layout::SectionId;

use super::{Inputs, Place};
use crate::target::DataField;

const BASE: u64 = 0x1000_0000;

fn find(inputs: &Inputs, section: SectionId, offset: u64) -> Option<String> {
    let (file, order) = (inputs.sections[section].file, inputs.target.order);
    let relocated = |name: &str| {
        let id = inputs.tables[file].sections().find(|&id| inputs.sections[id].name == name.as_bytes())?;
        let mut data = inputs.bodies[id].data.to_vec();
        for relocation in inputs.relocations(id).iter() {
            let definition = inputs.definition_in(file, &inputs.files[file].object.symbol(relocation.symbol));
            // Other code goes below the base, where no lookup finds it.
            let base = if definition.place == Place::Section(section) { BASE } else { 0 };
            let Some(DataField { size, operation }) = (inputs.target.cpu.relocations.data_field)(relocation.kind)
            else {
                continue;
            };
            let value = base.wrapping_add(definition.value).wrapping_add_signed(inputs.addend(id, &relocation).ok()?);
            let at = relocation.offset as usize;
            let value = operation.apply(order.load(&data, at, size).ok()?, value);
            order.store(&mut data, at, value, size).ok()?;
        }
        Some(data)
    };
    let sections = gimli::DwarfSections::load(|id| Ok::<_, ()>(relocated(id.name()).unwrap_or_default())).ok()?;
    let endian = if order.is_big() { gimli::RunTimeEndian::Big } else { gimli::RunTimeEndian::Little };
    let context = addr2line::Context::from_dwarf(sections.borrow(|data| EndianSlice::new(data, endian))).ok()?;
    let location = context.find_location(BASE.checked_add(offset)?).ok()??;
    let path = std::path::Path::new(location.file?);
    let shown = std::env::current_dir().ok().and_then(|folder| path.strip_prefix(folder).ok()).unwrap_or(path);
    Some(format!("{}:{}", shown.display(), location.line?))
}

/// "at main.c:12 in main.o:(.text+0x1c)", with as much of that as is known.
pub fn describe_place(inputs: &Inputs, section: SectionId, offset: u64) -> String {
    let line = find(inputs, section, offset).map(|line| format!("at {line} ")).unwrap_or_default();
    format!("{line}in {}", inputs.describe(section, offset))
}

/// How many faults get the costly details: functions, source lines and near spellings.
pub const DETAILED: usize = 50;
