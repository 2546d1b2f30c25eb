//! The IR as text, close to LLVM's own, for `--print-after=read`.

use std::fmt::{self, Display, Formatter};

use tsugi_base::Id;

use super::{BinaryOp, CastOp, Function, Operation, Predicate, Relation, Signedness, ValueId, ValueKind};

impl Display for Function<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let arguments = (0..self.signature.parameters.len()).map(|index| self.operand(self.argument(index)));
        writeln!(out, "  arguments {}", arguments.collect::<Vec<_>>().join(", "))?;
        for (block, instructions) in self.blocks.entries() {
            writeln!(out, "{block}:")?;
            for instruction in instructions {
                let result = instruction.result.map_or(String::new(), |result| self.operand(result) + " = ");
                let operation = &instruction.operation;
                let mut parts: Vec<_> = operation.operands().into_iter().map(|value| self.operand(value)).collect();
                parts.extend(operation.successors().into_iter().flatten().map(|block| block.to_string()));
                if let Operation::Phi(incoming) = operation {
                    parts.iter_mut().zip(incoming).for_each(|(part, entry)| *part += &format!(" from {}", entry.0));
                }
                writeln!(out, "  {result}{} {}", self.mnemonic(operation), parts.join(", "))?;
            }
        }
        Ok(())
    }
}

impl Function<'_> {
    fn operand(&self, id: ValueId) -> String {
        let value = self.value(id);
        let text = match &value.kind {
            &ValueKind::Global(global) => format!("@{}", self.module.globals[global].name),
            ValueKind::Local => format!("%{}", id.index() - self.module.values.len()),
            ValueKind::Zero => "0".into(),
            ValueKind::Undefined => "undef".into(),
            ValueKind::Number(limbs) if limbs.len() == 1 => (limbs[0] as i64).to_string(),
            ValueKind::Number(limbs) => limbs.iter().rev().fold("0x".into(), |text, limb| format!("{text}{limb:016x}")),
            ValueKind::Bytes(_) | ValueKind::Aggregate(_) => "{...}".into(),
            ValueKind::BlockAddress(_, block) => format!("&{block}"),
            ValueKind::Expression(operation) => format!("{}(...)", self.mnemonic(operation)),
            ValueKind::Assembly { template, .. } => format!("asm {template:?}"),
            ValueKind::Unsupported(what) => format!("<{what}>"),
        };
        format!("{} {text}", self.module.types.name(value.ty))
    }

    fn mnemonic(&self, operation: &Operation) -> String {
        let types = &self.module.types;
        let signed =
            |name: &str, signedness| format!("{}{name}", if signedness == Signedness::Signed { 's' } else { 'u' });
        match *operation {
            Operation::Binary(BinaryOp::Div(signedness), ..) => signed("div", signedness),
            Operation::Binary(BinaryOp::Rem(signedness), ..) => signed("rem", signedness),
            Operation::Binary(BinaryOp::Shr(signedness), ..) => signed("shr", signedness),
            Operation::Binary(op, ..) => format!("{op:?}").to_lowercase(),
            Operation::Negate(_) => "fneg".into(),
            Operation::Cast(CastOp::Resize(signedness), _) => signed("resize", signedness),
            Operation::Cast(CastOp::ExtendPositive, _) => "zext nneg".into(),
            Operation::Cast(CastOp::FloatToInteger(signedness), _) => format!("fpto{}", signed("i", signedness)),
            Operation::Cast(CastOp::IntegerToFloat(signedness), _) => signed("itofp", signedness),
            Operation::Cast(CastOp::FloatToFloat, _) => "fpresize".into(),
            Operation::Compare(Predicate::Float(outcomes), ..) => format!("fcmp {outcomes:#06b}"),
            Operation::Compare(Predicate::Integer(relation), ..) => match relation {
                Relation::Equal => "icmp eq".into(),
                Relation::NotEqual => "icmp ne".into(),
                Relation::Less(signedness) => format!("icmp {}", signed("lt", signedness)),
                Relation::LessOrEqual(signedness) => format!("icmp {}", signed("le", signedness)),
                Relation::Greater(signedness) => format!("icmp {}", signed("gt", signedness)),
                Relation::GreaterOrEqual(signedness) => format!("icmp {}", signed("ge", signedness)),
            },
            Operation::Select(..) => "select".into(),
            Operation::Offset { element, .. } => format!("getelementptr {},", types.name(element)),
            Operation::Extract { ref path, .. } => format!("extractvalue {path:?}"),
            Operation::Insert { ref path, .. } => format!("insertvalue {path:?}"),
            Operation::Freeze(_) => "freeze".into(),
            Operation::Phi(_) => "phi".into(),
            Operation::Alloca { element, .. } => format!("alloca {},", types.name(element)),
            Operation::Load(access) => format!("load{}", if access.is_volatile { " volatile" } else { "" }),
            Operation::Store(access, _) => format!("store{}", if access.is_volatile { " volatile" } else { "" }),
            Operation::Modify(_, update, _) => format!("atomicrmw {update:?}").to_lowercase(),
            Operation::CompareExchange { .. } => "cmpxchg".into(),
            Operation::Fence { .. } => "fence".into(),
            Operation::Call(_) => "call".into(),
            Operation::Return(_) => "ret".into(),
            Operation::Jump(_) | Operation::Branch { .. } => "br".into(),
            Operation::Switch { .. } => "switch".into(),
            Operation::IndirectBranch { .. } => "indirectbr".into(),
            Operation::Unreachable => "unreachable".into(),
        }
    }
}
