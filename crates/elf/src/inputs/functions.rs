//! The functions that a script or an option asks about. Unlike a symbol in an expression, such a name may be that of
//! a static function, may be demangled, and may have its object in front: `"flash.o:erase"`.

use std::cell::OnceCell;

use bstr::ByteSlice;
use hashbrown::HashMap;
use object::elf;
use tsugi_base::demangle::demangle;
use tsugi_layout::{FileId, Program};

use super::{Inputs, Place, SymbolKey};
use crate::options::Options;

pub type Candidate = (SymbolKey, FileId);

pub struct FunctionNames<'i> {
    inputs: &'i Inputs,
    by_symbol: HashMap<&'static [u8], Vec<Candidate>>,
    demangled: OnceCell<HashMap<String, Vec<Candidate>>>,
}

impl<'i> FunctionNames<'i> {
    pub fn new(inputs: &'i Inputs) -> Self {
        let mut by_symbol = HashMap::<_, Vec<_>>::new();
        for (id, file) in inputs.files.entries() {
            for index in 1..file.object.symbol_count() {
                let (key, definition) = (inputs.key(id, index), inputs.definition(id, index));
                if let Place::Section(section) = definition.place
                    && inputs.definition_in(id, &file.object.symbol(index)).place == definition.place
                    && match definition.kind {
                        elf::STT_NOTYPE => inputs.sections[section].has(elf::SHF_EXECINSTR),
                        kind => kind == elf::STT_FUNC,
                    }
                {
                    by_symbol.entry(inputs.name_of(key)).or_default().push((key, id));
                }
            }
        }
        Self { inputs, by_symbol, demangled: OnceCell::new() }
    }

    /// All that a name may mean.
    pub fn find(&self, name: &str) -> Vec<Candidate> {
        let mut found = self.unqualified(name);
        if found.is_empty()
            && let Some((object, name)) = name.split_once(':')
        {
            found = self.unqualified(name);
            found.retain(|&(_, file)| {
                let rest = self.inputs.origins[file].name.strip_suffix(object.as_bytes());
                rest.is_some_and(|folder| folder.is_empty() || folder.ends_with(b"/"))
            });
        }
        found
    }

    fn unqualified(&self, name: &str) -> Vec<Candidate> {
        let symbols = &self.inputs.symbols;
        let mut found = self.by_symbol.get(name.as_bytes()).cloned().unwrap_or_default();
        let alias = symbols.find(name).filter(|&id| symbols.resolutions[id].is_scripted);
        found.extend(alias.map(|id| (SymbolKey::Global(id), tsugi_base::Id::new(0))));
        if found.is_empty() { self.demangled().get(name).cloned().unwrap_or_default() } else { found }
    }

    fn demangled(&self) -> &HashMap<String, Vec<Candidate>> {
        self.demangled.get_or_init(|| {
            let mut all = HashMap::<_, Vec<_>>::new();
            self.by_symbol.iter().for_each(|(name, found)| all.entry(demangle(name)).or_default().extend(found));
            all.values_mut().for_each(|found| found.sort_unstable());
            all
        })
    }

    /// The copies that a compiler has made of a function, such as `erase.constprop.0`.
    pub fn copies_of(&self, name: &str) -> Vec<String> {
        let is_copy = |other: &&&[u8]| other.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(b"."));
        let mut copies = Vec::from_iter(self.by_symbol.keys().filter(is_copy).map(|copy| copy.as_bstr().to_string()));
        copies.sort_unstable();
        copies
    }
}

/// The symbols that must stay so that the questions about them have answers.
pub fn asked_about(inputs: &Inputs, program: &Program, options: &Options) -> Vec<SymbolKey> {
    let names = options.limits.with_functions_of(program);
    if names.is_empty() {
        return Vec::new();
    }
    let functions = FunctionNames::new(inputs);
    names.into_iter().flat_map(|name| functions.find(name)).map(|(key, _)| key).collect()
}
