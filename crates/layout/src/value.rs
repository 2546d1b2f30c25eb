//! What a script computes with. A value is a plain number, an absolute address, or an offset in an output section.

use crate::{AssignmentId, OutputId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Base {
    Number,
    Absolute,
    Output(OutputId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Value {
    pub offset: u64,
    pub base: Base,
}

impl Value {
    pub fn number(offset: u64) -> Self {
        Self { offset, base: Base::Number }
    }

    pub fn absolute(offset: u64) -> Self {
        Self { offset, base: Base::Absolute }
    }
}

/// Why the script is being walked. Later stages know more, and forgive less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// Files are being loaded, and the location counter stays at zero.
    Loading,
    /// A rehearsal, to find constants and empty sections.
    Trial,
    /// Sections get their addresses.
    Addresses,
    /// Symbols are brought up to date with the addresses.
    Symbols,
    /// The same for the last time: everything must be known, and assertions count.
    Final,
}

/// A symbol that a script defines.
#[derive(Clone)]
pub struct ScriptSymbol {
    pub(crate) value: Value,
    /// The walk in which it was last assigned.
    pub(crate) walk: u32,
    /// The assignment that gave its value; `None` if the linker did.
    pub assignment: Option<AssignmentId>,
    /// The symbols that its value came from.
    pub reads: Vec<String>,
    pub is_hidden: bool,
    /// It came from the location counter outside any section: an address, although it has no section of its own.
    pub(crate) is_from_dot: bool,
    /// It came straight from there, and neither through another symbol nor through an absolute address.
    pub(crate) follows_dot: bool,
    /// It is computed from one Thumb function. Its value is even all the same.
    pub(crate) is_thumb: bool,
    /// Whether it takes the type of the one symbol that it reads.
    pub(crate) takes_type: bool,
}

impl ScriptSymbol {
    /// The output section that it is an offset in, which may have been dropped.
    pub fn output(&self) -> Option<OutputId> {
        if let Base::Output(id) = self.value.base { Some(id) } else { None }
    }

    /// The symbol whose type it has.
    pub fn model(&self) -> Option<&str> {
        if let ([only], true) = (&self.reads[..], self.takes_type) { Some(only) } else { None }
    }

    /// Whether it moves with the image, as opposed to being a constant.
    pub fn is_address(&self) -> bool {
        self.is_from_dot || self.output().is_some()
    }

    /// GNU ld is stricter: to it, `b` is a constant after `a = .; b = a;` outside any section.
    pub fn is_address_to_gnu_ld(&self) -> bool {
        self.follows_dot || self.output().is_some()
    }
}
