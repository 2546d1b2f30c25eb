//! The worst-case stack of a link: what a report keeps of the analysis, and how its answers are put.

pub(crate) mod answers;
pub mod wording;

pub use crate::graph_record::{Analysis, HintsFile, MAX_ANALYSED_BYTES, StackRecord, Unanalysed};
