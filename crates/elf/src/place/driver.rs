//! Drives the layout engine until sizes, veneers and segments have settled.

use bstr::ByteSlice;
use hashbrown::HashMap;
use object::elf;
use tsugi_base::{Diagnostic, Diagnostics, Id, Result};
use tsugi_layout::{
    Described, FileImage, GatherOptions, InputSection, Layout, Matcher, ObjectSymbol, Objects, OutputId, SectionId,
    Segment, SegmentOptions, Site, Switch, Traits,
};
use tsugi_script::Sort;

use super::ordering;
use crate::addresses::{FILE_HEADER, MAX_ROUNDS, Placement, ScriptView, adopt_script_symbols};
use crate::cpu::Cpu;
use crate::inputs::{Body, Inputs, Live, Sequence, made_section};
use crate::options::{Options, Paging};
use crate::quirks::has_default_script;
use crate::rewrite::{eh_frame, merge};
use crate::select::Frames;
use crate::synthesise::{Notes, Tables, permissions};
use crate::target::Target;

/// The sections to place, in the order in which rules meet them.
pub fn section_order(inputs: &Inputs, live: &Live) -> Vec<SectionId> {
    // The linker's own sections count as the last ones of the files that they are given to.
    let first_made =
        inputs.tables.iter().rev().find_map(|table| table.sections().next_back()).map_or(0, |last| last.index() + 1);
    let mut made: Vec<SectionId> =
        inputs.sections.ids().skip(first_made).filter(|&id| inputs.sections[id].is_synthetic).collect();
    // Of those ahead of all objects, notes are the last: Arm's build id follows the glue, and so can go in front of it.
    made.sort_by_key(|&id| {
        let section = &inputs.sections[id];
        (section.file, section.file.index() == 0 && section.kind == elf::SHT_NOTE)
    });
    let mut made = made.into_iter().peekable();
    let mut order = Vec::with_capacity(inputs.sections.len());
    for (file, table) in inputs.tables.entries() {
        let own = table.sections().filter(|&id| live[id] || inputs.idle_routines.contains(&id));
        if table.added.is_empty() {
            order.extend(own);
        } else {
            let mut followers = HashMap::<_, Vec<_>>::new();
            table.added.iter().for_each(|&(host, id)| followers.entry(host).or_default().push(id));
            order.extend(own.flat_map(|id| std::iter::once(id).chain(followers.remove(&id).unwrap_or_default())));
        }
        order.extend(std::iter::from_fn(|| made.next_if(|&id| inputs.sections[id].file == file)));
    }
    if let Some(shrinkage) = &inputs.shrinkage {
        order = rearranged(order, &shrinkage.sequences);
    }
    inputs.idle_routines.iter().for_each(|idle| order.retain(|id| id != idle));
    order
}

fn rearranged(order: Vec<SectionId>, sequences: &[Sequence]) -> Vec<SectionId> {
    let moved = sequences.iter().flat_map(|sequence| &sequence.sections).map(|&id| (id, &[][..]));
    let in_place: HashMap<SectionId, &[SectionId]> =
        moved.chain(sequences.iter().map(|it| (it.place, &it.sections[..]))).collect();
    order.iter().flat_map(|id| in_place.get(id).copied().unwrap_or(std::slice::from_ref(id))).copied().collect()
}

pub fn gather_options(options: &Options) -> GatherOptions<'_> {
    let sort = options.section_sort.unwrap_or(Sort::Unspecified);
    GatherOptions {
        sort,
        section_starts: &options.section_starts,
        orphans: options.orphans,
        unique: &options.sections.unique,
    }
}

/// Gives each section its place in the script.
pub fn gather(
    inputs: &Inputs,
    described: &tsugi_layout::Inputs<'_, '_>,
    layout: &mut Layout,
    objects: &mut ScriptView<'_>,
    options: &Options,
    diagnostics: &Diagnostics,
) -> Result<()> {
    layout.gather(described, &gather_options(options), objects, diagnostics)?;
    ordering::shuffle(inputs, layout, options);
    ordering::apply(inputs, layout, options, diagnostics);
    if options.guards.warns_of_further_rules {
        layout.report_further_rules(&Described { files: &inputs.origins, sections: &inputs.sections }, diagnostics);
    }
    layout.provide_section_bounds();
    if let (Paging::WritableText, Some(text)) = (options.paging, layout.present_output_named(".text")) {
        layout.state.outputs[text].traits -= Traits::READ_ONLY;
    }
    Ok(())
}

/// Reports the sections that do not fit, or that overlap.
pub fn check(
    layout: &Layout,
    described: &Described<'_, '_>,
    target: Target,
    options: &Options,
    diagnostics: &Diagnostics,
) {
    layout.check_regions(described, diagnostics);

    if !options.skips_section_checks {
        layout.check_addresses(target.last_address(), target.cpu.quirks.requires_regions, diagnostics);
    }
}

impl Placement<'_> {
    pub fn gather(&mut self, live: &Live, matcher: &Matcher) -> Result<()> {
        let inputs = &*self.inputs;
        let order = section_order(inputs, live);
        let described = tsugi_layout::Inputs {
            files: &inputs.origins,
            sections: &inputs.sections,
            matcher,
            matches: &inputs.matches,
            order: &order,
        };
        gather(
            inputs,
            &described,
            self.layout,
            &mut ScriptView::new(&inputs.symbols, &inputs.definitions, self.edits),
            self.options,
            self.diagnostics,
        )?;
        let is_placed = |id: SectionId| self.layout.state.positions[id].output.is_some();
        for id in inputs.describers().filter(|&id| is_placed(id) && inputs.sections[id].size != 0) {
            // A relocation would tell of it in its own time, and with more detail.
            if let Some(gone) =
                inputs.described_by(id).filter(|&gone| !is_placed(gone) && !inputs.bodies[id].has_relocations())
            {
                let ([own, gone], file) =
                    ([id, gone].map(|id| inputs.sections[id].name.as_bstr()), inputs.origins[inputs.sections[id].file]);
                self.diagnostics.report(Diagnostic::error(format!(
                    "{file}: section `{own}` is kept, but `{gone}`, which it describes, is not"
                )));
            }
        }
        Ok(())
    }

    pub fn merge(&mut self) {
        let is_exact = !(self.inputs.linkage.is_dynamic && has_default_script(&self.layout.program));
        merge::merge(self.inputs, &self.layout.state, self.edits, is_exact);
    }

    /// It comes after merging, so that no input's size depends on the part that it is in.
    pub fn divide(&mut self) {
        self.layout.divide();
        for (part, size) in self.layout.parts_to_pack() {
            let name = [&self.layout.program.outputs[part].name[..], b".packed"].concat().leak();
            let section =
                InputSection { size, ..made_section(Id::new(0), name, elf::SHT_PROGBITS, elf::SHF_ALLOC.0, 1) };
            let image = self.inputs.add_section(section, Body::default(), None);
            self.layout.pack(part, section.name.into(), image, size);
        }
    }

    pub fn settle(&mut self, cpu: &mut dyn Cpu, frames: &mut Frames, tables: &Tables) -> Result<FileImage> {
        let notes = &tables.notes;
        let options = segment_options(self.inputs, self.layout, notes, self.options);
        let frame_sizes = frames.edit(self.inputs, self.layout, self.edits);
        if let Some(header) = notes.eh_frame_header {
            self.inputs.sections[header].size = frames.header_size();
            if let Some(id) = frames.unindexed {
                let file = self.inputs.origins[self.inputs.sections[id].file];
                let warning = Diagnostic::warning(format!(
                    "{file}: `.eh_frame` cannot be parsed, so `.eh_frame_hdr` gets no table"
                ))
                .of_lint("unreadable-unwind-table");
                self.diagnostics.report(warning.note("unwinders will search the records one by one"));
            }
        }
        self.layout.remove_empty_sections(
            &mut self.inputs.sections,
            &mut ScriptView::new(&self.inputs.symbols, &self.inputs.definitions, self.edits),
        )?;
        tables.dynamic.fit_to_outputs(self.inputs, self.layout, self.options);
        self.layout.estimate_headers_size(&options);
        self.layout.assign_addresses(
            &mut self.inputs.sections,
            &mut ScriptView::new(&self.inputs.symbols, &self.inputs.definitions, self.edits),
        )?;
        let wants_file_header = self.layout.state.script_symbol(FILE_HEADER).is_none()
            && (&mut ScriptView::new(&self.inputs.symbols, &self.inputs.definitions, self.edits) as &mut dyn Objects)
                .symbol(FILE_HEADER)
                == ObjectSymbol::Wanted;
        if wants_file_header {
            self.layout.state.define_address(FILE_HEADER, 0);
        }
        adopt_script_symbols(self.inputs, self.layout);
        let is_stale = frame_sizes.iter().any(|&(id, size)| self.inputs.sections[id].size != size)
            || (!frame_sizes.is_empty() && self.layout.program.dialect.has(Switch::FrameRecords));
        for (id, size) in frame_sizes {
            if self.layout.program.dialect.has(Switch::FrameRecords) && Some(id) != frames.first {
                self.inputs.sections[id].alignment_log2 = eh_frame::LLD_ALIGNMENT.ilog2() as u8;
            }
            (self.inputs.sections[id].size, self.inputs.sections[id].is_vacated) = (size, size == 0);
        }
        if self.grow_tables(tables) || is_stale {
            self.again()?;
        }
        let segments = self.settle_code(cpu, tables, &options)?;
        self.layout.check_moves()?;
        let mut file = self.layout.file_image(segments, &options, self.diagnostics)?;
        if self.options.lld.hides_code {
            permissions::hide_code(&mut file.segments, self.layout)?;
        }
        if wants_file_header {
            match file.segments.iter().find(|segment| segment.kind == elf::PT_LOAD && segment.has_file_header) {
                Some(segment) => self.layout.state.define_address(FILE_HEADER, segment.address),
                None => self.layout.state.undefine(FILE_HEADER),
            }
        }
        self.layout.finish(
            &mut ScriptView::new(&self.inputs.symbols, &self.inputs.definitions, self.edits),
            self.diagnostics,
        )?;
        adopt_script_symbols(self.inputs, self.layout);
        cpu.finish(self);
        let described = Described { files: &self.inputs.origins, sections: &self.inputs.sections };
        check(self.layout, &described, self.inputs.target, self.options, self.diagnostics);
        permissions::check_segments(&file.segments, self.layout, self.options, self.diagnostics);
        if self.options.guards.warns_of_section_alignment {
            self.layout.report_alignment_gaps(self.diagnostics);
        }
        Ok(file)
    }

    fn grow_tables(&mut self, tables: &Tables) -> bool {
        let outgrown = tables.dynamic.outgrown_table(self, &tables.got);
        outgrown.inspect(|&(section, size)| self.inputs.sections[section].size = size).is_some()
    }

    /// Veneers depend on addresses, those for errata to the byte, and settling the segments may move the code.
    fn settle_code(&mut self, cpu: &mut dyn Cpu, tables: &Tables, options: &SegmentOptions) -> Result<Vec<Segment>> {
        let extents = |layout: &Layout| -> Vec<(u64, u64)> {
            let code = layout.state.outputs.iter().filter(|output| output.traits.contains(Traits::CODE));
            code.map(|output| (output.address, output.size)).collect()
        };
        cpu.add_veneers(self)?;
        for _ in 0..MAX_ROUNDS {
            let before = extents(self.layout);
            let segments = self.settle_segments(cpu, tables, options)?;
            if extents(self.layout) == before || !cpu.revise_veneers(self)? {
                return Ok(segments);
            }
        }
        Err(self.unsettled(None))
    }

    /// The number of segments gives the size of the headers, which may move the sections and so change that number.
    fn settle_segments(
        &mut self,
        cpu: &mut dyn Cpu,
        tables: &Tables,
        options: &SegmentOptions,
    ) -> Result<Vec<Segment>> {
        /// After this many rounds the headers only grow, which ends any see-saw.
        const FREE_ROUNDS: usize = 4;
        let mut is_size_known = self.layout.state.uses_headers_size;
        let (mut is_stale, mut moved) = (false, None);
        for round in 0..MAX_ROUNDS {
            if cpu.relax(self)? || is_stale {
                self.again()?;
            }
            moved = self.sort_linked_sections();
            let segments = self
                .layout
                .segments(options, &mut ScriptView::new(&self.inputs.symbols, &self.inputs.definitions, self.edits))?;
            let (old, new) = (self.layout.state.headers_size, self.layout.headers_size(segments.len(), options));
            let resizes = new > old || (new < old && round < FREE_ROUNDS);
            self.layout.state.headers_size = if resizes { new } else { old };
            let has_grown = self.grow_tables(tables);
            is_stale = !std::mem::replace(&mut is_size_known, true) || has_grown || resizes || moved.is_some();
            if !is_stale {
                return Ok(segments);
            }
        }
        Err(self.unsettled(moved))
    }

    /// Within a rule, `SHF_LINK_ORDER` sections follow the order of the sections that they describe.
    /// Returns an output section whose order this changed.
    fn sort_linked_sections(&mut self) -> Option<OutputId> {
        let (inputs, Layout { members, state, program }) = (&*self.inputs, &mut *self.layout);
        let mut changed = None;
        for (members, rule) in members.iter_mut().zip(program.rules.iter()) {
            let is_as_lld = program.dialect_at(Site::Output(rule.output)).has(Switch::LinkOrder);
            let key = |&id: &SectionId| {
                let address = |code| if is_as_lld { state.address_of(code) } else { state.load_address_of(code) };
                let place = inputs.described_by(id).and_then(|code| Some((address(code)?, inputs.sections[code].size)));
                // An entry of the linker's own covers the code before all others.
                (is_as_lld && place.is_none() && !inputs.sections[id].is_unwind_index(), place)
            };
            if state.outputs[rule.output].has_linked_inputs && !members.iter().is_sorted_by_key(key) {
                members.sort_by_cached_key(key);
                changed = Some(rule.output);
            }
        }
        changed
    }
}

pub fn segment_options(inputs: &Inputs, layout: &Layout, notes: &Notes, options: &Options) -> SegmentOptions {
    let target = inputs.target;
    SegmentOptions {
        file_header_size: target.file_header_size(),
        program_header_size: target.program_header_size(),
        last_address: target.last_address(),
        is_paged: options.paging == Paging::Paged,
        separates_code: options.separates_code.unwrap_or(target.cpu.separates_code),
        lld_page_size: options.max_page_size.unwrap_or(target.cpu.quirks.lld_page_size),
        stack_header: permissions::stack_header(inputs, &layout.program, options),
        stack_size: options.stack_size,
        processor_segment: target.cpu.own_segment,
        markers: options.lld.openbsd_markers,
        separates_loads: options.lld.separates_loads,
        unwind_index: notes.eh_frame_header.and_then(|header| layout.state.positions[header].output),
    }
}
