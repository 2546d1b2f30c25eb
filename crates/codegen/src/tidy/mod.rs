//! Clears up after the allocator, on the machine's own registers, and puts the blocks in their final order.

mod liveness;
mod moves;
mod order;
mod tails;

use tsugi_base::IdVec;

pub use self::liveness::{Effect, Liveness};
use crate::control::Exit;
use crate::flow::BlockId;
use crate::machine::{Block, Constant, Function, Inst, Step};
use crate::words::is_small;

/// An edge that is taken less often than this keeps its move to itself.
const MIN_SHARE_TO_SPECULATE: f32 = 0.2;

pub fn function(function: &mut Function) {
    let edges_into = count_edges(function);
    moves::drop_repeats(function, &edges_into);
    let mut liveness = Liveness::new(function);
    moves::drop_dead(function, &liveness);
    empty_edge_blocks(function, &edges_into, &mut liveness);
    skip_empty_blocks(function);
}

/// For code whose frame is laid out.
pub fn arrange(function: &mut Function) {
    if function.facts.prefers_small_code && !function.facts.forbids_merging {
        tails::merge(function);
        skip_empty_blocks(function);
    }
    return_directly(function);
    order::order_blocks(function);
}

/// A jump to a bare return is no shorter than the return.
fn return_directly(function: &mut Function) {
    for &id in &function.order {
        if let Exit::Jump(target, _) = function.blocks[id].exit
            && let Block { exit: exit @ Exit::Return(_), steps, exit_trace, .. } = &function.blocks[target]
            && steps.is_empty()
        {
            (function.blocks[id].exit, function.blocks[id].exit_trace) = (exit.clone(), *exit_trace);
        }
    }
    drop_unreachable(function);
}

fn count_edges(function: &Function) -> IdVec<BlockId, u32> {
    let mut edges_into = IdVec::filled(0, function.blocks.len());
    function.order.iter().flat_map(|&id| function.blocks[id].exit.successors()).for_each(|next| edges_into[next] += 1);
    edges_into
}

/// A lone move on an edge costs a jump as well, so it goes before the branch when the other edge does not mind.
fn empty_edge_blocks(function: &mut Function, edges_into: &IdVec<BlockId, u32>, liveness: &mut Liveness) {
    for &id in &function.order {
        let Exit::Branch { then, otherwise, .. } = function.blocks[id].exit else { continue };
        let (tested, frequency) = (Effect::of_exit(&mut function.blocks[id].exit).reads, function.blocks[id].frequency);
        for (edge, other) in [(then, otherwise), (otherwise, then)] {
            let block = &mut function.blocks[edge];
            let (Exit::Jump(target, _), &[Step { inst: Inst::Move { to, .. } | Inst::Constant(to, _), .. }]) =
                (&block.exit, &block.steps[..])
            else {
                continue;
            };
            let is_one_instruction = match block.steps[0].inst {
                Inst::Constant(_, constant) => matches!(constant, Constant::Number(value) if is_small(value)),
                _ => true,
            };
            if is_one_instruction
                && edges_into[edge] == 1
                && block.frequency >= frequency * MIN_SHARE_TO_SPECULATE
                && (tested | liveness.0[other]) & to.bit() == 0
            {
                liveness.0[edge] = liveness.0[*target];
                let step = block.steps.pop();
                function.blocks[id].steps.extend(step);
            }
        }
    }
}

/// Most blocks on edges are empty.
fn skip_empty_blocks(function: &mut Function) {
    let mut destination: IdVec<BlockId, BlockId> = function.blocks.ids().collect();
    for &id in function.order[1..].iter().rev() {
        if let Block { exit: Exit::Jump(target, _), steps, .. } = &function.blocks[id]
            && steps.is_empty()
        {
            destination[id] = destination[*target];
        }
    }
    let facts = &mut function.facts;
    let named = facts.tables.iter_mut().flatten().chain(facts.labels.iter_mut().map(|label| &mut label.1));
    for target in named.chain(function.blocks.iter_mut().flat_map(|block| block.exit.successors_mut())) {
        *target = destination[*target];
    }
    drop_unreachable(function);
}

fn drop_unreachable(function: &mut Function) {
    let mut is_reached = IdVec::filled(false, function.blocks.len());
    let mut pending = vec![BlockId::ENTRY];
    while let Some(id) = pending.pop() {
        if !std::mem::replace(&mut is_reached[id], true) {
            pending.extend(function.blocks[id].exit.successors());
        }
    }
    function.order.retain(|&id| is_reached[id]);
}
