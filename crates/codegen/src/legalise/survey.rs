//! A first look at how values are used, so that a narrow load or phi can fill its word in the way that its users want.

use super::Legaliser;
use crate::ir::Signedness::{self, Signed, Unsigned};
use crate::ir::{BinaryOp, Call, CastOp, Instruction, Operation, Predicate, Relation, ValueId, ValueKind};

impl Legaliser<'_> {
    /// Goes backwards, so that a phi or a select has heard from most of its users when it passes their wishes on.
    pub(super) fn survey_uses(&mut self) {
        for instruction in self.source.blocks.iter().flatten().rev() {
            for (position, operand) in instruction.operation.operands().into_iter().enumerate() {
                let vote = self.wanted_extension(instruction, position, operand);
                if let Some(index) = self.local_index(operand) {
                    self.locals[index].uses += 1;
                    self.locals[index].signed_votes += vote.map_or(0, |vote| if vote == Signed { 1 } else { -1 });
                }
            }
        }
    }

    fn wanted_extension(&self, instruction: &Instruction, position: usize, operand: ValueId) -> Option<Signedness> {
        let bits = |value| self.types.scalar_bits(self.source.value(value).ty);
        bits(operand).filter(|&bits| bits < 32)?;
        match instruction.operation {
            Operation::Cast(CastOp::Resize(signedness), _) => {
                (bits(instruction.result?) > bits(operand)).then_some(signedness)
            }
            Operation::Compare(Predicate::Integer(Relation::Equal | Relation::NotEqual), ..) => None,
            Operation::Compare(
                Predicate::Integer(
                    Relation::Less(signedness)
                    | Relation::Greater(signedness)
                    | Relation::LessOrEqual(signedness)
                    | Relation::GreaterOrEqual(signedness),
                ),
                ..,
            )
            | Operation::Binary(
                BinaryOp::Div(signedness) | BinaryOp::Rem(signedness) | BinaryOp::Shr(signedness),
                ..,
            )
            | Operation::Cast(CastOp::IntegerToFloat(signedness), _) => Some(signedness),
            Operation::Offset { .. } => Some(Signed),
            Operation::Return(_) => self.source.attributes.result.extension,
            Operation::Phi(_) | Operation::Select(..) | Operation::Freeze(_) => {
                let votes = self.locals[self.local_index(instruction.result?)?].signed_votes;
                (votes != 0).then_some(if votes > 0 { Signed } else { Unsigned })
            }
            Operation::Call(ref call) => self.argument_extension(call, position.checked_sub(1)?),
            _ => None,
        }
    }

    fn argument_extension(&self, call: &Call, index: usize) -> Option<Signedness> {
        let module = self.source.module;
        let name = if let ValueKind::Global(global) = self.source.value(call.callee).kind {
            &module.globals[global].name[..]
        } else {
            &[]
        };
        match name.strip_prefix(b"llvm.").and_then(|name| name.get(..4)) {
            Some(b"smin" | b"smax" | b"abs.") => Some(Signed),
            Some(b"umin" | b"umax") => Some(Unsigned),
            _ => module.attributes[call.attributes].parameter(index).extension,
        }
    }
}
