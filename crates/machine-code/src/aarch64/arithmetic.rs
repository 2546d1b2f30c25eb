//! Data processing. Most operations on 32 bits are [`Effect::Other`], as effects are as wide as a register.

use super::{Detail, Summary, Word, ZERO, source};
use crate::meaning::{Effect, Operator, Shift, Source};
use crate::register::Register;

fn is_wide(word: Word) -> bool {
    word.bit(31)
}

fn constant(word: Word, to: Register, value: u64) -> Summary {
    let value = if is_wide(word) { value } else { value & 0xffff_ffff };
    Summary::other(&[to], &[]).with(Effect::Move { to, from: Source::Constant(value as i64) })
}

fn compute(word: Word, to: Register, operator: Operator, left: Register, right: Source) -> Summary {
    let second = match right {
        Source::Register(register) | Source::Shifted { register, .. } => register,
        _ => ZERO,
    };
    let summary = Summary::other(&[to], &[left, second]);
    match (operator, source(left), right) {
        _ if !is_wide(word) => summary,
        (Operator::Or, Source::Constant(0), from) | (Operator::Add, from, Source::Constant(0)) => {
            summary.with(Effect::Move { to, from })
        }
        (_, left, _) => summary.with(Effect::Compute { to, operator, left, right }),
    }
}

fn shifted(register: Register, shift: Shift, amount: u32) -> Source {
    if amount == 0 || register == ZERO {
        source(register)
    } else {
        Source::Shifted { register, shift, amount: amount as u8 }
    }
}

/// Unless it sets the flags, such an instruction can write to `sp`.
fn destination(word: Word, sets_flags: bool) -> Register {
    if sets_flags { word.register(0) } else { word.register_or_sp(0) }
}

fn add_or_subtract(word: Word) -> Operator {
    if word.bit(30) { Operator::Subtract } else { Operator::Add }
}

fn logical(word: Word) -> Operator {
    [Operator::And, Operator::Or, Operator::Xor, Operator::And][word.field(29, 2) as usize]
}

pub fn with_immediate(word: Word, address: u64) -> Option<Summary> {
    let (to, first) = (word.register(0), word.register(5));
    Some(match word.field(23, 3) {
        0 | 1 => {
            let distance = i64::from(word.signed(5, 19)) * 4 + i64::from(word.field(29, 2));
            let (start, distance) = if word.bit(31) { (address & !0xfff, distance << 12) } else { (address, distance) };
            Summary::other(&[to], &[])
                .with(Effect::Move { to, from: Source::Address(start.wrapping_add_signed(distance)) })
        }
        2 => {
            let value = Source::Constant((word.field(10, 12) << (12 * word.field(22, 1))).into());
            compute(word, destination(word, word.bit(29)), add_or_subtract(word), word.register_or_sp(5), value)
        }
        3 => return None,
        4 => match (destination(word, word.field(29, 2) == 3), logical(word), bit_mask(word)?) {
            (to, Operator::Or, mask) if first == ZERO => constant(word, to, mask),
            (to, operator, mask) => compute(word, to, operator, first, Source::Constant(mask as i64)),
        },
        5 => {
            let (value, shift) = (word.field(5, 16) as u16, 16 * word.field(21, 2) as u8);
            match word.field(29, 2) {
                0 => constant(word, to, !(u64::from(value) << shift)),
                2 => constant(word, to, u64::from(value) << shift),
                3 => Summary { detail: Detail::Inserts { value, shift }, ..Summary::other(&[to], &[to]) },
                _ => return None,
            }
        }
        6 => bit_field(word),
        _ => Summary::other(&[to], &[first, word.register(16)]),
    })
}

fn bit_mask(word: Word) -> Option<u64> {
    let size = 1 << (word.field(22, 1) << 6 | !word.field(10, 6) & 0x3f).checked_ilog2()?;
    let (ones, rotation) = (word.field(10, 6) % size + 1, word.field(16, 6) % size);
    let element = (ones < size).then(|| (1_u64 << ones) - 1)?;
    Some((0..64 / size).fold(0, |mask, index| mask | element << (index * size)).rotate_right(rotation))
}

fn bit_field(word: Word) -> Summary {
    let (to, from, rotation, highest) = (word.register(0), word.register(5), word.field(16, 6), word.field(10, 6));
    let shift = |shift, amount: u32| compute(word, to, Operator::Shift(shift), from, Source::Constant(amount.into()));
    match word.field(29, 2) {
        0 if highest == 63 => shift(Shift::RightArithmetic, rotation),
        2 if highest == 63 => shift(Shift::Right, rotation),
        2 if highest + 1 == rotation => shift(Shift::Left, 64 - rotation),
        // `sbfiz` and `ubfiz` scale an index.
        operation @ (0 | 2) if highest < rotation && is_wide(word) => Summary {
            detail: Detail::Extends { bits: highest as u8 + 1, is_signed: operation == 0 },
            ..compute(word, to, Operator::Add, ZERO, shifted(from, Shift::Left, 64 - rotation))
        },
        1 => Summary::other(&[to], &[to, from]),
        _ => Summary::other(&[to], &[from]),
    }
}

pub fn with_registers(word: Word) -> Option<Summary> {
    let (to, first, second) = (word.register(0), word.register(5), word.register(16));
    let shift = [Shift::Left, Shift::Right, Shift::RightArithmetic, Shift::Rotate][word.field(22, 2) as usize];
    let operand = shifted(second, shift, word.field(10, 6));
    let other = Summary::other(&[to], &[first, second]);
    Some(match (word.bit(28), word.field(21, 4)) {
        (false, 0..8) if !word.bit(21) => compute(word, to, logical(word), first, operand),
        (false, 0..8) if logical(word) == Operator::And => compute(word, to, Operator::AndNot, first, operand),
        (false, 0..8) => other,
        (false, _) if !word.bit(21) => compute(word, to, add_or_subtract(word), first, operand),
        (false, _) => {
            let (to, operand) = (destination(word, word.bit(29)), shifted(second, Shift::Left, word.field(10, 3)));
            Summary {
                detail: word.extension(),
                ..compute(word, to, add_or_subtract(word), word.register_or_sp(5), operand)
            }
        }
        // With carry, and conditional selection.
        (true, 0) if word.field(10, 6) == 0 => other,
        (true, 4) => other,
        // These only set flags.
        (true, 0) if word.field(10, 5) == 1 || word.field(10, 4) == 2 => Summary::other(&[], &[first]),
        (true, 2) if word.bit(11) => Summary::other(&[], &[first]),
        (true, 2) => Summary::other(&[], &[first, second]),
        // Signing a pointer leaves it the address that it was.
        (true, 6) if word.bit(30) && word.field(16, 5) == 1 => Summary::other(&[to], &[to]).with(Effect::Nothing),
        (true, 6) if word.bit(30) => Summary::other(&[to], &[first]),
        (true, 6) if matches!(word.field(10, 6), 0 | 4 | 5) => return None,
        (true, 6) => other,
        (true, 8..) => Summary::other(&[to], &[first, second, word.register(10)]),
        _ => return None,
    })
}

pub fn vector(word: Word) -> Summary {
    let converts = word.is(0x5f20_fc00, 0x1e20_0000) || word.is(0x5f20_0000, 0x1e00_0000);
    let copies = word.is(0xbfe0_8400, 0x0e00_0400);
    let from_integer = Summary::other(&[word.vector(0)], &[word.register(5)]);
    let to_integer = Summary::other(&[word.register(0)], &[word.vector(5)]);
    match (word.field(16, 3), word.field(11, 4)) {
        (2 | 3 | 7, _) if converts => from_integer,
        _ if converts => to_integer,
        (_, 1 | 3) if copies => from_integer,
        (_, 5 | 7) if copies => to_integer,
        _ => Summary::other(&[], &[]),
    }
}
