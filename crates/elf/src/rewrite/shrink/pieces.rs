//! Names shared pieces and describes their frames, for debuggers and for the stack analysis.

use object::elf;
use tsugi_layout::SectionId;
use tsugi_machine_code::mapping::Mapping;
use tsugi_machine_code::{Condition, Flow, Instruction, InstructionSet, Place, RelocationKind, Target};
use tsugi_shrink::{Added, Label, Shrunk, Technique};

use super::id_of;
use super::piece_frames::{DebugFrame, Fields};
use crate::inputs::{Inputs, OwnSymbol};
use crate::rewrite::machine_code::{self, CodeSection};
use crate::rewrite::replacement::{self, NewRelocation, Referent, Replacement};
use crate::select::Draft;

/// `sections` has one for each that is added.
pub fn name(inputs: &mut Inputs, shrunk: &Shrunk, sections: &[SectionId]) {
    let mut numbers = 0..;
    for (Added { bytes, piece, .. }, &section) in shrunk.added.iter().zip(sections) {
        let Some(piece) = piece else {
            inputs.own_symbols.push(OwnSymbol::mapping(Mapping::Data, section, 0));
            continue;
        };
        let kind = match piece.link {
            _ if piece.technique == Technique::Springboards => "springboard",
            Some(_) => "piece",
            None => "tail",
        };
        let name = format!("__shared_{kind}_{}", numbers.next().unwrap_or(0)).into_bytes();
        let is_thumb = piece.set == InstructionSet::Thumb;
        inputs.own_symbols.extend([
            OwnSymbol { name, section, offset: is_thumb.into(), size: bytes.len() as u64, kind: elf::STT_FUNC },
            OwnSymbol::mapping(if is_thumb { Mapping::Thumb } else { Mapping::Code { isa: None } }, section, 0),
        ]);
    }
}

/// Adds to `.debug_frame`, if the program has one.
pub fn describe_frames(
    draft: &mut Draft,
    code: &[CodeSection],
    shrunk: &Shrunk,
    sections: &[SectionId],
) -> Option<Replacement> {
    let Draft { inputs, live, .. } = draft;
    let host = live.ids().rfind(|&id| live[id] && inputs.sections[id].name == b".debug_frame")?;
    let (word, double_word) = inputs.target.cpu.relocations.address_types;
    let (address_size, address) = if inputs.target.is_64 { (8, double_word?) } else { (4, word) };
    let (mut frames, mut described) = (DebugFrame::default(), Vec::new());
    for (Added { bytes, piece, .. }, &section) in shrunk.added.iter().zip(sections) {
        if let Some(piece) = piece {
            frames.add(piece, bytes, &beyond(piece.exit.filter(|_| piece.link.is_none()), code, shrunk), address_size);
            described.push(section);
        }
    }
    let section = described.first().map(|_| replacement::add_section(inputs, host))?;
    let label = |section, offset| Referent::Label { section, offset, is_thumb_function: false, addend: 0 };
    let relocations = frames.fields.iter().zip(described).flat_map(|(&Fields { cie_pointer, cie }, piece)| {
        [
            NewRelocation { offset: cie_pointer, kind: word, referent: label(section, cie) },
            NewRelocation { offset: cie_pointer + 4, kind: address, referent: label(piece, 0) },
        ]
    });
    let relocations = relocations.collect();
    Some(Replacement { bytes: Some(frames.bytes), relocations, ..Replacement::of(section) })
}

/// What is still the end of the same function behind a tail's exit: more tails, and a compiler's shared epilogue.
fn beyond(mut exit: Option<Label>, code: &[CodeSection], shrunk: &Shrunk) -> Vec<Instruction> {
    let mut instructions = Vec::new();
    while let Some(Label::Added { index, offset }) = exit
        && let Added { bytes, piece: Some(piece), .. } = &shrunk.added[index]
    {
        instructions.extend(piece.set.decode(&bytes[offset as usize..], 0).map(|decoded| decoded.1));
        exit = piece.exit;
    }
    if let Some(Label::Code(place)) = exit
        && let Some(home) = machine_code::find(code, id_of(place.section))
    {
        let onward = straight_code(home, place);
        let only_takes_down = onward.iter().all(|it| it.stack_change(home.facts.set).is_some_and(|change| change >= 0));
        let takes_down = onward.iter().any(|it| it.stack_change(home.facts.set) > Some(0));
        if only_takes_down && takes_down && onward.last().is_some_and(|last| last.flow(0) == Flow::Return) {
            instructions.extend(onward);
        }
    }
    instructions
}

/// The instructions that run from a place on, through jumps within its section, up to any other change of flow.
fn straight_code(code: &CodeSection, from: Place) -> Vec<Instruction> {
    /// More than it takes to restore every register.
    const LONGEST: usize = 48;
    let (section, mut next) = (&code.section, Some(from.offset));
    let step = || {
        let (at, instruction) = section.set.decode(section.bytes.get(next? as usize..)?, next?).next()?;
        next = match instruction.flow(at) {
            Flow::Next => Some(at + instruction.length()),
            Flow::Jump { target } if instruction.condition() == Condition::Always => {
                let mut relocations = section.relocations.iter();
                match relocations.find(|it| it.offset == at && it.kind == RelocationKind::Relative).map(|it| it.target)
                {
                    None => Some(target),
                    Some(Target::Here(target)) => Some(target),
                    Some(_) => None,
                }
            }
            _ => None,
        };
        Some(instruction)
    };
    std::iter::from_fn(step).take(LONGEST).collect()
}
