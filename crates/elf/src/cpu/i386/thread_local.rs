//! Thread-local sequences, and the cheaper ones that they become in an executable.
//!
//! Variables lie below the thread pointer. GNU's sequences add a negative offset to it, and Sun's subtract a positive one.

use object::elf::{self, RelocationType};

use super::got_loads::{NEEDS_BASE_REGISTER, lacks_base, with_immediate};
use crate::cpu::tls_slot;
use crate::cpu::x86::UNKNOWN_SEQUENCE;
use crate::format::{Applied, Problem, store, store_bytes};
use crate::image::Site;
use crate::target::Slot;

/// mov %gs:0, %eax
const LOAD_THREAD_POINTER: &[u8] = &[0x65, 0xa1, 0, 0, 0, 0];

pub fn requested_slot(kind: RelocationType) -> Option<Slot> {
    Some(match kind {
        elf::R_386_TLS_GD => Slot::TlsPair,
        elf::R_386_TLS_LDM => Slot::Module,
        elf::R_386_TLS_IE | elf::R_386_TLS_GOTIE => Slot::TlsOffset,
        elf::R_386_TLS_IE_32 => Slot::NegatedTlsOffset,
        elf::R_386_TLS_GOTDESC | elf::R_386_TLS_DESC_CALL => Slot::TlsDescriptor,
        _ => return None,
    })
}

/// How far the symbol lies below the thread pointer, plus the addend.
pub fn negated_offset(site: &Site<'_>) -> Applied<i64> {
    Ok((2 * site.addend).wrapping_sub(site.thread_offset()?))
}

/// Returns how many further relocations it has dealt with.
pub fn apply(site: &Site<'_>, out: &mut [u8]) -> Applied<usize> {
    let (kind, at, linkage) = (site.relocation.kind, site.at, site.image.inputs.linkage);
    let requested = requested_slot(kind).ok_or(Problem::Unsupported)?;
    let slot = tls_slot(requested, || site.value, linkage);
    if kind == elf::R_386_TLS_DESC_CALL {
        return match out.get(at..at + 2) {
            _ if slot == Some(requested) => Ok(0),
            // call *(%eax)
            Some([0xff, 0x10]) => store_bytes(out, at, &[0x66, 0x90]).map(|()| 0),
            _ => Err(UNKNOWN_SEQUENCE),
        };
    }
    let operand = match slot {
        Some(_) if kind == elf::R_386_TLS_IE && linkage.is_position_independent => return Err(NEEDS_BASE_REGISTER),
        Some(slot) if kind == elf::R_386_TLS_IE => site.slot(slot)?,
        Some(slot) => site.slot(slot)?.wrapping_sub(site.got_base()?),
        None if requested == Slot::Module => 0,
        None if matches!(requested, Slot::TlsPair | Slot::NegatedTlsOffset) => negated_offset(site)? as u64,
        None => site.thread_offset()? as u64,
    };
    if slot != Some(requested) {
        if matches!(requested, Slot::TlsPair | Slot::Module) {
            return replace_call(out, at, requested, slot, operand as u32).map(|()| 1);
        }
        // The short form of a load into %eax has no ModRM byte.
        let replacement: &[u8] = match (kind, &out[..at]) {
            (elf::R_386_TLS_IE, [.., 0xa1]) => &[0xb8],
            (elf::R_386_TLS_GOTDESC, &[.., 0x8d, operands]) if slot.is_some() => &[0x8b, operands],
            (elf::R_386_TLS_GOTDESC, &[.., 0x8d, operands]) => &[0x8d, operands & 0x38 | 0x05],
            (elf::R_386_TLS_GOTDESC, _) => return Err(UNKNOWN_SEQUENCE),
            (_, &[.., opcode @ (0x8b | 0x03 | 0x2b), operands]) if has_base(operands) || lacks_base(operands) => {
                &with_immediate(opcode, operands)
            }
            _ => return Err(UNKNOWN_SEQUENCE),
        };
        store_bytes(out, at - replacement.len(), replacement)?;
    }
    store(out, at, operand, 4).map(|()| 0)
}

/// Whether a ModRM byte stands for one register plus 32 bits.
fn has_base(operands: u8) -> bool {
    operands & 0xc0 == 0x80 && operands & 7 != 4
}

/// Replaces the `lea` into %eax, and the call of `___tls_get_addr` that follows it.
fn replace_call(out: &mut [u8], at: usize, requested: Slot, slot: Option<Slot>, operand: u32) -> Applied {
    let (start, base) = match out[..at] {
        [.., 0x8d, 0x04, index] if lacks_base(index) => (at - 3, index >> 3 & 7),
        [.., 0x8d, operands] if has_base(operands) && operands & 0x38 == 0 => (at - 2, operands & 7),
        _ => return Err(UNKNOWN_SEQUENCE),
    };
    let call_size = match out.get(at + 4..).unwrap_or_default() {
        // The shorter `lea` leaves room with a `nop`.
        [0xe8, _, _, _, _, 0x90, ..] if requested == Slot::TlsPair && start == at - 2 => 6,
        [0xe8, ..] => 5,
        [0xff, 0x90..=0x97, ..] | [0x67, 0xe8, ..] => 6,
        _ => return Err(UNKNOWN_SEQUENCE),
    };
    let rest: &[u8] = match (requested, slot, at + 4 + call_size - start) {
        (Slot::Module, _, 11) => &[0x90, 0x8d, 0x74, 0x26, 0],
        (Slot::Module, _, 12) => &[0x8d, 0xb6, 0, 0, 0, 0],
        // sub $offset, %eax
        (Slot::TlsPair, None, 12) => &[&[0x81, 0xe8][..], &operand.to_le_bytes()].concat(),
        // add slot(%base), %eax. The base cannot be %eax, which now holds the thread pointer.
        (Slot::TlsPair, Some(_), 12) if base != 0 => &[&[0x03, 0x80 | base][..], &operand.to_le_bytes()].concat(),
        _ => return Err(UNKNOWN_SEQUENCE),
    };
    store_bytes(out, start, &[LOAD_THREAD_POINTER, rest].concat())
}
