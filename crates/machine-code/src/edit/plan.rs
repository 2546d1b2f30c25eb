//! Checks the edits, and turns the section into a list of chunks whose lengths the layout can work out.

use std::collections::BTreeSet;
use std::ops::Range;

use super::request::{Edit, Piece, Refusal};
use super::widen::Reach;
use crate::code::{Code, Entries, Function, JumpTable, Placed};
use crate::instruction::{Instruction, InstructionSet};
use crate::meaning::Flow;
use crate::section::RelocationKind;
use crate::thumb::ItState;

/// Old bytes between chunks are copied, with their relocations.
pub(super) struct Chunk<'a> {
    pub old: Range<u64>,
    pub contents: Contents<'a>,
}

pub(super) enum Contents<'a> {
    Instructions(Vec<Slot>),
    /// As much as gives what follows its old offset, modulo this.
    Padding {
        modulus: u64,
    },
    /// Of distances. `tbb` can become `tbh`.
    Table {
        table: &'a JumpTable,
        dispatch: &'a Placed,
        is_widened: bool,
    },
}

pub(super) struct Slot {
    pub piece: Piece,
    pub target: Option<u64>,
    pub is_relocated: bool,
    pub reach: Reach,
    pub is_widened: bool,
}

impl Slot {
    fn old(placed: &Placed) -> Self {
        // A relocated pair reaches anywhere.
        let target = placed.target.filter(|_| placed.instruction.target(0).is_some() || !placed.is_relocated);
        let reach = Reach::plain(placed.instruction);
        Self { piece: Piece::Old(placed.offset), target, is_relocated: placed.is_relocated, reach, is_widened: false }
    }
}

pub(super) fn chunks<'a>(code: &'a Code, edits: &[Edit]) -> Result<Vec<Chunk<'a>>, Refusal> {
    if let Some(opaque) = code.frozen {
        return if edits.is_empty() { Ok(Vec::new()) } else { Err(Refusal::Opaque(opaque)) };
    }
    let mut chunks = Vec::new();
    let mut edited_until = 0;
    for edit in edits {
        if edit.old.start < edited_until {
            return Err(Refusal::Misplaced { at: edit.old.start });
        }
        edited_until = edit.old.end;
        if !cuts_last_pool(code, edit) {
            check_place(code, edit)?;
        }
        chunks.push(Chunk { old: edit.old.clone(), contents: Contents::Instructions(slots(code, edit)?) });
    }
    let is_edited = |offset| {
        edits.get(edits.partition_point(|edit| edit.old.end <= offset)).is_some_and(|edit| edit.old.start <= offset)
    };
    let mut aligned = Vec::new();
    let mut entries = code.section.entries.clone();
    entries.extend(code.section.functions.iter().map(|symbol| symbol.offset));
    let alignment = code.section.alignment.max(2).next_power_of_two();
    for entry in entries {
        if code.instruction_at(entry).is_some()
            && code.function_at(entry).is_some_and(|function| function.opaque.is_none())
        {
            aligned.push((entry, 1 << (entry | alignment).trailing_zeros()));
        }
    }
    // Thumb rounds `pc` down to a word.
    let modulus = if code.section.set == InstructionSet::Thumb { alignment.max(4) } else { alignment };
    for function in &code.functions {
        if function.opaque.is_some() {
            aligned.push((function.range.start, modulus));
            continue;
        }
        aligned.extend(function.pools.iter().map(|pool| (pool.start, modulus)));
        for table in &function.tables {
            if let (Entries::Distances { range, width, .. }, Some(dispatch)) =
                (&table.entries, table.dispatch.and_then(|offset| code.instruction_at(offset)))
            {
                aligned.extend((*width == 4).then_some((range.start, 4)));
                chunks.push(Chunk {
                    old: range.clone(),
                    contents: Contents::Table { table, dispatch, is_widened: false },
                });
            }
        }
        let aimed = code.instructions_in(function.range.clone()).iter().filter(|placed| placed.target.is_some());
        chunks.extend(aimed.filter(|placed| !is_edited(placed.offset)).map(|placed| Chunk {
            old: placed.offset..placed.end(),
            contents: Contents::Instructions(vec![Slot::old(placed)]),
        }));
    }
    aligned.sort_unstable_by_key(|&(offset, modulus)| (offset, std::cmp::Reverse(modulus)));
    aligned.dedup_by_key(|(offset, _)| *offset);
    // What the linker will align when it relaxes must stay directly behind its padding.
    let aligned_later = code.section.relocations.iter().filter_map(|relocation| match relocation.kind {
        RelocationKind::Align { padding } => relocation.offset.checked_add(padding),
        _ => None,
    });
    let aligned_later: BTreeSet<u64> = aligned_later.collect();
    let cut = edits.last().filter(|edit| cuts_last_pool(code, edit)).map_or(u64::MAX, |edit| edit.old.start);
    let aims_into_cut = |slot: &&Slot| slot.target.is_some_and(|target| target >= cut);
    for Chunk { old, contents } in &chunks {
        if let Contents::Instructions(slots) = contents
            && let Some(target) = slots.iter().find(aims_into_cut).and_then(|slot| slot.target)
        {
            return Err(Refusal::OutOfReach { at: old.start, target });
        }
    }
    aligned.retain(|&(offset, _)| offset < cut && !aligned_later.contains(&offset));
    chunks.extend(aligned.into_iter().filter_map(|(offset, modulus)| padding(code, offset, modulus)));
    // An insertion stays ahead of padding at the same place.
    chunks.sort_by_key(|chunk| (chunk.old.start, chunk.old.end));
    Ok(chunks)
}

/// Takes in the padding that is there, as far as the alignment explains it.
fn padding<'a>(code: &Code, offset: u64, modulus: u64) -> Option<Chunk<'a>> {
    let mut start = offset;
    let is_spare = |placed: &&Placed| {
        placed.is_padding
            && offset - placed.offset < modulus
            && code.relocations_in(placed.offset..placed.end()).next().is_none()
            && !placed.is_relocated
            && code.function_at(placed.offset).is_some_and(|function| function.opaque.is_none())
    };
    while let Some(placed) = code.instruction_before(start).filter(is_spare) {
        start = placed.offset;
    }
    (modulus > 2).then_some(Chunk { old: start..offset, contents: Contents::Padding { modulus } })
}

fn understood<'a>(code: &'a Code, at: u64) -> Result<(&'a Function, &'a Placed), Refusal> {
    let function = code.function_at(at).ok_or(Refusal::Misplaced { at })?;
    match function.opaque {
        Some(opaque) => Err(Refusal::Opaque(opaque)),
        None => Ok((function, code.instruction_at(at).ok_or(Refusal::Misplaced { at })?)),
    }
}

fn cuts_last_pool(code: &Code, edit: &Edit) -> bool {
    let pool = edit.old.end.checked_sub(1).and_then(|last| code.pool_at(last));
    let is_filler = |placed: &Placed| !placed.is_label && (placed.is_padding || placed.instruction.does_nothing());
    edit.new.is_empty()
        && edit.old.end == code.section.bytes.len() as u64
        && pool.is_some_and(|pool| pool.start >= edit.old.start)
        && code.instructions_in(edit.old.clone()).iter().all(is_filler)
}

/// Whether all that the edit does is to put pieces in front of one instruction.
fn only_prefixes(code: &Code, edit: &Edit) -> bool {
    edit.new.last() == Some(&Piece::Old(edit.old.start)) && code.instructions_in(edit.old.clone()).len() == 1
}

fn check_place(code: &Code, edit: &Edit) -> Result<(), Refusal> {
    let at = edit.old.start;
    let (function, first) = understood(code, at)?;
    let old = code.instructions_in(edit.old.clone());
    let is_one_run = old.last().map_or(at, Placed::end) == edit.old.end
        && edit.old.end <= function.range.end
        && old.windows(2).all(|pair| pair[0].end() == pair[1].offset && !pair[1].is_label);
    let before = code.instruction_before(at);
    let is_met = !old.is_empty()
        || (at > function.range.start
            && before.is_some_and(|last| last.instruction.falls_through() && !last.is_padding));
    if !is_one_run || !is_met || first.is_padding || old.iter().any(|placed| placed.is_padding) {
        return Err(Refusal::Misplaced { at });
    }
    let holds_alignment = code
        .relocations_in(edit.old.clone())
        .any(|(_, relocation)| matches!(relocation.kind, RelocationKind::Align { .. }));
    let binds_on = old.last().is_some_and(|last| last.binds_next) && !only_prefixes(code, edit);
    if holds_alignment || binds_on || before.is_some_and(|last| last.binds_next) {
        return Err(Refusal::SplitsSequence { at });
    }
    Ok(())
}

fn slots(code: &Code, edit: &Edit) -> Result<Vec<Slot>, Refusal> {
    let at = edit.old.start;
    let mut it_state = ItState::default();
    let mut slots = Vec::new();
    for (position, &piece) in edit.new.iter().enumerate() {
        let new = |instruction, target, is_relocated| Slot {
            piece,
            target,
            is_relocated,
            reach: Reach::plain(instruction),
            is_widened: false,
        };
        let slot = match piece {
            Piece::Old(offset) => Slot::old(movable(code, edit, position, offset)?),
            Piece::Relocated { instruction, .. } => new(instruction, None, true),
            Piece::New(instruction) if instruction.target(0).is_none() && !instruction.uses_own_address() => {
                new(instruction, None, false)
            }
            Piece::Aimed { instruction, target } if can_aim(code, &instruction, target) => {
                new(instruction.with_target(0, 4).ok_or(Refusal::BadPiece { at })?, Some(target), false)
            }
            _ => return Err(Refusal::BadPiece { at }),
        };
        match (slot.reach.main, code.set_at(at)) {
            (Instruction::RiscV(instruction), InstructionSet::RiscV(isa)) if instruction.is_in(isa) => {}
            (Instruction::Thumb(instruction), InstructionSet::Thumb) if instruction.encode().is_some() => {
                if it_state.condition() != instruction.in_it_block.then_some(instruction.condition) {
                    return Err(Refusal::SplitsSequence { at });
                }
                it_state = it_state.after(&instruction);
            }
            _ => return Err(Refusal::BadPiece { at }),
        }
        slots.push(slot);
    }
    let keeps_its_block = only_prefixes(code, edit) && code.instruction_at(at).is_some_and(|old| old.binds_next);
    if it_state.is_in_block() && !keeps_its_block { Err(Refusal::SplitsSequence { at }) } else { Ok(slots) }
}

fn can_aim(code: &Code, instruction: &Instruction, target: u64) -> bool {
    let is_branch = matches!(instruction.flow(0), Flow::Jump { .. } | Flow::Call { .. });
    match code.instruction_at(target) {
        Some(placed) => !placed.is_padding && code.instruction_before(target).is_none_or(|before| !before.binds_next),
        None => !is_branch && code.function_at(target).is_some(),
    }
}

/// The instruction for a [`Piece::Old`], if it can stand at that position among the edit's pieces.
fn movable<'a>(code: &'a Code, edit: &Edit, position: usize, offset: u64) -> Result<&'a Placed, Refusal> {
    let (_, placed) = understood(code, offset)?;
    // IT blocks are checked by their conditions, so that their instructions can be replaced.
    let binds = |placed: &Placed| {
        let opens_it_block = code.instruction_at(placed.end()).is_some_and(|next| next.instruction.is_in_it_block());
        placed.binds_next && !opens_it_block
    };
    let neighbour = |position: Option<usize>| position.and_then(|position| edit.new.get(position)).copied();
    let keeps_next = !binds(placed)
        || neighbour(Some(position + 1)) == Some(Piece::Old(placed.end()))
        || (position + 1 == edit.new.len() && only_prefixes(code, edit));
    let keeps_previous = (code.instruction_before(offset).filter(|before| binds(before)))
        .is_none_or(|before| neighbour(position.checked_sub(1)) == Some(Piece::Old(before.offset)));
    let keeps_relocations = code.relocations_in(offset..placed.end()).all(|(_, relocation)| match relocation.kind {
        RelocationKind::PcHigh => position == 0 && offset == edit.old.start && !edit.old.is_empty(),
        kind => !matches!(kind, RelocationKind::Align { .. }),
    });
    let is_whole = keeps_next && keeps_previous && keeps_relocations;
    if is_whole { Ok(placed) } else { Err(Refusal::SplitsSequence { at: edit.old.start }) }
}
