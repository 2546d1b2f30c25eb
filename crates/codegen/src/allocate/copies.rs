//! Leaves SSA form. Whatever must be in a given register, or in the same one as something else, gets there by a move.
//!
//! A block parameter gets a carrier, which each jump writes last and the block reads first, so that the parameters of one
//! block may swap values. Most of the moves vanish when registers are given out.

use tsugi_base::IdVec;

use crate::control::{Exit, Operand};
use crate::machine::{Constant, Function, Home, Inst, Role, Step, Trace};
use crate::register::Reg;

/// Moves that happen at one point, in which no destination is a source.
#[derive(Default)]
struct Copies(Vec<(Reg, Reg)>);

struct Inserter {
    /// The constants that are made only to be copied, and so are better made at their destination.
    constants: Vec<Option<Constant>>,
    steps: Vec<Step>,
}

pub fn insert(function: &mut Function) {
    let mut inserter = Inserter { constants: copied_constants(function), steps: Vec::new() };
    let mut carriers = IdVec::filled(Vec::new(), function.blocks.len());
    for id in function.blocks.ids() {
        carriers[id] = (0..function.blocks[id].parameters.len()).map(|_| function.new_register()).collect();
    }
    for &id in &function.order {
        let block = &mut function.blocks[id];
        for (parameter, &carrier) in block.parameters.drain(..).zip(&carriers[id]) {
            inserter.steps.push(Trace::default().step(Inst::Move { to: parameter, from: carrier }));
            block.arrivals.push((parameter, Home::Register(carrier)));
        }
        for step in std::mem::take(&mut block.steps) {
            match &step.inst {
                Inst::Constant(register, _) if inserter.constants[register.index()].is_some() => {}
                Inst::Arguments(arguments) => {
                    for &(from, to) in arguments {
                        inserter.steps.push(step.trace.step(Inst::Move { to, from }));
                        block.arrivals.push((to, Home::Register(from)));
                    }
                }
                _ => inserter.step(step),
            }
        }
        let mut copies = Copies::default();
        block.exit.visit(|register, _, fixed| copies.redirect(register, fixed));
        if let Exit::Jump(target, arguments) = &mut block.exit {
            copies.0.extend(carriers[*target].iter().copied().zip(arguments.drain(..)));
        }
        inserter.copy(copies, block.exit_trace);
        block.steps = std::mem::take(&mut inserter.steps);
    }
}

fn copied_constants(function: &mut Function) -> Vec<Option<Constant>> {
    let mut constants = vec![None; function.register_count as usize];
    // A use that is not a copy counts twice.
    let mut uses = vec![0u32; constants.len()];
    for &id in &function.order {
        let block = &mut function.blocks[id];
        block.visit(|register, role, fixed| {
            uses[register.index()] += u32::from(role == Role::Use) * if fixed.is_some() { 1 } else { 2 };
        });
        if let Exit::Jump(_, arguments) = &block.exit {
            arguments.iter().for_each(|argument| uses[argument.index()] += 1);
        }
        for inst in block.insts() {
            match *inst {
                Inst::Constant(register, constant) => constants[register.index()] = Some(constant),
                Inst::Select { otherwise, .. } => uses[otherwise.index()] -= 1,
                _ => {}
            }
        }
    }
    constants.into_iter().zip(uses).map(|(constant, uses)| constant.filter(|_| uses == 1)).collect()
}

impl Copies {
    /// Makes an instruction read `place`, if there is one, instead of `register`.
    fn redirect(&mut self, register: &mut Reg, place: Option<Reg>) {
        if let Some(place) = place {
            self.0.push((place, std::mem::replace(register, place)));
        }
    }
}

impl Inserter {
    fn step(&mut self, mut step: Step) {
        let (mut before, mut after) = (Copies::default(), Vec::new());
        step.inst.visit(|register, role, fixed| match (role, fixed) {
            (Role::Use, _) => before.redirect(register, fixed),
            (Role::Def, Some(from)) => after.push(Inst::Move { to: std::mem::replace(register, from), from }),
            (Role::Def, None) => {}
        });
        match &mut step.inst {
            Inst::Select { rd, otherwise, .. } => before.redirect(otherwise, Some(*rd)),
            Inst::Assembly(assembly) => {
                for position in 0..assembly.operands.len() {
                    if let Operand::Tied(_, index) = assembly.operands[position]
                        && let Operand::Output(output, _) = assembly.operands[index]
                        && let Operand::Tied(input, _) = &mut assembly.operands[position]
                    {
                        before.redirect(input, Some(output));
                    }
                }
            }
            _ => {}
        }
        let trace = step.trace;
        self.copy(before, trace);
        self.steps.push(step);
        self.steps.extend(after.into_iter().map(|inst| trace.step(inst)));
    }

    /// Constants come last, when the other moves have freed their destinations.
    fn copy(&mut self, Copies(copies): Copies, trace: Trace) {
        let constant = |from: Reg| self.constants.get(from.index()).copied().flatten();
        let moves = copies.iter().filter(|copy| constant(copy.1).is_none()).map(|&(to, from)| Inst::Move { to, from });
        let constants = copies.iter().filter_map(|&(to, from)| Some(Inst::Constant(to, constant(from)?)));
        self.steps.extend(moves.chain(constants).map(|inst| trace.step(inst)));
    }
}
