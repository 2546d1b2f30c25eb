//! Finds the sets of nodes that occur in several places, in whatever order.
//!
//! A pattern starts as all the nodes of one kind, and grows by one node at a time, which leaves fewer occurrences. Each is
//! grown only from its rarest kind, so the searches are independent. A node that every occurrence has is taken at once,
//! since the pattern without it could do no better. That keeps the search from trying each subset of a long repeat.

use std::collections::VecDeque;

use hashbrown::HashSet;
use rayon::prelude::*;

use crate::nodes::Node;
use crate::stretch::{self, Members, Stretch};

/// How many nodes an instruction is moved past, at most. More finds next to nothing, and disturbs debugging.
const WINDOW: u32 = 10;
/// Bounds the work for each occurrence of a kind.
const VISITS: usize = 48;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Occurrence {
    pub stretch: u32,
    pub members: Members,
}

/// Its occurrences, in order.
pub type Repeat = Vec<Occurrence>;

struct Miner<'a> {
    stretches: &'a [Stretch],
    /// For each node, its kind's place among the kinds, the rarest first.
    ranks: Vec<u32>,
    /// By rank, how many nodes there are.
    counts: Vec<usize>,
}

/// An occurrence with one more node.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Extension {
    rank: u32,
    /// How many members must come before the node, and how many after.
    relation: u16,
    /// Whether a pattern can lose a way to be called by taking the node.
    has_price: bool,
    grown: Occurrence,
}

/// For each kind, its nodes.
pub fn singles(nodes: &[Node], stretches: &[Stretch], kind_count: usize) -> Vec<Repeat> {
    let mut all = vec![Repeat::new(); kind_count];
    for (number, stretch) in (0..).zip(stretches) {
        for index in stretch::each(stretch.shareable) {
            let kind = nodes[stretch.nodes.start + index].kind.expect("what can be shared has a kind");
            all[kind as usize].push(Occurrence { stretch: number, members: 1 << index });
        }
    }
    all
}

/// The other nodes that are near enough to join some.
pub fn around(members: Members) -> Members {
    let (lowest, highest) = (members.trailing_zeros(), members.ilog2());
    u64::MAX << lowest.saturating_sub(WINDOW) & u64::MAX >> 63u32.saturating_sub(highest + WINDOW) & !members
}

/// What `judge` makes of each repeat that grows from the [`singles`].
pub fn repeats<T: Send>(
    stretches: &[Stretch],
    mut seeds: Vec<Repeat>,
    judge: impl Fn(Repeat) -> Option<T> + Sync,
) -> Vec<T> {
    seeds.retain(|seed| seed.len() > 1);
    seeds.sort_by_key(Vec::len);
    let mut ranks = vec![u32::MAX; stretches.last().map_or(0, |last| last.nodes.end)];
    for (rank, seed) in (0..).zip(&seeds) {
        seed.iter()
            .for_each(|it| ranks[stretches[it.stretch as usize].nodes.start + it.members.ilog2() as usize] = rank);
    }
    let miner = Miner { stretches, ranks, counts: seeds.iter().map(Vec::len).collect() };
    let grown = seeds.into_par_iter().enumerate().with_max_len(16);
    grown.flat_map_iter(|(rank, seed)| miner.grow(seed, rank as u32).into_iter().filter_map(&judge)).collect()
}

impl Miner<'_> {
    fn grow(&self, seed: Repeat, rank: u32) -> Vec<Repeat> {
        let (mut budget, mut seen) = (VISITS * seed.len(), HashSet::new());
        let (mut pending, mut found, mut extensions) = (VecDeque::from([seed]), Vec::new(), Vec::new());
        while let Some(repeat) = pending.pop_front() {
            let Some(left) = budget.checked_sub(repeat.len()) else {
                found.push(repeat);
                continue;
            };
            extensions.clear();
            repeat.iter().for_each(|&occurrence| self.extend(occurrence, rank, repeat.len(), &mut extensions));
            extensions.sort_unstable();
            let alike = || extensions.chunk_by(|one, other| (one.rank, one.relation) == (other.rank, other.relation));
            let grown = |group: &[Extension]| {
                let mut grown: Repeat = group.iter().map(|extension| extension.grown).collect();
                grown.sort_unstable();
                grown.dedup();
                grown
            };
            let is_everywhere = |group: &&[Extension]| {
                group.len() == repeat.len()
                    && !group[0].has_price
                    && group.windows(2).all(|it| it[0].grown != it[1].grown)
            };
            match alike().find(is_everywhere) {
                Some(group) if group[0].rank < rank => {}
                Some(group) => pending.push_front(grown(group)),
                None => {
                    budget = left;
                    let wider = alike().filter(|group| group.len() > 1 && group[0].rank >= rank).map(grown);
                    pending.extend(wider.filter(|grown| grown.len() > 1 && seen.insert((grown[0], grown.len()))));
                    found.push(repeat);
                }
            }
        }
        found
    }

    fn extend(
        &self,
        Occurrence { stretch: number, members }: Occurrence,
        seed_rank: u32,
        repeat_count: usize,
        extensions: &mut Vec<Extension>,
    ) {
        let stretch = &self.stretches[number as usize];
        let (order, first) = (stretch.order_of(members), extensions.len());
        let priced = if members & stretch.leaving == 0 {
            (stretch.uses_link | stretch.moves_frame) & !stretch.ending
        } else {
            0
        };
        for index in stretch::each(stretch.shareable & around(members)) {
            let (rank, own, grown) =
                (self.ranks[stretch.nodes.start + index], stretch.orders[index], members | 1 << index);
            // A rarer kind matters only if every occurrence has it, which the search from that kind then finds.
            if rank == u32::MAX
                || (rank < seed_rank && self.counts[rank as usize] < repeat_count)
                || stretch.gathering_places(grown, order | own) == 0
            {
                continue;
            }
            let relation = ((own.earlier & members).count_ones() << 8 | (own.later & members).count_ones()) as u16;
            if !extensions[first..].iter().any(|other| (other.rank, other.relation) == (rank, relation)) {
                let grown = Occurrence { stretch: number, members: grown };
                extensions.push(Extension { rank, relation, has_price: priced >> index & 1 == 1, grown });
            }
        }
    }
}
