//! The result of analysing a section.

use std::fmt;
use std::ops::Range;

use crate::instruction::{Instruction, InstructionSet};
use crate::meaning::Flow;
use crate::register::RegisterSet;
use crate::section::{Place, Relocation, Section};

#[derive(Clone, Debug)]
pub struct Code<'a> {
    pub section: &'a Section<'a>,
    /// In order. Together they cover the section.
    pub functions: Vec<Function>,
    /// In order.
    pub instructions: Vec<Placed>,
    /// Why nothing in the section can be edited, although some of its functions may be understood.
    pub frozen: Option<Opaque>,
    /// Where each instruction set starts, in order.
    pub(super) sets: Vec<(u64, InstructionSet)>,
    /// Indexes of the section's relocations, in the order of their offsets.
    pub(super) relocation_order: Vec<usize>,
}

/// Symbols that overlap make one function with several entries.
#[derive(Clone, Debug, Default)]
pub struct Function {
    /// Up to the next function, so with any padding and data that follow.
    pub range: Range<u64>,
    /// Where control comes in from outside, in order. Landing pads are not known.
    pub entries: Vec<u64>,
    pub blocks: Vec<Block>,
    /// Literal pools, tables of addresses and any other data, in order. Tables of distances are not among them.
    pub pools: Vec<Range<u64>>,
    pub tables: Vec<JumpTable>,
    /// If there is a reason, the other fields may be incomplete.
    pub opaque: Option<Opaque>,
}

#[derive(Clone, Copy, Debug)]
pub struct Placed {
    pub offset: u64,
    pub instruction: Instruction,
    /// These three are as in [`Decoded`](crate::Decoded).
    pub reads: RegisterSet,
    pub writes: RegisterSet,
    pub only_computes: bool,
    /// The place in this section that it names, by its relocation if it has one. Of a pair that starts with `auipc`, the
    /// second has it, unless that only takes a relocated address.
    pub target: Option<u64>,
    /// Whether a relocation decides some of its bits.
    pub is_relocated: bool,
    /// Whether control can come to it other than from the instruction before.
    pub is_label: bool,
    /// Whether nothing may come between it and what follows: in an IT block, a call of two instructions, the way
    /// into a table, or padding that a relocation counts.
    pub binds_next: bool,
    /// Fills a gap, and is never run.
    pub is_padding: bool,
}

/// Calls do not end a block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    pub range: Range<u64>,
    /// Where in the section control can go next. That may be another function.
    pub successors: Vec<u64>,
    /// It ends in a jump through a register, which may leave the function or go to any target of a table that has no
    /// `dispatch`.
    pub jumps_indirectly: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JumpTable {
    /// The instruction that jumps, if the table follows it.
    pub dispatch: Option<u64>,
    pub entries: Entries,
    pub targets: Vec<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entries {
    /// Worked out by the assembler: a target is `base + entry * scale`. The range includes any padding at its end.
    Distances { range: Range<u64>, width: u8, is_signed: bool, scale: u8, base: u64 },
    /// Relocated words in one of the function's pools.
    Addresses { start: u64 },
    /// Relocated words in another section.
    Elsewhere(Place),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opaque {
    pub at: u64,
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reason {
    UnknownInstruction,
    OtherInstructionSet,
    UsesOwnAddress,
    StrayReference,
    StrayRelocation,
    UnknownTable,
    RunsIntoData,
    SplitSequence,
    TooAligned,
    NoSymbol,
    Unreached,
    LabelAddressTaken,
    Semihosting,
}

impl Reason {
    /// Whether there may be distances that were not found, to anywhere in the section.
    fn hides_references(self) -> bool {
        !matches!(self, Self::NoSymbol | Self::Unreached | Self::LabelAddressTaken | Self::Semihosting)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::UnknownInstruction => "an unknown instruction",
            Self::OtherInstructionSet => "code of another instruction set",
            Self::UsesOwnAddress => "code that computes with its own address",
            Self::StrayReference => "a reference to neither an instruction nor data",
            Self::StrayRelocation => "a relocation that does not suit its place",
            Self::UnknownTable => "a jump table of an unknown form",
            Self::RunsIntoData => "code that runs into data",
            Self::SplitSequence => "an IT block or another fixed sequence that is entered or ends midway",
            Self::TooAligned => "an alignment of more than 4096 bytes",
            Self::NoSymbol => "code outside any function",
            Self::Unreached => "code that no known jump reaches",
            Self::LabelAddressTaken => "a label whose address is taken",
            Self::Semihosting => "a semihosting call",
        })
    }
}

impl Placed {
    pub fn end(&self) -> u64 {
        self.offset + self.instruction.length()
    }

    pub fn flow(&self) -> Flow {
        if self.only_computes { Flow::Next } else { self.instruction.flow(self.offset) }
    }

    /// As [`Instruction::stack_change`].
    pub fn stack_change(&self, set: InstructionSet) -> Option<i64> {
        if self.writes.contains(set.stack_pointer()) { self.instruction.written_stack_change(set) } else { Some(0) }
    }
}

impl Code<'_> {
    pub fn instructions_in(&self, range: Range<u64>) -> &[Placed] {
        &self.instructions[self.indexes_in(range)]
    }

    pub fn instruction_at(&self, offset: u64) -> Option<&Placed> {
        self.index_at(offset).map(|index| &self.instructions[index])
    }

    pub fn function_at(&self, offset: u64) -> Option<&Function> {
        self.function_index(offset).map(|index| &self.functions[index])
    }

    /// Each with its index in the section's list.
    pub fn relocations_in(&self, range: Range<u64>) -> impl Iterator<Item = (usize, &Relocation)> {
        let relocations = &self.section.relocations;
        let first = self.relocation_order.partition_point(|&index| relocations[index].offset < range.start);
        let rest = self.relocation_order[first..].iter().map(|&index| (index, &relocations[index]));
        rest.take_while(move |(_, relocation)| relocation.offset < range.end)
    }

    /// Whether a jump table has entries of four bytes, which must be aligned.
    pub fn has_word_tables(&self) -> bool {
        let mut tables = self.functions.iter().flat_map(|function| &function.tables);
        tables.any(|table| matches!(table.entries, Entries::Distances { width: 4, .. } | Entries::Addresses { .. }))
    }

    pub fn set_at(&self, offset: u64) -> InstructionSet {
        let later = self.sets.partition_point(|&(start, _)| start <= offset);
        self.sets[..later].last().map_or(self.section.set, |&(_, set)| set)
    }

    /// The instruction that ends at an offset.
    pub fn instruction_before(&self, offset: u64) -> Option<&Placed> {
        self.instructions_in(0..offset).last().filter(|placed| placed.end() == offset)
    }

    /// Among `instructions`, of those that start in a range.
    pub fn indexes_in(&self, range: Range<u64>) -> Range<usize> {
        let first_from = |offset| self.instructions.partition_point(|placed| placed.offset < offset);
        first_from(range.start)..first_from(range.end.max(range.start))
    }

    pub(super) fn index_at(&self, offset: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&offset, |placed| placed.offset).ok()
    }

    pub(super) fn function_index(&self, offset: u64) -> Option<usize> {
        let index = self.functions.partition_point(|function| function.range.end <= offset);
        (index < self.functions.len()).then_some(index)
    }

    pub(crate) fn pool_at(&self, offset: u64) -> Option<Range<u64>> {
        let pools = &self.function_at(offset)?.pools;
        pools.get(pools.partition_point(|pool| pool.end <= offset)).filter(|pool| pool.start <= offset).cloned()
    }

    pub(super) fn bytes(&self, range: Range<u64>) -> &[u8] {
        &self.section.bytes[range.start as usize..range.end as usize]
    }

    /// The first reason stays.
    pub(super) fn doubt(&mut self, at: u64, reason: Reason) {
        if let Some(index) = self.function_index(at) {
            self.functions[index].opaque.get_or_insert(Opaque { at, reason });
        }
        if reason.hides_references() {
            self.frozen.get_or_insert(Opaque { at, reason });
        }
    }
}
