//! How much each memory has grown between two links: what `--max-growth` holds against its limit.
//!
//! An ELF file does not record its regions, and a gate must judge it as it judges the link's report. So for ELF,
//! memories are told apart by the sections alone, and regions only lend their names. In doubt, two regions count as one
//! memory and each is also measured alone, so that growth is overstated rather than missed.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;

use tsugi_base::units;
use tsugi_layout::GAP_SECTION;

use crate::record::{Address, Kind, Region, Report, Section};

/// Sections with this much between them are in different memories.
const DISTANT: u64 = 16 << 20;

/// This much is enough between flash and RAM: where only one side is stored in the image.
const APART: u64 = 4 << 10;

#[derive(Clone, Copy)]
enum Measure {
    /// The bytes that sections and their load images take.
    Occupied,
    /// From the memory's start to its last byte in use, gaps included.
    Extent,
    /// The bytes that are in the image.
    Stored,
}

pub struct Growth {
    /// "region `rom`", or "the memory at 0x8000000".
    memory: String,
    /// The one that has grown most.
    measure: Measure,
    pub bytes: u64,
}

impl fmt::Display for Growth {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = match self.measure {
            Measure::Occupied => "",
            Measure::Extent => "the extent of ",
            Measure::Stored => "what is stored in ",
        };
        write!(out, "{part}{} has grown by {}", self.memory, units::bytes(self.bytes))
    }
}

/// The addresses that some sections use, as ranges in order that do not touch.
struct Footprint {
    occupied: Vec<Range<u64>>,
    stored: Vec<Range<u64>>,
}

impl Footprint {
    fn new<'s>(running: impl Iterator<Item = &'s Section>, stored: impl Iterator<Item = &'s Section>) -> Self {
        let range = |start: Address, size| start.0..start.0.saturating_add(size);
        let stored = joined(stored.filter(|it| it.stored).map(|it| range(it.load_address, it.size)));
        let running = running.filter(|it| it.in_memory).map(|it| range(it.address, it.size));
        Self { occupied: joined(running.chain(stored.iter().cloned())), stored }
    }

    fn of_sections<'s>(sections: impl Iterator<Item = &'s Section> + Clone) -> Self {
        Self::new(sections.clone(), sections)
    }

    /// Each region's, in the order of the regions.
    fn of_regions(report: &Report) -> Vec<Self> {
        let mut members = vec![(Vec::new(), Vec::new()); report.regions.len()];
        for section in &report.sections {
            section.region.iter().for_each(|&region| members[region].0.push(section));
            section.load_region.iter().for_each(|&region| members[region].1.push(section));
        }
        members.into_iter().map(|(running, stored)| Self::new(running.into_iter(), stored.into_iter())).collect()
    }

    /// Counts only what lies within `bounds`.
    fn measure(&self, measure: Measure, bounds: &Range<u64>) -> u64 {
        let ranges = if let Measure::Stored = measure { &self.stored } else { &self.occupied };
        let first = ranges.partition_point(|range| range.end <= bounds.start);
        let inside = &ranges[first..ranges.partition_point(|range| range.start < bounds.end).max(first)];
        let mut parts = inside.iter().map(|range| range.start.max(bounds.start)..range.end.min(bounds.end));
        match measure {
            Measure::Extent => parts.next_back().map_or(0, |last| last.end - bounds.start),
            Measure::Occupied | Measure::Stored => parts.map(|part| part.end - part.start).sum(),
        }
    }

    fn stores(&self, address: u64) -> bool {
        self.measure(Measure::Stored, &(address..address + 1)) != 0
    }

    fn memories(&self) -> impl Iterator<Item = Range<u64>> {
        let are_in_one = |low: &Range<u64>, high: &Range<u64>| {
            high.start - low.end < if self.stores(low.end - 1) == self.stores(high.start) { DISTANT } else { APART }
        };
        self.occupied.chunk_by(are_in_one).map(|ranges| ranges[0].start..ranges[ranges.len() - 1].end)
    }
}

fn joined(ranges: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut ranges: Vec<_> = ranges.filter(|range| !range.is_empty()).collect();
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
    ranges
}

impl Report {
    /// The bytes that sections and load images take in each region, without the gaps between them.
    pub(super) fn region_occupancy(&self) -> Vec<u64> {
        Footprint::of_regions(self).iter().map(|it| it.measure(Measure::Occupied, &(0..u64::MAX))).collect()
    }
}

/// One for each memory that has grown.
pub fn between(old: &Report, new: &Report) -> Vec<Growth> {
    // A WebAssembly module's offsets and its memory's addresses are different spaces.
    if new.kind == Kind::Elf { by_address(old, new) } else { by_region(old, new) }
}

fn by_region(old: &Report, new: &Report) -> Vec<Growth> {
    let names = old.regions.iter().map(|region| &region.name);
    let earlier: hashbrown::HashMap<_, _> = names.zip(Footprint::of_regions(old)).collect();
    let nothing = Footprint { occupied: Vec::new(), stored: Vec::new() };
    let of_region = |(region, after): (&Region, Footprint)| {
        let before = earlier.get(&region.name).unwrap_or(&nothing);
        let (measure, bytes) = largest(before, &after, &(region.origin.0..u64::MAX))?;
        Some(Growth { memory: format!("region `{}`", region.name), measure, bytes })
    };
    new.regions.iter().zip(Footprint::of_regions(new)).filter_map(of_region).collect()
}

/// An ELF file has its filled gaps as sections, which would hide the growth of those that take their place.
fn used(report: &Report) -> impl Iterator<Item = &Section> + Clone {
    report.sections.iter().filter(|section| section.name != GAP_SECTION)
}

fn by_address(old: &Report, new: &Report) -> Vec<Growth> {
    let [before, after] = [old, new].map(|report| Footprint::of_sections(used(report)));
    let both = Footprint::of_sections(used(old).chain(used(new)));
    // What starts at one address in both links, and in one of them behind a gap, is pinned or the first in a region.
    let behind_gaps = before.occupied.iter().chain(&after.occupied).map(|range| range.start);
    let shared = &starts(old) & &starts(new);
    let pins: BTreeSet<u64> = behind_gaps.filter(|start| shared.contains(start)).collect();
    let homes = new.sections.iter().filter(|section| section.size != 0).flat_map(Section::homes);
    let homes: BTreeSet<(u64, usize)> = homes.map(|(region, address)| (address, region)).collect();
    let of_memory = |memory: Range<u64>| {
        // The room before a pin can run out, whatever is freed behind it.
        let spans = divided(&memory, &pins).chain([memory.clone()]);
        let grown = spans.filter_map(|span| Some((largest(&before, &after, &span)?, span)));
        let ((measure, bytes), span) = grown.min_by_key(|&((_, bytes), _)| Reverse(bytes))?;
        let regions = homes.range((span.start, 0)..(span.end, 0)).map(|&(_, region)| &*new.regions[region].name);
        Some(Growth { memory: name_of(span.start, regions.collect()), measure, bytes })
    };
    both.memories().filter_map(of_memory).collect()
}

/// The addresses at which a section or a load image starts.
fn starts(report: &Report) -> BTreeSet<u64> {
    let sections = used(report).filter(|section| section.size != 0);
    let starts = sections.flat_map(|it| [it.in_memory.then_some(it.address.0), it.stored.then_some(it.load_address.0)]);
    starts.flatten().collect()
}

fn divided(whole: &Range<u64>, cuts: &BTreeSet<u64>) -> impl Iterator<Item = Range<u64>> {
    let inner = cuts.range(whole.start + 1..whole.end).copied();
    let starts = [whole.start].into_iter().chain(inner.clone());
    starts.zip(inner.chain([whole.end])).map(|(start, end)| start..end)
}

fn largest(old: &Footprint, new: &Footprint, span: &Range<u64>) -> Option<(Measure, u64)> {
    let change = |measure| (measure, new.measure(measure, span).saturating_sub(old.measure(measure, span)));
    let changes = [Measure::Occupied, Measure::Extent, Measure::Stored].map(change);
    changes.into_iter().filter(|&(_, bytes)| bytes != 0).min_by_key(|&(_, bytes)| Reverse(bytes))
}

fn name_of(start: u64, regions: BTreeSet<&str>) -> String {
    let names: Vec<String> = regions.iter().map(|name| format!("`{name}`")).collect();
    match names.as_slice() {
        [] => format!("the memory at {start:#x}"),
        [name] => format!("region {name}"),
        _ => format!("the memory of regions {}", names.join(", ")),
    }
}
