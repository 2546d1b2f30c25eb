//! Gives each input section its rule, and each output section its properties.

use std::borrow::Cow;

use object::elf;
use rayon::prelude::*;
use tsugi_base::diagnostics::Provenance;
use tsugi_base::shares::filled;
use tsugi_base::{Diagnostics, Id, IdVec, Result};
use tsugi_script::SectionProperty;
use tsugi_script::{Constraint, Expression, Name, OutputSection, SectionKind, Sort, Term};

use crate::Unique;
use crate::inputs::{EXECUTE_ONLY, InputFile, InputSection, UNWIND_INDEX};
use crate::matching::PatternId;
use crate::sorting::{self, Entry};
use crate::state::Presence;
use crate::statement_list::StatementList;
use crate::value::Stage;
use crate::{
    Inputs, Layout, Objects, OrphanHandling, Output, OutputId, Position, RuleId, SectionId, Site, Statement, Step,
    Switch, Traits, made_up_place,
};

pub struct GatherOptions<'o> {
    /// What `--sort-section` asks for.
    pub sort: Sort,
    /// What `--section-start` and `-Ttext` ask for.
    pub section_starts: &'o [(String, u64)],
    pub orphans: OrphanHandling,
    pub unique: &'o Unique,
}

impl Layout {
    pub fn gather(
        &mut self,
        inputs: &Inputs<'_, '_>,
        options: &GatherOptions<'_>,
        objects: &mut dyn Objects,
        diagnostics: &Diagnostics,
    ) -> Result<()> {
        self.state.positions = filled(Position::default(), inputs.sections.len()).into();
        let (mut entries, mut orphans) = self.entries_by_rule(inputs, options.unique);
        self.disable_by_constraint(inputs, &mut entries, &mut orphans);
        let program = &self.program;
        let sorted =
            entries.par_iter_mut().zip(program.rules.par_iter()).enumerate().map(|(index, (entries, rule))| {
                if let Some(syntax) = &rule.syntax {
                    let dialect = program.dialect_at(Site::Rule(RuleId::new(index)));
                    sorting::sort(entries, dialect.reading_of(syntax), options.sort, dialect, inputs);
                }
                entries.iter().map(|&(section, _)| section).collect()
            });
        self.members = sorted.collect::<Vec<_>>().into();
        self.apply_section_starts(options.section_starts);
        self.describe_outputs(inputs, objects)?;
        self.note_mentions();
        self.take_placeholders(inputs);
        self.insert_beside_anchors()?;
        let floating = &self.program.floating;
        self.program.statements.retain(|it| !matches!(it, Statement::Output(id) if floating.contains(id)));
        let mut list = StatementList::take(self)?;
        self.place_orphans(&orphans, &mut list, inputs, options.orphans, options.unique, diagnostics);
        self.program.statements = list.into_statements();
        self.apply_alignment_attributes(objects)?;
        self.inherit_load_regions();
        self.align_thread_local_template();
        if let Some(text) = self.present_output_named(".text")
            && !self.program.follows(Switch::InputlessSections, text)
        {
            self.state.outputs[text].traits |= Traits::READ_ONLY;
        }
        Ok(())
    }

    fn order_in_dialect<'i>(&self, inputs: &Inputs<'i, '_>) -> Cow<'i, [SectionId]> {
        let mut order = Cow::Borrowed(inputs.order);
        let section = |id: &SectionId| &inputs.sections[*id];
        let is_ignored = |id: &SectionId| {
            let site =
                inputs.matcher.rule_of(inputs.matches[*id]).map(|rule| Site::Output(self.program.rules[rule].output));
            self.program.dialect_at(site.unwrap_or(Site::Link)).has(Switch::Placeholders)
        };
        if !self.is_all_gnu() {
            order.to_mut().retain(|id| {
                !(section(id).is_synthetic && section(id).is_vacated && section(id).size == 0 && is_ignored(id))
            });
        }
        if self.program.dialect.has(Switch::DynamicTables) {
            order.to_mut().sort_by_cached_key(|id| place_among_tables(section(id)));
        }
        if self.program.dialect.has(Switch::CommonsFirst) {
            order.to_mut().sort_by_key(|id| !(section(id).is_synthetic && section(id).name == b"COMMON"));
        }
        order
    }

    fn entries_by_rule(
        &mut self,
        inputs: &Inputs<'_, '_>,
        unique: &Unique,
    ) -> (IdVec<RuleId, Vec<Entry>>, Vec<SectionId>) {
        let mut entries = IdVec::filled(Vec::new(), self.program.rules.len());
        let mut orphans = Vec::new();
        let has_several_places = self.state.settings.spills_from_the_end || !self.program.classes.is_empty();
        let has_one_index = self.program.dialect.has(Switch::UnwindIndex);
        for &id in self.order_in_dialect(inputs).iter() {
            if has_one_index && let Some(pattern) = self.pattern_for_whole_index(id, inputs) {
                entries[inputs.matcher.patterns[pattern].rule].push((id, pattern));
                continue;
            }
            let Some(first) = inputs.matches[id].pattern.filter(|_| !unique.names(&inputs.sections[id])) else {
                orphans.push(id);
                continue;
            };
            if has_several_places {
                match self.place_after_spills(id, first, inputs) {
                    Some((rule, pattern, may_move_on)) => {
                        entries[rule].push((id, pattern));
                        self.state.may_move_on.extend(may_move_on.then_some(id));
                    }
                    None => orphans.push(id),
                }
                continue;
            }
            let rule = inputs.matcher.patterns[first].rule;
            entries[rule].push((id, first));
            let mut last_output = self.program.rules[rule].output;
            if self.state.settings.spills_between_regions
                && !self.program.outputs[last_output].discards()
                && !self.state.premises.reached.contains_key(&id)
            {
                for pattern in inputs.all_matches(id) {
                    let rule = inputs.matcher.patterns[pattern].rule;
                    let output = self.program.rules[rule].output;
                    if output != last_output && !self.program.outputs[output].discards() {
                        entries[rule].push((id, pattern));
                        last_output = output;
                    }
                }
            }
        }
        (entries, orphans)
    }

    /// To lld, all the unwind indexes that are not discarded form one section, named `.ARM.exidx`.
    fn pattern_for_whole_index(&self, id: SectionId, inputs: &Inputs<'_, '_>) -> Option<PatternId> {
        let section = &inputs.sections[id];
        if !section.is_unwind_index() || inputs.matcher.discards(inputs.matches[id], &self.program) {
            return None;
        }
        let matcher = inputs.matcher.for_file(InputFile { name: b"", archive: None });
        matcher.first(&InputSection { name: UNWIND_INDEX, ..*section }).pattern
    }

    /// The inputs of a section whose `ONLY_IF_RO` or `ONLY_IF_RW` fails go on to their next match.
    fn disable_by_constraint(
        &mut self,
        inputs: &Inputs<'_, '_>,
        entries: &mut IdVec<RuleId, Vec<Entry>>,
        orphans: &mut Vec<SectionId>,
    ) {
        let has_tables_last = self.program.dialect.has(Switch::DynamicTables);
        let load_order = |id: SectionId| {
            let section = &inputs.sections[id];
            (place_among_tables(section).filter(|_| has_tables_last), section.file, id)
        };
        let output_of = |pattern| self.program.rules[inputs.matcher.patterns[pattern].rule].output;
        let even_collected = self.writable_under_constraints(inputs);
        for (id, output) in self.program.outputs.entries() {
            let Some(constraint) = output.syntax.constraint else { continue };
            let comes_here = |&section: &SectionId| {
                let mut outputs = inputs.all_matches(section).into_iter().map(output_of);
                outputs.find(|&other| self.state.outputs[other].presence != Presence::Disabled) == Some(id)
            };
            let is_writable = output
                .rules()
                .flat_map(|rule| &entries[rule])
                .any(|entry| inputs.sections[entry.0].has(elf::SHF_WRITE))
                || even_collected.iter().any(comes_here);
            if is_writable == (constraint == Constraint::OnlyIfWritable) {
                continue;
            }
            self.state.outputs[id].presence = Presence::Disabled;
            let freed: Vec<Entry> = output.rules().flat_map(|rule| std::mem::take(&mut entries[rule])).collect();
            let mut receivers = Vec::new();
            for (section, _) in freed {
                let rule_of = |pattern| inputs.matcher.patterns[pattern].rule;
                match inputs.all_matches(section).into_iter().find(|&pattern| output_of(pattern) > id) {
                    Some(pattern) => {
                        entries[rule_of(pattern)].push((section, pattern));
                        receivers.push(rule_of(pattern));
                    }
                    None => orphans.push(section),
                }
            }
            receivers.sort_unstable();
            receivers.dedup();
            receivers.into_iter().for_each(|rule| entries[rule].sort_by_key(|entry| load_order(entry.0)));
            orphans.sort_by_key(|&section| load_order(section));
        }
    }

    /// The writable sections whose first rule has a constraint. GNU ld counts even those that are garbage.
    fn writable_under_constraints(&self, inputs: &Inputs<'_, '_>) -> Vec<SectionId> {
        // The default script promises no addresses, and so spares its links the search.
        let counts_garbage = |output: &Output| {
            output.syntax.constraint.is_some() && output.syntax.name.place.source.provenance != Provenance::BuiltIn
        };
        if !self.is_all_gnu() || !self.program.outputs.iter().any(counts_garbage) {
            return Vec::new();
        }
        let is_constrained = |rule: RuleId| counts_garbage(&self.program.outputs[self.program.rules[rule].output]);
        let writable = inputs.sections.ids().filter(|&id| inputs.sections[id].has(elf::SHF_WRITE));
        writable.filter(|&id| inputs.matcher.rule_of(inputs.matches[id]).is_some_and(is_constrained)).collect()
    }

    /// An address for a section that no script has makes a statement for it, at the end.
    fn apply_section_starts(&mut self, starts: &[(String, u64)]) {
        for (name, address) in starts {
            let place = made_up_place("--section-start", Provenance::CommandLine, format!("{name}={address:#x}"));
            let id = self.program.output_named(name.as_bytes(), &self.state).unwrap_or_else(|| {
                let syntax = OutputSection::named(Name { text: name.clone(), place: place.clone() });
                let id = self.program.add_output(Output::new(name.as_str().into(), syntax));
                self.program.statements.push(Statement::Output(id));
                id
            });
            self.program.outputs[id].syntax.address = Some(Expression::number(*address, place));
            self.grow();
            self.create(id);
        }
    }

    /// Goes through the script in order, since what first brings a section about decides whether it is read-only.
    fn describe_outputs(&mut self, inputs: &Inputs<'_, '_>, objects: &mut dyn Objects) -> Result<()> {
        for index in 0..self.program.statements.len() {
            let named = match &self.program.statements[index] {
                Statement::Assign(id) => self.sections_named_in(&self.program.assignments[*id].value),
                Statement::Assert(assert) => self.sections_named_in(&assert.condition),
                Statement::Output(id) => {
                    self.describe_output(*id, inputs, objects)?;
                    continue;
                }
                Statement::Insert { .. } => continue,
            };
            named.into_iter().for_each(|id| self.create(id));
        }
        Ok(())
    }

    fn describe_output(&mut self, id: OutputId, inputs: &Inputs<'_, '_>, objects: &mut dyn Objects) -> Result<()> {
        self.state.outputs[id].region = self.program.outputs[id].region;
        if self.state.outputs[id].presence == Presence::Disabled {
            return Ok(());
        }
        for index in 0..self.program.outputs[id].steps.len() {
            let named = match &self.program.outputs[id].steps[index] {
                Step::Assign(assignment) => self.sections_named_in(&self.program.assignments[*assignment].value),
                Step::Assert(assert) => self.sections_named_in(&assert.condition),
                Step::Data { value, .. } => {
                    let named = self.sections_named_in(value);
                    self.add_data(id, objects)?;
                    named
                }
                &Step::Inputs(rule) => {
                    let members = std::mem::take(&mut self.members[rule]);
                    if self.program.outputs[id].discards() {
                        members.iter().for_each(|&section| self.state.positions[section].rule = Some(rule));
                    } else {
                        self.add_inputs(rule, &members, inputs);
                        self.members[rule] = members;
                    }
                    continue;
                }
                Step::Fill(_) if self.program.follows(Switch::EmptySections, id) => continue,
                Step::Fill(_) => Vec::new(),
            };
            named.into_iter().chain([id]).for_each(|id| self.create(id));
        }
        if self.state.outputs[id].has_inputs
            && self.program.follows(Switch::UnallocatedInputs, id)
            && !self.inputs_of(id).any(|input| inputs.sections[input].has(elf::SHF_ALLOC))
        {
            let placed = &mut self.state.outputs[id];
            (placed.traits, placed.has_fixed_traits) = (placed.traits - Traits::ALLOCATED - Traits::LOADED, true);
        }
        Ok(())
    }

    /// The sections whose addresses it reads. Asking for a size or an alignment does not bring one about.
    fn sections_named_in(&self, expression: &Expression) -> Vec<OutputId> {
        let mut named = Vec::new();
        expression.walk(&mut |part| {
            if let Term::OfSection(SectionProperty::Address | SectionProperty::LoadAddress, name) = &part.term {
                named.extend(self.program.output_named(name.as_bytes(), &self.state));
            }
        });
        named
    }

    /// Brings a section about, and with it those that its addresses are computed from.
    fn create(&mut self, id: OutputId) {
        let mut pending = vec![id];
        while let Some(id) = pending.pop() {
            let (output, placed) = (&self.program.outputs[id], &mut self.state.outputs[id]);
            if placed.presence == Presence::Unused && !output.discards() {
                (placed.presence, placed.kind) = (Presence::Present, type_by_name(&output.name));
                placed.customary_flag = flag_by_name(&output.name);
                let addresses = output.syntax.address.iter().chain(&output.syntax.load_address);
                pending.extend(addresses.flat_map(|address| self.sections_named_in(address)));
            }
        }
    }

    fn add_data(&mut self, id: OutputId, objects: &mut dyn Objects) -> Result<()> {
        let mut traits =
            adjust(Traits::ALLOCATED | Traits::LOADED | Traits::CONTENTS, self.program.outputs[id].syntax.kind);
        traits.set(Traits::LOADED, traits.contains(Traits::LOADED | Traits::ALLOCATED));
        if !self.state.outputs[id].exists() {
            traits |= Traits::READ_ONLY;
        }
        self.create(id);
        self.state.outputs[id].traits |= traits;

        let mut script = self.evaluator(objects, Stage::Trial);
        if let Some(kind) = &script.program.outputs[id].syntax.format_type {
            let kind = script.named_constant(kind, SECTION_TYPES)?;
            self.state.outputs[id].kind = Some(elf::SectionType(kind));
        }
        Ok(())
    }

    pub(crate) fn add_inputs(&mut self, rule: RuleId, members: &[SectionId], inputs: &Inputs<'_, '_>) {
        let id = self.program.rules[rule].output;
        if !members.is_empty() {
            self.create(id);
        }
        let (may_stay_empty, emits_relocations) =
            (!self.program.follows(Switch::EmptySections, id), self.state.settings.emits_relocations);
        let (kind, placed) = (self.program.outputs[id].syntax.kind, &mut self.state.outputs[id]);
        for &member in members {
            let section = &inputs.sections[member];
            let traits = adjust(section.traits(), kind);
            let stays_read_only =
                traits.contains(Traits::READ_ONLY) && (!placed.has_inputs || placed.traits.contains(Traits::READ_ONLY));
            placed.traits |= traits;
            placed.traits.set(Traits::READ_ONLY, stays_read_only);
            if !placed.has_inputs
                && matches!(placed.kind, None | Some(elf::SHT_PROGBITS | elf::SHT_NOBITS | elf::SHT_NOTE))
            {
                placed.kind =
                    section.known_kind().filter(|_| placed.traits == section.traits() && kind != SectionKind::NoLoad);
            }
            placed.has_inputs = true;
            placed.is_kept |=
                may_stay_empty && (inputs.matches[member].is_kept || (emits_relocations && !section.is_synthetic));
            placed.has_readable_inputs |= section.flags & EXECUTE_ONLY == 0;
            placed.has_linked_inputs |= section.has(elf::SHF_LINK_ORDER);
            placed.alignment_log2 = placed.alignment_log2.max(section.alignment_log2);
            let position = &mut self.state.positions[member];
            if position.rule.is_none() {
                *position = Position { offset: 0, output: Some(id), rule: Some(rule) };
            }
        }
    }

    fn apply_alignment_attributes(&mut self, objects: &mut dyn Objects) -> Result<()> {
        let mut script = self.evaluator(objects, Stage::Trial);
        for (id, output) in script.program.outputs.entries() {
            let dialect = script.enter(id);
            let alignment = script.alignment_log2(output.syntax.alignment.as_ref())?.unwrap_or(0);
            let forced = script
                .alignment_log2(output.syntax.input_alignment.as_ref().filter(|_| dialect.has(Switch::Subalign)))?;
            let placed = &mut script.state.outputs[id];
            // The walk brings in the inputs' alignment, as SUBALIGN has made it. It meets no placeholders.
            if let Some(forced) = forced.filter(|_| placed.has_inputs || placed.has_matched_placeholder) {
                placed.alignment_log2 = if placed.has_matched_placeholder { forced } else { 0 };
            }
            placed.alignment_log2 = placed.alignment_log2.max(alignment);
        }
        Ok(())
    }

    /// A section with no address and no load address takes `AT>` from the one just before it, if they share a region.
    fn inherit_load_regions(&mut self) {
        let order: Vec<OutputId> = self.program.ordered_outputs().collect();
        for pair in order.windows(2) {
            let is_free = self.program.outputs[pair[1]].is_orphan && self.program.follows(Switch::Orphans, pair[1]);
            if is_free || self.program.follows(Switch::LoadInheritance, pair[1]) {
                continue;
            }
            let Output { region, load_region, .. } = self.program.outputs[pair[0]];
            let output = &mut self.program.outputs[pair[1]];
            if output.region == region && output.syntax.address.is_none() && output.syntax.load_address.is_none() {
                output.load_region = output.load_region.or(load_region);
            }
        }
    }

    /// Puts new sections, such as veneers, right behind ones that are placed. `pairs` holds (placed, new).
    pub fn insert_after(&mut self, pairs: &[(SectionId, SectionId)]) {
        let followers: hashbrown::HashMap<SectionId, SectionId> = pairs.iter().copied().collect();
        let mut rules = Vec::new();
        for &(placed, new) in pairs {
            let position = self.state.positions[placed];
            let count = self.state.positions.len().max(new.index() + 1);
            self.state.positions.resize(count, Position::default());
            self.state.positions[new] = position;
            rules.extend(position.rule);
        }
        rules.sort_unstable();
        rules.dedup();
        for rule in rules {
            let members = self.members[rule].iter().flat_map(|member| [Some(member), followers.get(member)]);
            self.members[rule] = members.flatten().copied().collect();
        }
    }
}

/// The sections that lld makes come after all others, in this order.
fn place_among_tables(section: &InputSection<'_>) -> Option<usize> {
    const TABLES: &str = ".bss .bss.rel.ro .dynsym .gnu.version .gnu.version_d .gnu.version_r .gnu.hash .hash .dynamic .dynstr \
        .rela.dyn .rel.dyn .relr.dyn .eh_frame_hdr .eh_frame .ARM.exidx .got .got.plt .igot.plt \
        .rela.plt .rel.plt .rela.iplt .rel.iplt .plt .iplt";
    let name = if section.is_unwind_index() { UNWIND_INDEX } else { section.name };
    let is_made = section.is_synthetic || name == b".eh_frame" || name == UNWIND_INDEX;
    is_made.then(|| TABLES.split(' ').position(|table| table.as_bytes() == name))?
}

const SECTION_TYPES: &[(&str, u32)] = &[
    ("SHT_PROGBITS", elf::SHT_PROGBITS.0),
    ("SHT_STRTAB", elf::SHT_STRTAB.0),
    ("SHT_NOTE", elf::SHT_NOTE.0),
    ("SHT_NOBITS", elf::SHT_NOBITS.0),
    ("SHT_INIT_ARRAY", elf::SHT_INIT_ARRAY.0),
    ("SHT_FINI_ARRAY", elf::SHT_FINI_ARRAY.0),
    ("SHT_PREINIT_ARRAY", elf::SHT_PREINIT_ARRAY.0),
];

fn type_by_name(name: &[u8]) -> Option<elf::SectionType> {
    match name {
        b".init_array" => Some(elf::SHT_INIT_ARRAY),
        b".fini_array" => Some(elf::SHT_FINI_ARRAY),
        b".preinit_array" => Some(elf::SHT_PREINIT_ARRAY),
        _ if name.starts_with(b".note") => Some(elf::SHT_NOTE),
        _ => matches!(family_of(name), b".text" | b".rodata" | b".data").then_some(elf::SHT_PROGBITS),
    }
}

/// A name up to its second dot.
fn family_of(name: &[u8]) -> &[u8] {
    &name[..name.iter().skip(1).position(|&byte| byte == b'.').map_or(name.len(), |dot| dot + 1)]
}

fn flag_by_name(name: &[u8]) -> Option<elf::SectionFlags> {
    match (family_of(name), name) {
        (b".text", _) | (_, b".init" | b".fini" | b".plt") => Some(elf::SHF_EXECINSTR),
        (b".data" | b".bss" | b".tdata" | b".tbss" | b".noinit" | b".persistent", _)
        | (b".init_array" | b".fini_array" | b".preinit_array", _)
        | (_, b".data1" | b".got") => Some(elf::SHF_WRITE),
        _ => None,
    }
}

/// What a section type in the script does to the traits of its contents.
pub(crate) fn adjust(traits: Traits, kind: SectionKind) -> Traits {
    match kind {
        SectionKind::Normal => traits,
        SectionKind::NoLoad => traits - Traits::LOADED - Traits::CONTENTS,
        SectionKind::NotAllocated => traits - Traits::ALLOCATED,
        SectionKind::ReadOnly => traits | Traits::READ_ONLY,
    }
}
