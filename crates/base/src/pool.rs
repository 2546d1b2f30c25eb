//! Finds the equal ones among the strings or constants of mergeable sections.
//!
//! Debug information holds millions of short strings, most of them repeated. So each input is read once: it is cut
//! into pieces, and these are hashed and looked up while they are in the cache. All that stays of a piece is a bit
//! that marks its start, and the number of the slot that it shares with its equals.

mod starts;
mod table;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

pub use self::starts::{Starts, unpadded_length};
pub use self::table::Values;
use self::table::{Piece, Table};

/// Pieces are looked up in batches, so that their cache misses overlap.
const BATCH: usize = 64;

/// A thread takes this many slots before it tells the others.
const UNTOLD_SLOTS: usize = 256;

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
        &input[self.start as usize..][..self.length as usize]
    }
}

/// Each input is under 4 GiB and holds whole pieces. Only the numbers of the slots depend on scheduling. The caller gets
/// a cell for each slot, to note where its piece goes.
pub fn pool(inputs: &[&[u8]], kind: Kind) -> (Vec<Pooled>, Values) {
    let most = inputs.iter().map(|input| input.len() / kind.entry_size).sum::<usize>();
    let estimate: usize = inputs.par_iter().with_min_len(64).map(|input| starts::estimate_count(input, kind)).sum();
    let mut room = estimate + estimate / 8 + BATCH;
    loop {
        if let Some(pooled) = pool_within(inputs, kind, room.min(most), most) {
            return pooled;
        }
        room *= 4;
    }
}

/// `None` if more than `room` pieces differ. There are at most `most`.
fn pool_within(inputs: &[&[u8]], kind: Kind, room: usize, most: usize) -> Option<(Vec<Pooled>, Values)> {
    // The batches that are under way when the room runs out still need slots.
    let capacity = most.min(room + (UNTOLD_SLOTS + BATCH) * rayon::current_num_threads());
    let (table, taken) = (Table::new(inputs, kind, capacity), AtomicUsize::new(0));
    let still_has_room = |more: usize| taken.fetch_add(more, Relaxed) + more <= room;
    let of_input = |index| enter(&table, index, inputs[index], kind, &still_has_room);
    let mut all: Vec<Pooled> = (0..inputs.len()).into_par_iter().map(of_input).collect::<Option<_>>()?;
    all.par_iter_mut().enumerate().for_each(|(index, pooled)| {
        pooled.distinct.retain(|piece| table.is_held_by(piece.slot, index, piece.start));
    });
    Some((all, table.into_values()))
}

/// The result's `distinct` still has the pieces that other threads go on to displace.
fn enter(
    table: &Table<'_>,
    index: usize,
    input: &[u8],
    kind: Kind,
    still_has_room: &impl Fn(usize) -> bool,
) -> Option<Pooled> {
    still_has_room(0).then_some(())?;
    let (starts, count) = Starts::of(input, kind);
    let (mut slots, mut distinct, mut untold) = (Vec::with_capacity(count), Vec::new(), 0);
    let mut batch = [Piece::default(); BATCH];
    let mut pieces = starts.pieces(input, kind);
    while slots.len() < count {
        let batch = &mut batch[..BATCH.min(count - slots.len())];
        batch.iter_mut().zip(&mut pieces).for_each(|(piece, bytes)| *piece = table.describe(index, input, bytes));
        batch.iter_mut().for_each(|piece| table.approach(piece));
        slots.extend(batch.iter().map(|piece| {
            let (slot, outcome) = table.insert(input, piece);
            if outcome != table::Outcome::Repeat {
                untold += usize::from(outcome == table::Outcome::New);
                distinct.push(Distinct { start: piece.start, length: piece.length, slot });
            }
            slot
        }));
        if untold >= UNTOLD_SLOTS || slots.len() == count {
            still_has_room(std::mem::take(&mut untold)).then_some(())?;
        }
    }
    drop(pieces);
    Some(Pooled { starts, slots, distinct })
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
    fn the_table_grows_when_the_samples_mislead() {
        let page = |number: usize| {
            let short = (0..500).flat_map(|index| format!("{:07}\0", number * 500 + index).into_bytes());
            [vec![b'x'; 95], vec![0], short.collect()].concat()
        };
        check(&[(0..40).flat_map(page).collect()]);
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
