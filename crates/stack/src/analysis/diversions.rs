//! A Cortex-M handler can put another function's address into a frame on the stack that it has interrupted. Its return
//! then starts that function on top of the task. ChibiOS switches tasks in this way.
//!
//! Only a handler's own constants count. An address that it is handed is a task's saved state, which goes on where it was.

use hashbrown::{HashMap, HashSet};

use super::flows::{EXCEPTION_FRAME, Flow, Root, Term, Walked};
use super::origins::Origin;
use crate::graph::FunctionId;

/// What holds a value within one function. Without optimisation, values pass through its frame.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Root(Root),
    Slot(i64),
}

struct Move {
    from: Holder,
    to: Holder,
}

/// For [`crate::Graph::diversions`].
pub fn find(walked: &[Walked]) -> Vec<FunctionId> {
    let mut found = Vec::from_iter(walked.iter().filter(|it| reads_a_stack_pointer(it)).flat_map(stored_functions));
    found.sort_unstable();
    found.dedup();
    found
}

fn reads_a_stack_pointer(function: &Walked) -> bool {
    function.flows.iter().any(|flow| match flow {
        Flow::Copy { from, .. } => from.root == EXCEPTION_FRAME,
        Flow::Store { address, value, .. } => [address.root, value.root].contains(&EXCEPTION_FRAME),
        _ => false,
    })
}

fn stored_functions(function: &Walked) -> impl Iterator<Item = FunctionId> + use<> {
    let moves = || function.flows.iter().filter_map(move_of);
    let frames = closure(vec![Holder::Root(EXCEPTION_FRAME)], moves().map(|it| (it.from, it.to)));
    let stored = function.flows.iter().filter_map(|flow| match flow {
        Flow::Store { address, value, .. } if frames.contains(&Holder::Root(address.root)) => {
            Some(Holder::Root(value.root))
        }
        _ => None,
    });
    closure(stored.collect(), moves().map(|it| (it.to, it.from))).into_iter().filter_map(|source| match source {
        Holder::Root(Root::Origin(Origin::Function(function))) => Some(FunctionId(function)),
        _ => None,
    })
}

fn move_of(flow: &Flow) -> Option<Move> {
    let slot = |address: Term| (address.root == Root::Frame).then_some(Holder::Slot(address.offset));
    Some(match *flow {
        Flow::Copy { to, from } => Move { from: Holder::Root(from.root), to: Holder::Root(Root::Variable(to)) },
        Flow::Load { to, address, .. } => Move { from: slot(address)?, to: Holder::Root(Root::Variable(to)) },
        Flow::Store { address, value, .. } => Move { from: Holder::Root(value.root), to: slot(address)? },
        _ => return None,
    })
}

fn closure(mut pending: Vec<Holder>, edges: impl Iterator<Item = (Holder, Holder)>) -> HashSet<Holder> {
    let (mut next, mut found) = (HashMap::<_, Vec<_>>::new(), HashSet::new());
    edges.for_each(|(start, end)| next.entry(start).or_default().push(end));
    while let Some(holder) = pending.pop() {
        found.insert(holder);
        pending.extend(next.remove(&holder).into_iter().flatten());
    }
    found
}
