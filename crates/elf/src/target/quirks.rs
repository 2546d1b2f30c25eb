//! Where GNU ld or lld treats one CPU otherwise than another, for no reason that a psABI gives. An exact image needs
//! the same habits, since even an empty section can align an output section or anchor an orphan.

use object::elf::{self, RelocationType};
use tsugi_layout::Dialect;

use super::uses::Use;
use crate::options::{HashStyle, Options};

/// Whether a relocation against a global makes GNU ld prepare run-time tables. The last argument tells whether that
/// global is still undefined by then.
pub type PreparesTables = fn(RelocationType, Use, &dyn Fn() -> bool) -> bool;

pub struct Quirks {
    pub got_owner: GotOwner,
    pub prepares_tables: Option<PreparesTables>,
    /// Preparing them leaves an empty `.rela.text`.
    pub prepares_text_relocations: bool,
    /// The notes that GNU ld makes come before all objects' sections, and not behind the first object's.
    pub makes_notes_first: bool,
    /// The alignment of the empty `.iplt`, if GNU ld makes that and its tables.
    pub empty_iplt_alignment: Option<u64>,
    /// GNU ld leaves room for relocations of global thread-local slots even where it needs none.
    pub reserves_idle_relocations: bool,
    /// Once a script has regions, a section outside all of them is an error. Real scripts count on its not being one.
    pub requires_regions: bool,
    /// GNU ld makes room for GOT slots and run-time relocations that only discarded sections need.
    pub scans_discarded: bool,
    pub firmware: FirmwareQuirks,
    /// lld's largest page.
    pub lld_page_size: u64,

    /// A position-independent program may name a missing weak symbol by its distance.
    pub allows_distance_to_missing: bool,
    /// The byte with which lld pads code.
    pub lld_trap: u8,
    /// The sections that lld makes for every link of this CPU: their names, types, flags and alignments.
    pub lld_placeholders: &'static [(&'static str, elf::SectionType, u64, u64)],
}

/// How GNU ld makes the dynamic tables of an image that relocates itself.
pub struct FirmwareQuirks {
    /// The loader that a program names if the command line names none, on bare metal and on Linux.
    pub interpreters: [&'static str; 2],
    pub section_symbols: SectionSymbols,
    pub constants: Constants,
    pub early_slots: EarlySlots,
    pub plt_alignment: u64,
    /// `.got.plt` is left out if nothing uses the GOT.
    pub drops_idle_got: bool,
    /// The PLT's sections come before the GOT's.
    pub makes_plt_first: bool,

    /// The symbols that GNU ld defines for its tables before it reads the first object's.
    pub table_symbols: &'static [&'static str],
    /// `.symtab` calls those absolute.
    pub lists_tables_as_constants: bool,
    /// In a library, the GOT slot of a protected function is filled by name.
    pub names_protected_functions: bool,
    /// A word that has a relative relocation is not filled in.
    pub leaves_words_to_loader: bool,
    /// A program has a dynamic symbol for each global that has a GOT slot, and its pointers name any that is listed.
    pub lists_symbols_with_slots: bool,
    /// `DT_RELA` and its companions are there even if the table is empty.
    pub always_describes_relocations: bool,
    /// Without Linux, there is no GNU hash table and no `DT_FLAGS` unless they are asked for.
    pub has_old_defaults_on_bare_metal: bool,
}

impl FirmwareQuirks {
    /// What Arm and AArch64 have in common.
    pub const fn of_arm_family(interpreters: [&'static str; 2], constants: Constants, early_slots: EarlySlots) -> Self {
        Self {
            interpreters,
            section_symbols: SectionSymbols::ReadOnlyAndWritable,
            constants,
            early_slots,
            drops_idle_got: false,
            plt_alignment: 4,
            makes_plt_first: false,
            names_protected_functions: true,
            table_symbols: &["_DYNAMIC", "_GLOBAL_OFFSET_TABLE_"],
            lists_tables_as_constants: true,
            leaves_words_to_loader: false,
            lists_symbols_with_slots: false,
            always_describes_relocations: false,
            has_old_defaults_on_bare_metal: false,
        }
    }
}

/// The GOT slots whose relocations stand in the order of their first use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EarlySlots {
    Local,
    /// Those without a dynamic symbol.
    Unlisted,
    All,
}

/// Which output sections get a dynamic symbol.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SectionSymbols {
    None,
    First,
    /// The first of each kind.
    ReadOnlyAndWritable,
}

/// Whether a word that holds an absolute symbol gets a relative relocation all the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Constants {
    Move,
    /// Also in any GOT slot.
    MoveIfLocalOrExported,
    /// But for a script's symbol in a GOT slot.
    Stay,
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

impl super::Target {
    pub fn hash_style(self, options: &Options) -> HashStyle {
        let default = if self.has_old_defaults(options) { HashStyle::SystemV } else { HashStyle::Both };
        options.dynamic.hash_style.unwrap_or(default)
    }

    pub fn uses_old_tags(self, options: &Options) -> bool {
        options.dynamic.uses_old_tags.unwrap_or(self.has_old_defaults(options))
    }

    fn has_old_defaults(self, options: &Options) -> bool {
        self.cpu.quirks.firmware.has_old_defaults_on_bare_metal
            && !self.is_linux
            && options.has_script()
            && options.dialect == Dialect::GNU
    }
}
