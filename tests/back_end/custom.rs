//! `--isa`: the worked example, what patterns can match, and the messages for mistakes.

use crate::Trials;
use crate::workshop::Workshop;

const ANDN: &str = "andn 0100000 rs2 rs1 111 rd 0110011";

pub fn add(trials: &mut Trials) {
    trials.add("isa/example-shrinks-and-runs", example);
    trials.add("isa/patterns", patterns);
    trials.add("isa/mistakes", mistakes);
}

fn example(workshop: &Workshop) {
    for name in ["Makefile", "bitmanip.isa", "digest.c", "start.s"] {
        workshop.copy(&format!("examples/custom-instructions/{name}"), name);
    }
    let printed = tsugi_harness::process::succeed(
        &["make", "-s", concat!("TSUGI=", env!("CARGO_BIN_EXE_tsugi"))],
        &workshop.folder,
    )
    .unwrap();
    let [_, plain, custom, plain_digest, custom_digest] = printed.lines().collect::<Vec<_>>()[..] else {
        panic!("{printed}")
    };
    let size = |line: &str| line.split_whitespace().next().unwrap().parse::<u32>().unwrap();
    assert!(size(custom) * 3 < size(plain) * 2, "{printed}");
    workshop.gcc("rv32im", "-nostdlib digest.c start.s -lgcc -o reference");
    assert_eq!([plain_digest, custom_digest], [workshop.run("qemu-riscv32 reference").trim(); 2]);

    workshop.run("tsugi compile -S --isa bitmanip.isa build/digest.bc -o custom.s");
    workshop.gcc("rv32im", "-nostdlib custom.s start.s -o assembled");
    assert_eq!(workshop.run("qemu-riscv32 -cpu rv32,zba=true,zbb=true,zbs=true assembled").trim(), plain_digest);
}

fn patterns(workshop: &Workshop) {
    let cases = [
        (
            "mac rs3 00 rs2 rs1 000 rd 0001011 = add(mul(rs1, rs2), rs3)",
            "c + a * b",
            "0x60a5850b  # mac a0, a1, a0, a2",
        ),
        (
            "mux rs3 00 rs2 rs1 001 rd 0001011 = or(and(rs1, rs3), and(rs2, not(rs3)))",
            "(a & c) | (b & ~c)",
            "# mux a0, a0, a1, a2",
        ),
        ("czero 0000111 rs2 rs1 101 rd 0110011 = select(eq(rs2, 0), 0, rs1)", "b ? a : 0", "# czero a0, a0, a1"),
        ("muli imm[11:5] 00000 rs1 010 rd 0001011 = mul(rs1, imm)", "a * -96", "0xfa05250b  # muli a0, a0, -96"),
        ("twice 000000000000 rs1 011 rd 0001011 = shl(rs1, 1) | mul(rs1, rs1)", "a * a", "# twice a0, a0"),
    ];
    for (line, expression, expected) in cases {
        // As an editor on Windows saves it.
        workshop.write("one.isa", format!("\u{feff}# Größe\r\n\r\n\t{}  # a comment\r\n", line.replace(' ', " \t")));
        workshop.write("one.c", format!("int f(int a, int b, int c) {{ return {expression}; }}"));
        workshop.clang("rv32im", "-O2 one.c");
        let assembly = workshop.run("tsugi compile -S --isa one.isa one.bc -o -");
        assert!(assembly.contains(&format!("{expected}\n\tret")), "{line}\n{assembly}");
    }
}

fn mistakes(workshop: &Workshop) {
    workshop.write("empty.c", "");
    workshop.clang("rv32i", "empty.c");
    let deep = format!("{ANDN} = {}rs1", "not(".repeat(100_000));
    let cases = [
        ("andn 010000 rs2 rs1 111 rd 0110011 = and(rs1, rs2)", "2:6", "31 bits, not 32"),
        ("andn 0100000 rs2 rs 111 rd 0110011 = and(rs1, rs2)", "2:18", "`rs` is not a field"),
        ("andn 0100000 rs1 rs1 111 rd 0110011 = and(rs1, rs1)", "2:18", "`rs1` appears twice"),
        ("andn 0000000 rs2 rs1 111 rd 0110011 = and(rs1, rs2)", "2:6", "already that of `and`"),
        ("andn 0100000 rs2 rs1 111 rd 0110001 = and(rs1, rs2)", "2:6", "seven fixed bits"),
        ("andn 0100000 rs2 rs1 111 00000 0110011 = and(rs1, rs2)", "2:6", "no `rd`"),
        ("andn imm[32:21] rs1 111 rd 0001011 = and(rs1, imm)", "2:10", "bit number"),
        ("add 0100000 rs2 rs1 111 rd 0110011 = and(rs1, rs2)", "2:1", "already defined"),
        (ANDN, "2:36", "no pattern"),
        (&format!("{ANDN} = nand(rs1, rs2)"), "2:39", "`nand` is not an operation"),
        (&format!("{ANDN} = and(rs1)"), "2:39", "takes 2 operands"),
        (&format!("{ANDN} = and(rs1, rs3)"), "2:48", "the encoding has no `rs3`"),
        (&format!("{ANDN} = and(rs1, 7)"), "2:39", "does not use `rs2`"),
        (&format!("{ANDN} = and(rs1, 0x100000000)"), "2:48", "32-bit number"),
        (&format!("{ANDN} = and(rs1, rs2"), "2:51", "expected `)`"),
        (&format!("{ANDN} = and(rs1, rs2) é"), "2:53", "end of the line"),
        (&deep, "2:87", "at most 12 operations"),
    ];
    for (line, place, message) in cases {
        workshop.write("wrong.isa", format!("# A comment\n{line}\n"));
        workshop.refuses("tsugi compile --isa wrong.isa empty.bc", &[&format!("wrong.isa:{place}"), message]);
    }
}
