//! Removes the moves that splitting live ranges leaves behind.

use tsugi_base::IdVec;

use super::liveness::{Effect, Liveness};
use crate::flow::BlockId;
use crate::machine::{Constant, Function, Inst, Role};
use crate::register::Reg;

/// How far back to look for the instruction that could have written a move's destination itself.
const MAX_DISTANCE: usize = 24;

/// Registers with equal contents hold equal values.
#[derive(Clone, Copy, PartialEq)]
enum Content {
    /// The result of the instruction with this serial number, which went to this register.
    Computed(u32, Reg),
    Number(i32),
}

/// Drops each move into a register that already holds the value, and reads originals rather than copies.
pub fn forward_copies(function: &mut Function, edges_into: &IdVec<BlockId, u32>) {
    let mut inherited: IdVec<BlockId, Option<Box<[Content; 32]>>> = IdVec::filled(None, function.blocks.len());
    let mut serial = 0;
    for &id in &function.order {
        let block = &mut function.blocks[id];
        let mut contents = inherited[id]
            .take()
            .map_or_else(|| std::array::from_fn(|index| Content::Computed(0, Reg(index as u32))), |known| *known);
        contents[0] = Content::Number(0);
        let original = |contents: &[Content; 32], register: Reg| match contents[register.0 as usize] {
            content @ Content::Computed(_, first) if contents[first.0 as usize] == content => first,
            Content::Number(0) => Reg::ZERO,
            _ => register,
        };
        block.insts.retain_mut(|inst| {
            let effect = Effect::of(inst);
            inst.visit(|register, role, _| {
                if role == Role::Use && effect.pinned & register.bit() == 0 {
                    *register = original(&contents, *register);
                }
            });
            let (to, content) = match *inst {
                Inst::Move { to, from } => (to, contents[from.0 as usize]),
                Inst::Constant(to, Constant::Number(value)) => (to, Content::Number(value)),
                _ => {
                    serial += 1;
                    Reg::each(effect.writes & !Reg::ZERO.bit())
                        .for_each(|register| contents[register.0 as usize] = Content::Computed(serial, register));
                    return true;
                }
            };
            std::mem::replace(&mut contents[to.0 as usize], content) != content
        });
        block.exit.visit(|register, _, fixed| *register = fixed.unwrap_or(original(&contents, *register)));
        for next in block.exit.successors().into_iter().filter(|&next| edges_into[next] == 1) {
            inherited[next] = Some(Box::new(contents));
        }
    }
}

/// Drops moves that nothing reads, and makes a value where it is wanted instead of moving it there.
pub fn coalesce(function: &mut Function, liveness: &Liveness) {
    for &id in &function.order {
        let block = &mut function.blocks[id];
        let mut live = Effect::of_exit(&mut block.exit).before(liveness.at_any(&block.exit.successors()));
        let mut pending = std::mem::take(&mut block.insts);
        while let Some(mut inst) = pending.pop() {
            match inst {
                Inst::Move { to, .. } | Inst::Constant(to, _) | Inst::Reload { to, .. } if live & to.bit() == 0 => {}
                Inst::Move { to, from }
                    if to == from || live & from.bit() == 0 && rename_backwards(&mut pending, from, to) => {}
                _ => {
                    live = Effect::of(&mut inst).before(live);
                    block.insts.push(inst);
                }
            }
        }
        block.insts.reverse();
    }
}

/// Makes the last write of `from` among `insts` go to `to`, if nothing in between stands in the way.
fn rename_backwards(insts: &mut [Inst], from: Reg, to: Reg) -> bool {
    if from == Reg::ZERO {
        return false;
    }
    for index in (0..insts.len()).rev().take(MAX_DISTANCE) {
        let effect = Effect::of(&mut insts[index]);
        if effect.pinned & from.bit() != 0 || effect.writes & to.bit() != 0 {
            return false;
        }
        if effect.writes & from.bit() != 0 {
            for (position, inst) in insts[index..].iter_mut().enumerate() {
                inst.visit(|register, role, _| {
                    if *register == from && (position > 0 || role == Role::Def) {
                        *register = to;
                    }
                });
            }
            return true;
        }
        if effect.reads & to.bit() != 0 {
            return false;
        }
    }
    false
}
