//! Instructions, by the syntax that the table gives each, and the pseudo-instructions that stand for them.

use tsugi_base::{Result, bail};
use tsugi_machine_code::riscv::{Extensions, Instruction, Xlen};

use super::expression::word;
use super::{Session, csr};
use crate::code::Kind;
use crate::isa::Standard;
use crate::machine::{Imm, Operation};
use crate::register::Reg;
use crate::words::{Address, Base, is_small, split_constant};

/// A pseudo-instruction, how many operands it has, and the instruction that it means. `@0` is its first operand.
const ALIASES: &[(&str, usize, &str)] = &[
    ("nop", 0, "addi zero,zero,0"),
    ("mv", 2, "addi @0,@1,0"),
    ("move", 2, "addi @0,@1,0"),
    ("not", 2, "xori @0,@1,-1"),
    ("neg", 2, "sub @0,zero,@1"),
    ("zext.b", 2, "andi @0,@1,255"),
    ("seqz", 2, "sltiu @0,@1,1"),
    ("snez", 2, "sltu @0,zero,@1"),
    ("sltz", 2, "slt @0,@1,zero"),
    ("sgtz", 2, "slt @0,zero,@1"),
    ("sgt", 3, "slt @0,@2,@1"),
    ("sgtu", 3, "sltu @0,@2,@1"),
    ("beqz", 2, "beq @0,zero,@1"),
    ("bnez", 2, "bne @0,zero,@1"),
    ("blez", 2, "bge zero,@0,@1"),
    ("bgez", 2, "bge @0,zero,@1"),
    ("bltz", 2, "blt @0,zero,@1"),
    ("bgtz", 2, "blt zero,@0,@1"),
    ("bgt", 3, "blt @1,@0,@2"),
    ("ble", 3, "bge @1,@0,@2"),
    ("bgtu", 3, "bltu @1,@0,@2"),
    ("bleu", 3, "bgeu @1,@0,@2"),
    ("j", 1, "jal zero,@0"),
    ("jal", 1, "jal ra,@0"),
    ("jr", 1, "jalr zero,@0"),
    ("jr", 2, "jalr zero,@0,@1"),
    ("jalr", 1, "jalr ra,@0"),
    ("ret", 0, "jalr zero,ra"),
    ("fence", 0, "fence iorw,iorw"),
    ("pause", 0, "fence w,0"),
    ("sfence.vma", 0, "sfence.vma zero,zero"),
    ("sfence.vma", 1, "sfence.vma @0,zero"),
    ("scall", 0, "ecall"),
    ("sbreak", 0, "ebreak"),
    ("csrr", 2, "csrrs @0,@1,zero"),
    ("csrw", 2, "csrrw zero,@0,@1"),
    ("csrs", 2, "csrrs zero,@0,@1"),
    ("csrc", 2, "csrrc zero,@0,@1"),
    ("csrwi", 2, "csrrwi zero,@0,@1"),
    ("csrsi", 2, "csrrsi zero,@0,@1"),
    ("csrci", 2, "csrrci zero,@0,@1"),
    ("rdcycle", 1, "csrrs @0,cycle,zero"),
    ("rdcycleh", 1, "csrrs @0,cycleh,zero"),
    ("rdtime", 1, "csrrs @0,time,zero"),
    ("rdtimeh", 1, "csrrs @0,timeh,zero"),
    ("rdinstret", 1, "csrrs @0,instret,zero"),
    ("rdinstreth", 1, "csrrs @0,instreth,zero"),
];

/// Those that may have a number for their last register, and are then the instruction with an `i` in its name.
const WITH_IMMEDIATE_FORM: [&str; 16] = [
    "add", "and", "or", "xor", "sll", "srl", "sra", "slt", "ror", "bclr", "bext", "binv", "bset", "csrrw", "csrrs",
    "csrrc",
];

/// In the order of the modifier's values.
const ORDERINGS: [&str; 3] = [".rl", ".aq", ".aqrl"];

/// `offset(base)`
fn split_memory(text: &str) -> Option<(&str, &str)> {
    let (offset, base) = text.strip_suffix(')')?.rsplit_once('(')?;
    Reg::named(base.trim()).map(|_| (if offset.trim().is_empty() { "0" } else { offset.trim() }, base.trim()))
}

fn fence_set(text: &str) -> Result<i32> {
    let (mut rest, mut set) = (text, 0);
    for letter in ['i', 'o', 'r', 'w'] {
        set = set << 1 | i32::from(rest.starts_with(letter));
        rest = rest.strip_prefix(letter).unwrap_or(rest);
    }
    if text.is_empty() || !rest.is_empty() && text != "0" {
        bail!("`{text}` is not a choice from `iorw`");
    }
    Ok(set)
}

impl Session<'_> {
    pub(super) fn instruction(&mut self, name: &str, operands: &[&str]) -> Result<()> {
        if let Some(alias) = ALIASES.iter().find(|alias| (alias.0, alias.1) == (name, operands.len())) {
            let (name, rest) = alias.2.split_once(' ').unwrap_or((alias.2, ""));
            let given = |operand: &str| Some(operands[operand.strip_prefix('@')?.parse::<usize>().ok()?]);
            let operands: Vec<_> =
                rest.split_terminator(',').map(|operand| given(operand).unwrap_or(operand)).collect();
            return self.instruction(name, &operands);
        }
        let is_register = |text: &str| Reg::named(text).is_some();
        match (name, operands) {
            ("li", &[rd, value]) => {
                let (rd, value) = (self.register(rd)?, word(self.number(value)?)?);
                self.load_immediate(rd, value);
            }
            ("la" | "lla", &[rd, symbol]) => self.relative_pair(Standard::Addi, rd, symbol, rd)?,
            ("lb" | "lh" | "lw" | "lbu" | "lhu", &[rd, symbol]) if split_memory(symbol).is_none() => {
                self.relative_pair(self.find(name)?.op(), rd, symbol, rd)?
            }
            ("sb" | "sh" | "sw", &[value, symbol, scratch]) => {
                self.relative_pair(self.find(name)?.op(), value, symbol, scratch)?
            }
            ("call" | "tail", &[callee]) => match self.address(callee.trim_end_matches("@plt"))? {
                Address { base: Base::Symbol(symbol), offset: 0 } => {
                    self.push(if name == "call" { Kind::Call(symbol) } else { Kind::TailCall(symbol) })
                }
                _ => bail!("a call to a distance from a symbol is not supported"),
            },
            ("jalr", &[rd, base]) if is_register(base) => self.real(name, &[rd, &format!("({base})")])?,
            ("jalr", &[rd, base, offset]) => self.real(name, &[rd, &format!("{offset}({base})")])?,
            ("c.nop" | "c.ebreak" | "c.unimp", []) if self.mode.core.is_compressed() => {
                self.instruction(&name[2..], &[])?
            }
            ("sltu", &[_, _, last]) if !is_register(last) => self.real("sltiu", operands)?,
            (_, &[_, _, last]) if !is_register(last) && WITH_IMMEDIATE_FORM.contains(&name) => {
                self.real(&format!("{name}i"), operands)?
            }
            _ => self.real(name, operands)?,
        }
        Ok(())
    }

    pub(super) fn register(&self, text: &str) -> Result<Reg> {
        match Reg::named(text) {
            Some(register) if register.bit() & self.mode.core.registers() != 0 => Ok(register),
            Some(_) => bail!("RV32E has no register `{text}`"),
            None => bail!("`{text}` is not an integer register"),
        }
    }

    pub(super) fn memory<'t>(&self, text: &'t str) -> Result<(&'t str, Reg)> {
        let Some((offset, base)) = split_memory(text) else {
            bail!("`{text}` is not an offset and a register, such as `4(sp)`")
        };
        Ok((offset, self.register(base)?))
    }

    fn find(&self, name: &str) -> Result<Instruction> {
        let Some(instruction) = Instruction::all(Xlen::Rv32).find(|known| known.mnemonic() == name) else {
            bail!("the instruction `{name}` is not supported, or not with these operands");
        };
        if instruction.needs().intersects(Extensions::F | Extensions::D | Extensions::ZCMP | Extensions::ZICOND) {
            bail!("the instruction `{name}` is not supported; `.insn` can give its bits");
        }
        if !self.mode.core.extensions.contains(instruction.needs()) {
            bail!("the instruction `{name}` needs an extension that -march does not name");
        }
        Ok(instruction)
    }

    fn real(&mut self, name: &str, operands: &[&str]) -> Result<()> {
        let ordering = ORDERINGS.iter().position(|suffix| name.ends_with(&format!(".w{suffix}")));
        let blank = self.find(&name[..name.len() - ordering.map_or(0, |index| ORDERINGS[index].len())])?;
        let mut modifier = ordering.map_or(0, |index| index as u8 + 1);
        let mut operation = Operation::plain(blank.op());
        let syntax: Vec<_> = blank.syntax().split_terminator(", ").collect();
        let count = if blank.op() == Standard::Fence { 2 } else { syntax.len() };
        if operands.len() != count {
            bail!("`{name}` takes {count} operands, not {}", operands.len());
        }
        for (&kind, &text) in syntax.iter().zip(operands) {
            match kind {
                "d" => operation.rd = self.register(text)?,
                "s" => operation.sources[0] = self.register(text)?,
                "t" => operation.sources[1] = self.register(text)?,
                "i" if name.starts_with("csr") => operation.imm = Imm::Number(self.csr(text)?),
                "i" => operation.imm = self.low_immediate(text)?,
                "u" => operation.imm = self.high_immediate(text, blank.op())?,
                "p" => operation.imm = Imm::Relative(self.address(text)?),
                "f" => operation.imm = Imm::Number(fence_set(text)? << 4 | fence_set(operands[1])?),
                "m" => modifier = u8::try_from(self.number(text)?).unwrap_or(u8::MAX),
                _ => {
                    let (offset, base) = self.memory(text)?;
                    (operation.imm, operation.sources[0]) = (self.low_immediate(offset)?, base);
                }
            }
        }
        let mut instruction = operation.instruction().expect("it is standard");
        instruction.modifier = modifier;
        // What holds any twelve bits can take them from the linker.
        let holds_address = instruction.immediate(-2048).encode().is_some();
        match operation.imm {
            _ if instruction.encode().is_none() => bail!("an operand is out of range"),
            Imm::Number(_) => self.push(Kind::of_instruction(instruction, self.mode.core)),
            Imm::Low(_) | Imm::RelativeLow(_) if !holds_address => bail!("`{name}` cannot take a part of an address"),
            _ => self.push(Kind::Operation(operation)),
        }
        Ok(())
    }

    fn csr(&mut self, text: &str) -> Result<i32> {
        match csr::number(&text.to_ascii_lowercase()) {
            Some(number) => Ok(number),
            None if self.value(text)?.symbol.is_some() => bail!("the CSR `{text}` is not known; give its number"),
            None => word(self.number(text)?),
        }
    }

    /// The operand of `%hi` or its like. It must be the whole of the text.
    fn argument_of<'t>(function: &str, text: &'t str) -> Option<&'t str> {
        text.strip_prefix(function)?.trim_start().strip_prefix('(')?.strip_suffix(')')
    }

    fn low_immediate(&mut self, text: &str) -> Result<Imm> {
        if let Some(label) = Self::argument_of("%pcrel_lo", text) {
            return Ok(Imm::RelativeLow(self.address(label)?));
        }
        Ok(match Self::argument_of("%lo", text) {
            Some(inner) if self.value(inner)?.symbol.is_some() => Imm::Low(self.address(inner)?),
            Some(inner) => Imm::Number(split_constant(word(self.number(inner)?)?).1),
            None => Imm::Number(word(self.number(text)?)?),
        })
    }

    fn high_immediate(&mut self, text: &str, op: Standard) -> Result<Imm> {
        Ok(match (op, Self::argument_of("%hi", text), Self::argument_of("%pcrel_hi", text)) {
            (Standard::Lui, Some(inner), _) if self.value(inner)?.symbol.is_some() => Imm::High(self.address(inner)?),
            (Standard::Lui, Some(inner), _) => Imm::Number(split_constant(word(self.number(inner)?)?).0),
            (Standard::Auipc, _, Some(inner)) => Imm::RelativeHigh(self.address(inner)?),
            _ => match self.number(text)? {
                number @ 0..0x10_0000 => Imm::Number(number as i32),
                _ => bail!("an operand is out of range"),
            },
        })
    }

    fn load_immediate(&mut self, rd: Reg, value: i32) {
        let ((high, low), core) = (split_constant(value), self.mode.core);
        let source = if is_small(value) { Reg::ZERO } else { rd };
        if !is_small(value) {
            self.push(Kind::of_operation(Operation::immediate(Standard::Lui, rd, Reg::ZERO, Imm::Number(high)), core));
        }
        if is_small(value) || low != 0 {
            self.push(Kind::of_operation(Operation::immediate(Standard::Addi, rd, source, Imm::Number(low)), core));
        }
    }

    /// `auipc` into `base`, and then `op` with the rest of the distance.
    fn relative_pair(&mut self, op: Standard, register: &str, symbol: &str, base: &str) -> Result<()> {
        let (register, base) = (self.register(register)?, self.register(base)?);
        if let (Standard::Addi, None) = (op, self.value(symbol)?.symbol) {
            let value = word(self.number(symbol)?)?;
            self.load_immediate(register, value);
            return Ok(());
        }
        let high = Imm::RelativeHigh(self.address(symbol)?);
        let low = Imm::RelativeLow(Address { base: Base::Symbol(self.here()), offset: 0 });
        self.push(Kind::Operation(Operation::immediate(Standard::Auipc, base, Reg::ZERO, high)));
        let store = Operation::store(op, register, base, low);
        self.push(Kind::Operation(if store.is_store() {
            store
        } else {
            Operation::immediate(op, register, base, low)
        }));
        Ok(())
    }
}
