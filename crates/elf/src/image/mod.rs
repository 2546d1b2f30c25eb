//! The program as it lies in memory once the layout is final, and the work on it that all CPUs share: applying
//! relocations, and valuing symbols for their tables.

mod debug_relocations;
mod got;
mod plain_addresses;
mod relocator;
mod symbol_entries;
mod tombstones;

use tsugi_layout::{FileId, Layout, NearestSections, Placed, SectionId, Segment, Switch, Traits, align_up};

pub use self::got::Got;
use self::plain_addresses::PlainAddresses;
pub use self::relocator::{
    Encoding, Fault, PlainForm, Relocator, SLOT_WITH_ADDEND, Site, is_left_to_loader, plain_field,
};
pub use self::symbol_entries::{SectionIndexes, entry_of, global_entry, is_listed, number_locals, section_indexes};
use self::tombstones::Tombstones;
pub use self::tombstones::is_offset;
use crate::addresses::Addresses;
use crate::inputs::{Inputs, Value};
use crate::options::Options;
use crate::target::ThreadPointer;

pub struct Image<'i> {
    pub options: &'i Options,
    pub inputs: &'i Inputs,
    pub addresses: Addresses<'i>,
    plain_addresses: PlainAddresses,
    pub layout: &'i Layout,
    /// Empty under `-r`.
    pub segments: &'i [Segment],
    pub nearest_sections: NearestSections<'i>,
    pub got: &'i Got,
    pub tombstones: Tombstones<'i>,
    /// Where the thread-local template starts.
    pub tls_start: u64,
    /// Where the thread pointer would point if the template were a thread's own block.
    thread_pointer: u64,
}

impl<'i> Image<'i> {
    pub fn new(addresses: Addresses<'i>, layout: &'i Layout, got: &'i Got, options: &'i Options) -> Self {
        let (tls_start, thread_pointer) = thread_local_bases(addresses.inputs, layout);
        Self {
            options,
            inputs: addresses.inputs,
            addresses,
            plain_addresses: PlainAddresses::new(&addresses),
            layout,
            segments: &[],
            nearest_sections: NearestSections::new(layout),
            got,
            tombstones: Tombstones::new(addresses.inputs, layout, options),
            tls_start,
            thread_pointer,
        }
    }

    /// What a relocation's addend is added to.
    #[inline]
    pub fn address_of(&self, file: FileId, symbol: u32, addend: i64) -> u64 {
        let plain =
            self.plain_addresses.of(file, &self.addresses).get(symbol as usize).and_then(|plain| plain.address());
        plain.unwrap_or_else(|| self.addresses.target(file, symbol, addend).address)
    }

    pub fn thread_offset(&self, value: &Value) -> u64 {
        if value.is_missing() { 0 } else { value.address.wrapping_sub(self.thread_pointer) }
    }

    /// The offset that `__tls_get_addr` takes.
    pub fn module_offset(&self, value: &Value) -> u64 {
        let bias = self.inputs.target.cpu.thread_locals.module_offset_bias;
        if value.is_defined() { value.address.wrapping_sub(self.tls_start) } else { 0 }.wrapping_sub(bias)
    }

    /// `.ctors` runs backwards and `.init_array` forwards, so one that joins the other is turned round.
    #[inline]
    pub fn is_reversed(&self, id: SectionId) -> bool {
        let name = self.inputs.sections[id].name;
        let is_array = |output| is_array_of_calls(&self.layout.program.outputs[output].name);
        self.layout.state.positions[id].output.is_some_and(is_array)
            && (name.starts_with(b".ctors") || name.starts_with(b".dtors"))
            && !self.layout.program.dialect.has(Switch::ConstructorOrder)
    }
}

/// The start of the thread-local template, and the thread pointer that goes with it.
fn thread_local_bases(inputs: &Inputs, layout: &Layout) -> (u64, u64) {
    let is_thread_local = |placed: &&Placed| placed.traits.contains(Traits::THREAD_LOCAL);
    let mut template = layout.present_outputs().map(|id| &layout.state.outputs[id]).filter(is_thread_local);
    // An empty variable's section has an address, although it is not in the file.
    let empty = || layout.state.outputs.iter().filter(|placed| placed.exists()).find(is_thread_local);
    let Some(first) = template.next().or_else(empty) else { return (0, 0) };
    let end = template.next_back().unwrap_or(first).end();
    let thread_pointer = match inputs.target.cpu.thread_locals.pointer {
        ThreadPointer::Start => first.address,
        ThreadPointer::ControlBlock => {
            first.address.wrapping_sub(align_up(2 * inputs.target.word_size(), first.alignment()))
        }
        ThreadPointer::End => align_up(end, first.alignment()),
    };
    (first.address, thread_pointer)
}

pub fn is_array_of_calls(output_name: &[u8]) -> bool {
    matches!(output_name, b".init_array" | b".fini_array")
}
