//! Sections that flow around reserved ranges, spread over regions, or are stored packed.
//!
//! Such a section becomes several ordinary output sections, its parts, before any address is assigned. So relaxation and
//! veneers meet a layout like any other, in which no input ever jumps. But where to cut depends on sizes that only they
//! decide. The linker therefore lays a copy out, asks a [`Planner`] for a [`Plan`] that suits the sizes it got, and lays
//! out again. The planner only estimates; the checks of the real layout decide.

mod checks;
mod fit;
mod flow;
mod outline;
mod room;
mod split;
mod tables;
mod uses;
mod walk;

use std::collections::BTreeMap;
use std::ops::Range;

use tsugi_base::{Id, units};

use self::fit::{Claim, Group};
use self::flow::Flow;
pub use self::outline::Contents;
use self::outline::{Outline, Outliner};
use self::room::{NOWHERE, Shape, Space};
pub use self::split::Drift;
use self::uses::{Users, Uses};
use crate::plan::Plan;
use crate::{Layout, OutputId, RegionId};

/// One or two are usual.
const MAX_PLANS: usize = 24;

#[derive(Default)]
pub struct Planner {
    tried: Vec<Plan>,
    /// How much to leave free before the start of a hole or the end of a region, for what no estimate has foreseen.
    margins: BTreeMap<u64, u64>,
    gave_up: bool,
}

struct Attempt {
    plan: Plan,
    /// The addresses of the regions that no plan can help.
    hopeless: Vec<Range<u64>>,
}

impl Planner {
    /// A plan that has not been tried, for a layout that does not fit. `None` if there is no hope of a better one.
    pub fn next(&mut self, layout: &Layout, contents: &Contents<'_>) -> Option<Plan> {
        self.tried.push(layout.state.banks.plan.clone());
        if self.tried.len() > MAX_PLANS {
            return None;
        }
        let uses = Uses::new(&layout.program, Users::Layout, contents.uses);
        let outliner = Outliner { layout, contents, uses: &uses };
        let outlines: Vec<Outline> = layout.wholes().map(|id| outliner.outline(id)).collect();
        let boot_region = contents.entry.and_then(|id| layout.state.outputs[layout.state.positions[id].output?].region);
        let mut overruns = layout.overruns();
        for doublings in 0..u32::BITS {
            let Attempt { plan, hopeless } = self.attempt(layout, &outlines, boot_region);
            if !self.tried.contains(&plan) {
                return Some(plan);
            }
            overruns.retain(|edge, _| !hopeless.iter().any(|bounds| bounds.start < *edge && *edge <= bounds.end));
            if overruns.is_empty() {
                break;
            }
            for (&edge, &bytes) in &overruns {
                let margin = self.margins.entry(edge).or_default();
                *margin = margin.saturating_add(bytes.saturating_mul(1 << doublings));
            }
        }
        None
    }

    fn attempt(&mut self, layout: &Layout, outlines: &[Outline], boot_region: Option<RegionId>) -> Attempt {
        let with_margin = |edge: u64| edge.saturating_sub(self.margins.get(&edge).copied().unwrap_or(0));
        let space = |region: RegionId| {
            let bounds = layout.bounds_of(region);
            // No margin may drive what the CPU starts with from its place.
            let boots = Some(region) == boot_region;
            let front = if boots { end_of_first_shape(outlines, region.index(), bounds.start) } else { 0 };
            let widened = |hole: Range<u64>| with_margin(hole.start).max(front.min(hole.start))..hole.end;
            Space::new(bounds.start..with_margin(bounds.end), layout.holes_of(region).map(widened))
        };
        let spaces: Vec<Space> = layout.program.regions.ids().map(space).collect();
        let mut claims: Vec<Claim> = Vec::new();
        let mut indexes = Vec::new();
        for outline in outlines {
            indexes.push(claims.len());
            claims.extend([outline.claim.clone()].into_iter().chain(claim_of_image(outline)));
        }
        claims.extend(outlines.iter().filter_map(|outline| claim_of_stray(outline, &spaces)));
        let fitting = fit::fit(&spaces, &claims);
        self.gave_up = fitting.gave_up;
        let mut flow = Flow::new(&spaces);
        outlines.iter().zip(indexes).for_each(|(outline, index)| flow.add(outline, &fitting.shares[index]));
        let hopeless = fitting.overfull.into_iter().chain(flow.blocked).map(RegionId::new);
        let hopeless = hopeless.filter(|&region| layout.is_planned(region)).map(|region| layout.bounds_of(region));
        Attempt { plan: flow.plan, hopeless: hopeless.collect() }
    }

    /// What a message about a full region adds.
    pub fn notes(&self, layout: &Layout, contents: &Contents<'_>, region: RegionId) -> Vec<String> {
        let (program, mut notes) = (&layout.program, Vec::new());
        for output in layout.wholes().map(|id| &program.outputs[id]).filter(|output| output.spread.contains(&region)) {
            let regions: Vec<&str> = output.spread.iter().map(|&id| program.regions[id].name.as_str()).collect();
            let (name, regions) = (&output.name, regions.join(" | "));
            notes.push(match self.gave_up {
                true => {
                    format!("no way was found to spread `{name}` over {regions}, but there are too many to try all")
                }
                false => format!("no way to spread `{name}` over {regions} fits; an input section is never divided"),
            });
        }
        let space = Space::new(layout.bounds_of(region), layout.holes_of(region));
        if !space.holes.is_empty() {
            let reserved = space.bounds.end - space.bounds.start - space.capacity();
            notes.push(format!("{} of that is reserved, and no input section lies across it", units::size(reserved)));
        }
        let uses = Uses::new(program, Users::Layout, contents.uses);
        let outliner = Outliner { layout, contents, uses: &uses };
        for id in layout.wholes().filter(|&id| program.outputs[id].spread.is_empty()) {
            let banked = &layout.state.outputs[id].banked;
            let floors = [banked.floor(), banked.load_floor()];
            let has_jumped = floors.into_iter().flatten().any(|floor| space.bounds.contains(&(floor - 1)));
            if let Some(reason) = outliner.reason_to_stay_whole(id).filter(|_| has_jumped) {
                notes.push(format!(
                    "`{}` goes behind the reserved range in one piece, because {reason}",
                    program.outputs[id].name
                ));
            }
        }
        notes
    }
}

fn end_of_first_shape(outlines: &[Outline], region: usize, origin: u64) -> u64 {
    let first = outlines.iter().map(|outline| &outline.claim).find(|claim| claim.regions[0] == region);
    let end =
        first.and_then(|claim| Some(claim.groups.iter().flat_map(|group| &group.shapes).next()?.end_from(origin)));
    end.unwrap_or(origin)
}

/// A load image follows the section's run addresses, which are not chosen yet. This is close to it.
fn claim_of_image(outline: &Outline) -> Option<Claim> {
    let image = outline.image.as_ref()?;
    let shapes = match &image.packed {
        Some(sizes) => sizes.iter().map(|&size| Shape::bytes(size, image.alignment)).collect(),
        None => {
            let stored = |cursor: &mut u64, shape: &Shape| {
                let start = std::mem::replace(cursor, shape.end_from(*cursor));
                let is_plain = shape.0.iter().all(|block| matches!(block, crate::plan::Block::Bytes { .. }));
                Some(Shape::bytes(if is_plain { *cursor - start } else { shape.size() }, 1))
            };
            outline.claim.groups.iter().flat_map(|group| &group.shapes).scan(0, stored).collect()
        }
    };
    let groups = vec![Group { shapes, ..Group::default() }];
    Some(Claim {
        regions: vec![image.region],
        seat: None,
        alignment: image.alignment,
        restart: image.alignment,
        groups,
    })
}

/// A section that has an address and names no region still takes room in the one that it lies in.
fn claim_of_stray(outline: &Outline, spaces: &[Space]) -> Option<Claim> {
    let seat = outline.claim.seat.filter(|_| outline.claim.regions == [RegionId::unbounded().index()])?;
    let holds = |&region: &usize| spaces[region].bounds.start < seat && seat < spaces[region].bounds.end;
    Some(Claim { regions: vec![(1..spaces.len()).find(holds)?], ..outline.claim.clone() })
}

impl Layout {
    /// The sections that take memory, each by its first part.
    fn wholes(&self) -> impl Iterator<Item = OutputId> {
        self.program.ordered_outputs().filter(|&id| {
            let placed = &self.state.outputs[id];
            let is_there = self.parts_of(id).any(|part| self.state.outputs[part].is_present());
            self.whole_of(id) == id && is_there && placed.traits.occupies_memory()
        })
    }

    pub(crate) fn bounds_of(&self, region: RegionId) -> Range<u64> {
        let used = &self.state.regions[region];
        used.origin..used.origin.saturating_add(used.length).min(NOWHERE - 1).max(used.origin)
    }

    /// Regions may overlap, so a hole counts in each that has its addresses.
    fn holes_of(&self, region: RegionId) -> impl Iterator<Item = Range<u64>> {
        let bounds = if self.program.regions[region].syntax.is_some() { self.bounds_of(region) } else { 0..0 };
        let holes = self.state.reserved.iter().map(|reserved| reserved.range.clone());
        holes.filter(move |hole| hole.start < bounds.end && bounds.start < hole.end && !hole.is_empty())
    }

    /// Whether a plan has a say in how full a region is.
    fn is_planned(&self, region: RegionId) -> bool {
        self.holes_of(region).next().is_some() || self.program.outputs.iter().any(|it| it.spread.contains(&region))
    }

    /// How far the contents pass the start of each hole and the end of each region.
    fn overruns(&self) -> BTreeMap<u64, u64> {
        let of_holes = self
            .trespasses()
            .into_iter()
            .map(|found| (found.reserved.range.start, found.addresses.end - found.reserved.range.start));
        let full = self.state.regions.entries().filter(|&(id, used)| used.misfit.is_some() && self.is_planned(id));
        let of_regions =
            full.map(|(id, used)| (self.bounds_of(id).end, used.cursor.saturating_sub(self.bounds_of(id).end)));
        of_holes.chain(of_regions).map(|(edge, bytes)| (edge, bytes.max(1))).collect()
    }
}
