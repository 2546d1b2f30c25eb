//! The `tsugi` command: picks the format or the subcommand, and nothing more.

use bstr::{BString, ByteVec};
use tsugi_base::{Diagnostics, Result, bail, response};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let diagnostics = Diagnostics::default();
    let outcome = run(&diagnostics);
    let status = u8::from(outcome.is_err());
    diagnostics.report_all(outcome.err().into_iter().flat_map(|error| error.0));
    diagnostics.print();
    tsugi_sys::process::exit(status);
}

fn run(_diagnostics: &Diagnostics) -> Result<()> {
    let arguments = std::env::args_os().map(|argument| BString::from(Vec::from_os_str_lossy(&argument).into_owned()));
    let arguments = response::expand(arguments.skip(1).collect())?;
    bail!("no output format is built in, so the {} arguments cannot be linked", arguments.len())
}
