//! The entries of a `.note.gnu.property` section.

use object::elf::{FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, NoteIterator};

use super::variant::{ENDIAN, Endian};

#[derive(Clone, Copy)]
pub struct Property {
    pub kind: u32,
    pub data: &'static [u8],
}

impl Property {
    /// Its value, if it is one of those with 32 bits.
    pub fn bits(self) -> Option<u32> {
        self.data.try_into().ok().map(u32::from_le_bytes)
    }
}

/// A damaged section claims nothing.
pub fn properties(section: &'static [u8], is_64: bool) -> Vec<Property> {
    if is_64 { read::<FileHeader64<Endian>>(section, 8) } else { read::<FileHeader32<Endian>>(section, 4) }
        .unwrap_or_default()
}

fn read<Elf: FileHeader<Endian = Endian>>(
    section: &'static [u8],
    alignment: Elf::Word,
) -> object::Result<Vec<Property>> {
    let (mut notes, mut found) = (NoteIterator::<Elf>::new(ENDIAN, alignment, section)?, Vec::new());
    while let Some(note) = notes.next()? {
        let Some(mut list) = note.gnu_properties(ENDIAN) else { continue };
        while let Some(property) = list.next()? {
            found.push(Property { kind: property.pr_type().0, data: property.pr_data() });
        }
    }
    Ok(found)
}
