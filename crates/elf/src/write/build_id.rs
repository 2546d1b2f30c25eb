//! The build id: a hash of the hashes of the file's parts, so that all threads can help.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use object::elf;
use tsugi_base::tree_hash::tree_hash;
use tsugi_layout::{OutputId, SectionId, Traits};

use super::Writer;
use crate::image::Image;
use crate::options::{BuildId, Strength};
use crate::synthesise::{GNU_NOTE_HEADER, Notes};

type Hash = [u8; 32];

fn hash(bytes: &[u8], strength: Strength) -> Hash {
    let blake3 = |bytes: &[u8]| Hash::from(blake3::hash(bytes));
    match strength {
        Strength::Quick => tree_hash(bytes, |piece| twox_hash::XxHash3_128::oneshot(piece).to_le_bytes(), blake3),
        Strength::Cryptographic => tree_hash(bytes, blake3, blake3),
    }
}

/// The note and the length of a hash that a checksum covers, and that therefore cannot wait for the finished file.
pub fn sealed_build_id(image: &Image<'_>, notes: &Notes) -> Option<(SectionId, usize)> {
    let Some(BuildId::Hash(length, _)) = image.options.build_id else { return None };
    let (note, state) = (notes.build_id?, &image.layout.state);
    let is_stored = state.outputs[state.positions[note].output?].traits.contains(Traits::ALLOCATED | Traits::LOADED);
    let start = state.load_address_of(note)?.wrapping_add(GNU_NOTE_HEADER as u64) & image.inputs.target.last_address();
    let field = start..start.saturating_add(length as u64);
    (is_stored && state.checksums.in_use().any(|checksum| checksum.covers(&field))).then_some((note, length))
}

pub struct Hasher {
    strength: Strength,
    /// Where the id goes in the file.
    field: Range<usize>,
    /// The parts that were hashed as soon as they were written, by their addresses in memory.
    early: Mutex<Vec<(Range<usize>, Hash)>>,
}

impl Hasher {
    /// `None` if the file has no id to compute. `offset_of` says where an output section is in the file.
    pub fn new(writer: &Writer<'_>, offset_of: impl Fn(OutputId) -> Option<u64>) -> Option<Self> {
        let Some(BuildId::Hash(length, strength)) = writer.options.build_id else { return None };
        if sealed_build_id(writer, writer.notes).is_some() {
            return None;
        }
        let position = writer.layout.state.positions[writer.notes.build_id?];
        let output = position.output.filter(|&id| writer.layout.state.outputs[id].section_type() != elf::SHT_NOBITS)?;
        let start = (offset_of(output)? + position.offset) as usize + GNU_NOTE_HEADER;
        Some(Self { strength, field: start..start + length, early: Mutex::default() })
    }

    /// Takes a part of the file that will not change again, while it is in the cache.
    pub fn add(&self, part: &[u8]) {
        let (start, hash) = (part.as_ptr().addr(), hash(part, self.strength));
        self.early.lock().unwrap_or_else(PoisonError::into_inner).push((start..start + part.len(), hash));
    }

    pub fn finish(self, file: &mut [u8]) {
        let mut early = self.early.into_inner().unwrap_or_else(PoisonError::into_inner);
        early.sort_unstable_by_key(|(range, _)| range.start);
        let (base, mut end, mut hashes) = (file.as_ptr().addr(), 0, Vec::new());
        for (range, own) in early {
            hashes.extend([hash(&file[end..range.start - base], self.strength), own]);
            end = range.end - base;
        }
        hashes.push(hash(&file[end..], self.strength));
        file[self.field.clone()].copy_from_slice(&blake3::hash(hashes.as_flattened()).as_bytes()[..self.field.len()]);
    }
}
