//! The functions that stacks start with, and which writes to a stack pointer they make harmless.

use hashbrown::HashSet;

use super::flows::{Switch, Target, Walked};
use super::origins::Origin;
use super::roles::Role;
use super::vector_table::{self, Vector};
use super::whole::Whole;
use crate::graph::{Cause, CauseKind, ExceptionFrames, FunctionId, Graph, Root, RootKind};
use crate::program::{Cpu, ReferenceKind};

/// In Cortex-M's `CONTROL`.
const USES_PROCESS_STACK: i64 = 2;

fn add_vector(roots: &mut Vec<Root>, Vector { exception, handler }: Vector, is_installed: bool) {
    let (function, kind) = (FunctionId(handler), if exception == 1 { RootKind::Entry } else { RootKind::Handler });
    match roots.iter_mut().find(|root| root.function == function) {
        // A handler that is the reset handler starts the program afresh.
        Some(root) if root.kind == RootKind::Entry => {}
        Some(root) => root.exceptions.extend((!root.exceptions.contains(&exception)).then_some(exception)),
        None => roots.push(Root {
            exceptions: (exception > 1).then_some(exception).into_iter().collect(),
            is_installed,
            ..Root::new(function, kind)
        }),
    }
}

/// For [`Whole::entries`].
pub fn entries(whole: Whole, tables: &[u64], is_entry_a_default: bool) -> Vec<u32> {
    let vectors = tables.iter().flat_map(|&table| vector_table::vectors(whole, table));
    let resets = Vec::from_iter(vectors.filter(|vector| vector.exception == 1).map(|vector| vector.handler));
    let entry = whole.image.entry.filter(|_| !is_entry_a_default || resets.is_empty());
    let entry = entry.and_then(|entry| whole.code.function_at(entry)).map(|index| index as u32);
    let mut seen = HashSet::new();
    entry.into_iter().chain(resets).filter(|&function| seen.insert(function)).collect()
}

/// `tables` are the image's vector tables.
pub fn find(whole: Whole, walked: &[Walked], graph: &Graph, tables: &[u64], installed: &[Vector]) -> Vec<Root> {
    let Whole { image, code, origins, entries } = whole;
    let mut roots = Vec::from_iter(entries.iter().map(|&entry| Root::new(FunctionId(entry), RootKind::Entry)));
    for vector in tables.iter().flat_map(|&table| vector_table::vectors(whole, table)) {
        add_vector(&mut roots, vector, false);
    }

    let count = walked.len();
    let (mut is_passed_on, mut is_in_data) = (vec![false; count], vec![false; count]);
    for (index, reference) in image.references.iter().enumerate() {
        if let (Origin::Function(function), true) = (origins.all[index], whole.is_followed(index)) {
            let by_code =
                reference.kind == ReferenceKind::Instruction || code.function_around(reference.place).is_some();
            (if by_code { &mut is_passed_on } else { &mut is_in_data })[function as usize] = true;
        }
    }
    walked.iter().flat_map(|it| &it.taken).for_each(|&function| is_passed_on[function as usize] = true);
    // A copy of the image's table seems to put each of its handlers into every place.
    let mut is_only_copied = vec![false; count];
    roots.iter().for_each(|root| is_only_copied[root.function.index()] = !is_passed_on[root.function.index()]);
    for &vector in installed.iter().filter(|it| it.exception > 1 && !is_only_copied[it.handler as usize]) {
        add_vector(&mut roots, vector, true);
    }
    graph.target_sets.iter().flatten().for_each(|function| is_in_data[function.index()] = false);
    let mut is_settled = vec![false; count];
    roots.iter().for_each(|root| is_settled[root.function.index()] = true);
    for (caller, call) in
        walked.iter().enumerate().flat_map(|(caller, it)| it.calls.iter().map(move |call| (caller, call)))
    {
        if let Target::Function(callee) = call.target {
            is_settled[callee as usize] |= callee as usize != caller && !walked[callee as usize].returns_from_exception;
        }
    }
    for kind in [RootKind::Handler, RootKind::Task] {
        let is_root = |&index: &usize| match walked[index].returns_from_exception {
            true => kind == RootKind::Handler,
            false => kind == RootKind::Task && (is_passed_on[index] || is_in_data[index]),
        };
        let indexes = (0..count).filter(|&index| !is_settled[index]).filter(is_root);
        roots.extend(indexes.map(|index| Root::new(FunctionId(index as u32), kind)));
    }
    roots
}

/// A task needs a scheduler. So in a program that stays on one stack, a function that is passed on only to the
/// program's own calls through pointers is a callback, and counts in its callers' bounds alone.
pub fn drop_callbacks(graph: &mut Graph, walked: &[Walked], has_escaped: &[bool]) {
    let changes_stack = |cause: &Cause| cause.kind == CauseKind::ChangedStackPointer;
    if graph.functions.iter().flat_map(|function| &function.causes).any(changes_stack)
        || walked.iter().flat_map(|it| &it.switches).any(|(_, switch)| matches!(switch, Switch::Process))
    {
        return;
    }
    let is_called = graph.called_through_pointers();
    graph.roots.retain(|root| {
        root.kind != RootKind::Task || has_escaped[root.function.index()] || !is_called[root.function.index()]
    });
}

pub fn exception_frames(whole: Whole, walked: &[Walked]) -> Option<ExceptionFrames> {
    const BASIC: u64 = 8 * 4;
    const FLOATING_POINT: u64 = 18 * 4;
    /// What the core adds when secure code is interrupted: `r4` to `r11` and two words, and `s16` to `s31`.
    const SECURE: [u64; 2] = [10 * 4, 16 * 4];
    const PADDING: u64 = 4;
    let operations = &whole.code.operations;
    let has_floats = operations
        .iter()
        .any(|it| it.flow != tsugi_machine_code::Flow::Unknown && (it.writes.has_floats || it.reads.has_floats));
    let is_secure = operations.iter().any(|operation| operation.is_of_secure_code);
    let parts = [
        (BASIC + PADDING, true),
        (FLOATING_POINT, has_floats),
        (SECURE[0], is_secure),
        (SECURE[1], is_secure && has_floats),
    ];
    (whole.image.abi.cpu == Cpu::Thumb).then(|| ExceptionFrames {
        hardware: parts.iter().filter(|(_, is_pushed)| *is_pushed).map(|(bytes, _)| bytes).sum(),
        context_switch: walked.iter().map(|it| it.saved_context).max().unwrap_or(0),
    })
}

/// Each function with the addresses at which it leaves the stack that it was called on.
pub fn stack_changes(whole: Whole, walked: &[Walked], roots: &[Root]) -> Vec<(usize, u64)> {
    let of_kind = |kind| roots.iter().filter(move |root| root.kind == kind).map(|root| root.function.index());
    let reached_from =
        |starts: Vec<usize>, follows: fn(bool) -> bool| {
            let (mut is_reached, mut pending) = (vec![false; walked.len()], starts);
            while let Some(function) = pending.pop() {
                if !std::mem::replace(&mut is_reached[function], true) {
                    let calls = walked[function].calls.iter().filter(|call| follows(call.is_tail));
                    pending.extend(calls.filter_map(|call| {
                        if let Target::Function(it) = call.target { Some(it as usize) } else { None }
                    }));
                }
            }
            is_reached
        };
    let is_start_up = reached_from(of_kind(RootKind::Entry).collect(), |is_tail| is_tail);
    let is_under_entry = reached_from(of_kind(RootKind::Entry).collect(), |_| true);
    let is_in_handler = reached_from(of_kind(RootKind::Handler).collect(), |_| true);
    let mut changes = Vec::new();
    for (index, function) in whole.code.functions.iter().enumerate() {
        let is_entry = of_kind(RootKind::Entry).take(2).any(|entry| entry == index);
        let starts_up = is_entry || function.role == Role::StartsUp;
        let is_harmless = |switch| match switch {
            Switch::Current { to_constant } => starts_up || to_constant && is_start_up[index] && !function.may_return,
            // Neither the main program nor a handler runs on the process stack.
            Switch::Process => is_under_entry[index] || is_in_handler[index],
            Switch::Control(value) => {
                let keeps_main_stack =
                    whole.image.abi.cpu == Cpu::Thumb && value.is_some_and(|it| it & USES_PROCESS_STACK == 0);
                starts_up
                    || whole.image.abi.cpu == Cpu::Thumb && is_in_handler[index] && !is_under_entry[index]
                    || keeps_main_stack && is_under_entry[index]
            }
        };
        changes.extend(
            walked[index]
                .switches
                .iter()
                .filter(|(_, switch)| !is_harmless(*switch))
                .map(|&(address, _)| (index, address)),
        );
    }
    changes
}
