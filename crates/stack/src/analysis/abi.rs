//! What each CPU's calling convention says about registers.

use tsugi_machine_code::{Register, aarch64, riscv, thumb};

use crate::program::Cpu;

/// The most of [`Abi::arguments`] and [`Abi::results`] together.
pub const MOST_INTERFACE_REGISTERS: usize = 18;

#[derive(Clone, Debug)]
pub struct Abi {
    pub cpu: Cpu,
    pub word: u8,
    pub register_count: usize,
    pub stack_pointer: Register,
    pub link: Register,
    pub frame_pointers: Vec<Register>,
    /// Those that any call passes, and then those of a result in memory and of a nested function's static chain.
    pub arguments: Vec<Register>,
    pub plain_argument_count: usize,
    /// How many of the arguments can hold results. Compilers use more than the ABI does for functions of their own.
    pub results: usize,
    pub callee_saved: Vec<Register>,
    /// Those that can point to a thread's or a program's data throughout.
    pub fixed: Vec<Register>,
    /// What the stack pointer is always a multiple of.
    pub stack_alignment: i64,
}

fn registers(numbers: impl IntoIterator<Item = u8>) -> Vec<Register> {
    numbers.into_iter().map(Register::integer).collect()
}

impl Abi {
    pub fn of(cpu: Cpu) -> Self {
        match cpu {
            Cpu::Thumb => Self {
                cpu,
                word: 4,
                register_count: 16,
                stack_pointer: thumb::SP,
                link: thumb::LR,
                frame_pointers: registers([7, 11]),
                arguments: registers([0, 1, 2, 3, 12]),
                plain_argument_count: 4,
                results: 4,
                callee_saved: registers(4..12),
                fixed: registers([9]),
                stack_alignment: 4,
            },
            Cpu::RiscV(isa) => {
                let count = if isa.extensions.contains(riscv::Extensions::E) { 6 } else { 8 };
                Self {
                    cpu,
                    word: isa.xlen.bytes(),
                    register_count: 32,
                    stack_pointer: riscv::SP,
                    link: riscv::RA,
                    frame_pointers: registers([8]),
                    arguments: registers((10..10 + count).chain([7])),
                    plain_argument_count: count.into(),
                    results: 2,
                    callee_saved: registers([8, 9].into_iter().chain(18..28)),
                    fixed: registers([4]),
                    stack_alignment: if count == 6 { 4 } else { 16 },
                }
            }
            Cpu::AArch64 => Self {
                cpu,
                word: 8,
                register_count: 32,
                stack_pointer: aarch64::SP,
                link: aarch64::LR,
                frame_pointers: registers([29]),
                arguments: registers((0..9).chain([18])),
                plain_argument_count: 8,
                results: 8,
                callee_saved: registers(19..30),
                fixed: Vec::new(),
                stack_alignment: 16,
            },
        }
    }

    /// A register's value as a signed number.
    pub fn wrap(&self, value: i64) -> i64 {
        if self.word == 4 { i64::from(value as i32) } else { value }
    }

    pub fn address(&self, value: i64) -> u64 {
        if self.word == 4 { u64::from(value as u32) } else { value as u64 }
    }

    /// Without Thumb's bit.
    pub fn code_address(&self, value: i64) -> u64 {
        self.address(value) & !1
    }
}
