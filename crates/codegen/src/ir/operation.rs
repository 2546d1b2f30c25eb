//! LLVM's instructions. Constant expressions use a few of them too.

use smallvec::{SmallVec, smallvec};

use super::{BlockId, Signedness, TypeId, ValueId};

pub enum Operation {
    Binary(BinaryOp, ValueId, ValueId),
    Negate(ValueId),
    Cast(CastOp, ValueId),
    Compare(Predicate, ValueId, ValueId),
    Select(ValueId, ValueId, ValueId),
    /// `getelementptr`
    Offset {
        element: TypeId,
        base: ValueId,
        indices: SmallVec<[ValueId; 4]>,
    },
    Extract {
        aggregate: ValueId,
        path: Vec<u64>,
    },
    Insert {
        aggregate: ValueId,
        member: ValueId,
        path: Vec<u64>,
    },
    Freeze(ValueId),
    /// Sorted by block.
    Phi(Vec<(BlockId, ValueId)>),
    Alloca {
        element: TypeId,
        count: ValueId,
        alignment: u32,
    },
    Load(Access),
    Store(Access, ValueId),
    /// `atomicrmw`
    Modify(Access, Update, ValueId),
    CompareExchange {
        access: Access,
        expected: ValueId,
        new: ValueId,
        failure: Ordering,
    },
    Fence {
        is_between_threads: bool,
    },
    Call(Call),
    Return(Option<ValueId>),
    Jump(BlockId),
    /// `probability` is that of `then`, where the source or a profile gave one.
    Branch {
        condition: ValueId,
        then: BlockId,
        otherwise: BlockId,
        probability: Option<f32>,
    },
    Switch {
        value: ValueId,
        default: BlockId,
        cases: Vec<(ValueId, BlockId)>,
    },
    IndirectBranch {
        address: ValueId,
        targets: Vec<BlockId>,
    },
    Unreachable,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    /// Floats count as signed.
    Div(Signedness),
    Rem(Signedness),
    Shl,
    Shr(Signedness),
    And,
    Or,
    /// An `or` of values that share no bit, which is also their sum.
    DisjointOr,
    Xor,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Update {
    Swap,
    Add,
    Sub,
    And,
    Nand,
    Or,
    Xor,
    Max,
    Min,
    Maxu,
    Minu,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CastOp {
    /// Truncates or extends an integer or a pointer, or keeps the bits of a value of the same width.
    Resize(Signedness),
    /// Extends a value that is not negative, so either way is right.
    ExtendPositive,
    FloatToInteger(Signedness),
    IntegerToFloat(Signedness),
    FloatToFloat,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Predicate {
    Integer(Relation),
    /// The outcomes for which it holds: 1 for equal, 2 for greater, 4 for less and 8 for unordered.
    Float(u8),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Relation {
    Equal,
    NotEqual,
    Less(Signedness),
    LessOrEqual(Signedness),
    Greater(Signedness),
    GreaterOrEqual(Signedness),
}

/// The value of C's `memory_order`.
pub type Ordering = i32;

#[derive(Clone, Copy)]
pub struct Access {
    pub address: ValueId,
    pub alignment: u32,
    pub is_volatile: bool,
    pub atomic: Option<Ordering>,
}

pub struct Call {
    pub callee: ValueId,
    pub signature: TypeId,
    /// Without metadata arguments.
    pub arguments: Vec<ValueId>,
    pub attributes: usize,
    pub may_be_tail: bool,
    pub must_be_tail: bool,
}

impl Operation {
    /// The blocks that a terminator may go to, with repeats. Other operations give `None`.
    pub fn successors(&self) -> Option<SmallVec<[BlockId; 2]>> {
        Some(match self {
            Self::Return(_) | Self::Unreachable => smallvec![],
            &Self::Jump(target) => smallvec![target],
            &Self::Branch { then, otherwise, .. } => smallvec![then, otherwise],
            Self::Switch { default, cases, .. } => cases.iter().map(|case| case.1).chain([*default]).collect(),
            Self::IndirectBranch { targets, .. } => targets.as_slice().into(),
            _ => return None,
        })
    }

    pub fn operands(&self) -> SmallVec<[ValueId; 4]> {
        match *self {
            Self::Negate(value)
            | Self::Cast(_, value)
            | Self::Freeze(value)
            | Self::Extract { aggregate: value, .. }
            | Self::Alloca { count: value, .. }
            | Self::Load(Access { address: value, .. })
            | Self::Return(Some(value))
            | Self::Branch { condition: value, .. }
            | Self::IndirectBranch { address: value, .. } => smallvec![value],
            Self::Binary(_, first, second)
            | Self::Compare(_, first, second)
            | Self::Insert { aggregate: first, member: second, .. }
            | Self::Store(Access { address: second, .. }, first)
            | Self::Modify(Access { address: first, .. }, _, second) => smallvec![first, second],
            Self::Select(first, second, third)
            | Self::CompareExchange { access: Access { address: first, .. }, expected: second, new: third, .. } => {
                smallvec![first, second, third]
            }
            Self::Offset { base, ref indices, .. } => [base].iter().chain(indices).copied().collect(),
            Self::Phi(ref incoming) => incoming.iter().map(|entry| entry.1).collect(),
            Self::Call(ref call) => [call.callee].iter().chain(&call.arguments).copied().collect(),
            Self::Switch { value, ref cases, .. } => {
                [value].into_iter().chain(cases.iter().map(|case| case.0)).collect()
            }
            Self::Fence { .. } | Self::Return(None) | Self::Jump(_) | Self::Unreachable => smallvec![],
        }
    }
}
