//! Carries a plan out: makes an output section of each part, and of each packed image.

use std::collections::BTreeSet;

use bstr::BString;
use tsugi_base::{Id, IdVec};
use tsugi_script::{OutputSection, Trailer};

use crate::plan::{Banked, Entry, Part, Whole};
use crate::program::Rule;
use crate::state::Presence;
use crate::{Layout, Output, OutputId, Placed, Position, RegionId, RuleId, SectionId, Statement, Step, Traits};

impl Layout {
    /// Runs once, after [`Layout::gather`].
    pub fn divide(&mut self) {
        let banks = &mut self.state.banks;
        (banks.is_used, banks.section_count) =
            (self.program.first_use_of_banks().is_some(), self.state.positions.len());
        for (id, parts) in banks.plan.clone().0 {
            self.divide_section(id, &parts);
        }
    }

    fn divide_section(&mut self, id: OutputId, parts: &[Part]) {
        let steps = std::mem::take(&mut self.program.outputs[id].steps);
        let rules = steps.iter().filter_map(|step| if let Step::Inputs(rule) = *step { Some(rule) } else { None });
        let members = rules.map(|rule| (rule, std::mem::take(&mut self.members[rule]))).collect();
        let (mut whole, mut used_rules) = (Whole { steps, members, parts: Vec::new() }, BTreeSet::new());
        for part in parts {
            let own = whole.parts.last().map_or(id, |&previous| self.add_part(id, previous));
            let (output, placed) = (&mut self.program.outputs[own], &mut self.state.outputs[own]);
            if let Some(choice) = output.spread.iter().position(|&region| region == part.region) {
                let trailer = &mut output.syntax.trailer;
                trailer.region = output.spread_names.get(choice).cloned();
            }
            (output.region, placed.region, placed.banked.start) =
                (Some(part.region), Some(part.region), Some(part.start));
            self.fill_part(own, part, &whole.steps, &mut used_rules);
            whole.parts.push(own);
        }
        self.state.banks.wholes.insert(id, whole);
    }

    fn add_part(&mut self, first: OutputId, previous: OutputId) -> OutputId {
        let mut output = Output { steps: Vec::new(), ..self.program.outputs[first].clone() };
        (output.syntax.address, output.syntax.load_address) = (None, None);
        let banked = Banked { continues: Some((first, previous)), ..Banked::default() };
        self.insert_output(previous, output, Placed { banked, ..self.state.outputs[first].clone() })
    }

    /// No expression can name it.
    fn insert_output(&mut self, after: OutputId, output: Output, placed: Placed) -> OutputId {
        let id = self.program.outputs.push(output);
        self.grow();
        self.state.outputs[id] = placed;
        let is_before = |statement: &Statement| matches!(*statement, Statement::Output(other) if other == after);
        let index = self.program.statements.iter().position(is_before).expect("each section has its statement");
        self.program.statements.insert(index + 1, Statement::Output(id));
        id
    }

    /// A rule goes to the first part that has any of it, and later parts get copies.
    fn fill_part(&mut self, id: OutputId, part: &Part, steps: &[Step], used_rules: &mut BTreeSet<RuleId>) {
        let mut last_index = None;
        for &entry in &part.entries {
            let (Entry::Step(index) | Entry::Input { step: index, .. }) = entry;
            if last_index != Some(index) {
                // A `FILL` in another part holds here too.
                let passed = &steps[last_index.map_or(0, |last| last + 1)..index];
                let fill = passed.iter().rfind(|step| matches!(step, Step::Fill(_))).cloned();
                let step = match steps[index] {
                    Step::Inputs(rule) if used_rules.insert(rule) => {
                        self.program.rules[rule].output = id;
                        Step::Inputs(rule)
                    }
                    Step::Inputs(rule) => {
                        let copy = Rule { output: id, copy_of: Some(rule), ..self.program.rules[rule].clone() };
                        Step::Inputs(self.program.rules.push(copy))
                    }
                    ref other => other.clone(),
                };
                self.program.outputs[id].steps.extend(fill.into_iter().chain([step]));
                self.grow();
                last_index = Some(index);
            }
            if let (Entry::Input { section, .. }, Some(&Step::Inputs(rule))) =
                (entry, self.program.outputs[id].steps.last())
            {
                self.members[rule].push(section);
                self.state.positions[section] = Position { offset: 0, output: Some(id), rule: Some(rule) };
            }
        }
    }

    /// Each part that is to be packed, with the size that its image is taken to have.
    pub fn parts_to_pack(&self) -> Vec<(OutputId, u64)> {
        let of_section = |(&id, sizes): (&OutputId, &Vec<u64>)| {
            self.parts_of(id).zip(sizes.iter().copied().chain(std::iter::repeat(0))).collect::<Vec<_>>()
        };
        self.state.banks.packed_sizes.iter().flat_map(of_section).collect()
    }

    /// From here on a part has no bytes in the file. The input `image` stands for them, in a section of its own.
    pub fn pack(&mut self, part: OutputId, name: BString, image: SectionId, size: u64) {
        let owner = &self.program.outputs[part];
        let (region, written) = (owner.load_region, &owner.syntax.trailer);
        let trailer = Trailer {
            region: written.load_region.clone(),
            program_headers: written.program_headers.clone(),
            ..Trailer::default()
        };
        let syntax = OutputSection { trailer, ..OutputSection::named(owner.syntax.name.clone()) };
        let placed = Placed {
            size,
            traits: Traits::ALLOCATED | Traits::LOADED | Traits::CONTENTS | Traits::READ_ONLY | Traits::DATA,
            presence: Presence::Present,
            region,
            has_inputs: true,
            steps: vec![Default::default()],
            banked: Banked { image_of: Some(part), ..Banked::default() },
            ..Placed::default()
        };
        let id = self.insert_output(part, Output { region, ..Output::new(name, syntax) }, placed);
        let rule = self.program.rules.push(Rule { syntax: None, output: id, copy_of: None });
        self.program.outputs[id].steps.push(Step::Inputs(rule));
        self.grow();
        self.members[rule].push(image);
        let count = self.state.positions.len().max(image.index() + 1);
        self.state.positions.resize(count, Position::default());
        self.state.positions[image] = Position { offset: 0, output: Some(id), rule: Some(rule) };
        let owner = &mut self.state.outputs[part];
        (owner.traits, owner.banked.image) = (owner.traits - Traits::LOADED - Traits::CONTENTS, Some(id));
    }

    /// The section of the script that an output section is a part or the packed image of.
    pub fn whole_of(&self, id: OutputId) -> OutputId {
        let part = self.state.outputs[id].banked.image_of.unwrap_or(id);
        self.state.outputs[part].banked.continues.map_or(part, |(first, _)| first)
    }

    /// Just the section itself, unless it is divided.
    pub fn parts_of(&self, id: OutputId) -> impl Iterator<Item = OutputId> {
        let later = self.state.banks.wholes.get(&id).map_or(&[][..], |whole| &whole.parts[1..]);
        [id].into_iter().chain(later.iter().copied())
    }

    pub(super) fn whole_steps(&self, id: OutputId) -> &[Step] {
        self.state.banks.wholes.get(&id).map_or(&self.program.outputs[id].steps, |whole| &whole.steps)
    }

    pub(super) fn whole_members(&self, id: OutputId, rule: RuleId) -> &[SectionId] {
        self.state.banks.wholes.get(&id).map_or(&self.members[rule], |whole| &whole.members[&rule])
    }

    /// `shrinkage` is the most that an output section may yet lose. `None` if the script has no use for this.
    pub fn drift(&self, shrinkage: impl Fn(OutputId) -> u64) -> Option<Drift> {
        self.state.banks.is_used.then_some(())?;
        let mut drift = Drift {
            stretches: IdVec::filled((RegionId::unbounded(), 0), self.program.outputs.len()),
            losses: IdVec::filled(0, self.program.regions.len()),
        };
        let mut holes_passed = IdVec::<RegionId, usize>::filled(0, self.program.regions.len());
        for id in self.program.ordered_outputs() {
            let (output, placed) = (&self.program.outputs[id], &self.state.outputs[id]);
            let (region, loss) = (placed.region.unwrap_or(RegionId::unbounded()), shrinkage(id));
            holes_passed[region] += usize::from(placed.banked.floor().is_some());
            drift.stretches[id] = (region, holes_passed[region]);
            drift.losses[region] += loss;
            if let Some(store) = output.load_region.filter(|&store| store != region) {
                holes_passed[store] += usize::from(placed.banked.load_floor().is_some());
                drift.losses[store] += loss;
            }
        }
        Some(drift)
    }
}

/// When code shrinks, what lies before a hole moves away from what lies behind it, and likewise in two regions.
pub struct Drift {
    stretches: IdVec<OutputId, (RegionId, usize)>,
    losses: IdVec<RegionId, u64>,
}

impl Drift {
    /// The most by which the distance between two sections may grow for that reason.
    pub fn between(&self, one: OutputId, other: OutputId) -> u64 {
        let [one, other] = [one, other].map(|id| self.stretches[id]);
        if one == other { 0 } else { self.losses[one.0].max(self.losses[other.0]) }
    }
}
