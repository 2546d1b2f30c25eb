//! The `ld` blocks of the pages on scripts. What their comments claim must be true for Tsugi and for the other linker.
//!
//! A comment that starts with `lld:` is about lld and Tsugi in lld's dialect, and one with `Tsugi:` about Tsugi alone.
//! Any other is about GNU ld and Tsugi. An `asm` block adds to the object of the next example.

use std::collections::BTreeSet;

use libtest_mimic::Failed;

use crate::example::{Example, comments};
use crate::{TSUGI, parts};

/// Each example's script, with its assembly.
pub fn examples(page: &str) -> Vec<(String, String)> {
    let (mut examples, mut assembly) = (Vec::new(), "");
    for (_, block) in parts(page).filter(|(is_block, _)| *is_block) {
        match block.split_once('\n') {
            Some(("asm", text)) => assembly = text,
            Some(("ld", script)) => examples.push((script.into(), std::mem::take(&mut assembly).into())),
            _ => {}
        }
    }
    examples
}

/// Everything that a comment could claim of the output.
fn facts(example: &Example) -> Result<BTreeSet<String>, Failed> {
    let number = |digits: &str| u64::from_str_radix(digits.trim_start_matches("0x"), 16);
    let mut facts = BTreeSet::new();
    let dump = example.tool("objdump", &["-fphtsw", "out"])?;
    let (tables, contents) = dump.split_once("Contents of section ").unwrap_or((&dump, ""));
    let (headers, symbols) = tables.split_once("SYMBOL TABLE:").ok_or("objdump lists no symbols")?;
    for line in headers.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["start", "address", entry] => facts.extend([format!("the entry point at {:#x}", number(entry)?)]),
            [index, name, size, address, load_address, _, _, ..] if index.parse::<u32>().is_ok() => facts.extend([
                format!("{name} at {:#x}", number(address)?),
                format!("{name} has {} bytes", number(size)?),
                match line.contains("LOAD") {
                    true => format!("{name} is stored"),
                    false => format!("{name} is not stored"),
                },
                format!("{name} stored at {:#x}", number(load_address)?),
            ]),
            _ => {}
        }
    }
    for line in symbols.lines().filter(|line| !line.contains("*UND*")) {
        if let [value, .., name] = line.split_whitespace().collect::<Vec<_>>()[..]
            && let Ok(value) = number(value)
        {
            facts.extend(["at", "is"].map(|verb| format!("{name} {verb} {value:#x}")));
        }
    }
    for (name, rows) in contents.split("Contents of section ").filter_map(|part| part.split_once(":\n")) {
        let digits = rows.lines().filter_map(|row| row.trim_start().split("  ").next());
        let words: Vec<&str> = digits.flat_map(|row| row.split(' ').skip(1)).collect();
        facts.insert(format!("{name} holds {}", words.join(" ")));
    }
    Ok(facts)
}

fn is_claim(clause: &str) -> bool {
    let is_of_size = clause.contains(" has ") && clause.ends_with(" bytes");
    let verbs = [" at 0x", " is 0x", " is stored", " is not stored", " is left out", " holds ", "an error"];
    is_of_size || verbs.iter().any(|verb| clause.contains(verb))
}

/// A link that was refused has no facts.
fn is_true(claim: &str, facts: &BTreeSet<String>) -> bool {
    match claim.strip_suffix(" is left out") {
        Some(name) => !facts.is_empty() && !facts.iter().any(|fact| fact.starts_with(&format!("{name} at "))),
        None => facts.contains(claim) || claim == "an error" && facts.is_empty(),
    }
}

pub fn check(script: &str, assembly: &str, toolchain: &'static str) -> Result<(), Failed> {
    let claims_on = |whom: &str| -> Vec<&str> {
        let subject = |comment: &str| ["lld:", "Tsugi:"].into_iter().find(|it| comment.starts_with(it)).unwrap_or("");
        let clauses = comments(script).filter(|it| subject(it) == whom).flat_map(|it| it.split([';', ':']));
        clauses.map(str::trim).filter(|clause| is_claim(clause)).collect()
    };
    let example = Example::build(script, assembly, toolchain)?;
    let links: [(&[&str], Vec<&str>); 4] = [
        (&[&example.gnu_ld()], claims_on("")),
        (&[TSUGI], [claims_on(""), claims_on("Tsugi:")].concat()),
        (&["ld.lld-22"], claims_on("lld:")),
        (&[TSUGI, "--dialect=lld"], claims_on("lld:")),
    ];
    if links.iter().all(|(_, claims)| claims.is_empty()) {
        return Err(format!("this example claims nothing:\n{script}").into());
    }
    let mut faults = String::new();
    for (linker, claims) in links.iter().filter(|(_, claims)| !claims.is_empty()) {
        let link = example.link(linker)?;
        let facts = match link.status.code() {
            Some(0) => facts(&example)?,
            Some(1) => BTreeSet::new(),
            _ => return Err(format!("{} ended with {} on:\n{script}", linker.join(" "), link.status).into()),
        };
        for claim in claims.iter().filter(|claim| !is_true(claim, &facts)) {
            let subject = format!("{} ", claim.split(' ').next().unwrap_or(""));
            let found: Vec<&String> = facts.iter().filter(|fact| fact.starts_with(&subject)).collect();
            let said = String::from_utf8_lossy(&link.stderr);
            faults += &format!("for {}, `{claim}` is false: {found:?}\n{said}", linker.join(" "));
        }
    }
    if faults.is_empty() { Ok(()) } else { Err(format!("{script}{faults}").into()) }
}
