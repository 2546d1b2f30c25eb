//! What every format's linker needs: dense ids, diagnostics, command lines, files, archives and pass timing.
//!
//! Nothing here knows ELF or WebAssembly, and nothing here is unsafe.

pub mod archive;
pub mod colour;
pub mod demangle;
pub mod diagnostics;
pub mod equivalence;
pub mod files;
pub mod id;
pub mod intern;
pub mod leb128;
pub mod offset_map;
pub mod options;
pub mod pool;
pub mod printable;
pub mod progress;
pub mod response;
pub mod shares;
pub mod text;
pub mod threads;
pub mod timing;
pub mod tree_hash;
pub mod units;

pub use diagnostics::{Diagnostic, Diagnostics, Error, Finding, Result};
pub use id::{Id, IdVec};
