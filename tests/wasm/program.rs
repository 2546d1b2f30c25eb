//! Turns a seed into four C files that share a pool of names, and a command line.

use fastrand::Rng;

const FILES: [&str; 4] = ["a", "b", "c", "d"];
const NAMES: usize = 8;
const STRINGS: [&str; 7] = ["", "file", "open file", "profile", "range", "out of range", r"a\0file"];

#[derive(Clone, Copy, PartialEq)]
enum Output {
    Program,
    Threaded,
    Relocatable,
    Shared,
    Pie,
}

pub fn case(seed: u64) -> String {
    use Output::*;
    let rng = &mut Rng::with_seed(seed);
    let output = pick(rng, &[Program, Program, Program, Threaded, Relocatable, Shared, Pie]);
    let mut flags = vec![pick(rng, &["-O0", "-O1", "-O2"]), "-w"];
    if matches!(output, Shared | Pie) || rng.u8(..5) == 0 {
        flags.push("-fPIC");
    }
    flags.push(if output == Threaded { "-matomics" } else { pick(rng, &["", "", "-mcpu=mvp", "-mextended-const"]) });
    let inputs = ["a.o b.o c.o d.o", "b.o --whole-archive libx.a a.o", "a.o b.o libx.a", "libx.a a.o b.o"];
    // In these outputs wasm-ld misdescribes a weak reference that a member which is not linked could satisfy.
    let inputs = pick(rng, if matches!(output, Shared | Pie | Relocatable) { &inputs[..2] } else { &inputs });
    let mut text = format!("# Seed {seed}\narch: wasm32\noutcome: either\ncflags: {}\n", flags.join(" "));
    text += &format!("archive: libx.a c.o d.o\nlink: {inputs} {}\n", options(rng, output).join(" "));
    // Only Tsugi's -r keeps the flag of a retained segment.
    let retains = output != Relocatable;
    text += "same: cksum out || echo refused\n";

    // For each name, the file that defines it strongly. Most have one.
    let owners: Vec<usize> = (0..2 * NAMES).map(|_| rng.usize(..=FILES.len())).collect();
    for (number, name) in FILES.iter().enumerate() {
        text += &format!("-- {name}.c --\n{}", file(rng, number, &owners, output, retains));
    }
    text
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn options(rng: &mut Rng, output: Output) -> Vec<&'static str> {
    let is_fixed = matches!(output, Output::Program | Output::Threaded);
    let is_final = output != Output::Relocatable;
    let kind = match output {
        Output::Program => "--no-entry",
        Output::Threaded => "--no-entry --shared-memory --export=__wasm_init_tls",
        Output::Relocatable => "-r",
        Output::Shared => "--experimental-pic -shared",
        Output::Pie => "--experimental-pic -pie --no-entry",
    };
    let offers: [(bool, u8, &[&str]); 15] = [
        (true, 100, &[kind]),
        (is_final, 90, &["--allow-undefined"]),
        (
            is_final,
            90,
            &["--export=run_a", "--export=run_a --export=run_b", "--export-if-defined=run_d", "--export=f1"],
        ),
        (is_final, 30, &["--export-all", "--export-dynamic", "--no-export-dynamic", "-u f2", "--export=d3"]),
        (
            is_final,
            20,
            &["--export=__wasm_call_ctors", "--export-if-defined=__heap_base", "--export-if-defined=__data_end"],
        ),
        (is_final, 15, &["--no-gc-sections"]),
        (is_final, 15, &["-S --compress-relocations", "-s", "-s --keep-section=name"]),
        (is_final, 20, &["--import-memory", "--import-memory=host,ram"]),
        (is_fixed, 30, &["--no-stack-first", "--no-stack-first --global-base=5000", "--global-base=70001"]),
        (
            is_fixed,
            30,
            &["-z stack-size=4096", "--initial-heap=65536", "--initial-memory=262144", "--max-memory=524288"],
        ),
        (is_fixed, 30, &["--export-table", "--import-table", "--growable-table", "--table-base=9"]),
        (is_fixed, 10, &["--no-merge-data-segments", "--no-growable-memory"]),
        (output == Output::Shared, 20, &["-Bsymbolic"]),
        (true, 20, &["-O0"]),
        (true, 10, &["--extra-features=mutable-globals,simd128", "--soname=other"]),
    ];
    let taken: Vec<_> =
        offers.into_iter().filter(|&(applies, percent, _)| applies && rng.u8(..100) < percent).collect();
    taken.into_iter().map(|(_, _, choices)| pick(rng, choices)).collect()
}

fn file(rng: &mut Rng, number: usize, owners: &[usize], output: Output, retains: bool) -> String {
    let mut text = String::new();
    let mut definitions = String::new();
    for index in 0..NAMES {
        // A name's type follows from its number, so that all files agree.
        let parameters = ["int x", "double x", "long long x"][index % 3];
        let storage = if output == Output::Threaded && index % 4 == 3 { "_Thread_local " } else { "" };
        for (owner, is_function) in [(owners[index], true), (owners[NAMES + index], false)] {
            let is_weak = owner != number && rng.u8(..4) == 0;
            let defines = owner == number
                || (is_weak && rng.bool())
                || (!is_function && !storage.is_empty() && owner == FILES.len());
            let mut attributes = vec![if is_weak || (defines && owner != number) { "weak" } else { "" }];
            if defines {
                attributes.push(if owner % 2 == 0 { r#"visibility("default")"# } else { pick(rng, &["", "", "used"]) });
            } else if is_function && owner == FILES.len() && index % 2 == 0 {
                attributes.push(r#"import_module("host")"#);
            }
            if defines && !is_function && storage.is_empty() {
                attributes
                    .push(pick(rng, &["", "", "", "aligned(64)", r#"section("registry")"#, r#"section(".other")"#]));
            }
            let attributes = format!("__attribute__(({}))", attributes.join(","));
            if is_function {
                text += &format!("{attributes} int f{index}({parameters});\n");
                definitions
                    .extend(defines.then(|| format!("int f{index}({parameters}) {{ return x + {}; }}\n", sum(rng, 2))));
            } else {
                text += &format!("{attributes} extern {storage}long d{index}[{}];\n", index + 1);
                let value = match storage {
                    "" => pick(rng, &["0", "7", "(long)f0", "(long)f5", "(long)&d2[1]", "(long)\"file\""]),
                    _ => pick(rng, &["0", "7"]),
                };
                definitions.extend(defines.then(|| format!("{storage}long d{index}[{}] = {{{value}}};\n", index + 1)));
            }
        }
    }
    text += "static int state;\nstatic void *volatile hook;\nstatic int own(int x) { return state += x; }\n";
    text += &definitions;
    text += &format!("int run_{}(void) {{ return {}; }}\n", FILES[number], sum(rng, 5));
    if rng.u8(..3) == 0 {
        let priority = pick(rng, &["", "(200)", "(1000)"]);
        text +=
            &format!("__attribute__((constructor{priority})) static void start(void) {{ state = {}; }}\n", sum(rng, 1));
    }
    if rng.u8(..5) == 0 {
        text +=
            &format!("__attribute__((export_name(\"named {number}\"))) int named_{number}(void) {{ return state; }}\n");
    }
    if retains && rng.u8(..5) == 0 {
        text += "__attribute__((used, retain, section(\"registry\"))) static long entry = (long)own;\n";
    }
    text
}

/// An expression that uses a few functions, data and strings, each in one of the ways that takes a relocation.
fn sum(rng: &mut Rng, count: usize) -> String {
    let term = |_| {
        let index = rng.usize(..NAMES);
        match rng.u8(..7) {
            0 => format!("f{index}(state)"),
            1 => format!("(long)f{index}"),
            2 => format!("d{index}[state]++"),
            3 => format!("(long)&d{index}[1]"),
            4 => format!("(long)\"{}\"", pick(rng, &STRINGS)),
            5 => format!("((int (*)({}))hook)(1)", pick(rng, &["int", "float"])),
            _ => pick(rng, &["own(2)", "(long)own"]).into(),
        }
    };
    (0..count).map(term).collect::<Vec<_>>().join(" + ")
}
