//! What is known of newlib and picolibc from their sources: who calls their own callbacks, and how deep their
//! recursions go.
//!
//! A limit is set only where the whole cycle is made of the functions named here. A cycle that passes through the
//! user's code, as when a comparison sorts or `_write` prints, stays unbounded.

use hashbrown::HashMap;

use crate::graph::{Callee, Function, FunctionId, Graph, RecursionLimit, TargetSetId};
use crate::solver::cycles_of;

/// Functions that newlib passes to itself, with all that call them through a pointer.
struct Callbacks {
    callees: &'static [&'static str],
    callers: &'static [&'static str],
    /// The callers are handed nothing else.
    are_all: bool,
}

const CALLBACKS: [Callbacks; 3] = [
    Callbacks {
        callees: &["_fflush_r", "__sflushw_r", "_fclose_r", "__fp_lock", "__fp_unlock"],
        callers: &["_fwalk", "_fwalk_reent", "_fwalk_sglue"],
        are_all: false,
    },
    Callbacks {
        callees: &["__sfputs_r", "__ssputs_r"],
        callers: &["_printf_common", "_printf_i", "_printf_float"],
        are_all: true,
    },
    Callbacks {
        callees: &["_cleanup_r", "cleanup_stdio", "stdio_exit_handler", "__libc_fini_array"],
        callers: &["exit", "__call_exitprocs", "_reclaim_reent"],
        are_all: false,
    },
];

/// Each of these is under way only once, as the comment above it explains.
const ONCE: &[&str] = &[
    // They print to a buffered copy of an unbuffered stream.
    "__sbprintf",
    "__sbwprintf",
    // They mark the streams as set up before they ask for any.
    "__sinit",
    "global_stdio_init",
    // It opens the file for reading, and only opening one for creation asks whether it is there.
    "_stat",
    // Its message has no floating-point number, and only converting one asserts.
    "__assert_func",
];

/// What their cycles also pass through.
const BETWEEN: &[&str] = &[
    "_vfprintf_r",
    "_vfiprintf_r",
    "_vfwprintf_r",
    "_vfiwprintf_r",
    "fiprintf",
    "_printf_float",
    "__cvt",
    "_dtoa_r",
    "_Bfree",
    "_Balloc",
    "__d2b",
    "__i2b",
    "__lshift",
    "__mdiff",
    "__multadd",
    "__multiply",
    "__pow5mult",
    "__sfp",
    "std",
    "_swiopen",
];

/// `qsort` always takes the smaller part first, and puts off eight larger ones in an array before it calls itself.
/// So each call has at most a 512th of its caller's elements, and a fifth would take 2^37 of them.
const QSORT_DEPTH: u64 = 4;
const QSORT_ARRAY_BYTES: u64 = 8 * 2 * 4;

/// `%c` stands for a format of the locale, which can have `%x` or `%r`, which stand for plain ones.
const STRFTIME_DEPTH: u64 = 3;

/// Without what a compiler adds to the name of a copy, as in `__sinit.part.0`.
fn is_among(function: &Function, names: &[&str]) -> bool {
    function.names().any(|name| name.split('.').next().is_some_and(|name| names.contains(&name)))
}

fn is_qsort(graph: &Graph, function: &Function) -> bool {
    let is_from_library = function.source.is_none_or(|line| graph.files[line.file as usize].contains("libc/search/"));
    let compares = function.calls.iter().filter(|call| matches!(call.callee, Callee::Indirect(_))).count() >= 4;
    is_among(function, &["qsort", "qsort_r", "__bsd_qsort_r"])
        && function.frame > QSORT_ARRAY_BYTES
        && compares
        && is_from_library
}

/// newlib keeps these beside its streams' functions, in one structure that it indexes, so the analysis mixes them up.
pub fn narrow_known_calls(graph: &mut Graph) {
    let among = |function: &Function, names: fn(&Callbacks) -> &'static [&'static str]| {
        CALLBACKS.iter().position(|callbacks| is_among(function, names(callbacks)))
    };
    let as_callee: Vec<_> = graph.functions.iter().map(|function| among(function, |it| it.callees)).collect();
    // picolibc has some of the same names.
    if graph.functions_named("_fflush_r").next().is_none() {
        return;
    }
    let mut narrowed = HashMap::new();
    for function in &mut graph.functions {
        let as_caller = among(function, |it| it.callers);
        let is_open = as_caller.is_none_or(|group| !CALLBACKS[group].are_all);
        for call in &mut function.calls {
            let Callee::Indirect(set) = &mut call.callee else { continue };
            *set = *narrowed.entry((*set, as_caller)).or_insert_with(|| {
                let mut targets = graph.target_sets[set.index()].clone();
                targets.retain(|id| as_callee[id.index()].map_or(is_open, |group| Some(group) == as_caller));
                if targets.len() == graph.target_sets[set.index()].len() {
                    return *set;
                }
                graph.target_sets.push(targets);
                TargetSetId(graph.target_sets.len() as u32 - 1)
            });
        }
    }
}

pub fn limit_known_recursions(graph: &mut Graph) {
    graph.recursion_limits.retain(|limit| !limit.is_built_in);
    let hinted: Vec<FunctionId> = graph.recursion_limits.iter().flat_map(|limit| limit.functions.clone()).collect();
    let mut limits = Vec::new();
    for cycle in cycles_of(graph) {
        let limit =
            |&function: &FunctionId, depth| RecursionLimit { functions: vec![function], depth, is_built_in: true };
        if let [only] = &cycle[..]
            && is_qsort(graph, graph.function(*only))
        {
            limits.push(limit(only, QSORT_DEPTH));
        } else if let [only] = &cycle[..]
            && is_among(graph.function(*only), &["__strftime"])
        {
            limits.push(limit(only, STRFTIME_DEPTH));
        } else if cycle.iter().all(|&id| is_among(graph.function(id), ONCE) || is_among(graph.function(id), BETWEEN)) {
            limits.extend(cycle.iter().filter(|&&id| is_among(graph.function(id), ONCE)).map(|id| limit(id, 1)));
        }
    }
    limits.retain(|limit| !hinted.contains(&limit.functions[0]));
    graph.recursion_limits.extend(limits);
}
