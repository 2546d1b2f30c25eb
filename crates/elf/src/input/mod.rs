//! Finding, mapping and parsing the files that the command line and the scripts name.

mod binary;
mod bitcode;
mod compressed;
mod identify;
pub mod ir;
mod load;
mod object;
pub mod possible;
pub mod properties;
mod raw;
mod requests;
mod search;
mod shared;

pub use bitcode::parse_object;
pub use compressed::decompress;
pub use load::{Item, Loaded, OpenedArchive, load, map_file};
pub use object::{Class, Object};
pub use raw::{LARGE_COMMON_INDEX, Relocation, Relocations, SectionHeader, SectionHeaders, Symbol, SymbolPlace};
pub use requests::Requests;
pub use search::under_sysroot;
pub use shared::{HIDDEN_VERSION, NO_VERSION, SharedLibrary};
