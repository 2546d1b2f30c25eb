//! Code that `REACHABLE_FROM` has moved is not there until start-up code has copied it, and that copying is often done
//! with the very `memcpy` that has moved.

use std::collections::BTreeSet;

use bstr::ByteSlice;
use object::elf;
use tsugi_base::Diagnostic;
use tsugi_layout::{RuleId, SectionId};

use crate::image::Image;
use crate::inputs::{Place, SymbolId};

/// What sets memory up, and what a compiler calls unasked, such as `__riscv_save_0`. Start-up code calls the rest of the
/// program only when it is done.
fn is_helper(name: &[u8]) -> bool {
    name.starts_with(b"__") || matches!(name, b"memcpy" | b"memmove" | b"memset")
}

pub fn early_calls(image: &Image<'_>, entry: Option<SymbolId>) -> Vec<Diagnostic> {
    let (inputs, layout) = (image.inputs, image.layout);
    let output_of = |rule: RuleId| layout.program.rules[rule].output;
    let is_copied = |&rule: &RuleId| {
        let placed = &layout.state.outputs[output_of(rule)];
        placed.load_address != placed.address
    };
    let moved_by = |id: SectionId| layout.state.premises.reached.get(&id).copied().filter(is_copied);
    let rules = layout.state.premises.reached.values().copied().filter(is_copied);
    let images = BTreeSet::from_iter(rules.map(|rule| layout.state.outputs[output_of(rule)].load_address));
    if images.is_empty() {
        return Vec::new();
    }
    let keys =
        |id: SectionId| inputs.relocations(id).iter().map(move |it| inputs.key(inputs.sections[id].file, it.symbol));
    let starts_up = |&id: &SectionId| {
        let mut values = keys(id).map(|key| image.addresses.of_key(key, 0));
        inputs.sections[id].has(elf::SHF_EXECINSTR)
            && (entry.is_some_and(|entry| inputs.definitions[entry].place == Place::Section(id))
                || values.any(|value| value.is_scripted && images.contains(&value.address)))
    };
    let mut early = BTreeSet::new();
    for id in layout.present_outputs().flat_map(|output| layout.inputs_of(output)).filter(starts_up) {
        early.extend(moved_by(id).map(|rule| (rule, inputs.sections[id].name, id)));
        for key in keys(id).filter(|&key| is_helper(inputs.name_of(key))) {
            let Place::Section(callee) = inputs.definition_of(key).place else { continue };
            early.extend(moved_by(callee).map(|rule| (rule, inputs.name_of(key), id)));
        }
    }
    let warn = |(rule, moved, user): (RuleId, &[u8], SectionId)| {
        let (output, file) = (&layout.program.outputs[output_of(rule)].name, inputs.origins[inputs.source_of(user)]);
        let message = format!("`{}` moves to `{output}`, but the start-up code in {file} needs it", moved.as_bstr());
        let warning = Diagnostic::warning(message).at(layout.program.rules[rule].syntax.as_ref()?.place.clone(), "");
        let warning = warning.note(format!("the program crashes if it runs before `{output}` is copied"));
        Some(warning.note("copy that section first, in code that calls nothing, not even a helper of the compiler"))
    };
    early.into_iter().filter_map(warn).collect()
}
