//! Runs a test case: builds its inputs, links them with the candidate and with a reference linker, and compares.
//!
//! Every link runs in its own copy of the inputs and writes `out` there, so that side outputs such as maps can be
//! compared too. A case that fails leaves its folders behind. `docs/contributing/testing.md` describes the format.

mod case;
mod elf;
mod facts;
mod link;
pub mod process;
mod toolchain;
mod wasm;

use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::{env, fs};

pub use anyhow::Result;
use anyhow::{Context, ensure};

pub use case::{Case, Outcome};
pub use link::Candidate;
use link::Link;
pub use toolchain::Arch;

/// The seeds of a random test: `TSUGI_SEEDS` of them, from `TSUGI_FIRST_SEED`.
pub fn seeds(usual_count: u64) -> Range<u64> {
    let setting = |name, default| {
        env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
    };
    let first = setting("TSUGI_FIRST_SEED", 0);
    first..first + setting("TSUGI_SEEDS", usual_count)
}

/// Checks every claim of `case` in the folder `scratch`, and gives the outcome that both linkers had.
/// There is none if the case leaves the outcome to the reference, and the reference crashes, or is lld and refuses.
pub fn check(case: &Case, candidate: &Candidate, scratch: &Path) -> Result<Option<Outcome>> {
    if scratch.exists() {
        fs::remove_dir_all(scratch)?;
    }
    let outcome = check_in(case, candidate, scratch).with_context(|| format!("in {}", scratch.display()))?;
    fs::remove_dir_all(scratch)?;
    Ok(outcome)
}

fn check_in(case: &Case, candidate: &Candidate, scratch: &Path) -> Result<Option<Outcome>> {
    build_inputs(case, &scratch.join("inputs")).context("the case's inputs do not build")?;
    let reference = if case.has_reference() {
        Some(Link::run(case, &Candidate::Reference, &[], scratch, "reference")?)
    } else {
        None
    };
    let actual = Link::run(case, candidate, &[], scratch, "candidate")?;

    let mut expected = case.outcome()?;
    if let Some(reference) = &reference {
        if reference.has_crashed() {
            ensure!(expected.is_none(), "the case is stale: the reference {reference}");
            return Ok(None);
        }
        let given = reference.outcome();
        // lld refuses much that has a plain meaning, and Tsugi does not follow it there.
        if case.follows_lld() && expected.is_none() && given == Outcome::Refused {
            return Ok(None);
        }
        ensure!(expected.is_none_or(|stated| stated == given), "the case is stale: the reference {reference}");
        expected = Some(given);
    }
    ensure!(!actual.has_crashed(), "the candidate {actual}");
    let outcome = actual.outcome();
    if expected != Some(outcome) {
        let said = reference.map(|reference| format!("\nThe reference {reference}")).unwrap_or_default();
        anyhow::bail!("the candidate {actual}{said}");
    }

    for text in case.all("names") {
        ensure!(actual.message.contains(text), "the message does not name `{text}`:\n{}", actual.message);
    }
    for text in case.all("omits") {
        ensure!(!actual.message.contains(text), "the message should not contain `{text}`:\n{}", actual.message);
    }
    match outcome {
        Outcome::Refused => ensure!(!actual.output().exists(), "the refused link left an output"),
        Outcome::Linked => {
            let check_format = if case.arch.is_wasm() { wasm::check } else { elf::check };
            check_format(case, &actual, reference.as_ref())?;
            if *candidate != Candidate::Reference {
                check_thread_counts(case, candidate, &actual, scratch)?;
            }
        }
    }
    if let Ok(program) = std::env::var("TSUGI_TEST_OTHER_HOST") {
        check_other_host(case, program, &actual, scratch)?;
    }
    for command in case.all("check") {
        process::shell(command, case.arch, &actual.folder)?;
    }
    for command in case.all("same") {
        let reference = reference.as_ref().context("`same` needs a reference")?;
        let expected = process::shell(command, case.arch, &reference.folder).context("the case is stale")?;
        ensure!(!expected.is_empty(), "the case is stale: `{command}` prints nothing for the reference");
        let found = process::shell(command, case.arch, &actual.folder)?;
        ensure!(found == expected, "`{command}` prints, for the reference:\n{expected}\nfor the candidate:\n{found}");
    }
    Ok(Some(outcome))
}

/// Builds the inputs of `case` in `folder`. Gives Tsugi's arguments for them, unless a compiler drives the link.
pub fn prepare(case: &Case, folder: &Path) -> Result<Option<Vec<String>>> {
    build_inputs(case, folder)?;
    let flavor = if case.arch.is_wasm() { "wasm" } else { "gnu" };
    let first =
        ["-flavor", flavor, "-m", case.arch.emulation].into_iter().chain(case.follows_lld().then_some("--dialect=lld"));
    let arguments =
        first.chain(case.arch.link_flags.iter().copied()).map(String::from).chain(case.words("link")?).collect();
    Ok(case.get("driver").is_none().then_some(arguments))
}

fn build_inputs(case: &Case, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    for shared in case.all("files") {
        process::copy_folder(&case.folder.join(shared), folder)?;
    }
    for (name, text) in &case.files {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().context("a file has no name")?)?;
        fs::write(path, text)?;
    }
    let compiler = case.compiler(case.get("compiler").unwrap_or("gcc"))?;
    let shared_sources = case.words("compile")?;
    for name in shared_sources.iter().chain(case.files.iter().map(|(name, _)| name)) {
        if let Some((stem, "s" | "S" | "c" | "cpp" | "ll")) = name.rsplit_once('.') {
            let arguments = ["-c", name, "-o", &format!("{stem}.o")].map(String::from);
            process::succeed(&[&compiler[..], &arguments].concat(), folder)?;
        }
    }
    for members in case.all("archive") {
        process::shell(&format!("$AR rcsD {members}"), case.arch, folder)?;
    }
    for command in case.all("setup") {
        process::shell(command, case.arch, folder)?;
    }
    Ok(())
}

/// A file that the linker takes over, so that any byte that it does not write shows.
fn leave_earlier_output(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let mut file = fs::File::options().write(true).create(true).truncate(true).mode(0o777).open(folder.join("out"))?;
    Ok(file.write_all(&vec![0xa5; 1 << 20])?)
}

/// `program` runs a build of Tsugi for another host, as under Wine or QEMU.
fn check_other_host(case: &Case, program: String, first: &Link, scratch: &Path) -> Result<()> {
    let other = Link::run(case, &Candidate::Tsugi(program), &[], scratch, "other-host")?;
    ensure!(other.status == first.status, "on the other host the candidate {other}");
    ensure!(fs::read(other.output()).ok() == fs::read(first.output()).ok(), "the output differs on the other host");
    Ok(())
}

fn check_thread_counts(case: &Case, candidate: &Candidate, first: &Link, scratch: &Path) -> Result<()> {
    let expected = fs::read(first.output()).ok();
    for count in [1, 4] {
        let option = format!("--threads={count}");
        let name = format!("threads-{count}");
        if count == 4 {
            leave_earlier_output(&scratch.join(&name))?;
        }
        let again = Link::run(case, candidate, &[&option], scratch, &name)?;
        ensure!(again.status == 0, "with {option} the candidate {again}");
        ensure!(fs::read(again.output()).ok() == expected, "the output changes with {option}");
    }
    Ok(())
}
