//! Describes the live sections of code to `tsugi_machine_code`, and turns its edits into replacements.

use hashbrown::HashMap;
use object::elf;
use rayon::prelude::*;
use tsugi_base::Id;
use tsugi_layout::{FileId, SectionId};
use tsugi_machine_code::mapping::Mapping;
use tsugi_machine_code::{
    CaseHelper, Edited, FunctionSymbol, MovedRelocation, Origin, Pointer, RelocationKind, Section,
};

use super::replacement::{NewRelocation, Referent, Replacement};
use crate::cpu::CodeFacts;
use crate::format::Relocation;
use crate::inputs::{Inputs, Place};
use crate::select::Draft;
use crate::target::Operation;

pub struct CodeSection {
    pub id: SectionId,
    pub facts: CodeFacts,
    pub section: Section<'static>,
    /// In the order of `section.relocations`, with explicit addends.
    pub relocations: Vec<Relocation>,
}

/// How other sections lead into one.
#[derive(Default)]
struct WaysIn {
    entries: Vec<u64>,
    pointers: Vec<Pointer>,
}

/// In the order of their ids. Empty for a CPU whose code cannot be rewritten.
pub fn describe(draft: &Draft) -> Vec<CodeSection> {
    let ways_in = ways_in(draft);
    let files = (0..draft.inputs.files.len()).into_par_iter().map(FileId::new);
    files.flat_map_iter(|file| describe_file(draft, file, &ways_in)).collect()
}

/// Among what [`describe`] gives.
pub fn find(all: &[CodeSection], id: SectionId) -> Option<&CodeSection> {
    all.binary_search_by_key(&id, |code| code.id).ok().map(|position| &all[position])
}

fn place(section: SectionId, offset: u64) -> tsugi_machine_code::Place {
    tsugi_machine_code::Place { section: section.index() as u32, offset }
}

/// The byte that a relocation leads to.
fn target_of(inputs: &Inputs, file: FileId, relocation: &Relocation) -> Option<(SectionId, u64)> {
    let definition = inputs.definition(file, relocation.symbol);
    let Place::Section(section) = definition.place else { return None };
    let offset = definition
        .value
        .wrapping_add_signed(relocation.addend.wrapping_add((inputs.target.cpu.relocations.lead)(relocation.kind)));
    let is_thumb = inputs.target.cpu.has_thumb_bit && inputs.sections[section].has(elf::SHF_EXECINSTR);
    Some((section, offset & !u64::from(is_thumb)))
}

fn ways_in(Draft { inputs, live, .. }: &Draft) -> HashMap<SectionId, WaysIn> {
    let is_user = |&id: &SectionId| {
        live[id] && inputs.sections[id].has(elf::SHF_ALLOC) && !tsugi_dwarf::reads(inputs.sections[id].name)
    };
    let from_section = |id: SectionId| {
        let targets = inputs.relocations_with_addends(id).into_iter().filter_map(move |relocation| {
            Some((relocation, target_of(inputs, inputs.sections[id].file, &relocation)?))
        });
        targets
            .filter(move |&(_, (to, _))| to != id && inputs.sections[to].has(elf::SHF_EXECINSTR))
            .map(move |(relocation, target)| (id, relocation, target))
    };
    let users = (0..live.len()).into_par_iter().map(SectionId::new).filter(is_user);
    let mut all = HashMap::<SectionId, WaysIn>::new();
    for (from, relocation, (section, to)) in users.flat_map_iter(from_section).collect::<Vec<_>>() {
        let ways = all.entry(section).or_default();
        match (inputs.target.cpu.relocations.data_field)(relocation.kind).map(|field| field.operation) {
            None => ways.entries.push(to),
            Some(Operation::Subtract) => {}
            Some(_) => ways.pointers.push(Pointer { from: place(from, relocation.offset), to }),
        }
    }
    all
}

fn describe_file(draft: &Draft, file: FileId, ways_in: &HashMap<SectionId, WaysIn>) -> Vec<CodeSection> {
    let (Draft { inputs, live, frames, cpu, .. }, object) = (draft, &draft.inputs.files[file].object);
    let Some(facts) = cpu.machine_code(object) else { return Vec::new() };
    let is_code =
        |&id: &SectionId| live[id] && inputs.sections[id].has(elf::SHF_EXECINSTR) && !inputs.bodies[id].data.is_empty();
    let describe = |id: SectionId| {
        let mut section = Section::new(facts.set, inputs.bodies[id].data, 1 << inputs.sections[id].alignment_log2);
        let relocations = inputs.relocations_with_addends(id);
        section.has_thumb2 = facts.has_thumb2;
        section.relocations = relocations.iter().map(|relocation| neutral(inputs, id, relocation, &facts)).collect();
        if let Some(WaysIn { entries, pointers }) = ways_in.get(&id) {
            (section.entries, section.pointers) = (entries.clone(), pointers.clone());
        }
        CodeSection { id, facts, section, relocations }
    };
    let mut all: Vec<CodeSection> = inputs.tables[file].sections().filter(is_code).map(describe).collect();
    let position = |all: &[CodeSection], id: SectionId| all.binary_search_by_key(&id, |code| code.id).ok();

    for index in 1..object.symbol_count() {
        let (symbol, definition) = (object.symbol(index), inputs.definition_in(file, &object.symbol(index)));
        let Place::Section(home) = definition.place else { continue };
        let Some(section) = position(&all, home).map(|position| &mut all[position].section) else { continue };
        match Mapping::parse(object.symbol_name(&symbol)) {
            Some(mapping) => section.mappings.push((definition.value, mapping)),
            None if symbol.kind == elf::STT_FUNC => {
                section.functions.push(FunctionSymbol { offset: definition.value, size: symbol.size })
            }
            None => section.entries.extend((index >= object.first_global).then_some(definition.value)),
        }
    }
    all.iter_mut().for_each(|code| code.section.mappings.sort_by_key(|&(offset, _)| offset));

    // An unwind entry that refers to anything but its own code has a personality routine or an exception table.
    let indexes = inputs.tables[file].unusual.iter().filter_map(|&id| Some((inputs.described_by(id)?, id)));
    let of_indexes = indexes.flat_map(|(code, id)| {
        inputs
            .relocations(id)
            .iter()
            .filter(|relocation| relocation.kind.0 != 0)
            .map(move |relocation| (code, relocation.symbol))
    });
    for (code, symbol) in frames.references_in(file).chain(of_indexes) {
        if let Some(position) = position(&all, code) {
            all[position].section.has_landing_pads |=
                symbol != 0 && inputs.definition(file, symbol).place != Place::Section(code);
        }
    }
    all
}

fn neutral(
    inputs: &Inputs,
    id: SectionId,
    relocation: &Relocation,
    facts: &CodeFacts,
) -> tsugi_machine_code::Relocation {
    use tsugi_machine_code::Target::{self as Named, At, Here, Other};
    let (file, kind) = (inputs.sections[id].file, (facts.kind_of)(relocation));
    let name = || inputs.files[file].object.name_of(relocation.symbol);
    let target = match target_of(inputs, file, relocation) {
        _ if kind == RelocationKind::Relative
            && let Some(helper) = CaseHelper::named(name()) =>
        {
            Named::CaseHelper(helper)
        }
        Some((section, offset)) if section == id => Here(offset),
        Some((section, offset)) => At(place(section, offset)),
        None => Other,
    };
    tsugi_machine_code::Relocation { offset: relocation.offset, kind, target }
}

impl CodeSection {
    /// For edits that bring no relocations of their own.
    pub fn replacement(&self, Edited { bytes, relocations, map }: Edited) -> Replacement {
        let relocation = |MovedRelocation { offset, origin }| {
            let (old, kind) = match origin {
                Origin::Old(index) => (self.relocations[index], self.relocations[index].kind),
                Origin::Widened(index, form) => (self.relocations[index], (self.facts.type_of)(form)),
                Origin::Tagged(_) => unreachable!("no edit has a tag"),
            };
            NewRelocation {
                offset,
                kind,
                referent: Referent::Symbol { index: old.symbol, addend: old.addend, adjustment: 0 },
            }
        };
        let relocations = relocations.into_iter().map(relocation).collect();
        Replacement { bytes: Some(bytes), relocations, map, ..Replacement::of(self.id) }
    }
}
