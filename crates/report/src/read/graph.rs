//! Questions about the graph of references between inputs.

use std::collections::VecDeque;

use crate::record::Input;

/// An input's place on a shortest chain of references from a root.
#[derive(Clone, Copy)]
pub struct Chain {
    /// The input before it. A root has none.
    pub keeper: Option<usize>,
    pub root: usize,
    pub length: usize,
}

/// Absent for an input that no root reaches.
pub fn shortest_chains(inputs: &[Input]) -> Vec<Option<Chain>> {
    let mut roots: Vec<usize> = (0..inputs.len()).filter(|&index| inputs[index].root.is_some()).collect();
    roots.sort_by_key(|&index| inputs[index].root);
    let mut pending: VecDeque<_> =
        roots.into_iter().map(|root| (root, Chain { keeper: None, root, length: 0 })).collect();
    let mut chains = vec![None; inputs.len()];
    pending.iter().for_each(|&(root, chain)| chains[root] = Some(chain));
    while let Some((from, chain)) = pending.pop_front() {
        let longer = Chain { keeper: Some(from), length: chain.length + 1, ..chain };
        for to in inputs[from].targets() {
            if chains[to].is_none() {
                chains[to] = Some(longer);
                pending.push_back((to, longer));
            }
        }
    }
    chains
}

/// For each input: those that refer to it.
pub fn users(inputs: &[Input]) -> Vec<Vec<usize>> {
    let mut users = vec![Vec::new(); inputs.len()];
    for (user, input) in inputs.iter().enumerate() {
        input.targets().for_each(|target| users[target].push(user));
    }
    users
}

/// Bytes by the index of their region; `None` stands for all that is in no region.
#[derive(Clone, Default)]
pub struct Shares(Vec<(Option<usize>, u64)>);

impl Shares {
    pub fn add(&mut self, region: Option<usize>, size: u64) {
        match self.0.binary_search_by_key(&region, |&(region, _)| region) {
            Ok(at) => self.0[at].1 = self.0[at].1.saturating_add(size),
            Err(at) if size != 0 => self.0.insert(at, (region, size)),
            Err(_) => {}
        }
    }

    pub fn of(&self, region: Option<usize>) -> u64 {
        self.0.binary_search_by_key(&region, |&(region, _)| region).map_or(0, |at| self.0[at].1)
    }

    /// In the order of the regions, and without those that have no share.
    pub fn iter(&self) -> impl Iterator<Item = (Option<usize>, u64)> {
        self.0.iter().copied()
    }
}

/// For each input: the room that `own` gives for it, plus that of all that is reached only through it.
pub fn retained_sizes(inputs: &[Input], users: &[Vec<usize>], own: impl Fn(&Input) -> Shares) -> Vec<Shares> {
    let search = Search::new(inputs);
    let mut sizes: Vec<Shares> = inputs.iter().map(own).collect();
    for (number, &owner) in search.dominators(inputs, users).iter().enumerate().rev().filter(|it| *it.1 != TOP) {
        let (input, owner) = (search.inputs[number], search.inputs[owner]);
        let [owned, owner] = sizes.get_disjoint_mut([input, owner]).expect("nothing is its own immediate dominator");
        owned.iter().for_each(|(region, size)| owner.add(region, size));
    }
    sizes
}

/// The number of the node that refers to every root.
const TOP: usize = 0;

/// A depth-first search from the roots, which numbers the inputs as it finds them.
struct Search {
    numbers: Vec<Option<usize>>,
    /// By number.
    inputs: Vec<usize>,
    parents: Vec<usize>,
}

impl Search {
    fn new(inputs: &[Input]) -> Self {
        let mut search = Self { numbers: vec![None; inputs.len()], inputs: vec![usize::MAX], parents: vec![TOP] };
        let mut pending: Vec<_> = (0..inputs.len()).filter_map(|at| inputs[at].root.map(|_| (at, TOP))).collect();
        while let Some((input, parent)) = pending.pop() {
            if search.numbers[input].is_none() {
                let number = search.inputs.len();
                search.numbers[input] = Some(number);
                search.inputs.push(input);
                search.parents.push(parent);
                pending.extend(inputs[input].targets().map(|target| (target, number)));
            }
        }
        search
    }

    /// Each number's immediate dominator, by Lengauer and Tarjan's method.
    /// The simpler iterative one, which graph libraries offer, is quadratic on long chains of calls.
    fn dominators(&self, inputs: &[Input], users: &[Vec<usize>]) -> Vec<usize> {
        let count = self.inputs.len();
        let mut forest =
            Forest { ancestors: vec![None; count], lowest: (0..count).collect(), semi: (0..count).collect() };
        let (mut dominators, mut waiting) = (vec![TOP; count], vec![Vec::new(); count]);
        for node in (1..count).rev() {
            let (input, parent) = (self.inputs[node], self.parents[node]);
            for user in
                users[input].iter().filter_map(|&user| self.numbers[user]).chain(inputs[input].root.map(|_| TOP))
            {
                let lowest = forest.lowest_above(user);
                forest.semi[node] = forest.semi[node].min(forest.semi[lowest]);
            }
            waiting[forest.semi[node]].push(node);
            forest.ancestors[node] = Some(parent);
            for other in std::mem::take(&mut waiting[parent]) {
                let lowest = forest.lowest_above(other);
                dominators[other] = if forest.semi[lowest] < forest.semi[other] { lowest } else { parent };
            }
        }
        for node in 1..count {
            if dominators[node] != forest.semi[node] {
                dominators[node] = dominators[dominators[node]];
            }
        }
        dominators
    }
}

/// The part of the search tree that has been dealt with.
struct Forest {
    ancestors: Vec<Option<usize>>,
    lowest: Vec<usize>,
    /// Semi-dominators.
    semi: Vec<usize>,
}

impl Forest {
    /// The node with the least semi-dominator on the way up from this one. It shortens that way for the next time.
    fn lowest_above(&mut self, node: usize) -> usize {
        let path: Vec<usize> = std::iter::successors(Some(node), |&at| self.ancestors[at]).collect();
        for pair in path[..path.len() - 1].windows(2).rev() {
            let (below, above) = (pair[0], pair[1]);
            if self.semi[self.lowest[above]] < self.semi[self.lowest[below]] {
                self.lowest[below] = self.lowest[above];
            }
            self.ancestors[below] = self.ancestors[above];
        }
        self.lowest[node]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Root;

    fn live_size(inputs: &[Input], region: Option<usize>, without: Option<usize>) -> u64 {
        let mut pending: Vec<usize> = (0..inputs.len()).filter(|&at| inputs[at].root.is_some()).collect();
        let mut is_live = vec![false; inputs.len()];
        while let Some(at) = pending.pop() {
            if Some(at) != without && !std::mem::replace(&mut is_live[at], true) {
                pending.extend(inputs[at].targets());
            }
        }
        inputs
            .iter()
            .zip(is_live)
            .map(|(input, is_live)| input.size * u64::from(is_live && input.section == region))
            .sum()
    }

    #[test]
    fn what_would_go_is_what_goes_when_the_input_is_taken_away() {
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let count = random.u32(1..30);
            let input = |index: u32| Input {
                size: 1 << index,
                section: Some(random.usize(..3)),
                root: (index == 0 || random.u8(..20) == 0).then_some(Root::Keep),
                references: (0..random.u8(..4)).map(|_| random.u32(..count)).collect(),
                ..Input::default()
            };
            let inputs: Vec<Input> = (0..count).map(input).collect();
            let own = |input: &Input| Shares(vec![(input.section, input.size)]);
            let (retained, chains) = (retained_sizes(&inputs, &users(&inputs), own), shortest_chains(&inputs));
            for index in (0..inputs.len()).filter(|&index| chains[index].is_some()) {
                for region in (0..3).map(Some) {
                    let freed = live_size(&inputs, region, None) - live_size(&inputs, region, Some(index));
                    assert_eq!(retained[index].of(region), freed, "seed {seed}");
                }
            }
        }
    }
}
