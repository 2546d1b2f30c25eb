//! Which of the machine's registers hold a value that is still needed.

use tsugi_base::IdVec;

use crate::control::Exit;
use crate::flow::BlockId;
use crate::machine::{Function, Inst, Role};
use crate::register::{Reg, RegSet};

#[derive(Clone, Copy, Default)]
pub struct Effect {
    pub reads: RegSet,
    pub writes: RegSet,
}

impl Effect {
    pub fn of(inst: &mut Inst) -> Self {
        let mut effect = Self { reads: 0, writes: inst.clobbers() };
        inst.visit(|&mut register, role, _| effect.add(register, role));
        effect
    }

    pub fn of_exit(exit: &mut Exit<Reg>) -> Self {
        let mut effect = Self::default();
        exit.visit(|&mut register, role, _| effect.add(register, role));
        effect
    }

    /// What is live before, given what is live after.
    pub fn before(self, live: RegSet) -> RegSet {
        live & !self.writes | self.reads
    }

    fn add(&mut self, register: Reg, role: Role) {
        *if role == Role::Use { &mut self.reads } else { &mut self.writes } |= register.bit();
    }
}

/// What is live at the start of each block.
pub struct Liveness(pub IdVec<BlockId, RegSet>);

impl Liveness {
    pub fn new(function: &mut Function) -> Self {
        let summarise = |&id: &BlockId| {
            let block = &mut function.blocks[id];
            let exit = Effect::of_exit(&mut block.exit);
            let whole = block.insts_mut().rev().map(Effect::of).fold(exit, |later, effect| Effect {
                reads: effect.before(later.reads),
                writes: effect.writes | later.writes,
            });
            (id, whole, block.exit.successors())
        };
        let summaries: Vec<_> = function.order.iter().rev().map(summarise).collect();
        let mut live = Self(IdVec::filled(0, function.blocks.len()));
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for (id, effect, successors) in &summaries {
                let before = effect.before(live.at_any(successors));
                has_changed |= std::mem::replace(&mut live.0[*id], before) != before;
            }
        }
        live
    }

    pub fn at_any(&self, blocks: &[BlockId]) -> RegSet {
        blocks.iter().fold(0, |live, &block| live | self.0[block])
    }
}
