//! The entries of a `.note.gnu.property` section.

use object::Endianness;
use object::elf::{FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, NoteIterator};

use super::order::ByteOrder;
use super::variant::Identity;

#[derive(Clone, Copy)]
pub struct Property {
    pub kind: u32,
    pub data: &'static [u8],
    pub order: ByteOrder,
}

impl Property {
    /// Its value, if it is one of those with 32 bits.
    pub fn bits(self) -> Option<u32> {
        (self.data.len() == 4).then(|| self.order.number(self.data) as u32)
    }
}

/// A damaged section claims nothing.
pub fn properties(section: &'static [u8], Identity { is_64, order, .. }: Identity) -> Vec<Property> {
    if is_64 {
        read::<FileHeader64<Endianness>>(section, 8, order)
    } else {
        read::<FileHeader32<Endianness>>(section, 4, order)
    }
    .unwrap_or_default()
}

fn read<Elf: FileHeader<Endian = Endianness>>(
    section: &'static [u8],
    alignment: Elf::Word,
    order: ByteOrder,
) -> object::Result<Vec<Property>> {
    let (mut notes, mut found) = (NoteIterator::<Elf>::new(order.endianness(), alignment, section)?, Vec::new());
    while let Some(note) = notes.next()? {
        let Some(mut list) = note.gnu_properties(order.endianness()) else { continue };
        while let Some(property) = list.next()? {
            found.push(Property { kind: property.pr_type().0, data: property.pr_data(), order });
        }
    }
    Ok(found)
}
