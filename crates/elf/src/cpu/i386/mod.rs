//! i386, with the 16-bit code of boot sectors and real mode.
//!
//! Relocations fill whole fields, which also hold their addends. No instruction addresses data by its distance, so
//! position-independent code keeps the GOT's address in a register and measures from there. Instructions never change
//! size; but a load from the GOT, or a thread-local sequence, can be rewritten in place into a cheaper one.

mod facts;
mod got_loads;
mod plt;
mod thread_local;

use object::elf::{self, RelocationType};
use tsugi_layout::SectionId;

use super::scanner::Scanner;
use super::{Cpu, Features, Joining, x86};
use crate::format::{Applied, Problem, Relocation, load, sign_extend, signed, store};
use crate::image::{Encoding, Image, Relocator, Site, is_left_to_loader};
use crate::inputs::Inputs;
use crate::target::{Abi, Slot, Target, Use};

pub struct I386;

impl Encoding for I386 {
    #[inline(always)]
    fn data_size(kind: RelocationType) -> usize {
        match kind {
            elf::R_386_NONE | elf::R_386_TLS_DESC_CALL => 0,
            elf::R_386_8 | elf::R_386_PC8 => 1,
            elf::R_386_16 | elf::R_386_PC16 => 2,
            _ => 4,
        }
    }

    #[inline(always)]
    fn addend_in_place(kind: RelocationType, bytes: &[u8], at: usize) -> Applied<i64> {
        match Self::data_size(kind) {
            0 => Ok(0),
            1 => load(bytes, at, 1).map(|field| sign_extend(field, 8)),
            2 => load(bytes, at, 2).map(|field| sign_extend(field, 16)),
            _ => load(bytes, at, 4).map(|field| sign_extend(field, 32)),
        }
    }
}

/// A field of one or two bytes, in which both the value and the value without its addend must have `width` bits.
fn store_narrow(site: &Site<'_>, out: &mut [u8], value: i64, size: usize, width: u32) -> Applied {
    signed(sign_extend((value - site.addend) as u64, 32), width)?;
    store(out, site.at, signed(value, width)? as u64, size)
}

pub const TARGETS: &[Target] = facts::TARGETS;

impl Cpu for I386 {
    fn copy(&self) -> Box<dyn Cpu> {
        Box::new(Self)
    }

    fn scan(&self, scanner: &mut Scanner<'_>) {
        let (inputs, mut skips_call) = (scanner.inputs, false);
        let is_fixed = !inputs.linkage.is_position_independent;
        let is_code = inputs.sections[scanner.section].has(elf::SHF_EXECINSTR);
        scanner.each(|scanner, relocation| match facts::use_of(relocation.kind) {
            _ if std::mem::take(&mut skips_call) => Use::Nothing,
            // Code with fixed addresses calls without `@PLT`. Code that moves may not have set the register for a stub.
            Use::Relative
                if relocation.kind == elf::R_386_PC32
                    && is_code
                    && (is_fixed || !scanner.value(relocation).is_dynamic) =>
            {
                inputs.target.use_in_code(relocation, scanner.data)
            }
            Use::Slot(Slot::Address)
                if got_loads::is_relaxed(relocation, scanner.data, scanner.key(relocation), inputs) =>
            {
                Use::Nothing
            }
            asked @ Use::Slot(requested) if requested != Slot::Address => {
                let used = scanner.thread_local(requested, relocation);
                skips_call = used != asked && matches!(requested, Slot::TlsPair | Slot::Module);
                used
            }
            used => used,
        });
        // Code finds a slot by its distance from the GOT's start.
        scanner.findings.has_got |= !scanner.findings.slots.is_empty();
    }

    fn features(&self) -> Features {
        x86::FEATURES
    }

    fn joining_of(&self, property: u32) -> Option<Joining> {
        x86::joining_of(property)
    }

    fn fit_plt(&self, usual: Abi, inputs: &Inputs, marks_branch_targets: bool) -> Abi {
        if inputs.linkage.is_position_independent { plt::movable(usual, marks_branch_targets) } else { usual }
    }

    fn relocate(&self, relocator: &mut Relocator<'_>, out: &mut [u8]) {
        let (inputs, section) = (relocator.image.inputs, relocator.section);
        let (data, is_code) = (inputs.bodies[section].data, inputs.sections[section].has(elf::SHF_EXECINSTR));
        let has_loader = is_left_to_loader(inputs, section);
        let moves = inputs.linkage.is_position_independent;
        // In an executable's code, the start of the module's block has become the thread pointer.
        let counts_from_thread = is_code && !inputs.linkage.is_shared_library;
        let (object, relocations) = (&inputs.files[relocator.file].object, inputs.relocations(section));
        let calls_resolver = |index| {
            relocations.get(index).is_some_and(|call| object.name_of(call.symbol).starts_with(b"___tls_get_addr"))
        };
        relocator.each::<Self>(out, |site, out| {
            let absolute = || sign_extend(site.target(), 32);
            let word = match site.relocation.kind {
                // The loader takes its addend from here.
                elf::R_386_32 if site.value.is_dynamic && has_loader => site.addend as u64,
                elf::R_386_PC32 if site.value.is_dynamic && has_loader && moves => site.addend as u64,
                elf::R_386_32 => site.target(),
                elf::R_386_PC32 | elf::R_386_PLT32 => site.call_distance() as u64,
                elf::R_386_16 => return store_narrow(site, out, absolute(), 2, 17).map(|()| 0),
                elf::R_386_8 => return store_narrow(site, out, absolute(), 1, 9).map(|()| 0),
                elf::R_386_PC16 => return store_narrow(site, out, site.distance(), 2, 17).map(|()| 0),
                elf::R_386_PC8 => return store(out, site.at, signed(site.distance(), 8)? as u64, 1).map(|()| 0),
                elf::R_386_GOT32 | elf::R_386_GOT32X => return got_loads::apply(site, data, is_code, out).map(|()| 0),
                elf::R_386_GOTOFF => site.target().wrapping_sub(site.got_base()?),
                elf::R_386_GOTPC => site.distance_to(site.got_base()?.wrapping_add_signed(site.addend)) as u64,
                elf::R_386_SIZE32 => x86::size(site)?,
                elf::R_386_TLS_LDO_32 if counts_from_thread => site.thread_offset()? as u64,
                elf::R_386_TLS_LDO_32 => site.module_offset()? as u64,
                elf::R_386_TLS_LE => site.thread_offset()? as u64,
                elf::R_386_TLS_LE_32 => thread_local::negated_offset(site)? as u64,
                _ => {
                    return match thread_local::apply(site, out)? {
                        1 if !calls_resolver(site.index + 1) => {
                            Err(Problem::Other("no call to `___tls_get_addr` follows it"))
                        }
                        replaced => Ok(replaced),
                    };
                }
            };
            store(out, site.at, word, 4).map(|()| 0)
        });
    }

    fn as_applied(&self, image: &Image<'_>, section: SectionId) -> Vec<Relocation> {
        let relocations = image.inputs.relocations(section).iter();
        relocations.map(|relocation| got_loads::as_applied(relocation, section, image)).collect()
    }

    /// Only no-operations that the oldest processors have.
    fn fill_code_gap(&self, gap: &mut [u8]) {
        gap.chunks_mut(2).for_each(|chunk| chunk.copy_from_slice(&[0x66, 0x90][2 - chunk.len()..]));
    }
}
