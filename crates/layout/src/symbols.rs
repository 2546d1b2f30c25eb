//! Assignments, and the walks over the script that only update symbols.

use std::ops::Range;

use tsugi_base::{Diagnostics, Id, Result};
use tsugi_script::{Assignment, Expression, SectionProperty, Term};

use crate::evaluate::Evaluator;
use crate::state::Presence;
use crate::value::{Base, Stage, Value};
use crate::{
    AssignmentId, Layout, ObjectSymbol, Objects, OutputId, RegionUse, ScriptSymbol, Site, State, Statement, Step,
    Switch, Traits, error_at,
};

impl State {
    pub fn script_symbols(&self) -> impl Iterator<Item = (&str, &ScriptSymbol)> {
        self.symbols.iter().map(|(name, symbol)| (name.as_str(), symbol))
    }

    pub fn script_symbol(&self, name: &str) -> Option<&ScriptSymbol> {
        self.symbols.get(name)
    }

    pub fn value_of(&self, symbol: &ScriptSymbol) -> u64 {
        self.address_of_value(symbol.value)
    }

    pub fn is_wanted(&self, name: &str) -> bool {
        self.wanted.contains(name)
    }

    /// Defines a symbol for an address that only the linker knows.
    pub fn define_address(&mut self, name: &str, address: u64) {
        let (value, reads) = (Value::absolute(address), Vec::new());
        let symbol = ScriptSymbol {
            value,
            walk: 0,
            assignment: None,
            reads,
            is_hidden: true,
            is_from_dot: true,
            follows_dot: true,
            is_thumb: false,
            takes_type: false,
        };
        self.symbols.insert(name.to_owned(), symbol);
    }

    pub fn undefine(&mut self, name: &str) {
        self.symbols.remove(name);
    }
}

impl<'p> Evaluator<'p, '_> {
    /// Runs an assignment to a symbol. Returns whether it took effect.
    pub fn assign_symbol(&mut self, id: AssignmentId) -> Result<bool> {
        let assignment = &self.program.assignments[id];
        let name = assignment.target.text.as_str();
        if assignment.is_provided && !self.state.is_needed[id] && (!self.is_wanted(name) || self.is_assigned_above(id))
        {
            return Ok(false);
        }
        self.reads.clear();
        (self.read_dot, self.follows_dot) = (false, false);
        let value = self.try_assigned(id, Stage::Final)?;
        let previous = self.state.symbols.get(name);
        // The script is walked many times, so `x = x + 1` may run only where x starts afresh in each walk.
        let is_fresh =
            previous.is_some_and(|symbol| symbol.walk == self.state.walk && symbol.value.base == Base::Absolute);
        if self.stage != Stage::Final && !is_fresh && self.reads.contains(&name) {
            return Ok(false);
        }
        self.state.is_needed[id] = true;
        let is_new = || {
            previous.is_none()
                && self.objects.symbol(name) == ObjectSymbol::Unmentioned
                && !self.state.wanted.contains(name)
        };
        // A stand-in lets forward references to it be evaluated.
        let Some(mut value) = value.or_else(|| is_new().then_some(Value::number(0))) else { return Ok(true) };
        if value.base == Base::Number {
            value.base = self.section.map_or(Base::Absolute, Base::Output);
        }
        let mut is_thumb = matches!(&self.reads[..], [only] if self.is_thumb(only));
        let mut takes_type = true;
        // Where the Thumb bit is part of the value, it decides whether the result is still a function.
        if is_thumb && self.program.dialect_at(Site::Assignment(id)).has(Switch::ThumbBit) {
            is_thumb = self.state.address_of_value(value) & 1 != 0;
            (value.offset, takes_type) = (value.offset.wrapping_sub(is_thumb.into()), is_thumb);
        }
        let is_address = |name: &&str| self.state.symbols.get(*name).is_some_and(|symbol| symbol.is_from_dot);
        let symbol = ScriptSymbol {
            value,
            walk: self.state.walk,
            assignment: Some(id),
            reads: self.reads.iter().map(|&name| name.to_owned()).collect(),
            is_hidden: assignment.is_hidden || previous.is_some_and(|symbol| symbol.is_hidden),
            is_from_dot: self.read_dot || matches!(&self.reads[..], [only] if is_address(only)),
            follows_dot: self.follows_dot,
            is_thumb,
            takes_type,
        };
        self.state.assigned[id] = Some(self.state.address_of_value(value));
        self.state.symbols.entry_ref(name).insert(symbol);
        Ok(true)
    }

    /// An assignment whose value is not known yet has not defined its symbol, except to a linker that waits for it.
    fn is_assigned_above(&self, id: AssignmentId) -> bool {
        let (assignments, is_needed) = (&self.program.assignments, &self.state.is_needed);
        let own = || self.program.assignments_to(&assignments[id].target.text).iter();
        self.program.dialect.has(Switch::ForwardReferences)
            && own().take_while(|&&other| other < id).any(|&other| !assignments[other].is_provided || is_needed[other])
    }

    /// Evaluates an assignment in its own dialect. Inside a section a number is an offset.
    fn try_assigned(&mut self, id: AssignmentId, required_from: Stage) -> Result<Option<Value>> {
        let dialect = self.program.dialect_at(Site::Assignment(id));
        let outer = std::mem::replace(&mut self.dialect, dialect);
        let value = self.try_value(&self.program.assignments[id].value, required_from);
        self.dialect = outer;
        // A checksum is the same number wherever it is assigned.
        let is_checksum = || self.state.checksums.behind(&self.program.assignments[id].target.text).is_some();
        let section = self.section.filter(|_| !dialect.has(Switch::AbsoluteNumbers) && !is_checksum());
        let base = section.map_or(Base::Absolute, Base::Output);
        Ok(value?.map(|value| if value.base == Base::Number { Value { base, ..value } } else { value }))
    }

    fn is_wanted(&self, name: &str) -> bool {
        match self.objects.symbol(name) {
            _ if self.state.symbols.get(name).is_some_and(|symbol| symbol.assignment.is_some()) => false,
            ObjectSymbol::Unmentioned => self.state.wanted.contains(name),
            other => other == ObjectSymbol::Wanted,
        }
    }

    /// Where an assignment moves the location counter to.
    pub fn new_dot(&mut self, id: AssignmentId) -> Result<u64> {
        let Some(value) = self.try_assigned(id, Stage::Addresses)? else { return Ok(self.dot) };
        let dot = self.state.address_of_value(value);
        self.state.assigned[id] = Some(dot);
        Ok(dot)
    }

    /// One walk that leaves sections where they are.
    pub fn update_symbols(&mut self) -> Result<()> {
        self.state.walk += 1;
        for statement in &self.program.statements {
            match statement {
                Statement::Assign(id) if self.program.assignments[*id].moves_dot() => self.dot = self.new_dot(*id)?,
                Statement::Assign(id) => drop(self.assign_symbol(*id)?),
                Statement::Assert(assert) => self.check_outside(assert)?,
                Statement::Output(id) => self.update_symbols_in(*id)?,
                Statement::Insert { .. } => {}
            }
        }
        Ok(())
    }

    fn update_symbols_in(&mut self, id: OutputId) -> Result<()> {
        let dialect = self.enter(id);
        let (output, placed) = (&self.program.outputs[id], &self.state.outputs[id]);
        if placed.banked.image_of.is_some() {
            return Ok(());
        }
        if placed.presence == Presence::Disabled {
            let assignments = output.steps.iter().filter_map(|step| {
                if let Step::Assign(id) = step { Some(&self.program.assignments[*id]) } else { None }
            });
            return match assignments.into_iter().find(|assignment| {
                assignment.moves_dot() && self.stage == Stage::Final && !dialect.has(Switch::EmptySections)
            }) {
                Some(moved) => Err(error_at(
                    &moved.target.place,
                    format!("section `{}` moves the location counter, but its ONLY_IF condition fails", output.name),
                )),
                None => Ok(()),
            };
        }
        let outer_dot = self.dot;
        let moves_dot = placed.exists() && placed.presence != Presence::Dropped;
        let start = if placed.exists() { placed.address } else { outer_dot };
        self.section = Some(id);
        for (index, step) in output.steps.iter().enumerate() {
            self.dot = start.wrapping_add(self.state.outputs[id].step_offset(index));
            let bytes =
                match step {
                    // The padding is already there, but the expression may hold an assertion or want a symbol.
                    Step::Assign(id) if self.program.assignments[*id].moves_dot() => {
                        self.try_value(&self.program.assignments[*id].value, Stage::Final).map(|_| None)?
                    }
                    Step::Assign(id) => self.assign_symbol(*id).map(|_| None)?,
                    Step::Assert(assert) => self.check(assert).map(|()| None)?,
                    Step::Inputs(_) => None,
                    Step::Data { size: 32, value } => {
                        self.try_address(value, self.dot, Stage::Final)?.map(|_| self.state.checksums.digest(value))
                    }
                    Step::Data { size, value } => self.try_address(value, self.dot, Stage::Final)?.map(|value| {
                        match self.state.settings.is_big_endian {
                            true => value.to_be_bytes()[8 - usize::from(*size)..].into(),
                            false => value.to_le_bytes()[..usize::from(*size)].into(),
                        }
                    }),
                    Step::Fill(fill) => self.fill_pattern(fill)?,
                };
            if let (Some(bytes), Some(result)) = (bytes, self.state.outputs[id].steps.get_mut(index)) {
                result.bytes = bytes;
            }
        }
        self.section = None;
        let has_one_fill = dialect.has(Switch::SectionFill);
        let inner = output.steps.iter().filter_map(|step| if let Step::Fill(fill) = step { Some(fill) } else { None });
        if let Some(fill) = output.syntax.trailer.fill.as_ref().or(inner.rev().find(|_| has_one_fill)) {
            let pattern = self.fill_pattern(fill)?;
            let placed = &mut self.state.outputs[id];
            placed.continued_fill =
                pattern.as_ref().filter(|_| has_one_fill).map(|it| it.repeat(2)).unwrap_or_default();
            placed.fill = pattern;
        } else if dialect.has(Switch::TrapFill) && self.state.outputs[id].traits.contains(Traits::CODE) {
            self.state.outputs[id].fill = Some(vec![self.state.settings.trap]);
        }
        self.dot = outer_dot;
        if moves_dot {
            self.leave_section(id, outer_dot)?;
        }
        Ok(())
    }

    /// Moves the location counter past a section. `dot_before` is where it stood ahead of the statement.
    pub fn leave_section(&mut self, id: OutputId, dot_before: u64) -> Result<()> {
        let placed = &self.state.outputs[id];
        let stays = (self.dialect.has(Switch::UnallocatedAtZero) && !placed.traits.contains(Traits::ALLOCATED))
            || (self.dialect.has(Switch::ThreadLocals) && placed.traits.is_tls_zeros());
        self.dot = if stays { dot_before } else { placed.address.wrapping_add(placed.extent()) };
        if let Some(end) = &self.program.outputs[id].dot_after {
            self.dot = self.try_address(end, self.dot, Stage::Addresses)?.unwrap_or(self.dot);
        }
        Ok(())
    }

    /// A bare hexadecimal number gives as many bytes as it has digits for. Anything else gives four, high byte first.
    fn fill_pattern(&mut self, fill: &'p Expression) -> Result<Option<Vec<u8>>> {
        if let Term::Number { digits: Some(digits), .. } = &fill.term
            && !self.dialect.has(Switch::WordFill)
        {
            let value_of = |pair: &[u8]| {
                pair.iter().fold(0, |byte, &digit| byte * 16 + char::from(digit).to_digit(16).unwrap_or(0))
            };
            return Ok(Some(digits.as_bytes().rchunks(2).rev().map(|pair| value_of(pair) as u8).collect()));
        }
        Ok(self.try_address(fill, 0, Stage::Final)?.map(|value| (value as u32).to_be_bytes().into()))
    }

    /// Until its turn comes, a region reads as the whole address space, even to a second walk.
    fn update_regions(&mut self, required_from: Stage) -> Result<()> {
        self.state.regions.fill(RegionUse::new(0, u64::MAX));
        for (id, region) in self.program.regions.entries() {
            let Some(syntax) = &region.syntax else { continue };
            let origin = self.try_address(&syntax.origin, 0, required_from)?.unwrap_or(0);
            self.state.regions[id].origin = origin;
            let length = self.try_address(&syntax.length, 0, required_from)?.unwrap_or(u64::MAX);
            self.state.regions[id] = RegionUse::new(origin, length);
            // Reading a symbol makes it wanted.
            for property in syntax.properties() {
                self.try_address(property, 0, required_from)?;
            }
        }
        Ok(())
    }
}

impl Layout {
    pub(crate) fn evaluator<'l>(&'l mut self, objects: &'l mut dyn Objects, stage: Stage) -> Evaluator<'l, 'l> {
        Evaluator::new(&self.program, &mut self.state, objects, stage)
    }

    /// Runs a script's assignments at its place among the input files, where they can satisfy a reference before an
    /// archive does, or make one. The range is of assignment indexes.
    pub fn assign_while_loading(&mut self, assignments: Range<usize>, objects: &mut dyn Objects) -> Result<()> {
        let mut evaluator = self.evaluator(objects, Stage::Loading);
        evaluator.update_regions(Stage::Final)?;
        for id in assignments.map(AssignmentId::new) {
            if !evaluator.program.assignments[id].moves_dot() {
                evaluator.assign_symbol(id)?;
            }
        }
        Ok(())
    }

    /// With all files loaded: finds the bounds of regions, and which symbols the script defines from which others.
    pub fn settle_constants(&mut self, objects: &mut dyn Objects, diagnostics: &Diagnostics) -> Result<()> {
        self.program.warn_of_regions(diagnostics);
        // Until its assignment runs again, a name that an object defines has the object's value.
        self.state.symbols.retain(|name, _| !objects.symbol(name).is_defined());
        // A PROVIDE may be needed only by one further down, so go round until no more symbols appear.
        loop {
            let known = (self.state.symbols.len(), self.state.wanted.len());
            let mut evaluator = self.evaluator(objects, Stage::Trial);
            evaluator.update_regions(Stage::Final)?;
            evaluator.update_symbols()?;
            if known == (self.state.symbols.len(), self.state.wanted.len()) {
                let mut evaluator = self.evaluator(objects, Stage::Trial);
                evaluator.update_regions(Stage::Trial)?;
                return evaluator.update_region_properties();
            }
        }
    }

    /// Provides `__start_NAME` and `__stop_NAME` for each output section whose name is a C identifier.
    pub fn provide_section_bounds(&mut self) {
        self.state.first_own_assignment = Some(AssignmentId::new(self.program.assignments.len()));
        let is_identifier = |name: &[u8]| name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
        for id in self.program.outputs.ids() {
            let output = &self.program.outputs[id];
            let placed = &self.state.outputs[id];
            let is_bounded = placed.has_inputs
                || (placed.presence != Presence::Disabled && self.program.follows(Switch::EmptySections, id));
            if is_bounded && is_identifier(&output.name) {
                let name = output.syntax.name.clone();
                self.state.outputs[id].is_mentioned = true;
                self.program.provide_bounds(&name, SectionProperty::Address, ["__start_", "__stop_"], &name.text);
            }
        }
        if self.program.dialect.has(Switch::OwnSymbols) {
            self.provide_usual_symbols();
        }
        self.grow();
    }

    /// The bounds of the tables that start-up code walks. Those of an absent one are equal.
    fn provide_usual_symbols(&mut self) {
        let has_inputs =
            |id: &OutputId| self.state.outputs[*id].has_inputs && self.state.outputs[*id].traits.occupies_memory();
        let Some(any) =
            self.present_output_named(".text").filter(has_inputs).or_else(|| self.present_outputs().find(has_inputs))
        else {
            return;
        };
        for table in [".preinit_array", ".init_array", ".fini_array", ".ARM.exidx"] {
            let (stem, section) = (table.rsplit('.').next().unwrap_or_default(), self.present_output_named(table));
            let section = section.filter(|&id| self.state.outputs[id].has_inputs);
            let name = self.program.outputs[section.unwrap_or(any)].syntax.name.clone();
            self.program.provide_bound(format!("__{stem}_start"), &name, SectionProperty::Address, false);
            self.program.provide_bound(format!("__{stem}_end"), &name, SectionProperty::Address, section.is_some());
        }
    }

    /// The names that the expressions in effect read.
    pub fn names_in_use(&self) -> Vec<&str> {
        let in_effect =
            self.program.assignments.entries().filter(|(id, each)| !each.is_provided || self.state.is_needed[*id]);
        let mut names = Vec::new();
        for expression in in_effect.map(|(_, each)| &each.value).chain(self.program.unassigned_expressions()) {
            expression.walk(&mut |part| {
                if let Term::Symbol(name) = &part.term {
                    names.push(name.as_str());
                }
            });
        }
        names
    }

    /// Leaves a symbol for the linker to define, if the script only provides it and computes nothing from it.
    pub fn withdraw_provided(&mut self, name: &str) -> bool {
        let own = || self.program.assignments.entries().filter(|(_, each)| each.target.text == name);
        if own().next().is_none() || own().any(|(_, each)| !each.is_provided) || self.names_in_use().contains(&name) {
            return false;
        }
        let was_needed = own().filter(|&(id, _)| std::mem::take(&mut self.state.is_needed[id])).count() != 0;
        self.state.undefine(name);
        was_needed
    }

    /// The names that the script defines, even those whose values are not known yet, in the order of the script.
    pub fn assigned_names(&self) -> impl Iterator<Item = &str> {
        self.program
            .assignments
            .entries()
            .filter(|&(id, _)| self.state.is_needed[id])
            .map(|(_, assignment)| assignment.target.text.as_str())
    }

    /// The assignments that take effect, but for the linker's own, such as that of `__start_NAME`.
    pub fn written_assignments(&self) -> impl Iterator<Item = &Assignment> {
        let written =
            self.program.assignments.entries().take(self.state.first_own_assignment.map_or(usize::MAX, Id::index));
        written.filter(|&(id, _)| self.state.is_needed[id]).map(|(_, assignment)| assignment)
    }

    pub fn update_symbols(&mut self, objects: &mut dyn Objects) -> Result<()> {
        self.evaluator(objects, Stage::Symbols).update_symbols()
    }

    /// Gives symbols their final values. Failed assertions are reported and do not stop it.
    pub fn finish(&mut self, objects: &mut dyn Objects, diagnostics: &Diagnostics) -> Result<()> {
        if !self.state.checksums.is_empty() {
            return self.finish_with_checksums(objects).map(|failures| diagnostics.report_all(failures));
        }
        let mut evaluator = self.evaluator(objects, Stage::Final);
        let outcome = evaluator.update_symbols();
        diagnostics.report_all(evaluator.failed_assertions);
        outcome
    }
}
