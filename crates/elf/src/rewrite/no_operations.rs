//! A pass that exists to test rewriting: it puts no-operations at random places in every function, and sends some calls
//! through new sections of code. Only a build with debug assertions has it, and `docs/contributing/testing.md`
//! says how to run it.

use object::elf;
use rayon::prelude::*;

use tsugi_base::{Id, diagnostics};
use tsugi_machine_code::mapping::Mapping;
use tsugi_machine_code::{Code, InstructionSet};

use super::checked::Snapshot;
use super::machine_code::{self, CodeSection};
use super::replacement::{self, NewRelocation, Referent, Refusal, Replacement};
use crate::cpu::CodeFacts;
use crate::inputs::{Definition, Inputs, OwnSymbol, Place};
use crate::select::Draft;
use crate::target::Use;

/// One section in this many gets a springboard.
const SPRINGBOARD_ODDS: u64 = 4;

pub fn requested_seed() -> Option<u64> {
    cfg!(debug_assertions).then(|| std::env::var("TSUGI_TEST_NO_OPERATIONS").ok()?.parse().ok())?
}

/// Prints what it has done, and what it has left alone.
pub fn insert(draft: &mut Draft, seed: u64) {
    let sections = machine_code::describe(draft);
    let seed_of = |code: &CodeSection| seed.wrapping_mul(0x9e37_79b9).wrapping_add(code.id.index() as u64);
    let edit = |code: &CodeSection| {
        Code::analyse(&code.section).with_no_operations(seed_of(code)).map(|edited| code.replacement(edited))
    };
    let edited: Vec<_> = sections.par_iter().map(edit).collect();

    let (mut replacements, mut refusals) = (Vec::new(), Vec::new());
    for (code, edited) in sections.iter().zip(edited) {
        match edited {
            Ok(replacement) if replacement.map.is_identity() => {}
            Ok(mut replacement) => {
                if seed_of(code) % SPRINGBOARD_ODDS == 0 {
                    replacements.extend(add_springboard(&mut draft.inputs, &code.facts, &mut replacement));
                }
                replacements.push(replacement);
            }
            Err(refusal) => refusals.push(Refusal { section: code.id, reason: refusal.to_string() }),
        }
    }
    // Folded sections have descriptions in several files, so one refusal may change what another file needs.
    let descriptions = loop {
        let moves = replacements.iter().map(|new| Replacement { map: new.map.clone(), ..Replacement::of(new.section) });
        match replacement::descriptions_after(&draft.inputs, moves.collect()) {
            Ok(descriptions) => break descriptions,
            Err(more) => {
                replacements.retain(|new| more.iter().all(|refusal| refusal.section != new.section));
                refusals.extend(more);
            }
        }
    };
    let mut text = format!("rewrote {} sections\n", replacements.len());
    let original = Snapshot::take(draft, &sections);
    let moves = replacements.iter().map(|new| (new.section.index() as u32, new.map.clone())).collect();
    replacement::apply(draft, replacements.into_iter().chain(descriptions).collect());
    original.compare(original.decode(), draft, moves);
    for Refusal { section, reason } in refusals {
        text += &format!("left {} alone: {reason}\n", draft.inputs.describe(section, 0));
    }
    diagnostics::print(&text);
}

/// Sends the first call of a function under the same rule, which is surely within reach, through a jump of its own.
fn add_springboard(inputs: &mut Inputs, facts: &CodeFacts, caller: &mut Replacement) -> Option<Replacement> {
    let (host, (jump, jump_type)) = (caller.section, facts.jump?);
    let is_near_call = |relocation: &&mut NewRelocation| {
        let Referent::Symbol { index, .. } = relocation.referent else { return false };
        let Definition { place: Place::Section(home), kind: elf::STT_FUNC, .. } =
            inputs.definition(inputs.sections[host].file, index)
        else {
            return false;
        };
        (inputs.target.cpu.relocations.use_of)(relocation.kind, inputs.target.is_64) == Use::Call
            && home != host
            && inputs.matches[home] == inputs.matches[host]
    };
    let call = caller.relocations.iter_mut().find(is_near_call)?;
    let (section, is_thumb_function) = (replacement::add_section(inputs, host), facts.set == InstructionSet::Thumb);
    let addend = -(inputs.target.cpu.relocations.lead)(call.kind);
    let callee =
        std::mem::replace(&mut call.referent, Referent::Label { section, offset: 0, is_thumb_function, addend });

    let mapping = if is_thumb_function { Mapping::Thumb } else { Mapping::Code { isa: None } };
    let (name, size) = (format!("springboard_{}", section.index()).into_bytes(), jump.len() as u64);
    inputs.own_symbols.extend([
        OwnSymbol { name, section, offset: is_thumb_function.into(), size, kind: elf::STT_FUNC },
        OwnSymbol::mapping(mapping, section, 0),
    ]);
    let relocations = vec![NewRelocation { offset: 0, kind: jump_type, referent: callee }];
    Some(Replacement { bytes: Some(jump.to_vec()), relocations, ..Replacement::of(section) })
}
