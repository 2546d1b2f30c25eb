//! Gives sections of code new bytes and relocations, and adds sections of code.
//!
//! This runs after selection and before the relocations are scanned. Symbols, addends, unwind tables, exception tables
//! and DWARF are all brought up to date at once, so later phases see what looks like other objects, and relax them or
//! add veneers as they would to any. A section that is not replaced keeps its mapped bytes.

use hashbrown::HashMap;
use object::elf::{self, RelocationType};
use tsugi_base::offset_map::OffsetMap;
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

/// Makes all the replacements that everything else can follow, and returns the others.
pub fn replace(draft: &mut Draft, replacements: Vec<Replacement>) -> Vec<Refusal> {
    let mut replacements: Replacements = replacements.into_iter().map(|each| (each.section, each)).collect();
    let mut refusals = retarget::ambiguous_targets(&draft.inputs, &replacements);
    let mut withdrawn = 0;
    // Folded sections have descriptions in several files, so one refusal may change what another file needs.
    let descriptions = loop {
        refusals[withdrawn..].iter().for_each(|refusal| drop(replacements.remove(&refusal.section)));
        withdrawn = refusals.len();
        match descriptions::follow(&draft.inputs, &replacements) {
            Ok(descriptions) => break descriptions,
            Err(more) => refusals.extend(more),
        }
    };
    replacements.extend(descriptions.into_iter().map(|each| (each.section, each)));
    retarget::apply(&mut draft.inputs, replacements);
    draft.frames = Frames::parse(&draft.inputs);
    refusals
}
