//! Divides a section by its symbols, and decodes what is code.

use std::ops::Range;

use super::parts::{Code, Function, Placed, Reason};
use crate::decoded::Decoded;
use crate::instruction::{Instruction, InstructionSet};
use crate::mapping::Mapping;
use crate::section::Section;
use crate::{riscv, thumb};

/// Padding can be as long as the alignment at every pool and function.
const GREATEST_ALIGNMENT: u64 = 4096;

#[derive(Clone, Copy, PartialEq)]
enum Contents {
    Code(InstructionSet),
    Data,
    Foreign,
}

pub(super) fn functions_and_instructions<'a>(section: &'a Section<'a>) -> Code<'a> {
    let mut relocation_order: Vec<usize> = (0..section.relocations.len()).collect();
    relocation_order.sort_by_key(|&index| section.relocations[index].offset);
    let (functions, instructions, sets) = (functions(section), Vec::new(), Vec::new());
    let mut code = Code { section, functions, instructions, frozen: None, sets, relocation_order };
    for (range, contents) in stretches(section) {
        let mut start = range.start;
        while let Some(index) = code.function_index(start).filter(|_| start < range.end) {
            let part = start..range.end.min(code.functions[index].range.end);
            start = part.end;
            match contents {
                Contents::Code(set) => decode(&mut code, part, set),
                Contents::Data => code.functions[index].pools.push(part),
                Contents::Foreign => code.doubt(part.start, Reason::OtherInstructionSet),
            }
        }
    }
    if section.alignment > GREATEST_ALIGNMENT {
        code.doubt(0, Reason::TooAligned);
    }
    code
}

fn functions(section: &Section) -> Vec<Function> {
    let length = section.bytes.len() as u64;
    let mut symbols: Vec<_> = section.functions.iter().filter(|symbol| symbol.offset < length).collect();
    symbols.sort();
    let mut functions = Vec::new();
    let mut current = Function { range: 0..length, ..Function::default() };
    let mut covered = 0;
    for symbol in symbols {
        if symbol.offset >= covered && symbol.offset > current.range.start {
            current.range.end = symbol.offset;
            functions.push(current);
            current = Function { range: symbol.offset..length, ..Function::default() };
        }
        current.entries.push(symbol.offset);
        covered = covered.max(symbol.offset.saturating_add(symbol.size));
    }
    functions.extend((length > 0).then_some(current));
    functions
}

fn stretches(section: &Section) -> Vec<(Range<u64>, Contents)> {
    let length = section.bytes.len() as u64;
    let mut mappings: Vec<_> = section.mappings.iter().filter(|(offset, _)| *offset < length).collect();
    mappings.sort_by_key(|(offset, _)| offset);
    let mut stretches = vec![(0..length, Contents::Code(section.set))];
    for &(offset, mapping) in mappings {
        let contents = match (mapping, section.set) {
            (Mapping::Data, _) => Contents::Data,
            (Mapping::Thumb, InstructionSet::Thumb) | (Mapping::Code { isa: None }, InstructionSet::RiscV(_)) => {
                Contents::Code(section.set)
            }
            (Mapping::Code { isa: Some(name) }, InstructionSet::RiscV(_)) => {
                riscv::Isa::parse(name).map_or(Contents::Foreign, |isa| Contents::Code(InstructionSet::RiscV(isa)))
            }
            _ => Contents::Foreign,
        };
        stretches.pop_if(|(range, _)| range.start == offset);
        match stretches.last_mut() {
            Some((range, earlier)) if *earlier == contents => range.end = length,
            last => {
                last.into_iter().for_each(|(range, _)| range.end = offset);
                stretches.push((offset..length, contents));
            }
        }
    }
    stretches
}

fn decode(code: &mut Code, range: Range<u64>, set: InstructionSet) {
    code.sets.push((range.start, set));
    let bytes = &code.section.bytes[range.start as usize..range.end as usize];
    let (mut end, mut it_state) = (range.start, thumb::ItState::default());
    // Most instructions take two bytes, or else all take four.
    code.instructions.reserve(bytes.len() * 2 / 5);
    while let Some(decoded) = Decoded::at_start_of(&bytes[(end - range.start) as usize..], set, it_state) {
        let (offset, Decoded { instruction, reads, writes, only_computes }) = (end, decoded);
        if let Instruction::Thumb(instruction) = &instruction {
            it_state = it_state.after(instruction);
        }
        code.instructions.push(Placed {
            offset,
            instruction,
            reads,
            writes,
            only_computes,
            target: if only_computes { None } else { instruction.target(offset) },
            is_relocated: false,
            is_label: false,
            binds_next: it_state.is_in_block(),
            is_padding: false,
        });
        end = offset + instruction.length();
    }
    if end != range.end || !range.start.is_multiple_of(2) {
        code.doubt(end.min(range.end - 1), Reason::UnknownInstruction);
    } else if it_state.is_in_block() {
        code.doubt(end - 1, Reason::SplitSequence);
    }
}
