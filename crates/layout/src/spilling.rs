//! Spilling as lld does it, for classes and for `--enable-non-contiguous-regions`.
//!
//! Every section starts at the first of its places. If a region then overflows, its last sections that have another
//! place move on, until their sizes make up the excess, and the caller lays the link out again. No section moves back,
//! so this ends. GNU ld's way is part of the walk, in `addresses.rs`.

use tsugi_base::IdVec;

use crate::matching::PatternId;
use crate::{InputSection, Inputs, Layout, RegionId, RegionUse, RuleId, SectionId, Traits};

impl Layout {
    /// Whether a layout that overflows may be worth another try.
    pub fn may_spill_from_the_end(&self) -> bool {
        self.state.settings.spills_from_the_end || self.program.has_spilling_class()
    }

    /// The rule that places a section in this try, with the pattern that has matched, and whether a further one follows.
    pub(crate) fn place_after_spills(
        &self,
        id: SectionId,
        first: PatternId,
        inputs: &Inputs<'_, '_>,
    ) -> Option<(RuleId, PatternId, bool)> {
        let may_go_on = self.state.settings.spills_from_the_end && !self.state.premises.reached.contains_key(&id);
        let later = if may_go_on { inputs.all_matches(id) } else { Vec::new() };
        let mut places = Vec::new();
        for pattern in std::iter::once(first).chain(later.into_iter().filter(|&pattern| pattern > first)) {
            let rules = self.program.classes.places(inputs.matcher.patterns[pattern].rule, &inputs.sections[id]);
            places.extend(rules.into_iter().map(|rule| (rule, pattern)));
        }
        let output = |place: &(RuleId, PatternId)| self.program.rules[place.0].output;
        let discards = |place: &(RuleId, PatternId)| self.program.outputs[output(place)].discards();
        // Nothing spills into `/DISCARD/`, or out of it.
        if discards(places.first()?) {
            places.truncate(1);
        } else {
            places.retain(|place| !discards(place));
            places.dedup_by_key(|place| output(place));
        }
        let spills = self.state.spills.get(&id).copied().unwrap_or(0);
        places.get(spills).map(|&(rule, pattern)| (rule, pattern, spills + 1 < places.len()))
    }

    /// The sections that are to move on for the next try.
    pub fn next_spills(&self, sections: &IdVec<SectionId, InputSection<'_>>) -> Vec<SectionId> {
        let excess_of = |region: &RegionUse| region.cursor.saturating_sub(region.origin.saturating_add(region.length));
        let mut excess: IdVec<RegionId, u64> = self.state.regions.iter().map(excess_of).collect();
        let mut moving = Vec::new();
        for id in self.program.ordered_outputs().rev() {
            let placed = &self.state.outputs[id];
            let load_region = self.program.outputs[id].load_region.filter(|_| placed.traits.contains(Traits::LOADED));
            let regions = [placed.region, load_region.filter(|&region| Some(region) != placed.region)];
            let candidates: Vec<_> =
                self.inputs_of(id).filter(|input| self.state.may_move_on.contains(input)).collect();
            for input in candidates.into_iter().rev() {
                if regions.iter().flatten().all(|&region| excess[region] == 0) {
                    break;
                }
                moving.push(input);
                for &region in regions.iter().flatten() {
                    excess[region] = excess[region].saturating_sub(sections[input].size);
                }
            }
        }
        moving
    }

    /// For a layout that has not gathered its sections yet.
    pub fn spill(&mut self, moving: &[SectionId]) {
        moving.iter().for_each(|&id| *self.state.spills.entry(id).or_default() += 1);
    }
}
