//! Reports what resolution found, once it is known which sections the script discards.

use bstr::ByteSlice;
use tsugi_base::demangle::demangle;
use tsugi_base::{Diagnostic, Diagnostics};
use tsugi_layout::{FileId, Layout, Matcher};

use crate::format::SymbolPlace;
use crate::inputs::{DETAILED, File, Inputs, Place, describe_place};
use crate::job::Job;
use crate::resolve::Duplicate;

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
pub fn report_library_warnings(inputs: &Inputs, diagnostics: &Diagnostics) {
    for (file, &(name, words)) in
        inputs.tables.entries().flat_map(|(file, table)| table.warnings.iter().map(move |warning| (file, warning)))
    {
        let warning = Diagnostic::warning(words.trim_end_with(|character| character == '\0').to_str_lossy());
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
