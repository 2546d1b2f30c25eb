//! What shared libraries offer and want. Their definitions never override a file's, so they are kept beside them.

use hashbrown::HashMap;
use object::elf;

use super::{State, SymbolId, Symbols};
use crate::input::{HIDDEN_VERSION, NO_VERSION, SharedLibrary, Symbol, SymbolPlace};

bitflags::bitflags! {
    /// How a symbol relates to other modules.
    #[derive(Clone, Copy, Default)]
    pub struct Reach: u8 {
        /// A library among the inputs defines it.
        const OFFERED = 1;
        /// A needed library defines it.
        const PROVIDED = 1 << 1;
        /// A needed library refers to it.
        const USED = 1 << 2;
        /// That reference is not weak, and is not tied by a version to another library.
        const REQUIRED = 1 << 3;
        /// The dynamic loader chooses its definition.
        const DYNAMIC = 1 << 4;
        const EXPORTED = 1 << 5;
        /// It is global only within this link.
        const LOCAL = 1 << 6;
        /// The linker will define it once the relocations have been scanned.
        const PROMISED = 1 << 7;
    }
}

/// A library's definition.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Import {
    pub library: u32,
    pub index: u32,
}

#[derive(Default)]
pub struct Shared {
    pub libraries: Vec<SharedLibrary>,
    /// The libraries that those need, and that are not among the inputs.
    pub indirect: Vec<&'static SharedLibrary>,
    /// For each library, the symbols that plain names get.
    pub offers: Vec<Vec<(SymbolId, u32)>>,
    pub imports: HashMap<SymbolId, Import>,
    /// Each [`Reach::REQUIRED`] symbol, with the first library that requires it.
    pub required: Vec<(SymbolId, u32)>,
    /// The common symbols that have yielded to a smaller variable, with the sizes that they asked for.
    pub shrunk_commons: Vec<(SymbolId, u64)>,
}

impl Shared {
    pub fn library(&self, import: Import) -> &SharedLibrary {
        &self.libraries[import.library as usize]
    }

    pub fn symbol(&self, import: Import) -> Symbol {
        self.library(import).object.symbol(import.index)
    }

    pub fn needed(&self) -> impl Iterator<Item = &SharedLibrary> {
        self.libraries.iter().filter(|library| library.is_needed)
    }
}

/// Splits `name@VERSION` or `name@@VERSION`, and says whether it is the second, the default version.
pub fn split_version(name: &[u8]) -> (&[u8], Option<(&[u8], bool)>) {
    let Some(at) = memchr::memchr(b'@', name) else { return (name, None) };
    let version = &name[at + 1..];
    (&name[..at], Some(version.strip_prefix(b"@").map_or((version, false), |default| (default, true))))
}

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
