//! The table of input sections, and where each symbol is defined in it.

mod commons;
mod of_file;

use std::ops::Range;

use bstr::ByteSlice;
use object::elf;
use rayon::prelude::*;
use tsugi_base::shares::{filled, shares_of, with_room};
use tsugi_base::{Diagnostics, Id, IdVec, Result};
use tsugi_layout::{FileId, InputFile, InputSection, Match, Matcher, SectionId};

use crate::dynamic::{Stubs, Table};
use crate::input::{Class, Relocation, Relocations, SectionHeader, Symbol, SymbolPlace};
use crate::options::Options;
use crate::resolve::{File, Files, Reach, State, SymbolId, Symbols};
use crate::target::{Linkage, Machine, Target};
use crate::write::encode::Encoder;
use commons::Commons;
use of_file::{choose_sections, describe_sections, drop_repeated_link_once_sections};

/// What the layout engine need not know about a section.
#[derive(Clone, Copy, Default)]
pub struct Body {
    pub data: &'static [u8],
    relocations: &'static [u8],
    /// Its index in its file; zero if the linker made it.
    pub index: u32,
    pub role: Role,
}

/// The sections that get more than a copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Plain,
    Mergeable,
    EhFrame,
    /// `.sframe`
    StackFrames,
    Attributes,
    Properties,
    /// Its bytes are computed when it is written.
    Made(Made),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Made {
    Got,
    GotPlt,
    IndirectSlots,
    Dynamic(Table),
    EhFrameHeader,
    StackFrames,
    /// Veneers and the like, which the CPU's module writes.
    ByCpu,
}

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
pub struct Inputs {
    pub target: Target,
    pub linkage: Linkage,
    pub stubs: Stubs,
    pub files: Files,
    pub origins: IdVec<FileId, InputFile<'static>>,
    pub sources: crate::lto::Sources,
    pub symbols: Symbols,
    pub definitions: IdVec<SymbolId, Definition>,
    pub sections: IdVec<SectionId, InputSection<'static>>,
    pub bodies: IdVec<SectionId, Body>,
    pub matches: IdVec<SectionId, Match>,
    pub tables: IdVec<FileId, FileTable>,
    /// Some section is [`LARGE`]. Most links have none, and need not look.
    pub has_large_sections: bool,
}

#[derive(Default)]
pub struct FileTable {
    /// The id of each of the file's sections that is linked.
    ids: Vec<Option<SectionId>>,
    /// How many those are. `range` also has the blocks of common symbols.
    count: usize,
    range: Range<usize>,
    has_link_once: bool,
    has_large_sections: bool,
    relocation_sections: Vec<u32>,
    /// The few that are more than plain code or data: those with a role, without `SHF_ALLOC`, with `SHF_LINK_ORDER`, or
    /// without a dot before their name. Searches for such sections need look no further.
    pub unusual: Vec<SectionId>,
    /// Pairs that join the members of each group into a ring.
    pub partners: Vec<(SectionId, SectionId)>,
    /// The symbols whose use the file warns against, each with its words. No name means the whole file.
    pub warnings: Vec<(&'static [u8], &'static [u8])>,
    /// What its `.note.GNU-stack` says, if it has one.
    pub needs_executable_stack: Option<bool>,
}

impl FileTable {
    #[inline]
    pub fn id(&self, index: u32) -> Option<SectionId> {
        *self.ids.get(index as usize)?
    }

    /// Makes another section stand for one of this file's.
    pub fn redirect(&mut self, index: u32, to: SectionId) {
        self.ids[index as usize] = Some(to);
    }

    pub fn sections(&self) -> impl DoubleEndedIterator<Item = SectionId> + Clone + use<> {
        self.range.clone().map(SectionId::new)
    }
}

impl Inputs {
    pub fn new(
        target: Target,
        files: Files,
        symbols: Symbols,
        matcher: &Matcher,
        options: &Options,
        diagnostics: &Diagnostics,
    ) -> Result<Self> {
        let commons = Commons::allocate(&files, &symbols, options.common_order);
        let mut tables: Vec<FileTable> = files.par_iter().map(|file| choose_sections(file, options)).collect();
        let describe =
            |tables: &mut [FileTable]| describe_all(target, (&files, &commons), tables, matcher, diagnostics);
        let mut described = describe(&mut tables)?;
        // This is so rare that a second round is cheaper than an earlier look at every name.
        if drop_repeated_link_once_sections(&files, &mut tables) {
            described = describe(&mut tables)?;
        }
        let (sections, bodies, matches) = described;
        let has_large_sections = tables.iter().any(|table| table.has_large_sections)
            || symbols.commons.values().any(|common| common.is_large);
        let origins = files.iter().map(|file| file.object.origin).collect();
        let (sections, bodies, matches, tables) = (sections.into(), bodies.into(), matches.into(), tables.into());
        let mut inputs = Self {
            target,
            linkage: Linkage::default(),
            stubs: Stubs::new(),
            files,
            origins,
            sources: Default::default(),
            symbols,
            definitions: IdVec::default(),
            sections,
            bodies,
            matches,
            tables,
            has_large_sections,
        };
        inputs.redirect_lost_debug_sections();
        inputs.define_symbols(&commons);
        Ok(inputs)
    }

    /// Debug sections refer to groups of their own kind, such as the macros of a header. They get the winner's copy.
    fn redirect_lost_debug_sections(&mut self) {
        let redirects = |file: &File| -> Vec<(u32, Option<SectionId>)> {
            let mut found = Vec::new();
            for &(group, winner, winning_group) in &file.lost_groups {
                let Some(lost) = file.object.groups[group as usize].members().next() else { continue };
                if file.object.classes[lost as usize] == Class::Other {
                    let header = file.object.section(lost);
                    let mut kept = self.files[winner].object.groups[winning_group as usize]
                        .members()
                        .filter_map(|index| self.tables[winner].id(index));
                    found.push((lost, kept.find(|&id| self.sections[id].name == file.object.section_name(&header))));
                }
            }
            found
        };
        let all: Vec<_> = self.files.par_iter().map(redirects).collect();
        for (table, redirects) in self.tables.iter_mut().zip(all) {
            redirects.into_iter().for_each(|(lost, kept)| table.ids[lost as usize] = kept);
        }
    }

    fn define_symbols(&mut self, commons: &Commons) {
        let definitions =
            self.symbols.resolutions.par_iter().enumerate().with_min_len(1024).map(|(index, resolution)| {
                let Some(file) = resolution.file.filter(|_| resolution.is_defined_by_file()) else {
                    return Definition::default();
                };
                let definition = self.definition_in(file, &self.files[file].object.symbol(resolution.index));
                if resolution.state != State::Common {
                    return definition;
                }
                let (table, (block, value)) = (&self.tables[file], commons.places[&SymbolId::new(index)]);
                let place = Place::Section(SectionId::new(table.range.start + table.count + block));
                let kind = if definition.kind == elf::STT_TLS { elf::STT_TLS } else { elf::STT_OBJECT };
                Definition { place, value, kind, is_thumb: false }
            });
        self.definitions = with_room(definitions).into();
    }

    #[inline]
    pub fn definition_in(&self, file: FileId, symbol: &Symbol) -> Definition {
        let is_thumb = self.target.machine == Machine::Arm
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
        Relocations::new(self.bodies[id].relocations, self.target.is_64, self.target.has_explicit_addends())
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
        Encoder::new(&mut entry, self.target).relocation(&Relocation { offset: body.data.len() as u64, ..relocation });
        (body.data, body.relocations) =
            ([body.data, bytes].concat().leak(), [body.relocations, &entry].concat().leak());
        self.sections[id].size = body.data.len() as u64;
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

impl Body {
    pub fn of(data: Vec<u8>) -> Self {
        Self { data: data.leak(), ..Self::default() }
    }

    pub fn made(what: Made) -> Self {
        Self { role: Role::Made(what), ..Self::default() }
    }

    /// Its contents went into one section that stands for all of its kind.
    pub fn is_merged_note(&self) -> bool {
        matches!(self.role, Role::Attributes | Role::Properties | Role::StackFrames)
    }

    pub fn has_relocations(&self) -> bool {
        !self.relocations.is_empty()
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

type Described = (Vec<InputSection<'static>>, Vec<Body>, Vec<Match>);

/// Gives the chosen sections their ids, and finds their rules.
fn describe_all(
    target: Target,
    (files, commons): (&Files, &Commons),
    tables: &mut [FileTable],
    matcher: &Matcher,
    diagnostics: &Diagnostics,
) -> Result<Described> {
    let mut count = 0;
    for (id, table) in files.ids().zip(&mut *tables) {
        table.range = count..count + table.count + commons.blocks_of(id).len();
        count = table.range.end;
    }
    let blank = made_section(FileId::new(0), b"", elf::SHT_NULL, 0, 1);
    let (mut sections, mut bodies, mut matches) =
        (filled(blank, count), filled(Body::default(), count), vec![Match::default(); count]);
    let lengths = || tables.iter().map(|table| table.range.len());
    let shares =
        (shares_of(&mut sections, lengths()), shares_of(&mut bodies, lengths()), shares_of(&mut matches, lengths()));
    let described =
        tables.par_iter_mut().zip(shares).enumerate().map(|(index, (table, (sections, bodies, matches)))| {
            let id = FileId::new(index);
            describe_sections(target, (id, &files[id].object), table, sections, bodies)?;
            sections[table.count..].copy_from_slice(commons.blocks_of(id));
            let matcher = matcher.for_file(files[id].object.origin);
            matches.iter_mut().zip(sections).for_each(|(found, section)| *found = matcher.first(section));
            Ok(())
        });
    diagnostics.gather(described.collect())?;
    Ok((sections, bodies, matches))
}
