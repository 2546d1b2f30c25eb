//! `--emit-relocs`: the inputs' relocations, rewritten for the output's addresses and symbol table.

use hashbrown::HashMap;
use object::elf::{self, RelocationType};
use tsugi_layout::{OutputId, SectionId};

use super::Writer;
use crate::format::Relocation;
use crate::image::SectionIndexes;
use crate::inputs::{Place, Role, SymbolKey};

pub fn of_output(
    writer: &Writer<'_>,
    id: OutputId,
    sections: &SectionIndexes,
    symbols: &HashMap<SymbolKey, u32>,
) -> Vec<Relocation> {
    let of_input = |section: SectionId| {
        let relocations = writer.cpu.as_applied(writer, section).into_iter();
        relocations.filter_map(move |relocation| rewrite(writer, section, relocation, sections, symbols))
    };
    writer.layout.inputs_of(id).flat_map(of_input).collect()
}

fn rewrite(
    writer: &Writer<'_>,
    section: SectionId,
    relocation: Relocation,
    sections: &SectionIndexes,
    symbols: &HashMap<SymbolKey, u32>,
) -> Option<Relocation> {
    let (inputs, state) = (writer.inputs, &writer.layout.state);
    let is_table = inputs.bodies[section].role == Role::EhFrame || inputs.sections[section].has(elf::SHF_LINK_ORDER);
    if is_table && let Some(cuts) = writer.addresses.edits.cuts(section) {
        cuts.surviving(relocation.offset)?;
    }
    let (file, offset) = (inputs.sections[section].file, writer.addresses.of_offset(section, relocation.offset)?);
    if let Some(symbol) =
        symbols.get(&inputs.key(file, relocation.symbol)).copied().or((relocation.symbol == 0).then_some(0))
    {
        return Some(Relocation { offset, symbol, ..relocation });
    }
    // Any other symbol becomes an offset from its output section, whose symbol has the section's own index.
    let target = writer
        .addresses
        .target(file, relocation.symbol, relocation.addend)
        .address
        .wrapping_add_signed(relocation.addend);
    Some(match inputs.definition(file, relocation.symbol).place {
        Place::Section(home)
            if let Some(output) = state.positions[home].output.filter(|&output| sections[output] != 0) =>
        {
            Relocation {
                offset,
                symbol: sections[output],
                addend: target.wrapping_sub(state.outputs[output].address) as i64,
                ..relocation
            }
        }
        Place::Absolute => Relocation { offset, symbol: 0, addend: target as i64, ..relocation },
        _ => Relocation { offset, kind: RelocationType(0), symbol: 0, addend: 0 },
    })
}
