//! The object file: its groups, its sections, their relocations, and the symbol table.

use std::path::Path;

use hashbrown::HashSet;
use object::elf;
use rayon::prelude::*;
use tsugi_base::{Diagnostics, Result};
use tsugi_layout::{Content, Dialect, OutputId, Traits};
use tsugi_sys::OutputFile;

use super::place::{Arrangement, Group};
use super::relocations::Rewriter;
use super::symbols::Symbols;
use crate::cpu::Cpu;
use crate::faults;
use crate::format::{Encoder, Outline, SectionHeader, SectionTable, Strings, plain};
use crate::image::{Fault, Image};
use crate::inputs::Place;
use crate::synthesise::is_stack_executable;
use crate::write::{Hasher, Writer};

struct Plan {
    outline: Outline,
    /// The contents of the groups and of the symbol tables, with their sections' indexes.
    tables: Vec<(u32, Vec<u8>)>,
    /// For each section's index, that of its relocations, or zero.
    relocation_indexes: Vec<u32>,
}

pub fn object(
    writer: &Writer<'_>,
    arrangement: &Arrangement,
    path: &Path,
    diagnostics: &Diagnostics,
) -> Result<OutputFile> {
    let symbols = Symbols::plan(writer, arrangement);
    let Plan { outline, tables, relocation_indexes } = plan(writer, arrangement, &symbols);
    let mut file = outline.create(path, false)?;
    let mut slices = outline.slices(file.bytes())?;
    tables.iter().for_each(|(index, bytes)| slices.take(*index).copy_from_slice(bytes));
    let share = |&id: &OutputId| {
        let index = arrangement.indexes[id];
        (id, slices.take(index), slices.take(relocation_indexes[index as usize]))
    };
    let tasks: Vec<_> = arrangement.outputs.iter().map(share).collect();
    let rewriter = Rewriter { image: writer, arrangement, symbols: &symbols };
    let found =
        tasks.into_par_iter().flat_map_iter(|(id, out, relocations)| fill(&rewriter, writer.cpu, id, out, relocations));
    faults::report(found.collect(), writer, diagnostics);
    outline.write_headers(file.bytes(), &writer.file_header(elf::ET_REL, 0), &[]);
    if let Some(hasher) = Hasher::new(writer, |id| Some(outline.offset_of(arrangement.indexes[id]))) {
        hasher.finish(file.bytes());
    }
    Ok(file)
}

fn plan(writer: &Writer<'_>, arrangement: &Arrangement, symbols: &Symbols) -> Plan {
    let (inputs, layout, target) = (writer.inputs, writer.layout, writer.inputs.target);
    // A group comes before its members, and lists their relocations too, so those get their indexes beforehand.
    let count_in = |id| layout.inputs_of(id).map(|input| inputs.relocations(input).count()).sum::<usize>();
    let relocated: Vec<_> = arrangement.outputs.iter().map(|&id| (id, count_in(id))).filter(|own| own.1 != 0).collect();
    let first_relocations = 1 + arrangement.groups.len() + arrangement.outputs.len();
    let mut relocation_indexes = vec![0; first_relocations];
    for (index, &(id, _)) in (first_relocations as u32..).zip(&relocated) {
        relocation_indexes[arrangement.indexes[id] as usize] = index;
    }
    let link = (first_relocations + relocated.len()) as u32;

    let (mut table, mut tables) = (SectionTable::new(target.variant, target.file_header_size()), Vec::new());
    let mut grouped = HashSet::new();
    for group in &arrangement.groups {
        let members = group.members.iter().filter_map(|&id| arrangement.index_of(id, layout));
        let members = members.flat_map(|index| [index, relocation_indexes[index as usize]]);
        let members = members.filter(|&index| index != 0 && grouped.insert(index));
        let bytes: Vec<u8> =
            [u32::from(group.is_comdat)].into_iter().chain(members).flat_map(|word| target.order.u32(word)).collect();
        let (name, info) = signature(writer, arrangement, symbols, group, table.next_index());
        let header = SectionHeader { info, ..table.of_entries(elf::SHT_GROUP, bytes.len() / 4, 4, link) };
        tables.push((table.append(name, header), bytes));
    }
    for &id in &arrangement.outputs {
        let mut header = output_header(writer, arrangement, id, link);
        header.flags |= if grouped.contains(&arrangement.indexes[id]) { elf::SHF_GROUP.0 } else { 0 };
        table.append(&layout.program.outputs[id].name, header);
    }
    for (id, count) in relocated {
        table.append_relocations(arrangement.indexes[id], &layout.program.outputs[id].name, count, link);
    }
    let (mut bytes, mut names) = (vec![0; symbols.entries.len() * target.symbol_size() as usize], Strings::default());
    let mut encoder = Encoder::new(&mut bytes, target.variant);
    for (name, entry) in &symbols.entries {
        encoder.symbol(if name.is_empty() { 0 } else { names.add(name) }, entry);
    }
    let [symbol_index, name_index, extended_index] =
        table.append_symbols(symbols.entries.len(), symbols.first_global, names.0.len() as u64);
    tables.extend([(symbol_index, bytes), (name_index, names.0)]);
    if extended_index != 0 {
        let bytes = symbols.entries.iter().flat_map(|(_, entry)| target.order.u32(entry.extended_index()));
        tables.push((extended_index, bytes.collect()));
    }
    if let Some(is_executable) = is_stack_executable(inputs, writer.options) {
        let flags = if is_executable { elf::SHF_EXECINSTR.0 } else { 0 };
        table.append(b".note.GNU-stack", SectionHeader { flags, ..plain(elf::SHT_PROGBITS, 0) });
    }
    Plan { outline: table.close(), tables, relocation_indexes }
}

/// The name of a group's section, which has the index `own`, and the symbol that names the group.
fn signature(
    writer: &Writer<'_>,
    arrangement: &Arrangement,
    symbols: &Symbols,
    &Group { file, index, .. }: &Group,
    own: u32,
) -> (&'static [u8], u32) {
    let object = &writer.inputs.files[file].object;
    let signature = object.section(index).info;
    let symbol = match (object.symbol(signature).kind, writer.inputs.definition(file, signature).place) {
        (elf::STT_SECTION, Place::Section(home)) => arrangement.index_of(home, writer.layout),
        (elf::STT_SECTION, _) => None,
        _ => symbols.index(writer, file, signature),
    };
    // A section's symbol stands for that section's name, so the group's own section can carry a name that has gone.
    symbol.map_or((object.name_of(signature), own), |symbol| (b".group", symbol))
}

fn output_header(writer: &Writer<'_>, arrangement: &Arrangement, id: OutputId, symbol_table: u32) -> SectionHeader {
    let (inputs, layout, placed) = (writer.inputs, writer.layout, &writer.layout.state.outputs[id]);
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
        address: if writer.options.dialect == Dialect::GNU { placed.address } else { 0 },
        size: placed.size,
        link: described.unwrap_or(if refers_to_symbols { symbol_table } else { 0 }),
        alignment: placed.alignment(),
        entry_size,
        ..SectionHeader::default()
    }
}

/// Writes an output section and its relocations. `out` is empty if the section holds only zeros.
fn fill(rewriter: &Rewriter<'_>, cpu: &dyn Cpu, id: OutputId, out: &mut [u8], relocations: &mut [u8]) -> Vec<Fault> {
    let Image { inputs, layout, .. } = *rewriter.image;
    let (mut encoder, mut faults) = (Encoder::new(relocations, inputs.target.variant), Vec::new());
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
                if inputs.target.order.is_big() {
                    cpu.finish_big_endian(rewriter.image, section, out);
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
