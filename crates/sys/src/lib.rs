//! The operating system: mapping inputs, creating the output, and leaving quickly.
//!
//! The unsafe code lives here, behind safe functions. Each host-specific call has a portable counterpart.

#![allow(unsafe_code)]

mod cache;
mod host;
mod input;
pub mod jobs;
mod output;
pub mod process;
pub mod reading;
pub mod sudden_end;

pub use cache::{prefetch, prefetch_beyond};
pub use host::{existing_spelling, make_alias};
pub use input::MappedFile;
pub use output::{OutputFile, remove_stale_output};
