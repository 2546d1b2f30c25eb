//! Binds calls to their callees as those become known.

use hashbrown::HashSet;

use super::{Fact, Kind, Solver, Step, Use};
use crate::analysis::flows::{CallSite, Flow, Root, StackArguments, Target, Variable};
use crate::analysis::origins::Origin;
use crate::program::Cpu;

/// A call with more targets than this hands its arguments over through the pool, once for all of them.
const MOST_BOUND_TARGETS: usize = 64;

pub struct Site {
    caller: usize,
    call: usize,
    functions: HashSet<u32>,
    virtual_offsets: Vec<Step>,
    is_escaped: bool,
    uses_the_pool: bool,
    calls_data: bool,
    /// Pointers to the program's own data arrive, so a number that arrives with them is no evidence.
    calls_own_data: bool,
    /// It may call a plain number: a certain one, or one that it loads from unnamed memory.
    calls_a_number: bool,
}

#[derive(Debug, Default)]
pub struct Targets {
    /// Those whose addresses are seen to arrive. Sorted, as are the others.
    pub followed: Vec<u32>,
    /// Those of escaped vtables.
    pub virtuals: Vec<u32>,
    /// Any escaped function too.
    pub is_escaped: bool,
    /// Code that is no part of the program too.
    pub is_foreign: bool,
    /// Pointers to data arrive too, so it has been mixed up with others, and so may the followed functions have been.
    pub is_blurred: bool,
}

impl<'a> Solver<'a> {
    fn call_site(&self, caller: usize, call: usize) -> &'a CallSite {
        &self.walked[caller].calls[call]
    }

    /// Possibly with repeats.
    pub(super) fn taken_functions(&self) -> Vec<u32> {
        let referenced = self.whole.origins.all.iter().enumerate().filter_map(|(index, origin)| match *origin {
            Origin::Function(function) if self.whole.is_followed(index) => Some(function),
            Origin::Span(span) => self.whole.origins.spans[span as usize].function,
            _ => None,
        });
        referenced.chain(self.walked.iter().flat_map(|walked| walked.taken.iter().copied())).collect()
    }

    pub(super) fn is_frame_read_as_memory(&self, function: usize) -> bool {
        let walked = &self.walked[function];
        let passes_on_the_stack = |call: &CallSite| match call.target {
            Target::Function(callee) => self.walked[callee as usize].stack_arguments != StackArguments::None,
            _ => true,
        };
        let loads =
            walked.flows.iter().any(|flow| matches!(flow, Flow::Load { address, .. } if address.root == Root::Frame));
        walked.is_exposed || loads || walked.calls.iter().any(passes_on_the_stack)
    }

    pub(super) fn add_call(&mut self, caller: usize, call: usize) {
        match self.call_site(caller, call).target {
            Target::Function(callee) => self.bind(caller, call, callee as usize),
            Target::Unknown => self.hand_to_the_pool(caller, call),
            Target::Pointer { value, .. } => {
                self.sites.push(Site {
                    caller,
                    call,
                    functions: HashSet::new(),
                    virtual_offsets: Vec::new(),
                    is_escaped: false,
                    uses_the_pool: false,
                    calls_data: false,
                    calls_own_data: false,
                    calls_a_number: false,
                });
                self.use_term(caller, value, Use::Call { site: self.sites.len() as u32 - 1 });
            }
        }
    }

    pub(super) fn call(&mut self, id: u32, fact: Fact) {
        let (unnamed, outside, image) = (self.unnamed_memory(), self.outside_memory(), self.whole.image);
        let site = &mut self.sites[id as usize];
        let (caller, call) = (site.caller, site.call);
        let needs_the_pool = match fact.kind {
            Kind::Group(group) => {
                let functions = self.groups[group as usize].functions.iter();
                return self
                    .deliveries
                    .extend(functions.map(|&it| (Use::Call { site: id }, Fact::of(Kind::Function(it)))));
            }
            Kind::Function(function) if !site.functions.insert(function) => return,
            Kind::Function(function) if site.functions.len() <= MOST_BOUND_TARGETS => {
                return self.bind(caller, call, function as usize);
            }
            Kind::Function(function) => {
                self.open(function);
                true
            }
            Kind::Escaped => {
                site.is_escaped = true;
                true
            }
            Kind::Foreign => {
                site.calls_a_number = true;
                false
            }
            Kind::VirtualFunction => {
                site.virtual_offsets.push(fact.at);
                true
            }
            Kind::Object(object) => {
                let is_thumb = image.abi.cpu == Cpu::Thumb;
                let is_code_address = fact.at.stride == 0 && (fact.at.offset & 1 == 1) == is_thumb;
                site.calls_a_number |=
                    (object == unnamed || object == outside) && is_code_address && fact.at.offset != 0;
                site.calls_data = true;
                site.calls_own_data |= object != unnamed && object != outside;
                false
            }
        };
        if needs_the_pool && !std::mem::replace(&mut self.sites[id as usize].uses_the_pool, true) {
            self.hand_to_the_pool(caller, call);
        }
    }

    fn bind(&mut self, caller: usize, call: usize, callee: usize) {
        let site = self.call_site(caller, call);
        for &(position, argument) in &site.arguments {
            self.use_term(caller, argument, Use::Copy { to: self.node(callee, position.into()) });
            if let Some(&(_, result)) = site.results.get(usize::from(position))
                && self.walked[callee].preserved >> position & 1 == 1
            {
                self.use_term(caller, argument, Use::Copy { to: self.node(caller, result) });
            }
        }
        for &(position, result) in &site.results {
            let to = self.node(caller, result);
            if !self.nodes[to as usize].is_dead {
                self.attach(self.result_node(callee, position), Use::Copy { to }, Step::default());
            }
        }
        let (word, frame) = (self.whole.image.abi.word, self.frame_at(callee, 0));
        for (from, to) in self.stack_arguments(caller, site, self.walked[callee].stack_arguments) {
            let node = self.new_node();
            self.load(node, self.frame_at(caller, if from.stride == 0 { from.offset } else { i64::MIN }), from, word);
            self.store(node, frame, to, word);
        }
    }

    /// Places in the caller's frame, with those that they are in the callee's.
    fn stack_arguments(&self, caller: usize, site: &CallSite, wanted: StackArguments) -> Vec<(Step, Step)> {
        const MOST_BYTES: i64 = 512;
        let (walked, word) = (&self.walked[caller], i64::from(self.whole.image.abi.word));
        let anywhere = vec![(Step::ANYWHERE, Step::ANYWHERE)];
        let (start, bytes) = match (wanted, site.stack_pointer) {
            (StackArguments::None, _) => return Vec::new(),
            (StackArguments::Bytes(bytes @ ..=MOST_BYTES), Some(start)) => (start, bytes),
            (StackArguments::Variadic, Some(start)) if site.is_tail => (start, 16 * word),
            (StackArguments::Variadic, Some(start)) => (start, self.stored_run(caller, start)),
            (StackArguments::Any, Some(start))
                if walked.exposed_slots.binary_search(&start).is_err() && !site.is_tail =>
            {
                (start, self.stored_run(caller, start))
            }
            (StackArguments::Any, Some(start)) if site.depth <= MOST_BYTES as u64 && !site.is_tail => (start, -start),
            _ => return anywhere,
        };
        (0..bytes)
            .step_by(word as usize)
            .map(|offset| (Step::exact(start.saturating_add(offset)), Step::exact(offset)))
            .collect()
    }

    /// How many bytes from `start` on a function fills word by word, with no more than padding between.
    fn stored_run(&self, function: usize, start: i64) -> i64 {
        let (slots, word) = (&self.walked[function].stored_slots, i64::from(self.whole.image.abi.word));
        let mut end = start;
        for &slot in &slots[slots.partition_point(|&slot| slot < start)..] {
            if slot > end.saturating_add(if end == start { 0 } else { word }) {
                break;
            }
            end = slot.saturating_add(word);
        }
        end.saturating_sub(start)
    }

    fn hand_to_the_pool(&mut self, caller: usize, call: usize) {
        let (site, abi) = (self.call_site(caller, call), &self.whole.image.abi);
        let plain = site.arguments.iter().filter(|(position, _)| usize::from(*position) < abi.arguments.len() - 1);
        plain.for_each(|&(_, argument)| self.use_term(caller, argument, Use::Escape));
        site.results.iter().for_each(|&(_, result)| self.add(self.node(caller, result), Fact::ESCAPED));
        for (from, _) in self.stack_arguments(caller, site, self.most_stack_arguments) {
            let node = self.new_node();
            self.load(
                node,
                self.frame_at(caller, if from.stride == 0 { from.offset } else { i64::MIN }),
                from,
                abi.word,
            );
            self.attach(node, Use::Escape, Step::default());
        }
    }

    /// The most that any function whose address is taken reads from its caller's frame.
    pub(super) fn find_most_stack_arguments(&mut self) {
        let wants = self.taken_functions().into_iter().map(|function| self.walked[function as usize].stack_arguments);
        self.most_stack_arguments = wants.max().unwrap_or_default();
    }

    /// Lets a function be called from where the analysis cannot see.
    pub(super) fn open(&mut self, function: u32) {
        let (function, abi) = (function as usize, &self.whole.image.abi);
        if std::mem::replace(&mut self.is_open[function], true) {
            return;
        }
        (0..abi.arguments.len())
            .for_each(|position| self.add(self.node(function, position as Variable), Fact::ESCAPED));
        (0..2).for_each(|position| self.attach(self.result_node(function, position), Use::Escape, Step::default()));
        let places = match self.walked[function].stack_arguments {
            StackArguments::None => return,
            StackArguments::Bytes(bytes @ ..=512) => (0..bytes).step_by(abi.word.into()).map(Step::exact).collect(),
            _ => vec![Step::ANYWHERE],
        };
        let node = self.new_node();
        self.add(node, Fact::ESCAPED);
        places.into_iter().for_each(|at| self.store(node, self.frame_at(function, 0), at, abi.word));
    }

    pub(super) fn start_task(&mut self, function: u32) {
        if std::mem::replace(&mut self.is_task[function as usize], true) {
            return;
        }
        for position in 0..self.whole.image.abi.plain_argument_count {
            let to = self.node(function as usize, position as Variable);
            if !self.nodes[to as usize].is_dead {
                self.attach(self.contexts, Use::Copy { to }, Step::default());
            }
        }
    }

    /// Tasks and handlers get their arguments from the hardware or from a stack that was made for them.
    pub(super) fn start_uncalled_functions(&mut self) {
        let mut is_uncalled = vec![true; self.walked.len()];
        for call in self.walked.iter().flat_map(|walked| &walked.calls) {
            if let Target::Function(callee) = call.target {
                is_uncalled[callee as usize] = false;
            }
        }
        self.walked.iter().flat_map(|walked| &walked.borrowed).for_each(|&lender| is_uncalled[lender as usize] = false);
        self.sites.iter().flat_map(|site| &site.functions).for_each(|&callee| is_uncalled[callee as usize] = false);
        for function in self.taken_functions() {
            if !self.whole.entries.contains(&function) && std::mem::take(&mut is_uncalled[function as usize]) {
                self.start_task(function);
            }
        }
        self.is_never_called = vec![true; self.walked.len()];
        let mut pending = self.taken_functions();
        pending.extend(self.whole.entries);
        while let Some(function) = pending.pop() {
            if std::mem::take(&mut self.is_never_called[function as usize]) {
                let calls = self.walked[function as usize].calls.iter();
                pending.extend(
                    calls.filter_map(|call| if let Target::Function(it) = call.target { Some(it) } else { None }),
                );
            }
        }
    }

    /// For each call through a pointer: its function, its position there, and its targets.
    pub fn targets(&self) -> impl Iterator<Item = (usize, usize, Targets)> {
        let word = self.whole.image.abi.word;
        let mut entries_at = hashbrown::HashMap::new();
        self.sites.iter().map(move |site| {
            let mut targets = Targets {
                followed: site.functions.iter().copied().collect(),
                is_escaped: site.is_escaped,
                ..Targets::default()
            };
            for &offset in &site.virtual_offsets {
                let entries = entries_at.entry(offset).or_insert_with(|| {
                    let read = self
                        .escaped_vtables
                        .iter()
                        .flat_map(|&(it, at)| self.references_read(it, at.plus(offset), word));
                    let function = |index: usize| {
                        if let Origin::Function(it) = self.whole.origins.all[index] { Some(it) } else { None }
                    };
                    read.filter_map(function).collect::<Vec<_>>()
                });
                targets.virtuals.extend(&*entries);
            }
            targets.is_blurred = site.calls_data || site.is_escaped;
            targets.followed.sort_unstable();
            targets.virtuals.sort_unstable();
            targets.virtuals.dedup();
            let is_clean = !site.is_escaped && !site.calls_own_data;
            let has_no_function = targets.followed.is_empty() && !site.is_escaped;
            targets.is_foreign = site.calls_a_number && is_clean || site.calls_data && has_no_function;
            (site.caller, site.call, targets)
        })
    }
}
