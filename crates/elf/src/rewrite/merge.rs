//! Merging equal strings and constants.
//!
//! Sections merge with each other when they share an output section, an entry size and an alignment. Each distinct piece
//! stays in the section that first had it with its greatest alignment, so sections shrink where they stand. In loaded
//! sections a string that ends another one shares its bytes.

use hashbrown::HashMap;
use object::elf;
use rayon::prelude::*;
use tsugi_base::pool::{Distinct, Kind, Pooled, pool};
use tsugi_layout::{SectionId, State, Traits, align_up};

use super::suffixes::{self, Candidate};
use crate::addresses::{Edit, Edits, Home, Merged, Stored};
use crate::inputs::{Inputs, Role};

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
            let has_addresses = state.outputs[*output].traits.contains(Traits::ALLOCATED)
                || inputs.sections[members[0]].has(elf::SHF_ALLOC);
            // A kernel embeds its vDSO as a whole file, which is stripped of all else that is not loaded.
            let may_be_embedded = inputs.is_firmware && inputs.sections[members[0]].name == b".comment";
            merge_group(inputs, members, *kind, shares_suffixes && (has_addresses || may_be_embedded))
        })
        .collect();
    for (&id, merged) in groups.iter().flat_map(|(_, members)| members).zip(merged.into_iter().flatten()) {
        (inputs.sections[id].size, inputs.sections[id].is_vacated) =
            (merged.stored.size.into(), merged.stored.size == 0);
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

fn merge_group(inputs: &Inputs, sections: &[SectionId], kind: Kind, shares_suffixes: bool) -> Vec<Merged> {
    let data: Vec<&'static [u8]> = sections.iter().map(|&id| inputs.bodies[id].data).collect();
    let (mut pooled, homes) = pool(&data, kind);
    let guests = if kind.is_strings && shares_suffixes { take_guests(&mut pooled, &data, kind) } else { Vec::new() };
    let store = |(pooled, &id): (&Pooled, &SectionId)| {
        let mut stored = Stored::default();
        for &Distinct { start, length, slot } in &pooled.distinct {
            homes.set(slot, Home::new(id, stored.add(start, length, kind.alignment_log2_at(start))).0);
        }
        stored
    };
    let mut stored: Vec<Stored> = pooled.par_iter().zip(sections).map(store).collect();
    for Guest { piece, host } in guests {
        homes.set(piece.slot, homes.get(host.slot) + u64::from(host.length - piece.length));
    }
    // If every input was padded to its alignment, the last that still has contents is padded too.
    let alignment = 1 << kind.alignment_log2;
    if sections.iter().all(|&id| inputs.sections[id].size.is_multiple_of(alignment))
        && let Some(last) = stored.iter_mut().rfind(|stored| stored.size != 0)
    {
        last.size = align_up(last.size.into(), alignment) as u32;
    }
    let merged = |(Pooled { starts, slots, .. }, stored, &id): (Pooled, Stored, &SectionId)| Merged {
        data: inputs.bodies[id].data,
        original_size: inputs.sections[id].size as u32,
        entry_size: kind.entry_size as u32,
        starts,
        homes: slots.iter().map(|&slot| Home(homes.get(slot))).collect(),
        stored,
    };
    (pooled, stored, sections).into_par_iter().map(merged).collect()
}

/// A string that uses the last bytes of another.
struct Guest {
    piece: Distinct,
    host: Distinct,
}

/// Takes those out of the distinct strings that need no bytes of their own.
fn take_guests(pooled: &mut [Pooled], data: &[&[u8]], kind: Kind) -> Vec<Guest> {
    let pieces: Vec<Distinct> = pooled.iter().flat_map(|pooled| &pooled.distinct).copied().collect();
    let mut strings = Vec::with_capacity(pieces.len());
    for (pooled, data) in pooled.iter().zip(data) {
        let candidate = |piece: &Distinct| Candidate {
            bytes: piece.bytes(data),
            alignment_log2: kind.alignment_log2_at(piece.start),
        };
        strings.extend(pooled.distinct.iter().map(candidate));
    }
    let (mut hosts, mut guests) = ((0..).zip(suffixes::hosts(&strings, kind.entry_size)), Vec::new());
    for pooled in pooled {
        pooled.distinct.retain(|&piece| {
            let host = hosts.next().filter(|(own, host)| own != host);
            guests.extend(host.map(|(_, host)| Guest { piece, host: pieces[host as usize] }));
            host.is_none()
        });
    }
    guests
}
