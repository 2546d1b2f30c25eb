//! Describes a section that has been laid out as the shapes between which it may be cut.
//!
//! Compilers put functions and variables in sections that may lie anywhere. A table is different: its entries come from
//! many inputs, and code walks it from one symbol to another. So a table is one shape, with its symbols.

use object::elf;
use tsugi_base::{Id, IdVec};
use tsugi_script::Sort;

use super::fit::{Claim, Group};
use super::room::Shape;
use super::uses::Uses;
use super::walk::COPIED_WORD;
use crate::plan::{Block, Entry};
use crate::{InputSection, Layout, OutputId, RegionId, RuleId, SectionId, Step, Switch, Traits};

/// Inputs that only work end to end, whatever the script says.
const JOINED: [&[u8]; 8] = [b".init", b".fini", b".eh_frame", b".ctors", b".dtors", b".got", b".got.plt", b".plt"];

/// What planning needs to know about the objects.
pub struct Contents<'c> {
    pub sections: &'c IdVec<SectionId, InputSection<'static>>,
    /// Whether an object refers to a symbol of the script.
    pub uses: &'c dyn Fn(&str) -> bool,
    /// Whether a section must stay behind the one before it.
    pub is_attached: &'c dyn Fn(SectionId) -> bool,
    /// The section that has the entry point.
    pub entry: Option<SectionId>,
}

pub struct Outline {
    pub id: OutputId,
    pub claim: Claim,
    /// One for each group of the claim.
    pub batches: Vec<Batch>,
    /// `None` unless it is stored at the next free address of another region.
    pub image: Option<Image>,
}

#[derive(Default)]
pub struct Batch {
    /// What each region repeats, such as `. = ALIGN(4)`.
    pub everywhere: Vec<Entry>,
    /// What takes no room, and goes with the first part.
    pub once: Vec<Entry>,
    /// What each shape consists of.
    pub units: Vec<Vec<Entry>>,
}

pub struct Image {
    pub region: usize,
    pub alignment: u64,
    /// The size of each part's image, if it is packed.
    pub packed: Option<Vec<u64>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Label,
    /// Anything else that has no bytes.
    Mark,
    Free,
    InTable,
}

#[derive(Clone, Copy)]
struct Atom {
    /// `None` for an input that the layout has added.
    entry: Option<Entry>,
    block: Option<Block>,
    role: Role,
    /// No cut may come between it and the bytes before it.
    is_attached: bool,
}

impl Atom {
    fn has_bytes(&self) -> bool {
        matches!(self.role, Role::Free | Role::InTable)
    }
}

pub struct Outliner<'o> {
    pub layout: &'o Layout,
    pub contents: &'o Contents<'o>,
    pub uses: &'o Uses<'o>,
}

impl Outliner<'_> {
    pub fn outline(&self, id: OutputId) -> Outline {
        let (output, placed) = (&self.layout.program.outputs[id], &self.layout.state.outputs[id]);
        // Assembly code often states no alignment, and counts on that of the code before it.
        let of_code = if placed.traits.contains(Traits::CODE) { placed.alignment().clamp(2, 4) } else { 1 };
        let region = placed.region.unwrap_or(RegionId::unbounded());
        let is_seated = region == RegionId::unbounded()
            || output.syntax.address.as_ref().is_some_and(|address| !address.reads_dot() && !placed.banked.is_appended)
            || self.lays_out_from_origin(id, region);
        let claim = Claim {
            regions: vec![region.index()],
            seat: is_seated.then_some(placed.address),
            alignment: placed.alignment(),
            restart: of_code.max(1 << placed.banked.stated_alignment_log2),
            groups: Vec::new(),
        };
        let mut outline = Outline { id, claim, batches: Vec::new(), image: self.image(id, region) };
        let has_holes = |region: usize| self.layout.holes_of(RegionId::new(region)).next().is_some();
        let meets_holes = has_holes(region.index())
            || outline.image.as_ref().is_some_and(|image| image.packed.is_none() && has_holes(image.region));
        if !output.spread.is_empty() {
            self.spread(&mut outline);
        } else if meets_holes && self.reason_to_stay_whole(id).is_none() {
            self.cut(&mut outline, has_holes(region.index()));
        } else {
            outline.add(&[&self.atoms(id)], Group::default());
        }
        outline
    }

    /// A section that opens its region and moves `.` by offsets means addresses, as for a vector table and a header.
    fn lays_out_from_origin(&self, id: OutputId, region: RegionId) -> bool {
        let (state, placed) = (&self.layout.state, &self.layout.state.outputs[id]);
        let is_offset =
            |step: &Step| matches!(step, Step::Assign(id) if state.banks.moves.get(id).is_some_and(|it| it.is_offset));
        placed.has_values()
            && placed.address == state.regions[region].origin
            && self.layout.holes_of(region).all(|hole| !hole.contains(&placed.address))
            && self.layout.whole_steps(id).iter().any(is_offset)
    }

    fn image(&self, id: OutputId, region: RegionId) -> Option<Image> {
        let (output, placed) = (&self.layout.program.outputs[id], &self.layout.state.outputs[id]);
        let region = output.load_region.filter(|&store| store != region && placed.has_values())?;
        let packed = self.layout.state.banks.packed_sizes.get(&id).cloned();
        let mut alignment = 1 << placed.banked.stated_alignment_log2;
        if self.layout.program.follows(Switch::LoadAlignment, id) {
            alignment = placed.alignment();
        } else if packed.is_none() && self.layout.program.init_table.is_some() {
            alignment = alignment.max(placed.alignment().min(COPIED_WORD));
        }
        Some(Image { region: region.index(), alignment, packed })
    }

    /// It goes on from "because".
    pub fn reason_to_stay_whole(&self, id: OutputId) -> Option<String> {
        let (layout, placed) = (self.layout, &self.layout.state.outputs[id]);
        if layout.program.outputs[id].is_overlay() {
            Some("it is an overlay".into())
        } else if placed.traits.contains(Traits::THREAD_LOCAL) {
            Some("it is thread-local".into())
        } else if placed.traits.contains(Traits::LOADED) && !placed.is_copied() {
            None
        } else if let Some(bound) = layout.bounds_in_use(id, self.uses).first() {
            Some(format!("`{}` is used; INIT_TABLE needs no such symbol", bound.on_one_line()))
        } else {
            layout.program.init_table.is_none().then(|| "the script has no INIT_TABLE to list its parts".into())
        }
    }

    pub(super) fn is_ordinary(&self, rule: RuleId) -> bool {
        self.layout.program.takes_ordinary_sections(rule)
    }

    fn is_joined(&self, id: OutputId, rule: RuleId) -> bool {
        let is_joined = |&member: &SectionId| {
            let section = &self.contents.sections[member];
            let is_plain = matches!(section.kind, elf::SHT_PROGBITS | elf::SHT_NOBITS)
                && !section.has(elf::SHF_LINK_ORDER)
                && !JOINED.contains(&section.name);
            !is_plain && section.size != 0
        };
        let (members, sections) = (self.layout.whole_members(id, rule), self.contents.sections);
        let is_data = |&member: &SectionId| !sections[member].has(elf::SHF_EXECINSTR);
        (!self.is_ordinary(rule) && members.iter().any(is_joined))
            || (self.layout.program.sorts_a_table(rule) && members.iter().all(is_data))
    }

    fn is_sorted(&self, step: &Step) -> bool {
        let Step::Inputs(rule) = step else { return false };
        self.layout.program.rules[*rule].syntax.as_ref().is_some_and(|syntax| {
            syntax.sorts_files || syntax.sections.iter().any(|pattern| pattern.sort != Sort::Unspecified)
        })
    }

    fn atoms(&self, id: OutputId) -> Vec<Atom> {
        let (tables, mut atoms) = (self.tables(id), Vec::<Atom>::new());
        for (index, step) in self.layout.whole_steps(id).iter().enumerate() {
            let start = atoms.len();
            if self.add_atoms(id, index, &mut atoms) {
                atoms.iter_mut().for_each(|atom| atom.is_attached = true);
            }
            let is_table = tables.iter().any(|table| table.contains(&index))
                || matches!(*step, Step::Inputs(rule) if self.is_joined(id, rule));
            atoms[start..].iter_mut().filter(|it| is_table && it.has_bytes()).for_each(|it| it.role = Role::InTable);
        }
        atoms
    }

    /// Adds those of one step. Says whether it counts from the start of the section.
    fn add_atoms(&self, id: OutputId, index: usize, atoms: &mut Vec<Atom>) -> bool {
        let layout = self.layout;
        let mut add =
            |block, role| atoms.push(Atom { entry: Some(Entry::Step(index)), block, role, is_attached: false });
        match layout.whole_steps(id)[index] {
            Step::Assign(assignment) if let Some(moved) = layout.state.banks.moves.get(&assignment) => {
                let is_padding = matches!(moved.block, Block::Bytes { size: 0, .. }) && !moved.is_offset;
                add(Some(moved.block), if is_padding { Role::Mark } else { Role::InTable });
                return moved.is_offset;
            }
            Step::Assign(_) => add(None, Role::Label),
            Step::Data { size, .. } => add(Some(Block::Bytes { size: size.into(), alignment: 1 }), Role::InTable),
            Step::Inputs(rule) if let members @ [_, ..] = layout.whole_members(id, rule) => {
                atoms.extend(members.iter().map(|&member| self.input(id, index, member)))
            }
            Step::Inputs(_) | Step::Assert(_) | Step::Fill(_) => add(None, Role::Mark),
        }
        false
    }

    fn input(&self, id: OutputId, step: usize, member: SectionId) -> Atom {
        let (state, section) = (&self.layout.state, &self.contents.sections[member]);
        let forced = state.outputs[id].banked.input_alignment_log2;
        let alignment = if section.is_vacated { 1 } else { 1 << forced.unwrap_or(section.alignment_log2) };
        let entry = (member.index() < state.banks.section_count).then_some(Entry::Input { step, section: member });
        Atom {
            entry,
            block: Some(Block::Bytes { size: section.size, alignment }),
            role: if section.size == 0 { Role::Mark } else { Role::Free },
            is_attached: entry.is_none() || (self.contents.is_attached)(member),
        }
    }

    /// For a section that flows around holes. What has no bytes goes with the bytes behind it, unless it ends a table.
    fn cut(&self, outline: &mut Outline, may_reorder: bool) {
        let (steps, mut atoms) = (self.layout.whole_steps(outline.id), self.atoms(outline.id));
        // Veneers go behind the last code of each part, wherever the cuts are.
        atoms.retain(|atom| atom.entry.is_some());
        let solid: Vec<usize> = (0..atoms.len()).filter(|&index| atoms[index].has_bytes()).collect();
        let may_cut = |pair: &&[usize]| {
            let (before, after) = (&atoms[pair[0]], &atoms[pair[1]]);
            let has_label = atoms[pair[0]..pair[1]].iter().any(|atom| atom.role == Role::Label);
            !(after.is_attached || (before.role == Role::InTable && (has_label || after.role == Role::InTable)))
        };
        let cuts = solid.windows(2).filter(may_cut).map(|pair| pair[0] + 1);
        let edges: Vec<usize> = [0].into_iter().chain(cuts).chain([atoms.len()]).collect();
        let units: Vec<&[Atom]> = edges.windows(2).map(|pair| &atoms[pair[0]..pair[1]]).collect();
        // The first bytes of a section may be where the CPU starts.
        outline.add(&units[..1], Group::default());
        let movable_step = |unit: &[Atom]| {
            let step_of =
                |atom: &Atom| if let Some(Entry::Input { step, .. }) = atom.entry { Some(step) } else { None };
            let step = step_of(&unit[0]).filter(|&step| !self.is_sorted(&steps[step]))?;
            unit.iter().all(|atom| step_of(atom) == Some(step)).then_some(step)
        };
        for run in units[1..].chunk_by(|a, b| movable_step(a).is_some() && movable_step(a) == movable_step(b)) {
            outline.add(run, Group { may_reorder, ..Group::default() });
        }
    }

    /// For `> A | B`. No symbol in it is used, so only the inputs themselves can tell of a table.
    fn spread(&self, outline: &mut Outline) {
        let (id, steps) = (outline.id, self.layout.whole_steps(outline.id));
        outline.claim.regions = self.layout.program.outputs[id].spread.iter().map(|region| region.index()).collect();
        (outline.claim.seat, outline.claim.alignment) = (None, outline.claim.restart);
        let mut next = 0;
        while let Some(step) = steps.get(next) {
            let (index, mut atoms) = (next, Vec::new());
            next = self.end_of_joined_rules(id, index);
            (index..next).for_each(|index| _ = self.add_atoms(id, index, &mut atoms));
            atoms.retain(|atom| atom.entry.is_some());
            let entries = || atoms.iter().filter_map(|atom| atom.entry).collect();
            match (step, atoms.first().and_then(|atom| atom.block)) {
                (Step::Assign(_), Some(Block::Bytes { size: 0, alignment })) if atoms[0].role == Role::Mark => {
                    let whole_power = if alignment.is_power_of_two() { alignment } else { 1 };
                    outline.claim.restart = outline.claim.restart.max(whole_power);
                    outline.claim.groups.push(Group { alignment, ..Group::default() });
                    outline.batches.push(Batch { everywhere: entries(), ..Batch::default() });
                }
                (_, None) => {
                    outline.claim.groups.push(Group::default());
                    outline.batches.push(Batch { once: entries(), ..Batch::default() });
                }
                (&Step::Inputs(rule), _) if !self.is_joined(id, rule) => self.spread_inputs(outline, index, &atoms),
                (Step::Inputs(_), _) => outline.add(&[&atoms], Group::default()),
                _ => outline.add(&[&atoms], Group { needs_first_region: true, ..Group::default() }),
            }
        }
    }

    /// One table may take several rules, as that of `.ctors` does. Any other step stands alone.
    fn end_of_joined_rules(&self, id: OutputId, first: usize) -> usize {
        let has_bytes =
            |rule| self.layout.whole_members(id, rule).iter().any(|&it| self.contents.sections[it].size != 0);
        let mut last = first;
        for (index, step) in self.layout.whole_steps(id).iter().enumerate().skip(first) {
            match *step {
                Step::Inputs(rule) if !has_bytes(rule) && index != first => {}
                Step::Inputs(rule) if has_bytes(rule) && self.is_joined(id, rule) => last = index,
                _ => break,
            }
        }
        last + 1
    }

    /// What the CPU finds by its place stays at the front: a vector table, or the entry point.
    fn spread_inputs(&self, outline: &mut Outline, index: usize, atoms: &[Atom]) {
        let (steps, placed) = (self.layout.whole_steps(outline.id), &self.layout.state.outputs[outline.id]);
        let is_idle = |atom: &Atom| atom.block == Some(Block::Bytes { size: 0, alignment: 1 });
        let units = split_before(atoms, |atom| !is_idle(atom) && !atom.is_attached);
        let rule_at = |step: &Step| if let Step::Inputs(rule) = *step { Some(rule) } else { None };
        let runs_in_place = placed.traits.contains(Traits::LOADED) && !placed.is_copied();
        let leads = runs_in_place
            && steps[..=index].iter().filter_map(rule_at).all(|rule| !self.is_ordinary(rule))
            && steps[index..].iter().filter_map(rule_at).any(|rule| self.is_ordinary(rule));
        let has_entry = |atom: &Atom| matches!(atom.entry, Some(Entry::Input { section, .. }) if Some(section) == self.contents.entry);
        let first_bytes = units.iter().position(|unit| unit.iter().any(Atom::has_bytes));
        let front = match first_bytes {
            _ if leads => units.len(),
            Some(first) if units[first].iter().any(has_entry) => first + 1,
            _ => 0,
        };
        outline.add(&units[..front], Group { needs_first_region: true, ..Group::default() });
        outline.add(&units[front..], Group { may_reorder: !self.is_sorted(&steps[index]), ..Group::default() });
    }
}

/// Each piece has one atom that passes the test, with those behind it. The first also has those before it.
fn split_before(atoms: &[Atom], starts_piece: impl Fn(&Atom) -> bool) -> Vec<&[Atom]> {
    let starts = (0..atoms.len()).filter(|&index| starts_piece(&atoms[index])).skip(1);
    let edges: Vec<usize> = [0].into_iter().chain(starts).chain([atoms.len()]).collect();
    edges.windows(2).map(|pair| &atoms[pair[0]..pair[1]]).collect()
}

impl Outline {
    fn add(&mut self, units: &[&[Atom]], group: Group) {
        let takes_room = |block: &Block| *block != Block::Bytes { size: 0, alignment: 1 };
        let shape = |unit: &&[Atom]| Shape(unit.iter().filter_map(|atom| atom.block).filter(takes_room).collect());
        let entries = |unit: &&[Atom]| unit.iter().filter_map(|atom| atom.entry).collect();
        self.claim.groups.push(Group { shapes: units.iter().map(shape).collect(), ..group });
        self.batches.push(Batch { units: units.iter().map(entries).collect(), ..Batch::default() });
    }
}
