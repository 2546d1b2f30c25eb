//! Stage 5, frame: lays out the stack frame, adds prologue and epilogues, and makes every offset a number.
//!
//! From `sp` upwards: outgoing arguments, spill slots, local variables, saved registers, and the register arguments
//! of a variadic function. What is small and often used lies lowest, where one instruction reaches it.

use tsugi_base::{Diagnostic, IdVec, Result};

use crate::control::Exit;
use crate::flow::BlockId;
use crate::ir::FunctionAttributes;
use crate::isa::Named;
use crate::legalise::STACK_ALIGNMENT;
use crate::machine::{Constant, Function, Imm, Inst, Operation, Role, spill};
use crate::register::{CALLEE_SAVED, CALLER_SAVED, Reg, RegSet};
use crate::unsupported;
use crate::words::{Address, Area, Base, Facts, SlotId, is_small, split_constant};

struct Frame<'a> {
    named: &'a Named,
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
    code: Vec<Inst>,
}

pub fn needs_frame_pointer(facts: &Facts, attributes: &FunctionAttributes) -> bool {
    facts.moves_stack || facts.reads_frame || attributes.keeps_frame_pointer
}

pub fn lay_out(function: &mut Function, named: &Named, attributes: &FunctionAttributes) -> Result<()> {
    let makes_calls =
        || function.blocks.iter().flat_map(|block| &block.insts).any(|inst| matches!(inst, Inst::Call(..)));
    if attributes.interrupt_return.is_some() && attributes.has_other_registers && makes_calls() {
        let error = Diagnostic::error("an interrupt handler that makes calls cannot save float or vector registers");
        return Err(error.note("if nothing that it calls uses them, compile it with -march=rv32im").into());
    }
    protect_spills_from_longjmp(function);
    let mut frame = Frame::new(function, named, attributes)?;
    for &id in &function.order {
        let block = &mut function.blocks[id];
        if id == BlockId::ENTRY {
            frame.prologue();
        }
        block.insts.drain(..).for_each(|inst| frame.expand(inst));
        if matches!(block.exit, Exit::Return(_) | Exit::TailCall(_)) {
            frame.epilogue();
        }
        std::mem::swap(&mut block.insts, &mut frame.code);
    }
    Ok(())
}

/// `longjmp` restores registers, but a spill slot may have been given to another value since `setjmp` first returned.
/// So the slots are copied aside before such a call, and copied back after it.
fn protect_spills_from_longjmp(function: &mut Function) {
    let slot_count = function.spill_bytes / 4;
    let returns_twice = |inst: &Inst| matches!(inst, Inst::Call(call, _) if call.returns_twice);
    for block in function.blocks.iter_mut().filter(|block| block.insts.iter().any(returns_twice)) {
        for inst in std::mem::take(&mut block.insts) {
            if !returns_twice(&inst) {
                block.insts.push(inst);
                continue;
            }
            let aside = function.spill_bytes / 4;
            function.spill_bytes += 4 * slot_count;
            let copy = |from, to| {
                (0..slot_count).flat_map(move |index| {
                    [Inst::Reload { to: Reg::T0, slot: from + index }, Inst::Spill { slot: to + index, from: Reg::T0 }]
                })
            };
            block.insts.extend(copy(0, aside).chain([inst]).chain(copy(aside, 0)));
        }
    }
}

impl<'a> Frame<'a> {
    fn new(function: &mut Function, named: &'a Named, attributes: &FunctionAttributes) -> Result<Self> {
        let has_frame_pointer = needs_frame_pointer(&function.facts, attributes);
        let mut written = if has_frame_pointer { Reg::RA.bit() | Reg::FP.bit() } else { 0 };
        for inst in function.blocks.iter_mut().flat_map(|block| &mut block.insts) {
            written |= if matches!(inst, Inst::Call(..)) { CALLER_SAVED } else { 0 };
            inst.visit(|register, role, _| written |= if role == Role::Def { register.bit() } else { 0 });
        }
        // An interrupt comes between any two instructions, so its handler must leave every register as it was.
        let saved = match attributes.interrupt_return {
            Some(_) => (written | Reg::SCRATCH.bit()) & (CALLER_SAVED | CALLEE_SAVED),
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
        let size = (size + u64::from(top_bytes)).next_multiple_of(STACK_ALIGNMENT.into());
        let size = i32::try_from(size).map_err(|_| unsupported("stack frames of 2 GiB or more"))?;
        Ok(Self {
            named,
            size,
            first_step: if is_small(size) { size } else { top_bytes.next_multiple_of(STACK_ALIGNMENT) as i32 },
            saved,
            saved_top: size - facts.variadic_bytes as i32,
            spills: facts.outgoing_bytes as i32,
            slots,
            has_frame_pointer,
            moves_stack: facts.moves_stack,
            code: Vec::new(),
        })
    }

    /// The offset of the top of the saved registers, once the first step is taken.
    fn top_after_first_step(&self) -> i32 {
        self.saved_top - (self.size - self.first_step)
    }

    /// `ra` and then `s0` come first, where debuggers look for them.
    fn saved_registers(&self) -> impl Iterator<Item = (Reg, Imm)> + use<> {
        let (top, first) = (self.top_after_first_step(), Reg::RA.bit() | Reg::FP.bit());
        let registers = Reg::each(self.saved & first).chain(Reg::each(self.saved & !first));
        registers.zip(1..).map(move |(register, index)| (register, Imm::Number(top - 4 * index)))
    }

    fn prologue(&mut self) {
        self.add(Reg::SP, Reg::SP, -self.first_step);
        for (register, offset) in self.saved_registers() {
            self.push(Operation::store(self.named.sw, register, Reg::SP, offset));
        }
        if self.has_frame_pointer {
            self.add(Reg::FP, Reg::SP, self.top_after_first_step());
        }
        self.add(Reg::SP, Reg::SP, self.first_step - self.size);
    }

    fn epilogue(&mut self) {
        if self.moves_stack {
            self.add(Reg::SP, Reg::FP, -self.top_after_first_step());
        } else {
            self.add(Reg::SP, Reg::SP, self.size - self.first_step);
        }
        for (register, offset) in self.saved_registers() {
            self.push(Operation::immediate(self.named.lw, register, Reg::SP, offset));
        }
        self.add(Reg::SP, Reg::SP, self.first_step);
    }

    fn expand(&mut self, inst: Inst) {
        let named = self.named;
        match inst {
            Inst::Arguments(_) => {}
            Inst::Move { to, from } => self.add(to, from, 0),
            Inst::Spill { slot, from } => {
                self.access(Operation::store(named.sw, from, Reg::SP, Imm::Low(spill(4 * slot))))
            }
            Inst::Reload { to, slot } => {
                self.access(Operation::immediate(named.lw, to, Reg::SP, Imm::Low(spill(4 * slot))))
            }
            Inst::Operation(operation) => self.access(operation),
            Inst::Constant(rd, Constant::Number(value)) => self.add(rd, Reg::ZERO, value),
            Inst::Constant(rd, Constant::High(address)) => self.high_part(rd, address),
            Inst::Constant(rd, Constant::Address(address)) => match self.locate(address) {
                Some((base, offset)) => self.add(rd, base, offset),
                None => {
                    self.high_part(rd, address);
                    self.push(Operation::immediate(named.addi, rd, rd, Imm::Low(address)));
                }
            },
            Inst::Select { .. } | Inst::Call(..) => self.code.push(inst),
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
                self.add(Reg::SCRATCH, base, high << 12);
                base = Reg::SCRATCH;
            }
            (operation.sources[0], operation.imm) = (base, Imm::Number(low));
        }
        self.push(operation);
    }

    fn high_part(&mut self, rd: Reg, address: Address) {
        self.push(Operation::immediate(self.named.lui, rd, Reg::ZERO, Imm::High(address)));
        if let Base::ThreadLocal(_) = address.base {
            self.push(Operation {
                opcode: self.named.add,
                rd,
                sources: [rd, Reg::TP, Reg::ZERO],
                imm: Imm::ThreadAdd(address),
            });
        }
    }

    /// `rd = source + value`. `sp` changes in one step, so that an interrupt never finds it half way.
    fn add(&mut self, rd: Reg, source: Reg, value: i32) {
        if is_small(value) {
            if rd != source || value != 0 {
                self.push(Operation::immediate(self.named.addi, rd, source, Imm::Number(value)));
            }
            return;
        }
        let ((high, low), sum) = (split_constant(value), if source == Reg::ZERO { rd } else { Reg::SCRATCH });
        self.push(Operation::immediate(self.named.lui, sum, Reg::ZERO, Imm::Number(high)));
        self.add(sum, sum, low);
        if source != Reg::ZERO {
            self.push(Operation { opcode: self.named.add, rd, sources: [source, sum, Reg::ZERO], imm: Imm::Number(0) });
        }
    }

    fn push(&mut self, operation: Operation) {
        self.code.push(Inst::Operation(operation));
    }
}
