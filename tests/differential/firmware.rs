//! Random images that relocate themselves: `-pie` or `-shared` by script, with their dynamic tables in the image.

use fastrand::Rng;

struct Cpu {
    arch: &'static str,
    word: &'static str,
    /// Code that loads `SYMBOL` from the GOT, and code that calls it.
    load: &'static str,
    call: &'static str,
}

const CPUS: [Cpu; 4] = [
    Cpu {
        arch: "aarch64",
        word: ".quad",
        load: "adrp x0, :got:SYMBOL\nldr x0, [x0, :got_lo12:SYMBOL]",
        call: "bl SYMBOL",
    },
    Cpu { arch: "riscv64-linux", word: ".quad", load: ".option pic\nla a0, SYMBOL", call: "call SYMBOL@plt" },
    Cpu { arch: "arm", word: ".long", load: ".long SYMBOL(GOT)", call: "bl SYMBOL" },
    Cpu { arch: "x86_64", word: ".quad", load: "pushq SYMBOL@GOTPCREL(%rip)", call: "call SYMBOL@PLT" },
];
/// The kinds of section that the script's symbols are listed under. A kernel copies those letters into its image.
const LETTERS: &str = "$NM out | grep -wE 'in_data|in_empty|between|aligned|alias|constant|_DYNAMIC'";
const OBJECTS: usize = 3;

fn pick<'c>(rng: &mut Rng, choices: &[&'c str]) -> &'c str {
    choices[rng.usize(..choices.len())]
}

fn object(rng: &mut Rng, cpu: &Cpu, number: usize, defined: &[String], others: &[String], makes_calls: bool) -> String {
    let mut text = format!("-- o{number}.s --\n.text\n.global entry{number}\nentry{number}: nop\nnop\n");
    let own = defined.iter().skip(number).step_by(OBJECTS);
    for name in own {
        let is_code = name.starts_with('f');
        text += if is_code { ".text\n" } else { pick(rng, &[".data\n", ".bss\n", ".section .rodata\n"]) };
        text += &format!("{} {name}\n", pick(rng, &[".global", ".global", ".weak"]));
        text += &pick(rng, &["", "", "", ".hidden NAME\n", ".protected NAME\n"]).replace("NAME", name);
        text += &format!(
            ".type {name}, %{}\n{name}: .zero 8\n.size {name}, 8\n",
            if is_code { "function" } else { "object" }
        );
    }
    text += &others
        .iter()
        .filter(|name| name.ends_with("private"))
        .map(|name| format!(".hidden {name}\n"))
        .collect::<String>();
    text += ".weak missing\n.section .data.local, \"aw\"\nlocal: .zero 8\n";
    for _ in 0..rng.usize(..8) {
        let all = if rng.u8(..4) == 0 { others } else { defined };
        let name = if rng.u8(..5) == 0 { "local" } else { &all[rng.usize(..all.len())] };
        text += &match rng.u8(..4) {
            0 => format!(".text\n{}\n", cpu.load.replace("SYMBOL", name)),
            1 if name.starts_with('f') && makes_calls => format!(".text\n{}\n", cpu.call.replace("SYMBOL", name)),
            _ => {
                let section = pick(rng, &[".data", ".data.rel.ro", ".data.early", ".init_array", ".discard"]);
                format!(".section {section}, \"aw\"\n.balign 8\n{} {name} + {}\n", cpu.word, rng.u8(..2) * 4)
            }
        };
    }
    text
}

fn script(rng: &mut Rng, start: &str, has_versions: bool) -> String {
    let mut sections = vec![
        ".rodata : { *(.rodata*) }",
        ".data : { *(.data*) in_data = .; PROVIDE(provided = .); . += 8; }",
        "PROVIDE(private = entry1); PROVIDE(f_private = entry2); set_private = entry0;",
        "between = .; alias = between;",
        ".bss : { *(.bss) }",
        "/DISCARD/ : { *(.discard) }",
        ".empty : { in_empty = .; *(.nothing) }",
    ];
    let optional: [&[&str]; 9] = [
        &[". = ALIGN(64); aligned = .;"],
        &[".dynsym : { *(.dynsym) }"],
        &[".dynstr : { *(.dynstr) }"],
        &[".hash : { *(.hash) }", ".hashes : { *(.gnu.hash .hash) }"],
        &[".dynamic : { *(.dynamic) }"],
        &[".got : { *(.got.plt) *(.got) }", ".got : { *(.got) } .got.plt : { *(.got.plt) }"],
        &[".rela.dyn : { *(.rela*) } .rel.dyn : { *(.rel.*) }", ".fixups : { *(.rela.* .rel.*) }"],
        &["/DISCARD/ : { *(.interp) }"],
        &[".init_array : { KEEP(*(.init_array)) }"],
    ];
    for choices in optional {
        if rng.bool() {
            sections.insert(rng.usize(..=sections.len()), pick(rng, choices));
        }
    }
    if !has_versions && rng.u8(..3) == 0 {
        let discards = [
            "/DISCARD/ : { *(.dynsym .dynstr .hash .gnu.hash) }",
            "/DISCARD/ : { *(.dynsym .dynstr .hash .gnu.hash .dynamic) }",
        ];
        sections.insert(0, pick(rng, &discards));
    }
    format!(
        "-- link.ld --\nSECTIONS {{\n. = {start};\n.text : {{ *(.text) }}\n{}\n}}\nconstant = 0x1230;\n",
        sections.join("\n")
    )
}

pub fn case(seed: u64) -> String {
    let rng = &mut Rng::with_seed(seed);
    let cpu = &CPUS[rng.usize(..CPUS.len())];
    let count = [4, 10, 60][rng.usize(..3)];
    let defined: Vec<String> =
        (0..count).map(|n| format!("{}{}_{n}", pick(rng, &["f", "f_v", "v"]), rng.u8(..3))).collect();
    let mode = pick(
        rng,
        &[
            "-pie --no-dynamic-linker",
            "-pie --no-dynamic-linker",
            "-pie",
            "-shared -Bsymbolic",
            "-shared -Bsymbolic",
            "-shared",
        ],
    );
    let mut others = ["in_data", "provided", "between", "alias", "missing", "constant"].map(String::from).to_vec();
    // Calls through the PLT are not GNU ld's.
    let makes_calls = mode != "-shared";
    // GNU ld for x86-64 fails on a library's constants, and lists a program's missing symbols by another rule.
    others.truncate(if cpu.arch == "x86_64" && mode != "-pie --no-dynamic-linker" { 3 } else { 6 });
    let mut options = vec![mode, pick(rng, &["", "", "--hash-style=sysv", "--hash-style=gnu", "--hash-style=both"])];
    options.push(pick(rng, &["", "", "", "--gc-sections", "-z now", "-E", "--hash-size=31", "-z norelro"]));
    options.extend((cpu.arch == "aarch64" && rng.bool()).then_some("--no-apply-dynamic-relocs"));
    let has_versions = mode.contains("shared") && rng.u8(..3) == 0;
    options.extend(has_versions.then_some("-soname boot.so --version-script versions"));
    if mode != "-shared" && !has_versions {
        others.extend(["private", "f_private", "set_private"].map(String::from));
    }
    let files = pick(rng, &["-T link.ld o0.o o1.o o2.o", "o0.o o1.o o2.o -T link.ld"]);
    // A program that names a loader must have room for its headers.
    let start = if mode == "-pie" { "0x1400" } else { pick(rng, &["0", "0x1000", "0x40000000"]) };
    let flags = if cpu.arch == "arm" { "cflags: -mcpu=cortex-a7 -marm\n" } else { "" };
    let objects: String = (0..OBJECTS).map(|number| object(rng, cpu, number, &defined, &others, makes_calls)).collect();
    format!(
        "# Seed {seed}\narch: {}\n{flags}same: {LETTERS}\nlink: -e entry0 {} {files}\n{}{objects}\
         -- versions --\nFIRST {{ global: f*; }};\nSECOND {{ global: entry*; local: *; }} FIRST;\n",
        cpu.arch,
        options.join(" "),
        script(rng, start, has_versions)
    )
}
