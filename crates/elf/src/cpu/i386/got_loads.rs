//! Instructions that read a slot of the GOT, and what they become if the linker knows the slot's contents.

use object::elf;
use tsugi_layout::SectionId;

use crate::cpu::x86;
use crate::format::{Applied, Problem, Relocation, store, store_bytes};
use crate::image::{Image, Site};
use crate::inputs::{Inputs, Status, SymbolKey, Value};
use crate::target::Slot;

pub const NEEDS_BASE_REGISTER: Problem =
    Problem::Other("code that moves cannot name a slot of the GOT by its address; compile with -fPIC");

const MOVE: u8 = 0x8b;
const LOAD_ADDRESS: u8 = 0x8d;

#[derive(Clone, Copy)]
enum Direct {
    Call,
    Jump,
    /// `lea`, with the symbol's distance from the GOT.
    FromBase,
    /// The same operation, with the address as its immediate.
    Immediate,
}

/// Whether a ModRM byte stands for a bare address.
pub fn lacks_base(operands: u8) -> bool {
    operands & 0xc7 == 0x05
}

/// The opcode and ModRM byte of the same operation with an immediate in place of its memory operand.
pub fn with_immediate(opcode: u8, operands: u8) -> [u8; 2] {
    let register = 0xc0 | operands >> 3 & 7;
    match opcode {
        MOVE => [0xc7, register],
        0x85 => [0xf7, register],
        operation => [0x81, register | operation & 0x38],
    }
}

/// `data` holds the section as the assembler left it. Whether there is a form does not depend on the layout.
fn direct_form(relocation: &Relocation, data: &[u8], key: SymbolKey, value: Value, inputs: &Inputs) -> Option<Direct> {
    let (before, after) = data.split_at_checked(relocation.offset as usize)?;
    let &[opcode, operands] = before.last_chunk()?;
    let has_addend = relocation.addend != 0 || after.first_chunk() != Some(&[0; 4]);
    if relocation.kind != elf::R_386_GOT32X
        || has_addend
        || value.is_dynamic
        || value.kind == elf::STT_GNU_IFUNC
        || value.status == Status::Undefined
        // It is defined only after the scan.
        || (inputs.linkage.is_dynamic && inputs.name_of(key) == b"_DYNAMIC")
    {
        return None;
    }
    let is_fixed = !inputs.linkage.is_position_independent;
    // Whether a script's symbol is a constant is not known when slots are handed out.
    let can_branch = is_fixed || (value.status == Status::Placed && !value.is_scripted);
    let is_missing = value.status == Status::WeakUndefined && !value.is_scripted;
    match (opcode, operands >> 3 & 7) {
        (0xff, 2) if can_branch => Some(Direct::Call),
        (0xff, 4) if can_branch => Some(Direct::Jump),
        (MOVE, _) if is_fixed || value.status != Status::Placed => Some(Direct::Immediate),
        (MOVE, _) => Some(Direct::FromBase),
        _ if (opcode == 0x85 || opcode & 0xc7 == 0x03) && (is_fixed || is_missing) => Some(Direct::Immediate),
        _ => None,
    }
}

pub fn is_relaxed(relocation: &Relocation, data: &[u8], key: SymbolKey, inputs: &Inputs) -> bool {
    direct_form(relocation, data, key, inputs.prospect(key), inputs).is_some()
}

pub fn apply(site: &Site<'_>, data: &[u8], is_code: bool, out: &mut [u8]) -> Applied {
    let (at, inputs) = (site.at, site.image.inputs);
    let instruction = out[..at].last_chunk().copied().filter(|_| is_code);
    let is_bare = instruction.is_some_and(|[opcode, operands]| lacks_base(operands) && opcode != LOAD_ADDRESS);
    let form = direct_form(&site.relocation, data, site.key(), site.value, inputs);
    let mut replace = |code: &[u8]| store_bytes(out, at.checked_sub(2).ok_or(Problem::OutsideSection)?, code);
    let word = match form {
        None | Some(Direct::FromBase) if is_bare && inputs.linkage.is_position_independent => {
            return Err(NEEDS_BASE_REGISTER);
        }
        None if is_bare => site.slot(Slot::Address)?,
        None => site.slot(Slot::Address)?.wrapping_sub(site.got_base()?),
        Some(Direct::Call) => {
            let (call, earlier) = x86::direct_call(site.key(), site.image);
            replace(&call)?;
            return store(out, at - earlier, (site.distance() - 4 + earlier as i64) as u64, 4);
        }
        Some(Direct::Jump) => {
            replace(&[0xe9, 0, 0, 0, 0, 0x90])?;
            return store(out, at - 1, (site.distance() - 3) as u64, 4);
        }
        Some(Direct::FromBase) => replace(&[LOAD_ADDRESS]).map(|()| site.target())?.wrapping_sub(site.got_base()?),
        Some(Direct::Immediate) => {
            let offset = site.relocation.offset as usize;
            replace(&with_immediate(data[offset - 2], data[offset - 1])).map(|()| site.target())?
        }
    };
    store(out, at, word, 4)
}

pub fn as_applied(relocation: Relocation, section: SectionId, image: &Image<'_>) -> Relocation {
    let inputs = image.inputs;
    if relocation.kind != elf::R_386_GOT32X {
        return relocation;
    }
    let key = inputs.key(inputs.sections[section].file, relocation.symbol);
    let relative = Relocation { kind: elf::R_386_PC32, ..relocation };
    match direct_form(&relocation, inputs.bodies[section].data, key, image.addresses.of_key(key, 0), inputs) {
        None => relocation,
        Some(Direct::Call) => relative,
        Some(Direct::Jump) => Relocation { offset: relocation.offset - 1, ..relative },
        Some(Direct::FromBase) => Relocation { kind: elf::R_386_GOTOFF, ..relocation },
        Some(Direct::Immediate) => Relocation { kind: elf::R_386_32, ..relocation },
    }
}
