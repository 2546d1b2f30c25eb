//! What a linked ELF file from any linker can tell, in the shape of a report.

use object::read::elf::{ElfFile, FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, Object, ObjectSection, ObjectSymbol, SymbolKind, elf};

use crate::record::{Address, Report, Section, Symbol};

/// What only the file itself has.
pub struct Contents {
    pub machine: String,
    pub entry: Address,
    /// The bytes of each of the report's sections.
    pub bytes: Vec<Vec<u8>>,
}

pub fn read(data: &[u8]) -> Result<(Report, Contents), String> {
    let read = match object::FileKind::parse(data) {
        Ok(object::FileKind::Elf32) => read_class::<elf::FileHeader32<Endianness>>(data),
        _ => read_class::<elf::FileHeader64<Endianness>>(data),
    };
    let (report, contents) = read.map_err(|error| format!("damaged ELF file: {error}"))?;
    // Two such files would compare as equal, whatever they hold.
    if report.sections.is_empty() {
        return Err("it is not a linked ELF file with allocated sections".into());
    }
    Ok((report, contents))
}

fn read_class<Header: FileHeader<Endian = Endianness>>(data: &[u8]) -> object::Result<(Report, Contents)> {
    let file = ElfFile::<Header>::parse(data)?;
    let (endian, mut report, mut bytes) = (file.endian(), Report::default(), Vec::new());
    let is_allocated = |header: &Header::SectionHeader| header.sh_flags(endian).0 & elf::SHF_ALLOC.0 != 0;
    let is_linked = file.kind() != object::ObjectKind::Relocatable;
    for section in file.sections().filter(|section| is_linked && is_allocated(section.elf_section_header())) {
        let load_address = section.file_range().and_then(|(offset, _)| {
            let mut loads = file.elf_program_headers().iter().filter(|segment| segment.p_type(endian) == elf::PT_LOAD);
            loads.find_map(|segment| {
                let (start, size) = segment.file_range(endian);
                let inside = offset.checked_sub(start).filter(|&inside| inside < size)?;
                Some(inside.wrapping_add(segment.p_paddr(endian).into()))
            })
        });
        report.sections.push(Section {
            name: String::from_utf8_lossy(section.name_bytes()?).into_owned(),
            address: Address(section.address()),
            load_address: Address(load_address.unwrap_or(section.address())),
            size: section.size(),
            in_memory: section.kind() != object::SectionKind::UninitializedTls,
            stored: load_address.is_some(),
            ..Section::default()
        });
        bytes.push(section.data()?.to_vec());
    }
    // Linkers differ in which labels they keep, and in which symbols they make local.
    for symbol in file.symbols().filter(|symbol| !symbol.is_undefined() && symbol.kind() != SymbolKind::File) {
        // Under link-time optimisation, GCC marks places in the debug information with global symbols.
        let home = symbol.section_index().and_then(|index| file.section_by_index(index).ok());
        if (symbol.is_global() || symbol.size() != 0) && home.is_none_or(|home| is_allocated(home.elf_section_header()))
        {
            let name = String::from_utf8_lossy(symbol.name_bytes()?).into_owned().into();
            let address = Some(Address(symbol.address()));
            report.symbols.push(Symbol { name, address, size: symbol.size(), ..Symbol::default() });
        }
    }
    let machine = format!("{:?}", file.architecture());
    Ok((report, Contents { machine, entry: Address(file.entry()), bytes }))
}
