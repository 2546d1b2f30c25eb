//! Chooses the repeats to share, the most profitable first.
//!
//! The jump or call that takes a repeat's place is a node like any other. So a later round can find it at the end of a
//! longer repeat, whose piece then does its own part and jumps on.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use tsugi_machine_code::{InstructionSet, Register, RegisterSet, riscv};

use crate::heat::Toll;
use crate::homes::{self, Host, Hosts, User};
use crate::jumps::SHORT_REACH;
use crate::mining::{self, Occurrence, Repeat};
use crate::neighbourhood::Neighbourhood;
use crate::nodes::{Aim, Fate, FrameUse, Key, Node, Role, move_stack};
use crate::outcome::Technique;
use crate::patterns::{End, Part, Pattern};
use crate::stretch::{self, Members};

/// A third finds next to nothing.
const ROUNDS: usize = 2;
const BYTE: i64 = Toll::PER_BYTE as i64;

/// How a repeat would be shared.
struct Plan {
    /// In sixteenths of a byte, after tolls.
    gain: i64,
    link: Option<Register>,
    end: End,
    size: u64,
    homes: Vec<Host>,
    /// Each with the length of its jump.
    sites: Vec<(Occurrence, u64)>,
}

struct Chooser<'n, 'a> {
    neighbourhood: &'n mut Neighbourhood<'a>,
    /// For each stretch, the nodes that have changed since the repeats were found.
    changed: Vec<Members>,
    reach: u64,
    /// How many nodes of each kind there were.
    frequencies: Vec<usize>,
}

pub fn choose(neighbourhood: &mut Neighbourhood<'_>, patterns: &mut Vec<Pattern>) {
    if neighbourhood.hosts.is_empty() {
        return;
    }
    for round in 0..ROUNDS {
        if round > 0 {
            neighbourhood.measure();
            neighbourhood.measure_calls();
        }
        // In the first round, the code is still to become denser.
        let reach = if round == 0 { SHORT_REACH + SHORT_REACH / 16 } else { SHORT_REACH };
        let changed = vec![0; neighbourhood.stretches.len()];
        let singles = mining::singles(&neighbourhood.nodes, &neighbourhood.stretches, neighbourhood.kind_count());
        let frequencies = singles.iter().map(Vec::len).collect();
        Chooser { neighbourhood, changed, reach, frequencies }.round(singles, patterns);
    }
}

impl Chooser<'_, '_> {
    fn round(&mut self, singles: Vec<Repeat>, patterns: &mut Vec<Pattern>) {
        let judge = |repeat: Repeat| Some((self.plan(&repeat)?.gain, repeat));
        let (gains, mut repeats): (Vec<i64>, Vec<Repeat>) =
            mining::repeats(&self.neighbourhood.stretches, singles, judge).into_iter().unzip();
        let mut queue: BinaryHeap<_> = gains.into_iter().zip((0..repeats.len()).map(Reverse)).collect();
        // A gain in the queue is from before the latest choices, which may have taken some of the occurrences.
        while let Some((_, Reverse(index))) = queue.pop() {
            repeats[index].retain(|occurrence| occurrence.members & self.changed[occurrence.stretch as usize] == 0);
            let Some(plan) = self.plan(&repeats[index]) else { continue };
            let entry = (plan.gain, Reverse(index));
            if queue.peek().is_none_or(|&next| next < entry) {
                repeats[index]
                    .retain(|occurrence| plan.sites.binary_search_by_key(&occurrence, |site| &site.0).is_err());
                patterns.push(self.take(plan, patterns.len()));
            }
            // What is left may still be worth a piece with another link register.
            queue.push(entry);
        }
    }

    fn nodes(&self, occurrence: Occurrence) -> impl Iterator<Item = &Node> {
        let first = self.neighbourhood.stretches[occurrence.stretch as usize].nodes.start;
        stretch::each(occurrence.members).map(move |index| &self.neighbourhood.nodes[first + index])
    }

    /// `None` unless it gains something.
    fn plan(&self, repeat: &[Occurrence]) -> Option<Plan> {
        let &[first, _, ..] = repeat else { return None };
        let (mut touched, mut body, mut ending, mut set) = (RegisterSet::EMPTY, 0, None, None);
        for node in self.nodes(first) {
            set = Some(node.set);
            if matches!(node.role, Role::Plain | Role::Return) {
                (touched, body) = (touched | node.reads | node.writes, body + node.size);
            }
            ending = ending.or((node.role != Role::Plain).then_some(node.role));
        }
        let set = set.filter(|_| body > 0)?;
        let with = |link: Option<Register>, end| {
            link.is_none_or(|link| !touched.contains(link)).then(|| self.plan_with(repeat, body, link, end))?
        };
        match ending {
            Some(Role::Return) => with(None, End::Return),
            Some(Role::Leap(aim)) => with(None, End::Jump(aim)),
            Some(Role::Call(link, aim)) => with(Some(link), End::Jump(aim)),
            _ if body <= 2 => None,
            _ => {
                let links =
                    [set.link_register()].into_iter().chain((set != InstructionSet::Thumb).then_some(riscv::T0));
                links.rev().filter_map(|link| with(Some(link), End::Back(link))).max_by_key(|plan| plan.gain)
            }
        }
    }

    fn plan_with(&self, repeat: &[Occurrence], body: u64, link: Option<Register>, end: End) -> Option<Plan> {
        let (neighbourhood, model) = (&*self.neighbourhood, self.nodes(repeat[0]).next()?);
        let (mut size, jumps) = (body + end.size(model.set), if matches!(end, End::Back(_)) { 2 } else { 1 });
        let entry = neighbourhood.jump(model, link);
        let at_most = body + if let End::Jump(_) = end { 4 } else { 0 };
        if at_most.saturating_sub(entry.short.map_or(4, |_| 2)) * repeat.len() as u64 + 2 <= size {
            return None;
        }
        if let End::Jump(_) = end {
            let onward = neighbourhood.jump(model, None);
            onward.long?;
            let is_near =
                repeat.iter().all(|&it| self.nodes(it).all(|node| node.role == Role::Plain || node.size == 2));
            // A piece that only long calls reach can lie anywhere.
            size -= if (is_near || entry.short.is_none()) && onward.short.is_some() { 2 } else { 0 };
        }
        // Each occurrence that can be replaced, with what it gains by a long jump and by a short one.
        let (mut sites, mut users) = (Vec::<(Occurrence, [i64; 2])>::new(), Vec::new());
        for &occurrence in repeat {
            let stretch = &neighbourhood.stretches[occurrence.stretch as usize];
            let neighbours = sites.iter().rev().take_while(|site| site.0.stretch == occurrence.stretch);
            let is_apart = neighbours.fold(0, |all, site| all | site.0.members) & occurrence.members == 0;
            let Some(anchor) = stretch.anchor(&neighbourhood.nodes, occurrence.members, link).filter(|_| is_apart)
            else {
                continue;
            };
            let anchor = &neighbourhood.nodes[stretch.nodes.start + anchor];
            let old = self.nodes(occurrence).map(|node| node.size as i64).sum::<i64>();
            let gain = |length: i64| ((old - length) * BYTE - i64::from(anchor.toll.0) * jumps).max(0);
            let far = entry.long.map_or(0, |_| gain(4));
            let near = entry.short.map_or(far, |_| gain(2));
            if near > 0 {
                sites.push((occurrence, [far, near]));
                users.push(User { position: anchor.position, bonus: near - far });
            }
        }
        let cost = size as i64 * BYTE;
        if sites.iter().map(|site| site.1[1]).sum::<i64>() <= cost {
            return None;
        }
        let mut in_order = users.clone();
        in_order.sort_unstable_by_key(|user| user.position);
        let homes = Hosts { all: &neighbourhood.hosts, reach: self.reach }.choose(&in_order, cost, true);
        let mut plan = Plan { gain: -cost * homes.len() as i64, link, end, size, homes, sites: Vec::new() };
        for ((occurrence, gains), user) in sites.into_iter().zip(users) {
            let home = plan.homes[homes::nearest(&plan.homes, user.position, |home| home.position)?];
            let is_near = entry.short.is_some() && home.position.abs_diff(user.position) <= self.reach;
            if gains[usize::from(is_near)] > 0 {
                plan.gain += gains[usize::from(is_near)];
                plan.sites.push((occurrence, if is_near { 2 } else { 4 }));
            }
        }
        (plan.gain > 0).then_some(plan)
    }

    /// The members by their kinds. Equal nodes keep their order, so this pairs those of two occurrences.
    fn by_kind(&self, occurrence: Occurrence) -> Vec<usize> {
        let first = self.neighbourhood.stretches[occurrence.stretch as usize].nodes.start;
        let mut members: Vec<usize> = stretch::each(occurrence.members).collect();
        members.sort_by_key(|&index| self.neighbourhood.nodes[first + index].kind);
        members
    }

    /// The order in which the piece runs the members, as places in `by_kind`. What is frequent comes as late as it can, so
    /// that other code can enter for just that.
    fn sequence(&self, model: Occurrence) -> Vec<usize> {
        let (stretch, members) = (&self.neighbourhood.stretches[model.stretch as usize], self.by_kind(model));
        let nodes = &self.neighbourhood.nodes[stretch.nodes.clone()];
        let frequency = |index: usize| nodes[index].kind.and_then(|kind| self.frequencies.get(kind as usize));
        let (mut left, mut sequence) = (model.members, Vec::new());
        while let Some(last) = stretch::each(left)
            .filter(|&index| stretch.orders[index].later & left == 0)
            .max_by_key(|&index| (stretch.ending >> index & 1, frequency(index)))
        {
            left &= !(1 << last);
            sequence.extend(members.iter().position(|&member| member == last));
        }
        sequence.reverse();
        sequence
    }

    fn take(&mut self, plan: Plan, number: usize) -> Pattern {
        let model = plan.sites[0].0;
        let (sequence, members) = (self.sequence(model), self.by_kind(model));
        let first = self.neighbourhood.stretches[model.stretch as usize].nodes.start;
        let nodes = || sequence.iter().map(|&place| &self.neighbourhood.nodes[first + members[place]]);
        let part = |node: &Node| match node.fate {
            Fate::Substituted(by) => Part::New(move_stack(node.set, by.into())),
            _ => Part::Old(node.old.clone()),
        };
        let &Node { set, section: donor, .. } = nodes().next().expect("a repeat has members");
        let changes_frame =
            |node: &Node| plan.link.is_some() && node.frame.intersects(FrameUse::MOVES | FrameUse::SAVES);
        let mut pattern = Pattern {
            set,
            donor,
            parts: nodes().filter(|node| matches!(node.role, Role::Plain | Role::Return)).map(part).collect(),
            kinds: nodes().filter_map(|node| node.kind).collect(),
            last_entry: nodes().take_while(|node| !changes_frame(node)).count(),
            homes: plan.homes.iter().map(|home| home.position).collect(),
            link: plan.link,
            end: plan.end,
            technique: if plan.link.is_some() { Technique::Outlining } else { Technique::SharedTails },
            replaced: 0,
        };
        let aim = Aim::Pattern { pattern: number, skipped: 0 };
        let kind = self.neighbourhood.kind_of(set, Key::Control(Role::towards(aim, plan.link)));
        for (occurrence, length) in plan.sites {
            let members = self.by_kind(occurrence);
            let own: Vec<usize> = sequence.iter().map(|&place| members[place]).collect();
            if let Some(replaced) = self.neighbourhood.replace(occurrence, &own, plan.link, aim, kind, length) {
                pattern.replaced += replaced;
                self.changed[occurrence.stretch as usize] |= occurrence.members;
            }
        }
        for home in plan.homes {
            let index = self.neighbourhood.member_index(home.section);
            self.neighbourhood.members[index].hosted_size += plan.size;
        }
        pattern
    }
}
