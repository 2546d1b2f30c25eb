//! Soft float: `float`, `double` and `long double` are integers that libgcc and libm know how to work on.

use smallvec::smallvec;
use tsugi_base::{Result, bail};

use super::integers::constant;
use super::{Legaliser, Words};
use crate::control::Test;
use crate::ir::{BinaryOp, Relation, Signedness};
use crate::unsupported;
use crate::words::{ALL_ONES, ONE, Op, Word, ZERO};

/// GCC's name for a float's format, as in `__adddf3`.
pub fn mode(bits: u32) -> &'static str {
    by_width(bits, ["sf", "df", "tf"])
}

/// What ends the name of a libm function, as in `sqrtf`.
pub fn suffix(bits: u32) -> &'static str {
    by_width(bits, ["f", "", "l"])
}

fn by_width<T: Copy>(bits: u32, choices: [T; 3]) -> T {
    choices[bits.ilog2() as usize - 5]
}

fn integer_mode(bits: u32) -> Result<&'static str> {
    match bits {
        ..=32 => Ok("si"),
        33..=64 => Ok("di"),
        _ => Err(unsupported("conversions between floats and integers of more than 64 bits")),
    }
}

impl Legaliser<'_> {
    pub(super) fn float_binary(&mut self, op: BinaryOp, bits: u32, left: Words, right: Words) -> Result<Words> {
        let name = match op {
            BinaryOp::Add => format!("__add{}3", mode(bits)),
            BinaryOp::Sub => format!("__sub{}3", mode(bits)),
            BinaryOp::Mul => format!("__mul{}3", mode(bits)),
            BinaryOp::Div(Signedness::Signed) => format!("__div{}3", mode(bits)),
            BinaryOp::Rem(Signedness::Signed) => format!("fmod{}", suffix(bits)),
            _ => bail!("damaged bitcode: floats have no operation {op:?}"),
        };
        Ok(self.library(&name, &[&left, &right], left.len()))
    }

    /// See [`crate::ir::Predicate::Float`] for `outcomes`.
    pub(super) fn float_compare(&mut self, outcomes: u8, bits: u32, left: &[Word], right: &[Word]) -> Word {
        let (name, test, is_swapped) = match outcomes {
            0b0000 => return ZERO,
            0b0001 => ("eq", Test::Eq, false),
            0b0010 => ("gt", Test::Lt, true),
            0b0011 => ("ge", Test::Ge, false),
            0b0100 => ("lt", Test::Lt, false),
            0b0101 => ("le", Test::Ge, true),
            0b1000 => ("unord", Test::Ne, false),
            0b1001 => {
                let [unordered, equal] =
                    [0b1000, 0b0001].map(|outcomes| self.float_compare(outcomes, bits, left, right));
                return self.build.op(Op::Or, unordered, equal);
            }
            _ => {
                let inverse = self.float_compare(outcomes ^ 0b1111, bits, left, right);
                return self.build.op(Op::Xor, inverse, ONE);
            }
        };
        let order = self.library(&format!("__{name}{}2", mode(bits)), &[left, right], 1)[0];
        if is_swapped { self.build.test(test, ZERO, order) } else { self.build.test(test, order, ZERO) }
    }

    pub(super) fn float_to_integer(
        &mut self,
        words: Words,
        from: u32,
        to: u32,
        signedness: Signedness,
    ) -> Result<Words> {
        let unsigned = if signedness == Signedness::Unsigned { "uns" } else { "" };
        Ok(self.library(
            &format!("__fix{unsigned}{}{}", mode(from), integer_mode(to)?),
            &[&words],
            to.div_ceil(32) as usize,
        ))
    }

    pub(super) fn integer_to_float(
        &mut self,
        words: &[Word],
        from: u32,
        to: u32,
        signedness: Signedness,
    ) -> Result<Words> {
        let unsigned = if signedness == Signedness::Unsigned { "un" } else { "" };
        let words = self.extend(words, from, signedness);
        Ok(self.library(&format!("__float{unsigned}{}{}", integer_mode(from)?, mode(to)), &[&words], to as usize / 32))
    }

    pub(super) fn float_to_float(&mut self, words: Words, from: u32, to: u32) -> Words {
        if from == to {
            return words;
        }
        let verb = if to > from { "extend" } else { "trunc" };
        self.library(&format!("__{verb}{}{}2", mode(from), mode(to)), &[&words], to as usize / 32)
    }

    pub(super) fn copy_sign(&mut self, magnitude: Words, sign: &[Word]) -> Words {
        let sign = self.build.op_constant(Op::And, sign[sign.len() - 1], i32::MIN);
        let mut words = self.with_top_word(Op::And, magnitude, i32::MAX);
        let top = words.len() - 1;
        words[top] = self.build.op(Op::Or, words[top], sign);
        words
    }

    /// `llvm.is.fpclass`. Each class is a range of magnitudes, with one sign or with either.
    pub(super) fn is_in_classes(&mut self, words: Words, bits: u32, classes: i32) -> Word {
        let with_top = |top: i32, low: i32| {
            let mut words = constant(0, bits);
            words[bits as usize / 32 - 1] = Word::Constant(top);
            words[0] = Word::Constant(if bits == 32 { top | low } else { low });
            words
        };
        let smallest_normal = 1 << by_width(bits, [23, 20, 16]);
        let infinity = i32::MAX & -smallest_normal;
        // The first magnitude of each class, then its bit for positive and for negative numbers.
        let ranges = [
            (with_top(0, 0), 6, 5),
            (with_top(0, 1), 7, 4),
            (with_top(smallest_normal, 0), 8, 3),
            (with_top(infinity, 0), 9, 2),
            (with_top(infinity, 1), 0, 0),
            (with_top(infinity | smallest_normal >> 1, 0), 1, 1),
        ];
        let is_negative = self.build.op(Op::Lt, words[words.len() - 1], ZERO);
        let magnitude = self.with_top_word(Op::And, words, i32::MAX);
        let (mut answer, mut previous) = (ZERO, [ZERO; 2]);
        for (first, positive, negative) in ranges {
            let wanted = [positive, negative].map(|bit| Word::Constant(classes >> bit & 1));
            if std::mem::replace(&mut previous, wanted) != wanted {
                let has_reached =
                    self.compare(Relation::GreaterOrEqual(Signedness::Unsigned), bits, &magnitude, &first);
                let is_wanted = self.build.select(is_negative, wanted[1], wanted[0]);
                answer = self.build.select(has_reached, is_wanted, answer);
            }
        }
        answer
    }

    /// `llvm.fptosi.sat` and `llvm.fptoui.sat`, which `-fno-strict-float-cast-overflow` asks for.
    pub(super) fn saturating_conversion(
        &mut self,
        words: Words,
        from: u32,
        to: u32,
        signedness: Signedness,
    ) -> Result<Words> {
        let value_bits = to - u32::from(signedness == Signedness::Signed);
        let converted = self.float_to_integer(words.clone(), from, to, signedness)?;
        let (bias, shift) = by_width(from, [(127, 23), (1023, 20), (16383, 16)]);
        let mut bound = constant(0, from);
        bound[words.len() - 1] = Word::Constant((bias + value_bits as i32) << shift);
        let ones: Words = smallvec![ALL_ONES; converted.len()];
        let smallest = self.shift_left(&ones, Word::Constant(value_bits as i32));
        let (smallest, floor) = match signedness {
            Signedness::Signed => (smallest, self.with_top_word(Op::Xor, bound.clone(), i32::MIN)),
            Signedness::Unsigned => (constant(0, to), constant(0, from)),
        };
        let largest = self.wordwise(Op::Xor, &smallest, &ones);
        let cases = [(0b0011, &bound, largest), (0b0101, &floor, smallest), (0b1000, &words, constant(0, to))];
        Ok(cases.into_iter().fold(converted, |result, (outcomes, other, limit)| {
            let applies = self.float_compare(outcomes, from, &words, other);
            self.select(applies, &limit, &result)
        }))
    }
}
