//! The changes to one section, collected in any order and applied at once.

use std::borrow::Cow;
use std::ops::Range;

use gimli::RunTimeEndian;
use tsugi_base::offset_map::{OffsetMap, Splice};

use crate::error::{Problem, Result};
use crate::field::{Field, fits, write_fixed};
use crate::object::{NewReference, Operation, Place, Rewritten, Section, Width};

/// The references in new bytes. `at` counts from the start of those bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Carried {
    Nothing,
    /// The pair that was in the old bytes.
    Pair {
        at: u8,
        width: Width,
    },
    /// A copy of a reference from elsewhere in the section.
    Copy {
        at: u8,
        origin: usize,
        adjustment: i64,
    },
}

struct Replacement {
    old: Range<u64>,
    /// In the pool.
    new: Range<usize>,
    carried: Carried,
}

/// A constant that measures a part of its own section, such as the length of a unit.
struct Span {
    field: Range<u64>,
    measured: Range<u64>,
}

#[derive(Default)]
pub struct Edits {
    replacements: Vec<Replacement>,
    pool: Vec<u8>,
    spans: Vec<Span>,
    /// One for each reference, or empty while all are zero.
    adjustments: Vec<i64>,
    growth: i64,
}

impl Edits {
    pub fn replace(&mut self, old: Range<u64>, new: &[u8], carried: Carried) {
        self.growth += new.len() as i64 - (old.end - old.start) as i64;
        self.replacements.push(Replacement { old, new: self.pool.len()..self.pool.len() + new.len(), carried });
        self.pool.extend_from_slice(new);
    }

    /// By how much the replacements so far make the section longer.
    pub fn growth(&self) -> i64 {
        self.growth
    }

    /// Keeps a field of fixed size equal to the length of a range. References need no help with that.
    pub fn measure(&mut self, field: &Field<'_>, measured: Range<u64>) {
        if field.is_constant() {
            self.spans.push(Span { field: field.range(), measured });
        }
    }

    pub fn adjust(&mut self, reference: usize, adjustment: i64, reference_count: usize) {
        if adjustment != 0 || !self.adjustments.is_empty() {
            self.adjustments.resize(reference_count, 0);
            self.adjustments[reference] = adjustment;
        }
    }

    pub fn adjustment(&self, reference: usize) -> i64 {
        self.adjustments.get(reference).copied().unwrap_or(0)
    }

    /// `None` if nothing changes.
    pub fn apply<'o>(
        mut self,
        index: usize,
        section: &Section<'o>,
        endian: RunTimeEndian,
    ) -> Result<Option<Rewritten<'o>>> {
        if self.replacements.is_empty() && self.adjustments.is_empty() {
            return Ok(None);
        }
        let fail = |problem: Problem, offset: u64| problem.at(Place { section: index, offset });
        if section.moves.is_some_and(|moves| !moves.is_identity()) {
            return Err(fail(Problem::Unsupported("a table among the rewritten code"), 0));
        }
        self.replacements.sort_by_key(|replacement| (replacement.old.start, replacement.old.end));
        // Lists may share their tails, which are then edited twice.
        self.replacements.dedup_by(|a, b| {
            a.old == b.old && a.carried == b.carried && self.pool[a.new.clone()] == self.pool[b.new.clone()]
        });
        if let Some([_, second]) = self.replacements.array_windows().find(|[a, b]| a.old.end > b.old.start) {
            return Err(fail(Problem::Shared, second.old.start));
        }
        let splices =
            self.replacements.iter().map(|it| Splice { old: it.old.clone(), new_length: it.new.len() as u64 });
        let moves = OffsetMap::new(splices.filter(|it| it.old.end - it.old.start != it.new_length));
        let references = self.move_references(section).map_err(|offset| fail(Problem::UnexpectedReference, offset))?;
        let mut bytes = self.splice(section.bytes);
        for Span { field, measured } in if moves.is_identity() { &[] } else { &self.spans[..] } {
            let length = moves.start(measured.end).wrapping_sub(moves.start(measured.start));
            let (new, size) = (moves.range(field.clone()), field.end - field.start);
            if new.end - new.start != size {
                return Err(fail(Problem::Shared, field.start));
            }
            if !fits(length, size) {
                return Err(fail(Problem::TooNarrow, field.start));
            }
            write_fixed(&mut bytes.to_mut()[new.start as usize..new.end as usize], length, endian);
        }
        Ok(Some(Rewritten { section: index, bytes, moves, references }))
    }

    fn splice<'o>(&self, old: &'o [u8]) -> Cow<'o, [u8]> {
        if self.replacements.is_empty() {
            return Cow::Borrowed(old);
        }
        let (mut new, mut copied) = (Vec::with_capacity(old.len() + self.growth.max(0) as usize), 0);
        for replacement in &self.replacements {
            new.extend_from_slice(&old[copied..replacement.old.start as usize]);
            new.extend_from_slice(&self.pool[replacement.new.clone()]);
            copied = replacement.old.end as usize;
        }
        new.extend_from_slice(&old[copied..]);
        Cow::Owned(new)
    }

    /// Fails with the offset of a reference whose bytes were taken for a constant.
    fn move_references(&self, section: &Section<'_>) -> std::result::Result<Vec<NewReference>, u64> {
        let moved = |origin: usize, shift: u64| {
            let old = &section.references[origin];
            let (offset, adjustment) = (old.offset.wrapping_add(shift), self.adjustment(origin));
            NewReference { origin, offset, width: old.width, operation: old.operation, adjustment }
        };
        let mut new = Vec::with_capacity(section.references.len());
        let (mut old, mut shift) = (section.references.iter().enumerate().peekable(), 0u64);
        for replacement in &self.replacements {
            while let Some((origin, _)) = old.next_if(|(_, it)| it.offset < replacement.old.start) {
                new.push(moved(origin, shift));
            }
            let start = replacement.old.start.wrapping_add(shift);
            while let Some((origin, reference)) = old.next_if(|(_, it)| it.offset < replacement.old.end) {
                let Carried::Pair { at, width } = replacement.carried else { return Err(reference.offset) };
                // No relocation adds to a ULEB128.
                let operation =
                    if reference.operation == Operation::Add { Operation::Set } else { reference.operation };
                new.push(NewReference { offset: start + u64::from(at), width, operation, ..moved(origin, 0) });
            }
            if let Carried::Copy { at, origin, adjustment } = replacement.carried {
                new.push(NewReference { offset: start + u64::from(at), adjustment, ..moved(origin, 0) });
            }
            shift = (start + replacement.new.len() as u64).wrapping_sub(replacement.old.end);
        }
        new.extend(old.map(|(origin, _)| moved(origin, shift)));
        Ok(new)
    }
}
