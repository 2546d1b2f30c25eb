//! `.debug_aranges`: the address and length of each piece of a unit's code.

use crate::code::Meaning;
use crate::editor::Editor;
use crate::error::{Problem, Result};

pub fn follow(editor: &mut Editor<'_, '_>, section: usize) -> Result<()> {
    let mut sets = editor.whole(section)?;
    while !sets.is_empty() {
        let start = sets.place();
        let mut set = sets.unit()?;
        // The version, and the offset of the unit.
        set.body.skip(2 + u64::from(set.offset_size()))?;
        let (address_size, segment_size) = (set.body.byte()?, set.body.byte()?);
        if address_size == 0 || segment_size != 0 {
            return Err(Problem::Unsupported("segmented addresses").at(start));
        }
        let header_size = set.body.offset() - start.offset;
        set.body.skip(header_size.next_multiple_of(2 * u64::from(address_size)) - header_size)?;
        while !set.body.is_empty() {
            let (address, length) = (set.body.fixed(address_size)?, set.body.fixed(address_size)?);
            if let Some(address) = editor.address(&address, Meaning::Instruction)? {
                editor.distance(&length, address, Meaning::Instruction)?;
            }
        }
    }
    Ok(())
}
