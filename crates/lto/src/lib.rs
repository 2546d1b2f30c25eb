//! Link-time optimisation, by hosting the compiler's own linker plugin. It knows no output format.
//!
//! A [`Unit`] is one run of a plugin: it claims files, is told how their symbols were resolved, and gives objects.
//!
//! Invariants:
//! - A plugin is loaded only into a helper process, and only once a file of intermediate code is linked. A plugin can
//!   run only once in a process, and may exit or crash; a link needs several runs, and must clean up after any end.
//! - A plugin's temporary files lie in one folder, which whichever process lives longer removes.
//! - The unsafe code is all under `host/`.

mod helper;
mod host;
mod ir;
mod locate;
mod options;
mod protocol;
mod side_files;
mod unit;

pub use helper::HELPER_ARGUMENT;
pub use host::serve;
pub use ir::{Compiler, Ir, Name};
pub use options::{Options, further_specs, specs};
pub use protocol::{OutputKind, Resolution, Symbol, SymbolKind};
pub use side_files::{add_to_ledger, profiles};
pub use unit::{Generated, Job, Source, Unit};
