//! Edits the sections of a neighbourhood, and finds out which jumps and loads can be short.
//!
//! Every jump starts in its shortest form. Each round lays the code out, with the most padding that alignment can ask for,
//! and lengthens what does not reach. Nothing becomes short again, so this ends, and since the linker can only bring the
//! code closer together, what reaches here reaches in the image.

use rayon::prelude::*;
use tsugi_machine_code::{Flow, Instruction, InstructionSet, Placed};

use crate::branches;
use crate::draft::Draft;
use crate::jumps::SHORT_REACH;
use crate::literals::WIDE_REACH;
use crate::neighbourhood::{Member, Neighbourhood};
use crate::nodes::Fate;
use crate::patterns::Part;
use crate::placement::{Copy, Destination, Hop, Placement};
use crate::pools::{Load, Pools};

/// After so many rounds, jumps that only just reach are lengthened too, and after twice as many all are.
const PATIENCE: u64 = 16;

pub enum Unit {
    Member(usize),
    Copy(usize),
    Pool(Vec<usize>),
}

pub struct Settled<'a> {
    pub neighbourhood: &'a Neighbourhood<'a>,
    /// For each member.
    pub drafts: Vec<Draft>,
    pub copies: Vec<Copy>,
    /// For each copy.
    pub copy_loads: Vec<Vec<(Instruction, Load)>>,
    pub units: Vec<Unit>,
    pub pools: Pools,
    /// Distances between these are at least those in the image.
    member_positions: Vec<u64>,
}

/// Fails with the sections that cannot have what was chosen for them.
pub fn settle<'a>(neighbourhood: &'a Neighbourhood<'a>, placement: Placement) -> Result<Settled<'a>, Vec<usize>> {
    let Placement { copies, hops } = placement;
    let draft = |member: &Member<'_>| {
        let mut own = branches::hops(neighbourhood, member);
        let [first, end] = [member.nodes.start, member.nodes.end].map(|node| hops.partition_point(|hop| hop.0 < node));
        own.extend(&hops[first..end]);
        Draft::new(neighbourhood, member, own)
    };
    let drafts = neighbourhood.members.par_iter().map(draft).collect();
    let copy_loads = copies.iter().map(|copy| loads_of(neighbourhood, copy)).collect();
    let (units, pools, member_positions) = Default::default();
    let mut settled = Settled { neighbourhood, drafts, copies, copy_loads, units, pools, member_positions };
    for round in 0.. {
        settled.edit()?;
        settled.lay_out();
        let has_widened = round == 0 && settled.widen_lone_loads();
        if !settled.lengthen([0, 64, 2 * SHORT_REACH][(round / PATIENCE).min(2) as usize])? && !has_widened {
            break;
        }
    }
    Ok(settled)
}

fn loads_of(neighbourhood: &Neighbourhood<'_>, copy: &Copy) -> Vec<(Instruction, Load)> {
    let (mut offset, mut loads) = (0, Vec::new());
    for (section, part) in &copy.parts {
        if let (Part::Old(old), Some(pool)) = (part, neighbourhood.members[neighbourhood.member_index(*section)].pool)
            && let Some(placed) = neighbourhood.facts.program.sections[*section].code.instruction_at(old.start)
            && let Some(word) = pool.word_loaded_by(placed)
        {
            loads.push((placed.instruction, Load { word, is_wide: part.size() == 4, offset, slot: 0 }));
        }
        offset += part.size();
    }
    loads
}

pub fn alignment(set: InstructionSet) -> u64 {
    set.no_operation().length()
}

impl Member<'_> {
    /// A section has been aligned for its literals, unless something may look at the low bits of its address.
    pub fn new_alignment(&self, neighbourhood: &Neighbourhood<'_>) -> u64 {
        let code = &neighbourhood.facts.program.sections[self.section].code;
        // `adr` counts from a word too.
        let is_lifted = |placed: &Placed| self.pool.is_some_and(|pool| pool.word_loaded_by(placed).is_some());
        let counts_words = |placed: &Placed| {
            placed.instruction.target(0).is_some() && placed.flow() == Flow::Next && !is_lifted(placed)
        };
        let is_bare = || match &code.functions[..] {
            [only] => {
                only.pools.len() == 1
                    && code.section.pointers.is_empty()
                    && !code.has_word_tables()
                    && !code.instructions.iter().any(counts_words)
            }
            _ => false,
        };
        if self.pool.is_some() && code.section.alignment == 4 && is_bare() { 2 } else { code.section.alignment }
    }
}

impl Settled<'_> {
    fn edit(&mut self) -> Result<(), Vec<usize>> {
        let stale = self.drafts.par_iter_mut().zip(&self.neighbourhood.members).filter(|(draft, _)| draft.is_stale);
        let refused =
            stale.filter_map(|(draft, member)| (!draft.edit(self.neighbourhood, member)).then_some(member.section));
        Some(refused.collect::<Vec<_>>()).filter(|refused| !refused.is_empty()).map_or(Ok(()), Err)
    }

    /// The members, each with the copies behind it that something still leads to.
    fn code_units(&self) -> Vec<Unit> {
        let (mut is_used, mut hosted) = (vec![false; self.copies.len()], vec![Vec::new(); self.drafts.len()]);
        for (_, hop) in self.drafts.iter().flat_map(|draft| &draft.hops) {
            let mut next = hop.in_force();
            while let Some((_, Destination::Copy { copy, .. })) = next {
                next = self.copies[copy].exit.in_force().filter(|_| !std::mem::replace(&mut is_used[copy], true));
                is_used[copy] = true;
            }
        }
        for (index, copy) in self.copies.iter().enumerate().filter(|&(index, _)| is_used[index]) {
            hosted[self.neighbourhood.member_index(copy.host)].push(index);
        }
        let of_member = |(index, copies): (usize, Vec<usize>)| {
            [Unit::Member(index)].into_iter().chain(copies.into_iter().map(Unit::Copy))
        };
        hosted.into_iter().enumerate().flat_map(of_member).collect()
    }

    /// The most padding before a unit of code, and its size.
    fn extent(&self, unit: &Unit) -> (u64, u64) {
        match *unit {
            Unit::Member(index) => {
                let member = &self.neighbourhood.members[index];
                let old = self.neighbourhood.facts.program.sections[member.section].input.section.bytes;
                let size = self.drafts[index].edited.as_ref().map_or(old, |edited| &edited.bytes).len() as u64;
                let padding = member.gap + member.new_alignment(self.neighbourhood).saturating_sub(2);
                (padding.next_multiple_of(2), size.next_multiple_of(2))
            }
            Unit::Copy(index) => (alignment(self.copies[index].set) - 2, self.copies[index].size()),
            Unit::Pool(_) => unreachable!("it is no code"),
        }
    }

    fn loads(&self, unit: &Unit) -> Vec<Load> {
        match *unit {
            Unit::Member(index) => self.drafts[index].loads.iter().map(|load| load.1).collect(),
            Unit::Copy(index) => self.copy_loads[index].iter().map(|load| load.1).collect(),
            Unit::Pool(_) => Vec::new(),
        }
    }

    fn lay_out(&mut self) {
        let code = self.code_units();
        let extents: Vec<(u64, u64)> = code.iter().map(|unit| self.extent(unit)).collect();
        let hosts_pool =
            |unit: &Unit| !matches!(*unit, Unit::Member(index) if !self.neighbourhood.members[index].is_host);
        let last_host = code.iter().rposition(hosts_pool);
        (self.pools, self.units, self.member_positions) = (Pools::default(), Vec::new(), Vec::new());
        // Clear of zero, so that a margin can be taken off.
        let mut end = 4 * SHORT_REACH;
        for (number, unit) in code.iter().enumerate() {
            let start = end + extents[number].0;
            end = start + extents[number].1;
            match *unit {
                Unit::Member(index) => {
                    self.drafts[index].loads.iter_mut().for_each(|(_, load)| self.pools.serve(load, start));
                    self.member_positions.push(start);
                    self.units.push(Unit::Member(index));
                }
                Unit::Copy(index) => {
                    self.copy_loads[index].iter_mut().for_each(|(_, load)| self.pools.serve(load, start));
                    self.copies[index].position = start;
                    self.units.push(Unit::Copy(index));
                }
                Unit::Pool(_) => {}
            }
            if hosts_pool(unit) && !self.pools.slots.is_empty() {
                let (mut next, mut coming) = (end, Vec::new());
                for (later, (padding, size)) in code.iter().zip(&extents).skip(number + 1) {
                    coming.extend(
                        self.loads(later).iter().map(|it| (next + padding + it.offset + it.reach(), it.word.literal)),
                    );
                    next += padding + size;
                    if hosts_pool(later) {
                        break;
                    }
                }
                let slots = self.pools.flush(end, (Some(number) != last_host).then_some(next), &coming);
                if !slots.is_empty() {
                    end += 2 + 4 * slots.len() as u64;
                    self.units.push(Unit::Pool(slots));
                }
            }
        }
    }

    /// A load of four bytes is less than one of two with a literal of its own.
    fn widen_lone_loads(&mut self) -> bool {
        let (is_spare, mut has_widened) = (self.pools.spare_slots(), false);
        for (draft, member) in self.drafts.iter_mut().zip(&self.neighbourhood.members) {
            for (_, load) in draft.loads.iter_mut().filter(|(_, load)| !load.is_wide && is_spare[load.slot]) {
                if self.neighbourhood.has_thumb2(member.section) {
                    (load.is_wide, draft.is_stale, has_widened) = (true, true, true);
                }
            }
        }
        has_widened
    }

    fn position_of(&self, destination: Destination) -> u64 {
        match destination {
            Destination::Code(spot) => {
                let index = self.neighbourhood.member_index(spot.section);
                self.member_positions[index] + self.drafts[index].moved(spot.offset)
            }
            Destination::Copy { copy, parts } => self.copies[copy].position + self.copies[copy].offset_of(parts),
        }
    }

    fn falls_short(&self, hop: &Hop, from: u64, margin: u64) -> bool {
        hop.short.is_some_and(|(jump, to)| {
            let to = self.position_of(to);
            !jump.reaches(from, if to < from { to - margin } else { to + margin })
        })
    }

    fn misses(&self, load: &Load, start: u64) -> bool {
        let (from, to) = (start + load.offset, self.pools.slots[load.slot].position);
        to > from + load.reach() || to + WIDE_REACH < from
    }

    /// Whether anything has changed.
    fn lengthen(&mut self, margin: u64) -> Result<bool, Vec<usize>> {
        let (mut has_changed, mut failed) = (false, Vec::new());
        let of_draft = |(draft, &start): (&Draft, &u64)| -> [Vec<usize>; 2] {
            let fails = |&index: &usize| {
                draft.hop_offsets[index].is_some_and(|at| self.falls_short(&draft.hops[index].1, start + at, margin))
            };
            let misses = |&index: &usize| self.misses(&draft.loads[index].1, start);
            [(0..draft.hops.len()).filter(fails).collect(), (0..draft.loads.len()).filter(misses).collect()]
        };
        let too_short: Vec<[Vec<usize>; 2]> =
            self.drafts.par_iter().zip(&self.member_positions).map(of_draft).collect();
        for index in 0..self.units.len() {
            let Unit::Copy(index) = self.units[index] else { continue };
            let copy = &self.copies[index];
            let missed = self.copy_loads[index].iter().filter(|(_, load)| self.misses(load, copy.position));
            failed.extend(missed.map(|(_, load)| load.word.section));
            if self.falls_short(&copy.exit, copy.position + copy.body_size(), margin) {
                (self.copies[index].exit.short, has_changed) = (None, true);
            }
        }
        for ((draft, member), [hops, loads]) in self.drafts.iter_mut().zip(&self.neighbourhood.members).zip(too_short) {
            draft.is_stale |= !hops.is_empty() || !loads.is_empty();
            has_changed |= draft.is_stale;
            for index in hops {
                let (node, hop) = &mut draft.hops[index];
                hop.short = None;
                failed.extend(
                    (hop.long.is_none() && self.neighbourhood.nodes[*node].fate != Fate::Kept)
                        .then_some(member.section),
                );
            }
            for index in loads {
                let was_wide = std::mem::replace(&mut draft.loads[index].1.is_wide, true);
                failed.extend((was_wide || !self.neighbourhood.has_thumb2(member.section)).then_some(member.section));
            }
        }
        if failed.is_empty() { Ok(has_changed) } else { Err(failed) }
    }
}
