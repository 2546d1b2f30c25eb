//! The two-byte forms of branches within a function.
//!
//! A condition leaves such a branch a reach of 256 bytes. One that must go further can go to a relay: a jump nearby that
//! has the same target, or a long branch that has the same condition too.

use hashbrown::HashMap;
use tsugi_machine_code::{Condition, Instruction, InstructionSet};

use crate::heat::Toll;
use crate::jumps::{self, Jump};
use crate::neighbourhood::{Member, Neighbourhood};
use crate::nodes::{Node, Role};
use crate::placement::{Destination, Hop};
use crate::program::Spot;

/// A branch to some target.
struct Branch<'n> {
    index: usize,
    node: &'n Node,
    is_conditional: bool,
    /// For one of four bytes.
    short: Option<Jump>,
    /// Whether it has a long reach, and keeps it.
    is_relay: bool,
}

/// By the indexes of the nodes.
pub fn hops(neighbourhood: &Neighbourhood<'_>, member: &Member<'_>) -> Vec<(usize, Hop)> {
    let code = &neighbourhood.facts.program.sections[member.section].code;
    let mut by_target = HashMap::<Spot, Vec<Branch<'_>>>::new();
    for (index, node) in member.nodes.clone().zip(&neighbourhood.nodes[member.nodes.clone()]) {
        let Role::Branch(target) = node.role else { continue };
        let Some(placed) = code.instruction_at(node.old.start).filter(|_| target.section == node.section) else {
            continue;
        };
        let (instruction, is_conditional) = (placed.instruction, placed.instruction.condition() != Condition::Always);
        let short = match node.set {
            _ if node.old.end - node.old.start == 2 => None,
            InstructionSet::Thumb if placed.is_relocated => None,
            _ if is_conditional => jumps::short_branch(node.set, instruction),
            _ => neighbourhood.inner_jump(node, None).short,
        };
        by_target.entry(target).or_default().push(Branch {
            index,
            node,
            is_conditional,
            short,
            is_relay: !is_conditional,
        });
    }
    let mut hops = Vec::new();
    for (target, mut branches) in by_target {
        let position = neighbourhood.position_of(target);
        for own in 0..branches.len() {
            let Branch { index, node, short: Some(short), .. } = branches[own] else { continue };
            let is_far = branches[own].is_conditional && !short.reaches(node.position, position);
            let may_detour = is_far && node.toll.0 < 2 * Toll::PER_BYTE && !branches[own].is_relay;
            let relay = may_detour.then(|| relay_for(&branches, own, short, position)).flatten();
            branches[relay.unwrap_or(own)].is_relay |= is_far;
            let to = relay.map_or(target, |relay| Spot { offset: branches[relay].node.old.start, ..target });
            hops.push((index, Hop { short: Some((short, Destination::Code(to))), long: None }));
        }
    }
    hops
}

/// One that is a relay already, or else the last that can become one, since that serves most of those in between.
fn relay_for(branches: &[Branch<'_>], own: usize, short: Jump, target: u64) -> Option<usize> {
    let from = branches[own].node.position;
    let is_in_reach = |other: &usize| short.reaches(from, branches[*other].node.position);
    let near = (0..own).rev().take_while(is_in_reach).chain((own + 1..branches.len()).take_while(is_in_reach));
    let test = |short: Option<Jump>| -> Option<Instruction> { short.map(|jump| jump.instruction) };
    let suitable =
        near.filter(|&other| !branches[other].is_conditional || test(branches[other].short) == test(Some(short)));
    let reaches_target = |other: usize| short.reaches(branches[other].node.position, target);
    let settled = suitable.filter(|&other| other > own || branches[other].is_relay || reaches_target(other));
    settled.max_by_key(|&other| (branches[other].is_relay || reaches_target(other), other))
}
