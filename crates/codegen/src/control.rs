//! Calls and the exits of blocks, which keep their shape while their operands go from words to registers.

use std::fmt::{self, Display, Formatter};

use smallvec::{SmallVec, smallvec};

use crate::flow::{BlockId, Blocks};
use crate::register::{Reg, RegSet};
use crate::symbol::Symbol;

/// What a RISC-V branch can test.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Test {
    Eq,
    Ne,
    Lt,
    Ge,
    Ltu,
    Geu,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Condition<V> {
    pub test: Test,
    pub left: V,
    pub right: V,
}

/// Values, each with the register that the calling convention gives it.
pub type Passed<V> = Vec<(Reg, V)>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Callee<V> {
    Direct(Symbol),
    Indirect(V),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Call<V> {
    pub callee: Callee<V>,
    pub arguments: Passed<V>,
    pub returns_twice: bool,
}

/// A statement of inline assembly.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Assembly<V> {
    /// Differs for each statement of a function, so that no two are taken for the same.
    pub serial: u32,
    /// In LLVM's form, where `$0` stands for the first operand.
    pub template: String,
    pub operands: Vec<Operand<V>>,
    pub clobbers: RegSet,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Operand<V> {
    /// With the register that it must be in, if any.
    Output(V, Option<Reg>),
    Input(V, Option<Reg>),
    /// An input in the register of the output with this index.
    Tied(V, usize),
    /// An address.
    Memory(V),
    /// A number or a symbol, as assembly spells it.
    Immediate(String),
}

impl<V> Assembly<V> {
    pub fn inputs(&self) -> impl Iterator<Item = &V> {
        self.operands.iter().filter_map(|operand| match operand {
            Operand::Input(value, _) | Operand::Tied(value, _) | Operand::Memory(value) => Some(value),
            Operand::Output(..) | Operand::Immediate(_) => None,
        })
    }
}

impl<V: Display> Display for Assembly<V> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let operands = self.operands.iter().map(|operand| match operand {
            Operand::Output(value, _) => format!("={value}"),
            Operand::Input(value, _) | Operand::Tied(value, _) => value.to_string(),
            Operand::Memory(address) => format!("({address})"),
            Operand::Immediate(text) => text.clone(),
        });
        write!(out, "asm {:?}({})", self.template, list(operands))
    }
}

#[derive(Clone, PartialEq)]
pub enum Exit<V> {
    /// With a value for each of the target's parameters.
    Jump(BlockId, Vec<V>),
    /// `probability` is that of `then`, where it is known.
    Branch {
        condition: Condition<V>,
        then: BlockId,
        otherwise: BlockId,
        probability: Option<f32>,
    },
    Indirect(V, Vec<BlockId>),
    Return(Passed<V>),
    TailCall(Call<V>),
    Unreachable,
}

impl<V> Condition<V> {
    pub fn inverse(self) -> Self {
        use Test::*;
        Self { test: [Ne, Eq, Ge, Lt, Geu, Ltu][self.test as usize], ..self }
    }
}

impl<V> Call<V> {
    pub fn operands(&self) -> impl Iterator<Item = &V> {
        let callee = if let Callee::Indirect(address) = &self.callee { Some(address) } else { None };
        self.arguments.iter().map(|argument| &argument.1).chain(callee)
    }
}

impl<V: Copy> Exit<V> {
    pub fn successors(&self) -> Blocks {
        match self {
            &Self::Jump(target, _) => smallvec![target],
            &Self::Branch { then, otherwise, .. } => smallvec![then, otherwise],
            Self::Indirect(_, targets) => targets.as_slice().into(),
            Self::Return(_) | Self::TailCall(_) | Self::Unreachable => smallvec![],
        }
    }

    pub fn successors_mut(&mut self) -> SmallVec<[&mut BlockId; 2]> {
        match self {
            Self::Jump(target, _) => smallvec![target],
            Self::Branch { then, otherwise, .. } => smallvec![then, otherwise],
            Self::Indirect(_, targets) => targets.iter_mut().collect(),
            Self::Return(_) | Self::TailCall(_) | Self::Unreachable => smallvec![],
        }
    }

    /// What the exit itself reads, which leaves out the values that a jump passes on.
    pub fn operands(&self) -> SmallVec<[V; 4]> {
        match self {
            Self::Branch { condition, .. } => smallvec![condition.left, condition.right],
            Self::Indirect(address, _) => smallvec![*address],
            Self::Return(values) => values.iter().map(|value| value.1).collect(),
            Self::TailCall(call) => call.operands().copied().collect(),
            Self::Jump(..) | Self::Unreachable => smallvec![],
        }
    }
}

pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

pub fn list_passed<V: Display>(values: &Passed<V>) -> String {
    list(values.iter().map(|(register, value)| format!("{register}: {value}")))
}

impl<V: Display> Display for Condition<V> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "{}({}, {})", format!("{:?}", self.test).to_lowercase(), self.left, self.right)
    }
}

impl<V: Display> Display for Call<V> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match &self.callee {
            Callee::Direct(symbol) => write!(out, "call {symbol}({})", list_passed(&self.arguments)),
            Callee::Indirect(address) => write!(out, "call {address}({})", list_passed(&self.arguments)),
        }
    }
}

impl<V: Display> Display for Exit<V> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Self::Jump(target, values) if values.is_empty() => write!(out, "jump {target}"),
            Self::Jump(target, values) => write!(out, "jump {target}({})", list(values)),
            Self::Branch { condition, then, otherwise, .. } => write!(out, "if {condition} {then} else {otherwise}"),
            Self::Indirect(address, targets) => write!(out, "jump {address}, one of {}", list(targets)),
            Self::Return(values) => write!(out, "return({})", list_passed(values)),
            Self::TailCall(call) => write!(out, "tail {call}"),
            Self::Unreachable => write!(out, "unreachable"),
        }
    }
}
