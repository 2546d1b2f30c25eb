//! Decides, for each global, whether other modules see it and whether the dynamic loader chooses its definition.

use bstr::ByteSlice;
use hashbrown::HashSet;
use object::elf;
use rayon::prelude::*;
use tsugi_base::{Diagnostics, Id, Result};
use tsugi_layout::Dialect;
use tsugi_layout::{FileId, Layout, Switch};

use super::symbol_versions::{VersionScript, bind_to_default_versions, check_nodes, name_versions};
use crate::format::NO_VERSION;
use crate::inputs::{Inputs, Place, Reach, State, SymbolId, split_version};
use crate::load::{Patterns, Requests};
use crate::options::{Options, OutputKind, Symbolic, Unresolved};
use crate::resolve::dependencies;
use crate::target::Linkage;

/// The exported symbols with their version indexes.
pub type Exports = Vec<(SymbolId, u16)>;

struct Rules<'r> {
    inputs: &'r Inputs,
    layout: &'r Layout,
    options: &'r Options,
    versions: VersionScript<'r>,
    listed: Patterns<'r>,
    diagnostics: &'r Diagnostics,
}

pub fn decide(
    inputs: &mut Inputs,
    layout: &Layout,
    requests: &Requests,
    options: &Options,
    diagnostics: &Diagnostics,
) -> Result<Exports> {
    if options.sections.is_relocatable {
        return Ok(Exports::new());
    }
    bind_to_default_versions(inputs);
    let kind = options.dynamic.kind;
    // A program without a loader may still offer its symbols, to modules that it loads itself.
    let dynamic = &options.dynamic;
    let exports_without_loader =
        dynamic.has_no_interpreter && (dynamic.exports_all || dynamic.lists_data || !requests.exported.is_empty());
    inputs.linkage = Linkage {
        is_position_independent: kind != OutputKind::Executable,
        is_shared_library: kind == OutputKind::SharedLibrary,
        is_dynamic: kind != OutputKind::Executable
            || exports_without_loader
            || inputs.symbols.shared.needed().next().is_some(),
    };
    // Code finds the start of its module's thread-local block through this name. Offsets to a missing symbol are zero.
    if let Some(id) = inputs.target.cpu.thread_locals.module_base.and_then(|name| inputs.symbols.find(name)) {
        let resolution = &mut inputs.symbols.resolutions[id];
        if resolution.state == State::Undefined {
            (resolution.state, resolution.visibility) = (State::WeakUndefined, elf::STV_HIDDEN.0);
        }
    }
    promise_own_symbols(inputs, options);
    if !inputs.linkage.is_dynamic {
        return Ok(Exports::new());
    }
    let checks_libraries = !options.dynamic.allows_undefined_in_libraries.unwrap_or(inputs.linkage.is_shared_library);
    let missing = if checks_libraries || !inputs.linkage.is_shared_library {
        dependencies::read(&mut inputs.symbols, inputs.target, options)
    } else {
        Vec::new()
    };
    let nodes = &requests.versions;
    check_nodes(nodes, inputs, options, diagnostics);
    let (versions, listed) = (VersionScript::new(nodes), Patterns::new(&requests.exported));
    versions.retire_plain_names(inputs);
    let rules = Rules { inputs, layout, options, versions, listed, diagnostics };
    let ids = (0..inputs.definitions.len()).into_par_iter().with_min_len(4096).map(SymbolId::new);
    let decisions: Vec<(Reach, u16)> = ids.map(|id| rules.decide(id)).collect();
    drop(rules);
    let mut exports = Exports::new();
    for (id, (reach, version)) in inputs.definitions.ids().zip(decisions) {
        let (resolution, shared) = (&mut inputs.symbols.resolutions[id], &inputs.symbols.shared);
        resolution.reach |= reach;
        if reach.contains(Reach::EXPORTED) {
            exports.push((id, version));
        } else if reach.contains(Reach::DYNAMIC) {
            let kind = shared.imports.get(&id).map(|&import| shared.symbol(import).kind);
            let kind = kind.unwrap_or_else(|| inputs.entry_of(id).kind);
            inputs.definitions[id].kind = if kind == elf::STT_GNU_IFUNC { elf::STT_FUNC } else { kind };
        }
    }
    if checks_libraries {
        dependencies::check(inputs, &missing, options, diagnostics);
    }
    if !layout.program.dialect.has(Switch::DynamicTables) {
        exports.extend(name_versions(nodes, inputs));
    }
    diagnostics.check().map(|()| exports)
}

impl Inputs {
    /// Those of some private symbols that the version script does not list as local.
    pub fn spared_by_versions(&self, ids: Vec<SymbolId>, requests: &Requests, diagnostics: &Diagnostics) -> Exports {
        if ids.is_empty() {
            return Exports::new();
        }
        let versions = VersionScript::new(&requests.versions);
        let version = |id| versions.version(self, id, self.symbols.names.text(id), diagnostics);
        ids.into_iter().filter_map(|id| Some((id, version(id)?))).collect()
    }
}

fn promise_own_symbols(inputs: &mut Inputs, options: &Options) {
    let named: HashSet<&[u8]> = inputs.without_dot().map(|id| inputs.sections[id].name).collect();
    let bounds = named.iter().flat_map(|&name| [[b"__start_", name].concat(), [b"__stop_", name].concat()]);
    let tables = ["_DYNAMIC", "_GLOBAL_OFFSET_TABLE_", "__ehdr_start"].map(|name| (name.into(), Reach::LOCAL));
    let reach =
        if options.dynamic.visibility_of_bounds == Some(elf::STV_HIDDEN.0) { Reach::LOCAL } else { Reach::empty() };
    let is_dynamic = inputs.linkage.is_dynamic;
    let reach = if is_dynamic { reach } else { Reach::empty() };
    for (name, reach) in bounds.map(|name| (name, reach)).chain(tables.into_iter().filter(|_| is_dynamic)) {
        let Some(id) = inputs.symbols.names.find(&name) else { continue };
        let resolution = &mut inputs.symbols.resolutions[id];
        if matches!(resolution.state, State::Undefined | State::WeakUndefined) && !resolution.is_scripted {
            resolution.reach |= Reach::PROMISED | reach;
        }
    }
}

impl Rules<'_> {
    fn decide(&self, id: SymbolId) -> (Reach, u16) {
        let (inputs, dynamic) = (self.inputs, &self.options.dynamic);
        let (resolution, is_library) = (inputs.symbols.resolutions[id], inputs.linkage.is_shared_library);
        let is_late = resolution.is_scripted || resolution.reach.contains(Reach::PROMISED);
        if !resolution.is_defined_by_file() && !is_late {
            return (if self.is_imported(id) { Reach::DYNAMIC } else { Reach::empty() }, NO_VERSION);
        }
        if self.is_private(id) {
            return (Reach::LOCAL, 0);
        }
        let name = split_version(inputs.symbols.names.text(id)).0;
        let is_data = matches!(inputs.definitions[id].kind, elf::STT_OBJECT | elf::STT_TLS);
        let is_listed = (dynamic.lists_data && is_data)
            || self.listed.find(name).is_some()
            || dynamic.exported.iter().any(|glob| glob.matches(name));

        if !(is_library
            || (resolution.is_scripted && inputs.target.cpu.dynamic.loader_symbol.map(str::as_bytes) == Some(name))
            || dynamic.exports_all
            || is_listed
            || resolution.reach.intersects(Reach::USED | Reach::PROVIDED))
        {
            return (Reach::empty(), 0);
        }
        let Some(version) = self.versions.version(inputs, id, name, self.diagnostics) else { return (Reach::LOCAL, 0) };
        // GNU ld takes a label without a type for a function.
        let is_function = matches!(inputs.definitions[id].kind, elf::STT_FUNC | elf::STT_GNU_IFUNC)
            || (!is_data && self.options.dialect == Dialect::GNU);
        let is_bound = match dynamic.symbolic {
            _ if dynamic.binds_unlisted => true,
            Symbolic::Nothing => false,
            Symbolic::StrongFunctions => is_function && resolution.state != State::Weak,
            Symbolic::Functions => is_function,
            Symbolic::Strong => resolution.state != State::Weak,
            Symbolic::All => true,
        };
        // All modules share one such variable, as they do the static variable of a C++ inline function.
        let is_unique = || inputs.entry_of(id).binding == elf::STB_GNU_UNIQUE;
        let can_be_overridden =
            is_library && resolution.visibility == 0 && !is_late && (is_listed || !is_bound || is_unique());
        (if can_be_overridden { Reach::EXPORTED | Reach::DYNAMIC } else { Reach::EXPORTED }, version)
    }

    fn is_imported(&self, id: SymbolId) -> bool {
        let (resolution, linkage) = (self.inputs.symbols.resolutions[id], self.inputs.linkage);
        let dynamic = &self.options.dynamic;
        match resolution.state {
            _ if resolution.state == State::Unseen || resolution.visibility != 0 => false,
            _ if resolution.reach.contains(Reach::PROVIDED) => true,
            // The loader can be asked for a version only together with its library.
            _ if self.inputs.symbols.names.text(id).contains(&b'@') => false,
            State::WeakUndefined => {
                linkage.is_shared_library || !(dynamic.leaves_weak_zero || dynamic.has_no_interpreter)
            }
            _ if self.options.ignores_unresolved || (linkage.is_shared_library && !dynamic.refuses_undefined) => true,
            _ => {
                self.options.unresolved == Unresolved::Warn
                    || self.options.guards.excuses_undefined(self.inputs.symbols.names.text(id))
            }
        }
    }

    fn is_private(&self, id: SymbolId) -> bool {
        let (inputs, resolution) = (self.inputs, self.inputs.symbols.resolutions[id]);
        if resolution.is_hidden() || resolution.reach.contains(Reach::LOCAL) {
            return true;
        }
        if resolution.is_scripted {
            let name = inputs.symbols.names.text(id).to_str_lossy();
            return self.layout.state.script_symbol(&name).is_none_or(|symbol| symbol.is_hidden);
        }
        let is_excluded = |file: FileId| self.options.dynamic.excludes(inputs.files[file].object.origin);
        inputs.definitions[id].place == Place::Dropped || resolution.file.is_some_and(is_excluded)
    }
}
