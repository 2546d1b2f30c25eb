//! Everything that the passes over a script compute.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bstr::BStr;
use hashbrown::{HashMap, HashSet};
use object::elf;
use tsugi_base::IdVec;
use tsugi_image::Fill;
use tsugi_script::{Place, Question};

use crate::data_segment::DataSegment;
use crate::plan::{Banked, Banks};
use crate::{
    AssignmentId, Checksums, InputSection, OutputId, Program, RegionId, RuleId, ScriptSymbol, SectionId, Traits,
};

/// What expressions can ask about the target and the command line.
#[derive(Clone, Default)]
pub struct Settings {
    pub max_page_size: u64,
    pub common_page_size: u64,
    pub has_relro: bool,
    /// `-z norelro` is given. Short of that, lld protects sections in every link.
    pub refuses_relro: bool,
    /// Values for `SEGMENT_START`.
    pub segment_starts: Vec<(String, u64)>,
    /// A section that does not fit its region goes to the next rule that matches it.
    pub spills_between_regions: bool,
    /// The same in lld's way, which classes need too.
    pub spills_from_the_end: bool,
    /// Where the location counter starts.
    pub start_address: u64,
    pub access: AccessRules,
    /// An empty output section stays if it has an object's input section, which an emitted relocation may name.
    pub emits_relocations: bool,
    /// `.sdata` and `.sbss` lie around a global pointer.
    pub has_small_data: bool,
    /// The processor's tables of relocations are `.rela`, and not `.rel`.
    pub has_explicit_addends: bool,
    /// The order of the bytes of data commands.
    pub is_big_endian: bool,
    /// The byte that pads code under [`Switch::TrapFill`](crate::Switch).
    pub trap: u8,
    /// The empty sections that lld offers to every script.
    pub placeholders: Vec<InputSection<'static>>,
}

/// Which kinds of access get segments of their own.
#[derive(Clone, Copy, Default)]
pub struct AccessRules {
    /// `--no-rosegment`
    pub joins_constants_with_code: bool,
    /// `--xosegment`, which `--execute-only` implies.
    pub separates_unreadable_code: bool,
    /// `--execute-only`
    pub hides_all_code: bool,
    /// `-N`
    pub allows_everything: bool,
}

#[derive(Clone)]
pub struct Layout {
    pub program: Program,
    /// The input sections of each rule, in order.
    pub members: IdVec<RuleId, Vec<SectionId>>,
    pub state: State,
}

#[derive(Clone, Default)]
pub struct State {
    pub settings: Settings,
    pub outputs: IdVec<OutputId, Placed>,
    pub positions: IdVec<SectionId, Position>,
    pub regions: IdVec<RegionId, RegionUse>,
    /// The regions that have a `FILL`.
    pub fills: BTreeMap<RegionId, u8>,
    /// The gaps that the image writes, in order.
    pub filled_gaps: Vec<Fill>,
    pub checksums: Checksums,
    /// In the order of their starts. They may overlap.
    pub reserved: Vec<Reserved>,
    /// What each assignment last gave. `None` for a `PROVIDE` that nothing needs.
    pub assigned: IdVec<AssignmentId, Option<u64>>,
    /// The value of `SIZEOF_HEADERS`.
    pub headers_size: u64,
    pub uses_headers_size: bool,
    pub premises: Premises,
    pub banks: Banks,
    /// The questions that expressions have evaluated, each with the places that did.
    pub asked: BTreeMap<Question, Vec<Place>>,
    /// How many of its places each section has been moved past.
    pub(crate) spills: HashMap<SectionId, usize>,
    /// The sections that have a further place.
    pub(crate) may_move_on: HashSet<SectionId>,
    pub(crate) symbols: HashMap<String, ScriptSymbol>,
    /// Names that an expression has asked for in vain. A `PROVIDE` serves them too.
    pub(crate) wanted: HashSet<String>,
    /// Once a `PROVIDE` has been needed, it is an ordinary assignment.
    pub(crate) is_needed: IdVec<AssignmentId, bool>,
    /// From here on, the assignments are in no script.
    pub(crate) first_own_assignment: Option<AssignmentId>,
    /// Counts the walks over the script, so that `DEFINED` sees only the assignments above it.
    pub(crate) walk: u32,
    pub(crate) data_segment: DataSegment,
    /// Symbols that an expression read although their sections are not in the output.
    pub(crate) reads_of_dropped: Vec<(String, Place)>,
    /// The first in this walk, if the walk went on regardless.
    pub(crate) backward_move: Option<BackwardMove>,
}

/// What a layout takes for granted about the machine code. That code depends on the layout in turn, so whoever lays
/// out must look at the result, and try again if these do not hold for it.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Premises {
    pub answers: BTreeMap<Question, u64>,
    /// The value of a question that has no answer yet.
    pub guess: u64,
    /// The sections that `REACHABLE_FROM` rules take.
    pub reached: BTreeMap<SectionId, RuleId>,
}

impl Premises {
    pub fn value_of(&self, question: &Question) -> u64 {
        self.answers.get(question).copied().unwrap_or(self.guess)
    }
}

/// Addresses that stay free.
#[derive(Clone)]
pub struct Reserved {
    pub region: RegionId,
    /// Within the region, and not empty.
    pub range: Range<u64>,
    pub place: Place,
}

/// An assignment in a section that moves `.` from one address to a lower one.
pub(crate) type BackwardMove = (OutputId, AssignmentId, u64, u64);

/// Where an input section is.
#[derive(Clone, Copy, Default)]
pub struct Position {
    /// From the start of the output section.
    pub offset: u64,
    /// `None` if it is not in the output.
    pub output: Option<OutputId>,
    /// The rule that placed or discarded it.
    pub rule: Option<RuleId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Presence {
    /// Nothing goes into it and no expression names it.
    #[default]
    Unused,
    /// Its `ONLY_IF_` condition fails.
    Disabled,
    /// Empty and left out of the file. It keeps an address, but does not move the location counter.
    Dropped,
    /// Empty and left out of the file, but it defines symbols, so it still aligns the location counter.
    DroppedWithSymbols,
    Present,
}

/// An output section's properties and addresses.
#[derive(Clone, Default)]
pub struct Placed {
    pub address: u64,
    pub load_address: u64,
    pub size: u64,
    pub alignment_log2: u8,
    /// How far alignment has moved its start.
    pub(crate) alignment_gap: u64,
    pub traits: Traits,
    pub(crate) presence: Presence,
    /// The type that its name, its first input or the script asks for.
    pub(crate) kind: Option<elf::SectionType>,
    /// The region that it was placed in, which may have been chosen by attributes.
    pub region: Option<RegionId>,
    pub banked: Banked,
    pub(crate) has_inputs: bool,
    /// The flag that the gABI gives a section of its name.
    pub(crate) customary_flag: Option<elf::SectionFlags>,
    /// Some input has `SHF_LINK_ORDER`.
    pub has_linked_inputs: bool,
    /// Some input lacks the flag of code that cannot be read.
    pub(crate) has_readable_inputs: bool,
    /// Whether the current walk has reached it. Until then its addresses are unknown and its size is the last walk's.
    pub(crate) has_address: bool,
    pub(crate) has_load_address: bool,
    /// An assignment to `.` that may add padding keeps even an empty section.
    pub(crate) is_kept: bool,
    pub(crate) defines_symbols: bool,
    /// It exists for lld even without inputs.
    pub(crate) is_mentioned: bool,
    /// It takes one of [`Settings::placeholders`].
    pub(crate) has_placeholder: bool,
    /// It does so by a rule, not by its name.
    pub(crate) has_matched_placeholder: bool,
    /// It would take a table that lld always writes, such as `.comment`.
    pub(crate) takes_table: bool,
    /// Its region has been chosen before the first walk.
    pub(crate) has_fixed_region: bool,
    /// It would take the GOT.
    pub(crate) takes_got: bool,
    /// Its traits are another section's, and a move of `.` adds nothing to them.
    pub(crate) has_fixed_traits: bool,
    /// The section whose distance between run and load address it must share.
    pub(crate) segment_leader: Option<OutputId>,
    pub(crate) steps: Vec<StepResult>,
    pub(crate) fill: Option<Vec<u8>>,
    /// Under [`Switch::SectionFill`](crate::Switch): that pattern twice, so that a gap can start at any of its bytes.
    pub(crate) continued_fill: Vec<u8>,
}

#[derive(Clone, Default)]
pub(crate) struct StepResult {
    /// The offset at which the step starts.
    pub offset: u64,
    /// A data command's bytes, or a fill pattern.
    pub bytes: Vec<u8>,
}

impl Placed {
    pub fn is_present(&self) -> bool {
        self.presence == Presence::Present
    }

    /// Whether it has an address, even if it is left out of the file.
    pub fn exists(&self) -> bool {
        !matches!(self.presence, Presence::Unused | Presence::Disabled)
    }

    pub fn alignment(&self) -> u64 {
        1 << self.alignment_log2
    }

    /// What its header can claim. A part starts wherever its first input may.
    pub fn start_alignment(&self) -> u64 {
        let of_address = self.banked.start.map_or(u32::MAX, |_| self.address.trailing_zeros());
        1 << of_address.min(self.alignment_log2.into())
    }

    /// Whether the image has values for it, as they are or packed.
    pub fn has_values(&self) -> bool {
        self.traits.contains(Traits::LOADED) || self.banked.image.is_some()
    }

    /// Whether those are stored at another address.
    pub fn is_copied(&self) -> bool {
        self.has_values() && self.stated_load_address() != self.address
    }

    /// What `LOADADDR` gives.
    pub fn stated_load_address(&self) -> u64 {
        self.banked.nominal_load_address.unwrap_or(self.load_address)
    }

    pub fn end(&self) -> u64 {
        self.address.wrapping_add(self.size)
    }

    /// How far it moves the location counter.
    pub(crate) fn extent(&self) -> u64 {
        if self.traits.is_tls_zeros() { 0 } else { self.size }
    }

    /// What the headers say. A section without inputs has the access that goes with its name.
    pub fn is_marked_writable(&self) -> bool {
        !self.traits.contains(Traits::READ_ONLY) || (!self.has_inputs && self.customary_flag == Some(elf::SHF_WRITE))
    }

    pub fn is_marked_executable(&self) -> bool {
        self.traits.contains(Traits::CODE) || (!self.has_inputs && self.customary_flag == Some(elf::SHF_EXECINSTR))
    }

    pub fn section_type(&self) -> elf::SectionType {
        match self.kind {
            _ if self.traits.contains(Traits::ALLOCATED) && !self.traits.contains(Traits::CONTENTS) => elf::SHT_NOBITS,
            Some(elf::SHT_NOBITS) if self.traits.contains(Traits::CONTENTS) => elf::SHT_PROGBITS,
            kind => kind.unwrap_or(elf::SHT_PROGBITS),
        }
    }

    /// The offset at which each step starts.
    pub fn step_offset(&self, step: usize) -> u64 {
        self.steps.get(step).map_or(self.size, |result| result.offset)
    }

    pub fn step_bytes(&self, step: usize) -> &[u8] {
        self.steps.get(step).map_or(&[], |result| &result.bytes)
    }
}

#[derive(Clone)]
pub struct RegionUse {
    pub origin: u64,
    pub length: u64,
    /// The next free address.
    pub cursor: u64,
    /// The section whose distance between run and load address the next one inherits.
    pub(crate) precedent: Option<OutputId>,
    /// The first section that ended outside the region, and whether it was its load image that did.
    pub(crate) misfit: Option<(OutputId, bool)>,
}

impl RegionUse {
    pub(crate) fn new(origin: u64, length: u64) -> Self {
        Self { origin, length, cursor: origin, precedent: None, misfit: None }
    }

    pub fn fits(&self) -> bool {
        self.misfit.is_none()
    }

    /// Whether a section may end at this address.
    pub(crate) fn admits_end(&self, end: u64) -> bool {
        end == self.origin.wrapping_add(self.length) || (end >= self.origin && end - self.origin <= self.length)
    }
}

impl State {
    pub(crate) fn answer(&mut self, question: &Question, place: &Place) -> u64 {
        let places = self.asked.entry(question.clone()).or_default();
        if !places.iter().any(|other| Arc::ptr_eq(&other.source, &place.source) && other.range == place.range) {
            places.push(place.clone());
        }
        self.premises.value_of(question)
    }

    /// Whether this walk moves the data segment for RELRO's sake. What it has not reached yet has stale addresses.
    pub fn is_moving_relro(&self) -> bool {
        self.data_segment.chosen_start.is_some() && self.data_segment.relro_page_size.is_some()
    }

    /// An input section's address; `None` if it is not in the output.
    #[inline]
    pub fn address_of(&self, section: SectionId) -> Option<u64> {
        let position = self.positions[section];
        Some(self.outputs[position.output?].address.wrapping_add(position.offset))
    }

    pub fn load_address_of(&self, section: SectionId) -> Option<u64> {
        let position = self.positions[section];
        Some(self.outputs[position.output?].load_address.wrapping_add(position.offset))
    }
}

impl Layout {
    pub fn new(program: Program, settings: Settings) -> Self {
        let regions = IdVec::filled(RegionUse::new(0, u64::MAX), program.regions.len());
        let mut layout =
            Self { program, members: IdVec::default(), state: State { settings, regions, ..State::default() } };
        layout.grow();
        layout
    }

    /// Makes room for statements that were added to the program.
    pub(crate) fn grow(&mut self) {
        self.members.resize(self.program.rules.len(), Vec::new());
        self.state.outputs.resize(self.program.outputs.len(), Placed::default());
        self.state.assigned.resize(self.program.assignments.len(), None);
        self.state.is_needed.resize(self.program.assignments.len(), false);
    }

    /// The sections that the file will have, in order.
    pub fn present_outputs(&self) -> impl DoubleEndedIterator<Item = OutputId> {
        self.program.ordered_outputs().filter(|&id| self.state.outputs[id].is_present())
    }

    pub fn present_output_named(&self, name: &str) -> Option<OutputId> {
        let candidates = self.program.outputs_by_name.get(BStr::new(name))?;
        candidates.iter().copied().find(|&id| self.state.outputs[id].is_present())
    }

    /// The address of a section, which has one even if it is empty and left out of the file.
    pub fn address_of_output_named(&self, name: &str) -> Option<u64> {
        let mut candidates =
            self.program.outputs_by_name.get(BStr::new(name))?.iter().map(|&id| &self.state.outputs[id]);
        candidates
            .clone()
            .find(|placed| placed.is_present())
            .or_else(|| candidates.find(|placed| placed.exists()))
            .map(|placed| placed.address)
    }

    /// An output section's inputs, in order.
    pub fn inputs_of(&self, output: OutputId) -> impl Iterator<Item = SectionId> {
        self.program.outputs[output].rules().flat_map(|rule| self.inputs_placed_by(rule))
    }

    /// When sections may spill, a rule also lists ones that ended up elsewhere; this leaves them out.
    pub fn inputs_placed_by(&self, rule: RuleId) -> impl Iterator<Item = SectionId> {
        let may_spill = self.state.settings.spills_between_regions;
        let members = self.members[rule].iter().copied();
        members.filter(move |&section| !may_spill || self.state.positions[section].rule == Some(rule))
    }
}

impl Program {
    /// The section that a name means in an expression: the first of that name that is not disabled.
    pub(crate) fn output_named(&self, name: &[u8], state: &State) -> Option<OutputId> {
        let candidates = self.outputs_by_name.get(BStr::new(name))?;
        candidates.iter().copied().find(|&id| state.outputs[id].presence != Presence::Disabled)
    }
}
