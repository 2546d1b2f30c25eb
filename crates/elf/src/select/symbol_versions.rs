//! Chooses each export's version, from its own name (`name@VERSION`, which `.symver` makes) or from a version script.

use bstr::ByteSlice;
use hashbrown::{HashMap, HashSet};
use object::elf;
use rayon::prelude::*;
use tsugi_base::demangle::demangle;
use tsugi_base::{Diagnostic, Diagnostics, Id};
use tsugi_script::VersionNode;

use crate::format::{HIDDEN_VERSION, NO_VERSION};
use crate::inputs::{Definition, Inputs, Place, Reach, State, SymbolId, split_version};
use crate::load::Patterns;
use crate::options::Options;

pub struct VersionScript<'v> {
    nodes: &'v [VersionNode],
    patterns: Patterns<'v>,
    /// The patterns of each node alone, for the symbols that name their version.
    own_patterns: Vec<Patterns<'v>>,
}

fn position_of(version: &[u8], nodes: &[VersionNode]) -> Option<usize> {
    nodes.iter().position(|node| node.name.as_ref().is_some_and(|name| name.text.as_bytes() == version))
}

impl<'v> VersionScript<'v> {
    pub fn new(nodes: &'v [VersionNode]) -> Self {
        Self { nodes, patterns: Patterns::new(nodes), own_patterns: nodes.chunks(1).map(Patterns::new).collect() }
    }

    /// The symbol's version index, or `None` if the script makes it local. `name` is without a version.
    pub fn version(&self, inputs: &Inputs, id: SymbolId, name: &[u8], diagnostics: &Diagnostics) -> Option<u16> {
        let resolution = inputs.symbols.resolutions[id];
        let object = resolution.file.map(|file| &inputs.files[file].object);
        let own = object.and_then(|object| Some((object, split_version(object.name_of(resolution.index)).1?)));
        let Some((object, (version, is_default))) = own else {
            let listing = self.patterns.find(name);
            return listing.map_or(Some(NO_VERSION), |(node, is_global)| is_global.then(|| self.index_of(node)));
        };
        let node = position_of(version, self.nodes);
        // `name@@` asks for no version, whatever the script says.
        if node.is_none() && !version.is_empty() && inputs.linkage.is_shared_library {
            let (origin, name, version) = (object.origin, demangle(name), version.as_bstr());
            let message = format!("{origin}: `{name}` has the version `{version}`, which is not defined");
            diagnostics.report(Diagnostic::error(message).note("define it in a file that --version-script names"));
        }
        let is_local = node.is_some_and(|node| self.own_patterns[node].lists_only_as_local(name));
        let index = node.map_or(NO_VERSION, |node| self.index_of(node));
        (!is_local).then_some(if is_default { index } else { index | HIDDEN_VERSION })
    }

    fn index_of(&self, node: usize) -> u16 {
        if self.nodes[node].name.is_some() { node as u16 + 2 } else { NO_VERSION }
    }

    /// Keeps `name` from other modules where `name@VERSION` has taken its place: if the two are one definition, as
    /// after `.symver name, name@VERSION`, or if that version of the script lists `name` without a wildcard.
    pub fn retire_plain_names(&self, inputs: &mut Inputs) {
        if self.nodes.is_empty() {
            return;
        }
        let (symbols, mut twins) = (&inputs.symbols, HashMap::new());
        let with_plain_name = |id: SymbolId| {
            let is_defined = |id: SymbolId| symbols.resolutions[id].is_defined_by_file();
            let (name, version) = is_defined(id).then(|| split_version(symbols.names.text(id)))?;
            let (version, plain) = (version?.0, symbols.names.find(name).filter(|&plain| is_defined(plain))?);
            let own = symbols.resolutions[plain];
            let has_version = inputs.files[own.file?].object.name_of(own.index).contains(&b'@');
            (!has_version && !own.is_scripted).then_some((id, plain, version))
        };
        for (versioned, plain, version) in all_symbols(inputs).filter_map(with_plain_name).collect::<Vec<_>>() {
            let [old, own] = [versioned, plain].map(|id| inputs.definitions[id]);
            let is_twin = (old.place, old.value) == (own.place, own.value);
            let listing = self.patterns.find_exact(inputs.symbols.names.text(plain));
            if is_twin || listing.is_some_and(|(node, _)| Some(node) == position_of(version, self.nodes)) {
                inputs.symbols.resolutions[plain].reach |= Reach::LOCAL;
            }
            // A program may have copied the variable, and the library's own code must then reach that copy.
            if is_twin {
                twins.entry(plain).or_insert(versioned);
            }
        }
        redirect(inputs, &twins);
    }
}

fn all_symbols(inputs: &Inputs) -> impl ParallelIterator<Item = SymbolId> + use<> {
    (0..inputs.symbols.resolutions.len()).into_par_iter().with_min_len(1 << 14).map(SymbolId::new)
}

/// Turns every reference to a key into one to its value.
fn redirect(inputs: &mut Inputs, targets: &HashMap<SymbolId, SymbolId>) {
    for id in inputs.files.iter_mut().filter(|_| !targets.is_empty()).flat_map(|file| &mut file.globals) {
        *id = targets.get(id).copied().unwrap_or(*id);
    }
}

pub fn check_nodes(nodes: &[VersionNode], inputs: &Inputs, options: &Options, diagnostics: &Diagnostics) {
    if nodes.len() > 1 && nodes.iter().any(|node| node.name.is_none()) {
        diagnostics.report(Diagnostic::error("a version without a name cannot be combined with other versions"));
    }
    let mut names = HashSet::new();
    for name in nodes.iter().filter_map(|node| node.name.as_ref()).filter(|name| !names.insert(&name.text)) {
        diagnostics
            .report(Diagnostic::error(format!("version `{}` is defined twice", name.text)).at(name.place.clone(), ""));
    }
    for parent in nodes.iter().flat_map(|node| &node.parents).filter(|parent| !names.contains(&parent.text)) {
        diagnostics.report(
            Diagnostic::error(format!("version `{}` is not defined", parent.text)).at(parent.place.clone(), ""),
        );
    }
    let is_defined =
        |name: &str| inputs.symbols.find(name).is_some_and(|id| inputs.symbols.resolutions[id].is_defined_here());
    for node in nodes.iter().filter(|_| options.dynamic.refuses_undefined_versions) {
        let version = node.name.as_ref().map_or("", |name| &name.text);
        let exact = node
            .patterns
            .iter()
            .filter(|pattern| pattern.is_global && !pattern.is_demangled && pattern.symbol.is_literal());
        for name in exact.map(|pattern| pattern.symbol.text()) {
            if !is_defined(name) && !is_defined(&format!("{name}@{version}")) {
                diagnostics
                    .report(Diagnostic::error(format!("the version script names `{name}`, which is not defined")));
            }
        }
    }
}

/// Each version also has a symbol of its name, which packaging tools list.
pub fn name_versions(nodes: &[VersionNode], inputs: &mut Inputs) -> Vec<(SymbolId, u16)> {
    let mut exports = Vec::new();
    for (index, name) in (2..).zip(nodes).filter_map(|(index, node)| Some((index, node.name.as_ref()?))) {
        let id = inputs.intern(name.text.as_bytes());
        if inputs.symbols.resolutions[id].state == State::Unseen && !inputs.symbols.resolutions[id].is_scripted {
            inputs
                .define_own(id, Definition { place: Place::Absolute, kind: elf::STT_OBJECT, ..Definition::default() });
            (inputs.symbols.resolutions[id].visibility, inputs.symbols.resolutions[id].reach) = (0, Reach::EXPORTED);
            exports.push((id, index as u16));
        }
    }
    exports
}

/// A reference to `name@VERSION` also reaches this link's own `name@@VERSION`.
pub fn bind_to_default_versions(inputs: &mut Inputs) {
    let symbols = &inputs.symbols;
    let default_of = |id: SymbolId| {
        let is_missing = matches!(symbols.resolutions[id].state, State::Undefined | State::WeakUndefined);
        let (name, version) = is_missing.then(|| split_version(symbols.names.text(id)))?;
        let (version, plain) = (version?.0, symbols.names.find(name)?);
        let own = Some(symbols.resolutions[plain]).filter(|own| own.is_defined_by_file())?;
        let spelling = inputs.files[own.file?].object.name_of(own.index);
        (split_version(spelling).1 == Some((version, true))).then_some((id, plain))
    };
    let defaults: HashMap<_, _> = all_symbols(inputs).filter_map(default_of).collect::<Vec<_>>().into_iter().collect();
    redirect(inputs, &defaults);
    defaults.keys().for_each(|&id| inputs.symbols.resolutions[id].state = State::Unseen);
}
