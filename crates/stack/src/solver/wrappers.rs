//! Many kernels start every task in one function of their own, which calls the user's through a pointer. ThreadX has
//! `_tx_thread_shell_entry`. Its frame lies under the task's for as long as that runs.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::Step;
use crate::graph::{Callee, FunctionId, Graph, RootKind, TargetSetId};

/// For each function that a task's own code can call through a pointer: the deepest such call.
pub fn of(graph: &Graph) -> HashMap<FunctionId, Step> {
    let mut by_set = BTreeMap::<TargetSetId, Vec<Step>>::new();
    for task in graph.roots.iter().filter(|root| root.kind == RootKind::Task).map(|root| root.function) {
        for (index, call) in graph.function(task).calls.iter().enumerate().filter(|(_, call)| call.depth != 0) {
            if let Callee::Indirect(set) = call.callee {
                by_set.entry(set).or_default().push(Step {
                    function: task,
                    bytes: call.depth,
                    times: 1,
                    call: Some(index),
                });
            }
        }
    }
    let mut wrappers = HashMap::<FunctionId, Step>::new();
    for (set, calls) in by_set {
        // No function is its own wrapper, so the deepest call of a second one is needed too.
        let deepest_but = |function| calls.iter().filter(|it| Some(it.function) != function).max_by_key(|it| it.bytes);
        let first = deepest_but(None);
        let second = deepest_but(first.map(|it| it.function));
        for &target in &graph.target_sets[set.index()] {
            let Some(&call) = first.filter(|it| it.function != target).or(second) else { continue };
            let known = wrappers.entry(target).or_insert(call);
            *known = std::cmp::max_by_key(call, *known, |it| it.bytes);
        }
    }
    wrappers
}
