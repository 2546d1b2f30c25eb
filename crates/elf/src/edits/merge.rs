//! Merging equal strings and constants.
//!
//! Sections merge with each other when they share an output section, an entry size and an alignment. Each distinct piece
//! stays in the section that first had it with its greatest alignment, so sections shrink where they stand. In loaded
//! sections a string that ends another one shares its bytes.

use hashbrown::HashMap;
use object::elf;
use rayon::prelude::*;
use tsugi_base::Id;
use tsugi_base::intern::Interner;
use tsugi_layout::{SectionId, State, Traits, align_up};

use super::{Edit, Edits};
use crate::sections::{Inputs, Role};

pub struct Merged {
    /// For each 32 bytes of the input: a bit for each that starts a piece, and how many pieces start before them.
    starts: Vec<(u32, u32)>,
    pieces: Vec<Piece>,
    size: u32,
    original_size: u32,
}

#[derive(Clone, Copy)]
struct Piece {
    start: u32,
    length: u32,
    /// Where its bytes are now.
    section: SectionId,
    offset: u32,
    alignment_log2: u8,
    /// This copy is the one that is written.
    is_stored: bool,
}

impl Merged {
    #[inline]
    pub fn locate(&self, id: SectionId, offset: u64) -> (SectionId, u64) {
        if offset >= self.original_size.into() {
            return (id, self.size.into());
        }
        let (bits, before) = self.starts[offset as usize / 32];
        let piece = &self.pieces[(before + (bits << (31 - offset % 32)).count_ones()) as usize - 1];
        // The padding after a string reads as that string's terminator.
        (piece.section, u64::from(piece.offset) + (offset - u64::from(piece.start)).min(u64::from(piece.length) - 1))
    }

    pub fn copy(&self, data: &[u8], out: &mut [u8]) {
        for piece in self.pieces.iter().filter(|piece| piece.is_stored) {
            out[piece.offset as usize..][..piece.length as usize].copy_from_slice(piece.bytes(data));
        }
    }
}

impl Piece {
    fn bytes<'d>(&self, data: &'d [u8]) -> &'d [u8] {
        &data[self.start as usize..][..self.length as usize]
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
    for id in inputs.with_role(Role::Mergeable) {
        if let (Some(output), Some(kind)) = (state.positions[id].output, kind_of(inputs, id)) {
            groups.entry((output, kind)).or_default().push(id);
        }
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

fn split(id: SectionId, data: &[u8], kind: Kind) -> Vec<Piece> {
    // A piece keeps the alignment that it happens to have in the input.
    let piece = |start: usize, length: usize| Piece {
        start: start as u32,
        length: length as u32,
        section: id,
        offset: 0,
        alignment_log2: kind.alignment_log2.min(start.trailing_zeros() as u8),
        is_stored: false,
    };
    if !kind.is_strings {
        return (0..data.len()).step_by(kind.entry_size).map(|start| piece(start, kind.entry_size)).collect();
    }
    let mut pieces = Vec::new();
    let mut start = 0;
    let mut add = |end: usize| {
        let string = piece(start, end - start);
        // Zeros after a string are padding, except where an empty string could start.
        if end - start > kind.entry_size || string.alignment_log2 == kind.alignment_log2 {
            pieces.push(string);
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

fn merge_group(inputs: &Inputs, members: &[SectionId], kind: Kind, shares_suffixes: bool) -> Vec<Merged> {
    let mut lists: Vec<Vec<Piece>> = members.par_iter().map(|&id| split(id, inputs.bodies[id].data, kind)).collect();
    let mut bases = Vec::with_capacity(lists.len());
    let mut strings = Vec::with_capacity(lists.iter().map(Vec::len).sum());
    for (&id, pieces) in members.iter().zip(&lists) {
        bases.push(strings.len());
        strings.extend(pieces.iter().map(|piece| piece.bytes(inputs.bodies[id].data)));
    }
    // `holders[i]` is the piece whose bytes piece `i` uses. Its own end is always that piece's end.
    let (interner, mut holders) = Interner::new(strings);
    if kind.is_strings && (shares_suffixes || 1 << kind.alignment_log2 > kind.entry_size) {
        let alignments: Vec<u8> = lists.iter().flatten().map(|piece| piece.alignment_log2).collect();
        prefer_most_aligned(&mut holders, &alignments);
        if shares_suffixes {
            share_suffixes(&mut holders, interner.strings(), &alignments, kind);
        }
    }
    // Where each stored piece ends.
    let mut ends = vec![(0u32, 0u32); holders.len()];
    let mut rest = &mut ends[..];
    let shares: Vec<_> = lists.iter().map(|pieces| rest.split_off_mut(..pieces.len()).unwrap_or_default()).collect();
    let mut sizes: Vec<u32> = (lists.par_iter_mut().zip(shares).zip(&bases))
        .map(|((pieces, ends), &base)| {
            let mut size = 0;
            for (index, piece) in
                pieces.iter_mut().enumerate().filter(|(index, _)| holders[base + index] as usize == base + index)
            {
                size = align_up(size.into(), 1 << piece.alignment_log2) as u32 + piece.length;
                (piece.is_stored, ends[index]) = (true, (piece.section.index() as u32, size));
            }
            size
        })
        .collect();
    // If every input was padded to its alignment, the last that still has contents is padded too.
    let alignment = 1 << kind.alignment_log2;
    if members.iter().all(|&id| inputs.sections[id].size.is_multiple_of(alignment))
        && let Some(last) = sizes.iter_mut().rfind(|size| **size != 0)
    {
        *last = align_up((*last).into(), alignment) as u32;
    }
    (lists.into_par_iter().zip(bases).zip(sizes).zip(members))
        .map(|(((mut pieces, base), size), &id)| {
            let original_size = inputs.sections[id].size as u32;
            let mut starts = vec![(0u32, 0u32); original_size.div_ceil(32) as usize];
            for (piece, &holder) in pieces.iter_mut().zip(&holders[base..]) {
                let (section, end) = ends[holder as usize];
                (piece.section, piece.offset) = (SectionId::new(section as usize), end - piece.length);
                starts[piece.start as usize / 32].0 |= 1 << (piece.start % 32);
            }
            starts.iter_mut().fold(0, |count, (bits, before)| {
                *before = count;
                count + bits.count_ones()
            });
            Merged { starts, pieces, size, original_size }
        })
        .collect()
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

/// Sorted by their reversed bytes, strings stand right before the ones that they end.
fn share_suffixes(holders: &mut [u32], strings: &[&[u8]], alignments: &[u8], kind: Kind) {
    let mut distinct: Vec<usize> = (0..holders.len()).filter(|&index| holders[index] as usize == index).collect();
    let Some(&first) = distinct.first() else { return };
    // Only strings whose lengths agree modulo their alignment can share, so those are sorted together.
    let is_uniform = distinct.iter().all(|&index| alignments[index] == alignments[first])
        && 1 << alignments[first] > kind.entry_size;
    let length_mask = if is_uniform { (1 << alignments[first]) - 1 } else { 0 };
    distinct.par_sort_unstable_by(|&a, &b| {
        let remainder = |index: usize| (strings[index].len() - kind.entry_size) & length_mask;
        remainder(a).cmp(&remainder(b)).then_with(|| strings[a].iter().rev().cmp(strings[b].iter().rev()))
    });
    let mut hosts: Vec<u32> = (0..holders.len() as u32).collect();
    distinct.into_iter().rev().reduce(|host, guest| {
        let fits = strings[host].ends_with(strings[guest])
            && alignments[host] >= alignments[guest]
            && (strings[host].len() - strings[guest].len()).is_multiple_of(1 << alignments[guest]);
        hosts[guest] = if fits { host } else { guest } as u32;
        hosts[guest] as usize
    });
    holders.iter_mut().for_each(|holder| *holder = hosts[*holder as usize]);
}
