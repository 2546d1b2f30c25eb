//! Binds every symbol to the holder of its name, and checks that the two agree in kind and type.

use foldhash::HashMap;
use tsugi_base::Diagnostic;
use tsugi_base::diagnostics::Severity;

use super::Resolver;
use crate::builtin::{Builtin, Role};
use crate::object::{Flags, Kind, Object, Symbol, Type};
use crate::program::{ObjectId, PerObject, SymbolRef, map_objects, pointer_type};

impl<'a> Resolver<'a, '_> {
    pub(super) fn bind(&mut self) -> PerObject<Vec<SymbolRef>> {
        let mut bound = map_objects(&self.objects, |id, object| self.bind_object(id, object));
        // Calls with the wrong signature go to a trap of that signature, so that the module still validates.
        let mut traps = HashMap::default();
        for id in bound.ids() {
            let (bindings, disagreements) = &mut bound[id];
            for &(index, holder) in disagreements.iter() {
                let own = SymbolRef::new(id, index);
                let (held, ty) = (*self.symbol(holder), self.type_of(own));
                match ty {
                    Some(ty @ Type::Function(_)) if held.kind == Kind::Function && held.is_defined() => {
                        // Two definitions have been reported already.
                        if !self.symbol(own).is_defined() {
                            let warning = self.mismatch(Severity::Warning, holder, own);
                            self.diagnostics
                                .report(warning.note(format!("the calls in {} will trap", self.file_of(own))));
                        }
                        let add = || self.add_trap("signature_mismatch", held.name, ty, Flags::empty());
                        bindings[index] = *traps.entry((holder, ty)).or_insert_with(add);
                    }
                    _ => self.diagnostics.report(self.mismatch(Severity::Error, holder, own)),
                }
            }
        }
        let mut bindings: PerObject<_> = bound.drain(..).map(|(bindings, _)| bindings).collect();
        let linker = ObjectId::linker();
        let known = bindings[linker].len();
        bindings[linker].extend((known..self.objects[linker].symbols.len()).map(|index| SymbolRef::new(linker, index)));
        bindings
    }

    /// The object's bindings, and those of its symbols that disagree with their holders.
    fn bind_object(&self, id: ObjectId, object: &Object<'a>) -> (Vec<SymbolRef>, Vec<(usize, SymbolRef)>) {
        let mut disagreements = Vec::new();
        let is_library = self.is_library(id);
        let bind = |(index, symbol): (usize, &Symbol<'a>)| {
            let own = SymbolRef::new(id, index);
            // The linker's own uses of a wrapped name, and a library's exports, stay as they are.
            let is_fixed = is_library || (id == ObjectId::linker() && symbol.is_defined());
            let holder = symbol.name_id.filter(|_| !is_fixed).and_then(|name| self.entries[name].holder).unwrap_or(own);
            if holder != own && !self.agree(object, symbol, holder) {
                disagreements.push((index, holder));
            }
            self.stand_in(holder)
        };
        let bindings = object.symbols.iter().enumerate().map(bind).collect();
        (bindings, disagreements)
    }

    fn agree(&self, object: &Object<'a>, symbol: &Symbol<'a>, holder: SymbolRef) -> bool {
        match (symbol.kind, self.symbol(holder).kind) {
            (Kind::Data, Kind::Data) => true,
            (Kind::Function, Kind::Function) if !symbol.has(Flags::CALLED) => true,
            _ => match (object.type_of(symbol), self.type_of(holder)) {
                (Some(Type::Table(own)), Some(Type::Table(held))) => {
                    (own.element_type, own.table64) == (held.element_type, held.table64)
                }
                // Compilers differ on whether the bases are mutable. The linker's addresses may be read as globals.
                (Some(Type::Global(own)), _) if self.is_base_or_address(holder) => {
                    own.content_type == pointer_type(self.is_64)
                }
                (own, held) => own == held,
            },
        }
    }

    fn is_base_or_address(&self, symbol: SymbolRef) -> bool {
        let Role::Builtin(builtin) = self.role(symbol) else { return false };
        self.symbol(symbol).kind == Kind::Data
            || matches!(builtin, Builtin::MemoryBase | Builtin::TableBase | Builtin::TlsBase)
    }

    /// Shows both types and both files.
    pub(super) fn mismatch(&self, severity: Severity, first: SymbolRef, second: SymbolRef) -> Diagnostic {
        let kinds = [first, second].map(|symbol| self.symbol(symbol).kind);
        let what = if kinds == [Kind::Function; 2] { "function signature" } else { "symbol type" };
        let diagnostic = Diagnostic::of_severity(
            severity,
            format!("{what} mismatch for `{}`", self.options.spell(self.symbol(first).name)),
        )
        .of_lint("signature-mismatch");
        let describe = |symbol: SymbolRef| {
            let own = self.symbol(symbol);
            let verb = if own.is_defined() || own.has(Flags::IN_LIBRARY) { "defined" } else { "used" };
            let ty = self.type_of(symbol).filter(|_| kinds[0] == kinds[1]);
            format!(
                "{verb} as {} in {}",
                ty.map_or_else(|| own.kind.to_string(), |ty| ty.to_string()),
                self.file_of(symbol)
            )
        };
        diagnostic.note(describe(first)).note(describe(second))
    }
}
