//! Moves everything that points into a replaced section: symbols, their sizes, and the addends of relocations.

use hashbrown::HashMap;
use object::elf;
use rayon::prelude::*;
use tsugi_base::Id;
use tsugi_layout::{FileId, SectionId};

use tsugi_machine_code::mapping::Mapping;

use super::replacement::{NewRelocation, Referent, Refusal, Replacement, Replacements};
use crate::format::{Addends, Encoder, Relocation, Symbol, SymbolPlace, Variant};
use crate::inputs::{Definition, Inputs, Place};
use crate::target::Use;

/// `function - (label + 4)` in Arm's position-independent code has the label's distance in its addend, which therefore
/// names no byte. Against a section's symbol, that cannot be told apart from the offset of the target.
pub fn has_folded_distance(inputs: &Inputs, section: SectionId, relocation: &Relocation) -> bool {
    let used = (inputs.target.cpu.relocations.use_of)(relocation.kind, inputs.target.is_64);
    used == Use::Relative && !inputs.target.has_explicit_addends() && inputs.sections[section].has(elf::SHF_EXECINSTR)
}

/// The replaced sections into which some relocation leads without saying where.
pub fn ambiguous_targets(inputs: &Inputs, replacements: &Replacements) -> Vec<Refusal> {
    let in_section = |id: SectionId| {
        inputs.relocations(id).iter().filter(move |relocation| has_folded_distance(inputs, id, relocation)).filter_map(
            move |relocation| {
                let Definition { place: Place::Section(section), kind: elf::STT_SECTION, .. } =
                    inputs.definition(inputs.sections[id].file, relocation.symbol)
                else {
                    return None;
                };
                let reason =
                    || format!("{} refers to it by a distance from elsewhere", inputs.describe(id, relocation.offset));
                replacements.contains_key(&section).then(|| Refusal { section, reason: reason() })
            },
        )
    };
    let code = (0..inputs.sections.len())
        .into_par_iter()
        .map(SectionId::new)
        .filter(|&id| inputs.sections[id].has(elf::SHF_EXECINSTR));
    code.flat_map_iter(in_section).collect()
}

/// One file as it is to be.
struct FileEdit<'e> {
    inputs: &'e Inputs,
    replacements: &'e Replacements,
    file: FileId,
    symbols: Vec<Symbol>,
    /// The sections that labels lie in. They get section indexes behind the file's own.
    label_sections: HashMap<SectionId, u32>,
}

struct NewTables {
    symbols: Vec<Symbol>,
    label_sections: HashMap<SectionId, u32>,
    relocations: Vec<(SectionId, Vec<u8>)>,
}

pub fn apply(inputs: &mut Inputs, replacements: Replacements) {
    let edit = |file: usize| {
        FileEdit {
            inputs,
            replacements: &replacements,
            file: FileId::new(file),
            symbols: Vec::new(),
            label_sections: HashMap::new(),
        }
        .finish()
    };
    let edited: Vec<NewTables> = (0..inputs.files.len()).into_par_iter().map(edit).collect();
    for (file, NewTables { symbols, label_sections, relocations }) in inputs.files.ids().zip(edited) {
        inputs.files[file].object.replace_symbols(symbols);
        let ids = &mut inputs.tables[file].ids;
        ids.resize(ids.len() + label_sections.len(), None);
        label_sections.into_iter().for_each(|(section, index)| ids[index as usize] = Some(section));
        for (id, table) in relocations {
            (inputs.bodies[id].relocations, inputs.bodies[id].has_addends) = (table.leak(), true);
        }
    }
    inputs.definitions.par_iter_mut().for_each(|definition| definition.value = moved(definition, &replacements));
    for (id, bytes) in replacements.into_iter().filter_map(|(id, replacement)| Some((id, replacement.bytes?))) {
        (inputs.sections[id].size, inputs.bodies[id].data) = (bytes.len() as u64, bytes.leak());
    }
}

fn replacement_of<'r>(definition: &Definition, replacements: &'r Replacements) -> Option<&'r Replacement> {
    if let Place::Section(section) = definition.place { replacements.get(&section) } else { None }
}

/// A section's own symbol stays at its start.
fn moved(definition: &Definition, replacements: &Replacements) -> u64 {
    let replacement = replacement_of(definition, replacements).filter(|_| definition.kind != elf::STT_SECTION);
    replacement.map_or(definition.value, |replacement| replacement.map.start(definition.value))
}

impl FileEdit<'_> {
    fn finish(mut self) -> NewTables {
        let (object, table) = (&self.inputs.files[self.file].object, &self.inputs.tables[self.file]);
        // The labels of an earlier rewriting lie behind the object's own symbols.
        let indexes = (0..).take_while(|&index| object.has_symbol(index));
        self.symbols = indexes.map(|index| self.move_symbol(object.symbol(index))).collect();
        let sections = table.sections().chain(table.added.iter().map(|added| added.1));
        let relocations = sections.filter_map(|id| Some((id, self.relocations_of(id)?))).collect();
        NewTables { symbols: self.symbols, label_sections: self.label_sections, relocations }
    }

    fn move_symbol(&self, symbol: Symbol) -> Symbol {
        let definition = self.inputs.definition_in(self.file, &symbol);
        let Some(replacement) = replacement_of(&definition, self.replacements) else { return symbol };
        // A mapping symbol of a pool that is gone would be taken for one of the next section's.
        let length = |bytes: &Vec<u8>| bytes.len() as u64;
        if Some(replacement.map.start(definition.value)) == replacement.bytes.as_ref().map(length)
            && Mapping::parse(self.inputs.files[self.file].object.symbol_name(&symbol)).is_some()
        {
            return Symbol::default();
        }
        let extent = replacement.map.range(definition.value..definition.value.saturating_add(symbol.size));
        Symbol {
            value: moved(&definition, self.replacements) | u64::from(definition.is_thumb),
            size: extent.end - extent.start,
            ..symbol
        }
    }

    /// A section's new table of relocations, unless the old one is still right. It has explicit addends on every CPU,
    /// so that bytes need not be copied for the sake of an addend.
    fn relocations_of(&mut self, id: SectionId) -> Option<Vec<u8>> {
        let relocations: Vec<Relocation> = match self.replacements.get(&id) {
            Some(replacement) => replacement.relocations.iter().map(|new| self.resolve(id, new)).collect(),
            None => {
                let old = self.inputs.relocations_with_addends(id);
                let new: Vec<_> = old.iter().map(|relocation| self.follow(id, *relocation)).collect();
                old.iter().zip(&new).any(|(old, new)| old.addend != new.addend).then_some(new)?
            }
        };
        let variant = Variant { addends: Addends::Explicit, ..self.inputs.target.variant };
        let mut table = vec![0; relocations.len() * variant.relocation_size() as usize];
        let mut encoder = Encoder::new(&mut table, variant.as_loaded());
        relocations.iter().for_each(|relocation| encoder.relocation(relocation));
        Some(table)
    }

    fn resolve(&mut self, id: SectionId, &NewRelocation { offset, kind, referent }: &NewRelocation) -> Relocation {
        match referent {
            Referent::Symbol { index, addend, adjustment } => {
                let relocation = self.follow(id, Relocation { offset, kind, symbol: index, addend });
                Relocation { addend: relocation.addend + adjustment, ..relocation }
            }
            Referent::Label { section, offset: label, is_thumb_function, addend } => {
                let next = self.inputs.tables[self.file].ids.len() + self.label_sections.len();
                let place = SymbolPlace::Section(*self.label_sections.entry(section).or_insert(next as u32));
                let symbol_kind = if is_thumb_function { elf::STT_FUNC } else { elf::STT_NOTYPE };
                self.symbols.push(Symbol {
                    place,
                    value: label | u64::from(is_thumb_function),
                    kind: symbol_kind,
                    ..Symbol::default()
                });
                Relocation { offset, kind, symbol: self.symbols.len() as u32 - 1, addend }
            }
        }
    }

    /// Gives a relocation the addend with which it still leads to the same byte.
    fn follow(&self, id: SectionId, relocation: Relocation) -> Relocation {
        let (definition, facts) =
            (self.inputs.definition(self.file, relocation.symbol), &self.inputs.target.cpu.relocations);
        let Some(Replacement { section, map, .. }) = replacement_of(&definition, self.replacements) else {
            return relocation;
        };
        let lead = (facts.lead)(relocation.kind);
        let target = definition.value.wrapping_add_signed(relocation.addend.wrapping_add(lead));
        let is_for_slot = matches!((facts.use_of)(relocation.kind, self.inputs.target.is_64), Use::Slot(_));
        if is_for_slot
            || has_folded_distance(self.inputs, id, &relocation)
            || target > self.inputs.sections[*section].size
        {
            return relocation;
        }
        // A table of Thumb labels has the low bit in its addends.
        let low_bit = target
            & u64::from(self.inputs.target.cpu.has_thumb_bit && self.inputs.sections[*section].has(elf::SHF_EXECINSTR));
        Relocation {
            addend: (map.start(target - low_bit) + low_bit).wrapping_sub(moved(&definition, self.replacements)) as i64
                - lead,
            ..relocation
        }
    }
}
