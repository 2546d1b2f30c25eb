//! Guesses how often each block runs, which guides the placing of constants and computations, and block order.

use tsugi_base::IdVec;

use crate::control::{Exit, Test};
use crate::flow::{BlockId, Flow};
use crate::words::{Function, ZERO};

const LOOP_TRIPS: f32 = 16.0;
const COLD: f32 = 0.001;

/// Also gives every branch a probability.
pub fn estimate(function: &mut Function, flow: &Flow) -> IdVec<BlockId, f32> {
    for &id in flow.order.iter().rev() {
        let successors = &flow.successors[id];
        let leads_only_to_cold = !successors.is_empty() && successors.iter().all(|&next| function.blocks[next].is_cold);
        let block = &mut function.blocks[id];
        block.is_cold |= leads_only_to_cold || matches!(block.exit, Exit::Unreachable);
    }
    let mut frequency = IdVec::filled(0.0f32, function.blocks.len());
    let mut is_done = IdVec::filled(false, function.blocks.len());
    frequency[BlockId::ENTRY] = 1.0;
    for &id in &flow.order {
        is_done[id] = true;
        if flow.loop_of[id] == Some(id) {
            frequency[id] *= LOOP_TRIPS;
        }
        frequency[id] = frequency[id].clamp(1e-12, 1e12);
        let leaves_loop =
            |next: BlockId| flow.loop_of[id].is_some_and(|header| flow.loops_around(next).all(|other| other != header));
        let share = match function.blocks[id].exit {
            Exit::Branch { condition, then, otherwise, probability } => Some(probability.unwrap_or_else(|| {
                let [then_is_cold, otherwise_is_cold] = [then, otherwise].map(|next| function.blocks[next].is_cold);
                match condition.test {
                    _ if then_is_cold != otherwise_is_cold => {
                        if then_is_cold {
                            COLD
                        } else {
                            1.0 - COLD
                        }
                    }
                    _ if leaves_loop(then) => 1.0 / LOOP_TRIPS,
                    _ if leaves_loop(otherwise) => 1.0 - 1.0 / LOOP_TRIPS,
                    Test::Eq => 0.375,
                    Test::Ne => 0.625,
                    Test::Lt if condition.right == ZERO => 0.375,
                    Test::Ge if condition.right == ZERO => 0.625,
                    _ => 0.5,
                }
            })),
            _ => None,
        };
        if let Exit::Branch { probability, .. } = &mut function.blocks[id].exit {
            *probability = share;
        }
        for (index, &next) in flow.successors[id].iter().enumerate().filter(|(_, next)| !is_done[**next]) {
            let share = share
                .map_or(1.0 / flow.successors[id].len() as f32, |share| if index == 0 { share } else { 1.0 - share });
            frequency[next] += frequency[id] * share;
        }
    }
    frequency
}
