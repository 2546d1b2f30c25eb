//! The global symbols, and the files that are part of the link.

use tsugi_base::{IdVec, define_id};
use tsugi_layout::FileId;

use super::history::Moment;
use super::names::Names;
use super::shared::{Reach, Shared};
use crate::format::Object;

define_id!(
    /// A global name.
    pub SymbolId
);

/// A later state overrides an earlier one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    /// No linked file mentions it.
    #[default]
    Unseen,
    WeakUndefined,
    Undefined,
    Weak,
    Common,
    Defined,
}

#[derive(Clone, Copy, Default)]
pub struct Resolution {
    /// The file that defines it, or else the first that needs it.
    pub file: Option<FileId>,
    /// Its index in that file's symbol table.
    pub index: u32,
    pub state: State,
    /// The most restrictive that any file asks for.
    pub visibility: u8,
    /// A script assigns to it, which overrides a file's definition.
    pub is_scripted: bool,
    pub reach: Reach,
}

impl Resolution {
    pub fn is_defined_by_file(&self) -> bool {
        self.state >= State::Weak
    }

    pub fn is_defined_here(&self) -> bool {
        self.is_defined_by_file() || self.is_scripted
    }

    pub fn is_hidden(&self) -> bool {
        self.visibility == object::elf::STV_HIDDEN.0 || self.visibility == object::elf::STV_INTERNAL.0
    }
}

/// The space that all the files' mentions of a common symbol need.
#[derive(Clone, Copy)]
pub struct Common {
    pub size: u64,
    pub alignment: u64,
    /// No file needs it within 2 GiB of the code.
    pub is_large: bool,
}

#[derive(Clone)]
pub struct Symbols {
    pub names: Names,
    pub resolutions: IdVec<SymbolId, Resolution>,
    pub shared: Shared,
    pub commons: hashbrown::HashMap<SymbolId, Common>,
    /// For a name that stays undefined although an archive has it: that archive.
    pub passed_over: hashbrown::HashMap<SymbolId, &'static [u8]>,
    pub hidden_handlers: Vec<tsugi_report::lint::HiddenHandler>,
    /// `--hash-size`, on which the order of some symbols in the output depends.
    pub hash_size: Option<u64>,
    /// The files that were read because an object names them.
    pub dependent_files: Vec<std::path::PathBuf>,
    pub history: Vec<Moment>,
}

impl Symbols {
    pub fn find(&self, name: &str) -> Option<SymbolId> {
        self.names.find(name.as_bytes())
    }

    pub fn intern(&mut self, name: &[u8]) -> SymbolId {
        let id = self.names.intern(name);
        self.resolutions.resize(self.names.count(), Resolution::default());
        id
    }
}

/// A file that is part of the link.
#[derive(Clone)]
pub struct File {
    pub object: Object,
    /// The id of each global symbol, from [`Object::first_global`] on.
    pub globals: Vec<SymbolId>,
    /// For each group that lost to an earlier one of its name: its index, and the winner's file and index.
    pub lost_groups: Vec<(u32, FileId, u32)>,
    /// For an archive member: the symbol that it was needed for, and the file that needed it.
    pub pulled_by: Option<(SymbolId, Option<FileId>)>,
    /// It gives only the addresses of its symbols.
    pub is_just_symbols: bool,
    /// Its id when it was loaded. Link-time optimisation numbers the files again.
    pub loaded_as: FileId,
}

impl File {
    /// It was intermediate code, and has been compiled into other files.
    pub fn is_compiled(&self) -> bool {
        self.is_just_symbols && self.object.ir.is_some()
    }

    #[inline]
    pub fn global(&self, index: u32) -> Option<SymbolId> {
        self.globals.get(index.wrapping_sub(self.object.first_global) as usize).copied()
    }
}

pub type Files = IdVec<FileId, File>;
