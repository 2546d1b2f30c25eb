//! The blocks of a function as a graph, and its loops.

use tsugi_machine_code::{Block, Code, Flow, Function};

use crate::program::link_of;

/// A node for each block, and a last one through which every indirect jump leads to every target of a table.
pub struct Graph {
    pub successors: Vec<Vec<usize>>,
    pub predecessors: Vec<Vec<usize>>,
}

/// How often a block runs in one call of its function, by a guess.
#[derive(Clone, Copy)]
pub struct Visits {
    pub count: f64,
    /// It is on the usual way round a loop that calls nothing.
    pub is_in_inner_loop: bool,
}

/// How much likelier a branch is to stay in a loop than to leave it, and to go on than to end the program.
const STAYING: f64 = 5.0;
const SURVIVING: f64 = 200.0;
/// A block of a loop that runs less often than this in each call is off its usual way.
const USUAL: f64 = 0.5;
/// Each takes a loop round once more.
const SWEEPS: usize = 12;

impl Graph {
    pub fn of(function: &Function) -> Self {
        let (blocks, hub) = (&function.blocks, function.blocks.len());
        let node = |offset: &u64| blocks.binary_search_by_key(offset, |block| block.range.start).ok();
        let mut successors: Vec<Vec<usize>> = (blocks.iter())
            .map(|block| {
                block.successors.iter().filter_map(node).chain(block.jumps_indirectly.then_some(hub)).collect()
            })
            .collect();
        let apart = function.tables.iter().filter(|table| table.dispatch.is_none());
        let inner_entries = function.entries.iter().filter(|&&entry| entry != function.range.start);
        successors.push(apart.flat_map(|table| &table.targets).chain(inner_entries).filter_map(node).collect());
        let mut predecessors = vec![Vec::new(); successors.len()];
        for (from, targets) in successors.iter().enumerate() {
            targets.iter().for_each(|&to| predecessors[to].push(from));
        }
        Self { successors, predecessors }
    }

    /// A function that is not understood may also run through data, which is an instruction that the assembler does not
    /// know, and jump through a register to any block.
    pub fn add_hidden_ways(&mut self, code: &Code<'_>, function: &Function) {
        let (blocks, hub) = (&function.blocks, function.blocks.len());
        let runs_into_data = |&index: &usize| {
            let end = blocks[index].range.end;
            code.instruction_before(end).is_some_and(|last| last.instruction.falls_through())
                && function.pools.binary_search_by_key(&end, |pool| pool.start).is_ok()
        };
        let through_data = (0..hub.saturating_sub(1)).filter(runs_into_data).map(|index| (index, index + 1));
        for (from, to) in through_data.chain((0..hub).map(|index| (hub, index))) {
            self.successors[from].push(to);
            self.predecessors[to].push(from);
        }
    }

    /// Which nodes lie on a cycle of included nodes, by Kosaraju's two searches.
    fn on_cycles(&self, is_included: &[bool]) -> Vec<bool> {
        let (mut unseen, mut finished) = (is_included.to_vec(), Vec::new());
        for root in 0..unseen.len() {
            let mut path =
                Vec::from_iter(std::mem::take(&mut unseen[root]).then(|| (root, self.successors[root].iter())));
            while let Some((node, rest)) = path.last_mut() {
                match rest.find(|&&next| std::mem::take(&mut unseen[next])) {
                    Some(&next) => path.push((next, self.successors[next].iter())),
                    None => {
                        finished.push(*node);
                        path.pop();
                    }
                }
            }
        }
        let (mut unseen, mut is_cyclic) = (is_included.to_vec(), vec![false; is_included.len()]);
        for root in finished.into_iter().rev() {
            let mut pending = Vec::from_iter(std::mem::take(&mut unseen[root]).then_some(root));
            while let Some(node) = pending.pop() {
                for &earlier in &self.predecessors[node] {
                    if std::mem::take(&mut unseen[earlier]) || earlier == node {
                        (is_cyclic[node], is_cyclic[earlier]) = (true, true);
                        pending.extend((earlier != node).then_some(earlier));
                    }
                }
            }
        }
        is_cyclic
    }
}

/// For each block.
pub fn visits(code: &Code<'_>, function: &Function) -> Vec<Visits> {
    let graph = Graph::of(function);
    let instructions = |block: &Block| code.instructions_in(block.range.clone());
    let has_no_call =
        function.blocks.iter().map(|block| instructions(block).iter().all(|placed| link_of(placed).is_none()));
    let goes_back = graph.successors.iter().enumerate().any(|(from, all)| all.iter().any(|&to| to <= from));
    let is_cyclic = if goes_back {
        graph.on_cycles(&vec![true; graph.successors.len()])
    } else {
        vec![false; graph.successors.len()]
    };
    let has_loop = is_cyclic.contains(&true);
    let is_inner =
        if has_loop { graph.on_cycles(&Vec::from_iter(has_no_call.chain([true]))) } else { is_cyclic.clone() };
    let is_fatal = |node: usize| {
        let last = function
            .blocks
            .get(node)
            .filter(|_| graph.successors[node].is_empty())
            .and_then(|it| instructions(it).last());
        last.is_some_and(|last| last.instruction.falls_through() || last.flow() == Flow::Trap)
    };
    let is_fatal: Vec<bool> = (0..is_inner.len()).map(is_fatal).collect();
    let odds = |from: usize, to: usize| match () {
        () if is_fatal[to] => 1.0 / SURVIVING,
        () if is_cyclic[from] && is_cyclic[to] => STAYING * if is_inner[from] && is_inner[to] { 2.0 } else { 1.0 },
        () => 1.0,
    };
    let totals: Vec<f64> =
        (graph.successors.iter().enumerate()).map(|(from, all)| all.iter().map(|&to| odds(from, to)).sum()).collect();
    let mut counts = vec![0.0; is_inner.len()];
    for _ in 0..if has_loop {
        SWEEPS
    } else if goes_back {
        3
    } else {
        1
    } {
        for node in 0..counts.len() {
            let arriving = graph.predecessors[node].iter().map(|&from| counts[from] * odds(from, node) / totals[from]);
            counts[node] = arriving.sum::<f64>() + f64::from(node == 0);
        }
    }
    // A loop of a few blocks is kept whole however rarely it is entered.

    let is_tight = |node: usize| {
        let mut next = graph.successors[node].iter().filter(|&&next| is_inner[next]);
        next.any(|&next| next == node || graph.successors[next].contains(&node))
    };
    let of_block = |node: usize| Visits {
        count: counts[node],
        is_in_inner_loop: is_inner[node] && (counts[node] >= USUAL || is_tight(node)),
    };
    (0..function.blocks.len()).map(of_block).collect()
}

#[cfg(test)]
mod tests {
    use super::Graph;

    #[test]
    fn a_jump_backwards_is_a_loop_only_if_it_comes_round() {
        let successors = vec![vec![2], vec![5], vec![3], vec![4, 1], vec![2], vec![5]];
        let sources = |to| (0..successors.len()).filter(|&from| successors[from].contains(&to)).collect();
        let graph = Graph { predecessors: (0..successors.len()).map(sources).collect(), successors };
        assert_eq!(graph.on_cycles(&[true; 6]), [false, false, true, true, true, true]);
        let without_a_call = [true, true, true, true, false, true];
        assert_eq!(graph.on_cycles(&without_a_call), [false, false, false, false, false, true]);
    }
}
