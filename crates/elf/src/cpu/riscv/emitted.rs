//! `--emit-relocs`: the relocations that describe the instructions as they were written.

use hashbrown::HashMap;
use object::elf;
use tsugi_layout::SectionId;

use super::relax::{Relaxed, Rewrite};
use super::relocate::needs_lui;
use crate::format::Relocation;
use crate::image::Image;

pub fn as_applied(image: &Image<'_>, section: SectionId, relaxed: Option<&Relaxed>) -> Vec<Relocation> {
    let (inputs, file) = (image.inputs, image.inputs.sections[section].file);
    let becomes_lui = |high: &Relocation| {
        let target = image.addresses.target(file, high.symbol, high.addend).address.wrapping_add_signed(high.addend);
        image.addresses.of_offset(section, high.offset).is_some_and(|place| needs_lui(target, place, inputs))
    };
    // Each `auipc` that is no more, by its offset, and the types that its partners take for a load and for a store.
    let mut former_highs = HashMap::new();
    let mut listed = Vec::new();
    for (index, relocation) in inputs.relocations(section).iter().enumerate() {
        let rewrite = relaxed.map_or(Rewrite::Unchanged, |relaxed| relaxed.rewrites[index]);
        let mut kind = rewrite.relocation_type(relocation.kind);
        if relocation.kind == elf::R_RISCV_PCREL_HI20 {
            if rewrite == Rewrite::Deleted {
                former_highs.insert(relocation.offset, (relocation, [elf::R_RISCV_GPREL_I, elf::R_RISCV_GPREL_S]));
            } else if becomes_lui(&relocation) {
                former_highs.insert(relocation.offset, (relocation, [elf::R_RISCV_LO12_I, elf::R_RISCV_LO12_S]));
                kind = elf::R_RISCV_HI20;
            }
        }
        let symbol = if kind == elf::R_RISCV_NONE { 0 } else { relocation.symbol };
        listed.push(Relocation { kind, symbol, ..relocation });
    }
    let is_low = |low: &&mut Relocation| matches!(low.kind, elf::R_RISCV_PCREL_LO12_I | elf::R_RISCV_PCREL_LO12_S);
    for low in listed.iter_mut().filter(is_low) {
        let label = inputs.definition(file, low.symbol);
        let (offset, addend) =
            if label.kind == elf::STT_SECTION { (low.addend as u64, 0) } else { (label.value, low.addend) };
        if let Some((high, kinds)) = former_highs.get(&offset) {
            let kind = kinds[usize::from(low.kind == elf::R_RISCV_PCREL_LO12_S)];
            *low =
                Relocation { offset: low.offset, kind, symbol: high.symbol, addend: high.addend.wrapping_add(addend) };
        }
    }
    listed
}
