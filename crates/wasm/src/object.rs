//! One input file, borrowed from its mapping.
//!
//! Reading has two steps. [`read`] takes what symbol resolution needs, from every file. [`Object::split_contents`]
//! finds each function's code and relocations, only in the files that are linked. After them every index is in range,
//! except in the relocations of custom sections, which are many and are checked as they are applied.

mod contents;
mod library;
mod linking;
mod sections;

use std::fmt;
use std::ops::Range;

use tsugi_base::define_id;
use wasmparser::{BinaryReader, FuncType, GlobalType, TableType, ValType};

pub use self::sections::read;
use crate::relocation::{Meaning, Relocation, Relocations};

define_id!(
    /// The name of a global symbol or a COMDAT group, the same in every object.
    pub NameId
);

pub const GLOBAL_SET: u8 = 0x24;
pub const REF_FUNC: u8 = 0xd2;

pub const FUNCTION_TABLE: &str = "__indirect_function_table";

#[derive(Default)]
pub struct Object<'a> {
    /// `file.o` or `library.a(member.o)`.
    pub name: String,
    /// Its own name in its archive.
    pub member: Option<&'a bstr::BStr>,
    pub origin: Origin,
    /// Absent when the object mentions no memory.
    pub is_64: Option<bool>,
    pub symbols: Vec<Symbol<'a>>,
    pub types: Vec<Signature<'a>>,
    pub imports: Vec<Import<'a>>,
    pub functions: Vec<Function<'a>>,
    pub segments: Vec<Segment<'a>>,
    /// The segments that are kept whenever the object is.
    pub retained: Vec<usize>,
    pub declarations: Vec<Declaration<'a>>,
    pub customs: Vec<Custom<'a>>,
    pub comdats: Vec<Comdat<'a>>,
    pub constructors: Vec<wasmparser::InitFunc>,
    /// The names that `export_name` gives to functions, sorted by function.
    pub export_names: Vec<(u32, &'a str)>,
    pub used_features: Vec<&'a str>,
    pub disallowed_features: Vec<&'a str>,
    /// Field, name and version.
    pub producers: Vec<[&'a str; 3]>,
    pub has_thread_locals: bool,
    /// Its indirect calls have no relocation for the table, so the function table must be the first.
    pub assumes_first_table: bool,
    /// If it is bitcode, it has only symbols.
    pub bitcode: Option<Box<tsugi_lto::Source<'a>>>,
    /// The code and data sections, before they are split.
    code: Chunk<'a>,
    data_relocations: Relocations<'a>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    Object,
    /// Linked only when it defines something that is needed.
    Member,
    /// Supplies symbols and no contents.
    SharedLibrary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Function,
    Data,
    Global,
    Section,
    Tag,
    Table,
}

impl Kind {
    /// Whether a relocation may name a symbol of this kind.
    fn suits(self, meaning: Meaning) -> bool {
        use Meaning::*;
        match meaning {
            FunctionIndex | Slot | RelativeSlot | CodeOffset => self == Self::Function,
            Address | RelativeAddress | Distance | ThreadOffset => self == Self::Data,
            GlobalIndex => matches!(self, Self::Global | Self::Function | Self::Data),
            TagIndex => self == Self::Tag,
            TableIndex => self == Self::Table,
            SectionOffset => self == Self::Section,
            TypeIndex => false,
        }
    }
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Flags: u32 {
        const WEAK = 0x1;
        const LOCAL = 0x2;
        const HIDDEN = 0x4;
        const UNDEFINED = 0x10;
        const EXPORTED = 0x20;
        const EXPLICIT_NAME = 0x40;
        const NO_STRIP = 0x80;
        const TLS = 0x100;
        const ABSOLUTE = 0x200;
        /// The flags above are the file format's; those below are the linker's own.
        const IN_FILES = 0xffff;

        /// Its object calls it directly, so its signature matters.
        const CALLED = 1 << 16;
        /// A shared library defines it. It is also `UNDEFINED`, because this link does not.
        const IN_LIBRARY = 1 << 17;
        /// Undefined, and the host or the loader may supply it.
        const IMPORTABLE = 1 << 18;
        /// It stands in for a missing weak function: a call traps, and its address is null.
        const NULL = 1 << 19;
        /// Nothing supplies it, which is reported if live code uses it.
        const UNRESOLVED = 1 << 20;
        /// The command line exports it.
        const REQUESTED = 1 << 21;
        /// The linker's own, and in the output only when something needs it.
        const ON_DEMAND = 1 << 22;
    }
}

#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    pub name: &'a str,
    /// Absent for a local symbol.
    pub name_id: Option<NameId>,
    pub kind: Kind,
    pub flags: Flags,
    /// Into `imports` when undefined; otherwise into `functions`, `segments`, `customs` or `declarations`.
    pub index: u32,
    /// Of data: the offset in its segment, or its address when absolute.
    pub offset: u32,
    pub size: u32,
}

impl<'a> Symbol<'a> {
    pub fn new(name: &'a str, kind: Kind, flags: Flags, index: u32) -> Self {
        Self { name, name_id: None, kind, flags, index, offset: 0, size: 0 }
    }

    pub fn has(&self, flags: Flags) -> bool {
        self.flags.intersects(flags)
    }

    pub fn is_defined(&self) -> bool {
        !self.has(Flags::UNDEFINED)
    }

    /// What a defined symbol stands for in its object.
    pub fn item(&self) -> Item {
        let index = self.index as usize;
        match self.kind {
            _ if self.has(Flags::UNDEFINED | Flags::ABSOLUTE) => Item::None,
            Kind::Function => Item::Function(index),
            Kind::Data => Item::Segment(index),
            Kind::Section => Item::Custom(index),
            Kind::Global | Kind::Tag | Kind::Table => Item::Declaration(index),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Item {
    Function(usize),
    Segment(usize),
    Custom(usize),
    Declaration(usize),
    None,
}

/// A whole function type as the type section encodes it. Equal types have equal bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Signature<'a>(pub &'a [u8]);

impl Signature<'_> {
    pub const NULLARY: Self = Self(&[0x60, 0, 0]);

    pub fn decode(self) -> FuncType {
        BinaryReader::new(&self.0[1..], 0).read().expect("signatures are checked as they are read")
    }
}

impl fmt::Display for Signature<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |types: &[ValType]| types.iter().map(ValType::to_string).collect::<Vec<_>>().join(", ");
        let decoded = self.decode();
        match decoded.results() {
            [] => write!(formatter, "({}) -> void", list(decoded.params())),
            [result] => write!(formatter, "({}) -> {result}", list(decoded.params())),
            results => write!(formatter, "({}) -> ({})", list(decoded.params()), list(results)),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Type<'a> {
    Function(Signature<'a>),
    Tag(Signature<'a>),
    Global(GlobalType),
    Table(TableType),
}

impl Type<'_> {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Function(_) => Kind::Function,
            Self::Tag(_) => Kind::Tag,
            Self::Global(_) => Kind::Global,
            Self::Table(_) => Kind::Table,
        }
    }
}

impl fmt::Display for Type<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Function(signature) | Self::Tag(signature) => signature.fmt(formatter),
            Self::Global(global) if global.mutable => write!(formatter, "a mutable {}", global.content_type),
            Self::Global(global) => write!(formatter, "a constant {}", global.content_type),
            Self::Table(table) => write!(formatter, "a table of {}", table.element_type),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Function => "a function",
            Self::Data => "data",
            Self::Global => "a global",
            Self::Section => "a section",
            Self::Tag => "a tag",
            Self::Table => "a table",
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Import<'a> {
    pub module: &'a str,
    pub field: &'a str,
    pub ty: Type<'a>,
}

/// Bytes that are copied to the output, and their relocations.
#[derive(Clone, Copy, Default)]
pub struct Chunk<'a> {
    pub bytes: &'a [u8],
    /// Where `bytes` lies in its section, which is what relocations count from.
    pub start: u32,
    pub relocations: Relocations<'a>,
}

impl Chunk<'_> {
    /// Where one of its relocations applies in `bytes`.
    pub fn field_of(&self, relocation: &Relocation) -> Range<usize> {
        let start = (relocation.offset - self.start) as usize;
        start..start + relocation.field.width()
    }

    /// The instruction that a relocated index in code belongs to, if it is its first operand.
    pub fn opcode_of(&self, relocation: &Relocation) -> Option<u8> {
        self.bytes[..self.field_of(relocation).start].last().copied()
    }
}

pub struct Function<'a> {
    /// The body, after its size.
    pub chunk: Chunk<'a>,
    pub signature: Signature<'a>,
    /// The first symbol that defines it.
    pub symbol: Option<u32>,
    pub comdat: Option<u32>,
}

pub struct Segment<'a> {
    pub chunk: Chunk<'a>,
    pub name: &'a str,
    pub group: Option<SegmentGroup>,
    pub align_log2: u8,
    pub flags: u8,
    pub comdat: Option<u32>,
}

impl Segment<'_> {
    pub const STRINGS: u8 = 1;
    pub const TLS: u8 = 2;
    pub const RETAIN: u8 = 4;
}

/// The output segments that gather the inputs whose names they begin.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SegmentGroup {
    Tls,
    Text,
    ReadOnly,
    Data,
    Bss,
}

impl SegmentGroup {
    pub const ALL: [Self; 5] = [Self::ReadOnly, Self::Data, Self::Bss, Self::Text, Self::Tls];

    pub fn name(self) -> &'static str {
        match self {
            Self::Tls => ".tdata",
            Self::Text => ".text",
            Self::ReadOnly => ".rodata",
            Self::Data => ".data",
            Self::Bss => ".bss",
        }
    }
}

/// A global, tag or table that the object defines.
pub struct Declaration<'a> {
    pub ty: Type<'a>,
    /// A global's constant expression.
    pub initialiser: &'a [u8],
    pub symbol: Option<u32>,
}

pub struct Custom<'a> {
    pub chunk: Chunk<'a>,
    pub name: &'a str,
    pub comdat: Option<u32>,
}

impl Custom<'_> {
    pub fn is_debug(&self) -> bool {
        self.name.starts_with(".debug_")
    }
}

pub struct Comdat<'a> {
    pub name: &'a str,
    /// Absent until names are interned.
    pub name_id: Option<NameId>,
    /// An earlier object has a group of this name.
    pub is_discarded: bool,
}

impl<'a> Object<'a> {
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn renamed(self, name: String) -> Self {
        Self { name, ..self }
    }

    /// What is left of bitcode once it is compiled: a name, for messages and reports.
    pub fn emptied(self) -> Self {
        Self { name: self.name, member: self.member, origin: self.origin, is_64: self.is_64, ..Self::default() }
    }

    pub fn is_discarded(&self, comdat: Option<u32>) -> bool {
        comdat.is_some_and(|comdat| self.comdats[comdat as usize].is_discarded)
    }

    pub fn is_in_discarded_group(&self, symbol: &Symbol<'_>) -> bool {
        !self.comdats.is_empty()
            && match symbol.item() {
                Item::Function(index) => self.is_discarded(self.functions[index].comdat),
                Item::Segment(index) => self.is_discarded(self.segments[index].comdat),
                _ => false,
            }
    }

    /// Data and sections have no type.
    pub fn type_of(&self, symbol: &Symbol<'_>) -> Option<Type<'a>> {
        match symbol.item() {
            Item::Function(index) => Some(Type::Function(self.functions[index].signature)),
            Item::Declaration(index) => Some(self.declarations[index].ty),
            _ => self.import_of(symbol).map(|import| import.ty),
        }
    }

    pub fn import_of(&self, symbol: &Symbol<'_>) -> Option<&Import<'a>> {
        (!symbol.is_defined() && symbol.kind != Kind::Data).then(|| &self.imports[symbol.index as usize])
    }

    /// Adds an import under the usual module, and returns its index.
    pub fn add_import(&mut self, field: &'a str, ty: Type<'a>) -> u32 {
        self.imports.push(Import { module: "env", field, ty });
        self.imports.len() as u32 - 1
    }

    pub fn function_name(&self, index: usize) -> &'a str {
        self.functions[index].symbol.map_or("", |symbol| self.symbols[symbol as usize].name)
    }

    pub fn declaration_name(&self, index: usize) -> &'a str {
        self.declarations[index].symbol.map_or("", |symbol| self.symbols[symbol as usize].name)
    }

    /// What is wrong with a relocation in `chunk`, if anything.
    #[inline]
    pub fn check_relocation(&self, chunk: &Chunk<'_>, relocation: &Relocation) -> Result<(), Problem> {
        let index = relocation.index as usize;
        let problem = if relocation.offset < chunk.start || chunk.field_of(relocation).end > chunk.bytes.len() {
            "lies outside the contents, or out of order"
        } else if relocation.meaning == Meaning::TypeIndex {
            if index < self.types.len() {
                return Ok(());
            }
            "names a type that does not exist"
        } else {
            match self.symbols.get(index) {
                Some(symbol) if symbol.kind.suits(relocation.meaning) => return Ok(()),
                Some(_) => "names the wrong kind of symbol",
                None => "names a symbol that does not exist",
            }
        };
        Err(Problem::of_relocation(relocation, problem))
    }
}

/// Why a file cannot be linked.
pub enum Problem {
    Damaged(String),
    Unsupported(String),
    /// A finished module, which has no `linking` section.
    NotAnObject,
}

impl Problem {
    fn damaged(what: &str) -> Self {
        Self::Damaged(what.into())
    }

    #[cold]
    pub fn of_relocation(relocation: &Relocation, what: &str) -> Self {
        Self::Damaged(format!("relocation {} at offset {:#x} {what}", relocation.name(), relocation.offset))
    }

    pub fn in_file(self, file: &str) -> tsugi_base::Diagnostic {
        tsugi_base::Diagnostic::error(match self {
            Self::Damaged(what) => format!("{file}: damaged object: {what}"),
            Self::Unsupported(what) => format!("{file}: {what}"),
            Self::NotAnObject => format!("{file}: not an object: it has no `linking` section"),
        })
    }
}

impl From<wasmparser::Error> for Problem {
    fn from(error: wasmparser::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}
