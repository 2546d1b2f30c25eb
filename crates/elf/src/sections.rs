//! The table of input sections, and where each symbol is defined in it.

use std::ops::Range;

use bstr::ByteSlice;
use hashbrown::HashMap;
use object::elf;
use rayon::prelude::*;
use tsugi_base::{Diagnostics, Id, IdVec, Result};
use tsugi_layout::{FileId, InputFile, InputSection, Match, Matcher, SectionId, align_up};

use crate::dynamic::{Stubs, Table};
use crate::gnu_order;
use crate::input::{Object, Relocations, SectionHeader, Symbol, SymbolPlace, decompress};
use crate::options::{CommonOrder, Options, Strip};
use crate::resolve::{File, Files, Reach, State, SymbolId, Symbols};
use crate::target::{Linkage, Machine, Target};

/// The largest alignment that a section may ask for.
const MAX_ALIGNMENT: u64 = 1 << 32;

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
}

#[derive(Default)]
pub struct FileTable {
    /// The id of each of the file's sections that is linked.
    ids: Vec<Option<SectionId>>,
    range: Range<usize>,
    has_link_once: bool,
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

/// A file's block of common symbols: its size and alignment.
type CommonBlocks = HashMap<FileId, (u64, u64)>;

impl Inputs {
    pub fn new(
        target: Target,
        files: Files,
        symbols: Symbols,
        matcher: &Matcher,
        options: &Options,
        diagnostics: &Diagnostics,
    ) -> Result<Self> {
        let (blocks, common_offsets) = allocate_commons(&symbols, options.common_order);
        let mut tables: Vec<FileTable> = files.par_iter().map(|file| choose_sections(file, options)).collect();
        drop_repeated_link_once_sections(&files, &mut tables);
        let mut count = 0;
        for (id, table) in files.ids().zip(&mut tables) {
            table.range = count..count + table.range.len() + usize::from(blocks.contains_key(&id));
            count = table.range.end;
        }
        let blank = made_section(FileId::new(0), b"", elf::SHT_NULL, 0, 1);
        let (mut sections, mut bodies, mut matches) =
            (filled(blank, count), filled(Body::default(), count), vec![Match::default(); count]);
        let mut rest = (&mut sections[..], &mut bodies[..], &mut matches[..]);
        let share = |table: &FileTable| {
            let length = ..table.range.len();
            (
                rest.0.split_off_mut(length).unwrap_or_default(),
                rest.1.split_off_mut(length).unwrap_or_default(),
                rest.2.split_off_mut(length).unwrap_or_default(),
            )
        };
        let shares: Vec<_> = tables.iter().map(share).collect();
        let described =
            tables.par_iter_mut().zip(shares).enumerate().map(|(index, (table, (sections, bodies, matches)))| {
                let id = FileId::new(index);
                describe_sections(target, (id, &files[id].object), table, sections, bodies)?;
                if let (Some(&(size, alignment)), Some(last)) = (blocks.get(&id), sections.last_mut()) {
                    *last = InputSection {
                        size,
                        ..made_section(id, b"COMMON", elf::SHT_NOBITS, elf::SHF_ALLOC.0 | elf::SHF_WRITE.0, alignment)
                    };
                }
                let matcher = matcher.for_file(files[id].object.origin);
                matches.iter_mut().zip(sections).for_each(|(found, section)| *found = matcher.first(section));
                Ok(())
            });
        diagnostics.gather(described.collect())?;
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
        };
        inputs.redirect_lost_debug_sections();
        inputs.define_symbols(&common_offsets);
        Ok(inputs)
    }

    /// Debug sections refer to groups of their own kind, such as the macros of a header. They get the winner's copy.
    fn redirect_lost_debug_sections(&mut self) {
        let redirects = |file: &File| -> Vec<(u32, Option<SectionId>)> {
            let mut found = Vec::new();
            for &(group, winner, winning_group) in &file.lost_groups {
                let Some(lost) = file.object.groups[group as usize].members().next() else { continue };
                let header = file.object.section(lost);
                if !header.has(elf::SHF_ALLOC) {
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

    fn define_symbols(&mut self, common_offsets: &HashMap<SymbolId, u64>) {
        let definitions =
            self.symbols.resolutions.par_iter().enumerate().with_min_len(1024).map(|(index, resolution)| {
                let Some(file) = resolution.file.filter(|_| resolution.is_defined_by_file()) else {
                    return Definition::default();
                };
                let definition = self.definition_in(file, &self.files[file].object.symbol(resolution.index));
                match (resolution.state, self.tables[file].sections().next_back()) {
                    (State::Common, Some(block)) => Definition {
                        place: Place::Section(block),
                        value: common_offsets[&SymbolId::new(index)],
                        kind: elf::STT_OBJECT,
                        is_thumb: false,
                    },
                    _ => definition,
                }
            });
        self.definitions = definitions.collect::<Vec<_>>().into();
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
            SymbolPlace::Common => Place::Dropped,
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
        resolution.file.map(|file| self.files[file].object.symbol(resolution.index)).unwrap_or_default()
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

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = SectionId> {
        self.bodies.entries().filter(move |(_, body)| body.role == role).map(|(id, _)| id)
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

    /// The file to name for a section: for generated code, the one that it came from, if that is known.
    pub fn source_of(&self, id: SectionId) -> FileId {
        self.sources.of_section(id).unwrap_or(self.sections[id].file)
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
        matches!(self.role, Role::Attributes | Role::Properties)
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

/// Fills on all threads, which shares out the page faults, and leaves room for the linker's own sections.
fn filled<T: Clone + Send>(value: T, count: usize) -> Vec<T> {
    let mut values = Vec::with_capacity(count + 256);
    values.par_extend(rayon::iter::repeat_n(value, count).with_min_len(1 << 14));
    values
}

/// Returns the blocks, and each common symbol's offset in its file's block.
fn allocate_commons(symbols: &Symbols, order: Option<CommonOrder>) -> (CommonBlocks, HashMap<SymbolId, u64>) {
    let mut commons: Vec<(SymbolId, u64, u64)> =
        symbols.commons.iter().map(|(&id, &(size, alignment))| (id, size, alignment)).collect();
    gnu_order::sort(&mut commons, symbols, |common| common.0);
    // Sorting tells alignments apart only up to 16 bytes when descending, and up to 32 when ascending.
    match order {
        Some(CommonOrder::Descending) => commons.sort_by_key(|common| std::cmp::Reverse(common.2.min(16))),
        Some(CommonOrder::Ascending) => commons.sort_by_key(|common| common.2.min(32)),
        None => {}
    }
    let mut blocks = CommonBlocks::new();
    let place = |(id, size, alignment): (SymbolId, u64, u64)| {
        let block = blocks.entry(symbols.resolutions[id].file?).or_insert((0, 1));
        let offset = align_up(block.0, alignment);
        *block = (offset.saturating_add(size), block.1.max(alignment));
        Some((id, offset))
    };
    let offsets = commons.into_iter().filter_map(place).collect();
    (blocks, offsets)
}

/// Marks the sections to link. Their ids are still to be given, and `range` holds only their count.
fn choose_sections(file: &File, options: &Options) -> FileTable {
    let (object, mut table) = (&file.object, FileTable::default());
    if file.is_just_symbols {
        return table;
    }
    table.ids = vec![Some(SectionId::new(0)); object.section_count() as usize];
    for &(group, ..) in &file.lost_groups {
        object.groups[group as usize].members().for_each(|member| table.ids[member as usize] = None);
    }
    for (id, header) in table.ids.iter_mut().zip(object.sections()).filter(|(id, _)| id.is_some()) {
        let is_linked = match header.kind {
            elf::SHT_NULL | elf::SHT_SYMTAB | elf::SHT_SYMTAB_SHNDX | elf::SHT_GROUP | elf::SHT_REL | elf::SHT_RELA => {
                false
            }
            _ if header.has(elf::SHF_EXCLUDE) => options.sections.is_relocatable,
            _ if header.has(elf::SHF_ALLOC) => true,
            elf::SHT_STRTAB => false,
            _ => match object.section_name(&header) {
                b".note.GNU-stack" => {
                    table.needs_executable_stack = Some(header.has(elf::SHF_EXECINSTR));
                    false
                }
                name if !options.sections.is_relocatable
                    && let Some(symbol) = name.strip_prefix(b".gnu.warning") =>
                {
                    table.warnings.push((
                        symbol.strip_prefix(b".").unwrap_or(symbol),
                        object.contents(&header).unwrap_or_default(),
                    ));
                    false
                }
                name => {
                    options.strip == Strip::Nothing
                        || !(name.starts_with(b".debug") || name.starts_with(b".zdebug") || name.starts_with(b".stab"))
                }
            },
        };
        if is_linked {
            table.range.end += 1;
            table.has_link_once |= object.section_name_starts_with(&header, b".gnu.linkonce.");
        } else {
            *id = None;
        }
    }
    table
}

/// The forerunner of COMDAT groups: only the first section of each such name is linked.
fn drop_repeated_link_once_sections(files: &Files, tables: &mut [FileTable]) {
    let mut seen = hashbrown::HashSet::new();
    for (file, table) in files.iter().zip(tables).filter(|(_, table)| table.has_link_once) {
        for (id, header) in table.ids.iter_mut().zip(file.object.sections()) {
            let name = file.object.section_name(&header);
            if id.is_some() && name.starts_with(b".gnu.linkonce.") && !seen.insert(name) {
                (*id, table.range.end) = (None, table.range.end - 1);
            }
        }
    }
}

fn describe_sections(
    target: Target,
    (file, object): (FileId, &Object),
    table: &mut FileTable,
    sections: &mut [InputSection<'static>],
    bodies: &mut [Body],
) -> Result<()> {
    let chosen = (0..).zip(&mut table.ids).filter(|(_, id)| id.is_some());
    for (position, (index, id)) in chosen.enumerate() {
        *id = Some(SectionId::new(table.range.start + position));
        let mut header = object.section(index);
        let (mut name, mut data) = (object.section_name(&header), object.contents(&header)?);
        if header.has(elf::SHF_COMPRESSED) || name.starts_with(b".zdebug") {
            data = decompress(object, &mut header, data)
                .map_err(|problem| object.error(format!("section `{}`: {problem}", name.as_bstr())))?;
            name = name.strip_prefix(b".z").map_or(name, |rest| [b".", rest].concat().leak());
        }
        if header.alignment > MAX_ALIGNMENT {
            return Err(object.damaged(format!(
                "section `{}` has an alignment of {:#x}",
                name.as_bstr(),
                header.alignment
            )));
        }
        let role = match (header.kind, target.machine) {
            (elf::SHT_ARM_ATTRIBUTES, Machine::Arm | Machine::RiscV) => Role::Attributes,
            (elf::SHT_NOTE, _) if name == b".note.gnu.property" => Role::Properties,
            (elf::SHT_NOBITS, _) => Role::Plain,
            _ if header.has(elf::SHF_MERGE) => Role::Mergeable,
            _ if name == b".eh_frame" => Role::EhFrame,
            _ => Role::Plain,
        };
        // x86-64 has a type of its own for `.eh_frame`, which only some assemblers use.
        let kind = if role == Role::EhFrame { elf::SHT_PROGBITS } else { header.kind };
        let made = made_section(file, name, kind, header.flags, header.alignment.next_power_of_two());
        sections[position] = InputSection { size: header.size, is_synthetic: false, ..made };
        bodies[position] = Body { data, relocations: &[], index, role };
    }
    let expected = if target.has_explicit_addends() { elf::SHT_RELA } else { elf::SHT_REL };
    for header in object.sections().filter(|header| matches!(header.kind, elf::SHT_REL | elf::SHT_RELA | elf::SHT_CREL))
    {
        let Some(id) = table.id(header.info) else { continue };
        if header.kind != expected {
            let name = object.section_name(&header).as_bstr();
            return Err(object.error(format!(
                "section `{name}`: this format of relocations is not supported for {}",
                target.description()
            )));
        }
        bodies[id.index() - table.range.start].relocations = object.contents(&header)?;
    }
    Ok(())
}
