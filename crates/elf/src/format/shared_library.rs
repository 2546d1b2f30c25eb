//! A shared library: its name, the libraries that it needs, and the versions of its symbols.

use object::{U16, elf};
use tsugi_base::Result;

use super::object_file::{Object, string_at};
use super::records::{SectionHeader, Symbol, SymbolPlace, entries};
use super::variant::{ENDIAN, Endian};
use crate::options::Mode;

/// In a symbol's version index: only references that name the version get this symbol.
pub const HIDDEN_VERSION: u16 = 0x8000;
/// The version index of a global symbol that has no version.
pub const NO_VERSION: u16 = 1;

#[derive(Clone)]
pub struct SharedLibrary {
    pub object: Object,
    /// What `DT_NEEDED` calls it.
    pub name: &'static [u8],
    pub dependencies: Vec<&'static [u8]>,
    /// Where it looks for them, with colons between the folders.
    pub run_path: &'static [u8],
    pub is_needed: bool,
    pub lends_dependencies: bool,
    version_indexes: &'static [U16<Endian>],
    /// The versions that it defines, with their indexes.
    versions: Vec<(u16, &'static [u8])>,
}

impl SharedLibrary {
    pub fn new(object: Object, mode: Mode) -> Result<Self> {
        if mode.is_static {
            return Err(object.error("it is a shared library, but it follows -static or -Bstatic"));
        }
        let path = object.origin.name;
        let name = path.rsplit(|&byte| byte == b'/').next().filter(|_| mode.is_searched).unwrap_or(path);
        let headers: Vec<SectionHeader> = object.sections().collect();
        if headers.iter().all(|header| header.kind != elf::SHT_DYNAMIC) {
            return Err(object.error("the shared library has no dynamic section"));
        }
        let (dependencies, versions) = (Vec::new(), Vec::new());
        let mut library = Self {
            object,
            name,
            dependencies,
            run_path: &[],
            is_needed: !mode.as_needed,
            lends_dependencies: mode.lends_dependencies,
            version_indexes: &[],
            versions,
        };
        for header in &headers {
            let object = &library.object;
            let (data, strings) = (|| object.contents(header), || object.contents(&object.section(header.link)));
            match header.kind {
                elf::SHT_DYNAMIC => library.read_tags(data()?, strings()?)?,
                elf::SHT_GNU_VERSYM => library.version_indexes = entries(data()?),
                elf::SHT_GNU_VERDEF => {
                    library.versions = defined_versions(data()?, strings()?)
                        .ok_or_else(|| object.damaged("a version lies outside its section"))?
                }
                _ => {}
            }
        }
        Ok(library)
    }

    fn read_tags(&mut self, data: &[u8], strings: &'static [u8]) -> Result<()> {
        let word = if self.object.is_64 { 8 } else { 4 };
        for entry in data.chunks_exact(2 * word) {
            let value = word_at(entry, word).unwrap_or(0);
            match elf::DynamicTag(word_at(entry, 0).unwrap_or(0).into()) {
                elf::DT_NULL => break,
                elf::DT_SONAME => self.name = string_at(strings, value),
                elf::DT_NEEDED => self.dependencies.push(string_at(strings, value)),
                elf::DT_RUNPATH | elf::DT_RPATH => self.run_path = string_at(strings, value),
                elf::DT_FLAGS_1 if u64::from(value) & elf::DF_1_PIE.0 != 0 => {
                    return Err(self.object.error("it is an executable, which cannot serve as a library"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub fn version_index(&self, symbol: u32) -> u16 {
        self.version_indexes.get(symbol as usize).map_or(NO_VERSION, |index| index.get(ENDIAN))
    }

    pub fn version_of(&self, symbol: u32) -> Option<&'static [u8]> {
        let index = self.version_index(symbol) & !HIDDEN_VERSION;
        let position = self.versions.binary_search_by_key(&index, |version| version.0).ok()?;
        (index > NO_VERSION).then(|| self.versions[position].1)
    }

    /// The most that the library's code can count on, since the symbol itself does not say.
    pub fn alignment_of(&self, symbol: &Symbol) -> u64 {
        let section = self.object.section(if let SymbolPlace::Section(index) = symbol.place { index } else { 0 });
        1 << (symbol.value | section.alignment.max(1) | 1 << 16).trailing_zeros()
    }

    pub fn definitions(&self) -> impl Iterator<Item = (u32, Symbol)> {
        self.object
            .globals()
            .filter(|(index, symbol)| symbol.place != SymbolPlace::Undefined && self.version_index(*index) != 0)
    }
}

fn word_at(data: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*data.get(offset..)?.first_chunk()?))
}

fn defined_versions(mut data: &[u8], strings: &'static [u8]) -> Option<Vec<(u16, &'static [u8])>> {
    let mut versions = Vec::new();
    while !data.is_empty() {
        let (index, names, next) = (word_at(data, 4)? as u16, word_at(data, 12)?, word_at(data, 16)?);
        versions.push((index, string_at(strings, word_at(data, names as usize)?)));
        data = if next == 0 { &[] } else { data.get(next as usize..)? };
    }
    versions.sort_unstable();
    Some(versions)
}
