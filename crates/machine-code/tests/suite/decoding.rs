//! Each instruction reads as llvm-objdump reads it, and encodes back to its bytes.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;
use std::path::Path;

use tsugi_machine_code::riscv::{self, Isa};
use tsugi_machine_code::{Instruction, InstructionSet, thumb};

use crate::tools::{llvm, real_code, run};

const THUMB_OPTIONS: &str = "--triple=thumbv8m.main --mattr=+dsp,+fp-armv8,+8msecext";

#[derive(Default)]
struct Tally {
    agreed: usize,
    /// Most instructions recur, and comparing their texts is what takes the time.
    compared: HashSet<(Instruction, String)>,
    mismatches: Vec<String>,
    /// By llvm-objdump's mnemonic: how many of them we do not know, and one of those.
    unknown: BTreeMap<String, (usize, String)>,
}

impl Tally {
    fn compare(&mut self, file: &Path) {
        let objdump = llvm("llvm-objdump");
        // An archive's members differ, so there it takes all that any of them has.
        let attributes = run(&format!("{} --arch-specific", llvm("llvm-readobj")), &[file]);
        let isas = attributes.lines().filter_map(|line| Isa::parse(line.trim().strip_prefix("Value: ")?));
        let isa = isas.reduce(|all, isa| Isa { extensions: all.extensions | isa.extensions, ..all });
        let options = if isa.is_some() { "-M no-aliases" } else { THUMB_OPTIONS };
        let mut it_state = thumb::ItState::default();
        for line in run(&format!("{objdump} -dz {options}"), &[file]).lines() {
            let Some((address, bytes, theirs)) = parse(line) else { continue };
            let ours = match isa {
                Some(isa) => riscv::Instruction::decode(&bytes, isa).map(Instruction::RiscV),
                None => thumb::Instruction::decode(&bytes, it_state)
                    .inspect(|instruction| it_state = it_state.after(instruction))
                    .map(Instruction::Thumb),
            };
            match ours.filter(|ours| !ours.is_unknown()) {
                None if theirs.starts_with("<unknown>") => {}
                None => {
                    let mnemonic = theirs.split_whitespace().next().unwrap();
                    self.unknown.entry(mnemonic.into()).or_insert((0, line.into())).0 += 1;
                }
                Some(ours) if ours.encode().as_deref() != Some(&bytes) => {
                    self.mismatches.push(format!("{line}: encoded as {:02x?}", ours.encode()));
                }
                Some(ours) if ours.target(0).is_none() && !self.compared.insert((ours, theirs.into())) => {
                    self.agreed += 1
                }
                Some(ours) if tokens(&ours.text(address)) != tokens(&without_aliases(theirs, &ours)) => {
                    self.mismatches.push(format!("{line}: we have {}", ours.text(address)));
                }
                Some(_) => self.agreed += 1,
            }
        }
    }

    fn expect(&self, least_agreed: usize, may_be_unknown: impl Fn(&str) -> bool) {
        let unknown: usize = self.unknown.values().map(|(count, _)| count).sum();
        println!("{} instructions agree, {} differ, {unknown} are unknown", self.agreed, self.mismatches.len());
        let unexpected = self.unknown.iter().filter(|(mnemonic, _)| !may_be_unknown(mnemonic));
        let faults: Vec<String> = (self.mismatches.iter().step_by(self.mismatches.len() / 60 + 1).cloned())
            .chain(unexpected.map(|(_, (count, line))| format!("{line}: {count} like it are unknown")))
            .collect();
        assert!(faults.is_empty(), "{}", faults.join("\n"));
        assert!(self.agreed >= least_agreed);
    }
}

/// `  1c: f8d0 3004    \tldr.w\tr3, [r0, #4]`, unless it is data.
fn parse(line: &str) -> Option<(u64, Vec<u8>, &str)> {
    let (address, rest) = line.split_once(": ")?;
    let (units, text) = rest.split_once('\t').filter(|(_, text)| !text.starts_with('.'))?;
    let mut bytes = Vec::new();
    for unit in units.split_whitespace() {
        bytes.extend(&u64::from_str_radix(unit, 16).ok()?.to_le_bytes()[..unit.len() / 2]);
    }
    Some((u64::from_str_radix(address.trim(), 16).ok()?, bytes, text))
}

/// llvm-objdump has names for some numbers, and leaves some operands out.
fn without_aliases(theirs: &str, ours: &Instruction) -> String {
    let mut words: Vec<String> = theirs.split(['\t', ',']).map(|word| word.trim().into()).collect();
    let is_name = |word: &str| word.starts_with(char::is_alphabetic);
    match ours {
        Instruction::RiscV(ours) => match words[0].as_str() {
            csr if csr.starts_with("csrr") && is_name(&words[2]) => words[2] = ours.immediate.to_string(),
            "fcvt.d.s" | "fcvt.d.w" | "fcvt.d.wu" if words.len() == 3 => words.push("rne".into()),
            "c.nop" if words.len() == 2 => return format!("c.addi zero, {}", words[1]),
            _ => return words.join(", "),
        },
        Instruction::Thumb(_) => {
            return match theirs.trim() {
                "trap" => "udf #254".into(),
                "__brkdiv0" => "udf #249".into(),
                _ => theirs.replacen(".w", "", 1).replace(", #0x0]\t", "]\t").replace(", #0x0] ", "] ") + " ",
            }
            .replace(", #0x0] ", "] ");
        }
    }
    words.join(", ")
}

/// Words, numbers by their value, and the punctuation that means something.
fn tokens(text: &str) -> Vec<String> {
    let text = text.split(['@', '<']).next().unwrap().to_lowercase();
    let spaced =
        ["[", "]", "(", ")", "{", "}", "!"].iter().fold(text, |text, mark| text.replace(mark, &format!(" {mark} ")));
    let by_value = |word: &str| {
        let (sign, digits) = word.strip_prefix('-').map_or((1, word), |digits| (-1, digits));
        let integer = digits.strip_prefix("0x").map_or(digits.parse(), |hex| u64::from_str_radix(hex, 16));
        match (integer, word.parse::<f64>()) {
            (Ok(integer), _) => (integer as i32).wrapping_mul(sign).to_string(),
            (_, Ok(float)) => float.to_string(),
            _ => word.into(),
        }
    };
    spaced.split([' ', '\t', ',', '#']).filter(|word| !word.is_empty()).map(by_value).collect()
}

fn compare_assembled(source: &str, options: &str) -> Tally {
    let folder = tempfile::tempdir().unwrap();
    let (source_path, object) = (folder.path().join("a.s"), folder.path().join("a.o"));
    std::fs::write(&source_path, source).unwrap();
    run(&format!("{} --filetype=obj {options} -o", llvm("llvm-mc")), &[&object, &source_path]);
    let mut tally = Tally::default();
    tally.compare(&object);
    tally
}

/// Random words that we know, at most some hundreds for each mnemonic so that rare ones are not drowned. Half of the
/// words are a known one with a few bits changed, which finds the instructions that have few operands.
fn known_words(set: InstructionSet, marks_of_wide: u32) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut words, mut counts) = (Vec::<u32>::new(), BTreeMap::new());
    for round in 0..600_000 {
        let word = marks_of_wide
            | match random.choice(&words).filter(|_| round % 2 == 0) {
                Some(known) => known ^ random.u32(..16) << random.u32(..29),
                None => random.u32(..),
            };
        let bytes = word.to_le_bytes();
        let Some((_, instruction)) = set.decode(&bytes, 0).next() else { continue };
        let operation = match instruction {
            Instruction::RiscV(instruction) => instruction.op() as usize,
            Instruction::Thumb(instruction) => instruction.op() as usize,
        };
        let count = counts.entry(operation).or_insert(0);
        if !instruction.is_unknown() && instruction.length() == 4 && *count < 200 {
            *count += 1;
            words.push(word);
        }
    }
    words
}

#[test]
fn real_code_is_read_as_llvm_reads_it() {
    let mut tally = Tally::default();
    for file in real_code() {
        tally.compare(&file);
    }
    tally.expect(1, |_| false);
}

#[test]
fn every_narrow_thumb_instruction() {
    let mut source = String::from(".thumb\n");
    for bits in 0..0xe800 {
        writeln!(source, ".inst.n {bits}").unwrap();
        if bits >> 8 == 0xbf {
            // An `adds` shows each condition. An unpredictable IT gets `bkpt`, which has none.
            let is_valid = bits < 0xbfe0 || [0xbfe1, 0xbfe2, 0xbfe4, 0xbfe8].contains(&bits);
            source += &if is_valid { ".inst.n 0x1888\n" } else { ".inst.n 0xbe00\n" }.repeat(4);
        }
    }
    let unpredictable = ["cmp", "blx", "blxns", "bx", "bxns", "cpsie", "cpsid", "hint"];
    compare_assembled(&source, "--triple=thumbv8m.main")
        .expect(57_000, |mnemonic| unpredictable.contains(&mnemonic) || mnemonic.starts_with("it"));
}

#[test]
fn wide_thumb_instructions() {
    let words = known_words(InstructionSet::Thumb, 0xe000);
    let source: String = words.iter().map(|word| format!(".inst.w {}\n", word.rotate_left(16))).collect();
    compare_assembled(&format!(".thumb\n{source}"), "--triple=thumbv8m.main").expect(40_000, |_| false);
}

#[test]
fn every_compressed_and_many_full_risc_v_instructions() {
    const COMMON: &str = "zicsr_zifencei_zicond_zba_zbb_zbs_zcb_smrnmi";
    for name in ["rv32imafdc", "rv64imafdc", "rv32imaf_zcmp", "rv64ima_zcmp"].map(|base| format!("{base}_{COMMON}")) {
        let isa = Isa::parse(&name).unwrap();
        let mut source = format!(".attribute arch, \"{name}\"\n");
        source.extend((0..=0xffff).filter(|bits| bits & 3 != 3).map(|bits| format!(".insn 2, {bits}\n")));
        if name.contains("fdc") {
            source.extend(known_words(InstructionSet::RiscV(isa), 3).iter().map(|word| format!(".insn 4, {word}\n")));
        }
        let tally = compare_assembled(&source, &format!("--triple=riscv{}", &name[2..4]));
        // Moving two values into one register is reserved.
        tally.expect(25_000, |mnemonic| mnemonic == "cm.mvsa01");
    }
}
