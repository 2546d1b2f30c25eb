//! Copy relocations: a library's variable moves into the executable, whose code has its address built in.

use object::elf;
use tsugi_base::demangle::demangle;
use tsugi_base::{Diagnostic, Diagnostics};
use tsugi_layout::align_up;

use super::demands::Demands;
use super::fixup::{Action, Fixup};
use super::{Maker, distinct};
use crate::format::SymbolPlace;
use crate::inputs::{Body, Definition, Import, Place, Reach, SymbolId, SymbolKey, Symbols};

/// Leaves only functions in `demands.pinned`. Returns every name of the copied variables.
pub fn plan(maker: &mut Maker<'_>, demands: &mut Demands) -> Vec<SymbolId> {
    let variables;
    (demands.pinned, variables) = distinct(std::mem::take(&mut demands.pinned))
        .into_iter()
        .partition(|&id| maker.inputs.definitions[id].kind == elf::STT_FUNC);
    let (mut homes, mut copied) = ([None; 2], Vec::new());
    for id in variables {
        if maker.inputs.definitions[id].place != Place::Undefined {
            continue;
        }
        let shared = &maker.inputs.symbols.shared;
        let import = shared.imports[&id];
        let (symbol, object) = (shared.symbol(import), &shared.library(import).object);
        let header = object.section(if let SymbolPlace::Section(index) = symbol.place { index } else { 0 });
        let is_constant = !header.has(elf::SHF_WRITE) || object.section_name(&header) == b".data.rel.ro";
        let alignment_log2 = shared.library(import).alignment_of(&symbol).trailing_zeros();
        // The library's own code may use another name, which must reach the copy too.
        let aliases = shared.offers[import.library as usize].iter().filter(|&&(alias, index)| {
            let other = object.symbol(index);
            (other.place, other.value, other.kind) == (symbol.place, symbol.value, symbol.kind)
                && shared.imports[&alias] == Import { index, ..import }
                && !maker.inputs.symbols.resolutions[alias].is_defined_here()
        });
        let names: Vec<SymbolId> = aliases.map(|&(alias, _)| alias).chain([id]).collect();
        // One of them may cover more, and the loader copies as much as the name in the relocation does.
        let size_of = |name: SymbolId| shared.symbol(shared.imports[&name]).size;
        let widest = names.iter().copied().max_by_key(|&name| size_of(name)).unwrap_or(id);
        let size = size_of(widest);
        let section = *homes[usize::from(is_constant)].get_or_insert_with(|| {
            let (name, kind) = match (is_constant, maker.follows_lld) {
                (true, true) => (".bss.rel.ro", elf::SHT_NOBITS),
                (false, true) => (".bss", elf::SHT_NOBITS),
                (true, false) => (".data.rel.ro", elf::SHT_PROGBITS),
                (false, false) => (".dynbss", elf::SHT_NOBITS),
            };
            maker.add(name, kind, elf::SHF_WRITE.0, 1, 0, Body::default())
        });
        let home = &mut maker.inputs.sections[section];
        let value = align_up(home.size, 1 << alignment_log2);
        home.size = value.saturating_add(size);
        home.alignment_log2 = home.alignment_log2.max(alignment_log2 as u8);
        demands.fixups.push(Fixup::at(section, value, Action::Copy, SymbolKey::Global(widest)));
        for &name in &names {
            maker.inputs.definitions[name] =
                Definition { place: Place::Section(section), value, kind: symbol.kind, is_thumb: false };
            maker.inputs.symbols.resolutions[name].reach |= Reach::DYNAMIC;
        }
        copied.extend(names);
    }
    copied
}

pub fn warn_of_shrunk_commons(symbols: &Symbols, diagnostics: &Diagnostics) {
    let shared = &symbols.shared;
    for &(id, wanted) in &shared.shrunk_commons {
        let Some(&import) = shared.imports.get(&id) else { continue };
        let (name, origin) = (demangle(symbols.names.text(id)), shared.library(import).object.origin);
        let size = shared.symbol(import).size;
        if size < wanted {
            let message =
                format!("common symbol `{name}` has {wanted} bytes, but {origin} defines it with only {size}");
            diagnostics.report(Diagnostic::warning(message).of_lint("common-symbol"));
        }
    }
}
