//! Stage 4, allocate: gives each virtual register one of the machine's, or a spill slot.
//!
//! With compressed instructions, the choice of register decides the size of nearly half the code: most short forms name
//! only eight registers, or write to their first source. So each value says what each choice is worth to it.
//!
//! `copies` turns block parameters and fixed operands into moves. Then, in rounds: `ranges` finds where each register is
//! live, `bundles` joins those that moves connect, `assign` gives out registers, and `spill` rewrites the code of the
//! bundles that got none. The round that spills nothing is the last.

mod assign;
mod bundles;
mod copies;
mod ranges;
mod spill;

use tsugi_base::{Result, bail};

use self::bundles::Bundles;
use self::ranges::Ranges;
use crate::ir::FunctionAttributes;
use crate::machine::{Function, Home, Inst, Role};
use crate::register::{CALLEE_SAVED, CALLER_SAVED, Reg, RegSet};

/// Neither the registers that the user has reserved nor the frame pointer, if there is one, are given out.
pub fn function(function: &mut Function, attributes: &FunctionAttributes, has_frame_pointer: bool) -> Result<()> {
    let (core, reserved) = (function.facts.core, attributes.reserved_registers);
    let frame_pointer = if has_frame_pointer { Reg::FP.bit() } else { 0 };
    let mut essential = (0..core.argument_registers())
        .map(Reg::argument)
        .chain([Reg::RA, Reg::T0, Reg::T1, core.scratch()])
        .chain(Reg::each(frame_pointer));
    if let Some(register) = essential.find(|register| reserved & register.bit() != 0) {
        bail!("-ffixed-x{} is not supported, because calls or frames need {register}", register.0);
    }
    copies::insert(function);
    let written = fixed_writes(function);
    if written & frame_pointer != 0 {
        bail!("inline assembly uses s0, which is this function's frame pointer");
    }
    let kept = reserved | frame_pointer | Reg::RA.bit() | core.scratch().bit();
    let usable = (CALLER_SAVED | CALLEE_SAVED) & core.registers() & !kept;
    let needs_saving = if attributes.interrupt_return.is_some() { !written } else { CALLEE_SAVED & !written };

    let first_temporary = function.register_count;
    loop {
        let mut bundles = Bundles::new(Ranges::new(function), function, first_temporary);
        let unplaced = assign::registers(&mut bundles, usable, needs_saving)?;
        if unplaced.is_empty() {
            apply(function, &bundles);
            break;
        }
        spill::rewrite(function, &bundles, &unplaced);
    }
    crate::tidy::function(function);
    Ok(())
}

fn fixed_writes(function: &mut Function) -> RegSet {
    let mut written = 0;
    for inst in function.blocks.iter_mut().flat_map(|block| block.insts_mut()) {
        written |= inst.clobbers();
        inst.visit(|register, role, _| {
            written |= if role == Role::Def && !register.is_virtual() { register.bit() } else { 0 }
        });
    }
    written
}

fn apply(function: &mut Function, bundles: &Bundles) {
    for &id in &function.order {
        let block = &mut function.blocks[id];
        block.visit(|register, _, _| *register = bundles.register(*register).expect("nothing is left unplaced"));
        block.steps.retain(|step| !matches!(step.inst, Inst::Move { to, from } if to == from));
        block.arrivals.retain_mut(|(_, home)| match home {
            Home::Register(register) => bundles.register(*register).map(|given| *register = given).is_some(),
            Home::Slot(_) => true,
        });
    }
}
