//! What is done to a finished ELF file: compressing sections, adding GDB's index, or cutting off the section table.

use std::path::Path;

use object::elf;
use tsugi_base::files::{cannot_write, create};
use tsugi_base::{Diagnostic, Result};
use tsugi_layout::{OutputId, Traits};
use tsugi_sys::OutputFile;

use super::{Writer, compressed};
use crate::format::{Encoder, SectionTable, plain};

pub fn apply(mut file: OutputFile, writer: &Writer<'_>, path: &Path) -> Result<OutputFile> {
    if writer.options.lld.omits_section_table {
        return without_sections(file.bytes(), writer, path);
    }
    let index = has_gdb_index(writer).then(|| gdb_index(file.bytes(), writer)).transpose()?;
    if writer.options.sections.compresses() {
        file = compressed::copy(file, writer.options, writer.inputs.target, path)?;
    }
    if let Some(index) = index {
        append_gdb_index(&mut file, &index, writer).map_err(|error| cannot_write(path, error))?;
    }
    Ok(file)
}

fn has_gdb_index(writer: &Writer<'_>) -> bool {
    writer.options.lld.has_gdb_index && writer.layout.present_output_named(".debug_info").is_some()
}

/// The index is read from the relocated DWARF, so only its header can be planned. That must be the last section but
/// for the sections' names.
pub fn reserve_gdb_index(table: &mut SectionTable, writer: &Writer<'_>) {
    if has_gdb_index(writer) {
        table.append(b".gdb_index", plain(elf::SHT_PROGBITS, 0));
    }
}

fn gdb_index(file: &[u8], writer: &Writer<'_>) -> Result<Vec<u8>> {
    let (layout, placed) = (writer.layout, |id: OutputId| &writer.layout.state.outputs[id]);
    let section = |name: &str| {
        let stored = layout.present_output_named(name).filter(|&id| placed(id).section_type() != elf::SHT_NOBITS);
        stored.map_or(&[][..], |id| &file[writer.file.offsets[id] as usize..][..placed(id).size as usize])
    };
    let code = layout.present_outputs().map(placed).filter(|placed| placed.traits.contains(Traits::CODE));
    let code: Vec<_> = code.map(|placed| placed.address..placed.end()).collect();
    tsugi_dwarf::gdb_index::build(section, &code, writer.inputs.target.for_dwarf())
        .map_err(|problem| Diagnostic::error(format!("cannot make `.gdb_index`: {problem}")).into())
}

/// It goes behind the section table, which ends the file so far.
fn append_gdb_index(file: &mut OutputFile, index: &[u8], writer: &Writer<'_>) -> std::io::Result<()> {
    let (target, end) = (writer.inputs.target, file.bytes().len() as u64);
    // `sh_offset` and `sh_size`.
    let fields = end - 2 * target.section_header_size() + 8 + 2 * target.word_size();
    Encoder::new(&mut file.bytes()[fields as usize..], target.variant).word(end).word(index.len() as u64);
    file.append(index)
}

fn without_sections(whole: &[u8], writer: &Writer<'_>, path: &Path) -> Result<OutputFile> {
    let (target, segments) = (writer.inputs.target, &writer.file.segments);
    let headers_end = target.file_header_size() + segments.len() as u64 * target.program_header_size();
    let end = segments.iter().map(|segment| segment.offset + segment.file_size).fold(headers_end, u64::max);
    let mut file = create(path, end.min(whole.len() as u64), true)?;
    let bytes = file.bytes();
    bytes.copy_from_slice(&whole[..bytes.len()]);
    // `e_shoff`, and the last three fields of the header.
    Encoder::new(&mut bytes[24 + 2 * target.word_size() as usize..], target.variant).word(0);
    bytes[target.file_header_size() as usize - 6..][..6].fill(0);
    Ok(file)
}
