//! Random links of GCC's intermediate code: where its objects go, and the members that only generated code needs.

use fastrand::Rng;

const ARCHIVES: usize = 4;
const MEMBERS: usize = 3;

/// Equal constants merge in the order of loading, which is not that of the layout.
fn shared_constant(name: &str) -> String {
    let kind: u32 = name.bytes().map(u32::from).sum::<u32>() % 5;
    format!(".pushsection .rodata.cst4, \"aM\", %progbits, 4\n.long {kind}\n.popsection\n")
}

/// The calls in `asm` are hidden from the compiler's list of symbols, as library calls are.
fn source(name: &str, seen: &[String], hidden: &[String]) -> String {
    let declarations: String = seen.iter().map(|callee| format!("void {callee}(void);\n")).collect();
    let calls = seen.iter().map(|callee| format!("{callee}();"));
    let calls: String = calls.chain(hidden.iter().map(|callee| format!("__asm__(\"bl {callee}\");"))).collect();
    format!(
        "-- {name}.c --\n{declarations}__attribute__((used)) void {name}(void) {{ {calls} }}\n__asm__({:?});\n",
        shared_constant(name)
    )
}

fn assembly(name: &str, callees: &[String]) -> String {
    let calls: String = callees.iter().map(|callee| format!("bl {callee}\n")).collect();
    format!("-- {name}.s --\n.thumb\n.globl {name}\n.thumb_func\n{name}: bx lr\n{calls}{}", shared_constant(name))
}

pub fn case(seed: u64) -> String {
    let rng = &mut Rng::with_seed(seed);
    let member = |archive, number| format!("member{archive}_{number}");
    let some = |rng: &mut Rng, first: usize, most: usize| -> Vec<String> {
        (0..rng.usize(..=most)).map(|_| member(rng.usize(first..ARCHIVES), rng.usize(..MEMBERS))).collect()
    };
    let mut head = String::from("arch: arm\ncflags: -O1 -flto\ndriver: gcc\noutcome: either\n");
    let is_ir_in_archive = rng.u8(..3) == 0;
    let mut files = assembly("_start", &[some(rng, 0, 2), vec!["first".into()]].concat());
    files += &source("first", &some(rng, 0, 1), &some(rng, 0, 4));
    let mut line = Vec::new();
    for archive in 0..ARCHIVES {
        let names: Vec<String> = (0..MEMBERS).map(|number| member(archive, number)).collect();
        for name in &names {
            let earliest = if rng.u8(..5) == 0 { 0 } else { archive };
            files += &assembly(name, &some(rng, earliest, 1));
        }
        let extra = if is_ir_in_archive && archive == 0 { " first.o" } else { "" };
        head += &format!("archive: lib{archive}.a {}.o{extra}\n", names.join(".o "));
        line.push(format!("lib{archive}.a"));
    }
    for _ in 0..rng.usize(..3) {
        line.push(format!("lib{}.a", rng.usize(..ARCHIVES)));
    }
    for number in 0..rng.usize(..4) {
        let name = format!("other{number}");
        files += &if rng.bool() { assembly(&name, &[]) } else { source(&name, &[], &[]) };
        line.insert(rng.usize(..=line.len()), format!("{name}.o"));
    }
    if !is_ir_in_archive {
        line.insert(if rng.u8(..4) == 0 { rng.usize(..=line.len()) } else { 0 }, "first.o".into());
    }
    for _ in 0..rng.usize(..3) {
        let is_whole = rng.bool();
        let start = if is_whole { 0 } else { rng.usize(..line.len()) };
        line.insert(if is_whole { line.len() } else { rng.usize(start..=line.len()) }, "-Wl,--end-group".into());
        line.insert(start, "-Wl,--start-group".into());
    }
    let script = "SECTIONS { .text 0x1000 : { *(.text*) } .rodata : { *(.rodata*) } }";
    format!("{head}link: -nostdlib -T link.ld _start.o {}\n-- link.ld --\n{script}\n{files}", line.join(" "))
}
