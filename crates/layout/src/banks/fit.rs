//! Chooses a region for each input of the sections that name several, and an order in which everything fits.
//!
//! This is bin packing, with alignment, holes, and sections that have no choice. Three ways are tried, each only if the
//! one before fails: first fit in the order of the script; first fit with the largest first; and a search of all
//! choices, which gives up after a fixed amount of work. Inputs change their order only where that is needed.

use std::cmp::Reverse;

use super::room::{NOWHERE, Shape, Space, align};

/// How many shapes the search may place. It is counted, not timed, so that the result is the same on every machine.
const MAX_WORK: u64 = 40_000_000;

/// The room that a section needs, to run in or to be stored in.
#[derive(Clone, Debug, Default)]
pub struct Claim {
    /// Indexes of spaces, the preferred one first.
    pub regions: Vec<usize>,
    /// The address that the script gives it.
    pub seat: Option<u64>,
    /// That of its start in each region.
    pub alignment: u64,
    /// That of its start behind a hole.
    pub restart: u64,
    pub groups: Vec<Group>,
}

impl Claim {
    pub fn restart_for(&self, is_first_shape: bool) -> u64 {
        if is_first_shape { self.restart.max(self.alignment) } else { self.restart }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Group {
    /// It applies in each region that has anything of the section.
    pub alignment: u64,
    pub shapes: Vec<Shape>,
    pub may_reorder: bool,
    pub needs_first_region: bool,
}

/// For each group of a claim, the indexes of the shapes that one region takes, in order.
pub type Share = Vec<Vec<usize>>;

pub struct Fitting {
    /// For each claim, the share of each of its regions.
    pub shares: Vec<Vec<Share>>,
    /// The regions in which that does not fit.
    pub overfull: Vec<usize>,
    /// The search was given up before it had tried everything.
    pub gave_up: bool,
}

#[derive(Clone, Copy)]
struct Item {
    claim: usize,
    group: usize,
    index: usize,
    size: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    AsWritten,
    Any,
}

struct Solver<'s> {
    spaces: &'s [Space],
    claims: &'s [Claim],
    /// The region of each shape of each group of each claim.
    homes: Vec<Vec<Vec<Option<usize>>>>,
    work: u64,
}

/// If nothing fits, what is left over goes to its last region.
pub fn fit(spaces: &[Space], claims: &[Claim]) -> Fitting {
    let mut solver = Solver { spaces, claims, homes: Vec::new(), work: 0 };
    let mut items = solver.start_afresh();
    let mut gave_up = false;
    if !solver.first_fit(&items, Order::AsWritten) {
        items.sort_by_key(|item| Reverse(item.size));
        solver.start_afresh();
        if !solver.first_fit(&items, Order::Any) {
            let closest = solver.homes.clone();
            solver.start_afresh();
            if !solver.search(&items) {
                (solver.homes, gave_up) = (closest, solver.work > MAX_WORK);
            }
        }
    }
    for item in items {
        let last = claims[item.claim].regions.last().copied();
        solver.set(item, solver.home(item).or(last));
    }
    let overfull = (0..spaces.len()).filter(|&region| !solver.fits(region, Order::Any)).collect();
    Fitting { shares: solver.shares(), overfull, gave_up }
}

impl Solver<'_> {
    /// Places what has no choice, and returns the rest.
    fn start_afresh(&mut self) -> Vec<Item> {
        let mut items = Vec::new();
        (self.homes, self.work) = (vec![Vec::new(); self.claims.len()], 0);
        for (claim, Claim { regions, groups, .. }) in self.claims.iter().enumerate() {
            for (group, Group { shapes, needs_first_region, .. }) in groups.iter().enumerate() {
                let home = (regions.len() == 1 || *needs_first_region).then_some(regions[0]);
                self.homes[claim].push(vec![home; shapes.len()]);
                let free = shapes.iter().enumerate().filter(|_| home.is_none());
                items.extend(free.map(|(index, shape)| Item { claim, group, index, size: shape.size() }));
            }
        }
        items
    }

    fn home(&self, item: Item) -> Option<usize> {
        self.homes[item.claim][item.group][item.index]
    }

    fn set(&mut self, item: Item, home: Option<usize>) {
        self.homes[item.claim][item.group][item.index] = home;
    }

    /// Fills a region with what it has so far, and tells `visit` each claim's share. Says whether all of it fits.
    fn fill(&mut self, region: usize, order: Order, mut visit: impl FnMut(usize, Share)) -> bool {
        let space = &self.spaces[region];
        let (mut cursor, mut last_seat, mut fits) = (space.bounds.start, space.bounds.start, true);
        for (index, claim) in self.claims.iter().enumerate().filter(|(_, claim)| claim.regions.contains(&region)) {
            let here = |homes: &Vec<Option<usize>>| (0..homes.len()).filter(|&at| homes[at] == Some(region)).collect();
            let mut share: Share = self.homes[index].iter().map(here).collect();
            self.work += 1 + self.homes[index].iter().map(|homes| homes.len() as u64).sum::<u64>();
            if share.iter().all(Vec::is_empty) {
                continue;
            }
            cursor = match claim.seat {
                // A script may go back to an earlier address, but what lies between two rising ones must fit there.
                Some(seat) => {
                    fits &= seat <= std::mem::replace(&mut last_seat, seat) || cursor <= seat;
                    seat
                }
                None => align(cursor, claim.alignment),
            };
            let mut is_first = true;
            for (group, members) in claim.groups.iter().zip(&mut share) {
                if is_first {
                    cursor = align(cursor, group.alignment);
                } else if group.alignment > 1 {
                    cursor = space.place(cursor, &Shape::bytes(0, group.alignment), claim.restart).end;
                }
                if order == Order::Any && group.may_reorder && members.len() > 1 {
                    let shapes: Vec<&Shape> = members.iter().map(|&member| &group.shapes[member]).collect();
                    let tight = space.tight_order(cursor, &shapes, claim.restart, &mut self.work);
                    *members = tight.into_iter().map(|position| members[position]).collect();
                }
                for &member in &*members {
                    let restart = claim.restart_for(std::mem::take(&mut is_first));
                    cursor = space.place(cursor, &group.shapes[member], restart).end;
                    self.work += group.shapes[member].0.len() as u64;
                }
            }
            fits &= cursor <= space.bounds.end && cursor != NOWHERE;
            visit(index, share);
        }
        fits
    }

    fn fits(&mut self, region: usize, order: Order) -> bool {
        self.fill(region, Order::AsWritten, |_, _| ()) || (order == Order::Any && self.fill(region, order, |_, _| ()))
    }

    /// Offers the items to their first regions, then what is left to the second ones, and so on.
    fn first_fit(&mut self, items: &[Item], order: Order) -> bool {
        let choices = items.iter().map(|item| self.claims[item.claim].regions.len()).max().unwrap_or(0);
        for (choice, region) in (0..choices).flat_map(|choice| (0..self.spaces.len()).map(move |at| (choice, at))) {
            let is_offered = |item: &Item| {
                self.home(*item).is_none() && self.claims[item.claim].regions.get(choice) == Some(&region)
            };
            let mut offered: Vec<Item> = items.iter().copied().filter(is_offered).collect();
            while !offered.is_empty() {
                let count = self.take_longest_run(&offered, region, order);
                let refused = offered.get(count).map_or(0, |item| item.size);
                offered.drain(..count);
                // One that is no smaller hardly ever fits, and trying each would take quadratic time.
                offered.retain(|item| item.size < refused);
            }
        }
        items.iter().all(|&item| self.home(item).is_some())
    }

    /// Gives a region as many of the first items as fit, and returns their number.
    fn take_longest_run(&mut self, items: &[Item], region: usize, order: Order) -> usize {
        let (mut taken, mut step) = (0, 1);
        let mut is_growing = true;
        while step != 0 && taken < items.len() {
            let run = &items[taken..items.len().min(taken + step)];
            run.iter().for_each(|&item| self.set(item, Some(region)));
            if self.fits(region, order) {
                taken += run.len();
            } else {
                run.iter().for_each(|&item| self.set(item, None));
                is_growing = false;
            }
            step = if is_growing { step * 2 } else { step / 2 };
        }
        taken
    }

    /// The bytes that each region has left, if nothing were padded.
    fn room(&self) -> Vec<u64> {
        let mut room: Vec<u64> = self.spaces.iter().map(Space::capacity).collect();
        for (claim, homes) in self.claims.iter().zip(&self.homes).filter(|(claim, _)| claim.seat.is_none()) {
            for (shape, home) in claim.groups.iter().flat_map(|group| &group.shapes).zip(homes.iter().flatten()) {
                home.iter().for_each(|&home| room[home] = room[home].saturating_sub(shape.size()));
            }
        }
        room
    }

    fn are_interchangeable(&self, one: Item, other: Item) -> bool {
        let group = &self.claims[one.claim].groups[one.group];
        (one.claim, one.group) == (other.claim, other.group)
            && group.may_reorder
            && group.shapes[one.index] == group.shapes[other.index]
    }

    /// Tries all choices, depth first. More contents never make a region fit, so a region that is too full ends a branch.
    /// The items are sorted by falling size.
    fn search(&mut self, items: &[Item]) -> bool {
        let mut regions: Vec<usize> = items.iter().flat_map(|item| &self.claims[item.claim].regions).copied().collect();
        regions.sort_unstable();
        regions.dedup();
        let smallest = items.last().map_or(0, |item| item.size);
        let (mut room, mut left) = (self.room(), items.iter().map(|item| u128::from(item.size)).sum::<u128>());
        // The choice that each placed item has taken, and the one to try for the next item.
        let (mut taken, mut choice) = (Vec::<usize>::new(), 0);
        while let Some(&item) = items.get(taken.len()) {
            self.work += 1;
            if self.work > MAX_WORK {
                return false;
            }
            let usable: u128 = regions.iter().map(|&at| room[at]).filter(|&it| it >= smallest).map(u128::from).sum();
            let Some(&region) = self.claims[item.claim].regions.get(choice).filter(|_| left <= usable) else {
                let Some(last) = taken.pop() else { return false };
                let item = items[taken.len()];
                room[self.claims[item.claim].regions[last]] += item.size;
                (left, choice) = (left + u128::from(item.size), last + 1);
                self.set(item, None);
                continue;
            };
            self.set(item, Some(region));
            if item.size <= room[region] && self.fits(region, Order::Any) {
                (room[region], left) = (room[region] - item.size, left - u128::from(item.size));
                taken.push(choice);
                let is_twin = items.get(taken.len()).is_some_and(|&next| self.are_interchangeable(item, next));
                choice = if is_twin { choice } else { 0 };
            } else {
                self.set(item, None);
                choice += 1;
            }
        }
        true
    }

    fn shares(&mut self) -> Vec<Vec<Share>> {
        let claims = self.claims;
        let mut shares: Vec<_> = claims.iter().map(|claim| vec![Share::new(); claim.regions.len()]).collect();
        for region in 0..self.spaces.len() {
            let needs_other = !self.fits(region, Order::AsWritten) && self.fits(region, Order::Any);
            self.fill(region, if needs_other { Order::Any } else { Order::AsWritten }, |claim, share| {
                let choice = claims[claim].regions.iter().position(|&own| own == region);
                shares[claim][choice.expect("only a claim's own regions are filled with it")] = share;
            });
        }
        shares
    }
}
