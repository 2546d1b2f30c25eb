//! The PLT, in Arm code. Lazy binding takes the slot's address in ip.

use object::elf;
use tsugi_machine_code::mapping::Mapping;

use crate::format::unsigned;
use crate::format::{Applied, bits};
use crate::inputs::{Inputs, OwnSymbol};
use crate::options::Options;
use crate::target::{Abi, Stub};
use crate::target::{FirstValue, IndirectOrder, StaticIndirect, StubPrefix, StubShape};

const SHORT_STUB: u64 = 12;
/// bx pc; and a branch back, which is never reached
pub const FROM_THUMB: StubPrefix = StubPrefix {
    code: &[0x78, 0x47, 0xfd, 0xe7],
    is_needed_by: |kind| matches!(kind, elf::R_ARM_THM_JUMP24 | elf::R_ARM_THM_JUMP19),
};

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
        unwinding: None,
        is_thumb: false,
        static_indirect: StaticIndirect {
            short_stubs: Some(StubShape { size: SHORT_STUB, stub: short_stub }),
            alignment: 4,
            prefix: Some(FROM_THUMB),
            first_value: FirstValue::Resolver,
            order: IndirectOrder::ByUse,
            resolves_pointers: false,
            ..StaticIndirect::USUAL
        },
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

/// The same without the first `add`, for slots up to 256 MiB ahead.
fn short_stub(stub: Stub) -> Applied<Vec<u8>> {
    let d = unsigned(stub.slot.wrapping_sub(stub.address).wrapping_sub(8) as i64, 28)?;
    Ok([0xe28f_c600 | bits(d, 27, 20), 0xe28c_ca00 | bits(d, 19, 12), 0xe5bc_f000 | bits(d, 11, 0)]
        .map(u32::to_le_bytes)
        .concat())
}

/// For a core without `BLX`, whose calls cannot switch either.
pub fn without_blx(mut abi: Abi) -> Abi {
    let is_needed_by = |kind| kind == elf::R_ARM_THM_PC22 || (FROM_THUMB.is_needed_by)(kind);
    abi.static_indirect.prefix = Some(StubPrefix { is_needed_by, ..FROM_THUMB });
    abi
}

/// Every kind of header ends in a literal, and so do stubs that are longer than 16 bytes.
pub fn mapping_symbols(abi: &Abi, inputs: &Inputs, options: &Options) -> Vec<OwnSymbol> {
    let code = if abi.is_thumb { Mapping::Thumb } else { Mapping::Arm };
    let mut stubs: Vec<_> = inputs.stubs.values().map(|&(section, entry, _)| (section, entry & !1)).collect();
    stubs.sort_unstable();
    let mut symbols = Vec::new();
    for table in stubs.chunk_by(|a, b| a.0 == b.0) {
        let (section, first) = table[0];
        let mut mark = |mapping, offset| symbols.push(OwnSymbol::mapping(mapping, section, offset));
        if !inputs.linkage.is_dynamic && !abi.is_thumb {
            let (size, mut end) = (if options.arm.has_long_plt { abi.stub_size } else { SHORT_STUB }, 0);
            for &(_, start) in table {
                if start != end {
                    mark(Mapping::Thumb, end);
                }
                mark(code, start);
                end = start + size;
            }
            continue;
        }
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
