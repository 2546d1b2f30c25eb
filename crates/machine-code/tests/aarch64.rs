//! AArch64 summaries, held against llvm-objdump's text of random words.

use std::process::Command;

use tsugi_machine_code::aarch64::{SP, summarise};
use tsugi_machine_code::{Effect, Flow, Register, Source};

fn integer_register(word: &str) -> Option<Register> {
    match word {
        "sp" | "wsp" => Some(SP),
        _ => word.strip_prefix(['x', 'w'])?.parse().ok().map(Register::integer),
    }
}

fn number(word: &str) -> Option<i64> {
    let digits = word.strip_prefix('#')?;
    digits.parse().ok().or_else(|| Some(digits.parse::<u64>().ok()? as i64))
}

/// What is wrong with the summary of an instruction that LLVM prints like this.
fn fault(word: u32, mnemonic: &str, operands: &str) -> Option<&'static str> {
    let summary = summarise(word, 0);
    let words: Vec<_> = operands.split([' ', ',', '[', ']', '!', '{', '}']).filter(|word| !word.is_empty()).collect();
    let starts_with = |prefixes: &[&str]| prefixes.iter().any(|prefix| mnemonic.starts_with(prefix));
    let named = summary.reads | summary.writes;
    let is_dropped = starts_with(&["prf", "rprf"]);
    if !is_dropped && words.iter().filter_map(|word| integer_register(word)).any(|register| !named.contains(register)) {
        return Some("a register is missing");
    }
    let only_reads_first =
        starts_with(&["st", "cm", "ccm", "tst", "cb", "tb", "b", "ret", "prf", "rprf", "rmif", "setf", "swp", "wf"])
            || starts_with(&["ldadd", "ldclr", "ldeor", "ldset", "ldsm", "ldum"]);
    let first = operands.split(',').next().and_then(integer_register);
    if first.is_some_and(|register| !only_reads_first && !summary.writes.contains(register)) {
        return Some("the result is not written");
    }
    let last_number = words.last().and_then(|word| number(word));
    match summary.effect {
        Effect::Memory(access) if matches!(access.base, Source::Register(_)) && access.index.is_none() => {
            let is_afterwards = operands.contains("], #");
            let step = (is_afterwards || operands.ends_with('!')).then_some(last_number.unwrap_or(0));
            let offset = if is_afterwards { 0 } else { last_number.unwrap_or(0) };
            ((i64::from(access.offset), access.writeback.map(i64::from)) != (offset, step))
                .then_some("the address is wrong")
        }
        Effect::Compute { right: Source::Constant(value), .. }
            if words.len() == 3 && starts_with(&["add", "sub", "lsl", "lsr"]) =>
        {
            last_number.is_some_and(|number| number != value).then_some("the constant is wrong")
        }
        Effect::Move { from: Source::Constant(value), .. } if mnemonic == "mov" && operands.starts_with('x') => {
            last_number.is_some_and(|number| number != value).then_some("the constant is wrong")
        }
        _ => None,
    }
}

#[test]
fn known_instructions_name_their_registers_and_addresses() {
    let random = &mut fastrand::Rng::with_seed(1);
    let words: Vec<_> =
        (0..60_000).map(|_| random.u32(..)).filter(|&word| summarise(word, 0).flow != Flow::Unknown).collect();
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.s"), words.iter().map(|word| format!(".inst {word}\n")).collect::<String>())
        .unwrap();
    let line = "clang-22 --target=aarch64 -c a.s && llvm-objdump-22 -d --mattr=+v8.5a --no-print-imm-hex --no-leading-addr a.o";
    let output = Command::new("sh").args(["-c", line]).current_dir(folder.path()).output().unwrap();
    let (mut compared, mut faults) = (0, Vec::new());
    for line in str::from_utf8(&output.stdout).unwrap().lines() {
        let [word, mnemonic, operands] = line.split('\t').collect::<Vec<_>>()[..] else { continue };
        let (word, operands) =
            (u32::from_str_radix(word.trim(), 16).unwrap(), operands.split("//").next().unwrap().trim());
        faults.extend(fault(word, mnemonic, operands).map(|fault| format!("{line}: {fault}")));
        compared += 1;
    }
    assert!(compared > 15_000 && faults.is_empty(), "of {compared}:\n{}", faults.join("\n"));
}
