//! Thread-local sequences, and the cheaper ones that they become in an executable.

use object::elf::{self, RelocationType};

use super::NOPS;
use super::apx;
use crate::cpu::tls_slot;
use crate::cpu::x86::UNKNOWN_SEQUENCE;
use crate::format::{Applied, Problem, signed, store, store_bytes};
use crate::image::Site;
use crate::target::Slot;

/// mov %fs:0, %rax
const LOAD_THREAD_POINTER: [u8; 9] = [0x64, 0x48, 0x8b, 0x04, 0x25, 0, 0, 0, 0];

pub fn requested_slot(kind: RelocationType) -> Option<Slot> {
    Some(match kind {
        elf::R_X86_64_TLSGD => Slot::TlsPair,
        elf::R_X86_64_TLSLD => Slot::Module,
        elf::R_X86_64_GOTTPOFF => Slot::TlsOffset,
        elf::R_X86_64_GOTPC32_TLSDESC | elf::R_X86_64_TLSDESC_CALL => Slot::TlsDescriptor,
        _ => return apx::requested_slot(kind),
    })
}

/// Returns how many further relocations it has dealt with.
pub fn apply(site: &Site<'_>, out: &mut [u8]) -> Applied<usize> {
    let (kind, at) = (site.relocation.kind, site.at);
    let requested = requested_slot(kind).ok_or(Problem::Unsupported)?;
    let slot = match apx::keeps_slot(kind, &out[..at]) {
        true => Some(requested),
        false => tls_slot(requested, || site.value, site.image.inputs.linkage),
    };
    if kind == elf::R_X86_64_TLSDESC_CALL {
        return if slot == Some(requested) { Ok(0) } else { store_bytes(out, at, &[0x66, 0x90]).map(|()| 0) };
    }
    // The field's value, if the field is `later` bytes further on. A constant does without the addend's -4.
    let operand = |later: i64| match slot {
        Some(slot) => signed(site.distance_to(site.slot(slot)?) - later, 32),
        None => signed(site.thread_offset()? + 4, 32),
    };
    if slot == Some(requested) {
        return store(out, at, operand(0)? as u64, 4).map(|()| 0);
    }
    if apx::requested_slot(kind).is_some() {
        let start = if slot.is_some() { apx::with_load(&out[..at]) } else { apx::with_immediate(kind, &out[..at]) };
        let start = start.ok_or(UNKNOWN_SEQUENCE)?;
        store_bytes(out, at - start.len(), &start)?;
        return store(out, at, operand(0)? as u64, 4).map(|()| 0);
    }
    let &[prefix, opcode, operands] = out[..at].last_chunk().ok_or(UNKNOWN_SEQUENCE)?;
    let call = out.get(at + 4..).and_then(<[u8]>::first_chunk::<4>).copied();
    let (extension, register) = (prefix >> 2 & 1, operands >> 3 & 7);
    // add slot(%rip), %rax; or lea offset(%rax), %rax
    let add: &[u8] = if slot.is_some() { &[0x48, 0x03, 0x05] } else { &[0x48, 0x8d, 0x80] };
    let replacement = match (requested, [prefix, opcode, operands], call) {
        (
            Slot::TlsPair,
            [0x48, 0x8d, 0x3d],
            Some([0x66, 0x66, 0x48, 0xe8] | [0x66, 0x48, 0xff, 0x15] | [0x66, 0x48, 0x67, 0xe8]),
        ) if at >= 4 => {
            store_bytes(out, at - 4, &[&LOAD_THREAD_POINTER, add].concat())?;
            return store(out, at + 8, operand(8)? as u64, 4).map(|()| 1);
        }
        // The large model calls through a register: movabs $offset, %rax; add %base, %rax; call *%rax
        (Slot::TlsPair | Slot::Module, [0x48, 0x8d, 0x3d], Some([0x48, 0xb8, ..]))
            if out.get(at + 17..at + 19) == Some(&[0xff, 0xd0]) =>
        {
            if requested == Slot::Module {
                return store_bytes(out, at - 3, &[&[0x66; 3], NOPS[9], &LOAD_THREAD_POINTER].concat()).map(|()| 1);
            }
            store_bytes(out, at - 3, &[&LOAD_THREAD_POINTER, NOPS[6], NOPS[5]].concat())?;
            store_bytes(out, at + 6, add)?;
            return store(out, at + 9, operand(9)? as u64, 4).map(|()| 1);
        }
        (Slot::Module, [0x48, 0x8d, 0x3d], Some([call @ (0xe8 | 0xff | 0x67), ..])) => {
            let padding = &[0x66; 4][..if call == 0xe8 { 3 } else { 4 }];
            return store_bytes(out, at - 3, &[padding, &LOAD_THREAD_POINTER].concat()).map(|()| 1);
        }
        (Slot::TlsDescriptor, [0x48 | 0x4c, 0x8d, _], _) if slot.is_some() => [prefix, 0x8b, operands],
        (Slot::TlsDescriptor, [0x48 | 0x4c, 0x8d, _], _) | (Slot::TlsOffset, [0x48 | 0x4c, 0x8b, _], _) => {
            [0x48 | extension, 0xc7, 0xc0 | register]
        }
        // An `add` becomes `lea`, which cannot take %rsp or %r12 as its base in the same length.
        (Slot::TlsOffset, [0x48 | 0x4c, 0x03, _], _) if register == 4 => [0x48 | extension, 0x81, 0xc0 | register],
        (Slot::TlsOffset, [0x48 | 0x4c, 0x03, _], _) => [prefix | extension, 0x8d, 0x80 | register << 3 | register],
        _ => return Err(UNKNOWN_SEQUENCE),
    };
    store_bytes(out, at - 3, &replacement)?;
    store(out, at, operand(0)? as u64, 4).map(|()| 0)
}
