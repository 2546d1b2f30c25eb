//! What shared libraries offer and want. Their definitions never override a file's, so they are kept beside them.

use hashbrown::HashMap;

use super::symbols::SymbolId;
use crate::format::{SharedLibrary, Symbol};

bitflags::bitflags! {
    /// How a symbol relates to other modules.
    #[derive(Clone, Copy, Default)]
    pub struct Reach: u8 {
        /// A library among the inputs defines it.
        const OFFERED = 1;
        /// A needed library defines it.
        const PROVIDED = 1 << 1;
        /// A needed library refers to it.
        const USED = 1 << 2;
        /// That reference is not weak, and is not tied by a version to another library.
        const REQUIRED = 1 << 3;
        /// The dynamic loader chooses its definition.
        const DYNAMIC = 1 << 4;
        const EXPORTED = 1 << 5;
        /// It is global only within this link.
        const LOCAL = 1 << 6;
        /// The linker will define it once the relocations have been scanned.
        const PROMISED = 1 << 7;
    }
}

/// A library's definition.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Import {
    pub library: u32,
    pub index: u32,
}

#[derive(Clone, Default)]
pub struct Shared {
    pub libraries: Vec<SharedLibrary>,
    /// The libraries that those need, and that are not among the inputs.
    pub indirect: Vec<&'static SharedLibrary>,
    /// For each library, the symbols that plain names get.
    pub offers: Vec<Vec<(SymbolId, u32)>>,
    pub imports: HashMap<SymbolId, Import>,
    /// Each [`Reach::REQUIRED`] symbol, with the first library that requires it.
    pub required: Vec<(SymbolId, u32)>,
    /// The common symbols that have yielded to a smaller variable, with the sizes that they asked for.
    pub shrunk_commons: Vec<(SymbolId, u64)>,
}

impl Shared {
    pub fn library(&self, import: Import) -> &SharedLibrary {
        &self.libraries[import.library as usize]
    }

    pub fn symbol(&self, import: Import) -> Symbol {
        self.library(import).object.symbol(import.index)
    }

    pub fn needed(&self) -> impl Iterator<Item = &SharedLibrary> {
        self.libraries.iter().filter(|library| library.is_needed)
    }
}

/// Splits `name@VERSION` or `name@@VERSION`, and says whether it is the second, the default version.
pub fn split_version(name: &[u8]) -> (&[u8], Option<(&[u8], bool)>) {
    let Some(at) = memchr::memchr(b'@', name) else { return (name, None) };
    let version = &name[at + 1..];
    (&name[..at], Some(version.strip_prefix(b"@").map_or((version, false), |default| (default, true))))
}
