//! Facts about a finished layout that both lints and reports draw on.

use std::ops::Range;

use tsugi_base::IdVec;
use tsugi_layout::{AssignmentId, Layout, OutputId, RegionId, Statement, Traits};

pub fn declared_region(layout: &Layout, region: Option<RegionId>) -> Option<RegionId> {
    region.filter(|&id| layout.program.regions[id].syntax.is_some())
}

/// `None` if the region is not declared, or its length is not known.
pub fn bounds(layout: &Layout, region: RegionId) -> Option<Range<u64>> {
    let used = &layout.state.regions[declared_region(layout, Some(region))?];
    (used.length != u64::MAX).then(|| used.origin..used.origin.saturating_add(used.length))
}

/// The region that an address lies in: `likely` if it does, or else the smallest.
pub fn region_at(layout: &Layout, address: u64, likely: Option<RegionId>) -> Option<RegionId> {
    let holds = |&id: &RegionId| bounds(layout, id).is_some_and(|range| range.contains(&address));
    let smallest = || layout.program.regions.ids().filter(holds).min_by_key(|&id| layout.state.regions[id].length);
    likely.filter(holds).or_else(smallest)
}

/// The next free address of a section's region when its turn came, and what had put it there.
#[derive(Clone, Copy, Default)]
pub struct Start {
    pub free: u64,
    pub cause: Cause,
}

#[derive(Clone, Copy, Default)]
pub enum Cause {
    #[default]
    Origin,
    Section(OutputId),
    LoadImage(OutputId),
    Move(AssignmentId),
    /// The end of a reserved range.
    Reserved,
}

pub fn starts(layout: &Layout) -> IdVec<OutputId, Start> {
    let mut starts = IdVec::filled(Start::default(), layout.program.outputs.len());
    let mut cursors: IdVec<RegionId, Start> =
        layout.state.regions.iter().map(|region| Start { free: region.origin, cause: Cause::Origin }).collect();
    for statement in &layout.program.statements {
        match *statement {
            Statement::Assign(id) if layout.program.assignments[id].moves_dot() => {
                let free = layout.state.assigned[id].unwrap_or_default();
                cursors[RegionId::unbounded()] = Start { free, cause: Cause::Move(id) };
            }
            Statement::Output(id) if layout.state.outputs[id].exists() => {
                let placed = &layout.state.outputs[id];
                let region = placed.region.unwrap_or(RegionId::unbounded());
                starts[id] =
                    placed.banked.floor().map_or(cursors[region], |free| Start { free, cause: Cause::Reserved });
                if !placed.is_present() || !placed.traits.occupies_memory() {
                    continue;
                }
                if let Some(store) = layout.program.outputs[id].load_region
                    && placed.traits.contains(Traits::LOADED)
                {
                    let free = placed.load_address.wrapping_add(placed.size);
                    cursors[store] = Start { free, cause: Cause::LoadImage(id) };
                }
                cursors[region] = Start { free: placed.end(), cause: Cause::Section(id) };
            }
            _ => {}
        }
    }
    starts
}
