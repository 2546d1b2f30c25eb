//! The main stack of a Cortex-M with interrupts nested.
//!
//! An exception interrupts only those of a less urgent priority, so one of each priority can be active. An exception
//! whose priority is not known is taken to have one of its own.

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
        let frame = self.graph.exception_frames?.hardware;
        let (mut levels, mut by_priority) = (Vec::new(), BTreeMap::<u64, Level>::new());
        let (mut bytes, mut on_main_stack) = (0, Vec::new());
        for root in self.graph.roots.iter().filter(|root| root.kind != RootKind::Task) {
            on_main_stack.push(root.function);
            if root.kind == RootKind::Entry {
                bytes = self.bytes(root.function).max(bytes);
                continue;
            }
            let handler = root.function;
            let level = Level { handler, priority: None, bytes: self.bytes(handler).saturating_add(frame), times: 1 };
            let all = root.exceptions.len().max(1) as u64;
            let fixed = root.exceptions.iter().filter(|&&number| number == NMI || number == HARD_FAULT).count() as u64;
            let alone = if root.priority.is_some() { fixed } else { all };
            levels.extend((alone > 0).then_some(Level { times: alone, ..level }));
            if let Some(priority) = root.priority.filter(|_| alone < all) {
                let level = Level { priority: root.priority, ..level };
                let deepest = by_priority.entry(priority).or_insert(level);
                *deepest = std::cmp::max_by_key(level, *deepest, |level| level.bytes);
            }
        }
        levels.extend(by_priority.into_values());
        let bytes = levels.iter().fold(bytes, |sum, level| sum.saturating_add(level.bytes.saturating_mul(level.times)));
        Some(Nested { bytes, levels, obstacles: self.obstacles(&on_main_stack) })
    }
}
