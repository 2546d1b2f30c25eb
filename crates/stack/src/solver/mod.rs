//! From a graph to bounds.
//!
//! Without cycles a bound is a longest path. Cycles are cut at *limited* functions: those with a limit on their
//! recursion, and those chosen as causes, which count once. A path through a cycle is then a series of rounds, each
//! from one limited function up to the next, and a last stretch. It has no more rounds than the limits allow, and
//! none is longer than the longest that starts at a function of the same limit.

mod components;
mod cycles;
mod nesting;
#[cfg(test)]
mod tests;
mod wrappers;

use std::collections::{BTreeMap, VecDeque};

use hashbrown::{HashMap, HashSet};

use self::components::{Calls, Edge, Node};
pub use self::nesting::{Level, Nested};
use crate::graph::{Cause, CauseKind, FunctionId, Graph, RootKind};

/// Many kinds of round can share one long stretch. Once a path has this many steps, a whole round is one step.
const DETAILED_STEPS: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bound {
    /// If there are obstacles, the bound of the rest. Exception frames are not included.
    pub bytes: u64,
    /// The deepest path. Its `bytes * times` add up to the bound.
    pub path: Vec<Step>,
    /// Nearest first.
    pub obstacles: Vec<Obstacle>,
}

impl Bound {
    pub fn is_bounded(&self) -> bool {
        self.obstacles.is_empty()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub function: FunctionId,
    /// What it has on the stack during the call, or its frame if it is the last.
    pub bytes: u64,
    /// More than 1 in a recursion.
    pub times: u64,
    /// Which of its calls leads on.
    pub call: Option<usize>,
}

/// A cause, with its function. [`crate::settling_hint`] says what would settle it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    pub function: FunctionId,
    pub cause: Cause,
    /// For a recursion, a cycle that starts with the function; in a graph with very many, only the start of one.
    pub cycle: Vec<FunctionId>,
    /// The first function of that cycle that reaches the next through a pointer, so that the cycle may not be real.
    pub pointer_caller: Option<FunctionId>,
}

impl Obstacle {
    pub(crate) fn without_cycle(function: FunctionId, cause: Cause) -> Self {
        Self { function, cause, cycle: Vec::new(), pointer_caller: None }
    }
}

/// The longest way from a node, and its first edge.
#[derive(Clone, Copy, Debug, Default)]
struct Way {
    bytes: u64,
    first: Option<Edge>,
}

/// The deepest path from any limited function of one component.
struct Recursion {
    /// Where each kind of round starts, and how often it is made.
    rounds: Vec<(Node, u64)>,
    last: Node,
    bytes: u64,
}

pub struct Solution<'a> {
    graph: &'a Graph,
    calls: Calls,
    /// To the end of a path.
    ways: Vec<Option<Way>>,
    /// Within a recursion: up to the next limited node, and to the end without passing one.
    rounds: Vec<Option<Way>>,
    last_stretches: Vec<Option<Way>>,
    recursions: Vec<Recursion>,
    recursion_of: HashMap<Node, usize>,
    unlimited_cycles: HashMap<Node, Vec<Edge>>,
    /// What lies under each task that another calls through a pointer.
    wrappers: HashMap<FunctionId, Step>,
}

impl<'a> Solution<'a> {
    pub fn of(graph: &'a Graph) -> Self {
        let calls = Calls::of(graph);
        let nodes: Vec<_> = (0..calls.edges.len()).collect();
        let components = calls.components(&nodes);
        let none = vec![None; nodes.len()];
        let mut solution = Self {
            graph,
            calls,
            ways: none.clone(),
            rounds: none.clone(),
            last_stretches: none,
            recursions: Vec::new(),
            recursion_of: HashMap::new(),
            unlimited_cycles: HashMap::new(),
            wrappers: wrappers::of(graph),
        };
        let mut limit_of = HashMap::new();
        for (index, limit) in graph.recursion_limits.iter().enumerate() {
            limit_of.extend(limit.functions.iter().map(|function| (function.index(), index)));
        }
        for component in &components {
            if solution.calls.grows_the_stack(component) {
                solution.solve_recursion(component, &limit_of);
            } else {
                solution.solve_level(component);
            }
        }
        solution
    }

    fn own_way(&self, node: Node) -> Option<Way> {
        Some(Way { bytes: self.graph.functions.get(node).map_or(0, |function| function.frame), first: None })
    }

    fn node_bytes(&self, node: Node) -> Option<u64> {
        self.ways[node].map(|way| way.bytes)
    }

    fn solve_level(&mut self, component: &[Node]) {
        for (node, way) in self.longest(component, |node| self.own_way(node), |to| self.node_bytes(to)) {
            self.ways[node] = Some(way);
        }
    }

    /// The longest ways from the nodes of a component within which all edges weigh nothing. `beyond` gives the length
    /// from a node outside it.
    fn longest(
        &self,
        component: &[Node],
        own: impl Fn(Node) -> Option<Way>,
        beyond: impl Fn(Node) -> Option<u64>,
    ) -> Vec<(Node, Way)> {
        let outside = |to| if component.binary_search(&to).is_ok() { None } else { beyond(to) };
        let exits = component.iter().filter_map(|&node| Some((node, self.longest_from(node, own(node), outside)?)));
        let Some((exit, way)) = exits.max_by_key(|(_, way)| way.bytes) else { return Vec::new() };
        let mut callers = HashMap::<_, Vec<_>>::new();
        self.calls
            .edges_within(component)
            .for_each(|(from, edge)| callers.entry(edge.to).or_default().push((from, edge)));
        let (mut found, mut seen, mut next) = (vec![(exit, way)], HashSet::new(), 0);
        while let Some(&(node, _)) = found.get(next) {
            for &(from, &edge) in callers.get(&node).into_iter().flatten() {
                if from != exit && seen.insert(from) {
                    found.push((from, Way { first: Some(edge), ..way }));
                }
            }
            next += 1;
        }
        found
    }

    fn longest_from(&self, node: Node, own: Option<Way>, beyond: impl Fn(Node) -> Option<u64>) -> Option<Way> {
        let through =
            |&edge: &Edge| Some(Way { bytes: beyond(edge.to)?.saturating_add(edge.depth), first: Some(edge) });
        self.calls.edges[node].iter().filter_map(through).chain(own).max_by_key(|way| way.bytes)
    }

    fn solve_recursion(&mut self, component: &[Node], limit_of: &HashMap<Node, usize>) {
        let mut by_limit = BTreeMap::<usize, Vec<Node>>::new();
        let mut free = Vec::new();
        for &node in component {
            match limit_of.get(&node) {
                Some(&limit) => by_limit.entry(limit).or_default().push(node),
                None => free.push(node),
            }
        }
        let depth = |limit: usize| self.graph.recursion_limits[limit].depth.max(1);
        let mut groups: Vec<_> = by_limit.into_iter().map(|(limit, nodes)| (nodes, depth(limit))).collect();
        for (cut, cycle) in cycles::cuts(&self.calls, &free, self.graph.functions.len()) {
            groups.push((vec![cut], 1));
            self.unlimited_cycles.insert(cut, cycle);
        }
        let limited: Vec<_> = groups.iter().flat_map(|(nodes, _)| nodes).copied().collect();
        let index = self.recursions.len();
        self.recursion_of.extend(limited.iter().map(|&node| (node, index)));
        free.retain(|node| !self.recursion_of.contains_key(node));
        let levels = self.calls.components(&free);

        for level in &levels {
            for (node, way) in self.longest(level, |_| None, |to| self.round_from(to, component)) {
                self.rounds[node] = Some(way);
            }
            for (node, way) in self.longest(level, |node| self.own_way(node), |to| self.stretch_from(to, component)) {
                self.last_stretches[node] = Some(way);
            }
        }
        for &node in &limited {
            self.rounds[node] = self.longest_from(node, None, |to| self.round_from(to, component));
            self.last_stretches[node] =
                self.longest_from(node, self.own_way(node), |to| self.stretch_from(to, component));
        }
        let recursion = self.deepest_series(&groups);
        limited.iter().for_each(|&node| self.ways[node] = Some(Way { bytes: recursion.bytes, first: None }));
        self.recursions.push(recursion);
        levels.iter().for_each(|level| self.solve_level(level));
    }

    fn round_from(&self, node: Node, component: &[Node]) -> Option<u64> {
        component.binary_search(&node).ok()?;
        if self.recursion_of.contains_key(&node) { Some(0) } else { self.rounds[node].map(|way| way.bytes) }
    }

    fn stretch_from(&self, node: Node, component: &[Node]) -> Option<u64> {
        match component.binary_search(&node) {
            Ok(_) if self.recursion_of.contains_key(&node) => None,
            Ok(_) => self.last_stretches[node].map(|way| way.bytes),
            Err(_) => self.node_bytes(node),
        }
    }

    fn deepest_series(&self, groups: &[(Vec<Node>, u64)]) -> Recursion {
        let longest = |ways: &[Option<Way>], nodes: &[Node]| {
            let lengths = nodes.iter().map(|&node| (node, ways[node].map_or(0, |way| way.bytes)));
            lengths.max_by_key(|&(_, bytes)| bytes).expect("a group is not empty")
        };
        let round = |group: usize| longest(&self.rounds, &groups[group].0);
        let stretch = |group: usize| longest(&self.last_stretches, &groups[group].0);
        let gain = |&group: &usize| i128::from(stretch(group).1) - i128::from(round(group).1);
        let last_group = (0..groups.len()).max_by_key(gain).expect("a growing cycle is cut somewhere");
        let (last, mut bytes) = stretch(last_group);
        let mut rounds = Vec::new();
        for (group, (_, depth)) in groups.iter().enumerate() {
            let ((start, length), times) = (round(group), depth - u64::from(group == last_group));
            bytes = bytes.saturating_add(length.saturating_mul(times));
            rounds.extend((times > 0).then_some((start, times)));
        }
        Recursion { rounds, last, bytes }
    }

    /// [`Bound::bytes`] alone, which costs nothing.
    pub fn bytes(&self, function: FunctionId) -> u64 {
        self.node_bytes(function.index()).expect("every function has a way")
    }

    /// What a stack that only this function runs on must hold: on Cortex-M, also an exception frame and the context
    /// that a switch saves. A diversion runs on top of that frame, and can take an exception itself.
    pub fn task_bytes(&self, function: FunctionId) -> u64 {
        let own = self.wrapped_bytes(function);
        let Some(frames) = self.graph.exception_frames else { return own };
        let diverted = self.diversions_on(function).map(|it| self.bytes(it).saturating_add(frames.hardware)).max();
        let added = [frames.hardware, frames.context_switch, diverted.unwrap_or(0)];
        added.into_iter().fold(own, u64::saturating_add)
    }

    fn wrapped_bytes(&self, task: FunctionId) -> u64 {
        self.bytes(task).saturating_add(self.wrappers.get(&task).map_or(0, |wrapper| wrapper.bytes))
    }

    fn diversions_on(&self, task: FunctionId) -> impl Iterator<Item = FunctionId> {
        self.graph.diversions.iter().copied().filter(move |&diversion| diversion != task)
    }

    /// With what an exception adds to a root of that kind.
    pub fn bytes_as(&self, function: FunctionId, kind: Option<RootKind>) -> u64 {
        let hardware = self.graph.exception_frames.map_or(0, |frames| frames.hardware);
        match kind {
            Some(RootKind::Handler) => self.bytes(function).saturating_add(hardware),
            Some(RootKind::Task) => self.task_bytes(function),
            Some(RootKind::Entry) | None => self.bytes(function),
        }
    }

    pub fn bound(&self, function: FunctionId) -> Bound {
        self.bound_as(function, None)
    }

    /// With a task's wrapper, and the obstacles of all that [`Self::bytes_as`] counts.
    pub fn bound_as(&self, function: FunctionId, kind: Option<RootKind>) -> Bound {
        let diversions = self.diversions_on(function).filter(|_| kind == Some(RootKind::Task));
        let obstacles = self.obstacles(&Vec::from_iter([function].into_iter().chain(diversions)));
        let wrapper = self.wrappers.get(&function).copied().filter(|_| kind == Some(RootKind::Task));
        let bytes = if wrapper.is_some() { self.wrapped_bytes(function) } else { self.bytes(function) };
        Bound { bytes, path: wrapper.into_iter().chain(self.path(function)).collect(), obstacles }
    }

    fn path(&self, function: FunctionId) -> Vec<Step> {
        let mut path = Vec::new();
        let mut next = Some(function.index());
        while let Some(node) = next {
            next = match self.recursion_of.get(&node) {
                None => self.step(&mut path, node, self.ways[node], 1),
                Some(&recursion) => {
                    let recursion = &self.recursions[recursion];
                    for &(start, times) in &recursion.rounds {
                        if path.len() < DETAILED_STEPS {
                            self.follow(&mut path, &self.rounds, start, times);
                        } else {
                            let whole_round = self.rounds[start].map(|way| Way { first: None, ..way });
                            self.step(&mut path, start, whole_round, times);
                        }
                    }
                    self.follow(&mut path, &self.last_stretches, recursion.last, 1)
                }
            };
        }
        path
    }

    /// Follows ways within a recursion, and gives the node at which they end, if any.
    fn follow(&self, path: &mut Vec<Step>, ways: &[Option<Way>], start: Node, times: u64) -> Option<Node> {
        let mut node = start;
        loop {
            let expected = ways[node]?;
            node = self.step(path, node, Some(expected), times)?;
            // A node of another recursion has such ways too, but is left by its way in general.
            let depth = expected.first?.depth;
            let is_another = |way: Way| way.bytes.saturating_add(depth) != expected.bytes;
            if self.recursion_of.contains_key(&node) || ways[node].is_none_or(is_another) {
                return Some(node);
            }
        }
    }

    fn step(&self, path: &mut Vec<Step>, node: Node, way: Option<Way>, times: u64) -> Option<Node> {
        let Way { bytes, first } = way?;
        if node < self.graph.functions.len() {
            let (bytes, call) = (first.map_or(bytes, |edge| edge.depth), first.map(|edge| edge.call));
            path.push(Step { function: FunctionId(node as u32), bytes, times, call });
        }
        first.map(|edge| edge.to)
    }

    fn obstacles(&self, starts: &[FunctionId]) -> Vec<Obstacle> {
        let mut obstacles = Vec::new();
        let mut seen = HashSet::new();
        let mut queue: VecDeque<_> = starts.iter().map(|start| start.index()).filter(|&it| seen.insert(it)).collect();
        while let Some(node) = queue.pop_front() {
            queue.extend(self.calls.edges[node].iter().map(|edge| edge.to).filter(|&to| seen.insert(to)));
            let Some(found) = self.graph.functions.get(node) else { continue };
            let function = FunctionId(node as u32);
            obstacles.extend(found.causes.iter().map(|&cause| Obstacle::without_cycle(function, cause)));
            if let Some(edges) = self.unlimited_cycles.get(&node) {
                let call = &found.calls[edges[0].call];
                let others =
                    edges.iter().map(|edge| edge.to).filter(|&to| to != node && to < self.graph.functions.len());
                let cycle = std::iter::once(function).chain(others.map(|to| FunctionId(to as u32))).collect();
                let cause = Cause { kind: CauseKind::Recursion, address: call.address, source: call.source };
                let callers = std::iter::once(node).chain(edges.iter().map(|edge| edge.to));
                let into_set = callers.zip(edges).find(|(_, edge)| edge.to >= self.graph.functions.len());
                let pointer_caller = into_set.map(|(caller, _)| FunctionId(caller as u32));
                obstacles.push(Obstacle { function, cause, cycle, pointer_caller });
            }
        }
        obstacles
    }
}

/// The largest groups of functions that can all call each other, or of one that can call itself.
pub(crate) fn cycles_of(graph: &Graph) -> Vec<Vec<FunctionId>> {
    let calls = Calls::of(graph);
    let components = calls.components(&(0..calls.edges.len()).collect::<Vec<_>>());
    let cyclic = components.iter().filter(|component| calls.edges_within(component).next().is_some());
    let functions = |nodes: &Vec<Node>| {
        nodes.iter().filter(|&&node| node < graph.functions.len()).map(|&node| FunctionId(node as u32)).collect()
    };
    cyclic.map(functions).collect()
}
