//! The part of a report that comes from the layout alone: regions, output sections, rules, and their reasons.

use std::ops::Range;

use hashbrown::HashMap;
use tsugi_base::diagnostics::Place;
use tsugi_base::{IdVec, units};
use tsugi_layout::{AssignmentId, Layout, OutputId, RegionId, RuleId, Traits};

use crate::placement::{Cause, Start, declared_region, region_at, starts};
use crate::record::{Address, Checksum, FilledGap, Kind, Line, PartOf, Region, Report, Reserved, Section, Span};

/// A report without files, inputs and symbols, and the indexes that those need.
pub struct Outline<'l> {
    pub report: Report,
    pub sections: IdVec<OutputId, Option<usize>>,
    pub rules: IdVec<RuleId, Option<usize>>,
    layout: &'l Layout,
    /// The offsets of each script's line breaks, by the address of its source.
    breaks: HashMap<usize, Vec<usize>>,
}

impl<'l> Outline<'l> {
    pub fn new(layout: &'l Layout) -> Self {
        let report = Report::new(Kind::Elf);
        let sections = IdVec::filled(None, layout.program.outputs.len());
        let mut outline = Self { report, sections, rules: IdVec::default(), layout, breaks: HashMap::new() };
        let mut regions: IdVec<RegionId, Option<usize>> = IdVec::default();
        for (region, used) in layout.program.regions.iter().zip(layout.state.regions.iter()) {
            let (name, origin, length) = (region.name.clone(), Address(used.origin), Some(used.length));
            regions.push(
                region.syntax.as_ref().map(|_| push(&mut outline.report.regions, Region { name, origin, length })),
            );
        }
        for rule in layout.program.rules.iter() {
            if let Some(original) = rule.copy_of {
                outline.rules.push(outline.rules[original]);
                continue;
            }
            let line = rule.syntax.as_ref().map(|syntax| outline.line(&syntax.place));
            outline.rules.push(line.map(|line| push(&mut outline.report.rules, line)));
        }
        let starts = starts(layout);
        for id in layout.present_outputs().filter(|&id| layout.state.outputs[id].traits.contains(Traits::ALLOCATED)) {
            let section = outline.section(id, starts[id], &regions);
            outline.sections[id] = Some(push(&mut outline.report.sections, section));
        }
        outline.describe_image(&regions);
        outline
    }

    fn describe_image(&mut self, regions: &IdVec<RegionId, Option<usize>>) {
        let layout = self.layout;
        let span =
            |range: &Range<u64>| Span { address: Address(range.start), size: range.end.saturating_sub(range.start) };
        let reserved = layout.state.reserved.iter().filter_map(|it| {
            Some(Reserved { span: span(&it.range), region: regions[it.region]?, statement: self.line(&it.place) })
        });
        self.report.reserved = reserved.collect();
        let gaps = layout.state.filled_gaps.iter();
        self.report.filled_gaps = gaps.map(|gap| FilledGap { span: span(&gap.range), byte: gap.byte }).collect();

        let describe = |checksum: &tsugi_layout::Checksum| Checksum {
            statement: self.line(&checksum.place),
            ranges: checksum.ranges.iter().map(span).collect(),
            value: checksum.spelled_value(),
            stored_at: Vec::new(),
            symbols: Vec::new(),
        };
        let mut checksums: Vec<_> = layout.state.checksums.all.iter().map(describe).collect();
        for holder in layout.checksum_holders(u64::MAX) {
            holder.sources.iter().for_each(|&source| checksums[source].stored_at.push(Address(holder.range.start)));
        }
        for (name, sources) in layout.state.checksums.derived_symbols() {
            sources.iter().for_each(|&source| checksums[source].symbols.push(name.to_owned()));
        }
        checksums.iter_mut().for_each(|checksum| checksum.symbols.sort());
        checksums.retain(|checksum| !checksum.ranges.is_empty());
        self.report.checksums = checksums;
    }

    fn line(&mut self, place: &Place) -> Line {
        let source = &*place.source;
        let breaks = self
            .breaks
            .entry(std::ptr::from_ref(source).addr())
            .or_insert_with(|| source.text.match_indices('\n').map(|(at, _)| at).collect());
        let line = 1 + breaks.partition_point(|&at| at < place.range.start);
        Line { file: source.name.clone(), line, text: place.on_one_line() }
    }

    pub fn assignment(&mut self, id: AssignmentId) -> Line {
        let assignment = &self.layout.program.assignments[id];
        Line { text: assignment.on_one_line(), ..self.line(&assignment.target.place) }
    }

    fn section(&mut self, id: OutputId, start: Start, regions: &IdVec<RegionId, Option<usize>>) -> Section {
        let layout = self.layout;
        let (output, placed) = (&layout.program.outputs[id], &layout.state.outputs[id]);
        let stored = placed.traits.contains(Traits::LOADED);
        let region = declared_region(layout, placed.region).or_else(|| region_at(layout, placed.address, None));
        let is_copied = stored && placed.load_address != placed.address;
        let load_region =
            declared_region(layout, output.load_region).or_else(|| region_at(layout, placed.load_address, None));
        let load_reason = match placed.banked.image {
            Some(image) => {
                let (name, size) = (&layout.program.outputs[image].name, layout.state.outputs[image].size);
                Some(format!("packed into {} of `{name}`", units::bytes(size)))
            }
            None => is_copied.then(|| self.load_reason(id)),
        };
        let parts: Vec<OutputId> = layout.parts_of(layout.whole_of(id)).collect();
        let part = parts.iter().position(|&part| part == id).filter(|_| parts.len() > 1);
        Section {
            name: output.name.to_string(),
            address: Address(placed.address),
            load_address: Address(if placed.has_values() { placed.stated_load_address() } else { placed.load_address }),
            size: placed.size,
            alignment: placed.start_alignment(),
            in_memory: placed.traits.occupies_memory(),
            stored,
            region: region.and_then(|id| regions[id]),
            load_region: load_region.filter(|_| is_copied).and_then(|id| regions[id]),
            statement: (!output.is_orphan).then(|| self.line(&output.syntax.name.place)),
            address_reason: self.address_reason(id, start),
            load_reason,
            part: part.map(|index| PartOf { number: index + 1, count: parts.len() }),
            at_start_up: None,
        }
    }

    fn load_reason(&mut self, id: OutputId) -> String {
        let layout = self.layout;
        let (output, placed) = (&layout.program.outputs[id], &layout.state.outputs[id]);
        match (&output.syntax.load_address, output.load_region) {
            (Some(written), _) => format!("given as {}", self.line(&written.place)),
            _ if let Some(floor) = placed.banked.load_floor() => self.behind_reserved(floor),
            (_, Some(region)) => format!("the next free address of region `{}`", layout.program.regions[region].name),
            _ if layout.whole_of(id) != id => "behind the image of the part before it".to_owned(),
            _ => "it keeps the distance between the addresses of the section before it".to_owned(),
        }
    }

    fn behind_reserved(&mut self, end: u64) -> String {
        let reserved = self.layout.state.reserved.iter().find(|reserved| reserved.range.end == end);
        reserved.map_or("the end of a reserved range".into(), |it| format!("the end of {}", self.line(&it.place)))
    }

    fn address_reason(&mut self, id: OutputId, start: Start) -> String {
        let program = &self.layout.program;
        let (output, placed) = (&program.outputs[id], &self.layout.state.outputs[id]);
        if let Some(owner) = placed.banked.image_of {
            let address = self.layout.state.outputs[owner].address;
            return format!(
                "{}; it is unpacked to `{}` at {address:#x}",
                self.load_reason(owner),
                program.outputs[owner].name
            );
        }
        if let Some(written) = &output.syntax.address {
            return format!("given as {}", self.line(&written.place));
        }
        let mut reason = match (start.cause, declared_region(self.layout, placed.region)) {
            (Cause::Origin, Some(region)) => format!("the origin of region `{}`", program.regions[region].name),
            (Cause::Origin, None) => "the start of the address space".to_owned(),
            (Cause::Section(before), _) => format!("the end of `{}`", program.outputs[before].name),
            (Cause::LoadImage(before), _) => format!("the end of the load image of `{}`", program.outputs[before].name),
            (Cause::Reserved, _) => self.behind_reserved(start.free),
            (Cause::Move(assignment), _) => format!("set by {}", self.assignment(assignment)),
        };
        if start.free != placed.address {
            reason += &format!(" ({:#x}), rounded up to a multiple of {}", start.free, placed.start_alignment());
        }
        if let Some(anchor) = output.anchor {
            reason +=
                &format!("; as an orphan it goes after `{}`, the most similar section", program.outputs[anchor].name);
        }
        reason
    }
}

fn push<T>(list: &mut Vec<T>, value: T) -> usize {
    list.push(value);
    list.len() - 1
}
