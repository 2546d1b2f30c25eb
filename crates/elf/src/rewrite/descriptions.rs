//! Lets `tsugi_dwarf` repair what describes rewritten code: DWARF, unwind tables and exception tables.

use std::borrow::Cow;

use object::elf::RelocationType;
use rayon::prelude::*;
use tsugi_base::Id;
use tsugi_dwarf::{Reference, Rewritten, Width};
use tsugi_layout::{FileId, SectionId};

use super::replacement::{NewRelocation, Referent, Refusal, Replacement, Replacements};
use crate::format::{Relocation, SymbolPlace};
use crate::inputs::Inputs;
use crate::target::{Operation, Target};

/// The replacements of the describing sections, or else the code whose descriptions cannot follow it.
pub fn follow(inputs: &Inputs, code: &Replacements) -> std::result::Result<Vec<Replacement>, Vec<Refusal>> {
    let outcomes: Vec<_> =
        (0..inputs.files.len()).into_par_iter().map(|file| follow_in(inputs, FileId::new(file), code)).collect();
    let (mut replacements, mut refusals) = (Vec::new(), Vec::new());
    for (file, outcome) in inputs.files.ids().zip(outcomes) {
        match outcome {
            Ok(found) => replacements.extend(found),
            Err(reason) => {
                let own = inputs.tables[file].ids.iter().flatten().filter(|&id| code.contains_key(id));
                refusals.extend(own.map(|&section| Refusal { section, reason: reason.clone() }));
            }
        }
    }
    if refusals.is_empty() { Ok(replacements) } else { Err(refusals) }
}

/// A describing section, with its relocations sorted and their addends explicit.
struct Description {
    id: SectionId,
    relocations: Vec<Relocation>,
    references: Vec<Reference>,
}

fn follow_in(inputs: &Inputs, file: FileId, code: &Replacements) -> std::result::Result<Vec<Replacement>, String> {
    let ids = &inputs.tables[file].ids;
    if !ids.iter().flatten().any(|id| code.contains_key(id)) {
        return Ok(Vec::new());
    }
    let is_description =
        |id: &SectionId| inputs.sections[*id].file == file && tsugi_dwarf::reads(inputs.sections[*id].name);
    let describe =
        |id: &Option<SectionId>| id.filter(is_description).map(|id| Description::read(inputs, id)).transpose();
    let descriptions: Vec<Option<Description>> = ids.iter().map(describe).collect::<std::result::Result<_, _>>()?;
    let sections = ids.iter().zip(&descriptions).map(|(id, description)| match description {
        Some(Description { id, references, .. }) => tsugi_dwarf::Section {
            name: inputs.sections[*id].name,
            bytes: inputs.bodies[*id].data,
            references,
            moves: None,
            frame_rows: &[],
        },
        None => {
            id.and_then(|id| code.get(&id)).map_or_else(Default::default, |Replacement { map, frame_rows, .. }| {
                tsugi_dwarf::Section { moves: Some(map), frame_rows, ..Default::default() }
            })
        }
    });
    let machine = inputs.target.for_dwarf();
    let sections: Vec<_> = sections.collect();
    let rewritten = tsugi_dwarf::follow(&tsugi_dwarf::Object { machine, sections: &sections })
        .map_err(|error| error.to_string())?;
    let replacement = |new: Rewritten<'_>| {
        descriptions[new.section].as_ref().expect("only what was given is rewritten").replaced_by(new, inputs.target)
    };
    rewritten.into_iter().map(replacement).collect()
}

impl Description {
    fn read(inputs: &Inputs, id: SectionId) -> std::result::Result<Self, String> {
        let (file, mut relocations) = (inputs.sections[id].file, inputs.relocations_with_addends(id));
        relocations.sort_by_key(|relocation| relocation.offset);
        let reference = |relocation: &Relocation| {
            let unknown = || {
                format!(
                    "{} has a relocation {}",
                    inputs.describe(id, relocation.offset),
                    inputs.target.relocation_name(relocation.kind)
                )
            };
            let (width, operation) = field_of(inputs.target, relocation.kind).ok_or_else(unknown)?;
            let symbol = inputs.files[file].object.symbol(relocation.symbol);
            let offset = inputs.definition_in(file, &symbol).value.wrapping_add_signed(relocation.addend);
            let target = match symbol.place {
                SymbolPlace::Section(section) => Some(tsugi_dwarf::Place { section: section as usize, offset }),
                _ => None,
            };
            Ok(Reference { offset: relocation.offset, width, operation, target })
        };
        let references = relocations.iter().map(reference).collect::<std::result::Result<_, String>>()?;
        Ok(Self { id, relocations, references })
    }

    fn replaced_by(&self, new: Rewritten<'_>, target: Target) -> std::result::Result<Replacement, String> {
        let relocation = |reference: &tsugi_dwarf::NewReference| {
            let (old, field) = (self.relocations[reference.origin], (reference.width, reference.operation));
            let kind = match self.references[reference.origin] {
                Reference { width, operation, .. } if (width, operation) == field => old.kind,
                _ => {
                    target
                        .cpu
                        .relocations
                        .partial_fields
                        .iter()
                        .find(|known| (known.1, known.2) == field)
                        .ok_or("no relocation fills a field that had to grow")?
                        .0
                }
            };
            let referent = Referent::Symbol { index: old.symbol, addend: old.addend, adjustment: reference.adjustment };
            Ok(NewRelocation { offset: reference.offset, kind, referent })
        };
        let relocations = new.references.iter().map(relocation).collect::<std::result::Result<_, String>>()?;
        let bytes = if let Cow::Owned(bytes) = new.bytes { Some(bytes) } else { None };
        Ok(Replacement { bytes, relocations, map: new.moves, ..Replacement::of(self.id) })
    }
}

fn field_of(target: Target, kind: RelocationType) -> Option<(Width, tsugi_dwarf::Operation)> {
    let facts = &target.cpu.relocations;
    match facts.partial_fields.iter().find(|known| known.0 == kind) {
        Some(&(_, width, operation)) => Some((width, operation)),
        None if kind.0 == 0 => Some((Width::Bytes(0), tsugi_dwarf::Operation::Mark)),
        None => (facts.data_field)(kind)
            .filter(|field| field.operation == Operation::Set)
            .map(|field| (Width::Bytes(field.size as u8), tsugi_dwarf::Operation::Set)),
    }
}
