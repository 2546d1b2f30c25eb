//! Machine code of each CPU, AArch64 too, as the stack analysis reads it.

#![no_main]

use tsugi_machine_code::riscv::{Isa, Xlen};
use tsugi_stack::{Cpu, Program, Section, Solution, Symbol, SymbolKind, analyse};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (address, size) = (0x1000, bytes.len() as u64);
    let symbol = |address| Symbol { name: b"f", address, size: 0, kind: SymbolKind::Function, is_global: true };
    let (is_writable, is_thread_local) = (false, false);
    let section = Section { name: b".text", address, load_address: address, size, bytes, is_writable, is_thread_local };
    for cpu in [Cpu::Thumb, Cpu::RiscV(Isa::general(Xlen::Rv32)), Cpu::RiscV(Isa::general(Xlen::Rv64)), Cpu::AArch64] {
        let graph = analyse(&Program {
            cpu,
            entry: Some(address),
            is_entry_a_default: false,
            sections: vec![section.clone()],
            input_sections: Vec::new(),
            symbols: (address..address + size).step_by(64).map(symbol).collect(),
            mappings: Vec::new(),
            references: Vec::new(),
            debug_sections: Vec::new(),
        });
        assert!(graph.is_consistent());
        Solution::of(&graph);
    }
});
