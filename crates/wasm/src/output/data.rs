//! The data section.

use wasm_encoder::{Encode, SectionId};

use super::{Content, Module, Part, Section, encoded};
use crate::builtin::Builtin;
use crate::layout::Layout;
use crate::layout::segments::{Member, OutputSegment};
use crate::startup::{self, Sum};

/// How many input segments one part holds at most.
const PART_MEMBERS: usize = 1024;

/// The section, and where the bytes of each output segment that is in it start.
pub(super) fn plan<'l>(layout: &'l Layout<'l>) -> (Option<Section<'l>>, Vec<u64>) {
    let (memory, options) = (&layout.memory, layout.program.options);
    let mut parts = vec![Part::bytes(encoded(&memory.entries.len()))];
    let (mut offsets, mut section_size) = (Vec::new(), parts[0].size);
    for entry in &memory.entries {
        let segments = &memory.segments[entry.clone()];
        let (start, last) = (segments[0].address, &segments[segments.len() - 1]);
        let size = last.address + last.size - start;
        let mut header = vec![u8::from(options.shared_memory)];
        if !options.shared_memory {
            header.extend(startup::initialiser(
                layout,
                Sum { base: options.is_pic().then_some(Builtin::MemoryBase), constant: start },
            ));
        }
        size.encode(&mut header);
        section_size += header.len() as u64;
        parts.push(Part::bytes(header));

        let mut end = start;
        for (output, segment) in entry.clone().zip(segments) {
            offsets.push(section_size + segment.address - start);
            parts.push(Part::zeros(segment.address - end));
            add_members(output, segment, &mut parts);
            end = segment.address + segment.size;
        }
        section_size += size;
    }
    ((!memory.entries.is_empty()).then(|| Section::new(SectionId::Data, parts)), offsets)
}

/// Each part reaches to the start of the next, so it holds the padding between them.
fn add_members<'l>(output: usize, segment: &'l OutputSegment<'l>, parts: &mut Vec<Part<'l>>) {
    let are_inputs =
        |one: &(u64, Member), other: &(u64, Member)| matches!((one.1, other.1), (Member::Input(_), Member::Input(_)));
    let mut taken = 0;
    for members in segment.members.chunk_by(are_inputs).flat_map(|run| run.chunks(PART_MEMBERS)) {
        taken += members.len();
        let size = segment.members.get(taken).map_or(segment.size, |&(next, _)| next) - members[0].0;
        match members[0].1 {
            Member::Input(_) => parts.push(Part { size, content: Content::Segments { output, members } }),
            Member::Strings => {
                parts.extend(Part::strings(&segment.strings.kept).chain([Part::zeros(size - segment.strings.size)]))
            }
        }
    }
}

pub(super) fn write(module: &Module<'_>, output: usize, members: &[(u64, Member)], bytes: &mut [u8]) {
    let Layout { program, memory, .. } = module.layout;
    for &(offset, member) in members {
        if let Member::Input(input) = member {
            let chunk = &program.segment(input).chunk;
            let bytes = &mut bytes[(offset - members[0].0) as usize..];
            module.values.of(input.object).write(chunk, memory.segments[output].address + offset, bytes);
        }
    }
}
