//! No bound is below the stack that a run uses.

mod support;

use support::*;
use tsugi_stack::{CauseKind, Graph, Hints, Reach, RootKind, Solution};

/// The frame of the one function that each case must, or must not, reach.
const DEEP: u64 = 2000;
const SECTIONS: &str = "-ffunction-sections -fdata-sections";

fn cases_in(file: &str) -> Vec<String> {
    let text = std::fs::read_to_string(format!("{PROGRAMS}/{file}")).unwrap();
    let is_case = |word: &&str| ["reaches_by_", "hides_in_", "avoids_"].iter().any(|kind| word.starts_with(kind));
    text.split([' ', '(']).filter(is_case).map(String::from).collect()
}

/// Links each case of `cases.o` alone, so that no other case brings `deep` into a set. Returns the failures.
fn check_cases(bench: &Bench, file: &str, is_optimised: bool) -> Vec<String> {
    let check = |case: &String| {
        let graph = bench.link(&format!("cases.o -Wl,--gc-sections,--defsym=main={case}"));
        let (bound, measured) = (entry_bound(&graph), bench.measure().unwrap());
        assert_eq!(measured < DEEP, case.starts_with("avoids"), "{case}");
        let is_narrow = !is_optimised || !case.starts_with("avoids") || bound.bytes < DEEP;
        let is_right =
            if bound.is_bounded() { bound.bytes >= measured && is_narrow } else { case.starts_with("hides") };
        (!is_right).then(|| format!("{case} used {measured}: {}", describe(&graph, &bound)))
    };
    cases_in(file).iter().filter_map(check).collect()
}

fn check_compilers(file: &str, flags: &str, builds: &[(Board, bool, &str)]) {
    let mut failures = Vec::new();
    for &(board, is_clang, level) in builds {
        let (bench, compiler) = (Bench::new(board), if is_clang { board.clang } else { board.gcc });
        bench.shell(&format!(
            "{compiler} {level} {flags} {SECTIONS} -w -ffreestanding -c \"$PROGRAMS/{file}\" -o cases.o"
        ));
        let found = check_cases(&bench, file, !level.contains("-O0"));
        failures.extend(found.iter().map(|failure| format!("{compiler} {level}: {failure}")));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn pointers_are_followed_on_thumb() {
    check_compilers(
        "pointers.c",
        "",
        &[(CORTEX_M0, false, "-Os -g"), (CORTEX_M3, true, "-Oz"), (CORTEX_M4F, false, "-O0")],
    );
}

#[test]
fn pointers_are_followed_on_risc_v() {
    check_compilers("pointers.c", "", &[(RV32, false, "-Os -g"), (RV64, true, "-O2")]);
}

#[test]
fn pointers_are_followed_on_aarch64() {
    check_compilers("pointers.c", "", &[(AARCH64, false, "-O2"), (AARCH64, true, "-Oz -g")]);
}

#[test]
fn idioms_are_followed_on_thumb() {
    check_compilers("idioms.c", "", &[(CORTEX_M0, true, "-O2 -g"), (CORTEX_M4F, true, "-Oz")]);
}

#[test]
fn idioms_are_followed_on_other_cpus() {
    check_compilers(
        "idioms.c",
        "",
        &[(RV32, false, "-O0"), (RV32, true, "-O2"), (AARCH64, false, "-O2 -mno-outline-atomics")],
    );
}

#[test]
fn virtual_calls_are_followed() {
    let builds =
        [(CORTEX_M3, false, "-O2 -g"), (CORTEX_M0, true, "-O0"), (RV32, true, "-Os"), (AARCH64, true, "-O1 -g")];
    check_compilers("virtual.cpp", "-std=c++17 -fno-exceptions -fno-rtti", &builds);
}

#[test]
fn trait_objects_and_formatting_are_followed() {
    let bench = Bench::new(CORTEX_M3);
    let rustc = "rustc --edition 2024 --target thumbv7m-none-eabi --crate-type staticlib -C opt-level=s";
    bench.shell(&format!("{rustc} \"$PROGRAMS/traits.rs\" -o cases.o"));
    let link = |case| {
        bench.link(&format!("-u {case} cases.o -Wl,--gc-sections,--allow-multiple-definition,--defsym=main={case}"))
    };
    let graph = link("reaches_by_trait_object");
    let bound = entry_bound(&graph);
    assert!(bound.is_bounded() && bound.bytes >= bench.measure().unwrap().max(DEEP), "{}", describe(&graph, &bound));

    // A formatter can wrap another, which only the user can limit.
    let mut graph = link("formats");
    let obstacles = entry_bound(&graph).obstacles;
    assert!(
        obstacles.iter().all(|it| it.cause.kind == CauseKind::Recursion),
        "{}",
        describe(&graph, &entry_bound(&graph))
    );
    let hints = obstacles.iter().map(|it| tsugi_stack::settling_hint(&graph, it).replace("DEPTH", "2\n"));
    Hints::parse(&hints.collect::<String>()).unwrap().apply(&mut graph).unwrap();
    let bound = entry_bound(&graph);
    assert!(bound.is_bounded() && bound.bytes >= bench.measure().unwrap(), "{}", describe(&graph, &bound));
}

#[test]
fn what_has_no_bound_is_named_with_its_line() {
    use CauseKind::*;
    for board in [CORTEX_M3, RV32, AARCH64] {
        let graph = Bench::new(board).link("-O1 -g \"$PROGRAMS/causes.c\"");
        let solution = Solution::of(&graph);
        let causes = |name| {
            let obstacles = solution.bound(named(&graph, name)).obstacles;
            obstacles
                .iter()
                .map(|it| (it.cause.kind, it.cause.source.map_or(0, |source| source.line)))
                .collect::<Vec<_>>()
        };
        let expected = [
            ("fill", vec![]),
            ("walk", vec![(Recursion, 4)]),
            ("variable", vec![(VariableFrame, 5)]),
            ("rom", vec![(UnknownTarget, 6)]),
            ("bootloader", vec![(UnknownTarget, 7)]),
            ("switches", vec![(ChangedStackPointer, 19)]),
            ("custom", vec![(UnknownCode, 20)]),
        ];
        assert_eq!(expected.clone().map(|(name, _)| (name, causes(name))), expected, "{board:?}");

        let count = graph.data.iter().find(|datum| datum.name == "count").unwrap();
        let reaches_count =
            |name| Reach::of(&graph, named(&graph, name)).chain_into(&(count.address..count.address + 4));
        assert_eq!((reaches_count("fill").is_some(), reaches_count("walk")), (true, None), "{board:?}");
    }
}

fn build_with_library(compiler: &str, file: &str) -> (tempfile::TempDir, Graph) {
    let folder = tempfile::tempdir().unwrap();
    shell(folder.path(), &format!("{compiler} -Os -w {SECTIONS} \"$PROGRAMS/{file}\" -Wl,--gc-sections {ANALYSABLE}"));
    let graph = graph_in(folder.path());
    (folder, graph)
}

#[test]
fn printf_needs_no_hint() {
    let picolibc = "--specs=picolibc.specs --oslib=semihost";
    for (board, library) in [
        (RV32, picolibc),
        (CORTEX_M0, picolibc),
        (CORTEX_M3, "--specs=rdimon.specs"),
        (CORTEX_M0, "--specs=nosys.specs"),
        (CORTEX_M4F, "--specs=nano.specs --specs=nosys.specs -u _printf_float"),
    ] {
        let (_, graph) = build_with_library(&format!("{} {library}", board.gcc), "printf.c");
        let bound = entry_bound(&graph);
        assert!(bound.is_bounded(), "{library}: {}", describe(&graph, &bound));
        let reach = Reach::of(&graph, named(&graph, "greet"));
        assert!(reach.all().any(|it| ["sys_semihost_putc", "_write"].contains(&it.name(&graph))), "{library}");
    }
}

#[test]
fn tasks_and_nested_interrupts_stay_within_their_bounds() {
    let memory = "-Wl,--defsym=__flash=0,--defsym=__ram=0x20000000,--defsym=__ram_size=0x10000,-e,reset";
    let compiler = format!("{} --specs=picolibc.specs --oslib=semihost -nostartfiles {memory}", CORTEX_M3.gcc);
    let (folder, mut graph) = build_with_library(&compiler, "rtos.c");
    let printed = shell(
        folder.path(),
        "timeout 60 qemu-system-arm -M mps2-an385 -nographic -semihosting -kernel out 2>&1 | tail -1",
    );
    let measured: Vec<u64> =
        String::from_utf8(printed).unwrap().split_whitespace().map(|it| it.parse().unwrap()).collect();

    let of_kind = |kind| {
        graph
            .roots
            .iter()
            .filter(|root| root.kind == kind)
            .map(|root| graph.function(root.function).name.as_str())
            .collect::<Vec<_>>()
    };
    assert_eq!(of_kind(RootKind::Handler), ["fault", "pend_sv", "tick", "uart"]);
    assert!(["worker", "monitor"].iter().all(|task| of_kind(RootKind::Task).contains(task)));

    Hints::parse("priority pend_sv tick = 1\npriority uart = 0").unwrap().apply(&mut graph).unwrap();
    let solution = Solution::of(&graph);
    for (task, &used) in ["worker", "monitor"].iter().zip(&measured) {
        let (bound, bytes) = (solution.bound(named(&graph, task)), solution.task_bytes(named(&graph, task)));
        assert!(bound.is_bounded() && bytes >= used, "{task} used {used} of {bytes}: {}", describe(&graph, &bound));
    }
    let nested = solution.nested().unwrap();
    assert!(measured[0] > 900 && measured[2] > 500, "{measured:?}");
    assert!(
        nested.obstacles.is_empty() && (measured[2]..2 * measured[2]).contains(&nested.bytes),
        "{measured:?} {nested:?}"
    );
}

/// `TSUGI_STACK_SEEDS=A..B` runs others.
#[test]
fn random_programs_stay_within_their_bounds() {
    const LEVELS: [&str; 5] = ["-O0", "-O1", "-O2", "-Os", "-O3"];
    const SMALL: &str = "--no-argc --max-funcs 6 --max-block-depth 3 --max-expr-complexity 5 --max-array-len-per-dim 5";
    let seeds = std::env::var("TSUGI_STACK_SEEDS").unwrap_or("0..12".into());
    let (first, last) = seeds.split_once("..").unwrap();
    let benches = BOARDS.map(Bench::new);
    let (mut failures, mut runs, mut exact) = (Vec::new(), 0, 0);
    for seed in first.parse::<usize>().unwrap()..last.parse().unwrap() {
        let (bench, is_clang) = (&benches[seed % 6], seed / 6 % 2 == 1);
        let level = Some(LEVELS[seed % 5]).filter(|&level| level != "-Os" || !is_clang).unwrap_or("-Oz");
        let compiler = if is_clang { bench.board.clang } else { bench.board.gcc };
        bench.shell(&format!(
            "csmith --seed {seed} {SMALL} >random.c && {compiler} {level} -w -ffreestanding -fno-inline -fstack-usage \
             -I \"$PROGRAMS/csmith\" -I /usr/include/csmith -c random.c"
        ));
        let graph = bench.link("random.o");
        let (bound, measured) = (entry_bound(&graph), bench.measure());
        if !bound.is_bounded() || Some(bound.bytes) < measured {
            failures.push(format!("seed {seed}, {compiler} {level}, used {measured:?}: {}", describe(&graph, &bound)));
        }
        (runs, exact) = (runs + usize::from(measured.is_some()), exact + usize::from(measured == Some(bound.bytes)));
        for line in std::fs::read_to_string(bench.folder().join("random.su")).unwrap().lines().filter(|_| !is_clang) {
            let [place, bytes, _] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
            let frames = graph.functions_named(place.rsplit(':').next().unwrap()).map(|id| graph.function(id).frame);
            // GCC still counts a call of `__riscv_save_0` that it has removed.
            let frames = frames.filter(|&frame| !(compiler.contains("-msave-restore") && frame == 0 && bytes == "16"));
            failures.extend(
                frames
                    .filter(|&it| it < bytes.parse().unwrap())
                    .map(|it| format!("seed {seed}, {compiler} {level}: {it} for {line}")),
            );
        }
    }
    println!("{runs} programs ended, and {exact} used exactly their bound");
    assert!(failures.is_empty() && runs > 0, "{}", failures.join("\n"));
}
