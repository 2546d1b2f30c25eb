//! Reads one step of a program: an instruction with its relocation, or a fixed sequence that acts as one.

use object::elf;
use tsugi_machine_code::riscv::{self, Op};
use tsugi_machine_code::thumb::{self, ItState};
use tsugi_machine_code::{
    CaseHelper, Condition, Decoded, Effect, Flow, Instruction, InstructionSet, Operator, Register, RegisterSet,
    RelocationKind, Source,
};

use crate::program::{Place, Relocation, Section, Target};

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub start: u64,
    pub end: u64,
    /// Of a sequence, the last.
    pub instruction: Instruction,
    pub action: Action,
    pub reads: RegisterSet,
    pub writes: RegisterSet,
    pub flow: Flow,
    /// What it adds to the stack pointer, if that is a constant.
    pub stack_change: Option<i64>,
    /// The register in which a far jump or call forms its address.
    pub scratch: Option<Register>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Nothing,
    /// All is said by the instruction, and by a relocation of its immediate.
    Plain,
    Jump(Target),
    Branch(Target),
    Call {
        target: Target,
        link: Register,
    },
    Literal {
        target: Target,
        size: u32,
    },
    TakeAddress(Target),
    Switch(Table),
    /// It depends on its own address in some other way.
    Unknown,
}

/// Distances behind a jump. Each leads to `base + entry * scale`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Table {
    pub start: u64,
    base: u64,
    pub width: u8,
    is_signed: bool,
    scale: u8,
}

impl Table {
    pub fn destination(&self, section: &Section, index: u64) -> Option<u64> {
        let bytes = section.bytes_at(self.start + index * u64::from(self.width), self.width.into())?;
        let value = bytes.iter().rev().fold(0, |value, &byte| value << 8 | i64::from(byte));
        let is_negative = self.is_signed && value >> (8 * self.width - 1) != 0;
        self.base.checked_add_signed((value - (i64::from(is_negative) << (8 * self.width))) * i64::from(self.scale))
    }

    fn of_helper(helper: CaseHelper, end: u64) -> Self {
        let (width, is_signed) = match helper {
            CaseHelper::SignedByte => (1, true),
            CaseHelper::UnsignedByte => (1, false),
            CaseHelper::SignedHalfword => (2, true),
            CaseHelper::UnsignedHalfword => (2, false),
            CaseHelper::Word => (4, true),
        };
        let (start, scale) = if width == 4 { (end.next_multiple_of(4), 1) } else { (end, 2) };
        Self { start, base: start, width, is_signed, scale }
    }
}

/// The one type of relocation that can aim a branch. Any other would write over its other bits.
fn branch_type(instruction: &Instruction) -> Option<u32> {
    let has_own_condition = instruction.condition() != Condition::Always && !instruction.is_in_it_block();
    Some(match (instruction, instruction.length(), has_own_condition) {
        (Instruction::RiscV(_), 2, true) => elf::R_RISCV_RVC_BRANCH.0,
        (Instruction::RiscV(_), 2, false) => elf::R_RISCV_RVC_JUMP.0,
        (Instruction::RiscV(_), _, true) => elf::R_RISCV_BRANCH.0,
        (Instruction::RiscV(_), _, false) => elf::R_RISCV_JAL.0,
        (Instruction::Thumb(branch), length, _) => match (branch.op(), length, has_own_condition) {
            (thumb::Op::Bl, ..) => elf::R_ARM_THM_PC22.0,
            (thumb::Op::Cbz | thumb::Op::Cbnz, ..) => elf::R_ARM_THM_JUMP6.0,
            (thumb::Op::B, 2, true) => elf::R_ARM_THM_PC9.0,
            (thumb::Op::B, 2, false) => elf::R_ARM_THM_PC11.0,
            (thumb::Op::B, _, true) => elf::R_ARM_THM_JUMP19.0,
            (thumb::Op::B, _, false) => elf::R_ARM_THM_JUMP24.0,
            _ => return None,
        },
    })
}

/// The relocations that decide bits of a step.
pub fn deciding<'s>(section: &'s Section, step: &Step) -> impl Iterator<Item = &'s Relocation> + use<'s> {
    let all = section.relocations_in(step.start, step.end).iter();
    all.filter(|relocation| !matches!(relocation.kind, RelocationKind::Marker | RelocationKind::Align { .. }))
}

/// Relaxation may delete the upper part of an address, so the lower must go on being relaxed. The reverse does no harm.
pub fn needs_markers(step: &Step) -> bool {
    !matches!(step.instruction, Instruction::RiscV(upper) if upper.op() == Op::Lui)
}

impl Step {
    pub fn read(section: &Section, at: Place, set: InstructionSet, it_state: ItState) -> Option<Self> {
        let bytes = section.bytes.get(usize::try_from(at.offset).ok()?..)?;
        let Decoded { instruction, reads, writes, only_computes } = Decoded::at_start_of(bytes, set, it_state)?;
        let mut step = Self {
            flow: if only_computes { Flow::Next } else { instruction.flow(0) },
            stack_change: if writes.contains(set.stack_pointer()) {
                instruction.written_stack_change(set)
            } else {
                Some(0)
            },
            start: at.offset,
            end: at.offset + instruction.length(),
            instruction,
            action: Action::Plain,
            reads,
            writes,
            scratch: None,
        };
        let mut relocations = deciding(section, &step);
        let relocation = relocations.next();
        if only_computes && relocation.is_none() {
            return Some(step);
        }
        let here = |offset| Target::from(Place { offset, ..at });
        step.action = match (relocation, instruction.target(at.offset)) {
            (Some(first), _) if first.offset != at.offset || relocations.next().is_some() => Action::Unknown,
            (Some(&Relocation { kind: RelocationKind::Relative, number, target, case_helper, .. }), Some(_))
                if branch_type(&instruction).is_none_or(|suitable| suitable == number) =>
            {
                match (step.aimed_at(target), case_helper) {
                    (Action::Call { .. }, Some(helper)) => {
                        step.reads |= Register::integer(0);
                        step.writes |= RegisterSet::CONDITION_FLAGS;
                        Action::Switch(Table::of_helper(helper, step.end))
                    }
                    (action, _) => action,
                }
            }
            (None, Some(offset)) => step.aimed_at(here(offset)),
            (Some(&Relocation { kind: RelocationKind::CallPair, target, .. }), None) => {
                step.join_pair(section, set, |_| target).unwrap_or(Action::Unknown)
            }
            (Some(_), Some(_)) | (Some(Relocation { kind: RelocationKind::Relative, .. }), _) => Action::Unknown,
            (Some(_), None) => Action::Plain,
            (None, None) if instruction.uses_own_address() => {
                let joined = step.join_pair(section, set, here).or_else(|| step.join_switch(section));
                joined.unwrap_or(Action::Unknown)
            }
            (None, None) if step.does_nothing(section) => Action::Nothing,
            (None, None) => Action::Plain,
        };
        Some(step)
    }

    fn does_nothing(&self, section: &Section) -> bool {
        // Assemblers fill half a word with `c.nop` also where there is no compressed code.
        let is_filler = self.instruction.is_unknown() && section.bytes_at(self.start, 2) == Some(&[1, 0]);
        is_filler || (self.instruction.does_nothing() && !self.instruction.is_in_it_block())
    }

    fn aimed_at(&self, target: Target) -> Action {
        let code = match target {
            Target::At { place, beyond: 1 } => place.into(),
            other => other,
        };
        match (self.instruction.flow(self.start), self.instruction.effect(self.start)) {
            (Flow::Jump { .. }, _) if self.is_conditional() => Action::Branch(code),
            (Flow::Jump { .. }, _) => Action::Jump(code),
            (Flow::Call { link, .. }, _) => Action::Call { target: code, link },
            (_, Effect::Memory(access)) => Action::Literal { target, size: access.size() },
            _ => Action::TakeAddress(target),
        }
    }

    /// `auipc`, and the `jalr` or `addi` that completes it.
    fn join_pair(&mut self, section: &Section, set: InstructionSet, target: impl Fn(u64) -> Target) -> Option<Action> {
        let second =
            Decoded::at_start_of(section.bytes.get(self.end as usize..)?, set, ItState::default())?.instruction;
        let (Instruction::RiscV(high), Instruction::RiscV(low)) = (self.instruction, second) else { return None };
        let is_bare = deciding(section, &Self { start: self.end, end: self.end + 4, ..*self }).next().is_none();
        (high.op() == Op::Auipc && low.rs1 == high.rd && high.rd != riscv::ZERO && is_bare).then_some(())?;
        let distance = i64::from(high.immediate) + i64::from(low.immediate);
        let target = target(self.start.wrapping_add_signed(distance));
        let action = match low.op() {
            Op::Addi if low.rd == high.rd => Action::TakeAddress(target),
            Op::Jalr if low.rd == riscv::ZERO => Action::Jump(target),
            Op::Jalr => Action::Call { target, link: low.rd },
            _ => return None,
        };
        self.flow = second.flow(0);
        (self.instruction, self.scratch) = (second, Some(high.rd).filter(|&register| register != low.rd));
        self.end += second.length();
        self.writes |= second.writes();
        Some(action)
    }

    /// `tbb`, `tbh`, or Thumb-1's `add r0, pc; ldrb r0, [r0, #4]; lsls r0, r0, #1; add pc, r0`.
    fn join_switch(&mut self, section: &Section) -> Option<Action> {
        let table = |start, base, width| Action::Switch(Table { start, base, width, is_signed: false, scale: 2 });
        match self.instruction.effect(self.start) {
            Effect::Memory(load) if self.instruction.flow(self.start) == Flow::TableBranch => {
                matches!(load.base, Source::Address(_)).then(|| table(self.end, self.end, load.width))
            }
            Effect::Compute { operator: Operator::Add, right: Source::Address(pc), .. } => {
                let rest: Vec<_> = InstructionSet::Thumb.decode(section.bytes_at(self.end, 6)?, self.end).collect();
                let &[(_, load), _, (at, jump)] = &rest[..] else { return None };
                let (Effect::Memory(load), Effect::Compute { to: thumb::PC, left: Source::Address(base), .. }) =
                    (load.effect(0), jump.effect(at))
                else {
                    return None;
                };
                for (_, instruction) in rest {
                    self.reads |= instruction.reads() - self.writes;
                    self.writes |= instruction.writes();
                }
                (self.instruction, self.flow, self.end) = (jump, jump.flow(0), self.end + 6);
                Some(table(pc.wrapping_add_signed(load.offset.into()), base, load.width))
            }
            _ => None,
        }
    }

    pub fn is_conditional(&self) -> bool {
        self.instruction.condition() != Condition::Always
    }

    pub fn is_call(&self) -> bool {
        matches!(self.action, Action::Call { .. })
            || (self.action == Action::Plain && matches!(self.flow, Flow::IndirectCall { .. }))
    }

    /// The register whose value it jumps to, without a condition, a link or a load.
    pub fn jumps_through(&self, set: InstructionSet) -> Option<Register> {
        let register = match self.flow {
            Flow::IndirectJump { register, offset: 0 } => register,
            Flow::Return if self.writes.is_empty() => set.link_register(),
            _ => return None,
        };
        (self.action == Action::Plain && !self.is_conditional() && !self.instruction.is_system()).then_some(register)
    }

    pub fn falls_through(&self) -> bool {
        match self.action {
            Action::Switch(_) | Action::Jump(_) => self.is_conditional(),
            _ => self.flow == Flow::Next || self.instruction.falls_through(),
        }
    }

    pub fn it_state_after(&self, before: ItState) -> ItState {
        if let Instruction::Thumb(instruction) = &self.instruction { before.after(instruction) } else { before }
    }
}
