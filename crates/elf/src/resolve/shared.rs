//! Adds shared libraries to the link, and decides which of them are needed.

use hashbrown::HashMap;
use object::elf;

use crate::format::{HIDDEN_VERSION, NO_VERSION, SharedLibrary, SymbolPlace};
use crate::inputs::{Import, Reach, State, SymbolId, Symbols, split_version};

impl Symbols {
    pub(super) fn add_library(&mut self, library: SharedLibrary) {
        let is_asked_for = library.is_needed;
        let known = self.shared.libraries.iter().position(|other| other.name == library.name);
        let number = known.unwrap_or_else(|| {
            self.names.reserve_late(library.object.symbol_count() as usize);
            let plain = library.definitions().filter(|&(index, _)| library.version_index(index) & HIDDEN_VERSION == 0);
            let offers =
                plain.map(|(index, symbol)| (self.mark(library.object.symbol_name(&symbol), Reach::OFFERED), index));
            let offers = offers.collect();
            self.shared.offers.push(offers);
            self.shared.libraries.push(library);
            self.shared.libraries.len() - 1
        });
        if is_asked_for || self.would_help(number) {
            self.need_library(number);
        }
    }

    fn mark(&mut self, name: &'static [u8], reach: Reach) -> SymbolId {
        let id = self.names.known.find(name).unwrap_or_else(|| self.names.intern_unknown(name));
        self.resolutions.resize(self.names.count(), Default::default());
        self.resolutions[id].reach |= reach;
        id
    }

    /// Whether an `--as-needed` library defines something that is missing, and would not be loaded anyway.
    fn would_help(&self, number: usize) -> bool {
        let name = self.shared.libraries[number].name;
        let comes_anyway = self.shared.needed().any(|library| library.dependencies.contains(&name));
        self.shared.offers[number].iter().map(|&(id, _)| self.resolutions[id]).any(|resolution| {
            let is_wanted =
                resolution.state == State::Undefined || (resolution.reach.contains(Reach::REQUIRED) && !comes_anyway);
            is_wanted && !resolution.is_defined_here() && !resolution.reach.contains(Reach::PROVIDED)
        })
    }

    fn need_library(&mut self, number: usize) {
        self.shared.libraries[number].is_needed = true;
        for &(id, index) in &self.shared.offers[number] {
            self.resolutions[id].reach |= Reach::PROVIDED;
            self.shared.imports.entry(id).or_insert(Import { library: number as u32, index });
        }
        let library = &self.shared.libraries[number];
        let references = library.object.globals().filter(|(_, symbol)| symbol.place == SymbolPlace::Undefined).map(
            |(index, symbol)| {
                (library.object.symbol_name(&symbol), !symbol.is_weak() && library.version_index(index) <= NO_VERSION)
            },
        );
        for (name, is_required) in references.collect::<Vec<_>>() {
            let id = self.mark(name, Reach::USED);
            if is_required && !self.resolutions[id].reach.contains(Reach::REQUIRED) {
                self.resolutions[id].reach |= Reach::REQUIRED;
                self.shared.required.push((id, number as u32));
            }
        }
    }

    /// A common symbol is only a reference if a library initialises that variable, as glibc does `optind`. Otherwise
    /// it stands in for the library's variable, and must be large enough for the library's code.
    fn meet_commons(&mut self) {
        if self.commons.is_empty() {
            return;
        }
        for (library, offers) in self.shared.libraries.iter().zip(&self.shared.offers) {
            for &(id, index) in offers {
                let resolution = &mut self.resolutions[id];
                if resolution.state != State::Common || resolution.visibility != 0 {
                    continue;
                }
                let symbol = library.object.symbol(index);
                let (SymbolPlace::Section(section), Some(common)) = (symbol.place, self.commons.get_mut(&id)) else {
                    continue;
                };
                let header = library.object.section(section);
                if symbol.kind == elf::STT_OBJECT && !symbol.is_weak() && header.kind != elf::SHT_NOBITS {
                    resolution.state = State::Undefined;
                    if common.size > symbol.size {
                        self.shared.shrunk_commons.push((id, common.size));
                    }
                } else if !header.has(elf::SHF_EXECINSTR) {
                    common.size = common.size.max(symbol.size);
                    common.alignment = common.alignment.max(library.alignment_of(&symbol));
                }
            }
        }
        self.commons.retain(|&id, _| self.resolutions[id].state == State::Common);
    }

    /// Gives what is still missing to the libraries that were passed over, and binds `name@VERSION`.
    pub(super) fn finish_libraries(&mut self) {
        let count = self.shared.libraries.len();
        if count == 0 {
            return;
        }
        self.meet_commons();
        while let Some(number) =
            (0..count).find(|&number| !self.shared.libraries[number].is_needed && self.would_help(number))
        {
            self.need_library(number);
        }
        let is_missing = |&id: &SymbolId| matches!(self.resolutions[id].state, State::Undefined | State::WeakUndefined);
        let versioned = |id| match split_version(self.names.text(id)) {
            (name, Some((version, _))) => Some(((name, Some(version)), id)),
            _ => None,
        };
        let mut wanted: HashMap<_, _> = self.names.ids().filter(is_missing).filter_map(versioned).collect();
        for number in 0..count {
            if wanted.is_empty() {
                return;
            }
            let library = &self.shared.libraries[number];
            let found = library.definitions().filter_map(|(index, symbol)| {
                Some((wanted.remove(&(library.object.symbol_name(&symbol), library.version_of(index)))?, index))
            });
            for (id, index) in found.collect::<Vec<_>>() {
                self.resolutions[id].reach |= Reach::PROVIDED;
                self.shared.imports.insert(id, Import { library: number as u32, index });
                if !self.shared.libraries[number].is_needed {
                    self.need_library(number);
                }
            }
        }
    }
}
