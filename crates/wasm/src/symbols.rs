//! Symbol resolution: which objects are linked, and what each of their symbols means.

mod bind;
mod load;
pub mod lto;
mod provide;
mod undefined;

use foldhash::HashMap;
use rayon::prelude::*;
use tsugi_base::timing::Timer;
use tsugi_base::{Diagnostic, Diagnostics, IdVec, Result, bail};

use crate::builtin::{Builtin, Role};
use crate::input::{Inputs, Stub};
use crate::names::Names;
use crate::object::{Flags, Item, Kind, NameId, Object, Origin, Signature, Symbol, Type};
use crate::options::{Alias, Options};
use crate::program::{ObjectId, PerObject, Program, Sources, SymbolRef, objects_per_task};
use crate::trace;

/// What is known of a name. Later states beat earlier ones.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    #[default]
    Unseen,
    /// Only an archive member that is not linked mentions it.
    Offered,
    WeakUndefined,
    Undefined,
    InLibrary,
    WeakDefined,
    Defined,
    /// `--defsym` defines it, whatever the objects do.
    Aliased,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    state: State,
    /// The winning definition, or else the first reference.
    holder: Option<SymbolRef>,
    /// The first archive member that defines it.
    member: Option<ObjectId>,
}

struct Resolver<'a, 'n> {
    options: &'a Options,
    diagnostics: &'n Diagnostics,
    names: Names<'a>,
    is_64: bool,
    objects: PerObject<Object<'a>>,
    entries: IdVec<NameId, Entry>,
    /// Names in order of first mention.
    mentioned: Vec<NameId>,
    roles: Vec<Role<'a>>,
    /// The traps that replace missing functions.
    stand_ins: HashMap<SymbolRef, SymbolRef>,
    unresolved: Vec<SymbolRef>,
    progress: load::Progress<'a>,
    sources: Sources,
}

pub fn resolve<'a>(
    options: &'a Options,
    inputs: Inputs<'a>,
    earlier: &lto::Earlier<'a>,
    diagnostics: &Diagnostics,
    timer: &Timer,
) -> Result<Program<'a>> {
    let Inputs { objects, mut importable, stubs } = inputs;
    let mut resolver = timer.pass("intern names", || Resolver::new(options, objects, diagnostics));
    let requested = timer.pass("resolve (serial)", || {
        let requested = resolver.load(&stubs, &mut importable, earlier);
        resolver.keep_loaded();
        requested
    });
    trace::loading(options, &resolver.objects, &resolver.sources, &resolver.progress.extractions)?;
    timer.pass("split contents", || resolver.split_contents())?;
    timer.pass("bind", || resolver.finish(&requested, &importable))
}

impl<'a, 'n> Resolver<'a, 'n> {
    fn new(options: &'a Options, mut objects: Vec<Object<'a>>, diagnostics: &'n Diagnostics) -> Self {
        let is_64 = options.is_64.or_else(|| objects.iter().find_map(|object| object.is_64)).unwrap_or(false);
        objects.insert(0, Object::named("<internal>"));
        let names = Names::assign(&mut objects);
        Self {
            options,
            diagnostics,
            is_64,
            progress: load::Progress::new(objects.len(), names.limit()),
            objects: objects.into(),
            entries: IdVec::filled(Entry::default(), names.limit()),
            names,
            mentioned: Vec::new(),
            roles: Vec::new(),
            stand_ins: HashMap::default(),
            unresolved: Vec::new(),
            sources: Sources::default(),
        }
    }

    /// Decides which objects are linked, and returns the names that must be exported.
    fn load(&mut self, stubs: &[Stub<'a>], importable: &mut Vec<&'a str>, earlier: &lto::Earlier<'a>) -> Vec<&'a str> {
        let options = self.options;
        for alias in &options.aliases {
            let name = self.mention(&alias.name);
            self.entries[name].state = State::Aliased;
        }
        self.sources = earlier.sources.clone();
        self.provide_early();
        self.load_command_line(earlier);

        let mut requested: Vec<&str> =
            options.exports.iter().chain(&options.exports_if_defined).map(String::as_str).collect();
        options.forced_undefined.iter().for_each(|name| self.demand(name, "--undefined"));
        requested.iter().for_each(|name| self.demand(name, "--export"));
        options.entry.iter().for_each(|name| self.demand(name, "--entry"));
        options.aliases.iter().flat_map(|alias| &alias.target).for_each(|name| self.demand(name, "--defsym"));
        if self.exports_run_constructors(&requested) {
            self.demand("__wasm_call_dtors", "<internal>");
        }
        for wrap in &options.wrapped {
            if self.entry(&wrap.name).state != State::Unseen {
                self.demand(&wrap.wrapper, "--wrap");
            }
            if self.entry(&wrap.real).holder.is_some() {
                self.demand(&wrap.name, "--wrap");
            }
        }
        self.apply_stubs(stubs, importable, &mut requested);
        self.restore_order(earlier);
        requested
    }

    /// Imports what stub libraries promise, and exports what those imports need, which may be promised in turn.
    fn apply_stubs(&mut self, stubs: &[Stub<'a>], importable: &mut Vec<&'a str>, requested: &mut Vec<&'a str>) {
        let mut waiting: Vec<_> = stubs.iter().collect();
        let mut needed = Vec::new();
        // The symbols that each `import_name` stands for, in the objects that have been searched so far.
        let (mut renamed, mut searched) = (HashMap::<&str, Vec<&str>>::default(), 0);
        while !waiting.is_empty() {
            for object in self.progress.loaded[searched..].iter().map(|&id| &self.objects[id]) {
                for symbol in object.symbols.iter().filter(|symbol| symbol.has(Flags::EXPLICIT_NAME)) {
                    let Some(import) = object.import_of(symbol) else { continue };
                    renamed.entry(import.field).or_default().push(symbol.name);
                }
            }
            searched = self.progress.loaded.len();
            let is_missing = |name: &'a str| matches!(self.entry(name).state, State::Undefined | State::WeakUndefined);
            let is_used = |stub: &mut &Stub<'a>| {
                is_missing(stub.name) || renamed.get(stub.name).into_iter().flatten().copied().any(is_missing)
            };
            let used: Vec<_> = waiting.extract_if(.., is_used).collect();
            if used.is_empty() {
                break;
            }
            for stub in used {
                importable.push(stub.name);
                stub.needs.iter().for_each(|need| self.demand(need, "a stub library"));
                needed.extend(stub.needs.iter().map(|&need| (need, stub)));
            }
        }
        for (need, Stub { file, name, .. }) in needed {
            requested.push(need);
            if self.entry(need).holder.is_none() {
                let message = format!("{}: undefined symbol `{need}`, which `{name}` needs", file.display());
                self.diagnostics.report(Diagnostic::error(message));
            }
        }
    }

    /// Whether the module has no other way to run its constructors than from each export.
    fn exports_run_constructors(&self, requested: &[&str]) -> bool {
        let name = Builtin::CallConstructors.name();
        let options = self.options;
        let is_named = options.entry.iter().chain(&options.forced_undefined).any(|other| other == name);
        !(options.relocatable
            || options.shared
            || self.progress.constructors_are_called
            || is_named
            || requested.contains(&name))
    }

    fn split_contents(&mut self) -> Result<()> {
        let is_64 = self.is_64;
        let split = |object: &mut Object<'a>| {
            if object.is_64.is_some_and(|own| own != is_64) {
                let (own, output) = if is_64 { ("wasm32", "wasm64") } else { ("wasm64", "wasm32") };
                let error =
                    Diagnostic::error(format!("{}: a {own} object cannot be linked into {output}", object.name));
                return Some(error.note("the output follows -m, or else the first object"));
            }
            object.undefine_discarded();
            object.split_contents().err().map(|problem| problem.in_file(&object.name))
        };
        let per_task = objects_per_task(self.objects.len());
        let problems: Vec<_> = self.objects.par_iter_mut().skip(1).with_max_len(per_task).filter_map(split).collect();
        self.diagnostics.report_all(problems);
        self.diagnostics.check()
    }

    fn finish(mut self, requested: &[&'a str], importable: &[&'a str]) -> Result<Program<'a>> {
        let options = self.options;
        self.provide_optional(requested);
        for alias in &options.aliases {
            self.define_alias(alias)?;
        }
        let redirections = self.wrap();
        self.settle_undefined(&redirections, importable);
        self.provide_late(requested)?;
        // From here on a wrapped name means its wrapper, to the command line too.
        let named = self.mentioned.iter().filter_map(|&name| self.entries[name].holder).collect();
        let holders: Vec<_> = redirections.iter().map(|(&from, &to)| (from, self.entries[to].holder)).collect();
        for (name, holder) in holders {
            self.entries[name].holder = holder;
        }

        for name in requested.iter().copied().chain(options.entry.as_deref()) {
            if let Some(holder) = self.entry(name).holder {
                self.symbol_mut(holder).flags |= Flags::REQUESTED;
            }
        }
        if let Some(entry) = options.entry.as_deref().filter(|entry| self.definition(entry).is_none()) {
            let error = Diagnostic::error(format!("the entry point `{entry}` is not defined"));
            self.diagnostics.report(error.note("pass --no-entry if the module has none"));
        }
        let runs_constructors = self.exports_run_constructors(requested);
        let call_destructors = if runs_constructors { self.destructors()? } else { None };
        let bindings = self.bind();
        self.diagnostics.check()?;
        Ok(Program {
            options,
            is_64: self.is_64,
            bindings,
            named,
            builtins: self.builtins(),
            required_exports: options
                .exports
                .iter()
                .map(|name| self.entry(name).holder.map(|holder| self.stand_in(holder)))
                .collect(),
            wraps_exports: runs_constructors && !options.is_pic() && !options.export_all,
            call_destructors,
            unresolved: self.unresolved,
            extractions: self.progress.extractions,
            sources: self.sources,
            roles: self.roles,
            objects: self.objects,
        })
    }

    fn destructors(&self) -> Result<Option<SymbolRef>> {
        let Some(symbol) = self.definition("__wasm_call_dtors") else { return Ok(None) };
        if self.type_of(symbol) != Some(Type::Function(Signature::NULLARY)) {
            bail!("{}: `__wasm_call_dtors` must be a function without parameters or results", self.file_of(symbol));
        }
        Ok(Some(symbol))
    }

    /// The alias becomes one more symbol of the object that defines its target.
    fn define_alias(&mut self, Alias { name, target, offset }: &'a Alias) -> Result<()> {
        let (object, mut symbol) = match target {
            None => (ObjectId::linker(), Symbol::new(name, Kind::Data, Flags::ABSOLUTE | Flags::HIDDEN, 0)),
            Some(target) => match self.definition(target) {
                Some(found) if self.role(found) == Role::Plain => (found.object, *self.symbol(found)),
                Some(_) => bail!("--defsym={name}: `{target}` is the linker's own, and cannot have an alias"),
                None => bail!("--defsym={name}: `{target}` is not defined"),
            },
        };
        let limit = match symbol.item() {
            Item::Segment(index) => self.objects[object].segments[index].chunk.bytes.len() as u64,
            Item::None => u32::MAX.into(),
            _ => 0,
        };
        if u64::from(symbol.offset) + u64::from(*offset) > limit {
            bail!("--defsym={name}: an offset of {offset} leads outside the data that it starts from");
        }
        (symbol.name, symbol.offset) = (name, symbol.offset + offset);
        symbol.flags &= Flags::HIDDEN | Flags::TLS | Flags::ABSOLUTE;
        self.define(object, symbol, Role::Plain);
        Ok(())
    }

    /// The names that `--wrap` sends elsewhere.
    fn wrap(&mut self) -> HashMap<NameId, NameId> {
        let mut redirections = HashMap::default();
        for wrap in &self.options.wrapped {
            let Some(original) = self.entry(&wrap.name).holder else { continue };
            let [name, wrapper, real] = [&wrap.name, &wrap.wrapper, &wrap.real].map(|name| self.mention(name));
            if self.entries[wrapper].holder.is_none() {
                self.declare(&wrap.wrapper, self.type_of(original), Flags::empty(), Role::Plain);
            }
            redirections.extend([(name, wrapper), (real, name)]);
        }
        redirections
    }

    fn symbol(&self, symbol: SymbolRef) -> &Symbol<'a> {
        &self.objects[symbol.object].symbols[symbol.index()]
    }

    fn symbol_mut(&mut self, symbol: SymbolRef) -> &mut Symbol<'a> {
        &mut self.objects[symbol.object].symbols[symbol.index()]
    }

    fn type_of(&self, symbol: SymbolRef) -> Option<Type<'a>> {
        self.objects[symbol.object].type_of(self.symbol(symbol))
    }

    fn role(&self, symbol: SymbolRef) -> Role<'a> {
        if symbol.object == ObjectId::linker() { self.roles[symbol.index()] } else { Role::Plain }
    }

    fn entry(&self, name: &'a str) -> Entry {
        self.names.find(name).map(|id| self.entries[id]).unwrap_or_default()
    }

    fn definition(&self, name: &'a str) -> Option<SymbolRef> {
        self.entry(name).holder.filter(|&holder| self.symbol(holder).is_defined())
    }

    /// Gives a name that comes from no object its entry.
    fn mention(&mut self, name: &'a str) -> NameId {
        let id = self.names.intern(name);
        self.entries.resize(self.names.limit(), Entry::default());
        self.touch(id);
        id
    }

    fn touch(&mut self, name: NameId) -> &mut Entry {
        let entry = &mut self.entries[name];
        if entry.state == State::Unseen {
            entry.state = State::Offered;
            self.mentioned.push(name);
        }
        entry
    }

    /// Adds a symbol that no file has. Unless it is local, it takes over its name.
    fn define(&mut self, object: ObjectId, mut symbol: Symbol<'a>, role: Role<'a>) -> SymbolRef {
        let added = SymbolRef::new(object, self.objects[object].symbols.len());
        symbol.name_id = (!symbol.has(Flags::LOCAL)).then(|| self.mention(symbol.name));
        if let Some(name) = symbol.name_id {
            let state = if symbol.is_defined() { State::Defined } else { State::Undefined };
            self.entries[name] = Entry { state, holder: Some(added), member: None };
        }
        self.objects[object].symbols.push(symbol);
        if object == ObjectId::linker() {
            self.roles.push(role);
        }
        added
    }

    /// Adds an undefined symbol to the linker's object. Without a type it is data.
    fn declare(&mut self, name: &'a str, ty: Option<Type<'a>>, flags: Flags, role: Role<'a>) -> SymbolRef {
        let import = ty.map_or(0, |ty| self.objects[ObjectId::linker()].add_import(name, ty));
        let kind = ty.map_or(Kind::Data, |ty| ty.kind());
        self.define(ObjectId::linker(), Symbol::new(name, kind, flags | Flags::UNDEFINED, import), role)
    }

    /// The trap that replaces a missing function, or else the symbol itself.
    fn stand_in(&self, symbol: SymbolRef) -> SymbolRef {
        self.stand_ins.get(&symbol).copied().unwrap_or(symbol)
    }

    /// `file.o`, for a message about one of its symbols.
    fn file_of(&self, symbol: SymbolRef) -> &str {
        &self.objects[self.sources.of_symbol(symbol)].name
    }

    fn is_library(&self, object: ObjectId) -> bool {
        self.objects[object].origin == Origin::SharedLibrary
    }
}
