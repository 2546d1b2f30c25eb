//! ELF as bytes: its records in either class, read in place and written field by field. Knows no CPU and no link.

mod big_endian;
mod compact;
mod decompression;
pub mod encode;
mod fields;
pub mod hash_tables;
pub mod ir;
mod object_file;
mod order;
pub mod properties;
mod records;
mod section_table;
mod shared_library;
mod small_object;
mod variant;

pub use self::compact::encode as encode_relocations;
pub use self::decompression::decompress;
pub use self::encode::{ABSOLUTE, COMMON, Encoder, LARGE_COMMON, Strings, SymbolEntry};
pub use self::fields::{
    Applied, Problem, aligned, bits, either_sign, fits_signed, in_range, load, load32, patch, sign_extend, signed,
    store, store_bytes, unsigned,
};
pub use self::object_file::{Class, Object, map_file};
pub use self::order::{ByteOrder, swap_fields, swap_records};
pub use self::properties::Property;
pub use self::records::{Relocation, RelocationTable, Relocations, SectionHeader, SectionHeaders, Symbol, SymbolPlace};
pub use self::section_table::{Outline, SectionTable, carve, plain};
pub use self::shared_library::{HIDDEN_VERSION, NO_VERSION, SharedLibrary};
pub use self::small_object::{SmallObject, SmallSymbol};
pub use self::variant::{Addends, Identity, Variant};
