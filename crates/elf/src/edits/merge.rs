//! Merging equal strings and constants.
//!
//! Sections merge with each other when they share an output section, an entry size and an alignment. Each distinct piece
//! stays in the section that first had it with its greatest alignment, so sections shrink where they stand. In loaded
//! sections a string that ends another one shares its bytes.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use hashbrown::HashMap;
use object::elf;
use rayon::prelude::*;
use tsugi_base::Id;
use tsugi_base::intern::{self, BATCH, Table};
use tsugi_layout::{SectionId, State, Traits, align_up};

use super::{Edit, Edits, suffixes};
use crate::sections::{Inputs, Role};

pub struct Merged {
    pieces: Vec<Piece>,
    /// For each block of the input, the piece in which it starts. A block is about as long as a piece.
    blocks: Vec<u32>,
    block_size_log2: u32,
    size: u32,
    original_size: u32,
}

struct Piece {
    start: u32,
    length: u32,
    /// The index of the section that has its bytes now, and their offset there. Until then, the offset holds its hash.
    section: AtomicU32,
    offset: AtomicU32,
}

impl Merged {
    #[inline]
    pub fn locate(&self, id: SectionId, offset: u64) -> (SectionId, u64) {
        if offset >= self.original_size.into() {
            return (id, self.size.into());
        }
        let (offset, block) = (offset as u32, offset as usize >> self.block_size_log2);
        let near = &self.pieces[self.blocks[block] as usize..=self.blocks[block + 1] as usize];
        let piece = &near[near[1..].partition_point(|piece| piece.start <= offset)];
        // The padding after a string reads as that string's terminator.
        let offset = piece.offset.load(Relaxed) + (offset - piece.start).min(piece.length - 1);
        (SectionId::new(piece.section.load(Relaxed) as usize), offset.into())
    }

    /// A piece whose bytes are in this section anyway is copied onto them, which changes nothing.
    pub fn copy(&self, id: SectionId, data: &[u8], out: &mut [u8]) {
        let are_adjacent = |a: &Piece, b: &Piece| {
            (a.section.load(Relaxed), a.start + a.length, a.offset.load(Relaxed) + a.length)
                == (b.section.load(Relaxed), b.start, b.offset.load(Relaxed))
        };
        for run in self.pieces.chunk_by(are_adjacent).filter(|run| run[0].section.load(Relaxed) as usize == id.index())
        {
            let (first, last) = (&run[0], &run[run.len() - 1]);
            let bytes = &data[first.start as usize..(last.start + last.length) as usize];
            out[first.offset.load(Relaxed) as usize..][..bytes.len()].copy_from_slice(bytes);
        }
    }

    fn new(pieces: Vec<Piece>, size: u32, original_size: u32) -> Self {
        let block_size_log2 = (original_size / pieces.len() as u32).next_power_of_two().ilog2();
        let mut index = 0;
        let piece_at = |block: u32| {
            while pieces.get(index + 1).is_some_and(|next| next.start <= block << block_size_log2) {
                index += 1;
            }
            index as u32
        };
        let blocks = (0..(original_size >> block_size_log2) + 2).map(piece_at).collect();
        Self { pieces, blocks, block_size_log2, size, original_size }
    }
}

impl Piece {
    #[inline]
    fn bytes<'d>(&self, data: &'d [u8]) -> &'d [u8] {
        &data[self.start as usize..][..self.length as usize]
    }

    /// A piece keeps the alignment that it happens to have in the input.
    fn alignment_log2(&self, kind: Kind) -> u8 {
        kind.alignment_log2.min(self.start.trailing_zeros() as u8)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Kind {
    entry_size: usize,
    alignment_log2: u8,
    is_strings: bool,
}

/// `shares_suffixes` applies to loaded sections. It costs a sort, which only an exact image is worth.
pub fn merge(inputs: &mut Inputs, state: &State, edits: &mut Edits, shares_suffixes: bool) {
    let mut groups: HashMap<_, Vec<SectionId>> = HashMap::new();
    let mut candidates: Vec<SectionId> = inputs.with_role(Role::Mergeable).collect();
    if inputs.files.iter().any(|file| file.is_compiled()) {
        candidates.sort_by_key(|&id| inputs.files[inputs.sections[id].file].loaded_as);
    }
    let key_of = |&id: &SectionId| Some((id, (state.positions[id].output?, kind_of(inputs, id)?)));
    for (id, key) in candidates.par_iter().with_min_len(256).filter_map(key_of).collect::<Vec<_>>() {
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
    let is_terminated =
        || !is_strings || body.data[body.data.len() - entry_size as usize..].iter().all(|&byte| byte == 0);
    (is_whole && is_aligned && !body.has_relocations() && is_terminated()).then_some(Kind {
        entry_size: entry_size as usize,
        alignment_log2: section.alignment_log2,
        is_strings,
    })
}

/// Never empty. Each piece is hashed while it is in the cache.
fn split(data: &[u8], kind: Kind) -> Vec<Piece> {
    let piece = |start: usize, end: usize| Piece {
        start: start as u32,
        length: (end - start) as u32,
        section: AtomicU32::new(0),
        offset: intern::hash(&data[start..end]).into(),
    };
    if !kind.is_strings {
        return (0..data.len()).step_by(kind.entry_size).map(|start| piece(start, start + kind.entry_size)).collect();
    }
    let mut pieces = Vec::new();
    let mut start = 0;
    let mut add = |end: usize| {
        // Zeros after a string are padding, except where an empty string could start.
        if end - start > kind.entry_size || start.trailing_zeros() >= kind.alignment_log2.into() {
            pieces.push(piece(start, end));
        }
        start = end;
    };
    if kind.entry_size == 1 {
        memchr::memchr_iter(0, data).for_each(|zero| add(zero + 1));
    } else {
        let ends =
            data.chunks(kind.entry_size).enumerate().filter(|(_, character)| character.iter().all(|&byte| byte == 0));
        ends.for_each(|(index, _)| add((index + 1) * kind.entry_size));
    }
    pieces
}

/// One of the sections that merge with each other.
struct Member {
    id: SectionId,
    data: &'static [u8],
    pieces: Vec<Piece>,
    /// The number of its first piece. The pieces of all members are numbered in one run.
    first: usize,
}

struct Group {
    members: Vec<Member>,
    /// The member that has every [`Group::STEP`]th piece.
    signposts: Vec<u32>,
    piece_count: usize,
}

impl Group {
    const STEP: usize = 16;

    fn new(inputs: &Inputs, sections: &[SectionId], kind: Kind) -> Self {
        let member = |&id: &SectionId| {
            let data = inputs.bodies[id].data;
            Member { id, data, pieces: split(data, kind), first: 0 }
        };
        let mut members: Vec<Member> = sections.par_iter().map(member).collect();
        let (mut signposts, mut piece_count) = (Vec::new(), 0);
        for (index, member) in (0..).zip(&mut members) {
            (member.first, piece_count) = (piece_count, piece_count + member.pieces.len());
            signposts.resize(piece_count.div_ceil(Self::STEP), index);
        }
        Self { members, signposts, piece_count }
    }

    #[inline]
    fn piece(&self, number: usize) -> (&Member, &Piece) {
        let mut members = self.members[self.signposts[number / Self::STEP] as usize..].iter();
        let found = members.find_map(|member| Some((member, member.pieces.get(number - member.first)?)));
        found.expect("a piece's number is below the count")
    }

    #[inline]
    fn bytes(&self, number: usize) -> &'static [u8] {
        let (member, piece) = self.piece(number);
        piece.bytes(member.data)
    }

    /// For each piece, the number of the first one equal to it.
    fn firsts(&self) -> Vec<u32> {
        let table = Table::for_strings(self.piece_count);
        let mut slots = vec![0; self.piece_count];
        slots.par_chunks_mut(BATCH).with_min_len(64).enumerate().for_each(|(batch, slots)| {
            let numbers = batch * BATCH..;
            for (hash, number) in slots.iter_mut().zip(numbers.clone()) {
                *hash = self.piece(number).1.offset.load(Relaxed);
                table.prefetch(*hash);
            }
            for (slot, number) in slots.iter_mut().zip(numbers) {
                *slot = table.insert(number, *slot, |other| self.bytes(other) == self.bytes(number));
            }
        });
        table.settle(&mut slots);
        slots
    }
}

fn merge_group(inputs: &Inputs, sections: &[SectionId], kind: Kind, shares_suffixes: bool) -> Vec<Merged> {
    let group = Group::new(inputs, sections, kind);
    // `holders[i]` is the piece whose bytes piece `i` uses. Its own end is always that piece's end.
    let mut holders = group.firsts();
    if kind.is_strings && (shares_suffixes || 1 << kind.alignment_log2 > kind.entry_size) {
        let pieces = group.members.iter().flat_map(|member| &member.pieces);
        let alignments: Vec<u8> = pieces.map(|piece| piece.alignment_log2(kind)).collect();
        prefer_most_aligned(&mut holders, &alignments);
        if shares_suffixes {
            suffixes::share(&mut holders, |number| group.bytes(number), &alignments, kind.entry_size);
        }
    }
    let place_own = |member: &Member| {
        let mut size = 0;
        for (piece, number) in member.pieces.iter().zip(member.first..) {
            if holders[number] as usize == number {
                let offset = align_up(size.into(), 1 << piece.alignment_log2(kind)) as u32;
                piece.section.store(member.id.index() as u32, Relaxed);
                piece.offset.store(offset, Relaxed);
                size = offset + piece.length;
            }
        }
        size
    };
    let mut sizes: Vec<u32> = group.members.par_iter().map(place_own).collect();
    holders.par_iter().enumerate().with_min_len(2048).for_each(|(number, &holder)| {
        if holder as usize != number {
            let (piece, holder) = (group.piece(number).1, group.piece(holder as usize).1);
            piece.section.store(holder.section.load(Relaxed), Relaxed);
            piece.offset.store(holder.offset.load(Relaxed) + holder.length - piece.length, Relaxed);
        }
    });
    // If every input was padded to its alignment, the last that still has contents is padded too.
    let alignment = 1 << kind.alignment_log2;
    if sections.iter().all(|&id| inputs.sections[id].size.is_multiple_of(alignment))
        && let Some(last) = sizes.iter_mut().rfind(|size| **size != 0)
    {
        *last = align_up((*last).into(), alignment) as u32;
    }
    let finish = |(member, size): (Member, u32)| Merged::new(member.pieces, size, member.data.len() as u32);
    group.members.into_par_iter().zip(sizes).map(finish).collect()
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
