//! Branches, exceptions and system instructions.

use super::{LR, SP, Summary, Word};
use crate::meaning::{Effect, Flow, StackRegister};

pub fn summarise(word: Word, address: u64) -> Option<Summary> {
    let conditional = |width, read| {
        let flow = Flow::Jump { target: word.target(address, 5, width) };
        Some(Summary { flow, is_conditional: true, ..Summary::other(&[], read) })
    };
    match word.field(24, 8) {
        0x14..=0x17 => Some(Summary::flowing(Flow::Jump { target: word.target(address, 0, 26) })),
        0x94..=0x97 => {
            let flow = Flow::Call { target: word.target(address, 0, 26), link: LR };
            Some(Summary { flow, ..Summary::other(&[LR], &[]) })
        }
        0x54 => conditional(19, &[]),
        0x34 | 0x35 | 0xb4 | 0xb5 => conditional(19, &[word.register(0)]),
        0x36 | 0x37 | 0xb6 | 0xb7 => conditional(14, &[word.register(0)]),
        0xd4 => Some(Summary { is_system: true, ..Summary::flowing(exception(word)?) }),
        0xd5 if word.field(22, 2) == 0 => Some(system(word)),
        0xd6 | 0xd7 if word.field(16, 5) == 31 => through_register(word),
        _ => None,
    }
}

fn exception(word: Word) -> Option<Flow> {
    match word.field(21, 3) {
        0 => Some(Flow::SystemCall),
        1 | 2 => Some(Flow::Breakpoint),
        _ => None,
    }
}

fn system(word: Word) -> Summary {
    // `xpaclri` and the hints that sign the link register leave it the address that it was.
    if word.is(0xffff_f01f, 0xd503_201f) {
        return Summary::other(&[], &[]).with(Effect::Nothing);
    }
    let register = word.register(0);
    let selects_a_stack = word.is(0xffff_f0ff, 0xd500_40bf) || word.is(0xffff_ffe0, 0xd518_4200);
    let summary = match word.bit(21) {
        true => Summary::other(&[register], &[]),
        false if selects_a_stack => Summary::other(&[SP], &[register])
            .with(Effect::SetStack { register: StackRegister::Control, from: register }),
        false => Summary::other(&[], &[register]),
    };
    Summary { is_system: true, ..summary }
}

/// With or without pointer authentication.
fn through_register(word: Word) -> Option<Summary> {
    let register = word.register(5);
    let (flow, written, read) = match word.field(21, 4) {
        0 | 8 => (Flow::IndirectJump { register, offset: 0 }, None, Some(register)),
        1 | 9 => (Flow::IndirectCall { register, offset: 0, link: LR }, Some(LR), Some(register)),
        2 if register == LR || word.bit(11) => (Flow::Return, None, Some(LR)),
        2 => (Flow::IndirectJump { register, offset: 0 }, None, Some(register)),
        4 => (Flow::ExceptionReturn, None, None),
        _ => return None,
    };
    Some(Summary { flow, ..Summary::other(written.as_slice(), read.as_slice()) })
}
