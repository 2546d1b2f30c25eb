//! Every option that a reference linker's `--help` lists is in Tsugi's tables. Only those named here may be refused.

use std::collections::BTreeSet;
use std::process::Command;

use tsugi_base::options::Action;

struct Reference {
    programs: &'static [&'static str],
    /// The options of a line of `--help`, without dashes or values. A keyword of `-z` is given as `z KEYWORD`.
    options_in: fn(&str) -> Vec<String>,
    /// Fewer than this means that the help was misread.
    least: usize,
    /// Separated by commas.
    refused: &'static str,
}

const GNU: Reference = Reference {
    programs: &[
        "aarch64-linux-gnu-ld",
        "arm-linux-gnueabihf-ld",
        "arm-none-eabi-ld",
        "riscv64-linux-gnu-ld",
        "riscv64-unknown-elf-ld",
        "x86_64-linux-gnu-ld",
    ],
    options_in: gnu_options_in,
    least: 150,
    refused: "c, mri-script, force-exe-suffix, split-by-file, split-by-reloc, task-link, traditional-format, \
              version-exports-section, \
              z noreloc-overflow",
};

const LLD: Reference = Reference { programs: &["ld.lld-22"], options_in: lld_options_in, least: 250, refused: "" };

#[test]
fn every_option_of_lld_is_taken() {
    check(&LLD);
}

/// Each line starts with one option, as in `  --entry=<entry>  Name of entry point symbol`.
fn lld_options_in(line: &str) -> Vec<String> {
    let name = line.strip_prefix("  -").and_then(|rest| rest.trim_start_matches('-').split([' ', '=']).next());
    // A level is a part of the name, as in `--lto-O2`.
    Vec::from_iter(name.map(|name| name.split_once('<').map_or(name.to_owned(), |(stem, _)| format!("{stem}2"))))
}

#[test]
fn every_option_of_gnu_ld_is_taken() {
    check(&GNU);
}

/// The options stand at the start of a line, as in `  -e ADDRESS, --entry ADDRESS Set start address`.
fn gnu_options_in(line: &str) -> Vec<String> {
    let Some(line) = line.strip_prefix("  ").filter(|line| line.starts_with('-')) else { return Vec::new() };
    if let Some(keyword) = line.strip_prefix("-z ").and_then(|rest| rest.split_whitespace().next()) {
        return examples_of(keyword).iter().map(|example| format!("z {example}")).collect();
    }
    let spellings = line.split("  ").next().unwrap_or(line).split(", ").filter(|part| part.starts_with('-'));
    let spellings = spellings.flat_map(|part| [part.replace("[no-]", ""), part.replace("[no-]", "no-")]);
    let name = |part: String| Some(part.trim_start_matches('-').split([' ', '=', '[']).next()?.to_owned());
    spellings.filter_map(name).collect()
}

/// A keyword with each value that it can take.
fn examples_of(keyword: &str) -> Vec<String> {
    let (start, values) = keyword.split_at(keyword.find(['=', '{']).map_or(keyword.len(), |at| at + 1));
    let values = match values {
        "SIZE" => "4096",
        "V" => "default|protected|hidden|internal",
        "PADDING" => "prefix-addr|suffix-nop|prefix-0x90|suffix-144",
        "baseline|v[234]}" => "baseline|v2|v3|v4",
        listed => listed.trim_matches(['[', ']']),
    };
    values.split('|').map(|value| format!("{}{value}", start.trim_end_matches('{'))).collect()
}

/// The options for ELF. The help goes on to the emulations for other formats.
fn listed_by(program: &str, reference: &Reference) -> BTreeSet<String> {
    let help = Command::new(program).arg("--help").env("LC_ALL", "C").output();
    let help = String::from_utf8(help.unwrap_or_else(|error| panic!("{program}: {error}")).stdout).unwrap();
    let lines = help.lines().take_while(|line| !line.starts_with("i386pe"));
    let listed: BTreeSet<String> = lines.flat_map(reference.options_in).collect();
    assert!(listed.len() >= reference.least, "{program} seems to have only {} options", listed.len());
    listed
}

fn is_taken(option: &str) -> bool {
    if let Some(keyword) = option.strip_prefix("z ") {
        let run = Command::new(env!("CARGO_BIN_EXE_tsugi")).args(["-z", keyword, "--version"]).output();
        return run.unwrap().status.success();
    }
    let mut specs = tsugi_elf::OPTIONS.iter().flat_map(|group| group.specs);
    let spec = specs.find(|spec| spec.names.split(' ').any(|name| name == option));
    spec.is_some_and(|spec| !matches!(spec.action, Action::Refused(_)))
}

fn check(reference: &Reference) {
    let listed: BTreeSet<String> = reference.programs.iter().flat_map(|name| listed_by(name, reference)).collect();
    let refused: BTreeSet<&str> = reference.refused.split(',').map(str::trim).collect();
    let lacking: BTreeSet<&str> = listed.iter().map(String::as_str).filter(|option| !is_taken(option)).collect();
    let unexpected = Vec::from_iter(lacking.difference(&refused));
    assert!(unexpected.is_empty(), "these are unknown or refused: {unexpected:?}");
}
