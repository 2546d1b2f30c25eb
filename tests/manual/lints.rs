//! The `diff` blocks of `lints.md`. Before the change, a script must raise the lint of its heading, and after it, not.

use libtest_mimic::Failed;

use crate::example::{ARM, Example};
use crate::{TSUGI, parts};

pub struct Mending {
    pub lint: String,
    changes: String,
    /// From an `asm` block under the same heading.
    assembly: String,
}

pub fn mendings(page: &str) -> Vec<Mending> {
    let entries = page.split("\n### ").skip(1).filter_map(|entry| entry.split_once('\n'));
    let mendings = entries.filter_map(|(lint, entry)| {
        let block = |language| parts(entry).find_map(|(is_block, it)| it.strip_prefix(language).filter(|_| is_block));
        let (changes, assembly) = (block("diff\n")?, block("asm\n").unwrap_or(""));
        Some(Mending { lint: lint.into(), changes: changes.into(), assembly: assembly.into() })
    });
    mendings.collect()
}

/// Start-up code uses the script's symbols, and several lints count on that.
fn start_up_code(script: &str) -> String {
    let assigned = script.split(" = ").filter_map(|before| before.rsplit([' ', '\n']).next());
    let words: String = assigned.filter(|name| name.starts_with('_')).map(|name| format!(".word {name}\n")).collect();
    format!(".pushsection .text\n.globl reset\n.type reset, %function\nreset: bx lr\n{words}.popsection\n")
}

pub fn check(mending: &Mending) -> Result<(), Failed> {
    let lint = &mending.lint;
    for (other_side, is_mistake) in [('+', true), ('-', false)] {
        let lines = mending.changes.lines().filter(|line| !line.starts_with(other_side));
        let script: String = lines.flat_map(|line| [&line[1..], "\n"]).collect();
        let example = Example::build(&script, &(start_up_code(&script) + &mending.assembly), ARM)?;
        let link = example.link(&[TSUGI, &format!("--lint={lint}")])?;
        let said = String::from_utf8(link.stderr)?;
        if said.contains(&format!("warning[{lint}]")) != is_mistake || !(is_mistake || link.status.success()) {
            return Err(format!("for\n{script}Tsugi says:\n{said}").into());
        }
    }
    Ok(())
}
