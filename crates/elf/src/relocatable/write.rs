//! The object file: its groups, its sections, their relocations, and the symbol table.

use std::path::Path;

use hashbrown::HashSet;
use object::elf;
use rayon::prelude::*;
use tsugi_base::{Diagnostics, Error, Result, bail, units};
use tsugi_layout::{Content, OutputId, Traits};
use tsugi_sys::OutputFile;

use super::place::{Arrangement, Group};
use super::relocations::Rewriter;
use super::symbols::Symbols;
use crate::faults::{self, Fault};
use crate::input::SectionHeader;
use crate::notes::GNU_NOTE_HEADER;
use crate::options::BuildId;
use crate::write::encode::{COMMON, Encoder, FIRST_EXTENDED_INDEX, FileHeader, Strings, null_section};
use crate::write::{Image, carve, create};

const MAX_FILE_SIZE: u64 = 64 << 30;

/// The section table, with the contents of the sections that are not outputs or their relocations.
#[derive(Default)]
struct Table {
    headers: Vec<SectionHeader>,
    contents: Vec<Vec<u8>>,
    names: Strings,
}

impl Table {
    fn add(&mut self, name: &[u8], header: SectionHeader, contents: Vec<u8>) {
        let size = header.size.max(contents.len() as u64);
        self.headers.push(SectionHeader {
            name: self.names.add(name),
            size,
            alignment: header.alignment.max(1),
            ..header
        });
        self.contents.push(contents);
    }
}

pub fn object(
    image: &Image<'_>,
    arrangement: &Arrangement,
    path: &Path,
    diagnostics: &Diagnostics,
) -> Result<OutputFile> {
    let (target, symbols) = (image.inputs.target, Symbols::plan(image, arrangement));
    let (Table { mut headers, contents, .. }, relocation_indexes) = section_table(image, arrangement, &symbols);
    let mut end = target.file_header_size();
    let mut place = |header: &mut SectionHeader| {
        header.offset = tsugi_layout::align_up(end, header.alignment.min(target.max_page_size()));
        let size = if header.kind == elf::SHT_NOBITS { 0 } else { header.size };
        end = header.offset.saturating_add(size).min(MAX_FILE_SIZE);
        header.offset..end
    };
    let ranges: Vec<_> = headers.iter_mut().map(&mut place).collect();
    let (section_table, section_count) = (end.next_multiple_of(target.word_size()), headers.len());
    let size = section_table + section_count as u64 * target.section_header_size();
    if size > MAX_FILE_SIZE.min(target.last_address()) {
        bail!("the object would be larger than {}", units::size(MAX_FILE_SIZE.min(target.last_address())));
    }
    let mut file = create(path, size, false)?;
    let mut slices = carve(file.bytes(), &ranges).ok_or_else(|| Error::new("sections overlap in the output file"))?;
    slices.iter_mut().zip(&contents).for_each(|(out, bytes)| out[..bytes.len()].copy_from_slice(bytes));
    let mut take = |index: u32| std::mem::take(&mut slices[index as usize]);
    let share = |&id: &OutputId| {
        let index = arrangement.indexes[id];
        (id, take(index), take(relocation_indexes[index as usize]))
    };
    let (tasks, rewriter) =
        (Vec::from_iter(arrangement.outputs.iter().map(share)), Rewriter { image, arrangement, symbols: &symbols });
    let found = tasks.into_par_iter().flat_map_iter(|(id, out, relocations)| fill(&rewriter, id, out, relocations));
    faults::report(found.collect(), image, diagnostics);

    headers[0] = null_section(section_count, 0);
    let mut encoder = Encoder::new(&mut file.bytes()[section_table as usize..], target);
    headers.iter().for_each(|header| encoder.section_header(header));
    let (os_abi, flags) = (image.inputs.os_abi(), image.cpu.header_flags());
    let header =
        FileHeader { kind: elf::ET_REL, os_abi, entry: 0, flags, segment_count: 0, section_table, section_count };
    Encoder::new(file.bytes(), target).file_header(&header);
    if let (Some(BuildId::Hash(length, strength)), Some(note)) = (&image.options.build_id, image.notes.build_id)
        && let Some(index) =
            arrangement.index_of(note, image.layout).filter(|&index| !ranges[index as usize].is_empty())
    {
        let start = (ranges[index as usize].start + image.layout.state.positions[note].offset) as usize;
        let hash = crate::write::build_id::hash(file.bytes(), *strength);
        file.bytes()[start + GNU_NOTE_HEADER..][..*length].copy_from_slice(&hash[..*length]);
    }
    Ok(file)
}

/// Also returns, for each section's index, that of its relocations, or zero.
fn section_table(image: &Image<'_>, arrangement: &Arrangement, symbols: &Symbols) -> (Table, Vec<u32>) {
    let (inputs, layout, target) = (image.inputs, image.layout, image.inputs.target);
    let count_in = |id| layout.inputs_of(id).map(|input| inputs.relocations(input).count() as u64).sum::<u64>();
    let relocated: Vec<_> = arrangement.outputs.iter().map(|&id| (id, count_in(id))).filter(|own| own.1 != 0).collect();
    let first_relocations = 1 + arrangement.groups.len() + arrangement.outputs.len();
    let mut relocation_indexes = vec![0; first_relocations];
    for (index, &(id, _)) in (first_relocations as u32..).zip(&relocated) {
        relocation_indexes[arrangement.indexes[id] as usize] = index;
    }
    let link = (first_relocations + relocated.len()) as u32;
    let plain = |kind| SectionHeader { kind, ..SectionHeader::default() };
    let entries = |kind, entry_size: u64| SectionHeader {
        entry_size,
        link,
        alignment: entry_size.min(target.word_size()),
        ..plain(kind)
    };
    let mut table = Table::default();
    table.add(b"", plain(elf::SHT_NULL), Vec::new());
    let mut grouped = HashSet::new();
    for (own, &Group { file, index, is_comdat, ref members }) in (1..).zip(&arrangement.groups) {
        let members = members.iter().filter_map(|&id| arrangement.index_of(id, layout));
        let members = members.flat_map(|index| [index, relocation_indexes[index as usize]]);
        let words = members.filter(|&index| index != 0 && grouped.insert(index));
        let words = [u32::from(is_comdat)].into_iter().chain(words).flat_map(u32::to_le_bytes).collect();
        // A section's symbol stands for that section's name, which is the group's own if nothing else is.
        let (object, signature) = (&inputs.files[file].object, inputs.files[file].object.section(index).info);
        let by_section = match inputs.definition(file, signature).place {
            crate::sections::Place::Section(home) => arrangement.index_of(home, layout),
            _ => None,
        };
        let info = match object.symbol(signature).kind {
            elf::STT_SECTION => by_section,
            _ => symbols.index(image, file, signature),
        };
        let name = if info.is_some() { b".group" } else { object.name_of(signature) };
        table.add(name, SectionHeader { info: info.unwrap_or(own), ..entries(elf::SHT_GROUP, 4) }, words);
    }
    let group_flag = |id| if grouped.contains(&arrangement.indexes[id]) { elf::SHF_GROUP.0 } else { 0 };
    for &id in &arrangement.outputs {
        let header = output_header(image, arrangement, id, link);
        table.add(
            &layout.program.outputs[id].name,
            SectionHeader { flags: header.flags | group_flag(id), ..header },
            Vec::new(),
        );
    }
    let ((kind, prefix), size) = (target.relocation_section(), target.relocation_size());
    for (id, count) in relocated {
        let (flags, info) = (elf::SHF_INFO_LINK.0 | group_flag(id), arrangement.indexes[id]);
        let name = [prefix.as_bytes(), &layout.program.outputs[id].name].concat();
        table.add(&name, SectionHeader { flags, info, size: count * size, ..entries(kind, size) }, Vec::new());
    }
    let (mut bytes, mut names) = (vec![0; symbols.entries.len() * target.symbol_size() as usize], Strings::default());
    let mut encoder = Encoder::new(&mut bytes, target);
    symbols
        .entries
        .iter()
        .for_each(|(name, entry)| encoder.symbol(if name.is_empty() { 0 } else { names.add(name) }, entry));
    let header =
        SectionHeader { link: link + 1, info: symbols.first_global, ..entries(elf::SHT_SYMTAB, target.symbol_size()) };
    table.add(b".symtab", header, bytes);
    table.add(b".strtab", plain(elf::SHT_STRTAB), names.0);
    if first_relocations > FIRST_EXTENDED_INDEX as usize {
        let extended = |section| if (FIRST_EXTENDED_INDEX..COMMON).contains(&section) { section } else { 0 };
        let bytes = symbols.entries.iter().flat_map(|(_, entry)| extended(entry.section).to_le_bytes()).collect();
        table.add(b".symtab_shndx", entries(elf::SHT_SYMTAB_SHNDX, 4), bytes);
    }
    if let Some(is_executable) = inputs.needs_executable_stack(image.options) {
        let flags = if is_executable { elf::SHF_EXECINSTR.0 } else { 0 };
        table.add(b".note.GNU-stack", SectionHeader { flags, ..plain(elf::SHT_PROGBITS) }, Vec::new());
    }
    let names = [&table.names.0[..], b".shstrtab\0"].concat();
    table.add(b".shstrtab", plain(elf::SHT_STRTAB), names);
    (table, relocation_indexes)
}

fn output_header(image: &Image<'_>, arrangement: &Arrangement, id: OutputId, symbol_table: u32) -> SectionHeader {
    let (inputs, layout, placed) = (image.inputs, image.layout, &image.layout.state.outputs[id]);
    let mut members = layout.inputs_of(id).map(|input| (u64::from(inputs.sections[input].flags), inputs.header(input)));
    let (mut in_all, first) = members.next().unwrap_or_default();
    let (mut in_any, mut entry_size) = (in_all, first.entry_size);
    for (flags, header) in members {
        (in_all, in_any) = (in_all & flags, in_any | flags);
        entry_size = if header.entry_size == entry_size { entry_size } else { 0 };
    }
    let merging = elf::SHF_MERGE.0 | elf::SHF_STRINGS.0;
    let is_mergeable = entry_size != 0 && placed.size.is_multiple_of(entry_size) && (in_all ^ in_any) & merging == 0;
    let described = layout.inputs_of(id).find_map(|input| arrangement.index_of(inputs.described_by(input)?, layout));
    let flags = [
        (placed.traits.contains(Traits::ALLOCATED), elf::SHF_ALLOC.0),
        (!placed.traits.contains(Traits::READ_ONLY), elf::SHF_WRITE.0),
        (is_mergeable, in_all & merging),
        (described.is_some(), elf::SHF_LINK_ORDER.0),
        (true, in_any & (elf::SHF_EXECINSTR.0 | elf::SHF_TLS.0 | elf::SHF_GNU_RETAIN.0)),
        // The system's and the processor's own flags.
        (true, in_all & 0xfff0_0000),
    ];
    let refers_to_symbols = layout.inputs_of(id).next().is_some_and(|input| {
        inputs.files[inputs.sections[input].file].object.section(first.link).kind == elf::SHT_SYMTAB
    });
    SectionHeader {
        kind: placed.section_type(),
        flags: flags.iter().filter(|flag| flag.0).fold(0, |all, flag| all | flag.1),
        address: placed.address,
        size: placed.size,
        link: described.unwrap_or(if refers_to_symbols { symbol_table } else { 0 }),
        alignment: placed.alignment(),
        entry_size,
        ..SectionHeader::default()
    }
}

/// Writes an output section and its relocations. `out` is empty if the section holds only zeros.
fn fill(rewriter: &Rewriter<'_>, id: OutputId, out: &mut [u8], relocations: &mut [u8]) -> Vec<Fault> {
    let Image { inputs, layout, cpu, .. } = *rewriter.image;
    let (mut encoder, mut faults) = (Encoder::new(relocations, inputs.target), Vec::new());
    for piece in layout.pieces(id, &inputs.sections) {
        let rest = out.get_mut(piece.offset as usize..).unwrap_or_default();
        let out = rest.get_mut(..piece.size as usize).unwrap_or_default();
        match piece.content {
            Content::Input(section) => {
                let length = inputs.bodies[section].data.len().min(out.len());
                out[..length].copy_from_slice(&inputs.bodies[section].data[..length]);
                for relocation in inputs.relocations(section).iter() {
                    match rewriter.rewrite(section, relocation, out) {
                        Ok(rewritten) => encoder.relocation(&rewritten),
                        Err(problem) => faults.push(Fault { section, relocation, problem }),
                    }
                }
            }
            Content::Data(bytes) | Content::Gap(Some(bytes)) => {
                out.iter_mut().zip(bytes.iter().cycle()).for_each(|(to, from)| *to = *from)
            }
            Content::Gap(None) if layout.state.outputs[id].traits.contains(Traits::CODE) => cpu.fill_code_gap(out),
            Content::Gap(None) => {}
        }
    }
    faults
}
