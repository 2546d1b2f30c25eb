//! Jumps: to the function's own code, through tables, and out of it.

use std::ops::Range;

use tsugi_machine_code::{Effect, Flow as Control, Register, Source};

use super::value::{Base, State, Value};
use super::{Place, Walker};
use crate::analysis::decode::Operation;
use crate::analysis::flows::{Flow, Root, Switch, Target, Term, Walked};
use crate::analysis::image::positions;
use crate::analysis::origins::Origin;
use crate::graph::CauseKind;
use crate::program::Cpu;

/// Cortex-M returns from an exception by a jump to such an address.
const EXCEPTION_RETURNS: Range<i64> = -0x100..0;

/// Where a value was loaded from, with an index that is not known.
#[derive(Clone, Copy, Debug)]
pub struct Table {
    pub address: u64,
    pub width: u8,
    pub stride: u32,
    pub is_signed: bool,
    /// What the entry has been added to since, and multiplied by before that.
    pub start: Option<u64>,
    pub scale: u32,
}

impl Walker<'_> {
    pub(super) fn jump(&mut self, address: u64, state: &State) {
        let is_own = self.function.extent.contains(&address) && self.from.is_none();
        let callee = if is_own { None } else { self.code.function_at(address) };
        let link = self.get(state, self.abi.link);
        if let Some(index) = callee.filter(|&index| !self.code.functions[index].is_outlined)
            && (self.depth(state) == 0
                || link.base == Base::Return && self.from.is_some() && !self.pops_more_than_it_pushes(index)
                || !self.code.functions[index].may_return)
        {
            return self.tail_call(Target::Function(index as u32), state);
        }
        match self.operation_at(address) {
            Some(operation) if self.function.extent.contains(&address) => {
                self.enter(Place { operation, from: None }, state)
            }
            Some(operation) => self.borrow(operation, state),
            None if self.is_undefined_weak(address) => self.leave(state),
            None if self.function.extent.contains(&address) => self.cause(CauseKind::UnknownCode),
            None => {
                self.cause(CauseKind::UnknownTarget);
                self.tail_call(Target::Unknown, state);
            }
        }
    }

    /// Whether the first thing that it does to the stack is to take off what is there, like `__riscv_restore_4`.
    fn pops_more_than_it_pushes(&self, function: usize) -> bool {
        let operations = self.code.operations_of(&self.code.functions[function]);
        let mut start = operations.iter().take_while(|operation| !operation.is_call());
        let Some(first) = start.find(|operation| operation.writes.contains(self.abi.stack_pointer)) else {
            // It may run on into the rest of such a routine.
            return operations.iter().all(|it| it.flow == Control::Next && it.reads.contains(self.abi.stack_pointer));
        };
        match first.effect {
            Effect::Memory(access) => access.offset >= 0,
            Effect::Compute { right: Source::Constant(step), operator, .. } => {
                (operator == tsugi_machine_code::Operator::Add) == (step > 0)
            }
            _ => false,
        }
    }

    /// Control comes to the start of another function, or to where there is no instruction.
    pub(super) fn run_off_the_end(&mut self, last: &Operation, state: State) {
        let next = last.end();
        let is_in_same_piece = self.image.piece_at(next) == self.image.piece_at(last.address);
        // After a call, a compiler writes nothing if it knows that the call does not return.
        let may_be_dead = last.is_call() || last.is_padding() || last.flow == Control::SystemCall;
        match self.code.function_at(next) {
            Some(_) if !may_be_dead && (is_in_same_piece || self.depth(&state) == 0) => self.jump(next, &state),
            Some(_) if self.depth(&state) == 0 && is_in_same_piece && last.flow != Control::Breakpoint => {
                self.jump(next, &state)
            }
            None if !may_be_dead => {
                self.address = next;
                self.cause(CauseKind::UnknownCode);
            }
            _ => {}
        }
    }

    pub(super) fn jump_by_effect(&mut self, operation: &Operation, state: &mut State) {
        if let (Control::TableBranch, Effect::Memory(access)) = (operation.flow, operation.effect) {
            return match access.base {
                Source::Address(_) => self.jump_through_table_after(operation, access.width, false, state),
                _ => self.cause(CauseKind::UnknownCode),
            };
        }
        let computed = match operation.effect {
            Effect::Other => None,
            _ => self.apply(operation, state),
        };
        let target = computed.unwrap_or_else(|| self.get(state, self.abi.link));
        let has_left_its_frame = !self.stack_pointer(state).is_exact() || self.switches_stacks();
        if operation.flow == Control::Return && target.as_constant().is_none() && has_left_its_frame {
            return self.leave(state);
        }
        self.jump_to_value(target, None, state);
    }

    /// Whether it is a context switch, whose return address comes from another stack.
    fn switches_stacks(&self) -> bool {
        self.found.switches.iter().any(|&(_, switch)| !matches!(switch, Switch::Control(_)))
    }

    /// A context switch keeps the code for the return from its exception on the task's stack, and jumps to that.
    pub(super) fn drop_returns_to_tasks(&self, found: &mut Walked) {
        let is_from_task = |variable| {
            found.flows.iter().any(|flow| {
                matches!(flow, Flow::Load { to, address, .. } if *to == variable && self.process_stacks.contains(&address.root))
            })
        };
        found.calls.retain(|call| match call.target {
            Target::Pointer { value: Term { root: Root::Variable(variable), .. }, .. } => {
                !call.is_tail || self.process_stacks.is_empty() || !is_from_task(variable)
            }
            _ => true,
        });
    }

    pub(super) fn jump_to_value(&mut self, target: Value, register: Option<Register>, state: &State) {
        match (target.base, target.as_constant()) {
            (Base::Saved(_), _) if target.is_exact() && target.offset == 0 => return self.leave(state),
            (Base::Return, Some(address)) => return self.return_to(self.abi.code_address(address), state),
            (_, Some(address)) if self.abi.cpu == Cpu::Thumb && EXCEPTION_RETURNS.contains(&address) => return,
            (_, Some(address)) => return self.jump(self.abi.code_address(address), state),
            _ => {}
        }
        self.note_unseen_edge(state);
        let table = if let Base::Variable(variable) = target.base { self.tables.get(&variable).copied() } else { None };
        let entries = table.map(|table| self.entries(table)).unwrap_or_default();
        if !entries.is_empty() {
            return entries.into_iter().for_each(|operation| self.doubt(Place { operation, from: self.from }, state));
        }
        let labels = self.labels();
        labels.iter().for_each(|&operation| self.doubt(Place { operation, from: self.from }, state));
        if target.base == Base::Return || target.base == Base::Address(Origin::Label) && labels.is_empty() {
            return self.jump_anywhere(state);
        }
        let returns: Vec<_> = self.local_returns.iter().filter_map(|&address| self.operation_at(address)).collect();
        returns.iter().for_each(|&operation| self.doubt(Place { operation, from: None }, state));
        if self.depth(state) == 0 || labels.is_empty() && returns.is_empty() {
            let returns_here = self.get(state, self.abi.link).base == Base::Return;
            if self.depth(state) != 0 && !returns_here && table.is_none() && self.stack_pointer(state).is_exact() {
                self.cause(CauseKind::UnknownTarget);
            }
            let target = self.pointer_target(target, register);
            self.tail_call(target, state);
        }
    }

    /// For a computed distance into the function's own code, as into an unrolled loop.
    fn jump_anywhere(&mut self, state: &State) {
        self.function
            .operations
            .clone()
            .skip(1)
            .for_each(|operation| self.doubt(Place { operation, from: None }, state));
    }

    fn current_extent(&self) -> Range<u64> {
        let around = self.code.function_around(self.address);
        around.map_or(self.address..self.address, |index| self.code.functions[index].extent.clone())
    }

    /// The instructions inside the function whose addresses are taken.
    fn labels(&self) -> Vec<usize> {
        let extent = self.current_extent();
        let targets = &self.image.targets[positions(&self.image.targets, &extent, |&target| target)];
        targets
            .iter()
            .filter(|&&it| it & !1 != extent.start)
            .filter_map(|&target| self.operation_at(target & !1))
            .collect()
    }

    /// A table ends, at the latest, where its input section does, or the next instruction or the next thing that is
    /// referred to starts.
    fn entry_places(&self, table: Table) -> impl Iterator<Item = u64> + use<> {
        let piece_end = self.image.piece_at(table.address).map_or(0, |piece| self.image.pieces[piece].end);
        let next_target = self.image.targets[self.image.targets.partition_point(|&it| it <= table.address)..].first();
        let operations = &self.code.operations;
        let next_code = operations[operations.partition_point(|it| it.address <= table.address)..].first();
        let end = next_target.copied().into_iter().chain(next_code.map(|it| it.address)).fold(piece_end, u64::min);
        (table.address..end.saturating_sub(u64::from(table.width) - 1))
            .step_by(table.stride.max(table.width.into()) as usize)
    }

    /// The instructions of the function that a jump table leads to. Empty if it is not one.
    fn entries(&self, table: Table) -> Vec<usize> {
        let extent = self.current_extent();
        let target = |place| {
            let entry = self.image.read(place, table.width, table.is_signed)?;
            let start = table.start.or((table.width == self.abi.word).then_some(0))?;
            let address = self.abi.code_address(entry.wrapping_mul(table.scale.into()).wrapping_add_unsigned(start));
            self.operation_at(address).filter(|_| extent.contains(&address) && address != extent.start)
        };
        // A table of addresses that is indexed from before its start is left to the function's labels.
        if table.start.is_none() && target(table.address).is_none() {
            return Vec::new();
        }
        let mut entries: Vec<_> = self.entry_places(table).filter_map(target).collect();
        entries.sort_unstable();
        entries.dedup();
        entries
    }

    pub(super) fn jump_through_table_after(
        &mut self,
        operation: &Operation,
        width: u8,
        is_signed: bool,
        state: &State,
    ) {
        let (address, scale) = if width == 4 { (operation.end().next_multiple_of(4), 1) } else { (operation.end(), 2) };
        let entries = self.entries(Table { address, width, stride: 0, is_signed, start: Some(address), scale });
        // Without a mapping symbol, the table has been taken for instructions, and its end is not known.
        if entries.is_empty() || self.operation_at(address).is_some() {
            return self.cause(CauseKind::UnknownCode);
        }
        entries.into_iter().for_each(|operation| self.doubt(Place { operation, from: self.from }, state));
    }

    /// Whether it comes from a constant table of functions that has a plain number for one, as for a ROM.
    pub(super) fn table_has_foreign_addresses(&self, value: Value) -> bool {
        let Base::Variable(variable) = value.base else { return false };
        let table = self.tables.get(&variable).filter(|it| it.start.is_none() && it.stride >= self.abi.word.into());
        let sized = |table: &Table| {
            self.image
                .symbols_in(
                    &(table.address.saturating_sub(u64::from(table.stride) - 1)..table.address.saturating_add(1)),
                )
                .last()
                .copied()
        };
        table.is_some_and(|&table| {
            let end = sized(&table).map_or(0, |symbol| symbol.address.saturating_add(symbol.size));
            let is_foreign = |&place: &u64| {
                let entry = self.image.read(place, table.width, false).map_or(0, |entry| self.abi.address(entry));
                entry >= 0x1000 && self.image.reference_at(place).is_none()
            };
            self.entry_places(table).take_while(|&place| place < end).any(|place| is_foreign(&place))
        })
    }
}
