//! Thread-local accesses in APX's encodings, which reach 32 registers.
//!
//! The relocation's name says how many bytes the instruction has before the field: four with a REX2 prefix, and six
//! with EVEX. To replace the memory operand by an immediate, the register must move to the other half of ModRM, and
//! each of its two extension bits to another place in the prefix.

use object::elf::{self, RelocationType};

use crate::target::Slot;

const REX2: u8 = 0xd5;
const EVEX: u8 = 0x62;

pub fn requested_slot(kind: RelocationType) -> Option<Slot> {
    Some(match kind {
        elf::R_X86_64_CODE_4_GOTTPOFF | elf::R_X86_64_CODE_5_GOTTPOFF | elf::R_X86_64_CODE_6_GOTTPOFF => {
            Slot::TlsOffset
        }
        elf::R_X86_64_CODE_4_GOTPC32_TLSDESC => Slot::TlsDescriptor,
        _ => return None,
    })
}

/// Whether this load of an offset has no form with an immediate, so that it keeps its slot in an executable too.
pub fn keeps_slot(kind: RelocationType, before: &[u8]) -> bool {
    requested_slot(kind) == Some(Slot::TlsOffset) && with_immediate(kind, before).is_none()
}

/// The bytes before the field, once the field holds the offset itself.
pub fn with_immediate(kind: RelocationType, before: &[u8]) -> Option<Vec<u8>> {
    let as_target = |operands: u8| 0xc0 | operands >> 3 & 7;
    match (kind, before) {
        (elf::R_X86_64_CODE_4_GOTTPOFF, &[.., REX2, bits, opcode @ (0x8b | 0x03), operands])
        | (elf::R_X86_64_CODE_4_GOTPC32_TLSDESC, &[.., REX2, bits, opcode @ 0x8d, operands]) => {
            // R4 and R3 become B4 and B3.
            let bits = bits & !0x55 | (bits & 0x44) >> 2;
            Some(vec![REX2, bits, if opcode == 0x03 { 0x81 } else { 0xc7 }, as_target(operands)])
        }
        // An addition. Without a third operand, opcode 1 would add to the slot.
        (elf::R_X86_64_CODE_6_GOTTPOFF, &[.., EVEX, first, second, third, opcode, operands])
            if first & 7 == 4 && (opcode == 0x03 || (opcode == 0x01 && third & 0x10 != 0)) =>
        {
            // Here R3, R4 and B3 are stored inverted, and B4 is not.
            let first = first & 0x47 | 0x90 | (first & 0x80) >> 2 | (!first & 0x10) >> 1;
            Some(vec![EVEX, first, second, third, 0x81, as_target(operands)])
        }
        _ => None,
    }
}

/// The bytes before the field, once a descriptor's address has given way to a load of the offset.
pub fn with_load(before: &[u8]) -> Option<Vec<u8>> {
    let &[.., REX2, bits, 0x8d, operands] = before else { return None };
    Some(vec![REX2, bits, 0x8b, operands])
}
