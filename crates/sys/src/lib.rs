//! The operating system: mapping inputs, creating the output, and leaving quickly.
//!
//! The unsafe code lives here, behind safe functions. So does all that is compiled for only some hosts, but for
//! the host of compilers' plugins.

#![allow(unsafe_code)]

mod cache;
mod destination;
#[cfg(target_os = "linux")]
mod earlier;
mod host;
mod identity;
mod input;
pub mod jobs;
mod output;
pub mod process;
pub mod reading;
mod signal_list;
pub mod sudden_end;
#[cfg(windows)]
mod windows;

pub use cache::{prefetch, prefetch_beyond};
pub use destination::{Destination, Symlink};
pub use host::{existing_spelling, make_alias, with_slashes};
pub use identity::Identity;
pub use input::MappedFile;
pub use output::{FinishedFile, OutputFile};
