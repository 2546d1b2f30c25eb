//! Chooses the functions at which to cut cycles. Each costs the user a hint, so there should be few.

use std::collections::VecDeque;

use hashbrown::HashMap;

use super::components::{Calls, Edge, Node};

/// Choosing one function at a time takes a pass over the component for each. After this many, the rest are chosen in
/// one pass.
const CAREFUL_CUTS: usize = 64;

/// Functions without which no cycle among `nodes` grows the stack, each with such a cycle.
pub fn cuts(calls: &Calls, nodes: &[Node], function_count: usize) -> Vec<(Node, Vec<Edge>)> {
    let mut cuts = Vec::new();
    let mut pending = calls.components(nodes);
    while let Some(mut component) = pending.pop() {
        if !calls.grows_the_stack(&component) {
            continue;
        }
        if cuts.len() >= CAREFUL_CUTS {
            let mut growing: Vec<_> = calls.edges_within(&component).filter(|(_, edge)| edge.depth > 0).collect();
            growing.dedup_by_key(|(node, _)| *node);
            cuts.extend(growing.into_iter().map(|(node, &edge)| (node, vec![edge])));
            continue;
        }
        let cut = busiest(calls, &component, function_count);
        cuts.push((cut, shortest_cycle(calls, &component, cut)));
        component.retain(|&node| node != cut);
        pending.extend(calls.components(&component));
    }
    cuts
}

/// The function that a random walk through the component visits most lies on most of its cycles.
fn busiest(calls: &Calls, component: &[Node], function_count: usize) -> Node {
    const STEPS: usize = 24;
    let position = |node| component.binary_search(&node).expect("the edge is within the component");
    let mut edges: Vec<_> =
        calls.edges_within(component).map(|(from, edge)| (position(from), position(edge.to))).collect();
    edges.sort_unstable();
    edges.dedup();
    let mut visits = vec![1_u64 << 32; component.len()];
    for _ in 0..STEPS {
        let mut next: Vec<_> = visits.iter().map(|count| count / 2).collect();
        for leaving in edges.chunk_by(|a, b| a.0 == b.0) {
            leaving.iter().for_each(|&(from, to)| next[to] += visits[from] / 2 / leaving.len() as u64);
        }
        visits = next;
    }
    let functions = component.iter().zip(visits).filter(|&(&node, _)| node < function_count);
    *functions.max_by_key(|&(_, visits)| visits).expect("every cycle has a function").0
}

fn shortest_cycle(calls: &Calls, component: &[Node], start: Node) -> Vec<Edge> {
    let mut arrivals = HashMap::new();
    let mut queue = VecDeque::from([start]);
    while let Some(node) = queue.pop_front().filter(|_| !arrivals.contains_key(&start)) {
        for edge in calls.edges[node].iter().filter(|edge| component.binary_search(&edge.to).is_ok()) {
            if arrivals.try_insert(edge.to, (node, *edge)).is_ok() {
                queue.push_back(edge.to);
            }
        }
    }
    let backwards = std::iter::successors(Some(arrivals[&start]), |(from, _)| (*from != start).then(|| arrivals[from]));
    let mut cycle: Vec<_> = backwards.map(|(_, edge)| edge).collect();
    cycle.reverse();
    cycle
}
