//! Which section each definition goes to, by the names and conventions that linker scripts expect.

use bstr::{BString, ByteVec};
use hashbrown::HashMap;
use object::elf::{self, SectionFlags, SectionType};

use super::data::Data;
use super::{Content, Piece};
use crate::ir::{Global, GlobalKind, Module, Type};

pub struct Section<'a> {
    pub name: BString,
    pub kind: SectionType,
    pub flags: SectionFlags,
    pub comdat: Option<usize>,
    pub pieces: Vec<Piece<'a>>,
}

/// Where one definition wants to be.
pub struct Placement {
    pub name: BString,
    pub flags: SectionFlags,
    pub comdat: Option<usize>,
}

#[derive(Default)]
pub struct Sections<'a> {
    pub all: Vec<Section<'a>>,
    indices: HashMap<(BString, Option<usize>), usize>,
}

impl<'a> Sections<'a> {
    pub fn add(&mut self, Placement { name, flags, comdat }: Placement, piece: Piece<'a>) -> &Section<'a> {
        let index = *self.indices.entry((name.clone(), comdat)).or_insert_with(|| {
            self.all.push(Section { kind: kind_by_name(&name), name, flags, comdat, pieces: Vec::new() });
            self.all.len() - 1
        });
        let section = &mut self.all[index];
        let merging = (elf::SHF_MERGE | elf::SHF_STRINGS).0;
        section.flags.0 = (section.flags.0 | flags.0) & !merging | section.flags.0 & flags.0 & merging;
        section.pieces.push(piece);
        section
    }

    pub fn add_unloaded(&mut self, name: &'static str, data: Data) {
        let piece = Piece { global: None, alignment: 1, content: Content::Whole(name, data) };
        self.add(Placement { name: name.into(), flags: Default::default(), comdat: None }, piece);
    }
}

fn kind_by_name(name: &[u8]) -> SectionType {
    let kinds = [
        (".bss", elf::SHT_NOBITS),
        (".sbss", elf::SHT_NOBITS),
        (".tbss", elf::SHT_NOBITS),
        (".noinit", elf::SHT_NOBITS),
        (".init_array", elf::SHT_INIT_ARRAY),
        (".fini_array", elf::SHT_FINI_ARRAY),
        (".preinit_array", elf::SHT_PREINIT_ARRAY),
        (".note", elf::SHT_NOTE),
    ];
    let is_family = |family: &str| matches!(name.strip_prefix(family.as_bytes()), Some([] | [b'.', ..]));
    kinds.into_iter().find(|entry| is_family(entry.0)).map_or(elf::SHT_PROGBITS, |entry| entry.1)
}

/// `is_separate` asks for a section of its own, which the linker can collect.
pub fn place(module: &Module, global: &Global, piece: &Piece, is_separate: bool) -> Placement {
    let (family, flags) = match (&piece.content, &global.kind) {
        (Content::Data(data), &GlobalKind::Variable { is_constant, has_significant_address, .. }) => {
            let is_small = (1..=module.small_data_limit).contains(&data.size);
            let writable = elf::SHF_WRITE;
            match (global.is_thread_local, is_constant, data.is_zero()) {
                (true, _, is_zero) => (if is_zero { ".tbss" } else { ".tdata" }, writable | elf::SHF_TLS),
                (_, true, _) if !has_significant_address && piece.alignment == 1 && is_string(module, global, data) => {
                    let flags = elf::SHF_ALLOC | elf::SHF_MERGE | elf::SHF_STRINGS;
                    return Placement { name: ".rodata.str1.1".into(), flags, comdat: None };
                }
                (_, true, _) => (if is_small { ".srodata" } else { ".rodata" }, elf::SHF_ALLOC),
                (_, _, true) => (if is_small { ".sbss" } else { ".bss" }, writable),
                _ => (if is_small { ".sdata" } else { ".data" }, writable),
            }
        }
        _ => (".text", elf::SHF_EXECINSTR),
    };
    let name = global.section.clone().unwrap_or_else(|| own_name(family, global, is_separate));
    Placement { name, flags: flags | elf::SHF_ALLOC, comdat: global.comdat }
}

/// A table keeps its function alive, so it must be as easy to collect or discard as the function is.
pub fn place_tables(function: &Global, is_separate: bool) -> Placement {
    let name = own_name(".rodata", function, is_separate || function.section.is_some());
    Placement { name, flags: elf::SHF_ALLOC, comdat: function.comdat }
}

fn own_name(family: &str, global: &Global, is_separate: bool) -> BString {
    let mut name = BString::from(family);
    if is_separate || global.comdat.is_some() {
        name.push_byte(b'.');
        name.push_str(&global.name);
    }
    name
}

/// Whether the linker may share it with equal strings.
fn is_string(module: &Module, global: &Global, data: &Data) -> bool {
    global.linkage == crate::ir::Linkage::Private
        && global.section.is_none()
        && global.comdat.is_none()
        && matches!(*module.types.kind(global.value_type), Type::Array { element, .. } if *module.types.kind(element) == Type::Integer(8))
        && data.pointers.is_empty()
        && data.bytes.iter().position(|&byte| byte == 0).map(|length| length + 1) == Some(data.size as usize)
}
