//! The objects that are linked, with every symbol bound to the one that stands for it.

mod sources;

use std::borrow::Cow;

use rayon::prelude::*;
use tsugi_base::demangle::demangle;
use tsugi_base::{Diagnostic, Id, IdVec, define_id};

pub use self::sources::{Mentions, Sources};
use crate::builtin::{Builtin, Role};
use crate::object::{Custom, Flags, Import, Item, Object, Segment, Signature, Symbol, Type};
use crate::options::{Options, Unresolved};

define_id!(pub ObjectId);

pub type PerObject<T> = IdVec<ObjectId, T>;

impl ObjectId {
    /// The object that holds what the linker itself defines.
    pub fn linker() -> Self {
        Self::new(0)
    }
}

/// One symbol, function, segment or custom section of one object. `KIND` only keeps the four types apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Ref<const KIND: char> {
    pub object: ObjectId,
    index: u32,
}

pub type SymbolRef = Ref<'s'>;
pub type FunctionRef = Ref<'f'>;
pub type SegmentRef = Ref<'d'>;
pub type CustomRef = Ref<'c'>;

impl<const KIND: char> Ref<KIND> {
    pub fn new(object: ObjectId, index: usize) -> Self {
        Self { object, index: index as u32 }
    }

    pub fn index(self) -> usize {
        self.index as usize
    }
}

/// Why an archive member was linked.
#[derive(Clone)]
pub struct Extraction<'a> {
    /// The object that needed it, or else an option.
    pub cause: Result<ObjectId, &'static str>,
    pub member: ObjectId,
    pub symbol: &'a str,
}

pub struct Program<'a> {
    pub options: &'a Options,
    pub is_64: bool,
    /// In the order of their contents in the output.
    pub objects: PerObject<Object<'a>>,
    /// For each symbol, the winning definition or the one reference that represents an undefined name.
    pub bindings: PerObject<Vec<SymbolRef>>,
    /// The symbol for each name, in order of first mention, which imports and exports follow.
    pub named: Vec<SymbolRef>,
    /// What each symbol of the linker's own object is for.
    pub roles: Vec<Role<'a>>,
    pub builtins: Vec<(Builtin, SymbolRef)>,
    /// The symbols that nothing supplies.
    pub unresolved: Vec<SymbolRef>,
    pub extractions: Vec<Extraction<'a>>,
    pub sources: Sources,
    /// What each `--export` names.
    pub required_exports: Vec<Option<SymbolRef>>,
    /// Nothing else runs the constructors, so each exported function must.
    pub wraps_exports: bool,
    pub call_destructors: Option<SymbolRef>,
}

impl<'a> Program<'a> {
    pub fn symbol(&self, symbol: SymbolRef) -> &Symbol<'a> {
        &self.objects[symbol.object].symbols[symbol.index()]
    }

    pub fn segment(&self, segment: SegmentRef) -> &Segment<'a> {
        &self.objects[segment.object].segments[segment.index()]
    }

    pub fn custom(&self, custom: CustomRef) -> &Custom<'a> {
        &self.objects[custom.object].customs[custom.index()]
    }

    /// The user's file that something came from, even through link-time optimisation.
    pub fn file_of(&self, object: ObjectId, item: Item) -> &str {
        &self.objects[self.sources.of_item(object, item)].name
    }

    pub fn file_of_segment(&self, segment: SegmentRef) -> &str {
        self.file_of(segment.object, Item::Segment(segment.index()))
    }

    pub fn file_of_symbol(&self, symbol: SymbolRef) -> &str {
        &self.objects[self.sources.of_symbol(symbol)].name
    }

    pub fn type_of(&self, symbol: SymbolRef) -> Option<Type<'a>> {
        self.objects[symbol.object].type_of(self.symbol(symbol))
    }

    pub fn signature(&self, function: SymbolRef) -> Signature<'a> {
        match self.type_of(function) {
            Some(Type::Function(signature)) => signature,
            _ => unreachable!("only functions are bound to functions"),
        }
    }

    /// How a symbol is imported. A shared library also imports the weak functions that it defines.
    pub fn import_of(&self, symbol: SymbolRef) -> Option<Import<'a>> {
        let own = || Some(Import { module: "env", field: self.symbol(symbol).name, ty: self.type_of(symbol)? });
        self.objects[symbol.object].import_of(self.symbol(symbol)).copied().or_else(own)
    }

    pub fn builtin(&self, builtin: Builtin) -> Option<SymbolRef> {
        self.builtins.iter().find(|&&(which, _)| which == builtin).map(|&(_, symbol)| symbol)
    }

    pub fn role(&self, symbol: SymbolRef) -> Role<'a> {
        if symbol.object == ObjectId::linker() { self.roles[symbol.index()] } else { Role::Plain }
    }

    /// Runs `work` on every object, in parallel.
    pub fn map<T: Send>(&self, work: impl Fn(ObjectId, &Object<'a>) -> T + Sync) -> PerObject<T> {
        map_objects(&self.objects, work)
    }

    /// Whether the loader, not this link, decides the symbol's address.
    pub fn is_preemptible(&self, symbol: &Symbol<'_>) -> bool {
        let options = self.options;
        symbol.has(Flags::IN_LIBRARY)
            || (options.is_dynamic()
                && !symbol.has(Flags::HIDDEN | Flags::LOCAL)
                && (!symbol.is_defined() || (options.shared && !options.symbolic)))
    }

    /// Whether the symbol's address is the same wherever the module is loaded.
    pub fn is_absolute(&self, symbol: SymbolRef) -> bool {
        self.symbol(symbol).has(Flags::ABSOLUTE) && self.role(symbol) == Role::Plain
    }

    /// Whether the symbol is exported if it is live.
    pub fn is_exported(&self, symbol: &Symbol<'_>) -> bool {
        !symbol.has(Flags::UNDEFINED | Flags::LOCAL)
            && (symbol.has(Flags::EXPORTED | Flags::REQUESTED)
                || self.options.export_all
                || (self.options.export_dynamic && !symbol.has(Flags::HIDDEN)))
    }

    /// Whether another module's definition may replace this one, which is then both imported and exported.
    pub fn is_overridable(&self, symbol: &Symbol<'_>) -> bool {
        self.options.shared && symbol.has(Flags::WEAK) && !symbol.has(Flags::UNDEFINED | Flags::HIDDEN | Flags::LOCAL)
    }

    pub fn pointer_type(&self) -> wasmparser::ValType {
        pointer_type(self.is_64)
    }
}

pub fn pointer_type(is_64: bool) -> wasmparser::ValType {
    if is_64 { wasmparser::ValType::I64 } else { wasmparser::ValType::I32 }
}

/// Objects differ in size by orders of magnitude, so tasks are small, and any thread may take one.
pub fn objects_per_task(count: usize) -> usize {
    1 + count / 1024
}

pub fn map_objects<'a, T: Send>(
    objects: &PerObject<Object<'a>>,
    work: impl Fn(ObjectId, &Object<'a>) -> T + Sync,
) -> PerObject<T> {
    let results = objects
        .par_iter()
        .with_max_len(objects_per_task(objects.len()))
        .enumerate()
        .map(|(index, object)| work(ObjectId::new(index), object));
    results.collect::<Vec<_>>().into()
}

impl Options {
    /// A symbol's name for people.
    pub fn spell<'n>(&self, name: &'n str) -> Cow<'n, str> {
        match name {
            // The C ABI renames a `main` that takes arguments.
            "__main_argc_argv" => "main".into(),
            _ if self.demangle && (name.starts_with("_Z") || name.starts_with("_R")) => {
                demangle(name.as_bytes()).into()
            }
            _ => name.into(),
        }
    }

    /// Reports a missing symbol as the policy asks.
    pub fn unresolved_diagnostic(&self, message: String) -> Option<Diagnostic> {
        match self.unresolved {
            Unresolved::Error => Some(Diagnostic::error(message)),
            Unresolved::Warn => Some(Diagnostic::warning(message).of_lint("undefined-symbol")),
            Unresolved::Ignore | Unresolved::ImportDynamic => None,
        }
    }
}
