//! The small sections that describe the output: attributes, GNU properties, the build id and the unwind indexes.

use object::elf;
use tsugi_base::{Diagnostics, Id};
use tsugi_layout::{Dialect, FileId, InputSection, Matcher, OrphanHandling, SectionId, Switch};

use super::sframe::StackFrames;
use super::{permissions, properties};
use crate::format::ByteOrder;
use crate::inputs::{Body, Inputs, Live, Made, Role, first_file, made_section};
use crate::options::{BuildId, Options, TagChecks};
use crate::select::Draft;

/// The size of a note's header with the owner "GNU".
pub const GNU_NOTE_HEADER: usize = 16;

const MEMORY_TAG_NOTE: u32 = 4;
const PACKAGE_NOTE: u32 = 0xcafe_1a7e;

pub struct Notes {
    pub build_id: Option<SectionId>,
    pub eh_frame_header: Option<SectionId>,
    pub stack_frames: StackFrames,
    /// All code marks the targets of indirect branches (IBT, BTI), so the PLT must too.
    pub marks_branch_targets: bool,
}

/// The owner's size is a multiple of four.
fn note(owner: &[u8], kind: u32, description: &[u8], order: ByteOrder) -> Vec<u8> {
    let mut note = order.words(&[owner.len() as u32, description.len() as u32, kind]);
    note.extend(owner);
    note.extend(description);
    note.resize(note.len().next_multiple_of(4), 0);
    note
}

pub fn add(
    Draft { inputs, layout, live, cpu, .. }: &mut Draft,
    matcher: &Matcher,
    options: &Options,
    diagnostics: &Diagnostics,
) -> Notes {
    let (program, order) = (&layout.program, inputs.target.order);
    let gnu_note = |kind, description: &[u8]| note(b"GNU\0", kind, description, order);
    // A rule such as `*(*)` that takes attributes into some other section gets plain copies of them.
    let attributes: Vec<SectionId> = inputs.with_role(Role::Attributes).collect();
    for (position, &id) in attributes.iter().enumerate() {
        let output = matcher.rule_of(inputs.matches[id]).map(|rule| &program.outputs[program.rules[rule].output]);
        if output.is_some_and(|output| output.name != inputs.sections[id].name && !output.discards()) {
            inputs.bodies[id].role = Role::Plain;
            live[id] &= position == 0 || !program.dialect.has(Switch::AttributeCopies);
        }
    }
    // They describe code and data, and are collected with the last of those.
    let is_used = || inputs.sections.entries().any(|(id, section)| live[id] && section.has(elf::SHF_ALLOC));
    let attributes = if !options.collects_garbage || is_used() { cpu.attributes() } else { Vec::new() };
    replace_all(inputs, live, Role::Attributes, attributes);
    let properties::Merged { list, features } = properties::merge(inputs, &**cpu, options);
    properties::check_features(inputs, &**cpu, options, diagnostics);
    properties::check_libraries(inputs, &**cpu, features, options, diagnostics);
    permissions::check_readable_code(inputs, live, options, diagnostics);
    permissions::check_stack(inputs, options, diagnostics);
    let marks_branch_targets = options.dynamic.marks_plt || features & 1 != 0;
    let merged = if list.is_empty() { list } else { gnu_note(elf::NT_GNU_PROPERTY_TYPE_0.0, &list) };
    let are_first = inputs.target.cpu.quirks.makes_notes_first
        && options.dialect == Dialect::GNU
        && !options.sections.is_relocatable;
    let file = if are_first { FileId::new(0) } else { first_file(inputs) };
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
        add_note(inputs, b".note.package", 4, note(b"FDO\0", PACKAGE_NOTE, &[text.as_bytes(), b"\0"].concat(), order));
    }
    let tagging = &options.lld.memory_tags;
    if let Some(checks) = tagging.checks {
        let mode = if checks == TagChecks::Asynchronous { 1 } else { 2 };
        let bits = mode | u32::from(tagging.covers_heap) << 2 | u32::from(tagging.covers_stack) << 3;
        add_note(inputs, b".note.android.memtag", 4, note(b"Android\0", MEMORY_TAG_NOTE, &order.u32(bits), order));
    }
    let build_id = options.build_id.as_ref().map(|style| {
        let note = match style {
            BuildId::Hash(length, _) => gnu_note(elf::NT_GNU_BUILD_ID.0, &vec![0; *length]),
            BuildId::Random => gnu_note(elf::NT_GNU_BUILD_ID.0, uuid::Uuid::new_v4().as_bytes()),
            BuildId::Fixed(bytes) => gnu_note(elf::NT_GNU_BUILD_ID.0, bytes),
        };
        add_note(inputs, b".note.gnu.build-id", 4, note)
    });
    // For GNU ld, only an output section of that name is indexed.
    let is_indexed = |id| match matcher.rule_of(inputs.matches[id]) {
        Some(_) if program.dialect.has(Switch::FrameRecords) => !matcher.discards(inputs.matches[id], program),
        Some(rule) => program.outputs[program.rules[rule].output].name == ".eh_frame",
        None => options.orphans != OrphanHandling::Discard,
    };
    let first_frames =
        || inputs.with_role(Role::EhFrame).find(|&id| live[id] && inputs.sections[id].size > 8 && is_indexed(id));
    let eh_frame_header =
        (options.has_eh_frame_hdr && !options.sections.is_relocatable).then(first_frames).flatten().map(|frames| {
            let section =
                made_section(inputs.sections[frames].file, b".eh_frame_hdr", elf::SHT_PROGBITS, elf::SHF_ALLOC.0, 4);
            inputs.add_section(section, Body::made(Made::EhFrameHeader), Some(matcher))
        });
    let is_linked = |inputs: &Inputs, id| match matcher.rule_of(inputs.matches[id]) {
        Some(_) => !matcher.discards(inputs.matches[id], program),
        None => options.orphans != OrphanHandling::Discard,
    };
    let stack_frames = if options.sections.is_relocatable {
        StackFrames::default()
    } else {
        StackFrames::merge(inputs, live, is_linked, diagnostics)
    };
    Notes { build_id, marks_branch_targets, eh_frame_header, stack_frames }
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
