//! The output sections that the analysis reads, with their final bytes.

use std::ops::Range;

use object::elf;
use tsugi_layout::{OutputId, SectionId, Traits};
use tsugi_report::stack::{MAX_ANALYSED_BYTES, Unanalysed};
use tsugi_stack::Section;

use crate::cpu::StackFacts;
use crate::format::store_bytes;
use crate::write::Writer;

pub struct Rendered {
    /// No bytes where the file holds none.
    pub in_memory: Vec<(OutputId, Vec<u8>)>,
    /// Every relocation has been applied.
    pub is_complete: bool,
}

impl Rendered {
    pub fn new(writer: &Writer<'_>, facts: &StackFacts<'_>) -> Result<Self, Unanalysed> {
        let outputs = in_memory(writer)?;
        let stored_size = |id| if has_values(writer, id) { writer.layout.state.outputs[id].size } else { 0 };
        if outputs.iter().map(|&id| stored_size(id)).fold(0, u64::saturating_add) > MAX_ANALYSED_BYTES {
            return Err(Unanalysed::TooLarge);
        }
        let mut in_memory: Vec<_> = outputs.into_iter().map(|id| (id, vec![0; stored_size(id) as usize])).collect();
        let stored = in_memory.iter_mut().filter(|(_, bytes)| !bytes.is_empty());
        let is_complete = writer.render(stored.map(|(id, bytes)| (*id, &mut bytes[..])).collect());
        in_memory.iter_mut().for_each(|(id, bytes)| end_absent_tail_calls(writer, *id, bytes, facts));
        Ok(Self { in_memory, is_complete })
    }

    pub fn sections<'a>(&'a self, writer: &Writer<'a>) -> Vec<Section<'a>> {
        let (layout, last_address) = (writer.image.layout, writer.inputs.target.last_address());
        let describe = |(id, bytes): &'a (OutputId, Vec<u8>)| Section {
            name: &layout.program.outputs[*id].name,
            address: addresses(writer, *id).start,
            load_address: layout.state.outputs[*id].stated_load_address() & last_address,
            size: layout.state.outputs[*id].size,
            bytes,
            is_writable: !has(writer, *id, Traits::READ_ONLY),
            is_thread_local: has(writer, *id, Traits::THREAD_LOCAL),
        };
        self.in_memory.iter().map(describe).collect()
    }

    /// The entries of a sorted table count as one, since code walks from its first entry to its last. An empty section
    /// marks where one table ends and the next starts.
    pub fn input_sections(&self, writer: &Writer<'_>) -> Vec<Range<u64>> {
        let range = |id: SectionId| {
            let start = writer.layout.state.address_of(id)? & writer.inputs.target.last_address();
            Some(start..start.saturating_add(writer.inputs.sections[id].size))
        };
        let (layout, mut ranges) = (writer.image.layout, Vec::<Range<u64>>::new());
        for rule in self.in_memory.iter().flat_map(|&(id, _)| layout.program.outputs[id].rules()) {
            let (is_table, mut follows_entry) = (layout.program.sorts_a_table(rule), false);
            for (id, range) in layout.inputs_placed_by(rule).filter_map(|id| Some((id, range(id)?))) {
                let is_entry = is_table && !range.is_empty() && !writer.inputs.sections[id].has(elf::SHF_EXECINSTR);
                match ranges.last_mut() {
                    Some(table) if is_entry && follows_entry => table.end = table.end.max(range.end),
                    _ => ranges.extend((!range.is_empty()).then_some(range)),
                }
                follows_entry = is_entry;
            }
        }
        ranges
    }
}

/// A tail call of an undefined weak function is guarded by a test of its address, and is never made. As a no-operation
/// it would seem to run on into other code, with its frame gone, so the analysis is shown a return.
fn end_absent_tail_calls(writer: &Writer<'_>, output: OutputId, bytes: &mut [u8], facts: &StackFacts<'_>) {
    let Some((kind, replacement)) = facts.absent_tail_call else { return };
    for id in writer.layout.inputs_of(output) {
        let (file, start) = (writer.inputs.sections[id].file, writer.layout.state.positions[id].offset);
        for jump in writer.inputs.relocations(id).iter().filter(|relocation| relocation.kind == kind) {
            if writer.addresses.target(file, jump.symbol, 0).is_missing() {
                // A place outside its section is a fault of the link.
                _ = store_bytes(bytes, start.wrapping_add(jump.offset) as usize, replacement);
            }
        }
    }
}

fn has(writer: &Writer<'_>, id: OutputId, traits: Traits) -> bool {
    writer.layout.state.outputs[id].traits.contains(traits)
}

fn has_values(writer: &Writer<'_>, id: OutputId) -> bool {
    writer.layout.state.outputs[id].has_values()
}

fn addresses(writer: &Writer<'_>, id: OutputId) -> Range<u64> {
    let placed = &writer.layout.state.outputs[id];
    let start = placed.address & writer.inputs.target.last_address();
    start..start.saturating_add(placed.size)
}

/// The sections that take addresses. One that only reserves space gives way to contents at the same addresses.
fn in_memory(writer: &Writer<'_>) -> Result<Vec<OutputId>, Unanalysed> {
    let is_in_memory = |&id: &OutputId| {
        let is_template_only = has(writer, id, Traits::THREAD_LOCAL) && !has(writer, id, Traits::LOADED);
        has(writer, id, Traits::ALLOCATED) && !is_template_only && !addresses(writer, id).is_empty()
    };
    let (mut loaded, mut reserved): (Vec<_>, Vec<_>) =
        writer.layout.present_outputs().filter(is_in_memory).partition(|&id| has_values(writer, id));
    loaded.sort_by_key(|&id| addresses(writer, id).start);
    if loaded.windows(2).any(|pair| addresses(writer, pair[1]).start < addresses(writer, pair[0]).end) {
        return Err(Unanalysed::Overlays);
    }
    reserved.retain(|&id| {
        let range = addresses(writer, id);
        let next = loaded.partition_point(|&other| addresses(writer, other).end <= range.start);
        loaded.get(next).is_none_or(|&other| range.end <= addresses(writer, other).start)
    });
    Ok([loaded, reserved].concat())
}
