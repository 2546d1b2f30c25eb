//! Machine code in blocks, from selection until branches are laid out.
//!
//! Until allocation it is in SSA form, on virtual registers and a few fixed ones such as `sp`.

mod print;

use tsugi_base::IdVec;
use tsugi_machine_code::Register;
use tsugi_machine_code::riscv::{Instruction, Xlen};

pub use self::print::{Listing, operation_text};
use crate::control::{Assembly, Call, Condition, Exit, Operand, Passed, Test};
use crate::flow::BlockId;
use crate::ir::InstructionId;
use crate::isa::{Opcode, Standard};
use crate::register::{CALLER_SAVED, Reg, RegSet};
use crate::words::{Address, Area, Base, Facts};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Imm {
    Number(i32),
    High(Address),
    /// For an address in the frame, the whole offset from `sp`.
    Low(Address),
    /// Marks the addition of `tp`, which the linker may remove.
    ThreadAdd(Address),
    /// The rest come from inline assembly. This one is the target of a branch or a jump.
    Relative(Address),
    RelativeHigh(Address),
    /// Names the place of the `auipc`.
    RelativeLow(Address),
}

impl Imm {
    pub fn address_mut(&mut self) -> Option<&mut Address> {
        match self {
            Self::Number(_) => None,
            Self::High(address)
            | Self::Low(address)
            | Self::ThreadAdd(address)
            | Self::Relative(address)
            | Self::RelativeHigh(address)
            | Self::RelativeLow(address) => Some(address),
        }
    }

    pub fn address(mut self) -> Option<Address> {
        self.address_mut().copied()
    }
}

/// One instruction of the table. The registers that its encoding lacks are `zero`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Operation {
    pub opcode: Opcode,
    pub rd: Reg,
    pub sources: [Reg; 3],
    pub imm: Imm,
}

/// In the order of [`Test`].
const BRANCHES: [(Test, Standard); 6] = [
    (Test::Eq, Standard::Beq),
    (Test::Ne, Standard::Bne),
    (Test::Lt, Standard::Blt),
    (Test::Ge, Standard::Bge),
    (Test::Ltu, Standard::Bltu),
    (Test::Geu, Standard::Bgeu),
];

impl Operation {
    pub fn immediate(op: Standard, rd: Reg, source: Reg, imm: Imm) -> Self {
        Self { opcode: Opcode::Standard(op), rd, sources: [source, Reg::ZERO, Reg::ZERO], imm }
    }

    pub fn registers(op: Standard, rd: Reg, left: Reg, right: Reg) -> Self {
        Self { opcode: Opcode::Standard(op), rd, sources: [left, right, Reg::ZERO], imm: Imm::Number(0) }
    }

    pub fn store(op: Standard, value: Reg, base: Reg, imm: Imm) -> Self {
        Self { imm, ..Self::registers(op, Reg::ZERO, base, value) }
    }

    pub fn plain(op: Standard) -> Self {
        Self::immediate(op, Reg::ZERO, Reg::ZERO, Imm::Number(0))
    }

    pub fn branch(Condition { test, left, right }: Condition<Reg>, imm: Imm) -> Self {
        Self { imm, ..Self::registers(BRANCHES[test as usize].1, Reg::ZERO, left, right) }
    }

    /// What it tests, if it is a branch.
    pub fn condition(&self) -> Option<Condition<Reg>> {
        let &(test, _) = BRANCHES.iter().find(|branch| self.standard() == Some(branch.1))?;
        Some(Condition { test, left: self.sources[0], right: self.sources[1] })
    }

    pub fn standard(&self) -> Option<Standard> {
        if let Opcode::Standard(op) = self.opcode { Some(op) } else { None }
    }

    pub fn is_store(&self) -> bool {
        matches!(self.standard(), Some(Standard::Sb | Standard::Sh | Standard::Sw))
    }

    /// A standard operation on the machine's registers, at full length. An immediate that the linker fills in is zero.
    pub fn instruction(&self) -> Option<Instruction> {
        let op = self.standard()?;
        let immediate = match (self.imm, op) {
            (Imm::Number(high), Standard::Lui | Standard::Auipc) => high << 12,
            (Imm::Number(value), _) => value,
            _ => 0,
        };
        let [rd, rs1, rs2] = [self.rd, self.sources[0], self.sources[1]].map(|own| Register::integer(own.0 as u8));
        Some(Instruction::new(op, Xlen::Rv32).rd(rd).rs1(rs1).rs2(rs2).immediate(immediate))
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
    /// A branch over `addi rd, then, addend`. It stays whole until the end, so that it splits no block.
    Select {
        rd: Reg,
        condition: Condition<Reg>,
        then: Reg,
        addend: i32,
        otherwise: Reg,
    },
    Call(Box<Call<Reg>>, Passed<Reg>),
    Assembly(Box<Assembly<Reg>>),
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
    /// What it overwrites besides its results.
    pub fn clobbers(&self) -> RegSet {
        match self {
            Self::Call(..) => CALLER_SAVED,
            Self::Assembly(assembly) => assembly.clobbers,
            _ => 0,
        }
    }

    /// Visits the uses and then the definitions, each with the register that it must be in, if any.
    pub fn visit(&mut self, mut visit: impl FnMut(&mut Reg, Role, Option<Reg>)) {
        match self {
            Self::Operation(Operation { rd, sources, .. }) => {
                sources.iter_mut().for_each(|source| visit(source, Role::Use, None));
                visit(rd, Role::Def, None);
            }
            Self::Constant(rd, _) | Self::Reload { to: rd, .. } => visit(rd, Role::Def, None),
            Self::Select { rd, condition, then, otherwise, .. } => {
                for source in [otherwise, then, &mut condition.left, &mut condition.right] {
                    visit(source, Role::Use, None);
                }
                visit(rd, Role::Def, None);
            }
            Self::Call(call, results) => {
                visit_call(call, false, &mut visit);
                results.iter_mut().for_each(|(fixed, result)| visit(result, Role::Def, Some(*fixed)));
            }
            Self::Assembly(assembly) => {
                for operand in &mut assembly.operands {
                    match operand {
                        Operand::Input(value, fixed) => visit(value, Role::Use, *fixed),
                        Operand::Tied(value, _) | Operand::Memory(value) => visit(value, Role::Use, None),
                        Operand::Output(..) | Operand::Immediate(_) => {}
                    }
                }
                for operand in &mut assembly.operands {
                    if let Operand::Output(value, fixed) = operand {
                        visit(value, Role::Def, *fixed);
                    }
                }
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

/// What debug information needs to know of an instruction. It never affects the code.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Trace {
    pub origin: Option<InstructionId>,
    /// The virtual registers that its first two results were, or else `zero`.
    pub results: [Reg; 2],
    /// How far the frame is built when it starts: an index into the frame's `states`.
    pub frame: u8,
    /// Counts instructions and exits in their final order.
    pub serial: u32,
}

#[derive(Clone)]
pub struct Step {
    pub inst: Inst,
    pub trace: Trace,
}

impl Trace {
    /// For an instruction that only helps this one.
    pub fn step(self, inst: Inst) -> Step {
        Step { inst, trace: Self { results: [Reg::ZERO; 2], ..self } }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Home {
    Register(Reg),
    Slot(u32),
}

#[derive(Clone)]
pub struct Block {
    pub parameters: Vec<Reg>,
    /// From allocation on: the virtual register that each parameter or argument was, and where it arrives.
    pub arrivals: Vec<(Reg, Home)>,
    pub steps: Vec<Step>,
    pub exit: Exit<Reg>,
    pub exit_trace: Trace,
    /// How often it is likely to run, for each call of the function.
    pub frequency: f32,
}

impl Block {
    pub fn new(steps: Vec<Step>, exit: Exit<Reg>, exit_trace: Trace, frequency: f32) -> Self {
        Self { parameters: Vec::new(), arrivals: Vec::new(), steps, exit, exit_trace, frequency }
    }

    pub fn insts(&self) -> impl DoubleEndedIterator<Item = &Inst> {
        self.steps.iter().map(|step| &step.inst)
    }

    pub fn insts_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut Inst> {
        self.steps.iter_mut().map(|step| &mut step.inst)
    }

    /// As [`Inst::visit`], for each instruction and then the exit.
    pub fn visit(&mut self, mut visit: impl FnMut(&mut Reg, Role, Option<Reg>)) {
        self.insts_mut().for_each(|inst| inst.visit(&mut visit));
        self.exit.visit(visit);
    }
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
