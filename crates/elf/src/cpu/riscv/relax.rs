//! Relaxation: deleting instructions that a nearer target makes unnecessary.
//!
//! The candidates are found once, in parallel. They are then decided during walks over the script, each section as the
//! walk reaches it, until a walk deletes nothing. A decision is never taken back, so each leaves a margin for the
//! padding that later deletions may add. Alignment padding is trimmed last, in a walk of its own.

use std::ops::Range;

use hashbrown::HashSet;
use object::elf::{self, RelocationType};
use rayon::prelude::*;
use tsugi_base::{Id, IdVec, Result, bail};
use tsugi_layout::{Drift, ObjectSymbol, Objects, OutputId, SectionId, State, Traits, align_up};

use super::{COMPRESSED, GLOBAL_POINTER};
use crate::addresses::{Cuts, Edit, Edits, MAX_ROUNDS, Placement, ScriptView};
use crate::format::{Relocation, bits, fits_signed, load32};
use crate::inputs::{Definition, Place, Shrinkage, State as Strength, SymbolId, Symbols};

/// The most bytes that one rewrite deletes.
const MOST_SAVED: u64 = 6;

/// What became of a relocation's instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rewrite {
    #[default]
    Unchanged,
    Deleted,
    Jump,
    CompressedJump,
    /// `jalr` from register zero.
    JumpNearZero,
    CompressedLui,
    /// Its base register is now zero or `gp`.
    FromGlobalPointer,
    FromThreadPointer,
}

impl Rewrite {
    pub fn relocation_type(self, original: RelocationType) -> RelocationType {
        let is_store = matches!(original, elf::R_RISCV_LO12_S | elf::R_RISCV_TPREL_LO12_S);
        match self {
            Self::Unchanged => original,
            Self::Deleted => elf::R_RISCV_NONE,
            Self::Jump => elf::R_RISCV_JAL,
            Self::CompressedJump => elf::R_RISCV_RVC_JUMP,
            Self::JumpNearZero => elf::R_RISCV_LO12_I,
            Self::CompressedLui => elf::R_RISCV_RVC_LUI,
            Self::FromGlobalPointer if is_store => elf::R_RISCV_GPREL_S,
            Self::FromGlobalPointer => elf::R_RISCV_GPREL_I,
            Self::FromThreadPointer if is_store => elf::R_RISCV_TPREL_S,
            Self::FromThreadPointer => elf::R_RISCV_TPREL_I,
        }
    }
}

/// The sections that have something to relax, by id.
pub struct Relaxable(Vec<Option<Box<Relaxed>>>);

impl Relaxable {
    pub fn get(&self, id: SectionId) -> Option<&Relaxed> {
        self.0.get(id.index())?.as_deref()
    }

    fn get_mut(&mut self, id: SectionId) -> Option<&mut Relaxed> {
        self.0.get_mut(id.index())?.as_deref_mut()
    }
}

pub struct Relaxed {
    /// One for each relocation.
    pub rewrites: Vec<Rewrite>,
    candidates: Vec<Candidate>,
    /// The padding that is still to be trimmed: its relocation's index, offset and size.
    paddings: Vec<(usize, u64, u64)>,
    /// The padding that remains of what was trimmed: its original offset and its size.
    pub kept_paddings: Vec<(u64, u64)>,
    original_size: u64,
    /// What its address will be a multiple of, although that of the last walk is not.
    alignment: u64,
    has_compressed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Call,
    Lui,
    Auipc,
    Low,
    ThreadHigh,
    ThreadLow,
}

#[derive(Clone, Copy)]
enum Anchor {
    Section(SectionId, u64),
    Absolute(u64),
    Script(SymbolId),
}

struct Candidate {
    index: u32,
    form: Form,
    /// The register that the instruction, or a call's `jalr`, writes.
    destination: u8,
    offset: u64,
    anchor: Anchor,
    addend: i64,
    /// How much of the variable lies beyond the address. All of it must be in reach.
    reserve: u64,
    /// A call within its section is out of reach until that has lost this many bytes.
    hopeless_until: u32,
}

/// An address and its output section.
type Located = (u64, Option<OutputId>);

pub fn find_candidates(placement: &Placement<'_>) -> Relaxable {
    let (inputs, state) = (&*placement.inputs, &placement.layout.state);
    let is_relaxable = |&id: &SectionId| {
        // Start-up code in a section without flags is loaded all the same if its output section is.
        let is_loaded = |output: OutputId| {
            inputs.sections[id].has(elf::SHF_ALLOC) || state.outputs[output].traits.contains(Traits::ALLOCATED)
        };
        inputs.bodies[id].has_relocations() && state.positions[id].output.is_some_and(is_loaded)
    };
    let has_banks = placement.layout.program.first_use_of_banks().is_some();
    let of_section = |index| {
        let relaxed = candidates_in(placement, Some(SectionId::new(index)).filter(is_relaxable)?, has_banks);
        (!relaxed.candidates.is_empty() || !relaxed.paddings.is_empty()).then(|| Box::new(relaxed))
    };
    Relaxable((0..inputs.sections.len()).into_par_iter().with_min_len(64).map(of_section).collect())
}

fn candidates_in(placement: &Placement<'_>, id: SectionId, has_banks: bool) -> Relaxed {
    let (inputs, layout) = (&*placement.inputs, &*placement.layout);
    // A section that is spread over regions may start less aligned than its inputs, whose offsets change when it moves.
    let has_own_alignment = |output: OutputId| layout.program.outputs[output].syntax.input_alignment.is_none();
    let is_aligned_alone = has_banks && layout.state.positions[id].output.is_some_and(has_own_alignment);
    let (relocations, data, file) = (inputs.relocations(id), inputs.bodies[id].data, inputs.sections[id].file);
    let mut relaxed = Relaxed {
        rewrites: vec![Rewrite::Unchanged; relocations.count()],
        candidates: Vec::new(),
        paddings: Vec::new(),
        kept_paddings: Vec::new(),
        original_size: inputs.sections[id].size,
        alignment: if is_aligned_alone { 1 << inputs.sections[id].alignment_log2 } else { 1 },
        has_compressed: inputs.files[file].object.flags & COMPRESSED != 0,
    };
    let is_fixed = !inputs.linkage.is_position_independent;
    // An `auipc` whose partner stands before it stays.
    let mut pinned = HashSet::new();
    for (index, relocation) in relocations.iter().enumerate() {
        let Relocation { offset, addend, .. } = relocation;
        if relocation.kind == elf::R_RISCV_ALIGN
            && offset.checked_add(addend as u64).is_some_and(|end| end <= data.len() as u64)
        {
            relaxed.paddings.push((index, offset, addend as u64));
        }
        let is_marked =
            relocations.get(index + 1).is_some_and(|next| next.kind == elf::R_RISCV_RELAX && next.offset == offset);
        let form = match relocation.kind {
            _ if !is_marked || placement.options.skips_relaxation => continue,
            elf::R_RISCV_CALL | elf::R_RISCV_CALL_PLT => Form::Call,
            elf::R_RISCV_HI20 => Form::Lui,
            elf::R_RISCV_LO12_I | elf::R_RISCV_LO12_S => Form::Low,
            elf::R_RISCV_PCREL_HI20 if is_fixed && !pinned.contains(&offset) => Form::Auipc,
            elf::R_RISCV_TPREL_HI20 | elf::R_RISCV_TPREL_ADD => Form::ThreadHigh,
            elf::R_RISCV_TPREL_LO12_I | elf::R_RISCV_TPREL_LO12_S => Form::ThreadLow,
            elf::R_RISCV_PCREL_LO12_I | elf::R_RISCV_PCREL_LO12_S => {
                pinned.extend(Some(inputs.definition(file, relocation.symbol).value).filter(|&label| label > offset));
                continue;
            }
            _ => continue,
        };
        let instruction = load32(data, offset.saturating_add(if form == Form::Call { 4 } else { 0 }) as usize);
        if let (Ok(instruction), Some((anchor, addend, reserve))) =
            (instruction, anchor_of(placement, id, &relocation, form))
        {
            let destination = bits(instruction.into(), 11, 7) as u8;
            relaxed.candidates.push(Candidate {
                index: index as u32,
                form,
                destination,
                offset,
                anchor,
                addend,
                reserve,
                hopeless_until: 0,
            });
        }
    }
    relaxed.paddings.sort_by_key(|padding| padding.1);
    relaxed
}

/// What a relocation refers to, its addend and its reserve. `None` if that rules relaxation out.
fn anchor_of(
    placement: &Placement<'_>,
    id: SectionId,
    relocation: &Relocation,
    form: Form,
) -> Option<(Anchor, i64, u64)> {
    let (inputs, addresses) = (&*placement.inputs, placement.addresses());
    let file = &inputs.files[inputs.sections[id].file];
    let global = file.global(relocation.symbol);
    let definition = inputs.definition(inputs.sections[id].file, relocation.symbol);
    if definition.kind == elf::STT_GNU_IFUNC || global.is_some_and(|global| addresses.of_global(global).is_dynamic) {
        return None;
    }
    let size = global.map_or_else(|| file.object.symbol(relocation.symbol), |global| inputs.entry_of(global)).size;
    let is_function = global.is_some() && definition.kind == elf::STT_FUNC;
    let reserve = size.checked_sub(relocation.addend as u64).filter(|_| !is_function).unwrap_or(0);
    let is_address = matches!(form, Form::Lui | Form::Low | Form::Auipc);
    let anchor = match (global, definition.place) {
        // What the linker defines by itself has no address yet.
        (Some(global), _) if let Some(symbol) = addresses.script_symbol(global) => {
            // Nor has a checksum its value.
            let name = &placement.layout.program.assignments[symbol.assignment?].target.text;
            placement.layout.state.checksums.behind(name).is_none().then_some(Anchor::Script(global))?
        }
        (Some(global), Place::Undefined)
            if is_address && inputs.symbols.resolutions[global].state == Strength::WeakUndefined =>
        {
            Anchor::Absolute(0)
        }
        (_, Place::Absolute) => Anchor::Absolute(definition.value),
        (_, Place::Section(home)) => {
            let is_merged = inputs.sections[home].has(elf::SHF_MERGE);
            // Code and merged strings may still move out of reach.
            if form == Form::Auipc && (is_merged || inputs.sections[home].has(elf::SHF_EXECINSTR)) {
                return None;
            }
            let is_inside = relocation.addend as u64 <= inputs.sections[home].size;
            if definition.kind == elf::STT_SECTION && (is_merged || is_inside) {
                return Some((Anchor::Section(home, relocation.addend as u64), 0, reserve));
            }
            Anchor::Section(home, definition.value)
        }
        _ => return None,
    };
    Some((anchor, relocation.addend, reserve))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Shorten,
    TrimPadding,
    /// The lower half of an address in one of `--shrink`'s pieces serves many functions, and any may have lost its `lui`.
    CompletePieces,
}

/// One walk over the script.
struct Walk<'w> {
    symbols: &'w Symbols,
    definitions: &'w IdVec<SymbolId, Definition>,
    edits: &'w mut Edits,
    sections: &'w mut Relaxable,
    stage: Stage,
    shrinkage: Option<&'w Shrinkage>,
    global_pointer: Option<Anchor>,
    /// The first section of the thread-local template.
    template: Option<OutputId>,
    largest_alignment: u64,
    drift: Option<Drift>,
    /// How far the data segment may yet move.
    page_slack: u64,
    is_64: bool,
    is_fixed: bool,
    /// A section in which this walk has deleted something.
    changed: Option<SectionId>,
    /// Padding that is too short for its alignment.
    short_padding: Option<(SectionId, u64)>,
}

pub fn run(sections: &mut Relaxable, uses_gp: bool, placement: &mut Placement<'_>) -> Result<()> {
    let mut rounds = 0;
    while let Some(changed) = walk(sections, uses_gp, placement, Stage::Shorten)? {
        rounds += 1;
        // Each round deletes something, so this ends; but a long chain of dependent calls could take very long.
        if rounds == MAX_ROUNDS {
            return Err(placement.unsettled(placement.layout.state.positions[changed].output));
        }
    }
    walk(sections, uses_gp, placement, Stage::TrimPadding)?;
    if placement.inputs.shrinkage.is_some() {
        walk(sections, uses_gp, placement, Stage::CompletePieces)?;
    }
    Ok(())
}

fn walk(
    sections: &mut Relaxable,
    uses_gp: bool,
    placement: &mut Placement<'_>,
    stage: Stage,
) -> Result<Option<SectionId>> {
    // In an output that moves, `gp` moves too, and the only addresses that `lui` may build are those that do not.
    let uses_gp = uses_gp && !placement.inputs.linkage.is_position_independent;
    let global_pointer = placement.inputs.symbols.find(GLOBAL_POINTER).filter(|_| uses_gp);
    let global_pointer = global_pointer.and_then(|id| match placement.inputs.definitions[id] {
        _ if placement.addresses().script_symbol(id).is_some() => Some(Anchor::Script(id)),
        Definition { place: Place::Section(section), value, .. } => Some(Anchor::Section(section, value)),
        Definition { place, value, .. } => (place == Place::Absolute).then_some(Anchor::Absolute(value)),
    });
    let Placement { inputs, edits, layout, .. } = placement;
    let outputs = &layout.state.outputs;
    let removable = |relaxed: &Relaxed| {
        MOST_SAVED * relaxed.candidates.len() as u64 + relaxed.paddings.iter().map(|padding| padding.2).sum::<u64>()
    };
    let drift = layout.drift(|output| layout.inputs_of(output).filter_map(|id| sections.get(id)).map(removable).sum());
    let mut walk = Walk {
        symbols: &inputs.symbols,
        definitions: &inputs.definitions,
        edits,
        sections,
        stage,
        shrinkage: inputs.shrinkage.as_ref(),
        global_pointer,
        template: layout
            .present_outputs()
            .chain(outputs.ids())
            .find(|&id| outputs[id].traits.contains(Traits::THREAD_LOCAL)),
        largest_alignment: layout.present_outputs().map(|id| outputs[id].alignment()).max().unwrap_or(1),
        drift,
        page_slack: layout.state.settings.max_page_size << u8::from(layout.state.settings.has_relro),
        is_64: inputs.target.is_64,
        is_fixed: !inputs.linkage.is_position_independent,
        changed: None,
        short_padding: None,
    };
    layout.update_symbols(&mut walk)?;
    layout.assign_addresses(&mut inputs.sections, &mut walk)?;
    let Walk { changed, short_padding, .. } = walk;
    if let Some((section, offset)) = short_padding {
        bail!("{}: the padding here is too short to reach its alignment", inputs.describe(section, offset));
    }
    Ok(changed)
}

impl Objects for Walk<'_> {
    fn symbol(&self, name: &str) -> ObjectSymbol {
        ScriptView { symbols: self.symbols, definitions: self.definitions, edits: self.edits }.symbol(name)
    }

    fn may_resize(&self) -> bool {
        true
    }

    fn resize(&mut self, id: SectionId, state: &State) -> Option<u64> {
        let removed = match self.stage {
            Stage::TrimPadding => self.trim_padding(id, state)?,
            Stage::Shorten if state.is_moving_relro() => return None,
            Stage::CompletePieces if self.shrinkage.is_none_or(|it| !it.owners.contains_key(&id)) => return None,
            Stage::Shorten | Stage::CompletePieces => self.shorten(id, state)?,
        };
        if removed.is_empty() {
            return None;
        }
        let cuts = self.edits.cuts(id).unwrap_or(&Cuts::default()).with(&removed);
        let size = self.sections.get(id)?.original_size - cuts.total();
        self.edits.set(id, Edit::Cut(cuts));
        self.changed = Some(id);
        Some(size)
    }
}

impl Walk<'_> {
    fn locate(&self, anchor: Anchor, state: &State) -> Option<Located> {
        Some(match anchor {
            Anchor::Section(section, offset) => {
                let (section, offset) = self.edits.locate(section, offset);
                (state.address_of(section)?.wrapping_add(offset), state.positions[section].output)
            }
            Anchor::Absolute(address) => (address, None),
            Anchor::Script(id) => {
                let symbol = state.script_symbol(str::from_utf8(self.symbols.names.text(id)).ok()?)?;
                (state.value_of(symbol), symbol.output())
            }
        })
    }

    fn shorten(&mut self, id: SectionId, state: &State) -> Option<Vec<Range<u64>>> {
        let relaxed = self.sections.get_mut(id).filter(|relaxed| !relaxed.candidates.is_empty())?;
        let (mut candidates, mut rewrites) =
            (std::mem::take(&mut relaxed.candidates), std::mem::take(&mut relaxed.rewrites));
        let has_compressed = relaxed.has_compressed;
        let users = self.shrinkage.and_then(|shrinkage| shrinkage.global_pointer_users.as_ref());
        let global_pointer = self.global_pointer.filter(|_| users.is_none_or(|users| users.contains(&id)));
        let global_pointer =
            global_pointer.and_then(|anchor| self.locate(anchor, state)).filter(|&(address, _)| address != 0);
        let mut removed = Vec::new();
        let lost = self.edits.cuts(id).map_or(0, Cuts::total);
        let is_far_from_zero = state.address_of(id).is_some_and(|start| (1 << 11..1 << 62).contains(&start));
        candidates.retain_mut(|candidate| {
            let may_wait = is_far_from_zero && candidate.form == Form::Call;
            if may_wait && lost < candidate.hopeless_until.into() {
                return true;
            }
            let Some((rewrite, cut)) = self.decide(id, candidate, has_compressed, global_pointer, state) else {
                if may_wait {
                    candidate.hopeless_until = (lost + self.excess(id, candidate)).try_into().unwrap_or(u32::MAX);
                }
                return true;
            };
            rewrites[candidate.index as usize] = rewrite;
            removed.extend((!cut.is_empty()).then(|| candidate.offset + cut.start..candidate.offset + cut.end));
            false
        });
        let relaxed = self.sections.get_mut(id)?;
        (relaxed.candidates, relaxed.rewrites) = (candidates, rewrites);
        Some(removed)
    }

    /// By how much a call within a section is too long for a jump. Zero for any other.
    fn excess(&self, id: SectionId, call: &Candidate) -> u64 {
        match call.anchor {
            Anchor::Section(home, offset) if home == id && call.addend == 0 && offset < 1 << 31 => {
                let [target, place] = [offset, call.offset].map(|offset| self.edits.locate(id, offset));
                if target.0 == place.0 { target.1.abs_diff(place.1).saturating_sub(1 << 20) } else { 0 }
            }
            _ => 0,
        }
    }

    /// The rewrite, and the bytes that it frees, counted from the instruction.
    fn decide(
        &self,
        id: SectionId,
        candidate: &Candidate,
        has_compressed: bool,
        global_pointer: Option<Located>,
        state: &State,
    ) -> Option<(Rewrite, Range<u64>)> {
        let (symbol, home) = self.locate(candidate.anchor, state)?;
        let target = symbol.wrapping_add_signed(candidate.addend);
        // Between two places in one output section, only that section's alignment can add padding.
        let margin = |other: Option<OutputId>| {
            let padding =
                home.filter(|_| home == other).map_or(self.largest_alignment, |home| state.outputs[home].alignment());
            let drift = self.drift.as_ref().and_then(|drift| Some(drift.between(home?, other?)));
            padding.wrapping_add(drift.unwrap_or(0))
        };
        let away_from_zero = |distance: i64, margin: u64| {
            if distance < 0 { distance.wrapping_sub(margin as i64) } else { distance.wrapping_add(margin as i64) }
        };
        let is_near_zero = fits_signed(target as i64, 12);
        match candidate.form {
            // Addresses are final, so this needs no margin.
            form if self.stage == Stage::CompletePieces => {
                let is_near = global_pointer.is_some_and(|(at, _)| fits_signed(target.wrapping_sub(at) as i64, 12));
                (form == Form::Low && (is_near || is_near_zero)).then_some((Rewrite::FromGlobalPointer, 0..0))
            }
            Form::Call => {
                let (place, own) = self.locate(Anchor::Section(id, candidate.offset), state)?;
                let distance = away_from_zero(target.wrapping_sub(place) as i64, margin(own));
                let has_short_form = candidate.destination == 0 || (candidate.destination == 1 && !self.is_64);
                match [12, 21].map(|width| fits_signed(distance, width) && distance % 2 == 0) {
                    [true, _] if has_compressed && has_short_form => Some((Rewrite::CompressedJump, 2..8)),
                    [_, true] => Some((Rewrite::Jump, 4..8)),
                    _ => (is_near_zero && self.is_fixed).then_some((Rewrite::JumpNearZero, 4..8)),
                }
            }
            Form::ThreadHigh | Form::ThreadLow => {
                let offset = target.wrapping_sub(state.outputs[self.template?].address);
                let outcome = if candidate.form == Form::ThreadHigh {
                    (Rewrite::Deleted, 0..4)
                } else {
                    (Rewrite::FromThreadPointer, 0..0)
                };
                fits_signed(offset as i64, 12).then_some(outcome)
            }
            Form::Lui | Form::Auipc | Form::Low => {
                if candidate.form == Form::Auipc
                    && matches!(candidate.anchor, Anchor::Script(_))
                    && home.is_some_and(|home| state.outputs[home].traits.contains(Traits::CODE))
                {
                    return None;
                }
                let is_near_pointer = global_pointer.is_some_and(|(pointer, section)| {
                    fits_signed(
                        away_from_zero(
                            target.wrapping_sub(pointer) as i64,
                            margin(section).wrapping_add(candidate.reserve),
                        ),
                        12,
                    )
                });
                if is_near_zero || is_near_pointer {
                    return Some(if candidate.form == Form::Low {
                        (Rewrite::FromGlobalPointer, 0..0)
                    } else {
                        (Rewrite::Deleted, 0..4)
                    });
                }
                let high = target.wrapping_add(0x800) & !0xfff;
                let fits_short = |high: u64| high != 0 && fits_signed(high as i64, 18);
                let is_short = candidate.form == Form::Lui && has_compressed && !matches!(candidate.destination, 0 | 2);
                (is_short && fits_short(high) && fits_short(high.wrapping_add(self.page_slack)))
                    .then_some((Rewrite::CompressedLui, 2..4))
            }
        }
    }

    /// The assembler leaves the most padding that could be needed, and its size tells the alignment.
    fn trim_padding(&mut self, id: SectionId, state: &State) -> Option<Vec<Range<u64>>> {
        let relaxed = self.sections.get_mut(id).filter(|relaxed| !relaxed.paddings.is_empty())?;
        // Deleting anything after this would undo the alignment.
        relaxed.candidates.clear();
        let (start, mut removed, mut total) = (align_up(state.address_of(id)?, relaxed.alignment), Vec::new(), 0);
        for (index, offset, size) in std::mem::take(&mut relaxed.paddings) {
            let address = start.wrapping_add(self.edits.locate(id, offset).1).wrapping_sub(total);
            let needed = align_up(address, (size + 1).next_power_of_two()).wrapping_sub(address);
            relaxed.rewrites[index] = Rewrite::Deleted;
            if needed > size {
                self.short_padding = Some((id, offset));
            } else if needed < size {
                relaxed.kept_paddings.push((offset, needed));
                removed.push(offset + needed..offset + size);
                total += size - needed;
            }
        }
        Some(removed)
    }
}
