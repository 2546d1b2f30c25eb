//! Calls and returns.

use tsugi_machine_code::Register;

use super::value::{Base, Form, State, Value};
use super::{Place, Purpose, Walker};
use crate::analysis::decode::Operation;
use crate::analysis::flows::{CallSite, Flow, Root, Switch, Target, Term, Variable};
use crate::analysis::origins::Origin;
use crate::analysis::roles::Role;
use crate::graph::CauseKind;
use crate::program::Cpu;

/// A longer copy is followed as one lump, and not word by word.
const LONGEST_EXACT_COPY: i64 = 256;

/// How many registers can hold the result of a function in C.
const ABI_RESULTS: usize = 2;

impl Walker<'_> {
    /// These two return whether the next instruction can follow.
    pub(super) fn call_value(
        &mut self,
        operation: &Operation,
        target: Value,
        register: Register,
        link: Register,
        state: &mut State,
    ) -> bool {
        match target.as_constant() {
            Some(address) => self.call_address(operation, self.abi.code_address(address), link, state),
            None => {
                let target = self.pointer_target(target, Some(register));
                self.call(target, false, state)
            }
        }
    }

    pub(super) fn call_address(
        &mut self,
        operation: &Operation,
        address: u64,
        link: Register,
        state: &mut State,
    ) -> bool {
        if self.is_undefined_weak(address) {
            return true;
        }
        let callee = self.code.function_at(address);
        if let Some(index) = callee.filter(|&it| link == self.abi.link && !self.code.functions[it].is_outlined) {
            let returns = self.call(Target::Function(index as u32), false, state);
            if let Role::Switches { width, is_signed } = self.code.functions[index].role {
                self.jump_through_table_after(operation, width, is_signed, state);
                return false;
            }
            return returns;
        }
        let Some(start) = self.operation_at(address) else {
            self.cause(CauseKind::UnknownTarget);
            return self.call(Target::Unknown, false, state);
        };
        self.set(state, link, Value::new(Base::Return, self.abi.wrap(operation.end() as i64)));
        if self.function.extent.contains(&address) {
            if self.local_returns.insert(operation.end()) {
                self.pending.extend(self.blocks.keys());
            }
            self.enter(Place { operation: start, from: None }, state);
        } else {
            self.borrow(start, state);
        }
        false
    }

    /// The compiler guards such a call with a test of the address, which is 0.
    pub(super) fn is_undefined_weak(&self, address: u64) -> bool {
        address == 0 && (self.code.function_at(0).is_none() || self.image.entry == Some(0))
    }

    /// Goes on in another function's code, as part of this one.
    pub(super) fn borrow(&mut self, operation: usize, state: &State) {
        let lender = self.code.function_around(self.code.operations[operation].address);
        if self.from.is_none() && lender.is_some_and(|lender| self.code.functions[lender].is_outlined) {
            self.lent.insert(self.address, state.registers.clone());
        }
        if self.is_recording {
            self.found.borrowed.extend(lender.map(|index| index as u32));
        }
        self.enter(Place { operation, from: self.from.or(Some(self.address)) }, state);
    }

    /// Where the value of a register was at [`Self::own_address`].
    pub(super) fn own_register(&self, value: Value, register: Register) -> Option<Register> {
        let Some(before) = self.from.and_then(|from| self.lent.get(&from)) else { return Some(register) };
        let number = before.iter().rposition(|&held| held == value).filter(|_| value.is_exact())?;
        Some(Register::integer(number as u8))
    }

    pub(super) fn pointer_target(&mut self, value: Value, register: Option<Register>) -> Target {
        if !matches!(value.base, Base::Variable(_) | Base::Address(Origin::Function(_)))
            || self.table_has_foreign_addresses(value)
        {
            self.cause(CauseKind::UnknownTarget);
        }
        let register = register.and_then(|register| self.own_register(value, register));
        Target::Pointer { value: value.as_pointer(), register }
    }

    /// Returns whether the callee may return.
    pub(super) fn call(&mut self, target: Target, is_tail: bool, state: &mut State) -> bool {
        let callee =
            if let Target::Function(index) = target { Some(&self.code.functions[index as usize]) } else { None };
        let role = callee.map_or(Role::Ordinary, |callee| callee.role);
        self.note_unseen_edge(state);
        let mut site = CallSite {
            address: self.own_address(),
            depth: self.depth(state),
            is_tail,
            target,
            arguments: Vec::new(),
            results: Vec::new(),
            stack_pointer: self.stack_pointer(state).as_slot(),
        };
        if !self.call_by_role(role, state) {
            if self.is_recording {
                let arguments = self.abi.arguments.iter().zip(0..);
                site.arguments.extend(arguments.filter_map(|(&it, position)| {
                    Some((position, self.get(state, it).carried().filter(|&it| !self.is_text(it))?))
                }));
            }
            let first = self.variable(Purpose::CallResults);
            site.results.reserve_exact(if self.is_recording { self.abi.results } else { 0 });
            for (&register, position) in self.abi.arguments[..self.abi.results].iter().zip(0..) {
                let variable = first + Variable::from(position);
                state.registers[register.index()] = Value::variable(variable);
                site.results.extend(self.is_recording.then_some((position, variable)));
            }
        }
        // Other registers keep their values: the compiler uses them again only if it knows that the callee leaves them.
        state.registers[self.abi.link.index()] = Value::ANY_NUMBER;
        if self.is_recording {
            self.found.calls.push(site);
        }
        callee.is_none_or(|callee| callee.may_return)
    }

    /// Returns whether the role has said all that the call does to registers and memory.
    fn call_by_role(&mut self, role: Role, state: &mut State) -> bool {
        let [first, second, third] = [0, 1, 2].map(|position| self.get(state, self.abi.arguments[position]));
        let result_register = self.abi.arguments[0];
        match role {
            Role::Copies => self.copy_memory(first, second, third),
            Role::Fills | Role::Frees | Role::Switches { .. } => {}
            Role::Allocates | Role::Reallocates { .. } => {
                let result = self.variable(Purpose::Result(result_register));
                self.note(Flow::Copy { to: result, from: Term::of(Root::Allocation(self.own_address())) });
                if let Role::Reallocates { argument } = role {
                    self.copy(result, [first, second][usize::from(argument)]);
                }
                state.registers[result_register.index()] = Value::variable(result);
            }
            Role::ReadsThreadPointer => state.registers[result_register.index()] = Value::new(Base::ThreadPointer, 0),
            Role::Throws => {
                self.escape(first);
                return false;
            }
            _ => return false,
        }
        true
    }

    fn copy_memory(&mut self, to: Value, from: Value, size: Value) {
        let Some(from) = from.carried().filter(|_| self.is_recording).map(|_| from) else { return };
        let width = self.abi.word;
        let parts: Vec<_> = match size.as_number().filter(|size| (0..=LONGEST_EXACT_COPY).contains(size)) {
            Some(size) => {
                (0..size).step_by(width.into()).map(|at| (self.moved(to, at), self.moved(from, at))).collect()
            }
            None => vec![(to.blurred(Form::Whole), from.blurred(Form::Whole))],
        };
        for ((to, from), number) in parts.into_iter().zip(3..) {
            let word = self.variable(Purpose::Temporary(number));
            self.note(Flow::Load { to: word, address: from.as_pointer(), width, site: None });
            self.note(Flow::Store { address: to.as_pointer(), value: Term::of(Root::Variable(word)), width });
        }
    }

    pub(super) fn tail_call(&mut self, target: Target, state: &State) {
        let mut state = state.clone();
        let link = self.get(&state, self.abi.link);
        let returns_here = link.base == Base::Return && link.is_exact();
        match self.call(target, !returns_here, &mut state) {
            // As after any call, the compiler may know better.
            true if returns_here => match self.return_place(self.abi.code_address(link.offset)) {
                Some(place) if self.has_frame_pointer(&state) => self.enter(place, &state),
                Some(place) => self.doubt(place, &state),
                None => {}
            },
            true => self.hand_back(&state),
            false => {}
        }
    }

    fn return_place(&self, address: u64) -> Option<Place> {
        let from = self.from.filter(|_| !self.function.extent.contains(&address));
        let operation = self.operation_at(address).filter(|_| self.code.function_at(address).is_none())?;
        Some(Place { operation, from })
    }

    pub(super) fn return_to(&mut self, address: u64, state: &State) {
        if let Some(place) = self.return_place(address) {
            self.enter(place, state);
        }
    }

    pub(super) fn leave(&mut self, state: &State) {
        let stack_pointer = self.stack_pointer(state);
        if stack_pointer.is_exact() && stack_pointer.offset != 0 {
            self.cause(CauseKind::ChangedStackPointer);
        }
        // A return from an exception takes a task's arguments from its stack.
        let has_own_stack = |&(_, switch): &(u64, Switch)| matches!(switch, Switch::Current { .. });
        if self.found.switches.iter().any(has_own_stack) && self.function.role != Role::Unwinds {
            self.hand_over_registers(state);
        }
        self.hand_back(state);
    }

    fn hand_back(&mut self, state: &State) {
        if !self.is_recording {
            return;
        }
        let saved = self.argument_slots.iter().fold(0_u32, |bits, &(_, position)| bits | 1 << position);
        let is_saved = |position: usize| saved >> position & 1 == 1;
        let results = if self.function.keeps_to_the_abi { ABI_RESULTS } else { self.abi.results };
        for (position, &register) in self.abi.arguments[..self.abi.results].iter().enumerate() {
            match self.get(state, register) {
                value if value == Value::variable(position as Variable) => self.found.preserved |= 1 << position,
                value if value.base == Base::Stack => {}
                // A compiler keeps a value there only if the function leaves the register as it was.
                _ if position >= results && self.written.contains(register) && !is_saved(position) => {}
                value => self.copy((self.abi.arguments.len() + position) as Variable, value),
            }
        }
        // A function that only restores the register does not set it.
        let may_restore = self.is_exposed || !self.found.switches.is_empty();
        if self.abi.cpu == Cpu::Thumb && !may_restore {
            self.abi.fixed.iter().for_each(|&register| self.escape(self.get(state, register)));
        }
    }

    /// Keeps [`Walker::at_unseen_edges`] up to date, once it is wanted.
    pub(super) fn note_unseen_edge(&mut self, state: &State) {
        let Some(mut kept) = self.at_unseen_edges.take() else { return };
        if kept.registers.is_empty() || self.depth(state) > self.depth(&kept) {
            kept = state.clone();
        } else if self.depth(state) == self.depth(&kept) {
            self.join(&mut kept, state, u64::MAX);
        }
        self.at_unseen_edges = Some(kept);
    }
}
