//! The layout engine: a script and descriptions of input sections in; addresses, segments and their causes out.
//!
//! It reads no file. What it needs to know about objects it asks through [`Objects`]. The rules are GNU ld's, as
//! `docs/linker-scripts.md` states them, and each lives here once. Where lld has another, a [`Switch`] chooses.
//!
//! A [`Layout`] goes through these steps, in this order:
//!
//! 1. [`Layout::assign_while_loading`] and [`Layout::settle_constants`] find what the script defines and needs.
//! 2. [`Layout::gather`] gives each input section its output section, and places the orphans. [`Layout::divide`] then
//!    makes a section of each part that a [`Plan`] names.
//! 3. [`Layout::remove_empty_sections`].
//! 4. [`Layout::assign_addresses`] and [`Layout::update_symbols`], as often as sizes change.
//! 5. [`Layout::finish`] gives symbols their last values; the `check_` methods judge the result.
//! 6. With checksums or a region's `FILL`: [`Layout::fill_gaps`] and [`Layout::set_checksums`].

mod addresses;
mod analysed;
mod banks;
mod checks;
mod checksum_table;
mod checksums;
mod class_table;
mod classes;
mod data_segment;
mod data_segment_start;
mod dialect;
mod evaluate;
mod file_offsets;
mod file_patterns;
mod gather;
mod ids;
mod inputs;
mod lld_segments;
mod load_addresses;
mod load_map;
mod matched;
mod matching;
mod nearest;
mod objects;
mod orphans;
mod overlay;
mod overwriting;
mod pieces;
mod plan;
mod prearrange;
mod program;
mod ranks;
mod regions;
mod segments;
mod separate;
mod sorting;
mod spilling;
mod state;
mod statement_list;
mod symbols;
mod tables;
mod value;

pub use banks::{Contents, Drift, Planner};
pub use checks::Described;
pub use checksum_table::{Checksum, Checksums};
pub use checksums::{Holder, MAX_CHECKSUM_DEPTH};
pub use dialect::{DIFFERENCES, Dialect, Difference, Site, Switch};
pub use file_offsets::{FileImage, GAP_SECTION, GapInFile, MAX_FILE_SIZE};
pub use file_patterns::{Exclusions, FileIndex, selects};
pub use gather::GatherOptions;
pub use ids::{AssignmentId, OutputId, RegionId, RuleId};
pub use inputs::{FileId, InputFile, InputSection, SectionId, Traits};
pub use load_map::{LoadMap, Stored};
pub use matched::Inputs;
pub use matching::{Match, Matcher};
pub use nearest::NearestSections;
pub use objects::{ObjectSymbol, Objects};
pub use orphans::{OrphanHandling, Unique};
pub use pieces::{Content, Piece, Stretch};
pub use plan::{Banked, Banks, Plan};
pub use program::{Output, Program, Statement, Step};
pub use segments::{Segment, SegmentOptions, StackHeader};
pub use state::{AccessRules, Layout, Placed, Position, Premises, RegionUse, Reserved, Settings, State};
pub use tables::end_names;
pub use value::ScriptSymbol;

use std::sync::Arc;

use tsugi_base::diagnostics::{Provenance, Source};
use tsugi_base::{Diagnostic, Error};
use tsugi_script::Place;

fn error_at(place: &Place, message: impl Into<String>) -> Error {
    Diagnostic::error(message).at(place.clone(), "").into()
}

/// A place for something that stands in no script.
fn made_up_place(name: &str, provenance: Provenance, text: String) -> Place {
    Place { range: 0..text.len(), source: Arc::new(Source { name: name.into(), provenance, text }) }
}

/// Rounds up to any multiple, not only to a power of two. Like all address arithmetic here, it wraps.
pub fn align_up(value: u64, alignment: u64) -> u64 {
    match alignment {
        0 => value,
        _ if alignment.is_power_of_two() => value.wrapping_add(alignment - 1) & !(alignment - 1),
        _ => value.wrapping_add(alignment - 1) / alignment * alignment,
    }
}
