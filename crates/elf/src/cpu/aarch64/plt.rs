//! The PLT. Lazy binding takes the slot's address in x16.

use object::elf;

use super::relocate::{NOP, page, with_address};
use crate::format::{Applied, aligned, bits, signed};
use crate::target::{Abi, StaticIndirect, Stub};

const BRANCH_TARGET: u32 = 0xd503_245f;
/// stp x16, x30, [sp, #-16]!
const SAVE: u32 = 0xa9bf_7bf0;

pub fn abi(marks_branch_targets: bool) -> Abi {
    let plain = Abi {
        interpreter: "/lib/ld-linux-aarch64.so.1",
        relative: elf::R_AARCH64_RELATIVE,
        resolve: elf::R_AARCH64_IRELATIVE,
        pointer: elf::R_AARCH64_ABS64,
        address_slot: elf::R_AARCH64_GLOB_DAT,
        call_slot: elf::R_AARCH64_JUMP_SLOT,
        copy: elf::R_AARCH64_COPY,
        module: elf::R_AARCH64_TLS_DTPMOD,
        module_offset: elf::R_AARCH64_TLS_DTPREL,
        thread_offset: elf::R_AARCH64_TLS_TPREL,
        descriptor: elf::R_AARCH64_TLSDESC,
        header_size: 32,
        stub_size: 16,
        header: |address, slots| jump(&[SAVE], address, slots.wrapping_add(16), 8),
        stub: |stub| jump(&[], stub.address, stub.slot, 4),
        lazy_offset: None,
        indirect_stubs: None,
        unwinding: None,
        is_thumb: false,
        static_indirect: StaticIndirect {
            alignment: 4,
            always_has_stub: true,
            resolves_pointers: false,
            ..StaticIndirect::USUAL
        },
    };
    if !marks_branch_targets {
        return plain;
    }
    Abi {
        stub_size: 24,
        header: |address, slots| jump(&[BRANCH_TARGET, SAVE], address, slots.wrapping_add(16), 8),
        stub: |stub| jump(&[BRANCH_TARGET], stub.address, stub.slot, 6),
        ..plain
    }
}

/// The stubs check the signature that the loader has given each slot's contents.
pub fn authenticating(usual: Abi, marks_branch_targets: bool) -> Abi {
    if marks_branch_targets {
        Abi { stub_size: 24, stub: |stub| authenticated_jump(&[BRANCH_TARGET], stub), ..usual }
    } else {
        Abi { stub_size: 24, stub: |stub| authenticated_jump(&[], stub), ..usual }
    }
}

fn authenticated_jump(start: &[u32], stub: Stub) -> Applied<Vec<u8>> {
    const AUTIA1716: u32 = 0xd503_219f;
    let (mut code, branch) = (jump(start, stub.address, stub.slot, 5)?, 4 * (start.len() + 3));
    code.splice(branch..branch, AUTIA1716.to_le_bytes());
    Ok(code)
}

/// `start`, then: adrp x16, slot; ldr x17, [x16, slot]; add x16, x16, slot; br x17. Padded to `length` instructions.
fn jump(start: &[u32], address: u64, slot: u64, length: usize) -> Applied<Vec<u8>> {
    let pages = signed(page(slot).wrapping_sub(page(address.wrapping_add(4 * start.len() as u64))) as i64, 33)? >> 12;
    let low = aligned(slot as i64, 8)?;
    let mut code = start.to_vec();
    code.extend([
        with_address(0x9000_0010, pages),
        0xf940_0211 | bits(low, 11, 3) << 10,
        0x9100_0210 | bits(low, 11, 0) << 10,
        0xd61f_0220,
    ]);
    code.resize(length, NOP);
    Ok(code.into_iter().flat_map(u32::to_le_bytes).collect())
}
