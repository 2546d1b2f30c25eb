//! The functions that stacks start with, and which writes to a stack pointer they make harmless.

use super::flows::{Switch, Target, Walked};
use super::image::end_of;
use super::origins::Origin;
use super::roles::Role;
use super::whole::Whole;
use crate::graph::{ExceptionFrames, FunctionId, Graph, Root, RootKind};
use crate::program::{Cpu, ReferenceKind};

const MOST_EXCEPTIONS: u32 = 16 + 496;
/// In Cortex-M's `CONTROL`.
const USES_PROCESS_STACK: i64 = 2;

fn function_in(whole: Whole, place: u64) -> Option<u32> {
    let reference = whole.image.references[whole.image.reference_at(place)?];
    let function = whole.code.function_at(reference.target & !1).filter(|_| reference.kind == ReferenceKind::Pointer);
    function.map(|index| index as u32)
}

/// A vector table has the first stack pointer, the reset handler, and then more handlers.
fn vector_tables(whole: Whole) -> Vec<u64> {
    let image = whole.image;
    let entry = image.entry.and_then(|entry| whole.code.function_at(entry)).map(|index| index as u32);
    let is_table = |&start: &u64| {
        let stack = image.read(start, 4, false).filter(|top| top % 4 == 0 && *top != 0);
        let is_named =
            image.section_at(start).is_some_and(|it| it.address == start) || !image.symbols_at(start).is_empty();
        stack.is_some()
            && is_named
            && start % 32 == 0
            && function_in(whole, start).is_none()
            && whole.code.function_around(start).is_none()
    };
    let to_entry = image
        .references
        .iter()
        .filter(|it| image.entry == Some(it.target & !1) && function_in(whole, it.place) == entry);
    let mut tables: Vec<_> = to_entry.filter_map(|reference| reference.place.checked_sub(4)).filter(is_table).collect();
    if tables.is_empty() {
        let starts = image.sections.iter().map(|section| section.address).filter(is_table);
        tables.extend(starts.filter(|&start| function_in(whole, start + 4).is_some()).take(1));
    }
    tables
}

/// Each exception's number, with its handler.
fn vectors(whole: Whole, table: u64) -> impl Iterator<Item = (u32, u32)> {
    let image = whole.image;
    let end = image.section_at(table).map_or(table, end_of);
    let places = (1..MOST_EXCEPTIONS).map(move |number| (number, table + 4 * u64::from(number)));
    let is_in_table = move |&(number, place): &(u32, u64)| {
        let is_entry = function_in(whole, place).is_some() || number < 16 || image.read(place, 4, false) == Some(0);
        let is_other_data =
            image.targets.binary_search(&place).is_ok() && !image.symbols_at(place).iter().all(|it| it.size == 0);
        place < end && is_entry && !is_other_data && whole.code.operation_at(place).is_none()
    };
    places.take_while(is_in_table).filter_map(move |(number, place)| Some((number, function_in(whole, place)?)))
}

pub fn find(whole: Whole, walked: &[Walked], graph: &Graph) -> Vec<Root> {
    let Whole { image, code, origins } = whole;
    let entry = image.entry.and_then(|entry| code.function_at(entry));
    let mut roots: Vec<_> =
        entry.map(|index| Root::new(FunctionId(index as u32), RootKind::Entry)).into_iter().collect();
    let tables = if image.abi.cpu == Cpu::Thumb { vector_tables(whole) } else { Vec::new() };
    for (number, handler) in tables.into_iter().flat_map(|table| vectors(whole, table)) {
        let (function, kind) = (FunctionId(handler), if number == 1 { RootKind::Entry } else { RootKind::Handler });
        match roots.iter_mut().find(|root| root.function == function) {
            // A handler that is the reset handler starts the program afresh.
            Some(root) if root.kind == RootKind::Entry => {}
            Some(root) => root.exceptions.extend((!root.exceptions.contains(&number)).then_some(number)),
            None => roots.push(Root {
                exceptions: (number > 1).then_some(number).into_iter().collect(),
                ..Root::new(function, kind)
            }),
        }
    }
    roots.sort_by_key(|root| root.kind != RootKind::Entry);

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
