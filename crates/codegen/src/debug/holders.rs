//! Which value each register and spill slot holds, found by following the finished code. A value goes by the name of the
//! virtual register that it was first in.

use tsugi_base::IdVec;

use crate::flow::BlockId;
use crate::frame::Layout;
use crate::isa::Standard;
use crate::machine::{Function, Home, Imm, Inst, Operation, Role, Step};
use crate::register::{CALLEE_SAVED, Reg, RegSet};
use crate::tidy::Liveness;

const NOTHING: Reg = Reg::ZERO;

#[derive(Clone, PartialEq)]
pub struct Holders {
    registers: [Reg; 32],
    /// By offset from what `sp` was at the call.
    slots: Vec<(i32, Reg)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Holder {
    Register(Reg),
    Frame(i32),
}

impl Holders {
    /// Prefers the places that last.
    pub fn find(&self, value: Reg) -> Option<Holder> {
        let in_registers = |set: RegSet| {
            Reg::each(set).find(|register| self.registers[register.index()] == value).map(Holder::Register)
        };
        let in_slot = || self.slots.iter().find(|slot| slot.1 == value).map(|slot| Holder::Frame(slot.0));
        match self.registers.contains(&value) {
            true => in_registers(CALLEE_SAVED).or_else(in_slot).or_else(|| in_registers(!0)),
            false => in_slot(),
        }
    }

    pub fn forget(&mut self, registers: RegSet) {
        Reg::each(registers).for_each(|register| self.registers[register.index()] = NOTHING);
    }

    fn set_slot(&mut self, offset: i32, value: Reg) {
        self.slots.retain(|slot| slot.0 != offset);
        self.slots.extend((value != NOTHING).then_some((offset, value)));
    }

    pub fn follow(&mut self, step: &mut Step, layout: &Layout) {
        let mut results = step.trace.results;
        if let Inst::Operation(operation @ Operation { sources: [base, stored, _], imm: Imm::Number(number), .. }) =
            step.inst
        {
            let offset = number.wrapping_sub(layout.states[usize::from(step.trace.frame)].offset);
            let is_slot = layout.is_simple && base == Reg::SP && layout.spills.contains(&offset);
            match operation.standard() {
                Some(Standard::Addi) if number == 0 && results[0] == NOTHING => {
                    results[0] = self.registers[base.index()]
                }
                Some(Standard::Lw) if is_slot => {
                    results[0] = self.slots.iter().find(|slot| slot.0 == offset).map_or(NOTHING, |slot| slot.1)
                }
                Some(Standard::Sw) if is_slot => self.set_slot(offset, self.registers[stored.index()]),
                _ => {}
            }
        }
        self.forget(step.inst.clobbers());
        let mut results = results.into_iter();
        step.inst.visit(|register, role, _| {
            if role == Role::Def && *register != Reg::ZERO {
                self.registers[register.index()] = results.next().unwrap_or(NOTHING);
            }
        });
        // Once the frame is given up, an interrupt may overwrite it.
        if matches!(step.inst, Inst::Operation(Operation { rd: Reg::SP, .. })) {
            self.slots.clear();
        }
    }

    /// Keeps what both agree on. Returns whether that is less than before.
    fn meet(&mut self, other: &Self) -> bool {
        let before = self.clone();
        self.registers
            .iter_mut()
            .zip(other.registers)
            .filter(|(own, other)| **own != *other)
            .for_each(|(own, _)| *own = NOTHING);
        self.slots.retain(|slot| other.slots.contains(slot));
        *self != before
    }
}

/// What holds what at the start of each block.
pub fn at_starts(function: &mut Function, layout: &Layout) -> IdVec<BlockId, Option<Holders>> {
    let live = Liveness::new(function).0;
    let arrive = |mut holders: Holders, id: BlockId, function: &Function| {
        for &(value, home) in &function.blocks[id].arrivals {
            match home {
                Home::Register(register) if live[id] & register.bit() != 0 || id == BlockId::ENTRY => {
                    holders.registers[register.index()] = value
                }
                Home::Slot(slot) if layout.is_simple => holders.set_slot(layout.spills.start + 4 * slot as i32, value),
                _ => {}
            }
        }
        holders
    };
    let mut starts = IdVec::filled(None::<Holders>, function.blocks.len());
    starts[BlockId::ENTRY] =
        Some(arrive(Holders { registers: [NOTHING; 32], slots: Vec::new() }, BlockId::ENTRY, function));
    let mut pending = std::collections::BTreeSet::from([BlockId::ENTRY]);
    while let Some(id) = pending.pop_first() {
        let mut holders = starts[id].clone().expect("a block is pending only once it is reached");
        function.blocks[id].steps.iter_mut().for_each(|step| holders.follow(step, layout));
        for next in function.blocks[id].exit.successors() {
            let arriving = arrive(holders.clone(), next, function);
            let has_changed = match &mut starts[next] {
                Some(known) => known.meet(&arriving),
                unreached => unreached.replace(arriving).is_none(),
            };
            pending.extend(has_changed.then_some(next));
        }
    }
    starts
}
