//! The input sections of a link, each with the pattern that matched it: what there is to place.

use tsugi_base::IdVec;

use crate::matching::PatternId;
use crate::{FileId, InputFile, InputSection, Match, Matcher, SectionId};

pub struct Inputs<'i, 'a> {
    pub files: &'i IdVec<FileId, InputFile<'a>>,
    pub sections: &'i IdVec<SectionId, InputSection<'a>>,
    pub matcher: &'i Matcher,
    pub matches: &'i IdVec<SectionId, Match>,
    /// The sections to place: file by file, and in each file's own order.
    pub order: &'i [SectionId],
}

impl Inputs<'_, '_> {
    pub(crate) fn all_matches(&self, id: SectionId) -> Vec<PatternId> {
        let section = &self.sections[id];
        self.matcher.for_file(self.files[section.file]).all(section)
    }
}
