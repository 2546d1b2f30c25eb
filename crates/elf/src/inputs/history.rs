//! What happened between the loading of one file and the next.
//!
//! GNU ld numbers files, sections and names as it meets them, and the order of veneers, GOT slots and common symbols
//! depends on those numbers. They are worked out from this list, and only by a link that needs them.

use std::path::Path;

use super::symbols::SymbolId;

#[derive(Clone, Copy)]
pub enum Event {
    /// The command line or a script needed or assigned a name.
    Name(SymbolId),
    /// The command line or a script named an archive. `mention` is `None` if it is linked whole.
    Archive { path: &'static Path, data: &'static [u8], mention: Option<usize>, lookup: Lookup },
    /// A group went back to an earlier mention of an archive.
    Return { mention: usize },
    /// A member with these bytes was read, to see whether it initialises a common symbol.
    Examined(&'static [u8]),
    /// A plugin claimed the next file, which has so many COMDAT groups.
    Claimed { groups: u32 },
    /// The plugins were told to compile what they had claimed.
    Compiling,
}

/// How an archive was found.
#[derive(Clone, Copy)]
pub struct Lookup {
    /// How many other paths were tried first.
    pub misses: u16,
    /// GNU ld reads its first member to see whether it is for this CPU.
    pub is_checked: bool,
}

#[derive(Clone, Copy)]
pub struct Moment {
    /// How many files had been loaded by then.
    pub files_before: usize,
    pub event: Event,
}
