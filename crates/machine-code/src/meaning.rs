//! What an instruction does, in terms that an analysis can follow without knowing the CPU.

use crate::register::{Register, RegisterSet};

/// Where control goes if the instruction's condition holds. Otherwise it goes to the next instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Jump {
        target: u64,
    },
    Call {
        target: u64,
        link: Register,
    },
    IndirectJump {
        register: Register,
        offset: i32,
    },
    IndirectCall {
        register: Register,
        offset: i32,
        link: Register,
    },
    /// A load or a sum that is written to Thumb's `pc`. The [`Effect`] tells which.
    ComputedJump,
    /// `tbb` or `tbh`. The [`Effect`] is the load of the entry, which counts halfwords from the next instruction.
    TableBranch,
    /// A jump in the form that the ABI uses to return: through the link register, or by a pop. Whether the value is
    /// the return address is for an analysis to prove.
    Return,
    /// `mret` and its like.
    ExceptionReturn,
    /// `svc` or `ecall`. The handler usually resumes at the next instruction.
    SystemCall,
    /// `bkpt` or `ebreak`. A debugger may resume at the next instruction, as semihosting does.
    Breakpoint,
    /// An instruction that is defined to be undefined.
    Trap,
    Unknown,
}

/// The value that an instruction computes. Registers that it writes and that this does not explain, such as flags and
/// link registers, are for an analysis to forget. Arithmetic wraps at the width of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// No-operation.
    Nothing,
    Move {
        to: Register,
        from: Source,
    },
    Compute {
        to: Register,
        operator: Operator,
        left: Source,
        right: Source,
    },
    /// `movt`: the lower 16 bits stay.
    SetUpperHalf {
        to: Register,
        value: u16,
    },
    /// Thumb's `cmp` sets the flags for later conditions. `cbz` and RISC-V's branches test their own at once.
    Compare {
        left: Source,
        right: Source,
    },
    Memory(MemoryAccess),
    /// `msr` to a register that is, or selects, a stack pointer.
    SetStack {
        register: StackRegister,
        from: Register,
    },
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Register(Register),
    /// Sign-extended. RISC-V's `zero` appears as this too.
    Constant(i64),
    /// Derived from the instruction's own address.
    Address(u64),
    Shifted {
        register: Register,
        shift: Shift,
        amount: u8,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shift {
    Left,
    Right,
    RightArithmetic,
    Rotate,
    /// By one bit, through the carry flag.
    RotateWithCarry,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    And,
    /// `left & !right`.
    AndNot,
    Or,
    Xor,
    /// Of an amount in a register, Thumb takes the lowest byte, and RISC-V as many bits as can count.
    Shift(Shift),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackRegister {
    Main,
    Process,
    NonSecureMain,
    NonSecureProcess,
    NonSecureCurrent,
    /// `CONTROL`, of either security state, which chooses between the main and the process stack.
    Control,
}

/// An access to the bytes from `base + index + offset` upwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryAccess {
    pub direction: Direction,
    pub base: Source,
    pub index: Option<Source>,
    pub offset: i32,
    /// Bytes for each register.
    pub width: u8,
    pub sign_extends: bool,
    pub transfer: Transfer,
    /// What is added to the base register afterwards.
    pub writeback: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Load,
    Store,
    /// Memory may change to a value that [`Transfer`] does not give: an atomic operation, or a store that can fail.
    Update,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    /// RISC-V's `zero` can stand here.
    One(Register),
    Pair(Register, Register),
    /// The lowest register at the lowest address.
    List(RegisterSet),
    /// `width` bytes that come from or go to no register of ours.
    Elsewhere,
}

impl MemoryAccess {
    /// Each register, with its distance from `base + index`.
    pub fn slots(&self) -> impl Iterator<Item = (Register, i32)> + use<> {
        let (leading, list) = match self.transfer {
            Transfer::One(register) => ([Some(register), None], RegisterSet::EMPTY),
            Transfer::Pair(first, second) => ([Some(first), Some(second)], RegisterSet::EMPTY),
            Transfer::List(list) => ([None; 2], list),
            Transfer::Elsewhere => ([None; 2], RegisterSet::EMPTY),
        };
        leading.into_iter().flatten().chain(list.iter()).zip((self.offset..).step_by(self.width.into()))
    }

    pub fn size(&self) -> u32 {
        u32::from(self.width) * (self.slots().count() as u32).max(1)
    }
}

/// In the order of Thumb's encoding, where the lowest bit negates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Condition {
    Equal,
    NotEqual,
    UnsignedGreaterOrEqual,
    UnsignedLess,
    Negative,
    NotNegative,
    Overflow,
    NoOverflow,
    UnsignedGreater,
    UnsignedLessOrEqual,
    GreaterOrEqual,
    Less,
    Greater,
    LessOrEqual,
    Always,
}

impl Condition {
    pub(crate) fn from_bits(bits: u32) -> Option<Self> {
        use Condition::*;
        const ALL: [Condition; 15] = [
            Equal,
            NotEqual,
            UnsignedGreaterOrEqual,
            UnsignedLess,
            Negative,
            NotNegative,
            Overflow,
            NoOverflow,
            UnsignedGreater,
            UnsignedLessOrEqual,
            GreaterOrEqual,
            Less,
            Greater,
            LessOrEqual,
            Always,
        ];
        ALL.get(bits as usize).copied()
    }

    /// `Always` has no opposite.
    pub fn negated(self) -> Option<Self> {
        Self::from_bits(self as u32 ^ 1)
    }
}
