//! Removes the moves, constants and reloads that give a register what it holds already, or what nothing reads.

use tsugi_base::IdVec;

use super::liveness::{Effect, Liveness};
use crate::flow::BlockId;
use crate::machine::{Constant, Function, Inst};
use crate::register::Reg;
use crate::words::{Address, Base};

/// How many spill slots are remembered.
const RECENT_SLOTS: usize = 16;

/// Places with equal contents hold equal values.
#[derive(Clone, Copy, PartialEq)]
enum Content {
    /// The result of the instruction with this serial number, which went to this register.
    Computed(u32, Reg),
    Constant(Constant),
}

#[derive(Clone)]
struct Contents {
    registers: [Content; 32],
    slots: Vec<(u32, Content)>,
}

impl Contents {
    fn unknown() -> Self {
        let mut registers = std::array::from_fn(|index| Content::Computed(0, Reg(index as u32)));
        registers[0] = Content::Constant(Constant::Number(0));
        Self { registers, slots: Vec::new() }
    }

    fn slot(&self, slot: u32) -> Option<Content> {
        self.slots.iter().find(|entry| entry.0 == slot).map(|entry| entry.1)
    }

    fn set_slot(&mut self, slot: u32, content: Content) {
        self.slots.retain(|entry| entry.0 != slot);
        self.slots.truncate(RECENT_SLOTS - 1);
        self.slots.insert(0, (slot, content));
    }

    /// Notes what the instruction does, and may make it cheaper. Returns whether it changes anything.
    fn follow(&mut self, inst: &mut Inst, serial: u32) -> bool {
        let (to, content) = match *inst {
            Inst::Move { to, from } => (to, self.registers[from.index()]),
            Inst::Constant(to, constant) => (to, Content::Constant(constant)),
            Inst::Reload { to, slot } => {
                let content = self.slot(slot).unwrap_or(Content::Computed(serial, to));
                self.set_slot(slot, content);
                (to, content)
            }
            Inst::Spill { slot, from } => {
                let (old, new) = (self.slot(slot), self.registers[from.index()]);
                self.set_slot(slot, new);
                return old != Some(new);
            }
            _ => {
                for register in Reg::each(Effect::of(inst).writes & !Reg::ZERO.bit()) {
                    self.registers[register.index()] = Content::Computed(serial, register);
                }
                return true;
            }
        };
        let is_cheap = matches!(
            *inst,
            Inst::Move { .. }
                | Inst::Constant(
                    _,
                    Constant::Number(-32..32) | Constant::Address(Address { base: Base::Frame(_), .. })
                )
        );
        if !is_cheap && let Some(from) = self.registers.iter().position(|&other| other == content) {
            *inst = Inst::Move { to, from: Reg(from as u32) };
        }
        std::mem::replace(&mut self.registers[to.index()], content) != content
    }
}

pub fn drop_repeats(function: &mut Function, edges_into: &IdVec<BlockId, u32>) {
    let mut inherited: IdVec<BlockId, Option<Box<Contents>>> = IdVec::filled(None, function.blocks.len());
    let mut serial = 0;
    for &id in &function.order {
        let block = &mut function.blocks[id];
        let mut contents = inherited[id].take().unwrap_or_else(|| Box::new(Contents::unknown()));
        block.steps.retain_mut(|step| {
            serial += 1;
            contents.follow(&mut step.inst, serial)
        });
        for next in block.exit.successors().into_iter().filter(|&next| edges_into[next] == 1) {
            inherited[next] = Some(contents.clone());
        }
    }
}

pub fn drop_dead(function: &mut Function, liveness: &Liveness) {
    for &id in &function.order {
        let block = &mut function.blocks[id];
        let mut live = Effect::of_exit(&mut block.exit).before(liveness.at_any(&block.exit.successors()));
        block.steps.reverse();
        block.steps.retain_mut(|step| match step.inst {
            Inst::Move { to, .. } | Inst::Constant(to, _) | Inst::Reload { to, .. } if live & to.bit() == 0 => false,
            _ => {
                live = Effect::of(&mut step.inst).before(live);
                true
            }
        });
        block.steps.reverse();
    }
}
