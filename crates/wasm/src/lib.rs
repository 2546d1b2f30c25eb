//! Links WebAssembly objects into a module, a shared library or a larger object.

use bstr::BString;
use tsugi_base::{Diagnostics, Result, bail};

/// Runs one wasm-ld command line.
pub fn run(_arguments: &[BString], _diagnostics: &Diagnostics) -> Result<()> {
    bail!("WebAssembly output is not built in")
}
