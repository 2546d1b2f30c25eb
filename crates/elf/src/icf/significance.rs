//! Which sections have an address that the program may compare with another.

use object::elf;
use rayon::prelude::*;
use tsugi_base::{Id, IdVec};
use tsugi_layout::{FileId, SectionId};

use super::Flags;
use crate::gc::Live;
use crate::input::{Object, Relocation};
use crate::resolve::SymbolId;
use crate::sections::{Inputs, Place, Role};
use crate::target::Machine;

/// LLVM lists here the symbols whose addresses matter.
const ADDRESS_SIGNIFICANCE: elf::SectionType = elf::SectionType(0x6fff_4c03);

pub fn addresses_in_use(inputs: &Inputs, live: &Live, kept: &[SymbolId]) -> Flags {
    let in_file = |file: FileId| match listed_symbols(&inputs.files[file].object) {
        Some(symbols) => symbols.into_iter().map(|symbol| inputs.definition(file, symbol).place).collect(),
        None => inputs.tables[file].sections().filter(|&id| live[id]).flat_map(|id| taken_by(inputs, id)).collect(),
    };
    let places: Vec<Vec<Place>> = (0..inputs.files.len()).into_par_iter().map(FileId::new).map(in_file).collect();
    let mut is_used = IdVec::filled(false, inputs.sections.len());
    for place in places.into_iter().flatten().chain(kept.iter().map(|&id| inputs.definitions[id].place)) {
        if let Place::Section(section) = place {
            is_used[section] = true;
        }
    }
    is_used
}

/// A tool that renumbers the symbols clears the table's link, and the table is then worthless.
fn listed_symbols(object: &Object) -> Option<Vec<u32>> {
    let header = object.sections().find(|header| header.kind == ADDRESS_SIGNIFICANCE && header.link != 0)?;
    let numbers = object.contents(&header).ok()?.split_inclusive(|byte| byte & 0x80 == 0);
    Some(numbers.map(|bytes| bytes.iter().rfold(0, |value, byte| value << 7 | u32::from(byte & 0x7f))).collect())
}

/// Without that table: every reference counts, but for calls and for the labels within a function.
fn taken_by(inputs: &Inputs, id: SectionId) -> Vec<Place> {
    let (section, body, machine) = (&inputs.sections[id], &inputs.bodies[id], inputs.target.machine);
    if !section.has(elf::SHF_ALLOC) || section.has(elf::SHF_LINK_ORDER) || body.role == Role::EhFrame {
        return Vec::new();
    }
    let is_code = section.has(elf::SHF_EXECINSTR);
    let taken =
        inputs.relocations(id).iter().filter(|relocation| !(is_code && is_call(machine, relocation, body.data)));
    let targets = taken.map(|relocation| inputs.definition(section.file, relocation.symbol));
    let places = targets.filter(|target| target.place != Place::Section(id) || target.kind != elf::STT_NOTYPE);
    // The assembler itself resolves a static function's `lea` of its own start.
    let loads_start = |(at, bytes): (i32, &[u8])| bytes[0] == 0x8d && bytes[2..] == (-at - 6).to_le_bytes();
    let names_itself = machine == Machine::X86_64 && (0..).zip(body.data.windows(6)).any(loads_start);
    let own = (names_itself || !is_code).then_some(Place::Section(id));
    places.map(|target| target.place).chain(own).collect()
}

fn is_call(machine: Machine, relocation: &Relocation, code: &[u8]) -> bool {
    match (machine, relocation.kind) {
        (Machine::X86_64, elf::R_X86_64_PLT32 | elf::R_X86_64_PC32) => {
            matches!(code.get(..relocation.offset as usize), Some([.., 0xe8 | 0xe9] | [.., 0x0f, 0x80..=0x8f]))
        }
        (Machine::AArch64, elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26)
        | (Machine::RiscV, elf::R_RISCV_CALL | elf::R_RISCV_CALL_PLT | elf::R_RISCV_JAL | elf::R_RISCV_RVC_JUMP)
        | (Machine::Arm, elf::R_ARM_CALL | elf::R_ARM_JUMP24 | elf::R_ARM_THM_PC22 | elf::R_ARM_THM_JUMP24) => true,
        _ => false,
    }
}
