//! Traces generated symbols and sections to their sources. Plugins do not say, so names and references tell.

use bstr::ByteSlice;
use hashbrown::HashMap;
use object::elf;
use tsugi_layout::{FileId, SectionId};

use crate::inputs::{Claim, Inputs, Place, Sources};
use crate::resolve::Compiled;

/// Returns whether that changed anything.
fn stake<K: Eq + std::hash::Hash>(claims: &mut HashMap<K, Claim>, key: K, claim: Claim) -> bool {
    let old = claims.get(&key).copied();
    let new = if old.is_none_or(|old| old == claim) { claim } else { None };
    claims.insert(key, new);
    old != Some(new)
}

/// A name, then ever shorter beginnings of it: compilers add suffixes such as `.constprop.0` and `.llvm.123`.
pub fn stems(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::successors(Some(name), |name| Some(name.rsplit_once_str(".")?.0))
}

/// The functions and variables of a file: their indexes, names and sections.
pub fn contents(inputs: &Inputs, file: FileId) -> impl Iterator<Item = (u32, &'static [u8], SectionId)> {
    let object = &inputs.files[file].object;
    (1..object.symbol_count()).filter_map(move |index| {
        let symbol = object.symbol(index);
        let Place::Section(section) = inputs.definition_in(file, &symbol).place else { return None };
        matches!(symbol.kind, elf::STT_FUNC | elf::STT_OBJECT | elf::STT_TLS)
            .then(|| (index, object.symbol_name(&symbol), section))
    })
}

impl Sources {
    pub fn find(inputs: &Inputs, units: &[Compiled]) -> Self {
        let mut sources = Self::default();
        for unit in units {
            if let [only] = unit.sources[..] {
                let sections = unit.objects.iter().flat_map(|&object| inputs.tables[object].sections());
                sources.sections.extend(sections.map(|id| (id, Some(only))));
            }
            sources.follow_names(inputs, unit);
            unit.objects.iter().for_each(|&object| sources.follow_references(inputs, object));
        }
        sources
    }

    fn follow_names(&mut self, inputs: &Inputs, unit: &Compiled) {
        let globals: HashMap<&[u8], FileId> =
            unit.definitions.iter().map(|&(name, file)| (inputs.symbols.names.text(name), file)).collect();
        let mut all: HashMap<&[u8], Claim> = globals.iter().map(|(&name, &file)| (name, Some(file))).collect();
        for &file in &unit.sources {
            let names = inputs.files[file].object.ir.and_then(|ir| ir.names(&"").ok()).unwrap_or_default();
            for name in names.iter().filter(|name| name.is_local) {
                stake(&mut all, name.text, Some(file));
            }
        }
        for &object in &unit.objects {
            for (index, name, section) in contents(inputs, object) {
                let is_global = inputs.files[object].global(index).is_some();
                let of_global = globals.get(name).copied().filter(|_| is_global);
                if let Some(file) = of_global.or_else(|| *stems(name).find_map(|stem| all.get(stem))?) {
                    self.symbols.insert((object, index), file);
                    stake(&mut self.sections, section, Some(file));
                }
            }
        }
    }

    /// A section without a telling name, such as a jump table, belongs to the file of the code that uses it.
    fn follow_references(&mut self, inputs: &Inputs, object: FileId) {
        let is_named = |id: &SectionId| self.sections.contains_key(id);
        let mut pending: Vec<SectionId> = inputs.tables[object].sections().filter(is_named).collect();
        let mut inferred: HashMap<SectionId, Claim> = HashMap::new();
        while let Some(id) = pending.pop() {
            let claim = self.sections.get(&id).or_else(|| inferred.get(&id)).copied().flatten();
            for relocation in inputs.relocations(id).iter().filter(|_| inputs.sections[id].has(elf::SHF_ALLOC)) {
                let symbol = inputs.files[object].object.symbol(relocation.symbol);
                if let Place::Section(target) = inputs.definition_in(object, &symbol).place
                    && !is_named(&target)
                    && stake(&mut inferred, target, claim)
                {
                    pending.push(target);
                }
            }
        }
        self.sections.extend(inferred);
    }
}
