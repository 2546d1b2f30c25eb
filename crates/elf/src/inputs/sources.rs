//! Which input file each symbol and section came from that link-time optimisation generated.

use hashbrown::HashMap;
use tsugi_layout::{FileId, SectionId};

/// `None` once two files have a claim.
pub type Claim = Option<FileId>;

#[derive(Clone, Default)]
pub struct Sources {
    pub sections: HashMap<SectionId, Claim>,
    pub symbols: HashMap<(FileId, u32), FileId>,
}

impl Sources {
    /// `None` for a section that was not generated, or that holds the code of several files.
    pub fn of_section(&self, id: SectionId) -> Option<FileId> {
        *self.sections.get(&id)?
    }

    pub fn of_symbol(&self, object: FileId, index: u32) -> Option<FileId> {
        self.symbols.get(&(object, index)).copied()
    }
}
