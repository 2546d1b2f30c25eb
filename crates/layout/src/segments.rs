//! Which sections form which program headers: as `PHDRS` says, or else by their addresses and traits.

use object::elf;
use tsugi_base::Result;

use crate::Dialect;
use crate::value::Stage;
use crate::{Layout, Objects, OutputId, Placed, Switch, Traits, align_up, error_at};

#[derive(Clone, Copy)]
pub struct SegmentOptions {
    pub file_header_size: u64,
    pub program_header_size: u64,
    pub last_address: u64,
    /// Off under `-n` and `-N`.
    pub is_paged: bool,
    pub separates_code: bool,
    /// The page in which lld's dialect looks for room for the headers.
    pub lld_page_size: u64,
    pub stack_header: StackHeader,
    pub stack_size: u64,
    /// A processor's own section type that gets a segment, and that segment's type.
    pub processor_segment: Option<(elf::SectionType, elf::ProgramType)>,
    /// The section that holds `.eh_frame_hdr`.
    pub unwind_index: Option<OutputId>,
    /// The types of empty headers that only tell the kernel something.
    pub markers: [Option<elf::ProgramType>; 2],
    /// No page of the file is in two loaded segments.
    pub separates_loads: bool,
}

/// Whether there is a `PT_GNU_STACK`, unless `PHDRS` decides.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StackHeader {
    Absent,
    /// One for a stack that is not executable, provided that it moves nothing.
    IfThereIsRoom,
    /// The same where the script is known to start a new page behind headers that have a segment to themselves.
    IfHeadersAreAlone,
    Present {
        is_executable: bool,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Segment {
    pub kind: elf::ProgramType,
    pub sections: Vec<OutputId>,
    pub has_file_header: bool,
    pub has_program_headers: bool,
    pub(crate) given_flags: Option<u32>,
    pub(crate) given_load_address: Option<u64>,
    /// For a segment without sections.
    pub(crate) given_address: Option<u64>,
    /// How many bytes of a region's fill follow its sections.
    pub(crate) gap_size: u64,
    pub flags: u32,
    pub offset: u64,
    pub address: u64,
    pub load_address: u64,
    pub file_size: u64,
    pub memory_size: u64,
    pub alignment: u64,
}

impl Segment {
    pub(crate) fn new(kind: elf::ProgramType, sections: Vec<OutputId>) -> Self {
        Self { kind, sections, ..Self::default() }
    }

    /// One that loads nothing but the headers.
    pub(crate) fn for_headers(address: u64) -> Self {
        Self { given_address: Some(address), given_load_address: Some(address), ..Self::new(elf::PT_LOAD, Vec::new()) }
    }

    /// One that loads nothing but a region's fill.
    pub(crate) fn for_gap(gap: std::ops::Range<u64>) -> Self {
        Self { given_flags: Some(elf::PF_R.0), gap_size: gap.end - gap.start, ..Self::for_headers(gap.start) }
    }

    fn stack(is_executable: bool) -> Self {
        let flags = elf::PF_R.0 | elf::PF_W.0 | if is_executable { elf::PF_X.0 } else { 0 };
        Self { given_flags: Some(flags), ..Self::new(elf::PT_GNU_STACK, Vec::new()) }
    }
}

const SEGMENT_TYPES: &[(&str, u32)] = &[
    ("PT_NULL", elf::PT_NULL.0),
    ("PT_LOAD", elf::PT_LOAD.0),
    ("PT_DYNAMIC", elf::PT_DYNAMIC.0),
    ("PT_INTERP", elf::PT_INTERP.0),
    ("PT_NOTE", elf::PT_NOTE.0),
    ("PT_SHLIB", elf::PT_SHLIB.0),
    ("PT_PHDR", elf::PT_PHDR.0),
    ("PT_TLS", elf::PT_TLS.0),
    ("PT_GNU_EH_FRAME", elf::PT_GNU_EH_FRAME.0),
    ("PT_GNU_STACK", elf::PT_GNU_STACK.0),
    ("PT_GNU_RELRO", elf::PT_GNU_RELRO.0),
    ("PT_GNU_PROPERTY", elf::PT_GNU_PROPERTY.0),
    ("PT_GNU_SFRAME", elf::PT_GNU_SFRAME.0),
    ("PT_ARM_EXIDX", elf::PT_ARM_EXIDX.0),
];

impl Layout {
    /// The first guess at `SIZEOF_HEADERS`, before there are addresses.
    pub fn estimate_headers_size(&mut self, options: &SegmentOptions) {
        let count = match self.program.program_headers.len() {
            0 => {
                let allocated = self.allocated_outputs();
                2 + self.leading_segments().len()
                    + self.descriptive_segments(&allocated, options).len()
                    + usize::from(self.processor_segment(options).is_some())
            }
            declared => declared,
        };
        self.state.headers_size = match self.least_headers_size(options) {
            0 => options.file_header_size + count as u64 * options.program_header_size,
            size => size,
        };
    }

    /// The value of `SIZEOF_HEADERS` with this many segments.
    pub fn headers_size(&self, segments: usize, options: &SegmentOptions) -> u64 {
        (options.file_header_size + segments as u64 * options.program_header_size).max(self.least_headers_size(options))
    }

    pub fn segments(&mut self, options: &SegmentOptions, objects: &mut dyn Objects) -> Result<Vec<Segment>> {
        let mut segments = if self.program.program_headers.is_empty() {
            let mut allocated = self.allocated_outputs();
            self.sort_by_load_address(&mut allocated);
            [
                self.leading_segments(),
                self.load_segments(&allocated, options),
                self.descriptive_segments(&allocated, options),
            ]
            .concat()
        } else {
            self.declared_segments(objects)?
        };
        if self.state.banks.is_used {
            segments = self.separate_banks(segments);
        }
        let (is_as_lld, is_declared) =
            (self.program.dialect.has(Switch::HeadersSize), !self.program.program_headers.is_empty());
        if let Some(extra) = self.processor_segment(options)
            && (!(is_as_lld && is_declared) || self.has_unwind_segment(options))
            && segments.iter().all(|segment| segment.kind != extra.kind)
        {
            let leading =
                segments.iter().take_while(|segment| matches!(segment.kind, elf::PT_PHDR | elf::PT_INTERP)).count();
            segments.insert(if is_as_lld && is_declared { segments.len() } else { leading }, extra);
        }
        let holds_only_headers =
            |segment: &Segment| segment.kind == elf::PT_LOAD && segment.has_file_header && segment.sections.is_empty();
        let moves_nothing = match options.stack_header {
            StackHeader::IfThereIsRoom => self.has_room_for_header(&segments, options),
            StackHeader::IfHeadersAreAlone => segments.iter().any(holds_only_headers),
            StackHeader::Absent | StackHeader::Present { .. } => false,
        };
        if moves_nothing {
            segments.push(Segment::stack(false));
        }
        if !is_declared {
            let marker = |&kind| Segment { given_flags: Some(elf::PF_X.0), ..Segment::new(kind, Vec::new()) };
            segments.extend(options.markers.iter().flatten().map(marker));
        }
        if is_as_lld && !is_declared {
            self.complete_as_lld(&mut segments);
        }
        Ok(segments)
    }

    /// Whether one more program header leaves every address, and the bounds of every segment, as they are.
    fn has_room_for_header(&self, segments: &[Segment], options: &SegmentOptions) -> bool {
        let size = self.headers_size(segments.len() + 1, options);
        // Before zeros, the stored part of a segment ends with the headers.
        let leaves_room = |&first: &OutputId| {
            let first = &self.state.outputs[first];
            first.traits.contains(Traits::CONTENTS) && first.load_address % self.state.settings.max_page_size >= size
        };
        let mut with_headers = segments.iter().filter(|segment| segment.has_program_headers);
        (self.program.program_headers.is_empty() && !self.state.uses_headers_size)
            && with_headers.all(|segment| segment.sections.first().is_some_and(leaves_room))
    }

    fn allocated_outputs(&self) -> Vec<OutputId> {
        self.present_outputs().filter(|&id| self.state.outputs[id].traits.contains(Traits::ALLOCATED)).collect()
    }

    pub(crate) fn sort_by_load_address(&self, sections: &mut [OutputId]) {
        sections.sort_by_key(|&id| {
            let placed = &self.state.outputs[id];
            let goes_last = placed.size != 0 && !placed.traits.intersects(Traits::LOADED | Traits::THREAD_LOCAL);
            let stored_size = if placed.traits.contains(Traits::LOADED) { placed.size } else { 0 };
            (placed.load_address, placed.address, goes_last, stored_size)
        });
    }

    fn loaded_named(&self, name: &str) -> Option<OutputId> {
        self.present_output_named(name)
            .filter(|&id| self.state.outputs[id].traits.contains(Traits::LOADED) && self.state.outputs[id].size != 0)
    }

    fn leading_segments(&self) -> Vec<Segment> {
        let Some(interpreter) = self.loaded_named(".interp") else { return Vec::new() };
        vec![
            Segment { has_program_headers: true, ..Segment::new(elf::PT_PHDR, Vec::new()) },
            Segment::new(elf::PT_INTERP, vec![interpreter]),
        ]
    }

    fn processor_segment(&self, options: &SegmentOptions) -> Option<Segment> {
        let (section_type, kind) = options.processor_segment?;
        let section = self.present_outputs().find(|&id| self.state.outputs[id].section_type() == section_type)?;
        Some(Segment::new(kind, vec![section]))
    }

    /// Unwinders find Arm's index through its segment, so lld adds that even to those of `PHDRS`.
    pub(crate) fn has_unwind_segment(&self, options: &SegmentOptions) -> bool {
        self.processor_segment(options).is_some_and(|segment| segment.kind == elf::PT_ARM_EXIDX)
    }

    fn load_segments(&self, sections: &[OutputId], options: &SegmentOptions) -> Vec<Segment> {
        let page_size = self.state.settings.max_page_size;
        // GNU ld looks the region up by the section's name, so an orphan answers with that of the script's namesake.
        let region_of = |id: OutputId| {
            let namesake = self.program.output_named(&self.program.outputs[id].name, &self.state);
            let id = namesake
                .filter(|_| !self.program.follows(Switch::Orphans, id) && self.program.outputs[id].is_orphan)
                .unwrap_or(id);
            self.state.outputs[id].region.unwrap_or(crate::RegionId::unbounded())
        };
        let mut segments: Vec<Segment> = Vec::new();
        // What the current segment holds so far, and its last section.
        let mut current: Option<(bool, bool, OutputId)> = None;
        for &id in sections {
            let next = &self.state.outputs[id];
            let (is_writable, is_code) = (!next.traits.contains(Traits::READ_ONLY), next.traits.contains(Traits::CODE));
            let joined = current.filter(|&(has_writable, has_code, last_id)| {
                let last = &self.state.outputs[last_id];
                let end = last.load_address.wrapping_add(last.extent());
                let is_stored = |placed: &Placed| placed.traits.intersects(Traits::LOADED | Traits::THREAD_LOCAL);
                if last.load_address.wrapping_sub(last.address) != next.load_address.wrapping_sub(next.address)
                    || next.load_address < end
                    || end < last.load_address
                    || region_of(last_id) != region_of(id)
                {
                    return false;
                }
                // Two pages of the file cannot be mapped to one page of memory.
                if options.is_paged && end.wrapping_sub(1) / page_size == next.load_address / page_size {
                    return true;
                }
                let skips_a_page =
                    align_up(end, page_size).checked_add(page_size).is_some_and(|limit| limit <= next.load_address);
                let changes_access = (options.separates_code && has_code != is_code) || (is_writable && !has_writable);
                !(skips_a_page || (!is_stored(last) && is_stored(next)) || (options.is_paged && changes_access))
            });
            match (joined, segments.last_mut()) {
                (Some(_), Some(segment)) => segment.sections.push(id),
                _ => segments.push(Segment::new(elf::PT_LOAD, vec![id])),
            }
            let (has_writable, has_code) = joined.map_or((false, false), |(writable, code, _)| (writable, code));
            current = Some((has_writable || is_writable, has_code || is_code, id));
        }
        // Thread-local zeros take no memory of their own.
        if !self.program.dialect.has(Switch::ThreadLocals) {
            segments.retain(|segment| segment.sections.iter().any(|&id| !self.state.outputs[id].traits.is_tls_zeros()));
        }
        // With a `FILL`, room before the first section has a value already.
        let are_asked_for = self.state.uses_headers_size || self.loaded_named(".interp").is_some();
        let may_load_headers = options.is_paged
            && (are_asked_for || self.state.fills.is_empty())
            && !self.has_reserve_where_headers_go(sections, options);
        if self.program.dialect.has(Switch::HeadersSize) {
            segments = self.loads_as_lld(&segments);
            let is_loaded = may_load_headers && self.load_headers_as_lld(&mut segments, options);
            // An interpreter cannot do without the headers.
            if is_loaded || self.loaded_named(".interp").is_none() {
                return segments;
            }
        }
        if may_load_headers && !segments.is_empty() {
            self.load_headers(&mut segments, options);
        }
        segments
    }

    /// Loaded headers start a page, or one more below code, and their segment reaches from there to the first section.
    fn has_reserve_where_headers_go(&self, sections: &[OutputId], options: &SegmentOptions) -> bool {
        let page_size = self.state.settings.max_page_size.max(options.lld_page_size);
        let below = self.state.headers_size + if options.separates_code { page_size } else { 0 };
        let start = sections.first().map_or(0, |&first| self.state.outputs[first].load_address);
        self.reserved_in(&(start.saturating_sub(below) / page_size * page_size..start)).is_some()
    }

    /// The headers are loaded if the script uses `SIZEOF_HEADERS` or has left room for them in the first page, or if
    /// an interpreter will read them.
    fn load_headers(&self, segments: &mut Vec<Segment>, options: &SegmentOptions) {
        let first = &self.state.outputs[segments[0].sections[0]];
        let (page_size, size) = (self.state.settings.max_page_size, self.state.headers_size);
        let start = first.load_address & options.last_address;
        let is_asked_for = self.state.uses_headers_size
            || self.loaded_named(".interp").is_some()
            || start % page_size >= size % page_size;
        let Some(mut page) =
            start.checked_sub(size).filter(|_| is_asked_for).map(|below| below / page_size * page_size)
        else {
            return;
        };
        let shares_page = (page + size - 1) / page_size == start / page_size;
        if options.separates_code && first.traits.contains(Traits::CODE) && !(shares_page && page < page_size) {
            page -= if shares_page { page_size } else { 0 };
            segments.insert(0, Segment::for_headers(page));
        }
        (segments[0].has_file_header, segments[0].has_program_headers) = (true, true);
    }

    /// The segments that describe parts of the loaded ones.
    fn descriptive_segments(&self, sections: &[OutputId], options: &SegmentOptions) -> Vec<Segment> {
        let placed = |id: &OutputId| &self.state.outputs[*id];
        let sole = |kind, section: Option<OutputId>| section.map(|section| Segment::new(kind, vec![section]));
        let mut segments = Vec::from_iter(sole(elf::PT_DYNAMIC, self.loaded_named(".dynamic")));
        let is_note = |id: &OutputId| placed(id).section_type() == elf::SHT_NOTE;
        let runs =
            sections.chunk_by(|a, b| is_note(a) && is_note(b) && placed(a).alignment_log2 == placed(b).alignment_log2);
        segments.extend(runs.filter(|run| is_note(&run[0])).map(|run| Segment::new(elf::PT_NOTE, run.to_vec())));
        let template: Vec<OutputId> =
            sections.iter().filter(|id| placed(id).traits.contains(Traits::THREAD_LOCAL)).copied().collect();
        if !template.is_empty() {
            segments.push(Segment { given_flags: Some(elf::PF_R.0), ..Segment::new(elf::PT_TLS, template) });
        }
        segments.extend(sole(elf::PT_GNU_PROPERTY, self.loaded_named(".note.gnu.property")));
        segments.extend(sole(
            elf::PT_GNU_EH_FRAME,
            options.unwind_index.filter(|id| placed(id).traits.contains(Traits::LOADED)),
        ));
        segments.extend(sole(elf::PT_GNU_SFRAME, self.loaded_named(".sframe")));
        if let StackHeader::Present { is_executable } = options.stack_header {
            segments.push(Segment::stack(is_executable));
        }
        if let Some(range) = self.state.data_segment.relro_range() {
            let covered: Vec<OutputId> = sections
                .iter()
                .filter(|id| placed(id).extent() != 0 && range.contains(&placed(id).address))
                .copied()
                .collect();
            if !covered.is_empty() {
                segments.push(Segment { given_flags: Some(elf::PF_R.0), ..Segment::new(elf::PT_GNU_RELRO, covered) });
            }
        }
        segments
    }

    /// A section that names no segment goes where the last one that did went.
    fn declared_segments(&mut self, objects: &mut dyn Objects) -> Result<Vec<Segment>> {
        let is_gnu = self.program.dialect == Dialect::GNU;
        let mut script = self.evaluator(objects, Stage::Symbols);
        let mut segments = Vec::new();
        for header in &script.program.program_headers {
            let kind = elf::ProgramType(script.named_constant(&header.kind, SEGMENT_TYPES)?);
            // A name that is not defined, such as `SHF_ALLOC`, makes the value zero.
            let mut value_of =
                |expression| script.try_address(expression, 0, Stage::Final).map(Option::unwrap_or_default);
            let holds_headers = |segment: &Segment| segment.has_file_header || segment.has_program_headers;
            let lacks_headers = |earlier: &Segment| earlier.kind == elf::PT_LOAD && !holds_headers(earlier);
            if kind == elf::PT_LOAD
                && (header.has_file_header || header.has_program_headers)
                && segments.iter().any(lacks_headers)
                && is_gnu
            {
                let message =
                    format!("segment `{}` holds the headers, but an earlier PT_LOAD does not", header.name.text);
                return Err(error_at(&header.name.place, message));
            }
            segments.push(Segment {
                has_file_header: header.has_file_header,
                has_program_headers: header.has_program_headers,
                given_flags: header.flags.as_ref().map(&mut value_of).transpose()?.map(|flags| flags as u32),
                given_load_address: header.load_address.as_ref().map(&mut value_of).transpose()?,
                ..Segment::new(kind, Vec::new())
            });
        }
        let named_by = |id: OutputId| &self.program.outputs[id].syntax.trailer.program_headers;
        let mut names = self.program.ordered_outputs().map(named_by).find(|names| !names.is_empty());
        for id in self.program.ordered_outputs() {
            let placed = &self.state.outputs[id];
            let inherits = named_by(id).is_empty();
            names = if inherits { names } else { Some(named_by(id)) };
            let is_allocated = placed.traits.contains(Traits::ALLOCATED);
            let is_no_load = self.program.outputs[id].syntax.kind == tsugi_script::SectionKind::NoLoad;
            if !placed.exists() || (inherits && (is_no_load || !is_allocated)) {
                continue;
            }
            for name in names.into_iter().flatten().filter(|name| name.text != "NONE") {
                let Some(index) = self.program.program_headers.iter().position(|header| header.name.text == name.text)
                else {
                    let message = format!(
                        "section `{}` is assigned to `{}`, which PHDRS does not declare",
                        self.program.outputs[id].name, name.text
                    );
                    return Err(error_at(&name.place, message));
                };
                let kind = segments[index].kind;
                if placed.is_present()
                    && (is_allocated || kind != elf::PT_LOAD)
                    && !(inherits && kind == elf::PT_INTERP)
                {
                    segments[index].sections.push(id);
                }
            }
        }
        segments.iter_mut().for_each(|segment| self.sort_by_load_address(&mut segment.sections));
        if self.program.dialect.has(Switch::HeadersSize) && !self.state.banks.is_used {
            self.fill_declared_as_lld(&mut segments);
        }
        Ok(segments)
    }
}
