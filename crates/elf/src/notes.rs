//! The small sections that describe the output: attributes, GNU properties, the build id and the unwind index.

use std::collections::BTreeMap;

use object::elf;
use tsugi_base::Id;
use tsugi_layout::{FileId, InputSection, Matcher, Program, SectionId};

use crate::arch::Cpu;
use crate::gc::Live;
use crate::options::{BuildId, Options};
use crate::sections::{Body, Inputs, Made, Role, made_section};
use crate::target::Machine;

/// The size of a note's header with the owner "GNU".
pub const GNU_NOTE_HEADER: usize = 16;

pub struct Notes {
    pub build_id: Option<SectionId>,
    pub eh_frame_header: Option<SectionId>,
    /// All code marks the targets of indirect branches (IBT, BTI), so the PLT must too.
    pub marks_branch_targets: bool,
}

fn gnu_note(kind: u32, description: &[u8]) -> Vec<u8> {
    let mut note = [4, description.len() as u32, kind, u32::from_le_bytes(*b"GNU\0")].map(u32::to_le_bytes).concat();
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
) -> Notes {
    // A rule such as `*(*)` that takes attributes into some other section gets plain copies of them.
    for id in inputs.with_role(Role::Attributes).collect::<Vec<_>>() {
        let output = matcher.rule_of(inputs.matches[id]).map(|rule| &program.outputs[program.rules[rule].output]);
        if output.is_some_and(|output| output.name != inputs.sections[id].name && !output.discards()) {
            inputs.bodies[id].role = Role::Plain;
        }
    }
    replace_all(inputs, live, Role::Attributes, cpu.attributes());
    let merged = merged_properties(inputs);
    let features = if inputs.target.machine == Machine::X86_64 { 0xc000_0002 } else { 0xc000_0000 };
    let list = properties(&merged, inputs.target.word_size() as usize).unwrap_or_default();
    let marks_branch_targets = list.iter().any(|&(kind, bits)| kind == features && bits & 1 != 0);
    replace_all(inputs, live, Role::Properties, merged);
    let file = first_file(inputs);
    let build_id = options.build_id.as_ref().map(|style| {
        let note = match style {
            BuildId::Hash(length) => gnu_note(elf::NT_GNU_BUILD_ID.0, &vec![0; *length]),
            BuildId::Fixed(bytes) => gnu_note(elf::NT_GNU_BUILD_ID.0, bytes),
        };
        let section = made_section(file, b".note.gnu.build-id", elf::SHT_NOTE, elf::SHF_ALLOC.0, 4);
        inputs.add_section(InputSection { size: note.len() as u64, ..section }, Body::of(note), Some(matcher))
    });
    let has_frames = || inputs.with_role(Role::EhFrame).any(|id| live[id] && inputs.sections[id].size > 8);
    let eh_frame_header = (options.has_eh_frame_hdr && has_frames()).then(|| {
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
fn merged_properties(inputs: &Inputs) -> Vec<u8> {
    let alignment = inputs.target.word_size() as usize;
    let files = inputs.files.iter().skip(1).filter(|file| !file.is_just_symbols).count();
    // For each type: the bits that all have, the bits that any has, and how many have it.
    let mut merged: BTreeMap<u32, (u32, u32, usize)> = BTreeMap::new();
    for id in inputs.with_role(Role::Properties) {
        for (kind, bits) in properties(inputs.bodies[id].data, alignment).unwrap_or_default() {
            let entry = merged.entry(kind).or_insert((u32::MAX, 0, 0));
            *entry = (entry.0 & bits, entry.1 | bits, entry.2 + 1);
        }
    }
    let mut list = Vec::new();
    for (kind, (all, any, count)) in merged {
        let bits = match (kind, inputs.target.machine) {
            (0xb000_0000..=0xb000_7fff, _)
            | (0xc000_0002..=0xc000_7fff, Machine::X86_64)
            | (0xc000_0000, Machine::AArch64 | Machine::RiscV) => Some(all).filter(|&bits| bits != 0 && count >= files),
            (0xb000_8000..=0xb000_ffff, _) | (0xc000_8000..=0xc000_ffff, Machine::X86_64) => {
                Some(any).filter(|&bits| bits != 0)
            }
            (0xc001_0000..=0xc001_7fff, Machine::X86_64) => Some(any).filter(|_| count >= files),
            _ => None,
        };
        if let Some(bits) = bits {
            list.extend([kind, 4, bits].map(u32::to_le_bytes).as_flattened());
            list.resize(list.len().next_multiple_of(alignment), 0);
        }
    }
    if list.is_empty() { list } else { gnu_note(elf::NT_GNU_PROPERTY_TYPE_0.0, &list) }
}
