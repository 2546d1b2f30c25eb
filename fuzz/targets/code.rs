//! Machine code: it is decoded, encoded again, analysed and edited.

#![no_main]

#[path = "../../crates/machine-code/tests/suite/shake.rs"]
mod shake;

use tsugi_machine_code::mapping::Mapping;
use tsugi_machine_code::riscv::Isa;
use tsugi_machine_code::{FunctionSymbol, InstructionSet, Section};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [cpu, seed, data_start, data_length, ref bytes @ ..] = *input else { return };
    let isa = ["rv32imafdc_zcb", "rv64gcb", "rv32e_zcmp", "rv32i"].get(usize::from(cpu % 8));
    let set = isa.and_then(|isa| Isa::parse(isa)).map_or(InstructionSet::Thumb, InstructionSet::RiscV);
    let code = if isa.is_some() { Mapping::Code { isa: None } } else { Mapping::Thumb };
    let (data_start, data_length) = (u64::from(data_start) * 2, u64::from(data_length) * 2);
    let section = Section {
        has_thumb2: cpu.is_multiple_of(2),
        functions: vec![FunctionSymbol { offset: 0, size: 0 }],
        mappings: vec![(data_start, Mapping::Data), (data_start + data_length, code)],
        ..Section::new(set, bytes, 4)
    };
    for (address, instruction) in set.decode(bytes, 0) {
        std::hint::black_box((instruction.text(address), instruction.reads(), instruction.writes()));
    }
    shake::shake(&section, seed.into());
});
