//! A function's code as one list of lines, each of a known size.

use std::fmt::Write;

use tsugi_base::{Id, IdVec};
use tsugi_machine_code::riscv::{self, Instruction};

use crate::control::Condition;
use crate::flow::BlockId;
use crate::isa::{Isa, Standard};
use crate::machine::{Imm, Operation, Trace, operation_text};
use crate::register::Reg;
use crate::symbol::Symbol;
use crate::target::Core;
use crate::words::{Address, Base, Facts};

/// Labels are numbered as blocks are, and those that are added later come after them.
pub type Label = BlockId;

#[derive(Clone, Copy)]
pub enum Kind {
    Label(Label),
    /// In its final form.
    Ready(Instruction),
    /// A custom instruction, or one that needs a relocation.
    Operation(Operation),
    /// Without a condition, a jump.
    Branch {
        condition: Option<Condition<Reg>>,
        target: Label,
        is_short: bool,
    },
    /// `auipc` and `jalr`, as are the two that follow.
    FarJump(Label),
    Call(Symbol),
    TailCall(Symbol),
    /// From `.insn`, or else from `.word` and its like.
    Bits {
        value: u32,
        size: u32,
        is_instruction: bool,
    },
    /// Enough `nop`s for the worst case, of which the linker removes those that it does not need.
    Align {
        alignment: u32,
        padding: u32,
    },
}

#[derive(Clone, Copy)]
pub struct Line {
    pub kind: Kind,
    pub trace: Trace,
    pub is_relaxable: bool,
}

pub struct Code {
    pub lines: Vec<Line>,
    pub label_count: usize,
    /// Every label in its tables and its labels is placed.
    pub facts: Facts,
}

impl Kind {
    /// In its shortest form on the core.
    pub fn of_operation(operation: Operation, core: Core) -> Self {
        match (operation.imm, operation.instruction()) {
            (Imm::Number(_), Some(instruction)) => Self::of_instruction(instruction, core),
            _ => Self::Operation(operation),
        }
    }

    pub fn of_instruction(instruction: Instruction, core: Core) -> Self {
        Self::Ready(core.is_compressed().then(|| instruction.compressed(core.isa())).flatten().unwrap_or(instruction))
    }

    /// In its shortest form, whatever the distance.
    pub fn branch(condition: Option<Condition<Reg>>, target: Label, core: Core) -> Self {
        let is_short = core.is_compressed() && branch_of_size(condition, 0, true).is_some();
        Self::Branch { condition, target, is_short }
    }

    pub fn size(&self) -> u32 {
        match *self {
            Self::Label(_) => 0,
            Self::Ready(instruction) => instruction.length().into(),
            Self::Branch { is_short: true, .. } => 2,
            Self::Operation(_) | Self::Branch { .. } => 4,
            Self::FarJump(_) | Self::Call(_) | Self::TailCall(_) => 8,
            Self::Bits { size, .. } | Self::Align { padding: size, .. } => size,
        }
    }

    pub fn target(&self) -> Option<Label> {
        if let Self::Branch { target, .. } | Self::FarJump(target) = *self { Some(target) } else { None }
    }

    /// In the assembler's syntax, with the given spellings of addresses and labels.
    pub fn text(
        &self,
        isa: &Isa,
        core: Core,
        name: impl Fn(Address) -> String,
        label: impl Fn(Label) -> String,
    ) -> String {
        let symbol = |symbol| name(Address { base: Base::Symbol(symbol), offset: 0 });
        match *self {
            Self::Label(own) => format!("{}:", label(own)),
            Self::Ready(instruction) => instruction_text(instruction),
            Self::Operation(operation) => operation_text(isa, &operation, name),
            Self::Branch { condition, target, is_short } => {
                let text = branch_of_size(condition, 0, is_short).expect("it has a short form").text(0);
                format!("{}{}", text.trim_end_matches("0x0"), label(target)).replace("jal zero,", "j")
            }
            Self::FarJump(target) => format!("jump {}, {}", label(target), core.scratch()),
            Self::Call(callee) => format!("call {}", symbol(callee)),
            Self::TailCall(callee) => format!("tail {}", symbol(callee)),
            Self::Bits { value, size, is_instruction: true } => format!(".insn {size}, {value:#x}"),
            Self::Bits { value, size: 1, .. } => format!(".byte {value:#x}"),
            Self::Bits { value, size, .. } => format!(".{size}byte {value:#x}"),
            Self::Align { alignment, .. } => format!(".balign {alignment}"),
        }
    }
}

/// `None` if it has no such form.
pub fn branch_of_size(condition: Option<Condition<Reg>>, distance: i32, is_short: bool) -> Option<Instruction> {
    let operation =
        condition.map_or(Operation::plain(Standard::Jal), |condition| Operation::branch(condition, Imm::Number(0)));
    let long = operation.instruction()?.immediate(distance);
    if is_short { long.compressed(riscv::Isa::general(riscv::Xlen::Rv32)) } else { Some(long) }
}

fn instruction_text(instruction: Instruction) -> String {
    let [rd, rs1] = [instruction.rd, instruction.rs1].map(|register| Reg(register.number().into()));
    match (instruction.op(), instruction.immediate) {
        _ if instruction.length() == 2 => instruction.text(0),
        (Standard::Addi, value) if rs1 == Reg::ZERO => format!("li {rd}, {value}"),
        (Standard::Addi, 0) => format!("mv {rd}, {rs1}"),
        (Standard::Jalr, 0) if (instruction.rd, instruction.rs1) == (riscv::ZERO, riscv::RA) => "ret".into(),
        // GNU as has no name for a set that is empty.
        (Standard::Fence, sets) if sets >> 4 == 0 || sets & 15 == 0 => {
            format!(".insn i MISC_MEM, 0, zero, zero, {sets}")
        }
        _ => instruction.text(0),
    }
}

impl Code {
    pub fn size(&self) -> u32 {
        self.lines.iter().map(|line| line.kind.size()).sum()
    }

    /// The greatest that inline assembly asks for.
    pub fn alignment(&self) -> u32 {
        let of_line = |line: &Line| if let Kind::Align { alignment, .. } = line.kind { alignment } else { 1 };
        self.lines.iter().map(of_line).max().unwrap_or(1)
    }

    pub fn new_label(&mut self) -> Label {
        self.label_count += 1;
        Label::new(self.label_count - 1)
    }

    pub fn label_offsets(&self) -> IdVec<Label, u32> {
        let (mut offsets, mut offset) = (IdVec::filled(0, self.label_count), 0);
        for line in &self.lines {
            if let Kind::Label(label) = line.kind {
                offsets[label] = offset;
            }
            offset += line.kind.size();
        }
        offsets
    }

    /// For `--print-after=relax`.
    pub fn listing(&self, isa: &Isa) -> String {
        let mut text = String::new();
        for Line { kind, .. } in &self.lines {
            let indent = if let Kind::Label(_) = kind { "" } else { "  " };
            let line = kind.text(isa, self.facts.core, |address| address.to_string(), |label| label.to_string());
            let _ = writeln!(text, "{indent}{line}");
        }
        text
    }
}
