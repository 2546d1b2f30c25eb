//! What Thumb instructions do. [`crate::Instruction`] describes the methods.

use super::Op::*;
use super::fields::repeated_byte;
use super::rows::UPPER_DOUBLES;
use super::{Indexing, Instruction, LR, Operand, PC, SP};
use crate::meaning::{
    Condition, Direction, Effect, Flow, MemoryAccess, Operator, Shift, Source, StackRegister, Transfer,
};
use crate::register::{Register, RegisterSet};

const NONE: RegisterSet = RegisterSet::EMPTY;

fn pc(address: u64) -> u32 {
    (address as u32).wrapping_add(4)
}

fn aligned_pc(address: u64) -> u32 {
    pc(address) & !3
}

fn singles(first: u8, count: u8) -> RegisterSet {
    (first..first.saturating_add(count).min(32)).map(Register::float).collect()
}

fn sign_and_zero() -> RegisterSet {
    RegisterSet::from(Register::NEGATIVE) | Register::ZERO_FLAG
}

fn flags_tested_by(condition: Condition) -> RegisterSet {
    use Condition::*;
    match condition {
        Equal | NotEqual => Register::ZERO_FLAG.into(),
        UnsignedGreaterOrEqual | UnsignedLess => Register::CARRY.into(),
        Negative | NotNegative => Register::NEGATIVE.into(),
        Overflow | NoOverflow => Register::OVERFLOW.into(),
        UnsignedGreater | UnsignedLessOrEqual => RegisterSet::from(Register::CARRY) | Register::ZERO_FLAG,
        GreaterOrEqual | Less => RegisterSet::from(Register::NEGATIVE) | Register::OVERFLOW,
        Greater | LessOrEqual => sign_and_zero() | Register::OVERFLOW,
        Always => NONE,
    }
}

impl Operand {
    pub fn registers(self) -> RegisterSet {
        match self {
            Self::Register(register) | Self::Lane(register) | Self::Base { register, .. } => register.into(),
            Self::Shifted { register, shift: Shift::RotateWithCarry, .. } => NONE | register | Register::CARRY,
            Self::Shifted { register, .. } | Self::Address { base: register, .. } => register.into(),
            Self::Indexed { base, index, .. } => NONE | base | index,
            Self::Double(number) => singles(number.wrapping_mul(2), 2),
            Self::List(list) => RegisterSet::integers(list.into()),
            Self::FloatList { first, count, doubles } => {
                singles(first << u8::from(doubles), count << u8::from(doubles))
            }
            Self::Flags => RegisterSet::CONDITION_FLAGS,
            Self::FloatStatus => Register::FLOAT_STATUS.into(),
            Self::Special { number: 0..4, mask } => {
                let flags = if mask == 1 { NONE } else { RegisterSet::CONDITION_FLAGS | Register::SATURATION };
                if mask == 2 { flags } else { flags | Register::GREATER_OR_EQUAL }
            }
            Self::Special { number, .. } if stack_register(number).is_some() => SP.into(),
            _ => NONE,
        }
    }

    fn source(self, address: u64) -> Option<Source> {
        Some(match self {
            Self::Register(PC) => Source::Address(pc(address).into()),
            Self::Register(register) => Source::Register(register),
            Self::Immediate(value) => Source::Constant(value.into()),
            Self::Shifted { register, shift, amount } => Source::Shifted { register, shift, amount },
            Self::Label(distance) => Source::Address(aligned_pc(address).wrapping_add_signed(distance.into()).into()),
            _ => return None,
        })
    }
}

fn stack_register(number: u8) -> Option<StackRegister> {
    Some(match number {
        8 => StackRegister::Main,
        9 => StackRegister::Process,
        0x88 => StackRegister::NonSecureMain,
        0x89 => StackRegister::NonSecureProcess,
        0x98 => StackRegister::NonSecureCurrent,
        0x14 | 0x94 => StackRegister::Control,
        _ => return None,
    })
}

impl Instruction {
    fn operands_read(&self) -> RegisterSet {
        let read = self.operands.iter().zip(self.row().fields).filter(|(_, field)| field.is_read);
        read.fold(NONE, |set, (operand, _)| set | operand.registers())
    }

    fn operands_written(&self) -> RegisterSet {
        let written = self.operands.iter().zip(self.row().fields).filter(|(_, field)| field.is_written);
        written.fold(NONE, |set, (operand, _)| set | operand.registers())
    }

    /// Few do, and this is quicker to tell than what they do with it.
    fn names_pc(&self) -> bool {
        self.operands.iter().any(|operand| match *operand {
            Operand::Register(register) | Operand::Shifted { register, .. } | Operand::Base { register, .. } => {
                register == PC
            }
            Operand::Address { base, .. } => base == PC,
            Operand::Indexed { base, index, .. } => base == PC || index == PC,
            Operand::List(list) => list >> PC.number() != 0,
            _ => false,
        })
    }

    pub fn does_nothing(&self) -> bool {
        matches!(self.op, Nop | Mov) && self.effect(0) == Effect::Nothing
    }

    /// What it changes in part or only sometimes, beyond its operands.
    fn updates(&self) -> RegisterSet {
        match (self.op, self.operands) {
            (Unknown, _) => RegisterSet::ALL,
            (Push | Pop | Vpush | Vpop, _) => SP.into(),
            (_, [Operand::Base { register, writeback: true }, ..]) => register.into(),
            (
                _,
                [_, Operand::Address { base, indexing, .. }, ..] | [_, _, Operand::Address { base, indexing, .. }, _],
            ) if indexing != Indexing::Offset => base.into(),
            (Lsl | Lsr | Asr | Ror, [_, _, Operand::Register(_), _]) if self.sets_flags => Register::CARRY.into(),
            (Msr, [Operand::Special { number, .. }, ..]) if stack_register(number).is_some() => SP.into(),
            (Ssat | Usat | Ssat16 | Usat16 | Qadd | Qsub | Qdadd | Qdsub, _) => Register::SATURATION.into(),
            (Smlabb | Smlabt | Smlatb | Smlatt | Smlawb | Smlawt, _) => Register::SATURATION.into(),
            (Smlad | Smladx | Smlsd | Smlsdx | Smuad | Smuadx, _) => Register::SATURATION.into(),
            (Sg, _) => LR.into(),
            (Vlstm | Vlldm, _) => RegisterSet::FLOATS | Register::FLOAT_STATUS,
            (Vmov | Vabs | Vneg | Vseleq | Vselvs | Vselge | Vselgt, _) => NONE,
            _ if !self.row().types.is_empty() => Register::FLOAT_STATUS.into(),
            _ => NONE,
        }
    }

    pub fn reads(&self) -> RegisterSet {
        let implied = match self.op {
            Adc | Sbc | Rrx => Register::CARRY.into(),
            Sel => Register::GREATER_OR_EQUAL.into(),
            Vseleq => flags_tested_by(Condition::Equal),
            Vselvs => flags_tested_by(Condition::Overflow),
            Vselge => flags_tested_by(Condition::GreaterOrEqual),
            Vselgt => flags_tested_by(Condition::Greater),
            _ => NONE,
        };
        let kept_if_skipped = if self.condition == Condition::Always { NONE } else { self.writes() };
        (self.operands_read() | self.updates() | implied | flags_tested_by(self.condition) | kept_if_skipped) - PC
    }

    pub fn writes(&self) -> RegisterSet {
        let implied = match self.op {
            Bl | Blx | Blxns => LR.into(),
            Sadd8 | Sadd16 | Sasx | Ssax | Ssub8 | Ssub16 | Uadd8 | Uadd16 | Uasx | Usax | Usub8 | Usub16 => {
                Register::GREATER_OR_EQUAL.into()
            }
            _ if !self.sets_flags => NONE,
            Add | Adc | Sub | Sbc | Rsb | Cmp | Cmn => RegisterSet::CONDITION_FLAGS,
            Lsl | Lsr | Asr | Ror | Rrx => sign_and_zero() | Register::CARRY,
            _ if self.operands.iter().any(shifts_out_a_carry) => sign_and_zero() | Register::CARRY,
            _ => sign_and_zero(),
        };
        (self.operands_written() | self.updates() | implied) - PC
    }

    pub fn condition(&self) -> Condition {
        match self.op {
            Cbz => Condition::Equal,
            Cbnz => Condition::NotEqual,
            _ => self.condition,
        }
    }

    pub fn target(&self, address: u64) -> Option<u64> {
        self.operands.iter().find_map(|operand| match *operand {
            Operand::Target(distance) => Some(pc(address).wrapping_add_signed(distance).into()),
            Operand::Label(offset) | Operand::Address { base: PC, offset, .. } => {
                Some(aligned_pc(address).wrapping_add_signed(offset.into()).into())
            }
            _ => None,
        })
    }

    /// With the operand that names a target, whether or not its form can hold that.
    pub(crate) fn aimed_at(mut self, address: u64, target: u64) -> Option<Self> {
        for operand in &mut self.operands {
            match operand {
                Operand::Target(distance) => *distance = (target as u32).wrapping_sub(pc(address)) as i32,
                Operand::Label(offset) | Operand::Address { base: PC, offset, .. } => {
                    *offset = (target as u32).wrapping_sub(aligned_pc(address)) as i16;
                }
                _ => {}
            }
        }
        (self.target(address) == Some(target)).then_some(self)
    }

    pub fn with_target(&self, address: u64, target: u64) -> Option<Self> {
        self.aimed_at(address, target).filter(|moved| moved.encode().is_some())
    }

    pub fn uses_own_address(&self) -> bool {
        self.names_pc() && self.operands_read().contains(PC) && self.target(0).is_none()
    }

    pub fn flow(&self, address: u64) -> Flow {
        let target = || self.target(address).unwrap_or_default();
        match (self.op, self.operands) {
            (B | Cbz | Cbnz, _) => Flow::Jump { target: target() },
            (Bl, _) => Flow::Call { target: target(), link: LR },
            (Bx | Bxns, [Operand::Register(LR), ..]) | (Mov, [Operand::Register(PC), Operand::Register(LR), ..]) => {
                Flow::Return
            }
            (Bx | Bxns, [Operand::Register(register), ..])
            | (Mov, [Operand::Register(PC), Operand::Register(register), ..]) => {
                Flow::IndirectJump { register, offset: 0 }
            }
            (Blx | Blxns, [Operand::Register(register), ..]) => Flow::IndirectCall { register, offset: 0, link: LR },
            (Tbb | Tbh, _) => Flow::TableBranch,
            (Svc, _) => Flow::SystemCall,
            (Bkpt, _) => Flow::Breakpoint,
            (Udf, _) => Flow::Trap,
            (Unknown, _) => Flow::Unknown,
            _ if !self.names_pc() || !self.operands_written().contains(PC) => Flow::Next,
            (Pop, _) | (Ldr, [_, Operand::Address { base: SP, indexing: Indexing::After, .. }, ..]) => Flow::Return,
            _ => Flow::ComputedJump,
        }
    }

    #[rustfmt::skip]
    pub fn is_system(&self) -> bool {
        matches!(self.operands[0], Operand::Coprocessor { .. })
            || matches!(
                self.op,
                Unknown | Udf | Svc | Bkpt | Cpsie | Cpsid | Msr | Mrs | Vmsr | Yield | Wfe | Wfi | Sev | Csdb | Dbg
                    | Clrex | Ssbb | Pssbb | Dsb | Dmb | Isb | Pld | Pli | Sg | Bxns | Blxns | Tt | Ttt | Tta | Ttat
                    | Vlstm | Vlldm | Ldrex | Ldrexb | Ldrexh | Strex | Strexb | Strexh | Lda | Ldab | Ldah | Stl | Stlb
                    | Stlh | Ldaex | Ldaexb | Ldaexh | Stlex | Stlexb | Stlexh
            )
    }

    pub fn effect(&self, address: u64) -> Effect {
        let memory = self.memory_access(address).map(Effect::Memory);
        memory.or_else(|| self.computation(address)).unwrap_or(Effect::Other)
    }

    fn computation(&self, address: u64) -> Option<Effect> {
        let source = |position: usize| self.operands[position].source(address);
        let to = match (self.op, self.operands) {
            (Nop, _) => return Some(Effect::Nothing),
            (Cmp, _) => return Some(Effect::Compare { left: source(0)?, right: source(1)? }),
            (Cbz | Cbnz, _) => return Some(Effect::Compare { left: source(0)?, right: Source::Constant(0) }),
            (Msr, [Operand::Special { number, .. }, Operand::Register(from), ..]) => {
                return Some(Effect::SetStack { register: stack_register(number)?, from });
            }
            (_, [Operand::Register(to), ..]) => to,
            _ => return None,
        };
        let compute = |operator, left, right| Some(Effect::Compute { to, operator, left, right });
        let binary = |operator| compute(operator, source(1)?, source(2)?);
        let mask = |bits| compute(Operator::And, source(1)?, Source::Constant(bits));
        match (self.op, source(1)?) {
            (Mov, Source::Register(from)) if from == to && !self.sets_flags => Some(Effect::Nothing),
            (Mov | Adr, from) => Some(Effect::Move { to, from }),
            (Vmov, from) if self.operands[2] == Operand::None => Some(Effect::Move { to, from }),
            (Mvn, Source::Constant(value)) => Some(Effect::Move { to, from: Source::Constant(!value) }),
            (Mvn, from) => compute(Operator::Xor, from, Source::Constant(-1)),
            (Movt, Source::Constant(value)) => Some(Effect::SetUpperHalf { to, value: value as u16 }),
            (Add, _) => binary(Operator::Add),
            (Sub, _) => binary(Operator::Subtract),
            (Rsb, subtrahend) => compute(Operator::Subtract, source(2)?, subtrahend),
            (Mul, _) => binary(Operator::Multiply),
            (And, _) => binary(Operator::And),
            (Bic, _) => binary(Operator::AndNot),
            (Orr, _) => binary(Operator::Or),
            (Eor, _) => binary(Operator::Xor),
            (Lsl, _) => binary(Operator::Shift(Shift::Left)),
            (Lsr, _) => binary(Operator::Shift(Shift::Right)),
            (Asr, _) => binary(Operator::Shift(Shift::RightArithmetic)),
            (Ror, _) => binary(Operator::Shift(Shift::Rotate)),
            (Uxtb, _) => mask(0xff),
            (Uxth, _) => mask(0xffff),
            _ => None,
        }
    }

    fn memory_access(&self, address: u64) -> Option<MemoryAccess> {
        use Direction::{Load, Store, Update};
        /// `s0` to `s31`, `FPSCR` and a reserved word.
        const LAZY_FRAME: u8 = 0x88;
        let has_upper_doubles = self.operands[1] == UPPER_DOUBLES;
        let (direction, width) = match self.op {
            Vldmia if has_upper_doubles => (Load, 128),
            Vstmia if has_upper_doubles => (Store, 128),
            Ldrb | Ldrbt | Ldrsb | Ldrsbt | Ldrexb | Ldab | Ldaexb | Tbb => (Load, 1),
            Ldrh | Ldrht | Ldrsh | Ldrsht | Ldrexh | Ldah | Ldaexh | Tbh => (Load, 2),
            Ldr | Ldrt | Ldrex | Lda | Ldaex | Ldrd | Ldm | Ldmdb | Pop | Vldr | Vldmia | Vldmdb | Vpop => (Load, 4),
            Strb | Strbt | Stlb => (Store, 1),
            Strh | Strht | Stlh => (Store, 2),
            Str | Strt | Stl | Strd | Stm | Stmdb | Push | Vstr | Vstmia | Vstmdb | Vpush => (Store, 4),
            Strexb | Stlexb => (Update, 1),
            Strexh | Stlexh => (Update, 2),
            Strex | Stlex => (Update, 4),
            // The coprocessor decides whether more words follow.
            Ldc | Ldcl | Ldc2 | Ldc2l => (Load, 4),
            Stc | Stcl | Stc2 | Stc2l => (Store, 4),
            Fldmiax => (Load, 4),
            Fstmiax => (Store, 4),
            Vlldm => (Load, LAZY_FRAME),
            Vlstm => (Store, LAZY_FRAME),
            _ => return None,
        };
        let transfer = match self.operands {
            _ if width == LAZY_FRAME || has_upper_doubles => Transfer::Elsewhere,
            [_, Operand::Register(stored), ..] if direction == Update => Transfer::One(stored),
            [Operand::Register(first), Operand::Register(second), ..] => Transfer::Pair(first, second),
            [Operand::Register(register), ..] => Transfer::One(register),
            [Operand::Coprocessor { .. } | Operand::Indexed { .. }, ..] => Transfer::Elsewhere,
            [Operand::Base { .. }, list, ..] | [list, ..] => Transfer::List(list.registers()),
        };
        let sign_extends = matches!(self.op, Ldrsb | Ldrsbt | Ldrsh | Ldrsht);
        let base = Source::Register(SP);
        let access =
            MemoryAccess { direction, base, index: None, offset: 0, width, sign_extends, transfer, writeback: None };
        let multiple = |base, writeback: bool| {
            let descends = matches!(self.op, Push | Vpush | Stmdb | Ldmdb | Vstmdb | Vldmdb);
            let step = access.size() as i32 * if descends { -1 } else { 1 };
            let base = Source::Register(base);
            MemoryAccess { base, offset: step.min(0), writeback: writeback.then_some(step), ..access }
        };
        self.operands.iter().find_map(|&operand| match operand {
            Operand::Address { base: PC, .. } => {
                Some(MemoryAccess { base: Source::Address(self.target(address)?), ..access })
            }
            Operand::Address { base, offset, indexing } => Some(MemoryAccess {
                base: Source::Register(base),
                offset: if indexing == Indexing::After { 0 } else { offset.into() },
                writeback: (indexing != Indexing::Offset).then_some(offset.into()),
                ..access
            }),
            Operand::Indexed { base, index: register, shift: amount } => {
                let shifted = Source::Shifted { register, shift: Shift::Left, amount };
                let index = Some(if amount == 0 { Source::Register(register) } else { shifted });
                Some(MemoryAccess { base: Operand::Register(base).source(address)?, index, ..access })
            }
            Operand::Base { register, writeback } => Some(multiple(register, writeback)),
            Operand::List(_) | Operand::FloatList { .. } => Some(multiple(SP, true)),
            Operand::Register(base) if width == LAZY_FRAME => Some(multiple(base, false)),
            _ => None,
        })
    }
}

fn shifts_out_a_carry(operand: &Operand) -> bool {
    match *operand {
        Operand::Immediate(value) => repeated_byte(value as u32).is_none(),
        _ => matches!(operand, Operand::Shifted { .. }),
    }
}
