//! The program headers of lld's dialect.
//!
//! GNU ld forms segments from addresses, and lets code and data that share a page share a segment, which is then
//! writable and executable. lld forms them from the script alone, in its order: a new one starts wherever the access,
//! the region or the way of loading changes. So empty sections count too, and a gap inside a segment is stored.

use object::elf;

use crate::{AccessRules, Layout, OutputId, RegionId, Segment, SegmentOptions, Traits};

/// lld stores a gap of any size, such as the one between flash and RAM in a script without `MEMORY`.
const MAX_STORED_GAP: u64 = 16 << 20;

const READ: u32 = elf::PF_R.0;
const WRITE: u32 = elf::PF_W.0;
const EXECUTE: u32 = elf::PF_X.0;

impl AccessRules {
    /// Equal for two kinds of access that may share a segment.
    pub(crate) fn class_of(self, access: u32) -> u32 {
        match access {
            EXECUTE if !self.separates_unreadable_code => READ | EXECUTE,
            READ if self.joins_constants_with_code => READ | EXECUTE,
            _ => access,
        }
    }
}

impl Layout {
    /// A section's access, as the flags of a segment.
    pub(crate) fn access(&self, id: OutputId) -> u32 {
        let (placed, rules) = (&self.state.outputs[id], self.state.settings.access);
        let is_unreadable = rules.hides_all_code || (placed.has_inputs && !placed.has_readable_inputs);
        match (placed.traits.contains(Traits::READ_ONLY), placed.traits.contains(Traits::CODE)) {
            _ if rules.allows_everything => READ | WRITE | EXECUTE,
            (true, true) if is_unreadable => EXECUTE,
            (true, true) => READ | EXECUTE,
            (true, false) => READ,
            (false, true) => READ | WRITE | EXECUTE,
            (false, false) => READ | WRITE,
        }
    }

    pub(crate) fn has_access_of_headers(&self, id: OutputId) -> bool {
        let rules = self.state.settings.access;
        rules.allows_everything || rules.class_of(self.access(id)) == rules.class_of(READ)
    }

    fn joint_access(&self, sections: &[OutputId]) -> u32 {
        sections.iter().fold(0, |all, &id| all | self.access(id))
    }

    fn is_empty(&self, sections: &[OutputId]) -> bool {
        sections.iter().all(|&id| self.state.outputs[id].extent() == 0)
    }

    /// `by_address` holds GNU ld's segments. Parts and images that were planned have their places in those.
    pub(crate) fn loads_as_lld(&self, by_address: &[Segment]) -> Vec<Segment> {
        let mut pairs = self.segment_leaders();
        if self.state.banks.is_used {
            let filled = |id: &&OutputId| self.state.outputs[**id].size != 0;
            let with_leader =
                |it: &Segment| Vec::from_iter(it.sections.iter().filter(filled).map(|&id| (id, it.sections[0])));
            pairs = by_address.iter().flat_map(with_leader).collect();
        }
        let class = |id| self.state.settings.access.class_of(self.access(id));
        let joins = |&(last, leader): &(OutputId, OutputId), &(next, own_leader): &(OutputId, OutputId)| {
            let (before, after) = (&self.state.outputs[last], &self.state.outputs[next]);
            leader == own_leader
                && class(last) == class(next)
                && before.load_address.wrapping_sub(before.address) == after.load_address.wrapping_sub(after.address)
                && after.address.checked_sub(before.end()).is_some_and(|gap| gap < MAX_STORED_GAP)
        };
        let runs = pairs.chunk_by(joins).map(|run| Vec::from_iter(run.iter().map(|&(id, _)| id)));
        let load =
            |run: Vec<_>| Segment { given_flags: Some(self.joint_access(&run)), ..Segment::new(elf::PT_LOAD, run) };
        runs.filter(|run| !self.is_empty(run)).map(load).collect()
    }

    /// Loads the headers as read-only data if they fit in the page of the lowest section, and says whether they do.
    pub(crate) fn load_headers_as_lld(&self, segments: &mut Vec<Segment>, options: &SegmentOptions) -> bool {
        let allocated = |id: &OutputId| {
            self.state.outputs[*id].exists() && self.state.outputs[*id].traits.contains(Traits::ALLOCATED)
        };
        let sections = self.program.ordered_outputs().filter(allocated);
        let Some(lowest) = sections.min_by_key(|&id| self.state.outputs[id].address) else { return false };
        let address = self.state.outputs[lowest].address;
        let room = address % options.lld_page_size;
        if room < self.state.headers_size {
            return false;
        }
        let takes_headers = segments.first().is_some_and(|segment| {
            let placed = &self.state.outputs[segment.sections[0]];
            placed.address == address
                && self.has_access_of_headers(segment.sections[0])
                && placed.load_address == placed.address
                && placed.region.is_none_or(|region| region == RegionId::unbounded())
        });
        if !takes_headers {
            segments.insert(0, Segment::for_headers(address - room));
        }
        (segments[0].has_file_header, segments[0].has_program_headers) = (true, true);
        segments[0].given_flags = segments[0].given_flags.map(|flags| flags | READ);
        segments[0].alignment = options.lld_page_size;
        true
    }

    /// Gives the declared segments their sections. One that names none goes where the last that did went, or else into
    /// the first that is loaded. The names have been checked.
    pub(crate) fn fill_declared_as_lld(&self, segments: &mut Vec<Segment>) {
        let headers = &self.program.program_headers;
        let mut current = Vec::from_iter(segments.iter().position(|segment| segment.kind == elf::PT_LOAD));
        segments.iter_mut().for_each(|segment| segment.sections.clear());
        for id in self.program.ordered_outputs() {
            let (names, placed) = (&self.program.outputs[id].syntax.trailer.program_headers, &self.state.outputs[id]);
            if !names.is_empty() {
                let is_named = |&index: &usize| names.iter().any(|name| name.text == headers[index].name.text);
                current = (0..headers.len()).filter(is_named).collect();
            }
            for &index in current.iter().filter(|_| placed.exists()) {
                let segment = &mut segments[index];
                let belongs = match segment.kind {
                    elf::PT_LOAD => self.takes_room(id),
                    elf::PT_INTERP => !names.is_empty(),
                    _ => !names.is_empty() || placed.traits.contains(Traits::ALLOCATED),
                };
                segment.sections.extend(belongs.then_some(id));
            }
        }
        for segment in segments.iter_mut() {
            let of_headers = if segment.has_file_header || segment.has_program_headers { READ } else { 0 };
            let access = if segment.sections.is_empty() { READ } else { self.joint_access(&segment.sections) };
            segment.given_flags.get_or_insert(access | of_headers);
            // A loaded segment cannot go backwards, or start with a section that has been left at another address.
            if segment.kind == elf::PT_LOAD
                && !segment.sections.is_sorted_by_key(|&id| self.state.outputs[id].load_address)
            {
                segment.sections.retain(|&id| self.state.outputs[id].size != 0);
                self.sort_by_load_address(&mut segment.sections);
            }
        }
        segments.retain(|it| {
            it.kind != elf::PT_LOAD || it.has_file_header || it.has_program_headers || !self.is_empty(&it.sections)
        });
    }

    /// Adds `PT_PHDR` and `PT_GNU_RELRO` where lld has them, and puts the headers in its order.
    pub(crate) fn complete_as_lld(&self, segments: &mut Vec<Segment>) {
        segments.retain(|segment| segment.kind != elf::PT_PHDR);
        if segments.iter().any(|segment| segment.has_program_headers) {
            segments.push(Segment { has_program_headers: true, ..Segment::new(elf::PT_PHDR, Vec::new()) });
        }
        let loads = segments.iter().filter(|segment| segment.kind == elf::PT_LOAD);
        let is_protected = |id: &&OutputId| self.is_relro(**id);
        let mut runs = loads.map(|it| {
            Vec::from_iter(it.sections.iter().skip_while(|id| !is_protected(id)).take_while(is_protected).copied())
        });
        if let Some(protected) = runs.find(|run| !self.is_empty(run))
            && segments.iter().all(|segment| segment.kind != elf::PT_GNU_RELRO)
        {
            segments.push(Segment { given_flags: Some(READ), ..Segment::new(elf::PT_GNU_RELRO, protected) });
        }
        const ORDER: [elf::ProgramType; 11] = [
            elf::PT_PHDR,
            elf::PT_INTERP,
            elf::PT_LOAD,
            elf::PT_TLS,
            elf::PT_DYNAMIC,
            elf::PT_GNU_RELRO,
            elf::PT_GNU_EH_FRAME,
            elf::PT_GNU_SFRAME,
            elf::PT_GNU_STACK,
            elf::PT_GNU_PROPERTY,
            elf::PT_NOTE,
        ];
        segments.sort_by_key(|segment| ORDER.iter().position(|&kind| kind == segment.kind).unwrap_or(ORDER.len()));
    }
}
