//! A report is input like any other: whatever its graph holds, every reader ends soon, with an answer or a message.

use tsugi_stack::{
    Call, Callee, Cause, CauseKind, DataId, Datum, ExceptionFrames, Function, FunctionId, Graph, RecursionLimit, Root,
    RootKind, SourceLine, TargetSetId,
};

use super::{changes, json, list, reaches, text};
use crate::record::{Address, Region};
use crate::stack::{Analysis, StackRecord};

/// One index in `1 / stray` is out of range, and numbers are often absurd.
fn random_graph(random: &mut fastrand::Rng, stray: u32) -> Graph {
    const COUNT: u32 = 6;
    let index = |random: &mut fastrand::Rng| if random.u32(..stray) == 0 { COUNT } else { random.u32(..COUNT) };
    let number = |random: &mut fastrand::Rng| [0, 0, 8, 16, 1 << 40, u64::MAX / 2, u64::MAX][random.usize(..7)];
    let functions = |random: &mut fastrand::Rng| (0..random.u32(..3)).map(|_| FunctionId(index(random))).collect();
    let mut graph = Graph::default();
    for position in 0..COUNT {
        let source = Some(SourceLine { file: index(random), line: random.u32(..) });
        let calls = Vec::from_iter((0..random.u32(..3)).map(|_| {
            let target = index(random);
            let callee =
                if random.bool() { Callee::Direct(FunctionId(target)) } else { Callee::Indirect(TargetSetId(target)) };
            Call { address: number(random), depth: number(random), callee, is_tail: random.bool(), source }
        }));
        let causes = Vec::from_iter((random.u32(..9) == 0).then_some(Cause {
            kind: CauseKind::UnknownTarget,
            address: 0,
            source,
        }));
        let (name, data) = (format!("f{}", random.u32(..COUNT).min(position)), vec![DataId(index(random))]);
        let [address, size, frame] = [(); 3].map(|()| number(random));
        graph.data.push(Datum { name: name.clone(), address: size, size: address, data: data.clone() });
        graph.functions.push(Function {
            name,
            address,
            size,
            frame,
            source,
            calls,
            data,
            causes,
            ..Function::default()
        });
        graph.target_sets.push(functions(random));
        graph.files.push("\u{1b}[2J\n.c".into());
        let kind = [RootKind::Entry, RootKind::Handler, RootKind::Task][random.usize(..3)];
        let (exceptions, priority) = (vec![random.u32(..20)], random.bool().then(|| number(random)));
        graph.roots.push(Root {
            function: FunctionId(index(random)),
            kind,
            exceptions,
            is_installed: random.bool(),
            priority,
            limit: priority,
        });
        if random.bool() {
            let (functions, depth) = (functions(random), number(random));
            graph.recursion_limits.push(RecursionLimit { functions, depth, is_built_in: random.bool() });
        }
    }
    graph.diversions = if random.bool() { functions(random) } else { Vec::new() };
    graph.exception_frames =
        random.bool().then(|| ExceptionFrames { hardware: number(random), context_switch: number(random) });
    graph
}

fn through_a_report(graph: Graph) -> changes::Analysed {
    let record = StackRecord::Analysed(Box::new(Analysis { graph, hints: None }));
    match StackRecord::from_json(serde_json::json!({ "stack": record }).to_string().as_bytes())? {
        Some(StackRecord::Analysed(analysis)) => Ok(*analysis),
        _ => unreachable!("that is what was written"),
    }
}

#[test]
fn any_graph_is_refused_or_answered() {
    let (mut random, mut refused, mut previous) = (fastrand::Rng::with_seed(1), 0, Err(String::new()));
    let region = Region { name: "rom".into(), origin: Address(u64::MAX / 2), length: Some(u64::MAX) };
    for _ in 0..3000 {
        let read = through_a_report(random_graph(&mut random, 200));
        let Ok(analysis) = &read else {
            refused += 1;
            continue;
        };
        let listing = list(analysis, &[]).expect("a small graph is within the limits");
        let answers = [
            text::listing(&listing),
            text::overview(&listing),
            reaches::answer(&analysis.graph, "f0", &region).ok().unwrap(),
        ];
        assert!(!answers.concat().contains('\u{1b}'));
        serde_json::from_str::<serde_json::Value>(&json(&listing, &analysis.graph)).unwrap();
        assert!(changes::between(&read, &read).unwrap().is_empty());
        changes::between(&previous, &read).iter().flatten().for_each(|change| drop((change.entry(), change.excess(0))));
        previous = read;
    }
    assert!((300..2000).contains(&refused), "{refused}");
}

fn calling(callee: Callee) -> Function {
    let call = Call { address: 0, depth: 8, callee, is_tail: false, source: None };
    Function { name: "f".into(), frame: 8, calls: vec![call], ..Function::default() }
}

#[test]
fn paths_that_grow_as_the_square_of_the_graph_are_not_listed() {
    const COUNT: u32 = 30_000;
    let chain = (0..COUNT).map(|index| calling(Callee::Direct(FunctionId((index + 1) % COUNT))));
    let roots = (0..COUNT).map(|index| Root::new(FunctionId(index), RootKind::Task)).collect();
    let graph = Graph { functions: chain.collect(), roots, ..Graph::default() };
    assert!(list(&Analysis { graph, hints: None }, &[]).is_err());
}

/// Each of many recursions goes down one long chain, whose end calls them all.
#[test]
fn one_path_does_not_grow_as_the_square_of_the_graph() {
    const COUNT: u32 = 20_000;
    let chain = (1..COUNT).map(|next| calling(Callee::Direct(FunctionId(next))));
    let chain = chain.chain([calling(Callee::Indirect(TargetSetId(0)))]);
    let recursive = Vec::from_iter((COUNT..2 * COUNT).map(FunctionId));
    let limit = |&function| RecursionLimit { functions: vec![function], depth: 2, is_built_in: false };
    let graph = Graph {
        functions: chain.chain(recursive.iter().map(|_| calling(Callee::Direct(FunctionId(0))))).collect(),
        recursion_limits: recursive.iter().map(limit).collect(),
        target_sets: vec![recursive],
        roots: vec![Root::new(FunctionId(0), RootKind::Entry)],
        ..Graph::default()
    };
    let listing = list(&Analysis { graph, hints: None }, &[]).ok().unwrap();
    let entry = &listing.roots[0];
    assert_eq!(entry.path.iter().map(|frame| frame.frame * frame.times).sum::<u64>(), entry.bytes);
}
