//! The PLT. Lazy binding works out the slot's offset from the stub's return address in t1.

use object::elf;

use crate::format::{Applied, bits, signed};
use crate::target::StaticIndirect;
use crate::target::{Abi, Stub};

const HEADER_SIZE: u64 = 32;

pub fn abi(is_64: bool) -> Abi {
    let wide = Abi {
        interpreter: "/lib/ld-linux-riscv64-lp64d.so.1",
        relative: elf::R_RISCV_RELATIVE,
        resolve: elf::R_RISCV_IRELATIVE,
        pointer: elf::R_RISCV_64,
        address_slot: elf::R_RISCV_64,
        call_slot: elf::R_RISCV_JUMP_SLOT,
        copy: elf::R_RISCV_COPY,
        module: elf::R_RISCV_TLS_DTPMOD64,
        module_offset: elf::R_RISCV_TLS_DTPREL64,
        thread_offset: elf::R_RISCV_TLS_TPREL64,
        descriptor: elf::R_RISCV_TLSDESC,
        header_size: HEADER_SIZE,
        stub_size: 16,
        header: header::<3>,
        stub: stub::<3>,
        lazy_offset: None,
        indirect_stubs: None,
        unwinding: None,
        is_thumb: false,
        static_indirect: StaticIndirect::USUAL,
    };
    if is_64 {
        return wide;
    }
    Abi {
        interpreter: "/lib/ld-linux-riscv32-ilp32d.so.1",
        pointer: elf::R_RISCV_32,
        address_slot: elf::R_RISCV_32,
        module: elf::R_RISCV_TLS_DTPMOD32,
        module_offset: elf::R_RISCV_TLS_DTPREL32,
        thread_offset: elf::R_RISCV_TLS_TPREL32,
        header: header::<2>,
        stub: stub::<2>,
        ..wide
    }
}

/// The fields of `auipc` and of the instruction after it.
fn halves(from: u64, to: u64) -> Applied<(u32, u32)> {
    let distance = to.wrapping_sub(from) as i64;
    Ok((signed(distance.wrapping_add(0x800), 32)? as u32 & !0xfff, bits(distance, 11, 0) << 20))
}

fn header<const WORD_LOG2: u32>(address: u64, slots: u64) -> Applied<Vec<u8>> {
    let ((high, low), width) = (halves(address, slots)?, WORD_LOG2 << 12);
    let code = [
        0x0000_0397 | high,                                          // auipc t2, slots
        0x41c3_0333,                                                 // sub t1, t1, t3
        0x0003_8e03 | width | low,                                   // load t3, slots(t2)
        0x0003_0313 | bits(-(HEADER_SIZE as i64 + 12), 11, 0) << 20, // addi t1, t1, -44
        0x0003_8293 | low,                                           // addi t0, t2, slots
        0x0003_5313 | (4 - WORD_LOG2) << 20,                         // srli t1, t1, from stubs to slots
        0x0002_8283 | width | 1 << WORD_LOG2 << 20,                  // load t0, word(t0)
        0x000e_0067,                                                 // jr t3
    ];
    Ok(code.map(u32::to_le_bytes).concat())
}

/// auipc t3, slot; load t3, slot(t3); jalr t1, t3; nop
fn stub<const WORD_LOG2: u32>(stub: Stub) -> Applied<Vec<u8>> {
    let (high, low) = halves(stub.address, stub.slot)?;
    Ok([0x0e17 | high, 0x000e_0e03 | WORD_LOG2 << 12 | low, 0x000e_0367, 0x13].map(u32::to_le_bytes).concat())
}
