//! Changes to sections, kept as lists over the unchanged input.

use tsugi_base::{Id, IdVec};
use tsugi_layout::SectionId;

use super::cuts::Cuts;
use super::pieces::Merged;

pub enum Edit {
    Merged(Merged),
    Cut(Cuts),
}

#[derive(Default)]
pub struct Edits(IdVec<SectionId, Option<Box<Edit>>>);

impl Edits {
    #[inline]
    pub fn get(&self, id: SectionId) -> Option<&Edit> {
        self.0.get(id.index())?.as_deref()
    }

    #[inline]
    pub fn cuts(&self, id: SectionId) -> Option<&Cuts> {
        if let Edit::Cut(cuts) = self.get(id)? { Some(cuts) } else { None }
    }

    pub fn set(&mut self, id: SectionId, edit: Edit) {
        if id.index() >= self.0.len() {
            self.0.resize_with(id.index() + 1, || None);
        }
        self.0[id] = Some(Box::new(edit));
    }

    /// Where a byte of the input has gone. A merged string may be in another section.
    #[inline]
    pub fn locate(&self, id: SectionId, offset: u64) -> (SectionId, u64) {
        match self.get(id) {
            None => (id, offset),
            Some(Edit::Cut(cuts)) => (id, cuts.start(offset)),
            Some(Edit::Merged(merged)) => merged.locate(id, offset),
        }
    }
}
