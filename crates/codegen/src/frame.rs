//! Stage 5, frame: lays out the stack frame, adds prologue and epilogues, and makes every offset a number.
//!
//! From `sp` upwards: outgoing arguments, spill slots, local variables, saved registers, and the register arguments
//! of a variadic function. What is small and often used lies lowest, where one instruction reaches it.

use tsugi_base::{Diagnostic, IdVec, Result, bail};

use crate::control::Exit;
use crate::ir::FunctionAttributes;
use crate::isa::Standard;
use crate::machine::{Constant, Function, Imm, Inst, Operation, Role, Step, Trace, spill};
use crate::register::{CALLEE_SAVED, CALLER_SAVED, Reg, RegSet};
use crate::unsupported;
use crate::words::{Address, Area, Base, Facts, SlotId, is_small, split_constant};

/// How to find the caller's frame at some point of the code.
#[derive(Clone, Copy, PartialEq)]
pub struct State {
    /// `base + offset` is what `sp` was at the call.
    pub base: Reg,
    pub offset: i32,
    /// The registers whose old values are in the frame.
    pub saved: RegSet,
}

/// What debug information needs to know of the frame. Offsets are from what `sp` was at the call.
#[derive(Default)]
pub struct Layout {
    /// The first is that at the function's start.
    pub states: Vec<State>,
    pub saved: Vec<(Reg, i32)>,
    pub slots: IdVec<SlotId, i32>,
    pub spills: std::ops::Range<i32>,
    /// Whether `sp` reaches all of the frame, from a place that stays the same.
    pub is_simple: bool,
}

struct Frame {
    scratch: Reg,
    size: i32,
    /// The part that is allocated before registers are saved, so that their offsets are small.
    first_step: i32,
    saved: RegSet,
    /// From `sp`, as are the two that follow.
    saved_top: i32,
    spills: i32,
    slots: IdVec<SlotId, i32>,
    has_frame_pointer: bool,
    moves_stack: bool,
    code: Vec<Step>,
    states: Vec<State>,
    /// For the instructions that are being added.
    trace: Trace,
}

pub fn needs_frame_pointer(facts: &Facts, attributes: &FunctionAttributes) -> bool {
    facts.moves_stack || facts.reads_frame || attributes.keeps_frame_pointer && !attributes.is_naked
}

pub fn lay_out(function: &mut Function, attributes: &FunctionAttributes) -> Result<Layout> {
    let makes_calls =
        || function.blocks.iter().flat_map(|block| block.insts()).any(|inst| matches!(inst, Inst::Call(..)));
    if attributes.interrupt_return.is_some() && attributes.has_other_registers && makes_calls() {
        let error = Diagnostic::error("an interrupt handler that makes calls cannot save float or vector registers");
        return Err(error.note("if nothing that it calls uses them, compile it with -march=rv32imac").into());
    }
    protect_spills_from_longjmp(function);
    let mut frame = Frame::new(function, attributes)?;
    if attributes.is_naked && frame.size != 0 {
        bail!("a naked function cannot have a stack frame, which its operands or variables would need");
    }
    if let Some(limit) = attributes.frame_limit.filter(|&limit| frame.size as u32 > limit) {
        let message = format!("the stack frame has {} bytes, more than the {limit} of -Wframe-larger-than", frame.size);
        function.facts.warnings.push(Diagnostic::warning(message).of_lint("large-frame"));
    }
    frame.prologue();
    let in_body = frame.trace.frame;
    for &id in &function.order {
        let block = &mut function.blocks[id];
        for Step { inst, trace } in block.steps.drain(..) {
            frame.trace = Trace { origin: trace.origin, frame: in_body, ..Trace::default() };
            let length = frame.code.len();
            frame.expand(inst);
            frame.code[length..].last_mut().into_iter().for_each(|last| last.trace.results = trace.results);
        }
        frame.trace = Trace { frame: in_body, ..block.exit_trace };
        if matches!(block.exit, Exit::Return(_) | Exit::TailCall(_)) {
            frame.epilogue();
        }
        block.exit_trace = frame.trace;
        std::mem::swap(&mut block.steps, &mut frame.code);
    }
    let (size, spills) = (frame.size, frame.spills - frame.size);
    Ok(Layout {
        saved: frame.saved_registers().map(|(register, offset)| (register, offset - frame.first_step)).collect(),
        slots: frame.slots.iter().map(|offset| offset - size).collect(),
        spills: spills..spills + function.spill_bytes as i32,
        is_simple: is_small(size) && !frame.moves_stack,
        states: frame.states,
    })
}

/// `longjmp` restores registers, but a spill slot may have been given to another value since `setjmp` first returned.
/// So the slots are copied aside before such a call, and copied back after it.
fn protect_spills_from_longjmp(function: &mut Function) {
    let slot_count = function.spill_bytes / 4;
    let returns_twice = |inst: &Inst| matches!(inst, Inst::Call(call, _) if call.returns_twice);
    for block in function.blocks.iter_mut().filter(|block| block.insts().any(returns_twice)) {
        for step in std::mem::take(&mut block.steps) {
            if !returns_twice(&step.inst) {
                block.steps.push(step);
                continue;
            }
            let (aside, trace) = (function.spill_bytes / 4, step.trace);
            function.spill_bytes += 4 * slot_count;
            let copy = |from, to| {
                let moves = (0..slot_count).flat_map(move |index| {
                    [Inst::Reload { to: Reg::T0, slot: from + index }, Inst::Spill { slot: to + index, from: Reg::T0 }]
                });
                moves.map(move |inst| trace.step(inst))
            };
            block.steps.extend(copy(0, aside).chain([step]).chain(copy(aside, 0)));
        }
    }
}

impl Frame {
    fn new(function: &mut Function, attributes: &FunctionAttributes) -> Result<Self> {
        let has_frame_pointer = needs_frame_pointer(&function.facts, attributes);
        let mut written = if has_frame_pointer { Reg::RA.bit() | Reg::FP.bit() } else { 0 };
        for inst in function.blocks.iter_mut().flat_map(|block| block.insts_mut()) {
            written |= inst.clobbers();
            inst.visit(|register, role, _| written |= if role == Role::Def { register.bit() } else { 0 });
        }
        let core = function.facts.core;
        // An interrupt comes between any two instructions, so its handler must leave every register as it was.
        let saved = match attributes.interrupt_return {
            _ if attributes.is_naked => 0,
            Some(_) => (written | core.scratch().bit()) & (CALLER_SAVED | CALLEE_SAVED) & core.registers(),
            None => written & (CALLEE_SAVED | Reg::RA.bit()),
        };
        let facts = &function.facts;
        let mut size = u64::from(facts.outgoing_bytes) + u64::from(function.spill_bytes);
        let mut by_size: Vec<_> = facts.slots.entries().collect();
        by_size.sort_by_key(|(_, slot)| slot.size);
        let mut slots = IdVec::filled(0, by_size.len());
        for (id, slot) in by_size {
            size = size.next_multiple_of(slot.alignment.into());
            slots[id] = size as i32;
            size += u64::from(slot.size);
        }
        let top_bytes = 4 * saved.count_ones() + facts.variadic_bytes;
        let size = (size + u64::from(top_bytes)).next_multiple_of(core.stack_alignment().into());
        let size = i32::try_from(size).map_err(|_| unsupported("stack frames of 2 GiB or more"))?;
        Ok(Self {
            scratch: core.scratch(),
            size,
            first_step: if is_small(size) { size } else { top_bytes.next_multiple_of(core.stack_alignment()) as i32 },
            saved,
            saved_top: size - facts.variadic_bytes as i32,
            spills: facts.outgoing_bytes as i32,
            slots,
            has_frame_pointer,
            moves_stack: facts.moves_stack,
            code: Vec::new(),
            states: vec![State { base: Reg::SP, offset: 0, saved: 0 }],
            trace: Trace::default(),
        })
    }

    /// The offset of the top of the saved registers, once the first step is taken.
    fn top_after_first_step(&self) -> i32 {
        self.saved_top - (self.size - self.first_step)
    }

    /// `ra` and then `s0` come first, where debuggers look for them.
    fn saved_registers(&self) -> impl Iterator<Item = (Reg, i32)> + use<> {
        let (top, first) = (self.top_after_first_step(), Reg::RA.bit() | Reg::FP.bit());
        let registers = Reg::each(self.saved & first).chain(Reg::each(self.saved & !first));
        registers.zip(1..).map(move |(register, index)| (register, top - 4 * index))
    }

    /// Says what holds from the next instruction on.
    fn enter_state(&mut self, base: Reg, offset: i32, saved: RegSet) {
        let state = State { base, offset, saved };
        let index = self.states.iter().position(|&known| known == state).unwrap_or_else(|| {
            self.states.push(state);
            self.states.len() - 1
        });
        self.trace.frame = index as u8;
    }

    fn prologue(&mut self) {
        self.add(Reg::SP, Reg::SP, -self.first_step);
        self.enter_state(Reg::SP, self.first_step, 0);
        for (register, offset) in self.saved_registers() {
            self.push(Operation::store(Standard::Sw, register, Reg::SP, Imm::Number(offset)));
        }
        self.enter_state(Reg::SP, self.first_step, self.saved);
        if self.has_frame_pointer {
            self.add(Reg::FP, Reg::SP, self.top_after_first_step());
        }
        self.add(Reg::SP, Reg::SP, self.first_step - self.size);
        match self.moves_stack {
            true => self.enter_state(Reg::FP, self.size - self.saved_top, self.saved),
            false => self.enter_state(Reg::SP, self.size, self.saved),
        }
    }

    fn epilogue(&mut self) {
        if self.moves_stack {
            self.add(Reg::SP, Reg::FP, -self.top_after_first_step());
        } else {
            self.add(Reg::SP, Reg::SP, self.size - self.first_step);
        }
        self.enter_state(Reg::SP, self.first_step, self.saved);
        for (register, offset) in self.saved_registers() {
            self.push(Operation::immediate(Standard::Lw, register, Reg::SP, Imm::Number(offset)));
        }
        self.add(Reg::SP, Reg::SP, self.first_step);
        self.enter_state(Reg::SP, 0, 0);
    }

    fn expand(&mut self, inst: Inst) {
        match inst {
            Inst::Arguments(_) => {}
            Inst::Move { to, from } => self.add(to, from, 0),
            Inst::Spill { slot, from } => {
                self.access(Operation::store(Standard::Sw, from, Reg::SP, Imm::Low(spill(4 * slot))))
            }
            Inst::Reload { to, slot } => {
                self.access(Operation::immediate(Standard::Lw, to, Reg::SP, Imm::Low(spill(4 * slot))))
            }
            Inst::Operation(operation) => self.access(operation),
            Inst::Constant(rd, Constant::Number(value)) => self.add(rd, Reg::ZERO, value),
            Inst::Constant(rd, Constant::High(address)) => self.high_part(rd, address),
            Inst::Constant(rd, Constant::Address(address)) => match self.locate(address) {
                Some((base, offset)) => self.add(rd, base, offset),
                None => {
                    self.high_part(rd, address);
                    self.push(Operation::immediate(Standard::Addi, rd, rd, Imm::Low(address)));
                }
            },
            Inst::Select { .. } | Inst::Call(..) | Inst::Assembly(_) => self.code.push(self.trace.step(inst)),
        }
    }

    /// The register and offset that reach an address in the frame.
    fn locate(&self, address: Address) -> Option<(Reg, i32)> {
        let Base::Frame(area) = address.base else { return None };
        let offset = address.offset.wrapping_add(match area {
            Area::Outgoing => return Some((Reg::SP, address.offset)),
            Area::Spills => self.spills,
            Area::Local(slot) => self.slots[slot],
            Area::Saved => self.saved_top,
            Area::Incoming => self.size,
        });
        Some(if self.moves_stack { (Reg::FP, offset.wrapping_sub(self.saved_top)) } else { (Reg::SP, offset) })
    }

    fn access(&mut self, mut operation: Operation) {
        if let Imm::Low(address) = operation.imm
            && let Some((mut base, offset)) = self.locate(address)
        {
            let (high, low) = split_constant(offset);
            if high != 0 {
                self.add(self.scratch, base, high << 12);
                base = self.scratch;
            }
            (operation.sources[0], operation.imm) = (base, Imm::Number(low));
        }
        self.push(operation);
    }

    fn high_part(&mut self, rd: Reg, address: Address) {
        self.push(Operation::immediate(Standard::Lui, rd, Reg::ZERO, Imm::High(address)));
        if let Base::ThreadLocal(_) = address.base {
            self.push(Operation {
                imm: Imm::ThreadAdd(address),
                ..Operation::registers(Standard::Add, rd, rd, Reg::TP)
            });
        }
    }

    /// `rd = source + value`. `sp` changes in one step, so that an interrupt never finds it half way.
    fn add(&mut self, rd: Reg, source: Reg, value: i32) {
        if is_small(value) {
            if rd != source || value != 0 {
                self.push(Operation::immediate(Standard::Addi, rd, source, Imm::Number(value)));
            }
            return;
        }
        let ((high, low), sum) = (split_constant(value), if source == Reg::ZERO { rd } else { self.scratch });
        self.push(Operation::immediate(Standard::Lui, sum, Reg::ZERO, Imm::Number(high)));
        self.add(sum, sum, low);
        if source != Reg::ZERO {
            self.push(Operation::registers(Standard::Add, rd, source, sum));
        }
    }

    fn push(&mut self, operation: Operation) {
        self.code.push(self.trace.step(Inst::Operation(operation)));
    }
}
