//! Stage 4, allocate: gives each virtual register one of the machine's, or a spill slot, by way of regalloc2.

mod isolate;

use std::cell::RefCell;
use std::ops::Range;

use regalloc2::{self as ra, Allocation, Edit, InstOrEdit, Operand, PReg, PRegSet, RegClass, VReg};
use tsugi_base::{Error, IdVec, Result, bail};

use crate::control::Exit;
use crate::machine::{Function, Inst, Role};
use crate::register::{CALLEE_SAVED, CALLER_SAVED, Reg, RegSet};

/// The function as regalloc2 sees it: blocks numbered in order, and each exit one more instruction.
#[derive(Default)]
struct View {
    blocks: Vec<BlockView>,
    insts: Vec<InstView>,
    operands: Vec<Operand>,
    /// Virtual registers are numbered afresh, because most of the legal IR's words need none.
    numbers: Vec<Option<VReg>>,
    register_count: usize,
}

#[derive(Default)]
struct BlockView {
    insts: Range<usize>,
    successors: Vec<ra::Block>,
    predecessors: Vec<ra::Block>,
    parameters: Vec<VReg>,
    arguments: Vec<VReg>,
}

struct InstView {
    operands: Range<usize>,
    clobbers: RegSet,
    /// For an exit, whether it has successors.
    continues: Option<bool>,
}

/// Neither the registers that the user has `reserved` nor the frame pointer, if there is one, are given out.
pub fn function(function: &mut Function, reserved: RegSet, frame_pointer: RegSet) -> Result<()> {
    let mut essential =
        (0..8).map(Reg::argument).chain([Reg::RA, Reg::T0, Reg::T1, Reg::SCRATCH]).chain(Reg::each(frame_pointer));
    if let Some(register) = essential.find(|register| reserved & register.bit() != 0) {
        bail!("-ffixed-x{} is not supported, because calls or frames need {register}", register.0);
    }
    thread_local!(static CONTEXT: RefCell<ra::Ctx> = RefCell::default());
    isolate::fixed_operands(function);
    let view = View::new(function);
    let usable = !(reserved | frame_pointer | Reg::RA.bit() | Reg::SCRATCH.bit());
    let only_integers = |set| [register_set(set & usable), PRegSet::empty(), PRegSet::empty()];
    let machine = ra::MachineEnv {
        preferred_regs_by_class: only_integers(CALLER_SAVED),
        non_preferred_regs_by_class: only_integers(CALLEE_SAVED),
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    };
    let options = ra::RegallocOptions { validate_ssa: cfg!(debug_assertions), ..Default::default() };
    CONTEXT.with_borrow_mut(|context| {
        let output = ra::run_with_ctx(&view, &machine, &options, context);
        apply(function, &view, output.map_err(|error| Error::new(format!("cannot allocate registers: {error}")))?);
        Result::Ok(())
    })?;
    crate::tidy::function(function, usable);
    Ok(())
}

fn apply(function: &mut Function, view: &View, output: &ra::Output) {
    let register = |allocation: Allocation| allocation.as_reg().map(|register| Reg(register.hw_enc() as u32));
    for (index, &id) in function.order.iter().enumerate() {
        let block = &mut function.blocks[id];
        let mut old = std::mem::take(&mut block.insts).into_iter();
        for step in output.block_insts_and_edits(view, ra::Block::new(index)) {
            match step {
                InstOrEdit::Edit(&Edit::Move { from, to }) => block.insts.push(match (register(from), register(to)) {
                    (Some(from), Some(to)) => Inst::Move { to, from },
                    (Some(from), None) => Inst::Spill { slot: to.index() as u32, from },
                    (None, Some(to)) => Inst::Reload { to, slot: from.index() as u32 },
                    (None, None) => unreachable!("regalloc2 never moves from one slot to another"),
                }),
                InstOrEdit::Inst(inst) => {
                    let mut allocations = output.inst_allocs(inst).iter().copied();
                    let assign = |operand: &mut Reg, _, _| {
                        if operand.is_virtual() {
                            *operand =
                                allocations.next().and_then(register).expect("every operand asks for a register");
                        }
                    };
                    match old.next() {
                        Some(mut inst) => {
                            inst.visit(assign);
                            block.insts.push(inst);
                        }
                        None => block.exit.visit(assign),
                    }
                }
            }
        }
        block.parameters.clear();
        if let Exit::Jump(_, arguments) = &mut block.exit {
            arguments.clear();
        }
    }
    function.spill_bytes = 4 * output.num_spillslots as u32;
}

fn register_set(set: RegSet) -> PRegSet {
    Reg::each(set).map(physical).collect()
}

fn physical(register: Reg) -> PReg {
    PReg::new(register.0 as usize, RegClass::Int)
}

impl View {
    fn new(function: &mut Function) -> Self {
        let mut view = Self { numbers: vec![None; function.register_count as usize], ..Self::default() };
        let mut numbers = IdVec::filled(ra::Block::invalid(), function.blocks.len());
        for (index, &id) in function.order.iter().enumerate() {
            numbers[id] = ra::Block::new(index);
            view.blocks.push(BlockView::default());
        }
        for (index, &id) in function.order.iter().enumerate() {
            let (block, first_inst) = (&mut function.blocks[id], view.insts.len());
            for inst in &mut block.insts {
                let (is_select, first) = (matches!(inst, Inst::Select { .. }), view.operands.len());
                let mut clobbers = if matches!(inst, Inst::Call(..)) { CALLER_SAVED } else { 0 };
                inst.visit(|&mut register, role, fixed| {
                    view.add_operand(register, role, fixed, is_select);
                    if let (Role::Def, Some(fixed)) = (role, fixed) {
                        clobbers &= !fixed.bit();
                    }
                });
                view.insts.push(InstView { operands: first..view.operands.len(), clobbers, continues: None });
            }
            let (first, successors) = (view.operands.len(), block.exit.successors());
            block.exit.visit(|&mut register, role, fixed| view.add_operand(register, role, fixed, false));
            view.insts.push(InstView {
                operands: first..view.operands.len(),
                clobbers: 0,
                continues: Some(!successors.is_empty()),
            });
            successors.iter().for_each(|&next| view.blocks[numbers[next].index()].predecessors.push(numbers[id]));
            let arguments = if let Exit::Jump(_, arguments) = &block.exit { &arguments[..] } else { &[] };
            view.blocks[index] = BlockView {
                insts: first_inst..view.insts.len(),
                successors: successors.iter().map(|&next| numbers[next]).collect(),
                parameters: block.parameters.iter().map(|&register| view.number(register)).collect(),
                arguments: arguments.iter().map(|&register| view.number(register)).collect(),
                predecessors: std::mem::take(&mut view.blocks[index].predecessors),
            };
        }
        view
    }

    fn number(&mut self, register: Reg) -> VReg {
        *self.numbers[register.0 as usize].get_or_insert_with(|| {
            self.register_count += 1;
            VReg::new(self.register_count - 1, RegClass::Int)
        })
    }

    /// A select's result takes the register of its first operand.
    fn add_operand(&mut self, register: Reg, role: Role, fixed: Option<Reg>, is_select: bool) {
        if !register.is_virtual() {
            return;
        }
        let register = self.number(register);
        self.operands.push(match (role, fixed) {
            (Role::Use, None) => Operand::reg_use(register),
            (Role::Use, Some(fixed)) => Operand::reg_fixed_use(register, physical(fixed)),
            (Role::Def, None) if is_select => Operand::reg_reuse_def(register, 0),
            (Role::Def, None) => Operand::reg_def(register),
            (Role::Def, Some(fixed)) => Operand::reg_fixed_def(register, physical(fixed)),
        });
    }
}

impl ra::Function for View {
    fn num_insts(&self) -> usize {
        self.insts.len()
    }

    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }

    fn entry_block(&self) -> ra::Block {
        ra::Block::new(0)
    }

    fn block_insns(&self, block: ra::Block) -> ra::InstRange {
        let insts = &self.blocks[block.index()].insts;
        ra::InstRange::new(ra::Inst::new(insts.start), ra::Inst::new(insts.end))
    }

    fn block_succs(&self, block: ra::Block) -> &[ra::Block] {
        &self.blocks[block.index()].successors
    }

    fn block_preds(&self, block: ra::Block) -> &[ra::Block] {
        &self.blocks[block.index()].predecessors
    }

    fn block_params(&self, block: ra::Block) -> &[VReg] {
        &self.blocks[block.index()].parameters
    }

    fn is_ret(&self, inst: ra::Inst) -> bool {
        self.insts[inst.index()].continues == Some(false)
    }

    fn is_branch(&self, inst: ra::Inst) -> bool {
        self.insts[inst.index()].continues == Some(true)
    }

    fn branch_blockparams(&self, block: ra::Block, _: ra::Inst, _: usize) -> &[VReg] {
        &self.blocks[block.index()].arguments
    }

    fn inst_operands(&self, inst: ra::Inst) -> &[Operand] {
        &self.operands[self.insts[inst.index()].operands.clone()]
    }

    fn inst_clobbers(&self, inst: ra::Inst) -> PRegSet {
        match self.insts[inst.index()].clobbers {
            0 => PRegSet::empty(),
            set => register_set(set),
        }
    }

    fn num_vregs(&self) -> usize {
        self.register_count
    }

    fn spillslot_size(&self, _: RegClass) -> usize {
        1
    }
}
