//! Turns each function's flows into nodes and their uses.

use super::{Fact, Node, NodeId, Solver, Step, Use};
use crate::analysis::flows::{Cut, EXCEPTION_FRAME, Flow, Root, Target, Term, Variable};

impl Solver<'_> {
    pub(super) fn node(&self, function: usize, variable: Variable) -> NodeId {
        self.first_nodes[function] + variable
    }

    pub(super) fn result_node(&self, function: usize, position: u8) -> NodeId {
        self.node(function, self.whole.image.abi.arguments.len() as Variable + Variable::from(position))
    }

    pub(super) fn add_constraints(&mut self) {
        let mut count = 0;
        for walked in self.walked {
            self.first_nodes.push(count);
            count += walked.variable_count;
        }
        self.nodes.reserve(count as usize + count as usize / 4);
        self.nodes.resize_with(count as usize, || Node { is_dead: true, ..Node::default() });
        (self.system_registers, self.thread_pointer) = (self.new_node(), self.new_node());
        (self.contexts, self.vtor) = (self.new_node(), self.new_node());
        self.add_first_vector_table();
        [self.contexts, self.system_registers]
            .into_iter()
            .for_each(|it| self.attach(it, Use::StartTask, Step::default()));
        let (exception_frame, width) = (Term { stride: 1, ..Term::of(EXCEPTION_FRAME) }, self.whole.image.abi.word);
        self.use_term(0, exception_frame, Use::Store { from: self.contexts, width });
        self.use_term(0, exception_frame, Use::Load { to: self.contexts, width });
        let keeps_stores: Vec<_> =
            (0..self.walked.len()).map(|function| self.is_frame_read_as_memory(function)).collect();
        let walked = self.walked;
        let flows = |function: usize| {
            let is_kept = keeps_stores[function];
            let is_private = move |flow: &&Flow| {
                !is_kept && matches!(flow, Flow::Store { address, .. } if address.root == Root::Frame)
            };
            walked[function].flows.iter().filter(move |flow| !is_private(flow))
        };
        self.find_live_nodes((0..walked.len()).flat_map(|function| flows(function).map(move |flow| (function, flow))));
        for (function, found) in walked.iter().enumerate() {
            flows(function).for_each(|flow| self.add_flow(function, flow));
            (0..found.calls.len()).for_each(|call| self.add_call(function, call));
        }
        self.add_thread_data();
    }

    /// Most values are never used as addresses. Following them would cost time, and fill variables so that they escape.
    fn find_live_nodes<'f>(&mut self, flows: impl Iterator<Item = (usize, &'f Flow)>) {
        let always = self.nodes.len() as NodeId;
        let mut needs = Vec::with_capacity(2 * self.nodes.len());
        let mut need = |user: NodeId, function: usize, term: &Term| {
            if let Root::Variable(variable) = term.root {
                needs.push((user, self.node(function, variable)));
            }
        };
        for (function, flow) in flows {
            match flow {
                Flow::Copy { to, from } | Flow::Load { to, address: from, .. } => {
                    need(self.node(function, *to), function, from)
                }
                Flow::Store { address, value, .. } => {
                    [address, value].into_iter().for_each(|it| need(always, function, it))
                }
                Flow::Escape(value) | Flow::SetRegister { from: value, .. } => need(always, function, value),
            }
        }
        let mut results = Vec::new();
        for (caller, call) in
            self.walked.iter().enumerate().flat_map(|(caller, it)| it.calls.iter().map(move |call| (caller, call)))
        {
            let callee = if let Target::Function(callee) = call.target { Some(callee as usize) } else { None };
            if let Target::Pointer { value, .. } = &call.target {
                need(always, caller, value);
            }
            for (position, argument) in &call.arguments {
                need(callee.map_or(always, |callee| self.node(callee, (*position).into())), caller, argument);
                let is_preserved = callee.is_some_and(|callee| self.walked[callee].preserved >> position & 1 == 1);
                if let Some(&(_, result)) = call.results.get(usize::from(*position)).filter(|_| is_preserved) {
                    need(self.node(caller, result), caller, argument);
                }
            }
            let from_callee =
                |&(position, result)| Some((self.node(caller, result), self.result_node(callee?, position)));
            results.extend(call.results.iter().filter_map(from_callee));
        }
        needs.extend(results);
        for function in self.taken_functions() {
            needs.extend([0, 1].map(|position| (always, self.result_node(function as usize, position))));
        }
        // The needs of each user are chained, from the last.
        let (mut last, mut earlier) = (vec![None; self.nodes.len() + 1], Vec::with_capacity(needs.len()));
        for (&(user, _), index) in needs.iter().zip(0_u32..) {
            earlier.push(last[user as usize].replace(index));
        }
        let (mut pending, mut is_dead) = (vec![always], vec![true; self.nodes.len()]);
        while let Some(user) = pending.pop() {
            let chain = std::iter::successors(last[user as usize], |&index| earlier[index as usize]);
            let needed = chain.map(|index| needs[index as usize].1);
            pending.extend(needed.filter(|&it| std::mem::take(&mut is_dead[it as usize])));
        }
        self.nodes.iter_mut().zip(is_dead).for_each(|(node, is_dead)| node.is_dead &= is_dead);
    }

    fn add_flow(&mut self, function: usize, flow: &Flow) {
        match *flow {
            Flow::Copy { to, from } => self.use_term(function, from, Use::Copy { to: self.node(function, to) }),
            Flow::Load { to, address, width, .. } => {
                self.use_term(function, address, Use::Load { to: self.node(function, to), width });
            }
            Flow::Store { address, value, width } => {
                let from = self.node_of(function, value);
                self.use_term(function, address, Use::Store { from, width });
            }
            Flow::SetRegister { register, from } => {
                self.use_term(function, from, Use::Copy { to: self.register(register) })
            }
            Flow::Escape(value) => self.use_term(function, value, Use::EscapeUnlessCode),
        }
    }

    fn register(&self, root: Root) -> NodeId {
        match root {
            Root::ThreadPointer => self.thread_pointer,
            Root::Contexts => self.contexts,
            _ => self.system_registers,
        }
    }

    fn node_of(&mut self, function: usize, term: Term) -> NodeId {
        if let Term { root: Root::Variable(variable), offset: 0, stride: 0, cut: Cut::Unchanged } = term {
            return self.node(function, variable);
        }
        let to = self.new_node();
        self.use_term(function, term, Use::Copy { to });
        to
    }

    pub(super) fn use_term(&mut self, function: usize, term: Term, usage: Use) {
        if matches!(usage, Use::Copy { to } | Use::Load { to, .. } if self.nodes[to as usize].is_dead) {
            return;
        }
        let usage = match (usage, term.cut) {
            (_, Cut::Unchanged) => usage,
            (_, Cut::ToData) if self.has_relative_functions => usage,
            (Use::Copy { to }, cut) => Use::Cut { to, cut },
            (Use::Call { .. }, _) | (_, Cut::ToData) => usage,
            _ => return,
        };
        let at = Step { offset: term.offset, stride: term.stride };
        let object = match term.root {
            Root::Variable(variable) => return self.attach(self.node(function, variable), usage, at),
            Root::SystemRegisters | Root::ThreadPointer | Root::Contexts => {
                return self.attach(self.register(term.root), usage, at);
            }
            Root::Origin(origin) => return self.use_origin(origin, at, usage),
            Root::Frame => self.frame_at(function, term.offset),
            Root::Number => self.unnamed_memory(),
            Root::Allocation(address) => self.allocation(address),
        };
        self.deliveries.push((usage, Fact::in_object(object, at)));
    }
}
