//! The PLT, in Arm code. Lazy binding takes the slot's address in ip.

use object::elf;
use tsugi_machine_code::mapping::Mapping;

use crate::format::{Applied, bits};
use crate::inputs::{Inputs, OwnSymbol};
use crate::target::{Abi, Stub};

pub fn abi() -> Abi {
    Abi {
        interpreter: "/lib/ld-linux-armhf.so.3",
        relative: elf::R_ARM_RELATIVE,
        resolve: elf::R_ARM_IRELATIVE,
        pointer: elf::R_ARM_ABS32,
        address_slot: elf::R_ARM_GLOB_DAT,
        call_slot: elf::R_ARM_JUMP_SLOT,
        copy: elf::R_ARM_COPY,
        module: elf::R_ARM_TLS_DTPMOD32,
        module_offset: elf::R_ARM_TLS_DTPOFF32,
        thread_offset: elf::R_ARM_TLS_TPOFF32,
        descriptor: elf::R_ARM_TLS_DESC,
        header_size: 20,
        stub_size: 16,
        header,
        stub,
        lazy_offset: None,
        indirect_stubs: None,
        is_thumb: false,
    }
}

/// push {lr}; ldr lr, 1f; add lr, pc, lr; ldr pc, [lr, #8]!; 1: the distance to the slots
fn header(address: u64, slots: u64) -> Applied<Vec<u8>> {
    let distance = slots.wrapping_sub(address).wrapping_sub(16) as u32;
    Ok([0xe52d_e004, 0xe59f_e004, 0xe08f_e00e, 0xe5be_f008, distance].map(u32::to_le_bytes).concat())
}

/// Three `add`s bring ip near the slot, at any distance; then ldr pc, [ip, #rest]!
fn stub(stub: Stub) -> Applied<Vec<u8>> {
    let d = stub.slot.wrapping_sub(stub.address).wrapping_sub(8) as i64;
    let code = [
        0xe28f_c200 | bits(d, 31, 28),
        0xe28c_c600 | bits(d, 27, 20),
        0xe28c_ca00 | bits(d, 19, 12),
        0xe5bc_f000 | bits(d, 11, 0),
    ];
    Ok(code.map(u32::to_le_bytes).concat())
}

/// Every kind of header ends in a literal, and so do stubs that are longer than 16 bytes.
pub fn mapping_symbols(abi: &Abi, inputs: &Inputs) -> Vec<OwnSymbol> {
    let code = if abi.is_thumb { Mapping::Thumb } else { Mapping::Arm };
    let mut stubs: Vec<_> = inputs.stubs.values().map(|&(section, entry, _)| (section, entry & !1)).collect();
    stubs.sort_unstable();
    let mut symbols = Vec::new();
    for table in stubs.chunk_by(|a, b| a.0 == b.0) {
        let (section, first) = table[0];
        let mut mark = |mapping, offset| symbols.push(OwnSymbol::mapping(mapping, section, offset));
        if first != 0 {
            mark(code, 0);
            mark(Mapping::Data, first - 4);
        }
        if abi.stub_size == 16 {
            mark(code, first);
            continue;
        }
        for &(_, start) in table {
            mark(code, start);
            mark(Mapping::Data, start + 16);
        }
    }
    symbols
}
