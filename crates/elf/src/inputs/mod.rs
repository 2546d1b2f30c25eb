//! The tables that all later phases read: files, sections and symbols, by dense ids.
//!
//! `resolve` and `select` fill them. After that a phase only adds sections and symbols of the linker's own, or gives a
//! section new contents or a new size.

mod bodies;
mod file_table;
mod functions;
mod history;
mod names;
mod shared;
mod shrinkage;
mod source_lines;
mod sources;
mod start_up;
mod symbols;
mod values;

use bstr::ByteSlice;
use hashbrown::HashMap;
use object::elf;
use rayon::prelude::*;
use tsugi_base::{Id, IdVec};
use tsugi_layout::{FileId, InputFile, InputSection, Match, Matcher, SectionId};

pub use self::bodies::{Body, Made, Role, Table};
pub use self::file_table::FileTable;
pub use self::functions::{FunctionNames, asked_about};
pub use self::history::{Event, Lookup, Moment};
pub use self::names::{Known, Names, without_default_version};
pub use self::shared::{Import, Reach, split_version};
pub use self::shrinkage::{LeftAlone, Sequence, Shrinkage};
pub use self::source_lines::{DETAILED, describe_place};
pub use self::sources::{Claim, Sources};
pub use self::start_up::{INIT_FUNCTION, INIT_TABLE, Initialiser, Routine};
pub use self::symbols::{Common, File, Files, Resolution, State, SymbolId, Symbols};
pub use self::values::{Entry, OwnSymbol, Status, SymbolKey, Value};
use crate::format::{
    Addends, Applied, Encoder, Relocation, Relocations, SectionHeader, Symbol, SymbolPlace, encode_relocations,
};
use crate::target::{Linkage, Target};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Place {
    #[default]
    Undefined,
    Absolute,
    Section(SectionId),
    /// In a section that is not linked, such as a COMDAT group that lost.
    Dropped,
}

#[derive(Clone, Copy, Default)]
pub struct Definition {
    pub place: Place,
    pub value: u64,
    pub kind: elf::SymbolType,
    /// A Thumb function. `value` is even all the same.
    pub is_thumb: bool,
}

/// `SHF_X86_64_LARGE`: the section may lie more than 2 GiB from the code.
pub const LARGE: u64 = 0x1000_0000;
/// `SHF_ARM_PURECODE`: the section is code that cannot be read as data.
pub const EXECUTE_ONLY: u32 = 0x2000_0000;

/// Everything that is known about the inputs before layout.
#[derive(Clone)]
pub struct Inputs {
    pub target: Target,
    pub linkage: Linkage,
    /// The output relocates itself, by a script of its own and without libraries. Its tables are exactly GNU ld's.
    pub is_firmware: bool,
    pub stubs: Stubs,
    pub files: Files,
    pub origins: IdVec<FileId, InputFile<'static>>,
    pub sources: Sources,
    pub symbols: Symbols,
    pub definitions: IdVec<SymbolId, Definition>,
    pub sections: IdVec<SectionId, InputSection<'static>>,
    pub bodies: IdVec<SectionId, Body>,
    pub matches: IdVec<SectionId, Match>,
    pub tables: IdVec<FileId, FileTable>,
    /// Some section is [`LARGE`]. Most links have none, and need not look.
    pub has_large_sections: bool,
    /// The linker's own sections that were made empty, to have their places, and may be filled later.
    pub reserved_sections: Vec<SectionId>,
    /// The names of code that rewriting has added.
    pub own_symbols: Vec<OwnSymbol>,
    /// The routines that `INIT_TABLE` can do without. They no longer live, but rewriting has put code behind them.
    pub idle_routines: Vec<SectionId>,
    /// What `INIT_TABLE` lists, once the layout is final.
    pub initialisers: Vec<Initialiser>,
    pub shrinkage: Option<Shrinkage>,
}

impl Inputs {
    #[inline]
    pub fn definition_in(&self, file: FileId, symbol: &Symbol) -> Definition {
        let is_thumb = self.target.cpu.has_thumb_bit
            && matches!(symbol.kind, elf::STT_FUNC | elf::STT_GNU_IFUNC)
            && symbol.value & 1 != 0;
        let place = match symbol.place {
            SymbolPlace::Section(index) => match self.tables[file].id(index) {
                Some(id) => Place::Section(id),
                None if self.files[file].is_just_symbols => Place::Absolute,
                None => Place::Dropped,
            },
            SymbolPlace::Absolute | SymbolPlace::Undefined => Place::Absolute,
            SymbolPlace::Common { .. } => Place::Dropped,
        };
        Definition { place, value: symbol.value - u64::from(is_thumb), kind: symbol.kind, is_thumb }
    }

    /// The definition that a file's symbol index stands for. It does not see what scripts assign.
    #[inline]
    pub fn definition(&self, file: FileId, index: u32) -> Definition {
        match self.files[file].global(index) {
            Some(id) => self.definitions[id],
            None => self.definition_in(file, &self.files[file].object.symbol(index)),
        }
    }

    /// The section in which an object, or the linker, defines a global.
    pub fn section_of(&self, symbol: SymbolId) -> Option<SectionId> {
        if let Place::Section(id) = self.definitions[symbol].place { Some(id) } else { None }
    }

    pub fn section_defining(&self, name: &str) -> Option<SectionId> {
        self.section_of(self.symbols.find(name)?)
    }

    /// The symbol table entry behind a global's definition, which may be a library's, or behind its first reference.
    pub fn entry_of(&self, id: SymbolId) -> Symbol {
        let resolution = self.symbols.resolutions[id];
        if resolution.reach.contains(Reach::PROVIDED) && !resolution.is_defined_here() {
            return Symbol { binding: elf::STB_GLOBAL, ..self.symbols.shared.symbol(self.symbols.shared.imports[&id]) };
        }
        let symbol = resolution.file.map(|file| self.files[file].object.symbol(resolution.index)).unwrap_or_default();
        // A library may have made it larger than any file did.
        let common = (resolution.state == State::Common).then(|| self.symbols.commons.get(&id)).flatten();
        Symbol { size: common.map_or(symbol.size, |common| common.size), ..symbol }
    }

    #[inline]
    pub fn relocations(&self, id: SectionId) -> Relocations {
        Relocations::new(self.bodies[id].relocations, self.target.is_64, self.bodies[id].has_addends)
    }

    /// The addend of one of a section's relocations, wherever it is stored.
    #[inline]
    pub fn addend(&self, id: SectionId, relocation: &Relocation) -> Applied<i64> {
        match &self.bodies[id] {
            Body { has_addends: true, .. } => Ok(relocation.addend),
            body => self.target.addend_in_place(relocation, body.data),
        }
    }

    pub fn relocations_with_addends(&self, id: SectionId) -> Vec<Relocation> {
        // A field outside its section is reported when the relocation is applied.
        let explicit = |relocation| Relocation { addend: self.addend(id, &relocation).unwrap_or(0), ..relocation };
        self.relocations(id).iter().map(explicit).collect()
    }

    pub fn header(&self, id: SectionId) -> SectionHeader {
        self.files[self.sections[id].file].object.section(self.bodies[id].index)
    }

    /// The section that an `SHF_LINK_ORDER` section describes.
    pub fn described_by(&self, id: SectionId) -> Option<SectionId> {
        let section = &self.sections[id];
        section.has(elf::SHF_LINK_ORDER).then(|| self.tables[section.file].id(self.header(id).link))?
    }

    /// The `SHF_LINK_ORDER` sections that name a section, which may not be linked.
    pub fn describers(&self) -> impl Iterator<Item = SectionId> {
        self.unusual().filter(|&id| self.sections[id].has(elf::SHF_LINK_ORDER) && self.header(id).link != 0)
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = SectionId> {
        self.unusual().filter(move |&id| self.bodies[id].role == role)
    }

    /// The sections that `__start_` and `__stop_` symbols can name.
    pub fn without_dot(&self) -> impl Iterator<Item = SectionId> {
        let of_file = |table: &FileTable| -> Vec<SectionId> {
            let is_plain = |id: &SectionId| self.sections[*id].name.starts_with(b".");
            table.unusual.iter().copied().filter(|id| !is_plain(id)).collect()
        };
        self.tables.par_iter().map(of_file).collect::<Vec<_>>().into_iter().flatten()
    }

    fn unusual(&self) -> impl Iterator<Item = SectionId> {
        let made = self.tables.last().map_or(0, |table| table.range.end)..self.sections.len();
        self.tables.iter().flat_map(|table| &table.unusual).copied().chain(made.map(SectionId::new))
    }

    pub fn intern(&mut self, name: &[u8]) -> SymbolId {
        let id = self.symbols.intern(name);
        self.definitions.resize(self.symbols.resolutions.len(), Definition::default());
        id
    }

    /// Defines a symbol of the linker's own, which is hidden.
    pub fn define_own(&mut self, id: SymbolId, definition: Definition) {
        let resolution = &mut self.symbols.resolutions[id];
        (resolution.file, resolution.index, resolution.state) = (Some(FileId::new(0)), 0, State::Defined);
        resolution.visibility = elf::STV_HIDDEN.0;
        self.definitions[id] = definition;
    }

    /// Adds a section that the linker makes. Scripts match it like any other of its file.
    pub fn add_section(&mut self, section: InputSection<'static>, body: Body, matcher: Option<&Matcher>) -> SectionId {
        self.matches.push(
            matcher.map(|matcher| matcher.for_file(self.origins[section.file]).first(&section)).unwrap_or_default(),
        );
        self.bodies.push(body);
        self.sections.push(section)
    }

    /// Gives a section other bytes.
    pub fn replace_contents(&mut self, id: SectionId, data: Vec<u8>) {
        self.sections[id].size = data.len() as u64;
        self.bodies[id] = Body::of(data);
    }

    /// Adds bytes to a section's end, with a relocation for the first of them. Its symbol is one of the section's file.
    pub fn append(&mut self, id: SectionId, bytes: &[u8], relocation: Relocation) {
        let (body, mut entry) = (&mut self.bodies[id], vec![0; self.target.relocation_size() as usize]);
        Encoder::new(&mut entry, self.target.as_loaded())
            .relocation(&Relocation { offset: body.data.len() as u64, ..relocation });
        (body.data, body.relocations) =
            ([body.data, bytes].concat().leak(), [body.relocations, &entry].concat().leak());
        body.has_addends = self.target.has_explicit_addends();
        self.sections[id].size = body.data.len() as u64;
    }

    /// For `-r`, on a CPU whose addends lie in place. An instruction has no room for just any addend, so if one input
    /// has explicit addends, all get them, and so does the output.
    pub fn unify_relocations(&mut self) {
        let is_explicit = |body: &Body| body.has_addends && body.has_relocations();
        if self.target.has_explicit_addends() || !self.bodies.iter().any(is_explicit) {
            return;
        }
        self.target.variant.addends = Addends::Explicit;
        for id in self.sections.ids() {
            let table = encode_relocations(&self.relocations_with_addends(id), self.target.variant);
            self.bodies[id].set_relocations(table);
        }
    }

    /// The file to name for a section: for generated code, the one that it came from, if that is known.
    pub fn source_of(&self, id: SectionId) -> FileId {
        self.sources.of_section(id).unwrap_or(self.sections[id].file)
    }

    /// The output uses GNU's extensions if any input does.
    pub fn os_abi(&self) -> u8 {
        let is_gnu = self.files.iter().any(|file| file.object.os_abi() == elf::ELFOSABI_GNU.0);
        if is_gnu { elf::ELFOSABI_GNU.0 } else { 0 }
    }

    /// `file:(section+offset)`
    pub fn describe(&self, id: SectionId, offset: u64) -> String {
        format!("{}:({}+{offset:#x})", self.origins[self.source_of(id)], self.sections[id].name.as_bstr())
    }
}

/// An empty section of the linker's own.
pub fn made_section(
    file: FileId,
    name: &'static [u8],
    kind: elf::SectionType,
    flags: u64,
    alignment: u64,
) -> InputSection<'static> {
    let alignment_log2 = alignment.trailing_zeros() as u8;
    InputSection {
        name,
        size: 0,
        file,
        kind,
        flags: flags as u32,
        alignment_log2,
        is_vacated: false,
        is_synthetic: true,
    }
}

/// Where each symbol's stub is, and whether the stub is the symbol's address for all purposes, not only for calls.
/// The offset of a Thumb stub is odd.
pub type Stubs = HashMap<SymbolKey, (SectionId, u64, bool)>;

pub type Live = IdVec<SectionId, bool>;

/// The first file that the user gave.
pub fn first_file(inputs: &Inputs) -> FileId {
    inputs.files.entries().skip(1).find(|(_, file)| !file.is_just_symbols).map_or(FileId::new(0), |(id, _)| id)
}
