//! Any bytes give a graph, in a time that is in step with their number.

use tsugi_machine_code::riscv::{Isa, Xlen};
use tsugi_stack::{Cpu, Program, Reference, ReferenceKind, Section, Solution, Symbol, SymbolKind, analyse};

#[test]
fn random_code_gives_a_consistent_graph() {
    let cpus = [Cpu::Thumb, Cpu::RiscV(Isa::general(Xlen::Rv32)), Cpu::RiscV(Isa::general(Xlen::Rv64)), Cpu::AArch64];
    for seed in 0..40 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let bytes: Vec<_> = (0..1024).map(|_| random.u8(..)).collect();
        let start = [0, 0x8000_0000, 0xffff_f800][random.usize(..3)];
        let mut address = || start + 4 * random.u64(..256);
        let symbol = |address| Symbol { name: b"f", address, size: 0, kind: SymbolKind::Function, is_global: true };
        let kinds = [ReferenceKind::Pointer, ReferenceKind::Offset, ReferenceKind::Instruction];
        let (size, is_writable) = (bytes.len() as u64, seed % 3 == 0);
        let program = Program {
            cpu: cpus[seed as usize % 4],
            entry: Some(start),
            is_entry_a_default: false,
            sections: vec![Section {
                name: b".text",
                address: start,
                load_address: start,
                size,
                bytes: &bytes,
                is_writable,
                is_thread_local: seed % 5 == 0,
            }],
            input_sections: (0..3).map(|_| address()..address()).collect(),
            symbols: (0..12).map(|_| symbol(address())).collect(),
            mappings: Vec::new(),
            references: (0..30)
                .map(|number| Reference {
                    place: address(),
                    target: address(),
                    anchor: address(),
                    script_symbol: (number % 5 == 0).then_some(number as u32),
                    kind: kinds[number % 3],
                })
                .collect(),
            debug_sections: vec![(".debug_info", &bytes), (".debug_abbrev", &bytes)],
        };
        let graph = analyse(&program);
        assert!(graph.is_consistent(), "seed {seed}");
        let solution = Solution::of(&graph);
        assert!(graph.function_ids().all(|id| solution.bound(id).bytes >= graph.function(id).frame), "seed {seed}");
    }
}
