//! Directives: options, alignment, numbers among the code, and `.insn`.

use std::ops::Range;

use tsugi_base::{Result, bail};

use super::Session;
use super::expression::{is_in_name, word};
use crate::code::Kind;
use crate::target::Core;

const MAX_ALIGNMENT: i64 = 4096;

/// The major opcodes by name, in the order of their numbers. `-` marks those of longer instructions.
const OPCODES: &str = "LOAD LOAD_FP CUSTOM_0 MISC_MEM OP_IMM AUIPC OP_IMM_32 - STORE STORE_FP CUSTOM_1 AMO OP LUI OP_32 - \
                       MADD MSUB NMSUB NMADD OP_FP OP_V CUSTOM_2 - BRANCH JALR - JAL SYSTEM OP_VE CUSTOM_3";

impl Session<'_> {
    pub(super) fn directive(&mut self, name: &str, operands: &[&str]) -> Result<()> {
        match (name, operands) {
            (".option", &[option, ref rest @ ..]) => self.option(option, rest),
            (".align" | ".p2align", &[power]) => {
                let power = self.number(power)?.clamp(-1, 32);
                self.align(if power < 0 { 0 } else { 1 << power })
            }
            (".balign", &[alignment]) => self.number(alignment).and_then(|alignment| self.align(alignment)),
            (".byte", _) => self.data(operands, 1),
            (".half" | ".short" | ".2byte", _) => self.data(operands, 2),
            (".word" | ".long" | ".4byte", _) => self.data(operands, 4),
            (".equ" | ".set", &[constant, value]) if constant.chars().all(is_in_name) => {
                let value = self.number(value)?;
                if self.code.facts.library.contains(constant) {
                    bail!("`{constant}` is used before it gets its value");
                }
                self.assembler.constants.insert(constant.to_owned(), value);
                Ok(())
            }
            (".insn", &[first, ref rest @ ..]) => self.insn(first, rest),
            _ => bail!("the directive `{name}` is not supported, or not with these operands"),
        }
    }

    fn option(&mut self, option: &str, operands: &[&str]) -> Result<()> {
        match (option, operands) {
            ("push", []) => self.pushed.push(self.mode),
            ("pop", []) => {
                let Some(mode) = self.pushed.pop() else { bail!("no `.option push` comes before") };
                self.mode = mode;
            }
            ("relax" | "norelax", []) => self.mode.is_relaxable = option == "relax",
            ("rvc", []) => self.change_extension("+c")?,
            ("norvc", []) => self.change_extension("-c")?,
            ("nopic", []) => {}
            ("arch", [_, ..]) => operands.iter().try_for_each(|change| self.change_extension(change))?,
            _ => bail!("the option `{option}` is not supported"),
        }
        Ok(())
    }

    /// An extension that we do not know brings no instruction, and those are refused where they are used.
    fn change_extension(&mut self, change: &str) -> Result<()> {
        let mut named = Core::default();
        named.add(change.get(1..).unwrap_or_default());
        match change.as_bytes().first() {
            _ if named.is_embedded() => bail!("the base instruction set cannot change"),
            Some(b'+') if named.is_compressed() && self.assembler.granule != 2 => {
                bail!("compressed instructions need C in -march")
            }
            Some(b'+') => self.mode.core.extensions |= named.extensions,
            Some(b'-') => self.mode.core.extensions -= named.extensions,
            _ => bail!("only `+` and `-` before an extension are supported"),
        }
        Ok(())
    }

    fn align(&mut self, alignment: i64) -> Result<()> {
        if alignment.count_ones() != 1 || !(1..=MAX_ALIGNMENT).contains(&alignment) {
            bail!("an alignment should be a power of two, up to {MAX_ALIGNMENT}");
        }
        let (alignment, granule) = (alignment as u32, self.assembler.granule);
        if !self.size.is_multiple_of(granule) {
            bail!("padding after a part of an instruction's length is not supported");
        }
        if alignment > granule {
            self.push(Kind::Align { alignment, padding: alignment - granule });
        }
        Ok(())
    }

    fn data(&mut self, operands: &[&str], size: u32) -> Result<()> {
        for operand in operands {
            let value = self.field(operand, -1 << (8 * size - 1)..1 << (8 * size))? & !0 >> (32 - 8 * size);
            self.push(Kind::Bits { value, size, is_instruction: false });
        }
        Ok(())
    }

    fn field(&mut self, text: &str, range: Range<i64>) -> Result<u32> {
        match self.number(text)? {
            number if range.contains(&number) => Ok(number as u32),
            _ => bail!("`{text}` is out of range"),
        }
    }

    /// `first` is a number, or else a format and then the major opcode.
    fn insn(&mut self, first: &str, rest: &[&str]) -> Result<()> {
        let formatted = first.split_once(char::is_whitespace).filter(|_| first.starts_with(char::is_alphabetic));
        let value = match (formatted, rest) {
            (Some((format, opcode)), _) => self.formatted(format, opcode.trim(), rest)?,
            (None, []) => word(self.number(first)?)? as u32,
            (None, &[value]) => word(self.number(value)?)? as u32,
            _ => bail!("`.insn` takes a number, a length and a number, or a format and its fields"),
        };
        let size = if value & 3 == 3 { 4 } else { 2 };
        let is_stated_size = formatted.is_some() || rest.is_empty() || self.number(first)? == i64::from(size);
        if !is_stated_size || value & 0x1f == 0x1f || size == 2 && (value > 0xffff || self.assembler.granule != 2) {
            bail!("{value:#x} is not an instruction of a length that is allowed here");
        }
        self.push(Kind::Bits { value, size, is_instruction: true });
        Ok(())
    }

    fn formatted(&mut self, format: &str, opcode: &str, operands: &[&str]) -> Result<u32> {
        let opcode = match OPCODES.split_whitespace().position(|name| name == opcode && name != "-") {
            Some(index) => (index as u32) << 2 | 3,
            None => self.field(opcode, 0..128)?,
        };
        if opcode & 3 != 3 {
            bail!("{opcode:#x} is not the opcode of a 32-bit instruction");
        }
        let registers = |this: &Self, places: &[(&str, u32)]| -> Result<u32> {
            places.iter().try_fold(0u32, |bits, &(text, at)| Ok(bits | this.register(text)?.0 << at))
        };
        const TWELVE_BITS: Range<i64> = -2048..2048;
        let (funct3, fields) = match (format, operands) {
            ("r", &[funct3, funct7, rd, rs1, rs2]) => {
                (funct3, self.field(funct7, 0..128)? << 25 | registers(self, &[(rd, 7), (rs1, 15), (rs2, 20)])?)
            }
            ("r" | "r4", &[funct3, funct2, rd, rs1, rs2, rs3]) => (
                funct3,
                self.field(funct2, 0..4)? << 25 | registers(self, &[(rd, 7), (rs1, 15), (rs2, 20), (rs3, 27)])?,
            ),
            ("i", &[funct3, rd, rs1, value]) => {
                (funct3, self.field(value, TWELVE_BITS)? << 20 | registers(self, &[(rd, 7), (rs1, 15)])?)
            }
            ("i", &[funct3, rd, memory]) => {
                let (offset, base) = self.memory(memory)?;
                (funct3, self.field(offset, TWELVE_BITS)? << 20 | base.0 << 15 | registers(self, &[(rd, 7)])?)
            }
            ("s", &[funct3, rs2, memory]) => {
                let (offset, base) = self.memory(memory)?;
                let offset = self.field(offset, TWELVE_BITS)?;
                (funct3, offset >> 5 << 25 | (offset & 31) << 7 | base.0 << 15 | registers(self, &[(rs2, 20)])?)
            }
            ("u", &[rd, value]) => ("0", self.field(value, 0..1 << 20)? << 12 | registers(self, &[(rd, 7)])?),
            _ => bail!("the format `{format}` is not supported, or not with these operands"),
        };
        Ok(opcode | self.field(funct3, 0..8)? << 12 | fields)
    }
}
