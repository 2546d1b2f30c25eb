//! `.debug_line`: programs that step through the code, and emit a row at each address where the line changes.
//!
//! Only steps whose length has changed are encoded anew. Headers and all other instructions stay as they are.

use std::ops::Range;

use gimli::leb128::write::Leb128;
use gimli::{DwLne, DwLns, Reader};

use crate::code::{Address, Meaning};
use crate::editor::{Editor, in_units};
use crate::edits::Carried;
use crate::error::{Problem, Result};
use crate::field::{Bytes, Cursor, Field, Unit, fits};
use crate::object::{Place, Width};

/// Whether anything refers to GCC's location views, which number the rows that share an address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Views {
    Unused,
    Used,
}

pub fn follow(editor: &mut Editor<'_, '_>, section: usize, views: Views) -> Result<()> {
    let mut units = editor.whole(section)?;
    while !units.is_empty() {
        let mut unit = units.unit()?;
        editor.edits[section].measure(&unit.length, unit.body.offset()..unit.body.end());
        let header = Header::read(&mut unit)?;
        let mut program = Program { editor, header, views, sequence: None, folded: 0, steps: Vec::new() };
        while !unit.body.is_empty() {
            program.instruction(&mut unit.body)?;
        }
    }
    Ok(())
}

struct Header<'o> {
    /// The unit of all steps but those of `DW_LNS_fixed_advance_pc`.
    instruction_size: u64,
    line_range: u8,
    opcode_base: u8,
    operand_counts: &'o [u8],
}

impl<'o> Header<'o> {
    fn read(unit: &mut Unit<'o>) -> Result<Self> {
        let (place, offset_size) = (unit.body.place(), unit.offset_size());
        let version = unit.body.read(Bytes::read_u16)?;
        if !(2..=5).contains(&version) {
            return Err(Problem::Unreadable(gimli::Error::UnknownVersion(version.into())).at(place));
        }
        // The sizes of an address and of a segment selector.
        unit.body.skip(if version >= 5 { 2 } else { 0 })?;
        let length = unit.body.fixed(offset_size)?.distance()?;
        let mut header = unit.body.split(length)?;
        let instruction_size = header.byte()?.into();
        if version >= 4 && header.byte()? > 1 {
            return Err(Problem::Unsupported("several operations in one instruction").at(place));
        }
        // The default for `is_stmt`, and the line base.
        header.skip(2)?;
        let (line_range, opcode_base) = (header.byte()?, header.byte()?);
        if instruction_size == 0 || line_range == 0 || opcode_base <= gimli::DW_LNS_fixed_advance_pc.0 {
            return Err(Problem::Damaged("a line table that cannot advance").at(place));
        }
        let operand_counts = header.split(u64::from(opcode_base) - 1)?.rest().slice();
        Ok(Self { instruction_size, line_range, opcode_base, operand_counts })
    }

    fn step_of(&self, special: u8) -> u64 {
        ((special - self.opcode_base) / self.line_range).into()
    }

    /// The special opcode that changes the line as this one does, with another step.
    fn with_step(&self, special: u8, step: u64) -> Option<u8> {
        let standing = self.opcode_base + (special - self.opcode_base) % self.line_range;
        standing.checked_add(u8::try_from(step).ok()?.checked_mul(self.line_range)?)
    }
}

/// A run of rows in rewritten code.
#[derive(Clone, Copy)]
struct Sequence<'o> {
    /// The operand of the `DW_LNE_set_address` that began it.
    origin: Field<'o>,
    /// The last address up to which the new program is settled.
    settled: Address,
}

struct Program<'p, 'e, 'o> {
    editor: &'p mut Editor<'e, 'o>,
    header: Header<'o>,
    views: Views,
    sequence: Option<Sequence<'o>>,
    /// How many bytes the old program has advanced beyond the settled address, and the instructions that did it.
    /// Where they stop on the way means nothing.
    folded: u64,
    steps: Vec<Range<u64>>,
}

/// The instruction for which an address must be right.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stop {
    Special(u8),
    Copy,
    NoRow,
}

impl<'o> Program<'_, '_, 'o> {
    fn instruction(&mut self, cursor: &mut Cursor<'o>) -> Result<()> {
        let place = cursor.place();
        match DwLns(cursor.byte()?) {
            DwLns(special) if special >= self.header.opcode_base => {
                self.fold(self.header.step_of(special));
                self.settle(place, Stop::Special(special))?;
            }
            DwLns(0) => {
                let length = cursor.number()?;
                self.extended(place, cursor.split(length)?)?;
            }
            gimli::DW_LNS_copy => self.settle(place, Stop::Copy)?,
            gimli::DW_LNS_const_add_pc => {
                self.fold(self.header.step_of(u8::MAX));
                self.steps.push(place.offset..cursor.offset());
            }
            gimli::DW_LNS_advance_pc => {
                let step = cursor.field(Width::Uleb128)?;
                if step.is_constant() {
                    self.fold(step.stored);
                    self.steps.push(place.offset..cursor.offset());
                } else {
                    self.exact_step(place, &step, self.header.instruction_size)?;
                }
            }
            gimli::DW_LNS_fixed_advance_pc => self.exact_step(place, &cursor.fixed(2)?, 1)?,
            DwLns(other) => {
                (0..self.header.operand_counts[usize::from(other) - 1]).try_for_each(|_| cursor.skip_number())?;
            }
        }
        Ok(())
    }

    fn extended(&mut self, place: Place, mut operands: Cursor<'o>) -> Result<()> {
        match DwLne(operands.byte()?) {
            gimli::DW_LNE_end_sequence => {
                self.settle(place, Stop::NoRow)?;
                self.sequence = None;
            }
            gimli::DW_LNE_set_address => {
                let origin = operands.fixed(operands.rest().len().try_into().unwrap_or(0))?;
                let address = self.editor.address(&origin, Meaning::Instruction)?;
                self.sequence = address.map(|settled| Sequence { origin, settled });
                self.folded = 0;
                self.steps.clear();
            }
            _ => {}
        }
        Ok(())
    }

    fn fold(&mut self, step: u64) {
        self.folded = self.folded.saturating_add(step.saturating_mul(self.header.instruction_size));
    }

    /// A step from one label to another.
    fn exact_step(&mut self, place: Place, step: &Field<'o>, unit: u64) -> Result<()> {
        self.settle(place, Stop::NoRow)?;
        let Some(sequence) = &mut self.sequence else { return Ok(()) };
        let from = sequence.settled;
        sequence.settled = self.editor.reach(step, from, unit, Meaning::Instruction)?;
        let distance = self.editor.span(step, from, sequence.settled, unit)?;
        if step.width == Width::Uleb128 || fits(distance, step.size) || self.header.instruction_size != 1 {
            return self.editor.store(step, distance);
        }
        self.editor.widen(place.offset, step, gimli::DW_LNS_advance_pc.0, Width::Uleb128, distance);
        Ok(())
    }

    /// Makes the new program arrive at the right address for the instruction at `place`.
    fn settle(&mut self, place: Place, stop: Stop) -> Result<()> {
        let folded = std::mem::take(&mut self.folded);
        if let Some(Sequence { origin, settled: from }) = self.sequence
            && folded != 0
        {
            let to = self.editor.behind(from, folded, Meaning::Instruction, place)?;
            self.sequence = Some(Sequence { origin, settled: to });
            if to.new - from.new != folded {
                self.encode_step(place, stop, in_units(to.new - from.new, self.header.instruction_size, place)?);
                if to.new == from.new && self.views == Views::Used && stop != Stop::NoRow {
                    self.restart_views(place, &origin, to);
                }
            }
        }
        self.steps.clear();
        Ok(())
    }

    fn encode_step(&mut self, place: Place, stop: Stop, mut step: u64) {
        let (header, edits) = (&self.header, &mut self.editor.edits[place.section]);
        for old in self.steps.drain(..) {
            edits.replace(old, &[], Carried::Nothing);
        }
        let here = place.offset..place.offset;
        if let Stop::Special(old) = stop {
            let beyond_constant = || header.with_step(old, step.checked_sub(header.step_of(u8::MAX))?);
            let new = if let Some(new) = header.with_step(old, step) {
                step = 0;
                new
            } else if let Some(new) = beyond_constant() {
                edits.replace(here.clone(), &[gimli::DW_LNS_const_add_pc.0], Carried::Nothing);
                step = 0;
                new
            } else {
                old - header.step_of(old) as u8 * header.line_range
            };
            edits.replace(place.offset..place.offset + 1, &[new], Carried::Nothing);
        }
        if step != 0 {
            edits.replace(
                here,
                &[&[gimli::DW_LNS_advance_pc.0], Leb128::unsigned(step).bytes()].concat(),
                Carried::Nothing,
            );
        }
    }

    /// Views count from zero at each new address. Where the code between two rows is gone, setting the address again
    /// restarts them, as the assembler does for `view -0`. So the numbers in location lists stay right.
    fn restart_views(&mut self, place: Place, origin: &Field<'o>, address: Address) {
        let Some(plus) = origin.plus else { return };
        let addend = &self.editor.object.sections[place.section].bytes[origin.place.offset as usize..];
        let bytes =
            [&[0, 1 + origin.size as u8, gimli::DW_LNE_set_address.0], &addend[..origin.size as usize]].concat();
        let copy = Carried::Copy { at: 3, origin: plus.index, adjustment: self.editor.adjustment(plus, address.new) };
        self.editor.edits[place.section].replace(place.offset..place.offset, &bytes, copy);
    }
}
