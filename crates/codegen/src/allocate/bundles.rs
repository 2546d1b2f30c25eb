//! Bundles: virtual registers that moves connect and that can share one place, with what each place is worth to them.
//!
//! Worth is counted in bytes of code, and the time of an instruction is turned into bytes by how often it runs.

use smallvec::SmallVec;

use super::ranges::{Ranges, Segment, Segments, interfere};
use crate::control::{Condition, Exit, Test};
use crate::flow::BlockId;
use crate::isa::Standard;
use crate::machine::{Constant, Function, Imm, Inst, Operation, Role};
use crate::register::{Reg, RegSet};
use crate::words::{Address, Base, Facts, is_small};

/// What a compressed instruction saves.
const SAVING: f32 = 2.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Wish {
    /// To have the other's register.
    Same,
    /// The same, if that is a popular one.
    SamePopular,
    /// That both have popular registers.
    BothPopular,
}

#[derive(Clone, Copy)]
pub struct Preference {
    pub wish: Wish,
    /// A register of the machine, or the leader of a bundle.
    pub other: Reg,
    pub worth: f32,
}

#[derive(Clone, Default)]
pub struct Bundle {
    pub segments: Segments,
    /// How many positions they cover.
    pub length: u32,
    pub preferences: SmallVec<[Preference; 4]>,
    /// The machine's registers among those of its preferences.
    pub partners: RegSet,
    /// What a popular register is worth, whatever the others have.
    pub popular_worth: f32,
    /// Of the loads and stores that spilling would add. It is infinite for the temporaries that spilling makes.
    pub spill_cost: f32,
    /// Of the moves that spilling would turn into loads and stores.
    pub copy_cost: f32,
    /// What it holds, if that can be made again instead of being stored.
    pub constant: Option<Constant>,
    pub register: Option<Reg>,
}

pub struct Bundles {
    /// By the number of their leader. Those of the machine's registers say where operands are fixed to them.
    pub all: Vec<Bundle>,
    pub leaders: Vec<Reg>,
    pub clobbers: Vec<RegSet>,
    /// Of saving and restoring a register.
    pub saving_cost: f32,
}

fn instruction_cost(facts: &Facts, frequency: f32) -> f32 {
    facts.core.shortest_instruction() as f32 + frequency * if facts.prefers_small_code { 0.25 } else { 16.0 }
}

/// Roughly, in the shortest instructions.
fn making_cost(constant: Constant, facts: &Facts) -> f32 {
    let long = if facts.prefers_small_code { 4.0 / facts.core.shortest_instruction() as f32 } else { 1.0 };
    match constant {
        Constant::Number(-32..32) | Constant::Address(Address { base: Base::Frame(_), .. }) => 1.0,
        Constant::Number(value) if is_small(value) || value & 0xfff == 0 => long,
        Constant::High(_) => long,
        Constant::Number(_) | Constant::Address(_) => 2.0 * long,
    }
}

impl Bundles {
    pub fn new(Ranges { segments, clobbers }: Ranges, function: &mut Function, first_temporary: u32) -> Self {
        let mut bundles = Self {
            all: segments.into_iter().map(|segments| Bundle { segments, ..Bundle::default() }).collect(),
            leaders: (0..function.register_count).map(Reg).collect(),
            clobbers,
            saving_cost: 2.0 * instruction_cost(&function.facts, function.blocks[BlockId::ENTRY].frequency),
        };
        for (bundle, number) in bundles.all.iter_mut().zip(0..Reg::FIRST_VIRTUAL) {
            bundle.register = Some(Reg(number));
        }
        bundles.coalesce(function);
        bundles.weigh(function);
        bundles.all[first_temporary as usize..].iter_mut().for_each(|bundle| bundle.spill_cost = f32::INFINITY);
        bundles
    }

    pub fn register(&self, register: Reg) -> Option<Reg> {
        self.all[self.leaders[register.index()].index()].register
    }

    fn find_leader(&mut self, mut register: Reg) -> Reg {
        while self.leaders[register.index()] != register {
            let above = self.leaders[self.leaders[register.index()].index()];
            (self.leaders[register.index()], register) = (above, above);
        }
        register
    }

    /// The busiest moves get the first chance.
    fn coalesce(&mut self, function: &Function) {
        let mut moves = Vec::new();
        for block in function.order.iter().map(|&id| &function.blocks[id]) {
            moves.extend(block.insts().filter_map(|inst| match *inst {
                Inst::Move { to, from } if to.is_virtual() && from.is_virtual() => Some((block.frequency, to, from)),
                _ => None,
            }));
        }
        moves.sort_by(|left, right| right.0.total_cmp(&left.0));
        for (_, to, from) in moves {
            let (to, from) = (self.find_leader(to), self.find_leader(from));
            if to != from && !interfere(&self.all[to.index()].segments, &self.all[from.index()].segments) {
                let more = std::mem::take(&mut self.all[from.index()].segments);
                join(&mut self.all[to.index()].segments, more);
                self.leaders[from.index()] = to;
            }
        }
        for index in 0..self.leaders.len() {
            self.leaders[index] = self.find_leader(Reg(index as u32));
        }
    }

    fn weigh(&mut self, function: &mut Function) {
        let facts = &function.facts;
        let (mut writes, mut write_cost) = (vec![0u32; self.all.len()], vec![0.0; self.all.len()]);
        for &id in &function.order {
            let block = &mut function.blocks[id];
            let cost = instruction_cost(facts, block.frequency);
            for inst in block.insts_mut() {
                let is_move = matches!(inst, Inst::Move { .. });
                match *inst {
                    Inst::Move { to, from } if self.leaders[to.index()] == self.leaders[from.index()] => continue,
                    Inst::Move { to, from } => self.prefer(Wish::Same, to, from, cost),
                    Inst::Constant(rd, constant) => self.bundle(rd).constant = Some(constant),
                    _ => {}
                }
                inst.visit(|&mut register, role, _| {
                    let leader = self.leaders[register.index()].index();
                    if role == Role::Def {
                        (writes[leader], write_cost[leader]) = (writes[leader] + 1, cost);
                    }
                    let bundle = &mut self.all[leader];
                    *if is_move { &mut bundle.copy_cost } else { &mut bundle.spill_cost } += cost;
                });
                if facts.core.is_compressed() {
                    self.prefer_short_form(inst);
                }
            }
            block.exit.visit(|&mut register, _, _| self.bundle(register).spill_cost += cost);
            if let Exit::Branch { condition, .. } = block.exit
                && facts.core.is_compressed()
            {
                self.prefer_short_branch(condition);
            }
        }
        for (index, bundle) in self.all.iter_mut().enumerate() {
            bundle.length = bundle.segments.iter().map(|segment| segment.end - segment.start).sum();
            bundle.constant = bundle.constant.filter(|_| writes[index] == 1);
            if let Some(constant) = bundle.constant {
                // It is made for each use, and no longer at first; a copy of it becomes the constant itself.
                let (each, once) = (making_cost(constant, facts), write_cost[index]);
                bundle.spill_cost =
                    ((bundle.spill_cost - 2.0 * once) * each + bundle.copy_cost * (each - 1.0)).max(0.0);
            }
        }
    }

    fn bundle(&mut self, register: Reg) -> &mut Bundle {
        &mut self.all[self.leaders[register.index()].index()]
    }

    fn prefer(&mut self, wish: Wish, left: Reg, right: Reg, worth: f32) {
        let [left, right] = [left, right].map(|register| self.leaders[register.index()]);
        if left == right {
            self.bundle(left).popular_worth += if wish == Wish::Same { 0.0 } else { worth };
            return;
        }
        for (own, other) in [(left, right), (right, left)].into_iter().filter(|pair| pair.0.is_virtual()) {
            self.all[own.index()].partners |= if other.is_virtual() { 0 } else { other.bit() };
            self.all[own.index()].preferences.push(Preference { wish, other, worth });
        }
    }

    fn prefer_short_branch(&mut self, Condition { test, left, right }: Condition<Reg>) {
        if matches!(test, Test::Eq | Test::Ne) && (left == Reg::ZERO || right == Reg::ZERO) {
            self.bundle(left.max(right)).popular_worth += SAVING;
        }
    }

    fn prefer_short_form(&mut self, inst: &Inst) {
        use Standard::*;
        let (operation @ Operation { rd, sources: [rs1, rs2, _], .. }, value) = match *inst {
            Inst::Operation(operation @ Operation { imm: Imm::Number(value), .. }) => (operation, value),
            Inst::Select { condition, .. } => return self.prefer_short_branch(condition),
            Inst::Constant(rd, Constant::Address(Address { base: Base::Frame(_), .. })) => {
                return self.bundle(rd).popular_worth += SAVING;
            }
            _ => return,
        };
        let (is_tiny, is_near_word) = ((-32..32).contains(&value), value & !0x7c == 0);
        match operation.standard() {
            Some(Lw) if is_near_word => self.prefer(Wish::BothPopular, rd, rs1, SAVING),
            Some(Sw) if is_near_word && rs2 != Reg::ZERO => self.prefer(Wish::BothPopular, rs2, rs1, SAVING),
            Some(Addi | Slli) if is_tiny => self.prefer(Wish::Same, rd, rs1, SAVING),
            Some(Srli | Srai | Andi) if is_tiny => self.prefer(Wish::SamePopular, rd, rs1, SAVING),
            Some(Add) => [rs1, rs2].into_iter().for_each(|source| self.prefer(Wish::Same, rd, source, SAVING)),
            Some(op @ (Sub | And | Or | Xor)) if rs1 != Reg::ZERO => {
                self.prefer(Wish::SamePopular, rd, rs1, SAVING);
                if op != Sub {
                    self.prefer(Wish::SamePopular, rd, rs2, SAVING);
                }
                self.prefer(Wish::BothPopular, rs1, rs2, SAVING / 2.0);
            }
            _ => {}
        }
    }
}

/// Segments that overlap hold the same value.
fn join(segments: &mut Segments, more: Segments) {
    segments.extend(more);
    segments.sort_by_key(|segment| segment.start);
    segments.dedup_by(|later: &mut Segment, earlier| {
        let continues = later.start <= earlier.end && later.value == earlier.value;
        if continues {
            earlier.end = earlier.end.max(later.end);
        }
        continues
    });
}
