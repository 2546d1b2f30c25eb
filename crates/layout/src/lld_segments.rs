//! The loaded segments of lld's dialect.
//!
//! GNU ld lets code and data that share a page share a segment, which is then writable and executable. lld starts a
//! segment wherever the access changes. Where it would join sections that GNU ld keeps apart, they stay apart here:
//! such a segment stores the whole gap between them.

use object::elf;

use crate::{Layout, OutputId, RegionId, Segment, SegmentOptions, Traits};

impl Layout {
    fn access(&self, id: OutputId) -> Traits {
        self.state.outputs[id].traits & (Traits::READ_ONLY | Traits::CODE)
    }

    /// Splits segments so that each has one kind of access, and drops the parts that are empty.
    pub(crate) fn split_by_access(&self, segments: &[Segment]) -> Vec<Segment> {
        let joins = |&last: &OutputId, &next: &OutputId| {
            self.access(last) == self.access(next) && (self.is_relro(next) || !self.is_relro(last))
        };
        let mut parts = Vec::new();
        for segment in segments {
            let mut sections = segment.sections.clone();
            sections.retain(|&id| self.state.outputs[id].size != 0);
            let runs = sections.chunk_by(joins);
            let runs = runs.filter(|run| run.iter().any(|&id| self.state.outputs[id].extent() != 0));
            parts.extend(runs.map(|run| Segment::new(elf::PT_LOAD, run.to_vec())));
        }
        parts
    }

    /// Loads the headers as read-only data if they fit in the page of the lowest section, and says whether they do.
    pub(crate) fn load_headers_as_lld(&self, segments: &mut Vec<Segment>, options: &SegmentOptions) -> bool {
        let firsts = segments.iter().map(|segment| segment.sections[0]);
        let Some(lowest) = firsts.min_by_key(|&id| self.state.outputs[id].address) else { return false };
        let placed = &self.state.outputs[lowest];
        let room = placed.address % options.lld_page_size;
        if room < self.state.headers_size {
            return false;
        }
        let takes_headers = segments[0].sections[0] == lowest
            && self.access(lowest) == Traits::READ_ONLY
            && placed.load_address == placed.address
            && placed.region.is_none_or(|region| region == RegionId::unbounded());
        if !takes_headers {
            segments.insert(0, Segment::for_headers(placed.address - room));
        }
        (segments[0].has_file_header, segments[0].has_program_headers) = (true, true);
        segments[0].alignment = options.lld_page_size;
        true
    }
}
