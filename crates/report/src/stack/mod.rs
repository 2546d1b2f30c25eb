//! The worst-case stack of a link: what a report keeps of the analysis, and how its answers are put.

mod hints;

use std::fmt;

use serde::{Deserialize, Serialize};
use tsugi_base::units;

pub use self::hints::HintsFile;

/// The most code and data that is analysed, all of which is held in memory.
pub const MAX_ANALYSED_BYTES: u64 = 1 << 30;

/// Why a link has no call graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unanalysed {
    Cpu,
    Dynamic,
    Overlays,
    TooLarge,
    FailedLink,
}

impl fmt::Display for Unanalysed {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cpu => write!(out, "only code for Cortex-M, RISC-V and AArch64 is analysed"),
            Self::Dynamic => write!(out, "a dynamic link does not have all the code that will run"),
            Self::Overlays => write!(out, "sections with contents share addresses, as overlays do"),
            Self::TooLarge => {
                write!(out, "the program is larger than the limit of {}", units::size(MAX_ANALYSED_BYTES))
            }
            Self::FailedLink => write!(out, "the link failed before its code was complete"),
        }
    }
}
