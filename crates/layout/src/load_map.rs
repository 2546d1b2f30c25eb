//! The image by load address: what is stored, what must be left alone, and the gaps that `FILL` gives a value.

use std::ops::Range;

use hashbrown::HashSet;
use object::elf;
use tsugi_base::{Diagnostic, Diagnostics, Result};
use tsugi_image::{Fill, Plan, Ranges, overlap};
use tsugi_script::{Place, SectionKind};

use crate::{FileImage, GapInFile, Layout, OutputId, Segment, SegmentOptions, Traits};

pub struct LoadMap {
    /// In order. None is empty.
    pub stored: Vec<Stored>,
    /// The regions that have a `FILL`, the smallest first.
    pub backgrounds: Vec<Fill>,
    pub(crate) holes: Vec<Hole>,
}

pub struct Stored {
    pub output: OutputId,
    pub range: Range<u64>,
}

/// Addresses that are in use, although the image has no bytes for them.
pub(crate) struct Hole {
    pub range: Range<u64>,
    pub owner: Owner,
}

pub(crate) enum Owner {
    Reservation(Place),
    /// A section runs here, and is stored elsewhere.
    Copy(OutputId),
    /// A section is `NOLOAD`, or holds only zeros.
    Variables(OutputId),
    Headers,
    /// A section only moves the location counter. That may set room aside, or only pad: a checksum over it says which.
    Space,
}

impl LoadMap {
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.stored.iter().map(|stored| stored.range.clone())
    }
}

fn span(start: u64, size: u64) -> Range<u64> {
    start..start.saturating_add(size)
}

impl Layout {
    /// The sections that have bytes in the image, in the order of their load addresses.
    pub fn stored_outputs(&self, last_address: u64) -> Vec<Stored> {
        let stored = self.present_outputs().filter_map(|output| {
            let placed = &self.state.outputs[output];
            let is_stored = placed.size != 0 && placed.traits.contains(Traits::ALLOCATED | Traits::LOADED);
            is_stored.then(|| Stored { output, range: span(placed.load_address & last_address, placed.size) })
        });
        let mut stored: Vec<_> = stored.collect();
        stored.sort_by_key(|stored| stored.range.start);
        stored
    }

    pub fn load_map(&self, file: &FileImage, last_address: u64) -> LoadMap {
        let reserved = self.state.reserved.iter();
        let mut holes: Vec<_> =
            reserved.map(|it| Hole { range: it.range.clone(), owner: Owner::Reservation(it.place.clone()) }).collect();
        for output in self.present_outputs().filter(|&id| self.state.outputs[id].size != 0) {
            let placed = &self.state.outputs[output];
            let owner = match self.program.outputs[output].syntax.kind {
                _ if !placed.traits.occupies_memory() => continue,
                _ if placed.is_copied() => Owner::Copy(output),
                _ if placed.has_values() => continue,
                kind if kind == SectionKind::NoLoad || placed.has_inputs => Owner::Variables(output),
                _ => Owner::Space,
            };
            holes.push(Hole { range: span(placed.address & last_address, placed.size), owner });
        }
        holes.extend(file.segments.iter().filter(|segment| loads_headers(segment)).map(|segment| {
            let first = segment.sections.first().map(|&id| self.state.outputs[id].load_address);
            let end = first.unwrap_or(segment.load_address.saturating_add(segment.file_size));
            Hole { range: segment.load_address..end, owner: Owner::Headers }
        }));
        let fills = self.state.fills.iter();
        let mut backgrounds: Vec<_> = fills.map(|(&id, &byte)| Fill { range: self.bounds_of(id), byte }).collect();
        backgrounds.sort_by_key(|fill| fill.range.end - fill.range.start);
        backgrounds.iter_mut().for_each(|fill| fill.range.end = fill.range.end.min(last_address.saturating_add(1)));
        LoadMap { stored: self.stored_outputs(last_address), backgrounds, holes }
    }

    /// Decides which gaps the image writes. The checksums' ranges have passed [`Layout::check_coverage`].
    pub fn fill_gaps(&mut self, map: &LoadMap) {
        let plan = Plan {
            stored: map.ranges().collect(),
            backgrounds: map.backgrounds.clone(),
            holes: map.holes.iter().map(|hole| hole.range.clone()).collect(),
            covered: self.state.checksums.in_use().flat_map(|checksum| checksum.ranges.iter().cloned()).collect(),
        };
        self.state.filled_gaps = plan.filled_gaps();
    }

    /// Under `PHDRS` the script decides what a loader that goes by segments writes, and that may not be the image.
    pub fn differences_of_segments(&self, map: &LoadMap, file: &FileImage, last_address: u64) -> Vec<Diagnostic> {
        if self.program.program_headers.is_empty() {
            return Vec::new();
        }
        let loads = || file.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD);
        let loaded: HashSet<OutputId> = loads().flat_map(|segment| segment.sections.iter().copied()).collect();
        let warn = |id: OutputId, text: String| {
            let warning = Diagnostic::warning(text).at(self.program.outputs[id].syntax.name.place.clone(), "");
            let name = &self.program.outputs[id].name;
            warning
                .of_lint("segment-mismatch")
                .note("a tool that flashes the ELF file by its segments would not write the image")
                .note(format!("add `NAME PT_LOAD;` to PHDRS, and write `:NAME` behind the region of `{name}`"))
        };
        let unloaded = map.stored.iter().filter(|stored| !loaded.contains(&stored.output)).map(|stored| {
            warn(
                stored.output,
                format!("no loaded segment holds section `{}`", self.program.outputs[stored.output].name),
            )
        });
        let overreaching = loads().filter_map(|segment| {
            let own: HashSet<&OutputId> = segment.sections.iter().collect();
            let range = span(segment.load_address & last_address, segment.file_size);
            let later = &map.stored[map.stored.partition_point(|stored| stored.range.start < range.start)..];
            let mut within = later.iter().take_while(|stored| stored.range.start < range.end);
            let other = within.find(|stored| !own.contains(&stored.output) && loaded.contains(&stored.output))?.output;
            let behind = within.find(|stored| own.contains(&stored.output))?.output;
            let [name, other] = [behind, other].map(|id| &self.program.outputs[id].name);
            Some(warn(behind, format!("the segment of section `{name}` also covers the stored bytes of `{other}`")))
        });
        unloaded.chain(overreaching).collect()
    }

    /// Debuggers and objcopy take an ELF file's sections, and other loaders its segments. So that all of them write the
    /// same bytes, each filled gap becomes a section in a segment. No address changes.
    pub fn file_with_gaps(&self, file: &FileImage, options: &SegmentOptions) -> Result<FileImage> {
        let gaps = &self.state.filled_gaps;
        let in_file = |segment: &Segment| span(segment.load_address & options.last_address, segment.file_size);
        let loads = || file.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD);
        let loaded: Ranges = loads().map(in_file).collect();
        let outside: Ranges = gaps.iter().flat_map(|gap| loaded.gaps_in(gap.range.clone())).collect();

        let mut segments = file.segments.clone();
        for gap in outside.into_vec() {
            let is_before = |segment: &Segment| segment.kind == elf::PT_LOAD && in_file(segment).start < gap.start;
            let can_grow = |segment: &&mut Segment| {
                is_before(segment)
                    && in_file(segment).end == gap.start
                    && (segment.address, segment.memory_size) == (segment.load_address, segment.file_size)
            };
            if let Some(segment) = segments.iter_mut().find(can_grow) {
                segment.gap_size = gap.end - gap.start;
            } else {
                let first = segments.iter().position(|segment| segment.kind == elf::PT_LOAD);
                let place = segments.iter().rposition(is_before).map(|last| last + 1).or(first).unwrap_or(0);
                segments.insert(place, Segment::for_gap(gap));
            }
        }
        segments.iter_mut().for_each(|segment| (segment.file_size, segment.memory_size) = (0, 0));
        // Its warnings have been given.
        let mut grown = self.file_image(segments, options, &Diagnostics::default())?;
        let start_of_headers = |file: &FileImage| Some(file.segments.iter().find(|it| loads_headers(it))?.address);
        if start_of_headers(&grown) != start_of_headers(file) {
            let more = (grown.segments.len() - file.segments.len()) as u64 * options.program_header_size;
            let error = Diagnostic::error("there is no room for the program headers of the gaps that FILL fills");
            return Err(error.note(format!("leave `SIZEOF_HEADERS + {more}` free before the first section")).into());
        }
        for segment in grown.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD) {
            let range = in_file(segment);
            let later = &gaps[gaps.partition_point(|gap| gap.range.end <= range.start)..];
            grown.gaps.extend(later.iter().map_while(|gap| {
                let part = overlap(&gap.range, &range)?;
                let within = part.start - range.start;
                let (address, offset) = (segment.address.wrapping_add(within), segment.offset + within);
                Some(GapInFile { fill: Fill { range: part, byte: gap.byte }, address, offset })
            }));
        }
        Ok(grown)
    }
}

fn loads_headers(segment: &Segment) -> bool {
    segment.kind == elf::PT_LOAD && (segment.has_file_header || segment.has_program_headers)
}
