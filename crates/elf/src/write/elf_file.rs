//! The ELF file around the sections: its headers and its symbol table.

use std::path::Path;

use object::elf;
use rayon::prelude::*;
use tsugi_base::{Diagnostics, Result};
use tsugi_layout::{Dialect, GAP_SECTION, GapInFile, OutputId, Traits};
use tsugi_sys::OutputFile;

use super::build_id::Hasher;
use super::symbol_table::SymbolTable;
use super::{Writer, emitted_relocations, finishing, sections, signature};
use crate::format::{Encoder, Relocation, SectionHeader, SectionTable, plain};
use crate::image::{SectionIndexes, section_indexes};
use crate::inputs::{EXECUTE_ONLY, LARGE};
use crate::options::Strip;

pub fn write(writer: &Writer<'_>, entry: u64, path: &Path, diagnostics: &Diagnostics) -> Result<OutputFile> {
    let (target, layout, indexes) = (writer.inputs.target, writer.layout, section_indexes(writer));
    let mut table = SectionTable::new(target.variant, writer.file.end);
    let signed = signature::host(writer);
    for id in layout.present_outputs() {
        let header = output_header(writer, id, &indexes);
        if signed == Some(id) {
            signature::extend(&mut table, header);
        } else {
            table.add(&layout.program.outputs[id].name, header);
        }
    }
    let add_gap = |gap: &GapInFile| {
        let header = plain(elf::SHT_PROGBITS, gap.fill.range.end - gap.fill.range.start);
        let (address, offset, flags) = (gap.address, gap.offset, elf::SHF_ALLOC.0);
        (
            table.add(GAP_SECTION.as_bytes(), SectionHeader { address, offset, flags, alignment: 1, ..header }),
            gap.fill.byte,
        )
    };
    let gaps: Vec<_> = writer.file.gaps.iter().map(add_gap).collect();
    let own_comment = signature::append(&mut table, writer);
    let symbols = (writer.options.strip != Strip::All || writer.options.emits_relocations)
        .then(|| SymbolTable::plan(writer, &indexes));
    let symbol_sections = symbols.as_ref().map_or([0; 3], |symbols| append_symbols(&mut table, symbols));
    let relocations = match symbols.as_ref().filter(|_| writer.options.emits_relocations) {
        Some(symbols) => append_relocations(&mut table, writer, &indexes, symbols, symbol_sections[0]),
        None => Vec::new(),
    };
    finishing::reserve_gdb_index(&mut table, writer);
    let outline = table.close();

    let stored = || layout.present_outputs().filter(|&id| layout.state.outputs[id].section_type() != elf::SHT_NOBITS);
    let written_whole = stored().filter(|&id| signed != Some(id)).map(|id| indexes[id]).chain(symbol_sections);
    let mut file = outline.create_program(path, written_whole)?;
    let is_blank = file.is_blank();
    let ((bytes, pages), hasher) = (file.bytes_and_pages(), Hasher::new(writer, |id| Some(writer.file.offsets[id])));
    // The layout's own checks say more of an overlap.
    let mut slices = outline.slices(bytes).map_err(|overlap| diagnostics.check().err().unwrap_or(overlap))?;
    gaps.into_iter().for_each(|(index, byte)| slices.take(index).fill(byte));
    for (index, list) in relocations {
        let mut encoder = Encoder::new(slices.take(index), target.variant);
        list.iter().for_each(|relocation| encoder.relocation(relocation));
    }
    if let Some(index) = own_comment {
        signature::write(slices.take(index));
    }
    let with_bytes = |id| match slices.take(indexes[id]) {
        bytes if signed == Some(id) => (id, &mut signature::write(bytes)[..layout.state.outputs[id].size as usize]),
        bytes => (id, bytes),
    };
    let outputs = stored().map(with_bytes).collect();
    let [symbol_bytes, name_bytes, extended_bytes] = symbol_sections.map(|index| slices.take(index));
    let finish = |part: &[u8]| {
        hasher.iter().for_each(|hasher| hasher.add(part));
        pages.release(part);
    };
    rayon::join(
        || sections::write(writer, outputs, is_blank, &finish, diagnostics),
        || symbols.as_ref().map(|symbols| symbols.write(symbol_bytes, name_bytes, extended_bytes)),
    );
    let kind = if may_be_moved(writer) { elf::ET_DYN } else { elf::ET_EXEC };
    outline.write_headers(file.bytes(), &writer.file_header(kind, entry), &writer.file.segments);
    hasher.into_iter().for_each(|hasher| hasher.finish(file.bytes()));
    Ok(file)
}

/// The kernel puts an `ET_DYN` file where it likes, so a program that is given an address must not be one. lld leaves
/// that to the user.
fn may_be_moved(writer: &Writer<'_>) -> bool {
    let linkage = writer.inputs.linkage;
    let loaded = writer.file.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD);
    let has_address = loaded.map(|segment| segment.address).min().is_some_and(|lowest| lowest != 0);
    linkage.is_position_independent
        && (linkage.is_shared_library || !has_address || writer.options.dialect == Dialect::LLD)
}

fn append_symbols(table: &mut SectionTable, symbols: &SymbolTable<'_>) -> [u32; 3] {
    let added = table.append_symbols(symbols.count(), symbols.local_count(), symbols.names_size());
    // A static program's IFUNC relocations have no `.dynsym` to refer to.
    let relocations = table.headers.iter_mut().filter(|header| matches!(header.kind, elf::SHT_REL | elf::SHT_RELA));
    relocations.filter(|header| header.link == 0).for_each(|header| header.link = added[0]);
    added
}

/// Returns each new section's index and contents.
fn append_relocations(
    table: &mut SectionTable,
    writer: &Writer<'_>,
    indexes: &SectionIndexes,
    symbols: &SymbolTable<'_>,
    link: u32,
) -> Vec<(u32, Vec<Relocation>)> {
    let (outputs, symbols) = (Vec::from_iter(writer.layout.present_outputs()), symbols.indexes());
    let lists: Vec<_> =
        outputs.into_par_iter().map(|id| (id, emitted_relocations::of_output(writer, id, indexes, &symbols))).collect();
    let append = |(id, list): (OutputId, Vec<Relocation>)| {
        (table.append_relocations(indexes[id], &writer.layout.program.outputs[id].name, list.len(), link), list)
    };
    lists.into_iter().filter(|(_, list)| !list.is_empty()).map(append).collect()
}

fn output_header(writer: &Writer<'_>, id: OutputId, indexes: &SectionIndexes) -> SectionHeader {
    let (inputs, layout, placed) = (writer.inputs, writer.layout, &writer.layout.state.outputs[id]);
    let mut header = SectionHeader {
        kind: placed.section_type(),
        address: placed.address,
        offset: writer.file.offsets[id],
        size: placed.size,
        alignment: placed.start_alignment(),
        ..SectionHeader::default()
    };
    let flag_if = |holds: bool, flag: elf::SectionFlags| if holds { flag.0 } else { 0 };
    header.flags = flag_if(placed.traits.contains(Traits::ALLOCATED), elf::SHF_ALLOC)
        | flag_if(placed.is_marked_writable(), elf::SHF_WRITE)
        | flag_if(placed.is_marked_executable(), elf::SHF_EXECINSTR)
        | flag_if(placed.traits.contains(Traits::THREAD_LOCAL), elf::SHF_TLS);
    let mut tables = [writer.got.section, writer.got.for_plt].into_iter().flatten();
    let has_slots = tables.any(|own| inputs.sections[own].size != 0 && layout.state.positions[own].output == Some(id));
    if has_slots || matches!(header.kind, elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY | elf::SHT_PREINIT_ARRAY) {
        header.entry_size = inputs.target.word_size();
    }
    writer.dynamic.describe(writer, id, &mut header, indexes);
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
    // An assembler adds an empty `.text` without these flags.
    for flag in [LARGE, EXECUTE_ONLY.into()] {
        let mut filled =
            layout.inputs_of(id).map(|input| &inputs.sections[input]).filter(|input| input.size != 0).peekable();
        if filled.peek().is_some() && filled.all(|input| u64::from(input.flags) & flag != 0) {
            header.flags |= flag;
        }
    }
    if let Some(described) = inputs.described_by(first).and_then(|code| layout.state.positions[code].output) {
        (header.flags, header.link) = (header.flags | elf::SHF_LINK_ORDER.0, indexes[described]);
    }
    header
}
