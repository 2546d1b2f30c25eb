//! Gives the inputs the sections that shrinking has made, and their order.

use hashbrown::HashMap;
use object::elf::{self, RelocationType};
use rayon::prelude::*;

use tsugi_base::offset_map::OffsetMap;
use tsugi_layout::SectionId;
use tsugi_machine_code::{InstructionSet, Place};
use tsugi_shrink::{Added, Form, FrameRow, Label, NewSection, Origin, Shrunk, Unit};

use super::{id_of, pieces};
use crate::inputs::{Inputs, LeftAlone, Sequence, Shrinkage};
use crate::rewrite::checked::Moves;
use crate::rewrite::machine_code::{self, CodeSection};
use crate::rewrite::replacement::{self, NewRelocation, Referent, Replacement};
use crate::select::Draft;

/// Replacements that only say how the code has moved.
pub fn moves(shrunk: &Shrunk) -> Vec<Replacement> {
    let row = |row: &FrameRow| tsugi_dwarf::FrameRow {
        new: row.new.clone(),
        size: row.size,
        size_otherwise: row.size_otherwise,
    };
    let of_section = |new: &NewSection| Replacement {
        map: new.map.clone(),
        frame_rows: new.frame_rows.iter().map(row).collect(),
        ..Replacement::of(id_of(new.section))
    };
    shrunk.sections.iter().map(of_section).collect()
}

pub fn install(
    draft: &mut Draft,
    code: &[CodeSection],
    shrunk: Shrunk,
    descriptions: Vec<Replacement>,
    shrinkage: &mut Shrinkage,
) -> Moves {
    let inputs = &mut draft.inputs;
    let add = |new: &Added| {
        let id = replacement::add_section(inputs, id_of(new.donor));
        let name: &[u8] = if new.piece.is_some() { b".text.shared" } else { b".text.literals" };
        (inputs.sections[id].name, inputs.sections[id].alignment_log2) = (name, new.alignment.ilog2() as u8);
        id
    };
    let added: Vec<SectionId> = shrunk.added.iter().map(add).collect();
    shrunk
        .sections
        .iter()
        .for_each(|new| inputs.sections[id_of(new.section)].alignment_log2 = new.alignment.ilog2() as u8);
    for tsugi_shrink::Sequence { leader, followers, attached } in &shrunk.sequences {
        let mut id = |unit: &Unit| match *unit {
            Unit::Section(number) => id_of(number),
            Unit::Added(index) => {
                inputs.matches[added[index]] = inputs.matches[id_of(*leader)];
                added[index]
            }
        };
        let sections = [id_of(*leader)].into_iter().chain(followers.iter().map(&mut id)).collect();
        shrinkage.sequences.push(Sequence { place: id_of(*leader), sections });
        shrinkage.attached.extend(attached.iter().map(|&number| id_of(number)));
    }
    shrinkage.global_pointer_users.iter_mut().for_each(|users| users.extend(&added));
    pieces::name(inputs, &shrunk, &added);
    let frames = pieces::describe_frames(draft, code, &shrunk, &added);

    let maps = shrunk.sections.iter().map(|new| (new.section, &new.map)).collect();
    let converter = Converter { inputs: &draft.inputs, code, shrunk: &shrunk, added: &added, maps };
    converter.record(shrinkage);
    let of_sections = shrunk.sections.par_iter().map(|new| Replacement {
        bytes: Some(new.bytes.clone()),
        relocations: converter.relocations(new.section, &new.relocations),
        map: new.map.clone(),
        ..Replacement::of(id_of(new.section))
    });
    let of_added = shrunk.added.par_iter().zip(&added).map(|(new, &id)| Replacement {
        bytes: Some(new.bytes.clone()),
        relocations: converter.relocations(new.donor, &new.relocations),
        ..Replacement::of(id)
    });
    let replacements: Vec<Replacement> = of_sections.chain(of_added).collect();
    drop(converter);
    replacement::apply(draft, replacements.into_iter().chain(descriptions).chain(frames).collect());
    shrunk.sections.into_iter().map(|new| (new.section, new.map)).collect()
}

struct Converter<'c> {
    inputs: &'c Inputs,
    code: &'c [CodeSection],
    shrunk: &'c Shrunk,
    added: &'c [SectionId],
    maps: HashMap<u32, &'c OffsetMap>,
}

impl Converter<'_> {
    fn moved(&self, place: Place) -> (SectionId, u64) {
        (id_of(place.section), self.maps.get(&place.section).map_or(place.offset, |map| map.start(place.offset)))
    }

    fn record(&self, shrinkage: &mut Shrinkage) {
        shrinkage.savings.extend(self.shrunk.savings.iter().map(|(technique, &bytes)| (technique.to_string(), bytes)));
        for function in &self.shrunk.left_alone {
            let (section, offset) = self.moved(Place { section: function.section, offset: function.old.start });
            let (size, reason) = (function.old.end - function.old.start, function.why.to_string());
            shrinkage.left_alone.push(LeftAlone { section, offset, size, reason });
        }
        for (piece, &id) in
            self.shrunk.added.iter().zip(self.added).filter_map(|(new, id)| Some((new.piece.as_ref()?, id)))
        {
            shrinkage.owners.insert(id, piece.owners.iter().map(|&place| self.moved(place)).collect());
        }
    }

    fn relocations(&self, donor: u32, new: &[tsugi_shrink::NewRelocation]) -> Vec<NewRelocation> {
        let donor = machine_code::find(self.code, id_of(donor)).expect("it is among the code that was shrunk");
        let relocation = |&tsugi_shrink::NewRelocation { offset, origin }| {
            let (old, kind) = match origin {
                Origin::Old(index) => (donor.relocations[index], donor.relocations[index].kind),
                Origin::Retyped(index, form) => (donor.relocations[index], type_of(form)),
                Origin::New(label, form) => {
                    let referent = self.referent(label, type_of(form), donor.facts.set);
                    return NewRelocation { offset, kind: type_of(form), referent };
                }
            };
            NewRelocation {
                offset,
                kind,
                referent: Referent::Symbol { index: old.symbol, addend: old.addend, adjustment: 0 },
            }
        };
        new.iter().map(relocation).collect()
    }

    fn referent(&self, label: Label, kind: RelocationType, set: InstructionSet) -> Referent {
        let ((section, offset), is_code) = match label {
            Label::Code(place) => (self.moved(place), true),
            Label::Added { index, offset } => ((self.added[index], offset), self.shrunk.added[index].piece.is_some()),
        };
        let (is_thumb_function, lead) =
            (is_code && set == InstructionSet::Thumb, self.inputs.target.cpu.relocations.lead);
        Referent::Label { section, offset, is_thumb_function, addend: -lead(kind) }
    }
}

fn type_of(form: Form) -> RelocationType {
    match form {
        Form::RiscVBranch => elf::R_RISCV_BRANCH,
        Form::RiscVJal => elf::R_RISCV_JAL,
        Form::RiscVCompressedBranch => elf::R_RISCV_RVC_BRANCH,
        Form::RiscVCompressedJump => elf::R_RISCV_RVC_JUMP,
        Form::ThumbCall => elf::R_ARM_THM_PC22,
        Form::ThumbJump8 => elf::R_ARM_THM_PC9,
        Form::ThumbJump11 => elf::R_ARM_THM_PC11,
        Form::ThumbJump19 => elf::R_ARM_THM_JUMP19,
        Form::ThumbJump24 => elf::R_ARM_THM_JUMP24,
        Form::ThumbLiteral8 => elf::R_ARM_THM_PC8,
        Form::ThumbLiteral12 => elf::R_ARM_THM_PC12,
    }
}
