//! What one instruction does to registers.

use tsugi_machine_code::aarch64::Detail;
use tsugi_machine_code::{Effect, Flow as Control, Operator, Register, Source, StackRegister, riscv, thumb};

use super::value::{Base, Form, State, Value};
use super::{Purpose, Walker};
use crate::analysis::decode::Operation;
use crate::analysis::flows::{FLOATS, Flow, Root, Switch};
use crate::analysis::origins::{self, Origin};
use crate::analysis::roles::Role;
use crate::graph::CauseKind;
use crate::program::{Cpu, ReferenceKind};

impl Walker<'_> {
    /// Returns whether the next instruction can follow.
    pub(super) fn execute(&mut self, index: usize, state: &mut State) -> bool {
        let operation = &self.code.operations[index];
        self.is_exposed_by_borrowed_code |= self.from.is_some() && self.exposes_the_frame(operation);
        if !matches!(operation.flow, Control::Return | Control::ComputedJump) {
            self.just_stored = None;
        }
        let goes_on = match operation.flow {
            Control::Next => {
                self.apply(operation, state);
                true
            }
            Control::Jump { target } => {
                self.jump(target, state);
                operation.is_conditional() && !operation.is_in_it_block
            }
            Control::Call { target, link } => self.call_address(operation, target, link, state),
            Control::IndirectCall { register, offset, link } => {
                let target = self.moved(self.get(state, register), offset.into());
                self.call_value(operation, target, register, link, state)
            }
            Control::IndirectJump { register, offset } => {
                self.jump_to_value(self.moved(self.get(state, register), offset.into()), Some(register), state);
                false
            }
            Control::Return | Control::ComputedJump | Control::TableBranch => {
                self.jump_by_effect(operation, state);
                false
            }
            Control::ExceptionReturn => {
                self.found.returns_from_exception = true;
                self.hand_over_registers(state);
                false
            }
            Control::SystemCall => {
                for &register in &self.abi.arguments[..self.abi.plain_argument_count] {
                    self.set_special(Root::Contexts, self.get(state, register));
                }
                self.forget_results(state, Value::new(Base::Contexts, 0));
                true
            }
            Control::Breakpoint => {
                self.forget_results(state, Value::ANY_NUMBER);
                true
            }
            Control::Trap => false,
            Control::Unknown => {
                self.cause(CauseKind::UnknownCode);
                true
            }
        };
        if self.is_recording {
            self.found.frame = self.found.frame.max(self.depth(state));
        }
        goes_on
    }

    fn forget_results(&mut self, state: &mut State, result: Value) {
        let register = self.abi.arguments[0];
        let variable = self.variable(Purpose::Result(register));
        self.copy(variable, result);
        self.copy(variable, self.get(state, register));
        state.registers[register.index()] = Value::variable(variable);
    }

    pub(super) fn get(&self, state: &State, register: Register) -> Value {
        match state.registers.get(register.index()) {
            Some(&value) => value,
            None if register.is_float() => Value::variable(FLOATS),
            None => Value::number(0),
        }
    }

    pub(super) fn set(&mut self, state: &mut State, register: Register, value: Value) {
        if register == self.abi.stack_pointer {
            return self.set_stack_pointer(state, value);
        }
        if self.is_recording && value.base == Base::Stack {
            self.found.exposed_slots.push(value.offset);
        }
        if matches!(self.abi.cpu, Cpu::RiscV(_)) && self.abi.fixed.contains(&register) {
            self.set_special(Root::ThreadPointer, value);
        }
        let is_zero = matches!(self.abi.cpu, Cpu::RiscV(_)) && register == riscv::ZERO;
        match state.registers.get_mut(register.index()) {
            Some(held) if !is_zero => *held = value,
            None if register.is_float() => self.copy(FLOATS, value),
            _ => {}
        }
    }

    pub(super) fn set_special(&mut self, register: Root, value: Value) {
        if let Some(from) = value.carried() {
            self.note(Flow::SetRegister { register, from });
        }
    }

    fn set_stack_pointer(&mut self, state: &mut State, value: Value) {
        let old = self.stack_pointer(state);
        let new = match value.base {
            Base::Stack if value.is_exact() => value,
            Base::Stack if value.form == Form::Aligned => Value::new(Base::Stack, value.offset),
            Base::Stack => {
                if old.is_exact() {
                    self.cause(CauseKind::VariableFrame);
                }
                Value { offset: old.offset, stride: 1, form: Form::Whole, ..value }
            }
            // After a frame of variable size, the stack pointer is put back from wherever it was kept.
            _ if !old.is_exact() && value.as_constant().is_none() => old,
            _ => {
                self.switch(Switch::Current { to_constant: value.as_constant().is_some() }, value);
                old
            }
        };
        state.registers[self.abi.stack_pointer.index()] = new;
    }

    /// Whatever a stack holds can turn up in the registers of whoever runs on it.
    fn switch(&mut self, switch: Switch, to: Value) {
        if self.is_recording {
            self.found.switches.push((self.address, switch));
            self.process_stacks.extend((switch == Switch::Process).then(|| to.as_pointer().root));
        }
        if to.carried().is_some()
            && self.function.role != Role::Unwinds
            && !matches!(to.base, Base::Address(Origin::Span(_) | Origin::Outside))
        {
            let (word, address) = (self.variable(Purpose::Temporary(3)), to.blurred(Form::Whole).as_pointer());
            self.note(Flow::Load { to: word, address, width: self.abi.word, site: None });
            self.set_special(Root::Contexts, Value::variable(word));
        }
    }

    /// Control goes to another task, or back from an exception.
    pub(super) fn hand_over_registers(&mut self, state: &State) {
        for (number, &value) in state.registers.iter().enumerate() {
            if number != self.abi.stack_pointer.index() {
                self.set_special(Root::Contexts, value);
            }
        }
    }

    /// The address that this instruction's reference gives it, whole or in part.
    pub(super) fn referenced(&self, operation: &Operation) -> Option<Value> {
        let index = operation.has_reference.then(|| self.image.reference_at(operation.address))??;
        let reference = self.image.references[index];
        let offset = self.abi.wrap(reference.target as i64);
        (reference.kind == ReferenceKind::Instruction)
            .then(|| Value::new(Base::Address(self.origins.all[index]), offset))
    }

    pub(super) fn source(&mut self, state: &State, source: Source, detail: Detail) -> Value {
        match source {
            Source::Register(register) => self.extended(self.get(state, register), detail),
            Source::Constant(value) => Value::number(self.abi.wrap(value)),
            Source::Address(address) => {
                let (image, code) = (self.image, self.code);
                let find = || origins::of_address(image, code, address);
                let is_literal = address & !1 > self.function.extent.start
                    && address < self.function.extent.end
                    && self.operation_at(address & !1).is_none();
                let origin = if is_literal { *self.literals.get_or_insert_with(find) } else { find() };
                Value::new(Base::Address(origin), self.abi.wrap(address as i64))
            }
            Source::Shifted { register, shift, amount } => {
                let value = self.extended(self.get(state, register), detail);
                self.compute(Operator::Shift(shift), value, Value::number(amount.into()), Purpose::Temporary(0))
            }
        }
    }

    fn extended(&mut self, value: Value, detail: Detail) -> Value {
        let Detail::Extends { bits, is_signed } = detail else { return value };
        if let Base::Variable(variable) = value.base
            && let Some(table) = self.tables.get_mut(&variable).filter(|table| table.width * 8 == bits)
        {
            table.is_signed = is_signed;
        }
        let is_unchanged = value.as_number().is_some_and(|number| (0..1 << (bits - 1)).contains(&number));
        if is_unchanged { value } else { value.blurred(Form::Bits) }
    }

    /// Returns what goes to Thumb's `pc`, if anything does.
    pub(super) fn apply(&mut self, operation: &Operation, state: &mut State) -> Option<Value> {
        let (to, value) = match operation.effect {
            Effect::Nothing | Effect::Compare { .. } => return None,
            Effect::Move { to, from } => (to, self.source(state, from, Detail::None)),
            Effect::Compute { to, operator, left, right } => {
                if self.completes_a_new_stack_pointer(to) {
                    return None;
                }
                let (left, right) =
                    (self.source(state, left, Detail::None), self.source(state, right, operation.detail));
                (to, self.compute(operator, left, right, Purpose::Result(to)))
            }
            Effect::SetUpperHalf { to, value } => (to, self.insert(operation, self.get(state, to), value, 16)),
            Effect::Memory(access) => return self.access(operation, &access, state),
            Effect::SetStack { register, from } => {
                let value = self.get(state, from);
                match register {
                    StackRegister::Main => {
                        self.switch(Switch::Current { to_constant: value.as_constant().is_some() }, value)
                    }
                    StackRegister::Process => self.switch(Switch::Process, value),
                    StackRegister::Control => self.switch(Switch::Control(value.as_number()), Value::ANY_NUMBER),
                    _ => self.escape(value),
                }
                return None;
            }
            Effect::Other => {
                self.apply_other(operation, state);
                return None;
            }
        };
        let value = self.with_reference(operation, value);
        if self.abi.cpu == Cpu::Thumb && to == thumb::PC {
            return Some(value);
        }
        self.set(state, to, value);
        None
    }

    /// RISC-V loads a constant in two steps, and the second is no frame.
    fn completes_a_new_stack_pointer(&self, to: Register) -> bool {
        let is_upper_half = |operation: &Operation| {
            let is_whole = self
                .image
                .reference_at(operation.address)
                .is_some_and(|it| self.image.references[it].target & 0xfff == 0);
            match operation.effect {
                Effect::Move { to: earlier, from: Source::Address(_) } => earlier == to,
                Effect::Move { to: earlier, from: Source::Constant(_) } => earlier == to && !is_whole,
                _ => false,
            }
        };
        to == self.abi.stack_pointer
            && matches!(self.abi.cpu, Cpu::RiscV(_))
            && self
                .operation_at(self.address)
                .and_then(|index| self.code.operations.get(index.checked_sub(1)?))
                .is_some_and(is_upper_half)
    }

    /// Says what a constant is the address of.
    fn with_reference(&mut self, operation: &Operation, value: Value) -> Value {
        let Some(referenced) = self.referenced(operation) else {
            if let Effect::Move { from: Source::Address(address), .. }
            | Effect::Compute { left: Source::Address(address), .. } = operation.effect
                && self.is_recording
                && !matches!(self.abi.cpu, Cpu::RiscV(_))
            {
                self.found.touched.push(address);
                self.found.taken.extend(self.code.function_at(address & !1).map(|function| function as u32));
            }
            return value;
        };
        match value.base {
            Base::Number | Base::Address(_) => Value { base: referenced.base, ..value },
            // From the global pointer.
            Base::Saved(_) => referenced,
            _ => value,
        }
    }

    fn insert(&self, operation: &Operation, into: Value, half: u16, shift: u8) -> Value {
        let offset = self.abi.wrap(into.offset & !(0xffff << shift) | i64::from(half) << shift);
        match into.as_constant() {
            Some(_) => Value { offset, ..into },
            None => self.referenced(operation).unwrap_or(into).blurred(Form::Whole),
        }
    }

    fn apply_other(&mut self, operation: &Operation, state: &mut State) {
        let floats = operation.reads.has_floats.then_some(Value::variable(FLOATS));
        let is_pure_float = operation.reads.integers().chain(operation.writes.integers()).next().is_none();
        if is_pure_float {
            return;
        }
        let inputs: Vec<_> =
            operation.reads.integers().map(|register| self.get(state, register)).chain(floats).collect();
        let result = match (operation.detail, &inputs[..]) {
            (Detail::Inserts { value, shift }, &[into]) => self.insert(operation, into, value, shift),
            // `mrs` of a stack pointer.
            _ if operation.is_system && self.abi.cpu == Cpu::Thumb && operation.reads.contains(thumb::SP) => {
                Value::new(Base::ProcessStack, 0)
            }
            _ if operation.is_system && self.abi.cpu == Cpu::Thumb => Value::ANY_NUMBER,
            _ if operation.is_system => {
                inputs.iter().for_each(|&input| self.set_special(Root::SystemRegisters, input));
                Value::new(Base::SystemRegisters, 0)
            }
            _ if operation.is_division => self.quotient(inputs),
            _ if operation.makes_a_number => Value::ANY_NUMBER,
            _ => self.assemble(inputs, Purpose::Temporary(1)),
        };
        for register in operation.writes.integers() {
            self.set(state, register, result);
        }
        if operation.writes.has_floats {
            self.copy(FLOATS, result);
        }
    }
}
