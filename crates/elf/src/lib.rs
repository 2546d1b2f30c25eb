//! The ELF linker. [`link`] lists its passes; `arch/` has a folder for each CPU.
//!
//! Invariants:
//! - Inputs are mapped, never copied or changed, and live until the process ends. Merging, relaxation and the like are
//!   edit lists over them.
//! - Ids follow the order of loading, and every parallel pass gives a result that does not depend on scheduling.
//! - Input is checked where it is first read, so later passes may index by what they find in our own tables.

mod addresses;
mod arch;
mod default_script;
mod descriptions;
mod dialect;
mod dynamic;
mod edits;
mod explain;
mod faults;
mod gc;
mod gnu_order;
mod got;
mod icf;
mod input;
mod lay_out;
mod ledger;
mod link;
mod listings;
mod lto;
mod map;
mod notes;
mod options;
mod ordering;
mod permissions;
mod properties;
mod rehearsal;
mod relocatable;
mod relocate;
mod report;
mod resolve;
mod scan;
mod sections;
mod sframe;
mod source_lines;
mod target;
mod tombstones;
mod write;

use bstr::BString;
use tsugi_base::{Diagnostics, Result, diagnostics, options as option_table};

use options::Options;
pub use options::TABLE as OPTIONS;

/// Build systems look for "GNU ld" in this line, and take its last word as the version of binutils.
const VERSION: &str = concat!("GNU ld (tsugi-v", env!("CARGO_PKG_VERSION"), ", compatible with GNU linkers) 2.40\n");

/// Links as the GNU-style command line says.
pub fn run(arguments: &[BString], diagnostics: &Diagnostics) -> Result<()> {
    let options = Options::parse(arguments)?;
    if options.prints_help {
        let (targets, emulations) = target::supported();
        let table = option_table::help(options::TABLE);
        diagnostics::print(&format!(
            "Usage: tsugi [options] file...\n{table}\ntsugi: supported targets: {targets}\ntsugi: supported emulations: {emulations}\n"
        ));
        return Ok(());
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
    link::link(&options, diagnostics)
}

/// The options as Markdown tables.
pub fn option_reference() -> String {
    option_table::reference(options::TABLE) + &options::keyword_reference()
}
