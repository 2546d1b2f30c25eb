//! The room in a region, and the order in which things take the least of it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use crate::plan::Block;

/// The end of something that cannot be placed. Sums saturate at it.
pub const NOWHERE: u64 = u64::MAX;

/// Up to this many shapes, all orders are tried.
const MAX_EXACT: usize = 10;

pub fn align(address: u64, alignment: u64) -> u64 {
    address.checked_next_multiple_of(alignment.max(1)).unwrap_or(NOWHERE)
}

/// Blocks that stay together, one behind the other.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shape(pub Vec<Block>);

impl Shape {
    pub fn bytes(size: u64, alignment: u64) -> Self {
        Self(vec![Block::Bytes { size, alignment }])
    }

    pub fn end_from(&self, start: u64) -> u64 {
        self.0.iter().fold(start, |cursor, block| match *block {
            Block::Bytes { size, alignment } => align(cursor, alignment).saturating_add(size),
            Block::UpTo(address) if address >= cursor => address,
            Block::UpTo(_) => NOWHERE,
        })
    }

    /// The least room that it can take.
    pub fn size(&self) -> u64 {
        let size = |block: &Block| if let Block::Bytes { size, .. } = block { *size } else { 0 };
        self.0.iter().map(size).fold(0, u64::saturating_add)
    }

    /// That of its first byte.
    pub fn alignment(&self) -> u64 {
        let mut largest = 1;
        for block in &self.0 {
            let Block::Bytes { size, alignment } = *block else { break };
            largest = if alignment.is_power_of_two() { largest.max(alignment) } else { largest };
            if size != 0 {
                break;
            }
        }
        largest
    }
}

#[derive(Clone, Debug)]
pub struct Space {
    pub bounds: Range<u64>,
    /// In order, and apart from each other.
    pub holes: Vec<Range<u64>>,
}

impl Space {
    pub fn new(bounds: Range<u64>, holes: impl Iterator<Item = Range<u64>>) -> Self {
        let mut holes: Vec<_> = holes.collect();
        holes.sort_by_key(|hole| hole.start);
        holes.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            kept.end = if touches { kept.end.max(next.end) } else { kept.end };
            touches
        });
        Self { bounds, holes }
    }

    pub fn hole_in(&self, range: &Range<u64>) -> Option<&Range<u64>> {
        let next = self.holes.get(self.holes.partition_point(|hole| hole.end <= range.start));
        next.filter(|hole| hole.start < range.end && !range.is_empty())
    }

    /// The bytes outside the holes.
    pub fn capacity(&self) -> u64 {
        let within =
            |range: &Range<u64>| range.end.min(self.bounds.end).saturating_sub(range.start.max(self.bounds.start));
        within(&self.bounds) - self.holes.iter().map(within).sum::<u64>()
    }

    /// Where a shape goes, with the padding before it: at the cursor, or else at the end of a hole, behind which it is
    /// aligned to `restart`. One that reaches to a fixed address in a hole cannot avoid it.
    pub fn place(&self, cursor: u64, shape: &Shape, restart: u64) -> Range<u64> {
        let mut taken = cursor..shape.end_from(cursor);
        while let Some(hole) = self.hole_in(&taken) {
            let behind = hole.end..shape.end_from(align(hole.end, restart));
            if behind.end == NOWHERE || (behind.is_empty() && shape.0.iter().any(|it| matches!(it, Block::UpTo(_)))) {
                break;
            }
            taken = behind;
        }
        taken
    }

    /// The indexes of the shapes, in an order that ends early. `work` counts the shapes that are tried.
    pub fn tight_order(&self, cursor: u64, shapes: &[&Shape], restart: u64, work: &mut u64) -> Vec<usize> {
        if shapes.len() <= MAX_EXACT {
            *work += (shapes.len() << shapes.len()) as u64 / 2;
            self.best_order(cursor, shapes, restart)
        } else {
            self.good_order(cursor, shapes, restart, work)
        }
    }

    /// What starts earlier never ends later, so only the earliest end of each subset matters.
    fn best_order(&self, cursor: u64, shapes: &[&Shape], restart: u64) -> Vec<usize> {
        let mut ends_and_lasts = vec![(cursor, 0)];
        for subset in 1..1usize << shapes.len() {
            let members = (0..shapes.len()).rev().filter(|member| subset >> member & 1 != 0);
            let with_last =
                |last: usize| (self.place(ends_and_lasts[subset ^ 1 << last].0, shapes[last], restart).end, last);
            ends_and_lasts.push(members.map(with_last).min_by_key(|&(end, _)| end).expect("the subset has a member"));
        }
        let (mut order, mut subset) = (Vec::new(), ends_and_lasts.len() - 1);
        while subset != 0 {
            order.push(ends_and_lasts[subset].1);
            subset ^= 1 << ends_and_lasts[subset].1;
        }
        order.reverse();
        order
    }

    /// Takes the most aligned shape that needs no padding, and fills the room before a hole with whatever fits.
    fn good_order(&self, mut cursor: u64, shapes: &[&Shape], restart: u64, work: &mut u64) -> Vec<usize> {
        let mut by_alignment: BTreeMap<u64, Vec<usize>> = BTreeMap::new();
        (0..shapes.len()).for_each(|index| by_alignment.entry(shapes[index].alignment()).or_default().push(index));
        by_alignment.values_mut().for_each(|class| class.sort_by_cached_key(|&at| (shapes[at].size(), Reverse(at))));
        let mut order = Vec::new();
        loop {
            by_alignment.retain(|_, class| !class.is_empty());
            let mut classes: Vec<_> = by_alignment.iter_mut().collect();
            classes.sort_by_key(|&(&alignment, _)| (align(cursor, alignment), Reverse(alignment)));
            *work += 4 * classes.len() as u64;
            let stays = |&index: &usize| self.place(cursor, shapes[index], restart).start == cursor;
            // Each class is sorted by size, so those that fit before the next hole come first.
            let largest_that_stays = |class: &[usize]| match class.last().is_some_and(stays) {
                true => Some(class.len() - 1),
                false => class.partition_point(stays).checked_sub(1),
            };
            let staying = classes.iter().enumerate().find_map(|(at, class)| Some((at, largest_that_stays(class.1)?)));
            let Some((class, position)) = staying.or_else(|| Some((0, classes.first()?.1.len() - 1))) else {
                return order;
            };
            let index = classes[class].1.remove(position);
            cursor = self.place(cursor, shapes[index], restart).end;
            order.push(index);
        }
    }
}
