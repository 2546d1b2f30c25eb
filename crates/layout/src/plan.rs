//! How sections are divided among regions and around reserved ranges. [`crate::Planner`] makes these plans.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use crate::ids::{AssignmentId, OutputId, RegionId, RuleId};
use crate::inputs::SectionId;
use crate::program::Step;

/// The parts of each section that does not simply follow the one before it.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Plan(pub(crate) BTreeMap<OutputId, Vec<Part>>);

/// What becomes one output section.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Part {
    pub region: RegionId,
    pub start: Start,
    pub entries: Vec<Entry>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Start {
    /// The end of the reserved range that it is put behind, or zero.
    pub floor: u64,
    pub load_floor: u64,
    pub alignment: u64,
}

/// Something in a section. Steps are numbered as in the undivided section.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Entry {
    /// Without the inputs, if it is a rule.
    Step(usize),
    Input {
        step: usize,
        section: SectionId,
    },
}

/// The room that a step or an input takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Block {
    Bytes { size: u64, alignment: u64 },
    UpTo(u64),
}

/// What an assignment to `.` inside a section did.
#[derive(Clone, Copy)]
pub(crate) struct Move {
    pub block: Block,
    /// It counts from the start of the section, or from a label in it.
    pub is_offset: bool,
}

/// A section as it was before it was divided.
#[derive(Clone)]
pub(crate) struct Whole {
    pub steps: Vec<Step>,
    pub members: BTreeMap<RuleId, Vec<SectionId>>,
    /// The first is the section itself.
    pub parts: Vec<OutputId>,
}

/// An output section's share in `RESERVE`, `> A | B` and `PACK`.
#[derive(Clone, Copy, Default)]
pub struct Banked {
    /// The first part and the one before this, if it is a later part of a section.
    pub(crate) continues: Option<(OutputId, OutputId)>,
    pub(crate) start: Option<Start>,
    /// The section that holds its packed bytes.
    pub image: Option<OutputId>,
    /// The section whose packed bytes it holds.
    pub image_of: Option<OutputId>,
    /// What `LOADADDR` gives, if it has no bytes there itself.
    pub(crate) nominal_load_address: Option<u64>,
    /// The script gives it an address that is computed from other sections, and is just behind them.
    pub(crate) is_appended: bool,
    /// What `ALIGN` and `SUBALIGN` gave.
    pub(crate) stated_alignment_log2: u8,
    pub(crate) input_alignment_log2: Option<u8>,
}

#[derive(Clone, Default)]
pub struct Banks {
    pub plan: Plan,
    /// For each section that is packed, the size of each part's image.
    pub packed_sizes: BTreeMap<OutputId, Vec<u64>>,
    pub(crate) is_used: bool,
    pub(crate) wholes: BTreeMap<OutputId, Whole>,
    pub(crate) moves: HashMap<AssignmentId, Move>,
    /// Later input sections, such as veneers, are made anew in each layout, so no plan names them.
    pub(crate) section_count: usize,
}

impl Banked {
    /// The end of the reserved range that it was put behind.
    pub fn floor(&self) -> Option<u64> {
        self.start.map(|start| start.floor).filter(|&floor| floor != 0)
    }

    /// The same for its load image.
    pub fn load_floor(&self) -> Option<u64> {
        self.start.map(|start| start.load_floor).filter(|&floor| floor != 0)
    }
}
