//! Walks every path through a function, following the stack pointer and whatever may be an address.
//!
//! Blocks are run until their starting states no longer change, and then once more to write down what they do. Code
//! that works on the function's own frame, such as `__riscv_save_4` or an outlined run, is walked as part of it.

mod arithmetic;
mod calls;
mod execute;
mod joins;
mod jumps;
mod memory;
pub mod value;

use std::collections::BTreeSet;

use hashbrown::{HashMap, HashSet};
use tsugi_machine_code::{Condition, Effect, Flow as Control, Register, Source, riscv};

use self::jumps::Table;
use self::value::{Base, State, Value};
use super::abi::Abi;
use super::code::{Code, Routine};
use super::decode::{Operation, Registers};
use super::flows::{Cut, FLOATS, Flow, Root, StackArguments, Target, Term, Variable, Walked};
use super::image::Image;
use super::origins::{Origin, Origins};
use super::roles::Role;
use super::whole::Whole;
use crate::graph::CauseKind;
use crate::program::Cpu;

/// How often a function's instructions may be run on average. Compiled code needs about three times.
const MOST_RUNS: usize = 200;

/// Where a block starts: an operation and, in borrowed code, the address of the call or jump that led there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Place {
    operation: usize,
    from: Option<u64>,
}

/// What a variable is made for, beside an address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Purpose {
    Result(Register),
    /// One after the other, for each register that can hold a result.
    CallResults,
    Temporary(u8),
    JoinedRegister(u8),
    JoinedSlot(i64),
}

impl Purpose {
    fn allot(self, count: &mut Variable, abi: &Abi) -> Variable {
        let first = *count;
        *count += if self == Self::CallResults { abi.results as Variable } else { 1 };
        first
    }
}

struct Walker<'a> {
    image: &'a Image<'a>,
    code: &'a Code,
    origins: &'a Origins,
    abi: &'a Abi,
    function: &'a Routine,
    /// For each of the function's own operations, whether something jumps to it; and the same for borrowed ones.
    is_leader: Vec<bool>,
    borrowed_leaders: HashSet<usize>,
    blocks: HashMap<Place, State>,
    pending: BTreeSet<Place>,
    /// The edges that come from no block.
    entrances: Vec<(Place, State)>,
    /// Edges that control may never take. They are followed last, and only if the stack pointer agrees.
    doubtful: Vec<(Place, State)>,
    /// For each of the function's own operations.
    is_reached: Vec<bool>,
    /// The deepest state in which it calls or jumps through a pointer, for code that nothing is seen to reach.
    at_unseen_edges: Option<State>,
    variables: HashMap<(u64, Purpose), Variable>,
    borrowed_variables: HashMap<([u64; 2], Purpose), Variable>,
    variable_count: Variable,
    tables: HashMap<Variable, Table>,
    /// Where calls to the function's own inside return.
    local_returns: BTreeSet<u64>,
    /// The operation being run, and how its block was reached.
    address: u64,
    from: Option<u64>,
    fuel: usize,
    is_recording: bool,
    /// By its own instructions.
    written: Registers,
    is_exposed: bool,
    is_exposed_by_borrowed_code: bool,
    /// The registers at each of its own calls and jumps to outlined code.
    lent: HashMap<u64, Vec<Value>>,
    /// Of the data among its instructions, once that is wanted.
    literals: Option<Origin>,
    /// What it makes Cortex-M's process stack pointer of.
    process_stacks: Vec<Root>,
    /// The word that the instruction before has put into the frame, by its offset.
    just_stored: Option<(i64, Value)>,
    /// Where in its frame it stores which argument registers untouched.
    argument_slots: HashSet<(i64, Variable)>,
    found: Walked,
}

pub fn function(whole: Whole, function: &Routine) -> Walked {
    let mut walker = Walker::new(whole, function);
    walker.walk();
    // An outlined run can hold the one instruction that takes a variable's address.
    if walker.is_exposed_by_borrowed_code && !walker.is_exposed {
        walker = Walker { is_exposed: true, ..Walker::new(whole, function) };
        walker.walk();
    }
    walker.finish()
}

impl<'a> Walker<'a> {
    fn new(Whole { image, code, origins, .. }: Whole<'a>, function: &'a Routine) -> Self {
        let mut walker = Self {
            image,
            code,
            origins,
            abi: &image.abi,
            function,
            is_leader: vec![false; function.operations.len()],
            borrowed_leaders: HashSet::new(),
            blocks: HashMap::new(),
            pending: BTreeSet::new(),
            entrances: Vec::new(),
            doubtful: Vec::new(),
            is_reached: vec![false; function.operations.len()],
            at_unseen_edges: None,
            variables: HashMap::with_capacity(function.operations.len()),
            borrowed_variables: HashMap::new(),
            variable_count: FLOATS + 1,
            tables: HashMap::new(),
            local_returns: BTreeSet::new(),
            address: function.extent.start,
            from: None,
            fuel: (function.operations.len() + 1000) * MOST_RUNS,
            is_recording: false,
            written: Registers::default(),
            is_exposed: false,
            is_exposed_by_borrowed_code: false,
            process_stacks: Vec::new(),
            just_stored: None,
            literals: None,
            lent: HashMap::new(),
            argument_slots: HashSet::new(),
            found: Walked::default(),
        };
        walker.add_leader(function.operations.start);
        for operation in code.operations_of(function) {
            walker.written.add(operation.writes);
            walker.is_exposed |= walker.exposes_the_frame(operation);
            if let Control::Jump { target } = operation.flow
                && let Some(leader) = walker.operation_at(target)
            {
                walker.add_leader(leader);
            }
        }
        walker
    }

    fn walk(&mut self) {
        let (start, undecoded) = (self.entry_state(), (self.function.extent.start, CauseKind::UnknownCode));
        match self.code.operation_at(self.function.extent.start) {
            Some(operation) => self.add_entrance(operation, start.clone()),
            None => return self.found.causes.push(undecoded),
        }
        loop {
            self.settle();
            self.record();
            let is_complete = self.pending.is_empty() && !self.enter_unreached(&start);
            if self.fuel == 0 {
                return self.found.causes.push(undecoded);
            }
            if is_complete {
                return;
            }
        }
    }

    fn operation_at(&self, address: u64) -> Option<usize> {
        self.code.operation_near(self.function, address)
    }

    fn add_leader(&mut self, operation: usize) {
        match self.is_leader.get_mut(operation.wrapping_sub(self.function.operations.start)) {
            Some(is_leader) => *is_leader = true,
            None => drop(self.borrowed_leaders.insert(operation)),
        }
    }

    fn starts_a_block(&self, operation: usize) -> bool {
        let own = self.is_leader.get(operation.wrapping_sub(self.function.operations.start));
        own.copied().unwrap_or_else(|| self.borrowed_leaders.contains(&operation))
    }

    fn exposes_the_frame(&self, operation: &Operation) -> bool {
        let stack_pointer = self.abi.stack_pointer;
        let returns_twice =
            |target| self.code.function_at(target).is_some_and(|it| self.code.functions[it].role == Role::ReturnsTwice);
        match (operation.flow, operation.effect) {
            (Control::Call { target, .. }, _) => returns_twice(target),
            (Control::Jump { target }, _) => self.from.is_some() && returns_twice(target),
            _ if !operation.reads.contains(stack_pointer) => false,
            (_, Effect::Memory(access)) => access.base != Source::Register(stack_pointer) || access.index.is_some(),
            _ => !operation.writes.contains(stack_pointer),
        }
    }

    fn entry_state(&self) -> State {
        let saved = |number| Value::new(Base::Saved(Register::integer(number as u8)), 0);
        let mut registers: Vec<_> = (0..self.abi.register_count).map(saved).collect();
        // Only GCC's nested functions, which are named like `inner.0`, have a static chain.
        let name = self.image.name_of(self.function.extent.start);
        let is_nested = name.split('.').nth(1).is_some_and(|suffix| suffix.parse::<u32>().is_ok());
        let arguments = &self.abi.arguments[..self.abi.arguments.len() - usize::from(!is_nested)];
        for (position, register) in arguments.iter().enumerate() {
            registers[register.index()] = Value::variable(position as Variable);
        }
        registers[self.abi.stack_pointer.index()] = Value::new(Base::Stack, 0);
        if matches!(self.abi.cpu, Cpu::RiscV(_)) {
            registers[riscv::ZERO.index()] = Value::number(0);
            registers[self.abi.fixed[0].index()] = Value::new(Base::ThreadPointer, 0);
        }
        State { registers, slots: Vec::new() }
    }

    fn add_entrance(&mut self, operation: usize, state: State) {
        let place = Place { operation, from: None };
        self.enter(place, &state);
        self.entrances.push((place, state));
    }

    fn settle(&mut self) {
        self.is_recording = false;
        while self.fuel > 0 {
            if let Some(place) = self.pending.pop_first() {
                self.run_block(place);
            } else if self.doubtful.is_empty() {
                break;
            } else {
                // Code that is reached late is mostly inside the frame, so the deepest edges go first.
                let mut doubtful = std::mem::take(&mut self.doubtful);
                doubtful.sort_by_key(|(_, state)| self.stack_pointer(state).offset);
                doubtful.iter().for_each(|(place, state)| self.enter_if_it_agrees(*place, state));
            }
        }
    }

    fn record(&mut self) {
        self.is_recording = true;
        self.found = Walked { flows: Vec::with_capacity(self.function.operations.len()), ..Walked::default() };
        let entrances = std::mem::take(&mut self.entrances);
        entrances.iter().for_each(|(place, state)| self.enter(*place, state));
        self.entrances = entrances;
        let mut places: Vec<_> = self.blocks.keys().copied().collect();
        places.sort_unstable();
        places.into_iter().for_each(|place| self.run_block(place));
    }

    /// Landing pads and the like start as the function stands at its deepest call. Returns whether there was any.
    fn enter_unreached(&mut self, start: &State) -> bool {
        let (mut has_entered, mut has_recorded_edges) = (false, false);
        let mut is_of_another = false;
        for (own, operation) in self.code.operations_of(self.function).iter().enumerate() {
            // In assembly, a named label behind a function's end may go on with another function, which walks it.
            if self.is_reached[own] {
                is_of_another = false;
            } else if !self.image.symbols_at(operation.address).is_empty() {
                is_of_another = self.code.is_side_entrance(operation.address);
            }
            if self.is_reached[own]
                || is_of_another
                || operation.is_padding()
                || self.follows_a_dead_end(own)
                || self.only_rejoins(operation)
            {
                continue;
            }
            if !std::mem::replace(&mut has_recorded_edges, true) && self.at_unseen_edges.is_none() {
                self.at_unseen_edges = Some(State { registers: Vec::new(), slots: Vec::new() });
                self.record();
            }
            let at_edges = self.at_unseen_edges.as_ref().filter(|state| !state.registers.is_empty());
            let deepest =
                || self.blocks.iter().min_by_key(|&(place, state)| (self.stack_pointer(state).offset, *place));
            let mut state = at_edges.or_else(|| Some(deepest()?.1)).unwrap_or(start).clone();
            // The unwinder hands over the exception.
            for register in self.abi.arguments[..2].iter().filter(|_| self.code.has_exceptions) {
                state.registers[register.index()] = arithmetic::UNKNOWN;
            }
            self.is_recording = false;
            self.add_entrance(self.function.operations.start + own, state);
            self.settle();
            self.is_reached[own] = true;
            has_entered = true;
        }
        has_entered
    }

    /// Whether it only returns from a function that never does, as compilers write after a call that cannot return.
    fn follows_a_dead_end(&self, own: usize) -> bool {
        let rest = &self.code.operations_of(self.function)[own..];
        rest.iter()
            .take(64)
            .find(|it| it.flow != Control::Next)
            .is_some_and(|it| it.flow == Control::Return && !it.is_conditional())
    }

    /// Whether it is a jump to code that is walked already, as a compiler leaves behind when it shortens a path.
    fn only_rejoins(&self, operation: &Operation) -> bool {
        let Control::Jump { target } = operation.flow else { return false };
        let own = self.operation_at(target).and_then(|it| it.checked_sub(self.function.operations.start));
        !operation.is_conditional() && own.is_some_and(|own| self.is_reached.get(own) == Some(&true))
    }

    fn finish(mut self) -> Walked {
        let mut found = std::mem::take(&mut self.found);
        found.variable_count = self.variable_count;
        found.is_exposed = self.is_exposed;
        found.causes.sort_unstable();
        found.causes.dedup_by_key(|&mut (address, _)| address);
        if matches!(self.function.role, Role::Switches { .. } | Role::Unwinds) {
            found.causes.clear();
            found.switches.clear();
            // Their last jump leads back into a caller.
            found.calls.retain(|call| !call.is_tail || matches!(call.target, Target::Function(_)));
        }
        self.drop_returns_to_tasks(&mut found);
        for list in [&mut found.stored_slots, &mut found.exposed_slots] {
            list.sort_unstable();
            list.dedup();
        }
        found.variadic_area = self.variadic_area(&found);
        found.stack_arguments = Self::stack_arguments(&found);
        if let Some(start) = found.variadic_area.filter(|_| self.function.role == Role::HandlesText) {
            let is_variadic = |address: &Term| address.root == Root::Frame && address.offset >= start;
            found.flows.retain(|flow| !matches!(flow, Flow::Store { address, .. } if is_variadic(address)));
            found.stack_arguments = StackArguments::None;
        }
        found
    }

    fn run_block(&mut self, place: Place) {
        (self.from, self.just_stored) = (place.from, None);
        self.run(place.operation, self.blocks[&place].clone(), None);
    }

    /// Runs on from an operation. Inside an IT block, `holds` is a condition that is taken to be true.
    fn run(&mut self, mut index: usize, mut state: State, mut holds: Option<Condition>) {
        let operations = &self.code.operations;
        while self.fuel > 0 {
            self.fuel -= 1;
            let operation = &operations[index];
            self.address = operation.address;
            if let Some(own) =
                index.checked_sub(self.function.operations.start).and_then(|it| self.is_reached.get_mut(it))
            {
                *own = true;
            }
            let is_decided = holds == Some(operation.condition) || holds == operation.condition.negated();
            if operation.is_in_it_block && operation.is_conditional() && !is_decided {
                self.run(index, state.clone(), Some(operation.condition));
                self.address = operation.address;
                holds = operation.condition.negated();
            }
            if !operation.is_in_it_block || holds != operation.condition.negated() || !operation.is_conditional() {
                if !self.execute(index, &mut state) {
                    return;
                }
                holds = holds.filter(|_| !operation.writes.has_flags && !operation.is_call());
            }
            let next = operations.get(index + 1).filter(|next| next.address == operation.end());
            let leaves_it_block = operation.is_in_it_block && !next.is_some_and(|it| it.is_in_it_block || it.is_it);
            let changes_function = index + 1 >= self.function.operations.end || self.from.is_some();
            if next.is_none() || changes_function && self.code.function_at(operation.end()).is_some() {
                return self.run_off_the_end(operation, state);
            }
            index += 1;
            if leaves_it_block || self.starts_a_block(index) {
                let place = Place { operation: index, from: self.from };
                return if self.may_not_return(operation, &state) {
                    self.doubt(place, &state)
                } else {
                    self.enter(place, &state)
                };
            }
        }
    }

    /// The compiler may know that a call does not return, and put unrelated code after it. If the call did return
    /// with another depth than that code's, the function would need a frame pointer.
    fn may_not_return(&self, operation: &Operation, state: &State) -> bool {
        operation.flow == Control::Breakpoint
            || operation.is_call() && !operation.is_conditional() && !self.has_frame_pointer(state)
    }

    fn has_frame_pointer(&self, state: &State) -> bool {
        self.abi.frame_pointers.iter().any(|it| state.registers[it.index()].base == Base::Stack)
    }

    fn doubt(&mut self, place: Place, state: &State) {
        if self.is_recording || self.blocks.contains_key(&place) {
            self.enter_if_it_agrees(place, state);
        } else {
            self.doubtful.push((place, state.clone()));
        }
    }

    fn enter_if_it_agrees(&mut self, place: Place, state: &State) {
        let ours = self.stack_pointer(state);
        let theirs = self.blocks.get(&place).map_or(ours, |there| self.stack_pointer(there));
        if ours == theirs || !ours.is_exact() || !theirs.is_exact() {
            self.enter(place, state);
        }
    }

    fn enter(&mut self, place: Place, state: &State) {
        self.add_leader(place.operation);
        let Some(mut there) = self
            .blocks
            .get_mut(&place)
            .map(|it| std::mem::replace(it, State { registers: Vec::new(), slots: Vec::new() }))
        else {
            self.blocks.insert(place, state.clone());
            self.pending.insert(place);
            return;
        };
        let address = self.code.operations[place.operation].address;
        let (ours, theirs) = (self.stack_pointer(state), self.stack_pointer(&there));
        if self.join(&mut there, state, address) {
            self.pending.insert(place);
        }
        if ours.is_exact() && ours != theirs && self.is_recording {
            self.found.causes.push((address, CauseKind::VariableFrame));
        }
        self.blocks.insert(place, there);
    }

    fn variable_at(&mut self, address: u64, purpose: Purpose) -> Variable {
        *self.variables.entry((address, purpose)).or_insert_with(|| purpose.allot(&mut self.variable_count, self.abi))
    }

    /// Each use of borrowed code has variables of its own.
    fn variable(&mut self, purpose: Purpose) -> Variable {
        let Some(from) = self.from else { return self.variable_at(self.address, purpose) };
        let known = self.borrowed_variables.entry(([from, self.address], purpose));
        *known.or_insert_with(|| purpose.allot(&mut self.variable_count, self.abi))
    }

    fn note(&mut self, flow: Flow) {
        let term = match flow {
            Flow::Copy { from: term, .. } | Flow::Store { value: term, .. } => Some(term),
            _ => None,
        };
        if self.is_recording && !term.is_some_and(|term| self.is_text(term)) {
            self.found.flows.push(flow);
        }
    }

    fn is_text(&self, term: Term) -> bool {
        self.function.role == Role::HandlesText && !matches!(term.cut, Cut::Unchanged | Cut::ToData)
    }

    fn copy(&mut self, to: Variable, from: Value) {
        if let Some(from) = from.carried() {
            self.note(Flow::Copy { to, from });
        }
    }

    fn escape(&mut self, value: Value) {
        if let Some(term) = value.carried() {
            self.note(Flow::Escape(term));
        }
    }

    fn cause(&mut self, kind: CauseKind) {
        if self.is_recording {
            self.found.causes.push((self.own_address(), kind));
        }
    }

    /// Outlined code has no lines and no variables in DWARF, so the instruction that led to it stands for it.
    fn own_address(&self) -> u64 {
        self.from.filter(|from| self.lent.contains_key(from)).unwrap_or(self.address)
    }

    fn stack_pointer(&self, state: &State) -> Value {
        state.registers[self.abi.stack_pointer.index()]
    }

    fn depth(&self, state: &State) -> u64 {
        self.stack_pointer(state).offset.min(0).unsigned_abs()
    }
}
