//! A file of stack hints, applied to a small graph.

#![no_main]

use tsugi_stack::{Call, Callee, Function, FunctionId, Graph, Hints, Root, RootKind, Solution, TargetSetId};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let call = Call { address: 0, depth: 8, callee: Callee::Indirect(TargetSetId(0)), is_tail: false, source: None };
    let function = |name: &str| Function { name: name.into(), frame: 8, calls: vec![call], ..Function::default() };
    let mut graph = Graph {
        functions: ["a", "b", "c"].map(function).into(),
        target_sets: vec![vec![FunctionId(0), FunctionId(1)]],
        roots: vec![Root::new(FunctionId(2), RootKind::Handler)],
        ..Graph::default()
    };
    for error in Hints::parse(text).and_then(|hints| hints.apply(&mut graph)).err().unwrap_or_default() {
        assert!(text.get(error.span).is_some());
    }
    assert!(graph.is_consistent() && Solution::of(&graph).bound(FunctionId(2)).bytes >= 8);
});
