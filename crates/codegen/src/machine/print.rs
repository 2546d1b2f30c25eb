//! Machine code as text, for `--print-after` and for assembly.

use std::fmt::{self, Display, Formatter};

use super::{Constant, Function, Imm, Inst, Operation};
use crate::control::{list, list_passed};
use crate::isa::Isa;
use crate::register::Reg;
use crate::words::{Address, Base};

/// An instruction in the assembler's syntax. `name` spells an address.
pub fn operation_text(isa: &Isa, operation: &Operation, name: impl Fn(Address) -> String) -> String {
    let Operation { opcode, rd, sources: sources @ [rs1, rs2, _], imm } = *operation;
    let instruction = &isa.instructions[opcode];
    let (mnemonic, encoding, named) = (&instruction.name, &instruction.encoding, &isa.named);
    let relocated = |address: Address, part: &str| {
        let thread = if matches!(address.base, Base::ThreadLocal(_)) { "tprel_" } else { "" };
        format!("%{thread}{part}({})", name(address))
    };
    let value = match imm {
        Imm::Number(value) => value.to_string(),
        Imm::High(address) => relocated(address, "hi"),
        Imm::Low(address) => relocated(address, "lo"),
        Imm::ThreadAdd(address) => relocated(address, "add"),
    };
    match imm {
        Imm::Number(_) if opcode == named.addi && rs1 == Reg::ZERO => format!("li {rd}, {value}"),
        Imm::Number(0) if opcode == named.addi => format!("mv {rd}, {rs1}"),
        Imm::Number(0) if opcode == named.jalr && (rd, rs1) == (Reg::ZERO, Reg::RA) => "ret".into(),
        _ if opcode == named.jalr || named.loads.as_flattened().contains(&opcode) => {
            format!("{mnemonic} {rd}, {value}({rs1})")
        }
        _ if named.stores.contains(&opcode) => format!("{mnemonic} {rs2}, {value}({rs1})"),
        _ => {
            let registers = encoding.registers.iter().zip([rd].into_iter().chain(sources));
            let registers = registers.filter_map(|(field, register)| field.map(|_| register.to_string()));
            let has_value = encoding.immediate.is_some() || matches!(imm, Imm::ThreadAdd(_));
            format!("{mnemonic} {}", list(registers.chain(has_value.then_some(value)))).trim_end().into()
        }
    }
}

pub struct Listing<'a>(pub &'a Function, pub &'a Isa);

impl Display for Listing<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let Self(function, isa) = self;
        for &id in &function.order {
            let block = &function.blocks[id];
            writeln!(out, "{id}({}):", list(&block.parameters))?;
            for inst in &block.insts {
                match inst {
                    Inst::Operation(operation) => {
                        writeln!(out, "  {}", operation_text(isa, operation, |address| address.to_string()))
                    }
                    Inst::Constant(rd, Constant::Number(value)) => writeln!(out, "  li {rd}, {value}"),
                    Inst::Constant(rd, Constant::Address(address)) => writeln!(out, "  la {rd}, {address}"),
                    Inst::Constant(rd, Constant::High(address)) => writeln!(out, "  lui {rd}, %hi({address})"),
                    Inst::Select { rd, condition, then, otherwise } => {
                        writeln!(out, "  {rd} = if {condition} {then} else {otherwise}")
                    }
                    Inst::Call(call, results) => writeln!(out, "  ({}) = {call}", list_passed(results)),
                    Inst::Arguments(arguments) => writeln!(out, "  arguments({})", list_passed(arguments)),
                    Inst::Move { to, from } => writeln!(out, "  mv {to}, {from}"),
                    Inst::Spill { slot, from } => writeln!(out, "  spill {from}, {slot}"),
                    Inst::Reload { to, slot } => writeln!(out, "  reload {to}, {slot}"),
                }?;
            }
            writeln!(out, "  {}", block.exit)?;
        }
        Ok(())
    }
}
