//! Copies a big-endian file, and makes its headers and tables little-endian. The sections' own contents stay as they are.

use std::collections::BTreeSet;
use std::ops::Range;

use object::read::elf::{FileHeader, SectionHeader};
use object::{BigEndian, elf};

use super::fields::load32;
use super::order::{swap_fields, swap_records};

/// The sizes of the fields of each kind of record.
struct Records {
    /// What follows the identification.
    file_header: &'static [u8],
    section_header: &'static [u8],
    symbol: &'static [u8],
    address: &'static [u8],
}

const NARROW: Records = Records {
    file_header: &[2, 2, 4, 4, 4, 4, 4, 2, 2, 2, 2, 2, 2],
    section_header: &[4],
    symbol: &[4, 4, 4, 1, 1, 2],
    address: &[4],
};

const WIDE: Records = Records {
    file_header: &[2, 2, 4, 8, 8, 8, 4, 2, 2, 2, 2, 2, 2],
    section_header: &[4, 4, 8, 8, 8, 8, 4, 4, 8, 8],
    symbol: &[4, 1, 1, 2, 8, 8],
    address: &[8],
};

const IDENTIFICATION_SIZE: usize = 16;
const ORDER_BYTE: usize = 5;

pub fn convert(file: &[u8], is_64: bool) -> Result<Vec<u8>, String> {
    match is_64 {
        true => convert_class::<elf::FileHeader64<BigEndian>>(file, &WIDE),
        false => convert_class::<elf::FileHeader32<BigEndian>>(file, &NARROW),
    }
}

pub fn swap_section_headers(table: &mut [u8], is_64: bool) {
    swap_records(table, if is_64 { WIDE.section_header } else { NARROW.section_header });
}

fn convert_class<Header: FileHeader<Endian = BigEndian>>(file: &[u8], records: &Records) -> Result<Vec<u8>, String> {
    let header = Header::parse(file).map_err(|error| error.to_string())?;
    let sections = header.section_headers(BigEndian, file).map_err(|error| error.to_string())?;
    let is_library = header.e_type(BigEndian) == elf::ET_DYN;
    let mut copy = Copy { bytes: file.to_vec(), taken: BTreeSet::new() };
    let file_header = copy.take(0..size_of::<Header>())?;
    file_header[ORDER_BYTE] = 1;
    swap_fields(&mut file_header[IDENTIFICATION_SIZE..], records.file_header);
    let start = header.e_shoff(BigEndian).into() as usize;
    swap_records(copy.take(start..start.saturating_add(size_of_val(sections)))?, records.section_header);
    for section in sections {
        let is_data = section.sh_info(BigEndian) == 0 && section.sh_flags(BigEndian).contains(elf::SHF_ALLOC);
        let sizes = match section.sh_type(BigEndian) {
            elf::SHT_SYMTAB => Some(records.symbol),
            elf::SHT_REL | elf::SHT_RELA if !is_data => Some(records.address),
            elf::SHT_GROUP | elf::SHT_SYMTAB_SHNDX => Some(&[4][..]),
            elf::SHT_DYNSYM if is_library => Some(records.symbol),
            elf::SHT_DYNAMIC if is_library => Some(records.address),
            elf::SHT_GNU_VERSYM if is_library => Some(&[2][..]),
            elf::SHT_GNU_VERDEF if is_library => None,
            _ => continue,
        };
        let (start, size) = (section.sh_offset(BigEndian).into() as usize, section.sh_size(BigEndian).into() as usize);
        let table = copy.take(start..start.saturating_add(size))?;
        match sizes {
            Some(sizes) => swap_records(table, sizes),
            None => swap_versions(table),
        }
    }
    Ok(copy.bytes)
}

struct Copy {
    bytes: Vec<u8>,
    /// The start and end of each table that has been turned.
    taken: BTreeSet<(usize, usize)>,
}

impl Copy {
    /// No byte may be turned twice.
    fn take(&mut self, Range { start, end }: Range<usize>) -> Result<&mut [u8], &'static str> {
        if start == end {
            return Ok(&mut []);
        }
        if self.taken.range(..(end, 0)).next_back().is_some_and(|&(_, other_end)| other_end > start) {
            return Err("two of its tables overlap");
        }
        self.taken.insert((start, end));
        self.bytes.get_mut(start..end).ok_or("a section lies outside the file")
    }
}

/// A list of version definitions. Of each one's names only the first is read, which two of them may share.
fn swap_versions(table: &mut [u8]) {
    let (mut at, mut names) = (0, BTreeSet::new());
    while let Some(rest) = table.get_mut(at..) {
        swap_fields(rest, &[2, 2, 2, 2, 4, 4, 4]);
        let (Ok(name), Ok(next)) = (load32(rest, 12), load32(rest, 16)) else { break };
        names.insert(at + name as usize);
        if next == 0 {
            break;
        }
        at += next as usize;
    }
    names.into_iter().for_each(|at| swap_fields(table.get_mut(at..).unwrap_or_default(), &[4]));
}
