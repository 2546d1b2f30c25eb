//! What lld settles about output sections before it assigns any address, and GNU ld on the way or not at all:
//! which exist, their flags, their regions and their segments.

use hashbrown::{HashMap, HashSet};
use object::elf;
use tsugi_script::{Expression, Linker, SectionKind, SectionProperty, Term};

use crate::gather::adjust;
use crate::program::OverlayRole;
use crate::state::Presence;
use crate::{
    Dialect, InputFile, InputSection, Inputs, Layout, OutputId, RegionId, SegmentOptions, StackHeader, Step, Switch,
    Traits,
};

impl Layout {
    pub(crate) fn prearrange(&mut self) {
        if self.is_all_gnu() {
            return;
        }
        let order: Vec<OutputId> = self.program.ordered_outputs().collect();
        self.drop_unmentioned(&order);
        self.inherit_flags(&order);
        self.choose_regions(&order);
        for (id, leader) in self.segment_leaders() {
            // Planning gives each image and each part a place of its own.
            let is_planned = self.program.outputs[id].load_region.is_some() || self.whole_of(id) != id;
            let follows = id != leader
                && !(self.state.banks.is_used && is_planned)
                && self.program.follows(Switch::SegmentDistance, id);
            self.state.outputs[id].segment_leader = follows.then_some(leader);
        }
    }

    /// Notes which sections exist even without an input: those that do anything, or whose address an expression needs.
    pub(crate) fn note_mentions(&mut self) {
        if self.is_all_gnu() {
            return;
        }
        let mut named = HashSet::new();
        for expression in self.program.expressions() {
            expression.walk(&mut |part| match &part.term {
                Term::OfSection(property, name) if *property != SectionProperty::Size => {
                    named.extend(self.program.output_named(name.as_bytes(), &self.state));
                }
                _ => {}
            });
        }
        for (id, output) in self.program.outputs.entries().filter(|(_, output)| !output.discards()) {
            let acts = |step: &Step| match step {
                Step::Assign(id) => !self.program.assignments[*id].is_provided || self.state.is_needed[*id],
                Step::Assert(_) | Step::Data { .. } => true,
                Step::Inputs(_) | Step::Fill(_) => false,
            };
            self.state.outputs[id].is_mentioned = named.contains(&id)
                || output.dot_after.is_some()
                || output.steps.iter().any(acts)
                || output.attributes().any(reads_symbol);
        }
    }

    /// Gives sections the flags and alignment of the empty ones that lld makes, and marks those that take its tables.
    pub(crate) fn take_placeholders(&mut self, inputs: &Inputs<'_, '_>) {
        if self.is_all_gnu() {
            return;
        }
        let matcher = inputs.matcher.for_file(InputFile { name: b"", archive: None });
        let Some(&model) = self.state.settings.placeholders.first() else { return };
        let tables = [".comment", ".symtab", ".strtab", ".shstrtab"];
        let tables = tables.map(|name| InputSection { name: name.as_bytes(), flags: 0, ..model });
        for section in self.state.settings.placeholders.clone().iter().chain(&tables) {
            let by_rule = inputs.matcher.rule_of(matcher.first(section)).map(|rule| self.program.rules[rule].output);
            let taker = by_rule.or_else(|| self.program.output_named(section.name, &self.state));
            let Some(id) = taker.filter(|&id| !self.program.outputs[id].discards()) else { continue };
            let (kind, placed) = (self.program.outputs[id].syntax.kind, &mut self.state.outputs[id]);
            placed.takes_got |= section.name == b".got";
            if !section.has(elf::SHF_ALLOC) {
                placed.takes_table = true;
            } else if self.program.follows(Switch::Placeholders, id) {
                let traits = adjust(section.traits(), kind);
                let is_first = !placed.has_inputs && !placed.has_placeholder;
                let is_read_only =
                    traits.contains(Traits::READ_ONLY) && (is_first || placed.traits.contains(Traits::READ_ONLY));
                placed.traits |= if placed.has_inputs { traits } else { traits - Traits::CODE };
                placed.traits.set(Traits::READ_ONLY, is_read_only);
                if is_first {
                    placed.kind = Some(section.kind);
                }
                placed.alignment_log2 = placed.alignment_log2.max(section.alignment_log2);
                (placed.has_placeholder, placed.has_fixed_traits) = (true, true);
                placed.has_matched_placeholder |= by_rule.is_some();
            }
        }
    }

    pub(crate) fn is_all_gnu(&self) -> bool {
        self.program.dialect == Dialect::GNU && self.program.exceptions.is_empty()
    }

    fn drop_unmentioned(&mut self, order: &[OutputId]) {
        for &id in order.iter().filter(|&&id| self.program.follows(Switch::EmptySections, id)) {
            let placed = &mut self.state.outputs[id];
            if placed.presence != Presence::Disabled {
                placed.defines_symbols = placed.has_inputs || placed.is_mentioned;
                placed.presence = if placed.defines_symbols { Presence::Present } else { Presence::Unused };
            }
        }
    }

    fn inherit_flags(&mut self, order: &[OutputId]) {
        let inherited = Traits::ALLOCATED | Traits::READ_ONLY;
        let mut last = inherited;
        for &id in order.iter().filter(|&&id| !self.program.outputs[id].is_orphan) {
            let (kind, placed) = (self.program.outputs[id].syntax.kind, &mut self.state.outputs[id]);
            if placed.has_inputs || placed.has_placeholder {
                last = placed.traits & inherited;
            } else if placed.exists() && self.program.follows(Switch::InputlessSections, id) {
                let stored = if last.contains(Traits::ALLOCATED) { Traits::LOADED } else { Traits::empty() };
                placed.traits = match kind {
                    SectionKind::NoLoad => last,
                    SectionKind::NotAllocated => (last - Traits::ALLOCATED) | Traits::CONTENTS,
                    SectionKind::ReadOnly => last | stored | Traits::CONTENTS | Traits::READ_ONLY,
                    SectionKind::Normal => last | stored | Traits::CONTENTS,
                };
                placed.has_fixed_traits = true;
            }
        }
    }

    /// An orphan continues the region that the section before it names. Any other goes by the regions' attributes.
    fn choose_regions(&mut self, order: &[OutputId]) {
        let mut named_before = None;
        for &id in order {
            let (output, placed) = (&self.program.outputs[id], &mut self.state.outputs[id]);
            if !placed.exists() {
                continue;
            }
            let is_allocated = placed.traits.contains(Traits::ALLOCATED);
            let is_free = output.is_orphan && self.program.follows(Switch::Orphans, id);
            let named = match output.is_orphan {
                _ if is_free => named_before,
                true => output.region.filter(|&region| region != RegionId::unbounded()),
                false => output.syntax.trailer.region.as_ref().and(output.region),
            };
            named_before = named.filter(|_| is_allocated);
            if is_allocated && self.program.follows(Switch::RegionChoice, id) {
                let mut traits = placed.traits;
                traits.set(Traits::DATA, !traits.contains(Traits::READ_ONLY));
                let admitting = self.program.region_admitting(traits, Linker::Lld);
                placed.has_fixed_region = true;
                placed.region = named_before.or(admitting).or(Some(RegionId::unbounded()));
            } else if is_free {
                placed.region = named_before.or(placed.region);
            }
        }
    }

    pub(crate) fn takes_room(&self, id: OutputId) -> bool {
        self.state.outputs[id].exists() && self.state.outputs[id].traits.occupies_memory()
    }

    /// Each section that lld would load, with the first section of its segment.
    pub(crate) fn segment_leaders(&self) -> Vec<(OutputId, OutputId)> {
        if !self.program.program_headers.is_empty() {
            return self.declared_leaders();
        }
        let key = |id: OutputId| {
            let placed = &self.state.outputs[id];
            let region = placed.region.unwrap_or(RegionId::unbounded());
            (self.state.settings.access.class_of(self.access(id)), region, self.program.outputs[id].load_region)
        };
        let mut pairs: Vec<(OutputId, OutputId)> = Vec::new();
        for id in self.program.ordered_outputs().filter(|&id| self.takes_room(id)) {
            let output = &self.program.outputs[id];
            let has_own = output.syntax.load_address.is_some() || output.overlay == OverlayRole::Later;
            let joined = pairs.last().filter(|&&(last, leader)| {
                key(leader) == key(id) && !has_own && (self.is_relro(id) || !self.is_relro(last))
            });
            pairs.push((id, joined.map_or(id, |&(_, leader)| leader)));
        }
        pairs
    }

    /// Whether `PHDRS` leaves no segment for the name of an interpreter.
    pub fn declares_no_interpreter(&self) -> bool {
        let headers = &self.program.program_headers;
        !headers.is_empty() && !headers.iter().any(|header| is_type(&header.kind, "PT_INTERP", elf::PT_INTERP))
    }

    fn declared_leaders(&self) -> Vec<(OutputId, OutputId)> {
        let is_load = |kind: &Expression| is_type(kind, "PT_LOAD", elf::PT_LOAD);
        let loads = self.program.program_headers.iter().filter(|header| is_load(&header.kind));
        let mut current = loads.clone().next().map(|header| &header.name.text);
        let (mut leaders, mut pairs) = (HashMap::new(), Vec::new());
        for id in self.program.ordered_outputs() {
            if let names @ [_, ..] = &self.program.outputs[id].syntax.trailer.program_headers[..] {
                let mut declared = loads.clone().map(|header| &header.name.text);
                current = declared.rfind(|declared| names.iter().any(|name| name.text == **declared));
            }
            if let Some(segment) = current.filter(|_| self.takes_room(id)) {
                pairs.push((id, *leaders.entry(segment).or_insert(id)));
            }
        }
        pairs
    }

    /// `SIZEOF_HEADERS` as lld has it; 0 where that rule does not apply.
    pub(crate) fn least_headers_size(&self, options: &SegmentOptions) -> u64 {
        if !self.program.dialect.has(Switch::HeadersSize) {
            return 0;
        }
        // A declared segment counts even if it is left out for being empty.
        if let count @ 1.. = self.program.program_headers.len() as u64 {
            let count = count + u64::from(self.has_unwind_segment(options));
            return options.file_header_size + count * options.program_header_size;
        }
        let leaders: Vec<OutputId> =
            self.segment_leaders().into_iter().filter(|(id, leader)| id == leader).map(|(id, _)| id).collect();
        let placed = |id: OutputId| &self.state.outputs[id];
        // The headers are read-only data in no region.
        let takes_headers = |&id: &OutputId| {
            self.has_access_of_headers(id)
                && self.program.outputs[id].syntax.load_address.is_none()
                && self.program.outputs[id].load_region.is_none()
        };
        let sections: Vec<OutputId> = self.program.ordered_outputs().filter(|&id| placed(id).exists()).collect();
        let any = |test: &dyn Fn(OutputId) -> bool| sections.iter().any(|&id| test(id));
        let is_note = |&id: &OutputId| self.takes_room(id) && placed(id).section_type() == elf::SHT_NOTE;
        let notes =
            sections.chunk_by(|a, b| is_note(a) && is_note(b) && placed(*a).alignment() == placed(*b).alignment());
        let singles = [
            options.is_paged,
            options.is_paged && !leaders.first().is_some_and(takes_headers),
            any(&|id| placed(id).traits.contains(Traits::THREAD_LOCAL)),
            any(&|id| self.is_relro(id) && self.takes_room(id)),
            any(&|id| self.program.outputs[id].name == ".interp"),
            any(&|id| placed(id).section_type() == elf::SHT_DYNAMIC),
            any(&|id| options.processor_segment.is_some_and(|(kind, _)| placed(id).section_type() == kind)),
            options.unwind_index.is_some(),
            any(&|id| self.program.outputs[id].name == ".sframe"),
            any(&|id| self.program.outputs[id].name == ".note.gnu.property"),
            options.stack_header != StackHeader::Absent,
        ];
        let count = leaders.len()
            + notes.filter(|run| is_note(&run[0])).count()
            + singles.iter().filter(|&&is| is).count()
            + options.markers.iter().flatten().count();
        options.file_header_size + count as u64 * options.program_header_size
    }
}

fn reads_symbol(expression: &Expression) -> bool {
    let mut reads = false;
    expression.walk(&mut |part| reads |= matches!(part.term, Term::Symbol(_)));
    reads
}

/// Whether a segment's type is this one, by its name or its number.
fn is_type(given: &Expression, name: &str, kind: elf::ProgramType) -> bool {
    match &given.term {
        Term::Symbol(word) => word == name,
        Term::Number { value, .. } => *value == u64::from(kind.0),
        _ => false,
    }
}
