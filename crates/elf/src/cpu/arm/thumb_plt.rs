//! The PLT for cores that run only Thumb code. As in Arm code, lazy binding takes the slot's address in ip, and that of
//! the third slot in lr.

use super::attributes::Core;
use super::relocate::put_thumb_immediate;
use crate::format::Applied;
use crate::target::{Abi, Stub};

pub fn abi(usual: Abi, core: &Core) -> Abi {
    if core.has_thumb2 {
        Abi { header_size: 16, stub_size: 16, header, stub, is_thumb: true, ..usual }
    } else {
        Abi { header_size: 20, stub_size: 20, header: baseline_header, stub: baseline_stub, is_thumb: true, ..usual }
    }
}

fn code(halves: &[u16], literal: Option<u64>) -> Applied<Vec<u8>> {
    let literal = literal.into_iter().flat_map(|word| (word as u32).to_le_bytes());
    Ok(halves.iter().flat_map(|half| half.to_le_bytes()).chain(literal).collect())
}

/// push {lr}; ldr lr, 1f; add lr, pc; ldr pc, [lr, #8]!; 1: the distance to the slots
fn header(address: u64, slots: u64) -> Applied<Vec<u8>> {
    code(&[0xb500, 0xf8df, 0xe008, 0x44fe, 0xf85e, 0xff08], Some(slots.wrapping_sub(address).wrapping_sub(10)))
}

/// movw ip; movt ip; add ip, pc; 1: ldr pc, [ip]; b 1b
fn stub(stub: Stub) -> Applied<Vec<u8>> {
    let distance = stub.slot.wrapping_sub(stub.address).wrapping_sub(12) as u32;
    let [low, high] = [put_thumb_immediate(0xf240_0c00, distance), put_thumb_immediate(0xf2c0_0c00, distance >> 16)];
    code(&[(low >> 16) as u16, low as u16, (high >> 16) as u16, high as u16, 0x44fc, 0xf8dc, 0xf000, 0xe7fc], None)
}

/// push {lr}; push {r0, r1}; ldr r0, 1f; add r0, pc; mov lr, r0; ldr r0, [r0]; str r0, [sp, #4]; pop {r0, pc}
fn baseline_header(address: u64, slots: u64) -> Applied<Vec<u8>> {
    let distance = slots.wrapping_add(8).wrapping_sub(address).wrapping_sub(10);
    code(&[0xb500, 0xb403, 0x4802, 0x4478, 0x4686, 0x6800, 0x9001, 0xbd01], Some(distance))
}

/// push {r0, r1}; ldr r0, 1f; add r0, pc; mov ip, r0; ldr r0, [r0]; str r0, [sp, #4]; pop {r0, pc}; nop
fn baseline_stub(stub: Stub) -> Applied<Vec<u8>> {
    let distance = stub.slot.wrapping_sub(stub.address).wrapping_sub(8);
    code(&[0xb403, 0x4803, 0x4478, 0x4684, 0x6800, 0x9001, 0xbd01, 0xbf00], Some(distance))
}
