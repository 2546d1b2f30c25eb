//! The target sets of indirect calls: what the pointers can hold, narrowed by types where they have escaped.

use hashbrown::HashMap;

use super::debug::{Debug, Directory, Types};
use super::flows::Walked;
use super::points_to::Solver;
use super::whole::Whole;
use crate::graph::{FunctionId, TargetSetId};

pub struct IndirectCalls {
    /// The first is empty.
    pub sets: Vec<Vec<FunctionId>>,
    /// By function and call: the set, and whether the call may also leave the program.
    calls: HashMap<(usize, usize), (TargetSetId, bool)>,
}

impl IndirectCalls {
    pub fn find(
        whole: Whole,
        walked: &[Walked],
        solver: Option<&Solver>,
        debug: &Debug,
        directory: &Directory,
    ) -> Self {
        let mut found = Self { sets: vec![Vec::new()], calls: HashMap::new() };
        let Some(solver) = solver else { return found };
        // Whoever calls the reset handler starts a new stack.
        let is_entry = |function: usize| whole.entries.contains(&(function as u32));
        let escaped: Vec<_> =
            (0..walked.len()).filter(|&it| solver.has_escaped[it] && !is_entry(it)).map(|it| it as u32).collect();
        let mut types = Types::new(debug, directory, whole, walked, &solver.is_on_a_stack);
        let (mut by_members, mut by_question) = (HashMap::new(), HashMap::new());
        by_members.insert(Vec::new(), TargetSetId(0));
        let typed = solver.targets().map(|(caller, call, mut targets)| {
            // But an entry point for debuggers and loaders goes on to the reset handler, by way of the vector table.
            if let [first, others @ ..] = whole.entries
                && *first as usize == caller
                && targets.is_escaped
            {
                targets.followed.extend(others.iter().filter(|&&it| solver.has_escaped[it as usize]));
            }
            let is_open = targets.is_escaped && !escaped.is_empty()
                || !targets.virtuals.is_empty()
                || targets.is_blurred && targets.followed.len() > 1;
            let pointer_types = is_open.then(|| types.of_call(caller, call)).flatten();
            (caller, call, targets, pointer_types)
        });
        for (caller, call, targets, pointer_types) in typed.collect::<Vec<_>>() {
            let is_from_outside = solver.is_never_called[caller];
            let question = (targets.followed, targets.virtuals, targets.is_escaped, pointer_types);
            let set =
                *by_question.entry(question).or_insert_with_key(|(followed, virtuals, is_escaped, pointer_types)| {
                    let mut admits = |&function: &u32, is_virtual| {
                        pointer_types
                            .as_ref()
                            .is_none_or(|pointer_types| types.admits(pointer_types, function as usize, is_virtual))
                    };
                    let mut members: Vec<_> =
                        followed.iter().chain(virtuals).filter(|it| admits(it, true)).copied().collect();
                    members.extend(escaped.iter().filter(|function| *is_escaped && admits(function, false)));
                    members.sort_unstable();
                    members.dedup();
                    *by_members.entry(members).or_insert_with_key(|members| {
                        found.sets.push(members.iter().copied().map(FunctionId).collect());
                        TargetSetId(found.sets.len() as u32 - 1)
                    })
                });
            found.calls.insert((caller, call), (set, targets.is_foreign || is_from_outside && set == TargetSetId(0)));
        }
        found
    }

    pub fn of(&self, function: usize, call: usize) -> (TargetSetId, bool) {
        self.calls.get(&(function, call)).copied().unwrap_or((TargetSetId(0), false))
    }
}
