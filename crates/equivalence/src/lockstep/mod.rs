//! Steps through one section's old code and through the new code that stands for it.

mod stretch;

use hashbrown::HashSet;
use tsugi_base::offset_map::OffsetMap;
use tsugi_machine_code::thumb::ItState;
use tsugi_machine_code::{Effect, Flow, InstructionSet, Register, RegisterSet, RelocationKind, Source};

use crate::clobbers::Clobber;
use crate::listing::Listing;
use crate::operation::{self, Test};
use crate::program::{Fault, Mismatch, Place, Rewriting, Section, Target};
use crate::references::corresponds;
use crate::step::{self, Action, Step};
use crate::symbolic::Names;

/// More jumps than this between two operations are taken to go round for ever.
const MOST_DETOURS: u32 = 64;

/// Where the new code is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Cursor {
    place: Place,
    /// Inside a shared piece.
    way_back: Option<WayBack>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct WayBack {
    link: Register,
    to: Place,
}

/// An old step, and the new code that is to do the same.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Pair {
    index: usize,
    cursor: Cursor,
}

struct Lockstep<'a> {
    rewriting: &'a Rewriting<'a>,
    old: &'a Listing<'a>,
    map: &'a OffsetMap,
    pending: Vec<Pair>,
    /// For each step, where it was first compared. Few are compared in a second place too.
    first_seen: Vec<Option<Cursor>>,
    also_seen: HashSet<Pair>,
    is_reached: Vec<bool>,
    /// For each stretch of data, the lowest offset whose address is taken.
    exposed: Vec<Option<u64>>,
    /// Old and new places of each `auipc`, and those that the instructions name which complete one.
    high_parts: HashSet<[Place; 2]>,
    completed: Vec<[Place; 2]>,
    clobbers: Vec<Clobber>,
    names: Names,
}

/// Gives the registers that may differ.
pub fn compare(rewriting: &Rewriting<'_>, old: &Listing<'_>) -> Result<Vec<Clobber>, Mismatch> {
    let mut lockstep = Lockstep {
        rewriting,
        old,
        map: &rewriting.moves[&old.number],
        pending: Vec::new(),
        first_seen: vec![None; old.steps.len()],
        also_seen: HashSet::new(),
        is_reached: vec![false; old.steps.len()],
        exposed: vec![None; old.data.len()],
        high_parts: HashSet::new(),
        completed: Vec::new(),
        clobbers: Vec::new(),
        names: Names::default(),
    };
    let (symbols, ways) = (old.code.functions.iter().chain(&old.code.labels), &old.ways_in);
    for &offset in symbols.chain(&ways.branched_to).chain(&ways.pointed_at) {
        lockstep.enter(offset);
    }
    lockstep.run()?;
    // Nothing shows the way to a landing pad.
    for (index, step) in old.steps.iter().enumerate() {
        let is_padding = step.action == Action::Nothing || old.section.bytes_at(step.start, 2) == Some(&[0, 0]);
        if !lockstep.is_reached[index] && !is_padding {
            lockstep.enter(step.start);
            lockstep.run()?;
        }
    }
    lockstep.check_exposed_data()?;
    match lockstep.completed.iter().find(|&pair| !lockstep.high_parts.contains(pair)) {
        Some(&[at, _]) => Err(Mismatch { at, fault: Fault::Relocation }),
        None => Ok(lockstep.clobbers),
    }
}

fn require(holds: bool, fault: Fault) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(fault) }
}

impl Cursor {
    fn at(self, offset: u64) -> Self {
        Self { place: Place { offset, ..self.place }, ..self }
    }

    fn aimed(self, target: Target) -> Result<Self, Fault> {
        match target {
            Target::At { place, beyond: 0 } => Ok(Self { place, ..self }),
            _ => Err(Fault::Destination),
        }
    }
}

impl<'a> Lockstep<'a> {
    /// Something outside has an old offset, and was given the new one by the map.
    fn enter(&mut self, offset: u64) {
        let cursor = Cursor { place: self.old.place(self.map.start(offset)), way_back: None };
        self.pending.extend(self.old.index_at(offset).map(|index| Pair { index, cursor }));
        if let Some(data) = self.old.data_at(offset) {
            self.exposed[data] = Some(self.exposed[data].map_or(offset, |lowest| lowest.min(offset)));
        }
    }

    fn run(&mut self) -> Result<(), Mismatch> {
        while let Some(first) = self.pending.pop() {
            let (mut next, mut it_state) = (Some(first), ItState::default());
            // A pair inside an IT block is reached only through its start.
            while let Some(mut pair) = next.filter(|&pair| it_state.is_in_block() || self.is_new(pair)) {
                let advanced = self.advance(&mut pair, &mut it_state);
                let at = self.old.place(self.old.steps[pair.index].start);
                next = advanced.map_err(|fault| Mismatch { at, fault })?;
            }
        }
        Ok(())
    }

    fn is_new(&mut self, pair: Pair) -> bool {
        match self.first_seen[pair.index] {
            None => self.first_seen[pair.index].replace(pair.cursor).is_none(),
            Some(first) => first != pair.cursor && self.also_seen.insert(pair),
        }
    }

    fn new_section(&self, place: Place) -> &'a Section<'a> {
        &self.rewriting.new[place.section as usize]
    }

    fn is_added(&self, target: Target) -> bool {
        target.place().is_some_and(|place| self.rewriting.is_added(place.section))
    }

    fn local_index(&self, target: Target) -> Option<usize> {
        let Target::At { place, beyond: 0 } = target else { return None };
        self.old.index_at(place.offset).filter(|_| place.section == self.old.number)
    }

    /// The registers may differ when the old step starts.
    fn clobber(&mut self, index: usize, registers: RegisterSet) {
        self.clobbers.extend((!registers.is_empty()).then_some(Clobber { section: self.old.number, index, registers }));
    }

    /// Passes what only one side does, and compares the operations that follow. Gives the pair behind them.
    fn advance(&mut self, pair: &mut Pair, it_state: &mut ItState) -> Result<Option<Pair>, Fault> {
        let mut detours = 0;
        while detours < MOST_DETOURS {
            self.is_reached[pair.index] = true;
            let (old, cursor) = (&self.old.steps[pair.index], pair.cursor);
            if old.action == Action::Nothing {
                let Some(next) = self.old.next(pair.index) else { return Ok(None) };
                pair.index = next;
                if self.follows_last_call(next, cursor) {
                    return Ok(None);
                }
                continue;
            }
            if self.is_copied(old, cursor, *it_state)
                && let Some(index) = self.old.next(pair.index)
            {
                *it_state = old.it_state_after(*it_state);
                return Ok(Some(Pair { index, cursor: cursor.at(cursor.place.offset + old.end - old.start) }));
            }
            // The new code is decoded for the core that the old code was made for.
            let set = self.old.set_at(old.start);
            let new = Step::read(self.new_section(cursor.place), cursor.place, set, *it_state);
            let new = new.ok_or(Fault::LosesItsWay)?;
            if let Some(scratch) = new.scratch.filter(|_| new.scratch != old.scratch) {
                require(cursor.way_back.is_none_or(|way| way.link != scratch), Fault::WayBack)?;
                self.clobber(pair.index, scratch.into());
            }
            let is_tail_call = old.is_call() && cursor.way_back.is_some_and(|way| old.writes.contains(way.link));
            match (old.action, new.action) {
                (_, Action::Nothing) => {
                    pair.cursor = cursor.at(new.end);
                    continue;
                }
                (_, Action::Call { target, link }) if self.is_added(target) && self.enters_piece(old, &new, cursor) => {
                    require(cursor.way_back.is_none(), Fault::WayBack)?;
                    self.clobber(pair.index, link.into());
                    let way_back = Some(WayBack { link, to: cursor.at(new.end).place });
                    pair.cursor = Cursor { way_back, ..cursor.aimed(target)? };
                }
                _ if let Some(way) = cursor.way_back.filter(|way| new.jumps_through(set) == Some(way.link)) => {
                    pair.cursor = Cursor { place: way.to, way_back: None };
                }
                (Action::Jump(_), Action::Jump(_)) => return self.compare_steps(*pair, &new, it_state),
                (_, Action::Jump(target)) if !is_tail_call || self.is_added(target) => {
                    pair.cursor = cursor.aimed(target)?
                }
                (Action::Jump(target), _) => pair.index = self.local_index(target).ok_or(Fault::Destination)?,
                _ => return self.compare(*pair, &new, it_state),
            }
            detours += 1;
        }
        Err(Fault::LosesItsWay)
    }

    /// Whether the new code has the very bytes of an old step that only computes. Most has, and need not be decoded.
    fn is_copied(&self, old: &Step, cursor: Cursor, it_state: ItState) -> bool {
        let (section, start, length) = (self.new_section(cursor.place), cursor.place.offset, old.end - old.start);
        (old.action, old.flow, old.stack_change) == (Action::Plain, Flow::Next, Some(0))
            && !(it_state.is_in_block() || old.instruction.is_in_it_block())
            && cursor.way_back.is_none_or(|way| !old.writes.contains(way.link))
            && section.bytes_at(start, length) == self.old.section.bytes_at(old.start, length)
            && section.relocations_in(start, start + length).is_empty()
            && self.old.section.relocations_in(old.start, old.end).is_empty()
    }

    /// Step by step as long as that succeeds, which is quicker.
    fn compare(&mut self, pair: Pair, new: &Step, it_state: &mut ItState) -> Result<Option<Pair>, Fault> {
        let old = &self.old.steps[pair.index];
        // Only a stretch that starts here knows that no pointer leads to the new room on the stack.
        let makes_room = old.stack_change.is_some_and(|by| by < 0);
        if makes_room && stretch::is_straight(self.old.section, old) && self.old.next(pair.index).is_some() {
            return self.compare_stretches(pair, it_state).map(Some);
        }
        let is_straight = stretch::is_straight(self.old.section, old);
        if is_straight
            && old.action == Action::Plain
            && (new.action != Action::Plain || old.writes.iter().next() != new.writes.iter().next())
        {
            return self.compare_stretches(pair, it_state).map(Some);
        }
        match self.compare_steps(pair, new, it_state) {
            Err(fault) if is_straight => self.compare_stretches(pair, it_state).map(Some).map_err(|_| fault),
            outcome => outcome,
        }
    }

    /// Inside a piece, a call of an added section can only be one through a springboard.
    fn enters_piece(&self, old: &Step, new: &Step, cursor: Cursor) -> bool {
        !new.is_conditional() && (cursor.way_back.is_none() || !old.is_call())
    }

    /// A shared tail may end in a call that never returns, and the function that lay behind it is then none of its business.
    fn follows_last_call(&self, index: usize, cursor: Cursor) -> bool {
        cursor.place.section != self.old.number
            && self.old.functions.binary_search(&self.old.steps[index].start).is_ok()
            && self.old.steps[..index].iter().rfind(|step| step.action != Action::Nothing).is_some_and(Step::is_call)
    }

    fn compare_steps(&mut self, pair: Pair, new: &Step, it_state: &mut ItState) -> Result<Option<Pair>, Fault> {
        let (Pair { index, cursor }, listing) = (pair, self.old);
        let (old, set) = (&listing.steps[index], listing.set_at(listing.steps[index].start));
        let differs =
            || Fault::Operation { old: old.instruction.text(old.start), new: new.instruction.text(new.start) };
        let is_same = |are_relocated| operation::is_same(old.instruction, new.instruction, are_relocated);
        let has_same_condition = old.instruction.condition() == new.instruction.condition();
        let way_back = |link| cursor.way_back.filter(|way| way.link == link && !old.is_conditional());
        let mut behind = cursor.at(new.end);
        match (old.action, new.action) {
            (Action::Jump(from), Action::Jump(to)) => self.arrive(index, from, to, cursor)?,
            (Action::Branch(from), Action::Branch(to)) => {
                let (test, new_test) = (Test::of(old.instruction), Test::of(new.instruction));
                if test.is_same(new_test) {
                    self.arrive(index, from, self.past_relays(test, from, to, set), cursor)?;
                } else {
                    require(test.negated().is_same(new_test), Fault::Destination)?;
                    self.arrive(index, from, behind.place.into(), cursor)?;
                    behind = cursor.aimed(to)?;
                }
            }
            (Action::Call { target: from, link }, Action::Call { target: to, link: new_link })
                if link == new_link && has_same_condition =>
            {
                self.arrive_outside(index, from, to)?
            }
            (Action::Call { target: from, link }, Action::Jump(to)) if let Some(way) = way_back(link) => {
                self.arrive_outside(index, from, to)?;
                behind = Cursor { place: way.to, way_back: None };
            }
            (Action::Plain, Action::Plain)
                if let Flow::IndirectCall { register, offset: 0, link } = old.flow
                    && let Some(way) = way_back(link)
                    && new.jumps_through(set) == Some(register)
                    && !old.instruction.is_system() =>
            {
                behind = Cursor { place: way.to, way_back: None }
            }
            (Action::Plain, Action::Plain) => {
                let are_relocated = self.compare_relocations(old, new, cursor.place)?;
                if !is_same(are_relocated) {
                    return Err(differs());
                }
            }
            (Action::Literal { target: from, size }, Action::Literal { target: to, .. }) if is_same(false) => {
                self.compare_literals(from, to, size.into())?
            }
            (Action::TakeAddress(from), Action::TakeAddress(to)) if old.writes == new.writes && has_same_condition => {
                require(self.rewriting.moved_target(from) == to, Fault::Destination)?;
                from.place().filter(|at| at.section == listing.number).into_iter().for_each(|at| {
                    // Thumb's `adr` may add the low bit to a label.
                    self.enter(at.offset);
                    self.enter(at.offset & !u64::from(listing.data_at(at.offset).is_none()));
                });
            }
            (Action::Switch(table), Action::Switch(new_table)) if self.is_same_switch(old, new, cursor.place) => {
                for (number, index) in (0..).zip(listing.cases(table)) {
                    let to = new_table.destination(self.new_section(cursor.place), number).ok_or(Fault::Destination)?;
                    self.pending.push(Pair { index, cursor: cursor.at(to) });
                }
            }
            _ => return Err(differs()),
        }
        *it_state = new.it_state_after(*it_state);
        self.go_on(index, new, behind)
    }

    fn go_on(&mut self, index: usize, new: &Step, behind: Cursor) -> Result<Option<Pair>, Fault> {
        let old = &self.old.steps[index];
        if let Some(way) = behind.way_back.filter(|_| old.falls_through()) {
            require(!old.is_call() && !new.writes.contains(way.link), Fault::WayBack)?;
        }
        if old.is_call() && self.old.code.has_exception_table {
            let is_in_range = behind.place.section == self.old.number
                && (self.map.end(old.end)..=self.map.start(old.end)).contains(&behind.place.offset);
            require(is_in_range, Fault::ReturnAddress)?;
        }
        if !old.falls_through() {
            return Ok(None);
        }
        let Some(next) = self.old.next(index) else {
            // Sections such as `.init` run on into the next.
            let runs_on = old.end == self.old.section.bytes.len() as u64 && old.flow == Flow::Next;
            let end = Place { offset: self.new_section(behind.place).bytes.len() as u64, ..self.old.place(0) };
            return require(!runs_on || behind.place == end, Fault::LosesItsWay).map(|()| None);
        };
        if !old.is_call() {
            self.clobber(next, (old.writes - new.writes) | (new.writes - old.writes));
        }
        Ok((!self.follows_last_call(next, behind)).then_some(Pair { index: next, cursor: behind }))
    }

    /// Where a branch that is taken goes on to, through other branches with the same test.
    fn past_relays(&self, test: Test, from: Target, mut to: Target, set: InstructionSet) -> Target {
        let read = |place: Place| Step::read(self.new_section(place), place, set, ItState::default());
        for _ in 0..MOST_DETOURS {
            let Target::At { place, beyond: 0 } = to else { break };
            match read(place).filter(|_| to != self.rewriting.moved_target(from)) {
                Some(relay @ Step { action: Action::Branch(next), .. })
                    if test.is_same(Test::of(relay.instruction)) =>
                {
                    to = next
                }
                _ => break,
            }
        }
        to
    }

    /// A jump of the old code goes to `from`, and the new code goes on at `to`.
    fn arrive(&mut self, index: usize, from: Target, to: Target, cursor: Cursor) -> Result<(), Fault> {
        match self.local_index(from) {
            Some(index) => cursor.aimed(to).map(|cursor| self.pending.push(Pair { index, cursor })),
            None => self.arrive_outside(index, from, to),
        }
    }

    /// The same where nothing but jumps may lie between `to` and the place that `from` has moved to.
    fn arrive_outside(&mut self, index: usize, from: Target, mut to: Target) -> Result<(), Fault> {
        let (wanted, set) = (self.rewriting.moved_target(from), self.old.set_at(self.old.steps[index].start));
        from.place().filter(|at| at.section == self.old.number).into_iter().for_each(|at| self.enter(at.offset));
        for _ in 0..MOST_DETOURS {
            if to == wanted {
                return Ok(());
            }
            let Target::At { place, beyond: 0 } = to else { break };
            let Some(Step { action: Action::Jump(next), scratch, .. }) =
                Step::read(self.new_section(place), place, set, ItState::default())
            else {
                break;
            };
            let old = &self.old.steps[index];
            if let Some(scratch) = scratch.filter(|_| scratch != old.scratch) {
                require(!old.writes.contains(scratch), Fault::WayBack)?;
                self.clobber(index, scratch.into());
            }
            to = next;
        }
        Err(Fault::Destination)
    }

    /// Whether they are relocated.
    fn compare_relocations(&mut self, old: &Step, new: &Step, at: Place) -> Result<bool, Fault> {
        let section = self.new_section(at);
        let (from, to) = match (step::deciding(self.old.section, old).next(), step::deciding(section, new).next()) {
            (None, None) => return Ok(false),
            (Some(from), Some(to)) => (from, to),
            _ => return Err(Fault::Relocation),
        };

        let count = |section: &Section, step: &Step| section.relocations_in(step.start, step.end).len();
        let keeps_markers = count(self.old.section, old) == count(section, new)
            || !step::needs_markers(old) && count(section, new) == 1;
        require(from.number == to.number && keeps_markers, Fault::Relocation)?;
        match (from.kind, from.target.place(), to.target.place()) {
            (RelocationKind::PcLow, Some(from), Some(to)) if to.section == at.section => {
                self.completed.push([from, to])
            }
            _ => {
                require(from.kind != RelocationKind::PcLow && corresponds(self.rewriting, from, to), Fault::Relocation)?
            }
        }
        if from.kind == RelocationKind::PcHigh {
            self.high_parts.insert([self.old.place(old.start), at]);
        }
        Ok(true)
    }

    /// Whether both choose by the same register, and leave the same in the others.
    fn is_same_switch(&self, old: &Step, new: &Step, at: Place) -> bool {
        let index = |step: &Step| match step.instruction.effect(0) {
            Effect::Memory(access) => access.index.map(|index| match index {
                Source::Shifted { register, .. } => Source::Register(register),
                other => other,
            }),
            _ => None,
        };
        let bytes = |section: &'a Section, step: &Step| section.bytes_at(step.start, step.end - step.start);
        let helper = |section, step| step::deciding(section, step).next().map(|relocation| relocation.target);
        old.instruction.condition() == new.instruction.condition()
            && match old.flow {
                Flow::TableBranch => new.flow == Flow::TableBranch && index(old) == index(new),
                Flow::Call { .. } => {
                    helper(self.old.section, old).map(|it| self.rewriting.moved_target(it))
                        == helper(self.new_section(at), new)
                }
                _ => bytes(self.old.section, old) == bytes(self.new_section(at), new),
            }
    }

    fn compare_literals(&self, from: Target, to: Target, size: u64) -> Result<(), Fault> {
        match (from, to) {
            (Target::At { place: from, beyond: 0 }, Target::At { place: to, beyond: 0 }) => {
                self.compare_data(from, to, size)
            }
            _ => require(self.rewriting.moved_target(from) == to, Fault::Destination),
        }
    }

    fn compare_data(&self, from: Place, to: Place, size: u64) -> Result<(), Fault> {
        let (old, new) = (&self.rewriting.old[from.section as usize], self.new_section(to));
        let (Some(old_bytes), Some(new_bytes)) = (old.bytes_at(from.offset, size), new.bytes_at(to.offset, size))
        else {
            return Err(Fault::Data);
        };
        let relocations = old.relocations_in(from.offset, from.offset + size);
        let new_relocations = new.relocations_in(to.offset, to.offset + size);
        let are_same = relocations.iter().zip(new_relocations).all(|(old, new)| {
            old.offset - from.offset == new.offset - to.offset && corresponds(self.rewriting, old, new)
        });
        require(are_same && relocations.len() == new_relocations.len(), Fault::Relocation)?;
        // Thumb's literals are words, where an addend may be stored that the relocation has as well.
        let is_thumb = self.old.code.set == InstructionSet::Thumb;
        let is_addend = |at: u64| is_thumb && !old.relocations_in(at.saturating_sub(3), at + 1).is_empty();
        let mut bytes = (from.offset..).zip(old_bytes.iter().zip(new_bytes));
        let keeps_alignment =
            from.offset % size.min(4).next_power_of_two() == to.offset % size.min(4).next_power_of_two();
        require(keeps_alignment && bytes.all(|(at, (old, new))| old == new || is_addend(at)), Fault::Data)
    }

    /// Whoever has an address of data can read on from there.
    fn check_exposed_data(&self) -> Result<(), Mismatch> {
        self.old.data.iter().zip(&self.exposed).try_for_each(|(data, &start)| {
            let Some(start) = start else { return Ok(()) };
            let (at, new_start) = (self.old.place(start), self.map.start(start));
            require(self.map.start(data.end - 1) - new_start == data.end - 1 - start, Fault::Data)
                .and_then(|()| self.compare_data(at, self.old.place(new_start), data.end - start))
                .map_err(|fault| Mismatch { at, fault })
        })
    }
}
