//! Recursions inside newlib and picolibc whose depth is known from their sources.
//!
//! A limit is set only where the whole cycle is made of the functions named here. A cycle that passes through the
//! user's code, as when a comparison sorts or `_write` prints, stays unbounded.

use crate::graph::{Callee, Function, FunctionId, Graph, RecursionLimit};
use crate::solver::cycles_of;

/// Each of these is under way only once, as the comment above it explains.
const ONCE: [&str; 4] = [
    // It prints to a buffered copy of an unbuffered stream.
    "__sbprintf",
    "__sbwprintf",
    // It marks the streams as set up before it asks for any.
    "__sinit",
    "global_stdio_init",
];

/// What their cycles also pass through.
const BETWEEN: [&str; 6] = ["_vfprintf_r", "_vfiprintf_r", "_vfwprintf_r", "_vfiwprintf_r", "__sfp", "std"];

/// `qsort` always takes the smaller part first, and puts off eight larger ones in an array before it calls itself.
/// So each call has at most a 512th of its caller's elements, and a fifth would take 2^37 of them.
const QSORT_DEPTH: u64 = 4;
const QSORT_ARRAY_BYTES: u64 = 8 * 2 * 4;

/// Without what a compiler adds to the name of a copy, as in `__sinit.part.0`.
fn is_among(function: &Function, names: &[&str]) -> bool {
    function.names().any(|name| name.split('.').next().is_some_and(|name| names.contains(&name)))
}

fn is_qsort(graph: &Graph, function: &Function) -> bool {
    let is_from_library = function.source.is_none_or(|line| graph.files[line.file as usize].contains("libc/search/"));
    let compares = function.calls.iter().filter(|call| matches!(call.callee, Callee::Indirect(_))).count() >= 4;
    is_among(function, &["qsort", "qsort_r", "__bsd_qsort_r"]) && function.frame > QSORT_ARRAY_BYTES && compares && is_from_library
}

pub fn limit_known_recursions(graph: &mut Graph) {
    graph.recursion_limits.retain(|limit| !limit.is_built_in);
    let hinted: Vec<FunctionId> = graph.recursion_limits.iter().flat_map(|limit| limit.functions.clone()).collect();
    let mut limits = Vec::new();
    for cycle in cycles_of(graph) {
        let limit = |&function: &FunctionId, depth| RecursionLimit { functions: vec![function], depth, is_built_in: true };
        if let [only] = &cycle[..]
            && is_qsort(graph, graph.function(*only))
        {
            limits.push(limit(only, QSORT_DEPTH));
        } else if cycle.iter().all(|&id| is_among(graph.function(id), &ONCE) || is_among(graph.function(id), &BETWEEN)) {
            limits.extend(cycle.iter().filter(|&&id| is_among(graph.function(id), &ONCE)).map(|id| limit(id, 1)));
        }
    }
    limits.retain(|limit| !hinted.contains(&limit.functions[0]));
    graph.recursion_limits.extend(limits);
}
