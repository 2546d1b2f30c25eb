//! One ELF file: its header, its section and symbol tables, and its COMDAT groups.

use std::fmt::Display;
use std::path::Path;

use bstr::ByteSlice;
use object::read::elf::FileHeader;
use object::{U32, elf};
use tsugi_base::{Error, Result};
use tsugi_layout::InputFile;
use tsugi_lto::{Compiler, Ir};

use super::order::ByteOrder;
use super::records::{
    Relocation, RelocationTable, Relocations, SectionHeader, SectionHeaders, Symbol, Symbols, entries,
};
use super::variant::{ENDIAN, Endian, Identity, Variant};
use super::{big_endian, compact};

#[derive(Clone)]
pub struct Object {
    pub origin: InputFile<'static>,
    /// The file as it is stored.
    pub file: &'static [u8],
    /// The same, but with little-endian headers and tables.
    data: &'static [u8],
    pub kind: elf::FileType,
    pub machine: elf::Machine,
    pub is_64: bool,
    pub order: ByteOrder,
    pub flags: u32,
    sections: SectionHeaders,
    section_names: &'static [u8],
    symbols: Symbols,
    /// Stands for `symbols` once code has been rewritten. Labels without names may follow the globals here.
    replaced_symbols: Vec<Symbol>,
    symbol_count: u32,
    symbol_names: &'static [u8],
    extended_indexes: &'static [U32<Endian>],
    pub first_global: u32,
    pub groups: Vec<Group>,
    /// A compiler's intermediate code, which it holds beside its machine code or in place of it.
    pub ir: Option<Ir<'static>>,
    /// The names of the libraries that it asks for, each with a zero behind it.
    pub dependent_libraries: &'static [u8],
    /// One for each section, so that later passes need not fetch the headers of those that they pass over.
    pub classes: Vec<Class>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// It only describes the file: a symbol table, or a group.
    Structure,
    Relocations,
    /// Allocated, and linked unless its group loses.
    Loaded,
    Other,
}

/// Sections that are kept or dropped together.
#[derive(Clone)]
pub struct Group {
    /// The symbol that names a COMDAT group, of which only the first is linked.
    pub signature: Option<u32>,
    members: &'static [U32<Endian>],
}

impl Group {
    pub fn members(&self) -> impl Iterator<Item = u32> + Clone + use<> {
        self.members.iter().map(|member| member.get(ENDIAN))
    }
}

/// The text that starts at an offset in a string table.
#[inline]
pub fn string_at(table: &'static [u8], offset: u32) -> &'static [u8] {
    let rest = table.get(offset as usize..).unwrap_or_default();
    &rest[..memchr::memchr(0, rest).unwrap_or(rest.len())]
}

/// Mangled names run over several cache lines.
#[inline(always)]
fn prefetch_string(table: &[u8], offset: u32) {
    for line in 0..3 {
        table.get(offset as usize + 64 * line).into_iter().for_each(tsugi_sys::prefetch);
    }
}

impl Object {
    /// A file with nothing in it, to own the sections that the linker makes.
    pub fn empty(origin: InputFile<'static>) -> Self {
        Self {
            origin,
            file: &[],
            data: &[],
            kind: elf::ET_NONE,
            machine: elf::EM_NONE,
            is_64: false,
            order: ByteOrder::Little,
            flags: 0,
            sections: SectionHeaders::default(),
            section_names: &[],
            symbols: Symbols::default(),
            replaced_symbols: Vec::new(),
            symbol_count: 0,
            symbol_names: &[],
            extended_indexes: &[],
            first_global: 0,
            groups: Vec::new(),
            ir: None,
            dependent_libraries: &[],
            classes: Vec::new(),
        }
    }

    /// A file without sections, all of whose symbols are global. It has one empty group, to own COMDAT names by.
    pub fn of_symbols(origin: InputFile<'static>, is_64: bool, table: &'static [u8], names: &'static [u8]) -> Self {
        let (symbols, groups) = (Symbols::new(table, is_64), vec![Group { signature: None, members: &[] }]);
        Self {
            kind: elf::ET_REL,
            is_64,
            symbol_count: symbols.count() as u32,
            symbols,
            symbol_names: names,
            groups,
            ..Self::empty(origin)
        }
    }

    pub fn parse(origin: InputFile<'static>, data: &'static [u8]) -> Result<Self> {
        let mut object = Self { file: data, data, ..Self::empty(origin) };
        if let [0x7f, b'E', b'L', b'F', class, 2, ..] = *data {
            object.data = big_endian::convert(data, class == 2).map_err(|error| object.damaged(error))?.leak();
            object.order = ByteOrder::Big;
        }
        match *object.data {
            [0x7f, b'E', b'L', b'F', 1, 1, ..] => object.read_header::<elf::FileHeader32<Endian>>(),
            [0x7f, b'E', b'L', b'F', 2, 1, ..] => object.read_header::<elf::FileHeader64<Endian>>(),
            _ if let Some(ir) = Ir::of_bitcode(data) => return super::ir::parse_bitcode(object, ir),
            [0, b'a', b's', b'm', ..] => {
                return Err(object.error("it is a WebAssembly object, but this is an ELF link"));
            }
            _ => return Err(object.error("it is not an ELF file")),
        }
        .map_err(|error| object.damaged(error))?;
        object.read_tables()?;
        Ok(object)
    }

    fn read_header<Header: FileHeader<Endian = Endian>>(&mut self) -> object::Result<()> {
        let header = Header::parse(self.data)?;
        (self.kind, self.machine, self.is_64) = (header.e_type(ENDIAN), header.e_machine(ENDIAN), header.is_type_64());
        self.flags = header.e_flags(ENDIAN).0;
        let sections = header.section_headers(ENDIAN, self.data)?;
        self.sections = SectionHeaders::new(object::bytes_of_slice(sections), self.is_64);
        if !sections.is_empty() {
            let names = self.section(header.shstrndx(ENDIAN, self.data)?);
            self.section_names = self.contents(&names).unwrap_or_default();
        }
        Ok(())
    }

    fn read_tables(&mut self) -> Result<()> {
        let wanted = if self.kind == elf::ET_DYN { elf::SHT_DYNSYM } else { elf::SHT_SYMTAB };
        self.classes.reserve_exact(self.sections.count());
        for index in 0..self.section_count() {
            self.sections.prefetch_beyond(index as usize);
            let header = self.section(index);
            self.classes.push(match header.kind {
                elf::SHT_NULL | elf::SHT_SYMTAB | elf::SHT_SYMTAB_SHNDX | elf::SHT_GROUP => Class::Structure,
                // An allocated table that applies to no section is data, for the program itself to process.
                elf::SHT_REL | elf::SHT_RELA | elf::SHT_CREL if header.info != 0 || !header.has(elf::SHF_ALLOC) => {
                    Class::Relocations
                }
                _ if header.has(elf::SHF_ALLOC) && !header.has(elf::SHF_EXCLUDE) => Class::Loaded,
                _ => Class::Other,
            });
            match header.kind {
                kind if kind == wanted => {
                    self.symbols = Symbols::new(self.contents(&header)?, self.is_64);
                    self.symbol_names = self.contents(&self.section(header.link))?;
                    (self.first_global, self.symbol_count) = (header.info, self.symbols.count() as u32);
                }
                elf::SHT_SYMTAB_SHNDX => self.extended_indexes = entries(self.contents(&header)?),
                elf::SHT_GROUP => {
                    let Some((flags, members)) = entries::<U32<Endian>>(self.contents(&header)?).split_first() else {
                        continue;
                    };
                    if members.iter().any(|member| member.get(ENDIAN) >= self.section_count()) {
                        return Err(self.damaged("a group lists a section that does not exist"));
                    }
                    let signature = (flags.get(ENDIAN) & elf::GRP_COMDAT.0 != 0).then_some(header.info);
                    self.groups.push(Group { signature, members });
                }
                elf::SHT_LLVM_DEPENDENT_LIBRARIES => self.dependent_libraries = self.contents(&header)?,
                _ if !header.has(elf::SHF_EXCLUDE) => {}
                _ if self.section_name_starts_with(&header, b".gnu.lto_") => {
                    self.ir = Some(Ir { compiler: Compiler::Gcc, bytes: self.file })
                }
                _ if self.section_name(&header) == b".llvm.lto" => {
                    let size = self.contents(&header)?.len();
                    self.ir = self.file.get(header.offset as usize..).and_then(|rest| Ir::of_bitcode(&rest[..size]))
                }
                _ => {}
            }
        }
        let count = self.symbol_count();
        if self.first_global > count
            || self.groups.iter().any(|group| group.signature.is_some_and(|symbol| symbol >= count))
        {
            return Err(self.damaged("a symbol index lies outside the symbol table"));
        }
        Ok(())
    }

    pub fn error(&self, problem: impl Display) -> Error {
        Error::new(format!("{}: {problem}", self.origin))
    }

    pub fn damaged(&self, problem: impl Display) -> Error {
        self.error(format_args!("damaged ELF file: {problem}"))
    }

    pub fn identity(&self) -> Identity {
        Identity { machine: self.machine, is_64: self.is_64, order: self.order }
    }

    pub fn os_abi(&self) -> u8 {
        self.data.get(7).copied().unwrap_or(0)
    }

    pub fn section_count(&self) -> u32 {
        self.sections.count() as u32
    }

    /// The null section stands in for one that does not exist.
    #[inline(always)]
    pub fn section(&self, index: u32) -> SectionHeader {
        self.sections.get(index as usize).unwrap_or_default()
    }

    /// Mostly answers without a look at the header.
    #[inline]
    pub fn is_allocated(&self, index: u32) -> bool {
        self.classes.get(index as usize) == Some(&Class::Loaded) || self.section(index).has(elf::SHF_ALLOC)
    }

    pub fn sections(&self) -> impl Iterator<Item = SectionHeader> {
        (0..self.section_count()).map(|index| self.section(index))
    }

    #[inline]
    pub fn section_name(&self, header: &SectionHeader) -> &'static [u8] {
        string_at(self.section_names, header.name)
    }

    #[inline]
    pub fn section_name_starts_with(&self, header: &SectionHeader, prefix: &[u8]) -> bool {
        self.section_names.get(header.name as usize..).is_some_and(|name| name.starts_with(prefix))
    }

    #[inline]
    pub fn contents(&self, header: &SectionHeader) -> Result<&'static [u8]> {
        if header.kind == elf::SHT_NOBITS {
            return Ok(&[]);
        }
        let bytes = self.data.get(header.offset as usize..).and_then(|rest| rest.get(..header.size as usize));
        bytes.ok_or_else(|| self.damaged("a section lies outside the file"))
    }

    /// Whether this is the string table of the symbols or of the sections. Others, such as `.stabstr`, are data.
    pub fn holds_names(&self, header: &SectionHeader) -> bool {
        let contents = self.contents(header).unwrap_or_default();
        [self.symbol_names, self.section_names].into_iter().any(|names| std::ptr::eq(names, contents))
    }

    /// How many symbols the file itself has.
    pub fn symbol_count(&self) -> u32 {
        self.symbol_count
    }

    /// Whether a relocation may name this index: the null symbol, one of the file's, or a label that rewriting added.
    #[inline(always)]
    pub fn has_symbol(&self, index: u32) -> bool {
        index < self.symbol_count.max(1) || (index as usize) < self.replaced_symbols.len()
    }

    pub fn replace_symbols(&mut self, symbols: Vec<Symbol>) {
        (self.symbols, self.replaced_symbols) = (Symbols::default(), symbols);
    }

    /// The null symbol stands in for one that does not exist.
    #[inline(always)]
    pub fn symbol(&self, index: u32) -> Symbol {
        self.symbols.get(index as usize, self.extended_indexes).unwrap_or_else(|| self.replaced_symbol(index))
    }

    #[cold]
    fn replaced_symbol(&self, index: u32) -> Symbol {
        self.replaced_symbols.get(index as usize).copied().unwrap_or_default()
    }

    #[inline]
    pub fn prefetch_symbol(&self, index: u32) {
        self.symbols.prefetch(index as usize);
    }

    /// For a loop over the symbols in order.
    #[inline(always)]
    pub fn prefetch_later_symbols(&self, index: u32) {
        self.symbols.prefetch_beyond(index as usize);
    }

    /// Starts to fetch a name that will be read soon.
    #[inline]
    pub fn prefetch_section_name(&self, index: u32) {
        self.sections.prefetch_beyond(index as usize);
        prefetch_string(self.section_names, self.section(index).name);
    }

    #[inline]
    pub fn prefetch_symbol_name(&self, index: u32) {
        self.symbols.prefetch_beyond(index as usize);
        prefetch_string(self.symbol_names, self.symbol(index).name);
    }

    pub fn globals(&self) -> impl Iterator<Item = (u32, Symbol)> {
        (self.first_global..self.symbol_count()).map(|index| (index, self.symbol(index)))
    }

    #[inline]
    pub fn symbol_name(&self, symbol: &Symbol) -> &'static [u8] {
        string_at(self.symbol_names, symbol.name)
    }

    #[inline]
    pub fn is_named(&self, symbol: &Symbol, name: &[u8]) -> bool {
        let text = self.symbol_names.get(symbol.name as usize..).unwrap_or_default();
        text.strip_prefix(name).is_some_and(|rest| rest.first() == Some(&0))
    }

    /// The contents of a section of relocations. Any CPU may have explicit addends; only some have them in place.
    #[inline]
    pub fn relocation_table(&self, header: &SectionHeader, variant: Variant) -> Result<RelocationTable> {
        let (bytes, name) = (self.contents(header)?, || self.section_name(header).as_bstr());
        let table = match header.kind {
            elf::SHT_CREL => compact::expand(bytes, variant)
                .map_err(|problem| self.damaged(format_args!("section `{}`: {problem}", name())))?,
            kind => RelocationTable { bytes, has_addends: kind == elf::SHT_RELA },
        };
        if !table.has_addends && variant.has_explicit_addends() {
            let (name, machine) = (name(), variant.description);
            return Err(
                self.error(format!("section `{name}`: this format of relocations is not supported for {machine}"))
            );
        }
        Ok(table)
    }

    /// A flag for each symbol that a relocation names.
    pub fn relocated_symbols(&self) -> Vec<bool> {
        let mut is_named = vec![false; self.symbol_count() as usize];
        let mut note = |relocation: Relocation| {
            is_named.get_mut(relocation.symbol as usize).into_iter().for_each(|flag| *flag = true)
        };
        for header in self.sections() {
            let bytes = || self.contents(&header).unwrap_or_default();
            match header.kind {
                elf::SHT_REL | elf::SHT_RELA => {
                    Relocations::new(bytes(), self.is_64, header.kind == elf::SHT_RELA).iter().for_each(&mut note)
                }
                elf::SHT_CREL => compact::decode(bytes()).into_iter().flat_map(|table| table.0).for_each(&mut note),
                _ => {}
            }
        }
        is_named
    }

    /// A section symbol goes by its section's name.
    pub fn name_of(&self, index: u32) -> &'static [u8] {
        let symbol = self.symbol(index);
        match symbol.place {
            super::SymbolPlace::Section(section) if symbol.kind == elf::STT_SECTION => {
                self.section_name(&self.section(section))
            }
            _ => self.symbol_name(&symbol),
        }
    }
}

/// Maps a file for the rest of the process.
pub fn map_file(path: &Path) -> Result<&'static [u8]> {
    let file = tsugi_base::files::map(path)?;
    Ok(Box::leak(Box::new(file)))
}
