//! Links WebAssembly objects into a module, a shared library or a larger object, from wasm-ld's command line.
//!
//! The formats are those of `Linking.md` and `DynamicLinking.md` in WebAssembly/tool-conventions. `link.rs` lists the
//! passes.
//!
//! Invariants:
//! - Imports, exports, addresses and table slots are wasm-ld's, and the same at every thread count.
//! - No module appears before an independent validator has accepted its structure.
//! - Inputs are borrowed from their mappings. What the linker defines is one more object, so passes treat it alike.

mod builtin;
mod features;
mod gc;
mod icf;
mod input;
mod layout;
mod ledger;
mod link;
mod names;
mod object;
mod options;
mod output;
mod program;
mod relocation;
mod report;
mod scan;
mod startup;
mod symbols;
mod trace;

use bstr::BString;
use tsugi_base::diagnostics::print;
use tsugi_base::timing::Timer;
use tsugi_base::{Diagnostic, Diagnostics, Result};

pub use crate::options::TABLE as OPTIONS;
use crate::options::{Options, TABLE};

/// Runs one wasm-ld command line, in a process that ends soon afterwards.
pub fn run(arguments: &[BString], diagnostics: &Diagnostics) -> Result<()> {
    let timer = Timer::start();
    let options = Options::parse(arguments)?;
    if options.print_help {
        print(&format!("Usage: tsugi -flavor wasm [options] file...\n{}", tsugi_base::options::help(TABLE)));
        return Ok(());
    }
    if options.print_version {
        print(concat!("Tsugi ", env!("CARGO_PKG_VERSION"), " (compatible with wasm-ld and LLD 22)\n"));
        if options.stop_after_version || options.inputs.is_empty() {
            return Ok(());
        }
    }
    options.lints.apply_to(diagnostics);
    diagnostics.report_all(options.warnings.iter().map(|text| Diagnostic::warning(text).of_lint("ignored-option")));

    ledger::add_files(&options);
    let outcome = link::link(&options, diagnostics, &timer);
    if options.time {
        print(&timer.table());
    }
    outcome
}

/// The options as Markdown, for the reference page.
pub fn option_reference() -> String {
    tsugi_base::options::reference(TABLE)
}
