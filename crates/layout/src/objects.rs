//! What the engine asks about the input files while it walks a script.

use crate::{SectionId, State};

/// What the input files say about a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectSymbol {
    Unmentioned,
    /// Referred to, and not defined.
    Wanted,
    Absolute(u64),
    InSection(SectionId, u64),
}

impl ObjectSymbol {
    pub fn is_defined(self) -> bool {
        matches!(self, Self::Absolute(_) | Self::InSection(..))
    }
}

/// The engine's view of the input files.
pub trait Objects {
    fn symbol(&self, name: &str) -> ObjectSymbol;

    /// Whether an object defines the name as a Thumb function.
    fn is_thumb(&self, _name: &str) -> bool {
        false
    }

    /// Whether [`Objects::resize`] ever answers.
    fn may_resize(&self) -> bool {
        false
    }

    /// Called as the walk reaches a section, just before its position is updated. Relaxation answers with a new size.
    fn resize(&mut self, _section: SectionId, _state: &State) -> Option<u64> {
        None
    }
}
