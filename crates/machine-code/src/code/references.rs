//! Follows every reference into the section, and checks what it finds there.

use super::parts::{Code, Entries, Reason};
use crate::instruction::{Instruction, InstructionSet};
use crate::meaning::{Condition, Effect, Flow, Source};
use crate::riscv::{Op, ZERO};
use crate::section::{Relocation, RelocationKind, Target};

pub(super) fn attach_relocations(code: &mut Code) {
    for relocation in &code.section.relocations {
        if attach(code, relocation).is_none() {
            code.doubt(relocation.offset, Reason::StrayRelocation);
        }
    }
}

fn attach(code: &mut Code, relocation: &Relocation) -> Option<()> {
    let offset = relocation.offset;
    match relocation.kind {
        RelocationKind::Marker => return Some(()),
        RelocationKind::Data => return code.pool_at(offset).map(drop),
        RelocationKind::Align { padding } => {
            let indexes = code.indexes_in(offset..offset.checked_add(padding)?);
            for placed in &mut code.instructions[indexes] {
                // Padding that two relocations claim is malformed.
                (!placed.is_relocated).then_some(())?;
                (placed.is_relocated, placed.binds_next) = (true, placed.end() < offset + padding);
            }
            return Some(());
        }
        _ => {}
    }
    let index = code.index_at(offset)?;
    let here = if let Target::Here(target) = relocation.target { Some(target) } else { None };
    let placed = &mut code.instructions[index];
    placed.is_relocated = true;
    match relocation.kind {
        RelocationKind::Relative => {
            placed.instruction.target(offset)?;
            placed.target = here;
        }
        RelocationKind::CallPair => {
            (op(&placed.instruction)? == Op::Auipc).then_some(())?;
            placed.binds_next = true;
            let upper = placed.writes;
            let jump = code.instructions.get_mut(index + 1).filter(|next| next.offset == offset + 4)?;
            let completes_it = jump.instruction.length() == 4 && !upper.is_empty() && jump.reads == upper;
            (op(&jump.instruction)? == Op::Jalr && completes_it).then_some(())?;
            (jump.is_relocated, jump.target) = (true, here);
        }
        RelocationKind::PcHigh => (op(&placed.instruction)? == Op::Auipc).then_some(())?,
        _ => (placed.target.is_none() && !placed.instruction.uses_own_address()).then_some(())?,
    }
    Some(())
}

/// Without relaxation, Clang's assembler works out `call`, `tail` and `lla` within a section. Each leaves nothing of
/// its `auipc` for other instructions to use.
pub(super) fn join_resolved_pairs(code: &mut Code) {
    for index in 1..code.instructions.len() {
        let [first, second] = &mut code.instructions[index - 1..=index] else { unreachable!() };
        if let (Instruction::RiscV(high), Instruction::RiscV(low)) = (first.instruction, second.instruction)
            && let Effect::Move { from: Source::Address(upper), to } = high.effect(first.offset)
            && (low.op() == Op::Addi && low.rd == to || low.op() == Op::Jalr && [to, ZERO].contains(&low.rd))
            && (low.rs1, low.length(), second.offset) == (to, 4, first.end())
            && !first.is_relocated
            && !second.is_relocated
        {
            first.binds_next = true;
            second.target = Some(high.xlen().wrap(upper.wrapping_add_signed(low.immediate.into())));
        }
    }
}

fn op(instruction: &Instruction) -> Option<Op> {
    if let Instruction::RiscV(instruction) = instruction { Some(instruction.op()) } else { None }
}

pub(super) fn follow(code: &mut Code) {
    let section = code.section;
    let starts: Vec<u64> = code.functions.iter().flat_map(|function| &function.entries).copied().collect();
    let has_symbol = starts.first() == Some(&0);
    if let Some(first) =
        code.instructions.first().filter(|first| !has_symbol && first.offset < code.functions[0].range.end)
    {
        code.doubt(first.offset, Reason::NoSymbol);
    }
    for &entry in starts.iter().chain(&section.entries) {
        if entry < section.bytes.len() as u64 && code.pool_at(entry).is_none() {
            jump(code, None, entry);
        }
    }
    for index in 0..code.instructions.len() {
        let placed = code.instructions[index];
        let Some(target) = placed.target else { continue };
        match (placed.flow(), placed.instruction.effect(placed.offset)) {
            (_, Effect::Memory(access)) => {
                if code.pool_at(target).is_none_or(|pool| target + u64::from(access.size()) > pool.end) {
                    code.doubt(placed.offset, Reason::StrayReference);
                }
            }
            (Flow::Next, _) => take_address(code, placed.offset, target, &starts),
            _ => jump(code, Some(placed.offset), target),
        }
    }
    let mut tabulated = Vec::new();
    for index in 0..code.functions.len() {
        for table in code.functions[index].tables.clone() {
            let from = table.dispatch.unwrap_or(code.functions[index].range.start);
            table.targets.iter().for_each(|&target| jump(code, Some(from), target));
            if let Entries::Addresses { start } = table.entries {
                tabulated.extend((start..).step_by(4).take(table.targets.len()));
            }
        }
    }
    for relocation in &section.relocations {
        if let Target::Here(target) = relocation.target
            && matches!(relocation.kind, RelocationKind::PcHigh | RelocationKind::Immediate | RelocationKind::Data)
            && tabulated.binary_search(&relocation.offset).is_err()
        {
            take_address(code, relocation.offset, target, &starts);
        }
    }
    for function in &mut code.functions {
        function.entries.sort_unstable();
        function.entries.dedup();
    }
}

/// `from` is `None` for a jump from outside the section.
fn jump(code: &mut Code, from: Option<u64>, target: u64) {
    let (Some(index), Some(function)) = (code.index_at(target), code.function_index(target)) else {
        return code.doubt(from.unwrap_or(target), Reason::StrayReference);
    };
    code.instructions[index].is_label = true;
    if code.instruction_before(target).is_some_and(|before| before.binds_next) {
        code.doubt(target, Reason::SplitSequence);
    }
    if from.is_none_or(|from| !code.functions[function].range.contains(&from)) {
        code.functions[function].entries.push(target);
    }
}

/// Code may add to a label's address a distance that the assembler has worked out, which nothing would tell us of.
fn take_address(code: &mut Code, from: u64, address: u64, function_starts: &[u64]) {
    let label = if code.section.set == InstructionSet::Thumb { address & !1 } else { address };
    if code.pool_at(address).is_some() || function_starts.binary_search(&label).is_ok() {
        return;
    }
    if let Some(index) = code.index_at(label) {
        code.instructions[index].is_label = true;
        code.doubt(from, Reason::LabelAddressTaken);
        code.doubt(label, Reason::LabelAddressTaken);
    } else {
        code.doubt(from, Reason::StrayReference);
    }
}

/// An opaque function's bytes never change, so neither may the distances that they hold to the rest of the section.
pub(super) fn freeze_if_tied_to_opaque(code: &mut Code) {
    let tied = code.functions.iter().filter(|function| function.opaque.is_some()).find(|function| {
        let leaves = |target: &u64| !function.range.contains(target);
        let tables = function.tables.iter().filter(|table| matches!(table.entries, Entries::Distances { .. }));
        tables.flat_map(|table| &table.targets).any(leaves)
            || code.instructions_in(function.range.clone()).iter().any(|placed| {
                let reaches_far =
                    placed.instruction.length() == 4 && placed.instruction.condition() == Condition::Always;
                placed.target.as_ref().is_some_and(leaves) && !(placed.is_relocated && reaches_far)
            })
    });
    code.frozen = code.frozen.or(tied.and_then(|function| function.opaque));
}
