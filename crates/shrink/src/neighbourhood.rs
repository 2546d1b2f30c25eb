//! Sections of one group that will lie so close that a four-byte call reaches from any to any, in their new order.

use std::ops::Range;

use hashbrown::{HashMap, HashSet};
use rayon::prelude::*;
use tsugi_base::shares::shares_of;
use tsugi_machine_code::{InstructionSet, Register, riscv};

use crate::heat::Toll;
use crate::homes::Host;
use crate::input::Parting;
use crate::jumps::{self, Lengths, SHORT_REACH};
use crate::literals::Pool;
use crate::liveness::Live;
use crate::mining::Occurrence;
use crate::nodes::{Aim, Key, Listed, Lister, Node, Role};
use crate::order::{self, Item};
use crate::outcome::Why;
use crate::program::{FunctionId, Program, Spot};
use crate::stretch::Stretch;

/// What sections gain from lying within `NEAR` bytes, in about eighths of a byte.
const NEAR: u64 = 1500;
const SAME_LITERAL: u64 = 32;
const NEAR_CALLEE: u64 = 16;
const SAME_CALLEE: u64 = 8;
const SAME_INSTRUCTION: u64 = 1;

/// Estimates have this between bundles.
const BEYOND_SHORT_FORMS: u64 = 5 << 10;

/// What is known of the whole program.
pub struct Facts<'a> {
    pub program: &'a Program<'a>,
    pub live: Vec<Vec<Live>>,
    pub tolls: HashMap<FunctionId, Vec<Toll>>,
    pub pools: Vec<Option<Pool>>,
}

pub struct Member<'a> {
    pub section: usize,
    pub nodes: Range<usize>,
    /// Whether shared code and literals may lie behind it.
    pub is_host: bool,
    /// The most bytes of other sections that lie before it.
    pub gap: u64,
    /// Whether the linker may put something before it.
    pub starts_bundle: bool,
    /// The literals that it gives up.
    pub pool: Option<&'a Pool>,
    /// Estimates.
    pub position: u64,
    pub hosted_size: u64,
}

pub struct Neighbourhood<'a> {
    pub facts: &'a Facts<'a>,
    /// In their new order.
    pub members: Vec<Member<'a>>,
    /// The last member that is where it was. The others follow it directly.
    pub leader: usize,
    first_section: usize,
    member_indexes: Vec<usize>,
    pub nodes: Vec<Node>,
    pub stretches: Vec<Stretch>,
    kinds: HashMap<(Option<riscv::Isa>, Key<'a>), u32>,
    jumps: jumps::Known,
    pub hosts: Vec<Host>,
    parting: Parting,
}

/// The nodes of a neighbourhood's sections, still in their old order.
pub struct Listing<'a> {
    sections: Range<usize>,
    leader: usize,
    pools: Vec<Option<&'a Pool>>,
    lists: Vec<Listed<'a>>,
}

impl<'a> Listing<'a> {
    /// `plain` sections share no code.
    pub fn new(facts: &'a Facts<'a>, sections: Range<usize>, plain: &HashSet<usize>) -> Self {
        let program = facts.program;
        let leader =
            sections.clone().find(|&section| can_move(program, section, &sections)).unwrap_or(sections.end) - 1;
        let pool_of =
            |section: usize| facts.pools[section].as_ref().filter(|_| section >= leader && !plain.contains(&section));
        let list = |section: usize| {
            let (live, pool, may_share) = (&facts.live[section], pool_of(section), !plain.contains(&section));
            let lister = Lister { program, neighbours: sections.clone(), section, live, pool, may_share };
            let (analysed, mut listed) = (&program.sections[section], Listed::with_capacity(live.len()));
            for (index, function) in analysed.code.functions.iter().enumerate() {
                if analysed.exemptions[index].is_none() {
                    lister.add_function(function, &facts.tolls[&FunctionId { section, index }], &mut listed);
                }
            }
            listed
        };
        let lists = sections.clone().into_par_iter().with_max_len(16).map(list).collect();
        Self { pools: sections.clone().map(pool_of).collect(), sections, leader, lists }
    }
}

impl<'a> Neighbourhood<'a> {
    pub fn new(facts: &'a Facts<'a>, Listing { sections, leader, pools, mut lists }: Listing<'a>) -> Self {
        let program = facts.program;
        let mut this = Self {
            facts,
            members: Vec::new(),
            leader: leader - sections.start,
            first_section: sections.start,
            member_indexes: vec![0; sections.len()],
            nodes: Vec::new(),
            stretches: Vec::new(),
            kinds: HashMap::with_capacity(lists.iter().map(|listed| listed.nodes.len()).sum::<usize>() / 4),
            jumps: jumps::Known::default(),
            hosts: Vec::new(),
            parting: program.sections[sections.start].input.parting,
        };
        for Listed { nodes, keys, .. } in &mut lists {
            if let Some(first) = nodes.first() {
                this.jumps.learn(first.set, this.has_thumb2(first.section));
            }
            nodes.iter_mut().zip(keys).for_each(|(node, key)| node.kind = key.map(|key| this.kind_of(node.set, key)));
        }
        let (mut nodes, mut runs, mut count) = (Vec::new(), Vec::new(), 0);
        for (index, section) in this.arrange(sections, &lists).into_iter().enumerate() {
            let (analysed, first) = (&program.sections[section], count);
            let listed = std::mem::take(&mut lists[section - this.first_section]);
            count += listed.nodes.len();
            nodes.push(listed.nodes);
            runs.extend(listed.runs.into_iter().map(|run| run.shifted(first)));
            this.member_indexes[section - this.first_section] = index;
            this.members.push(Member {
                section,
                nodes: first..count,
                is_host: index >= this.leader && analysed.stops() && analysed.input.exemption.is_none(),
                gap: if (1..=this.leader).contains(&index) { analysed.input.gap } else { 0 },
                starts_bundle: false,
                pool: pools[section - this.first_section],
                position: 0,
                hosted_size: 0,
            });
        }
        let node_at = |index: usize| {
            let member = this.members.partition_point(|member| member.nodes.end <= index);
            nodes[member][index - this.members[member].nodes.start].clone()
        };
        this.nodes = (0..count).into_par_iter().with_min_len(1024).map(node_at).collect();
        drop(nodes);
        this.stretches = runs
            .into_par_iter()
            .filter(|run| run.may_pay(&this.nodes))
            .map(|run| Stretch::new(run, &this.nodes))
            .collect();
        this.measure();
        if this.parting == Parting::BetweenBundles {
            this.divide();
        }
        this.measure_calls();
        this
    }

    /// A large bundle leaves more room empty before a hole, and a small one has fewer short jumps.
    fn divide(&mut self) {
        let size = (self.members.last().map_or(0, |last| last.position) / 32).clamp(1 << 10, 8 << 10);
        let (mut start, all) = (0, &self.facts.program.sections);
        for index in 1..self.members.len() {
            let is_open = all[self.members[index - 1].section].runs_on();
            let member = &mut self.members[index];
            if !is_open && (index <= self.leader || member.position - start >= size) {
                (member.starts_bundle, member.gap, start) = (true, member.gap + BEYOND_SHORT_FORMS, member.position);
            }
        }
        self.measure();
    }

    pub fn kind_of(&mut self, set: InstructionSet, key: Key<'a>) -> u32 {
        let (isa, next) =
            (if let InstructionSet::RiscV(isa) = set { Some(isa) } else { None }, self.kinds.len() as u32);
        *self.kinds.entry((isa, key)).or_insert(next)
    }

    pub fn kind_count(&self) -> usize {
        self.kinds.len()
    }

    pub fn member_index(&self, section: usize) -> usize {
        self.member_indexes[section - self.first_section]
    }

    /// The forms of a call with `link`, or else of a jump, from a node to another section.
    pub fn jump(&self, node: &Node, link: Option<Register>) -> Lengths {
        let lengths = self.inner_jump(node, link);
        Lengths { short: lengths.short.filter(|_| self.parting != Parting::Anywhere), ..lengths }
    }

    /// The same within the node's section.
    pub fn inner_jump(&self, node: &Node, link: Option<Register>) -> Lengths {
        self.jumps.direct(node.set, self.has_thumb2(node.section), link)
    }

    pub fn has_thumb2(&self, section: usize) -> bool {
        self.facts.program.sections[section].input.section.has_thumb2
    }

    /// Sections that must not move keep their order, behind the others unless they are ahead of them all.
    fn arrange(&self, sections: Range<usize>, lists: &[Listed<'a>]) -> Vec<usize> {
        let all = &self.facts.program.sections;
        let first_moving = sections.start + self.leader + 1;
        let (moving, staying): (Vec<usize>, Vec<usize>) =
            (first_moving..sections.end).partition(|&section| can_move(self.facts.program, section, &sections));
        // Behind the kinds come two tokens for each section: it is near, and a caller of it is.
        let token = |section: usize, is_caller: bool| {
            self.kinds.len() + 2 * (section - sections.start) + usize::from(is_caller)
        };

        let item = |&section: &usize| {
            let (listed, mut gains) = (&lists[section - sections.start], HashMap::<usize, u64>::new());
            let mut offers = vec![token(section, false)];
            gains.insert(token(section, true), NEAR_CALLEE);
            for (node, key) in listed.nodes.iter().zip(&listed.keys) {
                let (Some(kind), Some(key)) = (node.kind, key) else { continue };
                let (link, aim) = match node.role {
                    Role::Call(link, aim) => (Some(link), Some(aim)),
                    Role::Leap(aim) => (None, Some(aim)),
                    _ => (None, None),
                };
                let mut gain = if matches!(key, Key::Load(..)) { SAME_LITERAL } else { SAME_INSTRUCTION };
                if let Some(Aim::Code(callee)) = aim.filter(|_| self.jump(node, link).short.is_some()) {
                    *gains.entry(token(callee.section, false)).or_default() += NEAR_CALLEE;
                    offers.push(token(callee.section, true));
                    gain = SAME_CALLEE;
                }
                // Thumb's calls of a piece are as long from anywhere.
                if node.set != InstructionSet::Thumb || gain != SAME_INSTRUCTION {
                    *gains.entry(kind as usize).or_default() += gain;
                    offers.push(kind as usize);
                }
            }
            offers.sort_unstable();
            offers.dedup();
            let size = listed.nodes.iter().map(|node| node.old.end - node.old.start - node.size).sum::<u64>();
            Item {
                size: all[section].input.section.bytes.len() as u64 - size,
                tokens: gains.into_iter().collect(),
                offers,
            }
        };
        let items: Vec<Item> = moving.par_iter().map(item).collect();
        let order = match self.parting == Parting::Anywhere {
            true => (0..items.len()).collect(),
            false => order::arrange(&items, token(sections.end, false), NEAR),
        };
        (sections.start..first_moving).chain(order.into_iter().map(|index| moving[index])).chain(staying).collect()
    }

    /// Puts a jump or call of a kind and a length in the place of an occurrence, if its members may run in that sequence and
    /// there is a place for it. Gives their bytes in a plain link.
    pub fn replace(
        &mut self,
        occurrence: Occurrence,
        sequence: &[usize],
        link: Option<Register>,
        aim: Aim,
        kind: u32,
        length: u64,
    ) -> Option<u64> {
        let (stretch, mut waiting) = (&mut self.stretches[occurrence.stretch as usize], occurrence.members);
        let keeps_order = sequence.iter().all(|&index| {
            waiting &= !(1 << index);
            stretch.orders[index].earlier & waiting == 0
        });
        let anchor = stretch.anchor(&self.nodes, occurrence.members, link).filter(|_| keeps_order)?;
        let replaced = stretch.gather(&mut self.nodes, occurrence.members, anchor, link, aim);
        let anchor = &mut self.nodes[stretch.nodes.start + anchor];
        (anchor.kind, anchor.size) = (Some(kind), length);
        stretch.update(&self.nodes);
        Some(replaced)
    }

    /// Estimates all positions anew.
    pub fn measure(&mut self) {
        let (mut end, own) = (0, shares_of(&mut self.nodes, self.members.iter().map(|member| member.nodes.len())));
        let saving = |node: &Node| (node.old.end - node.old.start).wrapping_sub(node.size);
        let savings: Vec<u64> =
            own.par_iter().map(|nodes| nodes.iter().map(saving).fold(0, u64::wrapping_add)).collect();
        self.hosts.clear();
        for (member, saved) in self.members.iter_mut().zip(savings) {
            member.position = end + member.gap;
            let length = self.facts.program.sections[member.section].input.section.bytes.len() as u64;
            end = (member.position + length).wrapping_sub(saved);
            if member.is_host {
                self.hosts.push(Host { section: member.section, position: end + member.hosted_size / 2 });
            }
            end += member.hosted_size;
        }
        own.into_par_iter().zip(&self.members).for_each(|(nodes, member)| {
            let mut start = member.position;
            for node in nodes {
                node.position = start.wrapping_add(node.old.start);
                start = start.wrapping_sub(saving(node));
            }
        });
    }

    /// Estimates the length of each direct call from the positions.
    pub fn measure_calls(&mut self) {
        let length = |node: &Node| {
            let (link, callee) = match node.role {
                _ if node.size == 0 => return None,
                Role::Call(link, Aim::Code(callee)) => (Some(link), callee),
                Role::Leap(Aim::Code(callee)) => (None, callee),
                _ => return None,
            };
            let is_near = node.position.abs_diff(self.position_of(callee)) <= SHORT_REACH;
            Some(if is_near && self.jump(node, link).short.is_some() {
                2
            } else {
                (node.old.end - node.old.start).min(4)
            })
        };
        let indexed = self.nodes.par_iter().enumerate().with_min_len(4096);
        let lengths: Vec<(usize, u64)> = indexed.filter_map(|(index, node)| Some((index, length(node)?))).collect();
        lengths.into_iter().for_each(|(index, length)| self.nodes[index].size = length);
    }

    pub fn position_of(&self, spot: Spot) -> u64 {
        let member = &self.members[self.member_index(spot.section)];
        let nodes = &self.nodes[member.nodes.clone()];
        match nodes[..nodes.partition_point(|node| node.old.start <= spot.offset)].last() {
            Some(node) if spot.offset < node.old.end => node.position,
            Some(node) => node.position + node.size + (spot.offset - node.old.end),
            None => member.position + spot.offset,
        }
    }
}

fn can_move(program: &Program<'_>, section: usize, neighbours: &Range<usize>) -> bool {
    let own = &program.sections[section];
    let is_named = own.exemptions.contains(&Some(Why::Exempted));
    let is_free = own.input.exemption.is_none() && !own.input.keeps_place && !is_named;

    section > neighbours.start && is_free && own.stops() && !program.sections[section - 1].runs_on()
}
