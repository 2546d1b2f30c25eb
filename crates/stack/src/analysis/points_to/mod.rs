//! Which addresses each variable of the whole program can hold, and so what each indirect call can call.
//!
//! This is Andersen's analysis over machine words, with two limits that keep its cost in step with the program. A
//! variable holds few [`Fact`]s; and whatever cannot be followed *escapes* into one pool, for all of which the single
//! fact [`Kind::Escaped`] stands. A store through such a pointer escapes too, and a load through it gives it again.

mod calls;
mod constraints;
mod handlers;
mod memory;
mod vtables;

use std::collections::VecDeque;

use hashbrown::HashMap;

use self::memory::{Object, ObjectId};
use super::flows::{Cut, StackArguments, Walked};
use super::origins::Origin;
use super::walk::value::common_stride;
use super::whole::Whole;
use crate::program::ReferenceKind;

/// Any more facts for one variable escape.
const MOST_FACTS: usize = 48;
/// The limit once the work is out of step with the program's size, which happens only where much has escaped already.
const MOST_FACTS_IN_HASTE: usize = 6;
/// How many facts may be delivered before that: for any program, and for each variable.
const PATIENCE: (usize, usize) = (300_000, 2);
/// Facts beside an escaped one seldom change a result, so delivering them uses up patience sooner.
const COST_BESIDE_ESCAPED: usize = 8;
/// More places than this in one object become one place with a stride.
const MOST_PLACES: usize = 4;

/// A variable of any function, or a cell of memory.
type NodeId = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Escaped,
    Function(u32),
    /// The functions that a table starts out with.
    Group(u32),
    Object(ObjectId),
    /// What an escaped vtable has at the offset.
    VirtualFunction,
    /// A number that was read from a fixed address outside the program, as from a ROM's table of functions.
    Foreign,
}

/// The addresses `offset + n * stride` in something, for any integer `n`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Fact {
    kind: Kind,
    at: Step,
    /// It is only some bits of them.
    is_fragment: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Step {
    offset: i64,
    stride: u32,
}

impl Step {
    const ANYWHERE: Self = Self { offset: 0, stride: 1 };

    fn exact(offset: i64) -> Self {
        Self { offset, stride: 0 }
    }

    fn plus(self, other: Self) -> Self {
        Self { offset: self.offset.wrapping_add(other.offset), stride: common_stride(self.stride, other.stride.into()) }
    }

    fn join(self, other: Self) -> Self {
        let stride = common_stride(self.stride, other.stride.into());
        Self { stride: common_stride(stride, self.offset.abs_diff(other.offset)), ..self }
    }

    fn covers(self, other: Self) -> bool {
        self == other || self.stride == 1 || self.stride != 0 && self.join(other).stride == self.stride
    }

    /// Whether `width` bytes here and `other_width` bytes there can share one.
    fn overlaps(self, width: u8, other: Self, other_width: u8) -> bool {
        let distance = other.offset.wrapping_sub(self.offset);
        match i64::from(common_stride(self.stride, other.stride.into())) {
            0 => distance < width.into() && distance > -i64::from(other_width),
            period => {
                distance.rem_euclid(period) < width.into() || period - distance.rem_euclid(period) < other_width.into()
            }
        }
    }
}

impl Fact {
    const ESCAPED: Self = Self::of(Kind::Escaped);

    const fn of(kind: Kind) -> Self {
        Self { kind, at: Step { offset: 0, stride: 0 }, is_fragment: false }
    }

    fn in_object(object: ObjectId, at: Step) -> Self {
        Self { at, ..Self::of(Kind::Object(object)) }
    }

    fn covers(self, other: Self) -> bool {
        (self.kind, self.is_fragment) == (other.kind, other.is_fragment) && self.at.covers(other.at)
    }

    fn is_code(self) -> bool {
        matches!(self.kind, Kind::Function(_) | Kind::Group(_))
    }

    fn cut(self, cut: Cut) -> Option<Self> {
        match cut {
            Cut::ToNumber => None,
            _ if self.kind == Kind::Foreign => Some(self),
            Cut::ToData if matches!(self.kind, Kind::Function(_) | Kind::Group(_) | Kind::VirtualFunction) => None,
            Cut::Unchanged | Cut::ToData => Some(self),
            Cut::ToFragment if matches!(self.kind, Kind::Object(_)) => {
                Some(Self { is_fragment: true, at: Step::ANYWHERE, ..self })
            }
            Cut::ToFragment => Some(Self { is_fragment: true, ..self }),
            Cut::FromFragment | Cut::OnlyFragment if !self.is_fragment => None,
            Cut::OnlyFragment => Some(self),
            Cut::ToWhole | Cut::FromFragment => Some(Self { is_fragment: false, ..self }),
        }
    }
}

/// What is done with each fact of a node, once it has moved by a step.
#[derive(Clone, Copy, Debug)]
enum Use {
    Copy { to: NodeId },
    Cut { to: NodeId, cut: Cut },
    CutUnlessCode { to: NodeId, cut: Cut },
    Load { to: NodeId, width: u8 },
    Store { from: NodeId, width: u8 },
    Call { site: u32 },
    Escape,
    EscapeUnlessCode,
    StartTask,
}

#[derive(Default)]
struct Node {
    /// Only ever added to. A later one can cover earlier ones.
    facts: Vec<Fact>,
    /// How many of the facts have gone to the uses.
    delivered: u32,
    uses: Vec<(Use, Step)>,
    /// Nothing that it holds is ever stored, called or used as an address.
    is_dead: bool,
    has_escaped_fact: bool,
    /// It is a cell for all of an object, whose numbers are no evidence of a call to one.
    is_lump: bool,
    is_queued: bool,
    /// It has several facts about one object.
    has_places: bool,
    /// It holds more than functions and plain numbers.
    has_data: bool,
}

pub struct Solver<'a> {
    whole: Whole<'a>,
    walked: &'a [Walked],
    /// The node of each function's first variable.
    first_nodes: Vec<NodeId>,
    nodes: Vec<Node>,
    queue: VecDeque<NodeId>,
    work: usize,
    follows_arithmetic_on_code: bool,
    patience: usize,
    /// Work that is put off so that no chain of pointers is followed by recursion.
    deliveries: Vec<(Use, Fact)>,
    objects: Vec<Object>,
    allocations: HashMap<u64, ObjectId>,
    groups: Vec<Group>,
    sites: Vec<calls::Site>,
    /// For each function.
    pub has_escaped: Vec<bool>,
    /// Nothing in the program leads to it, so its arguments can only come from outside.
    pub is_never_called: Vec<bool>,
    is_open: Vec<bool>,
    most_stack_arguments: StackArguments,
    /// For each piece.
    is_vtable: Vec<bool>,
    has_vtables: bool,
    /// Whether any function's address is made by adding a distance from a table.
    has_relative_functions: bool,
    system_registers: NodeId,
    thread_pointer: NodeId,
    contexts: NodeId,
    vtor: NodeId,
    /// A context switch can come across its address, as it does that of a task's entry.
    pub is_on_a_stack: Vec<bool>,
    /// So can it across that of any escaped function.
    have_stacks_escaped: bool,
    is_task: Vec<bool>,
    /// Where in which vtables the pointers that have escaped point.
    escaped_vtables: Vec<(ObjectId, Step)>,
}

struct Group {
    functions: Vec<u32>,
    has_escaped: bool,
}

impl<'a> Solver<'a> {
    pub fn solve(whole: Whole<'a>, walked: &'a [Walked]) -> Self {
        let is_vtable = vtables::find(whole);
        let mut solver = Self {
            whole,
            walked,
            first_nodes: Vec::new(),
            nodes: Vec::new(),
            queue: VecDeque::new(),
            work: 0,
            follows_arithmetic_on_code: false,
            patience: PATIENCE.0 + PATIENCE.1 * walked.iter().map(|it| it.variable_count as usize).sum::<usize>(),
            deliveries: Vec::new(),
            objects: memory::objects(whole, walked),
            allocations: HashMap::new(),
            groups: Vec::new(),
            sites: Vec::new(),
            has_escaped: vec![false; walked.len()],
            is_never_called: Vec::new(),
            most_stack_arguments: StackArguments::None,
            is_open: vec![false; walked.len()],
            has_vtables: is_vtable.contains(&true),
            has_relative_functions: whole.image.references.iter().enumerate().any(|(index, reference)| {
                reference.kind == ReferenceKind::Offset
                    && matches!(whole.origins.all[index], Origin::Function(_))
                    && whole.is_followed(index)
            }),
            system_registers: 0,
            thread_pointer: 0,
            contexts: 0,
            vtor: 0,
            is_on_a_stack: vec![false; walked.len()],
            have_stacks_escaped: false,
            is_task: vec![false; walked.len()],
            is_vtable,
            escaped_vtables: Vec::new(),
        };
        solver.find_most_stack_arguments();
        solver.add_constraints();
        solver.settle();
        solver.follow_arithmetic_on_code();
        solver.settle();
        solver.start_uncalled_functions();
        solver.settle();
        for (is_on_a_stack, &has_escaped) in solver.is_on_a_stack.iter_mut().zip(&solver.has_escaped) {
            *is_on_a_stack |= has_escaped && solver.have_stacks_escaped;
        }
        solver
    }

    /// A sum, or a byte, is seldom a function's address: it only seems so where data and functions have been mixed up.
    /// Once it is known which variables hold nothing else, arithmetic on those is followed too.
    fn follow_arithmetic_on_code(&mut self) {
        self.follows_arithmetic_on_code = true;
        for (node, id) in self.nodes.iter().zip(0..).filter(|(node, _)| !node.has_data) {
            for &(usage, _) in node.uses.iter().filter(|(usage, _)| matches!(usage, Use::Cut { .. })) {
                let usage = self.as_for(id, usage);
                let functions = node.facts.iter().filter(|fact| fact.is_code());
                self.deliveries.extend(functions.map(|&fact| (usage, fact)));
            }
        }
    }

    /// What a use does with the facts of this node.
    fn as_for(&self, id: NodeId, usage: Use) -> Use {
        match usage {
            Use::Cut { to, cut } if self.follows_arithmetic_on_code && !self.nodes[id as usize].has_data => {
                Use::CutUnlessCode { to, cut }
            }
            _ => usage,
        }
    }

    fn settle(&mut self) {
        loop {
            while let Some((usage, fact)) = self.deliveries.pop() {
                self.deliver(usage, fact);
            }
            let Some(id) = self.queue.pop_front() else { return };
            let node = &mut self.nodes[id as usize];
            node.is_queued = false;
            let (fresh, use_count) = (node.delivered as usize..node.facts.len(), node.uses.len());
            node.delivered = fresh.end as u32;
            for index in fresh {
                let node = &self.nodes[id as usize];
                let (fact, later) = (node.facts[index], &node.facts[index + 1..]);
                if node.has_places && later.iter().any(|later| later.covers(fact)) {
                    continue;
                }
                if self.simplified(fact, node.has_escaped_fact) != fact {
                    self.add(id, fact);
                    continue;
                }
                self.work += use_count * if node.has_escaped_fact { COST_BESIDE_ESCAPED } else { 1 };
                for usage in 0..use_count {
                    let (usage, step) = self.nodes[id as usize].uses[usage];
                    self.deliver(self.as_for(id, usage), self.moved(fact, step));
                }
            }
        }
    }

    /// The fact, or the one that stands for it because its object has escaped.
    fn simplified(&self, fact: Fact, is_beside_escaped: bool) -> Fact {
        match fact.kind {
            Kind::Object(object) if self.is_as_good_as_escaped(object, is_beside_escaped) => {
                Fact { is_fragment: fact.is_fragment, ..Fact::ESCAPED }
            }
            _ => fact,
        }
    }

    fn moved(&self, fact: Fact, step: Step) -> Fact {
        match fact.kind {
            Kind::Object(_) => {
                let at = fact.at.plus(step);
                Fact { at: Step { offset: self.whole.image.abi.wrap(at.offset), ..at }, ..fact }
            }
            Kind::Escaped if self.has_vtables => Fact { at: fact.at.plus(step), ..fact },
            _ => fact,
        }
    }

    fn deliver(&mut self, usage: Use, fact: Fact) {
        match (usage, fact.kind) {
            (Use::Copy { to }, _) => self.add(to, fact),
            (Use::CutUnlessCode { to, cut }, _) if fact.is_code() => self.add(to, fact.cut(cut).unwrap_or(fact)),
            (Use::Cut { to, cut } | Use::CutUnlessCode { to, cut }, _) => {
                fact.cut(cut).into_iter().for_each(|fact| self.add(to, fact));
            }
            // Shifts may have put it together again.
            (Use::Call { site }, kind) if fact.is_code() || kind == Kind::Escaped => self.call(site, fact),
            (Use::Escape, _) if fact.is_code() => self.escape(fact),
            _ if fact.is_fragment => {}
            (Use::Call { site }, _) => self.call(site, fact),
            (Use::Load { to, width }, Kind::Object(object)) => self.load(to, object, fact.at, width),
            (Use::Load { to, .. }, Kind::Foreign) => self.add(to, fact),
            (Use::Load { to, width }, Kind::Escaped) => {
                self.add(to, Fact::ESCAPED);
                if self.has_vtables && width == self.whole.image.abi.word {
                    self.add(to, Fact { kind: Kind::VirtualFunction, ..fact });
                }
            }
            (Use::Store { from, width }, Kind::Object(object)) => self.store(from, object, fact.at, width),
            (Use::Store { from, .. }, Kind::Escaped) => self.attach(from, Use::Escape, Step::default()),
            (Use::StartTask, Kind::Function(function)) => {
                self.is_on_a_stack[function as usize] = true;
                self.start_task(function);
            }
            (Use::StartTask, Kind::Escaped) => self.have_stacks_escaped = true,
            (Use::StartTask, Kind::Group(group)) => {
                for function in self.groups[group as usize].functions.clone() {
                    self.deliver(usage, Fact::of(Kind::Function(function)));
                }
            }
            (Use::Escape, _) | (Use::EscapeUnlessCode, Kind::Object(_)) => self.escape(fact),
            _ => {}
        }
    }

    fn new_node(&mut self) -> NodeId {
        self.nodes.push(Node::default());
        self.nodes.len() as NodeId - 1
    }

    fn attach(&mut self, id: NodeId, usage: Use, step: Step) {
        let node = &mut self.nodes[id as usize];
        if matches!(usage, Use::Escape)
            && node.uses.iter().rev().take(4).any(|it| matches!(it.0, Use::Escape) && it.1 == step)
        {
            return;
        }
        node.uses.push((usage, step));
        for index in 0..node.delivered as usize {
            self.deliveries.push((self.as_for(id, usage), self.moved(self.nodes[id as usize].facts[index], step)));
        }
    }

    fn add(&mut self, id: NodeId, mut fact: Fact) {
        let node = &self.nodes[id as usize];
        if node.is_dead {
            return;
        }
        fact = self.simplified(fact, node.has_escaped_fact);
        if node.is_lump && fact.kind == Kind::Object(self.unnamed_memory()) {
            fact.at = Step::ANYWHERE;
        }
        let is_number = fact.kind == Kind::Object(self.unnamed_memory()) || fact.kind == Kind::Foreign;
        let is_idle = fact.kind == Kind::VirtualFunction || is_number;
        // In an array, it is more likely a peripheral's data.
        if fact.kind == Kind::Foreign && (node.is_lump || node.has_escaped_fact) {
            return;
        }
        if fact.is_fragment && is_idle || fact == Fact::ESCAPED && node.has_escaped_fact && !self.has_vtables {
            return;
        }
        let most_facts = if self.work < self.patience { MOST_FACTS } else { MOST_FACTS_IN_HASTE };
        let (mut places, mut all) = (0, fact.at);
        for known in node.facts.iter().filter(|known| known.kind == fact.kind && known.is_fragment == fact.is_fragment)
        {
            if known.at.covers(fact.at) {
                return;
            }
            (places, all) = (places + 1, all.join(known.at));
        }
        match fact.kind {
            Kind::Escaped | Kind::VirtualFunction if places > 1 => fact.at = Step::ANYWHERE,
            Kind::Escaped | Kind::VirtualFunction | Kind::Foreign => {}
            _ if places > MOST_PLACES + 1 || places > 0 && self.work >= self.patience => fact.at = Step::ANYWHERE,
            _ if places >= MOST_PLACES || places > 0 && all.stride == fact.at.stride => fact.at = all,
            // There are few of these, and their functions are meant only for the code that walks them.
            Kind::Object(object)
                if places == 0 && self.is_constant_span(object) && node.facts.len() < 2 * MOST_FACTS => {}
            _ if places == 0 && node.facts.len() >= most_facts => {
                self.deliveries.push((Use::Escape, Fact { is_fragment: false, ..fact }));
                return self.add(id, Fact { is_fragment: fact.is_fragment, ..Fact::ESCAPED });
            }
            _ => {}
        }
        let node = &mut self.nodes[id as usize];
        node.facts.push(fact);
        node.has_places |= places > 0;
        node.has_data |= !fact.is_code() && !is_number;
        node.has_escaped_fact |= fact.kind == Kind::Escaped && !fact.is_fragment;
        if !std::mem::replace(&mut node.is_queued, true) {
            // What is going to escape should do so before it has spread.
            if fact.kind == Kind::Escaped { self.queue.push_front(id) } else { self.queue.push_back(id) }
        }
    }

    fn escape(&mut self, fact: Fact) {
        match fact.kind {
            // It gets no arguments, and what start-up code leaves in registers is no result.
            Kind::Function(function) if self.whole.entries.contains(&function) => {
                self.has_escaped[function as usize] = true
            }
            Kind::Function(function) => {
                self.has_escaped[function as usize] = true;
                self.start_task(function);
                self.open(function);
            }
            Kind::Group(group) => {
                let group = &mut self.groups[group as usize];
                if !std::mem::replace(&mut group.has_escaped, true) {
                    self.deliveries
                        .extend(group.functions.iter().map(|&it| (Use::Escape, Fact::of(Kind::Function(it)))));
                }
            }
            Kind::Object(object) => self.escape_object(object, fact.at),
            // An entry of a vtable is loaded only to be called.
            Kind::Escaped | Kind::VirtualFunction | Kind::Foreign => {}
        }
    }
}
