//! Machine code in blocks, from selection until branches are laid out.
//!
//! Until allocation it is in SSA form, on virtual registers and a few fixed ones such as `sp`.

mod print;

use tsugi_base::IdVec;

pub use self::print::{Listing, operation_text};
use crate::control::{Call, Condition, Exit, Passed};
use crate::flow::BlockId;
use crate::isa::Opcode;
use crate::register::Reg;
use crate::words::{Address, Area, Base, Facts};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Imm {
    Number(i32),
    High(Address),
    /// For an address in the frame, the whole offset from `sp`.
    Low(Address),
    /// Marks the addition of `tp`, which the linker may remove.
    ThreadAdd(Address),
}

/// One instruction of the table. The registers that its encoding lacks are `zero`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Operation {
    pub opcode: Opcode,
    pub rd: Reg,
    pub sources: [Reg; 3],
    pub imm: Imm,
}

impl Operation {
    pub fn immediate(opcode: Opcode, rd: Reg, source: Reg, imm: Imm) -> Self {
        Self { opcode, rd, sources: [source, Reg::ZERO, Reg::ZERO], imm }
    }

    pub fn store(opcode: Opcode, value: Reg, base: Reg, imm: Imm) -> Self {
        Self { opcode, rd: Reg::ZERO, sources: [base, value, Reg::ZERO], imm }
    }

    pub fn plain(opcode: Opcode) -> Self {
        Self::immediate(opcode, Reg::ZERO, Reg::ZERO, Imm::Number(0))
    }
}

/// The offset of a spill slot.
pub fn spill(offset: u32) -> Address {
    Address { base: Base::Frame(Area::Spills), offset: offset as i32 }
}

/// A value that depends on no register, and so can be made anywhere.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Constant {
    Number(i32),
    Address(Address),
    /// All of an address that `%lo` does not supply.
    High(Address),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Inst {
    Operation(Operation),
    /// One to three instructions, once the frame is laid out.
    Constant(Reg, Constant),
    /// A branch over a move. It stays whole until the end, so that it splits no block.
    Select {
        rd: Reg,
        condition: Condition<Reg>,
        then: Reg,
        otherwise: Reg,
    },
    Call(Box<Call<Reg>>, Passed<Reg>),
    /// Defines the function's arguments.
    Arguments(Passed<Reg>),
    /// The next three come from allocation.
    Move {
        to: Reg,
        from: Reg,
    },
    Spill {
        slot: u32,
        from: Reg,
    },
    Reload {
        to: Reg,
        slot: u32,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Use,
    Def,
}

impl Inst {
    /// Visits the uses and then the definitions, each with the register that it must be in, if any.
    pub fn visit(&mut self, mut visit: impl FnMut(&mut Reg, Role, Option<Reg>)) {
        match self {
            Self::Operation(Operation { rd, sources, .. }) => {
                sources.iter_mut().for_each(|source| visit(source, Role::Use, None));
                visit(rd, Role::Def, None);
            }
            Self::Constant(rd, _) | Self::Reload { to: rd, .. } => visit(rd, Role::Def, None),
            Self::Select { rd, condition, then, otherwise } => {
                for source in [otherwise, then, &mut condition.left, &mut condition.right] {
                    visit(source, Role::Use, None);
                }
                visit(rd, Role::Def, None);
            }
            Self::Call(call, results) => {
                visit_call(call, false, &mut visit);
                results.iter_mut().for_each(|(fixed, result)| visit(result, Role::Def, Some(*fixed)));
            }
            Self::Arguments(arguments) => {
                arguments.iter_mut().for_each(|(fixed, value)| visit(value, Role::Def, Some(*fixed)))
            }
            Self::Move { to, from } => {
                visit(from, Role::Use, None);
                visit(to, Role::Def, None);
            }
            Self::Spill { from, .. } => visit(from, Role::Use, None),
        }
    }
}

impl Exit<Reg> {
    /// As [`Inst::visit`]. The values that a jump passes on are not visited.
    pub fn visit(&mut self, mut visit: impl FnMut(&mut Reg, Role, Option<Reg>)) {
        match self {
            Self::Branch { condition, .. } => {
                [&mut condition.left, &mut condition.right].into_iter().for_each(|side| visit(side, Role::Use, None))
            }
            Self::Indirect(address, _) => visit(address, Role::Use, None),
            Self::Return(values) => values.iter_mut().for_each(|(fixed, value)| visit(value, Role::Use, Some(*fixed))),
            Self::TailCall(call) => visit_call(call, true, &mut visit),
            Self::Jump(..) | Self::Unreachable => {}
        }
    }
}

fn visit_call(call: &mut Call<Reg>, is_tail: bool, visit: &mut impl FnMut(&mut Reg, Role, Option<Reg>)) {
    call.arguments.iter_mut().for_each(|(fixed, value)| visit(value, Role::Use, Some(*fixed)));
    if let crate::control::Callee::Indirect(address) = &mut call.callee {
        visit(address, Role::Use, (is_tail || call.returns_twice).then_some(Reg::T1));
    }
}

#[derive(Clone)]
pub struct Block {
    pub parameters: Vec<Reg>,
    pub insts: Vec<Inst>,
    pub exit: Exit<Reg>,
    /// How often it is likely to run, for each call of the function.
    pub frequency: f32,
}

pub struct Function {
    pub blocks: IdVec<BlockId, Block>,
    /// The blocks that are in use, with the entry first.
    pub order: Vec<BlockId>,
    pub register_count: u32,
    pub spill_bytes: u32,
    pub facts: Facts,
}

impl Function {
    pub fn new_register(&mut self) -> Reg {
        self.register_count += 1;
        Reg(self.register_count - 1)
    }
}
