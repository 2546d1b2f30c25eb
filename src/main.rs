//! The `tsugi` command: picks the format or the subcommand, and nothing more.

mod commands;
mod compile;
mod explain;
mod flavor;
mod internal_error;
mod manuals;
mod reproduce;
mod setup;
mod stack;

use std::path::{Path, PathBuf};

use bstr::{BString, ByteVec};
use tsugi_base::files::ledger::{self, Role};
use tsugi_base::{Diagnostics, Result, response};

use crate::flavor::Flavor;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    internal_error::report_panics();
    let diagnostics = Diagnostics::default();
    let outcome = run(&diagnostics).and_then(|()| tsugi_base::diagnostics::check_printed());
    let outcome = ledger::settle(outcome, &diagnostics);
    let status = u8::from(outcome.is_err());
    diagnostics.report_all(outcome.err().into_iter().flat_map(|error| error.0));
    tsugi_base::progress::hide();
    diagnostics.print();
    tsugi_sys::process::exit(status);
}

fn run(diagnostics: &Diagnostics) -> Result<()> {
    if std::env::args_os().nth(1).is_some_and(|first| first == tsugi_lto::HELPER_ARGUMENT) {
        return tsugi_lto::serve().map(drop);
    }
    tsugi_sys::jobs::connect();
    tsugi_sys::sudden_end::catch_signals();
    let arguments = std::env::args_os().map(|argument| BString::from(Vec::from_os_str_lossy(&argument).into_owned()));
    let mut arguments = response::expand(arguments.skip(1).collect())?;
    let program = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    match arguments.first().filter(|_| program.file_stem().is_some_and(|name| name.eq_ignore_ascii_case("tsugi"))) {
        Some(first) if commands::exists(first) => return commands::run(&arguments, diagnostics),
        Some(first) if first == "--help" => tsugi_base::diagnostics::print(&commands::summary()),
        _ => {}
    }
    let archive = reproduce::prepare(&mut arguments);
    let (flavor, arguments) = flavor::choose(&program, &arguments)?;
    let arguments = match flavor {
        Flavor::Elf if stands_for_lld(&program) => &[&["--dialect=lld".into()], arguments].concat(),
        _ => arguments,
    };
    let link = if flavor == Flavor::Elf { tsugi_elf::run } else { tsugi_wasm::run };
    let Some(archive) = archive else { return link(arguments, diagnostics) };
    ledger::add_output(&archive, "--reproduce", Role::Other);
    // A link that ends in an internal error is the one most worth packing.
    let (path, kept) = (archive.clone(), arguments.to_vec());
    internal_error::also_run(move || reproduce::pack(&path, flavor, &kept).and_then(|()| ledger::publish_alone(&path)));
    let outcome = link(arguments, diagnostics);
    reproduce::pack(&archive, flavor, arguments).inspect_err(|_| {
        diagnostics.report_all(outcome.as_ref().err().into_iter().flat_map(|error| error.0.clone()))
    })?;
    outcome
}

/// Names carry target prefixes and version suffixes: `arm-none-eabi-ld.lld`, `ld.lld-22`.
fn stands_for_lld(program: &Path) -> bool {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    name.contains("ld.lld") || name.starts_with("rust-lld")
}
