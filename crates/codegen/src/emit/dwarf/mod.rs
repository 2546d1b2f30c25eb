//! Writes debug information as DWARF, with gimli, into sections of plain data.
//!
//! The linker moves and shortens code, so no distance within it is ever written as a number. Every address is a
//! relocation, and so is each step of a frame description.

mod expressions;
mod frames;
mod functions;
mod types;

use gimli::constants::*;
use gimli::write::{
    Address, AttributeValue, DwarfUnit, EndianVec, FileId, LineProgram, LineString, Range, RangeList, RelocateWriter,
    Relocation, RelocationTarget, Sections, UnitEntryId,
};
use gimli::{Encoding, Format, LineEncoding, LittleEndian};
use hashbrown::HashMap;
use tsugi_base::{Error, Result};

use super::Compiled;
use super::data::{Data, Sum};
use crate::ir::metadata::{ItemId, ModuleDebug, Node, kind};
use crate::ir::{GlobalId, Module};
use crate::symbol::Symbol;

/// A node of the module, or of one function.
type Key = (Option<GlobalId>, ItemId);

struct Writer<'a> {
    module: &'a Module,
    dwarf: DwarfUnit,
    /// gimli knows a symbol by its index here.
    symbols: Vec<Symbol>,
    /// The function at hand.
    function: Option<GlobalId>,
    files: HashMap<Key, FileId>,
    /// For types and namespaces, and for functions as they are declared or inlined.
    entries: HashMap<Key, UnitEntryId>,
    /// For the functions that have code.
    definitions: HashMap<Key, UnitEntryId>,
    /// The entries that are made but not yet filled in. Types refer to each other to any depth, so this is no recursion.
    unfilled: Vec<(Node<'a>, UnitEntryId)>,
}

#[derive(Clone)]
struct Section {
    bytes: EndianVec<LittleEndian>,
    relocations: Vec<Relocation>,
}

impl RelocateWriter for Section {
    type Writer = EndianVec<LittleEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, relocation: Relocation) {
        self.relocations.push(relocation);
    }
}

pub fn sections(module: &Module, debug: &ModuleDebug, functions: &[Compiled]) -> Result<Vec<(&'static str, Data)>> {
    let units: Vec<_> = debug.units.iter().filter_map(|&id| module.metadata(&[]).node(id)).collect();
    let mut writer = Writer::new(module, units[0], debug.version);
    let described: Vec<_> =
        functions.iter().filter_map(|function| Some((function.id, function.debug.as_ref()?))).collect();
    let ranges = described.iter().filter_map(|&(id, description)| writer.function(id, description)).collect::<Vec<_>>();
    writer.function = None;
    writer.globals(&units, debug);
    writer.fill_entries();
    if !ranges.is_empty() {
        writer.set_ranges(writer.dwarf.unit.root(), ranges);
    }

    let mut written = Sections::new(Section { bytes: EndianVec::new(LittleEndian), relocations: Vec::new() });
    writer.dwarf.write(&mut written).map_err(write_error)?;
    let mut all = Vec::new();
    written.for_each_mut(|id, section| {
        all.push((id.name(), writer.data(section)));
        Result::<()>::Ok(())
    })?;
    all.push((frames::SECTION, frames::section(&described).map_err(write_error)?));
    all.retain(|(_, data)| data.size > 0);
    Ok(all)
}

fn write_error(error: gimli::write::Error) -> Error {
    Error::new(format!("cannot write the debug information: {error}"))
}

/// DWARF ends a string at a zero byte, and its list of files at an empty name.
fn text(bytes: Option<&[u8]>) -> Vec<u8> {
    let before_zero = bytes.and_then(|bytes| bytes.split(|&byte| byte == 0).next());
    before_zero.filter(|text| !text.is_empty()).unwrap_or(b".").to_vec()
}

impl<'a> Writer<'a> {
    /// The units of files that were linked as bitcode become one.
    fn new(module: &'a Module, unit: Node<'a>, version: u16) -> Self {
        let encoding = Encoding { address_size: 4, format: Format::Dwarf32, version };
        let [name, directory] = [1, 2].map(|index| text(unit.node(2).and_then(|file| file.string(index))));
        let mut dwarf = DwarfUnit::new(encoding);
        let [file, folder] = [&name, &directory].map(|text| LineString::String(text.clone()));
        dwarf.unit.line_program = LineProgram::new(encoding, LineEncoding::default(), folder, None, file, None);
        let (symbols, files, entries, definitions, unfilled) = Default::default();
        let mut writer = Self { module, dwarf, symbols, function: None, files, entries, definitions, unfilled };
        let root = writer.dwarf.unit.root();
        writer.set_string(root, DW_AT_producer, unit.string(3));
        writer.set(root, DW_AT_language, AttributeValue::Language(DwLang(unit.number(1) as u16)));
        writer.set_string(root, DW_AT_name, Some(&name));
        writer.set_string(root, DW_AT_comp_dir, Some(&directory));
        writer.set(root, DW_AT_low_pc, AttributeValue::Address(Address::Constant(0)));
        writer
    }

    fn data(&self, section: &mut Section) -> Data {
        let pointer = |relocation: &Relocation| {
            let symbol = match relocation.target {
                RelocationTarget::Symbol(index) => self.symbols[index],
                RelocationTarget::Section(id) => Symbol::Section(id.name()),
            };
            (relocation.offset as u32, Sum { plus: Some(symbol), minus: None, addend: relocation.addend })
        };
        let mut pointers: Vec<_> = section.relocations.iter().map(pointer).collect();
        pointers.sort_by_key(|pointer| pointer.0);
        let bytes = section.bytes.take();
        Data { size: bytes.len() as u32, bytes, pointers }
    }

    fn key(&self, node: Node) -> Key {
        (self.function.filter(|_| node.id >= self.module.metadata.len() as u64), node.id)
    }

    fn address(&mut self, symbol: Symbol, addend: i32) -> Address {
        self.symbols.push(symbol);
        Address::Symbol { symbol: self.symbols.len() - 1, addend: addend.into() }
    }

    fn file(&mut self, file: Node) -> FileId {
        let (key, program) = (self.key(file), &mut self.dwarf.unit.line_program);
        *self.files.entry(key).or_insert_with(|| {
            let directory = match file.string(2) {
                Some(name) => program.add_directory(LineString::String(text(Some(name)))),
                None => program.default_directory(),
            };
            program.add_file(LineString::String(text(file.string(1))), directory, None)
        })
    }

    fn set(&mut self, entry: UnitEntryId, name: DwAt, value: AttributeValue) {
        self.dwarf.unit.get_mut(entry).set(name, value);
    }

    fn set_number(&mut self, entry: UnitEntryId, name: DwAt, number: u64) {
        self.set(entry, name, AttributeValue::Udata(number));
    }

    fn set_flag(&mut self, entry: UnitEntryId, name: DwAt, is_set: bool) {
        if is_set {
            self.set(entry, name, AttributeValue::FlagPresent);
        }
    }

    fn set_string(&mut self, entry: UnitEntryId, name: DwAt, string: Option<&[u8]>) {
        if string.is_some() {
            let id = self.dwarf.strings.add(text(string));
            self.set(entry, name, AttributeValue::StringRef(id));
        }
    }

    fn set_ranges(&mut self, entry: UnitEntryId, ranges: Vec<std::ops::Range<Address>>) {
        match &ranges[..] {
            [only] if entry != self.dwarf.unit.root() => {
                self.set(entry, DW_AT_low_pc, AttributeValue::Address(only.start));
                self.set(entry, DW_AT_high_pc, AttributeValue::Address(only.end));
            }
            _ => {
                let list = ranges.iter().map(|range| Range::StartEnd { begin: range.start, end: range.end });
                let id = self.dwarf.unit.ranges.add(RangeList(list.collect()));
                self.set(entry, DW_AT_ranges, AttributeValue::RangeListRef(id));
            }
        }
    }

    /// Its name, and where it is declared.
    fn set_declaration(&mut self, entry: UnitEntryId, node: Node) {
        self.set_string(entry, DW_AT_name, node.name());
        if let Some((file, line @ 1..)) = node.place() {
            let file = self.file(file);
            self.set(entry, DW_AT_decl_file, AttributeValue::FileIndex(Some(file)));
            self.set_number(entry, DW_AT_decl_line, line);
        }
        self.set_flag(entry, DW_AT_artificial, node.flags() & types::ARTIFICIAL != 0);
    }

    /// Also the enumerations and other types that are to be kept although nothing has them.
    fn globals(&mut self, units: &[Node<'a>], debug: &ModuleDebug) {
        const ENUMERATIONS: usize = 9;
        const RETAINED_TYPES: usize = 10;
        const GLOBALS: usize = 12;
        let homes: HashMap<_, _> = debug.globals.iter().map(|&(global, description)| (description, global)).collect();
        // The optimiser may split a variable, and each part then has an expression of its own.
        let (mut variables, mut indices) = (Vec::<(Node, Vec<_>)>::new(), HashMap::new());
        let listed = units.iter().flat_map(|unit| unit.list(GLOBALS)).flatten();
        let attached = debug.globals.iter().filter_map(|global| self.module.metadata(&[]).node(global.1));
        for description in listed.chain(attached).filter(|node| node.kind == kind::GLOBAL_EXPRESSION) {
            let Some(variable) = description.node(1).filter(|node| node.kind == kind::GLOBAL_VARIABLE) else {
                continue;
            };
            let index = *indices.entry(variable.id).or_insert(variables.len());
            variables.extend((index == variables.len()).then_some((variable, Vec::new())));
            let operations = description.node(2).and_then(|node| node.metadata.operations(node.id)).unwrap_or_default();
            let part = expressions::GlobalPart { home: homes.get(&description.id).copied(), operations };
            if !variables[index].1.contains(&part) {
                variables[index].1.push(part);
            }
        }
        variables.into_iter().for_each(|(variable, parts)| self.global(variable, parts));
        for node in units.iter().flat_map(|unit| unit.list(ENUMERATIONS).chain(unit.list(RETAINED_TYPES))).flatten() {
            self.entry(node);
        }
    }

    fn global(&mut self, variable: Node<'a>, parts: Vec<expressions::GlobalPart>) {
        const IS_LOCAL: usize = 7;
        const MEMBER_DECLARATION: usize = 9;
        // A static variable of a function is visible in all of it.
        let function = std::iter::successors(variable.scope(), |scope| scope.scope())
            .take(types::MAX_NESTING)
            .find(|scope| scope.kind == kind::SUBPROGRAM);
        let parent = function
            .and_then(|function| self.definitions.get(&self.key(function)).copied().or_else(|| self.entry(function)));
        let parent = parent.unwrap_or_else(|| self.container(variable, 0));
        let entry = self.dwarf.unit.add(parent, DW_TAG_variable);
        if let Some(declaration) = variable.node(MEMBER_DECLARATION).and_then(|node| self.entry(node)) {
            self.set(entry, DW_AT_specification, AttributeValue::UnitRef(declaration));
        }
        self.set_declaration(entry, variable);
        self.set_string(entry, DW_AT_linkage_name, variable.string(3));
        self.set_type(entry, variable.ty());
        self.set_flag(entry, DW_AT_external, variable.number(IS_LOCAL) == 0);
        if let Some(expression) = self.global_location(parts) {
            self.set(entry, DW_AT_location, AttributeValue::Exprloc(expression));
        }
    }
}
