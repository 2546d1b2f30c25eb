//! The longer ways to reach a target. None of them needs a register or changes a flag.

use super::request::BranchForm;
use crate::instruction::Instruction;
use crate::meaning::Condition;
use crate::thumb::Operand;
use crate::{riscv, thumb};

#[derive(Clone, Copy, Debug)]
pub(super) struct Reach {
    /// A branch on the opposite condition, over the main instruction.
    pub skip: Option<Instruction>,
    pub main: Instruction,
}

impl Reach {
    pub fn plain(main: Instruction) -> Self {
        Self { skip: None, main }
    }

    pub fn main_offset(&self) -> u64 {
        self.skip.map_or(0, |skip| skip.length())
    }

    pub fn length(&self) -> u64 {
        self.main_offset() + self.main.length()
    }

    pub fn branch_form(&self) -> Option<BranchForm> {
        match self.main {
            Instruction::RiscV(main) if main.op() == riscv::Op::Jal => Some(BranchForm::RiscVJal),
            Instruction::RiscV(_) => Some(BranchForm::RiscVBranch),
            Instruction::Thumb(main) if main.op() != thumb::Op::B => None,
            Instruction::Thumb(main) if main.length() == 2 => Some(BranchForm::ThumbJump11),
            Instruction::Thumb(main) if has_own_condition(&main) => Some(BranchForm::ThumbJump19),
            Instruction::Thumb(_) => Some(BranchForm::ThumbJump24),
        }
    }

    /// The next that reaches further.
    pub fn widened(&self, has_thumb2: bool) -> Option<Self> {
        match self.main {
            Instruction::RiscV(main) if main.length() == 2 => {
                Some(Self { main: Instruction::RiscV(main.expanded()), ..*self })
            }
            Instruction::RiscV(main) => {
                let jump = riscv::Instruction::new(riscv::Op::Jal, main.xlen());
                Some(Self { skip: Some(Instruction::RiscV(main.negated()?)), main: Instruction::RiscV(jump) })
            }
            Instruction::Thumb(main) => {
                let nearby = main.aimed_at(0, 4)?;
                if has_thumb2
                    && main.length() == 2
                    && let Some(wide) = nearby.forms().find(|form| form.length() == 4)
                {
                    return Some(Self { main: Instruction::Thumb(wide), ..*self });
                }
                let jump = thumb::Instruction::new(thumb::Op::B, &[Operand::Target(0)], false)?;
                Some(Self { skip: Some(Instruction::Thumb(negated(nearby)?)), main: Instruction::Thumb(jump) })
            }
        }
    }
}

fn has_own_condition(branch: &thumb::Instruction) -> bool {
    branch.condition != Condition::Always && !branch.in_it_block
}

fn negated(mut branch: thumb::Instruction) -> Option<thumb::Instruction> {
    match branch.op() {
        thumb::Op::Cbz => thumb::Instruction::new(thumb::Op::Cbnz, &branch.operands, false),
        thumb::Op::Cbnz => thumb::Instruction::new(thumb::Op::Cbz, &branch.operands, false),
        thumb::Op::B if has_own_condition(&branch) => {
            branch.condition = branch.condition.negated()?;
            branch.forms().next()
        }
        _ => None,
    }
}
