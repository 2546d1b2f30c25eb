//! Machine code as text, for `--print-after` and for assembly.

use std::fmt::{self, Display, Formatter};

use tsugi_machine_code::riscv::{Instruction, Xlen};

use super::{Constant, Function, Imm, Inst, Operation};
use crate::control::{list, list_passed};
use crate::isa::{Isa, Opcode, Standard};
use crate::register::Reg;
use crate::words::{Address, Base};

/// An instruction in the assembler's syntax. `name` spells an address.
pub fn operation_text(isa: &Isa, operation: &Operation, name: impl Fn(Address) -> String) -> String {
    let Operation { opcode, rd, sources: sources @ [rs1, rs2, _], imm } = *operation;
    let relocated = |address: Address, part: &str| {
        let thread = if matches!(address.base, Base::ThreadLocal(_)) { "tprel_" } else { "" };
        format!("%{thread}{part}({})", name(address))
    };
    let value = match imm {
        Imm::Number(value) => value.to_string(),
        Imm::High(address) => relocated(address, "hi"),
        Imm::Low(address) => relocated(address, "lo"),
        Imm::ThreadAdd(address) => relocated(address, "add"),
        Imm::Relative(address) => name(address),
        Imm::RelativeHigh(address) => relocated(address, "pcrel_hi"),
        Imm::RelativeLow(address) => relocated(address, "pcrel_lo"),
    };
    let op = match opcode {
        Opcode::Standard(op) => op,
        Opcode::Custom(id) => {
            let encoding = &isa.custom[id].encoding;
            let registers = encoding.registers.iter().zip([rd].into_iter().chain(sources));
            let registers = registers.filter_map(|(field, register)| field.map(|_| register.to_string()));
            return format!(
                "{} {}",
                isa.custom[id].name,
                list(registers.chain(encoding.immediate.as_ref().map(|_| value)))
            );
        }
    };
    let instruction = Instruction::new(op, Xlen::Rv32);
    let operands = instruction.syntax().chars().map(|letter| match letter {
        'd' => rd.to_string(),
        's' => rs1.to_string(),
        't' => rs2.to_string(),
        'i' | 'u' | 'p' | 'f' => value.clone(),
        punctuation => punctuation.into(),
    });
    match imm {
        Imm::Number(_) if op == Standard::Addi && rs1 == Reg::ZERO => format!("li {rd}, {value}"),
        Imm::Number(0) if op == Standard::Addi => format!("mv {rd}, {rs1}"),
        Imm::ThreadAdd(_) => format!("add {rd}, {rs1}, {rs2}, {value}"),
        _ => format!("{} {}", instruction.mnemonic(), operands.collect::<String>()).trim_end().into(),
    }
}

pub struct Listing<'a>(pub &'a Function, pub &'a Isa);

impl Display for Listing<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let Self(function, isa) = self;
        for &id in &function.order {
            let block = &function.blocks[id];
            writeln!(out, "{id}({}):", list(&block.parameters))?;
            for inst in block.insts() {
                match inst {
                    Inst::Operation(operation) => {
                        writeln!(out, "  {}", operation_text(isa, operation, |address| address.to_string()))
                    }
                    Inst::Constant(rd, Constant::Number(value)) => writeln!(out, "  li {rd}, {value}"),
                    Inst::Constant(rd, Constant::Address(address)) => writeln!(out, "  la {rd}, {address}"),
                    Inst::Constant(rd, Constant::High(address)) => writeln!(out, "  lui {rd}, %hi({address})"),
                    Inst::Select { rd, condition, then, addend, otherwise } => {
                        writeln!(out, "  {rd} = if {condition} {then}{addend:+} else {otherwise}")
                    }
                    Inst::Call(call, results) => writeln!(out, "  ({}) = {call}", list_passed(results)),
                    Inst::Assembly(assembly) => writeln!(out, "  {assembly}"),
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
