//! Divides functions into basic blocks and padding, and checks that nothing else is left.

use super::parts::{Block, Code, Entries, Function, JumpTable, Placed, Reason};
use crate::meaning::{Condition, Effect, Flow, Source};
use crate::section::RelocationKind;

/// `slli zero, zero, 31`, which must stay next to its `ebreak`, on the same page.
const SEMIHOSTING_MARK: [u8; 4] = 0x01f0_1013_u32.to_le_bytes();

pub(super) fn find(code: &mut Code) {
    let mut is_run_into = false;
    for function in 0..code.functions.len() {
        is_run_into = check_instructions(code, function, is_run_into);
        code.functions[function].blocks = blocks(code, &code.functions[function]);
        check_tables(code, function);
    }
}

impl Function {
    /// The table through which an instruction jumps.
    pub fn table_of(&self, dispatch: u64) -> Option<&JumpTable> {
        // Those that lie in the function come first, in order.
        let start = |table: &JumpTable| match table.entries {
            Entries::Distances { ref range, .. } => range.start,
            Entries::Addresses { start } => start,
            Entries::Elsewhere(_) => u64::MAX,
        };
        let next = self.tables.get(self.tables.partition_point(|table| start(table) <= dispatch));
        next.filter(|table| table.dispatch == Some(dispatch))
    }

    fn falls_through(&self, placed: &Placed) -> bool {
        placed.instruction.falls_through()
            && (placed.instruction.condition() != Condition::Always || self.table_of(placed.offset).is_none())
    }
}

/// Whether control runs into the function's start from before; gives the same for the next function.
fn check_instructions(code: &mut Code, function: usize, mut is_reached: bool) -> bool {
    let range = code.functions[function].range.clone();
    // Whether a call or a breakpoint came last, but for no-operations. It need not return.
    let mut may_have_stopped = true;
    let mut end = range.start;
    for index in code.indexes_in(range.clone()) {
        let placed = code.instructions[index];
        let (offset, instruction) = (placed.offset, placed.instruction);
        is_reached = is_reached && offset == end || placed.is_label;
        end = placed.end();
        if is_reached && placed.only_computes && code.functions[function].pools.is_empty() {
            may_have_stopped = false;
            continue;
        }
        let (bytes, flow) = (code.bytes(offset..end), placed.flow());
        let does_nothing = instruction.does_nothing();
        let is_filler = does_nothing || bytes == [0, 0] || (bytes == [1, 0] && instruction.is_unknown());
        let is_semihosting = bytes == SEMIHOSTING_MARK;
        if !is_reached && is_filler {
            code.instructions[index].is_padding = true;
            continue;
        }
        // Its use of its address is that of a pair, or of the way into a table.
        let is_explained = placed.binds_next && !instruction.is_in_it_block();
        if flow == Flow::Unknown {
            code.doubt(offset, Reason::UnknownInstruction);
        } else if flow == Flow::TableBranch && code.functions[function].table_of(offset).is_none() {
            code.doubt(offset, Reason::UnknownTable);
        } else if instruction.uses_own_address() && !placed.is_relocated && !is_explained && flow != Flow::TableBranch {
            code.doubt(offset, Reason::UsesOwnAddress);
        } else if is_semihosting {
            code.doubt(offset, Reason::Semihosting);
        } else if !is_reached && flow != Flow::Trap && !code.section.has_landing_pads {
            code.doubt(offset, Reason::Unreached);
        }
        is_reached = code.functions[function].falls_through(&placed);
        may_have_stopped = matches!(flow, Flow::Call { .. } | Flow::IndirectCall { .. } | Flow::Breakpoint)
            || (may_have_stopped && does_nothing);
        if is_reached && !may_have_stopped && code.pool_at(end).is_some() {
            code.doubt(offset, Reason::RunsIntoData);
        }
    }
    is_reached && end == range.end && !may_have_stopped
}

fn blocks(code: &Code, function: &Function) -> Vec<Block> {
    let continues = |last: &Placed, next: &Placed| {
        let goes_on = match last.flow() {
            Flow::Call { .. } => far_jump(function, last).is_none() && function.table_of(last.offset).is_none(),
            flow => matches!(flow, Flow::Next | Flow::IndirectCall { .. } | Flow::SystemCall | Flow::Breakpoint),
        };
        goes_on && last.end() == next.offset && !next.is_label && last.is_padding == next.is_padding
    };
    let runs = code.instructions_in(function.range.clone()).chunk_by(continues).filter(|run| !run[0].is_padding);
    let block = |run: &[Placed]| {
        let last = &run[run.len() - 1];
        let (flow, table) = (last.flow(), function.table_of(last.offset));
        let mut successors = table.map_or(Vec::new(), |table| table.targets.clone());
        successors.extend(match flow {
            Flow::Jump { .. } | Flow::IndirectJump { .. } => last.target,
            _ => far_jump(function, last),
        });
        if function.falls_through(last) && code.instruction_at(last.end()).is_some_and(|next| !next.is_padding) {
            successors.push(last.end());
        }
        successors.sort_unstable();
        successors.dedup();
        let is_indirect = matches!(flow, Flow::IndirectJump { .. } | Flow::ComputedJump | Flow::TableBranch);
        let jumps_indirectly = is_indirect
            && table.is_none()
            && !last.is_relocated
            && last.target.is_none_or(|_| flow == Flow::ComputedJump);
        Block { range: run[0].offset..last.end(), successors, jumps_indirectly }
    };
    runs.map(block).collect()
}

/// Thumb-1 jumps far within a function by `bl`, and assembly has subroutines without symbols.
fn far_jump(function: &Function, placed: &Placed) -> Option<u64> {
    let is_call = matches!(placed.flow(), Flow::Call { .. });
    placed.target.filter(|&target| is_call && function.range.contains(&target) && target != function.range.start)
}

/// A table needs a jump that can use it, and a jump must not have a table that we cannot read.
fn check_tables(code: &mut Code, function: usize) {
    let function = &code.functions[function];
    if !function.blocks.iter().any(|block| block.jumps_indirectly) {
        if let Some(table) = function.tables.iter().find(|table| table.dispatch.is_none()) {
            code.doubt(table.targets[0], Reason::LabelAddressTaken);
        }
        return;
    }
    let is_relocated = |at: u64| code.relocations_in(at..at + 1).any(|(_, word)| word.kind == RelocationKind::Data);
    let instructions = code.instructions_in(function.range.clone());
    let names_plain_data = instructions.windows(2).find(|pair| {
        let (adr, next) = (pair[0].instruction.effect(pair[0].offset), pair[1].instruction.effect(pair[1].offset));
        // Two words at a fixed place are a constant.
        let loads_constant = matches!(next, Effect::Memory(access) if access.index.is_none() && access.size() == 8);
        matches!(adr, Effect::Move { from: Source::Address(_), .. })
            && pair[0].target.is_some_and(|target| code.pool_at(target).is_some() && !is_relocated(target))
            && !loads_constant
    });
    if let Some(pair) = names_plain_data {
        code.doubt(pair[0].offset, Reason::UnknownTable);
    }
}
