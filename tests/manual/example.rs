//! Makes a whole link of a few lines of script: the regions and `SECTIONS` around them, and an object for their rules.
//!
//! A comment's clauses are divided by semicolons. `inputs: .b .a` gives the object's sections where the rules do not,
//! `options: ...` adds to the command line, and `for RISC-V` chooses that CPU. A script that mentions `uart`
//! also finds `uart.o`, and `libhal.a` with that member.

use std::collections::BTreeSet;
use std::fs;
use std::process::Output;

use libtest_mimic::Failed;
use tempfile::TempDir;
use tsugi_harness::process::{run, succeed};

const MEMORY: &str = "MEMORY { rom : ORIGIN = 0x1000, LENGTH = 4K  ram : ORIGIN = 0x8000, LENGTH = 4K }";

pub const ARM: &str = "arm-none-eabi";
pub const X86_64: &str = "x86_64-linux-gnu";
const RISC_V: &str = "riscv64-unknown-elf";

pub fn comments(script: &str) -> impl Iterator<Item = &str> {
    script.split("/*").skip(1).filter_map(|rest| rest.split("*/").next()).map(str::trim)
}

fn clause<'a>(script: &'a str, opening: &str) -> Option<&'a str> {
    comments(script).flat_map(|comment| comment.split(';')).find_map(|clause| clause.trim().strip_prefix(opening))
}

/// Each input section that the script names, in the order of the alphabet.
fn named_sections(script: &str) -> Vec<&str> {
    let is_part_of_name = |letter: char| letter.is_ascii_lowercase() || "._".contains(letter);
    let is_generated = |word: &str| [".eh_frame", ".got", ".got.plt", ".dynamic", ".interp"].contains(&word);
    let is_input = |word: &&str| word.len() > 1 && word.starts_with('.') && !word.ends_with('.') && !is_generated(word);
    let in_rules = script.split("*(").skip(1).filter_map(|rule| rule.split(')').next());
    let orphans = script.split("no rule for ").skip(1).filter_map(|rest| rest.split([';', ' ']).next());
    let words = in_rules.chain(orphans).flat_map(|list| list.split(|letter| !is_part_of_name(letter)));
    words.filter(is_input).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Six bytes, with a variable that is named for the section.
fn section(name: &str) -> String {
    let flags = match name {
        _ if name.starts_with(".text") => "\"ax\"",
        _ if name.starts_with(".data") => "\"aw\"",
        _ if name.starts_with(".bss") => "\"aw\",%nobits",
        ".tbss" => "\"awT\",%nobits",
        ".init_array" => "\"aw\"",
        _ => "\"a\"",
    };
    let (variable, byte) = (&name[1..], u8::from(!flags.contains("nobits")));
    format!(".section {name},{flags}\n.p2align 2\n.globl {variable}\n{variable}: .fill 6, 1, {byte}\n")
}

pub struct Example {
    folder: TempDir,
    toolchain: &'static str,
    options: Vec<String>,
}

impl Example {
    /// `assembly` goes at the end of the object. What it defines itself is not generated.
    pub fn build(script: &str, assembly: &str, usual_toolchain: &'static str) -> Result<Self, Failed> {
        let example = Self {
            folder: tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?,
            toolchain: if clause(script, "for RISC-V").is_some() { RISC_V } else { usual_toolchain },
            options: clause(script, "options: ").unwrap_or("").split_whitespace().map(String::from).collect(),
        };
        let memory = if script.contains("> r") && !script.contains("MEMORY") { MEMORY } else { "" };
        let is_whole = script.contains("SECTIONS") || script.contains("MEMORY");
        let body = if is_whole { script.into() } else { format!("SECTIONS {{\n{script}}}") };
        fs::write(example.folder.path().join("board.ld"), format!("{memory}\n{body}"))?;

        let inputs = clause(script, "inputs: ").map_or_else(|| named_sections(script), |it| it.split(' ').collect());
        let is_written = |name: &&str| *name == ".uart" || assembly.split([' ', ',', '\n']).any(|word| word == *name);
        let generated: String = inputs.into_iter().filter(|name| !is_written(name)).map(section).collect();
        example.assemble("main", &(generated + assembly))?;
        if script.contains("uart") {
            example.assemble("uart", &section(".uart"))?;
            example.tool("ar", &["rc", "libhal.a", "uart.o"])?;
        }
        Ok(example)
    }

    fn assemble(&self, name: &str, source: &str) -> Result<String, Failed> {
        fs::write(self.folder.path().join("source.s"), source)?;
        self.tool("as", &["source.s", "-o", &format!("{name}.o")])
    }

    pub fn gnu_ld(&self) -> String {
        format!("{}-ld", self.toolchain)
    }

    /// Runs one of binutils for the example's CPU.
    pub fn tool(&self, name: &str, arguments: &[&str]) -> Result<String, Failed> {
        Ok(succeed(&[&[&*format!("{}-{name}", self.toolchain)], arguments].concat(), self.folder.path())?)
    }

    pub fn run(&self, command: &[&str]) -> Result<Output, Failed> {
        Ok(run(command, self.folder.path())?)
    }

    /// Writes `out`.
    pub fn link(&self, linker: &[&str]) -> Result<Output, Failed> {
        let options: Vec<&str> = self.options.iter().map(String::as_str).collect();
        self.run(&[linker, &["-T", "board.ld"], &options, &["main.o", "-o", "out"]].concat())
    }
}
