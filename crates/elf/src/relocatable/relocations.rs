//! Rewrites the inputs' relocations for the object's sections and symbols.

use object::elf::{self, RelocationType};
use tsugi_layout::SectionId;

use super::place::Arrangement;
use super::symbols::Symbols;
use crate::format::{Applied, Problem, Relocation, either_sign};
use crate::image::{Image, is_offset};
use crate::inputs::{Place, Role};
use crate::target::Target;

/// Whether any offset can be added to the relocation's addend. Arm's instructions have room only for small ones.
pub fn can_take_offset(target: Target, kind: RelocationType) -> bool {
    target.has_explicit_addends() || target.data_size(kind) != 0
}

pub struct Rewriter<'r> {
    pub image: &'r Image<'r>,
    pub arrangement: &'r Arrangement,
    pub symbols: &'r Symbols,
}

impl Rewriter<'_> {
    /// `out` is the copy of the section's bytes.
    pub fn rewrite(&self, section: SectionId, relocation: Relocation, out: &mut [u8]) -> Applied<Relocation> {
        let (inputs, layout, target) = (self.image.inputs, self.image.layout, self.image.inputs.target);
        let (file, at) = (inputs.sections[section].file, relocation.offset as usize);
        if at > out.len() {
            return Err(Problem::OutsideSection);
        }
        let moved = Relocation { offset: relocation.offset + layout.state.positions[section].offset, ..relocation };
        if relocation.symbol == 0 {
            return Ok(moved);
        }
        if relocation.symbol >= inputs.files[file].object.symbol_count() {
            return Err(Problem::Other("its symbol does not exist"));
        }
        let (definition, size) = (inputs.definition(file, relocation.symbol), target.data_size(relocation.kind));
        let own = self.symbols.index(self.image, file, relocation.symbol);
        match (definition.place, own) {
            (Place::Section(home), _)
                if definition.kind == elf::STT_SECTION
                    && let Some(symbol) = self.arrangement.index_of(home, layout) =>
            {
                let start = layout.state.positions[home].offset.wrapping_add(definition.value);
                match own {
                    _ if target.has_explicit_addends() => {
                        Ok(Relocation { symbol, addend: relocation.addend.wrapping_add_unsigned(start), ..moved })
                    }
                    Some(_) if size == 0 && inputs.bodies[home].role == Role::Mergeable => {
                        Err(Problem::Other("-r cannot move its target within a mergeable section"))
                    }
                    Some(symbol) if size == 0 => Ok(Relocation { symbol, ..moved }),
                    _ => {
                        let addend = inputs.addend(section, &relocation)?.wrapping_add_unsigned(start);
                        let addend = if matches!(size, 1..4) { either_sign(addend, 8 * size as u32)? } else { addend };
                        target.order.store(out, at, addend as u64, size).map(|()| Relocation { symbol, ..moved })
                    }
                }
            }
            (_, Some(symbol)) => Ok(Relocation { symbol, ..moved }),
            _ => {
                let tombstone = self.image.tombstones.in_section(section)?.address;
                target.order.store(out, at, tombstone, size)?;
                let (object, (narrow, wide)) = (&inputs.files[file].object, target.cpu.relocations.address_types);
                let is_dead_address = inputs.sections[section].is_debug()
                    && (relocation.kind == narrow || Some(relocation.kind) == wide)
                    && !is_offset(object, &object.symbol(relocation.symbol));
                Ok(if is_dead_address {
                    Relocation { symbol: 0, addend: tombstone as i64, ..moved }
                } else {
                    Relocation { kind: RelocationType(0), symbol: 0, addend: 0, ..moved }
                })
            }
        }
    }
}
