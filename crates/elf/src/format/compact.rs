//! `SHT_CREL`: relocations stored as differences in LEB128. They cannot be indexed, so they are expanded when read.

use object::read::elf::CrelIterator;

use super::encode::Encoder;
use super::records::{Relocation, RelocationTable};
use super::variant::{Addends, Variant};

/// A 32-bit relocation has 24 bits for its symbol and 8 for its type.
fn fits_narrow(relocation: &Relocation) -> bool {
    relocation.symbol < 1 << 24 && relocation.kind.0 < 1 << 8
}

pub fn decode(bytes: &[u8]) -> object::Result<(Vec<Relocation>, Addends)> {
    let entries = CrelIterator::new(bytes)?;
    let addends = if entries.is_rela() { Addends::Explicit } else { Addends::InPlace };
    // The count in the header is not to be trusted with memory: an entry takes a byte at least.
    let mut relocations = Vec::with_capacity(entries.len().min(bytes.len()));
    for entry in entries {
        let entry = entry?;
        relocations.push(Relocation {
            offset: entry.r_offset,
            kind: entry.r_type,
            symbol: entry.r_sym,
            addend: entry.r_addend,
        });
    }
    Ok((relocations, addends))
}

/// The same relocations as `SHT_REL` or `SHT_RELA` stores them.
pub fn expand(bytes: &[u8], variant: Variant) -> Result<RelocationTable, String> {
    let (relocations, addends) = decode(bytes).map_err(|error| error.to_string())?;
    if !variant.is_64 && !relocations.iter().all(fits_narrow) {
        return Err("a symbol index or a type is too large for a 32-bit file".into());
    }
    Ok(encode(&relocations, Variant { addends, ..variant }))
}

pub fn encode(relocations: &[Relocation], variant: Variant) -> RelocationTable {
    let mut bytes = vec![0; relocations.len() * variant.relocation_size() as usize];
    let mut encoder = Encoder::new(&mut bytes, variant.as_loaded());
    relocations.iter().for_each(|relocation| encoder.relocation(relocation));
    RelocationTable { bytes: bytes.leak(), has_addends: variant.has_explicit_addends() }
}
