//! Clears up after the allocator, on the machine's own registers, and puts the blocks in their final order.

mod liveness;
mod moves;
mod order;
mod rename;

use hashbrown::HashMap;
use tsugi_base::IdVec;

use self::liveness::{Effect, Liveness};
pub use self::order::order_blocks;
use crate::control::Exit;
use crate::flow::BlockId;
use crate::machine::{Block, Constant, Function, Inst};
use crate::register::RegSet;
use crate::words::is_small;

/// An edge that is taken less often than this keeps its move to itself.
const MIN_SHARE_TO_SPECULATE: f32 = 0.2;

/// `usable` are the registers that the allocator was given.
pub fn function(function: &mut Function, usable: RegSet) {
    let edges_into = count_edges(function);
    moves::forward_copies(function, &edges_into);
    let mut liveness = Liveness::new(function);
    moves::coalesce(function, &liveness);
    rename::pack_saved_registers(function, &mut liveness, usable);
    moves::coalesce(function, &liveness);
    empty_edge_blocks(function, &edges_into, &mut liveness);
    share_blocks(function);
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
            let (Exit::Jump(target, _), &[Inst::Move { to, .. } | Inst::Constant(to, _)]) =
                (&block.exit, &block.insts[..])
            else {
                continue;
            };
            let is_one_instruction = match block.insts[0] {
                Inst::Constant(_, constant) => matches!(constant, Constant::Number(value) if is_small(value)),
                _ => true,
            };
            if is_one_instruction
                && edges_into[edge] == 1
                && block.frequency >= frequency * MIN_SHARE_TO_SPECULATE
                && (tested | liveness.0[other]) & to.bit() == 0
            {
                liveness.0[edge] = liveness.0[*target];
                let inst = block.insts.pop();
                function.blocks[id].insts.extend(inst);
            }
        }
    }
}

/// Skips the blocks that are empty, as most on edges are, and keeps one of each set that do the same and go on alike.
fn share_blocks(function: &mut Function) {
    let mut destination: IdVec<BlockId, BlockId> = function.blocks.ids().collect();
    let mut seen = HashMap::new();
    for &id in function.order[1..].iter().rev() {
        if let Block { exit: Exit::Jump(target, _), insts, .. } = &function.blocks[id] {
            let target = destination[*target];
            destination[id] = if insts.is_empty() { target } else { *seen.entry((insts, target)).or_insert(id) };
        }
    }
    drop(seen);
    for &id in &function.order {
        if destination[id] != id && !function.blocks[id].insts.is_empty() {
            function.blocks[destination[id]].frequency += function.blocks[id].frequency;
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
