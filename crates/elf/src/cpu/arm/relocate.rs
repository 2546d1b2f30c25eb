//! Applies Arm and Thumb relocations, and reads the addends that lie in their instructions.

use object::elf::{self, RelocationType};
use tsugi_layout::SectionId;

use super::branches::{Branch, targets_thumb};
use super::groups::{Group, UP};
use super::{Arm, descriptors, static_base};
use crate::format::{
    Applied, Problem, aligned, bits, either_sign, in_range, load, load32, patch, sign_extend, signed, store, unsigned,
};
use crate::image::{Encoding, Site, is_left_to_loader};
use crate::target::{Slot, Use};

const THM_JUMP11: RelocationType = elf::R_ARM_THM_PC11;
const THM_JUMP8: RelocationType = elf::R_ARM_THM_PC9;
/// Four types, one for each byte of an address, for cores without `MOVW`.
pub const THM_ALU_ABS_G0: u32 = 132;
pub const THM_ALU_ABS_G3: u32 = 135;

/// For Armv8.1-M's `BF`, `BFCSEL` and `BFL`: how many bits of the distance the first halfword holds.
fn future_branch(kind: RelocationType) -> Option<u32> {
    match kind.0 {
        136 => Some(5),
        137 => Some(1),
        138 => Some(7),
        _ => None,
    }
}

/// A 32-bit Thumb instruction, with its first halfword on top.
pub fn load_thumb(bytes: &[u8], at: usize) -> Applied<u32> {
    load32(bytes, at).map(|word| word.rotate_left(16))
}

pub fn store_thumb(out: &mut [u8], at: usize, instruction: u32) -> Applied {
    store(out, at, instruction.rotate_left(16).into(), 4)
}

/// The immediate of `MOVW`, `MOVT` or `ADDW` in Thumb.
pub fn put_thumb_immediate(instruction: u32, value: u32) -> u32 {
    let value = i64::from(value);
    instruction & 0xfbf0_8f00
        | bits(value, 15, 12) << 16
        | bits(value, 11, 11) << 26
        | bits(value, 10, 8) << 12
        | bits(value, 7, 0)
}

fn thumb_immediate12(instruction: i64) -> u32 {
    bits(instruction, 26, 26) << 11 | bits(instruction, 14, 12) << 8 | bits(instruction, 7, 0)
}

/// How a relocation that is rare in compiled code uses its symbol.
pub fn rare_use(kind: RelocationType) -> Use {
    match kind {
        elf::R_ARM_ABS12 | elf::R_ARM_THM_ABS5 | RelocationType(THM_ALU_ABS_G0..=THM_ALU_ABS_G3) => Use::Absolute,
        elf::R_ARM_THM_PC8 | elf::R_ARM_THM_PC12 | elf::R_ARM_THM_ALU_PREL_11_0 => Use::Relative,
        _ if static_base::is_relative_to_it(kind) => Use::Relative,
        _ if Group::of(kind).is_some() => Use::Relative,
        _ if future_branch(kind).is_some() => Use::ShortJump,
        _ => Use::Nothing,
    }
}

impl Encoding for Arm {
    fn data_size(kind: RelocationType) -> usize {
        if matches!(
            kind,
            elf::R_ARM_ABS32 | elf::R_ARM_REL32 | elf::R_ARM_TARGET2 | elf::R_ARM_TLS_LDO32 | elf::R_ARM_SBREL32
        ) {
            4
        } else {
            0
        }
    }

    #[inline(always)]
    fn addend_in_place(kind: RelocationType, bytes: &[u8], at: usize) -> Applied<i64> {
        if kind == elf::R_ARM_ABS32 {
            load(bytes, at, 4).map(|word| sign_extend(word, 32))
        } else {
            encoded_addend(kind, bytes, at)
        }
    }
}

pub fn encoded_addend(kind: RelocationType, bytes: &[u8], at: usize) -> Applied<i64> {
    let (arm, thumb, half) = (
        || load32(bytes, at).map(i64::from),
        || load_thumb(bytes, at).map(i64::from),
        || load(bytes, at, 2).map(|half| half as i64),
    );
    let extend = |value: u32, width| sign_extend(value.into(), width);
    let with_sign = |is_positive: bool, value: u32| if is_positive { value.into() } else { -i64::from(value) };
    Ok(match kind {
        elf::R_ARM_ABS8 => sign_extend(load(bytes, at, 1)?, 8),
        elf::R_ARM_ABS16 => extend(half()? as u32, 16),
        elf::R_ARM_ABS12 => arm()? & 0xfff,
        elf::R_ARM_PREL31 => extend(arm()? as u32, 31),
        elf::R_ARM_CALL | elf::R_ARM_JUMP24 | elf::R_ARM_PLT32 | elf::R_ARM_PC24 => {
            extend(bits(arm()?, 23, 0) << 2, 26)
        }
        elf::R_ARM_THM_PC22 | elf::R_ARM_THM_JUMP24 => {
            let (i, sign) = (thumb()?, bits(thumb()?, 26, 26));
            extend(
                sign << 24
                    | (bits(i, 13, 13) ^ sign ^ 1) << 23
                    | (bits(i, 11, 11) ^ sign ^ 1) << 22
                    | bits(i, 25, 16) << 12
                    | bits(i, 10, 0) << 1,
                25,
            )
        }
        elf::R_ARM_THM_JUMP19 => {
            let i = thumb()?;
            extend(
                bits(i, 26, 26) << 20
                    | bits(i, 11, 11) << 19
                    | bits(i, 13, 13) << 18
                    | bits(i, 21, 16) << 12
                    | bits(i, 10, 0) << 1,
                21,
            )
        }
        THM_JUMP11 => extend(bits(half()?, 10, 0) << 1, 12),
        THM_JUMP8 => extend(bits(half()?, 7, 0) << 1, 9),
        // These two fields are unsigned, and their largest value stands for -4.
        elf::R_ARM_THM_JUMP6 => i64::from(((bits(half()?, 9, 9) << 6 | bits(half()?, 7, 3) << 1) + 4) & 0x7f) - 4,
        elf::R_ARM_THM_PC8 => i64::from(((bits(half()?, 7, 0) << 2) + 4) & 0x3ff) - 4,
        elf::R_ARM_THM_ABS5 => (bits(half()?, 10, 6) << 2).into(),
        elf::R_ARM_THM_PC12 => with_sign(thumb()? as u32 & UP != 0, bits(thumb()?, 11, 0)),
        elf::R_ARM_THM_ALU_PREL_11_0 => with_sign(thumb()? & 0x00f0_0000 == 0, thumb_immediate12(thumb()?)),
        elf::R_ARM_MOVW_ABS_NC
        | elf::R_ARM_MOVT_ABS
        | elf::R_ARM_MOVW_PREL_NC
        | elf::R_ARM_MOVT_PREL
        | elf::R_ARM_MOVW_BREL_NC
        | elf::R_ARM_MOVW_BREL
        | elf::R_ARM_MOVT_BREL => extend(bits(arm()?, 19, 16) << 12 | bits(arm()?, 11, 0), 16),
        elf::R_ARM_THM_MOVW_ABS_NC
        | elf::R_ARM_THM_MOVT_ABS
        | elf::R_ARM_THM_MOVW_PREL_NC
        | elf::R_ARM_THM_MOVT_PREL
        | elf::R_ARM_THM_MOVW_BREL_NC
        | elf::R_ARM_THM_MOVW_BREL
        | elf::R_ARM_THM_MOVT_BREL => extend(bits(thumb()?, 19, 16) << 12 | thumb_immediate12(thumb()?), 16),
        RelocationType(THM_ALU_ABS_G0..=THM_ALU_ABS_G3) => half()? & 0xff,
        _ if let Some(high) = future_branch(kind) => {
            let i = thumb()?;
            extend(bits(i, 15 + high, 16) << 12 | bits(i, 10, 1) << 2 | bits(i, 11, 11) << 1, 12 + high)
        }
        descriptors::THM_TLS_DESCSEQ16 => 0,
        _ if let Some(group) = Group::of(kind) => group.addend(arm()?),
        _ => extend(arm()? as u32, 32),
    })
}

impl Arm {
    #[inline(always)]
    pub(super) fn apply(&self, section: SectionId, site: &Site<'_>, out: &mut [u8]) -> Applied {
        if self.real_type(site.relocation.kind) == elf::R_ARM_ABS32 {
            // The loader takes its addend from here.
            if site.value.is_dynamic && is_left_to_loader(site.image.inputs, section) {
                return store(out, site.at, site.addend as u64, 4);
            }
            return store(out, site.at, site.target() | u64::from(site.value.is_thumb), 4);
        }
        match Branch::of(site.relocation.kind) {
            Some(branch) => self.apply_branch(branch, section, site, out),
            None => self.apply_other(section, site, out),
        }
    }

    fn apply_other(&self, section: SectionId, site: &Site<'_>, out: &mut [u8]) -> Applied {
        let (kind, at) = (self.real_type(site.relocation.kind), site.at);
        let pointer = site.target() | u64::from(site.value.is_thumb);
        let from_place = |address: u64| address.wrapping_sub(site.place);
        // Thumb loads and `ADR` count from the word that holds the instruction.
        let from_word = |address: u64| site.distance_to(address.wrapping_add(site.place & 3));
        let word = match kind {
            elf::R_ARM_ABS32_NOI => site.target(),
            elf::R_ARM_REL32 => from_place(pointer),
            elf::R_ARM_REL32_NOI => from_place(site.target()),
            elf::R_ARM_GOTOFF => pointer.wrapping_sub(got_origin(site)?),
            elf::R_ARM_GOTPC => from_place(got_origin(site)?.wrapping_add_signed(site.addend)),
            elf::R_ARM_GOT32 => site.slot(Slot::Address)?.wrapping_sub(got_origin(site)?),
            elf::R_ARM_GOT_ABS => site.slot(Slot::Address)?,
            elf::R_ARM_GOT_PREL => from_place(site.slot(Slot::Address)?),
            elf::R_ARM_TLS_GD32 => from_place(site.slot(Slot::TlsPair)?),
            elf::R_ARM_TLS_LDM32 => from_place(site.slot(Slot::Module)?),
            elf::R_ARM_TLS_IE32 => from_place(site.slot(Slot::TlsOffset)?),
            elf::R_ARM_TLS_LDO32 => site.module_offset()? as u64,
            elf::R_ARM_TLS_LE32 => site.thread_offset()? as u64,
            elf::R_ARM_ABS16 => return store(out, at, either_sign(sign_extend(site.target(), 32), 16)? as u64, 2),
            elf::R_ARM_ABS8 => return store(out, at, either_sign(sign_extend(site.target(), 32), 8)? as u64, 1),
            elf::R_ARM_ABS12 => return patch(out, at, 4, 0xfff, unsigned(site.target() as i64, 12)? as u32),
            elf::R_ARM_THM_ABS5 => {
                return patch(out, at, 2, 0x7c0, bits(aligned(unsigned(site.target() as i64, 7)?, 4)?, 6, 2) << 6);
            }
            elf::R_ARM_PREL31 => {
                let distance = signed(site.call_distance(), 31)
                    .or_else(|problem| if site.value.is_missing() { Ok(site.distance()) } else { Err(problem) })?;
                return patch(out, at, 4, 0x7fff_ffff, distance as u32 | u32::from(site.callee().is_thumb));
            }
            elf::R_ARM_V4BX if site.image.options.arm.fixes_v4bx => return patch(out, at, 4, 0x0fff_fff0, 0x01a0_f000),
            elf::R_ARM_V4BX | elf::R_ARM_GNU_VTENTRY | elf::R_ARM_GNU_VTINHERIT => return Ok(()),
            THM_JUMP11 | THM_JUMP8 | elf::R_ARM_THM_JUMP6
                if site.value.kind == elf::STT_FUNC && targets_thumb(&site.value, &self.core) == Some(false) =>
            {
                return Err(Problem::Other("a 16-bit branch cannot switch to Arm code"));
            }
            THM_JUMP11 => return patch(out, at, 2, 0x7ff, bits(signed(site.distance(), 12)?, 11, 1)),
            THM_JUMP8 => return patch(out, at, 2, 0xff, bits(signed(site.distance(), 9)?, 8, 1)),
            elf::R_ARM_THM_JUMP6 => {
                let distance = unsigned(site.distance(), 7)?;
                return patch(out, at, 2, 0x2f8, bits(distance, 6, 6) << 9 | bits(distance, 5, 1) << 3);
            }
            elf::R_ARM_THM_PC8 => {
                return patch(out, at, 2, 0xff, bits(aligned(unsigned(from_word(site.target()), 10)?, 4)?, 9, 2));
            }
            elf::R_ARM_THM_PC12 => {
                let distance = in_range(from_word(site.target()), -0xfff, 0xfff)?;
                return store_thumb(
                    out,
                    at,
                    load_thumb(out, at)? & !(UP | 0xfff)
                        | if distance < 0 { 0 } else { UP }
                        | distance.unsigned_abs() as u32,
                );
            }
            elf::R_ARM_THM_ALU_PREL_11_0 => {
                let distance = in_range(from_word(pointer), -0xfff, 0xfff)?;
                let opcode = if distance < 0 { 0xf2a0_0000 } else { 0xf200_0000 } | load_thumb(out, at)? & 0x0f00;
                return store_thumb(out, at, put_thumb_immediate(opcode, 0xf000 | distance.unsigned_abs() as u32));
            }
            elf::R_ARM_MOVW_ABS_NC => return move_arm(out, at, pointer),
            elf::R_ARM_MOVT_ABS => return move_arm(out, at, site.target() >> 16),
            elf::R_ARM_MOVW_PREL_NC => return move_arm(out, at, from_place(pointer)),
            elf::R_ARM_MOVT_PREL => return move_arm(out, at, from_place(site.target()) >> 16),
            elf::R_ARM_THM_MOVW_ABS_NC => return move_thumb(out, at, pointer),
            elf::R_ARM_THM_MOVT_ABS => return move_thumb(out, at, site.target() >> 16),
            elf::R_ARM_THM_MOVW_PREL_NC => return move_thumb(out, at, from_place(pointer)),
            elf::R_ARM_THM_MOVT_PREL => return move_thumb(out, at, from_place(site.target()) >> 16),
            RelocationType(number @ THM_ALU_ABS_G0..=THM_ALU_ABS_G3) => {
                return store(out, at, pointer >> (8 * (number - THM_ALU_ABS_G0)), 1);
            }
            _ if let Some(high) = future_branch(kind) => {
                let distance = signed(site.distance() & !1, 12 + high)?;
                let field =
                    bits(distance, 11 + high, 12) << 16 | bits(distance, 1, 1) << 11 | bits(distance, 11, 2) << 1;
                return store_thumb(out, at, load_thumb(out, at)? & !(((1 << high) - 1) << 16 | 0xffe) | field);
            }
            _ if static_base::is_relative_to_it(kind) => return self.apply_from_static_base(site, pointer, out),
            _ if descriptors::is_part(kind) => {
                return descriptors::apply(self, section, site, out);
            }
            _ => return Group::of(kind).ok_or(Problem::Unsupported)?.apply(site, out),
        };
        store(out, at, word, 4)
    }

    fn apply_from_static_base(&self, site: &Site<'_>, pointer: u64, out: &mut [u8]) -> Applied {
        let base = self.static_base.get_or_init(|| static_base::find(site.image));
        let base = base.ok_or(Problem::Other("there is no static base, since no segment has variables"))?;
        let (offset, at) = (pointer.wrapping_sub(base), site.at);
        let whole = || unsigned(sign_extend(offset, 32), 16).map(|_| offset);
        match site.relocation.kind {
            elf::R_ARM_MOVW_BREL_NC => move_arm(out, at, offset),
            elf::R_ARM_MOVW_BREL => move_arm(out, at, whole()?),
            elf::R_ARM_MOVT_BREL => move_arm(out, at, offset >> 16),
            elf::R_ARM_THM_MOVW_BREL_NC => move_thumb(out, at, offset),
            elf::R_ARM_THM_MOVW_BREL => move_thumb(out, at, whole()?),
            elf::R_ARM_THM_MOVT_BREL => move_thumb(out, at, offset >> 16),
            _ => store(out, at, offset, 4),
        }
    }
}

/// What offsets in and from the GOT count from: the start of the output section with the slots, where start-up code
/// points the PIC register. `_GLOBAL_OFFSET_TABLE_` is there only if the script puts `.got.plt` first.
fn got_origin(site: &Site<'_>) -> Applied<u64> {
    site.image.got.output_address(site.image).map_or_else(|| site.got_base(), Ok)
}

fn move_arm(out: &mut [u8], at: usize, value: u64) -> Applied {
    patch(out, at, 4, 0x000f_0fff, bits(value as i64, 15, 12) << 16 | bits(value as i64, 11, 0))
}

fn move_thumb(out: &mut [u8], at: usize, value: u64) -> Applied {
    store_thumb(out, at, put_thumb_immediate(load_thumb(out, at)?, value as u32))
}
