//! Finds the files that use a thread-local variable as a plain one. They would get the address of its initial value.

use object::elf;
use rayon::prelude::*;
use tsugi_base::demangle::demangle;
use tsugi_base::{Diagnostic, Diagnostics, IdVec};

use super::replay::Resolved;
use crate::inputs::{File, SymbolId};

/// `candidates` are the names that have a thread-local definition, which may have lost.
pub fn check(candidates: &[SymbolId], Resolved { files, symbols, .. }: &Resolved, diagnostics: &Diagnostics) {
    if candidates.is_empty() {
        return;
    }
    let definer = |id: SymbolId| {
        let resolution = symbols.resolutions[id];
        let object = &files[resolution.file.filter(|_| !resolution.is_scripted)?].object;
        (object.symbol(resolution.index).kind == elf::STT_TLS).then_some(object.origin)
    };
    let mut is_candidate = IdVec::filled(false, symbols.resolutions.len());
    candidates.iter().for_each(|&id| is_candidate[id] = true);
    let errors_in = |File { object, globals, is_just_symbols, .. }: &File| {
        let (mut errors, mut relocated) = (Vec::new(), None);
        for (index, &id) in (object.first_global..).zip(globals).filter(|(_, id)| is_candidate[**id]) {
            // A name that is only declared has no type, and does no harm.
            if object.symbol(index).kind != elf::STT_TLS
                && !is_just_symbols
                && let Some(definer) = definer(id)
                && relocated.get_or_insert_with(|| object.relocated_symbols())[index as usize]
            {
                let (name, user) = (demangle(symbols.names.text(id)), object.origin);
                let error = Diagnostic::error(format!("`{name}` is thread-local in {definer}, but not in {user}"));
                errors.push(error.note("declare it the same way in both"));
            }
        }
        errors
    };
    diagnostics.report_all(files.par_iter().flat_map_iter(errors_in).collect::<Vec<_>>());
}
