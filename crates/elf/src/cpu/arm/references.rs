//! Which of Arm's relocations take an address, for the stack analysis.

use object::elf::{self, RelocationType};
use tsugi_layout::SectionId;
use tsugi_stack::ReferenceKind;

use super::facts::use_of;
use crate::cpu::Taking;
use crate::image::Image;
use crate::inputs::Place;

pub fn taking(kind: RelocationType) -> Option<Taking> {
    let is_data = matches!(
        kind,
        elf::R_ARM_ABS32_NOI
            | elf::R_ARM_ABS16
            | elf::R_ARM_ABS8
            | elf::R_ARM_REL32
            | elf::R_ARM_REL32_NOI
            | elf::R_ARM_PREL31
            | elf::R_ARM_GOT32
            | elf::R_ARM_GOT_PREL
            | elf::R_ARM_GOT_ABS
            | elf::R_ARM_GOTOFF
            | elf::R_ARM_GOTPC
            | elf::R_ARM_SBREL32
    );
    Taking::of(use_of(kind), if is_data { ReferenceKind::Offset } else { ReferenceKind::Instruction })
}

/// The first word of an M-profile vector table, which opens an output section and has the entry point in its second.
pub fn initial_stack(image: &Image<'_>, start: SectionId) -> Option<u64> {
    let (inputs, layout) = (image.inputs, image.layout);
    let first_input = |output| layout.inputs_of(output).find(|&id| inputs.sections[id].size != 0);
    layout.present_outputs().filter_map(first_input).find_map(|id| {
        let file = inputs.sections[id].file;
        let word_at = |offset| {
            let mut words = inputs.relocations(id).iter().filter(|it| it.kind == elf::R_ARM_ABS32);
            words.find(|it| it.offset == offset && inputs.files[file].object.has_symbol(it.symbol))
        };
        let has_entry = inputs.sections[id].has(elf::SHF_ALLOC)
            && inputs.definition(file, word_at(4)?.symbol).place == Place::Section(start);
        let top = word_at(0).filter(|_| has_entry)?;
        let addend = inputs.addend(id, &top).ok()?;
        Some(image.addresses.target(file, top.symbol, addend).address.wrapping_add_signed(addend))
    })
}
