//! The programs in `programs/`, and a few too large to store, each held against GCC at every level of optimisation.

use std::fmt::Write;

use crate::Trials;
use crate::workshop::{Workshop, assert_same_lines, project_file};

const BUILDS: [(&str, &str); 6] =
    [("rv32i", "-O0"), ("rv32im", "-O1 -g"), ("rv32im", "-O2"), ("rv32i", "-O2"), ("rv32im", "-O3"), ("rv32im", "-Os")];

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
    trials.add("float-casts-can-saturate", saturating_conversions);
    trials.add("interrupt-handler-keeps-every-register", interrupt_handler);
}

/// Also checks that the assembly links to the same image as the object does.
fn check(workshop: &Workshop, name: &str, builds: &[(&str, &str)]) {
    let options = format!("-fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-strict-aliasing -fwrapv {name}");
    let expected = workshop.execute("rv32im", &format!("-ffp-contract=off {options}"));
    let image = || {
        workshop.run("riscv64-unknown-elf-objcopy -O binary out image");
        workshop.read("image")
    };
    for (march, level) in builds {
        assert_same_lines(
            &workshop.execute_ours(march, &format!("{level} {options}")),
            &expected,
            &format!("{march} {level}"),
        );
        let from_object = image();
        workshop.run("tsugi compile -S ours.bc -o ours.s");
        workshop.link(march, "-Wa,--fatal-warnings ours.s");
        assert!(image() == from_object, "{march} {level}: the assembly and the object differ");
    }
}

fn far_branches(workshop: &Workshop) {
    let mut text = String::from(
        "@cell = global i32 0\n@format = constant [4 x i8] c\"%d\\0A\\00\"\ndeclare i32 @printf(ptr, ...)\n\
         define i32 @main() {\nentry:\nbr label %top\ntop:\n%trip = phi i32 [0, %entry], [%next, %end]\n\
         %skip = icmp eq i32 %trip, 1\nbr i1 %skip, label %end, label %body\nbody:\n",
    );
    // Each misaligned store of a wide number takes about 2 KiB of code.
    for index in 0..700 {
        writeln!(
            text,
            "%v{index} = load volatile i1024, ptr @wide, align 1\nstore volatile i1024 %v{index}, ptr @wide, align 1"
        )
        .unwrap();
    }
    text += "%old = load i32, ptr @cell\n%new = add i32 %old, %trip\nstore i32 %new, ptr @cell\nbr label %end\nend:\n\
             %next = add i32 %trip, 1\n%more = icmp ult i32 %next, 4\nbr i1 %more, label %top, label %done\ndone:\n\
             %sum = load i32, ptr @cell\ncall i32 (ptr, ...) @printf(ptr @format, i32 %sum)\nret i32 0\n}\n@wide = global i1024 0\n";
    workshop.write("far.ll", text);
    assert_eq!(workshop.execute_ours("rv32i", "far.ll"), "5\n");
    assert!(
        workshop.run("tsugi compile -S ours.bc -o -").contains("\tjump "),
        "the function is too small to need a far jump"
    );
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
    assert_eq!(workshop.execute_ours("rv32i", "aligned.c"), "one\ntwo\n0\n");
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
