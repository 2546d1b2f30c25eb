//! Arithmetic on values.

use tsugi_machine_code::{Operator, Shift};

use super::jumps::Table;
use super::value::{Base, Form, Value, common_stride};
use super::{Purpose, Walker};
use crate::analysis::flows::{Cut, Flow, Term};
use crate::analysis::origins::Origin;

/// Like a shift to the right, a division can be undone.
const QUOTIENT: Form = Form::ShiftedRight(0);

impl Walker<'_> {
    /// `purpose` names the variable that is made if the result may come from either operand.
    pub(super) fn compute(&mut self, operator: Operator, left: Value, right: Value, purpose: Purpose) -> Value {
        if let (Some(left), Some(right)) = (left.as_number(), right.as_number()) {
            return self.fold(operator, left, right).map_or(Value::ANY_NUMBER, |it| Value::number(self.abi.wrap(it)));
        }
        match (operator, left.as_number(), right.as_number()) {
            (Operator::Add, ..) => self.add(left, right, purpose),
            (Operator::Subtract, ..) => self.subtract(left, right),
            (Operator::Multiply, None, None) if left.form == QUOTIENT => left.blurred(Form::Masked),
            (Operator::Multiply, None, None) if right.form == QUOTIENT => right.blurred(Form::Masked),
            (Operator::Multiply, Some(factor), _) => self.scale(right, factor),
            (Operator::Multiply, _, Some(factor)) => self.scale(left, factor),
            (Operator::Multiply, ..) => Value::ANY_NUMBER,
            (Operator::And, Some(mask), _) => self.mask(right, mask),
            (Operator::And, _, Some(mask)) => self.mask(left, mask),
            (Operator::AndNot, _, Some(mask)) => self.mask(left, !mask),
            (Operator::Or, _, Some(bits)) => self.set_bits(left, bits),
            (Operator::Or, Some(bits), _) => self.set_bits(right, bits),
            (Operator::Shift(Shift::Left), _, Some(32..64)) => Value { offset: 0, ..self.scale(left, 1 << 24) },
            (Operator::Shift(Shift::Left), _, Some(amount @ 0..32)) => match left.form {
                Form::ShiftedRight(before) if i64::from(before) == amount => {
                    self.mask(Value { form: Form::Whole, ..left }, -1 << amount)
                }
                _ => self.scale(left, 1 << amount),
            },
            (Operator::Shift(Shift::Right | Shift::RightArithmetic), _, Some(amount @ 1..32))
                if matches!(left.form, Form::Whole | Form::Merged | Form::Masked) && left.base != Base::Number =>
            {
                Value { form: Form::ShiftedRight(amount as u8), ..left }
            }
            (Operator::Shift(_), ..) if left.base == Base::Number => Value::ANY_NUMBER,
            (Operator::Shift(_), ..) => left.blurred(Form::Bits),
            (Operator::Or, ..) => self.assemble([left, right], purpose),
            _ => self.mix([left, right], purpose),
        }
    }

    fn fold(&self, operator: Operator, left: i64, right: i64) -> Option<i64> {
        let amount = u32::try_from(right).ok().filter(|&amount| amount < 8 * u32::from(self.abi.word));
        Some(match operator {
            Operator::Add => left.wrapping_add(right),
            Operator::Subtract => left.wrapping_sub(right),
            Operator::Multiply => left.wrapping_mul(right),
            Operator::And => left & right,
            Operator::AndNot => left & !right,
            Operator::Or => left | right,
            Operator::Xor => left ^ right,
            Operator::Shift(Shift::Left) => left << amount?,
            Operator::Shift(Shift::Right) => (self.abi.address(left) >> amount?) as i64,
            Operator::Shift(Shift::RightArithmetic) => left >> amount?,
            Operator::Shift(_) => return None,
        })
    }

    /// Anywhere in what any of them points to.
    fn mix(&mut self, values: [Value; 2], purpose: Purpose) -> Value {
        self.combine(values, None, purpose)
    }

    /// Fragments may be put together in this way.
    pub(super) fn assemble(&mut self, values: impl IntoIterator<Item = Value>, purpose: Purpose) -> Value {
        self.combine(values, Some(Cut::ToWhole), purpose)
    }

    pub(super) fn quotient(&mut self, values: impl IntoIterator<Item = Value>) -> Value {
        self.combine(values, None, Purpose::Temporary(1)).blurred(QUOTIENT)
    }

    fn combine(&mut self, values: impl IntoIterator<Item = Value>, cut: Option<Cut>, purpose: Purpose) -> Value {
        let mut carriers = values.into_iter().filter(|value| value.base != Base::Number && value.carried().is_some());
        let Some(first) = carriers.next() else { return Value::ANY_NUMBER };
        let Some(second) = carriers.next() else {
            return first.blurred(if first.as_index().is_some() { Form::Bits } else { Form::Masked });
        };
        let variable = self.variable(purpose);
        self.tables.remove(&variable);
        for from in [first, second].into_iter().chain(carriers).map(Value::as_pointer) {
            self.note(Flow::Copy { to: variable, from: Term { cut: cut.unwrap_or(from.cut), ..from } });
        }
        Value::variable(variable).blurred(Form::Masked)
    }

    pub(super) fn moved(&self, value: Value, by: i64) -> Value {
        self.indexed(value, Value::number(by))
    }

    fn indexed(&self, value: Value, index: Value) -> Value {
        match value.form {
            _ if index.as_number() == Some(0) => value,
            // No part of a pointer is added to while it is copied.
            Form::Bits | Form::LowBits | Form::ShiftedRight(_) => Value::ANY_NUMBER,
            form => Value {
                offset: self.abi.wrap(value.offset.wrapping_add(index.offset)),
                stride: common_stride(value.stride, index.stride.into()),
                form: if form == Form::Merged || index.stride != 0 && matches!(form, Form::Aligned | Form::Masked) {
                    Form::Whole
                } else {
                    form
                },
                ..value
            },
        }
    }

    pub(super) fn add(&mut self, left: Value, right: Value, purpose: Purpose) -> Value {
        if let Some(sum) = self.add_to_table(left, right, purpose).or_else(|| self.add_to_table(right, left, purpose)) {
            return sum;
        }
        let is_offset_for = |value: Value, pointer: Value| {
            pointer.is_anchored() && !value.is_anchored() && value.form != Form::Difference
        };
        let is_upper_part = |value: Value, lower: Value| {
            let is_part = matches!(lower.base, Base::Variable(_)) && (lower.offset == 0 || lower.form == Form::Masked);
            value.form == Form::Scaled && value.stride.is_multiple_of(256) && is_part
        };
        match (left.as_index(), right.as_index()) {
            _ if right.as_number().is_some() => self.indexed(left, right),
            _ if left.as_number().is_some() => self.indexed(right, left),
            // Compilers add where the bits cannot meet, as when they load a pointer that is not aligned.
            _ if is_upper_part(left, right) || is_upper_part(right, left) => self.assemble([left, right], purpose),
            _ if left.form == Form::Masked && right.form == Form::Masked => self.assemble([left, right], purpose),
            (Some(first), Some(second)) => self.made_of([left, right], self.indexed(first, second), purpose),
            (None, Some(index)) => self.indexed(left, index),
            (Some(index), None) => self.indexed(right, index),
            _ if is_offset_for(right, left) => self.indexed(left, Value::ANY_NUMBER),
            _ if is_offset_for(left, right) => self.indexed(right, Value::ANY_NUMBER),
            _ => {
                let parts = [left, right].map(|it| if matches!(it.base, Base::Saved(_)) { UNKNOWN } else { it });
                let sum = self.mix(parts, purpose);
                if sum.form == Form::Masked { Value { form: Form::Whole, ..sum } } else { sum }
            }
        }
    }

    /// A number that can only be an address if a part is surely that of a function.
    fn made_of(&mut self, parts: [Value; 2], number: Value, purpose: Purpose) -> Value {
        if !parts.iter().all(|part| matches!(part.base, Base::Variable(_))) {
            return number;
        }
        let variable = self.variable(purpose);
        self.tables.remove(&variable);
        for from in parts.map(Value::as_pointer) {
            self.note(Flow::Copy { to: variable, from: Term { cut: Cut::ToNumber, ..from } });
        }
        Value { base: Base::Variable(variable), form: Form::Scaled, ..number }
    }

    /// The sum of a table's entry and the address from which such entries count.
    fn add_to_table(&mut self, start: Value, entry: Value, purpose: Purpose) -> Option<Value> {
        let Base::Variable(loaded) = entry.base else { return None };
        let table = *self.tables.get(&loaded)?;
        let address = self.abi.address(start.as_constant().filter(|_| start.base != Base::Number)?);
        if table.start.is_some() || address != table.address && !self.function.extent.contains(&address) {
            return None;
        }
        let variable = self.variable(purpose);
        let scale = if entry.form == Form::Scaled { entry.stride } else { 1 };
        self.tables.insert(variable, Table { start: Some(address), scale, ..table });
        self.copy(variable, start.blurred(Form::Whole));
        Some(Value::variable(variable))
    }

    fn subtract(&mut self, left: Value, right: Value) -> Value {
        match right.as_index() {
            Some(index) => self.indexed(left, Value { offset: index.offset.wrapping_neg(), ..index }),
            None if left.as_number() == Some(0) && matches!(right.base, Base::Variable(_)) => right.blurred(Form::Bits),
            None if left.base == Base::Number => Value::ANY_NUMBER,
            None if left.base == right.base && left.as_constant().or(left.as_slot()).is_some() && right.is_exact() => {
                Value::number(self.abi.wrap(left.offset.wrapping_sub(right.offset)))
            }
            None => left.blurred(Form::Difference),
        }
    }

    fn scale(&self, value: Value, factor: i64) -> Value {
        let index = value.as_index().unwrap_or(Value::ANY_NUMBER);
        let stride = u32::try_from(u64::from(index.stride).saturating_mul(factor.unsigned_abs())).unwrap_or(1);
        let form = if value.base == Base::Number { Form::Whole } else { Form::Scaled };
        Value { offset: self.abi.wrap(index.offset.wrapping_mul(factor)), stride, form, ..value }
    }

    fn mask(&self, value: Value, mask: i64) -> Value {
        let alignment = mask.wrapping_neg();
        let aligns = (1..=1 << 20).contains(&alignment) && alignment.count_ones() == 1;
        let known = self.abi.stack_alignment;
        match value.base {
            Base::Saved(_) => value,
            Base::Number => Value { stride: 1 << mask.trailing_zeros().min(16), ..Value::ANY_NUMBER },
            Base::Stack if aligns && value.is_exact() && alignment <= known => {
                Value { offset: value.offset & mask, ..value }
            }
            Base::Stack if aligns && value.is_exact() => {
                let offset = (value.offset & -known).wrapping_sub(alignment - known);
                Value { offset, stride: known as u32, form: Form::Aligned, ..value }
            }
            _ if (0..=0xffff).contains(&mask) => {
                value.blurred(if value.as_index().is_none() || value.form == Form::LowBits {
                    Form::LowBits
                } else {
                    Form::Bits
                })
            }
            _ => value.blurred(if value.as_index().is_some() { Form::Bits } else { Form::Masked }),
        }
    }

    fn set_bits(&self, value: Value, bits: i64) -> Value {
        match value.base {
            Base::Saved(_) => value,
            Base::Number => Value::ANY_NUMBER,
            // Compilers add to the address of an aligned slot in this way.
            Base::Stack | Base::Address(_) if value.is_exact() && (0..4).contains(&bits) => {
                Value { offset: value.offset | bits, ..value }
            }
            _ => value.blurred(if value.as_index().is_some() { Form::Bits } else { Form::Masked }),
        }
    }
}

pub const UNKNOWN: Value = Value { base: Base::Address(Origin::Unknown), offset: 0, stride: 0, form: Form::Whole };
