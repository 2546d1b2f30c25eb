//! What `--shrink` leaves for the layout to honour, and for the report to tell.

use hashbrown::{HashMap, HashSet};
use tsugi_layout::SectionId;

#[derive(Clone, Default)]
pub struct Shrinkage {
    pub sequences: Vec<Sequence>,
    /// The sections that short jumps tie to the one before.
    pub attached: HashSet<SectionId>,
    /// If the global pointer has moved, the code that may count on it. Other code may run before it is set.
    pub global_pointer_users: Option<HashSet<SectionId>>,
    /// The bytes that each technique has saved, by its name.
    pub savings: Vec<(String, i64)>,
    /// What is stored, less than in a plain link. It is found only for a report.
    pub total: Option<i64>,
    pub left_alone: Vec<LeftAlone>,
    /// For each shared piece, the offsets in other sections that lead to it.
    pub owners: HashMap<SectionId, Vec<(SectionId, u64)>>,
}

/// Sections of one rule that lie together in this order, where one of them would have been.
#[derive(Clone)]
pub struct Sequence {
    pub place: SectionId,
    pub sections: Vec<SectionId>,
}

/// A function that keeps its instructions.
#[derive(Clone)]
pub struct LeftAlone {
    pub section: SectionId,
    pub offset: u64,
    pub size: u64,
    pub reason: String,
}
