//! The small sections that describe the output: attributes, GNU properties, the build id and the unwind index.

use std::collections::BTreeMap;

use object::elf;
use tsugi_base::{Diagnostic, Diagnostics, Id};
use tsugi_layout::{FileId, InputSection, Matcher, OrphanHandling, Program, SectionId};

use crate::arch::Cpu;
use crate::gc::Live;
use crate::options::{BuildId, Options};
use crate::permissions;
use crate::sections::{Body, Inputs, Made, Role, made_section};
use crate::target::Machine;

/// The size of a note's header with the owner "GNU".
pub const GNU_NOTE_HEADER: usize = 16;

const PACKAGE_NOTE: u32 = 0xcafe_1a7e;
const X86_NEEDED_ISA: u32 = 0xc000_8002;

pub struct Notes {
    pub build_id: Option<SectionId>,
    pub eh_frame_header: Option<SectionId>,
    /// All code marks the targets of indirect branches (IBT, BTI), so the PLT must too.
    pub marks_branch_targets: bool,
}

fn gnu_note(kind: u32, description: &[u8]) -> Vec<u8> {
    note(*b"GNU\0", kind, description)
}

fn note(owner: [u8; 4], kind: u32, description: &[u8]) -> Vec<u8> {
    let mut note = [4, description.len() as u32, kind, u32::from_le_bytes(owner)].map(u32::to_le_bytes).concat();
    note.extend(description);
    note.resize(note.len().next_multiple_of(4), 0);
    note
}

/// The first file that the user gave.
pub fn first_file(inputs: &Inputs) -> FileId {
    inputs.files.entries().skip(1).find(|(_, file)| !file.is_just_symbols).map_or(FileId::new(0), |(id, _)| id)
}

pub fn add(
    inputs: &mut Inputs,
    live: &mut Live,
    cpu: &dyn Cpu,
    (matcher, program): (&Matcher, &Program),
    options: &Options,
    diagnostics: &Diagnostics,
) -> Notes {
    // A rule such as `*(*)` that takes attributes into some other section gets plain copies of them.
    for id in inputs.with_role(Role::Attributes).collect::<Vec<_>>() {
        let output = matcher.rule_of(inputs.matches[id]).map(|rule| &program.outputs[program.rules[rule].output]);
        if output.is_some_and(|output| output.name != inputs.sections[id].name && !output.discards()) {
            inputs.bodies[id].role = Role::Plain;
        }
    }
    replace_all(inputs, live, Role::Attributes, cpu.attributes());
    let merged = merged_properties(inputs, options);
    check_features(inputs, options, diagnostics);
    permissions::check_stack(inputs, options, diagnostics);
    let features = features_property(inputs);
    let list = properties(&merged, inputs.target.word_size() as usize).unwrap_or_default();
    let marks_branch_targets =
        options.dynamic.marks_plt || list.iter().any(|&(kind, bits)| kind == features && bits & 1 != 0);
    let file = first_file(inputs);
    let add_note = |inputs: &mut Inputs, name: &'static [u8], alignment, note: Vec<u8>| {
        let section = made_section(file, name, elf::SHT_NOTE, elf::SHF_ALLOC.0, alignment);
        inputs.add_section(InputSection { size: note.len() as u64, ..section }, Body::of(note), Some(matcher))
    };
    if !merged.is_empty() && inputs.with_role(Role::Properties).next().is_none() {
        add_note(inputs, b".note.gnu.property", inputs.target.word_size(), merged);
    } else {
        replace_all(inputs, live, Role::Properties, merged);
    }
    if let Some(text) = &options.dynamic.package {
        add_note(inputs, b".note.package", 4, note(*b"FDO\0", PACKAGE_NOTE, &[text.as_bytes(), b"\0"].concat()));
    }
    let build_id = options.build_id.as_ref().map(|style| {
        let note = match style {
            BuildId::Hash(length, _) => gnu_note(elf::NT_GNU_BUILD_ID.0, &vec![0; *length]),
            BuildId::Random => gnu_note(elf::NT_GNU_BUILD_ID.0, uuid::Uuid::new_v4().as_bytes()),
            BuildId::Fixed(bytes) => gnu_note(elf::NT_GNU_BUILD_ID.0, bytes),
        };
        add_note(inputs, b".note.gnu.build-id", 4, note)
    });
    // Only an output section of that name is indexed.
    let is_indexed = |id| match matcher.rule_of(inputs.matches[id]) {
        Some(rule) => program.outputs[program.rules[rule].output].name == ".eh_frame",
        None => options.orphans != OrphanHandling::Discard,
    };
    let has_frames =
        || inputs.with_role(Role::EhFrame).any(|id| live[id] && inputs.sections[id].size > 8 && is_indexed(id));
    let eh_frame_header = (options.has_eh_frame_hdr && !options.sections.is_relocatable && has_frames()).then(|| {
        let section = made_section(file, b".eh_frame_hdr", elf::SHT_PROGBITS, elf::SHF_ALLOC.0, 4);
        inputs.add_section(section, Body::made(Made::EhFrameHeader), Some(matcher))
    });
    Notes { build_id, marks_branch_targets, eh_frame_header }
}

/// The first section with this role gets the merged contents, and the others go.
fn replace_all(inputs: &mut Inputs, live: &mut Live, role: Role, merged: Vec<u8>) {
    let sections: Vec<SectionId> = inputs.with_role(role).collect();
    sections.iter().for_each(|&id| live[id] = false);
    if let Some(&first) = sections.first().filter(|_| !merged.is_empty()) {
        live[first] = true;
        inputs.replace_contents(first, merged);
    }
}

fn features_property(inputs: &Inputs) -> u32 {
    if inputs.target.machine == Machine::X86_64 { 0xc000_0002 } else { 0xc000_0000 }
}

fn check_features(inputs: &Inputs, options: &Options, diagnostics: &Diagnostics) {
    let (wanted @ 1.., is_error) = options.dynamic.checked_features else { return };
    let names: &[&str] = if inputs.target.machine == Machine::X86_64 { &["IBT", "SHSTK"] } else { &["BTI"] };
    for (file, table) in inputs.tables.entries().filter(|(_, table)| table.sections().next().is_some()) {
        let notes = table.sections().map(|id| &inputs.bodies[id]).filter(|body| body.role == Role::Properties);
        let list = notes.filter_map(|body| properties(body.data, inputs.target.word_size() as usize)).flatten();
        let lacking = list.filter(|own| own.0 == features_property(inputs)).fold(wanted, |rest, own| rest & !own.1);
        let lacking: Vec<&str> =
            (0..).zip(names).filter(|(bit, _)| lacking >> bit & 1 != 0).map(|own| *own.1).collect();
        if !lacking.is_empty() {
            let severity = if is_error { Diagnostic::error } else { Diagnostic::warning };
            diagnostics.report(severity(format!(
                "{} is not marked as fit for {}",
                inputs.origins[file],
                lacking.join(" or ")
            )));
        }
    }
}

/// The 32-bit properties of one section.
fn properties(mut notes: &[u8], alignment: usize) -> Option<Vec<(u32, u32)>> {
    let word = |bytes: &[u8], index: usize| Some(u32::from_le_bytes(*bytes.get(index * 4..)?.first_chunk()?));
    let mut found = Vec::new();
    while !notes.is_empty() {
        let mut list = notes.get(GNU_NOTE_HEADER..)?.get(..word(notes, 1)? as usize)?;
        notes = notes.get(GNU_NOTE_HEADER + list.len().next_multiple_of(alignment)..)?;
        while !list.is_empty() {
            let size = word(list, 1)? as usize;
            if size == 4 {
                found.push((word(list, 0)?, word(list, 2)?));
            }
            list = list.get(8 + size.next_multiple_of(alignment)..)?;
        }
    }
    Some(found)
}

/// A feature holds if every file has it; a need, if any has. A record of use is kept only if every file has one.
fn merged_properties(inputs: &Inputs, options: &Options) -> Vec<u8> {
    let alignment = inputs.target.word_size() as usize;
    let files = inputs.files.iter().skip(1).filter(|file| !file.is_just_symbols).count();
    // For each type: the bits that all have, the bits that any has, and how many have it.
    let mut merged: BTreeMap<u32, (u32, u32, usize)> = BTreeMap::new();
    let sections: Vec<SectionId> = inputs.with_role(Role::Properties).collect();
    for of_file in sections.chunk_by(|&a, &b| inputs.sections[a].file == inputs.sections[b].file) {
        // A file that repeats a property still counts once.
        let mut own: BTreeMap<u32, u32> = BTreeMap::new();
        for (kind, bits) in of_file.iter().filter_map(|&id| properties(inputs.bodies[id].data, alignment)).flatten() {
            *own.entry(kind).or_default() |= bits;
        }
        for (kind, bits) in own {
            let entry = merged.entry(kind).or_insert((u32::MAX, 0, 0));
            *entry = (entry.0 & bits, entry.1 | bits, entry.2 + 1);
        }
    }
    let forced = [
        (features_property(inputs), options.dynamic.forced_features),
        (X86_NEEDED_ISA, options.dynamic.needed_isa_levels),
    ];
    for (kind, bits) in forced.into_iter().filter(|forced| forced.1 != 0) {
        let (all, any, count) = merged.entry(kind).or_default();
        (*all, *any, *count) = (if *count >= files { *all | bits } else { bits }, *any | bits, files);
    }
    let mut list = Vec::new();
    for (kind, (all, any, count)) in merged {
        let bits = match (kind, inputs.target.machine) {
            (0xb000_0000..=0xb000_7fff, _)
            | (0xc000_0002..=0xc000_7fff, Machine::X86_64)
            | (0xc000_0000, Machine::AArch64 | Machine::RiscV) => Some(all).filter(|&bits| bits != 0 && count >= files),
            (0xb000_8000..=0xb000_ffff, _) | (0xc000_0001 | 0xc000_8000..=0xc000_ffff, Machine::X86_64) => {
                Some(any).filter(|&bits| bits != 0)
            }
            (0xc000_0000 | 0xc001_0000..=0xc001_7fff, Machine::X86_64) => Some(any).filter(|_| count >= files),
            _ => None,
        };
        if let Some(bits) = bits {
            list.extend([kind, 4, bits].map(u32::to_le_bytes).as_flattened());
            list.resize(list.len().next_multiple_of(alignment), 0);
        }
    }
    if list.is_empty() { list } else { gnu_note(elf::NT_GNU_PROPERTY_TYPE_0.0, &list) }
}
