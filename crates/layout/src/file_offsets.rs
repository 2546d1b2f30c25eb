//! Where sections and segments lie in the file. Within a loaded segment, the file mirrors the load addresses.

use object::elf;
use tsugi_base::{Diagnostic, Diagnostics, IdVec, Result, units};
use tsugi_image::Fill;

use crate::{Layout, OutputId, Placed, Segment, SegmentOptions, Traits, align_up};

/// Far above any real image, and far below what would fill a disk by accident.
pub const MAX_FILE_SIZE: u64 = 64 << 30;

pub struct FileImage {
    pub segments: Vec<Segment>,
    pub offsets: IdVec<OutputId, u64>,
    pub gaps: Vec<GapInFile>,
    /// Where the last section ends.
    pub end: u64,
}

/// The name of each section that holds a filled gap. Scripts often have a `.fill` of their own.
pub const GAP_SECTION: &str = ".tsugi.fill";

/// A filled gap, or a part of one, in an ELF file.
pub struct GapInFile {
    pub fill: Fill,
    pub address: u64,
    pub offset: u64,
}

struct Placer<'p> {
    layout: &'p Layout,
    options: &'p SegmentOptions,
    diagnostics: &'p Diagnostics,
    offsets: IdVec<OutputId, Option<u64>>,
    headers_size: u64,
    cursor: u64,
}

impl Layout {
    pub fn file_image(
        &self,
        mut segments: Vec<Segment>,
        options: &SegmentOptions,
        diagnostics: &Diagnostics,
    ) -> Result<FileImage> {
        let headers_size = self.headers_size(segments.len(), options);
        let offsets = IdVec::filled(None, self.program.outputs.len());
        let mut placer = Placer { layout: self, options, diagnostics, offsets, headers_size, cursor: headers_size };
        let mut loads: Vec<&mut Segment> = segments.iter_mut().filter(|segment| segment.kind == elf::PT_LOAD).collect();
        loads.sort_by_key(|segment| (!segment.has_file_header, placer.start_of(segment).1));
        loads.into_iter().try_for_each(|segment| placer.load_segment(segment))?;
        for id in self.present_outputs() {
            placer.loose_section(id)?;
        }
        let headers =
            segments.iter().find(|segment| segment.kind == elf::PT_LOAD && segment.has_program_headers).cloned();
        for segment in segments.iter_mut().filter(|segment| segment.kind != elf::PT_LOAD) {
            placer.describe(segment, headers.as_ref())?;
        }
        Ok(FileImage {
            segments,
            offsets: placer.offsets.iter().map(|offset| offset.unwrap_or(0)).collect(),
            gaps: Vec::new(),
            end: placer.cursor,
        })
    }
}

fn is_stored(placed: &Placed) -> bool {
    placed.section_type() != elf::SHT_NOBITS
}

impl Placer<'_> {
    fn placed(&self, segment: &Segment) -> impl Iterator<Item = &Placed> {
        segment.sections.iter().map(|&id| &self.layout.state.outputs[id])
    }

    /// The run and load address of a segment's first section.
    fn start_of(&self, segment: &Segment) -> (u64, u64) {
        let first = self.placed(segment).next();
        let address = first.map_or(segment.given_address.unwrap_or(0), |first| first.address);
        (address, segment.given_load_address.unwrap_or(first.map_or(0, |first| first.load_address)))
    }

    fn start(&self, segment: &mut Segment) {
        (segment.address, segment.load_address) = self.start_of(segment);
        segment.alignment = self.placed(segment).map(Placed::alignment).fold(segment.alignment.max(1), u64::max);
        let access = |placed: &Placed| {
            let write = if placed.is_marked_writable() { elf::PF_W.0 } else { 0 };
            elf::PF_R.0 | write | if placed.is_marked_executable() { elf::PF_X.0 } else { 0 }
        };
        let of_headers = if segment.has_program_headers || segment.has_file_header { elf::PF_R.0 } else { 0 };
        segment.flags = segment
            .given_flags
            .unwrap_or_else(|| self.placed(segment).map(access).fold(of_headers, |all, one| all | one));
    }

    fn load_segment(&mut self, segment: &mut Segment) -> Result<()> {
        self.start(segment);
        if self.options.is_paged {
            segment.alignment = segment.alignment.max(self.layout.state.settings.max_page_size);
        }
        let has_headers = segment.has_file_header || segment.has_program_headers;
        let may_share_page = has_headers || !self.options.separates_loads;
        let mut offset = if may_share_page { self.cursor } else { align_up(self.cursor, segment.alignment) };
        if !segment.sections.is_empty() || segment.gap_size != 0 {
            offset = offset.saturating_add(segment.address.wrapping_sub(offset) % segment.alignment);
        }
        segment.offset = offset;
        if has_headers {
            segment.offset = if segment.has_file_header { 0 } else { self.options.file_header_size };
            let size = offset - segment.offset;
            (segment.file_size, segment.memory_size) = (self.headers_size - segment.offset, size);
            if let Some(&first) = segment.sections.first() {
                let name = &self.layout.program.outputs[first].syntax.name;
                let load_address = segment.given_load_address.or(segment.load_address.checked_sub(size));
                (segment.address, segment.load_address) =
                    segment.address.checked_sub(size).zip(load_address).ok_or_else(|| {
                        Diagnostic::error(format!(
                            "there is no room for the program headers below section `{}`",
                            name.text
                        ))
                        .at(name.place.clone(), "")
                        .note("leave SIZEOF_HEADERS free at the start of the segment, or link with -N")
                    })?;
            }
        }
        for &id in &segment.sections {
            let placed = &self.layout.state.outputs[id];
            let mut start = placed.load_address.wrapping_sub(segment.load_address);
            if placed.traits.is_tls_zeros() {
                self.offsets[id] = Some(segment.offset.wrapping_add(placed.address.wrapping_sub(segment.address)));
                continue;
            }
            if placed.load_address < segment.load_address.wrapping_add(segment.memory_size) {
                start = segment.memory_size;
            }
            if is_stored(placed) && placed.size != 0 && start != placed.address.wrapping_sub(segment.address) {
                let name = &self.layout.program.outputs[id].syntax.name;
                let message = format!("the segment of section `{}` does not map it to its address", name.text);
                let remedy = "sections in one segment need the same distance between run and load address";
                self.diagnostics.report(
                    Diagnostic::warning(message).of_lint("segment-mismatch").at(name.place.clone(), "").note(remedy),
                );
            }
            segment.memory_size = start.saturating_add(placed.size);
            self.offsets[id] =
                Some(segment.offset.saturating_add(if is_stored(placed) { start } else { segment.file_size }));
            if is_stored(placed) {
                segment.file_size = segment.memory_size;
                self.advance_to(segment.offset.saturating_add(segment.file_size), id)?;
            }
        }
        if segment.gap_size != 0 {
            segment.file_size = segment.file_size.saturating_add(segment.gap_size);
            segment.memory_size = segment.file_size;
            self.cursor = self.cursor.max(segment.offset.saturating_add(segment.file_size)).min(MAX_FILE_SIZE);
        }
        if segment.file_size == 0 {
            // Nothing is read from there, but tools expect an offset inside the file.
            segment.offset %= segment.alignment;
            segment.sections.iter().for_each(|&id| self.offsets[id] = Some(segment.offset));
        }
        Ok(())
    }

    fn loose_section(&mut self, id: OutputId) -> Result<()> {
        let placed = &self.layout.state.outputs[id];
        if self.offsets[id].is_none() {
            let offset = align_up(self.cursor, placed.alignment().min(self.layout.state.settings.max_page_size));
            self.offsets[id] = Some(offset);
            if is_stored(placed) {
                self.advance_to(offset.saturating_add(placed.size), id)?;
            }
        }
        Ok(())
    }

    fn advance_to(&mut self, end: u64, id: OutputId) -> Result<()> {
        if end > MAX_FILE_SIZE.min(self.options.last_address) {
            let name = &self.layout.program.outputs[id].syntax.name;
            let limit = units::size(MAX_FILE_SIZE.min(self.options.last_address.saturating_add(1)));
            let message =
                format!("section `{}` would end {} into the file; the limit is {limit}", name.text, units::size(end));
            return Err(Diagnostic::error(message)
                .at(name.place.clone(), "")
                .note("a gap inside a section or a segment is stored too")
                .into());
        }
        self.cursor = self.cursor.max(end);
        Ok(())
    }

    /// Fills in a segment that only points into the file. `headers` is the segment that loads the program headers.
    fn describe(&self, segment: &mut Segment, headers: Option<&Segment>) -> Result<()> {
        self.start(segment);
        if segment.kind == elf::PT_PHDR {
            let Some(load) = headers else {
                tsugi_base::bail!("there is a PT_PHDR segment, but no PT_LOAD segment covers the program headers")
            };
            segment.offset = self.options.file_header_size;
            segment.address = load.address.wrapping_add(segment.offset - load.offset);
            segment.load_address = load.load_address.wrapping_add(segment.offset - load.offset);
            (segment.file_size, segment.memory_size) =
                (self.headers_size - segment.offset, self.headers_size - segment.offset);
            segment.alignment = if self.options.last_address == u64::MAX { 8 } else { 4 };
        } else if segment.kind == elf::PT_GNU_STACK {
            (segment.memory_size, segment.alignment) = (self.options.stack_size, 16);
        }
        let Some(&first) = segment.sections.first() else { return Ok(()) };
        segment.offset = self.offsets[first].unwrap_or(0);
        for &id in &segment.sections {
            let placed = &self.layout.state.outputs[id];
            if placed.traits.contains(Traits::ALLOCATED) {
                let start = placed.load_address.saturating_sub(segment.load_address);
                segment.memory_size = start.max(segment.memory_size).wrapping_add(placed.size);
            }
            if is_stored(placed) {
                // An empty section that no segment loads can lie before the first one in the file.
                let end = self.offsets[id].unwrap_or(0).wrapping_add(placed.size);
                segment.file_size = end.saturating_sub(segment.offset);
            }
        }
        if let (elf::PT_GNU_RELRO, Some(range)) = (segment.kind, self.layout.state.data_segment.relro_range()) {
            segment.memory_size = range.end.wrapping_sub(segment.address);
            (segment.file_size, segment.alignment) = (segment.memory_size, 1);
        }
        Ok(())
    }
}
