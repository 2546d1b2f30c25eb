//! The first phase: finds, maps and parses the files and scripts that the command line names.

mod binary;
mod bitcode;
pub mod default_script;
mod files;
mod goal;
mod identify;
pub mod possible;
mod requests;
mod search;
mod version_patterns;

pub use self::bitcode::parse_object;
pub use self::default_script::system_folders;
pub use self::files::{Item, Opened, OpenedArchive};
pub use self::files::{open, open_dependent};
pub use self::goal::{DEFAULT_ENTRY, Goal, Loaded};
pub use self::requests::Requests;
pub use self::search::under_sysroot;
pub use self::version_patterns::Patterns;
