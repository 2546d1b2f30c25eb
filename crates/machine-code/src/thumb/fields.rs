//! How an operand is made of an instruction's bits. Fields name those by the letters of a row's pattern.

use super::letters::Letters;
use super::{Indexing, Operand, PC};
use crate::encoding::sign_extend;
use crate::meaning::{Condition, Shift};
use crate::register::Register;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Any integer register but `pc`.
    Core(char),
    CoreOrPc(char),
    Fixed(Operand),
    /// A letter's four bits, and one more under its capital.
    Single(char),
    NextSingle(char),
    Double(char),
    /// A double if `z` is set.
    Float(char),
    Lane,
    /// A letter's bits, times a factor.
    Scaled(char, u8),
    PlusOne(char),
    /// Four bits `I` above twelve bits `i`.
    Halfword,
    /// A register that both `n` and `m` hold.
    Twice,
    /// The twelve bits `i` that stand for a byte, rotated or repeated.
    Modified,
    FloatImmediate,
    /// The amount `i` of a shift to the left or a rotation, which is never 0.
    LeftAmount,
    /// The amount `i` of a shift to the right, where 0 stands for 32.
    RightAmount,
    /// A register, shifted by `i` in the manner `y`.
    Shifted(char),
    /// The same, where `y` is one bit that chooses `lsl` or `asr`, and a plain `asr` if there is none.
    Packed(char),
    /// `n`, packed, but never shifted by 32.
    Saturated,
    /// `m`, rotated by `i` bytes.
    Rotated,
    /// The width of a bit field from bit `i` to bit `w`.
    WidthToTop,
    /// The fraction bits of a fixed-point number of this width: `i` and `I` count the other bits.
    Fraction(u32),
    /// The bits `r`; `L` for `lr`; `P` for `pc`.
    List,
    FloatList,
    /// `i` doubles from `d`.
    DoubleList,
    /// `n`, never with writeback.
    PlainBase,
    /// `n`, or else this register, and `i` times a factor. `p`, `u` and `w` are the architecture's, if there.
    Address(Option<Register>, u8),
    /// `n`, less `i`.
    NegativeAddress,
    /// `n`, or `b` if it may be `pc`, and `m`, shifted by `i` and this much more.
    Indexed(u8),
    /// `n`, with writeback by `w`. Without that letter: unless the list has the register and this says that it loads.
    Base {
        loads: bool,
    },
    Target {
        signed: bool,
    },
    ConditionalTarget,
    FarTarget,
    Label,
    Condition,
    ItMask,
    Special,
    Coprocessor,
    CoprocessorRegister(char),
    CoprocessorRegisters,
}

const SHIFTS: [Shift; 4] = [Shift::Left, Shift::Right, Shift::RightArithmetic, Shift::Rotate];

/// How a byte is repeated in a modified immediate.
const REPETITIONS: [u32; 4] = [1, 0x0001_0001, 0x0100_0100, 0x0101_0101];

/// The twelve bits for a value that is not rotated, and so leaves the carry flag alone.
pub(super) fn repeated_byte(value: u32) -> Option<u32> {
    let fits = |&(_, factor): &(u32, u32)| value.is_multiple_of(factor) && value / factor < 256;
    (0..).zip(REPETITIONS).find(fits).map(|(kind, factor)| kind << 8 | (value / factor))
}

fn shifted(register: Register, shift: Shift, amount: u32) -> Operand {
    let (shift, amount) = match (shift, amount) {
        (Shift::Left, 0) => return Operand::Register(register),
        (Shift::Rotate, 0) => (Shift::RotateWithCarry, 1),
        (_, 0) => (shift, 32),
        _ => (shift, amount as u8),
    };
    Operand::Shifted { register, shift, amount }
}

impl Kind {
    /// `None` if the value is reserved or unpredictable.
    pub fn read(self, letters: &Letters, word: u32) -> Option<Operand> {
        let get = |letter| letters.get(letter, word);
        let has = |letter| letters.mask(letter) != 0;
        let set_or_absent = |letter| !has(letter) || get(letter) == 1;
        let any = |letter| Register::integer(get(letter) as u8);
        let core = |letter| Some(any(letter)).filter(|&register| register != PC);
        let single = |letter: char| (get(letter) * 2 + get(letter.to_ascii_uppercase())) as u8;
        let double = |letter: char| (get(letter.to_ascii_uppercase()) == 0).then(|| get(letter) as u8);
        let immediate = |value: u32| Operand::Immediate(value as i32);
        Some(match self {
            Self::Core(letter) => Operand::Register(core(letter)?),
            Self::CoreOrPc(letter) => Operand::Register(any(letter)),
            Self::Fixed(operand) => operand,
            Self::Float(letter) if get('z') == 1 => Operand::Double(double(letter)?),
            Self::Double(letter) => Operand::Double(double(letter)?),
            Self::Single(letter) | Self::Float(letter) => Operand::Register(Register::float(single(letter))),
            Self::NextSingle(letter) if single(letter) == 31 => return None,
            Self::NextSingle(letter) => Operand::Register(Register::float(single(letter) + 1)),
            Self::Lane => Operand::Lane(Register::float(double('n')? * 2 + get('h') as u8)),
            Self::Scaled(letter, factor) => immediate(get(letter) * u32::from(factor)),
            Self::PlusOne(letter) => immediate(get(letter) + 1),
            Self::Halfword => immediate(get('I') << 12 | get('i')),
            Self::Twice => Operand::Register(core('m').filter(|&register| register == any('n'))?),
            Self::Saturated if get('y') == 1 && get('i') == 0 => return None,
            Self::Saturated => Self::Packed('n').read(letters, word)?,
            Self::NegativeAddress if get('i') == 0 => return None,
            Self::NegativeAddress => {
                Operand::Address { base: core('n')?, offset: -(get('i') as i16), indexing: Indexing::Offset }
            }
            Self::Modified => immediate(match get('i') {
                0x100 | 0x200 | 0x300 => return None,
                bits @ ..0x400 => (bits & 0xff) * REPETITIONS[bits as usize >> 8],
                bits => (bits & 0x7f | 0x80).rotate_right(bits >> 7),
            }),
            Self::FloatImmediate => Operand::FloatImmediate(get('i') as u8),
            Self::LeftAmount | Self::ItMask if get('i') == 0 => return None,
            Self::LeftAmount => immediate(get('i')),
            Self::RightAmount => immediate(if get('i') == 0 { 32 } else { get('i') }),
            // Armv8.1-M has other instructions where `sp` would be.
            Self::Shifted(letter) if get(letter) == 13 => return None,
            Self::Shifted(letter) => shifted(core(letter)?, SHIFTS[get('y') as usize], get('i')),
            Self::Packed(letter) => shifted(core(letter)?, SHIFTS[usize::from(set_or_absent('y')) * 2], get('i')),
            Self::Rotated if get('i') == 0 => Operand::Register(core('m')?),
            Self::Rotated => shifted(core('m')?, Shift::Rotate, get('i') * 8),
            Self::WidthToTop => immediate(get('w').checked_sub(get('i'))? + 1),
            Self::Fraction(width) => immediate(width.checked_sub(get('i') * 2 + get('I'))?),
            Self::List => {
                let list = (get('r') | get('L') << 14 | get('P') << 15) as u16;
                let least = if word > 0xffff { 2 } else { 1 };
                (list.count_ones() >= least && list >> 14 != 3).then_some(Operand::List(list))?
            }
            Self::DoubleList => {
                let (first, count) = (get('d') as u8, get('i') as u8);
                (1..=16 - first).contains(&count).then_some(Operand::FloatList { first, count, doubles: true })?
            }
            Self::PlainBase => Operand::Base { register: core('n')?, writeback: false },
            Self::FloatList => {
                let (doubles, words) = (get('z') == 1, get('i') as u8);
                let first = if doubles { double('d')? * 2 } else { single('d') };
                let is_valid = (1..=32 - first).contains(&words) && (!doubles || words.is_multiple_of(2));
                let shift = u8::from(doubles);
                is_valid.then_some(Operand::FloatList { first: first >> shift, count: words >> shift, doubles })?
            }
            Self::Address(base, factor) => {
                let distance = get('i') as i16 * i16::from(factor);
                let offset = if set_or_absent('u') { distance } else { (distance != 0).then_some(-distance)? };
                let indexing = match (set_or_absent('p'), get('w') == 1) {
                    (true, false) => Indexing::Offset,
                    (true, true) => Indexing::Before,
                    (false, true) => Indexing::After,
                    (false, false) => return None,
                };
                Operand::Address { base: base.or_else(|| core('n'))?, offset, indexing }
            }
            Self::Indexed(shift) => {
                let base = if has('b') { any('b') } else { core('n')? };
                Operand::Indexed { base, index: core('m')?, shift: shift + get('i') as u8 }
            }
            Self::Base { loads } => {
                let writeback = if has('w') { get('w') == 1 } else { !loads || get('r') >> get('n') & 1 == 0 };
                Operand::Base { register: core('n')?, writeback }
            }
            Self::Target { signed: false } => Operand::Target(get('i') as i32 * 2),
            Self::Target { signed: true } => Operand::Target(sign_extend(get('i'), letters.mask('i').count_ones()) * 2),
            Self::ConditionalTarget => {
                Operand::Target(sign_extend(get('s') << 19 | get('k') << 18 | get('j') << 17 | get('i'), 20) * 2)
            }
            Self::FarTarget => {
                let high = get('j') ^ if get('s') == 0 { 3 } else { 0 };
                Operand::Target(sign_extend(get('s') << 23 | high << 21 | get('i'), 24) * 2)
            }
            Self::Label => Operand::Label(match get('b') {
                _ if !has('b') => get('i') as i16 * 4,
                0 => get('i') as i16,
                3 if get('i') != 0 => -(get('i') as i16),
                _ => return None,
            }),
            Self::Condition => Operand::Condition(Condition::from_bits(get('f'))?),
            // `al` has no opposite for an `e` to stand for.
            Self::ItMask if get('f') == 14 && !get('i').is_power_of_two() => return None,
            Self::ItMask => immediate(get('i')),
            Self::Special => {
                let (number, mask) = (get('i') as u8, get('k') as u8);
                special_name(number)?;
                (!has('k') || mask == 2 || (mask != 0 && number < 4)).then_some(Operand::Special { number, mask })?
            }
            Self::Coprocessor => {
                Operand::Coprocessor { number: get('q') as u8, opcode: has('o').then(|| get('o') as u8) }
            }
            Self::CoprocessorRegister(letter) => Operand::CoprocessorRegister(get(letter) as u8),
            Self::CoprocessorRegisters => {
                Operand::CoprocessorRegisters { first: get('n') as u8, second: get('m') as u8, opcode: get('i') as u8 }
            }
        })
    }

    /// The bits to add to those of the earlier fields. Drops what does not fit: the encoder decodes its result.
    pub fn write(self, letters: &Letters, operand: Operand, earlier: u32) -> u32 {
        let put = |letter, value: u32| letters.put(letter, value);
        let small = |letter, value: u8| put(letter, value.into());
        let single = |letter: char, number: u8| small(letter, number / 2) | small(letter.to_ascii_uppercase(), number);
        let shifted = |letter, kind: u32| match operand {
            Operand::Register(register) => small(letter, register.number()),
            Operand::Shifted { register, shift: Shift::RotateWithCarry, .. } => {
                small(letter, register.number()) | put('y', 3)
            }
            Operand::Shifted { register, shift, amount } => {
                small(letter, register.number()) | put('y', shift as u32 / kind) | small('i', amount)
            }
            _ => 0,
        };
        match (self, operand) {
            (Self::Core(letter) | Self::CoreOrPc(letter), Operand::Register(register)) => {
                small(letter, register.number())
            }
            (Self::Single(letter) | Self::Float(letter), Operand::Register(register)) => {
                single(letter, register.number())
            }
            (Self::Double(letter), Operand::Double(number)) => small(letter, number),
            (Self::Float(letter), Operand::Double(number)) => small(letter, number) | put('z', 1),
            (Self::Lane, Operand::Lane(half)) => small('n', half.number() / 2) | small('h', half.number()),
            (Self::Scaled(letter, factor), Operand::Immediate(value)) => put(letter, value as u32 / u32::from(factor)),
            (Self::PlusOne(letter), Operand::Immediate(value)) => put(letter, value.wrapping_sub(1) as u32),
            (Self::Modified, Operand::Immediate(value)) => {
                let rotation = value.leading_zeros() + 8;
                let rotated = rotation << 7 | (value as u32).rotate_left(rotation) & 0x7f;
                put('i', repeated_byte(value as u32).unwrap_or(rotated))
            }
            (Self::FloatImmediate, Operand::FloatImmediate(bits)) => small('i', bits),
            (Self::LeftAmount | Self::RightAmount | Self::ItMask, Operand::Immediate(value)) => put('i', value as u32),
            (Self::Halfword, Operand::Immediate(value)) => put('I', value as u32 >> 12) | put('i', value as u32),
            (Self::Twice, Operand::Register(register)) => small('n', register.number()) | small('m', register.number()),
            (Self::WidthToTop, Operand::Immediate(width)) => {
                put('w', letters.get('i', earlier).wrapping_add_signed(width).wrapping_sub(1))
            }
            (Self::Fraction(width), Operand::Immediate(fraction)) => {
                let others = width.wrapping_sub(fraction as u32);
                put('i', others / 2) | put('I', others)
            }
            (Self::NegativeAddress, _) => Self::Address(None, 1).write(letters, operand, earlier),
            (Self::Saturated, _) => shifted('n', 2),
            (Self::Shifted(letter), _) => shifted(letter, 1),
            (Self::Packed(letter), _) => shifted(letter, 2),
            (Self::Rotated, Operand::Register(register)) => small('m', register.number()),
            (Self::Rotated, Operand::Shifted { register, amount, .. }) => {
                small('m', register.number()) | small('i', amount / 8)
            }
            (Self::List, Operand::List(list)) => {
                put('r', list.into()) | put('L', u32::from(list) >> 14) | put('P', u32::from(list) >> 15)
            }
            (Self::FloatList, Operand::FloatList { first, count, doubles: true }) => {
                small('d', first) | put('i', u32::from(count) * 2) | put('z', 1)
            }
            (Self::FloatList, Operand::FloatList { first, count, .. }) => single('d', first) | small('i', count),
            (Self::Address(_, factor), Operand::Address { base, offset, indexing }) => {
                small('n', base.number())
                    | put('i', u32::from(offset.unsigned_abs()) / u32::from(factor))
                    | put('u', (offset >= 0).into())
                    | put('p', (indexing != Indexing::After).into())
                    | put('w', (indexing != Indexing::Offset).into())
            }
            (Self::Indexed(_), Operand::Indexed { base, index, shift }) => {
                small('n', base.number()) | small('b', base.number()) | small('m', index.number()) | small('i', shift)
            }
            (Self::DoubleList, Operand::FloatList { first, count, .. }) => small('d', first) | small('i', count),
            (Self::Base { .. } | Self::PlainBase, Operand::Base { register, writeback }) => {
                small('n', register.number()) | put('w', writeback.into())
            }
            (Self::Target { .. }, Operand::Target(distance)) => put('i', distance as u32 >> 1),
            (Self::ConditionalTarget, Operand::Target(distance)) => {
                let bits = distance as u32 >> 1;
                put('i', bits) | put('j', bits >> 17) | put('k', bits >> 18) | put('s', bits >> 19)
            }
            (Self::FarTarget, Operand::Target(distance)) => {
                let bits = distance as u32 >> 1;
                put('i', bits) | put('j', bits >> 21 ^ if distance < 0 { 0 } else { 3 }) | put('s', bits >> 23)
            }
            (Self::Label, Operand::Label(distance)) if letters.mask('b') == 0 => put('i', distance as u32 / 4),
            (Self::Label, Operand::Label(distance)) => {
                put('i', distance.unsigned_abs().into()) | put('b', if distance < 0 { 3 } else { 0 })
            }
            (Self::Condition, Operand::Condition(condition)) => put('f', condition as u32),
            (Self::Special, Operand::Special { number, mask }) => small('i', number) | small('k', mask),
            (Self::Coprocessor, Operand::Coprocessor { number, opcode }) => {
                small('q', number) | small('o', opcode.unwrap_or(0))
            }
            (Self::CoprocessorRegister(letter), Operand::CoprocessorRegister(number)) => small(letter, number),
            (Self::CoprocessorRegisters, Operand::CoprocessorRegisters { first, second, opcode }) => {
                small('n', first) | small('m', second) | small('i', opcode)
            }
            _ => 0,
        }
    }
}

pub(super) fn special_name(number: u8) -> Option<&'static str> {
    Some(match number {
        0..=3 => ["apsr", "iapsr", "eapsr", "xpsr"][usize::from(number)],
        5..12 => ["ipsr", "epsr", "iepsr", "msp", "psp", "msplim", "psplim"][usize::from(number - 5)],
        16..21 => ["primask", "basepri", "basepri_max", "faultmask", "control"][usize::from(number - 16)],
        0x88..0x8c => ["msp_ns", "psp_ns", "msplim_ns", "psplim_ns"][usize::from(number - 0x88)],
        0x90 => "primask_ns",
        0x91 => "basepri_ns",
        0x93 => "faultmask_ns",
        0x94 => "control_ns",
        0x98 => "sp_ns",
        _ => return None,
    })
}
