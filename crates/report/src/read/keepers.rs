//! Questions about the graph of references between input sections.

use std::collections::VecDeque;

use petgraph::algo::dominators;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::record::Report;

/// For each input that a root reaches: the one before it on a shortest chain. A root has itself.
pub fn shortest_chains(report: &Report) -> Vec<Option<usize>> {
    let mut roots: Vec<usize> = (0..report.inputs.len()).filter(|&index| report.inputs[index].root.is_some()).collect();
    roots.sort_by_key(|&index| report.inputs[index].root);
    let mut keepers = vec![None; report.inputs.len()];
    roots.iter().for_each(|&root| keepers[root] = Some(root));
    let mut pending = VecDeque::from(roots);
    while let Some(from) = pending.pop_front() {
        for &to in &report.inputs[from].references {
            if keepers[to].is_none() {
                keepers[to] = Some(from);
                pending.push_back(to);
            }
        }
    }
    keepers
}

/// For each input: its size, plus that of all that is reached only through it.
pub fn retained_sizes(report: &Report) -> Vec<u64> {
    let mut graph = DiGraph::<(), ()>::new();
    let nodes: Vec<NodeIndex> = report.inputs.iter().map(|_| graph.add_node(())).collect();
    let top = graph.add_node(());
    for (input, &node) in report.inputs.iter().zip(&nodes) {
        graph.extend_with_edges(input.root.map(|_| (top, node)));
        graph.extend_with_edges(input.references.iter().map(|&target| (node, nodes[target])));
    }
    let tree = dominators::simple_fast(&graph, top);
    let mut sizes: Vec<u64> = report.inputs.iter().map(|input| input.section.map_or(0, |_| input.size)).collect();
    // A depth-first search finishes a node before any that dominates it.
    let mut search = petgraph::visit::DfsPostOrder::new(&graph, top);
    while let Some(node) = search.next(&graph) {
        if let Some(owner) = tree.immediate_dominator(node).filter(|&owner| owner != top) {
            sizes[owner.index()] = sizes[owner.index()].saturating_add(sizes[node.index()]);
        }
    }
    sizes
}

/// For each input that holds just one function or variable: that symbol.
pub fn sole_symbols(report: &Report) -> Vec<Option<usize>> {
    let mut sole = vec![None; report.inputs.len()];
    for (index, symbol) in report.symbols.iter().enumerate().filter(|(_, symbol)| symbol.size != 0) {
        if let Some(input) = symbol.input.filter(|&input| report.inputs[input].size == symbol.size) {
            sole[input].get_or_insert(index);
        }
    }
    sole
}

/// Names an input by its one symbol, if it has just one.
pub fn label(report: &Report, sole: &[Option<usize>], input: usize) -> String {
    match sole[input] {
        Some(symbol) => {
            format!("`{}` in {}", report.symbols[symbol].readable_name(), report.files[report.inputs[input].file])
        }
        None => report.describe_input(input),
    }
}
