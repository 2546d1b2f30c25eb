//! Which of Arm's relocations take an address, for the stack analysis.

use object::elf::{self, RelocationType};
use tsugi_layout::SectionId;
use tsugi_stack::ReferenceKind;

use super::facts::use_of;
use crate::cpu::Taking;
use crate::format::Relocation;
use crate::image::Image;
use crate::inputs::{Definition, Place};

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

/// The first word of an M-profile vector table, which has the entry point in its second.
pub fn initial_stack(image: &Image<'_>, start: SectionId) -> Option<u64> {
    let inputs = image.inputs;
    first_inputs(image)
        .filter(|&id| reset_handler(image, id).is_some_and(|it| it.place == Place::Section(start)))
        .find_map(|id| {
            let top = word_at(image, id, 0)?;
            let addend = inputs.addend(id, &top).ok()?;
            Some(
                image
                    .addresses
                    .target(inputs.sections[id].file, top.symbol, addend)
                    .address
                    .wrapping_add_signed(addend),
            )
        })
}

/// Of the first vector table: a function's address behind a word that is none.
pub fn reset_section(image: &Image<'_>) -> Option<SectionId> {
    let inputs = image.inputs;
    first_inputs(image).find_map(|id| {
        let top = word_at(image, id, 0).map(|it| inputs.definition(inputs.sections[id].file, it.symbol));
        match reset_handler(image, id).filter(|it| it.is_thumb && top.is_none_or(|top| !top.is_thumb))?.place {
            Place::Section(home) => Some(home),
            _ => None,
        }
    })
}

/// A vector table opens an output section.
fn first_inputs(image: &Image<'_>) -> impl Iterator<Item = SectionId> {
    let (inputs, layout) = (image.inputs, image.layout);
    let first_input = move |output| layout.inputs_of(output).find(|&id| inputs.sections[id].size != 0);
    layout.present_outputs().filter_map(first_input).filter(|&id| inputs.sections[id].has(elf::SHF_ALLOC))
}

fn reset_handler(image: &Image<'_>, table: SectionId) -> Option<Definition> {
    Some(image.inputs.definition(image.inputs.sections[table].file, word_at(image, table, 4)?.symbol))
}

fn word_at(image: &Image<'_>, id: SectionId, offset: u64) -> Option<Relocation> {
    let object = &image.inputs.files[image.inputs.sections[id].file].object;
    let mut words = image.inputs.relocations(id).iter().filter(|it| it.kind == elf::R_ARM_ABS32);
    words.find(|it| it.offset == offset && object.has_symbol(it.symbol))
}
