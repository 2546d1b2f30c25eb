//! The PLT, in Arm code. Lazy binding takes the slot's address in ip.

use object::elf;

use crate::format::{Applied, bits};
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
