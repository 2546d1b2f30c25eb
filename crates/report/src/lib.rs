//! Explanations of a link: lints, the report, and the commands that read a report.
//!
//! Nothing here changes a layout or an output.

pub mod lint;
mod outline;
mod placement;
pub mod read;
pub mod record;

pub use outline::Outline;
