//! Puts a move between a long-lived value and each place where it must be in a given register.
//!
//! regalloc2 would cut such a value's range into pieces, and the pieces tend to land in different registers or on the
//! stack. With the moves, the value has one home, and those that turn out to be needless are tidied away.

use tsugi_base::IdVec;

use crate::control::Exit;
use crate::flow::BlockId;
use crate::machine::{Function, Inst, Role};
use crate::register::{Reg, RegSet};

#[derive(Clone, Default)]
struct Value {
    home: Option<BlockId>,
    /// How many calls its block has made by the time it is defined.
    calls_before: u32,
    crosses_call: bool,
    fixed: RegSet,
    /// The other blocks that use it.
    users: Vec<BlockId>,
}

pub fn fixed_operands(function: &mut Function) {
    let needs_move = find_conflicts(function);
    let mut count = function.register_count;
    for &id in &function.order {
        let block = &mut function.blocks[id];
        let (mut insts, mut after) = (Vec::with_capacity(block.insts.len()), Vec::new());
        let mut isolate =
            |register: &mut Reg, role, fixed: Option<Reg>, before: &mut Vec<Inst>, after: &mut Vec<Inst>| {
                if fixed.is_some() && needs_move[register.0 as usize] {
                    let (long, short) = (std::mem::replace(register, Reg(count)), Reg(count));
                    count += 1;
                    match role {
                        Role::Use => before.push(Inst::Move { to: short, from: long }),
                        Role::Def => after.push(Inst::Move { to: long, from: short }),
                    }
                }
            };
        for mut inst in block.insts.drain(..) {
            inst.visit(|register, role, fixed| isolate(register, role, fixed, &mut insts, &mut after));
            insts.push(inst);
            insts.append(&mut after);
        }
        block.exit.visit(|register, role, fixed| isolate(register, role, fixed, &mut insts, &mut after));
        block.insts = insts;
    }
    function.register_count = count;
}

/// For each register, whether it cannot stay in a register that one of its operands demands.
fn find_conflicts(function: &mut Function) -> Vec<bool> {
    let mut values = vec![Value::default(); function.register_count as usize];
    let mut calls_in = IdVec::filled(0, function.blocks.len());
    let mut predecessors = IdVec::filled(Vec::new(), function.blocks.len());
    // A block parameter and the values that flow into it are allocated as one.
    let mut leaders: Vec<usize> = (0..values.len()).collect();
    for &id in &function.order {
        let block = &mut function.blocks[id];
        let mut note = |register: Reg, role, fixed: Option<Reg>, calls: u32| {
            let value = &mut values[register.0 as usize];
            value.fixed |= fixed.map_or(0, Reg::bit);
            match role {
                Role::Def => (value.home, value.calls_before) = (Some(id), calls),
                Role::Use if value.home == Some(id) => value.crosses_call |= calls > value.calls_before,
                Role::Use if calls > 0 => value.crosses_call = true,
                Role::Use if register.is_virtual() => value.users.push(id),
                Role::Use => {}
            }
        };
        let mut calls = 0;
        block.parameters.iter().for_each(|&parameter| note(parameter, Role::Def, None, 0));
        for inst in &mut block.insts {
            let is_call = u32::from(matches!(inst, Inst::Call(..)));
            inst.visit(|&mut register, role, fixed| {
                note(register, role, fixed, calls + if role == Role::Def { is_call } else { 0 })
            });
            calls += is_call;
        }
        block.exit.visit(|&mut register, role, fixed| note(register, role, fixed, calls));
        calls_in[id] = calls;
        block.exit.successors().into_iter().for_each(|next| predecessors[next].push(id));
        if let Exit::Jump(target, arguments) = &function.blocks[id].exit {
            for (&argument, parameter) in arguments.iter().zip(&function.blocks[*target].parameters) {
                note(argument, Role::Use, None, calls);
                let (from, to) =
                    (leader(&mut leaders, argument.0 as usize), leader(&mut leaders, parameter.0 as usize));
                leaders[from] = to;
            }
        }
    }

    let (mut webs, mut visitor) = (vec![(false, 0); values.len()], IdVec::filled(usize::MAX, function.blocks.len()));
    for (index, mut value) in values.into_iter().enumerate() {
        // Walks back from each use to the definition, until it meets a call.
        while let Some(block) = value.users.pop().filter(|_| !value.crosses_call) {
            for &from in
                predecessors[block].iter().filter(|&&from| std::mem::replace(&mut visitor[from], index) != index)
            {
                let is_home = value.home == Some(from);
                value.crosses_call |= calls_in[from] > if is_home { value.calls_before } else { 0 };
                value.users.extend((!is_home).then_some(from));
            }
        }
        let web = &mut webs[leader(&mut leaders, index)];
        *web = (web.0 | value.crosses_call, web.1 | value.fixed);
    }
    (0..webs.len())
        .map(|index| webs[leader(&mut leaders, index)])
        .map(|(crosses_call, fixed): (bool, RegSet)| crosses_call || fixed.count_ones() > 1)
        .collect()
}

fn leader(leaders: &mut [usize], mut index: usize) -> usize {
    while leaders[index] != index {
        leaders[index] = leaders[leaders[index]];
        index = leaders[index];
    }
    index
}
