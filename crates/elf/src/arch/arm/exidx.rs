//! `.ARM.exidx`: a sorted index in which each entry covers the code from its address to the next entry's.
//!
//! So an entry that repeats the one before it can go, and code without entries needs one before it that says
//! "cannot unwind".

use hashbrown::HashMap;
use object::elf;
use tsugi_layout::SectionId;

use crate::edits::{Cuts, Edit};
use crate::lay_out::Placement;
use crate::relocate::{Relocator, load32};

const ENTRY_SIZE: u64 = 8;
const CANNOT_UNWIND: u32 = 1;
/// The unwinding instructions are in the entry itself, not in a table.
const INLINE: u32 = 1 << 31;

/// Returns the index sections that get a closing entry, each with the code whose end it marks.
pub fn edit(placement: &mut Placement<'_>) -> HashMap<SectionId, SectionId> {
    let Placement { inputs, edits, layout, options, .. } = placement;
    let (mut code, mut index_of) = (Vec::new(), HashMap::new());
    for (id, section) in inputs.sections.entries().filter(|&(id, _)| layout.state.positions[id].output.is_some()) {
        match section.kind {
            elf::SHT_PROGBITS if section.has(elf::SHF_EXECINSTR) && !section.is_synthetic => code.push(id),
            elf::SHT_ARM_EXIDX => index_of.extend(inputs.described_by(id).map(|code| (code, id))),
            _ => {}
        }
    }
    let mut closing = HashMap::new();
    if index_of.is_empty() {
        return closing;
    }
    code.sort_by_cached_key(|&id| layout.state.address_of(id));
    // The second word of the entry in force, and the last index section with its code.
    let (mut in_force, mut last) = (None, None);
    for id in code {
        let Some(&index) = index_of.get(&id) else {
            if last.is_some() && inputs.sections[id].size != 0 && in_force.replace(CANNOT_UNWIND) != Some(CANNOT_UNWIND)
            {
                closing.extend(last);
            }
            continue;
        };
        let data = inputs.bodies[index].data;
        let repeats = (0..data.len() as u64 / ENTRY_SIZE).map(|entry| entry * ENTRY_SIZE).filter(|&offset| {
            let word = load32(data, offset as usize + 4).unwrap_or(0);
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
    out[at..].copy_from_slice([distance, CANNOT_UNWIND].map(u32::to_le_bytes).as_flattened());
}
