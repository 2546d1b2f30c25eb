//! The operands of inline assembly, by their constraints. The text waits until they have registers.

use tsugi_base::{Result, bail};

use super::{Legaliser, Words};
use crate::control::{Assembly, Operand};
use crate::ir::{Signedness, TypeId, ValueId};
use crate::register::{CALLEE_SAVED, CALLER_SAVED, Reg, RegSet};
use crate::symbol::Symbol;
use crate::unsupported;
use crate::words::{Address, Base, Known, Node, Statement, Word, is_small};

/// GCC's limit, with room for the inputs that `+` stands for.
const MAX_OPERANDS: usize = 60;

fn unsupported_constraint(constraint: &str) -> tsugi_base::Error {
    unsupported(format!("inline assembly operands with the constraint `{constraint}`"))
}

/// The register of a constraint such as `{x10}`.
fn named_register(constraint: &str) -> Option<Reg> {
    Reg::named(constraint.strip_prefix('{')?.strip_suffix('}')?)
}

/// Whether a list of one-letter constraints offers one of `wanted`.
fn offers(constraint: &str, wanted: &str) -> bool {
    constraint.bytes().all(|letter| letter.is_ascii_alphabetic()) && constraint.contains(|one| wanted.contains(one))
}

impl Legaliser<'_> {
    pub(super) fn inline_assembly(
        &mut self,
        template: &str,
        constraints: &str,
        mut arguments: &[ValueId],
        result: TypeId,
    ) -> Result<Words> {
        if self.scalars(result)?.iter().any(|&(bits, _)| bits > 32) {
            return Err(unsupported("inline assembly operands of more than 32 bits"));
        }
        let (mut operands, mut results, mut clobbers) = (Vec::new(), Words::new(), 0);
        for whole in constraints.split(',').filter(|constraint| !constraint.is_empty()) {
            if let Some(clobbered) = whole.strip_prefix('~') {
                clobbers |= self.clobber(clobbered)?;
                continue;
            }
            if operands.len() == MAX_OPERANDS {
                return Err(unsupported(format!("inline assembly statements of more than {MAX_OPERANDS} operands")));
            }
            // Every output is kept apart from the inputs, as if it had `&`.
            let constraint = whole.trim_start_matches(['=', '&', '*', '%']);
            let is_indirect = whole[..whole.len() - constraint.len()].contains('*');
            if whole.starts_with('=') && !is_indirect {
                let word = Word::Node(self.build.opaque(Known::NOTHING));
                results.push(word);
                operands.push(Operand::Output(word, self.register_for(constraint, true)?));
                continue;
            }
            let Some(&argument) = arguments.split_off_first() else {
                bail!("damaged bitcode: inline assembly has more constraints than operands");
            };
            operands.push(match is_indirect {
                true if offers(constraint, "mAo") => Operand::Memory(self.pointer(argument)?),
                true => return Err(unsupported_constraint(constraint)),
                false => self.input(constraint, argument, &operands)?,
            });
        }
        check_conflicts(&operands)?;
        self.push_assembly(template.to_owned(), operands, clobbers);
        Ok(results)
    }

    pub(super) fn push_assembly(&mut self, template: String, operands: Vec<Operand<Word>>, clobbers: RegSet) {
        self.assembly_count += 1;
        let assembly = Assembly { serial: self.assembly_count, template, operands, clobbers };
        self.build.push(Statement::Assembly(Box::new(assembly)));
    }

    fn clobber(&self, name: &str) -> Result<RegSet> {
        match named_register(name) {
            Some(Reg::SP) => Err(unsupported("inline assembly statements that clobber sp")),
            Some(register) => Ok(register.bit() & (CALLER_SAVED | CALLEE_SAVED) & self.core.registers()),
            // Memory is never cached in registers here, and float and vector registers never hold our values.
            None => Ok(0),
        }
    }

    /// `None` if any register will do.
    fn register_for(&self, constraint: &str, is_output: bool) -> Result<Option<Reg>> {
        let Some(register) = named_register(constraint) else {
            return if offers(constraint, "rX") { Ok(None) } else { Err(unsupported_constraint(constraint)) };
        };
        // An output may tell what `sp`, `gp` or `tp` holds, but an input would overwrite it.
        let allowed = if is_output { !0 } else { CALLER_SAVED | CALLEE_SAVED };
        if register.bit() & allowed & self.core.registers() & !self.core.scratch().bit() == 0 {
            return Err(unsupported(format!("inline assembly operands in {register}")));
        }
        Ok(Some(register))
    }

    fn input(&mut self, constraint: &str, value: ValueId, earlier: &[Operand<Word>]) -> Result<Operand<Word>> {
        let Some(bits @ ..=32) = self.types.scalar_bits(self.source.value(value).ty) else {
            return match self.source.value(value).number().map(|number| number as i64) {
                Some(number) if offers(constraint, "in") => Ok(Operand::Immediate(number.to_string())),
                _ => Err(unsupported("inline assembly operands of more than 32 bits")),
            };
        };
        let words = self.words(value)?;
        // As Clang does, narrow registers are filled with zeros, and narrow immediates keep their sign.
        let word = self.extend(&words, bits, Signedness::Unsigned)[0];
        if let Ok(index) = constraint.parse::<usize>() {
            return match earlier.get(index) {
                Some(&Operand::Output(_, fixed)) => {
                    fixed.map(|register| self.register_for(&format!("{{{register}}}"), false)).transpose()?;
                    Ok(Operand::Tied(word, index))
                }
                _ => bail!("damaged bitcode: an operand of inline assembly is tied to no output"),
            };
        }
        let immediate = match (word, self.build.function.node(word)) {
            (Word::Constant(number), _) => {
                let signed = if bits == 1 { number } else { number << (32 - bits) >> (32 - bits) };
                let fits = offers(constraint, "inX")
                    || offers(constraint, "I") && is_small(signed)
                    || offers(constraint, "J") && number == 0
                    || offers(constraint, "K") && (0..32).contains(&number);
                fits.then(|| signed.to_string())
            }
            (_, Some(Node::Address(Address { base: Base::Symbol(Symbol::Global(global)), offset }))) => {
                let name = &self.source.module.globals[global].name;
                offers(constraint, "isSX").then(|| format!("\"{name}\"{offset:+}"))
            }
            _ => None,
        };
        match immediate {
            Some(text) => Ok(Operand::Immediate(text)),
            None if offers(constraint, "inIJKsS") && !offers(constraint, "rX") => {
                bail!("an operand of inline assembly is not a constant that fits the constraint `{constraint}`")
            }
            None => Ok(Operand::Input(word, self.register_for(constraint, false)?)),
        }
    }
}

fn check_conflicts(operands: &[Operand<Word>]) -> Result<()> {
    let (mut inputs, mut outputs, mut tied) = ([None; 32], 0, 0u64);
    for operand in operands {
        let (word, fixed) = match *operand {
            Operand::Output(_, Some(register)) if outputs & register.bit() != 0 => {
                bail!("two outputs of inline assembly are in {register}")
            }
            Operand::Output(_, fixed) => {
                outputs |= fixed.map_or(0, Reg::bit);
                continue;
            }
            Operand::Input(word, fixed) => (word, fixed),
            Operand::Tied(_, index) if tied >> index & 1 == 1 => {
                bail!("two inputs of inline assembly are tied to %{index}")
            }
            Operand::Tied(word, index) => {
                tied |= 1 << index;
                (word, if let Operand::Output(_, fixed) = operands[index] { fixed } else { None })
            }
            Operand::Memory(_) | Operand::Immediate(_) => continue,
        };
        if let Some(register) = fixed
            && *inputs[register.index()].get_or_insert(word) != word
        {
            bail!("two inputs of inline assembly are in {register}");
        }
    }
    Ok(())
}
