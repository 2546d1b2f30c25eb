//! `-r`: keeps the alignment of sections that are joined behind relaxable code.
//!
//! A section's alignment holds only for its start. Once it is in the middle of another, whatever the final link deletes
//! before it moves it. So it gets what the assembler gives `.balign`: the most padding that could be needed, under an
//! `R_RISCV_ALIGN` that lets the final link trim it.

use hashbrown::HashMap;
use object::elf;
use tsugi_base::{Id, Result, bail, units};
use tsugi_layout::{InputSection, Layout, OutputId, SectionId};

use super::relocate::fill_with_nops;
use crate::format::Relocation;
use crate::inputs::{Body, Inputs};

const MAX_ALIGNMENT: u64 = 16 << 20;

/// `step` is the size of the smallest instruction: all deletions are multiples of it.
pub fn keep_alignments(inputs: &mut Inputs, layout: &mut Layout, step: u64) -> Result<()> {
    let mut paddings = Vec::new();
    for output in layout.program.ordered_outputs() {
        pad_output(inputs, layout, output, step, &mut paddings)?;
    }
    // Each is placed behind its section, where it shares that one's rule, and then changes places with it.
    layout.insert_after(&paddings);
    let padding_of: HashMap<SectionId, SectionId> = paddings.into_iter().collect();
    for members in layout.members.iter_mut() {
        for index in 1..members.len() {
            if padding_of.get(&members[index - 1]) == Some(&members[index]) {
                members.swap(index - 1, index);
            }
        }
    }
    Ok(())
}

/// Adds a pair of a section and its padding to `paddings` for each section that needs some.
fn pad_output(
    inputs: &mut Inputs,
    layout: &Layout,
    output: OutputId,
    step: u64,
    paddings: &mut Vec<(SectionId, SectionId)>,
) -> Result<()> {
    let may_shrink = |&id: &SectionId| {
        inputs.relocations(id).iter().any(|own| matches!(own.kind, elf::R_RISCV_RELAX | elf::R_RISCV_ALIGN))
    };
    let members: Vec<SectionId> = layout.inputs_of(output).collect();
    let Some(first_to_shrink) = members.iter().position(may_shrink) else { return Ok(()) };
    for &id in &members[first_to_shrink + 1..] {
        let section = inputs.sections[id];
        let alignment = 1 << section.alignment_log2;
        let aligns_start = |own: Relocation| {
            own.kind == elf::R_RISCV_ALIGN && own.offset == 0 && own.addend as u64 >= alignment - step
        };
        if alignment <= step || inputs.relocations(id).iter().any(aligns_start) {
            continue;
        }
        if alignment > MAX_ALIGNMENT {
            let (place, limit) = (inputs.describe(id, 0), units::size(MAX_ALIGNMENT));
            bail!("{place}: -r cannot keep an alignment of {alignment:#x} behind relaxable code; the limit is {limit}");
        }
        let alignment_log2 = step.trailing_zeros() as u8;
        let empty = InputSection { size: 0, alignment_log2, is_synthetic: true, file: Id::new(0), ..section };
        let padding = inputs.add_section(empty, Body::default(), None);
        let mut nops = vec![0; (alignment - step) as usize];
        fill_with_nops(&mut nops);
        inputs.append(
            padding,
            &nops,
            Relocation { offset: 0, kind: elf::R_RISCV_ALIGN, symbol: 0, addend: nops.len() as i64 },
        );
        paddings.push((id, padding));
        // It must follow its padding without a gap. The first section passes its alignment on to the joined one.
        inputs.sections[id].alignment_log2 = alignment_log2;
        let first = &mut inputs.sections[members[0]];
        first.alignment_log2 = first.alignment_log2.max(section.alignment_log2);
    }
    Ok(())
}
