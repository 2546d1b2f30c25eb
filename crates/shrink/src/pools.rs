//! Gives the literals of many sections common pools.
//!
//! A two-byte load reaches a kilobyte forwards, and a four-byte one four in either direction. Each literal waits as long
//! as its first load allows, since every later load of it is then served for nothing.

use hashbrown::HashMap;

use crate::literals::{Literal, NARROW_REACH, WIDE_REACH, Word};

/// What is due within so many bytes joins a pool that is made anyway, as each pool may need padding.
const SOON: u64 = 384;

#[derive(Clone, Copy)]
pub struct Load {
    pub word: Word,
    pub is_wide: bool,
    /// In its section or copy.
    pub offset: u64,
    /// Among all the words of all pools.
    pub slot: usize,
}

#[derive(Clone, Copy)]
pub struct Slot {
    pub word: Word,
    pub position: u64,
    pub users: u32,
}

#[derive(Default)]
pub struct Pools {
    pub slots: Vec<Slot>,
    /// The slots without a place, each behind the last position that would do, in the order of those.
    waiting: Vec<(u64, usize)>,
    latest: HashMap<Literal, usize>,
}

const UNPLACED: u64 = u64::MAX;

impl Load {
    pub fn reach(&self) -> u64 {
        if self.is_wide { WIDE_REACH } else { NARROW_REACH }
    }
}

impl Pools {
    /// Finds a slot for a load in code that starts at `start`.
    pub fn serve(&mut self, load: &mut Load, start: u64) {
        let (position, latest) = (start + load.offset, self.latest.get(&load.word.literal).copied());
        let deadline = position + load.reach();
        let place = latest.map(|slot| self.slots[slot].position);
        load.slot = match latest {
            Some(slot) if place == Some(UNPLACED) => {
                if let Some(late) = self.waiting.iter().rposition(|&(due, other)| other == slot && due > deadline) {
                    self.waiting.remove(late);
                    self.wait(deadline, slot);
                }
                slot
            }
            Some(slot) if load.is_wide && place.is_some_and(|place| place + WIDE_REACH >= position) => slot,
            _ => {
                self.slots.push(Slot { word: load.word, position: UNPLACED, users: 0 });
                self.latest.insert(load.word.literal, self.slots.len() - 1);
                self.wait(deadline, self.slots.len() - 1);
                self.slots.len() - 1
            }
        };
        self.slots[load.slot].users += 1;
    }

    fn wait(&mut self, deadline: u64, slot: usize) {
        self.waiting.insert(self.waiting.partition_point(|&(due, _)| due <= deadline), (deadline, slot));
    }

    /// Whether all would be in reach of a pool at `next`, with the first `count` gone and the `coming` loads added.
    fn can_wait(&self, count: usize, next: u64, coming: &[(u64, Literal)]) -> bool {
        let is_waiting = |literal| {
            let slot = self.latest.get(&literal).filter(|&&slot| self.slots[slot].position == UNPLACED);
            slot.is_some_and(|&slot| {
                self.waiting[count..].iter().any(|&(due, other)| other == slot && due <= next + NARROW_REACH)
            })
        };
        let mut new: Vec<(u64, Literal)> = Vec::new();
        for &(due, literal) in coming.iter().filter(|coming| !is_waiting(coming.1)) {
            new.extend((!new.iter().any(|other| other.1 == literal && other.0 <= due)).then_some((due, literal)));
        }
        let shift = if count == 0 { 0 } else { 4 * count as u64 + 2 };
        let mut deadlines: Vec<u64> =
            self.waiting[count..].iter().map(|it| it.0).chain(new.iter().map(|it| it.0 + shift)).collect();
        deadlines.sort_unstable();
        deadlines.into_iter().zip((next + shift + 2..).step_by(4)).all(|(due, position)| position <= due)
    }

    /// Places at `here` what cannot wait until `next`, the next place for a pool if there is one, and gives those slots.
    /// `coming` has the loads in between, each with the last position that it would reach.
    pub fn flush(&mut self, here: u64, next: Option<u64>, coming: &[(u64, Literal)]) -> Vec<usize> {
        let count = match next {
            _ if self.waiting.is_empty() => 0,
            Some(next) => {
                let due_soon = self.waiting.partition_point(|&(due, _)| due < next + SOON);
                [0, due_soon]
                    .into_iter()
                    .find(|&count| self.can_wait(count, next, coming))
                    .unwrap_or(self.waiting.len())
            }
            None => self.waiting.len(),
        };
        let placed: Vec<usize> = self.waiting.drain(..count).map(|(_, slot)| slot).collect();
        placed.iter().zip((here + 2..).step_by(4)).for_each(|(&slot, position)| self.slots[slot].position = position);
        placed
    }

    /// For each slot, whether it had better go: it has one user, which a longer load would take to an earlier slot.
    pub fn spare_slots(&self) -> Vec<bool> {
        /// For the estimates, and for the distance from the load to its own slot.
        const MARGIN: u64 = 64;
        let mut kept = HashMap::<Literal, u64>::new();
        let is_spare = |slot: &Slot| {
            let earlier = kept.get(&slot.word.literal);
            let is_spare =
                slot.users == 1 && earlier.is_some_and(|&place| place + WIDE_REACH >= slot.position + MARGIN);
            if !is_spare {
                kept.insert(slot.word.literal, slot.position);
            }
            is_spare
        };
        self.slots.iter().map(is_spare).collect()
    }
}
