//! The walk that gives sections their run and load addresses.
//!
//! The location counter and each region's cursor are separate: a section without an address starts at its region's
//! cursor, and an assignment between sections moves only the counter and the unbounded region's cursor.

use rayon::prelude::*;
use tsugi_base::{Diagnostic, Error, IdVec, Result};
use tsugi_script::{Binary, Expression, Linker, Region, SectionKind, Term, Unary};

use crate::evaluate::Evaluator;
use crate::state::{BackwardMove, Presence, StepResult};
use crate::value::Stage;
use crate::{
    AssignmentId, InputSection, Layout, Objects, OutputId, Placed, Position, Program, RegionId, RegionUse, RuleId,
    SectionId, Statement, Step, Switch, Traits, align_up, error_at,
};

type Sections<'a> = IdVec<SectionId, InputSection<'a>>;

/// How often the script is walked under [`Switch::ForwardReferences`] before that is given up.
const MAX_WALKS: usize = 50;

pub(crate) struct Walk<'w, 'a> {
    pub script: Evaluator<'w, 'w>,
    members: &'w IdVec<RuleId, Vec<SectionId>>,
    sections: &'w mut Sections<'a>,
    /// An input has spilled out of the current section.
    is_full: bool,
    /// The section that came last, and the distance from its address to its own load address.
    pub previous: Option<(OutputId, u64)>,
    /// Where the last section of thread-local zeros ended.
    tls_zeros_end: Option<u64>,
}

impl Layout {
    /// Rehearses the layout, and leaves out the output sections that stay empty.
    pub fn remove_empty_sections(&mut self, sections: &mut Sections<'_>, objects: &mut dyn Objects) -> Result<()> {
        self.prearrange();
        self.walk(sections, objects, Stage::Trial)?;
        for placed in
            self.state.outputs.iter_mut().filter(|placed| placed.is_present() && placed.size == 0 && !placed.is_kept)
        {
            placed.presence = if placed.defines_symbols { Presence::DroppedWithSymbols } else { Presence::Dropped };
        }
        Ok(())
    }

    /// The first thread-local section takes the alignment of the whole template.
    pub(crate) fn align_thread_local_template(&mut self) {
        let is_thread_local = |id: &OutputId| self.state.outputs[*id].traits.contains(Traits::THREAD_LOCAL);
        let template: Vec<OutputId> =
            self.present_outputs().skip_while(|id| !is_thread_local(id)).take_while(is_thread_local).collect();
        if let Some(alignment) = template.iter().map(|&id| self.state.outputs[id].alignment_log2).max()
            && !self.program.follows(Switch::ThreadLocals, template[0])
        {
            self.state.outputs[template[0]].alignment_log2 = alignment;
        }
    }

    pub fn assign_addresses(&mut self, sections: &mut Sections<'_>, objects: &mut dyn Objects) -> Result<()> {
        let settings = &self.state.settings;
        self.state.data_segment.reset(settings.has_relro.then_some(settings.max_page_size));
        self.walk(sections, objects, Stage::Addresses)?;
        if self.move_data_segment() {
            self.walk(sections, objects, Stage::Addresses)?;
        }
        if self.program.dialect.has(Switch::ForwardReferences) {
            self.walk_until_settled(sections, objects)?;
        }
        Ok(())
    }

    /// For when all sizes are final. Until then, the location counter may move back for the sake of what will shrink.
    pub fn check_moves(&self) -> Result<()> {
        let moved = self.state.backward_move.filter(|_| !self.state.banks.is_used);
        moved.map_or(Ok(()), |moved| Err(self.program.backward_move(moved)))
    }

    fn walk_until_settled(&mut self, sections: &mut Sections<'_>, objects: &mut dyn Objects) -> Result<()> {
        let mut moving = None;
        for _ in 0..MAX_WALKS {
            let bounds = |placed: &Placed| (placed.address, placed.load_address, placed.size);
            let (outputs, assigned): (Vec<_>, Vec<_>) =
                (self.state.outputs.iter().map(bounds).collect(), self.state.assigned.iter().copied().collect());
            self.walk(sections, objects, Stage::Addresses)?;
            let (program, state) = (&self.program, &self.state);
            let assignment = state.assigned.entries().zip(assigned).find(|((_, new), old)| *new != old);
            let output = state.outputs.entries().zip(outputs).find(|((_, new), old)| bounds(new) != *old);
            let output = output.map(|((id, _), _)| &program.outputs[id].syntax.name);
            moving = assignment.map(|((id, _), _)| &program.assignments[id].target).or(output).cloned();
            if moving.is_none() {
                return Ok(());
            }
        }
        moving.map_or(Ok(()), |name| {
            Err(error_at(
                &name.place,
                format!("`{}` has not settled after {MAX_WALKS} walks over the script", name.text),
            ))
        })
    }

    fn walk(&mut self, sections: &mut Sections<'_>, objects: &mut dyn Objects, stage: Stage) -> Result<()> {
        let state = &mut self.state;
        state.walk += 1;
        state.backward_move = None;
        for region in state.regions.iter_mut() {
            *region = RegionUse::new(region.origin, region.length);
        }
        state.regions[RegionId::unbounded()].cursor = state.settings.start_address;
        if !self.program.dialect.has(Switch::ForwardReferences) {
            for placed in state.outputs.iter_mut() {
                (placed.has_address, placed.has_load_address) = (false, false);
            }
        }
        if state.settings.spills_between_regions {
            self.members.iter().flatten().for_each(|&section| state.positions[section].rule = None);
        }
        let script = Evaluator::new(&self.program, state, objects, stage);
        let mut walk =
            Walk { script, members: &self.members, sections, is_full: false, previous: None, tls_zeros_end: None };
        self.program.statements.iter().try_for_each(|statement| walk.statement(statement))?;
        if self.state.banks.is_used {
            self.state.unload_empty_images();
        }
        Ok(())
    }
}

impl<'w> Walk<'w, '_> {
    fn statement(&mut self, statement: &'w Statement) -> Result<()> {
        let script = &mut self.script;
        match statement {
            Statement::Assign(id) => {
                if script.program.assignments[*id].moves_dot() {
                    script.dot = script.new_dot(*id)?;
                } else {
                    script.assign_symbol(*id)?;
                }
                // Even an assignment to a symbol brings this cursor up to the location counter.
                script.state.regions[RegionId::unbounded()].cursor = script.dot;
            }
            Statement::Assert(assert) => script.check_outside(assert)?,
            Statement::Output(id) => self.output_section(*id)?,
            Statement::Insert { .. } => {}
        }
        Ok(())
    }

    fn output_section(&mut self, id: OutputId) -> Result<()> {
        let output = &self.script.program.outputs[id];
        let (dialect, presence) = (self.script.enter(id), self.script.state.outputs[id].presence);
        if presence == Presence::Disabled || (presence == Presence::Unused && dialect.has(Switch::EmptySections)) {
            return Ok(());
        }
        let (dot_before, banked) = (self.script.dot, self.script.state.outputs[id].banked);
        // A packed image is placed with its section.
        if banked.image_of.is_some() {
            return Ok(());
        }
        if let Some((floor, region)) = banked.floor().zip(self.script.state.outputs[id].region) {
            let cursor = &mut self.script.state.regions[region].cursor;
            *cursor = floor.max(*cursor);
        }
        if let Some(address) = &output.syntax.address {
            let region = self.script.state.outputs[id].region.filter(|&region| region != RegionId::unbounded());
            let region = region.filter(|_| dialect.has(Switch::RegionCounter));
            let dot = region.map_or(dot_before, |region| self.script.state.regions[region].cursor);
            let dot = dot.max(banked.floor().unwrap_or(0));
            self.script.dot = self.script.try_address(address, dot, Stage::Addresses)?.unwrap_or(dot);
        }
        if !self.script.state.outputs[id].exists() {
            return Ok(());
        }
        let (start, alignment_log2) = self.start(id, dot_before)?;
        let address = align_up(start, 1 << alignment_log2);
        let outer_dot = self.script.dot;
        self.script.state.outputs[id].address = address;
        self.script.state.outputs[id].alignment_gap = address.wrapping_sub(start);
        self.contents(id)?;
        let is_dropped = self.script.state.outputs[id].presence == Presence::Dropped;
        self.script.dot = if is_dropped { outer_dot } else { address };
        self.load_address(id, address.wrapping_sub(start), alignment_log2)?;
        if is_dropped {
            return Ok(());
        }
        self.script.leave_section(id, dot_before)?;
        let placed = &self.script.state.outputs[id];
        self.tls_zeros_end = placed.traits.is_tls_zeros().then(|| placed.end()).or(self.tls_zeros_end);
        self.advance_regions(id, start);
        self.follow_segment_leader(id);
        Ok(())
    }

    /// Where a section starts before it is aligned, and its alignment.
    fn start(&mut self, id: OutputId, dot_before: u64) -> Result<(u64, u8)> {
        let (syntax, dialect) = (&self.script.program.outputs[id].syntax, self.script.dialect);
        let placed = &self.script.state.outputs[id];
        if dialect.has(Switch::UnallocatedAtZero) && !placed.traits.contains(Traits::ALLOCATED) {
            return Ok((0, 0));
        }
        if dialect.has(Switch::ThreadLocals) && placed.traits.is_tls_zeros() {
            let alignment_log2 = if syntax.address.is_some() { 0 } else { placed.alignment_log2 };
            return Ok((self.tls_zeros_end.unwrap_or(dot_before), alignment_log2));
        }
        if syntax.address.is_none() {
            let region = self.choose_region(id);
            let (cursor, placed) = (self.script.state.regions[region].cursor, &self.script.state.outputs[id]);
            let planned = placed.banked.start.map(|start| start.alignment.trailing_zeros() as u8);
            return Ok((cursor, planned.unwrap_or(placed.alignment_log2)));
        }
        // An explicit address is not rounded up for the inputs' sake, only by ALIGN.
        let attribute = syntax.alignment.as_ref().filter(|_| !dialect.has(Switch::ExactAddress));
        Ok((self.script.dot, self.script.alignment_log2(attribute)?.unwrap_or(0)))
    }

    /// An allocated section that names no region takes the first whose attributes admit it.
    fn choose_region(&mut self, id: OutputId) -> RegionId {
        let placed = &mut self.script.state.outputs[id];
        let is_settled = !placed.traits.contains(Traits::ALLOCATED) || placed.has_fixed_region;
        let region = match placed.region {
            Some(region) if region != RegionId::unbounded() || is_settled => region,
            _ => self.script.program.region_admitting(placed.traits, Linker::Gnu).unwrap_or(RegionId::unbounded()),
        };
        placed.region = Some(region);
        region
    }

    fn contents(&mut self, id: OutputId) -> Result<()> {
        let output = &self.script.program.outputs[id];
        let input_alignment = self.script.alignment_log2(output.syntax.input_alignment.as_ref())?;
        if self.script.state.banks.is_used {
            self.note_start(id, input_alignment)?;
        }
        let placed = &mut self.script.state.outputs[id];
        let start = placed.address;
        // The last section of an overlay moves the location counter, even if it is empty.
        placed.defines_symbols |= output.dot_after.is_some();
        placed.steps.resize(output.steps.len(), StepResult::default());
        (self.script.section, self.script.dot, self.is_full) = (Some(id), start, false);
        for (index, step) in output.steps.iter().enumerate() {
            self.script.state.outputs[id].steps[index].offset = self.script.dot.wrapping_sub(start);
            match step {
                Step::Assign(assignment) if self.script.program.assignments[*assignment].moves_dot() => {
                    self.pad(id, *assignment)?
                }
                Step::Assign(assignment) => {
                    let took_effect = self.script.assign_symbol(*assignment)?;
                    self.script.state.outputs[id].defines_symbols |=
                        took_effect || !self.script.program.assignments[*assignment].is_provided;
                }
                Step::Assert(assert) => self.script.check(assert)?,
                Step::Inputs(rule) => {
                    let is_exempt =
                        self.script.dialect.has(Switch::Subalign) && self.script.program.rules[*rule].syntax.is_none();
                    self.inputs(id, *rule, input_alignment.filter(|_| !is_exempt));
                }
                Step::Data { size, value } => {
                    self.script.try_address(value, self.script.dot, Stage::Final)?;
                    self.script.dot = self.script.dot.wrapping_add((*size).into());
                }
                Step::Fill(_) => {}
            }
        }
        self.script.section = None;
        let placed = &mut self.script.state.outputs[id];
        (placed.size, placed.has_address) = (self.script.dot.wrapping_sub(start), true);
        if placed.size != 0 && !placed.is_present() {
            placed.presence = Presence::Present;
        }
        Ok(())
    }

    fn pad(&mut self, id: OutputId, assignment: AssignmentId) -> Result<()> {
        let (output, syntax) = (&self.script.program.outputs[id], &self.script.program.assignments[assignment]);
        let (old, new) = (self.script.dot, self.script.new_dot(assignment)?);
        if self.script.state.banks.is_used {
            self.note_move(assignment, old, new)?;
        }
        if new < old {
            // Where walks are repeated, only the last one counts; and another plan may make room.
            if self.script.program.dialect.has(Switch::ForwardReferences) || self.script.state.banks.is_used {
                self.script.state.backward_move.get_or_insert((id, assignment, old, new));
                return Ok(());
            }
            return Err(self.script.program.backward_move((id, assignment, old, new)));
        }
        let is_idle = new == self.script.state.outputs[id].address && self.is_idiom_for_no_padding(&syntax.value);
        let placed = &mut self.script.state.outputs[id];
        placed.is_kept |= !is_idle && !self.script.dialect.has(Switch::EmptySections);
        if new != old && placed.presence != Presence::Dropped {
            self.script.dot = new;
            if output.syntax.kind != SectionKind::NotAllocated && !placed.has_fixed_traits {
                placed.traits |= Traits::ALLOCATED;
            }
        }
        Ok(())
    }

    /// `. = 0`, `. = . + 0` and `. = ALIGN(. != 0 ? n : 1)`, where a symbol may stand for the zero.
    fn is_idiom_for_no_padding(&self, value: &Expression) -> bool {
        let is = |expression: &Expression, number: u64| match &expression.term {
            Term::Number { value, .. } => *value == number,
            Term::Symbol(name) => {
                let symbol = self.script.state.script_symbol(name);
                symbol.is_some_and(|symbol| symbol.output().is_none() && symbol.value.offset == number)
            }
            _ => false,
        };
        let is_dot_and_zero = |expression: &Expression, operator| match &expression.term {
            Term::Binary(found, pair) => *found == operator && matches!(pair[0].term, Term::Dot) && is(&pair[1], 0),
            _ => false,
        };
        match &value.term {
            Term::Unary(Unary::AlignDot, operand) => {
                let Term::Conditional(parts) = &operand.term else { return false };
                is_dot_and_zero(&parts[0], Binary::NotEqual) && is(&parts[2], 1)
            }
            _ => is(value, 0) || is_dot_and_zero(value, Binary::Add),
        }
    }

    /// Most walks leave a long rule's inputs where they were, and all threads can check that. Returns the address at
    /// which they end, and their largest alignment.
    fn end_if_unmoved(&self, id: OutputId, rule: RuleId) -> Option<(u64, u8)> {
        const IN_TASK: usize = 2048;
        let (state, members, sections) = (&*self.script.state, &self.members[rule], &*self.sections);
        let may_differ = state.settings.spills_between_regions || self.script.objects.may_resize();
        if may_differ
            || members.len() < 2 * IN_TASK
            || !state.outputs[id].is_present()
            || rayon::current_num_threads() == 1
        {
            return None;
        }
        let (start, dot) = (state.outputs[id].address, self.script.dot);
        let address_of = |member: SectionId| start.wrapping_add(state.positions[member].offset);
        let end_before = |index: usize| {
            index
                .checked_sub(1)
                .map_or(dot, |last| address_of(members[last]).wrapping_add(sections[members[last]].size))
        };
        let check = |(task, run): (usize, &[SectionId])| {
            let follows = |(end, largest): (u64, u8), &member: &SectionId| {
                let section = &sections[member];
                let alignment_log2 = if section.is_vacated { 0 } else { section.alignment_log2 };
                let address = Some(align_up(end, 1 << alignment_log2)).filter(|&due| due == address_of(member))?;
                Some((address.wrapping_add(section.size), largest.max(alignment_log2)))
            };
            Some(run.iter().try_fold((end_before(task * IN_TASK), 0), follows)?.1)
        };
        let largest = members.par_chunks(IN_TASK).enumerate().map(check).try_reduce(|| 0, |a, b| Some(a.max(b)))?;
        Some((end_before(members.len()), largest))
    }

    fn inputs(&mut self, id: OutputId, rule: RuleId, forced_alignment: Option<u8>) {
        if forced_alignment.is_none()
            && let Some((end, alignment_log2)) = self.end_if_unmoved(id, rule)
        {
            let placed = &mut self.script.state.outputs[id];
            (self.script.dot, placed.alignment_log2) = (end, placed.alignment_log2.max(alignment_log2));
            return;
        }
        let Evaluator { state, objects, dot, .. } = &mut self.script;
        let start = state.outputs[id].address;
        let may_spill = state.settings.spills_between_regions;
        for &member in &self.members[rule] {
            if may_spill && state.positions[member].rule.is_some() {
                continue;
            }
            let section = &mut self.sections[member];
            if let Some(size) = objects.resize(member, state) {
                section.size = size;
            }
            let alignment_log2 =
                if section.is_vacated { 0 } else { forced_alignment.unwrap_or(section.alignment_log2) };
            let address = align_up(*dot, 1 << alignment_log2);
            let end = address.wrapping_add(section.size);
            // Once one input has spilled, the rest follow it, even those that would fit, unless they are empty.
            if may_spill
                && ((self.is_full && section.size != 0)
                    || state.outputs[id].region.is_some_and(|region| !state.regions[region].admits_end(end)))
            {
                self.is_full = true;
                continue;
            }
            let placed = &mut state.outputs[id];
            placed.alignment_log2 = placed.alignment_log2.max(alignment_log2);
            state.positions[member] =
                Position { offset: address.wrapping_sub(start), output: Some(id), rule: Some(rule) };
            // Even an empty input's alignment adds padding, unless its section has been dropped.
            if placed.presence != Presence::Dropped || section.size != 0 {
                *dot = end;
            }
        }
    }
}

impl Program {
    pub(crate) fn backward_move(&self, (id, assignment, old, new): BackwardMove) -> Error {
        Diagnostic::error(format!("the location counter moves backwards in section `{}`", self.outputs[id].name))
            .at(self.assignments[assignment].value.place.clone(), format!("from {old:#x} to {new:#x}"))
            .into()
    }

    pub(crate) fn region_admitting(&self, traits: Traits, reader: Linker) -> Option<RegionId> {
        let admits = |region: &Region| admits(region.attribute_letters(reader), traits);
        self.regions.entries().find(|(_, region)| region.syntax.as_ref().is_some_and(admits)).map(|(id, _)| id)
    }
}

/// A section needs any one of the plain attributes, and none of the negated ones.
fn admits([plain, negated]: [String; 2], mut traits: Traits) -> bool {
    if traits & (Traits::ALLOCATED | Traits::READ_ONLY | Traits::CODE) == Traits::ALLOCATED {
        traits |= Traits::DATA;
    }
    let has = |letter| {
        traits.contains(match letter {
            'r' => Traits::READ_ONLY,
            'w' => Traits::DATA,
            'x' => Traits::CODE,
            'a' => Traits::ALLOCATED,
            _ => Traits::LOADED,
        })
    };
    plain.chars().any(has) && !negated.chars().any(has)
}
