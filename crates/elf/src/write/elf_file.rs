//! The ELF file around the sections: its headers and its symbol table.

use std::path::Path;

use object::elf;
use rayon::prelude::*;
use tsugi_base::{Diagnostics, Error, Result, bail};
use tsugi_layout::{OutputId, Traits};
use tsugi_sys::OutputFile;

use super::build_id::Hasher;
use super::encode::{Encoder, FIRST_EXTENDED_INDEX, FileHeader, Strings, null_section};
use super::symbol_table::{SectionIndexes, SymbolTable, section_indexes};
use super::{Image, carve, create, emitted_relocations, sections};
use crate::input::{Relocation, SectionHeader};
use crate::options::Strip;

/// What fills a section of the file.
enum Contents {
    Nothing,
    Output(OutputId),
    Relocations(Vec<Relocation>),
    Symbols,
    ExtendedIndexes,
    SymbolNames,
    SectionNames,
}

/// The section table in the making.
struct Table {
    sections: Vec<(SectionHeader, Contents)>,
    names: Strings,
    /// Where the file ends so far.
    end: u64,
}

impl Table {
    /// Adds a section at the end of the file.
    fn append(&mut self, name: &[u8], mut header: SectionHeader, contents: Contents) {
        (header.name, header.alignment) = (self.names.add(name), header.alignment.max(1));
        header.offset = self.end.next_multiple_of(header.alignment);
        if matches!(contents, Contents::SectionNames) {
            header.size = self.names.0.len() as u64;
        }
        self.end = header.offset + header.size;
        self.sections.push((header, contents));
    }
}

pub fn write(image: &Image<'_>, entry: u64, path: &Path, diagnostics: &Diagnostics) -> Result<OutputFile> {
    let target = image.inputs.target;
    let indexes = section_indexes(image);
    let symbols = (image.options.strip != Strip::All || image.options.emits_relocations)
        .then(|| SymbolTable::plan(image, &indexes));
    let Table { mut sections, names, end } = section_table(image, &indexes, symbols.as_ref());
    let (section_count, segment_count) = (sections.len(), image.file.segments.len());
    sections[0].0 = null_section(section_count, segment_count);
    let section_table = end.next_multiple_of(target.word_size());
    let size = section_table + section_count as u64 * target.section_header_size();
    if size > target.last_address() {
        bail!("the output would be larger than the 4 GiB that a 32-bit ELF file can hold");
    }
    let mut file = create(path, size, true)?;
    let range_of = |(header, contents): &(SectionHeader, Contents)| match contents {
        Contents::Nothing => 0..0,
        _ => header.offset..header.offset + header.size,
    };
    let ((bytes, pages), hasher) = (file.bytes_and_pages(), Hasher::new(image));
    let Some(slices) = carve(bytes, &sections.iter().map(range_of).collect::<Vec<_>>()) else {
        diagnostics.check()?;
        return Err(Error::new("sections overlap in the output file"));
    };
    let (mut outputs, mut tables) = (Vec::new(), [&mut [][..], &mut [][..], &mut [][..]]);
    for ((_, contents), out) in sections.iter().zip(slices) {
        match contents {
            Contents::Nothing => {}
            Contents::Output(id) => outputs.push((*id, out)),
            Contents::Relocations(relocations) => {
                let mut encoder = Encoder::new(out, target);
                relocations.iter().for_each(|relocation| encoder.relocation(relocation));
            }
            Contents::Symbols => tables[0] = out,
            Contents::SymbolNames => tables[1] = out,
            Contents::ExtendedIndexes => tables[2] = out,
            Contents::SectionNames => out.copy_from_slice(&names.0),
        }
    }
    let [symbol_bytes, name_bytes, extended_bytes] = tables;
    let finish = |part: &[u8]| {
        hasher.iter().for_each(|hasher| hasher.add(part));
        pages.release(part);
    };
    rayon::join(
        || sections::write(image, outputs, &finish, diagnostics),
        || symbols.as_ref().map(|symbols| symbols.write(symbol_bytes, name_bytes, extended_bytes)),
    );

    let mut encoder = Encoder::new(file.bytes(), target);
    encoder.file_header(&FileHeader {
        kind: if image.inputs.linkage.is_position_independent { elf::ET_DYN } else { elf::ET_EXEC },
        os_abi: image.inputs.os_abi(),
        entry,
        flags: image.cpu.header_flags(),
        segment_count,
        section_table,
        section_count,
    });
    image.file.segments.iter().for_each(|segment| encoder.program_header(segment));
    let mut encoder = Encoder::new(&mut file.bytes()[section_table as usize..], target);
    sections.iter().for_each(|(header, _)| encoder.section_header(header));
    hasher.into_iter().for_each(|hasher| hasher.finish(file.bytes()));
    Ok(file)
}

fn section_table(image: &Image<'_>, indexes: &SectionIndexes, symbols: Option<&SymbolTable<'_>>) -> Table {
    let (target, layout) = (image.inputs.target, image.layout);
    let mut table = Table {
        sections: vec![(SectionHeader::default(), Contents::Nothing)],
        names: Strings::default(),
        end: image.file.end,
    };
    for id in layout.present_outputs() {
        let header = SectionHeader {
            name: table.names.add(&layout.program.outputs[id].name),
            ..output_header(image, id, indexes)
        };
        table
            .sections
            .push((header, if header.kind == elf::SHT_NOBITS { Contents::Nothing } else { Contents::Output(id) }));
    }
    let plain = |kind, size| SectionHeader { kind, size, ..SectionHeader::default() };
    let entries = |kind, count: u64, entry_size: u64| SectionHeader {
        entry_size,
        alignment: entry_size.min(target.word_size()),
        ..plain(kind, count * entry_size)
    };
    if let Some(symbols) = symbols {
        let link = table.sections.len() as u32;
        // A static program's IFUNC relocations have no `.dynsym` to refer to.
        let lacks_symbols =
            |header: &&mut SectionHeader| matches!(header.kind, elf::SHT_REL | elf::SHT_RELA) && header.link == 0;
        table.sections.iter_mut().map(|(header, _)| header).filter(lacks_symbols).for_each(|header| header.link = link);
        let header = SectionHeader {
            link: link + 1,
            info: symbols.local_count(),
            ..entries(elf::SHT_SYMTAB, symbols.count(), target.symbol_size())
        };
        table.append(b".symtab", header, Contents::Symbols);
        table.append(b".strtab", plain(elf::SHT_STRTAB, symbols.names_size()), Contents::SymbolNames);
        if link > FIRST_EXTENDED_INDEX {
            table.append(
                b".symtab_shndx",
                SectionHeader { link, ..entries(elf::SHT_SYMTAB_SHNDX, symbols.count(), 4) },
                Contents::ExtendedIndexes,
            );
        }
        if image.options.emits_relocations {
            let (symbol_indexes, (kind, prefix)) = (symbols.indexes(), target.relocation_section());
            let outputs: Vec<OutputId> = layout.present_outputs().collect();
            let lists: Vec<_> = outputs
                .par_iter()
                .map(|&id| emitted_relocations::of_output(image, id, indexes, &symbol_indexes))
                .collect();
            for (id, list) in outputs.into_iter().zip(lists).filter(|(_, list)| !list.is_empty()) {
                let header = SectionHeader {
                    flags: elf::SHF_INFO_LINK.0,
                    link,
                    info: indexes[id],
                    ..entries(kind, list.len() as u64, target.relocation_size())
                };
                table.append(
                    &[prefix.as_bytes(), &layout.program.outputs[id].name].concat(),
                    header,
                    Contents::Relocations(list),
                );
            }
        }
    }
    table.append(b".shstrtab", plain(elf::SHT_STRTAB, 0), Contents::SectionNames);
    table
}

fn output_header(image: &Image<'_>, id: OutputId, indexes: &SectionIndexes) -> SectionHeader {
    let (inputs, layout, placed) = (image.inputs, image.layout, &image.layout.state.outputs[id]);
    let mut header = SectionHeader {
        kind: placed.section_type(),
        address: placed.address,
        offset: image.file.offsets[id],
        size: placed.size,
        alignment: placed.alignment(),
        ..SectionHeader::default()
    };
    let flag_if = |holds: bool, flag: elf::SectionFlags| if holds { flag.0 } else { 0 };
    header.flags = flag_if(placed.traits.contains(Traits::ALLOCATED), elf::SHF_ALLOC)
        | flag_if(placed.is_marked_writable(), elf::SHF_WRITE)
        | flag_if(placed.is_marked_executable(), elf::SHF_EXECINSTR)
        | flag_if(placed.traits.contains(Traits::THREAD_LOCAL), elf::SHF_TLS);
    if matches!(header.kind, elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY | elf::SHT_PREINIT_ARRAY) {
        header.entry_size = inputs.target.word_size();
    }
    image.dynamic.describe(image, &mut header, indexes);
    let Some(first) = layout.inputs_of(id).next() else { return header };
    // These flags carry over only if every input has them.
    let merging = |input| {
        (
            u64::from(inputs.sections[input].flags) & (elf::SHF_MERGE.0 | elf::SHF_STRINGS.0),
            inputs.header(input).entry_size,
        )
    };
    let (merge_flags, entry_size) = merging(first);
    if merge_flags != 0
        && placed.size.is_multiple_of(entry_size.max(1))
        && layout.inputs_of(id).all(|input| merging(input) == (merge_flags, entry_size))
    {
        (header.flags, header.entry_size) = (header.flags | merge_flags, entry_size);
    }
    if let Some(described) = inputs.described_by(first).and_then(|code| layout.state.positions[code].output) {
        (header.flags, header.link) = (header.flags | elf::SHF_LINK_ORDER.0, indexes[described]);
    }
    header
}
