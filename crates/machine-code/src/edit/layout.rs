//! Gives each chunk its length and its bytes.

use tsugi_base::offset_map::{OffsetMap, Splice};

use super::plan::{Chunk, Contents, Slot};
use super::request::{Edited, MovedRelocation, Origin, Piece, Refusal};
use crate::code::{Code, Entries, JumpTable, Placed};
use crate::encoding::sign_extend;
use crate::instruction::{Instruction, InstructionSet};
use crate::meaning::Flow;
use crate::riscv;
use crate::section::RelocationKind;
use crate::thumb::{self, Operand};

const MOST_ROUNDS: usize = 64;

pub(super) fn settle(code: &Code, mut chunks: Vec<Chunk>) -> Result<Edited, Refusal> {
    for _ in 0..MOST_ROUNDS {
        let mut round = Round::new(code, &chunks);
        chunks.iter_mut().for_each(|chunk| round.write(chunk));
        round.copy_until(code.section.bytes.len() as u64);
        // What is out of reach now may come back into it, when growth elsewhere takes up some padding.
        if !round.has_grown {
            return round.refusal.map_or(Ok(round.edited), Err);
        }
    }
    Err(Refusal::Unsettled)
}

/// One attempt to write the section with the lengths as they are.
struct Round<'a> {
    code: &'a Code<'a>,
    edited: Edited,
    /// Of each chunk that is still to write, the last first.
    lengths: Vec<u64>,
    copied_until: u64,
    has_grown: bool,
    refusal: Option<Refusal>,
}

impl<'a> Round<'a> {
    fn new(code: &'a Code, chunks: &[Chunk]) -> Self {
        let (mut lengths, mut splices, mut growth) = (Vec::new(), Vec::new(), 0u64);
        for Chunk { old, contents } in chunks {
            let old_length = old.end - old.start;
            let new_length = match contents {
                Contents::Instructions(slots) => slots.iter().map(|slot| slot.reach.length()).sum(),
                Contents::Padding { modulus } => old_length.wrapping_sub(growth) % modulus,
                Contents::Table { table, is_widened: true, .. } => table.targets.len() as u64 * 2,
                Contents::Table { .. } => old_length,
            };
            let is_in_place = match contents {
                Contents::Instructions(slots) => matches!(&slots[..], [only] if only.piece == Piece::Old(old.start)),
                _ => true,
            };
            if new_length != old_length || !is_in_place {
                splices.push(Splice { old: old.clone(), new_length });
            }
            growth = growth.wrapping_add(new_length).wrapping_sub(old_length);
            lengths.push(new_length);
        }
        lengths.reverse();
        let edited = Edited { bytes: Vec::new(), relocations: Vec::new(), map: OffsetMap::new(splices) };
        Self { code, edited, lengths, copied_until: 0, has_grown: false, refusal: None }
    }

    fn position(&self) -> u64 {
        self.edited.bytes.len() as u64
    }

    fn copy_until(&mut self, end: u64) {
        let (start, position) = (self.copied_until, self.position());
        let bytes = self.code.section.bytes;
        // A marker can stand at the very end.
        let relocations_end = if self.lengths.is_empty() && end == bytes.len() as u64 { u64::MAX } else { end };
        self.edited.relocations.extend(self.code.relocations_in(start..relocations_end).map(|(index, relocation)| {
            MovedRelocation { offset: (relocation.offset - start).wrapping_add(position), origin: Origin::Old(index) }
        }));
        self.edited.bytes.extend(&bytes[start as usize..end as usize]);
        self.copied_until = end;
    }

    fn write(&mut self, chunk: &mut Chunk) {
        self.copy_until(chunk.old.start);
        let length = self.lengths.pop().expect("each chunk has a length");
        let end = (self.position() + length) as usize;
        match &mut chunk.contents {
            Contents::Instructions(slots) => slots.iter_mut().for_each(|slot| self.write_slot(slot, chunk.old.start)),
            Contents::Padding { .. } if length == chunk.old.end - chunk.old.start => {
                self.edited.bytes.extend(&self.code.section.bytes[chunk.old.start as usize..chunk.old.end as usize]);
            }
            // Behind data it counts as data, and zeros cannot be taken for entries of a table.
            Contents::Padding { .. } if self.code.instruction_before(chunk.old.end).is_none() => {}
            Contents::Padding { .. } => self.pad(end, self.code.set_at(chunk.old.start.saturating_sub(1))),
            Contents::Table { table, dispatch, is_widened } => self.write_table(table, dispatch, is_widened),
        }
        self.edited.bytes.resize(end, 0);
        self.copied_until = chunk.old.end;
    }

    fn pad(&mut self, end: usize, set: InstructionSet) {
        const C_NOP: [u8; 2] = [1, 0];
        let filler = set.no_operation().encode().expect("a no-operation can be encoded");
        let bytes = &mut self.edited.bytes;
        // Only compressed code can have left half a word to fill.
        if (end - bytes.len()) % filler.len() == 2 {
            bytes.extend(C_NOP);
        }
        bytes.extend(filler.iter().cycle().take(end - bytes.len()));
    }

    fn push(&mut self, instruction: Instruction) {
        self.edited.bytes.extend(&*instruction.encode().expect("the plan holds only what can be encoded"));
    }

    fn write_slot(&mut self, slot: &mut Slot, old_offset: u64) {
        let reach = slot.reach;
        let (address, end) = (self.position() + reach.main_offset(), self.position() + reach.length());
        let mut main = reach.main;
        if let Piece::Old(offset) = slot.piece
            && self.keeps_bits(slot, offset, address)
        {
            self.edited.bytes.extend(&self.code.section.bytes[offset as usize..][..main.length() as usize]);
            let relocations = self.code.relocations_in(offset..offset + 1);
            return self
                .edited
                .relocations
                .extend(relocations.map(|(index, _)| MovedRelocation { offset: address, origin: Origin::Old(index) }));
        }
        if let (Some(target), Instruction::RiscV(low), None) = (slot.target, main, main.target(0)) {
            return self.write_second_half(low, self.edited.map.start(target));
        }
        if let Some(target) = slot.target {
            match reach.main.with_target(address, self.edited.map.start(target)) {
                Some(aimed) if !slot.is_relocated => main = aimed,
                Some(_) if slot.is_widened => main = main.with_target(address, address).expect("it reaches itself"),
                Some(_) => {}
                None => {
                    let wider = reach.widened(self.code.section.has_thumb2);
                    if let Some(wider) = wider.filter(|wider| !slot.is_relocated || wider.branch_form().is_some()) {
                        (slot.reach, slot.is_widened, self.has_grown) = (wider, true, true);
                    } else {
                        self.refusal.get_or_insert(Refusal::OutOfReach { at: old_offset, target });
                    }
                    return self.edited.bytes.resize(end as usize, 0);
                }
            }
        }
        if let Some(skip) = reach.skip {
            self.push(skip.with_target(self.position(), end).expect("it reaches over one instruction"));
        }
        self.push(main);
        match slot.piece {
            Piece::Old(offset) => {
                let widened = reach.branch_form().filter(|_| slot.is_widened);
                let relocations = self.code.relocations_in(offset..offset + 1).map(|(index, relocation)| {
                    let form = widened.filter(|_| relocation.kind == RelocationKind::Relative);
                    let origin = form.map_or(Origin::Old(index), |form| Origin::Widened(index, form));
                    MovedRelocation { offset: address, origin }
                });
                self.edited.relocations.extend(relocations);
            }
            Piece::Relocated { tag, .. } => {
                self.edited.relocations.push(MovedRelocation { offset: address, origin: Origin::Tagged(tag) });
            }
            Piece::New(_) | Piece::Aimed { .. } => {}
        }
    }

    /// Whether an old instruction is as far from its target as it was, which spares encoding it.
    fn keeps_bits(&self, slot: &Slot, old_offset: u64, address: u64) -> bool {
        let is_branch = || matches!(slot.reach.main.flow(0), Flow::Jump { .. });
        let is_as_far =
            |target: u64| self.edited.map.start(target).wrapping_sub(address) == target.wrapping_sub(old_offset);
        !slot.is_widened && slot.target.is_none_or(|target| is_as_far(target) && is_branch())
    }

    /// Writes the `auipc` before it anew, too.
    fn write_second_half(&mut self, low: riscv::Instruction, target: u64) {
        self.edited.bytes.truncate(self.edited.bytes.len() - 4);
        let distance = target.wrapping_sub(self.position()) as i32;
        let lower = sign_extend(distance as u32, 12);
        let high = riscv::Instruction::new(riscv::Op::Auipc, low.xlen()).rd(low.rs1);
        self.push(Instruction::RiscV(high.immediate(distance.wrapping_sub(lower))));
        self.push(Instruction::RiscV(low.immediate(lower)));
    }

    /// A table follows its jump directly, but for one of words, which is its own base.
    fn write_table(&mut self, table: &JumpTable, dispatch: &Placed, is_widened: &mut bool) {
        let Entries::Distances { ref range, mut width, is_signed, scale, base } = table.entries else { return };
        let base = self.position() + (base - range.start);
        let halfword_jump = halfword_form(dispatch);
        if let Some(jump) = halfword_jump.filter(|_| *is_widened) {
            self.edited.bytes.truncate(self.edited.bytes.len() - 4);
            self.push(jump);
            width = 2;
        }
        let values = 1i64 << (8 * width);
        let allowed = if is_signed { -values / 2..values / 2 } else { 0..values };
        for &target in &table.targets {
            let entry = self.edited.map.start(target).wrapping_sub(base) as i64 / i64::from(scale);
            self.edited.bytes.extend(&entry.to_le_bytes()[..width.into()]);
            if allowed.contains(&entry) {
                continue;
            }
            if width == 1 && halfword_jump.is_some() {
                (*is_widened, self.has_grown) = (true, true);
            } else {
                self.refusal.get_or_insert(Refusal::OutOfReach { at: dispatch.offset, target });
            }
        }
    }
}

/// The `tbh` for a `tbb`.
fn halfword_form(dispatch: &Placed) -> Option<Instruction> {
    let Instruction::Thumb(tbb) = dispatch.instruction else { return None };
    let (thumb::Op::Tbb, Operand::Indexed { base, index, .. }) = (tbb.op(), tbb.operands[0]) else { return None };
    let mut tbh = thumb::Instruction::new(thumb::Op::Tbh, &[Operand::Indexed { base, index, shift: 1 }], false)?;
    (tbh.condition, tbh.in_it_block) = (tbb.condition, tbb.in_it_block);
    Some(Instruction::Thumb(tbh))
}
