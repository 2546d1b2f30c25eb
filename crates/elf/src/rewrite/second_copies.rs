//! Gives some callers a copy of their own of sections of code.
//!
//! Only calls and jumps go to a copy. A function's address stays that of the original, so pointers still compare equal.

use std::collections::{BTreeMap, BTreeSet};

use object::elf;

use tsugi_layout::SectionId;

use super::replacement::{self, NewRelocation, Referent, Replacement};
use super::retarget;
use crate::format::Relocation;
use crate::inputs::{Inputs, OwnSymbol, Place};
use crate::select::Draft;
use crate::target::Use;

/// Each copy goes where the script's own rules put its original. The copies call each other.
pub fn make_second_copies(draft: &mut Draft, originals: &BTreeSet<SectionId>, callers: &BTreeSet<SectionId>) {
    let inputs = &mut draft.inputs;
    let copies: BTreeMap<_, _> = originals.iter().map(|&id| (id, replacement::add_section(inputs, id))).collect();
    draft.live.resize(inputs.sections.len(), true);
    let names: Vec<_> = copies.iter().flat_map(|(&original, &copy)| symbols_for(inputs, original, copy)).collect();
    inputs.own_symbols.extend(names);

    let redirected = |model: SectionId, section: SectionId| {
        let relocations = inputs.relocations_with_addends(model);
        let relocations = relocations.iter().map(|it| redirect(inputs, model, it, &copies)).collect();
        let bytes = (section != model).then(|| inputs.bodies[model].data.to_vec());
        (section, Replacement { bytes, relocations, ..Replacement::of(section) })
    };
    let of_copies = copies.iter().map(|(&original, &copy)| redirected(original, copy));
    let replacements = callers.iter().map(|&id| redirected(id, id)).chain(of_copies).collect();
    // No byte moves, so nothing that describes the code has to follow.
    retarget::apply(inputs, replacements);
}

/// Local symbols with the original's names, by which disassemblers and the stack analysis know the code.
fn symbols_for(inputs: &Inputs, original: SectionId, copy: SectionId) -> impl Iterator<Item = OwnSymbol> {
    let file = inputs.sections[original].file;
    let object = &inputs.files[file].object;
    (1..object.symbol_count()).filter_map(move |index| {
        let symbol = object.symbol(index);
        let name = object.symbol_name(&symbol);
        let is_named = !name.is_empty() && !name.starts_with(b".L") && symbol.kind != elf::STT_SECTION;
        (is_named && inputs.definition_in(file, &symbol).place == Place::Section(original)).then(|| OwnSymbol {
            name: name.to_vec(),
            section: copy,
            offset: symbol.value,
            size: symbol.size,
            kind: symbol.kind,
        })
    })
}

fn redirect(
    inputs: &Inputs,
    model: SectionId,
    &Relocation { offset, kind, symbol, addend }: &Relocation,
    copies: &BTreeMap<SectionId, SectionId>,
) -> NewRelocation {
    let definition = inputs.definition(inputs.sections[model].file, symbol);
    let used = (inputs.target.cpu.relocations.use_of)(kind, inputs.target.is_64);
    let is_own_label = |home| home == model && definition.kind != elf::STT_FUNC && !matches!(used, Use::Slot(_));
    let copy = match definition.place {
        Place::Section(home) if used.is_branch() || is_own_label(home) => copies.get(&home),
        _ => None,
    };
    let referent = match copy {
        Some(&section) => {
            Referent::Label { section, offset: definition.value, is_thumb_function: definition.is_thumb, addend }
        }
        None => Referent::Symbol { index: symbol, addend, adjustment: 0 },
    };
    NewRelocation { offset, kind, referent }
}
