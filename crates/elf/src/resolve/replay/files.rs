//! Adds a file to the link: its groups and its symbols meet those of the files before it.

use object::elf;
use tsugi_base::demangle::demangle;
use tsugi_base::{Diagnostic, Id, Result};
use tsugi_layout::FileId;

use super::{Duplicate, Replay, Resolved, lto};
use crate::cpu::targets;
use crate::format::{Object, Symbol, SymbolPlace};
use crate::inputs::{Common, File, Resolution, State, SymbolId, Symbols, without_default_version};
use crate::resolve::libraries::Prepared;

impl Replay<'_> {
    pub(super) fn check_kind(&self, object: &Object, is_just_symbols: bool) -> Result<()> {
        let mut identity = object.identity();
        if identity.machine == elf::EM_NONE && self.options.accepts_unknown_machine {
            identity.machine = self.target.machine;
        }
        if identity != self.target.identity() {
            let (theirs, ours) = (targets::describe(object.identity()), self.target.description);
            return Err(object.error(format!("it is for {theirs}, but the link is for {ours}")));
        }
        match object.kind {
            elf::ET_REL if is_just_symbols && object.ir.is_some() => {
                Err(object.error("intermediate code has no addresses"))
            }
            elf::ET_REL => Ok(()),
            _ if is_just_symbols => Ok(()),
            elf::ET_DYN => Err(object.error("it is a shared library, which cannot be linked from an archive")),
            _ => Err(object.error("it is already linked; --just-symbols takes the addresses from such a file")),
        }
    }

    pub(super) fn add_file(
        &mut self,
        prepared: Prepared,
        pulled_by: Option<(SymbolId, Option<FileId>)>,
        is_just_symbols: bool,
    ) {
        let object = &prepared.object;
        let prepared = match object.ir {
            Some(ir)
                if lto::is_compiled(self.lto.settings, object) && self.check_kind(object, is_just_symbols).is_ok() =>
            {
                self.claim(object, ir)
            }
            _ => Some(prepared),
        };
        prepared.into_iter().for_each(|prepared| self.add_object(prepared, pulled_by, is_just_symbols));
    }

    pub(super) fn add_object(
        &mut self,
        Prepared { object, globals }: Prepared,
        pulled_by: Option<(SymbolId, Option<FileId>)>,
        is_just_symbols: bool,
    ) {
        if let Err(error) = self.check_kind(&object, is_just_symbols) {
            return self.diagnostics.report_all(error.0);
        }
        let id = FileId::new(self.resolved.files.len());
        let Symbols { names, resolutions, .. } = &mut self.resolved.symbols;
        let intern = |(known, index): (Option<SymbolId>, u32)| {
            known.unwrap_or_else(|| names.intern_unknown(without_default_version(object.name_of(index))))
        };
        let globals = globals.into_iter().zip(object.first_global..).map(intern).collect();
        resolutions.resize(names.count(), Resolution::default());
        let mut file = File { object, globals, lost_groups: Vec::new(), pulled_by, is_just_symbols, loaded_as: id };
        let (is_lost, earlier_duplicates) = (self.claim_groups(id, &mut file), self.resolved.duplicates.len());
        for ((index, mut symbol), global) in file.object.globals().zip(&mut file.globals) {
            match symbol.place {
                SymbolPlace::Undefined if !self.wrapped.is_empty() => {
                    *global = self.wrapped.get(global).copied().unwrap_or(*global)
                }
                SymbolPlace::Section(section) if is_lost.get(section as usize) == Some(&true) => {
                    symbol.place = SymbolPlace::Undefined
                }
                _ => {}
            }
            if !(is_just_symbols && symbol.place == SymbolPlace::Undefined) {
                self.add_symbol(*global, id, index, &symbol, &file.object);
            }
        }
        self.resolved.files.push(file);
        if !self.options.refuses_clash_with_addresses {
            self.excuse_just_symbols(earlier_duplicates);
        }
    }

    /// A file of `--just-symbols` clashes with no other: the first definition counts. Looks at the duplicates from `first` on.
    fn excuse_just_symbols(&mut self, first: usize) {
        let Resolved { files, symbols, duplicates, .. } = &mut self.resolved;
        let is_excused =
            |duplicate: &mut Duplicate| duplicate.definitions.iter().any(|&(file, _)| files[file].is_just_symbols);
        for Duplicate { symbol, definitions } in duplicates.extract_if(first.., is_excused) {
            let [winner, loser] = definitions.map(|(file, _)| &files[file]);
            if !loser.is_just_symbols {
                let (name, winner, loser) =
                    (demangle(symbols.names.text(symbol)), winner.object.origin, loser.object.origin);
                let warning = Diagnostic::advice(format!(
                    "`{name}` has its address from {winner}; its definition in {loser} is not used"
                ))
                .of_lint("just-symbols-wins");
                let warning = warning.note("to override it, give --just-symbols after that object");
                self.diagnostics.report(warning);
            }
        }
    }

    /// Notes the COMDAT groups that an earlier one has the name of, and returns a flag for each section that is lost with them.
    fn claim_groups(&mut self, id: FileId, file: &mut File) -> Vec<bool> {
        let mut is_lost = Vec::new();
        for (index, group) in (0..).zip(&file.object.groups) {
            let Some(signature) = group.signature else { continue };
            let name =
                file.global(signature).unwrap_or_else(|| self.resolved.symbols.intern(file.object.name_of(signature)));
            let (owner, owner_index) = self.owner_of_group(name, (id, index));
            if (owner, owner_index) != (id, index) {
                file.lost_groups.push((index, owner, owner_index));
                is_lost.resize(file.object.section_count() as usize, false);
                group.members().for_each(|member| is_lost[member as usize] = true);
            }
        }
        is_lost
    }

    #[inline]
    pub(super) fn owner_of_group(&mut self, name: SymbolId, candidate: (FileId, u32)) -> (FileId, u32) {
        if name.index() >= self.group_owners.len() {
            self.group_owners.resize(self.resolved.symbols.names.count(), None);
        }
        *self.group_owners[name].get_or_insert(candidate)
    }

    #[inline]
    pub(super) fn add_symbol(&mut self, id: SymbolId, file: FileId, index: u32, symbol: &Symbol, object: &Object) {
        let resolution = &mut self.resolved.symbols.resolutions[id];
        // Zero is the default; of the others, the lower is the stricter.
        resolution.visibility =
            resolution.visibility.wrapping_sub(1).min(symbol.visibility().wrapping_sub(1)).wrapping_add(1);
        let state = match (symbol.place, symbol.is_weak()) {
            (SymbolPlace::Undefined, true) => State::WeakUndefined,
            (SymbolPlace::Undefined, false) => State::Undefined,
            (SymbolPlace::Common { .. }, _) => State::Common,
            (_, true) => State::Weak,
            (_, false) => State::Defined,
        };
        let old = *resolution;
        if symbol.kind == elf::STT_TLS && state >= State::Weak {
            self.thread_locals.push(id);
        }
        if state > old.state {
            (resolution.file, resolution.index, resolution.state) = (Some(file), index, state);
            self.needs += usize::from(matches!(state, State::Undefined | State::Common));
        }
        if state == State::Common || (state == State::Defined && old.state >= State::Common) {
            self.meet(id, old, file, index, symbol, object);
        }
    }

    /// A common symbol, or a second definition.
    #[cold]
    fn meet(&mut self, id: SymbolId, old: Resolution, file: FileId, index: u32, symbol: &Symbol, object: &Object) {
        let Resolved { files, symbols, duplicates, .. } = &mut self.resolved;
        let earlier = old.file.filter(|_| old.state >= State::Common);
        let earlier_object = earlier.map(|earlier| files.get(earlier.index()).map_or(object, |file| &file.object));
        if let (Some(first), Some(first_object), State::Defined, false) =
            (earlier, earlier_object, old.state, matches!(symbol.place, SymbolPlace::Common { .. }))
        {
            let other = first_object.symbol(old.index);
            let is_same_constant =
                symbol.place == SymbolPlace::Absolute && (other.place, other.value) == (symbol.place, symbol.value);
            // `.symver name, name@@VERSION` leaves both spellings in the file. The one with the version counts.
            if first == file && (other.place, other.value) == (symbol.place, symbol.value) {
                if object.symbol_name(symbol).contains(&b'@') {
                    symbols.resolutions[id].index = index;
                }
            } else if !is_same_constant && !self.options.allows_multiple_definitions {
                duplicates.push(Duplicate { symbol: id, definitions: [(first, old.index), (file, index)] });
            }
            return;
        }
        if let Some(first) = earlier_object.filter(|_| self.options.warns_of_common) {
            let name = demangle(symbols.names.text(id));
            self.diagnostics.report(
                Diagnostic::warning(format!(
                    "common symbol `{name}` is in both {} and {}",
                    first.origin, object.origin
                ))
                .of_lint("common-symbol"),
            );
        }
        if symbols.resolutions[id].state != State::Common {
            symbols.commons.remove(&id);
            return;
        }
        // The file with the largest size gets to hold it.
        let Common { size, alignment, is_large } =
            symbols.commons.entry(id).or_insert(Common { size: symbol.size, alignment: 1, is_large: true });
        if symbol.size > *size {
            (*size, symbols.resolutions[id].file, symbols.resolutions[id].index) = (symbol.size, Some(file), index);
        }
        *alignment = symbol.value.clamp(*alignment, 1 << 32).next_power_of_two();
        // Intermediate code does not say; the object that it becomes will.
        let is_stand_in = object.ir.is_some() && object.section_count() == 0;
        *is_large &= is_stand_in || symbol.place == SymbolPlace::Common { is_large: true };
    }
}
