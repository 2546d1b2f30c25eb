//! The thread-local sequences of the tiny and the large code model, and what they become in an executable.
//!
//! Tiny code names a slot by its distance. Large code builds the slot's offset in the GOT, whose address is in a register.

use object::elf::{self, RelocationType};

use super::relocate::{NOP, READ_THREAD_POINTER, Wide, put_address, put_wide, put_words};
use crate::cpu::tls_slot;
use crate::format::{Applied, Problem, bits, load32, signed, store, unsigned};
use crate::image::Site;
use crate::inputs::Value;
use crate::target::Slot;

const UNKNOWN_SEQUENCE: Problem = Problem::Other("the instructions around it are not the sequence that the ABI gives");
/// add x0, x1, x0
const ADD_THREAD_POINTER: u32 = 0x8b00_0020;
/// ldr x0, .
const LOAD_LITERAL: u32 = 0x5800_0000;
/// ldr x0, [x0, x0], and its fields for those two registers.
const LOAD_INDEXED: u32 = 0xf860_6800;
const SOURCES: u32 = 0x001f_03e0;

/// The slot that a relocation asks for, if its sequence may be relaxed.
pub fn requested_slot(kind: RelocationType) -> Option<Slot> {
    Some(match kind {
        elf::R_AARCH64_TLSGD_ADR_PREL21 | elf::R_AARCH64_TLSGD_MOVW_G1 | elf::R_AARCH64_TLSGD_MOVW_G0_NC => {
            Slot::TlsPair
        }
        elf::R_AARCH64_TLSLD_ADR_PREL21 => Slot::Module,
        elf::R_AARCH64_TLSDESC_LD_PREL19
        | elf::R_AARCH64_TLSDESC_ADR_PREL21
        | elf::R_AARCH64_TLSDESC_OFF_G1
        | elf::R_AARCH64_TLSDESC_OFF_G0_NC
        | elf::R_AARCH64_TLSDESC_LDR
        | elf::R_AARCH64_TLSDESC_ADD => Slot::TlsDescriptor,
        _ => return None,
    })
}

/// The slot of one whose sequence always stays.
pub fn kept_slot(kind: RelocationType) -> Option<Slot> {
    match kind {
        elf::R_AARCH64_TLSIE_MOVW_GOTTPREL_G1 | elf::R_AARCH64_TLSIE_MOVW_GOTTPREL_G0_NC => Some(Slot::TlsOffset),
        elf::R_AARCH64_TLSLD_MOVW_G1 | elf::R_AARCH64_TLSLD_MOVW_G0_NC => Some(Slot::Module),
        _ => None,
    }
}

/// Whether the next relocation is that of the call of `__tls_get_addr`.
pub fn is_before_call(kind: RelocationType) -> bool {
    matches!(kind, elf::R_AARCH64_TLSGD_ADR_PREL21 | elf::R_AARCH64_TLSLD_ADR_PREL21 | elf::R_AARCH64_TLSGD_MOVW_G0_NC)
}

/// Makes an instruction name a slot.
pub fn aim(site: &Site<'_>, slot: Slot, out: &mut [u8]) -> Applied {
    let (at, address) = (site.at, site.slot_without_addend(slot)?);
    let offset = || site.got_base().map(|base| address.wrapping_sub(base) as i64);
    match site.relocation.kind {
        elf::R_AARCH64_TLSDESC_LDR | elf::R_AARCH64_TLSDESC_ADD => Ok(()),
        elf::R_AARCH64_TLSDESC_LD_PREL19 => put_words(out, at, site.distance_to(address), 19, 5),
        elf::R_AARCH64_TLSGD_ADR_PREL21 | elf::R_AARCH64_TLSLD_ADR_PREL21 | elf::R_AARCH64_TLSDESC_ADR_PREL21 => {
            put_address(out, at, signed(site.distance_to(address), 21)?)
        }
        elf::R_AARCH64_TLSGD_MOVW_G1
        | elf::R_AARCH64_TLSLD_MOVW_G1
        | elf::R_AARCH64_TLSIE_MOVW_GOTTPREL_G1
        | elf::R_AARCH64_TLSDESC_OFF_G1 => put_wide(out, at, offset()?, 1, Wide::Signed),
        _ => put_wide(out, at, offset()?, 0, Wide::Unchecked),
    }
}

/// Returns how many further relocations it has dealt with.
pub fn apply(site: &Site<'_>, requested: Slot, out: &mut [u8]) -> Applied<usize> {
    let (kind, at) = (site.relocation.kind, site.at);
    let slot = tls_slot(requested, || site.value, site.image.inputs.linkage);
    if slot == Some(requested) {
        return aim(site, requested, out).map(|()| 0);
    }
    if is_before_call(kind) {
        let call = at + if kind == elf::R_AARCH64_TLSGD_MOVW_G0_NC { 8 } else { 4 };
        if load32(out, call)? & 0xfc00_0000 != 0x9400_0000 || load32(out, call + 4)? != NOP {
            return Err(UNKNOWN_SEQUENCE);
        }
    }
    let code = match slot {
        Some(slot) => through_slot(site, slot, out)?,
        None => as_constant(site, out)?,
    };
    (at..).step_by(4).zip(code).try_for_each(|(at, instruction)| store(out, at, instruction.into(), 4))?;
    Ok(is_before_call(kind).into())
}

/// The instructions from the relocation's own on, for a variable of a library.
fn through_slot(site: &Site<'_>, slot: Slot, out: &mut [u8]) -> Applied<Vec<u32>> {
    let load = || {
        let distance = signed(site.distance_to(site.slot_without_addend(slot)?), 21)?;
        Ok(LOAD_LITERAL | bits(distance, 20, 2) << 5)
    };
    Ok(match site.relocation.kind {
        elf::R_AARCH64_TLSGD_ADR_PREL21 => vec![load()?, READ_THREAD_POINTER | 1, ADD_THREAD_POINTER],
        elf::R_AARCH64_TLSDESC_LD_PREL19 => vec![load()?],
        elf::R_AARCH64_TLSDESC_ADR_PREL21 | elf::R_AARCH64_TLSDESC_ADD => vec![NOP],
        elf::R_AARCH64_TLSDESC_LDR => vec![load32(out, site.at)? & !0x1f],
        elf::R_AARCH64_TLSGD_MOVW_G0_NC => {
            aim(site, slot, out)?;
            // The `add` that made the slot's address becomes a load from there.
            let add = Some(load32(out, site.at + 4)?).filter(|add| add & !SOURCES == 0x8b00_0000);
            let load = LOAD_INDEXED | add.ok_or(UNKNOWN_SEQUENCE)? & SOURCES;
            vec![load32(out, site.at)?, load, READ_THREAD_POINTER | 1, ADD_THREAD_POINTER]
        }
        _ => aim(site, slot, out).map(|()| Vec::new())?,
    })
}

/// The same for a variable of the executable's own.
fn as_constant(site: &Site<'_>, out: &[u8]) -> Applied<Vec<u32>> {
    if site.relocation.kind == elf::R_AARCH64_TLSLD_ADR_PREL21 {
        let block = site.image.thread_offset(&Value { address: site.image.tls_start, ..site.value });
        return Ok(vec![READ_THREAD_POINTER, 0x9100_0000 | (unsigned(block as i64, 12)? as u32) << 10, NOP]);
    }
    let offset = site.thread_offset()?;
    // `movz x0` or `movk x0` with 16 bits of the offset.
    let group = |opcode: u32, index: u32| opcode | index << 21 | bits(offset, 16 * index + 15, 16 * index) << 5;
    let first = |index: u32| unsigned(offset, 16 * index + 16).map(|_| group(0xd280_0000, index));
    let later = |index| group(0xf280_0000, index);
    Ok(match site.relocation.kind {
        // add x0, x1, #high, lsl 12; add x0, x0, #low
        elf::R_AARCH64_TLSGD_ADR_PREL21 => vec![
            READ_THREAD_POINTER | 1,
            0x9140_0020 | bits(unsigned(offset, 24)?, 23, 12) << 10,
            0x9100_0000 | bits(offset, 11, 0) << 10,
        ],
        elf::R_AARCH64_TLSDESC_LD_PREL19 => vec![first(1)?],
        elf::R_AARCH64_TLSDESC_ADR_PREL21 if load32(out, site.at.wrapping_sub(4)).ok() != first(1).ok() => {
            return Err(UNKNOWN_SEQUENCE);
        }
        elf::R_AARCH64_TLSDESC_ADR_PREL21 | elf::R_AARCH64_TLSDESC_LDR => vec![later(0)],
        elf::R_AARCH64_TLSGD_MOVW_G1 | elf::R_AARCH64_TLSDESC_OFF_G1 => vec![first(2)?],
        elf::R_AARCH64_TLSGD_MOVW_G0_NC => vec![later(1), later(0), READ_THREAD_POINTER | 1, ADD_THREAD_POINTER],
        elf::R_AARCH64_TLSDESC_OFF_G0_NC => vec![later(1)],
        _ => vec![NOP],
    })
}
