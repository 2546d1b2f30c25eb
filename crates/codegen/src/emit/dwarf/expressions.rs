//! Location expressions. A part of a variable whose expression we cannot write is left out, and shows as optimised out.

use gimli::Register;
use gimli::constants::*;
use gimli::write::Expression;

use super::Writer;
use crate::debug::{Fragment, Piece, Source, split_fragment};
use crate::ir::GlobalId;
use crate::ir::metadata::Metadata;
use crate::symbol::Symbol;

/// The operations that LLVM and DWARF write alike, and that have no operands.
const PLAIN: [DwOp; 16] = [
    DW_OP_deref,
    DW_OP_plus,
    DW_OP_minus,
    DW_OP_mul,
    DW_OP_div,
    DW_OP_and,
    DW_OP_or,
    DW_OP_xor,
    DW_OP_not,
    DW_OP_neg,
    DW_OP_shl,
    DW_OP_shr,
    DW_OP_shra,
    DW_OP_dup,
    DW_OP_swap,
    DW_OP_stack_value,
];

#[derive(PartialEq)]
pub struct GlobalPart<'a> {
    /// Without one, the part is a constant.
    pub home: Option<GlobalId>,
    pub operations: &'a [u64],
}

/// Builds the expression of a variable from those of its parts, which must come in order.
#[derive(Default)]
struct Composition {
    expression: Expression,
    /// How many bits are described.
    end: u64,
    has_part: bool,
}

impl Composition {
    /// A part that overlaps an earlier one is left out.
    fn add(&mut self, fragment: Option<Fragment>, describe: impl FnOnce(&mut Expression)) {
        match fragment {
            None if !self.has_part => {
                describe(&mut self.expression);
                (self.end, self.has_part) = (u64::MAX, true);
            }
            Some(Fragment { offset, size }) if offset >= self.end => {
                self.close_piece(offset - self.end);
                describe(&mut self.expression);
                self.close_piece(size);
                (self.end, self.has_part) = (offset + size, true);
            }
            _ => {}
        }
    }

    fn close_piece(&mut self, bits: u64) {
        match bits {
            0 => {}
            _ if bits.is_multiple_of(8) => self.expression.op_piece(bits / 8),
            _ => self.expression.op_bit_piece(bits, 0),
        }
    }

    fn finish(self) -> Option<Expression> {
        self.has_part.then_some(self.expression)
    }
}

/// `None` at the first operation that DWARF lacks.
fn translate(mut operations: &[u64], expression: &mut Expression) -> Option<()> {
    while let Some(&code) = operations.split_off_first() {
        let op = DwOp(u8::try_from(code).ok()?);
        if PLAIN.contains(&op) {
            expression.op(op);
            continue;
        }
        let operand = *operations.split_off_first()?;
        match op {
            _ if op == DW_OP_plus_uconst => expression.op_plus_uconst(operand),
            _ if op == DW_OP_constu => expression.op_constu(operand),
            _ if op == DW_OP_consts => expression.op_consts(operand as i64),
            _ if op == DW_OP_deref_size => expression.op_deref_size(operand as u8),
            _ => return None,
        }
    }
    Some(())
}

fn is_translatable(operations: &[u64]) -> bool {
    translate(operations, &mut Expression::new()).is_some()
}

/// From an object's address to that of a virtual base, whose distance lies `offset` bytes before the table's start.
pub fn virtual_base(offset: u64) -> Expression {
    let mut expression = Expression::new();
    [DW_OP_dup, DW_OP_deref].into_iter().for_each(|op| expression.op(op));
    expression.op_constu(offset);
    [DW_OP_minus, DW_OP_deref, DW_OP_plus].into_iter().for_each(|op| expression.op(op));
    expression
}

impl Writer<'_> {
    pub(super) fn global_location(&mut self, mut parts: Vec<GlobalPart>) -> Option<Expression> {
        let mut composition = Composition::default();
        parts.sort_by_key(|part| (split_fragment(part.operations).1, part.home.is_none()));
        for GlobalPart { home, operations } in parts {
            let (operations, fragment) = split_fragment(operations);
            let is_placed = home
                .map(|home| &self.module.globals[home])
                .map_or(!operations.is_empty(), |home| home.is_defined() && !home.is_thread_local);
            if is_placed && is_translatable(operations) {
                composition.add(fragment, |expression| {
                    if let Some(home) = home {
                        expression.op_addr(self.address(Symbol::Global(home), 0));
                    }
                    translate(operations, expression);
                });
            }
        }
        composition.finish()
    }

    pub(super) fn local_location(&mut self, pieces: &[Piece], metadata: Metadata) -> Option<Expression> {
        let mut composition = Composition::default();
        for &Piece { fragment, ref words, expression, is_address } in pieces {
            let Some(operations) = metadata.operations(expression).map(|all| split_fragment(all).0) else { continue };
            // Naming a symbol that the code does not would make the link look for it.
            if words.iter().any(
                |word| matches!(*word, Source::Symbol(Symbol::Global(id), _) if !self.module.globals[id].is_defined()),
            ) {
                continue;
            }
            match words[..] {
                [word] if operations.is_empty() && !is_address => {
                    composition.add(fragment, |expression| self.locate(word, expression))
                }
                [word] if is_translatable(operations) => composition.add(fragment, |expression| {
                    self.push(word, expression);
                    translate(operations, expression);
                }),
                _ if operations.is_empty() && !is_address => {
                    let whole = fragment.unwrap_or(Fragment { offset: 0, size: 32 * words.len() as u64 });
                    for (&word, start) in words.iter().zip((0..whole.size).step_by(32)) {
                        let part = Fragment { offset: whole.offset + start, size: (whole.size - start).min(32) };
                        composition.add(Some(part), |expression| self.locate(word, expression));
                    }
                }
                _ => {}
            }
        }
        composition.finish()
    }

    /// Says where the word is, so that a debugger can change it, or else what it is.
    fn locate(&mut self, word: Source, expression: &mut Expression) {
        match word {
            Source::Register(register) => expression.op_reg(Register(register.0 as u16)),
            Source::Slot(offset) => expression.op_fbreg(offset.into()),
            _ => {
                self.push(word, expression);
                expression.op(DW_OP_stack_value);
            }
        }
    }

    fn push(&mut self, word: Source, expression: &mut Expression) {
        match word {
            Source::Register(register) => expression.op_breg(Register(register.0 as u16), 0),
            Source::Frame(offset) => expression.op_fbreg(offset.into()),
            Source::Slot(offset) => {
                expression.op_fbreg(offset.into());
                expression.op_deref();
            }
            Source::Symbol(symbol, offset) => expression.op_addr(self.address(symbol, offset)),
            Source::Number(number) => expression.op_consts(number.into()),
        }
    }
}
