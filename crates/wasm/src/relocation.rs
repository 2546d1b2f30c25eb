//! Relocations: their kinds, and reading and writing them.
//!
//! They stay as the object encodes them and are decoded on each use, which is cheaper than the memory to hold them.

use tsugi_base::leb128::write_padded;
use wasm_encoder::Encode;
use wasmparser::BinaryReader;

/// What a relocation computes from its symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    FunctionIndex,
    /// A function pointer.
    Slot,
    /// A function pointer, less `__table_base`.
    RelativeSlot,
    Address,
    /// An address, less `__memory_base`.
    RelativeAddress,
    /// An address, less that of the relocated field.
    Distance,
    ThreadOffset,
    /// The index of a type; the relocation names no symbol.
    TypeIndex,
    /// The index of a global; for a function or data, of the global that holds its address.
    GlobalIndex,
    TagIndex,
    TableIndex,
    CodeOffset,
    SectionOffset,
}

/// How the value is stored. The LEB forms are padded to their greatest length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Unsigned32,
    Signed32,
    Unsigned64,
    Signed64,
    Word32,
    Word64,
}

/// Indexed by relocation type.
const TYPES: [(Meaning, Field, &str); 27] = {
    use Field::*;
    use Meaning::*;
    [
        (FunctionIndex, Unsigned32, "FUNCTION_INDEX_LEB"),
        (Slot, Signed32, "TABLE_INDEX_SLEB"),
        (Slot, Word32, "TABLE_INDEX_I32"),
        (Address, Unsigned32, "MEMORY_ADDR_LEB"),
        (Address, Signed32, "MEMORY_ADDR_SLEB"),
        (Address, Word32, "MEMORY_ADDR_I32"),
        (TypeIndex, Unsigned32, "TYPE_INDEX_LEB"),
        (GlobalIndex, Unsigned32, "GLOBAL_INDEX_LEB"),
        (CodeOffset, Word32, "FUNCTION_OFFSET_I32"),
        (SectionOffset, Word32, "SECTION_OFFSET_I32"),
        (TagIndex, Unsigned32, "TAG_INDEX_LEB"),
        (RelativeAddress, Signed32, "MEMORY_ADDR_REL_SLEB"),
        (RelativeSlot, Signed32, "TABLE_INDEX_REL_SLEB"),
        (GlobalIndex, Word32, "GLOBAL_INDEX_I32"),
        (Address, Unsigned64, "MEMORY_ADDR_LEB64"),
        (Address, Signed64, "MEMORY_ADDR_SLEB64"),
        (Address, Word64, "MEMORY_ADDR_I64"),
        (RelativeAddress, Signed64, "MEMORY_ADDR_REL_SLEB64"),
        (Slot, Signed64, "TABLE_INDEX_SLEB64"),
        (Slot, Word64, "TABLE_INDEX_I64"),
        (TableIndex, Unsigned32, "TABLE_NUMBER_LEB"),
        (ThreadOffset, Signed32, "MEMORY_ADDR_TLS_SLEB"),
        (CodeOffset, Word64, "FUNCTION_OFFSET_I64"),
        (Distance, Word32, "MEMORY_ADDR_LOCREL_I32"),
        (RelativeSlot, Signed64, "TABLE_INDEX_REL_SLEB64"),
        (ThreadOffset, Signed64, "MEMORY_ADDR_TLS_SLEB64"),
        (FunctionIndex, Word32, "FUNCTION_INDEX_I32"),
    ]
};

impl Meaning {
    fn has_addend(self) -> bool {
        use Meaning::*;
        matches!(self, Address | RelativeAddress | Distance | ThreadOffset | CodeOffset | SectionOffset)
    }
}

impl Field {
    #[inline]
    pub fn width(self) -> usize {
        match self {
            Self::Word32 => 4,
            Self::Unsigned32 | Self::Signed32 => 5,
            Self::Word64 => 8,
            Self::Unsigned64 | Self::Signed64 => 10,
        }
    }

    pub fn is_64(self) -> bool {
        matches!(self, Self::Word64 | Self::Unsigned64 | Self::Signed64)
    }

    /// Overwrites the start of `bytes`. Values wrap, as addresses do.
    #[inline(always)]
    pub fn write(self, bytes: &mut [u8], value: u64) {
        match self {
            Self::Word32 => bytes[..4].copy_from_slice(&(value as u32).to_le_bytes()),
            Self::Word64 => bytes[..8].copy_from_slice(&value.to_le_bytes()),
            Self::Unsigned32 => write_padded(&mut bytes[..5], value as u32),
            Self::Signed32 => write_padded(&mut bytes[..5], value as i32),
            Self::Unsigned64 => write_padded(&mut bytes[..10], value),
            Self::Signed64 => write_padded(&mut bytes[..10], value as i64),
        }
    }

    /// Appends the value without padding.
    pub fn append_shortest(self, bytes: &mut Vec<u8>, value: u64) {
        match self {
            Self::Word32 | Self::Word64 => bytes.extend(&value.to_le_bytes()[..self.width()]),
            Self::Unsigned32 => (value as u32).encode(bytes),
            Self::Signed32 => (value as i32).encode(bytes),
            Self::Unsigned64 => value.encode(bytes),
            Self::Signed64 => (value as i64).encode(bytes),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    type_number: u8,
    pub meaning: Meaning,
    pub field: Field,
    /// From the start of the section's contents.
    pub offset: u32,
    /// A symbol of the object or, for [`Meaning::TypeIndex`], a type.
    pub index: u32,
    pub addend: i64,
}

impl Relocation {
    pub fn name(&self) -> String {
        format!("R_WASM_{}", TYPES[usize::from(self.type_number)].2)
    }

    pub fn symbol(&self) -> Option<usize> {
        (self.meaning != Meaning::TypeIndex).then_some(self.index as usize)
    }

    pub fn encode(&self, bytes: &mut Vec<u8>) {
        bytes.push(self.type_number);
        self.offset.encode(bytes);
        self.index.encode(bytes);
        if self.meaning.has_addend() {
            self.addend.encode(bytes);
        }
    }
}

/// Encoded relocations. Iteration stops before an entry that cannot be decoded, which [`Self::problem`] describes.
#[derive(Clone, Copy, Default)]
pub struct Relocations<'a>(pub &'a [u8]);

impl Relocations<'_> {
    /// Why iteration has stopped, unless it has reached the end.
    pub fn problem(&self) -> Option<String> {
        Some(match *self.0.first()? {
            number if usize::from(number) >= TYPES.len() => format!("relocation type {number} is not supported"),
            _ => "a relocation is cut short".into(),
        })
    }
}

impl Iterator for Relocations<'_> {
    type Item = Relocation;

    #[inline(always)]
    fn next(&mut self) -> Option<Relocation> {
        let (&type_number, rest) = self.0.split_first()?;
        let &(meaning, field, _) = TYPES.get(usize::from(type_number))?;
        let has_addend = meaning.has_addend();
        let (offset, index, addend, size) = match rest.first_chunk().and_then(|&word| short_entry(word, has_addend)) {
            Some(entry) => entry,
            None => long_entry(rest, has_addend)?,
        };
        let (offset, index) = (offset.try_into().ok()?, index.try_into().ok()?);
        self.0 = &rest[size..];
        Some(Relocation { type_number, meaning, field, offset, index, addend })
    }
}

/// Offset, index, addend, and how many bytes encode them.
type Entry = (u64, u64, i64, usize);

/// Decodes an entry that fits in one word, as nearly all do, without a branch on its numbers' lengths.
#[inline(always)]
fn short_entry(bytes: [u8; 8], has_addend: bool) -> Option<Entry> {
    let word = u64::from_le_bytes(bytes);
    // A clear top bit ends a number. Each step forgets the first end that is left.
    let from_offset = !word & 0x8080_8080_8080_8080;
    let from_index = from_offset & from_offset.wrapping_sub(1);
    let from_last = from_index & from_index.wrapping_sub(has_addend.into());
    if from_last == 0 {
        return None;
    }
    let [offset_end, index_end, end] = [from_offset, from_index, from_last].map(|ends| ends.trailing_zeros() / 8 + 1);
    // Closes the gaps between the groups of seven bits: in pairs, in fours, and then all eight.
    let bits = word & 0x007f_007f_007f_007f | (word & 0x7f00_7f00_7f00_7f00) >> 1;
    let bits = bits & 0x0000_3fff_0000_3fff | (bits & 0x3fff_0000_3fff_0000) >> 2;
    let bits = bits & 0x0000_0000_0fff_ffff | (bits & 0x0fff_ffff_0000_0000) >> 4;
    let up_to = |end: u32| bits & !(u64::MAX << (7 * end));
    let addend = (bits << (64 - 7 * end)).cast_signed().wrapping_shr(64 - 7 * (end - index_end));
    Some((up_to(offset_end), up_to(index_end) >> (7 * offset_end), if has_addend { addend } else { 0 }, end as usize))
}

#[cold]
fn long_entry(bytes: &[u8], has_addend: bool) -> Option<Entry> {
    let mut reader = BinaryReader::new(bytes, 0);
    let (offset, index) = (reader.read_var_u64().ok()?, reader.read_var_u64().ok()?);
    let addend = if has_addend { reader.read_var_i64().ok()? } else { 0 };
    Some((offset, index, addend, reader.current_position()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The values on either side of each power of two, where encodings change length.
    fn edges() -> impl Iterator<Item = u64> {
        (0..64).flat_map(|bit| [1u64 << bit, (1 << bit) - 1]).flat_map(|value| [value, !value])
    }

    #[test]
    fn every_type_survives_encoding_with_any_addend() {
        let mut written = Vec::new();
        for (number, &(meaning, field, _)) in TYPES.iter().enumerate() {
            written.extend(edges().map(|value| {
                let addend = if meaning.has_addend() { value as i64 } else { 0 };
                Relocation {
                    type_number: number as u8,
                    meaning,
                    field,
                    offset: value as u32,
                    index: (value % 300) as u32,
                    addend,
                }
            }));
        }
        let mut bytes = Vec::new();
        written.iter().for_each(|relocation| relocation.encode(&mut bytes));
        assert_eq!(Relocations(&bytes).collect::<Vec<_>>(), written);
    }

    #[test]
    fn padded_fields_read_back_at_their_full_width() {
        for value in edges() {
            let mut bytes = Vec::new();
            for field in [Field::Unsigned32, Field::Signed32, Field::Unsigned64, Field::Signed64] {
                let start = bytes.len();
                bytes.resize(start + field.width(), 0);
                field.write(&mut bytes[start..], value);
            }
            let mut reader = BinaryReader::new(&bytes, 0);
            assert_eq!(reader.read_var_u32().unwrap(), value as u32);
            assert_eq!(reader.read_var_i32().unwrap(), value as i32);
            assert_eq!(reader.read_var_u64().unwrap(), value);
            assert_eq!(reader.read_var_i64().unwrap(), value as i64);
            assert!(reader.eof());
        }
    }

    #[test]
    fn an_entry_that_cannot_be_decoded_is_described() {
        for (bytes, problem) in
            [(&[99, 0, 0][..], "relocation type 99 is not supported"), (&[3, 0, 0], "a relocation is cut short")]
        {
            let mut relocations = Relocations(bytes);
            assert_eq!(relocations.next(), None);
            assert_eq!(relocations.problem().as_deref(), Some(problem));
        }
    }
}
