//! `--icf`: identical read-only sections share one copy.
//!
//! Two sections are identical if their bytes and relocations are, and those refer to identical sections in turn.
//! Sections are first classed by the former alone, and classes are then split until all agree on the latter.

mod significance;

use bstr::ByteSlice;
use hashbrown::HashMap;
use object::elf;
use rayon::prelude::*;
use tsugi_base::{Id, IdVec, diagnostics, equivalence};
use tsugi_layout::{FileId, Matcher, SectionId};

use super::draft::Draft;
use super::frames::Frames;
use crate::inputs::{FileTable, Inputs, Live, Place, Role, SymbolId, SymbolKey};
use crate::options::{Folding, Options};

/// A flag for each section.
type Flags = IdVec<SectionId, bool>;
/// The sections that describe each section of code, such as its entry in `.ARM.exidx`.
type Companions = HashMap<SectionId, Vec<SectionId>>;

pub fn fold(Draft { inputs, layout, live, frames, kept, .. }: &mut Draft, matcher: &Matcher, options: &Options) {
    if options.sections.folding == Folding::Nothing {
        return;
    }
    let mut companions = Companions::new();
    for (code, id) in inputs.describers().filter_map(|id| Some((inputs.described_by(id)?, id))) {
        companions.entry(code).or_default().push(id);
    }
    let is_pinned = pinned(inputs, live, frames, kept, &companions, options);
    let may_fold = |&id: &SectionId| {
        let (section, found) = (&inputs.sections[id], inputs.matches[id]);
        // A section that is kept or has bounds is an entry of a table; the pieces of `.init` form one function.
        let is_entry = found.is_kept || !section.name.starts_with(b".") || matches!(section.name, b".init" | b".fini");
        (live[id] && !is_pinned[id] && !is_entry && !matcher.discards(found, &layout.program))
            && (section.kind == elf::SHT_PROGBITS && section.size != 0 && inputs.bodies[id].role == Role::Plain)
            && section.has(elf::SHF_ALLOC)
            && !(section.has(elf::SHF_WRITE) || section.has(elf::SHF_LINK_ORDER) || section.has(elf::SHF_GNU_RETAIN))
    };
    let candidates: Vec<SectionId> = inputs.sections.ids().filter(may_fold).collect();
    let mut numbers = IdVec::filled(None, inputs.sections.len());
    (0..).zip(&candidates).for_each(|(number, &id)| numbers[id] = Some(number));
    let has_frames = |table: &FileTable| table.sections().any(|id| inputs.bodies[id].role == Role::EhFrame);
    let has_frames = inputs.tables.par_iter().map(has_frames).collect::<Vec<_>>().into();
    let shaper = Shaper { inputs, matcher, numbers, companions: &companions, has_frames };
    let (shapes, targets): (Vec<_>, Vec<_>) = candidates.par_iter().map(|&id| shaper.shape(id)).unzip();
    let folds = candidates.iter().zip(equivalence::leaders(&shapes, &targets));
    let folds: Vec<_> =
        folds.map(|(&id, leader)| (id, candidates[leader])).filter(|(id, leader)| id != leader).collect();
    if options.sections.prints_folds {
        print_folds(inputs, &folds);
    }
    redirect(inputs, live, &folds, &companions);
}

/// The sections that must keep a copy of their own.
fn pinned(
    inputs: &Inputs,
    live: &Live,
    frames: &Frames,
    kept: &[SymbolId],
    companions: &Companions,
    options: &Options,
) -> Flags {
    let mut is_pinned = significance::addresses_in_use(inputs, live, kept);
    if options.sections.folding == Folding::All {
        inputs.sections.ids().for_each(|id| is_pinned[id] &= !inputs.sections[id].has(elf::SHF_EXECINSTR));
    }
    for id in options.sections.kept_unique.iter().filter_map(|name| inputs.symbols.find(name)) {
        if let Place::Section(section) = inputs.definitions[id].place {
            is_pinned[section] = true;
        }
    }
    // Equal code may catch different exceptions.
    for file in inputs.files.ids() {
        for (code, symbol) in frames.references_in(file) {
            is_pinned[code] |= symbol != 0 && inputs.definition(file, symbol).place != Place::Section(code);
        }
    }
    for &id in &frames.unreadable {
        for relocation in inputs.relocations(id).iter() {
            if let Place::Section(code) = inputs.definition(inputs.sections[id].file, relocation.symbol).place {
                is_pinned[code] = true;
            }
        }
    }
    for (&code, list) in companions {
        let leads_elsewhere = |&id: &SectionId| {
            let mut relocations = inputs.relocations(id).iter().filter(|relocation| relocation.kind.0 != 0);
            let file = inputs.sections[id].file;
            relocations.any(|relocation| inputs.definition(file, relocation.symbol).place != Place::Section(code))
        };
        is_pinned[code] |= list.iter().any(leads_elsewhere);
    }
    is_pinned
}

struct Shaper<'s> {
    inputs: &'s Inputs,
    matcher: &'s Matcher,
    /// Each candidate's position among them.
    numbers: IdVec<SectionId, Option<u32>>,
    companions: &'s Companions,
    has_frames: IdVec<FileId, bool>,
}

impl Shaper<'_> {
    /// A hash of everything about a section but the candidates that it refers to, and those.
    fn shape(&self, id: SectionId) -> ([u8; 32], Vec<u32>) {
        let (inputs, section) = (self.inputs, &self.inputs.sections[id]);
        // A script may put sections in different memories, so only those of one rule are alike.
        let rule = self.matcher.rule_of(inputs.matches[id]);
        let mut words = vec![
            rule.map_or(u64::MAX, |rule| rule.index() as u64),
            u64::from(section.flags) & !elf::SHF_GROUP.0,
            section.alignment_log2.into(),
            self.has_frames[section.file].into(),
        ];
        let mut targets = Vec::new();
        for relocation in inputs.relocations(id).iter() {
            let key = inputs.key(section.file, relocation.symbol);
            let (definition, value) = (inputs.definition_of(key), inputs.prospect(key));
            let is_by_name = value.is_dynamic || value.is_scripted || value.kind == elf::STT_GNU_IFUNC;
            let target = match (definition.place, key) {
                (Place::Section(home), _) if !is_by_name => {
                    targets.extend(self.numbers[home]);
                    let home = if self.numbers[home].is_some() { u64::MAX } else { home.index() as u64 };
                    [0, home, value.pointer() << 4 | u64::from(value.kind.0)]
                }
                (Place::Absolute, _) if !is_by_name => [1, value.pointer(), 0],
                (_, SymbolKey::Global(symbol)) => [2, symbol.index() as u64, 0],
                (_, SymbolKey::Local(file, index)) => [3, file.index() as u64, index.into()],
            };
            words.extend([relocation.offset, relocation.kind.0.into(), relocation.addend as u64].iter().chain(&target));
        }
        let words: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).collect();
        let name = if rule.is_none() { section.name } else { b"" };
        let descriptions = self.companions.get(&id).into_iter().flatten().map(|&other| inputs.bodies[other].data);
        let mut hasher = blake3::Hasher::new();
        for part in [&words, name, inputs.bodies[id].data].into_iter().chain(descriptions) {
            hasher.update(&part.len().to_le_bytes()).update(part);
        }
        (hasher.finalize().into(), targets)
    }
}

fn print_folds(inputs: &Inputs, folds: &[(SectionId, SectionId)]) {
    let mut text = String::new();
    for &(id, leader) in folds {
        let [own, leader] = [id, leader]
            .map(|id| &inputs.sections[id])
            .map(|section| format!("'{}' in file '{}'", section.name.as_bstr(), inputs.origins[section.file]));
        tsugi_base::add_line!(text, "tsugi: folding section {own} into {leader}");
    }
    diagnostics::print(&text);
}

/// Every symbol of a folded section moves to its leader.
fn redirect(inputs: &mut Inputs, live: &mut Live, folds: &[(SectionId, SectionId)], companions: &Companions) {
    let mut homes: IdVec<SectionId, SectionId> = inputs.sections.ids().collect();
    for &(id, leader) in folds {
        homes[id] = leader;
        inputs.tables[inputs.sections[id].file].redirect(inputs.bodies[id].index, leader);
        for &gone in companions.get(&id).into_iter().flatten().chain([&id]) {
            (live[gone], inputs.sections[gone].size) = (false, 0);
        }
    }
    inputs.definitions.par_iter_mut().for_each(|definition| {
        if let Place::Section(section) = &mut definition.place {
            *section = homes[*section];
        }
    });
}
