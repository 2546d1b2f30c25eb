//! Where each register is live. Instructions are numbered in block order, and each has two positions: it reads at the
//! first and writes at the second.

use smallvec::SmallVec;
use tsugi_base::IdVec;

use crate::flow::{BlockId, Blocks};
use crate::machine::{Function, Home, Inst, Role};
use crate::register::{Reg, RegSet};

#[derive(Clone, Copy)]
pub struct Segment {
    pub start: u32,
    pub end: u32,
    /// A copy has the number of its original, and so may share a register with it while both are live.
    pub value: u32,
}

/// In order, and apart.
pub type Segments = SmallVec<[Segment; 2]>;

pub struct Ranges {
    /// For each register, the machine's included.
    pub segments: Vec<Segments>,
    /// For each position, what a call or inline assembly destroys there.
    pub clobbers: Vec<RegSet>,
}

/// The segments of `all` that share a position with `segment`.
pub fn overlapping(all: &[Segment], segment: Segment) -> impl Iterator<Item = &Segment> {
    all[all.partition_point(|other| other.end <= segment.start)..]
        .iter()
        .take_while(move |other| other.start < segment.end)
}

/// Whether the two hold different values at some position.
pub fn interfere(left: &[Segment], right: &[Segment]) -> bool {
    let (few, many) = if left.len() < right.len() { (left, right) } else { (right, left) };
    few.iter().any(|&segment| overlapping(many, segment).any(|other| other.value != segment.value))
}

struct Builder {
    segments: Vec<Segments>,
    values: Vec<u32>,
    value_count: u32,
    block_start: u32,
}

impl Ranges {
    pub fn new(function: &mut Function) -> Self {
        let (live_out, count) = (live_out(function), function.register_count);
        let segments = vec![Segments::new(); count as usize];
        let mut builder = Builder { segments, values: (0..count).collect(), value_count: count, block_start: 0 };
        let mut clobbers = Vec::new();
        for &id in &function.order {
            let block = &mut function.blocks[id];
            builder.block_start = clobbers.len() as u32;
            for &(_, home) in &block.arrivals {
                if let Home::Register(carrier) = home {
                    builder.write(carrier, builder.block_start, None);
                }
            }
            for inst in block.insts_mut() {
                builder.inst(inst, clobbers.len() as u32);
                clobbers.extend([0, inst.clobbers()]);
            }
            block.exit.visit(|&mut register, _, _| builder.read(register, clobbers.len() as u32 + 1));
            clobbers.extend([0, 0]);
            live_out[id].iter().for_each(|&register| builder.read(register, clobbers.len() as u32));
        }
        Self { segments: builder.segments, clobbers }
    }
}

impl Builder {
    fn inst(&mut self, inst: &mut Inst, position: u32) {
        let copied = match *inst {
            Inst::Move { from, .. } if !matches!(from, Reg::ZERO | Reg::SP) => Some(self.values[from.index()]),
            _ => None,
        };
        // Inline assembly may write an output before it has read its last input.
        let mut rewritten: Option<SmallVec<[Reg; 4]>> = None;
        if let Inst::Assembly(_) = inst {
            let outputs = rewritten.insert(SmallVec::new());
            inst.visit(|&mut register, role, _| outputs.extend((role == Role::Def).then_some(register)));
        }
        inst.visit(|&mut register, role, _| match role {
            Role::Use => {
                let is_late = rewritten.as_ref().is_some_and(|outputs| !outputs.contains(&register));
                self.read(register, position + 1 + u32::from(is_late))
            }
            Role::Def => self.write(register, position + 1, copied),
        });
    }

    /// Keeps the register live up to `end`, from its last write or else from the start of the block.
    fn read(&mut self, register: Reg, end: u32) {
        if matches!(register, Reg::ZERO | Reg::SP) {
            return;
        }
        let (segments, value) = (&mut self.segments[register.index()], self.values[register.index()]);
        match segments.last_mut() {
            Some(last) if last.end >= self.block_start && last.value == value => last.end = end,
            _ => segments.push(Segment { start: self.block_start, end, value }),
        }
    }

    fn write(&mut self, register: Reg, start: u32, copied: Option<u32>) {
        if matches!(register, Reg::ZERO | Reg::SP) {
            return;
        }
        self.value_count += 1;
        let value = copied.unwrap_or(self.value_count);
        self.values[register.index()] = value;
        self.segments[register.index()].push(Segment { start, end: start + 1, value });
    }
}

/// Walks back from each use of a virtual register to the writes that reach it.
fn live_out(function: &mut Function) -> IdVec<BlockId, Vec<Reg>> {
    let block_count = function.blocks.len();
    let mut predecessors = IdVec::filled(Blocks::new(), block_count);
    // For each block, the registers that it writes, and those that it reads without having written them.
    let mut mentions = Vec::new();
    let mut written_in = vec![None; function.register_count as usize];
    let mut read_in = written_in.clone();
    for &id in &function.order {
        let block = &mut function.blocks[id];
        block.exit.successors().into_iter().for_each(|next| predecessors[next].push(id));
        block.visit(|&mut register, role, _| {
            let is_new = match role {
                _ if !register.is_virtual() || written_in[register.index()] == Some(id) => false,
                Role::Def => written_in[register.index()].replace(id) != Some(id),
                Role::Use => read_in[register.index()].replace(id) != Some(id),
            };
            mentions.extend(is_new.then_some((register, role, id)));
        });
    }
    mentions.retain(|mention| read_in[mention.0.index()].is_some());
    mentions.sort_unstable_by_key(|mention| mention.0);

    let mut live_out = IdVec::filled(Vec::new(), block_count);
    let (mut writes, mut pending) = (IdVec::filled(Reg::ZERO, block_count), Vec::new());
    for group in mentions.chunk_by(|left, right| left.0 == right.0) {
        let register = group[0].0;
        for &(_, role, id) in group {
            if role == Role::Def { writes[id] = register } else { pending.push(id) }
        }
        while let Some(id) = pending.pop() {
            for &from in &predecessors[id] {
                if live_out[from].last() != Some(&register) {
                    live_out[from].push(register);
                    pending.extend((writes[from] != register).then_some(from));
                }
            }
        }
    }
    live_out
}
