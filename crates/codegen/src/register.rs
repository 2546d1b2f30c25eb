//! RISC-V's integer registers, and the virtual ones that stand for them until allocation.

use std::fmt::{self, Display, Formatter};

/// The numbers below 32 are the machine's registers, and the rest are virtual.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reg(pub u32);

/// A set of the machine's registers, a bit for each.
pub type RegSet = u32;

/// `ra`, `t0` to `t6`, and `a0` to `a7`.
pub const CALLER_SAVED: RegSet = 0xf003_fce2;
/// `s0` to `s11`.
pub const CALLEE_SAVED: RegSet = 0x0ffc_0300;
/// `s0`, `s1` and `a0` to `a5`, the only ones that most compressed instructions can name.
pub const POPULAR: RegSet = 0xff00;

impl Reg {
    pub const ZERO: Self = Self(0);
    pub const RA: Self = Self(1);
    pub const SP: Self = Self(2);
    pub const TP: Self = Self(4);
    pub const T0: Self = Self(5);
    /// Holds the target of a tail call, while the epilogue restores other registers.
    pub const T1: Self = Self(6);
    pub const FP: Self = Self(8);
    pub const FIRST_VIRTUAL: u32 = 32;

    pub fn argument(index: u32) -> Self {
        Self(10 + index)
    }

    /// By the ABI's name, or as `x0` to `x31`.
    pub fn named(name: &str) -> Option<Self> {
        let numbered = || (0..32).find(|number| name.strip_prefix('x') == Some(&number.to_string()));
        let position = NAMES.iter().position(|&known| known == name).or((name == "fp").then_some(8));
        position.or_else(numbered).map(|number| Self(number as u32))
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    #[inline]
    pub fn is_virtual(self) -> bool {
        self.0 >= Self::FIRST_VIRTUAL
    }

    #[inline]
    pub const fn bit(self) -> RegSet {
        1 << self.0
    }

    pub fn each(set: RegSet) -> impl Iterator<Item = Self> {
        let remainders = std::iter::successors(Some(set), |rest| Some(rest & rest.wrapping_sub(1)));
        remainders.take_while(|&rest| rest != 0).map(|rest| Self(rest.trailing_zeros()))
    }
}

const NAMES: [&str; 32] = [
    "zero", "ra", "sp", "gp", "tp", "t0", "t1", "t2", "s0", "s1", "a0", "a1", "a2", "a3", "a4", "a5", "a6", "a7", "s2",
    "s3", "s4", "s5", "s6", "s7", "s8", "s9", "s10", "s11", "t3", "t4", "t5", "t6",
];

impl Display for Reg {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match NAMES.get(self.0 as usize) {
            Some(name) => out.write_str(name),
            None => write!(out, "v{}", self.0 - Self::FIRST_VIRTUAL),
        }
    }
}
