//! `tsugi compile` itself: its stages, its output's form, and what it refuses.

use crate::Trials;
use crate::workshop::Workshop;

const MULTIPLY: &str = "long long f(long long a, long long b) { return a * b; }";

pub fn add(trials: &mut Trials) {
    trials.add("multiply-is-short-and-every-stage-prints", multiply);
    trials.add("same-bytes-at-every-thread-count", thread_counts);
    trials.add("fixed-registers-are-left-alone", fixed_registers);
    trials.add("jump-tables-can-be-forbidden", jump_tables);
    trials.add("what-is-left-out-is-told", warnings);
    trials.add("summary-lists-indirect-functions", indirect_functions);
    trials.add("sections-symbols-and-relocations", object_form);
    trials.add("unsupported-constructs-are-named", unsupported_constructs);
    trials.add("unusable-files-are-named", unusable_files);
}

fn multiply(workshop: &Workshop) {
    workshop.write("f.c", MULTIPLY);
    workshop.clang("rv32im", "-O2 f.c");
    let output = workshop.attempt("tsugi compile f.bc --print-after=read,legalise,select,allocate,frame,relax,emit");
    let listing = String::from_utf8(output.stderr).unwrap();
    let stages: Vec<_> = listing.split(" after ").skip(1).collect();
    assert_eq!(stages.len(), 7, "{listing}");
    assert!(stages[0].contains("mul i64") && stages[1..].iter().all(|stage| stage.contains("mulhu")), "{listing}");
    let disassembly = workshop.run("riscv64-unknown-elf-objdump -d f.o");
    assert!(disassembly.contains("mulhu") && disassembly.matches(":\t").count() <= 8, "{disassembly}");
    assert!(workshop.run("tsugi compile -S --march rv32i f.bc -o -").contains("call __muldi3"));
}

fn thread_counts(workshop: &Workshop) {
    workshop.copy("tests/back_end/programs/control.c", "control.c");
    workshop.clang("rv32im", "-O2 control.c");
    let [one, four] = [1, 4].map(|count| {
        workshop.run(&format!("tsugi compile control.bc --threads {count}"));
        workshop.read("control.o")
    });
    assert!(one == four);
}

fn fixed_registers(workshop: &Workshop) {
    workshop.copy("tests/back_end/programs/control.c", "control.c");
    for (options, is_used) in [("", true), ("-ffixed-x18", false)] {
        workshop.clang("rv32im", &format!("-O2 {options} control.c"));
        assert_eq!(workshop.run("tsugi compile -S control.bc -o -").contains(" s2,"), is_used);
    }
}

fn jump_tables(workshop: &Workshop) {
    let cases: String = (0..8).map(|case| format!("case {case}: printf(\"{case} \");")).collect();
    let source = format!(
        "int printf(const char *, ...); int main(void) {{ for (volatile int i = -1; i < 9; i++) switch (i) {{ {cases} }} }}"
    );
    workshop.write("f.c", source);
    let expected = workshop.execute("rv32im", "f.c");
    for (options, has_table) in [("", true), ("-fno-jump-tables", false)] {
        assert_eq!(workshop.execute_ours("rv32im", &format!("-O2 {options} f.c")), expected);
        assert_eq!(workshop.run("tsugi compile -S ours.bc -o -").contains(".table0:"), has_table);
    }
}

fn warnings(workshop: &Workshop) {
    let said = |arguments: &str| {
        workshop.clang("rv32im", &format!("-O2 {arguments} -o f.bc"));
        let output = workshop.attempt("tsugi compile f.bc");
        assert!(output.status.success());
        String::from_utf8_lossy(&output.stderr).into_owned()
    };
    workshop.write("f.c", "void g(char *); void f(void) { char room[300]; g(room); }");
    for options in [
        "",
        "-g",
        "-ffast-math -ffreestanding -fno-builtin-abs -mtune=rocket",
        "-fsanitize=undefined -fno-sanitize=function",
    ] {
        assert_eq!(said(&format!("{options} f.c")), "", "{options}");
    }
    workshop.write("f.ll", r#"define void @f() "made-up" "warn-stack-size"="200" { alloca [300 x i8] ret void }"#);
    for (arguments, part) in [
        ("-funwind-tables f.c", "f.bc: an unwind table"),
        ("-g -fdebug-macro f.c", "macros"),
        ("-O0 f.ll", "in function `f`: the stack frame has 304 bytes"),
        ("f.ll", "the attribute \"made-up\""),
    ] {
        let said = said(arguments);
        assert!(said.contains(part), "{arguments}: {said}");
    }
}

fn indirect_functions(workshop: &Workshop) {
    workshop.write("f.c", r#"static void *pick(void) { return 0; } int chosen(void) __attribute__((ifunc("pick")));"#);
    workshop.clang("rv32im", "--target=riscv32-linux-gnu f.c");
    let bitcode = workshop.read("f.bc");
    let symbols = tsugi_bitcode::summary(&bitcode).unwrap().symbols;
    assert!(symbols.iter().any(|symbol| symbol.name == b"chosen" && symbol.is_defined && !symbol.is_local));
}

fn object_form(workshop: &Workshop) {
    let source = r#"
        __attribute__((section(".vectors"), retain, used)) static const int vectors[] = {1};
        __attribute__((weak)) extern int maybe;
        __attribute__((visibility("hidden"))) int hidden = 1;
        int tentative, unused(void), other(const char *);
        __thread int each_thread;
        __attribute__((section(".ramfunc"), aligned(64))) int in_ram(void) { return other("text") + maybe + each_thread; }
        __attribute__((weak)) int fallback(void) { return 0; }"#;
    workshop.write("form.c", source);
    workshop.clang("rv32im", "-O2 -fcommon -msmall-data-limit=8 form.c");
    workshop.run("tsugi compile --function-sections form.bc");
    let facts = workshop.run("riscv64-unknown-elf-readelf -WhSsrA form.o");
    let lines: Vec<_> = facts.lines().collect();
    for parts in [
        &[".vectors", "PROGBITS", " AR "][..],
        &[".ramfunc", "PROGBITS", " AX ", " 64"],
        &[".text.fallback", "PROGBITS"],
        &[".sdata", " WA "],
        &[".tbss", "NOBITS", "WAT"],
        &[".rodata.str1.1", " 01 AMS"],
        &["WEAK", "UND maybe"],
        &["OBJECT", "GLOBAL HIDDEN", "hidden"],
        &["COM tentative"],
        &["FUNC", "WEAK", "fallback"],
        &["TLS", "each_thread"],
        &["R_RISCV_CALL_PLT", "other"],
        &["00000033 R_RISCV_RELAX"],
        &["R_RISCV_TPREL_ADD"],
        &["Tag_RISCV_arch", "rv32i2p1_m2p0"],
    ] {
        assert!(
            lines.iter().any(|line| parts.iter().all(|part| line.contains(part))),
            "no line has {parts:?}:\n{facts}"
        );
    }
    assert!(!facts.contains("unused"));
    workshop.clang("rv32im", "-O2 -mno-relax form.c");
    workshop.run("tsugi compile form.bc");
    assert!(!workshop.run("riscv64-unknown-elf-readelf -r form.o").contains("RELAX"));
}

fn unsupported_constructs(workshop: &Workshop) {
    let cases = [
        ("typedef int v __attribute__((vector_size(16))); void sum(v *a) { *a += *a; }", "", ["`sum`", "vectors"]),
        ("typedef int v __attribute__((vector_size(16))); v table = {1};", "", ["`table`", "vectors"]),
        (MULTIPLY, "-fsanitize=function", ["`f`", "-fsanitize=function"]),
        (MULTIPLY, "-fsanitize=kcfi", ["not supported", "-fsanitize=kcfi"]),
        (MULTIPLY, "-Xclang -fzero-call-used-regs=all", ["`f`", "clear registers"]),
        ("#pragma comment(lib, \"m\")", "", ["not supported", "#pragma comment(lib)"]),
        ("__attribute__((error(\"too big\"))) void never(void); void f(void) { never(); }", "", ["`never`", "too big"]),
        ("void leap(void) { __asm__ goto(\"j %l0\" :::: out); out:; }", "", ["`leap`", "inline assembly"]),
        ("__asm__(\"nop\");", "", ["file scope", "inline assembly"]),
        (
            "void g(); int guard() { try { g(); } catch (...) { return 1; } return 0; }",
            "-x c++",
            ["`guard()`", "C++ exceptions"],
        ),
        ("_Float16 half(_Float16 a) { return a * a; }", "", ["`half`", "16-bit floats"]),
        ("_BitInt(100) wide(_BitInt(100) a, _BitInt(100) b) { return a / b; }", "", ["`wide`", "more than 64 bits"]),
        ("long long now(void) { return __builtin_readcyclecounter(); }", "", ["`now`", "llvm.readcyclecounter"]),
        (
            "void g(char *); void safe(void) { char a[99]; g(a); }",
            "-fstack-protector-all",
            ["`safe`", "stack protectors"],
        ),
        ("void stop(void) { __builtin_trap(); }", "-ftrap-function=oops", ["`stop`", "-ftrap-function"]),
        (
            "void g(void); __attribute__((interrupt)) void tick(void) { g(); }",
            "-march=rv32imf",
            ["`tick`", "float or vector"],
        ),
        (MULTIPLY, "-fxray-instrument", ["`f`", "XRay"]),
        (MULTIPLY, "-fsplit-stack", ["`f`", "split stacks"]),
        (MULTIPLY, "-march=rv32imfd -mabi=ilp32d", ["ilp32d", "-mabi=ilp32"]),
        (MULTIPLY, "-mabi=ilp32e", ["-march=rv32e", "only together"]),
        (MULTIPLY, "-ffixed-x31", ["`f`", "-ffixed-x31"]),
        (MULTIPLY, "-fPIC", ["position-independent", "-fno-pic"]),
        (MULTIPLY, "--target=riscv64 -march=rv64im -mabi=lp64", ["riscv64", "--target=riscv32"]),
    ];
    for (source, options, parts) in cases {
        for level in ["-O0", "-O2"] {
            workshop.write("input.c", source);
            workshop.clang("rv32im", &format!("{level} {options} input.c"));
            workshop.write("input.o", "stale");
            workshop.refuses("tsugi compile input.bc", &parts);
            assert!(!workshop.has("input.o"));
        }
    }
}

fn unusable_files(workshop: &Workshop) {
    workshop.write("f.c", MULTIPLY);
    workshop.clang("rv32im", "f.c");
    workshop.refuses("tsugi compile f.c", &["f.c", "not LLVM bitcode"]);
    workshop.refuses("tsugi compile absent.bc", &["cannot read absent.bc"]);
    workshop.refuses("tsugi compile f.bc -o ./f.bc", &["also an input"]);
    workshop.refuses("tsugi compile f.bc -o absent/f.o", &["cannot write absent/f.o"]);
    let mut bitcode = workshop.read("f.bc");
    workshop.write("cut.bc", &bitcode[..bitcode.len() / 2]);
    workshop.refuses("tsugi compile cut.bc", &["cut.bc", "damaged bitcode at byte 0x20", "cut short"]);
    // This byte holds part of the producer's major version.
    bitcode[20] ^= 1;
    workshop.write("other.bc", bitcode);
    workshop.refuses("tsugi compile other.bc", &["other.bc", "unknown bitcode version"]);
}
