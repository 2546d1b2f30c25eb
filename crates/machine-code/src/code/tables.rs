//! Finds jump tables. Thumb's mostly follow their jump, as data among the code; RISC-V's lie in another section.

use std::ops::Range;

use super::parts::{Code, Entries, JumpTable, Placed, Reason};
use crate::instruction::Instruction;
use crate::meaning::{Effect, Flow, MemoryAccess, Operator, Shift, Source};
use crate::section::{CaseHelper, Place, Pointer, RelocationKind, Target};
use crate::thumb::PC;

/// How a jump reads a table of distances.
struct Dispatch {
    /// How many instructions belong to it, the jump being the last.
    length: usize,
    start: u64,
    base: u64,
    width: u8,
    is_signed: bool,
    scale: u8,
}

pub(super) fn find_inline(code: &mut Code) {
    let mut referenced: Vec<u64> = code.instructions.iter().filter_map(|placed| placed.target).collect();
    referenced.sort_unstable();
    for function in 0..code.functions.len() {
        let indexes = code.indexes_in(code.functions[function].range.clone());
        let mut taken = Vec::new();
        for index in indexes.clone() {
            let placed = code.instructions[index];
            let Instruction::Thumb(_) = placed.instruction else { continue };
            let table = match dispatch(code, &code.instructions[indexes.start..=index]) {
                Some(dispatch) => {
                    let Some((range, targets)) = distances(code, &dispatch, &referenced) else {
                        code.doubt(placed.offset, Reason::UnknownTable);
                        continue;
                    };
                    let sequence = &mut code.instructions[index + 1 - dispatch.length..=index];
                    sequence.iter_mut().for_each(|placed| placed.binds_next = true);
                    taken.push(range.clone());
                    let Dispatch { width, is_signed, scale, base, .. } = dispatch;
                    let entries = Entries::Distances { range, width, is_signed, scale, base };
                    Some(JumpTable { dispatch: Some(placed.offset), entries, targets })
                }
                None => addresses(code, &placed),
            };
            code.functions[function].tables.extend(table);
        }
        let pools = &mut code.functions[function].pools;
        for table in taken {
            let pool = pools.partition_point(|pool| pool.end <= table.start);
            pools[pool].start = table.end;
        }
        pools.retain(|pool| !pool.is_empty());
    }
}

/// `run` ends with the instruction in question.
fn dispatch(code: &Code, run: &[Placed]) -> Option<Dispatch> {
    let jump = run.last()?;
    let end = jump.end();
    let following = |width, is_signed| Dispatch { length: 1, start: end, base: end, width, is_signed, scale: 2 };
    match jump.instruction.flow(jump.offset) {
        Flow::TableBranch => match jump.instruction.effect(jump.offset) {
            Effect::Memory(MemoryAccess { base: Source::Address(_), width, .. }) => Some(following(width, false)),
            _ => None,
        },
        Flow::Call { .. } => code.relocations_in(jump.offset..end).find_map(|(_, relocation)| {
            let Target::CaseHelper(helper) = relocation.target else { return None };
            let aligned = end.next_multiple_of(4);
            Some(match helper {
                CaseHelper::SignedByte => following(1, true),
                CaseHelper::UnsignedByte => following(1, false),
                CaseHelper::SignedHalfword => following(2, true),
                CaseHelper::UnsignedHalfword => following(2, false),
                CaseHelper::Word => Dispatch { start: aligned, base: aligned, scale: 1, ..following(4, true) },
            })
        }),
        Flow::ComputedJump => sum_with_pc(run),
        _ => None,
    }
}

/// Clang's stand-in for `tbb` and `tbh` on Thumb-1: `add r0, pc; ldrb r0, [r0, #4]; lsls r0, r0, #1; add pc, r0`.
fn sum_with_pc(run: &[Placed]) -> Option<Dispatch> {
    let sequence: &[Placed; 4] = run.last_chunk()?;
    let effects = sequence.map(|placed| placed.instruction.effect(placed.offset));
    let [
        Effect::Compute { to: pointer, operator: Operator::Add, right: Source::Address(pc), .. },
        Effect::Memory(load @ MemoryAccess { index: None, width: 1 | 2, sign_extends: false, .. }),
        Effect::Compute {
            to: doubled,
            operator: Operator::Shift(Shift::Left),
            left: entry,
            right: Source::Constant(1),
        },
        Effect::Compute { to: PC, operator: Operator::Add, left: Source::Address(base), right: distance },
    ] = effects
    else {
        return None;
    };
    let start = pc.wrapping_add_signed(load.offset.into());
    let is_chained = load.base == Source::Register(pointer)
        && sequence[1].instruction.writes().iter().map(Source::Register).eq([entry])
        && distance == Source::Register(doubled);
    let is_adjacent = start == sequence[3].end() && start == sequence[0].offset + 8;
    (is_chained && is_adjacent).then_some(Dispatch {
        length: 4,
        start,
        base,
        width: load.width,
        is_signed: false,
        scale: 2,
    })
}

/// The table ends with its data, or where a literal starts.
fn distances(code: &Code, dispatch: &Dispatch, referenced: &[u64]) -> Option<(Range<u64>, Vec<u64>)> {
    let pool = code.pool_at(dispatch.start).filter(|pool| pool.start == dispatch.start)?;
    let next_literal = referenced.get(referenced.partition_point(|&target| target < dispatch.start));
    let range = dispatch.start..next_literal.map_or(pool.end, |&literal| literal.min(pool.end));
    let unused_bits = 64 - 8 * u32::from(dispatch.width);
    let entries = code.bytes(range.clone()).chunks_exact(dispatch.width.into()).map(|bytes| {
        let raised = bytes.iter().fold(0, |value: u64, &byte| value >> 8 | u64::from(byte) << 56);
        if dispatch.is_signed { raised as i64 >> unused_bits } else { (raised >> unused_bits) as i64 }
    });
    let mut entries: Vec<i64> = entries.collect();
    let target = |entry: i64| dispatch.base.wrapping_add_signed(entry * i64::from(dispatch.scale));
    while entries.pop_if(|entry| *entry == 0 && range.contains(&dispatch.base)).is_some() {}
    let targets: Vec<u64> = entries.into_iter().map(target).collect();
    let is_sound = !targets.is_empty()
        && range.end.is_multiple_of(2)
        && code.function_index(dispatch.start) == code.function_index(dispatch.start - 4)
        && code.relocations_in(range.clone()).next().is_none()
        && targets.iter().all(|&target| code.index_at(target).is_some());
    is_sound.then_some((range, targets))
}

/// Words behind `ldr pc, [r1, r0, lsl #2]` or `mov pc, r0` that point into the function, where `adr` has just named
/// the first.
fn addresses(code: &Code, jump: &Placed) -> Option<JumpTable> {
    /// `adr`, the scaling of the index and the load.
    const LONGEST_APPROACH: u64 = 12;
    matches!(jump.instruction.flow(jump.offset), Flow::ComputedJump | Flow::IndirectJump { .. }).then_some(())?;
    let start = jump.end().next_multiple_of(4);
    let approach = code.instructions_in(jump.offset.saturating_sub(LONGEST_APPROACH)..jump.offset);
    let is_named = approach.iter().any(|placed| {
        matches!(placed.instruction.effect(placed.offset), Effect::Move { from: Source::Address(to), .. } if to == start)
    });
    let (function, pool) = (code.function_at(jump.offset)?, code.pool_at(start)?);
    let words = code.relocations_in(start..pool.end).zip((start..).step_by(4));
    let targets = words.map_while(|((_, relocation), offset)| match (relocation.kind, relocation.target) {
        (RelocationKind::Data, Target::Here(target)) if relocation.offset == offset => {
            Some(target).filter(|target| function.range.contains(target) && code.index_at(*target).is_some())
        }
        _ => None,
    });
    let targets: Vec<u64> = targets.collect();
    let dispatch = is_named.then_some(jump.offset);
    // Without `adr` a single word is more likely a literal that holds a label's address.
    (targets.len() > usize::from(!is_named)).then_some(JumpTable {
        dispatch,
        entries: Entries::Addresses { start },
        targets,
    })
}

pub(super) fn find_elsewhere(code: &mut Code) {
    let section = code.section;
    let named = section.relocations.iter().filter_map(|relocation| match relocation.target {
        Target::At(place) => Some(place),
        _ => None,
    });
    let mut named: Vec<Place> = named.collect();
    named.sort_unstable();
    let mut pointers = section.pointers.clone();
    pointers.sort_unstable();
    let mut previous: Option<(Place, usize)> = None;
    for Pointer { from, to } in pointers {
        let Some(index) = code.function_index(to).filter(|_| code.pool_at(to).is_none()) else { continue };
        let function = &mut code.functions[index];
        let continues = previous.is_some_and(|(last, owner)| {
            owner == index && last.section == from.section && from.offset - last.offset <= 8
        });
        match function.tables.last_mut() {
            Some(table) if continues && named.binary_search(&from).is_err() => table.targets.push(to),
            _ if function.entries.binary_search(&to).is_ok() => continue,
            _ => {
                function.tables.push(JumpTable { dispatch: None, entries: Entries::Elsewhere(from), targets: vec![to] })
            }
        }
        previous = Some((from, index));
    }
}
