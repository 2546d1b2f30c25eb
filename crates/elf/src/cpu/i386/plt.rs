//! The PLT. Lazy binding takes the offset of the stub's relocation and the module on the stack.
//!
//! Where the code moves, a stub finds its slot through %ebx, in which each caller must have put the GOT's address.

use object::elf;

use crate::cpu::x86;
use crate::format::Applied;
use crate::target::{Abi, FirstValue, Stub, StubShape, StubUnwinding};

const END_BRANCH: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfb];

const UNWINDING: StubUnwinding = StubUnwinding {
    stack_pointer: 4,
    return_address: 8,
    header: &[(0, 1), (6, 2)],
    stub: &[(11, 1)],
    indirect_stub: &[(9, 1), (11, 2), (26, 1)],
};

/// For code at a fixed address.
pub fn abi(marks_branch_targets: bool) -> Abi {
    let plain = Abi {
        interpreter: "/lib/ld-linux.so.2",
        relative: elf::R_386_RELATIVE,
        resolve: elf::R_386_IRELATIVE,
        pointer: elf::R_386_32,
        address_slot: elf::R_386_GLOB_DAT,
        call_slot: elf::R_386_JMP_SLOT,
        copy: elf::R_386_COPY,
        module: elf::R_386_TLS_DTPMOD32,
        module_offset: elf::R_386_TLS_DTPOFF32,
        thread_offset: elf::R_386_TLS_TPOFF,
        descriptor: elf::R_386_TLS_DESC,
        header_size: 16,
        stub_size: 16,
        header: |_, slots| header(0x05, slots),
        stub: |stub| call_through(&[], 0x05, stub.slot, stub),
        lazy_offset: Some(6),
        indirect_stubs: None,
        unwinding: Some(UNWINDING),
        is_thumb: false,
        static_indirect: x86::static_indirect(
            StubShape { size: 8, stub: |stub| only_jump(&[], stub, &[0x66, 0x90]) },
            FirstValue::Resolver,
        ),
    };
    if !marks_branch_targets {
        return plain;
    }
    let stub = |stub| only_jump(END_BRANCH, stub, &[0x66, 0x0f, 0x1f, 0x44, 0, 0]);
    let static_indirect = x86::static_indirect(StubShape { size: 16, stub }, FirstValue::Resolver);
    Abi {
        static_indirect,
        stub_size: 32,
        stub: |stub| call_through(END_BRANCH, 0x05, stub.slot, stub),
        lazy_offset: Some(10),
        unwinding: Some(StubUnwinding { stub: &[(19, 1)], ..UNWINDING }),
        ..plain
    }
}

pub fn movable(fixed: Abi, marks_branch_targets: bool) -> Abi {
    let stub: fn(Stub) -> _ = match marks_branch_targets {
        false => |stub| call_through(&[], 0x83, stub.slot.wrapping_sub(stub.slots), stub),
        true => |stub| call_through(END_BRANCH, 0x83, stub.slot.wrapping_sub(stub.slots), stub),
    };
    let indirect_stubs = Some(StubShape { size: 32, stub: without_register });
    Abi { header: |_, _| header(0x83, 0), stub, indirect_stubs, ..fixed }
}

/// `push` (6) or `jmp` (4) with a word of memory. `form` is the rest of the ModRM byte: a bare address, or one from %ebx.
fn with_word(operation: u8, form: u8, displacement: u64) -> Vec<u8> {
    [&[0xff, form | operation << 3][..], &(displacement as u32).to_le_bytes()].concat()
}

/// push slots+4; jmp *slots+8
fn header(form: u8, slots: u64) -> Applied<Vec<u8>> {
    Ok([with_word(6, form, slots.wrapping_add(4)), with_word(4, form, slots.wrapping_add(8)), vec![0; 4]].concat())
}

/// jmp *slot; push $relocation; jmp header. Both halves start with `mark`.
fn call_through(mark: &[u8], form: u8, slot: u64, stub: Stub) -> Applied<Vec<u8>> {
    let relocation = stub.index.wrapping_mul(stub.relocation_size).to_le_bytes();
    let mut code = [mark, &with_word(4, form, slot), mark, &[0x68], &relocation, &[0xe9]].concat();
    let end = stub.address.wrapping_add(code.len() as u64 + 4);
    code.extend((stub.header.wrapping_sub(end) as u32).to_le_bytes());
    code.resize(code.len().next_multiple_of(16), 0xcc);
    Ok(code)
}

/// An IFUNC symbol's stub is also its address, so any module may call it, with anything in %ebx. No register is free:
/// call 1f; int3; 1: push %eax; mov 4(%esp), %eax; mov slot(%eax), %eax; mov %eax, 4(%esp); pop %eax; ret
fn without_register(stub: Stub) -> Applied<Vec<u8>> {
    let mut code = [END_BRANCH, &[0xe8, 1, 0, 0, 0]].concat();
    let distance = stub.slot.wrapping_sub(stub.address).wrapping_sub(code.len() as u64) as u32;
    code.extend([0xcc, 0x50, 0x8b, 0x44, 0x24, 4, 0x8b, 0x80].into_iter().chain(distance.to_le_bytes()));
    code.extend([0x89, 0x44, 0x24, 4, 0x58, 0xc3]);
    code.resize(32, 0xcc);
    Ok(code)
}

fn only_jump(start: &[u8], stub: Stub, padding: &[u8]) -> Applied<Vec<u8>> {
    Ok([start, &with_word(4, 0x05, stub.slot), padding].concat())
}
