//! Explanations of a link: lints, the report, and the commands that read a report.
//!
//! Nothing here changes a layout or an output.

mod destinations;
mod graph_record;
mod json;
pub mod lint;
mod outline;
mod page;
mod placement;
pub mod read;
pub mod record;
pub mod stack;

pub use destinations::Destinations;
pub use outline::Outline;
pub use page::page_of_changes;
