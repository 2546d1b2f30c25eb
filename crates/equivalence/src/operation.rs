//! Whether two instructions, perhaps of different lengths, do the same.

use tsugi_machine_code::thumb::Operand;
use tsugi_machine_code::{Condition, Effect, Instruction, Source, riscv, thumb};

/// Not compared are the distances that they hold, and the flags that only one of them sets. If they are relocated,
/// neither are their immediates.
pub fn is_same(old: Instruction, new: Instruction, are_relocated: bool) -> bool {
    match (old, new) {
        _ if old.is_unknown() || new.is_unknown() => false,
        _ if old == new => true,
        (Instruction::RiscV(old), Instruction::RiscV(new)) if are_relocated => old.immediate(0) == new.immediate(0),
        (Instruction::RiscV(old), Instruction::RiscV(new)) => usual_spelling(old) == usual_spelling(new),
        (Instruction::Thumb(old), Instruction::Thumb(new)) => is_same_in_thumb(old, new, are_relocated),
        _ => false,
    }
}

fn usual_spelling(instruction: riscv::Instruction) -> riscv::Instruction {
    use riscv::Op::*;
    let full = instruction.expanded();
    let ordered = full.rs1(full.rs1.max(full.rs2)).rs2(full.rs1.min(full.rs2));
    match full.op() {
        Add if ordered.rs2 == riscv::ZERO => riscv::Instruction::new(Addi, full.xlen()).rd(full.rd).rs1(ordered.rs1),
        Add | Addw | And | Or | Xor | Mul => ordered,
        _ => full,
    }
}

fn is_same_in_thumb(old: thumb::Instruction, new: thumb::Instruction, are_relocated: bool) -> bool {
    use thumb::Op::*;
    if (old.condition, old.in_it_block) != (new.condition, new.in_it_block) {
        return false;
    }
    let compared = |operand| match operand {
        Operand::Target(_) => Operand::Target(0),
        Operand::Label(_) => Operand::Label(0),
        Operand::Address { base: thumb::PC, indexing, .. } => Operand::Address { base: thumb::PC, offset: 0, indexing },
        Operand::Immediate(_) if are_relocated => Operand::Immediate(0),
        other => other,
    };
    let (operands, mut others) = (old.operands.map(compared), new.operands.map(compared));
    if matches!(old.op(), Add | Adc | And | Orr | Eor | Mul) && operands != others {
        others.swap(1, 2);
    }
    // Operations on floating point that have the same operands may still differ in their types.
    let is_on_floats = (old.reads() | old.writes()).iter().any(|register| register.is_float());
    let suits = if are_relocated { old.length() == new.length() } else { !is_on_floats || old.op() == Vldr };
    let is_same_transfer = || match (old.effect(0), new.effect(0)) {
        (Effect::Memory(one), Effect::Memory(other)) => {
            let shape = |access: tsugi_machine_code::MemoryAccess| (access.direction, access.base, access.writeback);
            let is_plain = |op| matches!(op, Ldr | Str | Push | Pop | Ldm | Stm | Ldrd | Strd);
            is_plain(old.op())
                && is_plain(new.op())
                && shape(one) == shape(other)
                && one.index == other.index
                && one.slots().eq(other.slots())
        }
        _ => false,
    };
    (old.op() == new.op() && operands == others && suits) || (!are_relocated && is_same_transfer())
}

/// What a conditional branch tests: the flags, or two values of its own.
#[derive(Clone, Copy)]
pub struct Test {
    condition: Condition,
    values: Option<[Source; 2]>,
}

impl Test {
    pub fn of(branch: Instruction) -> Self {
        let values = if let Effect::Compare { left, right } = branch.effect(0) { Some([left, right]) } else { None };
        Self { condition: branch.condition(), values }
    }

    pub fn negated(self) -> Self {
        Self { condition: self.condition.negated().unwrap_or(self.condition), ..self }
    }

    pub fn is_same(self, other: Self) -> bool {
        let is_symmetric = matches!(self.condition, Condition::Equal | Condition::NotEqual);
        let swapped = other.values.map(|[left, right]| [right, left]);
        self.condition == other.condition && (self.values == other.values || (is_symmetric && self.values == swapped))
    }
}
