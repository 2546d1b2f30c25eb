//! Rewrites the code so that a spilled bundle is in a register only for a moment: it is loaded before each use and stored
//! after each write. A constant is made again instead.

use smallvec::SmallVec;

use super::bundles::Bundles;
use super::ranges::{Segments, overlapping};
use crate::control::Exit;
use crate::machine::{Constant, Function, Home, Inst, Role, Step, Trace};
use crate::register::Reg;

/// How many slots a bundle tries to share.
const MAX_SLOTS_TO_TRY: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Store {
    Slot(u32),
    Remade(Constant),
}

struct Rewriter {
    /// For each register that there was, where it is kept if it is spilled.
    stores: Vec<Option<Store>>,
    register_count: u32,
    steps: Vec<Step>,
    /// The temporary that the last instruction wrote a spilled register's value to, or read it from.
    latest: Option<(Store, Reg)>,
}

/// For one instruction, the temporary that stands for each spilled register.
type Temporaries = SmallVec<[(Reg, Reg); 4]>;

pub fn rewrite(function: &mut Function, bundles: &Bundles, unplaced: &[Reg]) {
    let stores = choose_stores(function, bundles, unplaced);
    let stores = bundles.leaders.iter().map(|leader| stores[leader.index()]).collect();
    let mut rewriter = Rewriter { stores, register_count: function.register_count, steps: Vec::new(), latest: None };
    for &id in &function.order {
        let block = &mut function.blocks[id];
        block.arrivals.retain_mut(|(_, home)| {
            let store = if let Home::Register(carrier) = *home { rewriter.stores[carrier.index()] } else { None };
            if let Some(Store::Slot(slot)) = store {
                *home = Home::Slot(slot);
            }
            !matches!(store, Some(Store::Remade(_)))
        });
        rewriter.latest = None;
        std::mem::take(&mut block.steps).into_iter().for_each(|step| rewriter.step(step));
        let mut temporaries = Temporaries::new();
        rewriter.latest = rewriter.latest.filter(|_| matches!(block.exit, Exit::Branch { .. }));
        block.exit.visit(|register, _, _| rewriter.load_operand(register, &mut temporaries, block.exit_trace));
        block.steps = std::mem::take(&mut rewriter.steps);
    }
    function.register_count = rewriter.register_count;
}

fn choose_stores(function: &mut Function, bundles: &Bundles, unplaced: &[Reg]) -> Vec<Option<Store>> {
    let (mut stores, mut slots) = (vec![None; bundles.all.len()], Vec::<Segments>::new());
    for leader in unplaced {
        let bundle = &bundles.all[leader.index()];
        stores[leader.index()] = Some(bundle.constant.map(Store::Remade).unwrap_or_else(|| {
            let is_free =
                |taken: &Segments| bundle.segments.iter().all(|&own| overlapping(taken, own).next().is_none());
            let index = slots.iter().take(MAX_SLOTS_TO_TRY).position(is_free).unwrap_or_else(|| {
                slots.push(Segments::new());
                slots.len() - 1
            });
            for &segment in &bundle.segments {
                let position = slots[index].partition_point(|other| other.start < segment.start);
                slots[index].insert(position, segment);
            }
            Store::Slot(function.spill_bytes / 4 + index as u32)
        }));
    }
    function.spill_bytes += 4 * slots.len() as u32;
    stores
}

fn load(to: Reg, store: Store) -> Inst {
    match store {
        Store::Slot(slot) => Inst::Reload { to, slot },
        Store::Remade(constant) => Inst::Constant(to, constant),
    }
}

impl Rewriter {
    fn step(&mut self, mut step: Step) {
        let (trace, store) = (step.trace, |register: Reg| self.stores[register.index()]);
        let replacement = match step.inst {
            Inst::Move { to, from } => match (store(to), store(from)) {
                (Some(to), Some(from)) if to == from => return,
                (None, Some(store)) => Some(load(to, store)),
                (Some(Store::Slot(slot)), None) => Some(Inst::Spill { slot, from }),
                _ => None,
            },
            Inst::Constant(rd, constant) => match store(rd) {
                Some(Store::Remade(_)) => return,
                Some(Store::Slot(slot)) if constant == Constant::Number(0) => {
                    Some(Inst::Spill { slot, from: Reg::ZERO })
                }
                _ => None,
            },
            _ => None,
        };
        if let Some(inst) = replacement {
            self.latest = None;
            return self.steps.push(trace.step(inst));
        }
        let is_simple = matches!(step.inst, Inst::Operation(_) | Inst::Constant(..));
        self.latest = self.latest.filter(|_| is_simple);
        let (mut temporaries, mut after, mut latest) = (Temporaries::new(), SmallVec::<[Inst; 1]>::new(), None);
        step.inst.visit(|register, role, _| {
            let Some(store) = self.stores[register.index()] else { return };
            match (role, store) {
                (Role::Use, _) => self.load_operand(register, &mut temporaries, trace),
                (Role::Def, Store::Slot(slot)) => {
                    // Only a select and inline assembly write a register that they read.
                    let known = temporaries.iter().find(|entry| entry.0 == *register).map(|entry| entry.1);
                    *register = known.unwrap_or_else(|| self.new_temporary());
                    after.push(Inst::Spill { slot, from: *register });
                }
                (Role::Def, Store::Remade(_)) => unreachable!("only its constant writes it"),
            }
            latest = Some((store, *register));
        });
        self.latest = latest.filter(|_| is_simple);
        self.steps.push(step);
        self.steps.extend(after.into_iter().map(|inst| trace.step(inst)));
    }

    fn load_operand(&mut self, register: &mut Reg, temporaries: &mut Temporaries, trace: Trace) {
        let Some(store) = self.stores[register.index()] else { return };
        let known = temporaries.iter().find(|entry| entry.0 == *register).map(|entry| entry.1);
        let temporary =
            known.or(self.latest.filter(|latest| latest.0 == store).map(|latest| latest.1)).unwrap_or_else(|| {
                let temporary = self.new_temporary();
                self.steps.push(trace.step(load(temporary, store)));
                temporary
            });
        temporaries.push((std::mem::replace(register, temporary), temporary));
    }

    fn new_temporary(&mut self) -> Reg {
        self.register_count += 1;
        Reg(self.register_count - 1)
    }
}
