//! `.debug_gnu_pubnames` and `.debug_gnu_pubtypes`: the names of each unit, as the compiler lists them for a linker.
//! With split DWARF they are the only source.

use gimli::Reader;
use hashbrown::HashMap;

use super::{Bytes, Symbol};

/// Adds each list under the offset of its unit.
pub fn read<'b>(mut section: Bytes<'b>, lists: &mut HashMap<usize, Vec<Symbol<'b>>>) -> gimli::Result<()> {
    while !section.is_empty() {
        let (length, format) = section.read_initial_length()?;
        let mut set = section.split(length)?;
        let (_version, unit, _unit_size) = (set.read_u16()?, set.read_offset(format)?, set.read_offset(format)?);
        let list = lists.entry(unit).or_default();
        while !set.is_empty() && set.read_offset(format)? != 0 {
            list.push(Symbol { attributes: set.read_u8()?, name: set.read_null_terminated_slice()?.slice() });
        }
    }
    Ok(())
}
