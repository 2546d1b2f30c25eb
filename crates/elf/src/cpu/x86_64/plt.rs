//! The PLT. Lazy binding takes the stub's index and the module on the stack.

use object::elf;

use crate::cpu::x86;
use crate::format::{Applied, signed};
use crate::target::{Abi, FirstValue, Stub, StubShape, StubUnwinding};

pub const END_BRANCH: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];

const UNWINDING: StubUnwinding = StubUnwinding {
    stack_pointer: 7,
    return_address: 16,
    header: &[(0, 1), (6, 2)],
    stub: &[(11, 1)],
    indirect_stub: &[],
};

pub fn abi(marks_branch_targets: bool) -> Abi {
    let plain = Abi {
        interpreter: "/lib64/ld-linux-x86-64.so.2",
        relative: elf::R_X86_64_RELATIVE,
        resolve: elf::R_X86_64_IRELATIVE,
        pointer: elf::R_X86_64_64,
        address_slot: elf::R_X86_64_GLOB_DAT,
        call_slot: elf::R_X86_64_JUMP_SLOT,
        copy: elf::R_X86_64_COPY,
        module: elf::R_X86_64_DTPMOD64,
        module_offset: elf::R_X86_64_DTPOFF64,
        thread_offset: elf::R_X86_64_TPOFF64,
        descriptor: elf::R_X86_64_TLSDESC,
        header_size: 16,
        stub_size: 16,
        header: |address, slots| header(&[], address, slots),
        stub,
        lazy_offset: Some(6),
        unwinding: Some(UNWINDING),
        indirect_stubs: None,
        is_thumb: false,
        static_indirect: x86::static_indirect(
            StubShape { size: 8, stub: |stub| only_jump(&[], stub, &[0x66, 0x90]) },
            FirstValue::InOwnStub(6),
        ),
    };
    // endbr64; push %r11
    let header = |address, slots| header(&[END_BRANCH, &[0x41, 0x53]].concat(), address, slots);
    if marks_branch_targets {
        let stub = |stub| only_jump(END_BRANCH, stub, &[0x66, 0x0f, 0x1f, 0x44, 0, 0]);
        let static_indirect = x86::static_indirect(StubShape { size: 16, stub }, FirstValue::InOwnStub(0));
        let unwinding = Some(StubUnwinding { header: &[(6, 1), (12, 2)], stub: &[], ..UNWINDING });
        Abi { static_indirect, header_size: 32, unwinding, header, stub: marked_stub, lazy_offset: None, ..plain }
    } else {
        plain
    }
}

/// call 2f; 1: pause; lfence; jmp 1b; 2: mov %r11, (%rsp); ret
///
/// It jumps to %r11, while speculation is caught in the loop.
const RETPOLINE: [u8; 17] = [0xe8, 7, 0, 0, 0, 0xf3, 0x90, 0x0f, 0xae, 0xe8, 0xeb, 0xf9, 0x4c, 0x89, 0x1c, 0x24, 0xc3];
/// mov slot(%rip), %r11
const LOAD_TARGET: &[u8] = &[0x4c, 0x8b, 0x1d];
const TRAP: u8 = 0xcc;

pub fn with_retpolines(usual: Abi) -> Abi {
    let header = |address, slots: u64| {
        let mut code = Vec::new();
        reach(&mut code, address, &[0xff, 0x35], slots.wrapping_add(8))?;
        reach(&mut code, address, LOAD_TARGET, slots.wrapping_add(16))?;
        code.extend(RETPOLINE);
        code.resize(32, TRAP);
        Ok(code)
    };
    let stub = |stub: Stub| {
        let mut code = Vec::new();
        reach(&mut code, stub.address, LOAD_TARGET, stub.slot)?;
        code.extend(RETPOLINE.into_iter().chain([0x68]).chain(stub.index.to_le_bytes()));
        reach(&mut code, stub.address, &[0xe9], stub.header)?;
        code.resize(48, TRAP);
        Ok(code)
    };
    let lazy_offset = Some((LOAD_TARGET.len() + 4 + RETPOLINE.len()) as u64);
    let unwinding =
        Some(StubUnwinding { header: &[(0, 1), (6, 2), (18, 3)], stub: &[(12, 1), (24, 0), (29, 1)], ..UNWINDING });
    Abi { header_size: 32, stub_size: 48, unwinding, header, stub, lazy_offset, indirect_stubs: None, ..usual }
}

/// Adds an instruction that ends in its distance to `target`, to code that starts at `address`.
fn reach(code: &mut Vec<u8>, address: u64, opcode: &[u8], target: u64) -> Applied {
    code.extend(opcode);
    let distance = target.wrapping_sub(address).wrapping_sub(code.len() as u64 + 4);
    code.extend((signed(distance as i64, 32)? as i32).to_le_bytes());
    Ok(())
}

/// push slots+8; jmp *slots+16
fn header(start: &[u8], address: u64, slots: u64) -> Applied<Vec<u8>> {
    let mut code = start.to_vec();
    reach(&mut code, address, &[0xff, 0x35], slots.wrapping_add(8))?;
    reach(&mut code, address, &[0xff, 0x25], slots.wrapping_add(16))?;
    code.resize(code.len().next_multiple_of(16), 0x90);
    Ok(code)
}

/// jmp *slot; push $index; jmp header
fn stub(stub: Stub) -> Applied<Vec<u8>> {
    let mut code = Vec::new();
    reach(&mut code, stub.address, &[0xff, 0x25], stub.slot)?;
    code.push(0x68);
    code.extend(stub.index.to_le_bytes());
    reach(&mut code, stub.address, &[0xe9], stub.header).map(|()| code)
}

/// endbr64; mov $index, %r11d; jmp *slot
fn marked_stub(stub: Stub) -> Applied<Vec<u8>> {
    let mut code = [END_BRANCH, &[0x41, 0xbb], &stub.index.to_le_bytes()].concat();
    reach(&mut code, stub.address, &[0xff, 0x25], stub.slot).map(|()| code)
}

fn only_jump(start: &[u8], stub: Stub, padding: &[u8]) -> Applied<Vec<u8>> {
    let mut code = start.to_vec();
    reach(&mut code, stub.address, &[0xff, 0x25], stub.slot)?;
    Ok([&code, padding].concat())
}
