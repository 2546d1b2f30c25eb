//! A report's field `stack`: the call graph and its hints, or why there is none.

mod hints;

use std::fmt;

use serde::{Deserialize, Serialize};
use tsugi_base::{Result, units};
use tsugi_stack::Graph;

pub use self::hints::HintsFile;

/// The most code and data that is analysed, all of which is held in memory.
pub const MAX_ANALYSED_BYTES: u64 = 1 << 30;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StackRecord {
    Analysed(Box<Analysis>),
    Unanalysed(Unanalysed),
}

#[derive(Serialize, Deserialize)]
pub struct Analysis {
    /// With the hints applied, so that no later release has to read them as this one does.
    pub graph: Graph,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hints: Option<AppliedHints>,
}

#[derive(Serialize, Deserialize)]
pub struct AppliedHints {
    pub file: String,
    pub text: String,
    /// For other hints to be tried on.
    pub graph_before: Graph,
}

impl Analysis {
    pub fn new(mut graph: Graph, hints: Option<&HintsFile>) -> Result<Self> {
        let Some(hints) = hints else { return Ok(Self { graph, hints: None }) };
        let graph_before = graph.clone();
        hints.apply(&mut graph)?;
        let (file, text) = (hints.source.name.clone(), hints.source.text.clone());
        Ok(Self { graph, hints: Some(AppliedHints { file, text, graph_before }) })
    }

    /// Puts these hints in the place of the link's own.
    pub(crate) fn with_hints(self, hints: &HintsFile) -> Result<Self> {
        Self::new(self.hints.map_or(self.graph, |own| own.graph_before), Some(hints))
    }

    pub(crate) fn is_consistent(&self) -> bool {
        self.graph.is_consistent() && self.hints.as_ref().is_none_or(|hints| hints.graph_before.is_consistent())
    }
}

/// Why a link has no call graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unanalysed {
    Cpu,
    Dynamic,
    Relocatable,
    Overlays,
    TooLarge,
    FailedLink,
    #[serde(other)]
    Other,
}

impl fmt::Display for Unanalysed {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cpu => write!(out, "only little-endian code for Cortex-M, RISC-V and AArch64 is analysed"),
            Self::Dynamic => write!(out, "a dynamic link does not have all the code that will run"),
            Self::Relocatable => write!(out, "under -r the code is not final"),
            Self::Overlays => write!(out, "sections with contents share addresses, as overlays do"),
            Self::TooLarge => {
                write!(out, "the program is larger than the limit of {}", units::size(MAX_ANALYSED_BYTES))
            }
            Self::FailedLink => write!(out, "the link failed before its code was complete"),
            Self::Other => write!(out, "the reason is one that only a newer tsugi knows"),
        }
    }
}
