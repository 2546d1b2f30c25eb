//! Inputs past the limits of ELF's fields and of the system, which work; and past Tsugi's, which are refused at once.

use crate::Bench;

#[test]
fn more_than_65535_sections_are_read_and_written() {
    let bench = Bench::new();
    let section = |number| format!(".section s{number}, \"a\"\n.globl v{number}\nv{number}: .long {number}\n");
    bench.write("many.s", (0..70_000).map(section).collect::<String>());
    bench.run("$CC -c many.s; $TSUGI -r many.o -o joined.o; $TSUGI start.o joined.o; qemu-x86_64 a.out");
    let fields = |commands| bench.run(commands).split_whitespace().map(String::from).collect::<Vec<_>>();
    let (symbol, section) =
        (fields("$READELF -sW a.out | grep ' v69999$'"), fields("$READELF -SW a.out | grep ' s69999 '"));
    assert_eq!((format!("[{}]", symbol[6]), &symbol[1]), (section[0].clone(), &section[3]));
    let offset = usize::from_str_radix(&section[4], 16).unwrap();
    assert_eq!(std::fs::read(bench.path("a.out")).unwrap()[offset..][..4], 69_999u32.to_le_bytes());
}

#[test]
fn more_inputs_than_the_open_file_limit_are_linked() {
    let bench = Bench::new();
    bench.write("part.s", ".data\n.fill 20000, 1, 1\n");
    let sizes = bench.run(
        "$CC -c part.s; for n in $(seq 100); do cp part.o part$n.o; done; $AR rcT thin.a part?*.o
         ulimit -n 24; $TSUGI start.o part?*.o --whole-archive thin.a; $OBJDUMP -h a.out",
    );
    assert!(sizes.contains(&format!(" {:08x} ", 100_000 + 200 * 20_000)), "{sizes}");
    bench.write("part.c", "static int __attribute__((used)) value = 1;");
    bench.run(
        "$CLANG -flto -c part.c; for n in $(seq 60); do cp part.o ir$n.o; done; ulimit -n 24; $TSUGI start.o ir*.o",
    );
}

#[test]
fn each_limit_is_refused_within_little_memory_and_time() {
    let bench = Bench::new();
    let chain: String = (0..50_000).map(|number| format!("s{number} = s{};\n", number + 1)).collect();
    let scripts = [
        (format!("x = {}1{};", "(".repeat(100_000), ")".repeat(100_000)), "", "500"),
        (format!("x = {}1;", "1 + ".repeat(100_000)), "", "500"),
        (format!("x = {}1;", "~".repeat(100_000)), "", "500"),
        (format!("INPUT({}start.o{})", "AS_NEEDED(".repeat(100_000), ")".repeat(100_000)), "", "link.ld"),
        (format!("SECTIONS {{ .a : {{ *({}a{}) }} }}", "SORT(".repeat(100_000), ")".repeat(100_000)), "", "link.ld"),
        ("INCLUDE link.ld\nINCLUDE link.ld".into(), "", "32"),
        ("INPUT(link.ld link.ld)".into(), "", "16"),
        (chain, "", "undefined symbol"),
        ("SECTIONS { .text 0 : { *(.text) } .data 0x100000000 : { *(.data) } }".into(), "--oformat=binary", "GiB"),
        ("SECTIONS { .text : { *(.text) . += 0x10000000000; } }".into(), "", "GiB"),
        ("SECTIONS { .text : { *(.text) . += 0x80000000; } }".into(), "--oformat=ihex", "limit is 1 GiB"),
        ("SECTIONS { .text : { *(.text) } }".into(), "--oformat=srec -e 0x100000000", "entry point is at 0x100000000"),
    ];
    let link = "ulimit -v 4000000; ulimit -t 30; ulimit -f 100000; $TSUGI --threads=1 start.o";
    for (script, option, word) in scripts {
        bench.write("link.ld", script);
        bench.expect_refusal(&format!("{link} -T link.ld {option}"), &[word]);
    }
    // Each file includes the next one twice.
    (0..20).for_each(|n| bench.write(&format!("{n}.ld"), format!("INCLUDE {0}.ld\nINCLUDE {0}.ld\n", n + 1)));
    bench.write("20.ld", "");
    bench.expect_refusal(&format!("{link} -T 0.ld"), &["10000 files"]);
    bench.write("packed.s", ".section .zdebug_info\n.ascii \"ZLIB\"\n.byte 0, 0, 0, 2, 0, 0, 0, 0\n");
    bench.expect_refusal(&format!("$CC -c packed.s; {link} packed.o"), &["packed.o", "would decompress to 8 GiB"]);
    // An assembler would pad the object to such an alignment, so the first section's header is changed instead.
    let mut object = std::fs::read(bench.path("packed.o")).unwrap();
    let headers = u64::from_le_bytes(object[0x28..0x30].try_into().unwrap()) as usize;
    object[headers + 64 + 48..][..8].copy_from_slice(&(8u64 << 30).to_le_bytes());
    bench.write("aligned.o", object);
    bench.expect_refusal(&format!("{link} aligned.o"), &["aligned.o", "4 GiB"]);
    bench.write("again", "@again @again");
    bench.expect_refusal(&format!("{link} @again"), &["`again` includes itself"]);
    bench.expect_refusal(&format!("{link} /dev/zero"), &["256 MiB"]);
    bench.expect_refusal(&format!("{link} @/dev/zero"), &["256 MiB"]);
}

#[test]
fn texts_that_name_each_other_are_bounded() {
    let (bench, link) = (Bench::new(), "ulimit -v 1000000; ulimit -t 30; $TSUGI --threads=1 start.o");
    for n in 0..15 {
        bench.write(&format!("{n}.ld"), format!("INPUT({})", format!("{}.ld ", n + 1).repeat(6)));
        bench.write(&format!("{n}.rsp"), format!("@{}.rsp ", n + 1).repeat(6));
    }
    bench.run("touch 15.ld 15.rsp");
    bench.expect_refusal(&format!("{link} 0.ld"), &["50000 files"]);
    bench.expect_refusal(&format!("{link} @0.rsp"), &["2000 response files"]);
    bench.write("15.rsp", "start.o ".repeat(100_000));
    bench.expect_refusal(&format!("{link} @0.rsp"), &["8 MiB"]);
    bench.write("self.rsp", "start.o ".repeat(100_000) + "@./self.rsp");
    bench.expect_refusal(&format!("{link} @self.rsp"), &["includes itself"]);
}

#[test]
fn each_subcommand_stops_reading_an_endless_input() {
    let bench = Bench::new();
    for command in ["size /dev/zero", "why /dev/zero x", "diff /dev/zero /dev/zero", "check /dev/zero"] {
        bench.expect_refusal(&format!("ulimit -v 4000000; $TSUGI {command}"), &["256 MiB"]);
    }
}

#[test]
fn a_layout_that_never_settles_is_refused() {
    let bench = Bench::new();
    let pair = |name| {
        format!(
            ".section .{name}, \"a\"\n{name}: .byte 0\n.section .table.{name}, \"ao\", @progbits, {name}\n.globl of_{name}\nof_{name}: .byte 0\n"
        )
    };
    bench.write("pair.s", pair("a") + &pair("b"));
    // The table is sorted by address, and the script always puts `.a` where the table says that it is not.
    bench.write(
        "link.ld",
        "SECTIONS { .table 0x100 : { *(.table.*) } .a (of_a < of_b ? 0x3000 : 0x1000) : { *(.a) } .b 0x2000 : { *(.b) } }",
    );
    bench.expect_refusal(
        "$CC -c pair.s; ulimit -t 30; $TSUGI pair.o -T link.ld",
        &["1000 rounds", "`.table` keeps changing"],
    );
}
