//! `--lto-backend=builtin`, and our objects under our own linker.

use crate::Trials;
use crate::workshop::{PICOLIBC, QEMU, Workshop};

const SOURCES: [(&str, &str); 4] = [
    ("main", "#include <stdio.h>\nlong long area(long long); int main(void) { printf(\"%lld\\n\", area(3000000)); }"),
    ("area", "long long scale(long long); long long area(long long a) { return scale(a * a); } void spare(void) {}"),
    ("scale", "long long scale(long long a) { return a / 7 + __builtin_popcount(a); }"),
    // Nothing needs this member, so that it cannot be compiled does not matter.
    ("idle", "void idle(void) { __asm__(\"vsetvli t0, a0, e8\"); }"),
];

pub fn add(trials: &mut Trials) {
    trials.add("link/files-and-archives", files_and_archives);
    trials.add("link/same-as-compiling-first", same_as_compiling_first);
    trials.add("link/warnings-of-what-is-taken", warnings);
    trials.add("link/refusals", refusals);
}

fn prepare(workshop: &Workshop) {
    for (name, source) in SOURCES {
        workshop.write(&format!("{name}.c"), source);
        workshop.clang("rv32im", &format!("-O2 -flto {name}.c -o {name}.bc"));
    }
}

fn link_line(workshop: &Workshop, inputs: &str) -> String {
    workshop.copy("tests/back_end/runtime.c", "runtime.c");
    workshop.gcc("rv32im", "-O1 -c runtime.c");
    let libgcc = workshop.run("riscv64-unknown-elf-gcc -march=rv32im -mabi=ilp32 -print-libgcc-file-name");
    format!(
        "tsugi --gc-sections {inputs} runtime.o -L. -L{PICOLIBC}/lib/rv32im/ilp32 --start-group -lc {libgcc} --end-group -o out"
    )
}

fn files_and_archives(workshop: &Workshop) {
    prepare(workshop);
    workshop.gcc("rv32im", "-c scale.c -o native.o");
    workshop.run("llvm-ar-22 rcs libindexed.a idle.bc scale.bc area.bc");
    workshop.run("llvm-ar-22 rcsT libthin.a idle.bc scale.bc area.bc");
    workshop.run("riscv64-unknown-elf-ar rcs libmixed.a native.o idle.bc area.bc");
    workshop.run("llvm-ar-22 rcS libbare.a scale.bc area.bc");
    workshop.copy("examples/custom-instructions/bitmanip.isa", "bitmanip.isa");
    let expected = workshop.execute("rv32im", "main.c area.c scale.c");
    for inputs in [
        "area.bc scale.bc",
        "-lindexed",
        "-lthin",
        "-lmixed",
        "-lbare",
        "--whole-archive libbare.a --no-whole-archive",
        "--lto-isa=bitmanip.isa -lindexed",
    ] {
        let [one, four] = [1, 4].map(|threads| {
            workshop.run(&link_line(workshop, &format!("--lto-backend=builtin --threads={threads} main.bc {inputs}")));
            workshop.read("out")
        });
        assert!(one == four, "{inputs}");
        assert_eq!(workshop.run(&format!("{QEMU} out")), expected, "{inputs}");
        let code = workshop.run("llvm-objdump-22 -d --mattr=+zbb out");
        assert!(!code.contains("<spare>"), "{inputs}");
        assert_eq!(code.contains("cpop"), inputs.contains("--lto-isa"), "{inputs}");
    }
}

fn same_as_compiling_first(workshop: &Workshop) {
    workshop.copy("tests/back_end/programs/globals.c", "globals.c");
    let expected = workshop.execute_ours("rv32im", "-O2 globals.c");
    workshop.run("tsugi compile --function-sections --data-sections ours.bc");
    let [direct, compiled] = ["--lto-backend=builtin ours.bc", "ours.o"].map(|inputs| {
        workshop.run(&link_line(workshop, inputs));
        assert_eq!(workshop.run(&format!("{QEMU} out")), expected);
        workshop.read("out")
    });
    assert!(direct == compiled);
}

fn warnings(workshop: &Workshop) {
    for name in ["_start", "taken", "left"] {
        let body = if name == "_start" { "taken();" } else { "old();" };
        workshop.write("f.c", format!("__attribute__((warning(\"not in {name}\"), weak)) void old(void); void taken(void); void {name}(void) {{ {body} }}"));
        workshop.clang("rv32im", &format!("f.c -o {name}.bc"));
    }
    workshop.run("llvm-ar-22 rcs libboth.a left.bc taken.bc");
    let line = "tsugi --lto-backend=builtin _start.bc libboth.a -o out";
    let output = workshop.attempt(line);
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.contains("not in taken") && !said.contains("left"), "{said}");
    workshop.refuses(&format!("{line} --fatal-warnings"), &["libboth.a(taken.bc)", "call to `old`"]);
}

fn refusals(workshop: &Workshop) {
    prepare(workshop);
    workshop.run("llvm-ar-22 rcs libidle.a idle.bc");
    workshop.write("cut.bc", &workshop.read("main.bc")[..200]);
    workshop.write("wrong.isa", "andn 0100000\n");
    for (arguments, parts) in [
        ("--lto-plugin=absent.so main.bc", ["absent.so", "cannot load the plugin"]),
        ("--lto-backend=llvm main.bc", ["--lto-backend", "builtin"]),
        ("--lto-backend=builtin -u idle libidle.a", ["libidle.a(idle.bc)", "inline assembly"]),
        ("--lto-backend=builtin cut.bc", ["cut.bc", "damaged bitcode at byte"]),
        ("--lto-backend=builtin --lto-isa=wrong.isa main.bc", ["wrong.isa:1:6", "not 32"]),
        ("--lto-backend=builtin -m elf64lriscv scale.bc", ["scale.bc", "64"]),
    ] {
        workshop.refuses(&format!("tsugi {arguments} -o out"), &parts);
        assert!(!workshop.has("out"));
    }
}
