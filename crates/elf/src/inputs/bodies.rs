//! The contents of a section, and what gets more than a copy.

use crate::format::RelocationTable;

/// What the layout engine need not know about a section.
#[derive(Clone, Copy, Default)]
pub struct Body {
    pub data: &'static [u8],
    /// The entries as they are stored, and whether they have the form with addends.
    pub relocations: &'static [u8],
    pub has_addends: bool,
    /// Its index in its file; zero if the linker made it.
    pub index: u32,
    pub role: Role,
}

/// The sections that get more than a copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Plain,
    Mergeable,
    EhFrame,
    /// `.sframe`
    StackFrames,
    Attributes,
    Properties,
    /// Its bytes are computed when it is written.
    Made(Made),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Made {
    Got,
    GotPlt,
    IndirectSlots,
    Dynamic(Table),
    EhFrameHeader,
    StackFrames,
    /// Veneers and the like, which the CPU's module writes.
    ByCpu,
}

/// The tables whose bytes depend on addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    Calls,
    IndirectCalls,
    /// The unwind records of one of those.
    StubFrames,
    Relocations,
    PackedRelocations,
    CallRelocations,
    Symbols,
    Tags,
}

impl Body {
    pub fn of(data: Vec<u8>) -> Self {
        Self { data: data.leak(), ..Self::default() }
    }

    pub fn made(what: Made) -> Self {
        Self { role: Role::Made(what), ..Self::default() }
    }

    /// Its contents went into one section that stands for all of its kind.
    pub fn is_merged_note(&self) -> bool {
        matches!(self.role, Role::Attributes | Role::Properties | Role::StackFrames)
    }

    pub fn set_relocations(&mut self, table: RelocationTable) {
        (self.relocations, self.has_addends) = (table.bytes, table.has_addends);
    }

    pub fn has_relocations(&self) -> bool {
        !self.relocations.is_empty()
    }
}
