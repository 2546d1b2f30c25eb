//! The section table of any ELF file that the linker writes, and the file's outline that follows from it.

use std::ops::Range;
use std::path::Path;

use object::elf;
use tsugi_base::files;
use tsugi_base::{Result, bail, units};
use tsugi_layout::{MAX_FILE_SIZE, Segment, align_up};
use tsugi_sys::OutputFile;

use super::encode::{Encoder, FIRST_EXTENDED_INDEX, FileHeader, Strings};
use super::records::SectionHeader;
use super::variant::Variant;

/// Methods that add a section return its index.
pub struct SectionTable {
    variant: Variant,
    pub headers: Vec<SectionHeader>,
    names: Strings,
    /// Where the sections' contents end so far.
    end: u64,
}

/// A table to which nothing more can be added.
pub struct Outline(SectionTable);

/// The bytes of each section, to be taken once.
pub struct Slices<'s>(Vec<&'s mut [u8]>);

impl SectionTable {
    /// Appended sections start at the offset `start`.
    pub fn new(variant: Variant, start: u64) -> Self {
        Self { variant, headers: vec![SectionHeader::default()], names: Strings::default(), end: start }
    }

    pub fn next_index(&self) -> u32 {
        self.headers.len() as u32
    }

    /// Adds a section that has its offset already.
    pub fn add(&mut self, name: &[u8], header: SectionHeader) -> u32 {
        self.headers.push(SectionHeader { name: self.names.add(name), ..header });
        self.next_index() - 1
    }

    /// Adds a section at the end of the file.
    pub fn append(&mut self, name: &[u8], header: SectionHeader) -> u32 {
        let alignment = header.alignment.max(1);
        let offset = align_up(self.end, alignment.min(self.variant.max_page_size));
        // The limit is checked once, at the end.
        self.end = offset.saturating_add(stored_size(&header)).min(MAX_FILE_SIZE);
        self.add(name, SectionHeader { offset, alignment, ..header })
    }

    /// The header of a table of equal entries that refers to the symbol table `link`.
    pub fn of_entries(&self, kind: elf::SectionType, count: usize, entry_size: u64, link: u32) -> SectionHeader {
        let alignment = entry_size.min(self.variant.word_size());
        SectionHeader { entry_size, alignment, link, ..plain(kind, count as u64 * entry_size) }
    }

    /// The relocations of the section `index`. They belong to its group, if it has one.
    pub fn append_relocations(&mut self, index: u32, name: &[u8], count: usize, symbols: u32) -> u32 {
        let (kind, prefix) = self.variant.relocation_section();
        let flags = elf::SHF_INFO_LINK.0 | self.headers[index as usize].flags & elf::SHF_GROUP.0;
        let header = self.of_entries(kind, count, self.variant.relocation_size(), symbols);
        self.append(&[prefix.as_bytes(), name].concat(), SectionHeader { flags, info: index, ..header })
    }

    /// The symbols, their names, and their extended section indexes if any section needs one; else that index is zero.
    pub fn append_symbols(&mut self, count: usize, first_global: u32, names_size: u64) -> [u32; 3] {
        let own = self.next_index();
        let header = self.of_entries(elf::SHT_SYMTAB, count, self.variant.symbol_size(), own + 1);
        self.append(b".symtab", SectionHeader { info: first_global, ..header });
        let names = self.append(b".strtab", plain(elf::SHT_STRTAB, names_size));
        let extended = self.of_entries(elf::SHT_SYMTAB_SHNDX, count, 4, own);
        [own, names, if own > FIRST_EXTENDED_INDEX { self.append(b".symtab_shndx", extended) } else { 0 }]
    }

    pub fn close(mut self) -> Outline {
        const NAME: &[u8] = b".shstrtab";
        self.append(NAME, plain(elf::SHT_STRTAB, (self.names.0.len() + NAME.len() + 1) as u64));
        self.end = self.end.next_multiple_of(self.variant.word_size());
        Outline(self)
    }
}

pub fn plain(kind: elf::SectionType, size: u64) -> SectionHeader {
    SectionHeader { kind, size, ..SectionHeader::default() }
}

fn stored_size(header: &SectionHeader) -> u64 {
    if header.kind == elf::SHT_NOBITS { 0 } else { header.size }
}

impl Outline {
    pub fn file_size(&self) -> u64 {
        self.0.end + self.0.headers.len() as u64 * self.0.variant.section_header_size()
    }

    pub fn offset_of(&self, index: u32) -> u64 {
        self.0.headers[index as usize].offset
    }

    pub fn create(&self, path: &Path, is_executable: bool) -> Result<OutputFile> {
        files::create(path, self.checked_size()?, is_executable)
    }

    /// The sections whose indexes are in `written_whole` may start with an earlier output's bytes. All else is zeros.
    pub fn create_program(&self, path: &Path, written_whole: impl Iterator<Item = u32>) -> Result<OutputFile> {
        let mut file = files::create_or_take_over(path, self.checked_size()?, true)?;
        if !file.is_blank() {
            let headers = written_whole.map(|index| &self.0.headers[index as usize]).filter(|it| stored_size(it) != 0);
            let mut spared: Vec<_> = headers.map(|it| it.offset..it.offset + stored_size(it)).collect();
            spared.sort_unstable_by_key(|range| range.start);
            let mut end = 0;
            for range in spared.into_iter().chain(std::iter::once(self.file_size()..0)) {
                file.bytes().get_mut(end as usize..range.start as usize).unwrap_or_default().fill(0);
                end = range.end;
            }
        }
        Ok(file)
    }

    fn checked_size(&self) -> Result<u64> {
        let limit = MAX_FILE_SIZE.min(self.0.variant.last_address().saturating_add(1));
        if self.file_size() >= limit {
            bail!(
                "the output would be larger than {}, the limit for {}",
                units::size(limit),
                self.0.variant.description
            );
        }
        Ok(self.file_size())
    }

    pub fn slices<'s>(&self, file: &'s mut [u8]) -> Result<Slices<'s>> {
        let range = |header: &SectionHeader| header.offset..header.offset + stored_size(header);
        match carve(file, &self.0.headers.iter().map(range).collect::<Vec<_>>()) {
            Some(slices) => Ok(Slices(slices)),
            None => bail!("sections overlap in the output file"),
        }
    }

    /// Writes the file header, the program headers, the sections' names and the section table.
    pub fn write_headers(&self, file: &mut [u8], header: &FileHeader, segments: &[Segment]) {
        let SectionTable { variant, ref headers, ref names, end } = self.0;
        let mut encoder = Encoder::new(file, variant);
        encoder.file_header(header, segments.len(), end, headers.len());
        segments.iter().for_each(|segment| encoder.program_header(segment));
        file[headers[headers.len() - 1].offset as usize..][..names.0.len()].copy_from_slice(&names.0);
        let mut encoder = Encoder::new(&mut file[end as usize..], variant);
        encoder.null_section(headers.len(), segments.len());
        headers[1..].iter().for_each(|header| encoder.section_header(header));
    }
}

impl<'s> Slices<'s> {
    /// Empty for the index zero, and for a section that holds only zeros.
    pub fn take(&mut self, index: u32) -> &'s mut [u8] {
        std::mem::take(&mut self.0[index as usize])
    }
}

/// One slice for each range, in the order of the ranges. `None` if two overlap.
pub fn carve<'b>(mut bytes: &'b mut [u8], ranges: &[Range<u64>]) -> Option<Vec<&'b mut [u8]>> {
    let mut order: Vec<usize> = (0..ranges.len()).filter(|&index| !ranges[index].is_empty()).collect();
    order.sort_by_key(|&index| ranges[index].start);
    let mut slices: Vec<&mut [u8]> = ranges.iter().map(|_| &mut [][..]).collect();
    let mut position = 0;
    for index in order {
        let Range { start, end } = ranges[index];
        bytes.split_off_mut(..start.checked_sub(position)? as usize)?;
        (slices[index], position) = (bytes.split_off_mut(..(end - start) as usize)?, end);
    }
    Some(slices)
}
