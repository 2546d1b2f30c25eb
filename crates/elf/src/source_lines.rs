//! The source line of a place in an object, for messages.
//!
//! The object's debug sections are relocated as if the section in question stood alone at one address.

use addr2line::gimli::{self, EndianSlice, LittleEndian};
use tsugi_layout::SectionId;

use crate::arch;
use crate::relocate::{load, store};
use crate::sections::{Inputs, Place};

const BASE: u64 = 0x1000_0000;

pub fn find(inputs: &Inputs, section: SectionId, offset: u64) -> Option<String> {
    let file = inputs.sections[section].file;
    let relocated = |name: &str| {
        let id = inputs.tables[file].sections().find(|&id| inputs.sections[id].name == name.as_bytes())?;
        let mut data = inputs.bodies[id].data.to_vec();
        for relocation in inputs.relocations(id).iter() {
            let definition = inputs.definition_in(file, &inputs.files[file].object.symbol(relocation.symbol));
            // Other code goes below the base, where no lookup finds it.
            let base = if definition.place == Place::Section(section) { BASE } else { 0 };
            let value = base.wrapping_add(definition.value).wrapping_add_signed(relocation.addend);
            let (size, sign) = arch::debug_field(inputs.target, relocation.kind);
            let at = relocation.offset as usize;
            let old = if sign == 0 { 0 } else { load(&data, at, size).ok()? };
            store(&mut data, at, if sign < 0 { old.wrapping_sub(value) } else { old.wrapping_add(value) }, size)
                .ok()?;
        }
        Some(data)
    };
    let sections = gimli::DwarfSections::load(|id| Ok::<_, ()>(relocated(id.name()).unwrap_or_default())).ok()?;
    let context = addr2line::Context::from_dwarf(sections.borrow(|data| EndianSlice::new(data, LittleEndian))).ok()?;
    let location = context.find_location(BASE.checked_add(offset)?).ok()??;
    let path = std::path::Path::new(location.file?);
    let shown = std::env::current_dir().ok().and_then(|folder| path.strip_prefix(folder).ok()).unwrap_or(path);
    Some(format!("{}:{}", shown.display(), location.line?))
}
