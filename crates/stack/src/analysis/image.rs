//! The program, sorted for looking things up by address.

use std::ops::Range;

use tsugi_machine_code::mapping::Mapping;

use super::abi::Abi;
use crate::program::{Cpu, Program, Reference, ReferenceKind, Section, Symbol, SymbolKind};

pub struct Image<'a> {
    pub abi: Abi,
    pub entry: Option<u64>,
    pub sections: Vec<&'a Section<'a>>,
    /// The input sections and the gaps between them, which together cover the sections.
    pub pieces: Vec<Range<u64>>,
    constants: Vec<Range<u64>>,
    /// At one address, the best name comes first.
    pub symbols: Vec<&'a Symbol<'a>>,
    pub mappings: Vec<(u64, Mapping<'a>)>,
    pub references: Vec<Reference>,
    /// What the references point to.
    pub targets: Vec<u64>,
}

/// The positions of the items whose keys are in the range. The items are sorted by key.
pub fn positions<T>(items: &[T], range: &Range<u64>, key: impl Fn(&T) -> u64) -> Range<usize> {
    let start = items.partition_point(|item| key(item) < range.start);
    start..start + items[start..].partition_point(|item| key(item) < range.end)
}

pub fn end_of(section: &Section) -> u64 {
    section.address.saturating_add(section.size)
}

impl<'a> Image<'a> {
    pub fn new(program: &'a Program<'a>) -> Self {
        let mut sections: Vec<_> = program.sections.iter().filter(|section| section.size > 0).collect();
        sections.sort_by_key(|section| (section.address, section.bytes.is_empty()));
        sections.dedup_by(|later, earlier| later.address < end_of(earlier));
        let mut cuts: Vec<_> = program.input_sections.iter().flat_map(|range| [range.start, range.end]).collect();
        cuts.extend(sections.iter().flat_map(|section| [section.address, end_of(section)]));
        cuts.sort_unstable();
        cuts.dedup();
        let mut symbols: Vec<_> = program.symbols.iter().filter(|symbol| !symbol.name.is_empty()).collect();
        symbols.sort_by_key(|it| {
            (it.address, it.kind as u8, !it.is_global, it.size == 0, it.name.starts_with(b"_"), it.name)
        });
        let mut mappings = program.mappings.clone();
        mappings.sort_by_key(|&(address, mapping)| (address, mapping != Mapping::Data));
        let mut references = program.references.clone();
        references.sort_by_key(|reference| (reference.place, reference.target));
        let mut targets: Vec<_> = references.iter().map(|reference| reference.target).collect();
        targets.sort_unstable();
        targets.dedup();
        // The start of a Cortex-M's `.text` is often its vector table, which is no function.
        let is_vector_table = |start: u64| {
            program.cpu == Cpu::Thumb
                && references.iter().any(|it| it.place == start.wrapping_add(4) && it.kind == ReferenceKind::Pointer)
                && !program.symbols.iter().any(|it| it.address == start && it.kind == SymbolKind::Function)
        };
        let entry =
            program.entry.map(|entry| entry & !1).filter(|&it| !program.is_entry_a_default || !is_vector_table(it));
        let abi = Abi::of(program.cpu);
        let spans = program.symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Constants);
        let mut constants: Vec<_> = spans.map(|it| it.address..it.address.saturating_add(it.size)).collect();
        constants.sort_by_key(|range| range.start);
        let mut image =
            Self { abi, entry, sections, pieces: Vec::new(), constants, symbols, mappings, references, targets };
        let ranges = cuts.windows(2).map(|pair| pair[0]..pair[1]);
        image.pieces = ranges.filter(|range| image.section_at(range.start).is_some()).collect();
        image
    }

    pub fn section_at(&self, address: u64) -> Option<&'a Section<'a>> {
        let index = self.sections.partition_point(|section| end_of(section) <= address);
        self.sections.get(index).copied().filter(|section| section.address <= address)
    }

    pub fn piece_at(&self, address: u64) -> Option<usize> {
        let index = self.pieces.partition_point(|piece| piece.end <= address);
        self.pieces.get(index)?.contains(&address).then_some(index)
    }

    pub fn pieces_in(&self, range: &Range<u64>) -> Range<usize> {
        let start = self.pieces.partition_point(|piece| piece.end <= range.start);
        start..self.pieces.partition_point(|piece| piece.start < range.end).max(start)
    }

    /// From the address to the end of its section.
    pub fn bytes_from(&self, address: u64) -> &'a [u8] {
        let section = self.section_at(address);
        section.and_then(|section| section.bytes.get((address - section.address) as usize..)).unwrap_or_default()
    }

    /// What the program starts with there.
    pub fn read(&self, address: u64, width: u8, is_signed: bool) -> Option<i64> {
        let mut word = [0; 8];
        word.get_mut(..width.into())?.copy_from_slice(self.bytes_from(address).get(..width.into())?);
        let unused = 64 - 8 * u32::from(width);
        let top = u64::from_le_bytes(word).checked_shl(unused)?;
        Some(if is_signed { top as i64 >> unused } else { (top >> unused) as i64 })
    }

    /// The answer holds for the whole piece.
    pub fn is_constant(&self, address: u64) -> bool {
        let index = self.constants.partition_point(|range| range.end <= address);
        self.is_in_constant_section(address) || self.constants.get(index).is_some_and(|range| range.contains(&address))
    }

    pub fn is_in_constant_section(&self, address: u64) -> bool {
        const WRITTEN_ONLY_BY_LOADERS: [&[u8]; 7] =
            [b".preinit_array", b".init_array", b".fini_array", b".ctors", b".dtors", b".data.rel.ro", b".got"];
        self.section_at(address).is_some_and(|section| {
            !section.bytes.is_empty() && (!section.is_writable || WRITTEN_ONLY_BY_LOADERS.contains(&section.name))
        })
    }

    pub fn references_in(&self, range: &Range<u64>) -> Range<usize> {
        positions(&self.references, range, |reference| reference.place)
    }

    pub fn reference_at(&self, place: u64) -> Option<usize> {
        self.references.binary_search_by_key(&place, |reference| reference.place).ok()
    }

    pub fn symbols_in(&self, range: &Range<u64>) -> &[&'a Symbol<'a>] {
        &self.symbols[positions(&self.symbols, range, |symbol| symbol.address)]
    }

    pub fn symbols_at(&self, address: u64) -> &[&'a Symbol<'a>] {
        self.symbols_in(&(address..address.saturating_add(1)))
    }

    /// Like `memcpy+0x12` or `.rodata+0x40`.
    pub fn name_of(&self, address: u64) -> String {
        let Some(section) = self.section_at(address) else { return format!("{address:#x}") };
        let start = self.piece_at(address).map_or(section.address, |piece| self.pieces[piece].start);
        let nearest = self.symbols_in(&(start..address.saturating_add(1))).last();
        let best = nearest.map(|symbol| self.symbols_at(symbol.address)[0]);
        let (name, start) = best.map_or((section.name, section.address), |symbol| (symbol.name, symbol.address));
        match (String::from_utf8_lossy(name), address - start) {
            (name, 0) => name.into_owned(),
            (name, offset) => format!("{name}+{offset:#x}"),
        }
    }
}
