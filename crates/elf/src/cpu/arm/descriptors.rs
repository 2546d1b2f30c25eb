//! Thread-local descriptors. Code loads a literal, the descriptor's distance, and calls a trampoline that the linker
//! makes. In an executable the literal becomes the variable's offset or its slot's distance, and the call goes.

use object::elf::{self, RelocationType};
use tsugi_layout::{InputSection, Matcher, SectionId};

use super::Arm;
use super::branches::{Branch, BranchSite};
use crate::cpu::tls_slot;
use crate::cpu::veneers::code_section;
use crate::format::{Applied, Problem, load, load32, store};
use crate::image::Site;
use crate::inputs::{Body, Definition, Inputs, Place, SymbolId, SymbolKey, Value};
use crate::target::{Linkage, Slot};

/// add r0, lr, r0; ldr r1, [r0, #4]; bx r1
const TRAMPOLINE: [u32; 3] = [0xe08e_0000, 0xe590_1004, 0xe12f_ff11];

/// These mark the trampoline's instructions where code has them inline.
const TLS_DESCSEQ: RelocationType = RelocationType(92);
pub const THM_TLS_DESCSEQ16: RelocationType = RelocationType(129);

const UNKNOWN_INSTRUCTION: Problem = Problem::Other("the instruction is none of those that the ABI gives");

pub fn is_part(kind: RelocationType) -> bool {
    matches!(
        kind,
        elf::R_ARM_TLS_GOTDESC | elf::R_ARM_TLS_CALL | elf::R_ARM_THM_TLS_CALL | TLS_DESCSEQ | THM_TLS_DESCSEQ16
    )
}

/// GNU ld gives a global variable a slot even where its offset is known.
pub fn slot_for(key: SymbolKey, value: Value, linkage: Linkage) -> Option<Slot> {
    let is_global = matches!(key, SymbolKey::Global(_));
    tls_slot(Slot::TlsDescriptor, || value, linkage).or(is_global.then_some(Slot::TlsOffset))
}

/// add r0, pc; ldr r1, [r0, #4]; blx r1
fn relax_inline(is_thumb: bool, slot: Option<Slot>, at: usize, out: &mut [u8]) -> Applied {
    let size = if is_thumb { 2 } else { 4 };
    let old = load(out, at, size)? as u32;
    let new = match (slot, is_thumb) {
        (Some(Slot::TlsDescriptor), _) => old,
        (None, true) => 0x46c0,
        (None, false) => 0xe1a0_0000,
        (Some(_), _) if adds_program_counter(old, is_thumb) => old,
        // The load takes the slot's first word, and the call becomes a move to r0.
        (Some(_), true) if old & 0xffc0 == 0x6840 => old & !0x40,
        (Some(_), true) if old & 0xff87 == 0x4780 => 0x4600 | old & 0x78,
        (Some(_), false) if old & 0xfff0_0fff == 0xe590_0004 => old & !4,
        (Some(_), false) if old & 0xffff_fff0 == 0xe12f_ff30 => 0xe1a0_0000 | old & 0xf,
        _ => return Err(UNKNOWN_INSTRUCTION),
    };
    store(out, at, new.into(), size)
}

fn adds_program_counter(instruction: u32, is_thumb: bool) -> bool {
    if is_thumb { instruction & 0xff78 == 0x4478 } else { instruction & 0xffff_0ff0 == 0xe08f_0000 }
}

/// It has a name, so that a call from afar can take a veneer to it.
#[derive(Clone, Copy)]
pub struct Trampoline {
    pub section: SectionId,
    symbol: SymbolId,
}

impl Trampoline {
    pub fn add(inputs: &mut Inputs, matcher: &Matcher) -> Self {
        let code = TRAMPOLINE.map(u32::to_le_bytes).concat();
        let section = InputSection { size: code.len() as u64, ..code_section(b".text.tls_trampoline", 4) };
        let (section, symbol) =
            (inputs.add_section(section, Body::of(code), Some(matcher)), inputs.intern(b"__tsugi_tls_trampoline"));
        inputs.define_own(
            symbol,
            Definition { place: Place::Section(section), value: 0, kind: elf::STT_FUNC, is_thumb: false },
        );
        Self { section, symbol }
    }

    /// The branch that a relocation of this type stands for, if it is a call of the trampoline.
    pub fn call(self, kind: RelocationType, section: SectionId, place: u64) -> Option<BranchSite> {
        let branch = match kind {
            elf::R_ARM_TLS_CALL => Branch::ArmCall,
            elf::R_ARM_THM_TLS_CALL => Branch::ThumbCall,
            _ => return None,
        };
        Some(BranchSite { branch, section, place, target: SymbolKey::Global(self.symbol), addend: -branch.lead() })
    }
}

pub fn apply(cpu: &Arm, section: SectionId, site: &Site<'_>, out: &mut [u8]) -> Applied {
    let slot = slot_for(site.key(), site.value, site.image.inputs.linkage);
    if matches!(site.relocation.kind, TLS_DESCSEQ | THM_TLS_DESCSEQ16) {
        return relax_inline(site.relocation.kind == THM_TLS_DESCSEQ16, slot, site.at, out);
    }
    let is_thumb = site.relocation.kind == elf::R_ARM_THM_TLS_CALL;
    let word = match slot {
        _ if site.relocation.kind == elf::R_ARM_TLS_GOTDESC => literal(site, slot, out)?,
        Some(Slot::TlsDescriptor) => {
            let addresses = &site.image.addresses;
            let trampoline = cpu.trampoline.filter(|own| addresses.state.address_of(own.section).is_some());
            let call = trampoline.and_then(|own| own.call(site.relocation.kind, section, site.place));
            let call = call.ok_or(Problem::Other("the script discards its trampoline"))?;
            return cpu.encode_branch(call, addresses.callee(call.target, 0), site, out);
        }
        // add r0, pc; ldr r0, [r0]
        Some(_) if is_thumb => 0x6800_4478,
        // ldr r0, [pc, r0]
        Some(_) => 0xe79f_0000,
        // nop.w
        None if is_thumb && cpu.core.has_thumb2 => 0x8000_f3af,
        // mov r8, r8, twice
        None if is_thumb => 0x46c0_46c0,
        // mov r0, r0
        None => 0xe1a0_0000,
    };
    store(out, site.at, word.into(), 4)
}

/// The addend is the literal's distance from the call, plus one in Thumb code.
fn literal(site: &Site<'_>, slot: Option<Slot>, code: &[u8]) -> Applied<u32> {
    let Some(slot) = slot else { return Ok((site.thread_offset()? - site.addend) as u32) };
    let is_thumb = site.addend & 1;
    // How far past the call the register points that the literal is added to.
    let user = load32(code, (site.at as i64 - site.addend + is_thumb) as usize);
    let is_inline = user.is_ok_and(|instruction| adds_program_counter(instruction, is_thumb != 0));
    let lead = if slot == Slot::TlsDescriptor && !is_inline { 4 + is_thumb } else { 8 - 4 * is_thumb };
    Ok((site.distance_to(site.slot(slot)?) - is_thumb - lead) as u32)
}
