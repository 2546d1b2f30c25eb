//! What RISC-V instructions do. [`crate::Instruction`] describes the methods.

use super::Op::{self, *};
use super::{A0, A1, Extensions, Instruction, RA, SP, ZERO};
use crate::meaning::{Condition, Direction, Effect, Flow, MemoryAccess, Operator, Shift, Source, Transfer};
use crate::register::{Register, RegisterSet};

const BRANCHES: [(Op, Condition); 6] = [
    (Beq, Condition::Equal),
    (Bne, Condition::NotEqual),
    (Blt, Condition::Less),
    (Bge, Condition::GreaterOrEqual),
    (Bltu, Condition::UnsignedLess),
    (Bgeu, Condition::UnsignedGreaterOrEqual),
];

fn source(register: Register) -> Source {
    if register == ZERO { Source::Constant(0) } else { Source::Register(register) }
}

impl Instruction {
    pub fn reads(&self) -> RegisterSet {
        let registers = match self.op {
            Unknown => RegisterSet::ALL,
            CmPush => self.register_list() | SP,
            CmPop | CmPopret | CmPopretz => SP.into(),
            CmMvsa01 => RegisterSet::from(A0) | A1,
            _ => self.float_status() | self.rs1 | self.rs2 | self.rs3,
        };
        registers - ZERO
    }

    pub fn writes(&self) -> RegisterSet {
        let registers = match self.op {
            Unknown => RegisterSet::ALL,
            CmPush => SP.into(),
            CmPop | CmPopret => self.register_list() | SP,
            CmPopretz => self.register_list() | SP | A0,
            CmMvsa01 => RegisterSet::from(self.rs1) | self.rs2,
            CmMva01s => RegisterSet::from(A0) | A1,
            _ => self.float_status() | self.rd,
        };
        registers - ZERO
    }

    /// Arithmetic reads the rounding mode and adds to the exception flags.
    fn float_status(&self) -> RegisterSet {
        let uses_it = match self.op {
            Flw | Fld | Fsw | Fsd | FmvXW | FmvWX | FmvXD | FmvDX | FclassS | FclassD => false,
            FsgnjS | FsgnjnS | FsgnjxS | FsgnjD | FsgnjnD | FsgnjxD => false,
            Csrrw | Csrrs | Csrrc | Csrrwi | Csrrsi | Csrrci => (1..=3).contains(&self.immediate),
            _ => self.row().needs.intersects(Extensions::F | Extensions::D),
        };
        if uses_it { Register::FLOAT_STATUS.into() } else { RegisterSet::EMPTY }
    }

    pub fn condition(&self) -> Condition {
        BRANCHES.iter().find(|(op, _)| *op == self.op).map_or(Condition::Always, |&(_, condition)| condition)
    }

    /// The branch that is taken when this one is not, at full length.
    pub fn negated(&self) -> Option<Self> {
        let opposite = self.condition().negated()?;
        let &(op, _) = BRANCHES.iter().find(|(_, condition)| *condition == opposite)?;
        Some(Self::new(op, self.xlen).rs1(self.rs1).rs2(self.rs2).immediate(self.immediate))
    }

    pub(super) fn relative_to(&self, address: u64) -> u64 {
        self.xlen.wrap(address.wrapping_add_signed(self.immediate.into()))
    }

    pub fn target(&self, address: u64) -> Option<u64> {
        matches!(self.op, Jal | Beq | Bne | Blt | Bge | Bltu | Bgeu).then(|| self.relative_to(address))
    }

    pub fn with_target(&self, address: u64, target: u64) -> Option<Self> {
        let moved = self.immediate(target.wrapping_sub(address) as i32);
        (moved.target(address) == Some(target) && moved.encode().is_some()).then_some(moved)
    }

    pub fn does_nothing(&self) -> bool {
        self.rd == ZERO && self.effect(0) == Effect::Nothing
    }

    pub fn uses_own_address(&self) -> bool {
        self.op == Auipc
    }

    pub fn flow(&self, address: u64) -> Flow {
        let (register, offset, link) = (self.rs1, self.immediate, self.rd);
        match self.op {
            Jal if link != ZERO => Flow::Call { target: self.relative_to(address), link },
            Jal | Beq | Bne | Blt | Bge | Bltu | Bgeu => Flow::Jump { target: self.relative_to(address) },
            Jalr if link != ZERO => Flow::IndirectCall { register, offset, link },
            Jalr if register == RA && offset == 0 => Flow::Return,
            Jalr => Flow::IndirectJump { register, offset },
            CmPopret | CmPopretz => Flow::Return,
            Mret | Sret | Mnret | Dret => Flow::ExceptionReturn,
            Ecall => Flow::SystemCall,
            Ebreak => Flow::Breakpoint,
            Unimp => Flow::Trap,
            Unknown => Flow::Unknown,
            _ => Flow::Next,
        }
    }

    pub fn is_system(&self) -> bool {
        const MISC_MEM: u32 = 0x0f;
        const AMO: u32 = 0x2f;
        const SYSTEM: u32 = 0x73;
        self.is_unknown() || matches!(self.expanded().row().bits & 0x7f, MISC_MEM | AMO | SYSTEM)
    }

    pub fn effect(&self, address: u64) -> Effect {
        if let Some(access) = self.memory_access() {
            return Effect::Memory(access);
        }
        let (to, left, second) = (self.rd, source(self.rs1), source(self.rs2));
        let constant = Source::Constant(self.immediate.into());
        let assign = |from| if to == ZERO { Effect::Nothing } else { Effect::Move { to, from } };
        let compute = |operator, left, right| match (operator, left, right) {
            (Operator::Add, Source::Constant(0), from) | (Operator::Add, from, Source::Constant(0)) => assign(from),
            _ if to == ZERO => Effect::Nothing,
            _ => Effect::Compute { to, operator, left, right },
        };
        let scaled = |amount| match left {
            Source::Register(register) => Source::Shifted { register, shift: Shift::Left, amount },
            zero => zero,
        };
        match self.op {
            Lui => assign(constant),
            Auipc => assign(Source::Address(self.relative_to(address))),
            Addi => compute(Operator::Add, left, constant),
            Andi => compute(Operator::And, left, constant),
            Ori => compute(Operator::Or, left, constant),
            Xori => compute(Operator::Xor, left, constant),
            Slli => compute(Operator::Shift(Shift::Left), left, constant),
            Srli => compute(Operator::Shift(Shift::Right), left, constant),
            Srai => compute(Operator::Shift(Shift::RightArithmetic), left, constant),
            ZextH => compute(Operator::And, left, Source::Constant(0xffff)),
            Add => compute(Operator::Add, left, second),
            Sub => compute(Operator::Subtract, left, second),
            Mul => compute(Operator::Multiply, left, second),
            And => compute(Operator::And, left, second),
            Andn => compute(Operator::AndNot, left, second),
            Or => compute(Operator::Or, left, second),
            Xor => compute(Operator::Xor, left, second),
            Sll => compute(Operator::Shift(Shift::Left), left, second),
            Srl => compute(Operator::Shift(Shift::Right), left, second),
            Sra => compute(Operator::Shift(Shift::RightArithmetic), left, second),
            Sh1add => compute(Operator::Add, second, scaled(1)),
            Sh2add => compute(Operator::Add, second, scaled(2)),
            Sh3add => compute(Operator::Add, second, scaled(3)),
            Beq | Bne | Blt | Bge | Bltu | Bgeu => Effect::Compare { left, right: second },
            _ => Effect::Other,
        }
    }

    fn memory_access(&self) -> Option<MemoryAccess> {
        let plain = |direction, register, width, sign_extends| MemoryAccess {
            direction,
            base: source(self.rs1),
            index: None,
            offset: self.immediate,
            width,
            sign_extends,
            transfer: Transfer::One(register),
            writeback: None,
        };
        let load = |width, sign_extends| plain(Direction::Load, self.rd, width, sign_extends);
        let store = |width| plain(Direction::Store, self.rs2, width, false);
        let update = |width| plain(Direction::Update, self.rs2, width, false);
        let frame = |direction, top: i32| MemoryAccess {
            base: Source::Register(SP),
            offset: top.wrapping_sub(self.register_list().len() as i32 * i32::from(self.xlen.bytes())),
            transfer: Transfer::List(self.register_list()),
            writeback: Some(self.immediate),
            ..plain(direction, ZERO, self.xlen.bytes(), false)
        };
        Some(match self.op {
            Lb => load(1, true),
            Lh => load(2, true),
            Lw | LrW => load(4, true),
            Lbu => load(1, false),
            Lhu => load(2, false),
            Lwu | Flw => load(4, false),
            Ld | Fld | LrD => load(8, false),
            Sb => store(1),
            Sh => store(2),
            Sw | Fsw => store(4),
            Sd | Fsd => store(8),
            ScW | AmoaddW | AmoswapW | AmoxorW | AmoorW | AmoandW | AmominW | AmomaxW | AmominuW | AmomaxuW => {
                update(4)
            }
            ScD | AmoaddD | AmoswapD | AmoxorD | AmoorD | AmoandD | AmominD | AmomaxD | AmominuD | AmomaxuD => {
                update(8)
            }
            CmPush => frame(Direction::Store, 0),
            CmPop | CmPopret | CmPopretz => frame(Direction::Load, self.immediate),
            _ => return None,
        })
    }
}
