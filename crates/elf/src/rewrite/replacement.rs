//! Gives sections of code new bytes and relocations, and adds sections of code.
//!
//! This runs after selection and before the relocations are scanned. Symbols, addends, unwind tables, exception tables
//! and DWARF are all brought up to date at once, so later phases see what looks like other objects, and relax them or
//! add veneers as they would to any. A section that is not replaced keeps its mapped bytes.

use hashbrown::HashMap;
use object::elf::{self, RelocationType};
use tsugi_base::offset_map::OffsetMap;
use tsugi_dwarf::FrameRow;
use tsugi_layout::{InputSection, SectionId};

use super::{descriptions, retarget};
use crate::inputs::{Body, Inputs};
use crate::select::{Draft, Frames};

#[derive(Clone, Copy)]
pub enum Referent {
    /// A symbol of the section's file and an addend, as they were before the rewriting. `adjustment` is added after it.
    Symbol { index: u32, addend: i64, adjustment: i64 },
    /// An offset in the new bytes of any section, and what to add to its address.
    Label { section: SectionId, offset: u64, is_thumb_function: bool, addend: i64 },
}

#[derive(Clone, Copy)]
pub struct NewRelocation {
    pub offset: u64,
    pub kind: RelocationType,
    pub referent: Referent,
}

pub struct Replacement {
    pub section: SectionId,
    /// `None` if only the relocations change.
    pub bytes: Option<Vec<u8>>,
    pub relocations: Vec<NewRelocation>,
    pub map: OffsetMap,
    pub frame_rows: Vec<FrameRow>,
}

impl Replacement {
    /// With the old bytes, and no relocations.
    pub fn of(section: SectionId) -> Self {
        Self { section, bytes: None, relocations: Vec::new(), map: OffsetMap::default(), frame_rows: Vec::new() }
    }
}

pub type Replacements = HashMap<SectionId, Replacement>;

/// Why a section keeps its old code.
pub struct Refusal {
    pub section: SectionId,
    pub reason: String,
}

/// Adds an empty section of code directly behind `host`, in the same output section. A [`Replacement`] fills it.
pub fn add_section(inputs: &mut Inputs, host: SectionId) -> SectionId {
    let flags = inputs.sections[host].flags & !(elf::SHF_GROUP.0 as u32);
    let id = inputs.add_section(InputSection { size: 0, flags, ..inputs.sections[host] }, Body::default(), None);
    inputs.matches[id] = inputs.matches[host];
    inputs.tables[inputs.sections[host].file].added.push((host, id));
    id
}

/// The replacements of all that describes some code, or else the code that something cannot follow. Only its maps and
/// its rows are read.
pub fn descriptions_after(inputs: &Inputs, code: Vec<Replacement>) -> Result<Vec<Replacement>, Vec<Refusal>> {
    let code: Replacements = code.into_iter().map(|each| (each.section, each)).collect();
    let refusals = retarget::ambiguous_targets(inputs, &code);
    if refusals.is_empty() { descriptions::follow(inputs, &code) } else { Err(refusals) }
}

/// The replacements must include those of the descriptions.
pub fn apply(draft: &mut Draft, replacements: Vec<Replacement>) {
    retarget::apply(&mut draft.inputs, replacements.into_iter().map(|each| (each.section, each)).collect());
    draft.frames = Frames::parse(&draft.inputs);
}
