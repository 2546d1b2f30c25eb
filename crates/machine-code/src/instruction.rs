//! An instruction of either CPU.

use crate::encoding::Encoding;
use crate::meaning::{Condition, Effect, Flow, Operator, Source};
use crate::register::{Register, RegisterSet};
use crate::{riscv, thumb};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstructionSet {
    RiscV(riscv::Isa),
    Thumb,
}

impl InstructionSet {
    /// The instructions of some code, each with its address. The code must not start inside an IT block. Bytes at
    /// the end that are too few for their instruction are left out.
    pub fn decode(self, bytes: &[u8], address: u64) -> Decoder<'_> {
        Decoder { set: self, bytes, address, it_state: thumb::ItState::default() }
    }

    pub fn stack_pointer(self) -> Register {
        match self {
            Self::RiscV(_) => riscv::SP,
            Self::Thumb => thumb::SP,
        }
    }

    pub fn link_register(self) -> Register {
        match self {
            Self::RiscV(_) => riscv::RA,
            Self::Thumb => thumb::LR,
        }
    }

    /// The registers that a function must give back as it got them, apart from those that it has no use for.
    pub fn preserved(self) -> RegisterSet {
        match self {
            Self::RiscV(_) => RegisterSet::integers(0x0ffc_0300) | RegisterSet::floats(0x0ffc_0300),
            Self::Thumb => RegisterSet::integers(0x0ff0) | RegisterSet::floats(0xffff_0000),
        }
    }

    /// The shortest no-operation that every core with this instruction set has.
    pub fn no_operation(self) -> Instruction {
        match self {
            Self::RiscV(isa) => {
                let full = riscv::Instruction::new(riscv::Op::Addi, isa.xlen);
                Instruction::RiscV(full.compressed(isa).unwrap_or(full))
            }
            // `mov r8, r8`, since cores before Thumb-2 have no `nop`.
            Self::Thumb => self.decode(&[0xc0, 0x46], 0).next().expect("two bytes hold it").1,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Decoder<'a> {
    set: InstructionSet,
    bytes: &'a [u8],
    address: u64,
    it_state: thumb::ItState,
}

impl Iterator for Decoder<'_> {
    type Item = (u64, Instruction);

    fn next(&mut self) -> Option<Self::Item> {
        let instruction = match self.set {
            InstructionSet::RiscV(isa) => Instruction::RiscV(riscv::Instruction::decode(self.bytes, isa)?),
            InstructionSet::Thumb => {
                let instruction = thumb::Instruction::decode(self.bytes, self.it_state)?;
                self.it_state = self.it_state.after(&instruction);
                Instruction::Thumb(instruction)
            }
        };
        let address = self.address;
        self.address = address.wrapping_add(instruction.length());
        self.bytes = &self.bytes[instruction.length() as usize..];
        Some((address, instruction))
    }
}

/// Methods that take an `address` want the instruction's own, and give addresses in the same space. An offset in a
/// section will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Instruction {
    RiscV(riscv::Instruction),
    Thumb(thumb::Instruction),
}

macro_rules! for_either {
    ($self:ident, $instruction:ident => $result:expr) => {
        match $self {
            Self::RiscV($instruction) => $result,
            Self::Thumb($instruction) => $result,
        }
    };
}

impl Instruction {
    pub fn length(&self) -> u64 {
        for_either!(self, instruction => instruction.length().into())
    }

    pub fn is_unknown(&self) -> bool {
        for_either!(self, instruction => instruction.is_unknown())
    }

    /// `None` if it is unknown, or its form cannot hold its operands.
    pub fn encode(&self) -> Option<Encoding> {
        for_either!(self, instruction => instruction.encode())
    }

    /// What it needs. That includes whatever it changes only in part or only sometimes, so that
    /// `reads | (live - writes)` is what is live before it. What a callee or a handler uses is not included.
    pub fn reads(&self) -> RegisterSet {
        for_either!(self, instruction => instruction.reads())
    }

    /// What it may change. Neither `pc` nor `zero` is ever among them.
    pub fn writes(&self) -> RegisterSet {
        for_either!(self, instruction => instruction.writes())
    }

    /// Of what it reads and writes, that which it only may leave as it is, and on which nothing else depends: the carry flag,
    /// in a shift by a register.
    pub fn passes_on(&self) -> RegisterSet {
        use thumb::Op::{Asr, Lsl, Lsr, Ror};
        match self {
            Self::Thumb(shift @ thumb::Instruction { operands: [_, _, thumb::Operand::Register(_), _], .. })
                if matches!(shift.op(), Lsl | Lsr | Asr | Ror) && shift.sets_flags && !shift.in_it_block =>
            {
                Register::CARRY.into()
            }
            _ => RegisterSet::EMPTY,
        }
    }

    /// What it adds to the stack pointer. `None` unless that is a constant whenever the function goes on.
    pub fn stack_change(&self, set: InstructionSet) -> Option<i64> {
        if self.writes().contains(set.stack_pointer()) { self.written_stack_change(set) } else { Some(0) }
    }

    /// The same for one that is known to write the stack pointer.
    pub fn written_stack_change(&self, set: InstructionSet) -> Option<i64> {
        let pointer = set.stack_pointer();
        let change = match self.effect(0) {
            Effect::Compute { to, operator, left: Source::Register(left), right: Source::Constant(amount) }
                if to == pointer && left == pointer =>
            {
                match operator {
                    Operator::Add => amount,
                    Operator::Subtract => -amount,
                    _ => return None,
                }
            }
            Effect::Memory(access) if access.slots().all(|(register, _)| register != pointer) => {
                access.writeback?.into()
            }
            _ => return None,
        };
        (!self.is_in_it_block() || self.flow(0) == Flow::Return).then_some(change)
    }

    /// When it acts: a branch's condition, or that of its place in an IT block.
    pub fn condition(&self) -> Condition {
        for_either!(self, instruction => instruction.condition())
    }

    pub fn flow(&self, address: u64) -> Flow {
        for_either!(self, instruction => instruction.flow(address))
    }

    pub fn effect(&self, address: u64) -> Effect {
        for_either!(self, instruction => instruction.effect(address))
    }

    /// Whether its effect is [`Effect::Nothing`].
    pub fn does_nothing(&self) -> bool {
        for_either!(self, instruction => instruction.does_nothing())
    }

    /// Whether it deals with more than registers and plain memory: barriers, exclusive and atomic accesses, hints,
    /// traps, system registers and coprocessors.
    pub fn is_system(&self) -> bool {
        for_either!(self, instruction => instruction.is_system())
    }

    /// Whether the next instruction can run straight after it, or after what it calls.
    pub fn falls_through(&self) -> bool {
        use Flow::*;
        self.condition() != Condition::Always
            || matches!(self.flow(0), Next | Call { .. } | IndirectCall { .. } | SystemCall | Breakpoint | Unknown)
    }

    /// Whether an IT instruction governs it.
    pub fn is_in_it_block(&self) -> bool {
        matches!(self, Self::Thumb(instruction) if instruction.in_it_block)
    }

    /// The address that it names by a distance from itself: that of a branch, a call, a literal or `adr`.
    pub fn target(&self, address: u64) -> Option<u64> {
        for_either!(self, instruction => instruction.target(address))
    }

    /// The same form with another [`target`](Self::target), if it reaches.
    pub fn with_target(&self, address: u64, target: u64) -> Option<Self> {
        match self {
            Self::RiscV(instruction) => instruction.with_target(address, target).map(Self::RiscV),
            Self::Thumb(instruction) => instruction.with_target(address, target).map(Self::Thumb),
        }
    }

    /// Whether it takes its own address as a value, without naming a target: `auipc`, or `pc` as a plain operand.
    pub fn uses_own_address(&self) -> bool {
        for_either!(self, instruction => instruction.uses_own_address())
    }

    /// In assembly language, with no aliases on RISC-V.
    pub fn text(&self, address: u64) -> String {
        for_either!(self, instruction => instruction.text(address))
    }
}
