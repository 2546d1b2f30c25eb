//! What leads into sections of code from elsewhere.

use rayon::prelude::*;
use tsugi_machine_code::RelocationKind;

use crate::program::{Fault, Mismatch, Place, Relocation, Rewriting, Section};

/// Offsets in one section, in order.
#[derive(Clone, Default)]
pub struct WaysIn {
    /// By branches and calls of other sections.
    pub branched_to: Vec<u64>,
    /// Those whose address is taken, such as the cases of a table in another section.
    pub pointed_at: Vec<u64>,
}

pub fn ways_in(old: &[Section<'_>]) -> Vec<WaysIn> {
    let mut all = vec![WaysIn::default(); old.len()];
    for (number, section) in (0..).zip(old) {
        for relocation in &section.relocations {
            let Some(to) = relocation.target.place().filter(|to| old[to.section as usize].code.is_some()) else {
                continue;
            };
            let ways = &mut all[to.section as usize];
            match relocation.kind {
                RelocationKind::Relative | RelocationKind::CallPair if to.section == number => {}
                RelocationKind::Relative | RelocationKind::CallPair => ways.branched_to.push(to.offset),
                RelocationKind::PcHigh | RelocationKind::Immediate | RelocationKind::Data => {
                    ways.pointed_at.push(to.offset)
                }
                RelocationKind::PcLow | RelocationKind::Align { .. } | RelocationKind::Marker => {}
            }
        }
    }
    for offsets in all.iter_mut().flat_map(|ways| [&mut ways.branched_to, &mut ways.pointed_at]) {
        offsets.sort_unstable();
        offsets.dedup();
    }
    all
}

pub fn corresponds(rewriting: &Rewriting<'_>, old: &Relocation, new: &Relocation) -> bool {
    old.number == new.number && rewriting.moved_target(old.target) == new.target
}

/// A section that was not replaced has its bytes, and its relocations have followed the code.
pub fn check_unchanged_sections(rewriting: &Rewriting<'_>) -> Result<(), Mismatch> {
    let sections = rewriting.old.par_iter().zip(&rewriting.new).enumerate();
    let mismatch = sections.find_map_first(|(number, (old, new))| {
        let section = number as u32;
        let at = |offset, fault| Some(Mismatch { at: Place { section, offset }, fault });
        if rewriting.moves.contains_key(&section) {
            return None;
        } else if !std::ptr::eq(old.bytes, new.bytes) && old.bytes != new.bytes {
            return at(0, Fault::Data);
        } else if old.relocations.len() != new.relocations.len() {
            return at(0, Fault::Relocation);
        }
        let mut pairs = old.relocations.iter().zip(&new.relocations);
        let (wrong, _) = pairs.find(|(old, new)| old.offset != new.offset || !corresponds(rewriting, old, new))?;
        at(wrong.offset, Fault::Relocation)
    });
    mismatch.map_or(Ok(()), Err)
}
