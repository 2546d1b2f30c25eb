//! What is known of a register: where its value comes from, and how far it has moved.

use tsugi_machine_code::Register;

use crate::analysis::flows::{Cut, EXCEPTION_FRAME, Root, Term, Variable};
use crate::analysis::origins::Origin;

/// Smaller numbers are not taken for addresses of memory that holds pointers.
const LOWEST_ADDRESS: u64 = 0x1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    Number,
    /// The offset is the address.
    Address(Origin),
    /// The offset is the address that a call inside the walked code returns to.
    Return,
    /// The stack pointer at the function's entry.
    Stack,
    /// Cortex-M's, as `mrs` reads it.
    ProcessStack,
    /// What a register that passes no argument held at the function's entry.
    Saved(Register),
    ThreadPointer,
    SystemRegisters,
    Contexts,
    Variable(Variable),
}

/// Tells a pointer from an index when two values are added. A value that is not whole may still be part of a pointer
/// that is being copied or put together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Whole,
    /// Whole, but some of its bits may have been changed.
    Masked,
    /// Whole, and moved by the stride only along some of the paths that lead here.
    Merged,
    Bits,
    /// The lowest bits, which carry an address only if the value was a fragment of one already.
    LowBits,
    /// The offset and the stride are those from before the shift, since a shift back aligns a pointer.
    ShiftedRight(u8),
    Scaled,
    /// Adding the subtrahend back gives a pointer.
    Difference,
    /// Of the stack: the offset is the lowest that it can be.
    Aligned,
}

/// `base + offset + n * stride`, for any integer `n`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    pub base: Base,
    pub offset: i64,
    pub stride: u32,
    pub form: Form,
}

pub fn gcd(mut a: u64, mut b: u64) -> u64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

/// The greatest stride that covers a stride and a distance.
pub fn common_stride(stride: u32, distance: u64) -> u32 {
    u32::try_from(gcd(stride.into(), distance)).unwrap_or(1)
}

impl Value {
    pub const ANY_NUMBER: Self = Self { base: Base::Number, offset: 0, stride: 1, form: Form::Whole };

    pub fn new(base: Base, offset: i64) -> Self {
        Self { base, offset, stride: 0, form: Form::Whole }
    }

    pub fn number(value: i64) -> Self {
        Self::new(Base::Number, value)
    }

    pub fn variable(variable: Variable) -> Self {
        Self::new(Base::Variable(variable), 0)
    }

    pub fn is_exact(self) -> bool {
        self.stride == 0 && self.form == Form::Whole
    }

    pub fn as_number(self) -> Option<i64> {
        (self.base == Base::Number && self.is_exact()).then_some(self.offset)
    }

    pub fn as_constant(self) -> Option<i64> {
        (matches!(self.base, Base::Number | Base::Address(_) | Base::Return) && self.is_exact()).then_some(self.offset)
    }

    pub fn as_slot(self) -> Option<i64> {
        (self.base == Base::Stack && self.is_exact()).then_some(self.offset)
    }

    /// Whether it is surely a pointer, so that what is added to it is not.
    pub fn is_anchored(self) -> bool {
        let is_pointer = matches!(
            self.base,
            Base::Stack | Base::Address(Origin::Piece(_) | Origin::Inert | Origin::Numbers | Origin::Label)
        );
        is_pointer && matches!(self.form, Form::Whole | Form::Aligned)
    }

    pub fn as_index(self) -> Option<Self> {
        match self.form {
            Form::Bits | Form::LowBits | Form::ShiftedRight(_) => Some(Self::ANY_NUMBER),
            Form::Scaled => Some(Self { base: Base::Number, form: Form::Whole, ..self }),
            _ => (self.base == Base::Number).then_some(self),
        }
    }

    /// Moved by an unknown amount.
    pub fn blurred(self, form: Form) -> Self {
        if self.base == Base::Number { Self { stride: 1, ..self } } else { Self { stride: 1, form, ..self } }
    }

    /// `None` if they have different bases.
    pub fn join(self, other: Self) -> Option<Self> {
        if self.base != other.base {
            return None;
        }
        let are_whole = [self, other].iter().all(|it| matches!(it.form, Form::Whole | Form::Merged));
        if self.form != other.form && !are_whole {
            return Some(self.blurred(Form::Difference));
        }
        let stride = common_stride(common_stride(self.stride, other.stride.into()), self.offset.abs_diff(other.offset));
        let is_lowest = self.form != Form::Aligned || self.offset <= other.offset;
        if matches!(self.base, Base::Variable(_)) && are_whole && stride != 0 {
            return Some(Self { stride, form: Form::Merged, ..self });
        }
        Some(Self { stride, form: if is_lowest { self.form } else { Form::Whole }, ..self })
    }

    /// The addresses that it carries, if any.
    pub fn carried(self) -> Option<Term> {
        match self.base {
            Base::Saved(_) | Base::Return | Base::Address(Origin::Inert | Origin::Label) => None,
            Base::Number if self.offset.unsigned_abs() < LOWEST_ADDRESS || self.stride != 0 => None,
            _ => Some(self.as_pointer()),
        }
    }

    /// For a value that is seen to be used as an address.
    pub fn as_pointer(self) -> Term {
        let root = match self.base {
            Base::Number => Root::Number,
            Base::Address(origin) => Root::Origin(origin),
            Base::Return => Root::Origin(Origin::Label),
            Base::Stack => Root::Frame,
            Base::Saved(_) => Root::Origin(Origin::Unknown),
            Base::ProcessStack => EXCEPTION_FRAME,
            Base::Contexts => Root::Contexts,
            Base::ThreadPointer => Root::ThreadPointer,
            Base::SystemRegisters => Root::SystemRegisters,
            Base::Variable(variable) => Root::Variable(variable),
        };
        let stride = if matches!(self.form, Form::Whole | Form::Merged | Form::Aligned) { self.stride } else { 1 };
        let cut = match self.form {
            Form::Bits | Form::ShiftedRight(_) | Form::Scaled => Cut::ToFragment,
            Form::LowBits => Cut::OnlyFragment,
            // Thumb's bit may be added.
            Form::Whole
                if matches!(root, Root::Variable(_)) && (self.stride != 0 || self.offset.unsigned_abs() > 1) =>
            {
                Cut::ToData
            }
            _ => Cut::Unchanged,
        };
        Term { root, offset: self.offset, stride, cut }
    }
}

#[derive(Clone, Debug)]
pub struct State {
    pub registers: Vec<Value>,
    /// The words of the frame that are known, sorted by offset.
    pub slots: Vec<(i64, Value)>,
}

impl State {
    pub fn slot(&self, offset: i64) -> Option<Value> {
        self.slots.binary_search_by_key(&offset, |&(offset, _)| offset).ok().map(|index| self.slots[index].1)
    }

    /// Forgets the words that overlap `width` bytes, and puts `value` there.
    pub fn overwrite(&mut self, offset: i64, width: u8, word: u8, value: Option<Value>) {
        let start = self.slots.partition_point(|&(other, _)| other.saturating_add(word.into()) <= offset);
        let end = self.slots.partition_point(|&(other, _)| other < offset.saturating_add(width.into()));
        self.slots.splice(start..end, value.map(|value| (offset, value)));
    }
}
