//! `.ARM.exidx`: a sorted index in which each entry covers the code from its address to the next entry's.
//!
//! So an entry that repeats the one before it can go, and code without entries needs one before it that says
//! "cannot unwind".

use hashbrown::HashMap;
use object::elf;
use tsugi_layout::{Layout, SectionId};

use crate::addresses::{Cuts, Edit, Placement};
use crate::format::Relocation;
use crate::image::Relocator;
use crate::inputs::Inputs;

const ENTRY_SIZE: u64 = 8;
const CANNOT_UNWIND: u32 = 1;
/// The unwinding instructions are in the entry itself, not in a table.
const INLINE: u32 = 1 << 31;

/// The index section of each section of code that has one.
fn indexes(inputs: &Inputs, layout: &Layout) -> HashMap<SectionId, SectionId> {
    let is_index =
        |&id: &SectionId| inputs.sections[id].kind == elf::SHT_ARM_EXIDX && layout.state.positions[id].output.is_some();
    inputs.describers().filter(is_index).filter_map(|id| Some((inputs.described_by(id)?, id))).collect()
}

fn is_code(inputs: &Inputs, id: SectionId) -> bool {
    let section = &inputs.sections[id];
    section.kind == elf::SHT_PROGBITS && section.has(elf::SHF_EXECINSTR) && !section.is_synthetic
}

/// The relocation that gives an index's first entry its address.
fn first_address(inputs: &Inputs, index: SectionId) -> Option<Relocation> {
    inputs.relocations(index).iter().find(|relocation| relocation.offset == 0 && relocation.kind == elf::R_ARM_PREL31)
}

/// Whether the entry before this code would be taken to describe its first bytes.
fn starts_without_entry(inputs: &Inputs, code: SectionId, index: Option<SectionId>) -> bool {
    let first_covered = index.and_then(|index| {
        let relocation = first_address(inputs, index)?;
        let addend = inputs.addend(index, &relocation).ok()?;
        Some(inputs.definition(inputs.sections[index].file, relocation.symbol).value.wrapping_add_signed(addend))
    });
    // The lowest bit only marks Thumb code.
    inputs.sections[code].size != 0 && first_covered.is_none_or(|offset| offset > 1)
}

/// For `-r`: closes the entries before code that has none, since the final link will see only the joined section.
pub fn close_joined(inputs: &mut Inputs, layout: &Layout) {
    let index_of = indexes(inputs, layout);
    for output in layout.program.ordered_outputs().filter(|_| !index_of.is_empty()) {
        let mut open = None;
        for code in layout.inputs_of(output).filter(|&id| is_code(inputs, id)).collect::<Vec<_>>() {
            let index = index_of.get(&code).copied();
            if let Some((index, code)) = open.take_if(|_| starts_without_entry(inputs, code, index)) {
                append_closing_entry(inputs, index, code);
            }
            if let Some(index) = index
                && let Some(last_word) = inputs.bodies[index].data.last_chunk::<4>()
            {
                open = (inputs.target.order.number(last_word) != u64::from(CANNOT_UNWIND)).then_some((index, code));
            }
        }
    }
}

fn append_closing_entry(inputs: &mut Inputs, index: SectionId, code: SectionId) {
    let Some(first) = first_address(inputs, index) else { return };
    let start = inputs.definition(inputs.sections[index].file, first.symbol).value;
    let addend = inputs.sections[code].size.wrapping_sub(start) as i64;
    let entry = [addend as u32 & !INLINE, CANNOT_UNWIND];
    inputs.append(index, &inputs.target.order.words(&entry), Relocation { addend, ..first });
}

/// Returns the index sections that get a closing entry, each with the code whose end it marks.
pub fn edit(placement: &mut Placement<'_>) -> HashMap<SectionId, SectionId> {
    let Placement { inputs, edits, layout, options, .. } = placement;
    let (index_of, mut closing) = (indexes(inputs, layout), HashMap::new());
    if index_of.is_empty() {
        return closing;
    }
    let is_placed = |id: SectionId| layout.state.positions[id].output.is_some();
    // No exception passes through what rewriting adds, so that needs no entry to part it from the code before.
    let own = inputs.tables.iter().flat_map(|table| table.sections());
    let mut code: Vec<_> = own.filter(|&id| is_code(inputs, id) && is_placed(id)).collect();
    code.sort_by_cached_key(|&id| layout.state.address_of(id));
    // The second word of the entry in force, and the last index section with its code.
    let (mut in_force, mut last) = (None, None);
    for id in code {
        let index = index_of.get(&id).copied();
        if last.is_some()
            && starts_without_entry(inputs, id, index)
            && in_force.replace(CANNOT_UNWIND) != Some(CANNOT_UNWIND)
        {
            closing.extend(last);
        }
        let Some(index) = index else { continue };
        let data = inputs.bodies[index].data;
        let repeats = (0..data.len() as u64 / ENTRY_SIZE).map(|entry| entry * ENTRY_SIZE).filter(|&offset| {
            let word = inputs.target.order.load(data, offset as usize + 4, 4).unwrap_or(0) as u32;
            let may_merge = word == CANNOT_UNWIND || (word & INLINE != 0 && !options.arm.keeps_equal_exidx_entries);
            in_force.replace(word) == Some(word) && may_merge
        });
        let cuts = Cuts::new(repeats.map(|offset| offset..offset + ENTRY_SIZE));
        if cuts.total() != 0 {
            inputs.sections[index].size -= cuts.total();
            edits.set(index, Edit::Cut(cuts));
        }
        last = Some((index, id));
    }
    closing.extend(last.filter(|_| in_force != Some(CANNOT_UNWIND)));
    closing.keys().for_each(|&index| inputs.sections[index].size += ENTRY_SIZE);
    closing
}

pub fn write_closing_entry(relocator: &Relocator<'_>, code: SectionId, out: &mut [u8]) {
    let at = out.len() - ENTRY_SIZE as usize;
    let end = relocator.image.addresses.of_offset(code, relocator.image.inputs.sections[code].size).unwrap_or(0);
    let distance = end.wrapping_sub(relocator.address).wrapping_sub(at as u64) as u32 & !INLINE;
    out[at..].copy_from_slice(&relocator.image.inputs.target.order.words(&[distance, CANNOT_UNWIND]));
}
