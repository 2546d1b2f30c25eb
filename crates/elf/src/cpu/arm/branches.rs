//! Branches and calls: whether each reaches its target directly, and the veneer that it takes if not.

use std::hash::Hash;

use object::elf::{self, RelocationType};
use tsugi_layout::SectionId;
use tsugi_machine_code::mapping::Mapping;

use super::attributes::Core;
use super::plt::FROM_THUMB;
use super::relocate::{put_thumb_immediate, store_thumb};
use super::{Arm, thumb_code_around};
use crate::addresses::Addresses;
use crate::cpu::veneers::Veneer;
use crate::format::{Applied, aligned, bits, fits_signed, load32, patch, signed, store};
use crate::image::Site;
use crate::inputs::{EXECUTE_ONLY, OwnSymbol, Place, Status, SymbolKey, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Branch {
    ArmCall,
    ArmJump,
    ThumbCall,
    ThumbJump,
    ThumbConditional,
}

impl Branch {
    #[inline(always)]
    pub fn of(kind: RelocationType) -> Option<Self> {
        Some(match kind {
            elf::R_ARM_CALL => Self::ArmCall,
            elf::R_ARM_JUMP24 | elf::R_ARM_PLT32 | elf::R_ARM_PC24 => Self::ArmJump,
            elf::R_ARM_THM_PC22 => Self::ThumbCall,
            elf::R_ARM_THM_JUMP24 => Self::ThumbJump,
            elf::R_ARM_THM_JUMP19 => Self::ThumbConditional,
            _ => return None,
        })
    }

    fn is_thumb(self) -> bool {
        !matches!(self, Self::ArmCall | Self::ArmJump)
    }

    /// How far ahead of the instruction the program counter reads. The addend makes up for it.
    pub fn lead(self) -> i64 {
        if self.is_thumb() { 4 } else { 8 }
    }

    fn width(self, core: &Core) -> u32 {
        match self {
            Self::ArmCall | Self::ArmJump => 26,
            Self::ThumbCall | Self::ThumbJump => 23 + 2 * u32::from(core.has_long_calls),
            Self::ThumbConditional => 21,
        }
    }
}

#[derive(Clone, Copy)]
enum Part {
    Thumb(u16),
    Thumb2(u32),
    Arm(u32),
    /// Puts the target in a register, without a literal.
    BuildAddress(Builder),
    /// The same for its distance from these instructions, less the given number.
    BuildDistance(Builder, u32),
    ArmBranch,
    Address,
    /// The target's distance from this word, plus the given number.
    Distance(i32),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Builder {
    /// `movw ip` and `movt ip`.
    Arm,
    Thumb2,
    /// `movs r0`, and three times `lsls r0` and `adds r0`.
    Baseline,
}

impl Builder {
    fn code(self, value: u32) -> u128 {
        let halves = [value & 0xffff, value >> 16];
        let [low, high] = match self {
            Self::Arm => [(0xe300_c000, halves[0]), (0xe340_c000, halves[1])]
                .map(|(opcode, half)| opcode | (half >> 12) << 16 | half & 0xfff),
            Self::Thumb2 => [(0xf240_0c00, halves[0]), (0xf2c0_0c00, halves[1])]
                .map(|(opcode, half)| put_thumb_immediate(opcode, half).rotate_left(16)),
            Self::Baseline => {
                let [a, b, c, d] = value.to_be_bytes().map(u128::from);
                let code = [0x2000 | a, 0x0200, 0x3000 | b, 0x0200, 0x3000 | c, 0x0200, 0x3000 | d];
                return code.iter().rfold(0, |later, instruction| later << 16 | instruction);
            }
        };
        u128::from(high) << 32 | u128::from(low)
    }
}

impl Part {
    fn size(self) -> u64 {
        match self {
            Self::Thumb(_) => 2,
            Self::BuildAddress(Builder::Baseline) | Self::BuildDistance(Builder::Baseline, _) => 14,
            Self::BuildAddress(_) | Self::BuildDistance(..) => 8,
            _ => 4,
        }
    }

    /// The mapping symbol that tells a disassembler what this is.
    fn mapping(self) -> Mapping<'static> {
        match self {
            Self::BuildAddress(Builder::Arm) | Self::BuildDistance(Builder::Arm, _) => Mapping::Arm,
            Self::Thumb(_) | Self::Thumb2(_) | Self::BuildAddress(_) | Self::BuildDistance(..) => Mapping::Thumb,
            Self::Arm(_) | Self::ArmBranch => Mapping::Arm,
            Self::Address | Self::Distance(_) => Mapping::Data,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Body {
    /// `ldr pc`, which switches sets from Armv5 on.
    LoadPc,
    LoadAndExchange,
    ShortBranch,
    RelativeToArm,
    RelativeExchange,
    ThumbBaseline,
    ThumbBaselineRelative,
    ThumbLoadPc,
    ExecuteOnly(Builder),
    ExecuteOnlyRelative(Builder),
}

#[derive(Clone, Copy, Eq)]
pub struct Kind {
    /// It starts in Thumb and switches to Arm for its body.
    leaves_thumb: bool,
    body: Body,
    is_from_thumb: bool,
    targets_thumb: bool,
}

/// Callers in both sets share a veneer if its code is the same. The first one gives it its name.
impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        (self.leaves_thumb, self.body) == (other.leaves_thumb, other.body)
    }
}

impl std::hash::Hash for Kind {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (self.leaves_thumb, self.body).hash(state);
    }
}

impl Kind {
    fn parts(self) -> impl Iterator<Item = Part> {
        use Part::{Address, Arm, ArmBranch, BuildAddress, BuildDistance, Distance, Thumb, Thumb2};
        const BX_IP: Part = Arm(0xe12f_ff1c);
        let body: &[Part] = match self.body {
            Body::LoadPc => &[Arm(0xe51f_f004), Address],
            Body::LoadAndExchange => &[Arm(0xe59f_c000), BX_IP, Address],
            Body::ShortBranch => &[ArmBranch],
            // ldr ip, [pc]; add pc, pc, ip
            Body::RelativeToArm if self.leaves_thumb => &[Arm(0xe59f_c000), Arm(0xe08c_f00f), Distance(-4)],
            Body::RelativeToArm => &[Arm(0xe59f_c000), Arm(0xe08f_f00c), Distance(-4)],
            // ldr ip, [pc, #4]; add ip, pc, ip
            Body::RelativeExchange => &[Arm(0xe59f_c004), Arm(0xe08f_c00c), BX_IP, Distance(0)],
            // push {r0}; ldr r0, [pc, #8]; mov ip, r0; pop {r0}; bx ip; nop
            Body::ThumbBaseline => {
                &[Thumb(0xb401), Thumb(0x4802), Thumb(0x4684), Thumb(0xbc01), Thumb(0x4760), Thumb(0xbf00), Address]
            }
            // push {r0}; ldr r0, [pc, #8]; mov ip, pc; add ip, r0; pop {r0}; bx ip
            Body::ThumbBaselineRelative => {
                &[Thumb(0xb401), Thumb(0x4802), Thumb(0x46fc), Thumb(0x4484), Thumb(0xbc01), Thumb(0x4760), Distance(4)]
            }
            Body::ThumbLoadPc => &[Thumb2(0xf85f_f000), Address],
            Body::ExecuteOnly(Builder::Arm) => &[BuildAddress(Builder::Arm), BX_IP],
            Body::ExecuteOnly(Builder::Thumb2) => &[BuildAddress(Builder::Thumb2), Thumb(0x4760)],
            // push {r0}; ...; mov ip, r0; pop {r0}; bx ip
            Body::ExecuteOnly(Builder::Baseline) => {
                &[Thumb(0xb401), BuildAddress(Builder::Baseline), Thumb(0x4684), Thumb(0xbc01), Thumb(0x4760)]
            }
            // Each of these adds pc to what it has built.
            Body::ExecuteOnlyRelative(Builder::Arm) => &[BuildDistance(Builder::Arm, 16), Arm(0xe08c_c00f), BX_IP],
            Body::ExecuteOnlyRelative(Builder::Thumb2) => {
                &[BuildDistance(Builder::Thumb2, 12), Thumb(0x44fc), Thumb(0x4760)]
            }
            Body::ExecuteOnlyRelative(Builder::Baseline) => &[
                Thumb(0xb401),
                BuildDistance(Builder::Baseline, 18),
                Thumb(0x4478),
                Thumb(0x4684),
                Thumb(0xbc01),
                Thumb(0x4760),
            ],
        };
        // bx pc; and a branch back, which is never reached
        let prefix: &[Part] = if self.leaves_thumb { &[Thumb(0x4778), Thumb(0xe7fd)] } else { &[] };
        prefix.iter().chain(body).copied()
    }

    /// GNU ld's number for this kind, which is part of the name that it sorts by.
    pub fn gnu_number(self, core: &Core) -> u32 {
        match (self.body, self.leaves_thumb) {
            (Body::LoadPc, false) => 1,
            (Body::LoadAndExchange, false) => 2,
            (Body::ThumbBaseline, _) => 3,
            (Body::LoadAndExchange, true) => 4,
            (Body::LoadPc, true) => 5,
            (Body::ShortBranch, _) => 6,
            (Body::RelativeToArm, false) => 7,
            (Body::RelativeExchange, false) if core.has_blx => 8,
            (Body::RelativeExchange, true) => 9,
            (Body::RelativeExchange, false) => 10,
            (Body::RelativeToArm, true) => 11,
            (Body::ThumbBaselineRelative, _) => 12,
            (Body::ThumbLoadPc, _) => 22,
            (Body::ExecuteOnly(_) | Body::ExecuteOnlyRelative(_), _) => 23,
        }
    }

    pub fn size(self) -> u64 {
        self.parts().map(Part::size).sum()
    }

    pub fn has_literal(self) -> bool {
        self.parts().any(|part| part.mapping() == Mapping::Data)
    }

    fn starts_in_thumb(self) -> bool {
        self.parts().next().is_some_and(|first| first.mapping() == Mapping::Thumb)
    }
}

/// Whether a branch's target is Thumb code. Only a function's symbol tells; a script's address is taken to be Arm's
/// unless it is odd, or is another name for a mere label.
pub fn targets_thumb(callee: &Value, core: &Core) -> Option<bool> {
    let is_told = matches!(callee.kind, elf::STT_FUNC | elf::STT_GNU_IFUNC)
        || (callee.is_scripted && (!callee.is_alias || callee.address & 1 != 0));
    is_told.then_some(callee.pointer() & 1 != 0 || core.is_thumb_only)
}

/// A Thumb branch that cannot switch sets enters an IFUNC symbol's stub by the Thumb code in front of it.
#[inline(always)]
fn entered(callee: Value, branch: Branch, addresses: &Addresses<'_>, core: &Core) -> Value {
    let takes_prefix = callee.kind == elf::STT_GNU_IFUNC
        && callee.status == Status::Placed
        && !callee.is_scripted
        && !addresses.inputs.linkage.is_dynamic
        && branch.is_thumb()
        && !core.is_thumb_only
        && !(branch == Branch::ThumbCall && core.has_blx);
    if takes_prefix {
        Value { address: callee.address.wrapping_sub(FROM_THUMB.code.len() as u64), is_thumb: true, ..callee }
    } else {
        callee
    }
}

fn veneer_kind(
    branch: Branch,
    callee: &Value,
    distance: i64,
    is_execute_only: bool,
    lies_in_thumb: impl FnOnce() -> bool,
    core: &Core,
) -> Option<Kind> {
    let told = targets_thumb(callee, core);
    let can_switch = core.has_blx && matches!(branch, Branch::ArmCall | Branch::ThumbCall);
    let is_direct = fits_signed(distance, branch.width(core))
        && (can_switch || told.is_none_or(|is_thumb| is_thumb == branch.is_thumb()));
    if is_direct || callee.kind == elf::STT_SECTION || callee.is_missing() || callee.status == Status::Dropped {
        return None;
    }
    let targets_thumb = told.unwrap_or_else(|| core.is_thumb_only || callee.address & 1 != 0 || lies_in_thumb());
    let leaves_thumb = branch.is_thumb() && !can_switch && !core.is_thumb_only;
    let body = match (core.needs_relative_veneers, targets_thumb) {
        (true, _) if core.is_thumb_only => Body::ThumbBaselineRelative,
        (false, _) if core.is_thumb_only && core.has_thumb2 => Body::ThumbLoadPc,
        (false, _) if core.is_thumb_only => Body::ThumbBaseline,
        (true, true) => Body::RelativeExchange,
        (true, false) => Body::RelativeToArm,
        (false, true) if leaves_thumb || !core.has_blx => Body::LoadAndExchange,
        (false, false) if leaves_thumb && fits_signed(distance, 23) => Body::ShortBranch,
        (false, _) => Body::LoadPc,
    };
    let usual = Kind { leaves_thumb, body, is_from_thumb: branch.is_thumb(), targets_thumb };
    let builder = match (branch.is_thumb() || core.is_thumb_only, core.has_movw) {
        _ if !is_execute_only || !usual.has_literal() => return Some(usual),
        (true, true) => Builder::Thumb2,
        (false, true) => Builder::Arm,
        _ if core.is_thumb_only => Builder::Baseline,
        // No compiler makes execute-only code for the other cores.
        _ => return Some(usual),
    };
    let body =
        if core.needs_relative_veneers { Body::ExecuteOnlyRelative(builder) } else { Body::ExecuteOnly(builder) };
    Some(Kind { leaves_thumb: false, body, ..usual })
}

/// One branch instruction, once it has an address.
#[derive(Clone, Copy)]
pub struct BranchSite {
    pub branch: Branch,
    pub section: SectionId,
    pub place: u64,
    pub target: SymbolKey,
    /// As the instruction has it, less its lead.
    pub addend: i64,
}

/// The veneer that a branch needs, if any.
pub fn veneer_for(
    BranchSite { branch, section, place, target, addend }: BranchSite,
    addresses: &Addresses<'_>,
    core: &Core,
) -> Option<Veneer<Kind>> {
    let callee = entered(addresses.callee(target, addend), branch, addresses, core);
    let distance = (callee.address & !1).wrapping_add_signed(addend).wrapping_sub(place) as i64;
    let is_execute_only = addresses.inputs.sections[section].flags & EXECUTE_ONLY != 0;
    // A veneer must choose an instruction set, even for a label that has no type.
    let lies_in_thumb = || {
        let label = if let SymbolKey::Global(id) = target { SymbolKey::Global(addresses.model_of(id)) } else { target };
        let definition = addresses.inputs.definition_of(label);
        matches!(definition.place, Place::Section(home) if thumb_code_around(addresses.inputs, home, definition.value).is_some())
    };
    veneer_kind(branch, &callee, distance, is_execute_only, lies_in_thumb, core).map(|kind| Veneer {
        target,
        addend: addend + branch.lead(),
        kind,
    })
}

impl Arm {
    #[inline(always)]
    pub(super) fn apply_branch(&self, branch: Branch, section: SectionId, site: &Site<'_>, out: &mut [u8]) -> Applied {
        let callee = entered(site.callee(), branch, &site.image.addresses, &self.core);
        if callee.status == Status::WeakUndefined && !callee.is_dynamic && branch != Branch::ThumbConditional {
            return self.skip_call(branch, out, site.at);
        }
        let from = BranchSite { branch, section, place: site.place, target: site.key(), addend: site.addend };
        self.encode_branch(from, callee, site, out)
    }

    #[inline(always)]
    pub(super) fn encode_branch(&self, from: BranchSite, callee: Value, site: &Site<'_>, out: &mut [u8]) -> Applied {
        let (core, addresses, BranchSite { branch, section, addend, .. }) = (&self.core, &site.image.addresses, from);
        let veneer = veneer_for(from, addresses, core);
        let through = veneer.and_then(|veneer| Some((self.pools.address_of(section, veneer, addresses)?, veneer.kind)));
        let (target, is_thumb) = match through {
            Some((address, kind)) => (address.wrapping_sub(branch.lead() as u64), Some(kind.starts_in_thumb())),
            None => ((callee.address & !1).wrapping_add_signed(addend), targets_thumb(&callee, core)),
        };
        let reach = |distance| signed(distance, branch.width(core));
        match branch {
            Branch::ArmCall | Branch::ArmJump => {
                let (old, distance) = (load32(out, site.at)?, reach(site.distance_to(target))?);
                let was_blx = old >> 28 == 0xf;
                let opcode = match is_thumb.unwrap_or(was_blx) {
                    true if branch == Branch::ArmCall => 0xfa | bits(distance, 1, 1),
                    _ if was_blx => 0xeb,
                    _ => old >> 24,
                };
                let distance = aligned(distance, if opcode >> 4 == 0xf { 2 } else { 4 })?;
                store(out, site.at, (opcode << 24 | bits(distance, 25, 2)).into(), 4)
            }
            Branch::ThumbCall if !is_thumb.unwrap_or(load32(out, site.at)? & 0x1000_0000 != 0) => {
                // BLX counts from the word that holds it.
                store_thumb(out, site.at, long_thumb_branch(0xc000, reach((site.distance_to(target) + 2) & !3)?))
            }
            Branch::ThumbCall => store_thumb(out, site.at, long_thumb_branch(0xd000, reach(site.distance_to(target))?)),
            Branch::ThumbJump => store_thumb(out, site.at, long_thumb_branch(0x9000, reach(site.distance_to(target))?)),
            Branch::ThumbConditional => {
                let d = reach(site.distance_to(target))?;
                patch(out, site.at, 2, 0x043f, bits(d, 20, 20) << 10 | bits(d, 17, 12))?;
                patch(out, site.at + 2, 2, 0x2fff, bits(d, 18, 18) << 13 | bits(d, 19, 19) << 11 | bits(d, 11, 1))
            }
        }
    }

    /// A call to a weak function that is missing does nothing.
    fn skip_call(&self, branch: Branch, out: &mut [u8], at: usize) -> Applied {
        if branch.is_thumb() {
            return store_thumb(out, at, if self.core.has_thumb2 { 0xf3af_8000 } else { 0xe000_bf00 });
        }
        let condition = (load32(out, at)? >> 28).min(0xe) << 28;
        store(out, at, (condition | if self.core.has_arm_nop { 0x0320_f000 } else { 0x01a0_0000 }).into(), 4)
    }
}

/// `BL`, `BLX` or `B.W`, by the opcode bits of the second halfword.
pub fn long_thumb_branch(opcode: u32, d: i64) -> u32 {
    let sign = bits(d, 24, 24);
    (0xf000 | sign << 10 | bits(d, 21, 12)) << 16
        | opcode
        | (bits(d, 23, 23) ^ sign ^ 1) << 13
        | (bits(d, 22, 22) ^ sign ^ 1) << 11
        | bits(d, 11, 1)
}

pub fn write_veneer(veneer: &Veneer<Kind>, address: u64, addresses: &Addresses<'_>, out: &mut [u8]) {
    let callee = addresses.callee(veneer.target, veneer.addend);
    let target = callee.address.wrapping_add_signed(veneer.addend) as u32 | u32::from(veneer.kind.targets_thumb);
    let mut at = 0;
    for part in veneer.kind.parts() {
        let distance = target.wrapping_sub(address as u32).wrapping_sub(at as u32);
        let bytes: u128 = match part {
            Part::Thumb(instruction) => instruction.into(),
            Part::Thumb2(instruction) => instruction.rotate_left(16).into(),
            Part::Arm(instruction) => instruction.into(),
            Part::BuildAddress(builder) => builder.code(target),
            Part::BuildDistance(builder, lead) => builder.code(distance.wrapping_sub(lead)),
            Part::ArmBranch => (0xea00_0000 | bits(distance.wrapping_sub(8).into(), 25, 2)).into(),
            Part::Address => target.into(),
            Part::Distance(bias) => distance.wrapping_add_signed(bias).into(),
        };
        let size = part.size() as usize;
        out[at..at + size].copy_from_slice(&bytes.to_le_bytes()[..size]);
        at += size;
    }
}

/// The veneer's own name, and its mapping symbols.
pub fn symbols(veneer: &Veneer<Kind>, section: SectionId, start: u64, addresses: &Addresses<'_>) -> Vec<OwnSymbol> {
    let kind = veneer.kind;
    let suffix: &[u8] = match (kind.is_from_thumb, kind.targets_thumb) {
        (true, false) => b"_from_thumb",
        (false, true) => b"_from_arm",
        _ => b"_veneer",
    };
    let name = [b"__", addresses.inputs.name_of(veneer.target), suffix].concat();
    let mut symbols = vec![OwnSymbol {
        name,
        section,
        offset: start | u64::from(kind.starts_in_thumb()),
        size: kind.size(),
        kind: elf::STT_FUNC,
    }];
    let (mut offset, mut current) = (start, None);
    for part in kind.parts() {
        if current.replace(part.mapping()) != Some(part.mapping()) {
            symbols.push(OwnSymbol::mapping(part.mapping(), section, offset));
        }
        offset += part.size();
    }
    symbols
}
