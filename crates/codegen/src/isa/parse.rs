//! The text of an instruction table. Each line is `NAME ENCODING = PATTERN | PATTERN ...`.

use std::sync::Arc;

use tsugi_base::diagnostics::{Place, Source};
use tsugi_base::{Diagnostic, Error, IdVec, Result};
use tsugi_machine_code::riscv::{Extensions, Instruction, Xlen};

use super::pattern::{Pattern, Table};
use super::{Custom, CustomId, Encoding, Immediate, Opcode, Slice};
use crate::words::{OPS, Op};

const REGISTERS: [&str; 4] = ["rd", "rs1", "rs2", "rs3"];
/// Matching tries both orders of each operation that commutes.
const MAX_PATTERN_OPS: usize = 12;
const MAX_INSTRUCTIONS: usize = 4096;

type Parsed<T> = std::result::Result<T, Diagnostic>;
/// A whole pattern: its last operation, and that one's operands.
type Root = (Op, Vec<Pattern>);

struct Line<'a> {
    source: &'a Arc<Source>,
    /// What is still to be read. It is a part of the source's text, and so knows its place.
    rest: &'a str,
    op_count: usize,
}

fn lines(source: &Arc<Source>) -> impl Iterator<Item = Line<'_>> {
    let lines = source.text.trim_start_matches('\u{feff}').split(['\n', '\r']);
    let lines = lines.map(|text| Line { source, rest: text.split('#').next().unwrap_or(text).trim(), op_count: 0 });
    lines.filter(|line| !line.rest.is_empty())
}

/// Its lines have no encodings. `imm` has twelve bits, and `uimm` five.
pub fn standard_table(source: &Arc<Source>, rules: &mut Table) -> Result<()> {
    for mut line in lines(source) {
        let instruction = Instruction::named(line.token(), Xlen::Rv32).expect("it is a standard instruction");
        let (syntax, is_signed) = (instruction.syntax(), !line.rest.contains("uimm"));
        let immediate = Immediate { is_signed, mask: if is_signed { 0xfff } else { 31 }, slices: Vec::new() };
        let operands = Encoding {
            registers: ['d', 's', 't', 'r'].map(|letter| syntax.contains(letter).then_some(0)),
            immediate: syntax.contains('i').then_some(immediate),
            ..Encoding::default()
        };
        for (op, patterns) in line.patterns(&operands)? {
            rules.add(Opcode::Standard(instruction.op()), instruction.needs(), op, patterns, &operands.immediate);
        }
    }
    Ok(())
}

pub fn custom_table(source: &Arc<Source>, custom: &mut IdVec<CustomId, Custom>, rules: &mut Table) -> Result<()> {
    // The names and encodings of other extensions are free for a core that lacks them.
    let reserved: Vec<_> = Instruction::all(Xlen::Rv32)
        .filter(|instruction| (Extensions::M | Extensions::ZMMUL).contains(instruction.needs()))
        .collect();
    let mut mistakes = Vec::new();
    for mut line in lines(source) {
        if custom.len() + mistakes.len() >= MAX_INSTRUCTIONS {
            mistakes.push(line.mistake(line.rest, format!("a table may hold at most {MAX_INSTRUCTIONS} instructions")));
            break;
        }
        match line.instruction(&reserved, custom) {
            Ok((instruction, roots)) => {
                let immediate = instruction.encoding.immediate.clone();
                let opcode = Opcode::Custom(custom.push(instruction));
                for (op, patterns) in roots {
                    rules.add(opcode, Extensions::empty(), op, patterns, &immediate);
                }
            }
            Err(mistake) => mistakes.push(mistake),
        }
    }
    if mistakes.is_empty() { Ok(()) } else { Err(Error(mistakes)) }
}

impl<'a> Line<'a> {
    fn instruction(&mut self, reserved: &[Instruction], known: &[Custom]) -> Parsed<(Custom, Vec<Root>)> {
        let name = self.token();
        if !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
            return Err(self.mistake(name, "a line should start with the name of an instruction"));
        }
        if known.iter().any(|other| other.name == name) || reserved.iter().any(|other| other.mnemonic() == name) {
            return Err(self
                .mistake(name, format!("`{name}` is already defined"))
                .note("give it more patterns with `|`"));
        }
        let encoding_text = self.rest.split('=').next().unwrap_or(self.rest).trim();
        let encoding = self.encoding(encoding_text)?;
        let patterns = self.patterns(&encoding)?;
        if patterns.is_empty() {
            return Err(self
                .mistake(self.rest, format!("`{name}` has no pattern"))
                .note("add `=` and what it computes"));
        }
        if encoding.registers[0].is_none() {
            return Err(self.mistake(encoding_text, "the encoding has no `rd` for the result"));
        }
        // An instruction may be a special case of another custom one, but never of a standard one.
        let (bits, mask) = (encoding.fixed_bits, encoding.fixed_mask);
        let standard = reserved.iter().find(|other| other.overlaps(bits, mask)).map(Instruction::mnemonic);
        let custom = known.iter().find(|other| other.encoding.fixed_bits == bits && other.encoding.fixed_mask == mask);
        if let Some(other) = standard.or(custom.map(|other| &other.name[..])) {
            return Err(self.mistake(encoding_text, format!("this encoding is already that of `{other}`")));
        }
        Ok((Custom { name: name.into(), encoding }, patterns))
    }

    fn patterns(&mut self, encoding: &Encoding) -> Parsed<Vec<Root>> {
        let mut patterns = Vec::new();
        while self.accept(if patterns.is_empty() { "=" } else { "|" }) {
            patterns.push(self.whole_pattern(encoding)?);
        }
        if !self.rest.is_empty() {
            return Err(self.mistake(self.rest.trim_start(), "expected `|` or the end of the line"));
        }
        Ok(patterns)
    }

    fn encoding(&mut self, text: &str) -> Parsed<Encoding> {
        let (mut encoding, mut total) = (Encoding::default(), 0u32);
        while !self.rest.is_empty() && !self.rest.trim_start().starts_with('=') {
            let field = self.token();
            let mut place = |width: u32| {
                total = total.saturating_add(width);
                32u32.saturating_sub(total)
            };
            if let Some(index) = REGISTERS.iter().position(|&register| register == field) {
                if encoding.registers[index].replace(place(5)).is_some() {
                    return Err(self.mistake(field, format!("`{field}` appears twice")));
                }
            } else if field == "imm" || field == "uimm" {
                let (from_bit, width) = self.bit_range()?;
                let immediate =
                    encoding.immediate.get_or_insert(Immediate { is_signed: field == "imm", ..Immediate::default() });
                let mask = !0 >> (32 - width) << from_bit;
                if immediate.mask & mask != 0 || immediate.is_signed != (field == "imm") {
                    return Err(
                        self.mistake(field, "an instruction has one immediate, and each of its bits appears once")
                    );
                }
                immediate.mask |= mask;
                immediate.slices.push(Slice { from_bit, width, to_bit: place(width) });
            } else if field.bytes().all(|digit| digit == b'0' || digit == b'1') {
                for digit in field.bytes() {
                    let bit = place(1);
                    encoding.fixed_mask |= 1 << bit;
                    encoding.fixed_bits |= u32::from(digit - b'0') << bit;
                }
            } else {
                let note = "a field is binary digits, rd, rs1, rs2, rs3, imm[HIGH:LOW] or uimm[HIGH:LOW]";
                return Err(self.mistake(field, format!("`{field}` is not a field of an encoding")).note(note));
            }
        }
        if total != 32 {
            return Err(self.mistake(text, format!("the encoding has {total} bits, not 32")));
        }
        if encoding.fixed_mask & 0x7f != 0x7f || encoding.fixed_bits & 3 != 3 || encoding.fixed_bits & 0x1f == 0x1f {
            return Err(self.mistake(
                text,
                "a 32-bit instruction ends in seven fixed bits, of which the last are 11 but not 11111",
            ));
        }
        Ok(encoding)
    }

    /// `[HIGH:LOW]` or `[BIT]`, as the lowest bit and the width.
    fn bit_range(&mut self) -> Parsed<(u32, u32)> {
        self.expect("[")?;
        let high = self.bit_number(31)?;
        let low = if self.accept(":") { self.bit_number(high)? } else { high };
        self.expect("]")?;
        Ok((low, high - low + 1))
    }

    fn bit_number(&mut self, max: u32) -> Parsed<u32> {
        let token = self.token();
        token
            .parse()
            .ok()
            .filter(|&bit| bit <= max)
            .ok_or_else(|| self.mistake(token, format!("expected a bit number from 0 to {max}")))
    }

    fn whole_pattern(&mut self, encoding: &Encoding) -> Parsed<Root> {
        let start = self.rest.trim_start();
        self.op_count = 0;
        let pattern = self.pattern(encoding)?;
        let (text, parts) = (&start[..start.len() - self.rest.len()], pattern.parts());
        for index in (0..3).filter(|index| encoding.registers[index + 1].is_some()) {
            if !parts.iter().any(|part| matches!(part, &&Pattern::Source(used) if used == index)) {
                return Err(self.mistake(text, format!("the pattern does not use `{}`", REGISTERS[index + 1])));
            }
        }
        if encoding.immediate.is_some() && !parts.iter().any(|part| matches!(part, Pattern::Immediate)) {
            return Err(self.mistake(text, "the pattern does not use the immediate"));
        }
        match pattern {
            Pattern::Op(op, operands) => Ok((op, operands)),
            _ => Err(self.mistake(text, "a pattern should be an operation, such as `add(rs1, rs2)`")),
        }
    }

    fn pattern(&mut self, encoding: &Encoding) -> Parsed<Pattern> {
        let token = self.token();
        if !self.accept("(") {
            return self.leaf(token, encoding);
        }
        self.op_count += 1;
        if self.op_count > MAX_PATTERN_OPS {
            return Err(self.mistake(token, format!("a pattern may hold at most {MAX_PATTERN_OPS} operations")));
        }
        let mut operands = vec![self.pattern(encoding)?];
        while self.accept(",") {
            operands.push(self.pattern(encoding)?);
        }
        self.expect(")")?;
        let known = OPS.iter().map(|&(_, name, arity)| (name, arity)).chain(SHORTHANDS);
        match known.clone().find(|entry| entry.0 == token) {
            Some((_, arity)) if arity == operands.len() => Ok(operation(token, operands)),
            Some((_, arity)) => {
                Err(self.mistake(token, format!("`{token}` takes {arity} operands, not {}", operands.len())))
            }
            None => {
                let names = known.map(|entry| entry.0).collect::<Vec<_>>().join(", ");
                Err(self
                    .mistake(token, format!("`{token}` is not an operation"))
                    .note(format!("the operations are {names}")))
            }
        }
    }

    fn leaf(&self, token: &str, encoding: &Encoding) -> Parsed<Pattern> {
        let (leaf, is_encoded) = match token {
            "rs1" | "rs2" | "rs3" => {
                let number = usize::from(token.as_bytes()[2] - b'0');
                (Pattern::Source(number - 1), encoding.registers[number].is_some())
            }
            "imm" | "uimm" => (
                Pattern::Immediate,
                encoding.immediate.as_ref().is_some_and(|field| field.is_signed == (token == "imm")),
            ),
            _ => {
                let number =
                    token.strip_prefix("0x").map_or_else(|| token.parse(), |digits| i64::from_str_radix(digits, 16));
                match number {
                    Ok(number @ -0x8000_0000..=0xffff_ffff) => (Pattern::Constant(number as i32), true),
                    _ => {
                        return Err(self
                            .mistake(token, "expected an operation, rs1, rs2, rs3, the immediate or a 32-bit number"));
                    }
                }
            }
        };
        if is_encoded { Ok(leaf) } else { Err(self.mistake(token, format!("the encoding has no `{token}`"))) }
    }

    /// A word or a number, or else one character. It is empty at the end of the line.
    fn token(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let word = text.find(|next: char| !next.is_ascii_alphanumeric() && !"._-".contains(next)).unwrap_or(text.len());
        let token;
        (token, self.rest) = text.split_at(word.max(text.chars().next().map_or(0, char::len_utf8)));
        token
    }

    fn accept(&mut self, punctuation: &str) -> bool {
        self.rest.trim_start().strip_prefix(punctuation).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, punctuation: &str) -> Parsed<()> {
        let token = self.token();
        if token == punctuation { Ok(()) } else { Err(self.mistake(token, format!("expected `{punctuation}`"))) }
    }

    fn mistake(&self, part: &str, message: impl Into<String>) -> Diagnostic {
        let start = part.as_ptr().addr() - self.source.text.as_ptr().addr();
        Diagnostic::error(message).at(Place { source: self.source.clone(), range: start..start + part.len() }, "")
    }
}

/// Names for what the legaliser builds from other operations.
const SHORTHANDS: [(&str, usize); 4] = [("not", 1), ("neg", 1), ("eq", 2), ("ne", 2)];

fn operation(name: &str, mut operands: Vec<Pattern>) -> Pattern {
    let difference = |mut operands: Vec<Pattern>| match operands[1] {
        Pattern::Constant(0) => operands.remove(0),
        _ => Pattern::Op(Op::Xor, operands),
    };
    match name {
        "not" => Pattern::Op(Op::Xor, vec![operands.remove(0), Pattern::Constant(-1)]),
        "neg" => Pattern::Op(Op::Sub, vec![Pattern::Constant(0), operands.remove(0)]),
        "eq" => Pattern::Op(Op::Ltu, vec![difference(operands), Pattern::Constant(1)]),
        "ne" => Pattern::Op(Op::Ltu, vec![Pattern::Constant(0), difference(operands)]),
        _ => Pattern::Op(OPS.iter().find(|entry| entry.1 == name).expect("the caller has found it").0, operands),
    }
}
