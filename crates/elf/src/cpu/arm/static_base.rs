//! Read-write position independence (`-frwpi`): code finds its variables at offsets from the static base in r9.
//!
//! The ABI measures each variable from the start of its own segment. But there is only one register, so all are measured
//! from the same place here: the start of the lowest of those segments.

use object::elf::{self, RelocationType};
use tsugi_layout::{OutputId, Segment, Traits};

use crate::image::Image;
use crate::inputs::Place;

pub fn is_relative_to_it(kind: RelocationType) -> bool {
    matches!(
        kind,
        elf::R_ARM_SBREL32
            | elf::R_ARM_MOVW_BREL_NC
            | elf::R_ARM_MOVW_BREL
            | elf::R_ARM_MOVT_BREL
            | elf::R_ARM_THM_MOVW_BREL_NC
            | elf::R_ARM_THM_MOVW_BREL
            | elf::R_ARM_THM_MOVT_BREL
    )
}

/// `None` if the program has no variables.
pub fn find(image: &Image<'_>) -> Option<u64> {
    let Image { inputs, layout, segments, .. } = *image;
    let placed = |id: OutputId| &layout.state.outputs[id];
    let has_variables = |&id: &OutputId| {
        placed(id).size != 0 && placed(id).traits.occupies_memory() && !placed(id).traits.contains(Traits::READ_ONLY)
    };
    // Debug information does not count, since it must not change the program.
    let loaded = layout.present_outputs().filter(|&id| placed(id).traits.contains(Traits::ALLOCATED));
    let named = loaded.flat_map(|id| layout.inputs_of(id)).flat_map(|id| {
        let file = inputs.sections[id].file;
        let relocations = inputs.relocations(id).iter().filter(|relocation| is_relative_to_it(relocation.kind));
        relocations.filter_map(move |relocation| match inputs.definition(file, relocation.symbol).place {
            Place::Section(home) => layout.state.positions[home].output,
            _ => None,
        })
    });
    let lowest = named.filter(has_variables).min_by_key(|&id| placed(id).address);
    let lowest = lowest.or_else(|| layout.present_outputs().rfind(has_variables))?;
    let loads = || segments.iter().filter(|segment| segment.kind == elf::PT_LOAD);
    let start = |segment: &Segment| segment.sections.iter().copied().find(has_variables).map(|id| placed(id).address);
    let Some(own) = loads().find(|segment| segment.sections.contains(&lowest)) else {
        return Some(placed(lowest).address);
    };
    // `.bss` often has a segment of its own, right behind that of `.data`.
    let alignment = own.sections.iter().map(|&id| placed(id).alignment()).max().unwrap_or(1);
    let adjoins = |other: &&Segment| {
        other.file_size != 0 && own.address.wrapping_sub(other.address.wrapping_add(other.memory_size)) < alignment
    };
    loads().find(adjoins).filter(|_| own.file_size == 0).and_then(start).or_else(|| start(own))
}
