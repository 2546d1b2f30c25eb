//! Applies RISC-V relocations, and the rewrites that relaxation chose.

use object::elf::{self, RelocationType};
use tsugi_base::leb128;

use super::relax::{Relaxed, Rewrite};
use super::{GLOBAL_POINTER, RiscV};
use crate::cpu::tls_slot;
use crate::format::{
    Applied, Problem, Relocation, aligned, bits, either_sign, fits_signed, in_range, load, load32, patch, signed, store,
};
use crate::image::{Encoding, Relocator, SLOT_WITH_ADDEND, Site};
use crate::inputs::{Inputs, Place, Status};
use crate::target::{DataField, Operation, Slot};

const NOP: u32 = 0x13;
const COMPRESSED_NOP: u32 = 1;
const LUI: u32 = 0x37;
const OPCODE: u32 = 0x7f;
const DESTINATION: u32 = 0x1f << 7;
const BASE: u32 = 0x1f << 15;
const GP: u32 = 3;
const TP: u32 = 4;
const A0: u32 = 10;

impl Encoding for RiscV {
    fn data_size(kind: RelocationType) -> usize {
        match kind {
            elf::R_RISCV_32 | elf::R_RISCV_32_PCREL | elf::R_RISCV_TLS_DTPREL32 => 4,
            elf::R_RISCV_64 | elf::R_RISCV_TLS_DTPREL64 => 8,
            _ => 0,
        }
    }

    #[inline(always)]
    fn is_marker(kind: RelocationType) -> bool {
        matches!(kind, elf::R_RISCV_NONE | elf::R_RISCV_RELAX | elf::R_RISCV_ALIGN)
    }
}

/// The fields of the relocations that compute a difference of labels.
#[inline(always)]
pub fn arithmetic(kind: RelocationType) -> Option<DataField> {
    let (size, operation) = match kind {
        elf::R_RISCV_SET8 => (1, Operation::Set),
        elf::R_RISCV_SET16 => (2, Operation::Set),
        elf::R_RISCV_SET32 => (4, Operation::Set),
        elf::R_RISCV_ADD8 => (1, Operation::Add),
        elf::R_RISCV_ADD16 => (2, Operation::Add),
        elf::R_RISCV_ADD32 => (4, Operation::Add),
        elf::R_RISCV_ADD64 => (8, Operation::Add),
        elf::R_RISCV_SUB8 => (1, Operation::Subtract),
        elf::R_RISCV_SUB16 => (2, Operation::Subtract),
        elf::R_RISCV_SUB32 => (4, Operation::Subtract),
        elf::R_RISCV_SUB64 => (8, Operation::Subtract),
        _ => return None,
    };
    Some(DataField { size, operation })
}

/// What an `auipc` leaves to the instructions that name its label.
#[derive(Clone, Copy)]
enum High {
    /// They add the low bits of this.
    Value(i64),
    /// They add the low bits of this distance to a GOT slot.
    Slot(i64),
    /// It was deleted, and they reach this address from zero or `gp`.
    Deleted(u64),
    /// A TLS descriptor that became a load from this far away.
    LoadedOffset(i64),
    /// A TLS descriptor that became this constant.
    ConstantOffset(i64),
}

struct Section<'s> {
    rewrites: &'s [Rewrite],
    data: &'static [u8],
    global_pointer: Option<u64>,
    /// Each `auipc` by its original offset.
    highs: Vec<(u64, High)>,
    /// Each low half, with its place in the output.
    lows: Vec<(Relocation, usize)>,
    /// The first operand of a LEB128 difference.
    minuend: u64,
}

pub fn section(relocator: &mut Relocator<'_>, relaxed: Option<&Relaxed>, out: &mut [u8]) {
    let (image, id, earlier_faults) = (relocator.image, relocator.section, relocator.faults.len());
    let mut section = Section {
        rewrites: relaxed.map_or(&[], |relaxed| &relaxed.rewrites),
        data: image.inputs.bodies[id].data,
        global_pointer: relaxed.and_then(|_| image.addresses.of_name(GLOBAL_POINTER)).map(|value| value.address),
        highs: Vec::new(),
        lows: Vec::new(),
        minuend: 0,
    };
    relocator.each::<RiscV>(out, |site, out| section.apply(site, out).map(|()| 0));
    for (index, _) in section.rewrites.iter().enumerate().filter(|(_, rewrite)| **rewrite == Rewrite::Deleted) {
        if let Some(high) = image.inputs.relocations(id).get(index).filter(|high| high.kind == elf::R_RISCV_PCREL_HI20)
        {
            let target = image
                .addresses
                .target(relocator.file, high.symbol, high.addend)
                .address
                .wrapping_add_signed(high.addend);
            section.highs.push((high.offset, High::Deleted(target)));
        }
    }
    section.highs.sort_by_key(|high| high.0);
    let has_faults = relocator.faults.len() > earlier_faults;
    for &(low, at) in &section.lows {
        let label = image.inputs.definition(relocator.file, low.symbol);
        // A section symbol needs the addend to find the label; on any other the addend adjusts the target.
        let (offset, addend) =
            if label.kind == elf::STT_SECTION { (low.addend as u64, 0) } else { (label.value, low.addend) };
        let found = section
            .highs
            .binary_search_by_key(&offset, |high| high.0)
            .ok()
            .filter(|_| label.place == Place::Section(id));
        let outcome = match found {
            Some(index) => {
                section.apply_low(low.kind, section.highs[index].1, addend, image.inputs.target.is_64, out, at)
            }
            None if has_faults => Ok(()),
            None => Err(Problem::Other("its label is not on an `auipc` with a matching relocation")),
        };
        outcome.unwrap_or_else(|problem| relocator.report(low, problem));
    }
    for &(offset, size) in relaxed.iter().flat_map(|relaxed| &relaxed.kept_paddings) {
        let start = image.addresses.edits.locate(id, offset).1 as usize;
        fill_with_nops(out.get_mut(start..start + size as usize).unwrap_or_default());
    }
}

pub fn fill_with_nops(padding: &mut [u8]) {
    for nop in padding.chunks_mut(4) {
        nop.copy_from_slice(&(if nop.len() == 4 { NOP } else { COMPRESSED_NOP }).to_le_bytes()[..nop.len()]);
    }
}

impl Section<'_> {
    #[inline(always)]
    fn apply(&mut self, site: &Site<'_>, out: &mut [u8]) -> Applied {
        let (kind, at, is_64) = (site.relocation.kind, site.at, site.image.inputs.target.is_64);
        let (absolute, linkage) = (site.image.inputs.target.signed(site.target()), site.image.inputs.linkage);
        let rewrite = self.rewrites.get(site.index).copied().unwrap_or_default();
        if rewrite != Rewrite::Unchanged {
            return self.apply_rewritten(site, rewrite, out);
        }
        let to_slot = |slot| site.slot_without_addend(slot).map(|address| site.distance_to(address));
        let mut note = |high| self.highs.push((site.relocation.offset, high));
        let mut pair_with = |high: fn(i64) -> High, value: i64, out: &mut [u8]| {
            note(high(value));
            upper(out, at, value, is_64)
        };
        match kind {
            elf::R_RISCV_32 => store(out, at, either_sign(absolute, 32)? as u64, 4),
            elf::R_RISCV_64 => store(out, at, site.target(), 8),
            elf::R_RISCV_32_PCREL => store(out, at, signed(site.distance(), 32)? as u64, 4),
            elf::R_RISCV_PLT32 => store(out, at, signed(site.call_distance(), 32)? as u64, 4),
            elf::R_RISCV_GOT32_PCREL => {
                store(out, at, signed(site.distance_to(site.slot(Slot::Address)?), 32)? as u64, 4)
            }
            elf::R_RISCV_TLS_DTPREL32 => store(out, at, site.module_offset()? as u64, 4),
            elf::R_RISCV_TLS_DTPREL64 => store(out, at, site.module_offset()? as u64, 8),
            elf::R_RISCV_BRANCH => branch(out, at, site.distance()),
            elf::R_RISCV_JAL => jump(out, at, site.call_distance()),
            elf::R_RISCV_RVC_BRANCH => compressed_branch(out, at, site.distance()),
            elf::R_RISCV_RVC_JUMP => compressed_jump(out, at, site.call_distance()),
            elf::R_RISCV_RVC_LUI => compressed_lui(out, at, absolute),
            // Address zero may be out of reach of `auipc`, so the call goes there from register zero.
            elf::R_RISCV_CALL | elf::R_RISCV_CALL_PLT
                if site.value.status == Status::WeakUndefined && !site.value.is_dynamic =>
            {
                upper(out, at, site.addend, is_64)?;
                with_base(out, at + 4, 0, site.addend, false)
            }
            elf::R_RISCV_CALL | elf::R_RISCV_CALL_PLT => {
                upper(out, at, site.call_distance(), is_64)?;
                lower(out, at + 4, site.call_distance(), false)
            }
            elf::R_RISCV_PCREL_HI20 if needs_lui(site.target(), site.place, site.image.inputs) => {
                pair_with(High::Value, absolute, out)?;
                patch(out, at, 4, OPCODE, LUI)
            }
            elf::R_RISCV_PCREL_HI20 => pair_with(High::Value, site.distance(), out),
            elf::R_RISCV_GOT_HI20
                if let Ok(slot) = site.slot_without_addend(Slot::Address)
                    && needs_lui(slot, site.place, site.image.inputs) =>
            {
                pair_with(High::Slot, slot as i64, out)?;
                patch(out, at, 4, OPCODE, LUI)
            }
            elf::R_RISCV_GOT_HI20 => pair_with(High::Slot, to_slot(Slot::Address)?, out),
            elf::R_RISCV_TLS_GOT_HI20 => pair_with(High::Slot, to_slot(Slot::TlsOffset)?, out),
            elf::R_RISCV_TLS_GD_HI20 => pair_with(High::Slot, to_slot(Slot::TlsPair)?, out),
            elf::R_RISCV_TLSDESC_HI20 => match tls_slot(Slot::TlsDescriptor, || site.value, linkage) {
                Some(Slot::TlsDescriptor) => pair_with(High::Slot, to_slot(Slot::TlsDescriptor)?, out),
                Some(slot) => pair_with(High::LoadedOffset, to_slot(slot)?, out),
                None => {
                    note(High::ConstantOffset(signed(site.thread_offset()?, 32)?));
                    store(out, at, NOP.into(), 4)
                }
            },
            elf::R_RISCV_PCREL_LO12_I
            | elf::R_RISCV_PCREL_LO12_S
            | elf::R_RISCV_TLSDESC_LOAD_LO12
            | elf::R_RISCV_TLSDESC_ADD_LO12
            | elf::R_RISCV_TLSDESC_CALL => {
                self.lows.push((site.relocation, at));
                Ok(())
            }
            elf::R_RISCV_HI20 => upper(out, at, absolute, is_64),
            elf::R_RISCV_LO12_I | elf::R_RISCV_LO12_S => lower(out, at, absolute, kind == elf::R_RISCV_LO12_S),
            elf::R_RISCV_TPREL_HI20 => upper(out, at, site.thread_offset()?, is_64),
            elf::R_RISCV_TPREL_LO12_I | elf::R_RISCV_TPREL_LO12_S => {
                lower(out, at, site.thread_offset()?, kind == elf::R_RISCV_TPREL_LO12_S)
            }
            elf::R_RISCV_TPREL_ADD => Ok(()),
            elf::R_RISCV_SET6 => patch(out, at, 1, 0x3f, site.target() as u32),
            elf::R_RISCV_SUB6 => patch(out, at, 1, 0x3f, load(out, at, 1)?.wrapping_sub(site.target()) as u32),
            elf::R_RISCV_SET_ULEB128 => {
                self.minuend = site.target();
                Ok(())
            }
            elf::R_RISCV_SUB_ULEB128 => overwrite_leb128(out, at, self.minuend.wrapping_sub(site.target())),
            _ => {
                let DataField { size, operation } = arithmetic(kind).ok_or(Problem::Unsupported)?;
                store(out, at, operation.apply(load(out, at, size)?, site.target()), size)
            }
        }
    }

    fn apply_rewritten(&self, site: &Site<'_>, rewrite: Rewrite, out: &mut [u8]) -> Applied {
        let (at, target) = (site.at, site.image.inputs.target);
        let is_store = matches!(site.relocation.kind, elf::R_RISCV_LO12_S | elf::R_RISCV_TPREL_LO12_S);
        let link_register = || load32(self.data, site.relocation.offset as usize + 4).map(|jalr| jalr & DESTINATION);
        match rewrite {
            Rewrite::Unchanged | Rewrite::Deleted => Ok(()),
            Rewrite::Jump => {
                store(out, at, (0x6f | link_register()?).into(), 4)?;
                jump(out, at, site.distance())
            }
            Rewrite::CompressedJump => {
                store(out, at, if link_register()? == 0 { 0xa001 } else { 0x2001 }, 2)?;
                compressed_jump(out, at, site.distance())
            }
            Rewrite::JumpNearZero => {
                store(out, at, (0x67 | link_register()?).into(), 4)?;
                with_base(out, at, 0, target.signed(site.target()), false)
            }
            Rewrite::CompressedLui => {
                patch(out, at, 2, !DESTINATION, 0x6001)?;
                compressed_lui(out, at, target.signed(site.target()))
            }
            Rewrite::FromGlobalPointer => self.reach_without_upper(out, at, site.target(), is_store),
            Rewrite::FromThreadPointer => with_base(out, at, TP, site.thread_offset()?, is_store),
        }
    }

    fn reach_without_upper(&self, out: &mut [u8], at: usize, address: u64, is_store: bool) -> Applied {
        match self.global_pointer.filter(|_| !fits_signed(address as i64, 12)) {
            Some(pointer) => with_base(out, at, GP, address.wrapping_sub(pointer) as i64, is_store),
            None => with_base(out, at, 0, address as i64, is_store),
        }
    }

    fn apply_low(
        &self,
        kind: RelocationType,
        high: High,
        addend: i64,
        is_64: bool,
        out: &mut [u8],
        at: usize,
    ) -> Applied {
        let is_store = kind == elf::R_RISCV_PCREL_LO12_S;
        let replacement = match (high, kind) {
            (High::Value(_) | High::Slot(_), elf::R_RISCV_TLSDESC_CALL) => return Ok(()),
            (High::Slot(_) | High::LoadedOffset(_), _) if addend != 0 => return Err(SLOT_WITH_ADDEND),
            (High::Value(value), _) if high_part(value) != high_part(value.wrapping_add(addend)) => {
                return Err(Problem::Other("its addend carries into the upper half, which is already fixed"));
            }
            (High::Value(value) | High::Slot(value), _) => return lower(out, at, value.wrapping_add(addend), is_store),
            (High::Deleted(address), _) => {
                return self.reach_without_upper(out, at, address.wrapping_add_signed(addend), is_store);
            }
            (_, elf::R_RISCV_TLSDESC_LOAD_LO12) | (High::LoadedOffset(_), elf::R_RISCV_TLSDESC_CALL) => NOP,
            (High::LoadedOffset(distance), _) => {
                let load_word = if is_64 { 0x3003 } else { 0x2003 };
                load_word | load32(out, at)? & (DESTINATION | BASE) | bits(distance, 11, 0) << 20
            }
            (High::ConstantOffset(offset), elf::R_RISCV_TLSDESC_ADD_LO12) => LUI | A0 << 7 | high_part(offset) as u32,
            (High::ConstantOffset(offset), _) => NOP | A0 << 7 | A0 << 15 | bits(offset, 11, 0) << 20,
        };
        store(out, at, replacement.into(), 4)
    }
}

/// The low half is signed, so the high half rounds to the nearest.
fn high_part(value: i64) -> i64 {
    value.wrapping_add(0x800) & !0xfff
}

/// A constant or a missing weak symbol may be out of reach of `auipc` and within that of `lui`.
#[inline(always)]
pub fn needs_lui(target: u64, place: u64, inputs: &Inputs) -> bool {
    inputs.target.is_64
        && !reaches(target.wrapping_sub(place) as i64)
        && reaches(target as i64)
        && !inputs.linkage.is_position_independent
}

fn reaches(value: i64) -> bool {
    fits_signed(high_part(value), 32)
}

#[inline(always)]
fn upper(out: &mut [u8], at: usize, value: i64, is_64: bool) -> Applied {
    if is_64 {
        in_range(value, -0x8000_0800, 0x7fff_f7ff)?;
    }
    patch(out, at, 4, !0xfff, high_part(value) as u32)
}

#[inline(always)]
fn lower(out: &mut [u8], at: usize, value: i64, is_store: bool) -> Applied {
    if is_store {
        patch(out, at, 4, 0xfe00_0f80, bits(value, 11, 5) << 25 | bits(value, 4, 0) << 7)
    } else {
        patch(out, at, 4, 0xfff << 20, bits(value, 11, 0) << 20)
    }
}

fn with_base(out: &mut [u8], at: usize, base: u32, offset: i64, is_store: bool) -> Applied {
    patch(out, at, 4, BASE, base << 15)?;
    lower(out, at, signed(offset, 12)?, is_store)
}

fn branch(out: &mut [u8], at: usize, distance: i64) -> Applied {
    let d = aligned(signed(distance, 13)?, 2)?;
    patch(
        out,
        at,
        4,
        0xfe00_0f80,
        bits(d, 12, 12) << 31 | bits(d, 10, 5) << 25 | bits(d, 4, 1) << 8 | bits(d, 11, 11) << 7,
    )
}

fn jump(out: &mut [u8], at: usize, distance: i64) -> Applied {
    let d = aligned(signed(distance, 21)?, 2)?;
    patch(
        out,
        at,
        4,
        !0xfff,
        bits(d, 20, 20) << 31 | bits(d, 10, 1) << 21 | bits(d, 11, 11) << 20 | bits(d, 19, 12) << 12,
    )
}

fn compressed_branch(out: &mut [u8], at: usize, distance: i64) -> Applied {
    let d = aligned(signed(distance, 9)?, 2)?;
    patch(
        out,
        at,
        2,
        0x1c7c,
        bits(d, 8, 8) << 12 | bits(d, 4, 3) << 10 | bits(d, 7, 6) << 5 | bits(d, 2, 1) << 3 | bits(d, 5, 5) << 2,
    )
}

fn compressed_jump(out: &mut [u8], at: usize, distance: i64) -> Applied {
    let d = aligned(signed(distance, 12)?, 2)?;
    let upper = bits(d, 11, 11) << 12 | bits(d, 4, 4) << 11 | bits(d, 9, 8) << 9 | bits(d, 10, 10) << 8;
    patch(out, at, 2, 0x1ffc, upper | bits(d, 6, 6) << 7 | bits(d, 7, 7) << 6 | bits(d, 3, 1) << 3 | bits(d, 5, 5) << 2)
}

/// `c.lui` cannot load zero, so that becomes `c.li`.
fn compressed_lui(out: &mut [u8], at: usize, value: i64) -> Applied {
    match signed(high_part(value), 18)? {
        0 => patch(out, at, 2, !DESTINATION, 0x4001),
        high => patch(out, at, 2, 0x107c, bits(high, 17, 17) << 12 | bits(high, 16, 12) << 2),
    }
}

/// The number keeps the length that the assembler gave it.
fn overwrite_leb128(out: &mut [u8], at: usize, value: u64) -> Applied {
    let size = out.get(at..).and_then(leb128::stored_size).ok_or(Problem::OutsideSection)?;
    leb128::write_padded(&mut out[at..at + size], value);
    if leb128::unsigned_size(value) > size {
        return Err(Problem::Other("the difference does not fit in its LEB128 field"));
    }
    Ok(())
}
