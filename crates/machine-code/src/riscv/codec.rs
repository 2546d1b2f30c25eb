//! From bits to instructions and back, and between an instruction's two lengths.

use std::sync::LazyLock;

use super::shapes::Field;
use super::table::{ROWS, Row};
use super::{Extensions, Instruction, Isa, Op, Xlen, ZERO};
use crate::encoding::{Encoding, halfword};
use crate::register::RegisterSet;

struct Candidate {
    /// The bits that no operand holds.
    mask: u32,
    bits: u32,
    row: u16,
}

/// The major opcode and `funct3`, or for a compressed instruction the quadrant and `funct3`.
fn bucket(word: u32) -> usize {
    (if word & 3 == 3 { 32 + (word >> 2 & 0x1f) * 8 + (word >> 12 & 7) } else { (word & 3) * 8 + (word >> 13 & 7) })
        as usize
}

static BUCKETS: LazyLock<Vec<Vec<Candidate>>> = LazyLock::new(|| {
    let mut buckets: Vec<Vec<Candidate>> = (0..32 + 256).map(|_| Vec::new()).collect();
    for (number, row) in (0..).zip(ROWS).filter(|(_, row)| row.op != Op::Unknown) {
        let mask = !row.shape.fields.iter().fold(0, |mask, field| mask | field.mask());
        let funct3_is_operand = row.length() == 4 && mask & 0x7000 == 0;
        for funct3 in 0..if funct3_is_operand { 8 } else { 1 } {
            buckets[bucket(row.bits | funct3 << 12)].push(Candidate { mask, bits: row.bits, row: number });
        }
    }
    buckets
});

/// For each operation, its rows after the first.
static FURTHER_ROWS: LazyLock<Vec<Vec<u16>>> = LazyLock::new(|| {
    let mut rows = vec![Vec::new(); Op::Unknown as usize + 1];
    for (number, row) in (0..).zip(ROWS).skip(rows.len()) {
        rows[row.op as usize].push(number);
    }
    rows
});

impl Row {
    fn length(&self) -> u8 {
        if self.bits & 3 == 3 { 4 } else { 2 }
    }

    fn suits(&self, xlen: Xlen) -> bool {
        self.only.is_none_or(|only| only == xlen)
    }
}

impl Instruction {
    /// The operation at its full length, with all operands zero.
    pub fn new(op: Op, xlen: Xlen) -> Self {
        let first = op as u16;
        if ROWS[usize::from(first)].suits(xlen) {
            return Self::of_row(first, xlen);
        }
        let other = FURTHER_ROWS[op as usize].iter().find(|&&row| ROWS[usize::from(row)].suits(xlen));
        Self::of_row(other.copied().unwrap_or(first), xlen)
    }

    /// The operation that assembly language means by a mnemonic which is neither an alias nor compressed.
    pub fn named(mnemonic: &str, xlen: Xlen) -> Option<Self> {
        ROWS[..Op::Unknown as usize].iter().find(|row| row.mnemonic == mnemonic).map(|row| Self::new(row.op, xlen))
    }

    /// Every operation that registers of this width have, at its full length.
    pub fn all(xlen: Xlen) -> impl Iterator<Item = Self> {
        let operations = ROWS[..Op::Unknown as usize].iter().map(move |row| Self::new(row.op, xlen));
        operations.filter(move |instruction| instruction.row().suits(xlen))
    }

    pub fn mnemonic(&self) -> &'static str {
        self.row().mnemonic
    }

    /// Its operands in assembly language, such as `d, i(s)`. `d`, `s` and `t` are rd, rs1 and rs2; `i` is the immediate,
    /// `u` its upper 20 bits, `p` a target, `f` a fence's two sets, and `m` the modifier.
    pub fn syntax(&self) -> &'static str {
        self.row().shape.syntax
    }

    pub fn needs(&self) -> Extensions {
        self.row().needs
    }

    /// Whether `word` could be this operation, if only the bits of `mask` are known.
    pub fn overlaps(&self, word: u32, mask: u32) -> bool {
        let row = self.row();
        let operands = row.shape.fields.iter().fold(0, |mask, field| mask | field.mask());
        // On RV32, the sixth bit of a shift's amount is zero.
        let is_narrow =
            self.xlen == Xlen::Rv32 && row.shape.fields.iter().any(|field| matches!(field, Field::BelowXlen));
        let operands = if is_narrow { operands & !(1 << 25) } else { operands };
        (row.bits ^ word) & mask & !operands == 0
    }

    fn of_row(number: u16, xlen: Xlen) -> Self {
        let row = &ROWS[usize::from(number)];
        let (op, length) = (row.op, row.length());
        Self { op, rd: ZERO, rs1: ZERO, rs2: ZERO, rs3: ZERO, immediate: 0, modifier: 0, xlen, length, row: number }
    }

    pub(super) fn row(&self) -> &'static Row {
        &ROWS[usize::from(self.row)]
    }

    /// `None` only if the bytes end too soon.
    pub fn decode(bytes: &[u8], isa: Isa) -> Option<Self> {
        let low = halfword(bytes, 0)?;
        let length = match low.trailing_ones() {
            0 | 1 => 2,
            5 => 6,
            6 => 8,
            _ => 4,
        };
        bytes.get(usize::from(length) - 1)?;
        let word = if length == 2 { low } else { low | halfword(bytes, 2)? << 16 };
        let known = Self::from_word(word, isa).filter(|instruction| instruction.has_registers_in(isa));
        Some(known.unwrap_or_else(|| Self { length, ..Self::new(Op::Unknown, isa.xlen) }))
    }

    fn from_word(word: u32, isa: Isa) -> Option<Self> {
        BUCKETS[bucket(word)].iter().filter(|candidate| word & candidate.mask == candidate.bits).find_map(|candidate| {
            let mut instruction = Self::of_row(candidate.row, isa.xlen);
            let row = instruction.row();
            (row.suits(isa.xlen) && isa.extensions.contains(row.needs)).then_some(())?;
            row.shape.fields.iter().try_for_each(|field| field.read(word, &mut instruction))?;
            (instruction.op != Op::CmMvsa01 || instruction.rs1 != instruction.rs2).then_some(instruction)
        })
    }

    fn has_registers_in(&self, isa: Isa) -> bool {
        !isa.extensions.contains(Extensions::E)
            || ((self.reads() | self.writes()) & RegisterSet::integers(0xffff_0000)).is_empty()
    }

    /// Whether a core has this instruction, in this form.
    pub fn is_in(&self, isa: Isa) -> bool {
        self.encode().and_then(|bytes| Self::decode(&bytes, isa)) == Some(*self)
    }

    pub fn encode(&self) -> Option<Encoding> {
        let row = self.row();
        let word = row.shape.fields.iter().fold(row.bits, |word, field| word | field.write(*self));
        let isa = Isa { xlen: self.xlen, extensions: row.needs };
        (Self::from_word(word, isa) == Some(*self)).then(|| Encoding::new(word, self.length))
    }

    fn in_row(&self, number: u16) -> Self {
        Self { row: number, length: ROWS[usize::from(number)].length(), ..*self }
    }

    /// The four-byte form. Zcmp's instructions have none, and stay as they are.
    pub fn expanded(&self) -> Self {
        if self.is_unknown() { *self } else { self.in_row(Self::new(self.op, self.xlen).row) }
    }

    /// A two-byte instruction that does the same.
    pub fn compressed(&self, isa: Isa) -> Option<Self> {
        use Op::*;
        let copy_of = |source| Self::new(Add, self.xlen).rd(self.rd).rs2(source);
        let equivalent = match self.op {
            Addi if self.immediate == 0 && self.rs1 != ZERO => Some(copy_of(self.rs1)),
            Add | Addw | And | Or | Xor | Mul | Beq | Bne => Some(self.rs1(self.rs2).rs2(self.rs1)),
            _ => None,
        };
        [Some(*self), equivalent].into_iter().flatten().filter(|spelling| !spelling.would_be_hint()).find_map(
            |spelling| {
                let mut forms = FURTHER_ROWS[spelling.op as usize].iter().map(|&row| spelling.in_row(row));
                forms.find(|form| form.length == 2 && form.is_in(isa))
            },
        )
    }

    /// Compressed instructions that change nothing are set aside for future meanings, but for `c.nop`.
    fn would_be_hint(&self) -> bool {
        match self.op {
            Op::Addi if self.rd == ZERO => self.immediate != 0,
            Op::Addi => self.immediate == 0 && self.rs1 == self.rd,
            Op::Slli | Op::Srli | Op::Srai => self.rd == ZERO || self.immediate == 0,
            Op::Lui | Op::Add => self.rd == ZERO,
            _ => false,
        }
    }
}
