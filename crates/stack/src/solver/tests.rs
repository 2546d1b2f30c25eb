use crate::*;

fn random_graph(random: &mut fastrand::Rng) -> Graph {
    let count = random.u32(1..7);
    let mut graph = Graph::default();
    for _ in 0..2 {
        graph.target_sets.push((0..count).filter(|_| random.u8(..4) == 0).map(FunctionId).collect());
    }
    for number in 0..count {
        let frame = random.u64(..5) * 8;
        let calls = (0..random.u32(..3)).map(|_| {
            let callee = match random.u8(..4) {
                0 => Callee::Indirect(TargetSetId(random.u32(..2))),
                _ => Callee::Direct(FunctionId(random.u32(..count))),
            };
            let is_tail = random.u8(..3) == 0;
            Call { address: 0, depth: if is_tail { 0 } else { frame }, callee, is_tail, source: None }
        });
        graph.functions.push(Function {
            name: format!("f{number}"),
            frame,
            calls: calls.collect(),
            ..Function::default()
        });
    }
    graph
}

/// Tries every path of up to `calls` calls that the limits allow.
fn deepest(graph: &Graph, id: FunctionId, active: &mut [u64], calls: u32) -> Option<u64> {
    let limit = graph.recursion_limits.iter().position(|limit| limit.functions.contains(&id));
    if limit.is_some_and(|limit| active[limit] == graph.recursion_limits[limit].depth) {
        return None;
    }
    limit.inspect(|&limit| active[limit] += 1);
    let mut bytes = graph.function(id).frame;
    for call in graph.function(id).calls.iter().filter(|_| calls > 0) {
        for &target in graph.targets(&call.callee) {
            bytes = bytes.max(deepest(graph, target, active, calls - 1).map_or(0, |below| call.depth + below));
        }
    }
    limit.inspect(|&limit| active[limit] -= 1);
    Some(bytes)
}

#[test]
fn the_suggested_hints_settle_all_and_no_path_is_deeper_than_the_bound() {
    for seed in 0..2000 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let mut graph = random_graph(random);
        let start = FunctionId(0);
        let obstacles = Solution::of(&graph).bound(start).obstacles;
        let hints = obstacles.iter().map(|obstacle| settling_hint(&graph, obstacle) + "\n");
        let text: String = hints.map(|hint| hint.replace("DEPTH", &random.u8(1..4).to_string())).collect();
        Hints::parse(&text).unwrap().apply(&mut graph).unwrap();

        let bound = Solution::of(&graph).bound(start);
        assert!(bound.is_bounded(), "seed {seed}");
        assert_eq!(bound.path.iter().map(|step| step.bytes * step.times).sum::<u64>(), bound.bytes, "seed {seed}");
        let found = deepest(&graph, start, &mut vec![0; obstacles.len()], 8).unwrap();
        assert!(found <= bound.bytes && (found == bound.bytes || !obstacles.is_empty()), "seed {seed}");
    }
}

#[test]
fn handlers_of_one_priority_do_not_nest() {
    let function = |(name, frame): (&str, u64)| Function { name: name.into(), frame, ..Function::default() };
    let handler =
        |id, exceptions: &[u32]| Root { exceptions: exceptions.into(), ..Root::new(FunctionId(id), RootKind::Handler) };
    let mut graph = Graph {
        functions: [("reset", 1000), ("other", 0), ("uart", 100), ("timer", 200)].map(function).into(),
        roots: vec![
            Root::new(FunctionId(0), RootKind::Entry),
            handler(1, &[2, 3, 18, 19]),
            handler(2, &[16]),
            handler(3, &[17]),
        ],
        exception_frames: Some(ExceptionFrames { hardware: 36, context_switch: 0 }),
        ..Graph::default()
    };
    assert_eq!(Solution::of(&graph).nested().unwrap().bytes, 1300 + 6 * 36);
    Hints::parse("priority uart timer other = 1").unwrap().apply(&mut graph).unwrap();
    assert_eq!(Solution::of(&graph).nested().unwrap().bytes, 1200 + 3 * 36);
}
