//! Reports what resolution found, once it is known which sections the script discards.

use bstr::ByteSlice;
use object::elf;
use tsugi_base::Diagnostic;
use tsugi_base::demangle::demangle;
use tsugi_layout::{FileId, Layout, Matcher, SectionId};

use super::of_file::{LINK_ONCE, WARNING};
use crate::format::SymbolPlace;
use crate::inputs::{DETAILED, File, Inputs, Place, describe_place};
use crate::job::Job;
use crate::resolve::Duplicate;

/// Takes out the duplicates that are none, and returns the sections that must go for that.
pub fn settle(duplicates: &mut Vec<Duplicate>, inputs: &mut Inputs) -> Vec<SectionId> {
    let mut copies = Vec::new();
    duplicates.retain(|&Duplicate { symbol, definitions: [_, (file, index)] }| {
        let (first, second) =
            (inputs.definitions[symbol], inputs.definition_in(file, &inputs.files[file].object.symbol(index)));
        let is_link_once = |id: SectionId| inputs.sections[id].name.starts_with(LINK_ONCE);
        let is_grouped = |id: SectionId| inputs.sections[id].has(elf::SHF_GROUP);
        match (first.place, second.place) {
            // A definition in a section that is never linked yields to the next.
            (Place::Dropped, _) => {
                let resolution = &mut inputs.symbols.resolutions[symbol];
                (resolution.file, resolution.index, inputs.definitions[symbol]) = (Some(file), index, second);
            }
            // An old and a new compiler have each brought a copy of one function.
            (Place::Section(a), Place::Section(b))
                if (is_link_once(a) && is_grouped(b)) || (is_grouped(a) && is_link_once(b)) =>
            {
                copies.push(b)
            }
            _ => return true,
        }
        false
    });
    copies
}

/// A definition in a section that the script discards does not count.
pub fn report_duplicates(
    duplicates: &[Duplicate],
    inputs: &Inputs,
    layout: &Layout,
    matcher: &Matcher,
    Job { options, diagnostics, .. }: Job<'_>,
) {
    let definition =
        |&(file, index): &(FileId, u32)| inputs.definition_in(file, &inputs.files[file].object.symbol(index));
    let is_gone = |place: &(FileId, u32)| match definition(place).place {
        Place::Section(section) => matcher.discards(inputs.matches[section], &layout.program),
        other => other == Place::Dropped,
    };
    for (count, duplicate) in duplicates.iter().filter(|duplicate| !is_gone(&duplicate.definitions[1])).enumerate() {
        let error =
            Diagnostic::error(format!("duplicate symbol `{}`", demangle(inputs.symbols.names.text(duplicate.symbol))));
        diagnostics.report(duplicate.definitions.iter().fold(options.guards.judge(error), |error, place| {
            match definition(place).place {
                Place::Section(section) if count < DETAILED => {
                    error.note(format!("defined {}", describe_place(inputs, section, definition(place).value)))
                }
                _ => error.note(format!("defined in {}", inputs.origins[place.0])),
            }
        }));
    }
}

/// Libraries mark stubs and dangerous functions with a section `.gnu.warning.SYMBOL`.
pub fn report_library_warnings(inputs: &mut Inputs, Job { options, diagnostics, .. }: Job<'_>) {
    // Even one that is allocated is only for the linker to print.
    for table in inputs.tables.iter_mut().filter(|_| !options.sections.is_relocatable) {
        for &id in &table.unusual {
            if let Some(symbol) = inputs.sections[id].name.strip_prefix(WARNING) {
                table
                    .warnings
                    .push((symbol.strip_prefix(b".").unwrap_or(symbol), std::mem::take(&mut inputs.bodies[id].data)));
                inputs.sections[id].size = 0;
            }
        }
    }
    let inputs = &*inputs;
    for (file, &(name, words)) in
        inputs.tables.entries().flat_map(|(file, table)| table.warnings.iter().map(move |warning| (file, warning)))
    {
        let warning = Diagnostic::warning(words.trim_end_with(|character| character == '\0').to_str_lossy())
            .of_lint("library-warning");
        let symbol = inputs.symbols.names.find(name).filter(|&id| inputs.symbols.resolutions[id].file == Some(file));
        let uses = |user: &&File| {
            user.object
                .globals()
                .zip(&user.globals)
                .any(|((_, entry), &id)| Some(id) == symbol && entry.place == SymbolPlace::Undefined)
        };
        if name.is_empty() {
            diagnostics.report(warning.note(format!("{} says so", inputs.origins[file])));
        } else if let Some(user) = symbol.and_then(|_| inputs.files.iter().find(uses)) {
            diagnostics.report(warning.note(format!("{} uses `{}`", user.object.origin, demangle(name))));
        }
    }
}
