//! Thread-local descriptors. Code loads a literal, the descriptor's distance, and calls a trampoline that the linker
//! makes. In an executable the literal becomes the variable's offset or its slot's distance, and the call goes.

use object::elf::{self, RelocationType};
use tsugi_layout::{InputSection, Matcher, SectionId};

use super::branches::long_thumb_branch;
use super::relocate::store_thumb;
use crate::cpu::tls_slot;
use crate::cpu::veneers::code_section;
use crate::format::{Applied, Problem, bits, signed, store};
use crate::image::Site;
use crate::inputs::{Body, Inputs};
use crate::target::Slot;

/// add r0, lr, r0; ldr r1, [r0, #4]; bx r1
const TRAMPOLINE: [u32; 3] = [0xe08e_0000, 0xe590_1004, 0xe12f_ff11];

pub fn is_part(kind: RelocationType) -> bool {
    matches!(kind, elf::R_ARM_TLS_GOTDESC | elf::R_ARM_TLS_CALL | elf::R_ARM_THM_TLS_CALL)
}

pub fn add_trampoline(inputs: &mut Inputs, matcher: &Matcher) -> SectionId {
    let code = TRAMPOLINE.map(u32::to_le_bytes).concat();
    let section = InputSection { size: code.len() as u64, ..code_section(b".text.tls_trampoline", 4) };
    inputs.add_section(section, Body::of(code), Some(matcher))
}

pub fn apply(site: &Site<'_>, trampoline: Option<SectionId>, out: &mut [u8]) -> Applied {
    let slot = tls_slot(Slot::TlsDescriptor, || site.value, site.image.inputs.linkage);
    let is_thumb = site.relocation.kind == elf::R_ARM_THM_TLS_CALL;
    let word = match slot {
        _ if site.relocation.kind == elf::R_ARM_TLS_GOTDESC => literal(site, slot)?,
        Some(Slot::TlsDescriptor) => {
            let target = trampoline.and_then(|id| site.image.layout.state.address_of(id));
            let distance = site.distance_to(target.ok_or(Problem::Other("the script discards its trampoline"))?);
            if is_thumb {
                return store_thumb(out, site.at, long_thumb_branch(0xc000, signed((distance - 2) & !3, 25)?));
            }
            0xeb00_0000 | bits(signed(distance - 8, 26)?, 25, 2)
        }
        // add r0, pc; ldr r0, [r0]
        Some(_) if is_thumb => 0x6800_4478,
        // ldr r0, [pc, r0]
        Some(_) => 0xe79f_0000,
        // mov r8, r8, twice
        None if is_thumb => 0x46c0_46c0,
        // mov r0, r0
        None => 0xe1a0_0000,
    };
    store(out, site.at, word.into(), 4)
}

/// The addend is the literal's distance from the call, plus one in Thumb code.
fn literal(site: &Site<'_>, slot: Option<Slot>) -> Applied<u32> {
    let Some(slot) = slot else { return Ok((site.thread_offset()? - site.addend) as u32) };
    let is_thumb = site.addend & 1;
    // How far past the call the register points that the literal is added to.
    let lead = if slot == Slot::TlsDescriptor { 4 + is_thumb } else { 8 - 4 * is_thumb };
    Ok((site.distance_to(site.slot(slot)?) - is_thumb - lead) as u32)
}
