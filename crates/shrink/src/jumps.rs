//! The direct jumps and calls of both CPUs, in their two lengths.

use tsugi_machine_code::thumb::Operand;
use tsugi_machine_code::{BranchForm, Condition, Instruction, InstructionSet, Register, riscv, thumb};

use crate::outcome::Form;

/// Of the two-byte jumps, in either direction.
pub const SHORT_REACH: u64 = 2040;

/// An instruction that aims at itself, and the relocation that aims it.
#[derive(Clone, Copy, Debug)]
pub struct Jump {
    pub instruction: Instruction,
    pub form: Form,
}

/// The forms of one jump or call that a core has.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lengths {
    pub short: Option<Jump>,
    pub long: Option<Jump>,
}

impl Jump {
    fn new(instruction: Instruction, form: Form) -> Option<Self> {
        Some(Self { instruction: instruction.with_target(0, 0)?, form })
    }

    /// Within a neighbourhood, every four-byte form does.
    pub fn reaches(&self, from: u64, to: u64) -> bool {
        let (lead, reach) = match self.form {
            Form::RiscVCompressedBranch => (0, 1 << 8),
            Form::RiscVCompressedJump => (0, 1 << 11),
            Form::ThumbJump8 => (4, 1 << 8),
            Form::ThumbJump11 => (4, 1 << 11),
            _ => return true,
        };
        (-reach..reach).contains(&(to.wrapping_sub(from + lead) as i64))
    }
}

/// What [`direct`] has answered, since encoding takes long.
#[derive(Default)]
pub struct Known(Vec<(Question, Lengths)>);

#[derive(Clone, Copy, PartialEq)]
struct Question {
    set: InstructionSet,
    has_thumb2: bool,
    link: Option<Register>,
}

impl Known {
    pub fn learn(&mut self, set: InstructionSet, has_thumb2: bool) {
        for link in [None, Some(set.link_register()), Some(riscv::T0)] {
            let question = Question { set, has_thumb2, link };
            if self.0.iter().all(|known| known.0 != question) {
                self.0.push((question, direct(set, has_thumb2, link)));
            }
        }
    }

    pub fn direct(&self, set: InstructionSet, has_thumb2: bool, link: Option<Register>) -> Lengths {
        let known = self.0.iter().find(|known| known.0 == Question { set, has_thumb2, link });
        known.map_or_else(|| direct(set, has_thumb2, link), |known| known.1)
    }
}

/// A call if there is a link register, and otherwise a jump.
fn direct(set: InstructionSet, has_thumb2: bool, link: Option<Register>) -> Lengths {
    match set {
        InstructionSet::RiscV(isa) => {
            let jal = riscv::Instruction::new(riscv::Op::Jal, isa.xlen).rd(link.unwrap_or(riscv::ZERO));
            let short = jal.compressed(isa).map(Instruction::RiscV);
            Lengths {
                short: short.and_then(|short| Jump::new(short, Form::RiscVCompressedJump)),
                long: Jump::new(Instruction::RiscV(jal), Form::RiscVJal),
            }
        }
        InstructionSet::Thumb => {
            let of_length = |op, length, form| {
                let mut forms = thumb::Instruction::new(op, &[Operand::Target(0)], false)?.forms();
                Jump::new(Instruction::Thumb(forms.find(|form| form.length() == length)?), form)
            };
            match link {
                Some(_) => Lengths { short: None, long: of_length(thumb::Op::Bl, 4, Form::ThumbCall) },
                None => Lengths {
                    short: of_length(thumb::Op::B, 2, Form::ThumbJump11),
                    long: of_length(thumb::Op::B, 4, Form::ThumbJump24).filter(|_| has_thumb2),
                },
            }
        }
    }
}

/// The two-byte form of a four-byte conditional branch. On Thumb it is for a branch without a relocation.
pub fn short_branch(set: InstructionSet, branch: Instruction) -> Option<Jump> {
    match (set, branch.with_target(0, 0)?) {
        (InstructionSet::RiscV(isa), Instruction::RiscV(branch)) => {
            Jump::new(Instruction::RiscV(branch.compressed(isa)?), Form::RiscVCompressedBranch)
        }
        (_, Instruction::Thumb(branch)) if branch.condition != Condition::Always => {
            Jump::new(Instruction::Thumb(branch.forms().find(|form| form.length() == 2)?), Form::ThumbJump8)
        }
        _ => None,
    }
}

/// The shortest jump through a link register.
pub fn back(set: InstructionSet, link: Register) -> Instruction {
    match set {
        InstructionSet::RiscV(isa) => {
            let full = riscv::Instruction::new(riscv::Op::Jalr, isa.xlen).rs1(link);
            Instruction::RiscV(full.compressed(isa).unwrap_or(full))
        }
        InstructionSet::Thumb => Instruction::Thumb(
            thumb::Instruction::new(thumb::Op::Bx, &[Operand::Register(link)], false).expect("`bx` takes any register"),
        ),
    }
}

pub fn widened(form: BranchForm) -> Form {
    match form {
        BranchForm::RiscVBranch => Form::RiscVBranch,
        BranchForm::RiscVJal => Form::RiscVJal,
        BranchForm::ThumbJump11 => Form::ThumbJump11,
        BranchForm::ThumbJump19 => Form::ThumbJump19,
        BranchForm::ThumbJump24 => Form::ThumbJump24,
    }
}
