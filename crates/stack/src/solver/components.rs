//! The calls as a plain weighted graph, and its strongly connected components.

use crate::graph::{Callee, Graph};

/// Functions come first, and then target sets, so that many calls of one large set make few edges.
pub type Node = usize;

#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub to: Node,
    pub depth: u64,
    /// Which of the function's calls it is.
    pub call: usize,
}

pub struct Calls {
    pub edges: Vec<Vec<Edge>>,
}

impl Calls {
    pub fn of(graph: &Graph) -> Self {
        let node = |callee| match callee {
            Callee::Direct(function) => function.index(),
            Callee::Indirect(set) => graph.functions.len() + set.index(),
        };
        let of_functions = graph.functions.iter().map(|function| {
            let calls = function.calls.iter().enumerate();
            calls.map(|(index, call)| Edge { to: node(call.callee), depth: call.depth, call: index }).collect()
        });
        let of_sets = graph
            .target_sets
            .iter()
            .map(|set| set.iter().map(|target| Edge { to: target.index(), depth: 0, call: 0 }).collect());
        Self { edges: of_functions.chain(of_sets).collect() }
    }

    /// The components of the graph that has only `nodes`, which are sorted. Callees come before their callers, and
    /// each is sorted. This is Tarjan's algorithm, without recursion.
    pub fn components(&self, nodes: &[Node]) -> Vec<Vec<Node>> {
        const UNSEEN: usize = 0;
        const DONE: usize = usize::MAX;
        let mut lowest = vec![UNSEEN; nodes.len()];
        let (mut components, mut open, mut path) = (Vec::new(), Vec::new(), Vec::new());
        for start in 0..nodes.len() {
            let mut next = (lowest[start] == UNSEEN).then_some(start);
            loop {
                if let Some(position) = next.take() {
                    open.push(position);
                    lowest[position] = open.len();
                    path.push((position, open.len(), self.edges[nodes[position]].iter()));
                }
                let Some((position, number, edges)) = path.last_mut() else { break };
                let (position, number) = (*position, *number);
                if let Some(edge) = edges.next() {
                    match nodes.binary_search(&edge.to) {
                        Ok(callee) if lowest[callee] == UNSEEN => next = Some(callee),
                        Ok(callee) => lowest[position] = lowest[position].min(lowest[callee]),
                        Err(_) => {}
                    }
                    continue;
                }
                path.pop();
                if lowest[position] == number {
                    let members = open.split_off(number - 1);
                    members.iter().for_each(|&member| lowest[member] = DONE);
                    let mut component: Vec<_> = members.into_iter().map(|member| nodes[member]).collect();
                    component.sort_unstable();
                    components.push(component);
                } else if let Some(&(caller, ..)) = path.last() {
                    lowest[caller] = lowest[caller].min(lowest[position]);
                }
            }
        }
        components
    }

    pub fn edges_within<'a>(&'a self, component: &'a [Node]) -> impl Iterator<Item = (Node, &'a Edge)> {
        let all = component.iter().flat_map(|&node| self.edges[node].iter().map(move |edge| (node, edge)));
        all.filter(|(_, edge)| component.binary_search(&edge.to).is_ok())
    }

    /// A cycle of tail calls does not.
    pub fn grows_the_stack(&self, component: &[Node]) -> bool {
        self.edges_within(component).any(|(_, edge)| edge.depth > 0)
    }
}
