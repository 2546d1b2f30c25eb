//! Moves a computation down to the block that needs it, when that block runs less often.

use tsugi_base::IdVec;

use super::cover::{self, Covers};
use crate::control::Exit;
use crate::flow::{BlockId, Flow};
use crate::words::{Function, Node, NodeId, Statement, Word};

/// How many dominators of the uses are considered.
const MAX_CLIMB: usize = 32;

pub fn computations(function: &mut Function, covers: &Covers, flow: &Flow, frequency: &IdVec<BlockId, f32>) {
    // The lowest block that dominates every use.
    let mut needed_in: IdVec<NodeId, Option<BlockId>> = IdVec::filled(None, function.nodes.len());
    let note = |needed_in: &mut IdVec<NodeId, Option<BlockId>>, word: Word, block: BlockId| {
        if let Word::Node(node) = word
            && let Node::Pure(..) = function.nodes[node]
        {
            let mut above = needed_in[node].unwrap_or(block);
            while !flow.dominates(above, block) {
                above = flow.immediate_dominator[above];
            }
            needed_in[node] = Some(above);
        }
    };
    let mut moves = Vec::new();
    for &id in flow.order.iter().rev() {
        let block = &function.blocks[id];
        block.exit.operands().into_iter().for_each(|word| note(&mut needed_in, word, id));
        if let Exit::Jump(target, arguments) = &block.exit {
            let passed = arguments
                .iter()
                .zip(&function.blocks[*target].parameters)
                .filter(|(_, parameter)| covers[**parameter].is_some());
            passed.for_each(|(&word, _)| note(&mut needed_in, word, id));
        }
        for statement in block.statements.iter().rev() {
            let (operands, mut place) = (cover::operands(function, covers, statement), id);
            // With two operands to keep alive instead of one result, sinking would cost a register.
            let registers =
                operands.iter().filter(|&&word| !matches!(function.node(word), None | Some(Node::Address(_)))).count();
            if let (&Statement::Compute(node), ..=1) = (statement, registers) {
                let is_better = |&candidate: &BlockId| {
                    let stays_in_loops =
                        flow.loop_of[candidate].is_none_or(|header| flow.loops_around(id).any(|other| other == header));
                    // Filling an empty edge adds a jump.
                    let is_edge = function.blocks[candidate].statements.is_empty()
                        && matches!(function.blocks[candidate].exit, Exit::Jump(..));
                    stays_in_loops && frequency[candidate] < frequency[id] * if is_edge { 0.25 } else { 0.9 }
                };
                let path = std::iter::successors(needed_in[node], |&block| Some(flow.immediate_dominator[block]));
                if let Some(better) = path.take_while(|&block| block != id).take(MAX_CLIMB).find(is_better) {
                    place = better;
                    moves.push((node, better));
                }
            }
            operands.into_iter().for_each(|word| note(&mut needed_in, word, place));
        }
    }
    let mut is_moved = IdVec::filled(false, function.nodes.len());
    let mut arrivals = IdVec::from_iter(function.blocks.iter().map(|_| Vec::new()));
    for (node, block) in moves.into_iter().rev() {
        is_moved[node] = true;
        arrivals[block].push(Statement::Compute(node));
    }
    for &id in &flow.order {
        let statements = &mut function.blocks[id].statements;
        statements.retain(|statement| !matches!(*statement, Statement::Compute(node) if is_moved[node]));
        statements.splice(..0, std::mem::take(&mut arrivals[id]));
    }
}
