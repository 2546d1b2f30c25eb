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

use crate::record::{Address, Kind, Region, Report};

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

/// The room that a section takes where it runs, or where it is stored.
#[derive(Clone)]
struct Piece {
    region: Option<usize>,
    range: Range<u64>,
    is_stored: bool,
}

/// An ELF file has its filled gaps as sections, which would hide the growth of those that take their place.
fn pieces(report: &Report) -> Vec<Piece> {
    let sections = report.sections.iter().filter(|section| section.size != 0 && section.name != GAP_SECTION);
    let pieces = sections.flat_map(|it| {
        let piece = |region, start: Address, is_stored| Piece {
            region,
            range: start.0..start.0.saturating_add(it.size),
            is_stored,
        };
        let store = it.load_region.or(it.region.filter(|_| it.in_memory && it.load_address == it.address));
        [
            it.in_memory.then(|| piece(it.region, it.address, false)),
            it.stored.then(|| piece(store, it.load_address, true)),
        ]
    });
    pieces.flatten().collect()
}

/// Each region's, in the order of the regions.
fn pieces_by_region(report: &Report) -> Vec<Vec<Piece>> {
    let mut members = vec![Vec::new(); report.regions.len()];
    for piece in pieces(report) {
        piece.region.into_iter().for_each(|region| members[region].push(piece.clone()));
    }
    members
}

/// The addresses that some sections use, as ranges in order that do not touch.
struct Footprint {
    occupied: Vec<Range<u64>>,
    stored: Vec<Range<u64>>,
}

impl Footprint {
    fn new(pieces: &[Piece]) -> Self {
        let stored = joined(pieces.iter().filter(|piece| piece.is_stored).map(|piece| piece.range.clone()));
        Self { occupied: joined(pieces.iter().map(|piece| piece.range.clone())), stored }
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
        let occupied = |pieces: &Vec<Piece>| Footprint::new(pieces).measure(Measure::Occupied, &(0..u64::MAX));
        pieces_by_region(self).iter().map(occupied).collect()
    }

    /// For each region: the longest free stretch below its last section.
    pub(super) fn widest_gaps(&self) -> Vec<u64> {
        let mut taken: Vec<Vec<Range<u64>>> =
            pieces_by_region(self).into_iter().map(|pieces| pieces.into_iter().map(|it| it.range).collect()).collect();
        for reserved in &self.reserved {
            let start = reserved.span.address.0;
            taken[reserved.region].push(start..start.saturating_add(reserved.span.size));
        }
        let widest = |(ranges, region): (Vec<Range<u64>>, &Region)| {
            let mut free = region.origin.0;
            let gaps = joined(ranges.into_iter()).into_iter();
            gaps.map(|range| range.start.saturating_sub(std::mem::replace(&mut free, range.end))).max().unwrap_or(0)
        };
        taken.into_iter().zip(&self.regions).map(widest).collect()
    }
}

/// For each of the new link's regions, if it has grown.
pub fn of_regions(old: &Report, new: &Report) -> Vec<Option<Growth>> {
    let names = old.regions.iter().map(|region| &region.name);
    let earlier: hashbrown::HashMap<_, _> = names.zip(pieces_by_region(old)).collect();
    let of_region = |(region, after): (&Region, Vec<Piece>)| {
        let mut pair = Pair::new(earlier.get(&region.name).map_or(&[], Vec::as_slice), &after);
        if new.kind != Kind::Elf {
            pair.pins.clear();
        }
        let (measure, bytes, _) = pair.growth_in(region.origin.0.min(u64::MAX - 1)..u64::MAX)?;
        Some(Growth { memory: format!("region `{}`", region.name), measure, bytes })
    };
    new.regions.iter().zip(pieces_by_region(new)).map(of_region).collect()
}

/// One for each memory that has grown, without what lies in the regions that `is_left_out` accepts by name.
pub fn of_memories(old: &Report, new: &Report, is_left_out: impl Fn(&str) -> bool) -> Vec<Growth> {
    // A WebAssembly module's offsets and its memory's addresses are different spaces.
    if new.kind != Kind::Elf {
        let counted = of_regions(old, new).into_iter().zip(&new.regions).filter(|(_, it)| !is_left_out(&it.name));
        return counted.filter_map(|(growth, _)| growth).collect();
    }
    let [before, after] = [old, new].map(|report| {
        let counts = |piece: &Piece| piece.region.is_none_or(|region| !is_left_out(&report.regions[region].name));
        Vec::from_iter(pieces(report).into_iter().filter(counts))
    });
    let pair = Pair::new(&before, &after);
    let homes: BTreeSet<(u64, usize)> = after.iter().filter_map(|it| Some((it.range.start, it.region?))).collect();
    let of_memory = |memory: Range<u64>| {
        let (measure, bytes, span) = pair.growth_in(memory)?;
        let regions = homes.range((span.start, 0)..(span.end, 0)).map(|&(_, region)| &*new.regions[region].name);
        Some(Growth { memory: name_of(span.start, regions.collect()), measure, bytes })
    };
    Footprint::new(&[&before[..], &after].concat()).memories().filter_map(of_memory).collect()
}

/// The same memory in two links.
struct Pair {
    before: Footprint,
    after: Footprint,
    /// What starts at one address in both links, and in one of them behind a gap, is pinned or the first in a region.
    pins: BTreeSet<u64>,
}

impl Pair {
    fn new(old: &[Piece], new: &[Piece]) -> Self {
        let [before, after] = [old, new].map(Footprint::new);
        let [old_starts, new_starts] = [old, new].map(|it| BTreeSet::from_iter(it.iter().map(|it| it.range.start)));
        let behind_gaps = before.occupied.iter().chain(&after.occupied).map(|range| range.start);
        let pins = behind_gaps.filter(|start| old_starts.contains(start) && new_starts.contains(start)).collect();
        Self { before, after, pins }
    }

    /// The largest, and the stretch that it is in. The room before a pin can run out, whatever is freed behind it.
    fn growth_in(&self, memory: Range<u64>) -> Option<(Measure, u64, Range<u64>)> {
        let spans = divided(&memory, &self.pins).chain([memory.clone()]);
        let grown = spans.filter_map(|span| {
            largest(&self.before, &self.after, &span).map(|(measure, bytes)| (measure, bytes, span))
        });
        grown.min_by_key(|&(_, bytes, _)| Reverse(bytes))
    }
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
