//! The oracle: a compiler's output is assembled twice, once with instructions removed and lengthened. Following the
//! first object to the second's code must give what the assembler says in the second.

use std::collections::HashMap;
use std::fmt::Write;

use tsugi_base::offset_map::{OffsetMap, Splice};
use tsugi_dwarf::Place;

use crate::elf::Elf;
use crate::{Workshop, facts, link};

/// Puts a label on both sides of each instruction, and one on each exception table. Only calls stay, which keep RISC-V
/// code relaxable. All else becomes `nop`, so that no branch changes its size or loses its target.
fn labelled(assembly: &str, nop: &str, longest: u32, mut random: Option<fastrand::Rng>) -> String {
    let lines: Vec<&str> = assembly.lines().collect();
    let is_instruction = |line: &str| line.strip_prefix('\t').is_some_and(|it| it.starts_with(char::is_alphabetic));
    let is_inner = |others: &mut dyn Iterator<Item = &&str>| {
        let is_edge =
            |line: &str| ["cfi_startproc", "cfi_endproc", "section", ".text"].iter().any(|it| line.contains(it));
        others.filter(|line| is_instruction(line) || is_edge(line)).take(1).any(|line| is_instruction(line))
    };
    let mut text = String::new();
    for (number, &line) in lines.iter().enumerate() {
        let table = [".LLSDAC", ".LLSDA", "GCC_except_table"].iter().find_map(|prefix| line.strip_prefix(prefix));
        if table.is_some_and(|rest| rest.starts_with(|it: char| it.is_ascii_digit())) {
            writeln!(text, "lsda_{number}:").unwrap();
        }
        if !is_instruction(line) {
            writeln!(text, "{line}").unwrap();
            continue;
        }
        let is_call = matches!(line.split_whitespace().next(), Some("call" | "callq" | "tail" | "bl"));
        let instruction = if is_call { line } else { nop };
        // Without a first or a last instruction, the assembler would end a list early or drop a row.
        let may_go =
            !is_call && is_inner(&mut lines[..number].iter().rev()) && is_inner(&mut lines[number + 1..].iter());
        let new = match random.as_mut().map_or(u32::MAX, |random| random.u32(..400)) {
            0..60 if may_go => String::new(),
            60..120 => format!("{instruction}\n{nop}"),
            120..140 => format!("{instruction}\n.space 60"),
            140..150 => format!("{instruction}\n.space 300"),
            150 => format!("{instruction}\n.space {longest}"),
            _ => instruction.into(),
        };
        writeln!(text, "start_{number}:\n{new}\nend_{number}:").unwrap();
    }
    text
}

fn moves_between(old: &Elf, new: &Elf) -> Vec<OffsetMap> {
    let [old_places, new_places]: [HashMap<&str, Place>; 2] =
        [old, new].map(|elf| elf.symbols.iter().map(|(name, place)| (name.as_str(), *place)).collect());
    let mut splices = vec![Vec::new(); old.sections.len()];
    for (name, start) in old.symbols.iter().filter(|(name, _)| name.starts_with("start_")) {
        let end = name.replace("start_", "end_");
        let new_length = new_places[&*end].offset - new_places[&**name].offset;
        splices[start.section].push(Splice { old: start.offset..old_places[&*end].offset, new_length });
    }
    let map_of = |mut splices: Vec<Splice>| {
        splices.sort_by_key(|splice| splice.old.start);
        OffsetMap::new(splices.into_iter().filter(|it| it.old.end - it.old.start != it.new_length))
    };
    splices.into_iter().map(map_of).collect()
}

fn compare(compile: &str, assemble: &str, nop: &str) {
    let workshop = Workshop::new();
    workshop.run(compile);
    let assembly = std::fs::read_to_string(workshop.path("compiled.s")).unwrap();
    // Clang 22 gives a row of RISC-V code the wrong address after a step of more than 60,000 bytes.
    let longest = if assemble.contains("CLANG") { 17_000 } else { 66_000 };
    let old = workshop.assemble(assemble, &labelled(&assembly, nop, longest, None));
    let old_facts = facts::of(&old).unwrap();
    for kind in ["scope", "location", "row", "frame", "call site"] {
        assert!(old_facts.lines.iter().any(|line| line.starts_with(kind)), "`{compile}` gives no {kind}");
    }
    for seed in tsugi_harness::seeds(2) {
        let new = workshop.assemble(assemble, &labelled(&assembly, nop, longest, Some(fastrand::Rng::with_seed(seed))));
        let context = format!("`{compile}`, seed {seed}");
        let followed = link::rewritten(&old, moves_between(&old, &new))
            .unwrap_or_else(|error| panic!("{context}: {} {error:?}", old.sections[error.place.section].name));
        let [ours, theirs] = [&followed, &new].map(|elf| facts::of(elf).unwrap());
        ours.lines.iter().zip(&theirs.lines).for_each(|(ours, theirs)| assert_eq!(ours, theirs, "{context}"));
        assert_eq!(ours.lines.len(), theirs.lines.len(), "{context}");
        assert_ne!(ours.lines, old_facts.lines, "{context}");
        if assembly.contains(".LVUS") {
            assert_eq!(ours.views, old_facts.views, "{context}");
        }
    }
}

/// Each of `variants` holds flags for the compiler, and `target` is for the assembler too.
fn compare_all(target: &str, nop: &str, variants: &[&str]) {
    for flags in variants {
        // Clang must be told again which version of the line table to write.
        let version = flags.split(' ').find(|flag| flag.starts_with("-gdwarf-")).filter(|_| target.contains("CLANG"));
        let compile = format!("{target} -g {flags} -S \"$PROGRAMS/handlers.cc\" -o compiled.s");
        compare(&compile, &format!("{target} {}", version.unwrap_or_default()), nop);
    }
}

const VARIANTS: &[&str] = &["-O2", "-Os -gdwarf-4 -ffunction-sections", "-O2 -gdwarf-2", "-O1 -gdwarf-3"];

#[test]
fn gcc_for_thumb() {
    compare_all("arm-none-eabi-gcc -mcpu=cortex-m3 -mthumb", "nop.w", VARIANTS);
}

#[test]
fn gcc_for_big_endian_thumb() {
    compare_all("arm-none-eabi-gcc -mcpu=cortex-m3 -mthumb -mbig-endian", "nop.w", &["-O2 -ffunction-sections"]);
}

#[test]
fn clang_for_thumb() {
    compare_all("$CLANG --target=thumbv7m-none-eabi -march=armv7-m -mcpu=cortex-m3", "nop.w", VARIANTS);
}

#[test]
fn gcc_for_riscv() {
    compare_all("riscv64-unknown-elf-gcc -march=rv32imac -mabi=ilp32", "nop", VARIANTS);
    compare_all("riscv64-unknown-elf-gcc -march=rv64imac -mabi=lp64 -mno-relax", "nop", &VARIANTS[..2]);
}

#[test]
fn clang_for_riscv() {
    let target = "$CLANG --target=riscv32-unknown-elf -march=rv32imac -mabi=ilp32";
    compare_all(target, "nop", VARIANTS);
    compare_all(&format!("{target} -mno-relax"), "nop", &["-O2 -ffunction-sections"]);
    compare_all("$CLANG --target=riscv64-unknown-elf -march=rv64imac -mabi=lp64 -gdwarf64", "nop", &["-O2"]);
}

#[test]
fn rustc() {
    for version in [4, 5] {
        let flags = format!("--crate-type lib --edition 2024 -g -C opt-level=s -C dwarf-version={version}");
        let compile =
            format!("rustc {flags} --target x86_64-unknown-linux-gnu --emit asm=compiled.s \"$PROGRAMS/drops.rs\"");
        compare(&compile, &format!("$CLANG --target=x86_64-linux-gnu -gdwarf-{version}"), "nop");
    }
}
