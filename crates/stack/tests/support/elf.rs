//! Reads a program that GNU ld has linked with `--emit-relocs`, and the map of that link.

use std::ops::Range;

use object::elf::*;
use object::{Architecture, Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, SectionFlags};
use tsugi_machine_code::mapping::Mapping;
use tsugi_machine_code::riscv::{Isa, Xlen};
use tsugi_stack::{Cpu, Program, Reference, ReferenceKind, Section, Symbol, SymbolKind};

/// Relocations that only relaxation for RISC-V makes.
const COMPRESSED_UPPER: u32 = 46;
const FROM_GLOBAL_POINTER: [u32; 2] = [47, 48];

fn hexadecimal(word: &str) -> Option<u64> {
    u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()
}

#[derive(Default)]
struct Map<'a> {
    input_sections: Vec<(&'a str, Range<u64>)>,
    load_addresses: Vec<(&'a str, u64)>,
    script_symbols: Vec<&'a str>,
}

fn read_map(text: &str) -> Map<'_> {
    let (mut map, mut output) = (Map::default(), "");
    for line in text.split_once("Linker script and memory map").unwrap().1.lines() {
        let mut words: Vec<_> = line.split_whitespace().collect();
        if words.first().is_some_and(|first| !first.starts_with("0x")) {
            let name = words.remove(0);
            output = if line.starts_with(' ') { output } else { name };
            words.retain(|_| name != "*fill*");
        }
        match words[..] {
            [_, _, "load", "address", load] => map.load_addresses.push((output, hexadecimal(load).unwrap())),
            [_, name, "=", ..] | [_, "PROVIDE", name, "=", ..] => map.script_symbols.push(name.trim_start_matches('(')),
            [address, size, _, ..] => {
                let range = hexadecimal(address).zip(hexadecimal(size)).map(|(address, size)| address..address + size);
                map.input_sections.extend(range.map(|range| (output, range)));
            }
            _ => {}
        }
    }
    map
}

pub fn program<'a>(bytes: &'a [u8], map: &str) -> Program<'a> {
    let (file, map) = (object::File::parse(bytes).unwrap(), read_map(map));
    let cpu = match file.architecture() {
        Architecture::Arm => Cpu::Thumb,
        Architecture::Aarch64 => Cpu::AArch64,
        _ => Cpu::RiscV(Isa::general(if file.is_64() { Xlen::Rv64 } else { Xlen::Rv32 })),
    };
    let mut program = Program {
        cpu,
        entry: Some(file.entry() & !1),
        is_entry_a_default: false,
        sections: Vec::new(),
        input_sections: Vec::new(),
        symbols: Vec::new(),
        mappings: Vec::new(),
        references: Vec::new(),
        debug_sections: Vec::new(),
    };
    for section in file.sections() {
        let (name, bytes, address) = (section.name().unwrap(), section.data().unwrap(), section.address());
        let SectionFlags::Elf { sh_flags, .. } = section.flags() else { unreachable!() };
        if name.starts_with(".debug_") {
            program.debug_sections.push((name, bytes));
        } else if sh_flags.contains(SHF_ALLOC) && name != ".tbss" {
            let load_address = map.load_addresses.iter().find(|it| it.0 == name).map_or(address, |it| it.1);
            let (is_writable, is_thread_local) = (sh_flags.contains(SHF_WRITE), sh_flags.contains(SHF_TLS));
            let (size, name_bytes) = (section.size(), name.as_bytes());
            program.sections.push(Section {
                name: name_bytes,
                address,
                load_address,
                size,
                bytes,
                is_writable,
                is_thread_local,
            });
            program.input_sections.extend(map.input_sections.iter().filter(|it| it.0 == name).map(|it| it.1.clone()));
            program.references.extend(references(&file, &section, &map));
        }
    }
    for symbol in file.symbols().filter(|symbol| symbol.section_index().is_some()) {
        let (name, address) = (symbol.name_bytes().unwrap(), symbol.address());
        let (kind, address) = match symbol.kind() {
            object::SymbolKind::Text => (SymbolKind::Function, address & !1),
            object::SymbolKind::Data => (SymbolKind::Object, address),
            object::SymbolKind::Unknown | object::SymbolKind::Label => (SymbolKind::Label, address),
            _ => continue,
        };
        if let Some(mapping) = Mapping::parse(name) {
            program.mappings.push((address, mapping));
        } else if !name.starts_with(b".L") {
            let is_global = symbol.is_global() && !symbol.is_weak();
            program.symbols.push(Symbol { name, address, size: symbol.size(), kind, is_global });
        }
    }
    program
}

fn references(file: &object::File, section: &object::Section, map: &Map) -> Vec<Reference> {
    let bytes = section.data().unwrap();
    let from = |place: u64| &bytes[(place - section.address()) as usize..];
    let word = |place: u64| u32::from_le_bytes(*from(place).first_chunk().unwrap());
    let half = |place: u64| {
        let bits = word(place);
        u64::from((bits & 0xf) << 12 | (bits >> 10 & 1) << 11 | (bits >> 28 & 7) << 8 | bits >> 16 & 0xff)
    };
    let global_pointer = file.symbol_by_name("__global_pointer$").map_or(0, |symbol| symbol.address());
    let mut found = Vec::new();
    let mut lower_halves = std::collections::HashMap::new();
    if section.name() == Ok(".got") {
        let entries = bytes.chunks_exact(8).map(|entry| u64::from_le_bytes(entry.try_into().unwrap()));
        for (target, place) in entries.zip((section.address()..).step_by(8)).filter(|&(target, _)| target != 0) {
            found.push(Reference { place, target, anchor: target, script_symbol: None, kind: ReferenceKind::Pointer });
        }
    }
    // Those of `.ARM.exidx` are left behind when its entries are merged.
    for (place, relocation) in section
        .relocations()
        .filter(|(place, _)| (section.address()..section.address() + section.size()).contains(place))
    {
        let (RelocationFlags::Elf { r_type }, RelocationTarget::Symbol(index)) =
            (relocation.flags(), relocation.target())
        else {
            continue;
        };
        let symbol = file.symbol_by_index(index).unwrap();
        let sum = symbol.address().wrapping_add_signed(relocation.addend());
        let (kind, target) = match (file.architecture(), r_type) {
            _ if symbol.is_undefined() => continue,
            (Architecture::Arm, R_ARM_ABS32 | R_ARM_TARGET1) => (ReferenceKind::Pointer, word(place).into()),
            (Architecture::Arm, R_ARM_REL32 | R_ARM_TARGET2) => {
                (ReferenceKind::Offset, word(place).wrapping_add(place as u32).into())
            }
            (Architecture::Arm, R_ARM_PREL31) => {
                (ReferenceKind::Offset, place.wrapping_add_signed(((word(place) << 1) as i32 >> 1).into()))
            }
            (Architecture::Arm, R_ARM_THM_MOVW_ABS_NC) => {
                lower_halves.insert(word(place) >> 24 & 0xf, place);
                continue;
            }
            (Architecture::Arm, R_ARM_THM_MOVT_ABS) => {
                let lower = lower_halves[&(word(place) >> 24 & 0xf)];
                (ReferenceKind::Instruction, half(place) << 16 | half(lower))
            }
            (Architecture::Arm, _) => continue,
            (Architecture::Aarch64, R_AARCH64_ABS64) => (ReferenceKind::Pointer, sum),
            (Architecture::Aarch64, R_AARCH64_PREL32 | R_AARCH64_ABS32) => (ReferenceKind::Offset, sum),
            (Architecture::Aarch64, R_AARCH64_CALL26 | R_AARCH64_JUMP26 | R_AARCH64_CONDBR19 | R_AARCH64_TSTBR14) => {
                continue;
            }
            (Architecture::Aarch64, kind) if (263..300).contains(&kind.0) => (ReferenceKind::Instruction, sum),
            (Architecture::Aarch64, _) => continue,
            (_, R_RISCV_32) if file.is_64() => (ReferenceKind::Offset, sum),
            (_, R_RISCV_32 | R_RISCV_64) => (ReferenceKind::Pointer, sum),
            (_, R_RISCV_ADD32 | R_RISCV_32_PCREL) => (ReferenceKind::Offset, sum),
            (_, R_RISCV_HI20 | R_RISCV_LO12_I | R_RISCV_LO12_S | R_RISCV_PCREL_HI20) => {
                (ReferenceKind::Instruction, sum)
            }
            (_, kind) if kind.0 == COMPRESSED_UPPER => (ReferenceKind::Instruction, sum),
            // GNU ld has taken the global pointer off the addend.
            (_, kind) if FROM_GLOBAL_POINTER.contains(&kind.0) => {
                let target = sum.wrapping_add(global_pointer);
                (ReferenceKind::Instruction, if file.is_64() { target } else { target & 0xffff_ffff })
            }
            _ => continue,
        };
        let name = symbol.name().unwrap();
        let is_of_script =
            map.script_symbols.contains(&name) || name.starts_with("__start_") || name.starts_with("__stop_");
        // The symbol of an output section no longer says which input section was meant.
        let anchor = if symbol.kind() == object::SymbolKind::Section { target } else { symbol.address() };
        found.push(Reference { place, target, anchor, script_symbol: is_of_script.then_some(index.0 as u32), kind });
    }
    found
}
