//! The numbers that GNU ld gives to files and sections as it opens them. They are part of the names by which it sorts
//! veneers, so one more section in an early object shuffles every pool.

use std::cell::RefCell;

use hashbrown::HashMap;
use object::elf;
use tsugi_base::IdVec;
use tsugi_base::archive::{Archive, Contents};
use tsugi_layout::{FileId, InputFile, SectionId};

use super::gnu_order::{Step, steps};
use crate::format::{Class, Object, SectionHeader, SymbolPlace, map_file};
use crate::inputs::{Event, File, Inputs, Lookup, SymbolId};
use crate::options::{HashStyle, Options};

/// The numbers below these are taken before any input is opened.
const FIRST: Numbers = Numbers { file: 2, section: 16 };

#[derive(Clone, Copy, Default)]
struct Numbers {
    file: u32,
    section: u32,
}

pub struct Numbering {
    /// For each file, its own number and that of its first section.
    files: IdVec<FileId, Numbers>,
    /// Those that have been asked for. A pool asks for the same ones again and again.
    sections: RefCell<HashMap<SectionId, u32>>,
}

struct Counter {
    next: Numbers,
    /// With a plugin, each object that is offered to it takes one more section.
    has_plugin: bool,
    /// How many sections the plugin's claim of the next file takes.
    for_claim: u32,
    /// The largest size that each name has had as a common symbol. None is larger than a definition's.
    common_sizes: IdVec<SymbolId, Option<u64>>,
    /// The mention of an archive that members now come from.
    mention: Option<usize>,
    /// The members that were opened ahead of being linked, if they ever are, for each mention.
    opened: HashMap<Option<usize>, Vec<(&'static [u8], Numbers)>>,
}

impl Numbering {
    /// `own_sections` is how many the linker makes for this CPU before it opens a file.
    pub fn new(inputs: &Inputs, options: &Options, own_sections: u32) -> Self {
        let mut counter = Counter {
            next: Numbers { section: FIRST.section + own_sections, ..FIRST },
            has_plugin: options.lto.names_plugin(),
            for_claim: 0,
            common_sizes: IdVec::filled(None, inputs.symbols.resolutions.len()),
            mention: None,
            opened: HashMap::new(),
        };
        let mut numbers = IdVec::filled(Numbers::default(), inputs.files.len());
        let mut tables = if inputs.linkage.is_dynamic { dynamic_sections(inputs, options) } else { 0 };
        for step in steps(&inputs.files, &inputs.symbols) {
            match step {
                Step::Event(event) => counter.follow(event),
                Step::File(id) => {
                    numbers[id] = counter.link(&inputs.files[id]);
                    if !inputs.files[id].is_just_symbols {
                        counter.next.section += std::mem::take(&mut tables);
                    }
                }
            }
        }
        Self { files: numbers, sections: RefCell::default() }
    }

    pub fn of_file(&self, file: FileId) -> u32 {
        self.files[file].file
    }

    pub fn of_section(&self, id: SectionId, inputs: &Inputs) -> u32 {
        let (file, index) = (inputs.sections[id].file, inputs.bodies[id].index);
        let count = || self.files[file].section + sections_before(&inputs.files[file].object, index);
        *self.sections.borrow_mut().entry(id).or_insert_with(count)
    }
}

impl Counter {
    fn follow(&mut self, event: Event) {
        match event {
            Event::Name(_) => {}
            Event::Claimed { groups } => self.for_claim = 2 * (1 + groups),
            Event::Compiling => self.has_plugin = false,
            Event::Return { mention } => self.mention = Some(mention),
            Event::Examined(data) => self.open_ahead(data),
            Event::Archive { path, data, mention, lookup: Lookup { misses, is_checked } } => {
                self.next.file += 1 + u32::from(misses);
                self.mention = mention;
                self.opened.remove(&mention);
                let leading = is_checked.then(|| Archive::parse(path, data).ok()?.leading_member()).flatten();
                match leading.map(|member| member.contents) {
                    Some(Contents::Inline(data)) => self.open_ahead(data),
                    Some(Contents::File(path)) => map_file(&path).into_iter().for_each(|data| self.open_ahead(data)),
                    None => {}
                }
            }
        }
    }

    fn open_ahead(&mut self, data: &'static [u8]) {
        if self.opened.get(&self.mention).is_none_or(|opened| opened.iter().all(|(other, _)| *other != data)) {
            let numbers = self.open(section_count_of(data));
            self.opened.entry(self.mention).or_default().push((data, numbers));
        }
    }

    fn open(&mut self, sections: u32) -> Numbers {
        let next = Numbers { file: self.next.file + 1, section: self.next.section + sections };
        std::mem::replace(&mut self.next, next)
    }

    fn link(&mut self, file: &File) -> Numbers {
        let object = &file.object;
        let (data, sections) = match object.ir.filter(|_| file.is_compiled()) {
            Some(ir) => (ir.bytes, section_count_of(ir.bytes)),
            None => (object.file, sections_before(object, object.section_count())),
        };
        let opened = self.opened.get_mut(&self.mention).filter(|_| object.origin.archive.is_some());
        let earlier = opened.and_then(|opened| Some(opened.remove(opened.iter().position(|it| it.0 == data)?).1));
        let numbers = earlier.unwrap_or_else(|| self.open(sections));
        let for_plugin = std::mem::take(&mut self.for_claim).max(self.has_plugin.into());
        self.next.section += for_plugin + u32::from(self.takes_commons(file));
        numbers
    }

    /// A file gets a section for common symbols if one of its own is, for now, the largest of its name.
    fn takes_commons(&mut self, file: &File) -> bool {
        let mut takes_any = false;
        for ((_, symbol), &id) in file.object.globals().zip(&file.globals) {
            let largest = &mut self.common_sizes[id];
            match symbol.place {
                SymbolPlace::Common { .. } if Some(symbol.size) > *largest => {
                    (*largest, takes_any) = (Some(symbol.size), true)
                }
                SymbolPlace::Section(_) | SymbolPlace::Absolute if !symbol.is_weak() => *largest = Some(u64::MAX),
                _ => {}
            }
        }
        takes_any
    }
}

fn section_count_of(data: &'static [u8]) -> u32 {
    let object = Object::parse(InputFile { name: b"", archive: None }, data);
    object.map_or(0, |object| sections_before(&object, object.section_count()))
}

/// Symbols, their names and relocations are not counted. Groups are, and all of them once a member has been met.
fn sections_before(object: &Object, index: u32) -> u32 {
    let is_counted = |(header, class): (SectionHeader, &Class)| match class {
        Class::Structure => header.kind == elf::SHT_GROUP,
        Class::Relocations => false,
        Class::Loaded | Class::Other => header.kind != elf::SHT_STRTAB || !object.holds_names(&header),
    };
    let earlier = || object.sections().take(index as usize);
    let has_met_member = earlier().any(|header| header.has(elf::SHF_GROUP));
    let later = object.sections().skip(index as usize).take_while(|_| has_met_member);
    let later_groups = later.filter(|header| header.kind == elf::SHT_GROUP);
    (earlier().zip(&object.classes).filter(|&pair| is_counted(pair)).count() + later_groups.count()) as u32
}

/// How many sections GNU ld adds to the first object of a position-independent link.
fn dynamic_sections(inputs: &Inputs, options: &Options) -> u32 {
    const ALWAYS: u32 = 13;
    let is_program = !inputs.linkage.is_shared_library;
    let hash_tables = 1 + u32::from(inputs.target.hash_style(options) == HashStyle::Both);
    let for_copies = 2 * u32::from(is_program);
    ALWAYS + hash_tables + for_copies + u32::from(is_program && !options.dynamic.has_no_interpreter)
}
