//! Compares straight code whose instructions have changed places, up to the next label or change of flow.

use tsugi_machine_code::thumb::ItState;
use tsugi_machine_code::{Condition, Flow, RegisterSet, RelocationKind};

use super::{Cursor, Lockstep, MOST_DETOURS, Pair, WayBack, require};
use crate::program::{Fault, Place, Section, Target};
use crate::step::{self, Action, Step};
use crate::symbolic::{Kind, Machine};

/// How many more instructions the new code may take: it can move the stack pointer in several steps.
const MOST_ADDED: usize = 8;

/// Whether a step only computes, and does so at any address.
pub fn is_straight(section: &Section<'_>, step: &Step) -> bool {
    let is_free = match step.action {
        Action::Nothing => return true,
        Action::Plain => step::deciding(section, step).all(|it| it.kind == RelocationKind::Immediate),
        Action::Literal { target: Target::At { place, beyond: 0 }, size: 4 } => {
            place.offset % 4 == 0 && step.writes.iter().all(|register| register.is_integer())
        }
        _ => false,
    };
    is_free && step.flow == Flow::Next && step.stack_change.is_some() && !step.instruction.is_system()
}

fn target_parts(target: Target) -> [u64; 4] {
    match target {
        Target::At { place, beyond } => [0, place.section.into(), place.offset, beyond as u64],
        Target::Symbol { number, addend } => [1, number, 0, addend as u64],
    }
}

impl Lockstep<'_> {
    /// A name for what a straight step does, which is the same in the old code and the new.
    fn operation(&mut self, step: &Step, at: Place, is_old: bool) -> Result<u64, Fault> {
        let rewriting = self.rewriting;
        let section_of = |place: Place| &(if is_old { &rewriting.old } else { &rewriting.new })[place.section as usize];
        let (instruction, section) = (step.instruction, section_of(at));
        let condition = (instruction.condition() as u64) << 1 | u64::from(instruction.is_in_it_block());
        let word = |bytes: &[u8]| bytes.iter().fold(1, |word, &byte| word << 8 | u64::from(byte));
        let (kind, own, relocations) = match step.action {
            Action::Literal { target: Target::At { place, .. }, .. } => {
                let (pool, end) = (section_of(place), place.offset + 4);
                let relocations = pool.relocations_in(place.offset, end);
                let is_word = relocations.iter().all(|it| it.offset == place.offset);
                let bytes = pool.bytes_at(place.offset, 4).filter(|_| is_word).ok_or(Fault::Data)?;
                // An addend that is stored in the word is in its relocation too.
                let bits = if relocations.is_empty() { word(bytes) } else { 0 };
                let register = step.writes.iter().next().map_or(0, |register| register.index() as u64);
                (Kind::Literal, bits << 8 | register, relocations)
            }
            _ => {
                let bytes = section.bytes_at(step.start, step.end - step.start).ok_or(Fault::LosesItsWay)?;
                (Kind::Instruction, word(bytes), section.relocations_in(step.start, step.end))
            }
        };
        let counted = relocations.iter().filter(|it| it.kind != RelocationKind::Marker || step::needs_markers(step));
        let of_relocations = counted.flat_map(|relocation| {
            let target = if is_old { rewriting.moved_target(relocation.target) } else { relocation.target };
            let target = if relocation.kind == RelocationKind::Marker { [0; 4] } else { target_parts(target) };
            [relocation.number.into()].into_iter().chain(target)
        });
        Ok(self.names.of(kind, [own, condition].into_iter().chain(of_relocations)))
    }

    /// Gives the pair behind the stretch.
    pub(super) fn compare_stretches(&mut self, pair: Pair, it_state: &mut ItState) -> Result<Pair, Fault> {
        let (listing, mut index) = (self.old, pair.index);
        let set = listing.set_at(listing.steps[index].start);
        let (mut old, mut new, mut count) = (Machine::new(set), Machine::new(set), 0);
        self.names.clear();
        let is_label =
            |index: usize| index != pair.index && listing.labels.binary_search(&listing.steps[index].start).is_ok();
        while is_straight(listing.section, &listing.steps[index])
            && !is_label(index)
            && let Some(next) = listing.next(index)
        {
            let step = &listing.steps[index];
            if step.action != Action::Nothing {
                let operation = self.operation(step, listing.place(step.start), true)?;
                old.run(&step.instruction, operation, &mut self.names);
            }
            (self.is_reached[index], index, count) = (true, next, count + 1);
        }
        let last = &listing.steps[index];
        let ends_at_place = is_label(index) || is_straight(listing.section, last);
        let goal = ends_at_place.then(|| Cursor { place: listing.place(self.map.start(last.start)), way_back: None });
        let cursor = self.run_new(&mut new, pair.cursor, Stop { goal, last, most: count + MOST_ADDED }, it_state)?;

        let leaves = match last.action {
            Action::Jump(target) => self.local_index(target).is_none(),
            _ => last.flow == Flow::Return && last.instruction.condition() == Condition::Always,
        };
        let restored =
            if leaves && !ends_at_place { set.preserved() | set.link_register() } else { RegisterSet::EMPTY };
        let differences = old.differences(&new, restored).ok_or(Fault::Memory)?;
        self.clobber(index, differences);
        let behind = Pair { index, cursor };
        require(behind != pair, Fault::LosesItsWay).map(|()| behind)
    }

    fn run_new(
        &mut self,
        machine: &mut Machine,
        mut cursor: Cursor,
        stop: Stop<'_>,
        it_state: &mut ItState,
    ) -> Result<Cursor, Fault> {
        let set = self.old.set_at(stop.last.start);
        let (mut count, mut detours) = (0, 0);
        while Some(cursor) != stop.goal {
            require(count <= stop.most && detours < MOST_DETOURS, Fault::LosesItsWay)?;
            let section = self.new_section(cursor.place);
            let step = Step::read(section, cursor.place, set, *it_state).ok_or(Fault::LosesItsWay)?;
            let is_detour = step.scratch.is_none() && !step.is_conditional() && !it_state.is_in_block();
            cursor = match step.action {
                Action::Nothing => cursor.at(step.end),
                _ if is_straight(section, &step) => {
                    require(cursor.way_back.is_none_or(|way| !step.writes.contains(way.link)), Fault::WayBack)?;
                    let operation = self.operation(&step, cursor.place, false)?;
                    machine.run(&step.instruction, operation, &mut self.names);
                    (*it_state, count, detours) = (step.it_state_after(*it_state), count + 1, 0);
                    cursor.at(step.end)
                }
                Action::Call { target, link } if is_detour && self.is_added(target) && cursor.way_back.is_none() => {
                    machine.spoil(link);
                    detours += 1;
                    Cursor { way_back: Some(WayBack { link, to: cursor.at(step.end).place }), ..cursor.aimed(target)? }
                }
                Action::Jump(target) if is_detour && self.is_added(target) => {
                    detours += 1;
                    cursor.aimed(target)?
                }
                _ if let Some(way) = cursor.way_back.filter(|way| step.jumps_through(set) == Some(way.link)) => {
                    Cursor { place: way.to, way_back: None }
                }
                _ => return require(stop.goal.is_none(), Fault::LosesItsWay).map(|()| cursor),
            };
        }
        Ok(cursor)
    }
}

/// Where the new code's stretch ends.
struct Stop<'s> {
    /// `None` for the first step that is not straight.
    goal: Option<Cursor>,
    /// The old step behind the stretch.
    last: &'s Step,
    most: usize,
}
