//! Blocks that end alike and go on alike share one copy of that end. This may cost a jump, so it is for small code.

use hashbrown::HashMap;

use crate::control::{Call, Condition, Exit, Passed};
use crate::flow::BlockId;
use crate::machine::{Block, Function, Step, Trace};
use crate::register::Reg;

/// An exit, less the probability of a branch.
#[derive(PartialEq, Eq, Hash)]
enum Ending<'a> {
    Jump(BlockId),
    Branch(Condition<Reg>, BlockId, BlockId),
    Return(&'a Passed<Reg>),
    TailCall(&'a Call<Reg>),
    Unreachable,
}

/// In the order of their first members, and without those that are alone.
fn groups<K: Eq + std::hash::Hash>(blocks: &[BlockId], key: impl Fn(BlockId) -> Option<K>) -> Vec<Vec<BlockId>> {
    let (mut indices, mut groups) = (HashMap::new(), Vec::<Vec<_>>::new());
    for (id, key) in blocks.iter().filter_map(|&id| Some((id, key(id)?))) {
        let index = *indices.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(index + 1), Vec::new);
        groups[index].push(id);
    }
    groups.retain(|group| group.len() > 1);
    groups
}

pub fn merge(function: &mut Function) {
    let mut pending = groups(&function.order, |id| {
        let block = &function.blocks[id];
        let ending = match &block.exit {
            &Exit::Jump(target, _) => Ending::Jump(target),
            &Exit::Branch { condition, then, otherwise, .. } => Ending::Branch(condition, then, otherwise),
            Exit::Return(values) => Ending::Return(values),
            Exit::TailCall(call) => Ending::TailCall(call),
            Exit::Unreachable => Ending::Unreachable,
            Exit::Indirect(..) => return None,
        };
        Some((ending, block.exit_trace.frame))
    });
    while let Some(alike) = pending.pop() {
        let last = |id: BlockId| function.blocks[id].steps.last().map(|step| (&step.inst, step.trace.frame));
        for members in groups(&alike, last) {
            split_off_tail(function, &members);
            pending.push(members);
        }
    }
}

/// Where instructions from several places become one, it can no longer be said to come from any.
fn common_trace(left: Trace, right: Trace) -> Trace {
    let results = if left.results == right.results { left.results } else { [Reg::ZERO; 2] };
    Trace { origin: left.origin.filter(|_| left.origin == right.origin), results, ..left }
}

fn split_off_tail(function: &mut Function, members: &[BlockId]) {
    let first = &function.blocks[members[0]];
    let shared_length = |&other: &BlockId| {
        let pairs = first.steps.iter().rev().zip(function.blocks[other].steps.iter().rev());
        pairs.take_while(|(own, other)| own.inst == other.inst && own.trace.frame == other.trace.frame).count()
    };
    let length = members[1..].iter().map(shared_length).min().expect("a group has two members");
    let steps: Vec<Step> = first.steps[first.steps.len() - length..].into();
    let mut tail = Block::new(steps, first.exit.clone(), first.exit_trace, 0.0);
    let id = function.blocks.push(Block::new(Vec::new(), Exit::Unreachable, Trace::default(), 0.0));
    for &member in members {
        let block = &mut function.blocks[member];
        let own = block.steps.split_off(block.steps.len() - length);
        tail.steps.iter_mut().zip(&own).for_each(|(step, own)| step.trace = common_trace(step.trace, own.trace));
        tail.exit_trace = common_trace(tail.exit_trace, block.exit_trace);
        tail.frequency += block.frequency;
        (block.exit, block.exit_trace) =
            (Exit::Jump(id, Vec::new()), Trace { results: [Reg::ZERO; 2], ..own[0].trace });
    }
    function.blocks[id] = tail;
    function.order.push(id);
}
