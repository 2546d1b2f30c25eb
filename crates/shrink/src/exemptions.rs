//! Which functions must keep their instructions.

use tsugi_machine_code::{Code, Flow, Function, InstructionSet, Placed, RelocationKind};

use crate::input::Input;
use crate::outcome::Why;

pub fn of_functions(input: &Input<'_>, code: &Code<'_>) -> Vec<Option<Why>> {
    let mut places = input.exempt_places.clone();
    places.sort_unstable();
    let why = |function: &Function| {
        let next = places.get(places.partition_point(|&(offset, _)| offset < function.range.start));
        let named = next.filter(|(offset, _)| function.range.contains(offset)).map(|&(_, why)| why);
        let opaque = function.opaque.or(code.frozen).map(|opaque| Why::NotUnderstood(opaque.reason));
        let instructions = code.instructions_in(function.range.clone());
        (input.exemption.or(named).or(opaque))
            .or(input.section.has_landing_pads.then_some(Why::LandingPads))
            .or_else(|| instructions.iter().find_map(|placed| of_instruction(code, function, placed)))
    };
    code.functions.iter().map(why).collect()
}

fn of_instruction(code: &Code<'_>, function: &Function, placed: &Placed) -> Option<Why> {
    if placed.is_padding || (placed.only_computes && !placed.is_relocated && !placed.instruction.is_system()) {
        return None;
    }
    let flow = placed.flow();
    // Compilers end impossible paths with a trap.
    if placed.instruction.is_system() && flow != Flow::Trap && !is_final_breakpoint(code, placed) {
        return Some(Why::SystemInstruction);
    }
    let is_call = matches!(flow, Flow::Call { .. } | Flow::IndirectCall { .. });
    let is_inner = |target: u64| function.range.contains(&target) && target != function.range.start;
    if is_call && placed.target.is_some_and(is_inner) {
        return Some(Why::UnusualControl);
    }
    let has = |wanted: fn(RelocationKind) -> bool| {
        code.relocations_in(placed.offset..placed.offset + 1).any(|(_, relocation)| wanted(relocation.kind))
    };
    let forbids_relaxation = matches!(code.section.set, InstructionSet::RiscV(_))
        && placed.is_relocated
        && has(|kind| matches!(kind, RelocationKind::CallPair | RelocationKind::PcHigh | RelocationKind::Immediate))
        && !has(|kind| kind == RelocationKind::Marker);
    forbids_relaxation.then_some(Why::NoRelaxation)
}

/// GCC's trap on RISC-V is an `ebreak` behind which its path ends.
fn is_final_breakpoint(code: &Code<'_>, placed: &Placed) -> bool {
    matches!(code.section.set, InstructionSet::RiscV(_))
        && placed.flow() == Flow::Breakpoint
        && code.instruction_at(placed.end()).is_none_or(|next| next.is_label)
}
