use crate::*;

/// `dispatch` calls any function, itself too, from line 42 of `src/shell.c`. `parse` has a variable frame.
fn graph() -> Graph {
    let function = |(name, frame): (&str, u64)| Function { name: name.into(), frame, ..Function::default() };
    let mut functions = [("dispatch", 8), ("on_open", 16), ("_Z5closePi", 32), ("parse", 64)].map(function);
    let source = Some(SourceLine { file: 0, line: 42 });
    functions[0].calls.push(Call {
        address: 2,
        depth: 8,
        callee: Callee::Indirect(TargetSetId(0)),
        is_tail: false,
        source,
    });
    functions[3].causes.push(Cause { kind: CauseKind::VariableFrame, address: 0, source: None });
    let target_sets = vec![(0..4).map(FunctionId).collect()];
    Graph { functions: functions.into(), target_sets, files: vec!["src/shell.c".into()], ..Graph::default() }
}

fn bound(text: &str) -> Result<Option<u64>, HintErrorKind> {
    let mut graph = graph();
    Hints::parse(text).and_then(|hints| hints.apply(&mut graph)).map_err(|errors| errors[0].kind.clone())?;
    let bound = Solution::of(&graph).bound(FunctionId(0));
    Ok(bound.is_bounded().then_some(bound.bytes))
}

#[test]
fn hints_settle_causes() {
    assert_eq!(bound(""), Ok(None));
    assert_eq!(bound("calls dispatch ="), Ok(Some(8)));
    assert_eq!(bound("calls shell.c:42 = on_*"), Ok(Some(24)));
    assert_eq!(bound("calls dispatch = \"close(int*)\"\ncalls dispatch = on_open"), Ok(Some(40)));
    assert_eq!(bound("recursion dispatch = 3"), Ok(None));
    assert_eq!(bound("\u{feff}recursion\tdispatch=3 # größte\r\n\r\nframe parse = 1K\r\n"), Ok(Some(1048)));
}

#[test]
fn a_hint_that_matches_nothing_or_contradicts_the_code_is_refused() {
    use HintErrorKind::*;
    assert_eq!(bound("calls dispatch = on_opne"), Err(NoSuchFunction("on_opne".into())));
    assert_eq!(bound("calls hell.c:42 ="), Err(NoIndirectCall("hell.c:42".into())));
    assert_eq!(bound("recursion parse = 2"), Err(NotRecursive("parse".into())));
    assert_eq!(bound("priority parse = 2"), Err(NotAHandler("parse".into())));
    assert_eq!(bound("frame parse = 8"), Err(FrameTooSmall("parse".into(), 64)));
    assert_eq!(bound("frame parse = 80\nframe parse = 96"), Err(Repeated("parse".into())));
    assert_eq!(bound("frame parse = BYTES"), Err(NotANumber("BYTES".into())));
}
