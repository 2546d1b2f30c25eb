//! Loads and stores.

use tsugi_machine_code::aarch64::Detail;
use tsugi_machine_code::{Direction, MemoryAccess, Register, Source, thumb};

use super::jumps::Table;
use super::value::{Base, Form, State, Value};
use super::{Purpose, Walker};
use crate::analysis::decode::Operation;
use crate::analysis::flows::{Cut, FLOATS, Flow, LoadSite, StackArguments, Term, Variable, Walked};
use crate::analysis::origins::Origin;
use crate::analysis::vector_table::VTOR;
use crate::program::{Cpu, ReferenceKind};

/// Cortex-M's system control space. But for `VTOR`, no address that is stored there comes back to the program.
const SYSTEM_CONTROL: std::ops::Range<u64> = 0xe000_e000..0xe000_f000;

impl Walker<'_> {
    /// Returns what goes to Thumb's `pc`, if anything does.
    pub(super) fn access(&mut self, operation: &Operation, access: &MemoryAccess, state: &mut State) -> Option<Value> {
        let base = self.source(state, access.base, Detail::None);
        let start = self.start_of(operation, access, base, state);
        let mut jump = None;
        for (register, distance) in access.slots() {
            let address = self.moved(start, distance.into());
            self.touch(address);
            if access.direction != Direction::Load {
                self.store(state, address, access.width, self.get(state, register));
                continue;
            }
            let site = match access.base {
                Source::Register(register) => self.own_register(base, register).map(|base| LoadSite {
                    address: self.own_address(),
                    base,
                    offset: distance.into(),
                    is_indexed: access.index.is_some(),
                }),
                _ => None,
            };
            match self.load(state, address, access, register, site) {
                value if self.abi.cpu == Cpu::Thumb && register == thumb::PC => jump = Some(value),
                value => self.set(state, register, value),
            }
        }
        if let (Some(step), Source::Register(register)) = (access.writeback, access.base) {
            self.set(state, register, self.moved(base, step.into()));
        } else if let (Source::Register(register), Direction::Load | Direction::Store) = (access.base, access.direction)
            && operation.writes.contains(register)
            && access.slots().all(|(transferred, _)| transferred != register)
        {
            self.set(state, register, base.blurred(Form::Whole));
        }
        if access.direction == Direction::Update {
            for register in operation.writes.integers() {
                let value = self.load(state, self.moved(start, access.offset.into()), access, register, None);
                // It may also be whether the store succeeded.
                self.set(
                    state,
                    register,
                    if matches!(value.base, Base::Variable(_)) { value } else { value.blurred(Form::Whole) },
                );
            }
        }
        jump
    }

    fn start_of(&mut self, operation: &Operation, access: &MemoryAccess, base: Value, state: &State) -> Value {
        if let Some(index) = access.index {
            let index = self.source(state, index, operation.detail);
            return self.add(base, index, Purpose::Temporary(2));
        }
        match (self.abi.cpu != Cpu::Thumb).then(|| self.referenced(operation)).flatten() {
            Some(referenced) if matches!(base.base, Base::Saved(_)) || base.as_constant().is_some() => {
                self.moved(referenced, -i64::from(access.offset))
            }
            _ => base,
        }
    }

    fn is_vtor(&self, address: Value) -> bool {
        self.abi.cpu == Cpu::Thumb && address.as_number().is_some_and(|it| self.abi.address(it) == VTOR)
    }

    fn touch(&mut self, address: Value) {
        if !self.is_recording {
            return;
        }
        if self.is_vtor(address) {
            self.found.vtor_use = Some(self.address);
        }
        match address.base {
            Base::Number if address.carried().is_some() || address.is_exact() => {
                self.found.touched.push(self.abi.address(address.offset));
            }
            Base::Address(_)
                if address.is_exact() && !self.function.extent.contains(&self.abi.address(address.offset)) =>
            {
                self.found.touched.push(self.abi.address(address.offset));
            }
            Base::Stack if !address.is_exact() => self.found.exposed_slots.push(address.offset),
            Base::ProcessStack if address.offset < 0 => {
                // Floating-point registers are saved only sometimes, which makes the offset one of two.
                let lowest = address.offset.unsigned_abs().saturating_add(address.stride.into());
                self.found.saved_context = self.found.saved_context.max(lowest);
            }
            _ => {}
        }
    }

    fn store(&mut self, state: &mut State, address: Value, width: u8, value: Value) {
        let word = self.abi.word;
        if let Some(offset) = address.as_slot() {
            // What others can reach is followed as memory. They leave saved registers alone.
            let is_private = !self.is_exposed || matches!(value.base, Base::Saved(_) | Base::Return);
            state.overwrite(offset, width, word, (width == word && is_private).then_some(value));
            self.just_stored = (width == word).then_some((offset, value));
            if self.is_recording {
                self.found.frame = self.found.frame.max(offset.min(0).unsigned_abs());
                let words = (0..width).step_by(word.into()).map(|distance| offset.saturating_add(distance.into()));
                self.found.stored_slots.extend(words.filter(|_| !matches!(value.base, Base::Saved(_))));
                let mut arguments = 0..self.abi.plain_argument_count as Variable;
                self.argument_slots.extend(arguments.find(|&it| value == Value::variable(it)).map(|it| (offset, it)));
            }
        }
        let is_for_the_core = address.as_number().is_some_and(|it| SYSTEM_CONTROL.contains(&self.abi.address(it)))
            && !self.is_vtor(address);
        // Vendors' start-up code gives the vector table's address as a number.
        let table = value.as_number().filter(|_| self.is_vtor(address));
        let value = match table.and_then(|table| self.image.piece_at(self.abi.address(table))) {
            Some(piece) => Value { base: Base::Address(Origin::Piece(piece as u32)), ..value },
            None => value,
        };
        let may_be_put_together = value.form == Form::Masked;
        if let Some(value) =
            value.carried().filter(|_| !is_for_the_core && (width == word || value.base != Base::Number))
        {
            let cut = match (width, value.cut) {
                (4.., cut) => cut,
                (_, Cut::ToFragment) => Cut::ToWhole,
                _ if may_be_put_together => Cut::ToWhole,
                _ => Cut::FromFragment,
            };
            self.note(Flow::Store { address: address.as_pointer(), value: Term { cut, ..value }, width });
        }
    }

    fn load(
        &mut self,
        state: &State,
        address: Value,
        access: &MemoryAccess,
        to: Register,
        site: Option<LoadSite>,
    ) -> Value {
        let (width, is_word) = (access.width, access.width == self.abi.word);
        if let Some(offset) = address.as_slot() {
            // Armv6-M jumps far by way of the stack, when it has no register to spare.
            if let Some((_, value)) =
                self.just_stored.filter(|&(stored, _)| stored == offset && is_word && to == thumb::PC)
            {
                return value;
            }
            // Clang also pushes a register only to make room for a variable.
            let is_current = |value: &Value| {
                !self.is_exposed || !matches!(value.base, Base::Saved(saved) if saved != to && saved != self.abi.link)
            };
            if let Some(value) = state.slot(offset).filter(|_| is_word).filter(is_current) {
                return value;
            }
            if offset >= 0 && self.is_recording {
                let before = if let StackArguments::Bytes(bytes) = self.found.stack_arguments { bytes } else { 0 };
                self.found.stack_arguments = StackArguments::Bytes(before.max(offset.saturating_add(width.into())));
            }
        }
        if let Some(value) = self.load_constant(address, access) {
            return value;
        }
        let variable = if to.is_float() { FLOATS } else { self.variable(Purpose::Result(to)) };
        self.note(Flow::Load { to: variable, address: address.as_pointer(), width, site });
        let table = self.abi.address(address.offset);
        let is_in_its_object = match address.base {
            Base::Address(Origin::Piece(piece)) => self.image.pieces[piece as usize].contains(&table),
            base => matches!(base, Base::Address(_)),
        };
        if is_in_its_object && address.stride != 0 && !to.is_float() && self.is_table(table) {
            let (is_signed, stride) = (access.sign_extends, address.stride);
            self.tables.insert(variable, Table { address: table, width, stride, is_signed, start: None, scale: 1 });
        } else if !self.tables.is_empty() {
            self.tables.remove(&variable);
        }
        Value { form: if width < 4 { Form::Bits } else { Form::Whole }, ..Value::variable(variable) }
    }

    fn is_table(&self, address: u64) -> bool {
        self.function.extent.contains(&address) || self.image.is_constant(address)
    }

    fn load_constant(&self, address: Value, access: &MemoryAccess) -> Option<Value> {
        let place = self.abi.address(address.as_constant().filter(|_| address.base != Base::Number)?);
        let is_literal = matches!(access.base, Source::Address(_)) && self.abi.cpu == Cpu::Thumb;
        if !is_literal && !self.is_table(place) {
            return None;
        }
        let offset = self.abi.wrap(self.image.read(place, access.width, access.sign_extends)?);
        let overlapping = place.saturating_sub(u64::from(self.abi.word) - 1)..place.saturating_add(access.width.into());
        let mut references = self
            .image
            .references_in(&overlapping)
            .filter(|&index| self.image.references[index].kind != ReferenceKind::Instruction);
        let Some(index) = references.next() else { return Some(Value::number(offset)) };
        let reference = self.image.references[index];
        match reference.kind {
            ReferenceKind::Pointer if reference.place == place && access.width == self.abi.word => {
                Some(Value::new(Base::Address(self.origins.all[index]), self.abi.wrap(reference.target as i64)))
            }
            // Position-independent code adds its own address to this.
            ReferenceKind::Offset
                if is_literal && reference.place == place && self.origins.all[index] != Origin::Label =>
            {
                let target = Value::new(Base::Address(self.origins.all[index]), self.abi.wrap(reference.target as i64));
                Some(target.blurred(Form::Difference))
            }
            _ => None,
        }
    }

    /// A variadic function puts its last argument registers at the top of its frame, next to those on the stack.
    pub(super) fn variadic_area(&self, found: &Walked) -> Option<i64> {
        let (word, last) = (i64::from(self.abi.word), self.abi.plain_argument_count as Variable - 1);
        let area = (0..=last).rev().zip(1..).map(|(argument, number)| (-number * word, argument));
        let (start, _) = area.take_while(|slot| self.argument_slots.contains(slot)).last()?;
        found.exposed_slots.last().is_some_and(|&highest| highest >= start).then_some(start)
    }

    pub(super) fn stack_arguments(found: &Walked) -> StackArguments {
        match found.exposed_slots.last() {
            _ if found.variadic_area.is_some() => StackArguments::Variadic,
            Some(0..) => StackArguments::Any,
            _ => found.stack_arguments,
        }
    }
}
