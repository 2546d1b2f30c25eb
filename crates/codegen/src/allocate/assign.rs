//! Gives each bundle the free register that is worth most to it. One that finds none may take that of lighter bundles.

use std::collections::{BTreeMap, VecDeque};

use smallvec::SmallVec;
use tsugi_base::{Result, bail};

use super::bundles::{Bundle, Bundles, Preference, Wish};
use super::ranges::interfere;
use crate::register::{CALLER_SAVED, POPULAR, Reg, RegSet};

/// How often each bundle chooses again, once it knows what its neighbours have.
const SECOND_THOUGHTS: usize = 2;
/// A neighbour that is longer is not asked which registers it could share.
const MAX_LENGTH_TO_CONSULT: u32 = 200;

#[derive(Clone, Copy, Default)]
struct Occupancy {
    /// By a bundle or a clobber.
    taken: RegSet,
    /// By an operand that is fixed to the register, which a bundle with the same value may share.
    held: RegSet,
}

struct Assigner<'a> {
    bundles: &'a mut [Bundle],
    /// For each bundle, the registers that are destroyed while it is live.
    clobbered: Vec<RegSet>,
    /// For each position.
    occupancy: Vec<Occupancy>,
    /// For each register, the end of each segment in it and its bundle, by its start. Only eviction needs it.
    tenants: Option<[BTreeMap<u32, (u32, Reg)>; 32]>,
    tenant_counts: [u32; 32],
    /// Those that have tenants.
    in_use: RegSet,
    usable: RegSet,
    needs_saving: RegSet,
    saving_cost: f32,
}

/// Returns the leaders of the bundles that must be spilled. Each register of `needs_saving` has a price for its first use.
pub fn registers(bundles: &mut Bundles, usable: RegSet, needs_saving: RegSet) -> Result<Vec<Reg>> {
    let clobbered = |bundle: &Bundle| {
        let positions =
            bundle.segments.iter().map(|segment| &bundles.clobbers[segment.start as usize..segment.end as usize]);
        positions.flatten().fold(0, |all, clobbered| all | clobbered)
    };
    let mut assigner = Assigner {
        clobbered: bundles.all.iter().map(clobbered).collect(),
        bundles: &mut bundles.all,
        occupancy: bundles.clobbers.iter().map(|&taken| Occupancy { taken, held: 0 }).collect(),
        tenants: None,
        tenant_counts: [0; 32],
        in_use: 0,
        usable,
        needs_saving,
        saving_cost: bundles.saving_cost,
    };
    for register in Reg::each(usable) {
        for segment in &assigner.bundles[register.index()].segments {
            assigner.occupancy[segment.start as usize..segment.end as usize]
                .iter_mut()
                .for_each(|at| at.held |= register.bit());
        }
    }
    let order = assigner.order();
    assigner.grant_fixed_wishes(&order);
    let is_waiting = |leader: &&Reg| assigner.bundles[leader.index()].register.is_none();
    let (mut waiting, mut unplaced) = (order.iter().filter(is_waiting).copied().collect::<VecDeque<_>>(), Vec::new());
    while let Some(leader) = waiting.pop_front() {
        let choice = match assigner.free_for(leader) {
            0 => assigner.evict_for(leader, &mut waiting),
            free => Some(assigner.best(leader, free))
                .filter(|&register| !assigner.is_dearer_than_spilling(leader, register)),
        };
        match choice {
            Some(register) => assigner.give(leader, register),
            None if assigner.bundles[leader.index()].spill_cost.is_finite() => unplaced.push(leader),
            None => bail!("inline assembly needs more registers than are free"),
        }
    }
    if unplaced.is_empty() {
        assigner.tenants = None;
        let mut unsettled = order;
        for _ in 0..SECOND_THOUGHTS {
            unsettled.retain(|&leader| assigner.reconsider(leader));
        }
    }
    Ok(unplaced)
}

impl Assigner<'_> {
    /// Bundles that outlive calls have the fewest registers to choose from, and go first.
    fn order(&self) -> Vec<Reg> {
        let leaders = (Reg::FIRST_VIRTUAL..self.bundles.len() as u32).map(Reg);
        let ranked = leaders.filter(|leader| !self.bundles[leader.index()].segments.is_empty()).map(|leader| {
            let bundle = &self.bundles[leader.index()];
            let worth = |is_counted: fn(Wish) -> bool| {
                let counted = bundle.preferences.iter().filter(|preference| is_counted(preference.wish));
                bundle.popular_worth + counted.map(|preference| preference.worth).sum::<f32>()
            };
            match self.clobbered[leader.index()] & CALLER_SAVED == CALLER_SAVED {
                true => (true, worth(|wish| wish != Wish::Same) + bundle.spill_cost.min(100.0) / 100.0, leader),
                false => (false, worth(|_| true) / (bundle.length + 8) as f32, leader),
            }
        });
        let mut ranked: Vec<_> = ranked.collect();
        ranked.sort_by(|left, right| right.0.cmp(&left.0).then(right.1.total_cmp(&left.1)));
        ranked.into_iter().map(|entry| entry.2).collect()
    }

    /// Arguments and results get the registers that they are passed in, before anything that could do without.
    fn grant_fixed_wishes(&mut self, leaders: &[Reg]) {
        let mut wishes = Vec::new();
        for &leader in leaders.iter().filter(|leader| self.bundles[leader.index()].partners != 0) {
            let (bundle, mut worths) = (&self.bundles[leader.index()], SmallVec::<[(f32, Reg, Reg); 2]>::new());
            let is_possible =
                |other: Reg| !other.is_virtual() && other.bit() & self.usable & !self.clobbered[leader.index()] != 0;
            for preference in bundle
                .preferences
                .iter()
                .filter(|preference| preference.wish == Wish::Same && is_possible(preference.other))
            {
                match worths.iter_mut().find(|known| known.2 == preference.other) {
                    Some(known) => known.0 += preference.worth,
                    None => worths.push((preference.worth, leader, preference.other)),
                }
            }
            wishes.extend(worths);
        }
        wishes.sort_by(|left, right| right.0.total_cmp(&left.0));
        for (_, leader, register) in wishes {
            if self.bundles[leader.index()].register.is_none() && self.free_for(leader) & register.bit() != 0 {
                self.give(leader, register);
            }
        }
    }

    /// Returns whether it could still gain.
    fn reconsider(&mut self, leader: Reg) -> bool {
        let bundle = &self.bundles[leader.index()];
        let own = bundle.register.expect("it has a register");
        let is_popular = own.bit() & POPULAR != 0;
        let is_met = |preference: &Preference| {
            let is_same = self.bundles[preference.other.index()].register == Some(own);
            (is_same || preference.wish == Wish::BothPopular) && (is_popular || preference.wish == Wish::Same)
        };
        let has_own_saving = self.needs_saving & own.bit() != 0 && self.tenant_counts[own.index()] == 1;
        if bundle.preferences.iter().all(is_met) && (is_popular || bundle.popular_worth == 0.0) && !has_own_saving {
            return false;
        }
        self.take_back(leader);
        self.give(leader, self.best(leader, self.free_for(leader) | own.bit()));
        true
    }

    fn occupied(&self, bundle: &Bundle) -> Occupancy {
        let positions =
            bundle.segments.iter().flat_map(|segment| &self.occupancy[segment.start as usize..segment.end as usize]);
        positions
            .fold(Occupancy::default(), |all, at| Occupancy { taken: all.taken | at.taken, held: all.held | at.held })
    }

    fn free_for(&self, leader: Reg) -> RegSet {
        let bundle = &self.bundles[leader.index()];
        let Occupancy { taken, held } = self.occupied(bundle);
        let free = self.usable & !taken;
        let shared = Reg::each(free & held & bundle.partners)
            .filter(|fixed| !interfere(&bundle.segments, &self.bundles[fixed.index()].segments));
        shared.fold(free & !held, |free, register| free | register.bit())
    }

    fn is_unsaved(&self, register: Reg) -> bool {
        self.needs_saving & !self.in_use & register.bit() != 0
    }

    /// A value that is only stored and loaded once is no reason to save and restore a register.
    fn is_dearer_than_spilling(&self, leader: Reg, register: Reg) -> bool {
        self.is_unsaved(register) && self.bundles[leader.index()].spill_cost < self.saving_cost
    }

    fn best(&self, leader: Reg, free: RegSet) -> Reg {
        let bundle = &self.bundles[leader.index()];
        // What it is worth to be in any of a set.
        let mut gains = SmallVec::<[(RegSet, f32); 8]>::new();
        // Other things being equal, popular registers are left for those that need them.
        let mut popular_worth = bundle.popular_worth - 0.01;
        for &Preference { wish, other: other_leader, worth } in &bundle.preferences {
            let other = &self.bundles[other_leader.index()];
            let suitable = if wish == Wish::Same { free } else { free & POPULAR };
            match (wish, other.register) {
                (Wish::BothPopular, Some(register)) if register.bit() & POPULAR == 0 => popular_worth += worth / 4.0,
                (Wish::BothPopular, _) => popular_worth += worth,
                (_, Some(register)) => gains.push((register.bit() & suitable, worth)),
                (_, None) if other.length > MAX_LENGTH_TO_CONSULT || interfere(&bundle.segments, &other.segments) => {}
                (_, None) => {
                    let shared = suitable & self.free_for(other_leader);
                    gains.push((shared, worth / 2.0));
                    let wanted = other.preferences.iter().take(8).filter(|further| further.wish == Wish::Same);
                    let wanted = wanted.filter_map(|further| self.bundles[further.other.index()].register);
                    gains.extend(wanted.map(|register| (shared & register.bit(), worth / 4.0)));
                }
            }
        }
        // A jump through `t0` counts as a return, so it comes last.
        gains.extend([
            (POPULAR, popular_worth),
            (self.needs_saving & !self.in_use, -self.saving_cost),
            (Reg::T0.bit(), -0.005),
        ]);
        let (mut best, mut untried) = (None, free);
        while untried != 0 {
            // Registers that are in the same sets are worth the same, so the first of them stands for all.
            let (register, mut alike, mut worth) = (Reg(untried.trailing_zeros()), untried, 0.0);
            for &(set, gain) in &gains {
                let is_member = set >> register.0 & 1 == 1;
                alike &= if is_member { set } else { !set };
                worth += if is_member { gain } else { 0.0 };
            }
            untried &= !alike;
            best = best.filter(|&(most, _)| most >= worth).or(Some((worth, register)));
        }
        best.expect("some register is free").1
    }

    fn mark(&mut self, leader: Reg, register: Reg, is_taken: bool) {
        for segment in &self.bundles[leader.index()].segments {
            self.occupancy[segment.start as usize..segment.end as usize]
                .iter_mut()
                .for_each(|at| at.taken ^= register.bit());
            match self.tenants.as_mut().map(|tenants| &mut tenants[register.index()]) {
                Some(tenants) if is_taken => _ = tenants.insert(segment.start, (segment.end, leader)),
                Some(tenants) => _ = tenants.remove(&segment.start),
                None => {}
            }
        }
    }

    fn give(&mut self, leader: Reg, register: Reg) {
        self.bundles[leader.index()].register = Some(register);
        self.tenant_counts[register.index()] += 1;
        self.in_use |= register.bit();
        self.mark(leader, register, true);
    }

    fn take_back(&mut self, leader: Reg) -> Reg {
        let register = self.bundles[leader.index()].register.take().expect("it has a register");
        self.tenant_counts[register.index()] -= 1;
        if self.tenant_counts[register.index()] == 0 {
            self.in_use &= !register.bit();
        }
        self.mark(leader, register, false);
        register
    }

    /// What it saves by having a register, for each position that it keeps others out of one.
    fn weight(&self, leader: Reg) -> f32 {
        let bundle = &self.bundles[leader.index()];
        (bundle.spill_cost + bundle.copy_cost / 2.0) / (bundle.length + 50) as f32
    }

    /// Clears the register whose tenants are cheapest to spill. They must all be lighter, so that evictions come to an end.
    fn evict_for(&mut self, leader: Reg, waiting: &mut VecDeque<Reg>) -> Option<Reg> {
        let bundles = &*self.bundles;
        self.tenants.get_or_insert_with(|| {
            let mut tenants: [BTreeMap<_, _>; 32] = Default::default();
            for (bundle, number) in bundles.iter().zip(0..).skip(Reg::FIRST_VIRTUAL as usize) {
                if let Some(register) = bundle.register {
                    let entries = bundle.segments.iter().map(|segment| (segment.start, (segment.end, Reg(number))));
                    tenants[register.index()].extend(entries);
                }
            }
            tenants
        });
        let candidates =
            Reg::each(self.usable).filter_map(|register| Some((register, self.lighter_tenants(leader, register)?)));
        let cost = |tenants: &[Reg]| tenants.iter().map(|&tenant| self.weight(tenant)).sum::<f32>();
        let (register, tenants) = candidates.min_by(|left, right| cost(&left.1).total_cmp(&cost(&right.1)))?;
        for tenant in tenants {
            self.take_back(tenant);
            waiting.push_front(tenant);
        }
        Some(register)
    }

    /// The bundles that keep `leader` out of a register, if nothing else does and all are lighter.
    fn lighter_tenants(&self, leader: Reg, register: Reg) -> Option<Vec<Reg>> {
        let (bundle, weight) = (&self.bundles[leader.index()], self.weight(leader));
        if interfere(&bundle.segments, &self.bundles[register.index()].segments)
            || self.clobbered[leader.index()] & register.bit() != 0
        {
            return None;
        }
        let (tenants, mut found) = (&self.tenants.as_ref()?[register.index()], Vec::new());
        for segment in &bundle.segments {
            for (_, &(_, tenant)) in tenants.range(..segment.end).rev().take_while(|(_, entry)| entry.0 > segment.start)
            {
                if found.last() != Some(&tenant) {
                    (self.weight(tenant) < weight).then_some(())?;
                    found.push(tenant);
                }
            }
        }
        found.sort_unstable();
        found.dedup();
        Some(found)
    }
}
