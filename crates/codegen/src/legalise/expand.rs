//! Operations on one word that a core may lack. Each stays whole if the instruction table has it.

use super::Legaliser;
use crate::words::{ALL_ONES, ONE, Op, Word, ZERO};

/// A library multiply costs a call and a loop, so this many shifts and adds are always faster.
const MAX_MULTIPLY_TERMS: usize = 6;

impl Legaliser<'_> {
    /// `right` is zero for an operation with one operand.
    pub(super) fn word_op(&mut self, op: Op, left: Word, right: Word) -> Word {
        let (left, right) =
            if op.is_commutative() && matches!(left, Word::Constant(_)) { (right, left) } else { (left, right) };
        if let Some(product) = self.multiply_by_constant(op, left, right) {
            return product;
        }
        if self.rules.covers(&self.build.function, op, [left, right]) {
            return self.build.op(op, left, right);
        }
        match op {
            Op::Mul => self.library("__mulsi3", &[&[left], &[right]], 1)[0],
            Op::Mulhu => self.library("__muldi3", &[&[left, ZERO], &[right, ZERO]], 2)[1],
            Op::Div => self.library("__divsi3", &[&[left], &[right]], 1)[0],
            Op::Divu => self.library("__udivsi3", &[&[left], &[right]], 1)[0],
            Op::Rem => self.library("__modsi3", &[&[left], &[right]], 1)[0],
            Op::Remu => self.library("__umodsi3", &[&[left], &[right]], 1)[0],
            Op::Min | Op::Minu | Op::Max | Op::Maxu => {
                let is_less =
                    self.build.op(if matches!(op, Op::Min | Op::Max) { Op::Lt } else { Op::Ltu }, left, right);
                let (then, otherwise) = if matches!(op, Op::Min | Op::Minu) { (left, right) } else { (right, left) };
                self.build.select(is_less, then, otherwise)
            }
            Op::Rotl | Op::Rotr => self.rotate(op, left, right),
            Op::Ctpop => self.count_ones(left),
            Op::Ctlz => {
                let smeared =
                    [1, 2, 4, 8, 16].into_iter().fold(left, |word, amount| self.with_shifted(Op::Or, word, amount));
                let leading = self.build.op(Op::Xor, smeared, ALL_ONES);
                self.word_op(Op::Ctpop, leading, ZERO)
            }
            Op::Cttz => {
                let (below, inverse) = (self.build.op(Op::Sub, left, ONE), self.build.op(Op::Xor, left, ALL_ONES));
                let trailing = self.build.op(Op::And, below, inverse);
                self.word_op(Op::Ctpop, trailing, ZERO)
            }
            Op::Bswap => {
                let swapped = self.swap_groups(left, 8, 0x00ff_00ff);
                self.word_op(Op::Rotr, swapped, Word::Constant(16))
            }
            Op::Bitreverse => {
                let bytes = self.word_op(Op::Bswap, left, ZERO);
                let groups = [(4, 0x0f0f_0f0f), (2, 0x3333_3333), (1, 0x5555_5555)];
                groups.into_iter().fold(bytes, |word, (width, mask)| self.swap_groups(word, width, mask))
            }
            _ => unreachable!("{op:?} is built only when the table has it"),
        }
    }

    fn multiply_by_constant(&mut self, op: Op, left: Word, right: Word) -> Option<Word> {
        let factor = match (op, right) {
            (Op::Mulhu, ZERO | ONE) => return Some(ZERO),
            (Op::Mul, Word::Constant(factor)) => factor,
            _ => return None,
        };
        // Signed binary digits: a run of ones is one subtraction and one addition.
        let (mut terms, mut rest) = (Vec::new(), factor);
        while rest != 0 {
            let shift = rest.trailing_zeros();
            let is_run = shift < 31 && rest >> shift & 3 == 3;
            terms.push((if is_run { Op::Sub } else { Op::Add }, shift as i32));
            rest = if is_run { rest.wrapping_add(1 << shift) } else { rest.wrapping_sub(1 << shift) };
        }
        let is_one_shift_and_add = terms.len() == 2 && terms[0].1 == 0;
        if terms.len()
            > if self.rules.has(Op::Mul) { 1 + usize::from(is_one_shift_and_add) } else { MAX_MULTIPLY_TERMS }
        {
            return None;
        }
        terms.sort_by_key(|term| term.0 == Op::Sub);
        Some(terms.into_iter().fold(ZERO, |sum, (op, shift)| {
            let term = self.build.op_constant(Op::Shl, left, shift);
            self.build.op(op, sum, term)
        }))
    }

    fn rotate(&mut self, op: Op, word: Word, amount: Word) -> Word {
        let (opposite, forward, backward) =
            if op == Op::Rotl { (Op::Rotr, Op::Shl, Op::Shr) } else { (Op::Rotl, Op::Shr, Op::Shl) };
        let [amount, rest] = [amount, self.build.op(Op::Sub, ZERO, amount)].map(|amount| match amount {
            Word::Constant(amount) => Word::Constant(amount & 31),
            variable => variable,
        });
        if self.rules.covers(&self.build.function, opposite, [word, rest]) {
            return self.build.op(opposite, word, rest);
        }
        let (moved, wrapped) = (self.build.op(forward, word, amount), self.build.op(backward, word, rest));
        self.build.op(Op::Or, moved, wrapped)
    }

    /// Adds neighbouring counts, in fields that double in width.
    fn count_ones(&mut self, word: Word) -> Word {
        let odd_bits = self.field(word, 1, 0x5555_5555);
        let pairs = self.build.op(Op::Sub, word, odd_bits);
        let (even_pairs, odd_pairs) = (self.field(pairs, 0, 0x3333_3333), self.field(pairs, 2, 0x3333_3333));
        let nibbles = self.build.op(Op::Add, even_pairs, odd_pairs);
        let bytes = self.with_shifted(Op::Add, nibbles, 4);
        let bytes = self.field(bytes, 0, 0x0f0f_0f0f);
        let total = [8, 16].into_iter().fold(bytes, |word, amount| self.with_shifted(Op::Add, word, amount));
        self.field(total, 0, 63)
    }

    fn swap_groups(&mut self, word: Word, width: i32, mask: i32) -> Word {
        let (lowered, low_groups) = (self.field(word, width, mask), self.field(word, 0, mask));
        let raised = self.build.op_constant(Op::Shl, low_groups, width);
        self.build.op(Op::Or, lowered, raised)
    }

    fn field(&mut self, word: Word, shift: i32, mask: i32) -> Word {
        let lowered = self.build.op_constant(Op::Shr, word, shift);
        self.build.op_constant(Op::And, lowered, mask)
    }

    fn with_shifted(&mut self, op: Op, word: Word, amount: i32) -> Word {
        let lowered = self.build.op_constant(Op::Shr, word, amount);
        self.build.op(op, word, lowered)
    }
}
