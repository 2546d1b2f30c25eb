//! Applies AArch64 relocations.

pub mod signed_pointers;

use object::elf::{self, RelocationType};
use tsugi_layout::SectionId;

use super::{AArch64, code_models, veneers};
use crate::cpu::tls_slot;
use crate::format::{Applied, Problem, aligned, bits, either_sign, load32, patch, signed, store, unsigned};
use crate::image::{Encoding, Site};
use crate::inputs::{Status, Value};
use crate::target::Slot;

pub const NOP: u32 = 0xd503_201f;
const MOVZ_HIGH: u32 = 0xd2a0_0000;
const MOVZ_LOW: u32 = 0xd280_0000;
const MOVK_LOW: u32 = 0xf280_0000;
pub const READ_THREAD_POINTER: u32 = 0xd53b_d040;

impl Encoding for AArch64 {
    fn data_size(kind: RelocationType) -> usize {
        match kind {
            elf::R_AARCH64_ABS32 | elf::R_AARCH64_PREL32 => 4,
            elf::R_AARCH64_ABS64 | elf::R_AARCH64_PREL64 | elf::R_AARCH64_TLS_DTPREL => 8,
            _ => 0,
        }
    }
}

/// The slot that a relaxable thread-local relocation asks for.
pub fn requested_slot(kind: RelocationType) -> Option<Slot> {
    Some(match kind {
        elf::R_AARCH64_TLSGD_ADR_PAGE21 | elf::R_AARCH64_TLSGD_ADD_LO12_NC => Slot::TlsPair,
        elf::R_AARCH64_TLSLD_ADR_PAGE21 | elf::R_AARCH64_TLSLD_ADD_LO12_NC => Slot::Module,
        elf::R_AARCH64_TLSIE_ADR_GOTTPREL_PAGE21 | elf::R_AARCH64_TLSIE_LD64_GOTTPREL_LO12_NC => Slot::TlsOffset,
        elf::R_AARCH64_TLSDESC_ADR_PAGE21
        | elf::R_AARCH64_TLSDESC_LD64_LO12
        | elf::R_AARCH64_TLSDESC_ADD_LO12
        | elf::R_AARCH64_TLSDESC_CALL => Slot::TlsDescriptor,
        _ => return code_models::requested_slot(kind),
    })
}

/// Whether the next relocation is that of the call of `__tls_get_addr`.
pub fn is_before_call(kind: RelocationType) -> bool {
    matches!(kind, elf::R_AARCH64_TLSGD_ADD_LO12_NC | elf::R_AARCH64_TLSLD_ADD_LO12_NC)
        || code_models::is_before_call(kind)
}

pub fn page(address: u64) -> u64 {
    address & !0xfff
}

/// `ADR`, or `ADRP` with a count of pages.
pub fn with_address(instruction: u32, value: i64) -> u32 {
    instruction & 0x9f00_001f | bits(value, 1, 0) << 29 | bits(value, 20, 2) << 5
}

pub fn put_address(out: &mut [u8], at: usize, value: i64) -> Applied {
    store(out, at, with_address(load32(out, at)?, value).into(), 4)
}

fn put_page(site: &Site<'_>, out: &mut [u8], address: u64) -> Applied {
    put_address(out, site.at, signed(page(address).wrapping_sub(page(site.place)) as i64, 33)? >> 12)
}

/// The low 12 bits, for an `ADD` or for a load or store of `1 << scale` bytes.
fn put_low(out: &mut [u8], at: usize, value: i64, scale: u32) -> Applied {
    patch(out, at, 4, 0xfff << 10, bits(aligned(value, 1 << scale)?, 11, scale) << 10)
}

pub fn put_words(out: &mut [u8], at: usize, distance: i64, width: u32, shift: u32) -> Applied {
    patch(
        out,
        at,
        4,
        ((1 << width) - 1) << shift,
        bits(aligned(signed(distance, width + 2)?, 4)?, width + 1, 2) << shift,
    )
}

#[derive(Clone, Copy)]
pub enum Wide {
    Unchecked,
    Unsigned,
    /// Chooses between `MOVZ` and `MOVN`.
    Signed,
}

/// One 16-bit group of a value.
pub fn put_wide(out: &mut [u8], at: usize, mut value: i64, group: u32, how: Wide) -> Applied {
    let top = 16 * (group + 1);
    match how {
        Wide::Unsigned if top < 64 => drop(unsigned(value, top)?),
        Wide::Signed => {
            if top < 64 {
                signed(value, top + 1)?;
            }
            patch(out, at, 4, 1 << 30, u32::from(value >= 0) << 30)?;
            value = if value < 0 { !value } else { value };
        }
        _ => {}
    }
    patch(out, at, 4, 0xffff << 5, bits(value, top - 1, top - 16) << 5)
}

impl AArch64 {
    /// Returns how many further relocations it has dealt with.
    #[inline(always)]
    pub(super) fn apply(&self, section: SectionId, site: &Site<'_>, out: &mut [u8]) -> Applied<usize> {
        use Wide::{Signed, Unchecked, Unsigned};
        let (kind, at, absolute) = (site.relocation.kind, site.at, site.target() as i64);
        // A missing weak symbol may be out of reach, so relative forms take it to be at the place itself.
        let is_absent = site.value.status == Status::WeakUndefined && !site.value.is_dynamic;
        let near = if is_absent { site.place.wrapping_add_signed(site.addend) } else { site.target() };
        let distance = site.distance_to(near);
        match kind {
            elf::R_AARCH64_ABS64 => store(out, at, site.target(), 8),
            elf::R_AARCH64_ABS32 => store(out, at, either_sign(absolute, 32)? as u64, 4),
            elf::R_AARCH64_ABS16 => store(out, at, either_sign(absolute, 16)? as u64, 2),
            elf::R_AARCH64_PREL64 => store(out, at, distance as u64, 8),
            elf::R_AARCH64_PREL32 => store(out, at, signed(distance, 32)? as u64, 4),
            elf::R_AARCH64_PREL16 => store(out, at, signed(distance, 16)? as u64, 2),
            elf::R_AARCH64_PLT32 => store(out, at, signed(site.call_distance(), 32)? as u64, 4),
            elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26 if is_absent => store(out, at, NOP.into(), 4),
            elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26 => {
                let addresses = &site.image.addresses;
                let veneer = veneers::for_branch(site.key(), site.addend, site.call_distance(), &site.callee());
                let through =
                    veneer.and_then(|veneer| self.pools.address_of(self.pools.anchor_of(section), veneer, addresses));
                put_words(out, at, through.map_or(site.call_distance(), |address| site.distance_to(address)), 26, 0)
            }
            elf::R_AARCH64_CONDBR19 => {
                put_words(out, at, if is_absent { distance } else { site.call_distance() }, 19, 5)
            }
            elf::R_AARCH64_TSTBR14 => {
                put_words(out, at, if is_absent { distance } else { site.call_distance() }, 14, 5)
            }
            elf::R_AARCH64_LD_PREL_LO19 => put_words(out, at, distance, 19, 5),
            elf::R_AARCH64_ADR_PREL_LO21 => put_address(out, at, signed(distance, 21)?),
            elf::R_AARCH64_ADR_PREL_PG_HI21 => put_page(site, out, near),
            elf::R_AARCH64_ADR_PREL_PG_HI21_NC => {
                put_address(out, at, page(near).wrapping_sub(page(site.place)) as i64 >> 12)
            }
            elf::R_AARCH64_ADD_ABS_LO12_NC | elf::R_AARCH64_LDST8_ABS_LO12_NC => put_low(out, at, absolute, 0),
            elf::R_AARCH64_LDST16_ABS_LO12_NC => put_low(out, at, absolute, 1),
            elf::R_AARCH64_LDST32_ABS_LO12_NC => put_low(out, at, absolute, 2),
            elf::R_AARCH64_LDST64_ABS_LO12_NC => put_low(out, at, absolute, 3),
            elf::R_AARCH64_LDST128_ABS_LO12_NC => put_low(out, at, absolute, 4),
            // The wide moves are numbered by group, each checked form before its unchecked one.
            _ if let Some(n @ 0..=6) = kind.0.checked_sub(elf::R_AARCH64_MOVW_UABS_G0.0) => {
                put_wide(out, at, absolute, n / 2, [Unsigned, Unchecked][n as usize % 2])
            }
            _ if let Some(n @ 0..=2) = kind.0.checked_sub(elf::R_AARCH64_MOVW_SABS_G0.0) => {
                put_wide(out, at, absolute, n, Signed)
            }
            _ if let Some(n @ 0..=6) = kind.0.checked_sub(elf::R_AARCH64_MOVW_PREL_G0.0) => {
                put_wide(out, at, distance, n / 2, [Signed, Unchecked][n as usize % 2])
            }
            elf::R_AARCH64_ADR_GOT_PAGE => put_page(site, out, site.slot_without_addend(Slot::Address)?),
            elf::R_AARCH64_LD64_GOT_LO12_NC => put_low(out, at, site.slot_without_addend(Slot::Address)? as i64, 3),
            elf::R_AARCH64_GOT_LD_PREL19 => {
                put_words(out, at, site.distance_to(site.slot_without_addend(Slot::Address)?), 19, 5)
            }
            elf::R_AARCH64_GOTPCREL32 => {
                store(out, at, signed(site.distance_to(site.slot(Slot::Address)?), 32)? as u64, 4)
            }
            _ if let Some(n @ 0..=6) = kind.0.checked_sub(elf::R_AARCH64_MOVW_GOTOFF_G0.0) => {
                put_wide(out, at, offset_in_got(site)?, n / 2, [Signed, Unchecked][n as usize % 2])
            }
            elf::R_AARCH64_LD64_GOTOFF_LO15 => {
                patch(out, at, 4, 0xfff << 10, bits(unsigned(offset_in_got(site)?, 15)?, 14, 3) << 10)
            }
            elf::R_AARCH64_LD64_GOTPAGE_LO15 => {
                let offset = site.slot_without_addend(Slot::Address)?.wrapping_sub(page(site.got_base()?)) as i64;
                patch(out, at, 4, 0xfff << 10, bits(unsigned(offset, 15)?, 14, 3) << 10)
            }
            _ if let Some(used) = signed_pointers::use_of(kind) => signed_pointers::apply(used, section, site, out),
            _ => return apply_thread_local(site, out),
        }
        .map(|()| 0)
    }
}

fn offset_in_got(site: &Site<'_>) -> Applied<i64> {
    Ok(site.slot_without_addend(Slot::Address)?.wrapping_sub(site.got_base()?) as i64)
}

fn apply_thread_local(site: &Site<'_>, out: &mut [u8]) -> Applied<usize> {
    let (kind, at) = (site.relocation.kind, site.at);
    if let Some(requested) = code_models::requested_slot(kind) {
        return code_models::apply(site, requested, out);
    }
    if let Some(slot) = code_models::kept_slot(kind) {
        return code_models::aim(site, slot, out).map(|()| 0);
    }
    if let Some(requested) = requested_slot(kind) {
        return apply_sequence(site, requested, out);
    }
    // The offsets from the module's block and from the thread pointer come in the same forms, in the same order.
    let (offset, form) = match kind {
        elf::R_AARCH64_TLS_DTPREL => return store(out, at, site.module_offset()? as u64, 8).map(|()| 0),
        elf::R_AARCH64_TLSIE_LD_GOTTPREL_PREL19 => {
            return put_words(out, at, site.distance_to(site.slot_without_addend(Slot::TlsOffset)?), 19, 5).map(|()| 0);
        }
        _ if let Some(form @ 0..=15) = kind.0.checked_sub(elf::R_AARCH64_TLSLD_MOVW_DTPREL_G2.0) => {
            (site.module_offset()?, form)
        }
        _ if let Some(form @ 0..=15) = kind.0.checked_sub(elf::R_AARCH64_TLSLE_MOVW_TPREL_G2.0) => {
            (site.thread_offset()?, form)
        }
        _ if let Some(form @ 0..=1) = kind.0.checked_sub(elf::R_AARCH64_TLSLE_LDST128_TPREL_LO12.0) => {
            (site.thread_offset()?, 16 + form)
        }
        _ if let Some(form @ 0..=1) = kind.0.checked_sub(elf::R_AARCH64_TLSLD_LDST128_DTPREL_LO12.0) => {
            (site.module_offset()?, 16 + form)
        }
        _ => return Err(Problem::Unsupported),
    };
    match form {
        0 => put_wide(out, at, offset, 2, Wide::Signed),
        1..=4 => put_wide(out, at, offset, (4 - form) / 2, if form % 2 == 1 { Wide::Signed } else { Wide::Unchecked }),
        5 => put_low(out, at, unsigned(offset, 24)? >> 12, 0),
        _ => put_low(out, at, if form % 2 == 0 { unsigned(offset, 12)? } else { offset }, form.saturating_sub(8) / 2),
    }
    .map(|()| 0)
}

/// One instruction of a sequence that may be relaxed.
fn apply_sequence(site: &Site<'_>, requested: Slot, out: &mut [u8]) -> Applied<usize> {
    let (kind, at) = (site.relocation.kind, site.at);
    let slot = tls_slot(requested, || site.value, site.image.inputs.linkage);
    let is_page = load32(out, at)? & 0x9f00_0000 == 0x9000_0000;
    let put = |out: &mut [u8], index: usize, instruction: u32| store(out, at + 4 * index, instruction.into(), 4);
    let register = if requested == Slot::TlsOffset { load32(out, at)? & 0x1f } else { 0 };
    let is_relaxed = slot != Some(requested);
    if is_relaxed && is_before_call(kind) && load32(out, at + 4)? & 0xfc00_0000 != 0x9400_0000 {
        return Err(Problem::Other("the call of `__tls_get_addr` does not follow it"));
    }
    match (slot, kind) {
        (_, elf::R_AARCH64_TLSDESC_CALL) if !is_relaxed => {}
        (_, elf::R_AARCH64_TLSDESC_CALL | elf::R_AARCH64_TLSDESC_ADD_LO12) if is_relaxed => put(out, 0, NOP)?,
        (Some(slot), _) if is_page => put_page(site, out, site.slot_without_addend(slot)?)?,
        (Some(slot), _) => {
            if is_relaxed {
                // ldr x0, [x0]
                put(out, 0, 0xf940_0000)?;
            }
            let is_load = load32(out, at)? & 0x0a00_0000 == 0x0800_0000;
            put_low(out, at, site.slot_without_addend(slot)? as i64, if is_load { 3 } else { 0 })?;
        }
        (None, elf::R_AARCH64_TLSLD_ADR_PAGE21) => put(out, 0, READ_THREAD_POINTER)?,
        (None, elf::R_AARCH64_TLSLD_ADD_LO12_NC) => {
            let block = site.image.thread_offset(&Value { address: site.image.tls_start, ..site.value });
            put(out, 0, 0x9100_0000 | (unsigned(block as i64, 12)? as u32) << 10)?;
            return put(out, 1, NOP).map(|()| 1);
        }
        (None, _) if is_page => {
            put(out, 0, MOVZ_HIGH | register | bits(unsigned(site.thread_offset()?, 32)?, 31, 16) << 5)?
        }
        // The `MOVZ` that took the place of the `ADRP` has not set this register.
        (None, elf::R_AARCH64_TLSIE_LD64_GOTTPREL_LO12_NC) if load32(out, at)? >> 5 & 0x1f != register => {
            put(out, 0, MOVZ_LOW | register | (unsigned(site.thread_offset()?, 16)? as u32) << 5)?
        }
        (None, _) => put(out, 0, MOVK_LOW | register | bits(site.thread_offset()?, 15, 0) << 5)?,
    }
    if !(is_relaxed && kind == elf::R_AARCH64_TLSGD_ADD_LO12_NC) {
        return Ok(0);
    }
    // The call and the `nop` after it become: mrs x1, tpidr_el0; add x0, x1, x0
    put(out, 1, READ_THREAD_POINTER | 1)?;
    put(out, 2, 0x8b00_0020).map(|()| 1)
}
