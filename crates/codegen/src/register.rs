//! RISC-V's integer registers, and the virtual ones that stand for them until allocation.

use std::fmt::{self, Display, Formatter};

/// The numbers below 32 are the machine's registers, and the rest are virtual.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reg(pub u32);

/// A set of the machine's registers, a bit for each.
pub type RegSet = u32;

/// `ra`, `t0` to `t6`, and `a0` to `a7`.
pub const CALLER_SAVED: RegSet = 0xf003_fce2;
/// `s0` to `s11`.
pub const CALLEE_SAVED: RegSet = 0x0ffc_0300;

impl Reg {
    pub const ZERO: Self = Self(0);
    pub const RA: Self = Self(1);
    pub const SP: Self = Self(2);
    pub const TP: Self = Self(4);
    pub const T0: Self = Self(5);
    /// Holds the target of a tail call, while the epilogue restores other registers.
    pub const T1: Self = Self(6);
    pub const FP: Self = Self(8);
    /// `t6` is never allocated: far stack slots and far jumps need a register after allocation.
    pub const SCRATCH: Self = Self(31);
    pub const FIRST_VIRTUAL: u32 = 32;

    pub fn argument(index: u32) -> Self {
        Self(10 + index)
    }

    pub fn is_virtual(self) -> bool {
        self.0 >= Self::FIRST_VIRTUAL
    }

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
