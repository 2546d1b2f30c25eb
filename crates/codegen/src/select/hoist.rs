//! Moves the making of constants and addresses out of loops, as far as there are registers to keep them in.

use hashbrown::HashMap;
use tsugi_base::IdVec;

use crate::control::Exit;
use crate::flow::{BlockId, Flow};
use crate::machine::{Constant, Function, Inst, Role};
use crate::register::Reg;
use crate::words::{Base, is_small};

const MAX_FOR_LOOP: usize = 6;
/// Where a loop makes calls this often, the few registers that calls preserve are better spent on variables.
const CALLS_FOR_EACH_TRIP: f32 = 0.01;

/// For each register, whether it is copied to a given one. Moving its constant away would only trade it for a move.
pub fn pinned(function: &mut Function) -> Vec<bool> {
    let mut is_pinned = vec![false; function.register_count as usize];
    for block in function.blocks.iter_mut() {
        block.visit(|register, _, fixed| is_pinned[register.index()] |= fixed.is_some());
        if let Exit::Jump(_, arguments) = &block.exit {
            arguments.iter().for_each(|argument| is_pinned[argument.index()] = true);
        }
        for inst in block.insts() {
            if let Inst::Select { otherwise, .. } = inst {
                is_pinned[otherwise.index()] = true;
            }
        }
    }
    is_pinned
}

pub fn constants(function: &mut Function, flow: &Flow, is_pinned: &[bool]) {
    if flow.order.iter().all(|&block| flow.loop_of[block].is_none()) {
        return;
    }
    let mut calls = IdVec::filled(0.0, function.blocks.len());
    for &id in &flow.order {
        let block = &function.blocks[id];
        let count = block.insts().filter(|inst| matches!(inst, Inst::Call(..))).count();
        flow.loops_around(id).for_each(|header| calls[header] += block.frequency * count as f32);
    }

    // How much each constant costs in each innermost loop, in the order of first appearance.
    let (mut candidates, mut indices) = (Vec::new(), HashMap::new());
    for (id, header) in flow.order.iter().filter_map(|&id| Some((id, flow.loop_of[id]?))) {
        for inst in function.blocks[id].insts() {
            if let &Inst::Constant(register, constant) = inst
                && !is_pinned[register.0 as usize]
            {
                let index = *indices.entry((header, constant)).or_insert_with(|| {
                    candidates.push((header, constant, 0.0));
                    candidates.len() - 1
                });
                candidates[index].2 += function.blocks[id].frequency * cost(constant);
            }
        }
    }
    candidates.sort_by(|left, right| right.2.total_cmp(&left.2));

    let mut hoisted: HashMap<(BlockId, Constant), Reg> = HashMap::new();
    let mut counts = IdVec::filled(0, function.blocks.len());
    let mut additions = Vec::new();
    for (header, constant, weight) in candidates {
        let home = flow.immediate_dominator[header];
        let has_room =
            counts[header] < MAX_FOR_LOOP && calls[header] < function.blocks[header].frequency * CALLS_FOR_EACH_TRIP;
        if has_room && weight > 3.0 * function.blocks[home].frequency * cost(constant) {
            counts[header] += 1;
            let register = function.new_register();
            hoisted.insert((header, constant), register);
            additions.push((home, Inst::Constant(register, constant)));
        }
    }

    let mut replacement: Vec<Reg> = (0..function.register_count).map(Reg).collect();
    for &id in &flow.order {
        let block = &mut function.blocks[id];
        block.steps.retain(|step| match (&step.inst, flow.loop_of[id]) {
            (&Inst::Constant(register, constant), Some(header)) if !is_pinned[register.0 as usize] => {
                hoisted.get(&(header, constant)).map(|&kept| replacement[register.0 as usize] = kept).is_none()
            }
            _ => true,
        });
        let mut replace = |register: &mut Reg, _: Role, _| *register = replacement[register.0 as usize];
        block.visit(&mut replace);
    }
    for (home, inst) in additions {
        let block = &mut function.blocks[home];
        block.steps.push(block.exit_trace.step(inst));
    }
}

/// In instructions.
fn cost(constant: Constant) -> f32 {
    match constant {
        Constant::Number(value) if !is_small(value) && value & 0xfff != 0 => 2.0,
        Constant::Address(address) if !matches!(address.base, Base::Frame(_)) => 2.0,
        _ => 1.0,
    }
}
