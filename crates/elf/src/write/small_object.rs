//! A relocatable object with global symbols and at most one section: an import library, or a wrapped binary file.

use object::elf;

use super::encode::{ABSOLUTE, Encoder, FileHeader, Strings, SymbolEntry};
use crate::input::SectionHeader;
use crate::target::Target;

pub struct SmallObject<'s> {
    pub target: Target,
    pub flags: u32,
    /// The contents of `.data`.
    pub data: Option<&'s [u8]>,
    pub symbols: Vec<SmallSymbol>,
}

pub struct SmallSymbol {
    pub name: Vec<u8>,
    pub kind: elf::SymbolType,
    pub value: u64,
    pub size: u64,
    /// Otherwise it is in `.data`.
    pub is_absolute: bool,
}

impl SmallObject<'_> {
    pub fn encode(&self) -> Vec<u8> {
        let target = self.target;
        let mut symbols = vec![0; (self.symbols.len() + 1) * target.symbol_size() as usize];
        let (mut names, mut encoder) = (Strings::default(), Encoder::new(&mut symbols, target));
        encoder.symbol(0, &SymbolEntry::default());
        for &SmallSymbol { ref name, kind, value, size, is_absolute } in &self.symbols {
            let section = if is_absolute { ABSOLUTE } else { 1 };
            encoder.symbol(
                names.add(name),
                &SymbolEntry { binding: elf::STB_GLOBAL, kind, other: 0, section, value, size },
            );
        }
        let mut section_names = Strings::default();
        let mut header = |name: &str, kind| SectionHeader {
            name: section_names.add(name.as_bytes()),
            kind,
            alignment: 1,
            ..SectionHeader::default()
        };
        let flags = elf::SHF_ALLOC.0 | elf::SHF_WRITE.0;
        let mut sections =
            Vec::from_iter(self.data.map(|data| (SectionHeader { flags, ..header(".data", elf::SHT_PROGBITS) }, data)));
        let (link, alignment, entry_size) = (sections.len() as u32 + 2, target.word_size(), target.symbol_size());
        sections.push((
            SectionHeader { link, info: 1, alignment, entry_size, ..header(".symtab", elf::SHT_SYMTAB) },
            &symbols,
        ));
        sections.push((header(".strtab", elf::SHT_STRTAB), &names.0));
        let last = header(".shstrtab", elf::SHT_STRTAB);
        sections.push((last, &section_names.0));
        let mut file = vec![0; target.file_header_size() as usize];
        for (header, contents) in &mut sections {
            (header.offset, header.size) = (file.len() as u64, contents.len() as u64);
            file.extend(*contents);
            file.resize(file.len().next_multiple_of(8), 0);
        }
        let (table, section_count) = (file.len(), sections.len() + 1);
        file.resize(table + section_count * target.section_header_size() as usize, 0);
        let mut encoder = Encoder::new(&mut file[table..], target);
        encoder.section_header(&SectionHeader::default());
        sections.iter().for_each(|(header, _)| encoder.section_header(header));
        let header = FileHeader {
            kind: elf::ET_REL,
            os_abi: 0,
            entry: 0,
            flags: self.flags,
            segment_count: 0,
            section_table: table as u64,
            section_count,
        };
        Encoder::new(&mut file, target).file_header(&header);
        file
    }
}
