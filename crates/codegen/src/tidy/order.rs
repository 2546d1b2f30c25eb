//! Orders blocks so that the busiest edges need no jump, by joining them into chains as Pettis and Hansen do.

use tsugi_base::IdVec;

use crate::control::Exit;
use crate::flow::BlockId;
use crate::machine::Function;

/// A branch needs no jump if either of its targets follows it, so its edges count for less than a jump's.
const BRANCH_DISCOUNT: f32 = 0.3;

pub fn order_blocks(function: &mut Function) {
    let mut edges = Vec::new();
    for &id in &function.order {
        let frequency = function.blocks[id].frequency;
        match function.blocks[id].exit {
            Exit::Jump(target, _) => edges.push((frequency, id, target)),
            Exit::Branch { then, otherwise, probability, .. } => {
                let (weight, share) = (frequency * BRANCH_DISCOUNT, probability.unwrap_or(0.5));
                edges.extend([(weight * share, id, then), (weight * (1.0 - share), id, otherwise)]);
            }
            _ => {}
        }
    }
    edges.sort_by(|left, right| right.0.total_cmp(&left.0));

    let mut next = IdVec::filled(None, function.blocks.len());
    let mut is_head = IdVec::filled(true, function.blocks.len());
    // For the block at either end of a chain, the one at the other end.
    let mut other_end: IdVec<BlockId, BlockId> = function.blocks.ids().collect();
    for (_, from, to) in edges {
        if next[from].is_none() && is_head[to] && other_end[from] != to && to != BlockId::ENTRY {
            let (head, tail) = (other_end[from], other_end[to]);
            (next[from], is_head[to], other_end[head], other_end[tail]) = (Some(to), false, tail, head);
        }
    }
    let heads = function.order.iter().copied().filter(|&id| is_head[id]);
    function.order = heads.flat_map(|head| std::iter::successors(Some(head), |&id| next[id])).collect();
}
