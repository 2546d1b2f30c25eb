//! Enters a WebAssembly link's files in the [ledger](tsugi_base::files::ledger), which decides what is replaced or
//! removed.

use std::path::PathBuf;

use tsugi_base::archive::add_thin_members;
use tsugi_base::files::ledger::{self, Knowledge, Role};
use tsugi_base::files::map;
use tsugi_sys::reading;

use crate::options::Options;

/// A command without inputs has no program, and so touches no file.
pub fn add_files(options: &Options) {
    if !options.inputs.is_empty() {
        ledger::add_program_or_standard_output(&options.output);
    }
    for (path, option) in [(&options.map, "-Map"), (&options.why_extract, "--why-extract")] {
        match path {
            Some(path) if path.as_os_str() == "-" => ledger::add_listing_on_standard_output(option),
            Some(path) => ledger::add_output(path, option, Role::Other),
            None => {}
        }
    }
    options.reports.add_to_ledger();
    tsugi_lto::add_to_ledger(&options.lto);
}

/// Once opening has been tried on every input, only a thin archive that failed can name others.
pub fn complete_inputs(inputs: &[PathBuf], are_all_open: bool) {
    let is_followed = |path: &PathBuf| {
        ledger::add_input(&path.with_extension("imports"));
        !reading::is_file(path) || map(path).is_ok_and(|data| add_thin_members(path, &data).is_ok())
    };
    if are_all_open {
        ledger::know_inputs(Knowledge::Exact);
    } else if inputs.iter().filter(|path| !is_followed(path)).count() == 0 {
        ledger::know_inputs(Knowledge::Superset);
    }
}
