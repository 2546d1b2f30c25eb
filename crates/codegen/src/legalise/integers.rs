//! Integer arithmetic on any number of words. With one word, or with constants, most of it folds away.

use smallvec::smallvec;
use tsugi_base::Result;

use super::{Legaliser, Words};
use crate::control::Test;
use crate::ir::Signedness::{self, Signed, Unsigned};
use crate::ir::{BinaryOp, Relation};
use crate::unsupported;
use crate::words::{ONE, Op, Word, ZERO};

/// How many bits of a number lie in its top word.
pub fn top_bits(bits: u32) -> u32 {
    (bits - 1) % 32 + 1
}

/// A small constant of the given width.
pub fn constant(value: i32, bits: u32) -> Words {
    (0..bits.div_ceil(32)).map(|index| Word::Constant(if index == 0 { value } else { value >> 31 })).collect()
}

impl Legaliser<'_> {
    pub(super) fn integer_binary(&mut self, op: BinaryOp, bits: u32, left: Words, right: Words) -> Result<Words> {
        Ok(match op {
            BinaryOp::Add => self.add(&left, &right),
            // An offset folds into a load or a store only as a sum.
            BinaryOp::DisjointOr if bits == 32 && matches!(right[0], Word::Constant(_)) => self.add(&left, &right),
            BinaryOp::Sub => self.subtract(&left, &right),
            BinaryOp::Mul => self.multiply(&left, &right),
            BinaryOp::And => self.wordwise(Op::And, &left, &right),
            BinaryOp::Or | BinaryOp::DisjointOr => self.wordwise(Op::Or, &left, &right),
            BinaryOp::Xor => self.wordwise(Op::Xor, &left, &right),
            BinaryOp::Shl | BinaryOp::Shr(_) => {
                let amount = if bits < 5 { self.extend(&right, bits, Unsigned)[0] } else { right[0] };
                match op {
                    BinaryOp::Shr(signedness) => self.shift_right(&left, bits, amount, signedness),
                    _ => self.shift_left(&left, amount),
                }
            }
            BinaryOp::Div(signedness) => self.divide(&left, &right, bits, signedness, false)?,
            BinaryOp::Rem(signedness) => self.divide(&left, &right, bits, signedness, true)?,
        })
    }

    /// Fills the top word.
    pub(super) fn extend(&mut self, words: &[Word], bits: u32, extension: Signedness) -> Words {
        let mut words = Words::from(words);
        let top = words.last_mut().expect("a scalar has a word");
        *top = self.build.extend_word(*top, top_bits(bits), extension);
        words
    }

    /// When the width grows, the result fills its top word.
    pub(super) fn resize(&mut self, words: &[Word], from: u32, to: u32, extension: Signedness) -> Words {
        let count = to.div_ceil(32) as usize;
        if to <= from {
            return words[..count].into();
        }
        let mut words = self.extend(words, from, extension);
        if count > words.len() {
            let fill = self.fill_above(&words, extension);
            words.resize(count, fill);
        }
        words
    }

    /// The word that would come next in a number that fills its top word.
    pub(super) fn fill_above(&mut self, words: &[Word], extension: Signedness) -> Word {
        if extension == Signed { self.build.op_constant(Op::Sar, words[words.len() - 1], 31) } else { ZERO }
    }

    /// For operations that either extension serves.
    pub(super) fn cheaper_extension(&self, bits: u32, values: &[&[Word]]) -> Signedness {
        let spare = 32 - top_bits(bits);
        let cost = |signedness| {
            let tops = values.iter().map(|words| words[words.len() - 1]).filter(|top| matches!(top, Word::Node(_)));
            let cost = |known: crate::words::Known| match signedness {
                Signed => 2 * u32::from(known.sign_bits <= spare),
                Unsigned => u32::from(known.possible_ones.leading_zeros() < spare),
            };
            tops.map(|top| cost(self.build.function.known(top))).sum::<u32>()
        };
        if cost(Signed) < cost(Unsigned) { Signed } else { Unsigned }
    }

    pub(super) fn wordwise(&mut self, op: Op, left: &[Word], right: &[Word]) -> Words {
        left.iter().zip(right).map(|(&left, &right)| self.build.op(op, left, right)).collect()
    }

    pub(super) fn with_top_word(&mut self, op: Op, mut words: Words, constant: i32) -> Words {
        let top = words.last_mut().expect("a scalar has a word");
        *top = self.build.op_constant(op, *top, constant);
        words
    }

    pub(super) fn select(&mut self, condition: Word, then: &[Word], otherwise: &[Word]) -> Words {
        then.iter().zip(otherwise).map(|(&then, &otherwise)| self.build.select(condition, then, otherwise)).collect()
    }

    /// RISC-V has no carry flag: a sum has wrapped when it is below an addend.
    pub(super) fn add(&mut self, left: &[Word], right: &[Word]) -> Words {
        let (mut sums, mut carry) = (Words::new(), ZERO);
        for (&left_word, &right_word) in left.iter().zip(right) {
            let partial = self.build.op(Op::Add, left_word, right_word);
            let sum = self.build.op(Op::Add, partial, carry);
            sums.push(sum);
            if sums.len() < left.len() {
                let first = self.build.op(Op::Ltu, partial, if left_word == ZERO { ZERO } else { right_word });
                let second = self.build.op(Op::Ltu, sum, partial);
                carry = self.build.op(Op::Or, first, second);
            }
        }
        sums
    }

    pub(super) fn subtract(&mut self, left: &[Word], right: &[Word]) -> Words {
        let (mut differences, mut borrow) = (Words::new(), ZERO);
        for (&left_word, &right_word) in left.iter().zip(right) {
            let partial = self.build.op(Op::Sub, left_word, right_word);
            differences.push(self.build.op(Op::Sub, partial, borrow));
            if differences.len() < left.len() {
                let first = self.build.op(Op::Ltu, left_word, right_word);
                let second = self.build.op(Op::Ltu, partial, borrow);
                borrow = self.build.op(Op::Or, first, second);
            }
        }
        differences
    }

    pub(super) fn multiply(&mut self, left: &[Word], right: &[Word]) -> Words {
        if let (&[left_low, left_high], &[right_low, right_high]) = (left, right) {
            if !self.rules.has(Op::Mulhu) {
                return self.library("__muldi3", &[left, right], 2);
            }
            let high = match (self.is_signed_word(left), self.is_signed_word(right)) {
                (true, true) if self.rules.has(Op::Mulh) => self.build.op(Op::Mulh, left_low, right_low),
                (true, _) if right_high == ZERO && self.rules.has(Op::Mulhsu) => {
                    self.build.op(Op::Mulhsu, left_low, right_low)
                }
                (_, true) if left_high == ZERO && self.rules.has(Op::Mulhsu) => {
                    self.build.op(Op::Mulhsu, right_low, left_low)
                }
                _ => {
                    let products = [
                        (Op::Mul, left_high, right_low),
                        (Op::Mul, left_low, right_high),
                        (Op::Mulhu, left_low, right_low),
                    ];
                    products.into_iter().fold(ZERO, |sum, (op, left, right)| {
                        let product = self.word_op(op, left, right);
                        self.build.op(Op::Add, sum, product)
                    })
                }
            };
            return smallvec![self.word_op(Op::Mul, left_low, right_low), high];
        }
        // Long multiplication, a row for each word on the left.
        let mut total: Words = smallvec![ZERO; left.len()];
        for (row, &factor) in left.iter().enumerate() {
            for (op, start) in [(Op::Mul, row), (Op::Mulhu, row + 1)] {
                let products: Words =
                    right[..left.len() - start].iter().map(|&word| self.word_op(op, factor, word)).collect();
                let sums = self.add(&total[start..], &products);
                total[start..].copy_from_slice(&sums);
            }
        }
        total
    }

    /// Whether a pair is the sign extension of its low word.
    fn is_signed_word(&self, pair: &[Word]) -> bool {
        let function = &self.build.function;
        match (pair[0], pair[1]) {
            (Word::Constant(low), Word::Constant(high)) => high == low >> 31,
            (low, high) => function.operands_of(Op::Sar, high) == Some((low, Word::Constant(31))),
        }
    }

    pub(super) fn divide(
        &mut self,
        left: &[Word],
        right: &[Word],
        bits: u32,
        signedness: Signedness,
        wants_remainder: bool,
    ) -> Result<Words> {
        let (left, right) = (self.extend(left, bits, signedness), self.extend(right, bits, signedness));
        if let Word::Constant(divisor @ 1..) = right[0]
            && divisor.count_ones() == 1
            && right[1..].iter().all(|&word| word == ZERO)
        {
            // A shift rounds down, and C rounds towards zero.
            let sign = self.fill_above(&left, signedness);
            let mut bias = constant(0, bits);
            bias[0] = self.build.op_constant(Op::And, sign, divisor - 1);
            let rounded = self.add(&left, &bias);
            if !wants_remainder {
                return Ok(self.shift_right(
                    &rounded,
                    32 * left.len() as u32,
                    Word::Constant(divisor.ilog2() as i32),
                    signedness,
                ));
            }
            let low_bits = self.wordwise(Op::And, &rounded, &constant(divisor - 1, bits));
            return Ok(self.subtract(&low_bits, &bias));
        }
        let (op, name) = match (signedness, wants_remainder) {
            (Signed, false) => (Op::Div, "__divdi3"),
            (Signed, true) => (Op::Rem, "__moddi3"),
            (Unsigned, false) => (Op::Divu, "__udivdi3"),
            (Unsigned, true) => (Op::Remu, "__umoddi3"),
        };
        match left.len() {
            1 => Ok(smallvec![self.word_op(op, left[0], right[0])]),
            2 => Ok(self.library(name, &[&left, &right], 2)),
            _ => Err(unsupported("divisions of more than 64 bits")),
        }
    }

    pub(super) fn shift_left(&mut self, words: &[Word], amount: Word) -> Words {
        self.shift(words, amount, [Op::Shl, Op::Shl, Op::Shr], ZERO)
    }

    pub(super) fn shift_right(&mut self, words: &[Word], bits: u32, amount: Word, signedness: Signedness) -> Words {
        let mut words = self.extend(words, bits, signedness);
        let fill = if words.len() > 1 { self.fill_above(&words, signedness) } else { ZERO };
        words.reverse();
        let mut words =
            self.shift(&words, amount, [if signedness == Signed { Op::Sar } else { Op::Shr }, Op::Shr, Op::Shl], fill);
        words.reverse();
        words
    }

    /// Moves bits towards the end of `words`: first by less than a word, and then by whole words.
    fn shift(&mut self, words: &[Word], amount: Word, [first, forward, backward]: [Op; 3], fill: Word) -> Words {
        let within = if let Word::Constant(amount) = amount { Word::Constant(amount & 31) } else { amount };
        let mut shifted: Words = smallvec![self.build.op(first, words[0], within)];
        for pair in words.windows(2) {
            // Two steps, because a shift by 32 would shift by nothing.
            let (rest, halfway) = (self.build.op_constant(Op::Xor, within, 31), self.build.op(backward, pair[0], ONE));
            let (own, carried) = (self.build.op(forward, pair[1], within), self.build.op(backward, halfway, rest));
            shifted.push(self.build.op(Op::Or, own, carried));
        }
        for step in (0..).map(|power| 1usize << power).take_while(|&step| step < words.len()) {
            let bit = self.build.op_constant(Op::And, amount, 32 * step as i32);
            let moved: Words = std::iter::repeat_n(fill, step).chain(shifted.iter().copied()).collect();
            let is_set = self.build.test(Test::Ne, bit, ZERO);
            shifted = self.select(is_set, &moved, &shifted);
        }
        shifted
    }

    pub(super) fn compare(&mut self, relation: Relation, bits: u32, left: &[Word], right: &[Word]) -> Word {
        let (signedness, left, right, is_inverted) = match relation {
            Relation::Equal => return self.equality(Test::Eq, bits, left, right),
            Relation::NotEqual => return self.equality(Test::Ne, bits, left, right),
            Relation::Less(signedness) => (signedness, left, right, false),
            Relation::Greater(signedness) => (signedness, right, left, false),
            Relation::LessOrEqual(signedness) => (signedness, right, left, true),
            Relation::GreaterOrEqual(signedness) => (signedness, left, right, true),
        };
        // Sign extension keeps the unsigned order too.
        let extension = if signedness == Signed { Signed } else { self.cheaper_extension(bits, &[left, right]) };
        let (left, right) = (self.extend(left, bits, extension), self.extend(right, bits, extension));
        let mut is_less = ZERO;
        for (index, (&left_word, &right_word)) in left.iter().zip(&right).enumerate() {
            let op = if signedness == Signed && index + 1 == left.len() { Op::Lt } else { Op::Ltu };
            let word_is_less = self.build.op(op, left_word, right_word);
            is_less = if is_less == ZERO {
                word_is_less
            } else if op == Op::Ltu && (left_word == ZERO || right_word == ZERO) {
                // Against a word of zeros, any other word settles the order.
                let is_equal = self.build.test(Test::Eq, left_word, right_word);
                self.build.select(is_equal, is_less, if left_word == ZERO { ONE } else { ZERO })
            } else {
                let is_equal = self.build.test(Test::Eq, left_word, right_word);
                self.build.select(is_equal, is_less, word_is_less)
            };
        }
        self.build.op_constant(Op::Xor, is_less, is_inverted.into())
    }

    fn equality(&mut self, test: Test, bits: u32, left: &[Word], right: &[Word]) -> Word {
        let extension = self.cheaper_extension(bits, &[left, right]);
        let (left, right) = (self.extend(left, bits, extension), self.extend(right, bits, extension));
        let differences = self.wordwise(Op::Xor, &left, &right);
        let any = differences.into_iter().fold(ZERO, |any, difference| self.build.op(Op::Or, any, difference));
        self.build.test(test, any, ZERO)
    }

    /// The result of `+`, `-` or `*`, and whether the true result does not fit.
    pub(super) fn with_overflow(
        &mut self,
        op: BinaryOp,
        bits: u32,
        operands: [&[Word]; 2],
        signedness: Signedness,
    ) -> Result<(Words, Word)> {
        let exact_bits = if op == BinaryOp::Mul { 2 * bits } else { bits + 1 }.next_multiple_of(32);
        let [left, right] = operands.map(|words| self.resize(words, bits, exact_bits, signedness));
        let exact = self.integer_binary(op, exact_bits, left, right)?;
        let result = self.resize(&exact, exact_bits, bits, signedness);
        let kept = self.resize(&result, bits, exact_bits, signedness);
        Ok((result, self.compare(Relation::NotEqual, exact_bits, &exact, &kept)))
    }

    pub(super) fn saturating(
        &mut self,
        op: BinaryOp,
        bits: u32,
        operands: [&[Word]; 2],
        signedness: Signedness,
    ) -> Result<Words> {
        let (result, has_overflowed) = self.with_overflow(op, bits, operands, signedness)?;
        let limit = match signedness {
            Unsigned => constant(if op == BinaryOp::Add { -1 } else { 0 }, bits),
            // A result that has wrapped has the wrong sign.
            Signed => {
                let wrapped = self.extend(&result, bits, Signed);
                let sign = self.fill_above(&wrapped, Signed);
                self.with_top_word(Op::Xor, smallvec![sign; result.len()], 1 << (top_bits(bits) - 1))
            }
        };
        Ok(self.select(has_overflowed, &limit, &result))
    }

    pub(super) fn extreme(&mut self, op: Op, bits: u32, left: &[Word], right: &[Word]) -> Words {
        let signedness = if matches!(op, Op::Min | Op::Max) { Signed } else { Unsigned };
        let (left, right) = (self.extend(left, bits, signedness), self.extend(right, bits, signedness));
        if left.len() == 1 {
            return smallvec![self.word_op(op, left[0], right[0])];
        }
        let is_less = self.compare(Relation::Less(signedness), bits, &left, &right);
        if matches!(op, Op::Min | Op::Minu) {
            self.select(is_less, &left, &right)
        } else {
            self.select(is_less, &right, &left)
        }
    }

    pub(super) fn absolute(&mut self, bits: u32, words: &[Word]) -> Words {
        let words = self.extend(words, bits, Signed);
        if words.len() == 1 && self.rules.has(Op::Abs) {
            return smallvec![self.build.op(Op::Abs, words[0], ZERO)];
        }
        let signs: Words = smallvec![self.fill_above(&words, Signed); words.len()];
        let flipped = self.wordwise(Op::Xor, &words, &signs);
        self.subtract(&flipped, &signs)
    }
}
