//! What the layout would lose in silence: values in segments that are taken for zeros, and the top bits of addresses.

use tsugi_base::{Diagnostic, Diagnostics};

use super::Layout;
use super::segments::Member;
use crate::object::{Chunk, Flags};
use crate::program::{ObjectId, SegmentRef};
use crate::relocation::Meaning;

/// How much of a segment is searched for a value. Objects spell out their zeros, and reading them all would be slow.
const SEARCHED_BYTES: usize = 4096;

pub fn report(layout: &Layout<'_>, diagnostics: &Diagnostics) {
    values_among_zeros(layout, diagnostics);
    let Layout { program, memory, indices, live, .. } = layout;
    if !program.is_64 || memory.heap.end <= i32::MAX as u64 || program.options.relocatable {
        return;
    }
    for (id, object) in program.objects.entries() {
        for (index, _) in indices.bodies(id) {
            narrow_addresses(layout, id, &object.functions[index].chunk, 0, diagnostics);
        }
        for (index, segment) in object.segments.iter().enumerate() {
            let reference = SegmentRef::new(id, index);
            if live.segment(reference) && !object.is_discarded(segment.comdat) {
                narrow_addresses(layout, id, &segment.chunk, memory.address_in(reference, 0), diagnostics);
            }
        }
    }
}

fn values_among_zeros(Layout { program, memory, .. }: &Layout<'_>, diagnostics: &Diagnostics) {
    let left_out = memory.segments.iter().filter(|segment| !memory.is_in_file(segment));
    for &(_, member) in left_out.flat_map(|segment| &segment.members) {
        let Member::Input(input) = member else { continue };
        let segment = program.segment(input);
        let bits = segment.chunk.bytes.iter().take(SEARCHED_BYTES).fold(0, |bits, byte| bits | byte);
        if bits != 0 || !segment.chunk.relocations.0.is_empty() {
            let file = program.file_of_segment(input);
            let warning = Diagnostic::warning(format!("{file}: the values in segment `{}` are lost", segment.name))
                .of_lint("lost-values");
            diagnostics.report(warning.note("a segment whose name begins with `.bss` starts as zeros; rename it"));
        }
    }
}

/// In wasm64, an address or a distance may not fit a field of 32 bits. `start` is the chunk's address.
fn narrow_addresses(layout: &Layout<'_>, id: ObjectId, chunk: &Chunk<'_>, start: u64, diagnostics: &Diagnostics) {
    let Layout { program, memory, .. } = layout;
    let is_address = |meaning| matches!(meaning, Meaning::Address | Meaning::Distance);
    for relocation in chunk.relocations.filter(|it| is_address(it.meaning) && !it.field.is_64()) {
        let target = program.bindings[id][relocation.index as usize];
        let symbol = program.symbol(target);
        if symbol.has(Flags::UNDEFINED) {
            continue;
        }
        let address = memory.value(program, target);
        let value = address.wrapping_add_signed(relocation.addend).cast_signed();
        let fits = match relocation.meaning {
            Meaning::Address => value <= u32::MAX.into(),
            _ => i32::try_from(value.wrapping_sub_unsigned(start + chunk.field_of(&relocation).start as u64)).is_ok(),
        };
        if !fits {
            let (file, name) = (&program.objects[id].name, program.options.spell(symbol.name));
            let kind = relocation.name();
            diagnostics.report(Diagnostic::error(format!(
                "{file}: `{name}` lies at {address:#x}, out of the range of relocation {kind}"
            )));
        }
    }
}
