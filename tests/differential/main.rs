//! Random links, each held against GNU ld, or in lld's dialect against lld. A seed gives the same case on every run
//! and on every machine.

mod code;
mod expressions;
mod firmware;
mod lto;
mod objects;
mod plan;
mod script;
mod veneers;

use std::fs;
use std::path::Path;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use libtest_mimic::{Arguments, Failed, Trial};
use tsugi_harness::{Arch, Candidate, Case, Outcome};

use plan::{Feature, Plan};

/// For GNU ld and for lld: how many seeds ran, and how many of them both linkers linked.
static COUNTS: [[AtomicU64; 2]; 2] = [const { [const { AtomicU64::new(0) }; 2] }; 2];

/// These make the linker change sizes, which it does as GNU ld does in both dialects, or have data that lld drops.
const NOT_IN_DIALECT: &[Feature] = &[
    Feature::Commons,
    Feature::Fills,
    Feature::ThreadLocals,
    Feature::FarCalls,
    Feature::Merging,
    Feature::Relaxation,
    Feature::Unwinding,
];

fn main() -> ExitCode {
    let seeds = tsugi_harness::seeds(400);
    let trial = |name: String, text: String| Trial::test(name.clone(), move || check(&name, &text));
    let for_lld = seeds.clone().step_by(4).map(|seed| trial(format!("lld-{seed}"), case(seed, true)));
    let optimised = seeds.clone().step_by(16).map(|seed| trial(format!("lto-{seed}"), lto::case(seed)));
    let crowded = seeds.clone().step_by(16).map(|seed| trial(format!("veneers-{seed}"), veneers::case(seed)));
    let moving = seeds.clone().step_by(8).map(|seed| trial(format!("firmware-{seed}"), firmware::case(seed)));
    let plain = seeds.map(|seed| trial(format!("seed-{seed}"), case(seed, false)));
    let trials = plain.chain(for_lld).chain(optimised).chain(crowded).chain(moving).collect();
    let conclusion = libtest_mimic::run(&Arguments::from_args(), trials);

    // Agreeing on a refusal proves little, so a generator that mostly writes bad scripts must not pass.
    for (counts, (reference, least_percent)) in COUNTS.iter().zip([("GNU ld", 75), ("lld", 50)]) {
        let [ran, linked] = counts.each_ref().map(|count| count.load(Relaxed));
        if ran >= 100 && !conclusion.has_failed() {
            println!("{reference} linked {linked} of {ran} seeds");
            assert!(linked * 100 >= ran * least_percent, "{reference} refuses too many of the generated cases");
        }
    }
    conclusion.exit_code()
}

fn check(name: &str, text: &str) -> Result<(), Failed> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("differential");
    let scratch = folder.join(name);
    let candidate = Candidate::from_environment(env!("CARGO_BIN_EXE_tsugi"));
    match tsugi_harness::check(&Case::parse(text, &folder)?, &candidate, &scratch) {
        Ok(outcome) => {
            let [ran, linked] = &COUNTS[usize::from(name.starts_with("lld"))];
            ran.fetch_add(1, Relaxed);
            linked.fetch_add(u64::from(outcome == Some(Outcome::Linked)), Relaxed);
            Ok(())
        }
        Err(error) => {
            let saved = scratch.with_extension("case");
            fs::write(&saved, text)?;
            let title = text.lines().next().unwrap_or_default();
            Err(format!("{title}\nsaved as {}\n{error:#}", saved.display()).into())
        }
    }
}

fn case(seed: u64, is_for_lld: bool) -> String {
    let plan = Plan::new(seed, if is_for_lld { NOT_IN_DIALECT } else { &[] });
    let scripts = script::files(&plan);
    let mut text = format!("# Seed {seed}, {}: {:?}\narch: {0}\n", plan.arch.name, plan.features);
    text += "outcome: either\narchive: libc.a c.o\nlink:";
    text.extend(scripts.iter().map(|(name, _)| format!(" -T {name}")));
    text += " a.o b.o libc.a";
    text.extend(options(&plan).iter().map(|option| format!(" {option}")));
    text += if is_for_lld {
        "\nreference: lld\nlevel: layout\n"
    } else if plan.has(Feature::ProgramHeaders) {
        "\nlevel: segments\n"
    } else {
        "\n"
    };
    for (name, contents) in scripts.into_iter().chain(objects::files(&plan)) {
        text += &format!("-- {name} --\n{contents}");
    }
    text
}

fn options(plan: &Plan) -> Vec<&'static str> {
    let offers: [(bool, u32, &[&str]); 8] = [
        (plan.has(Feature::Collection), 100, &["--gc-sections"]),
        (plan.has(Feature::Patterns), 20, &["--sort-section=name", "--sort-section=alignment"]),
        (plan.has(Feature::Commons), 30, &["--sort-common", "--sort-common=ascending"]),
        (plan.has(Feature::Relaxation), 10, &["--no-relax"]),
        (plan.has(Feature::Provide), 40, &["--defsym=setting=0x40", "--defsym=setting=_start+4"]),
        (plan.has(Feature::Addresses), 20, &["-n", "-N", "-zmax-page-size=0x1000"]),
        (plan.has(Feature::Unwinding) && plan.cpu() == Arch::ARM, 100, &["--defsym=__aeabi_unwind_cpp_pr0=0"]),
        // GNU ld for bare-metal RISC-V does not have the option.
        (plan.has(Feature::Unwinding) && !plan.is_riscv(), 40, &["--eh-frame-hdr"]),
    ];
    let taken = offers.into_iter().filter(|&(applies, percent, _)| applies && plan.chance(percent));
    taken.map(|(_, _, choices)| plan.pick(choices)).collect()
}
