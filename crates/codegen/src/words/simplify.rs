//! Identities and known bits. Clang has optimised the program; these only clear up after legalising.

use super::Word::Constant;
use super::*;

impl Builder<'_> {
    /// A constant operand of a commutative operation is on the right.
    pub(super) fn simplify(&mut self, op: Op, left: Word, right: Word) -> Option<Word> {
        if let (Constant(left), Constant(right)) = (left, right)
            && let Some(value) = fold(op, left, right)
        {
            return Some(Constant(value));
        }
        match (op, left, right) {
            (Op::Shl | Op::Shr | Op::Sar, _, Constant(amount)) => self.simplify_shift(op, left, amount & 31),
            (_, _, Constant(constant)) => self.simplify_with_constant(op, left, constant),
            (Op::Sub | Op::Xor | Op::Lt | Op::Ltu, ..) if left == right => Some(ZERO),
            (Op::And | Op::Or, ..) if left == right => Some(left),
            (Op::Ltu, ALL_ONES, _) => Some(ZERO),
            (Op::Lt, ALL_ONES, _) => {
                self.function.operands_of(Op::Sar, right).map(|(whole, _)| self.op(op, left, whole))
            }
            (Op::Ltu, ZERO, _) => match self.function.operands_of(Op::Sub, right) {
                Some((ZERO, negated)) => Some(self.op(op, ZERO, negated)),
                _ => self.function.is_boolean(right).then_some(right),
            },
            (Op::Shl | Op::Shr | Op::Sar, ..) => match self.function.operands_of(Op::And, right)? {
                (amount, Constant(mask)) if mask & 31 == 31 => Some(self.op(op, left, amount)),
                _ => None,
            },
            _ => None,
        }
    }

    fn simplify_with_constant(&mut self, op: Op, left: Word, constant: i32) -> Option<Word> {
        let possible = self.function.known(left).possible_ones as i32;
        Some(match (op, self.function.node(left), constant) {
            (Op::Add | Op::Or | Op::Xor, _, 0) => left,
            (Op::And, ..) if possible & !constant == 0 => left,
            (Op::Or, _, -1) => ALL_ONES,
            (Op::Ltu, _, 0) => ZERO,
            (Op::Lt, Some(Node::Pure(Op::Sar, [whole, ..])), 0) => self.op(op, whole, ZERO),
            (Op::Ltu, Some(Node::Pure(Op::Sub, [ZERO, negated, _])), 1) => self.op(op, negated, ONE),
            (Op::Ltu, ..) if (possible as u32) < constant as u32 => ONE,
            (Op::Ltu, _, 1) if possible == 1 => self.op(Op::Xor, left, ONE),
            (Op::Sub, ..) => self.op_constant(Op::Add, left, constant.wrapping_neg()),
            (Op::Add, Some(Node::Address(address)), _) => {
                self.address(address.base, address.offset.wrapping_add(constant))
            }
            (Op::Add | Op::And | Op::Or | Op::Xor, Some(Node::Pure(inner, [operand, Constant(first), _])), _)
                if inner == op =>
            {
                // A large constant that several small offsets share is cheaper than a large one for each.
                let combined =
                    fold(op, first, constant).filter(|&combined| is_small(combined) || !is_small(constant))?;
                self.op_constant(op, operand, combined)
            }
            // A wide field takes two shifts, which is less than a shift, a mask and the making of the mask.
            (Op::And, Some(Node::Pure(Op::Shr, [operand, Constant(amount @ 1..32), _])), 2048..)
                if constant & constant.wrapping_add(1) == 0 && constant.leading_zeros() as i32 > amount =>
            {
                let spare = constant.leading_zeros() as i32;
                let raised = self.op_constant(Op::Shl, operand, spare - amount);
                self.op_constant(Op::Shr, raised, spare)
            }
            (Op::And, ..) if !is_small(constant) => {
                let small = [constant & possible, constant | !possible].into_iter().find(|&mask| is_small(mask))?;
                self.op_constant(op, left, small)
            }
            _ => return None,
        })
    }

    fn simplify_shift(&mut self, op: Op, left: Word, amount: i32) -> Option<Word> {
        let known = self.function.known(left);
        Some(match (op, self.function.node(left)) {
            _ if amount == 0 => left,
            (Op::Sar, _) if known.sign_bits == 32 => left,
            (Op::Sar, _) if known.possible_ones as i32 >= 0 => self.op_constant(Op::Shr, left, amount),
            (_, Some(Node::Pure(inner, [operand, Constant(first), _]))) if inner == op => match (first & 31) + amount {
                total if total < 32 || op == Op::Sar => self.op_constant(op, operand, total.min(31)),
                _ => ZERO,
            },
            // The mask clears only bits that are shifted out.
            (Op::Shl, Some(Node::Pure(Op::And, [operand, Constant(mask), _]))) if !mask << amount == 0 => {
                self.op_constant(op, operand, amount)
            }
            _ => return None,
        })
    }

    pub(super) fn simplify_select(&mut self, condition: Word, then: Word, otherwise: Word) -> Option<Word> {
        let are_boolean = self.function.is_boolean(then) && self.function.is_boolean(otherwise);
        Some(match (condition, then, otherwise) {
            (ZERO, ..) => otherwise,
            (Constant(_), ..) => then,
            _ if then == otherwise => then,
            (_, _, ZERO) if are_boolean => self.op(Op::And, condition, then),
            (_, ONE, _) if are_boolean => self.op(Op::Or, condition, otherwise),
            (_, ZERO, _) | (_, _, ONE) if are_boolean => {
                let inverse = self.op(Op::Xor, condition, ONE);
                self.select(inverse, otherwise, then)
            }
            (_, Constant(high), Constant(low)) if high.wrapping_sub(low) == 1 => self.op(Op::Add, condition, otherwise),
            (_, Constant(low), Constant(high)) if high.wrapping_sub(low) == 1 => self.op(Op::Sub, otherwise, condition),
            _ => return None,
        })
    }

    pub(super) fn infer(&self, op: Op, operands: [Word; 3]) -> Known {
        let [left, right, third] = operands.map(|word| self.function.known(word));
        let shared_signs = left.sign_bits.min(right.sign_bits);
        let up_to =
            |largest: u64| u32::try_from(largest).map_or(!0, |largest| (!0u32).unbounded_shr(largest.leading_zeros()));
        let (left_largest, right_largest) = (u64::from(left.possible_ones), u64::from(right.possible_ones));
        match (op, operands[1]) {
            (Op::And, _) => Known::new(left.possible_ones & right.possible_ones, shared_signs),
            (Op::Or | Op::Xor | Op::Min | Op::Max | Op::Minu | Op::Maxu, _) => {
                Known::new(left.possible_ones | right.possible_ones, shared_signs)
            }
            (Op::Select, _) => {
                Known::new(right.possible_ones | third.possible_ones, right.sign_bits.min(third.sign_bits))
            }
            (Op::Add, _) => Known::new(up_to(left_largest + right_largest), shared_signs - 1),
            (Op::Sub, _) if operands[0] == ZERO && right_largest == 1 => Known::new(!0, 32),
            (Op::Sub, _) => Known::new(!0, shared_signs - 1),
            (Op::Mul, _) => Known::new(up_to(left_largest * right_largest), 1),
            (Op::Mulhu, _) => Known::new(up_to((left_largest * right_largest) >> 32), 1),
            (Op::Shl, Constant(amount)) => {
                Known::new(left.possible_ones << (amount & 31), left.sign_bits.saturating_sub(amount as u32 & 31))
            }
            (Op::Shr, Constant(amount)) => Known::new(left.possible_ones >> (amount & 31), 1),
            (Op::Sar, Constant(amount)) => Known::new(!0, left.sign_bits + (amount as u32 & 31)),
            (Op::Shr | Op::Remu, _) => Known::new(up_to(left_largest), 1),
            (Op::Sar, _) => Known::new(up_to(left_largest), left.sign_bits),
            (Op::Lt | Op::Ltu, _) => Known::new(1, 1),
            (Op::Ctlz | Op::Cttz | Op::Ctpop, _) => Known::new(63, 1),
            _ => Known::NOTHING,
        }
    }
}

fn fold(op: Op, left: i32, right: i32) -> Option<i32> {
    Some(match op {
        Op::Add => left.wrapping_add(right),
        Op::Sub => left.wrapping_sub(right),
        Op::Mul => left.wrapping_mul(right),
        Op::And => left & right,
        Op::Or => left | right,
        Op::Xor => left ^ right,
        Op::Shl => left << (right & 31),
        Op::Shr => (left as u32 >> (right & 31)) as i32,
        Op::Sar => left >> (right & 31),
        Op::Lt => (left < right).into(),
        Op::Ltu => ((left as u32) < right as u32).into(),
        _ => return None,
    })
}
