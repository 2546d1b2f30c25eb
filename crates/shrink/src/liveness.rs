//! Where the link registers and the flags hold something that is still needed.
//!
//! `ra` and `lr` are simple: every call overwrites them, and whatever leaves a function needs them. RISC-V's second link
//! register, `t0`, and Thumb's flags are the callee's to use by the ABI. But a compiler that has seen the callee may keep
//! a value there across the call, and assembly passes values in them. So they are followed through direct calls: first
//! up, from what each entry reads, and then down, from what each caller reads afterwards.

use hashbrown::HashMap;
use rayon::prelude::*;
use tsugi_machine_code::{Block, Flow, Function, InstructionSet, RegisterSet, riscv};

use crate::loops::Graph;
use crate::program::{Analysed, FunctionId, Program, Spot, link_of};

#[derive(Clone, Copy, Default)]
pub struct Live {
    pub before: RegisterSet,
    pub after: RegisterSet,
}

/// What functions need beyond the calling convention.
#[derive(Default)]
struct Customs {
    at_entry: HashMap<Spot, RegisterSet>,
    at_return: HashMap<FunctionId, RegisterSet>,
}

/// For each section and each of its instructions.
pub fn of_program(program: &Program<'_>) -> Vec<Vec<Live>> {
    let mut customs = Customs::default();
    let of_section = |(section, analysed): (usize, &Analysed<'_>)| {
        let mut live = vec![Live::default(); analysed.code.instructions.len()];
        for index in 0..analysed.code.functions.len() {
            analyse(program, FunctionId { section, index }, &customs, &mut live);
        }
        live
    };
    let mut live: Vec<Vec<Live>> = program.sections.par_iter().enumerate().map(of_section).collect();
    follow_up(program, &mut customs, &mut live);
    follow_down(program, &mut customs, &mut live);
    live
}

fn link(set: InstructionSet) -> RegisterSet {
    set.link_register().into()
}

fn unconventional(set: InstructionSet) -> RegisterSet {
    if set == InstructionSet::Thumb { RegisterSet::CONDITION_FLAGS } else { riscv::T0.into() }
}

/// The places outside a function to which its instructions lead, each with the index of the instruction.
fn ways_out<'p>(program: &'p Program<'_>, id: FunctionId) -> impl Iterator<Item = (usize, Spot)> + 'p {
    let (analysed, function) = (&program.sections[id.section], program.function(id));
    let direct = analysed.code.indexes_in(function.range.clone()).filter_map(move |index| {
        let to = analysed.destinations[index]?;
        let is_inner = to.section == id.section && function.range.contains(&to.offset);
        (!is_inner || link_of(&analysed.code.instructions[index]).is_some()).then_some((index, to))
    });
    let last_block = function.blocks.last().filter(|block| block.successors.contains(&function.range.end));
    let last = last_block.map(|block| analysed.code.indexes_in(block.range.clone()).end - 1);
    direct.chain(last.map(|index| (index, Spot { section: id.section, offset: function.range.end })))
}

fn follow_up(program: &Program<'_>, customs: &mut Customs, live: &mut [Vec<Live>]) {
    let mut callers = HashMap::<Spot, Vec<FunctionId>>::new();
    for id in program.functions() {
        ways_out(program, id).for_each(|(_, to)| callers.entry(to).or_default().push(id));
    }
    let mut pending: Vec<FunctionId> = program.functions().collect();
    while let Some(id) = pending.pop() {
        let code = &program.sections[id.section].code;
        for &offset in &program.function(id).entries {
            let (entry, index) = (Spot { section: id.section, offset }, code.indexes_in(offset..offset).start);
            let read = live[id.section].get(index).map_or(RegisterSet::EMPTY, |live| live.before);
            let read = read & unconventional(code.section.set);
            if !read.is_empty() && customs.at_entry.insert(entry, read) != Some(read) {
                for run in callers.get(&entry).map_or(&[][..], Vec::as_slice).chunk_by(|one, other| one == other) {
                    analyse(program, run[0], customs, &mut live[run[0].section]);
                    pending.push(run[0]);
                }
            }
        }
    }
}

fn follow_down(program: &Program<'_>, customs: &mut Customs, live: &mut [Vec<Live>]) {
    let mut pending: Vec<FunctionId> = program.functions().collect();
    while let Some(id) = pending.pop() {
        let code = &program.sections[id.section].code;
        for (index, to) in ways_out(program, id) {
            let needed = match link_of(&code.instructions[index]) {
                Some(_) => live[id.section][index].after & unconventional(code.section.set),
                None => customs.at_return.get(&id).copied().unwrap_or_default(),
            };
            let Some(callee) = program.function_at(to).filter(|_| !needed.is_empty()) else { continue };
            let known = customs.at_return.entry(callee).or_default();
            if !(needed - *known).is_empty() {
                *known |= needed;
                analyse(program, callee, customs, &mut live[callee.section]);
                pending.push(callee);
            }
        }
    }
}

/// Fills in the function's part of its section's `live`.
fn analyse(program: &Program<'_>, id: FunctionId, customs: &Customs, live: &mut [Live]) {
    let (analysed, function) = (&program.sections[id.section], program.function(id));
    let at_return = customs.at_return.get(&id).copied().unwrap_or_default();
    let analysis = Analysis { analysed, section: id.section, function, customs, at_return };
    let mut graph = Graph::of(function);
    if function.opaque.is_some() {
        graph.add_hidden_ways(&analysed.code, function);
    }
    let mut at_start = vec![RegisterSet::EMPTY; graph.successors.len()];
    let mut pending: Vec<usize> = (0..at_start.len()).collect();
    let mut is_pending = vec![true; at_start.len()];
    while let Some(node) = pending.pop() {
        is_pending[node] = false;
        let mut needed = graph.successors[node].iter().fold(RegisterSet::EMPTY, |all, &next| all | at_start[next]);
        if let Some(block) = function.blocks.get(node) {
            let indexes = analysed.code.indexes_in(block.range.clone());
            needed |= analysis.needed_outside(block, indexes.end - 1);
            for index in indexes.rev() {
                live[index] = Live { before: analysis.before(index, needed), after: needed };
                needed = live[index].before;
            }
        }
        if std::mem::replace(&mut at_start[node], needed) != needed {
            let earlier = graph.predecessors[node].iter();
            pending.extend(earlier.filter(|&&earlier| !std::mem::replace(&mut is_pending[earlier], true)));
        }
    }
}

struct Analysis<'a> {
    analysed: &'a Analysed<'a>,
    section: usize,
    function: &'a Function,
    customs: &'a Customs,
    at_return: RegisterSet,
}

impl Analysis<'_> {
    fn at_entry(&self, entry: Spot) -> RegisterSet {
        self.customs.at_entry.get(&entry).copied().unwrap_or_default()
    }

    /// What the code needs to which a block can go, and which is not the function's own.
    fn needed_outside(&self, block: &Block, last_index: usize) -> RegisterSet {
        let (last, set) = (&self.analysed.code.instructions[last_index], self.analysed.input.section.set);
        let outside = block.successors.iter().filter(|next| !self.function.range.contains(next));
        let outside = outside.map(|&offset| Spot { section: self.section, offset });
        let elsewhere = self.analysed.destinations[last_index].filter(|to| to.section != self.section);
        let leaves = match last.flow() {
            Flow::Call { .. } | Flow::IndirectCall { .. } => return RegisterSet::EMPTY,
            Flow::ExceptionReturn => return RegisterSet::ALL,
            Flow::Return => return self.at_return,
            Flow::Jump { .. } if last.target.is_none() => true,
            Flow::IndirectJump { .. } | Flow::ComputedJump => self.function.table_of(last.offset).is_none(),
            Flow::Trap | Flow::Breakpoint => true,
            _ => last.instruction.falls_through() && !block.successors.contains(&last.end()),
        };
        let leaving = link(set) | self.at_return;
        let first = if leaves { leaving } else { RegisterSet::EMPTY };
        outside.chain(elsewhere).fold(first, |all, entry| all | leaving | self.at_entry(entry))
    }

    fn before(&self, index: usize, mut needed: RegisterSet) -> RegisterSet {
        let (placed, set) = (&self.analysed.code.instructions[index], self.analysed.input.section.set);
        if link_of(placed).is_some() {
            // The routines of `-msave-restore` are called with `t0`, and save `ra`.
            needed = link(set)
                | self.analysed.destinations[index].map_or(RegisterSet::EMPTY, |to| needed | self.at_entry(to));
        }
        let passed_on = placed.instruction.passes_on();
        ((needed - (placed.writes - passed_on)) | (placed.reads - passed_on)) & (link(set) | unconventional(set))
    }
}
