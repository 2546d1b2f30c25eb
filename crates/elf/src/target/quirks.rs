//! Where GNU ld or lld treats one CPU otherwise than another, for no reason that a psABI gives. An exact image needs
//! the same habits, since even an empty section can align an output section or anchor an orphan.

use object::elf::{self, RelocationType};

use super::uses::Use;

/// Whether a relocation against a global makes GNU ld prepare run-time tables. The last argument tells whether that
/// global is still undefined by then.
pub type PreparesTables = fn(RelocationType, Use, &dyn Fn() -> bool) -> bool;

pub struct Quirks {
    pub got_owner: GotOwner,
    pub prepares_tables: Option<PreparesTables>,
    /// Preparing them leaves an empty `.rela.text`.
    pub prepares_text_relocations: bool,
    /// The alignment of the empty `.iplt`, if GNU ld makes that and its tables.
    pub empty_iplt_alignment: Option<u64>,
    /// GNU ld leaves room for relocations of global thread-local slots even where it needs none.
    pub reserves_idle_relocations: bool,
    /// Once a script has regions, a section outside all of them is an error. Real scripts count on its not being one.
    pub requires_regions: bool,
    /// lld's largest page.
    pub lld_page_size: u64,
    /// GNU ld can give the PLT unwind information.
    pub describes_plt: bool,
    /// A position-independent program may name a missing weak symbol by its distance.
    pub allows_distance_to_missing: bool,
    /// The byte with which lld pads code.
    pub lld_trap: u8,
    /// The sections that lld makes for every link of this CPU: their names, types, flags and alignments.
    pub lld_placeholders: &'static [(&'static str, elf::SectionType, u64, u64)],
}

/// The file among whose sections GNU ld counts the GOT.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GotOwner {
    /// The first file, and the table is there even if nothing uses it.
    FirstFile,
    FirstWithRelocations,
    /// The first that makes it prepare run-time tables.
    Preparer,
}
