//! Gives each pattern its copies, and each jump or call the places to which it may go.

use rayon::prelude::*;

use tsugi_machine_code::{InstructionSet, Register};

use crate::heat::Toll;
use crate::homes::{self, Hosts, User};
use crate::jumps::{Jump, Lengths, SHORT_REACH};
use crate::neighbourhood::Neighbourhood;
use crate::nodes::{Aim, Fate, Node, Role};
use crate::outcome::Technique;
use crate::patterns::{End, Part, Pattern};
use crate::program::Spot;

/// Where there is no longer jump to fall back on, the estimates must not be trusted to the byte.
const MARGIN: u64 = 256;

/// A pattern, or its last parts, behind a host.
pub struct Copy {
    pub host: usize,
    pub position: u64,
    pub set: InstructionSet,
    pub link: Option<Register>,
    pub technique: Technique,
    /// Each with the section that it is from. Only those of `donor` have relocations.
    pub parts: Vec<(usize, Part)>,
    pub donor: usize,
    pub end: End,
    pub exit: Hop,
    /// The place that stands for its end, once it has been put in front of the copy that it jumped to.
    merged: Option<Destination>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Destination {
    Code(Spot),
    /// So many parts before the copy's end.
    Copy {
        copy: usize,
        parts: usize,
    },
}

/// The forms that a jump may still take. With neither, a node stays as it was.
#[derive(Clone, Copy, Default)]
pub struct Hop {
    pub short: Option<(Jump, Destination)>,
    pub long: Option<(Jump, Destination)>,
}

impl Hop {
    pub fn new(lengths: Lengths, to: Destination) -> Self {
        Self { short: lengths.short.map(|jump| (jump, to)), long: lengths.long.map(|jump| (jump, to)) }
    }

    pub fn in_force(&self) -> Option<(Jump, Destination)> {
        self.short.or(self.long)
    }
}

pub struct Placement {
    pub copies: Vec<Copy>,
    /// In order, each with the index of its node.
    pub hops: Vec<(usize, Hop)>,
}

#[derive(Clone, Copy)]
enum Jumper {
    /// By the index of its hop.
    Node(usize),
    Exit(usize),
}

/// A jump or call that is to be aimed.
#[derive(Clone, Copy)]
struct Site {
    jumper: Jumper,
    position: u64,
    /// The node itself, or one that uses the copy. It tells what forms the core has.
    node: usize,
    link: Option<Register>,
    aim: Aim,
}

struct Placer<'n, 'a> {
    neighbourhood: &'n mut Neighbourhood<'a>,
    patterns: &'n [Pattern],
    placement: Placement,
    /// Those that have their destination.
    sites: Vec<Site>,
}

pub fn place(neighbourhood: &mut Neighbourhood<'_>, patterns: &[Pattern]) -> Placement {
    let placement = Placement { copies: Vec::new(), hops: Vec::new() };
    let mut placer = Placer { neighbourhood, patterns, placement, sites: Vec::new() };
    placer.place_patterns();
    placer.merge_copies();
    placer.add_springboards();
    placer.count_hosted();
    placer.neighbourhood.measure();
    placer.placement
}

impl Copy {
    pub fn body_size(&self) -> u64 {
        self.parts.iter().map(|(_, part)| part.size()).sum()
    }

    pub fn size(&self) -> u64 {
        self.body_size() + self.exit.in_force().map_or(self.end.size(self.set), |(jump, _)| jump.instruction.length())
    }

    pub fn offset_of(&self, parts: usize) -> u64 {
        self.parts[..self.parts.len() - parts].iter().map(|(_, part)| part.size()).sum()
    }
}

impl Placer<'_, '_> {
    fn lengths(&self, site: &Site) -> Lengths {
        let link = site.link.filter(|_| matches!(site.jumper, Jumper::Node(_)));
        self.neighbourhood.jump(&self.neighbourhood.nodes[site.node], link)
    }

    fn hop(&mut self, jumper: Jumper) -> &mut Hop {
        match jumper {
            Jumper::Node(hop) => &mut self.placement.hops[hop].1,
            Jumper::Exit(copy) => &mut self.placement.copies[copy].exit,
        }
    }

    fn position_of(&self, destination: Destination) -> u64 {
        match destination {
            Destination::Code(spot) => self.neighbourhood.position_of(spot),
            Destination::Copy { copy, .. } => self.placement.copies[copy].position,
        }
    }

    fn aim(&mut self, site: Site, to: Destination) {
        *self.hop(site.jumper) = Hop::new(self.lengths(&site), to);
        self.sites.push(site);
    }

    /// A pattern jumps only to earlier ones, so the last comes first.
    fn place_patterns(&mut self) {
        let patterns = self.patterns;
        let (mut waiting, mut direct) = (vec![Vec::new(); patterns.len()], Vec::new());
        let mut add = |site: Site, waiting: &mut [Vec<Site>]| match site.aim {
            Aim::Pattern { pattern, .. } => waiting[pattern].push(site),
            Aim::Code(spot) => direct.push((site, spot)),
        };
        for (index, node) in self.neighbourhood.nodes.iter().enumerate().filter(|(_, node)| node.fate != Fate::Gone) {
            let (link, aim) = match node.role {
                Role::Call(link, aim) => (Some(link), aim),
                Role::Leap(aim) => (None, aim),
                _ => continue,
            };
            let jumper = Jumper::Node(self.placement.hops.len());
            self.placement.hops.push((index, Hop::default()));
            add(Site { jumper, position: node.position, node: index, link, aim }, &mut waiting);
        }
        for (number, pattern) in patterns.iter().enumerate().rev() {
            let mut sites = std::mem::take(&mut waiting[number]);
            sites.sort_by_key(|site| site.position);
            for exit in self.place_pattern(pattern, &sites) {
                add(exit, &mut waiting);
            }
        }
        direct.into_iter().for_each(|(site, spot)| self.aim(site, Destination::Code(spot)));
    }

    /// Gives the exits of the new copies.
    fn place_pattern(&mut self, pattern: &Pattern, sites: &[Site]) -> Vec<Site> {
        let Some(first) = sites.first() else { return Vec::new() };
        let skipped = |site: &Site| if let Aim::Pattern { skipped, .. } = site.aim { skipped } else { 0 };
        let mut skips: Vec<usize> = sites.iter().map(skipped).collect();
        skips.sort_unstable();
        // A copy is as long as the most demanding of its few users needs.
        let cost = pattern.size(skips[skips.len() / 3]) as i64;
        let must_be_near = self.lengths(first).long.is_none();
        let bonus = |site: &Site| self.lengths(site).short.map_or(0, |_| if must_be_near { 4 * cost } else { 2 });
        let users = sites.iter().map(|site| User { position: site.position, bonus: bonus(site) });
        let mut users: Vec<User> =
            users.filter(|user| user.bonus != 0).chain(self.pull_of_exit(pattern, first)).collect();
        users.extend(users.is_empty().then_some(User { position: first.position, bonus: 0 }));
        users.sort_by_key(|user| user.position);
        let reach = SHORT_REACH - if must_be_near { MARGIN } else { 0 };
        let hosts = Hosts { all: &self.neighbourhood.hosts, reach }.choose(&users, cost, true);
        let home_of = |site: &Site| homes::nearest(&hosts, site.position, |host| host.position);
        let mut exits = Vec::new();
        for served in sites.chunk_by(|one, other| home_of(one) == home_of(other)) {
            let (host, copy) = (hosts[home_of(&served[0]).expect("there is a host")], self.placement.copies.len());
            let parts = pattern.parts[served.iter().map(skipped).min().unwrap_or(0)..].iter();
            let &Pattern { set, donor, link, end, technique, .. } = pattern;
            let (parts, position) = (parts.map(|part| (donor, part.clone())).collect(), host.position);
            let (host, exit) = (host.section, Hop::default());
            self.placement.copies.push(Copy {
                host,
                position,
                set,
                link,
                technique,
                parts,
                donor,
                end,
                exit,
                merged: None,
            });
            for site in served {
                self.aim(*site, Destination::Copy { copy, parts: pattern.parts.len() - skipped(site) });
            }
            if let End::Jump(aim) = end {
                exits.push(Site { jumper: Jumper::Exit(copy), position, node: served[0].node, link, aim });
            }
        }
        exits
    }

    /// A copy near the code that it jumps on to has a shorter exit.
    fn pull_of_exit(&self, pattern: &Pattern, site: &Site) -> Option<User> {
        let mut end = pattern.end;
        while let End::Jump(Aim::Pattern { pattern, .. }) = end {
            end = self.patterns[pattern].end;
        }
        let End::Jump(Aim::Code(target)) = end else { return None };
        let short = self.neighbourhood.jump(&self.neighbourhood.nodes[site.node], None).short;
        short.map(|_| User { position: self.neighbourhood.position_of(target), bonus: 2 })
    }

    /// Puts a copy in front of the one that it jumps to, where that costs its users nothing.
    fn merge_copies(&mut self) {
        let mut spans = vec![(u64::MAX, 0); self.placement.copies.len()];
        for site in self.sites.clone() {
            if let Some((_, Destination::Copy { copy, .. })) = self.hop(site.jumper).short
                && site.position.abs_diff(self.placement.copies[copy].position) <= SHORT_REACH
            {
                spans[copy] = (spans[copy].0.min(site.position), spans[copy].1.max(site.position));
            }
        }
        for (first, &(lowest, highest)) in spans.iter().enumerate().rev() {
            let Some((_, exit)) = self.placement.copies[first].exit.long else { continue };
            let exit @ Destination::Copy { copy: second, parts } = self.resolved(exit) else { continue };
            let [first, second] =
                self.placement.copies.get_disjoint_mut([first, second]).expect("no copy jumps to itself");
            let is_in_reach =
                second.position.saturating_sub(lowest).max(highest.saturating_sub(second.position)) <= SHORT_REACH;
            let is_relocated = |(section, part): &(usize, Part)| {
                let code = &self.neighbourhood.facts.program.sections[*section].code;
                matches!(part, Part::Old(range) if code.relocations_in(range.clone()).next().is_some())
            };
            if is_in_reach && parts == second.parts.len() && !first.parts.iter().any(is_relocated) {
                second.parts.splice(0..0, first.parts.drain(..));
                (first.merged, first.exit) = (Some(exit), Hop::default());
            }
        }
        self.sites
            .retain(|site| !matches!(site.jumper, Jumper::Exit(copy) if self.placement.copies[copy].merged.is_some()));
        for index in 0..self.sites.len() {
            let hop = *self.hop(self.sites[index].jumper);
            let [short, long] = [hop.short, hop.long].map(|form| form.map(|(jump, to)| (jump, self.resolved(to))));
            *self.hop(self.sites[index].jumper) = Hop { short, long };
        }
    }

    fn resolved(&self, destination: Destination) -> Destination {
        match destination {
            Destination::Copy { copy, parts }
                if let Some(Destination::Copy { copy, parts: behind }) = self.placement.copies[copy].merged =>
            {
                Destination::Copy { copy, parts: parts + behind }
            }
            _ => destination,
        }
    }

    /// Lets far jumps and calls take two bytes to a jump nearby: the exit of a copy, or else one that is added for them.
    fn add_springboards(&mut self) {
        let has_both_forms = |site: &Site| matches!(self.lengths(site), Lengths { short: Some(_), long: Some(_) });
        let mut all: Vec<Site> = self.sites.iter().copied().filter(has_both_forms).collect();
        all.par_sort_by_key(|site| (site.aim, site.link, site.position));
        for sites in
            all.chunk_by(|one, other| (one.aim, one.link) == (other.aim, other.link)).filter(|sites| sites.len() > 1)
        {
            let exit_of =
                |site: &Site| if let Jumper::Exit(copy) = site.jumper { Some((site.position, copy)) } else { None };
            let exits: Vec<(u64, usize)> = sites.iter().filter_map(exit_of).collect();
            let mut far = Vec::new();
            for &site in sites.iter().filter(|site| matches!(site.jumper, Jumper::Node(_))) {
                let (toll, to) = (
                    self.neighbourhood.nodes[site.node].toll.0,
                    self.hop(site.jumper).long.expect("it has a long form").1,
                );
                if self.position_of(to).abs_diff(site.position) <= SHORT_REACH || toll >= 2 * Toll::PER_BYTE {
                    continue;
                }
                match homes::nearest(&exits, site.position, |exit| exit.0).map(|index| exits[index]) {
                    Some((position, copy)) if position.abs_diff(site.position) <= SHORT_REACH => {
                        self.bounce(&site, copy)
                    }
                    _ => far.push((
                        site,
                        to,
                        User { position: site.position, bonus: (2 * Toll::PER_BYTE - toll).into() },
                    )),
                }
            }
            if far.len() > 2 && !self.neighbourhood.hosts.is_empty() {
                self.add_springboards_for(&far);
            }
        }
    }

    fn add_springboards_for(&mut self, far: &[(Site, Destination, User)]) {
        let users: Vec<User> = far.iter().map(|&(.., user)| user).collect();
        let all = &self.neighbourhood.hosts;
        for host in (Hosts { all, reach: SHORT_REACH }).choose(&users, 4 * i64::from(Toll::PER_BYTE), false) {
            let first = users.partition_point(|user| user.position + SHORT_REACH < host.position);
            let served = &far[first..users.partition_point(|user| user.position <= host.position + SHORT_REACH)];
            let Some(&(Site { node, link, aim, .. }, to, _)) = served.first() else { continue };
            let Node { set, section: donor, .. } = self.neighbourhood.nodes[node];
            self.placement.copies.push(Copy {
                host: host.section,
                position: host.position,
                set,
                link,
                technique: Technique::Springboards,
                parts: Vec::new(),
                donor,
                end: End::Jump(aim),
                exit: Hop::new(self.neighbourhood.jump(&self.neighbourhood.nodes[node], None), to),
                merged: None,
            });
            served.iter().for_each(|(site, ..)| self.bounce(site, self.placement.copies.len() - 1));
        }
    }

    /// Sends a site's short form to the exit of a copy.
    fn bounce(&mut self, site: &Site, copy: usize) {
        if self.placement.copies[copy].set == self.neighbourhood.nodes[site.node].set {
            let hop = self.hop(site.jumper);
            hop.short = hop.short.map(|(jump, _)| (jump, Destination::Copy { copy, parts: 0 }));
        }
    }

    /// Brings the neighbourhood's estimates up to date.
    fn count_hosted(&mut self) {
        self.neighbourhood.members.iter_mut().for_each(|member| member.hosted_size = 0);
        let length = |hop: &Hop, from: u64| match hop.short {
            Some((_, to)) if self.position_of(to).abs_diff(from) <= SHORT_REACH => 2,
            _ => 4,
        };
        let copies = self.placement.copies.iter().filter(|copy| copy.merged.is_none());
        let end_size = |copy: &Copy| {
            if let End::Jump(_) = copy.end { length(&copy.exit, copy.position) } else { copy.end.size(copy.set) }
        };
        let hosted: Vec<_> = copies.map(|copy| (copy.host, copy.body_size() + end_size(copy))).collect();
        let hops = self.placement.hops.par_iter().with_min_len(512);
        let lengths: Vec<_> =
            hops.map(|(node, hop)| (*node, length(hop, self.neighbourhood.nodes[*node].position))).collect();
        for (host, size) in hosted {
            let index = self.neighbourhood.member_index(host);
            self.neighbourhood.members[index].hosted_size += size;
        }
        for (node, length) in lengths {
            let node = &mut self.neighbourhood.nodes[node];
            node.size = match node.fate {
                Fate::Anchor(split) => {
                    length + split.and_then(|split| split.behind_call(node.set)).map_or(0, |then| then.length())
                }
                _ => length.min(node.old.end - node.old.start),
            };
        }
    }
}
