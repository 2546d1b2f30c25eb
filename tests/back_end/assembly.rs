//! Inline assembly: its bytes against those of GNU as, a firmware that lives on it, and what is refused.

use fastrand::Rng;
use tsugi_codegen::{Core, Options};

use crate::Trials;
use crate::workshop::{BOARD, RICHEST, Workshop};

const STATEMENTS: &str = include_str!("statements.s");

const SHORT_RETURN: [u8; 2] = [0x82, 0x80];

pub fn add(trials: &mut Trials) {
    trials.add("assembly/same-bytes-as-gnu-as", same_bytes);
    trials.add("assembly/timer-interrupt", timer_interrupt);
    trials.add("assembly/refusals", refusals);
    trials.add_seeded("assembly/damage", 1, damage);
}

fn same_bytes(workshop: &Workshop) {
    workshop.write("theirs.s", format!(".globl _start\n_start:\n{STATEMENTS}"));
    workshop.write("other.s", ".globl other, cell\n.balign 16\nother: ret\n.data\ncell: .zero 16\n");
    workshop.gcc(&RICHEST.replacen('_', "_zicsr_zifencei_", 1), "-c theirs.s other.s");
    let link = |object: &str| {
        workshop.run(&format!(
            "riscv64-unknown-elf-ld -m elf32lriscv -Ttext=0x10000 -Tdata=0x11000 other.o {object} -o out"
        ));
        // GNU as pads the end of a section.
        let mut code = workshop.image("-j .text out");
        code.truncate(code.windows(2).rposition(|bytes| bytes == SHORT_RETURN).unwrap());
        code
    };
    let expected = link("theirs.o");
    // As an editor on Windows saves it, too.
    for text in [STATEMENTS.to_owned(), STATEMENTS.replace('\n', " # größer\r\n").replace(' ', " \t")] {
        workshop.write("ours.c", format!("__attribute__((naked)) void _start(void) {{ __asm__({text:?}); }}"));
        workshop.clang(RICHEST, "ours.c");
        workshop.run("tsugi compile ours.bc");
        let image = link("ours.o");
        assert_eq!(
            image.iter().zip(&expected).position(|(ours, theirs)| ours != theirs),
            None,
            "they differ at this byte"
        );
        assert_eq!(image.len(), expected.len());
    }
    workshop.run("tsugi compile -S ours.bc");
    workshop.gcc(RICHEST, "-c ours.s");
    assert!(link("ours.o") == expected, "the assembly and the object differ");
}

fn timer_interrupt(workshop: &Workshop) {
    for (march, level, option) in [("rv32imac", "-Os", ""), ("rv32ec", "-O2", "--shrink"), ("rv32i", "-O0", "")] {
        workshop.run(&format!("tsugi {} {option} -o out", workshop.firmware(march, level, "timer")));
        assert_eq!(
            workshop.run(&format!("{BOARD} -serial stdio -kernel out")),
            "computed\nwoken\ncalled\n",
            "{march} {level}"
        );
    }
}

fn refusals(workshop: &Workshop) {
    let all_taken = r#""a0", "a1", "a2", "a3", "a4", "a5", "t0", "t1", "s0", "s1""#;
    let cases = [
        (r#""fadd.s f0, f1, f2""#, "`fadd.s` is not supported"),
        (r#""mul a0, a0, a0""#, "needs an extension"),
        (r#""mv a6, a0""#, "RV32E has no register `a6`"),
        (r#""addi a0, a0, 2048""#, "`addi a0, a0, 2048`: an operand is out of range"),
        (r#""csrwi mstatus, 32""#, "out of range"),
        (r#""csrr a0, mvendor""#, "the CSR `mvendor` is not known"),
        (r#""li a0, 1 << 32""#, "does not fit 32 bits"),
        (r#""add a0, a1""#, "takes 3 operands"),
        (r#"".pushsection .data""#, "the directive `.pushsection`"),
        (r#"".word f""#, "`f` is not a number"),
        (r#"".byte 1""#, "misaligned"),
        (r#""j 1f""#, "no label `1:` follows"),
        (r#""j . + 8""#, "give the place a label"),
        (r#""again: again:""#, "defined twice"),
        (r#""slli a0, a0, %lo(f)""#, "cannot take a part of an address"),
        (r#""" :: "r"(wide)"#, "more than 32 bits"),
        (r#""" :: "cr"(1)"#, "the constraint `^cr`"),
        (r#""" :: "I"((int)wide)"#, "not a constant"),
        (&format!(r#""" :: "r"((int)wide) : {all_taken}"#), "more registers than are free"),
    ];
    for (statement, part) in cases {
        workshop.write("f.c", format!("void f(long long wide) {{ __asm__ volatile({statement}); }}"));
        workshop.clang("rv32ec", "-O1 f.c");
        workshop.refuses("tsugi compile f.bc", &["in function `f`", part]);
    }
}

/// Statements with pieces of others in them get an error or an object, and never cause a panic.
fn damage(_: &Workshop, seed: u64) {
    let (mut random, lines) = (Rng::with_seed(seed), STATEMENTS.split(['\n', ';']).collect::<Vec<_>>());
    let (mut options, mut accepted) = (Options::default(), 0);
    for _ in 0..5000 {
        let mut text = [(); 2].map(|()| lines[random.usize(..lines.len())]).join(";");
        let donor = if random.bool() { STATEMENTS } else { "$0 ${1:z} $2 $3 ${:uid} $$ \"\" 99999999999 -(" };
        let (start, from) = (random.usize(..=text.len()), random.usize(..donor.len()));
        let piece = &donor[from..(from + random.usize(..6)).min(donor.len())];
        text.replace_range(start..(start + random.usize(..3)).min(text.len()), piece);
        (options.core, options.assembly) =
            (Core::parse(["rv32i", "rv32ec", RICHEST][random.usize(..3)]), random.bool());
        accepted += usize::from(tsugi_codegen::compile_statement(&text, &options).is_ok());
    }
    assert!((100..4000).contains(&accepted), "{accepted} are accepted");
}
