//! From bits to instructions and back, and between an operation's forms.

use std::sync::LazyLock;

use super::letters::Letters;
use super::rows::{Flags, Row, row};
use super::{Instruction, ItState, Op, Operand, float_table, table};
use crate::encoding::{Encoding, halfword};
use crate::meaning::Condition;

/// A row with its pattern worked out.
struct Form {
    row: &'static Row,
    length: u8,
    letters: Letters,
}

struct Candidate {
    mask: u32,
    bits: u32,
    form: u16,
}

struct Index {
    forms: Vec<Form>,
    /// By [`bucket`].
    candidates: Vec<Vec<Candidate>>,
    /// By operation, the narrow ones first.
    forms_of: Vec<Vec<u16>>,
}

static UNKNOWN: Row = row(Op::Unknown, "", &[]);

/// The top eight bits of a narrow instruction, or the top twelve of a wide one.
fn bucket(word: u32, length: u8) -> usize {
    (if length == 2 { word >> 8 } else { word >> 20 }) as usize
}

static INDEX: LazyLock<Index> = LazyLock::new(|| {
    let mut index = Index {
        forms: vec![Form { row: &UNKNOWN, length: 2, letters: Letters::of("") }],
        candidates: (0..4096).map(|_| Vec::new()).collect(),
        forms_of: vec![Vec::new(); Op::Unknown as usize + 1],
    };
    for (form, row) in (1..).zip(table::ROWS.iter().chain(float_table::ROWS)) {
        let characters = || row.pattern.bytes().filter(|&character| character != b' ');
        let mask = characters().fold(0, |mask, character| mask << 1 | u32::from(character.is_ascii_digit()));
        let letters = Letters::of(row.pattern);
        let bits = letters.ones();
        let length = (characters().count() / 8) as u8;
        let keys = if length == 2 { 0..0xe8 } else { 0xe80..0x1000 };
        for key in keys.filter(|key| key & bucket(mask, length) == bucket(bits, length)) {
            index.candidates[key].push(Candidate { mask, bits, form });
        }
        index.forms.push(Form { row, length, letters });
        index.forms_of[row.op as usize].push(form);
    }
    index
});

impl Instruction {
    /// The first of its forms that holds the operands, outside an IT block.
    pub fn new(op: Op, operands: &[Operand], sets_flags: bool) -> Option<Self> {
        let mut wanted = Self { op, sets_flags, ..Self::unknown(2, None) };
        wanted.operands.get_mut(..operands.len())?.copy_from_slice(operands);
        INDEX.forms_of[op as usize].iter().map(|&form| wanted.in_form(form)).find(|form| form.encode().is_some())
    }

    fn unknown(length: u8, it_condition: Option<Condition>) -> Self {
        let (condition, in_it_block) = (it_condition.unwrap_or(Condition::Always), it_condition.is_some());
        let operands = [Operand::None; 4];
        Self { op: Op::Unknown, operands, condition, in_it_block, sets_flags: false, length, form: 0 }
    }

    pub(super) fn row(&self) -> &'static Row {
        INDEX.forms[usize::from(self.form)].row
    }

    /// `None` only if the bytes end too soon.
    pub fn decode(bytes: &[u8], it_state: ItState) -> Option<Self> {
        let first = halfword(bytes, 0)?;
        let (word, length) = if first < 0xe800 { (first, 2) } else { (first << 16 | halfword(bytes, 2)?, 4) };
        Some(Self::from_word(word, length, it_state.condition()))
    }

    fn from_word(word: u32, length: u8, it_condition: Option<Condition>) -> Self {
        let unknown = Self::unknown(length, it_condition);
        let index = &*INDEX;
        let read = |candidate: &Candidate| {
            let Form { row, letters, .. } = &index.forms[usize::from(candidate.form)];
            let mut instruction = Self { op: row.op, form: candidate.form, ..unknown };
            for (operand, field) in instruction.operands.iter_mut().zip(row.fields) {
                *operand = field.kind.read(letters, word)?;
            }
            if letters.mask('c') != 0 {
                let own = Condition::from_bits(letters.get('c', word));
                instruction.condition = own.filter(|&condition| condition != Condition::Always)?;
            }
            instruction.sets_flags = match row.flags {
                Flags::ByBit => word & letters.mask('S') != 0,
                Flags::OutsideIt => it_condition.is_none(),
                Flags::Always => true,
            };
            (it_condition.is_none() || !row.is_barred_from_it).then_some(instruction)
        };
        let candidates = index.candidates[bucket(word, length)].iter();
        candidates.filter(|candidate| word & candidate.mask == candidate.bits).find_map(read).unwrap_or(unknown)
    }

    pub fn encode(&self) -> Option<Encoding> {
        let Form { row, letters, .. } = &INDEX.forms[usize::from(self.form)];
        let mut word = letters.ones() | letters.put('S', self.sets_flags.into());
        word |= letters.put('c', self.condition as u32);
        for (&operand, field) in self.operands.iter().zip(row.fields) {
            word |= field.kind.write(letters, operand, word);
        }
        let is_faithful = Self::from_word(word, self.length, self.in_it_block.then_some(self.condition)) == *self;
        let in_memory = if self.length == 4 { word.rotate_left(16) } else { word };
        (is_faithful && !self.is_unknown()).then(|| Encoding::new(in_memory, self.length))
    }

    fn in_form(&self, form: u16) -> Self {
        Self { form, length: INDEX.forms[usize::from(form)].length, ..*self }
    }

    /// The forms that hold its operands, condition and `sets_flags` as they now are, the narrow ones first. Whether
    /// the core has a wide one is for the caller to know.
    pub fn forms(&self) -> impl Iterator<Item = Self> + use<> {
        let wanted = *self;
        let forms = INDEX.forms_of[self.op as usize].iter().map(move |&form| wanted.in_form(form));
        forms.filter(move |form| form.row().types == wanted.row().types && form.encode().is_some())
    }
}
