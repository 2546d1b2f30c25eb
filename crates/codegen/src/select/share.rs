//! Makes a constant that takes many bytes once for the whole function, which is for small code. If registers run short,
//! the allocator makes it again at each use.

use hashbrown::HashMap;

use crate::flow::{BlockId, Flow};
use crate::machine::{Constant, Function, Inst};
use crate::register::Reg;
use crate::words::{Address, Base, is_small};

/// It may take a register that must be saved and restored.
const MIN_BYTES_SAVED: i32 = 8;
/// How much more often than all its uses together it may be made.
const MAX_EXTRA_RUNS: f32 = 2.0;

struct Candidate {
    constant: Constant,
    /// The lowest block that dominates every use.
    home: BlockId,
    frequency: f32,
    bytes_saved: i32,
    /// The register of the one that remains, once it is made.
    register: Option<Reg>,
}

fn bytes(constant: Constant) -> i32 {
    match constant {
        Constant::Number(-32..32) | Constant::Address(Address { base: Base::Frame(_), .. }) => 2,
        Constant::Number(value) if is_small(value) || value & 0xfff == 0 => 4,
        Constant::High(_) => 4,
        Constant::Number(_) | Constant::Address(_) => 8,
    }
}

/// `is_pinned` tells the registers whose constant would be traded for a move.
pub fn constants(function: &mut Function, flow: &Flow, is_pinned: &[bool]) {
    let (mut candidates, mut indices) = (Vec::new(), HashMap::new());
    for &id in &flow.order {
        for inst in function.blocks[id].insts() {
            let &Inst::Constant(register, constant) = inst else { continue };
            let index = *indices.entry(constant).or_insert(candidates.len());
            if index == candidates.len() {
                candidates.push(Candidate {
                    constant,
                    home: id,
                    frequency: 0.0,
                    bytes_saved: -bytes(constant),
                    register: None,
                });
            }
            let candidate = &mut candidates[index];
            while !flow.dominates(candidate.home, id) {
                candidate.home = flow.immediate_dominator[candidate.home];
            }
            candidate.frequency += function.blocks[id].frequency;
            candidate.bytes_saved +=
                bytes(constant) - if is_pinned.get(register.index()) == Some(&true) { 2 } else { 0 };
        }
    }
    indices.retain(|_, &mut index| {
        let Candidate { constant, home, frequency, bytes_saved, .. } = candidates[index];
        bytes(constant) > 2
            && bytes_saved >= MIN_BYTES_SAVED
            && function.blocks[home].frequency <= frequency * MAX_EXTRA_RUNS
    });
    let mut by_home: HashMap<BlockId, Vec<usize>> = HashMap::new();
    for (index, candidate) in
        candidates.iter().enumerate().filter(|(_, candidate)| indices.contains_key(&candidate.constant))
    {
        by_home.entry(candidate.home).or_default().push(index);
    }

    let mut replacement: Vec<Reg> = (0..function.register_count).map(Reg).collect();
    for &id in flow.order.iter().filter(|_| !indices.is_empty()) {
        let block = &mut function.blocks[id];
        block.steps.retain(|step| match step.inst {
            Inst::Constant(register, constant) if indices.contains_key(&constant) => {
                replacement[register.index()] = *candidates[indices[&constant]].register.get_or_insert(register);
                replacement[register.index()] == register
            }
            _ => true,
        });
        let mut replace = |register: &mut Reg| *register = replacement[register.index()];
        block.visit(|register, _, _| replace(register));
        if let crate::control::Exit::Jump(_, arguments) = &mut block.exit {
            arguments.iter_mut().for_each(&mut replace);
        }
        for &index in by_home.get(&id).into_iter().flatten() {
            if candidates[index].register.is_none() {
                let register = *candidates[index].register.insert(function.new_register());
                let block = &mut function.blocks[id];
                block.steps.push(block.exit_trace.step(Inst::Constant(register, candidates[index].constant)));
                replacement.push(register);
            }
        }
    }
}
