//! Drops the strings that nothing refers to, from sections that others keep alive.
//!
//! They are only overwritten with zeros. Merging then makes one empty string of them all, and no offset has to follow.

use hashbrown::HashMap;
use object::elf;
use rayon::prelude::*;
use tsugi_base::Id;
use tsugi_layout::SectionId;

use crate::inputs::{Definition, Inputs, Place, Role};
use crate::select::Draft;

/// Gives the bytes of the strings that are gone.
pub fn blank_unused(Draft { inputs, live, .. }: &mut Draft) -> u64 {
    let is_loaded = |id: SectionId| live[id] && inputs.sections[id].has(elf::SHF_ALLOC);
    let is_text = |id: SectionId| {
        let (section, body) = (&inputs.sections[id], &inputs.bodies[id]);
        let is_kept =
            inputs.matches[id].is_kept || section.has(elf::SHF_GNU_RETAIN) || !section.name.starts_with(b".rodata");
        body.role == Role::Mergeable
            && section.has(elf::SHF_STRINGS)
            && !body.has_relocations()
            && !is_kept
            && is_loaded(id)
    };
    let in_text = |definition: Definition, addend: i64| match definition.place {
        // Merging takes the piece that a symbol names, and adds the addend afterwards.
        Place::Section(home) if is_text(home) => Some((
            home,
            definition.value.wrapping_add_signed(if definition.kind == elf::STT_SECTION { addend } else { 0 }),
        )),
        _ => None,
    };
    let named_by = |id: SectionId| {
        let relocations = inputs.relocations_with_addends(id).into_iter();
        let inputs = &*inputs;
        relocations.filter_map(move |it| in_text(inputs.definition(inputs.sections[id].file, it.symbol), it.addend))
    };
    let loaded = (0..live.len()).into_par_iter().map(SectionId::new).filter(|&id| is_loaded(id));
    let by_relocations: Vec<(SectionId, u64)> = loaded.flat_map_iter(named_by).collect();
    let by_globals = inputs.definitions.iter().filter_map(|&definition| in_text(definition, 0));
    let mut used = HashMap::<SectionId, Vec<u64>>::new();
    by_relocations
        .into_iter()
        .chain(by_globals)
        .for_each(|(section, offset)| used.entry(section).or_default().push(offset));

    // A section of which nothing is used has been kept on purpose, or because garbage is not collected.
    let blanked: Vec<_> =
        used.into_iter().filter_map(|(id, offsets)| Some((id, without_unused(inputs, id, offsets)?))).collect();
    let mut total = 0;
    for (id, (bytes, count)) in blanked {
        (inputs.bodies[id].data, total) = (bytes.leak(), total + count);
    }
    total
}

/// With the number of bytes that have gone, unless none has.
fn without_unused(inputs: &Inputs, id: SectionId, mut used: Vec<u64>) -> Option<(Vec<u8>, u64)> {
    let old = inputs.bodies[id].data;
    used.sort_unstable();
    if inputs.header(id).entry_size != 1 || used.last().is_some_and(|&last| last >= old.len() as u64) {
        return None;
    }
    let (mut new, mut start, mut count) = (old.to_vec(), 0, 0);
    for string in new.split_inclusive_mut(|&byte| byte == 0) {
        let end = start + string.len() as u64;
        if string.len() > 1
            && used.get(used.partition_point(|&offset| offset < start)).is_none_or(|&offset| offset >= end)
        {
            string.fill(0);
            count += end - start;
        }
        start = end;
    }
    (count != 0).then_some((new, count))
}
