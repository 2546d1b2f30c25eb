//! The ELF linker. [`link`] runs its phases, each of which imports only what `docs/contributing/architecture.md`
//! lists below it.
//!
//! Invariants:
//! - Inputs are mapped, never changed, and live until the process ends. Merging, relaxation and the like are edit lists
//!   over them; only rewritten code and its descriptions get new bytes.
//! - Ids follow the order of loading, and every parallel pass gives a result that does not depend on scheduling.
//! - Input is checked where it is first read, so later passes may index by what they find in our own tables.

mod addresses;
mod banks;
mod cpu;
mod explain;
mod faults;
mod format;
mod image;
mod inputs;
mod job;
mod ledger;
mod link;
mod load;
mod options;
mod place;
mod prove;
mod quirks;
mod relocatable;
mod resolve;
mod rewrite;
mod seal;
mod select;
mod stack;
mod synthesise;
mod target;
mod what_if;
mod write;

use bstr::BString;
use tsugi_base::{Diagnostics, Result, diagnostics, options as option_table};

use cpu::targets;
use load::default_script;
use options::Options;
pub use options::TABLE as OPTIONS;

/// Build systems look for "GNU ld" in this line, and take its last word as the version of binutils.
const VERSION: &str = concat!("GNU ld (tsugi-v", env!("CARGO_PKG_VERSION"), ", compatible with GNU linkers) 2.40\n");

/// Links as the GNU-style command line says.
pub fn run(arguments: &[BString], diagnostics: &Diagnostics) -> Result<()> {
    let mut options = Options::parse(arguments)?;
    options.fatal_warnings &= !options.guards.is_quiet;
    if options.prints_help {
        let (targets, emulations) = targets::supported();
        let table = option_table::help(options::TABLE);
        diagnostics::print(&format!(
            "Usage: tsugi [options] file...\n{table}\ntsugi: supported targets: {targets}\ntsugi: supported emulations: {emulations}\n"
        ));
        return Ok(());
    }
    if options.prints_sysroot {
        options.sysroot.iter().for_each(|root| diagnostics::print(&format!("{}\n", root.display())));
        return Ok(());
    }
    if options.prints_format {
        let target = options.emulation.as_deref().map(targets::of_emulation).transpose()?.or_else(targets::assumed);
        let format = options.format.as_deref().or(target.map(|target| target.format));
        format.into_iter().for_each(|format| diagnostics::print(&format!("{format}\n")));
        if !options.has_input_files() {
            return Ok(());
        }
    }
    if options.prints_version {
        diagnostics::print(VERSION);
        if options.stops_after_version {
            return Ok(());
        }
        if !options.has_input_files() {
            return default_script::print_for_no_input(&options);
        }
    }
    load::possible::locate_lists(&mut options);
    options.lints.apply_to(diagnostics);
    link::link(&options, diagnostics)
}

/// The options as Markdown tables.
pub fn option_reference() -> String {
    option_table::reference(options::TABLE) + &options::keyword_reference()
}
