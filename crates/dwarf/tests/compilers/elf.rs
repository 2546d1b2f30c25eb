//! The neutral view of an ELF object for Arm, RISC-V or x86-64.

use object::{Architecture, Object as _, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, SectionKind};
use tsugi_base::offset_map::{OffsetMap, Splice};
use tsugi_dwarf::{Error, Machine, Object, Operation, Place, Reference, Rewritten, Section, Width};

#[derive(Clone, Default)]
pub struct ElfSection {
    pub name: String,
    pub bytes: Vec<u8>,
    pub is_code: bool,
    pub references: Vec<Reference>,
}

#[derive(Clone)]
pub struct Elf {
    pub machine: Machine,
    pub sections: Vec<ElfSection>,
    pub symbols: Vec<(String, Place)>,
}

fn classify(architecture: Architecture, kind: u32) -> Option<(Width, Operation)> {
    use {Operation::*, Width::*};
    Some(match (architecture, kind) {
        (_, 0) => (Bytes(0), Mark),
        (Architecture::Arm, 2 | 3 | 41 | 42 | 106) => (Bytes(4), Set),
        (Architecture::X86_64, 1) => (Bytes(8), Set),
        (Architecture::X86_64, 2 | 10) => (Bytes(4), Set),
        (Architecture::Riscv32 | Architecture::Riscv64, _) => match kind {
            1 | 8 | 57 => (Bytes(4), Set),
            2 | 9 => (Bytes(8), Set),
            33..=36 => (Bytes(1 << (kind - 33)), Add),
            37..=40 => (Bytes(1 << (kind - 37)), Subtract),
            52 => (Bits6, Subtract),
            53 => (Bits6, Set),
            54..=56 => (Bytes(1 << (kind - 54)), Set),
            60 => (Uleb128, Set),
            61 => (Uleb128, Subtract),
            _ => return None,
        },
        _ => return None,
    })
}

impl Elf {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let file = object::File::parse(bytes).ok()?;
        let machine =
            Machine { address_size: if file.is_64() { 8 } else { 4 }, is_big_endian: !file.is_little_endian() };
        let place_of = |symbol: &object::Symbol<'_, '_>| {
            let thumb_bit = file.architecture() == Architecture::Arm && symbol.kind() == object::SymbolKind::Text;
            Some(Place { section: symbol.section_index()?.0, offset: symbol.address() & !u64::from(thumb_bit) })
        };
        let mut sections = vec![ElfSection::default()];
        for section in file.sections() {
            let (name, bytes) = (section.name().ok()?.to_owned(), section.data().ok()?.to_vec());
            let mut references = Vec::new();
            for (offset, relocation) in section.relocations().take_while(|_| tsugi_dwarf::reads(name.as_bytes())) {
                let RelocationFlags::Elf { r_type } = relocation.flags() else { return None };
                let (width, operation) = classify(file.architecture(), r_type.0)?;
                let mut addend = relocation.addend();
                if relocation.has_implicit_addend() && operation != Operation::Mark {
                    let word = *bytes.get(offset as usize..)?.first_chunk()?;
                    let word = if machine.is_big_endian { i32::from_be_bytes(word) } else { i32::from_le_bytes(word) };
                    addend = (word << 1 >> 1).into();
                }
                let symbol = match relocation.target() {
                    RelocationTarget::Symbol(index) => place_of(&file.symbol_by_index(index).ok()?),
                    _ => None,
                };
                let target = symbol.map(|place| Place { offset: place.offset.wrapping_add_signed(addend), ..place });
                references.push(Reference { offset, width, operation, target });
            }
            references.sort_by_key(|reference| reference.offset);
            sections.push(ElfSection { name, bytes, is_code: section.kind() == SectionKind::Text, references });
        }
        let symbols = file.symbols().filter_map(|it| Some((it.name().ok()?.to_owned(), place_of(&it)?))).collect();
        Some(Self { machine, sections, symbols })
    }

    /// `moves` has a map for each section.
    pub fn follow<T>(&self, moves: &[OffsetMap], then: impl FnOnce(Vec<Rewritten<'_>>) -> T) -> Result<T, Error> {
        let sections: Vec<_> = (self.sections.iter().zip(moves))
            .map(|(section, moves)| {
                let name = section.name.as_bytes();
                let bytes = if tsugi_dwarf::reads(name) { &section.bytes[..] } else { &[] };
                Section { name, bytes, references: &section.references, moves: Some(moves), frame_rows: &[] }
            })
            .collect();
        tsugi_dwarf::follow(&Object { machine: self.machine, sections: &sections }).map(then)
    }

    /// Follows cuts, insertions and replacements all over the code. Whatever the object holds, the result must be
    /// an error, or sections that agree with their maps.
    pub fn follow_at_random(&self, random: &mut fastrand::Rng) -> Result<(), Error> {
        let longest_cut = random.u64(1..4);
        let mut moves_of = |section: &ElfSection| {
            let starts = (0..section.bytes.len() as u64 / 8).filter(|_| section.is_code).map(|index| 8 * index);
            OffsetMap::new(starts.map(|start| Splice {
                old: start..start + 2 * random.u64(0..=longest_cut),
                new_length: random.choice([0, 0, 2, 4, 200]).unwrap_or(0),
            }))
        };
        let moves: Vec<_> = self.sections.iter().map(&mut moves_of).collect();
        self.follow(&moves, |rewritten| {
            for new in rewritten {
                let old = &self.sections[new.section];
                assert_eq!(new.moves.start(old.bytes.len() as u64), new.bytes.len() as u64);
                assert!(new.references.len() >= old.references.len());
            }
        })
    }
}
