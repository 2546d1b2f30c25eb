//! What is known where two paths meet.

use super::value::{Base, Form, State, Value};
use super::{Purpose, Walker};

impl Walker<'_> {
    /// Returns whether `into` changed.
    pub(super) fn join(&mut self, into: &mut State, from: &State, address: u64) -> bool {
        let mut has_changed = false;
        for (number, (old, &new)) in into.registers.iter_mut().zip(&from.registers).enumerate() {
            if *old != new {
                has_changed |= self.join_value(old, new, address, Purpose::JoinedRegister(number as u8));
            }
        }
        let (count, mut theirs) = (into.slots.len(), &from.slots[..]);
        if into.slots == from.slots {
            return has_changed;
        }
        into.slots.retain_mut(|(offset, old)| {
            theirs = &theirs[theirs.iter().take_while(|(other, _)| other < offset).count()..];
            let new = theirs.first().filter(|(other, _)| other == offset).map(|&(_, value)| value);
            if let Some(new) = new.filter(|new| old != new) {
                has_changed |= self.join_value(old, new, address, Purpose::JoinedSlot(*offset));
            }
            new.is_some()
        });
        has_changed || into.slots.len() != count
    }

    fn join_value(&mut self, old: &mut Value, new: Value, address: u64, purpose: Purpose) -> bool {
        let before = *old;
        let is_variable =
            |value: Value| matches!(value.base, Base::Variable(_)) && matches!(value.form, Form::Whole | Form::Merged);
        // A variable stands for any number too.
        if is_variable(before) && new.carried().is_none() {
            return false;
        }
        *old = before.join(new).unwrap_or_else(|| {
            let variable = self.variable_at(address, purpose);
            let joined = Value::variable(variable);
            self.copy(variable, new);
            if before.base == joined.base { before } else { joined }
        });
        *old != before
    }
}
