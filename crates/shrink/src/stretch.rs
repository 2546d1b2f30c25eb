//! Which of the nodes that run one after the other can be brought together, and where.
//!
//! A set of nodes becomes one jump or call, which stands in the place of one of them, the anchor. The others sink or are
//! hoisted there, past nodes that do not mind. All other nodes keep their order.

use std::ops::Range;

use tsugi_machine_code::{Register, RegisterSet};

use crate::footprint::Footprint;
use crate::nodes::{Aim, Fate, FrameUse, Node, Role, Run};

/// Some of a stretch's nodes. Bit `n` stands for its `n`th.
pub type Members = u64;

pub fn each(mut members: Members) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = members.trailing_zeros();
        members &= members.checked_sub(1)?;
        Some(lowest as usize)
    })
}

pub fn below(index: usize) -> Members {
    (1 << index) - 1
}

pub fn above(index: usize) -> Members {
    !1 << index
}

/// Everything up to the last member.
fn through_last(members: Members) -> Members {
    u64::MAX.checked_shr(members.leading_zeros()).unwrap_or(0)
}

/// Everything from the first member on.
fn from_first(members: Members) -> Members {
    u64::MAX.checked_shl(members.trailing_zeros()).unwrap_or(0)
}

/// The nodes that must run before and after some others.
#[derive(Clone, Copy, Default)]
pub struct Order {
    pub earlier: Members,
    pub later: Members,
}

impl std::ops::BitOr for Order {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self { earlier: self.earlier | other.earlier, later: self.later | other.later }
    }
}

#[derive(Default)]
pub struct Stretch {
    pub nodes: Range<usize>,
    pub live_after: RegisterSet,
    pub can_split_frame: bool,
    /// For each node.
    pub orders: Vec<Order>,
    pub present: Members,
    pub shareable: Members,
    /// Calls, leaps and returns. A pattern has at most one, as its last.
    pub ending: Members,
    /// Those of them that do not come back.
    pub leaving: Members,
    /// Those that nothing passes.
    barriers: Members,
    pub uses_link: Members,
    pub moves_frame: Members,
    saves: Members,
    restores: Members,
}

impl Stretch {
    pub fn new(run: Run, all: &[Node]) -> Self {
        let Run { nodes, live_after, can_split_frame } = run;
        let mut stretch = Self { nodes, live_after, can_split_frame, ..Self::default() };
        stretch.update(all);
        stretch
    }

    pub fn update(&mut self, all: &[Node]) {
        let nodes = &all[self.nodes.clone()];
        let those = |test: &dyn Fn(&Node) -> bool| {
            let chosen = nodes.iter().enumerate().filter(|(_, node)| node.fate != Fate::Gone && test(node));
            chosen.fold(0, |members, (index, _)| members | 1 << index)
        };
        self.present = those(&|_| true);
        self.shareable = those(&|node| node.kind.is_some());
        self.ending = those(&|node| node.role != Role::Plain);
        self.leaving = those(&|node| matches!(node.role, Role::Leap(_) | Role::Return));
        self.barriers = those(&|node| node.footprint.is_barrier());
        self.uses_link = those(&|node| (node.reads | node.writes).contains(node.set.link_register()));
        self.moves_frame = those(&|node| node.frame.contains(FrameUse::MOVES));
        self.saves = those(&|node| node.frame.contains(FrameUse::SAVES));
        self.restores = those(&|node| node.frame.contains(FrameUse::RESTORES));
        self.orders.clear();
        self.orders.resize(nodes.len(), Order::default());
        for index in each(self.present) {
            let mut unknown = self.present & below(index);
            while let Some(nearest) = unknown.checked_ilog2().map(|nearest| nearest as usize) {
                unknown &= below(nearest);
                if nodes[nearest].footprint.conflicts_with(nodes[index].footprint) {
                    self.orders[index].earlier |= 1 << nearest | self.orders[nearest].earlier;
                    unknown &= !self.orders[index].earlier;
                }
            }
            each(self.orders[index].earlier).for_each(|earlier| self.orders[earlier].later |= 1 << index);
        }
    }

    pub fn order_of(&self, members: Members) -> Order {
        each(members).fold(Order::default(), |all, index| all | self.orders[index])
    }

    /// The members at which all can stand together, as far as their data allow.
    pub fn gathering_places(&self, members: Members, order: Order) -> Members {
        let ending = members & self.ending;
        if ending != 0 {
            let rest = members & !ending;
            // Nothing tells an unwinder what a piece has done to the frame before it jumps on.
            let comes_back = ending & self.leaving == 0;
            let is_last = ending.is_power_of_two() && self.orders[ending.ilog2() as usize].later & members == 0;
            if !is_last || (comes_back && rest & (self.uses_link | self.moves_frame | self.saves) != 0) {
                return 0;
            }
        }
        let wanted = if members & self.barriers != 0 { ending } else { members };
        wanted & !through_last(order.earlier & !members) & !from_first(order.later & !members)
    }

    /// The best place for the members, where `link` is free and the unwind tables stay true.
    pub fn anchor(&self, all: &[Node], members: Members, link: Option<Register>) -> Option<usize> {
        let (places, others) = (self.gathering_places(members, self.order_of(members)), self.present & !members);
        let suits = |&anchor: &usize| {
            let sunk = members & through_last(others & below(anchor));
            let hoisted = members & from_first(others & above(anchor));
            let passed = others & from_first(sunk & (self.moves_frame | self.restores)) & below(anchor);
            hoisted & self.moves_frame == 0
                && sunk & self.saves == 0
                && passed & (self.moves_frame | self.saves) == 0
                && link.is_none_or(|link| self.is_free_behind(all, members, anchor, link))
        };
        if members & self.saves != 0 { each(places).find(suits) } else { each(places).filter(suits).last() }
    }

    fn is_free_behind(&self, all: &[Node], members: Members, anchor: usize, link: Register) -> bool {
        let nodes = &all[self.nodes.clone()];
        if each(members & self.ending).any(|index| matches!(nodes[index].role, Role::Call(own, _) if own == link)) {
            return true;
        }
        let mut behind = each(self.present & !members & above(anchor)).map(|index| &nodes[index]);
        let next_use = behind.find(|node| (node.reads | node.writes).contains(link));
        !next_use.map_or(self.live_after, |node| node.reads).contains(link)
    }

    /// Makes the anchor a call with `link`, or else a leap, and the other members go. Gives their bytes in a plain link.
    pub fn gather(
        &mut self,
        all: &mut [Node],
        members: Members,
        anchor: usize,
        link: Option<Register>,
        aim: Aim,
    ) -> u64 {
        let (nodes, others) = (&mut all[self.nodes.clone()], self.present & !members);
        let mut joined = members & !through_last(others & below(anchor)) & !from_first(others & above(anchor));
        // Unwind tables must not say that the frame is down before it is.
        joined |= members & (self.moves_frame | self.restores) & below(anchor);
        each(from_first(joined) & through_last(joined) >> 1).for_each(|index| nodes[index].joins_next = true);

        let replaced = each(members).map(|index| nodes[index].plain_size()).sum();
        let mut new = Node { fate: Fate::Anchor(None), kind: None, ..nodes[anchor].clone() };
        (new.reads, new.writes) = (RegisterSet::EMPTY, RegisterSet::EMPTY);
        for index in each(members) {
            let old = &mut nodes[index];
            new.reads |= old.reads - new.writes;
            (new.writes, new.footprint, new.frame) =
                (new.writes | old.writes, new.footprint | old.footprint, new.frame | old.frame);
            if let Fate::Anchor(split @ Some(_)) = old.fate
                && members & !self.ending & self.moves_frame == 0
            {
                new.fate = Fate::Anchor(split);
            }
            (old.fate, old.size) = (Fate::Gone, 0);
        }
        new.role = Role::towards(aim, link);
        if let Some(link) = link {
            (new.writes, new.footprint) = (new.writes | link, new.footprint | Footprint::clobbering(link));
        }
        nodes[anchor] = new;
        replaced
    }
}
