//! What a control-flow graph's shape says: an order for its blocks, their dominators, and their loops.

use std::fmt;

use smallvec::SmallVec;
use tsugi_base::{Id, IdVec, define_id};

define_id!(pub BlockId);

impl BlockId {
    pub const ENTRY: Self = Self(std::num::NonZeroU32::MIN);
}

impl fmt::Display for BlockId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "b{}", self.index())
    }
}

pub type Blocks = SmallVec<[BlockId; 2]>;

pub struct Flow {
    pub successors: IdVec<BlockId, Blocks>,
    /// Only those that the entry reaches.
    pub predecessors: IdVec<BlockId, Blocks>,
    /// The reachable blocks, each after its dominators, with the blocks of each loop together.
    pub order: Vec<BlockId>,
    pub immediate_dominator: IdVec<BlockId, BlockId>,
    /// The header of the innermost loop that holds each block. A header is in its own loop.
    pub loop_of: IdVec<BlockId, Option<BlockId>>,
    /// For each header, that of the next loop out.
    pub outer_loop: IdVec<BlockId, Option<BlockId>>,
    /// Each block's subtree of the dominator tree, as a range of preorder numbers.
    subtree: IdVec<BlockId, (u32, u32)>,
}

impl Flow {
    pub fn new(successors: IdVec<BlockId, Blocks>) -> Self {
        let count = successors.len();
        let order = reverse_postorder(&successors);
        let mut predecessors = IdVec::filled(Blocks::new(), count);
        for &block in &order {
            successors[block].iter().for_each(|&successor| predecessors[successor].push(block));
        }
        let mut flow = Self {
            successors,
            predecessors,
            order,
            immediate_dominator: IdVec::filled(BlockId::ENTRY, count),
            loop_of: IdVec::filled(None, count),
            outer_loop: IdVec::filled(None, count),
            subtree: IdVec::filled((0, 1), count),
        };
        flow.find_dominators();
        flow.find_loops();
        flow.gather_loops();
        flow
    }

    /// Both blocks must be reachable.
    pub fn dominates(&self, above: BlockId, below: BlockId) -> bool {
        let (start, size) = self.subtree[above];
        (start..start + size).contains(&self.subtree[below].0)
    }

    /// The headers of the loops around a block, from the inside out.
    pub fn loops_around(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        std::iter::successors(self.loop_of[block], |&header| self.outer_loop[header])
    }

    /// Cooper, Harvey and Kennedy's iteration.
    fn find_dominators(&mut self) {
        let mut rank = IdVec::filled(0, self.successors.len());
        self.order.iter().enumerate().for_each(|(index, &block)| rank[block] = index);
        let dominator = &mut self.immediate_dominator;
        for round in 0.. {
            let mut has_changed = round == 0;
            for &block in &self.order[1..] {
                let known = self.predecessors[block]
                    .iter()
                    .rev()
                    .copied()
                    .filter(|&from| round > 0 || rank[from] < rank[block]);
                let common = known.reduce(|mut left, mut right| {
                    while left != right {
                        let deeper = if rank[left] > rank[right] { &mut left } else { &mut right };
                        *deeper = dominator[*deeper];
                    }
                    left
                });
                let common = common.expect("a reachable block follows one of its predecessors");
                has_changed |= std::mem::replace(&mut dominator[block], common) != common;
            }
            if !has_changed {
                break;
            }
        }
        for &block in self.order[1..].iter().rev() {
            self.subtree[dominator[block]].1 += self.subtree[block].1;
        }
        let mut next_free = IdVec::filled(1, self.successors.len());
        for &block in &self.order[1..] {
            let start = next_free[dominator[block]];
            next_free[dominator[block]] += self.subtree[block].1;
            (self.subtree[block].0, next_free[block]) = (start, start + 1);
        }
    }

    /// Walks back from each back edge to its header, inner loops first.
    fn find_loops(&mut self) {
        for &header in self.order.iter().rev() {
            let mut pending: Vec<_> =
                self.predecessors[header].iter().copied().filter(|&from| self.dominates(header, from)).collect();
            if !pending.is_empty() {
                self.loop_of[header] = Some(header);
            }
            while let Some(block) = pending.pop() {
                match self.loops_around(block).last() {
                    Some(outermost) if outermost == header => {}
                    Some(inner) => {
                        self.outer_loop[inner] = Some(header);
                        pending.extend(&self.predecessors[inner]);
                    }
                    None => {
                        self.loop_of[block] = Some(header);
                        pending.extend(&self.predecessors[block]);
                    }
                }
            }
        }
    }

    /// Moves each loop's blocks up behind its header.
    fn gather_loops(&mut self) {
        let mut members = IdVec::filled(Vec::new(), self.successors.len());
        let mut pending = Vec::new();
        for &block in self.order.iter().rev() {
            match self.loops_around(block).find(|&header| header != block) {
                Some(header) => members[header].push(block),
                None => pending.push(block),
            }
        }
        self.order.clear();
        while let Some(block) = pending.pop() {
            self.order.push(block);
            pending.append(&mut members[block]);
        }
    }
}

fn reverse_postorder(successors: &IdVec<BlockId, Blocks>) -> Vec<BlockId> {
    let mut is_seen = IdVec::filled(false, successors.len());
    is_seen[BlockId::ENTRY] = true;
    let mut order = Vec::with_capacity(successors.len());
    let mut path = vec![(BlockId::ENTRY, successors[BlockId::ENTRY].iter())];
    while let Some((block, rest)) = path.last_mut() {
        match rest.next_back() {
            Some(&next) if !std::mem::replace(&mut is_seen[next], true) => path.push((next, successors[next].iter())),
            Some(_) => {}
            None => {
                order.push(*block);
                path.pop();
            }
        }
    }
    order.reverse();
    order
}
