//! Stage 6, relax: lays the blocks end to end, compresses what can be, and gives each branch a form that reaches its target.
//!
//! The linker only ever shortens code, so what reaches here still reaches afterwards.

use tsugi_base::{IdVec, Result};

use crate::assembler::{self, Assembler};
use crate::code::{Code, Kind, Label, Line};
use crate::control::{Callee, Condition, Exit};
use crate::flow::BlockId;
use crate::ir::{FunctionAttributes, GlobalId};
use crate::isa::Standard;
use crate::machine::{Block, Function, Imm, Inst, Operation, Trace};
use crate::register::Reg;
use crate::symbol::Symbol;
use crate::words::{Address, Base};

const SHORT_BRANCH_REACH: u32 = 1 << 8;
const SHORT_JUMP_REACH: u32 = 1 << 11;
const BRANCH_REACH: u32 = 1 << 12;
const JUMP_REACH: u32 = 1 << 20;
/// After this many rounds, every branch that the others could push out of reach is lengthened at once.
const EXACT_ROUNDS: u32 = 12;

struct Lister<'a> {
    code: Code,
    attributes: &'a FunctionAttributes,
    assembler: Assembler,
    trace: Trace,
}

/// `granule` is the size of the shortest instruction in the object, which linkers take from its header.
pub fn function(mut function: Function, id: GlobalId, attributes: &FunctionAttributes, granule: u32) -> Result<Code> {
    let mut is_placed = IdVec::filled(false, function.blocks.len());
    function.order.iter().for_each(|&id| is_placed[id] = true);
    // What cannot be reached may still be named, by a table or by `&&label`.
    let facts = &mut function.facts;
    for label in facts.tables.iter_mut().flatten().chain(facts.labels.iter_mut().map(|label| &mut label.1)) {
        if !is_placed[*label] {
            *label = BlockId::ENTRY;
        }
    }
    let mode = assembler::Mode { core: function.facts.core, is_relaxable: !attributes.forbids_relaxation };
    let code = Code { lines: Vec::new(), label_count: function.blocks.len(), facts: function.facts };
    let mut lister = Lister { code, attributes, assembler: Assembler::new(id, mode, granule), trace: Trace::default() };
    for (index, &id) in function.order.iter().enumerate() {
        lister.push(Kind::Label(id));
        lister.body(&function.blocks[id])?;
        lister.exit(&function.blocks[id], function.order.get(index + 1).copied());
    }
    let Lister { mut code, assembler, .. } = lister;
    assembler.finish(&mut code)?;
    lengthen_branches(&mut code);
    Ok(code)
}

impl Lister<'_> {
    fn push(&mut self, kind: Kind) {
        self.code.lines.push(Line { kind, trace: self.trace, is_relaxable: !self.attributes.forbids_relaxation });
    }

    fn operation(&mut self, operation: Operation) {
        self.push(Kind::of_operation(operation, self.code.facts.core));
    }

    fn branch(&mut self, condition: Option<Condition<Reg>>, target: Label) {
        self.push(Kind::branch(condition, target, self.code.facts.core));
    }

    fn jump_through(&mut self, link: Reg, address: Reg) {
        self.operation(Operation::immediate(Standard::Jalr, link, address, Imm::Number(0)));
    }

    fn body(&mut self, block: &Block) -> Result<()> {
        // The condition of the select just before, if it still holds. The next may then share its branch.
        let mut guard = None;
        for step in &block.steps {
            self.trace = step.trace;
            let last_guard = guard.take();
            match step.inst {
                Inst::Operation(operation) => self.operation(operation),
                Inst::Select { rd, condition, then, addend, .. } => {
                    let after = match self.code.lines.pop_if(|_| last_guard == Some(condition)) {
                        Some(line) => line.kind,
                        None => {
                            let after = self.code.new_label();
                            self.trace.results = [Reg::ZERO; 2];
                            self.branch(Some(condition.inverse()), after);
                            Kind::Label(after)
                        }
                    };
                    self.trace = step.trace;
                    self.operation(Operation::immediate(Standard::Addi, rd, then, Imm::Number(addend)));
                    self.push(after);
                    guard = Some(condition).filter(|_| rd != condition.left && rd != condition.right);
                }
                Inst::Call(ref call, _) => match call.callee {
                    Callee::Direct(symbol) => self.push(Kind::Call(symbol)),
                    Callee::Indirect(address) => self.jump_through(Reg::RA, address),
                },
                Inst::Assembly(ref assembly) => self.assembler.statement(assembly, step.trace, &mut self.code)?,
                _ => unreachable!("laying out the frame expands the rest"),
            }
        }
        Ok(())
    }

    fn exit(&mut self, block: &Block, next: Option<BlockId>) {
        self.trace = block.exit_trace;
        match block.exit {
            Exit::Jump(target, _) if Some(target) == next => {}
            Exit::Jump(target, _) => self.branch(None, target),
            Exit::Branch { condition, then, otherwise, probability } => {
                let is_inverted = Some(then) == next || Some(otherwise) != next && probability < Some(0.5);
                let (condition, then, otherwise) =
                    if is_inverted { (condition.inverse(), otherwise, then) } else { (condition, then, otherwise) };
                if then != otherwise {
                    self.branch(Some(condition), then);
                }
                if Some(otherwise) != next {
                    self.branch(None, otherwise);
                }
            }
            Exit::Indirect(address, _) => self.jump_through(Reg::ZERO, address),
            Exit::Return(_) => match self.attributes.interrupt_return {
                Some(op) => self.operation(Operation::plain(op)),
                None => self.jump_through(Reg::ZERO, Reg::RA),
            },
            Exit::TailCall(ref call) => match call.callee {
                Callee::Direct(symbol) => self.push(Kind::TailCall(symbol)),
                Callee::Indirect(address) => self.jump_through(Reg::ZERO, address),
            },
            // A function with no code would share its address with the next.
            Exit::Unreachable if self.code.lines.len() == 1 => self.operation(Operation::plain(Standard::Unimp)),
            Exit::Unreachable => {}
        }
    }
}

fn lengthen_branches(code: &mut Code) {
    for round in 0.. {
        // No line grows to more than six times its size.
        let margin = if round == EXACT_ROUNDS { 6 } else { 1 };
        let (targets, mut offset, mut has_grown) = (code.label_offsets(), 0u32, false);
        for line in std::mem::take(&mut code.lines) {
            let start = offset;
            offset += line.kind.size();
            let Kind::Branch { condition, target, is_short } = line.kind else {
                code.lines.push(line);
                continue;
            };
            let distance = start.abs_diff(targets[target]).saturating_mul(margin);
            let short_reach = if condition.is_some() { SHORT_BRANCH_REACH } else { SHORT_JUMP_REACH };
            let kind = match condition {
                Some(condition) if distance >= BRANCH_REACH => {
                    let after = code.new_label();
                    let skip = Kind::branch(Some(condition.inverse()), after, code.facts.core);
                    let skip = if is_short { skip } else { lengthened(skip) };
                    let jump = Kind::Branch { condition: None, target, is_short: false };
                    code.lines.extend([skip, jump].map(|kind| Line { kind, ..line }));
                    Kind::Label(after)
                }
                None if distance >= JUMP_REACH => Kind::FarJump(target),
                _ if is_short && distance >= short_reach => lengthened(line.kind),
                _ => {
                    code.lines.push(line);
                    continue;
                }
            };
            code.lines.push(Line { kind, ..line });
            has_grown = true;
        }
        if !has_grown {
            break;
        }
    }
}

fn lengthened(kind: Kind) -> Kind {
    match kind {
        Kind::Branch { condition, target, .. } => Kind::Branch { condition, target, is_short: false },
        _ => kind,
    }
}

pub fn drop_unused_labels(code: &mut Code) {
    let mut is_used = IdVec::filled(false, code.label_count);
    let named = |line: &Line| match line.kind {
        Kind::Operation(Operation { imm, .. }) => match imm.address() {
            Some(Address { base: Base::Symbol(Symbol::Place(_, label)), .. }) => Some(label),
            _ => None,
        },
        Kind::Call(Symbol::Place(_, label)) | Kind::TailCall(Symbol::Place(_, label)) => Some(label),
        kind => kind.target(),
    };
    let in_tables = code.facts.tables.iter().flatten().copied();
    let labels =
        code.lines.iter().filter_map(named).chain(in_tables).chain(code.facts.labels.iter().map(|label| label.1));
    labels.for_each(|label| is_used[label] = true);
    code.lines.retain(|line| !matches!(line.kind, Kind::Label(label) if !is_used[label]));
}
