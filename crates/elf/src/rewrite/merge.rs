//! Merging equal strings and constants.
//!
//! Sections merge with each other when they share an output section, an entry size and an alignment. Each distinct piece
//! stays in the section that first had it with its greatest alignment, so sections shrink where they stand. In loaded
//! sections a string that ends another one shares its bytes.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use hashbrown::HashMap;
use object::elf;
use rayon::prelude::*;
use tsugi_base::intern::Table;
use tsugi_layout::{SectionId, State, Traits, align_up};

use super::suffixes;
use crate::addresses::{Edit, Edits, Kind, Merged, Piece};
use crate::inputs::{Inputs, Role};

/// How many pieces one task looks up.
const PIECES_IN_TASK: usize = 1024;

/// `shares_suffixes` applies to loaded sections. It costs a sort, which only an exact image is worth.
pub fn merge(inputs: &mut Inputs, state: &State, edits: &mut Edits, shares_suffixes: bool) {
    let mut groups: HashMap<_, Vec<SectionId>> = HashMap::new();
    let mut candidates: Vec<SectionId> = inputs.with_role(Role::Mergeable).collect();
    if inputs.files.iter().any(|file| file.is_compiled()) {
        candidates.sort_by_key(|&id| inputs.files[inputs.sections[id].file].loaded_as);
    }
    let key_of = |&id: &SectionId| {
        let (output, kind) = (state.positions[id].output?, kind_of(inputs, id)?);
        let last = inputs.bodies[id].data.iter().rev().take(kind.entry_size);
        Some((id, (output, kind), kind.is_strings && last.copied().any(|byte| byte != 0)))
    };
    for (id, key, lacks_terminator) in candidates.par_iter().with_min_len(256).filter_map(key_of).collect::<Vec<_>>() {
        if lacks_terminator {
            // GNU ld supplies one.
            inputs.bodies[id].data = [inputs.bodies[id].data, &vec![0; key.1.entry_size]].concat().leak();
        }
        groups.entry(key).or_default().push(id);
    }
    let groups: Vec<_> = groups.into_iter().collect();
    let merged: Vec<Vec<Merged>> = groups
        .par_iter()
        .map(|((output, kind), members)| {
            merge_group(
                inputs,
                members,
                *kind,
                shares_suffixes && state.outputs[*output].traits.contains(Traits::ALLOCATED),
            )
        })
        .collect();
    for (&id, merged) in groups.iter().flat_map(|(_, members)| members).zip(merged.into_iter().flatten()) {
        (inputs.sections[id].size, inputs.sections[id].is_vacated) = (merged.size.into(), merged.size == 0);
        edits.set(id, Edit::Merged(merged));
    }
}

/// `None` for a section that must be left as it is.
fn kind_of(inputs: &Inputs, id: SectionId) -> Option<Kind> {
    let (section, body) = (&inputs.sections[id], &inputs.bodies[id]);
    let (entry_size, alignment) = (inputs.header(id).entry_size, 1u64 << section.alignment_log2);
    let is_strings = section.has(elf::SHF_STRINGS);
    let is_whole =
        entry_size != 0 && section.size != 0 && section.size < 1 << 30 && section.size.is_multiple_of(entry_size);
    let is_aligned = if entry_size < alignment {
        is_strings && entry_size.is_power_of_two() && alignment <= 1 << 12
    } else {
        entry_size.is_multiple_of(alignment)
    };
    (is_whole && is_aligned && !body.has_relocations()).then_some(Kind {
        entry_size: entry_size as usize,
        alignment_log2: section.alignment_log2,
        is_strings,
    })
}

/// One of the sections that merge with each other.
struct Member {
    id: SectionId,
    data: &'static [u8],
    merged: Merged,
    /// The number of its first piece. The pieces of all members are numbered in one run.
    first: usize,
}

struct Group {
    members: Vec<Member>,
    /// The member that has every [`Group::STEP`]th piece.
    signposts: Vec<u32>,
    piece_count: usize,
    /// A guess at how many of the pieces differ.
    distinct_count: usize,
}

impl Group {
    const STEP: usize = 16;
    /// One hash in this many is a sample.
    const SAMPLING: u32 = 256;

    fn new(inputs: &Inputs, sections: &[SectionId], kind: Kind) -> Self {
        let member = |&id: &SectionId| {
            let data = inputs.bodies[id].data;
            let merged = Merged::split(data, inputs.sections[id].size as u32, kind);
            let samples = merged.pieces.iter().map(Piece::hash).filter(|hash| hash % Self::SAMPLING == 0).collect();
            (Member { id, data, merged, first: 0 }, samples)
        };
        let (mut members, samples): (Vec<Member>, Vec<Vec<u32>>) = sections.par_iter().map(member).unzip();
        let (mut signposts, mut piece_count) = (Vec::new(), 0);
        for (index, member) in (0..).zip(&mut members) {
            (member.first, piece_count) = (piece_count, piece_count + member.merged.pieces.len());
            signposts.resize(piece_count.div_ceil(Self::STEP), index);
        }
        let samples: hashbrown::HashSet<u32> = samples.into_iter().flatten().collect();
        Self { members, signposts, piece_count, distinct_count: samples.len() * Self::SAMPLING as usize }
    }

    /// The pieces from this one on.
    #[inline]
    fn pieces_from(&self, number: usize) -> impl Iterator<Item = (&'static [u8], &Piece)> + Clone {
        let members = self.members[self.signposts[number / Self::STEP] as usize..].iter();
        members.flat_map(move |member| {
            let pieces = member.merged.pieces.get(number.saturating_sub(member.first)..).unwrap_or_default();
            pieces.iter().map(|piece| (member.data, piece))
        })
    }

    #[inline(always)]
    fn piece(&self, number: usize) -> (&'static [u8], &Piece) {
        let mut members = self.members[self.signposts[number / Self::STEP] as usize..].iter();
        let found = members.find_map(|member| Some((member.data, member.merged.pieces.get(number - member.first)?)));
        found.expect("a piece's number is below the count")
    }

    #[inline(always)]
    fn bytes(&self, number: usize) -> &'static [u8] {
        let (data, piece) = self.piece(number);
        piece.bytes(data)
    }

    /// For each piece, the number of the first one equal to it. `None` if more than `room` of them differ.
    fn firsts(&self, room: usize) -> Option<Vec<u32>> {
        const FETCHED_AHEAD: usize = 16;
        // The tasks that are under way when the room runs out still need slots.
        let capacity = self.piece_count.min(room + PIECES_IN_TASK * rayon::current_num_threads());
        let (table, used) = (Table::for_strings(capacity), AtomicUsize::new(0));
        // Then the earlier copy of a piece is no longer in the cache, and is fetched in two steps.
        let is_large = self.distinct_count > 1 << 18;
        let mut slots = vec![0; self.piece_count];
        slots.par_chunks_mut(PIECES_IN_TASK).enumerate().try_for_each(|(task, slots)| {
            (used.load(Relaxed) <= room).then_some(())?;
            let (first, repeats) = (task * PIECES_IN_TASK, std::cell::Cell::new(0));
            for (hash, (_, piece)) in slots.iter_mut().zip(self.pieces_from(first)) {
                tsugi_sys::prefetch_beyond(piece);
                *hash = piece.hash();
            }
            for (index, (data, piece)) in self.pieces_from(first).take(slots.len()).enumerate() {
                slots.get(index + FETCHED_AHEAD).inspect(|&&hash| table.prefetch(hash));
                if let Some(&hash) = slots.get(index + FETCHED_AHEAD / 2).filter(|_| is_large) {
                    table.find(hash, |_| true).inspect(|&likely| tsugi_sys::prefetch(self.piece(likely as usize).1));
                }
                if let Some(&hash) = slots.get(index + FETCHED_AHEAD / 4).filter(|_| is_large)
                    && let Some(likely) = table.find(hash, |_| true)
                {
                    self.bytes(likely as usize).iter().step_by(64).take(4).for_each(tsugi_sys::prefetch);
                }
                tsugi_sys::prefetch_beyond(piece.bytes(data));
                slots[index] = table.insert(first + index, slots[index], |other| {
                    let is_equal = self.bytes(other) == piece.bytes(data);
                    repeats.set(repeats.get() + usize::from(is_equal));
                    is_equal
                });
            }
            used.fetch_add(slots.len() - repeats.get(), Relaxed);
            Some(())
        })?;
        table.settle(&mut slots);
        Some(slots)
    }
}

fn merge_group(inputs: &Inputs, sections: &[SectionId], kind: Kind, shares_suffixes: bool) -> Vec<Merged> {
    let mut group = Group::new(inputs, sections, kind);
    // `holders[i]` is the piece whose bytes piece `i` uses. Its own end is always that piece's end.
    // Debug strings repeat so much that a table for just the distinct ones often fits in the cache.
    let rooms = [group.distinct_count + group.distinct_count / 3 + 4096, group.piece_count];
    let mut holders = rooms.into_iter().find_map(|room| group.firsts(room)).expect("all pieces have room at last");
    if kind.is_strings && (shares_suffixes || 1 << kind.alignment_log2 > kind.entry_size) {
        let alignments: Vec<u8> = group.pieces_from(0).map(|(_, piece)| piece.alignment_log2(kind)).collect();
        prefer_most_aligned(&mut holders, &alignments);
        if shares_suffixes {
            suffixes::share(&mut holders, |number| group.bytes(number), &alignments, kind.entry_size);
        }
    }
    group.members.par_iter_mut().for_each(|Member { id, merged, first, .. }| {
        let own = holders[*first..][..merged.pieces.len()].iter().enumerate();
        merged.store(
            *id,
            kind,
            own.filter(|&(index, &holder)| holder as usize == *first + index).map(|(index, _)| index),
        );
    });
    holders.par_chunks(PIECES_IN_TASK).enumerate().for_each(|(task, holders)| {
        let first = task * PIECES_IN_TASK;
        for ((&holder, (_, piece)), number) in holders.iter().zip(group.pieces_from(first)).zip(first..) {
            tsugi_sys::prefetch_beyond(piece);
            if holder as usize != number {
                piece.share(group.piece(holder as usize).1);
            }
        }
    });
    let mut all: Vec<Merged> = group.members.into_iter().map(|member| member.merged).collect();
    // If every input was padded to its alignment, the last that still has contents is padded too.
    let alignment = 1 << kind.alignment_log2;
    if sections.iter().all(|&id| inputs.sections[id].size.is_multiple_of(alignment))
        && let Some(last) = all.iter_mut().rfind(|merged| merged.size != 0)
    {
        last.size = align_up(last.size.into(), alignment) as u32;
    }
    all
}

fn prefer_most_aligned(holders: &mut [u32], alignments: &[u8]) {
    let mut best: Vec<u32> = holders.to_vec();
    for (index, &first) in holders.iter().enumerate() {
        if alignments[index] > alignments[best[first as usize] as usize] {
            best[first as usize] = index as u32;
        }
    }
    holders.iter_mut().for_each(|holder| *holder = best[*holder as usize]);
}
