//! Registers and flags, numbered in one space for both CPUs.

use std::fmt;
use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Register(u8);

impl Register {
    /// Every [`index`](Self::index) is below this.
    pub const COUNT: usize = 71;

    pub const NEGATIVE: Self = Self(64);
    pub const ZERO_FLAG: Self = Self(65);
    pub const CARRY: Self = Self(66);
    pub const OVERFLOW: Self = Self(67);
    /// Thumb's `Q`.
    pub const SATURATION: Self = Self(68);
    /// Thumb's four `GE` bits.
    pub const GREATER_OR_EQUAL: Self = Self(69);
    /// `FPSCR` or `fcsr`.
    pub const FLOAT_STATUS: Self = Self(70);

    /// `r0` to `r15`, or `x0` to `x31`.
    pub const fn integer(number: u8) -> Self {
        Self(number % 32)
    }

    /// `s0` to `s31`, or `f0` to `f31`. A double of Thumb is two of these.
    pub const fn float(number: u8) -> Self {
        Self(32 + number % 32)
    }

    /// The number within its bank, as instructions hold it.
    pub const fn number(self) -> u8 {
        self.0 % 32
    }

    pub const fn index(self) -> usize {
        self.0 as usize
    }

    pub const fn is_integer(self) -> bool {
        self.0 < 32
    }

    pub const fn is_float(self) -> bool {
        self.0 / 32 == 1
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct RegisterSet(u128);

impl RegisterSet {
    pub const EMPTY: Self = Self(0);
    pub const ALL: Self = Self((1 << Register::COUNT) - 1);
    pub const FLOATS: Self = Self((u32::MAX as u128) << 32);
    /// `N`, `Z`, `C` and `V`.
    pub const CONDITION_FLAGS: Self = Self(0xf << Register::NEGATIVE.0);

    /// Bit `n` stands for integer register `n`.
    pub const fn integers(mask: u32) -> Self {
        Self(mask as u128)
    }

    /// Bit `n` stands for floating-point register `n`.
    pub const fn floats(mask: u32) -> Self {
        Self((mask as u128) << 32)
    }

    pub const fn contains(self, register: Register) -> bool {
        self.0 >> register.0 & 1 == 1
    }

    /// Each register has the bit of its [index](Register::index).
    pub const fn bits(self) -> u128 {
        self.0
    }

    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub const fn len(self) -> u32 {
        self.0.count_ones()
    }

    /// In ascending order.
    pub fn iter(self) -> impl Iterator<Item = Register> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let lowest = rest.trailing_zeros();
            rest &= rest.checked_sub(1)?;
            Some(Register(lowest as u8))
        })
    }
}

impl From<Register> for RegisterSet {
    fn from(register: Register) -> Self {
        Self(1 << register.0)
    }
}

impl FromIterator<Register> for RegisterSet {
    fn from_iter<T: IntoIterator<Item = Register>>(registers: T) -> Self {
        registers.into_iter().fold(Self::EMPTY, Self::bitor)
    }
}

impl<T: Into<Self>> BitOr<T> for RegisterSet {
    type Output = Self;

    fn bitor(self, other: T) -> Self {
        Self(self.0 | other.into().0)
    }
}

impl<T: Into<Self>> BitOrAssign<T> for RegisterSet {
    fn bitor_assign(&mut self, other: T) {
        self.0 |= other.into().0;
    }
}

impl BitAnd for RegisterSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl<T: Into<Self>> Sub<T> for RegisterSet {
    type Output = Self;

    fn sub(self, other: T) -> Self {
        Self(self.0 & !other.into().0)
    }
}

impl fmt::Debug for RegisterSet {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_set().entries(self.iter().map(Register::index)).finish()
    }
}
