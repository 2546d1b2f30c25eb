//! A relocatable object with global symbols and at most one section: an import library, or a wrapped binary file.

use object::elf;

use super::encode::{ABSOLUTE, Encoder, FileHeader, Strings, SymbolEntry};
use super::records::SectionHeader;
use super::section_table::{SectionTable, plain};
use super::variant::Variant;

pub struct SmallObject<'s> {
    pub variant: Variant,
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
        let variant = self.variant;
        let mut symbols = vec![0; (self.symbols.len() + 1) * variant.symbol_size() as usize];
        let (mut names, mut encoder) = (Strings::default(), Encoder::new(&mut symbols, variant));
        encoder.symbol(0, &SymbolEntry::default());
        for &SmallSymbol { ref name, kind, value, size, is_absolute } in &self.symbols {
            let section = if is_absolute { ABSOLUTE } else { 1 };
            encoder.symbol(
                names.add(name),
                &SymbolEntry { binding: elf::STB_GLOBAL, kind, other: 0, section, value, size },
            );
        }
        let mut table = SectionTable::new(variant, variant.file_header_size());
        let flags = elf::SHF_ALLOC.0 | elf::SHF_WRITE.0;
        let append = |data: &[u8]| {
            table.append(b".data", SectionHeader { flags, ..plain(elf::SHT_PROGBITS, data.len() as u64) })
        };
        let data = self.data.map(append).zip(self.data);
        let [symbol_index, name_index, _] = table.append_symbols(self.symbols.len() + 1, 1, names.0.len() as u64);
        let outline = table.close();
        let mut file = vec![0; outline.file_size() as usize];
        for (index, bytes) in data.into_iter().chain([(symbol_index, &symbols[..]), (name_index, &names.0)]) {
            file[outline.offset_of(index) as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        outline.write_headers(
            &mut file,
            &FileHeader { kind: elf::ET_REL, os_abi: 0, entry: 0, flags: self.flags },
            &[],
        );
        file
    }
}
