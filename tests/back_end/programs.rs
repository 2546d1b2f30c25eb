//! The programs in `programs/`, and a few too large to store, each held against GCC at every level of optimisation.

use crate::Trials;
use crate::workshop::{RICHEST, Workshop, assert_same_lines, project_file};

const BUILDS: [(&str, &str); 7] = [
    ("rv32i", "-O0"),
    ("rv32imac", "-O1 -g"),
    ("rv32im", "-O2"),
    ("rv32ec", "-O2"),
    (RICHEST, "-O3"),
    ("rv32imac", "-Os"),
    ("rv32e", "-Oz -g"),
];

pub fn add(trials: &mut Trials) {
    for entry in project_file("tests/back_end/programs").read_dir().unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        trials.add(&format!("programs/{name}"), move |workshop| {
            workshop.copy(&format!("tests/back_end/programs/{name}"), &name);
            check(workshop, &name, &BUILDS);
        });
    }
    trials.add("branches-reach-across-a-megabyte", far_branches);
    trials.add("function-stays-aligned-after-relaxation", aligned_function);
    trials.add("atomics-are-inline", atomics);
    trials.add("extensions-are-used", extensions);
    trials.add("float-casts-can-saturate", saturating_conversions);
    trials.add("interrupt-handler-keeps-every-register", interrupt_handler);
}

/// Also checks that the assembly links to the same image as the object does.
fn check(workshop: &Workshop, name: &str, builds: &[(&str, &str)]) {
    let options = format!("-fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-strict-aliasing -fwrapv {name}");
    let expected = workshop.execute("rv32im", &format!("-ffp-contract=off {options}"));
    for (march, level) in builds {
        assert_same_lines(
            &workshop.execute_ours(march, &format!("{level} {options}")),
            &expected,
            &format!("{march} {level}"),
        );
        let from_object = workshop.image("out");
        workshop.run("tsugi compile -S ours.bc -o ours.s");
        workshop.gcc(march, "-c -Wa,--fatal-warnings ours.s");
        workshop.link(march, "ours.o");
        assert!(workshop.image("out") == from_object, "{march} {level}: the assembly and the object differ");
    }
}

/// GCC 12 leaves narrow atomics to a library, so its side of the comparison does without them.
fn atomics(workshop: &Workshop) {
    workshop.copy("tests/back_end/atomics.c", "atomics.c");
    let expected = workshop.execute("rv32im", "-DPLAIN atomics.c");
    for (march, level) in [("rv32imac", "-O0"), ("rv32eac", "-Os"), ("rv32ia", "-O2")] {
        assert_same_lines(&workshop.execute_ours(march, &format!("{level} atomics.c")), &expected, march);
    }
    let assembly = workshop.run("tsugi compile -S ours.bc -o -");
    for text in ["amoadd.w.aqrl", "amoswap.w.aq ", "amoor.w.rl", "lr.w.aqrl", "sc.w.rl", "fence rw, w", "fence r, rw"] {
        assert!(assembly.contains(text), "{text}");
    }
}

fn extensions(workshop: &Workshop) {
    let cases = [
        ("a + b * 4", "sh2add a0, a1, a0"),
        ("a & ~b", "andn a0, a0, a1"),
        ("a < b ? a : b", "minu a0, a0, a1"),
        ("__builtin_popcount(a)", "cpop a0, a0"),
        ("a | 1u << b", "bset a0, a0, a1"),
        ("a & ~0x4000", "bclri a0, a0, 14"),
        ("a ^ 0x80000000", "binvi a0, a0, 31"),
        ("a + b", "c.add a0, a1"),
    ];
    let functions = cases
        .iter()
        .zip(0..)
        .map(|((expression, _), index)| format!("int f{index}(unsigned a, unsigned b) {{ return {expression}; }}\n"));
    workshop.write("f.c", functions.collect::<String>());
    workshop.clang(RICHEST, "-O2 f.c");
    let assembly = workshop.run("tsugi compile -S f.bc -o -");
    for ((_, instruction), index) in cases.iter().zip(0..) {
        assert!(assembly.contains(&format!("f{index}:\n\t{instruction}\n\tc.jr ra\n")), "{instruction}\n{assembly}");
    }
}

/// The last loop holds more than a megabyte of padding, and each of the others a little more than some branch can reach.
fn far_branches(workshop: &Workshop) {
    let loops = [(1, 256), (1, 2048), (2, 4096), (300, 4096)].map(|(count, alignment)| {
        let padding = format!("nop; .balign {alignment};").repeat(count);
        format!("for (volatile int i = 4; i; i--) if (i != 2) {{ __asm__(\"{padding}\"); sum += i; }}")
    });
    workshop.write(
        "far.c",
        format!("#include <stdio.h>\nint main(void) {{ int sum = 0; {} printf(\"%d\\n\", sum); }}", loops.concat()),
    );
    for march in ["rv32i", "rv32ec"] {
        assert_eq!(workshop.execute_ours(march, "-O1 far.c"), "32\n");
        assert!(
            workshop.run("tsugi compile -S ours.bc -o -").contains("\tjump "),
            "the function is too small to need a far jump"
        );
    }
}

fn aligned_function(workshop: &Workshop) {
    let source = r#"
        #include <stdio.h>
        void shrinks(void) { puts("one"); puts("two"); }
        __attribute__((aligned(64))) int main(void) {
            volatile long address = (long)main;
            shrinks();
            printf("%ld\n", address % 64);
        }"#;
    workshop.write("aligned.c", source);
    for march in ["rv32i", "rv32imac"] {
        assert_eq!(workshop.execute_ours(march, "aligned.c"), "one\ntwo\n0\n");
    }
}

/// `mret` needs machine mode, so the test turns it into `ret`, and checks the rest of the handler.
fn interrupt_handler(workshop: &Workshop) {
    workshop.write("handler.c", "void wreck(void); __attribute__((interrupt)) void handler(void) { volatile char far[5000]; far[4999] = 1; wreck(); }");
    workshop.clang("rv32i", "-O2 handler.c");
    let assembly = workshop.run("tsugi compile -S handler.bc -o -");
    assert!(assembly.contains("\tmret\n"));
    let registers = ["t0", "t1", "t2", "t3", "t4", "t5", "t6", "a0", "a1", "a2", "a3", "a4", "a5", "a6", "a7"];
    let each = |line: &str| registers.map(|register| line.replace('R', register) + "\n").concat();
    let caller = format!(
        ".text\n.globl sum_after_interrupt\nsum_after_interrupt:\nmv s0, ra\n{}jal handler\nli s1, 0\n{}mv a0, s1\nmv ra, s0\nret\nwreck:\n{}ret\n",
        each("li R, 1"),
        each("add s1, s1, R"),
        each("li R, 100")
    );
    workshop.write("handler.s", assembly.replace("\tmret\n", "\tret\n") + &caller);
    workshop.write("main.c", r#"int main(void) { printf("%d\n", sum_after_interrupt()); exit(0); }"#);
    assert_eq!(workshop.execute("rv32i", "-fomit-frame-pointer main.c handler.s"), "15\n");
}

/// GCC has no such option, so the values come from LLVM's manual: out of range gives the nearest limit, and NaN gives 0.
fn saturating_conversions(workshop: &Workshop) {
    let source = r#"
        #include <stdio.h>
        volatile double values[] = {-1e30, -129.5, -0.5, 3e9, 1e30, __builtin_nan("")};
        int main(void) {
            for (int i = 0; i < 6; i++)
                printf("%d %d %u %llx\n", (signed char)values[i], (int)(float)values[i], (unsigned)values[i], (long long)values[i]);
        }"#;
    workshop.write("casts.c", source);
    let expected = "-128 -2147483648 0 8000000000000000\n-128 -129 0 ffffffffffffff7f\n0 0 0 0\n\
                    127 2147483647 3000000000 b2d05e00\n127 2147483647 4294967295 7fffffffffffffff\n0 0 0 0\n";
    assert_eq!(workshop.execute_ours("rv32im", "-O2 -fno-strict-float-cast-overflow casts.c"), expected);
}
