//! Finds the literal pool that can be taken from the end of a Thumb section, to be shared with its neighbours.

use std::ops::Range;

use tsugi_machine_code::{Entries, Flow, Instruction, InstructionSet, Placed, Register, Target, thumb};

use crate::input::{Identity, Parting, Value};
use crate::program::Analysed;

/// From a load's own address, whatever its alignment.
pub const NARROW_REACH: u64 = 1022;
pub const WIDE_REACH: u64 = 4090;
/// A pool behind the section's own code must be in reach with any padding.
const SLACK: u64 = 6;

/// What a word holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Literal {
    Number(u32),
    Address(Identity),
}

/// One place where the old code has a literal.
#[derive(Clone, Copy, Debug)]
pub struct Word {
    pub literal: Literal,
    pub section: usize,
    pub relocation: Option<usize>,
}

pub struct Pool {
    /// With the padding before it.
    pub cut: Range<u64>,
    start: u64,
    words: Vec<Word>,
}

impl Pool {
    pub fn liftable(analysed: &Analysed<'_>, section: usize) -> Option<Self> {
        let (code, input) = (&analysed.code, analysed.input);
        let function = code.functions.last().filter(|_| analysed.exemptions.last() == Some(&None))?;
        let range = function.pools.last().filter(|pool| pool.end == function.range.end)?.clone();
        let has_table = function.tables.iter().any(|table| match &table.entries {
            Entries::Distances { range: entries, .. } => entries.end > range.start,
            Entries::Addresses { start } => *start >= range.start,
            Entries::Elsewhere(_) => false,
        });
        let inner = input.section.relocations.iter();
        let inner = inner.filter_map(|it| if let Target::Here(to) = it.target { Some(to) } else { None });
        let outer =
            input.section.pointers.iter().map(|pointer| pointer.to).chain(input.section.entries.iter().copied());
        let is_exposed = inner.chain(outer).any(|to| to >= range.start);
        let is_whole = range.start % 4 == 0 && range.end % 4 == 0;
        if input.section.set != InstructionSet::Thumb
            || input.parting == Parting::Anywhere
            || has_table
            || is_exposed
            || !is_whole
        {
            return None;
        }
        let can_follow = |placed: &Placed, target: u64| {
            let reach = if placed.instruction.length() == 2 { NARROW_REACH } else { WIDE_REACH };
            let is_bound =
                code.instruction_before(placed.offset).is_some_and(|before| before.binds_next) || placed.binds_next;
            destination_of(placed).is_some()
                && function.range.contains(&placed.offset)
                && (!is_bound || placed.instruction.is_in_it_block())
                && target.is_multiple_of(4)
                && target + SLACK <= placed.offset + reach
        };
        let mut users =
            code.instructions.iter().filter_map(|it| Some((it, it.target.filter(|&to| to >= range.start)?)));
        users.all(|(placed, target)| can_follow(placed, target)).then_some(())?;

        let word = |offset: u64| {
            let mut relocations = code.relocations_in(offset..offset + 4);
            let (literal, relocation) = match (relocations.next(), relocations.next()) {
                (None, _) => {
                    (Literal::Number(u32::from_le_bytes(*input.section.bytes[offset as usize..].first_chunk()?)), None)
                }
                (Some((index, it)), None)
                    if let (Value::Movable(identity), true) = (input.values[index], it.offset == offset) =>
                {
                    (Literal::Address(identity), Some(index))
                }
                _ => return None,
            };
            Some(Word { literal, section, relocation })
        };
        let words = range.clone().step_by(4).map(word).collect::<Option<_>>()?;
        let is_filler = |it: &&Placed| it.is_padding || (it.instruction.does_nothing() && !it.is_label);
        let filler =
            code.instruction_before(range.start).filter(is_filler).filter(|it| !it.instruction.is_in_it_block());
        Some(Self { cut: filler.map_or(range.start, |filler| filler.offset)..range.end, start: range.start, words })
    }

    pub fn word_loaded_by(&self, placed: &Placed) -> Option<Word> {
        self.words.get(placed.target?.checked_sub(self.start)? as usize / 4).copied()
    }
}

/// The register that an `ldr` of a literal fills.
pub fn destination_of(placed: &Placed) -> Option<Register> {
    let Instruction::Thumb(load) = placed.instruction else { return None };
    let thumb::Operand::Register(register) = load.operands[0] else { return None };
    let is_plain = load.op() == thumb::Op::Ldr && load.flow(0) == Flow::Next && !placed.is_relocated;
    (is_plain && register != thumb::SP).then_some(register)
}

/// A load of a literal in one of its two lengths, for a relocation to aim.
pub fn load_in_form(load: Instruction, is_wide: bool) -> Option<Instruction> {
    let Instruction::Thumb(mut load) = load else { return None };
    load.operands[1] = thumb::Operand::Address { base: thumb::PC, offset: 0, indexing: thumb::Indexing::Offset };
    load.forms().find(|form| (form.length() == 4) == is_wide).map(Instruction::Thumb)
}
