//! The legal IR as text, for `--print-after=legalise`. Operations are written as patterns write them.

use std::fmt::{self, Display, Formatter};

use tsugi_base::Id;

use super::*;
use crate::control::{list, list_passed};

impl Display for NodeId {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "v{}", self.index())
    }
}

impl Display for Word {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Self::Constant(value) => value.fmt(out),
            Self::Node(node) => node.fmt(out),
        }
    }
}

impl Display for Address {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self.base {
            Base::Symbol(symbol) => symbol.fmt(out)?,
            Base::ThreadLocal(global) => write!(out, "thread {}", Symbol::Global(global))?,
            Base::Frame(Area::Local(slot)) => write!(out, "slot{}", slot.index())?,
            Base::Frame(area) => out.write_str(&format!("{area:?}").to_lowercase())?,
        }
        if self.offset == 0 { Ok(()) } else { write!(out, "{:+}", self.offset) }
    }
}

impl Display for Function {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        writeln!(out, "  arguments({})", list_passed(&self.arguments))?;
        for (id, node) in self.nodes.entries() {
            if let Node::Address(address) = node {
                writeln!(out, "  {id} = address {address}")?;
            }
        }
        for (id, block) in self.blocks.entries() {
            writeln!(out, "{id}({}):", list(&block.parameters))?;
            for statement in &block.statements {
                match statement {
                    &Statement::Compute(node) => {
                        let Node::Pure(op, operands) = self.nodes[node] else {
                            unreachable!("only operations are computed")
                        };
                        writeln!(out, "  {node} = {}({})", OPS[op as usize].1, list(&operands[..op.arity()]))
                    }
                    Statement::Load { result, bytes, extension, address, .. } => {
                        let kind = if *extension == Signedness::Signed { 's' } else { 'u' };
                        writeln!(out, "  {result} = load.{kind}{}({address})", bytes * 8)
                    }
                    Statement::Store { bytes, address, value } => {
                        writeln!(out, "  store.{}({address}, {value})", bytes * 8)
                    }
                    Statement::Call(call, results) => writeln!(out, "  ({}) = {call}", list_passed(results)),
                    Statement::Assembly(assembly) => writeln!(out, "  {assembly}"),
                    Statement::Plain(op, _) => writeln!(out, "  {}", format!("{op:?}").to_lowercase()),
                    Statement::Origin(_) => Ok(()),
                    Statement::ReadThreadPointer(result) => writeln!(out, "  {result} = thread pointer"),
                    Statement::ReadStackTop(result) => writeln!(out, "  {result} = stack top"),
                    Statement::WriteStackTop(value) => writeln!(out, "  stack top = {value}"),
                }?;
            }
            writeln!(out, "  {}", block.exit)?;
        }
        Ok(())
    }
}
