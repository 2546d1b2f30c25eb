//! Cortex-A8 erratum 657417: a 32-bit Thumb branch may go astray if it straddles two pages, leads into the first of
//! them, and follows a 32-bit instruction that is no branch.
//!
//! Such a branch is sent to a patch in its pool instead, which lies behind it and so in another page.

use std::borrow::Cow;
use std::hash::Hash;

use object::elf;
use tsugi_layout::SectionId;

use super::attributes::Core;
use super::branches::{self, Branch, BranchSite, long_thumb_branch};
use super::relocate::{encoded_addend, load_thumb, store_thumb};
use super::thumb_code_around;
use crate::addresses::Addresses;
use crate::format::{Applied, Problem, Relocation, bits, load, signed, store, swap_records};
use crate::image::Relocator;

const PAGE: u64 = 0x1000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Form {
    Jump,
    Call,
    CallToArm,
    Conditional(u8),
}

/// An affected branch.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Patch {
    pub section: SectionId,
    pub offset: u64,
    form: Form,
}

/// A patch once the addresses are final.
pub struct Detour {
    pub patch: Patch,
    pub address: u64,
    pub target: u64,
}

/// Whether a halfword can be the first of a 32-bit instruction.
fn is_wide(halfword: u64) -> bool {
    halfword >= 0xe800
}

/// Like GNU ld, this counts barriers, hints and other controls in, which share the branches' encodings, but not `MSR`.
fn is_branch_or_control(instruction: u32) -> bool {
    instruction & 0xf800_8000 == 0xf000_8000 && instruction & 0x07f0_5000 != 0x0380_0000
}

/// The instruction's form, and the type of relocation that would fill it in.
fn decode(instruction: u32) -> Option<(Form, elf::RelocationType)> {
    let condition = bits(instruction.into(), 25, 22) as u8;
    Some(match instruction & 0xf800_d000 {
        0xf000_9000 => (Form::Jump, elf::R_ARM_THM_JUMP24),
        0xf000_d000 => (Form::Call, elf::R_ARM_THM_PC22),
        0xf000_c000 => (Form::CallToArm, elf::R_ARM_THM_PC22),
        0xf000_8000 if condition < 14 => (Form::Conditional(condition), elf::R_ARM_THM_JUMP19),
        _ => return None,
    })
}

/// The affected branches of a section, each with its target.
pub fn find(core: &Core, section: SectionId, addresses: &Addresses<'_>) -> Vec<(Patch, u64)> {
    let Some(start) = addresses.of_offset(section, 0) else { return Vec::new() };
    let size = addresses.inputs.bodies[section].data.len() as u64;
    let page_ends = ((PAGE - 2).wrapping_sub(start) % PAGE..size).step_by(PAGE as usize);
    let mut data = Cow::Borrowed(addresses.inputs.bodies[section].data);
    if addresses.inputs.target.order.is_big() && page_ends.clone().next().is_some() {
        swap_records(data.to_mut(), &[2]);
    }
    page_ends
        .filter_map(|offset| examine(core, section, &data, offset, start.wrapping_add(offset), addresses))
        .collect()
}

/// `data` has the section as little-endian halfwords.
fn examine(
    core: &Core,
    section: SectionId,
    data: &[u8],
    offset: u64,
    place: u64,
    addresses: &Addresses<'_>,
) -> Option<(Patch, u64)> {
    let (inputs, at) = (addresses.inputs, offset as usize);
    let (mut form, kind) = decode(load_thumb(data, at).ok()?)?;
    let before = at.checked_sub(4)?;
    load_thumb(data, before).ok().filter(|&other| is_wide((other >> 16).into()) && !is_branch_or_control(other))?;
    // A halfword that cannot start a 32-bit instruction ends one, so the run before `before` must be of whole ones.
    let code = thumb_code_around(inputs, section, offset).filter(|&code| code as usize <= before)?;
    let earlier = (code as usize..before).step_by(2).rev();
    if earlier.take_while(|&at| load(data, at, 2).is_ok_and(is_wide)).count() % 2 != 0 {
        return None;
    }
    let (mut addend, mut base) = (encoded_addend(kind, data, at).ok()?, place);
    if let Some(relocation) = inputs.relocations(section).iter().find(|own| own.offset == offset && own.kind.0 != 0) {
        let (branch, key) =
            (Branch::of(relocation.kind)?, inputs.key(inputs.sections[section].file, relocation.symbol));
        addend = inputs.addend(section, &relocation).ok()?;
        let callee = addresses.callee(key, addend);
        if !callee.is_defined()
            || branches::veneer_for(BranchSite { branch, section, place, target: key, addend }, addresses, core)
                .is_some()
        {
            return None;
        }
        if let (Branch::ThumbCall, Some(is_thumb)) = (branch, branches::targets_thumb(&callee, core)) {
            form = if is_thumb { Form::Call } else { Form::CallToArm };
        }
        base = callee.address & !1;
    }
    let target = base.wrapping_add_signed(addend + 4) & if form == Form::CallToArm { !3 } else { !0 };
    (target / PAGE == place / PAGE).then_some((Patch { section, offset, form }, target))
}

impl Patch {
    pub fn size(self) -> u64 {
        if matches!(self.form, Form::Conditional(_)) { 10 } else { 4 }
    }

    pub fn is_thumb(self) -> bool {
        self.form != Form::CallToArm
    }
}

/// A 32-bit Thumb branch with these opcode bits.
fn put_branch(out: &mut [u8], at: usize, opcode: u32, from: u64, to: u64) -> Applied {
    store_thumb(out, at, long_thumb_branch(opcode, signed(to.wrapping_sub(from).wrapping_sub(4) as i64, 25)?))
}

impl Detour {
    /// Sends the branch, in its relocated section, to the patch.
    pub fn divert(&self, relocator: &mut Relocator<'_>, out: &mut [u8]) {
        let (offset, place) = (self.patch.offset, relocator.address.wrapping_add(self.patch.offset));
        let (opcode, from) = match self.patch.form {
            Form::Jump | Form::Conditional(_) => (0x9000, place),
            Form::Call => (0xd000, place),
            Form::CallToArm => (0xc000, place & !3),
        };
        if put_branch(out, offset as usize, opcode, from, self.address).is_err() {
            let problem = Problem::Other("the section is too large for the Cortex-A8 erratum to be worked around here");
            relocator.report(Relocation { offset, kind: elf::R_ARM_THM_JUMP24, symbol: 0, addend: 0 }, problem);
        } else if relocator.image.inputs.target.order.is_big() {
            swap_records(&mut out[offset as usize..][..4], &[2]);
        }
    }

    /// `out` starts at the patch.
    pub fn write(&self, addresses: &Addresses<'_>, out: &mut [u8]) -> Applied {
        let (address, target) = (self.address, self.target);
        match self.patch.form {
            Form::Jump | Form::Call => put_branch(out, 0, 0x9000, address, target),
            Form::CallToArm => {
                let distance = signed(target.wrapping_sub(address).wrapping_sub(8) as i64, 26)?;
                store(out, 0, (0xea00_0000 | bits(distance, 25, 2)).into(), 4)
            }
            // b<condition>.n 1f; b.w back; 1: b.w target
            Form::Conditional(condition) => {
                let back = addresses.of_offset(self.patch.section, self.patch.offset + 4).unwrap_or(0);
                store(out, 0, 0xd001 | u64::from(condition) << 8, 2)?;
                put_branch(out, 2, 0x9000, address.wrapping_add(2), back)?;
                put_branch(out, 6, 0x9000, address.wrapping_add(6), target)
            }
        }
    }
}
