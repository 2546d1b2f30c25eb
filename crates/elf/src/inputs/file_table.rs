//! Which sections of one file are linked, and what is special about them.

use std::ops::Range;

use tsugi_base::Id;
use tsugi_layout::SectionId;

#[derive(Clone, Default)]
pub struct FileTable {
    /// The id of each of the file's sections that is linked.
    pub ids: Vec<Option<SectionId>>,
    /// How many those are. `range` also has the blocks of common symbols.
    pub count: usize,
    pub range: Range<usize>,
    pub has_link_once: bool,
    pub has_large_sections: bool,
    pub relocation_sections: Vec<u32>,
    /// The few that are more than plain code or data: those with a role, without `SHF_ALLOC`, with `SHF_LINK_ORDER`, or
    /// without a dot before their name. Searches for such sections need look no further.
    pub unusual: Vec<SectionId>,
    /// Pairs that join the members of each group into a ring.
    pub partners: Vec<(SectionId, SectionId)>,
    /// The sections of code that the linker has added to the file, each behind the one that it follows.
    pub added: Vec<(SectionId, SectionId)>,
    /// The symbols whose use the file warns against, each with its words. No name means the whole file.
    pub warnings: Vec<(&'static [u8], &'static [u8])>,
    /// What its `.note.GNU-stack` says, if it has one.
    pub needs_executable_stack: Option<bool>,
}

impl FileTable {
    #[inline]
    pub fn id(&self, index: u32) -> Option<SectionId> {
        *self.ids.get(index as usize)?
    }

    /// Makes another section stand for one of this file's.
    pub fn redirect(&mut self, index: u32, to: SectionId) {
        self.ids[index as usize] = Some(to);
    }

    pub fn sections(&self) -> impl DoubleEndedIterator<Item = SectionId> + Clone + use<> {
        self.range.clone().map(SectionId::new)
    }
}
