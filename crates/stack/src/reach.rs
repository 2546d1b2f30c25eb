//! What a function can reach: the code that it calls, the data whose addresses that code takes, and the data that
//! those point to at the start. A pointer that its caller hands it is not followed.

use std::ops::Range;

use hashbrown::{HashMap, HashSet};

use crate::graph::{Callee, CauseKind, DataId, FunctionId, Graph};
use crate::solver::Obstacle;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reached {
    Function(FunctionId),
    Data(DataId),
}

impl Reached {
    pub fn name(self, graph: &Graph) -> &str {
        match self {
            Self::Function(id) => &graph.function(id).name,
            Self::Data(id) => &graph.data[id.index()].name,
        }
    }

    /// Never empty.
    pub fn addresses(self, graph: &Graph) -> Range<u64> {
        let (address, size) = match self {
            Self::Function(id) => (graph.function(id).address, graph.function(id).size),
            Self::Data(id) => (graph.data[id.index()].address, graph.data[id.index()].size),
        };
        address..address.saturating_add(size.max(1))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    pub to: Reached,
    /// Which of the calls of the function before it leads here. `None` for the first link, and for data.
    pub call: Option<usize>,
}

pub struct Reach<'a> {
    graph: &'a Graph,
    /// Nearest first, each with the position of the one that leads to it.
    links: Vec<(Link, usize)>,
    positions: HashMap<Reached, usize>,
}

impl<'a> Reach<'a> {
    pub fn of(graph: &'a Graph, function: FunctionId) -> Self {
        let mut reach = Self { graph, links: Vec::new(), positions: HashMap::new() };
        reach.add(Link { to: Reached::Function(function), call: None }, 0);
        let mut seen_sets = HashSet::new();
        let mut position = 0;
        while let Some(&(link, _)) = reach.links.get(position) {
            let (calls, data) = match link.to {
                Reached::Function(id) => (&graph.function(id).calls[..], &graph.function(id).data),
                Reached::Data(id) => (&[][..], &graph.data[id.index()].data),
            };
            for (index, call) in calls.iter().enumerate() {
                if matches!(call.callee, Callee::Indirect(set) if !seen_sets.insert(set)) {
                    continue;
                }
                for &target in graph.targets(&call.callee) {
                    reach.add(Link { to: Reached::Function(target), call: Some(index) }, position);
                }
            }
            for &datum in data {
                reach.add(Link { to: Reached::Data(datum), call: None }, position);
            }
            position += 1;
        }
        reach
    }

    fn add(&mut self, link: Link, from: usize) {
        if self.positions.try_insert(link.to, self.links.len()).is_ok() {
            self.links.push((link, from));
        }
    }

    /// The function itself first, and then the nearest.
    pub fn all(&self) -> impl Iterator<Item = Reached> {
        self.links.iter().map(|(link, _)| link.to)
    }

    /// A shortest chain from the function, which is its first link.
    pub fn chain_to(&self, end: Reached) -> Option<Vec<Link>> {
        let positions = std::iter::successors(Some(*self.positions.get(&end)?), |&position| {
            (position != 0).then(|| self.links[position].1)
        });
        let mut chain: Vec<_> = positions.map(|position| self.links[position].0).collect();
        chain.reverse();
        Some(chain)
    }

    /// A shortest chain to anything with a byte in the region. Its absence proves nothing while there are
    /// [`obstacles`](Self::obstacles).
    pub fn chain_into(&self, region: &Range<u64>) -> Option<Vec<Link>> {
        self.chain_to(self.all().find(|reached| {
            let addresses = reached.addresses(self.graph);
            addresses.start < region.end && region.start < addresses.end
        })?)
    }

    /// The places from which it may reach more than is known.
    pub fn obstacles(&self) -> Vec<Obstacle> {
        let mut obstacles = Vec::new();
        for reached in self.all() {
            let Reached::Function(function) = reached else { continue };
            let causes = self.graph.function(function).causes.iter();
            let hiding = causes.filter(|cause| matches!(cause.kind, CauseKind::UnknownCode | CauseKind::UnknownTarget));
            obstacles.extend(hiding.map(|&cause| Obstacle::without_cycle(function, cause)));
        }
        obstacles
    }
}
