//! The main stack of a Cortex-M with interrupts nested.
//!
//! An exception interrupts only those of a less urgent priority, so one of each priority can be active. An exception
//! whose priority is not known is taken to have one of its own, and counts with the deepest handler that it can have.

use std::collections::BTreeMap;

use super::{Obstacle, Solution};
use crate::graph::{FunctionId, RootKind};

const NMI: u32 = 2;
const HARD_FAULT: u32 = 3;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Nested {
    /// The entry point's bound and all levels. If there are obstacles, the bound of the rest.
    pub bytes: u64,
    pub levels: Vec<Level>,
    pub obstacles: Vec<Obstacle>,
}

/// The deepest handler of one priority, or a handler whose priority is fixed or not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level {
    pub handler: FunctionId,
    pub priority: Option<u64>,
    /// Its bound and an exception frame.
    pub bytes: u64,
    /// For how many exceptions it can be active at once.
    pub times: u64,
}

impl Solution<'_> {
    /// `None` on other CPUs.
    pub fn nested(&self) -> Option<Nested> {
        let (roots, frame) = (&self.graph.roots, self.graph.exception_frames?.hardware);
        let of_kind = |kind| roots.iter().filter(move |root| root.kind == kind);
        let (mut by_exception, mut by_priority) = (BTreeMap::<u32, Level>::new(), BTreeMap::<u64, Level>::new());
        let deepen = |deepest: &mut Level, level| *deepest = std::cmp::max_by_key(level, *deepest, |it| it.bytes);
        let mut levels = Vec::new();
        for root in of_kind(RootKind::Handler) {
            let handler = root.function;
            let level = Level { handler, priority: None, bytes: self.bytes(handler).saturating_add(frame), times: 1 };
            let is_fixed = |number: &u32| [NMI, HARD_FAULT].contains(number);
            let priority =
                root.priority.filter(|_| root.exceptions.is_empty() || !root.exceptions.iter().all(is_fixed));
            // A hint says more of an installed handler than the places that it may have been stored to.
            let is_alone = |number: &&u32| priority.is_none() || is_fixed(number) && !root.is_installed;
            for &number in root.exceptions.iter().filter(is_alone) {
                deepen(by_exception.entry(number).or_insert(level), level);
            }
            match priority {
                Some(number) => deepen(
                    by_priority.entry(number).or_insert(Level { priority, ..level }),
                    Level { priority, ..level },
                ),
                None if root.exceptions.is_empty() => levels.push(level),
                None => {}
            }
        }
        let mut alone = Vec::<Level>::new();
        for level in by_exception.into_values() {
            match alone.iter_mut().find(|other| other.handler == level.handler) {
                Some(other) => other.times += 1,
                None => alone.push(level),
            }
        }
        let levels = Vec::from_iter(alone.into_iter().chain(levels).chain(by_priority.into_values()));
        let base = of_kind(RootKind::Entry).map(|root| self.bytes(root.function)).max().unwrap_or(0);
        let bytes = levels.iter().fold(base, |sum, level| sum.saturating_add(level.bytes.saturating_mul(level.times)));

        let on_main_stack = roots.iter().filter(|root| root.kind != RootKind::Task).map(|root| root.function);
        let mut obstacles = self.obstacles(&Vec::from_iter(on_main_stack));
        let unknown = self.graph.unknown_handlers;
        obstacles.extend(unknown.map(|it| Obstacle::without_cycle(it.function, it.cause)));
        Some(Nested { bytes, levels, obstacles })
    }
}
