//! `.dynsym`: first what is only imported, then what the loader can find here, in the order of the GNU hash table.

use object::elf;
use rayon::prelude::*;
use tsugi_base::demangle::demangle;
use tsugi_base::{Diagnostic, Diagnostics, IdVec};

use super::plt::SPECIAL_CONVENTION;
use super::strings::Strings;
use super::tags::Tags;
use super::{Maker, distinct};
use crate::format::hash_tables::{self, GnuShape};
use crate::format::{Encoder, NO_VERSION, SymbolEntry};
use crate::image::{Image, global_entry, section_indexes};
use crate::inputs::Resolution;
use crate::inputs::{Inputs, Place, Reach, State, SymbolId, SymbolKey, Table, split_version};
use crate::options::{HashStyle, Options, Unresolved};
use crate::select::Exports;

pub struct Entry {
    pub id: SymbolId,
    /// Its version index, if it is an export.
    pub version: u16,
    name: &'static [u8],
    name_offset: u32,
    /// `None` if the loader is not to find it here.
    pub hash: Option<u32>,
}

#[derive(Default)]
pub struct Symbols {
    /// Without the null symbol.
    pub entries: Vec<Entry>,
    indexes: IdVec<SymbolId, u32>,
}

fn stub_for_address(inputs: &Inputs, id: SymbolId) -> Option<tsugi_layout::SectionId> {
    inputs.stubs.get(&SymbolKey::Global(id)).filter(|stub| stub.2).map(|stub| stub.0)
}

/// A library passes on the names that its objects declare, even if no relocation names them: programs then take the
/// definitions from their archives. A name that only `-u`, `EXTERN` or `ENTRY` gives is none of those.
fn declared(inputs: &Inputs, options: &Options) -> impl Iterator<Item = SymbolId> {
    let passes_on = inputs.linkage.is_shared_library && !options.collects_garbage;
    let is_declared = |resolution: &Resolution| {
        matches!(resolution.state, State::Undefined | State::WeakUndefined)
            && resolution.file.is_some_and(|file| !inputs.files[file].is_just_symbols)
    };
    inputs
        .symbols
        .resolutions
        .entries()
        .take_while(move |_| passes_on)
        .filter(move |(_, resolution)| is_declared(resolution))
        .map(|(id, _)| id)
}

/// The imports among any globals that are `mentioned`, and those that are passed on.
pub fn imports(inputs: &Inputs, mentioned: impl Iterator<Item = SymbolId>, options: &Options) -> Vec<SymbolId> {
    let reach = |id: SymbolId| inputs.symbols.resolutions[id].reach;
    let is_import = |&id: &SymbolId| reach(id).contains(Reach::DYNAMIC) && !reach(id).contains(Reach::EXPORTED);
    distinct(mentioned.chain(declared(inputs, options)).filter(is_import).collect())
}

impl Symbols {
    pub(super) fn plan(
        maker: &mut Maker<'_>,
        exports: Exports,
        imports: Vec<SymbolId>,
        options: &Options,
        strings: &mut Strings,
        tags: &mut Tags,
    ) -> Self {
        let (inputs, target) = (&*maker.inputs, maker.inputs.target);
        let imports = imports.into_par_iter().map(|id| (id, NO_VERSION));
        let mut entries: Vec<Entry> = imports.chain(exports).map(|listed| Self::entry(inputs, listed)).collect();
        let (word, count) = (target.word_size(), 1 + entries.len() as u32);
        let shape_for = if maker.follows_lld { GnuShape::of_lld } else { GnuShape::for_quick_lookup };
        let shape = shape_for(entries.iter().filter(|entry| entry.hash.is_some()).count(), word as u32);
        entries.par_sort_by_key(|entry| entry.hash.map(|hash| hash % shape.buckets));
        let symbols = Self::of_entries(entries, inputs, strings);
        if target.hash_style(options) != HashStyle::Gnu {
            let hashes: Vec<u32> = symbols.entries.par_iter().map(|entry| elf::hash(entry.name)).collect();
            let table = hash_tables::system_v(hashes.into_iter().zip(1..), count, count, target.variant);
            let alignment = if maker.follows_lld { 4 } else { word };
            tags.address(elf::DT_HASH, Some(maker.constant(".hash", elf::SHT_HASH, alignment, table)));
        }
        if target.hash_style(options) != HashStyle::SystemV {
            let hashes: Vec<u32> = symbols.entries.iter().filter_map(|entry| entry.hash).collect();
            let table = hash_tables::gnu(&hashes, count - hashes.len() as u32, target.variant, shape);
            tags.address(elf::DT_GNU_HASH, Some(maker.constant(".gnu.hash", elf::SHT_GNU_HASH, word, table)));
        }
        symbols.add_section(maker, tags);
        symbols
    }

    pub(super) fn entry(inputs: &Inputs, (id, version): (SymbolId, u16)) -> Entry {
        let (name, resolution) = (split_version(inputs.symbols.names.text(id)).0, inputs.symbols.resolutions[id]);
        let is_here = resolution.reach.contains(Reach::EXPORTED)
            || resolution.is_scripted
            || inputs.definitions[id].place != Place::Undefined
            || stub_for_address(inputs, id).is_some();
        Entry { id, version, name, name_offset: 0, hash: is_here.then(|| elf::gnu_hash(name)) }
    }

    /// The entries are in their final order.
    pub(super) fn of_entries(mut entries: Vec<Entry>, inputs: &Inputs, strings: &mut Strings) -> Self {
        let mut indexes = IdVec::filled(0, inputs.definitions.len());
        strings.bytes.reserve(entries.iter().map(|entry| entry.name.len() + 1).sum());
        for (index, entry) in (1..).zip(&mut entries) {
            (indexes[entry.id], entry.name_offset) = (index, strings.add(entry.name));
        }
        Self { entries, indexes }
    }

    pub(super) fn add_section(&self, maker: &mut Maker<'_>, tags: &mut Tags) -> tsugi_layout::SectionId {
        let entry_size = maker.inputs.target.symbol_size();
        let size = (1 + self.entries.len() as u64) * entry_size;
        let section = maker.table(".dynsym", elf::SHT_DYNSYM, 0, size, Table::Symbols);
        tags.address(elf::DT_SYMTAB, Some(section));
        tags.number(elf::DT_SYMENT, entry_size);
        section
    }

    /// `--warn-unresolved-symbols` leaves to the loader what would otherwise be refused.
    pub fn warn_of_unresolved(&self, inputs: &Inputs, options: &Options, diagnostics: &Diagnostics) {
        let is_expected =
            options.ignores_unresolved || (inputs.linkage.is_shared_library && !options.dynamic.refuses_undefined);
        for entry in self.entries.iter().take_while(|_| options.unresolved == Unresolved::Warn && !is_expected) {
            let resolution = inputs.symbols.resolutions[entry.id];
            if resolution.state == State::Undefined
                && !options.guards.excuses_undefined(entry.name)
                && !resolution.reach.intersects(Reach::PROVIDED | Reach::EXPORTED)
            {
                let warning = Diagnostic::warning(format!("undefined symbol `{}`", demangle(entry.name)))
                    .of_lint("undefined-symbol");
                let users = resolution.file.into_iter().map(|file| format!("referenced by {}", inputs.origins[file]));
                diagnostics.report(users.fold(warning, Diagnostic::note));
            }
        }
    }

    pub fn index(&self, id: SymbolId) -> u32 {
        self.indexes[id]
    }

    pub fn write(&self, image: &Image<'_>, out: &mut [u8]) {
        let (sections, size) = (section_indexes(image), image.inputs.target.symbol_size() as usize);
        out[size..].par_chunks_exact_mut(size).zip(&self.entries).with_min_len(1024).for_each(|(out, entry)| {
            let absent = SymbolEntry { binding: elf::STB_WEAK, ..SymbolEntry::default() };
            let mut symbol = global_entry(image, &sections, entry.id).unwrap_or(absent);
            // All modules must agree on a function's address, so they are given the stub that this one uses.
            if let Some(stubs) = stub_for_address(image.inputs, entry.id) {
                (symbol.value, symbol.kind, symbol.size) =
                    (image.addresses.of_global(entry.id).pointer(), elf::STT_FUNC, 0);
                if symbol.section != 0 {
                    symbol.section = image.layout.state.positions[stubs].output.map_or(0, |output| sections[output]);
                }
            }
            symbol.other &= SPECIAL_CONVENTION | 3;
            Encoder::new(out, image.inputs.target.variant).symbol(entry.name_offset, &symbol);
        });
    }
}
