//! The instructions that may change, as nodes, and what may be done with each.

use std::ops::Range;

use tsugi_machine_code::{
    Block, Condition, Direction, Effect, Flow, Function, Instruction, InstructionSet, Placed, Register, RegisterSet,
    RelocationKind, riscv, thumb,
};

use crate::footprint::{self, Footprint, Stack};
use crate::heat::Toll;
use crate::input::{Identity, Value};
use crate::literals::{self, Literal, Pool};
use crate::liveness::Live;
use crate::program::{Analysed, Program, Spot, link_of};

/// So that a set of a stretch's nodes fits in a word.
const LONGEST_STRETCH: usize = 64;

/// An instruction, an IT block, or the two instructions of a RISC-V call.
#[derive(Clone)]
pub struct Node {
    pub section: usize,
    pub old: Range<u64>,
    pub set: InstructionSet,
    pub role: Role,
    pub fate: Fate,
    /// Nodes of one kind do the same. `None` for one that cannot be shared.
    pub kind: Option<u32>,
    pub footprint: Footprint,
    pub reads: RegisterSet,
    pub writes: RegisterSet,
    pub frame: FrameUse,
    pub toll: Toll,
    /// Whether it and the next are replaced as one, so that descriptions of the code change only behind both.
    pub joins_next: bool,
    /// Estimates.
    pub position: u64,
    pub size: u64,
}

impl Node {
    /// What it would take in a plain link, where relaxation makes a call of four bytes.
    pub fn plain_size(&self) -> u64 {
        match (self.fate, self.role) {
            (Fate::Gone | Fate::Anchor(_), _) => 0,
            (_, Role::Fixed | Role::Plain | Role::Return) => self.size,
            _ => (self.old.end - self.old.start).min(4),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    /// It stays, and nothing passes it.
    Fixed,
    Plain,
    /// A jump that stays in its function, or one with a condition.
    Branch(Spot),
    Call(Register, Aim),
    /// A jump out of its function.
    Leap(Aim),
    Return,
}

impl Role {
    /// A call with `link`, or else a leap.
    pub fn towards(aim: Aim, link: Option<Register>) -> Self {
        link.map_or(Self::Leap(aim), |link| Self::Call(link, aim))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Aim {
    Code(Spot),
    /// Behind its first `skipped` parts.
    Pattern {
        pattern: usize,
        skipped: usize,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Kept,
    /// It has gone into a pattern.
    Gone,
    /// It has become the jump or call that its role says.
    Anchor(Option<SplitFrame>),
    /// It moves the stack pointer by this much instead.
    Substituted(i16),
}

/// Shared code makes or takes down only the top of the frame, and the function does the rest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SplitFrame {
    pub top: u16,
    pub whole: u16,
    /// The rest is then made behind the call.
    pub is_prologue: bool,
}

impl SplitFrame {
    pub fn behind_call(self, set: InstructionSet) -> Option<Instruction> {
        self.is_prologue.then(|| move_stack(set, i32::from(self.top) - i32::from(self.whole)))
    }
}

/// RISC-V's shortest instruction for that.
pub fn move_stack(set: InstructionSet, by: i32) -> Instruction {
    let InstructionSet::RiscV(isa) = set else { unreachable!("only RISC-V frames are split") };
    let full = riscv::Instruction::new(riscv::Op::Addi, isa.xlen).rd(riscv::SP).rs1(riscv::SP).immediate(by);
    Instruction::RiscV(full.compressed(isa).unwrap_or(full))
}

bitflags::bitflags! {
    /// What unwind tables describe.
    #[derive(Clone, Copy, Default, PartialEq, Eq)]
    pub struct FrameUse: u8 {
        const MOVES = 1;
        const SAVES = 1 << 1;
        const RESTORES = 1 << 2;
    }
}

/// What makes nodes equal.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Key<'a> {
    Bytes(&'a [u8], Option<Identity>),
    Load(Register, Literal),
    Control(Role),
    New(Instruction),
}

/// Nodes that run one after the other, of which only the last may jump or call.
pub struct Run {
    pub nodes: Range<usize>,
    pub live_after: RegisterSet,
    pub can_split_frame: bool,
}

impl Listed<'_> {
    pub fn with_capacity(count: usize) -> Self {
        Self { nodes: Vec::with_capacity(count), keys: Vec::with_capacity(count), runs: Vec::new() }
    }
}

impl Run {
    /// Whether it is longer than a jump, and has a way to get to shared code.
    pub fn may_pay(&self, all: &[Node]) -> bool {
        let nodes = &all[self.nodes.clone()];
        let (last, is_thumb) = (&nodes[nodes.len() - 1], nodes[0].set == InstructionSet::Thumb);
        let size: u64 = nodes.iter().map(|node| node.size).sum();
        match last.role {
            Role::Plain if is_thumb => {
                size > 4
                    && (!self.live_after.contains(thumb::LR)
                        || nodes.iter().any(|node| node.writes.contains(thumb::LR)))
            }
            Role::Call(..) | Role::Leap(_) => nodes.len() > 1,
            _ => size > 2,
        }
    }

    pub fn shifted(self, by: usize) -> Self {
        Self { nodes: self.nodes.start + by..self.nodes.end + by, ..self }
    }
}

#[derive(Default)]
pub struct Listed<'a> {
    pub nodes: Vec<Node>,
    /// For each node.
    pub keys: Vec<Option<Key<'a>>>,
    pub runs: Vec<Run>,
}

pub struct Lister<'a> {
    pub program: &'a Program<'a>,
    pub neighbours: Range<usize>,
    pub section: usize,
    pub live: &'a [Live],
    pub pool: Option<&'a Pool>,
    pub may_share: bool,
}

/// How a function finds its frame.
#[derive(Clone, Copy)]
struct Frame {
    /// A reader of such a frame must see every instruction that goes into it.
    is_computed: bool,
    is_exposed: bool,
    pointer: Option<Register>,
    is_built_for_debugging: bool,
}

impl<'a> Lister<'a> {
    fn analysed(&self) -> &'a Analysed<'a> {
        &self.program.sections[self.section]
    }

    pub fn add_function(&self, function: &Function, tolls: &[Toll], listed: &mut Listed<'a>) {
        let (code, set) = (&self.analysed().code, self.analysed().input.section.set);
        let instructions = code.instructions_in(function.range.clone());
        let changes: Vec<Option<i64>> = instructions.iter().map(|placed| placed.stack_change(set)).collect();
        let is_computed = changes.contains(&None);
        let pointer = frame_pointer(instructions, &changes, set);
        let is_built_for_debugging = pointer.is_some() || reloads_at_once(instructions, set);
        let is_exposed = instructions.iter().any(|placed| footprint::exposes_stack(placed, set));
        let frame = Frame { is_computed, is_exposed, pointer, is_built_for_debugging };
        for (block, &toll) in function.blocks.iter().zip(tolls) {
            self.add_block(function, block, frame, toll, listed);
        }
    }

    fn add_block(&self, function: &Function, block: &Block, frame: Frame, toll: Toll, listed: &mut Listed<'a>) {
        let code = &self.analysed().code;
        let indexes = code.indexes_in(block.range.clone());
        let restores = self.restores(function, indexes.clone());
        let (mut stack, mut next, mut is_open) = (Stack::new(frame.is_exposed), indexes.start, false);
        while next < indexes.end && self.pool.is_none_or(|pool| code.instructions[next].offset < pool.cut.start) {
            let length = code.instructions[next..indexes.end].iter().take_while(|placed| placed.binds_next).count() + 1;
            let group = next..indexes.end.min(next + length);
            next = group.end;
            let (mut node, key) = self.node(function, group.clone(), toll);
            let is_frame_pointer = frame.pointer.is_some_and(|pointer| node.writes.contains(pointer));
            let is_in_run = !matches!(node.role, Role::Fixed | Role::Branch(_))
                && self.may_share
                && toll != Toll::PROHIBITIVE
                && (!is_frame_pointer || node.role == Role::Return)
                && !(block.jumps_indirectly && next == indexes.end);
            is_open &= is_in_run && listed.runs.last().is_some_and(|run| run.nodes.len() < LONGEST_STRETCH);
            if !is_open {
                stack.offset = 0;
            }
            for index in group.clone() {
                let (placed, is_restore) = (&code.instructions[index], restores.contains(&index));
                node.footprint = node.footprint | stack.pass(placed, node.set, self.live[index].after, is_restore);
            }
            if node.role != Role::Plain {
                (node.footprint, node.reads) = (Footprint::BARRIER, node.reads | self.live[group.start].before);
            }
            if is_in_run {
                if !is_open {
                    let (first, can_split_frame) = (listed.nodes.len(), frame.pointer.is_none() && !frame.is_computed);
                    listed.runs.push(Run { nodes: first..first, live_after: RegisterSet::EMPTY, can_split_frame });
                }
                let run = listed.runs.last_mut().expect("there is an open run");
                run.nodes.end += 1;
                run.live_after = if frame.is_computed { RegisterSet::ALL } else { self.live[group.end - 1].after };
                // In code that is built for debugging, a store ends a statement, and a breakpoint behind it must see it.
                let stores = || matches!(code.instructions[group.start].instruction.effect(0), Effect::Memory(access) if access.direction != Direction::Load);
                is_open =
                    node.role == Role::Plain && !(frame.is_built_for_debugging && stores() && node.frame.is_empty());
            }
            listed.keys.push(key.filter(|_| is_in_run && !(frame.is_computed && node.role == Role::Plain)));
            listed.nodes.push(node);
        }
    }

    /// The indexes of a block's loads that give the caller a register back, which nothing in the block then touches.
    fn restores(&self, function: &Function, block: Range<usize>) -> Vec<usize> {
        let (analysed, last) = (self.analysed(), block.end - 1);
        let (instructions, set) = (&analysed.code.instructions, analysed.input.section.set);
        let leaps = |to: Spot| to.section != self.section && link_of(&instructions[last]).is_none();
        let leaves = instructions[last].flow() == Flow::Return || analysed.destinations[last].is_some_and(leaps);
        let is_conditional = instructions[last].instruction.condition() != Condition::Always;
        if !leaves || is_conditional || set == InstructionSet::Thumb || function.opaque.is_some() {
            return Vec::new();
        }
        let (mut touched, mut found) = (RegisterSet::EMPTY, Vec::new());
        let start = last - usize::from(last > block.start && instructions[last - 1].binds_next);
        for index in (block.start..start).rev() {
            let (placed, instruction) = (&instructions[index], instructions[index].instruction);
            if !self.is_movable(placed) || instruction.flow(0) != Flow::Next {
                break;
            }
            let is_restore =
                frame_use(&instruction, set) == FrameUse::RESTORES && (instruction.writes() & touched).is_empty();
            found.extend(is_restore.then_some(index));
            touched |= instruction.reads() | instruction.writes();
        }
        found
    }

    /// What the relocations of an instruction make it.
    fn value(&self, placed: &Placed) -> Option<Value> {
        let analysed = self.analysed();
        let relocations = analysed.code.relocations_in(placed.offset..placed.end());
        let mut deciding = relocations.filter(|(_, relocation)| relocation.kind != RelocationKind::Marker);
        let (index, first) = deciding.next()?;
        let is_simple = first.kind == RelocationKind::Immediate && deciding.next().is_none();
        Some(if is_simple { analysed.input.values[index] } else { Value::Bound })
    }

    /// Whether it does the same at any address. No-operations are there to take time or room.
    fn is_movable(&self, placed: &Placed) -> bool {
        let (instruction, set) = (placed.instruction, self.analysed().input.section.set);
        if placed.only_computes && !placed.is_relocated {
            return placed.stack_change(set).is_some();
        }
        let is_free = match instruction.target(0) {
            Some(_) => {
                self.pool.is_some_and(|pool| pool.word_loaded_by(placed).is_some()) && !instruction.is_in_it_block()
            }
            None if placed.is_relocated => {
                self.value(placed).is_some_and(|value| value != Value::Bound) && !instruction.is_in_it_block()
            }
            None => instruction.flow(0) == Flow::Return || !instruction.does_nothing(),
        };
        is_free && !instruction.uses_own_address() && placed.stack_change(set).is_some()
    }

    fn node(&self, function: &Function, group: Range<usize>, toll: Toll) -> (Node, Option<Key<'a>>) {
        let code = &self.analysed().code;
        let all = &code.instructions[group.clone()];
        let (first, last) = (&all[0], &all[all.len() - 1]);
        let mut node = Node {
            section: self.section,
            old: first.offset..last.end(),
            set: code.set_at(first.offset),
            role: Role::Fixed,
            fate: Fate::Kept,
            kind: None,
            footprint: Footprint::default(),
            reads: RegisterSet::EMPTY,
            writes: RegisterSet::EMPTY,
            frame: FrameUse::empty(),
            toll,
            joins_next: false,
            position: 0,
            size: last.end() - first.offset,
        };
        for Placed { instruction, reads, writes, .. } in all {
            node.reads |= *reads - node.writes;
            node.writes |= *writes;
            if node.reads.contains(node.set.stack_pointer()) || node.writes.contains(node.set.stack_pointer()) {
                node.frame |= frame_use(instruction, node.set);
            }
        }
        let is_straight = |placed: &Placed| placed.flow() == Flow::Next && self.is_movable(placed);
        let is_it_block = last.instruction.is_in_it_block();
        let bytes = &code.section.bytes[first.offset as usize..last.end() as usize];
        if (all.len() == 1 || is_it_block) && !last.binds_next && all.iter().all(is_straight) {
            node.role = Role::Plain;
            let loaded = self.pool.and_then(|pool| pool.word_loaded_by(first)).zip(literals::destination_of(first));
            let key = match (loaded, first.is_relocated.then(|| self.value(first)).flatten()) {
                (Some((word, register)), _) => Some(Key::Load(register, word.literal)),
                (None, Some(Value::Movable(identity))) => Some(Key::Bytes(bytes, Some(identity))),
                (None, Some(_)) => None,
                (None, None) => Some(Key::Bytes(bytes, None)),
            };
            node.size = if key.is_none() { 0 } else { node.size };
            return (node, key);
        }
        if all.len() == 1 && last.flow() == Flow::Return && self.is_movable(last) {
            node.role = Role::Return;
            return (node, Some(Key::Bytes(bytes, None)));
        }
        // A pair is a call, which relaxation shortens if nothing else does.
        let is_pair = all.len() == 2 && !is_it_block && first.is_relocated && !last.binds_next;
        if (all.len() == 1 && !last.binds_next && last.instruction.target(0).is_some()) || is_pair {
            node.size = last.instruction.length();
            node.role = self.role_of_jump(function, group.end - 1).unwrap_or(Role::Fixed);
        }
        let is_shareable = matches!(node.role, Role::Leap(_))
            || matches!(node.role, Role::Call(link, _) if link == node.set.link_register());
        let key = is_shareable.then_some(Key::Control(node.role));
        (node, key)
    }

    fn role_of_jump(&self, function: &Function, index: usize) -> Option<Role> {
        let placed = &self.analysed().code.instructions[index];
        let target = self.analysed().destinations[index].filter(|spot| self.neighbours.contains(&spot.section))?;
        self.program.sections[target.section].code.instruction_at(target.offset)?;
        let is_outside = target.section != self.section || !function.range.contains(&target.offset);
        Some(match link_of(placed) {
            Some(_) if function.table_of(placed.offset).is_some() => return None,
            Some(link) => Role::Call(link, Aim::Code(target)),
            None if placed.instruction.condition() == Condition::Always && is_outside => Role::Leap(Aim::Code(target)),
            None => Role::Branch(target),
        })
    }
}

fn frame_use(instruction: &Instruction, set: InstructionSet) -> FrameUse {
    let mut used = FrameUse::empty();
    used.set(FrameUse::MOVES, instruction.writes().contains(set.stack_pointer()));
    // On Thumb, registers are saved by a push.
    if let Some(access) = footprint::stack_access(instruction, set).filter(|_| set != InstructionSet::Thumb)
        && access.slots().any(|(register, _)| (set.preserved() | riscv::RA).contains(register))
    {
        used |= if access.direction == Direction::Load { FrameUse::RESTORES } else { FrameUse::SAVES };
    }
    used
}

/// Whether a row of stores to the stack is followed by a load of one of them, which an optimiser would have left out.
fn reloads_at_once(instructions: &[Placed], set: InstructionSet) -> bool {
    let access = |placed: &Placed, direction| {
        let access =
            placed.reads.contains(set.stack_pointer()).then(|| footprint::stack_access(&placed.instruction, set))?;
        access.filter(|access| access.direction == direction && access.writeback.is_none()).map(|access| access.offset)
    };
    (1..instructions.len()).filter(|&index| !instructions[index].is_label).any(|index| {
        let mut stored = instructions[..index].iter().rev().map_while(|placed| access(placed, Direction::Store));
        access(&instructions[index], Direction::Load).is_some_and(|loaded| stored.any(|offset| offset == loaded))
    })
}

/// The register that a function sets from the stack pointer for its unwind tables to go by, as at `-O0`.
fn frame_pointer(instructions: &[Placed], changes: &[Option<i64>], set: InstructionSet) -> Option<Register> {
    let pointer = Register::integer(if set == InstructionSet::Thumb { 7 } else { 8 });
    let (mut depth, is_computed) = (0, changes.contains(&None));
    // It is set before the first call.
    for (Placed { instruction, reads, writes, .. }, change) in instructions
        .iter()
        .zip(changes)
        .take_while(|(placed, _)| is_computed || link_of(placed) != Some(set.link_register()))
    {
        depth -= change.unwrap_or(0).min(0);
        let copies = || reads.contains(set.stack_pointer()) && !matches!(instruction.effect(0), Effect::Memory(_));
        if writes.contains(pointer) && copies() {
            // On RISC-V it points to the frame's top, but for the arguments that a variadic function spills there.
            let is_at_top = |add: &riscv::Instruction| {
                (depth - 64..=depth).contains(&add.immediate.into()) && saved_below(instructions, add.immediate)
            };
            let is_for_frame = if let Instruction::RiscV(add) = instruction { is_at_top(add) } else { true };
            if is_for_frame || is_computed {
                return Some(pointer);
            }
        }
    }
    None
}

/// Whether `s0` is saved in one of the two words below a distance from the stack pointer.
fn saved_below(instructions: &[Placed], top: i32) -> bool {
    instructions.iter().any(|placed| match placed.instruction.effect(0) {
        Effect::Memory(access)
            if access.direction == Direction::Store && placed.instruction.reads().contains(riscv::SP) =>
        {
            let near = top - 2 * i32::from(access.width)..top;
            access.slots().any(|(register, at)| register == Register::integer(8) && near.contains(&at))
        }
        _ => false,
    })
}
