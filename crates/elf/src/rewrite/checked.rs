//! Has `tsugi_equivalence` hold rewritten code against the original.
//!
//! The new bytes and relocations are read back from the inputs, as later phases will see them. So the check covers
//! what moved the symbols and addends too.

use hashbrown::HashMap;
use object::elf;
use rayon::prelude::*;
use tsugi_base::Id;
use tsugi_base::offset_map::OffsetMap;
use tsugi_equivalence::{Code, Fault, Mismatch, Original, Rewriting, Section, Target};
use tsugi_layout::SectionId;
use tsugi_machine_code::{CaseHelper, RelocationKind};

use super::machine_code::CodeSection;

use super::retarget::has_folded_distance;
use crate::format::Relocation;
use crate::inputs::{Inputs, Place, SymbolKey};
use crate::select::Draft;
use crate::target::Use;

type KindOf = fn(&Relocation) -> RelocationKind;

/// By the index of each replaced section's id.
pub type Moves = HashMap<u32, OffsetMap>;

/// The program before its code is replaced.
pub struct Snapshot {
    sections: Vec<Section<'static>>,
    kind_of: KindOf,
}

impl Snapshot {
    /// `code` is all the code.
    pub fn take(draft: &Draft, code: &[CodeSection]) -> Self {
        let kind_of = code.first().map_or((|_| RelocationKind::Data) as KindOf, |first| first.facts.kind_of);
        let mut sections = read(draft, kind_of);
        for CodeSection { id, section, .. } in code {
            sections[id.index()].code = Some(Code {
                set: section.set,
                mappings: section.mappings.clone(),
                functions: section.functions.iter().map(|function| function.offset).collect(),
                labels: section.entries.clone(),
                has_exception_table: section.has_landing_pads,
            });
        }
        Self { sections, kind_of }
    }

    pub fn decode(&self) -> Original<'_> {
        Original::read(&self.sections)
    }

    /// A mismatch is an internal error.
    pub fn compare(&self, decoded: Original<'_>, draft: &Draft, moves: Moves) {
        let rewriting = Rewriting { old: self.sections.clone(), new: read(draft, self.kind_of), moves };
        if let Err(mismatch) = decoded.check(&rewriting) {
            panic!("{}", describe(&draft.inputs, &mismatch));
        }
    }
}

fn describe(inputs: &Inputs, Mismatch { at, fault }: &Mismatch) -> String {
    let name = |place: &tsugi_equivalence::Place| inputs.describe(SectionId::new(place.section as usize), place.offset);
    let reader =
        if let Fault::Clobber { reader, .. } = fault { format!(" at {}", name(reader)) } else { String::new() };
    format!("the rewritten code of {} differs from the original: {fault}{reader}", name(at))
}

/// All that is loaded, but for unwind tables.
fn read(Draft { inputs, live, .. }: &Draft, kind_of: KindOf) -> Vec<Section<'static>> {
    let section = |id: SectionId| {
        let is_added = id.index() >= live.len();
        let section = &inputs.sections[id];
        if !(is_added || live[id]) || !section.has(elf::SHF_ALLOC) || tsugi_dwarf::reads(section.name) {
            return Section::default();
        }
        let neutral = |relocation: Relocation| {
            let kind = kind_of(&relocation);
            let may_call_helper = kind == RelocationKind::Relative && inputs.target.cpu.has_thumb_bit;
            let name = may_call_helper.then(|| inputs.files[section.file].object.name_of(relocation.symbol));
            let (target, case_helper) = (target_of(inputs, id, &relocation), name.and_then(CaseHelper::named));
            tsugi_equivalence::Relocation {
                offset: relocation.offset,
                number: relocation.kind.0,
                kind,
                target,
                case_helper,
            }
        };
        let mut relocations: Vec<_> = inputs.relocations_with_addends(id).into_iter().map(neutral).collect();
        relocations.sort_by_key(|relocation| relocation.offset);
        Section { bytes: inputs.bodies[id].data, relocations, code: None }
    };
    (0..inputs.sections.len()).into_par_iter().map(SectionId::new).map(section).collect()
}

fn target_of(inputs: &Inputs, id: SectionId, relocation: &Relocation) -> Target {
    let (file, cpu) = (inputs.sections[id].file, inputs.target.cpu);
    let definition = inputs.definition(file, relocation.symbol);
    let addend = relocation.addend.wrapping_add((cpu.relocations.lead)(relocation.kind));
    let Place::Section(home) = definition.place else {
        let number = match inputs.key(file, relocation.symbol) {
            SymbolKey::Global(symbol) => symbol.index() as u64,
            SymbolKey::Local(file, index) => (file.index() as u64 + 1) << 32 | u64::from(index),
        };
        return Target::Symbol { number, addend };
    };
    let sum = definition.value.wrapping_add_signed(addend);
    let is_for_slot = matches!((cpu.relocations.use_of)(relocation.kind, inputs.target.is_64), Use::Slot(_));
    let names_byte = sum <= inputs.sections[home].size && !is_for_slot && !has_folded_distance(inputs, id, relocation);
    let low_bit = sum & u64::from(cpu.has_thumb_bit && inputs.sections[home].has(elf::SHF_EXECINSTR));
    let (offset, beyond) = if names_byte { (sum - low_bit, low_bit as i64) } else { (definition.value, addend) };
    let place = tsugi_equivalence::Place { section: home.index() as u32, offset };
    Target::At { place, beyond: beyond | i64::from(names_byte && definition.is_thumb) }
}
