//! The examples of `linker-scripts.md`, whose comments must be true for both GNU ld and Tsugi.
//!
//! A comment's clauses are divided by semicolons. `NAME at ADDRESS`, `NAME stored at ADDRESS` and `NAME is VALUE` are
//! claims about an output section or a symbol.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use libtest_mimic::Failed;
use tsugi_harness::process::succeed;

use crate::TSUGI;

const MEMORY: &str = "MEMORY { rom : ORIGIN = 0x1000, LENGTH = 4K  ram : ORIGIN = 0x8000, LENGTH = 4K }";

/// Each input section that the example names, in the order of the alphabet, with a variable that is named for it.
fn assembly(example: &str) -> String {
    let is_part_of_name = |letter: char| letter.is_ascii_lowercase() || "._".contains(letter);
    let is_input = |word: &&str| word.len() > 1 && word.starts_with('.') && !word.ends_with('.');
    let in_rules = example.split("*(").skip(1).filter_map(|rule| rule.split(')').next());
    let orphans = example.split("no rule for ").skip(1).filter_map(|rest| rest.split(';').next());
    let words = in_rules.chain(orphans).flat_map(|list| list.split(|letter| !is_part_of_name(letter)));
    let section = |name: &str| {
        let flags = match name {
            _ if name.starts_with(".text") => "\"ax\"",
            _ if name.starts_with(".data") => "\"aw\"",
            _ if name.starts_with(".bss") => "\"aw\",@nobits",
            ".tbss" => "\"awT\",@nobits",
            _ => "\"a\"",
        };
        format!(".section {name},{flags}\n.p2align 2\n.globl {0}\n{0}: .zero 6\n", &name[1..])
    };
    words.filter(is_input).collect::<BTreeSet<_>>().into_iter().map(section).collect()
}

/// Everything that a comment could claim of the output.
fn facts(output: &str, folder: &Path) -> Result<BTreeSet<String>, Failed> {
    let number = |digits: &str| u64::from_str_radix(digits, 16).map(|value| format!("{value:#x}"));
    let mut facts = BTreeSet::new();
    for line in succeed(&["objdump", "-hw", output], folder)?.lines() {
        if let [_, name, _, address, load_address, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
            && let (Ok(address), Ok(load_address)) = (number(address), number(load_address))
        {
            facts.extend([format!("{name} at {address}"), format!("{name} stored at {load_address}")]);
        }
    }
    for line in succeed(&["nm", "--defined-only", output], folder)?.lines() {
        if let [value, _, name] = line.split(' ').collect::<Vec<_>>()[..] {
            let value = number(value)?;
            facts.extend(["at", "is"].map(|verb| format!("{name} {verb} {value}")));
        }
    }
    Ok(facts)
}

pub fn check(example: &str) -> Result<(), Failed> {
    let comments = example.split("/*").skip(1).filter_map(|rest| rest.split("*/").next());
    let is_claim = |clause: &&str| clause.contains(" at 0x") || clause.contains(" is 0x");
    let claims: Vec<&str> =
        comments.flat_map(|comment| comment.split([';', ':'])).map(str::trim).filter(is_claim).collect();
    if claims.is_empty() {
        return Err(format!("this example claims nothing:\n{example}").into());
    }
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let folder = scratch.path();
    let memory = if example.contains("> r") && !example.contains("MEMORY") { MEMORY } else { "" };
    let body = if example.contains("SECTIONS") { example.into() } else { format!("SECTIONS {{\n{example}}}") };
    fs::write(folder.join("t.ld"), format!("{memory}\n{body}"))?;
    fs::write(folder.join("main.s"), assembly(example))?;
    succeed(&["x86_64-linux-gnu-as", "main.s", "-o", "main.o"], folder)?;
    for linker in ["x86_64-linux-gnu-ld", TSUGI] {
        succeed(&[linker, "-T", "t.ld", "main.o", "-o", "out"], folder)?;
        let facts = facts("out", folder)?;
        if let Some(claim) = claims.iter().find(|claim| !facts.contains(**claim)) {
            return Err(format!("for {linker}, `{claim}` is false in:\n{example}{facts:?}").into());
        }
    }
    Ok(())
}
