//! Each callee-saved register that a function uses costs a save and a restore, and regalloc2 spreads values over many.
//! So one that is never live together with some other register in use gives all its work to that one.

use super::liveness::{Effect, Liveness};
use crate::machine::{Function, Inst};
use crate::register::{CALLEE_SAVED, CALLER_SAVED, Reg, RegSet};

pub fn pack_saved_registers(function: &mut Function, liveness: &mut Liveness, usable: RegSet) {
    let (mut conflicts, mut written) = ([0; 32], 0);
    let mut partners: [RegSet; 32] = [0; 32];
    for &id in &function.order {
        let block = &mut function.blocks[id];
        let mut live = Effect::of_exit(&mut block.exit).before(liveness.at_any(&block.exit.successors()));
        for inst in block.insts.iter_mut().rev() {
            let (effect, mut others) = (Effect::of(inst), live);
            // A copy and its original may share a register.
            if let Inst::Move { to, from } = *inst {
                others &= !from.bit();
                partners[to.0 as usize] |= from.bit();
                partners[from.0 as usize] |= to.bit();
            }
            Reg::each(effect.writes).for_each(|register| conflicts[register.0 as usize] |= others | effect.writes);
            written |= effect.writes;
            live = effect.before(live);
        }
    }
    let mut names: [Reg; 32] = std::array::from_fn(|index| Reg(index as u32));
    let mut kept = CALLER_SAVED & usable;
    // The registers that each kept one now stands for.
    let mut members: [RegSet; 32] = names.map(Reg::bit);
    for register in Reg::each(written & CALLEE_SAVED & usable) {
        let clashes = |left: Reg, right: Reg| {
            conflicts[left.0 as usize] & right.bit() != 0 || conflicts[right.0 as usize] & left.bit() != 0
        };
        let free = Reg::each(kept)
            .filter(|other| !Reg::each(members[other.0 as usize]).any(|member| clashes(member, register)));
        match free.min_by_key(|other| members[other.0 as usize] & partners[register.0 as usize] == 0) {
            Some(other) => {
                names[register.0 as usize] = other;
                members[other.0 as usize] |= register.bit();
            }
            None => kept |= register.bit(),
        }
    }
    let rename = |register: &mut Reg, _, _| *register = names[register.0 as usize];
    for &id in &function.order {
        function.blocks[id].insts.iter_mut().for_each(|inst| inst.visit(rename));
        function.blocks[id].exit.visit(rename);
        liveness.0[id] = Reg::each(liveness.0[id]).fold(0, |live, register| live | names[register.0 as usize].bit());
    }
}
