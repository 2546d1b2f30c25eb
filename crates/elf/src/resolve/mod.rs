//! Symbol resolution: which files are linked, and which definition each name gets.
//!
//! Order decides everything here, so the decisions are replayed on one thread, over integer ids. The costly part,
//! parsing files and looking up their names, runs ahead on all threads.

pub mod dependencies;
mod libraries;
mod replay;
mod shared;
mod survey;
mod thread_locals;

pub use self::dependencies::{open_all, why_not_imported};
pub use self::replay::lto::Compiled;
pub use self::replay::symbols;
pub use self::replay::{Duplicate, Resolved};
