//! Stage 6, relax: lays the blocks end to end, and gives each branch a form that reaches its target.
//!
//! The linker only ever shortens code, so what reaches here still reaches afterwards.

use std::fmt::Write;

use tsugi_base::{Id, IdVec};

use crate::control::{Callee, Condition, Exit};
use crate::flow::BlockId;
use crate::isa::Isa;
use crate::machine::{Function, Imm, Inst, Operation, operation_text};
use crate::register::Reg;
use crate::symbol::Symbol;
use crate::words::{Address, Base, Facts};

const BRANCH_REACH: u32 = 1 << 12;
const JUMP_REACH: u32 = 1 << 20;
/// After this many rounds, every branch that the others could push out of reach is lengthened at once.
const EXACT_ROUNDS: u32 = 8;

/// Labels are numbered as blocks are, and those that relaxation adds come after them.
pub type Label = BlockId;

#[derive(Clone, Copy)]
pub enum Line {
    Label(Label),
    Operation(Operation),
    Branch(Condition<Reg>, Label),
    Jump(Label),
    /// `auipc` and `jalr`, as are the two that follow.
    FarJump(Label),
    Call(Symbol),
    TailCall(Symbol),
}

pub struct Code {
    pub lines: Vec<Line>,
    pub label_count: usize,
    /// Every label in its tables and its labels is placed.
    pub facts: Facts,
}

impl Line {
    pub fn size(&self) -> u32 {
        match self {
            Self::Label(_) => 0,
            Self::Operation(_) | Self::Branch(..) | Self::Jump(_) => 4,
            Self::FarJump(_) | Self::Call(_) | Self::TailCall(_) => 8,
        }
    }

    pub fn target(&self) -> Option<Label> {
        if let Self::Branch(_, label) | Self::Jump(label) | Self::FarJump(label) = *self { Some(label) } else { None }
    }

    /// In the assembler's syntax, with the given spellings of addresses and labels.
    pub fn text(&self, isa: &Isa, name: impl Fn(Address) -> String, label: impl Fn(Label) -> String) -> String {
        let symbol = |symbol| name(Address { base: Base::Symbol(symbol), offset: 0 });
        match *self {
            Self::Label(own) => format!("{}:", label(own)),
            Self::Operation(operation) => operation_text(isa, &operation, name),
            Self::Branch(Condition { test, left, right }, target) => {
                format!("{} {left}, {right}, {}", isa.instructions[isa.named.branch(test)].name, label(target))
            }
            Self::Jump(target) => format!("j {}", label(target)),
            Self::FarJump(target) => format!("jump {}, {}", label(target), Reg::SCRATCH),
            Self::Call(callee) => format!("call {}", symbol(callee)),
            Self::TailCall(callee) => format!("tail {}", symbol(callee)),
        }
    }
}

/// `interrupt_return` names the instruction that returns, if it is not `ret`.
pub fn function(mut function: Function, isa: &Isa, interrupt_return: Option<&str>) -> Code {
    let mut is_placed = IdVec::filled(false, function.blocks.len());
    function.order.iter().for_each(|&id| is_placed[id] = true);
    // What cannot be reached may still be named, by a table or by `&&label`.
    let facts = &mut function.facts;
    for label in facts.tables.iter_mut().flatten().chain(facts.labels.iter_mut().map(|label| &mut label.1)) {
        if !is_placed[*label] {
            *label = BlockId::ENTRY;
        }
    }
    let mut code = Code { lines: Vec::new(), label_count: function.blocks.len(), facts: function.facts };
    let jump_to = |rd, address| Line::Operation(Operation::immediate(isa.named.jalr, rd, address, Imm::Number(0)));
    for (index, &id) in function.order.iter().enumerate() {
        let (block, next) = (&function.blocks[id], function.order.get(index + 1).copied());
        code.lines.push(Line::Label(id));
        for inst in &block.insts {
            match *inst {
                Inst::Operation(operation) => code.lines.push(Line::Operation(operation)),
                Inst::Select { rd, condition, then, .. } => {
                    code.only_if(
                        condition,
                        Line::Operation(Operation::immediate(isa.named.addi, rd, then, Imm::Number(0))),
                    );
                }
                Inst::Call(ref call, _) => code.lines.push(match call.callee {
                    Callee::Direct(symbol) => Line::Call(symbol),
                    Callee::Indirect(address) => jump_to(Reg::RA, address),
                }),
                _ => unreachable!("laying out the frame expands the rest"),
            }
        }
        let jump = |target| (Some(target) != next).then_some(Line::Jump(target));
        let last = match block.exit {
            Exit::Jump(target, _) => jump(target),
            Exit::Branch { condition, then, otherwise, probability } => {
                let is_inverted = Some(then) == next || Some(otherwise) != next && probability < Some(0.5);
                code.lines.push(if is_inverted {
                    Line::Branch(condition.inverse(), otherwise)
                } else {
                    Line::Branch(condition, then)
                });
                jump(if is_inverted { then } else { otherwise })
            }
            Exit::Indirect(address, _) => Some(jump_to(Reg::ZERO, address)),
            Exit::Return(_) => Some(
                interrupt_return
                    .map_or(jump_to(Reg::ZERO, Reg::RA), |name| Line::Operation(Operation::plain(isa.find(name)))),
            ),
            Exit::TailCall(ref call) => Some(match call.callee {
                Callee::Direct(symbol) => Line::TailCall(symbol),
                Callee::Indirect(address) => jump_to(Reg::ZERO, address),
            }),
            // A function with no code would share its address with the next.
            Exit::Unreachable => (code.lines.len() == 1).then(|| Line::Operation(Operation::plain(isa.find("unimp")))),
        };
        code.lines.extend(last);
    }
    code.lengthen_branches();
    code.drop_unused_labels();
    code
}

impl Code {
    pub fn size(&self) -> u32 {
        self.lines.iter().map(Line::size).sum()
    }

    pub fn label_offsets(&self) -> IdVec<Label, u32> {
        let (mut offsets, mut offset) = (IdVec::filled(0, self.label_count), 0);
        for line in &self.lines {
            if let Line::Label(label) = *line {
                offsets[label] = offset;
            }
            offset += line.size();
        }
        offsets
    }

    /// For `--print-after=relax`.
    pub fn listing(&self, isa: &Isa) -> String {
        let mut text = String::new();
        for line in &self.lines {
            let indent = if let Line::Label(_) = line { "" } else { "  " };
            let _ =
                writeln!(text, "{indent}{}", line.text(isa, |address| address.to_string(), |label| label.to_string()));
        }
        text
    }

    fn only_if(&mut self, condition: Condition<Reg>, line: Line) {
        let after = Label::new(self.label_count);
        self.label_count += 1;
        self.lines.extend([Line::Branch(condition.inverse(), after), line, Line::Label(after)]);
    }

    fn lengthen_branches(&mut self) {
        for round in 0.. {
            // No line grows to more than three times its size.
            let margin = if round == EXACT_ROUNDS { 4 } else { 1 };
            let (targets, mut offset, mut has_grown) = (self.label_offsets(), 0u32, false);
            for line in std::mem::take(&mut self.lines) {
                let distance =
                    line.target().map_or(0, |target| offset.abs_diff(targets[target]).saturating_mul(margin));
                offset += line.size();
                match line {
                    Line::Branch(condition, target) if distance >= BRANCH_REACH => {
                        self.only_if(condition, Line::Jump(target))
                    }
                    Line::Jump(target) if distance >= JUMP_REACH => self.lines.push(Line::FarJump(target)),
                    _ => {
                        self.lines.push(line);
                        continue;
                    }
                }
                has_grown = true;
            }
            if !has_grown {
                break;
            }
        }
    }

    fn drop_unused_labels(&mut self) {
        let mut is_used = IdVec::filled(false, self.label_count);
        let in_tables = self.facts.tables.iter().flatten().copied();
        let labels = self
            .lines
            .iter()
            .filter_map(Line::target)
            .chain(in_tables)
            .chain(self.facts.labels.iter().map(|label| label.1));
        labels.for_each(|label| is_used[label] = true);
        self.lines.retain(|line| !matches!(*line, Line::Label(label) if !is_used[label]));
    }
}
