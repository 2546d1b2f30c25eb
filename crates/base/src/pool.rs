//! Finds the equal ones among the strings or constants of mergeable sections.
//!
//! Debug information holds millions of short strings, most of them repeated. So each input is read once: it is cut
//! into pieces, and these are hashed and looked up while they are in the cache. All that stays of a piece is a bit
//! that marks its start, and the number of the slot that it shares with its equals.

mod starts;
mod table;

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

pub use self::starts::{Starts, unpadded_length};
pub use self::table::Values;
use self::table::{Outcome, Table};

/// The table starts with room for one piece in this many bytes. A small one stays in the cache, and is often enough.
const BYTES_PER_DISTINCT: usize = 128;

/// Sections merge only with others of their kind.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Kind {
    pub entry_size: usize,
    /// For strings, at most 15.
    pub alignment_log2: u8,
    pub is_strings: bool,
}

impl Kind {
    pub const TEXT: Self = Self { entry_size: 1, alignment_log2: 0, is_strings: true };

    /// A piece keeps the alignment that it happens to have in the input.
    #[inline]
    pub fn alignment_log2_at(self, start: u32) -> u8 {
        self.alignment_log2.min(start.trailing_zeros() as u8)
    }
}

/// One input, cut into pieces.
pub struct Pooled {
    pub starts: Starts,
    /// For each piece, a number that it shares with its equals and with no other.
    pub slots: Vec<u32>,
    /// The pieces that stand for their equals, in order. Of those with the greatest alignment, the first does.
    pub distinct: Vec<Distinct>,
}

#[derive(Clone, Copy)]
pub struct Distinct {
    pub start: u32,
    pub length: u32,
    pub slot: u32,
}

impl Distinct {
    #[inline]
    pub fn bytes<'d>(&self, input: &'d [u8]) -> &'d [u8] {
        &input[self.range()]
    }

    #[inline]
    fn range(&self) -> Range<usize> {
        self.start as usize..self.start as usize + self.length as usize
    }
}

/// Each input is under 4 GiB and holds whole pieces. Only the numbers of the slots depend on scheduling. The caller gets
/// a cell for each slot, to note where its piece goes.
pub fn pool(inputs: &[&[u8]], kind: Kind) -> (Vec<Pooled>, Values) {
    let bytes: usize = inputs.iter().map(|input| input.len()).sum();
    let most = bytes / kind.entry_size;
    let mut table = Table::new(inputs, kind, most.min(bytes / BYTES_PER_DISTINCT + 4096));
    let mut all: Vec<Option<Pooled>> = inputs.iter().map(|_| None).collect();
    loop {
        let refused = AtomicUsize::new(0);
        let waiting = all.par_iter_mut().enumerate().filter(|(_, pooled)| pooled.is_none());
        waiting.for_each(|(index, pooled)| *pooled = enter(&table, index, &refused));
        let refused = refused.into_inner();
        if refused == 0 {
            break;
        }
        let entered: usize = all.iter().zip(inputs).filter_map(|(it, input)| it.as_ref().map(|_| input.len())).sum();
        let expected = (table.taken() as f64 * bytes as f64 / entered.max(1) as f64) as usize;
        let room = expected.max(table.room() * 2) + refused * rayon::current_num_threads().min(inputs.len());
        table = grown(table, Table::new(inputs, kind, room.min(most)), &mut all);
    }
    let settle = |(index, pooled): (usize, Option<Pooled>)| {
        let mut pooled = pooled.expect("no input was refused");
        pooled.distinct.retain(|piece| table.is_held_by(piece.slot, index, piece.start));
        pooled
    };
    (all.into_par_iter().enumerate().map(settle).collect(), table.into_values())
}

/// Enters an input unless the table might overflow; `refused` then gets its number of pieces. The result's `distinct`
/// still has the pieces that others go on to displace.
fn enter(table: &Table<'_>, index: usize, refused: &AtomicUsize) -> Option<Pooled> {
    if refused.load(Relaxed) != 0 {
        return None;
    }
    let input = table.inputs[index];
    let (starts, count) = Starts::of(input, table.kind);
    if !table.reserve(count) {
        refused.fetch_max(count, Relaxed);
        return None;
    }
    let (mut slots, mut distinct, mut unused) = (Vec::with_capacity(count), Vec::new(), count);
    table.insert_all(index, starts.pieces(input, table.kind), |piece, outcome| {
        slots.push(piece.slot);
        if outcome != Outcome::Repeat {
            unused -= usize::from(outcome == Outcome::New);
            distinct.push(piece);
        }
    });
    table.give_back(unused);
    Some(Pooled { starts, slots, distinct })
}

/// Moves what has been entered to a larger table.
fn grown<'t>(old: Table<'t>, new: Table<'t>, all: &mut [Option<Pooled>]) -> Table<'t> {
    new.reserve(old.taken());
    let new_slots = old.into_values();
    all.par_iter_mut().enumerate().filter_map(|(index, it)| Some((index, it.as_mut()?))).for_each(|(index, pooled)| {
        let earlier = std::mem::take(&mut pooled.distinct);
        new.insert_all(index, earlier.iter().map(Distinct::range), |piece, _| pooled.distinct.push(piece));
        earlier.iter().zip(&pooled.distinct).for_each(|(old, new)| new_slots.set(old.slot, new.slot.into()));
    });
    let renumber = |pooled: &mut Pooled| pooled.slots.iter_mut().for_each(|slot| *slot = new_slots.get(*slot) as u32);
    all.par_iter_mut().flatten().for_each(renumber);
    new
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::{Kind, pool};

    /// Holds the pool against a map from each string to its first place.
    fn check(inputs: &[Vec<u8>]) {
        let inputs: Vec<&[u8]> = inputs.iter().map(Vec::as_slice).collect();
        let (mut slot_of, mut string_in) = (HashMap::new(), HashMap::new());
        for (input, pooled) in inputs.iter().zip(pool(&inputs, Kind::TEXT).0) {
            let (mut start, mut firsts) = (0, Vec::new());
            for (index, string) in input.split_inclusive(|&byte| byte == 0).enumerate() {
                let slot = pooled.slots[index];
                firsts.extend((!slot_of.contains_key(string)).then_some((start, string)));
                assert_eq!(*slot_of.entry(string).or_insert(slot), slot);
                assert_eq!(*string_in.entry(slot).or_insert(string), string);
                let end = start + string.len() as u32;
                assert!((start..end).all(|offset| pooled.starts.piece_at(offset) == (index, start)));
                start = end;
            }
            assert_eq!(Vec::from_iter(pooled.distinct.iter().map(|it| (it.start, it.bytes(input)))), firsts);
        }
    }

    #[test]
    fn equal_strings_of_any_length_share_a_slot_and_the_first_stands_for_them() {
        let string = |number: usize| format!("{}{}\0", "x".repeat(number % 150), number % 1009);
        let input = |seed: usize| (0..seed * 7).flat_map(|index| string(index * seed % 5003).into_bytes()).collect();
        check(&Vec::from_iter((1..120).map(input)));
        check(&[b"\0\0a\0".to_vec(), b"\0".to_vec(), b"a\0".to_vec()]);
    }

    #[test]
    fn the_table_grows_and_keeps_what_it_had() {
        let input = |first: usize| (first..first + 900).flat_map(|name| format!("{name}\0").into_bytes()).collect();
        let inputs = Vec::from_iter((0..150).map(|number| input(number * number * 3)));
        check(&inputs);
        check(&[inputs.concat()]);
    }

    #[test]
    fn the_most_aligned_copy_stands_for_the_others_and_padding_is_no_string() {
        let inputs: [&[u8]; 2] = [b"a\0b\0cde\0", b"f\0\0\0b\0\0\0\0\0\0\0"];
        let (pooled, _) = pool(&inputs, Kind { alignment_log2: 2, ..Kind::TEXT });
        let distinct = |input: usize| Vec::from_iter(pooled[input].distinct.iter().map(|it| (it.start, it.length)));
        assert_eq!([distinct(0), distinct(1)], [vec![(0, 2), (4, 4)], vec![(0, 2), (4, 2), (8, 1)]]);
        assert_eq!(pooled[0].slots[1], pooled[1].slots[1]);
    }
}
