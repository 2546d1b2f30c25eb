//! Random WebAssembly links, held byte for byte against wasm-ld, and random damage to their inputs.
//!
//! A seed gives the same case on every run and on every machine.

mod damage;
mod program;

use std::fs;
use std::path::Path;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use libtest_mimic::{Arguments, Failed, Trial};
use tsugi_harness::{Candidate, Case, Outcome};

const TSUGI: &str = env!("CARGO_BIN_EXE_tsugi");

static TRIED: AtomicU64 = AtomicU64::new(0);
static LINKED: AtomicU64 = AtomicU64::new(0);

fn main() -> ExitCode {
    let seeds = tsugi_harness::seeds(60);
    let links = seeds.clone().map(|seed| Trial::test(format!("wasm/seed-{seed}"), move || check(seed)));
    let damage = seeds.step_by(10).map(|seed| Trial::test(format!("wasm/damage-{seed}"), move || damage::check(seed)));
    let conclusion = libtest_mimic::run(&Arguments::from_args(), links.chain(damage).collect());

    // Agreeing on a refusal proves little, so a generator that mostly writes bad programs must not pass.
    let (linked, tried) = (LINKED.load(Relaxed), TRIED.load(Relaxed));
    if tried >= 60 {
        println!("{linked} of {tried} seeds linked");
        assert!(linked * 3 >= tried * 2, "wasm-ld refuses too many of the generated cases");
    }
    conclusion.exit_code()
}

fn check(seed: u64) -> Result<(), Failed> {
    let text = program::case(seed);
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("wasm");
    let scratch = folder.join(format!("seed-{seed}"));
    let outcome = tsugi_harness::check(&Case::parse(&text, &folder)?, &Candidate::from_environment(TSUGI), &scratch);
    TRIED.fetch_add(1, Relaxed);
    LINKED.fetch_add(u64::from(matches!(outcome, Ok(Some(Outcome::Linked)))), Relaxed);
    outcome.map(drop).or_else(|error| {
        let saved = scratch.with_extension("case");
        fs::write(&saved, &text)?;
        Err(format!("saved as {}\n{error:#}", saved.display()).into())
    })
}
