//! Counting, reversing and funnelling the bits of an integer of any width.

use smallvec::smallvec;
use tsugi_base::Result;

use super::integers::{constant, top_bits};
use super::{Legaliser, Words};
use crate::control::Test;
use crate::ir::Signedness::Unsigned;
use crate::ir::{Predicate, Relation, ValueId};
use crate::words::{ONE, Op, Word, ZERO};

impl Legaliser<'_> {
    /// `op` is `Ctpop`, `Ctlz` or `Cttz`.
    pub(super) fn count_bits(&mut self, op: Op, bits: u32, words: &[Word]) -> Words {
        let spare = 32 - top_bits(bits) as i32;
        let mut words = match op {
            // A one just past the top stops the count at the width.
            Op::Cttz => self.with_top_word(Op::Or, words.into(), 1i32.unbounded_shl(top_bits(bits))),
            _ => self.extend(words, bits, Unsigned),
        };
        if op == Op::Cttz {
            words.reverse();
        }
        let mut total = ZERO;
        for (index, &word) in words.iter().enumerate() {
            // The words seen so far lie beyond this one, and count only if it is all zeros.
            if op != Op::Ctpop && index > 0 {
                let is_empty = self.build.test(Test::Eq, word, ZERO);
                total = self.build.select(is_empty, total, ZERO);
            }
            let count = self.word_op(op, word, ZERO);
            total = self.build.op(Op::Add, total, count);
        }
        let mut result = constant(0, bits);
        result[0] = self.build.op_constant(Op::Sub, total, if op == Op::Ctlz { spare } else { 0 });
        if let (Op::Ctpop, &[word], Word::Node(_)) = (op, &words[..], result[0]) {
            self.counted.insert(result[0], word);
        }
        result
    }

    /// Clang turns the test for a power of two into a count of ones, which takes a dozen instructions to make.
    pub(super) fn compare_bit_count(&mut self, predicate: Predicate, count: ValueId, limit: ValueId) -> Option<Word> {
        let (Predicate::Integer(relation), Some(limit)) = (predicate, self.source.value(limit).number()) else {
            return None;
        };
        let (words, 8..=32) = self.integer(count).ok()? else { return None };
        let &word = self.counted.get(&words[0]).filter(|_| !self.rules.has(Op::Ctpop))?;
        let (op, test) = match (relation, limit) {
            (Relation::Less(Unsigned), 2) => (Op::And, Test::Eq),
            (Relation::Greater(Unsigned), 1) => (Op::And, Test::Ne),
            (Relation::Equal, 1) => (Op::Xor, Test::Ltu),
            (Relation::NotEqual, 1) => (Op::Xor, Test::Geu),
            _ => return None,
        };
        let below = self.build.op(Op::Sub, word, ONE);
        let combined = self.build.op(op, word, below);
        Some(self.build.test(test, if op == Op::And { ZERO } else { below }, combined))
    }

    /// `op` is `Bswap` or `Bitreverse`.
    pub(super) fn reverse(&mut self, op: Op, bits: u32, words: &[Word]) -> Words {
        if op == Op::Bswap && bits == 16 && !self.rules.has(op) {
            let (raised, lowered) =
                (self.shift_left(words, Word::Constant(8)), self.shift_right(words, 16, Word::Constant(8), Unsigned));
            return self.wordwise(Op::Or, &raised, &lowered);
        }
        let reversed: Words = words.iter().rev().map(|&word| self.word_op(op, word, ZERO)).collect();
        self.shift_right(&reversed, bits.next_multiple_of(32), Word::Constant(32 - top_bits(bits) as i32), Unsigned)
    }

    /// Shifts `high:low` by `amount` modulo the width, and keeps the half that the bits move into.
    /// `op` is `Rotl` or `Rotr`, which is what it comes to when the halves are equal.
    pub(super) fn funnel_shift(&mut self, op: Op, bits: u32, [high, low, amount]: [&[Word]; 3]) -> Result<Words> {
        if bits == 32 && high == low {
            return Ok(smallvec![self.word_op(op, high[0], amount[0])]);
        }
        let amount = self.resize(amount, bits, bits.max(32), Unsigned);
        let amount = match amount[..] {
            [Word::Constant(amount)] => Word::Constant((amount as u32 % bits) as i32),
            _ if bits.is_power_of_two() => self.build.op_constant(Op::And, amount[0], bits as i32 - 1),
            _ => self.divide(&amount, &constant(bits as i32, bits), bits.max(32), Unsigned, true)?[0],
        };
        // The other half moves in two steps, because a shift by the whole width is not defined.
        let rest = self.build.op(Op::Sub, Word::Constant(bits as i32 - 1), amount);
        let (high, low) = if op == Op::Rotl {
            let halfway = self.shift_right(low, bits, ONE, Unsigned);
            (self.shift_left(high, amount), self.shift_right(&halfway, bits, rest, Unsigned))
        } else {
            let halfway = self.shift_left(high, ONE);
            (self.shift_left(&halfway, rest), self.shift_right(low, bits, amount, Unsigned))
        };
        Ok(self.wordwise(Op::Or, &high, &low))
    }
}
