//! What becomes of a name that no object defines: an import, a trap, address zero, or an error if it is used.

use foldhash::{HashMap, HashSet};
use tsugi_base::Diagnostic;

use super::{Resolver, State};
use crate::object::{FUNCTION_TABLE, Flags, Kind, NameId, Type};
use crate::options::Unresolved;
use crate::program::{SymbolRef, map_objects};

impl<'a> Resolver<'a, '_> {
    pub(super) fn settle_undefined(&mut self, redirections: &HashMap<NameId, NameId>, importable: &[&'a str]) {
        let is_undefined = |state| matches!(state, State::WeakUndefined | State::Undefined);
        // Without the check, the calls give a library's function its signature, as they do for an undefined one.
        let needs_merging =
            |state| is_undefined(state) || (state == State::InLibrary && self.options.skip_library_signatures);
        let references = map_objects(&self.objects, |id, object| {
            let undefined = object.symbols.iter().enumerate().filter_map(|(index, symbol)| {
                let name = symbol.name_id?;
                let meant = redirections.get(&name).copied().unwrap_or(name);
                let is_own_name = meant == name && self.entries[name].state != State::InLibrary;
                needs_merging(self.entries[meant].state).then(|| (SymbolRef::new(id, index), meant, is_own_name))
            });
            undefined.collect::<Vec<_>>()
        });
        let mut names = HashSet::default();
        for &(reference, name, is_own_name) in references.iter().flatten() {
            names.extend(is_undefined(self.entries[name].state).then_some(name));
            self.merge_reference(name, reference, is_own_name);
        }
        let importable: HashSet<&str> = importable.iter().copied().collect();
        let in_order: Vec<_> = self.mentioned.iter().copied().filter(|name| names.contains(name)).collect();
        for name in in_order {
            self.decide(name, &importable);
        }
    }

    /// Makes the name's holder say all that its references do: the signature of the calls, and where to import from.
    fn merge_reference(&mut self, name: NameId, reference: SymbolRef, is_own_name: bool) {
        let Some(holder) = self.entries[name].holder else { return };
        let (held, symbol) = (*self.symbol(holder), *self.symbol(reference));
        let Some(mut import) = self.objects[holder.object].import_of(&held).copied() else { return };
        if symbol.kind != held.kind {
            return;
        }
        let mut flags = held.flags | symbol.flags & Flags::CALLED;
        if let Some(other) = self.objects[reference.object].import_of(&symbol).filter(|_| is_own_name) {
            let both_are_named = held.has(Flags::EXPLICIT_NAME) && symbol.has(Flags::EXPLICIT_NAME);
            if other.module != import.module || (both_are_named && other.field != import.field) {
                let error =
                    Diagnostic::error(format!("`{}` is imported from two places", self.options.spell(held.name)));
                let places = [(&import, holder), (other, reference)].map(|(import, symbol)| {
                    format!("as `{}` of module `{}` in {}", import.field, import.module, self.file_of(symbol))
                });
                return self.diagnostics.report(places.into_iter().fold(error, Diagnostic::note));
            }
            if symbol.has(Flags::EXPLICIT_NAME) {
                (import.field, flags) = (other.field, flags | Flags::EXPLICIT_NAME);
            }
        }
        let mut holder = holder;
        if symbol.has(Flags::CALLED) && !held.has(Flags::CALLED) {
            // Only a call fixes the signature: a compiler may give a function whose address is taken any type.
            import.ty = self.type_of(reference).unwrap_or(import.ty);
            if is_own_name {
                holder = reference;
                self.entries[name].holder = Some(reference);
            }
        }
        self.symbol_mut(holder).flags = flags;
        let index = self.symbol(holder).index as usize;
        self.objects[holder.object].imports[index] = import;
    }

    fn decide(&mut self, name: NameId, importable: &HashSet<&str>) {
        let options = self.options;
        let (Some(holder), is_weak) = (self.entries[name].holder, self.entries[name].state == State::WeakUndefined)
        else {
            return;
        };
        let symbol = *self.symbol(holder);
        if symbol.name == FUNCTION_TABLE {
            return;
        }
        let is_function = symbol.kind == Kind::Function;
        let is_listed = symbol.has(Flags::EXPLICIT_NAME | Flags::IMPORTABLE) || importable.contains(symbol.name);
        let is_expected = is_weak || is_listed || options.relocatable || (options.import_undefined && is_function);
        let is_on_offer = is_listed || options.import_undefined || options.unresolved == Unresolved::ImportDynamic;
        let is_imported = options.relocatable || options.is_pic() || (is_on_offer && !(is_weak && is_function));

        let mut flags = symbol.flags;
        flags.set(Flags::WEAK, is_weak);
        flags.set(Flags::IMPORTABLE, is_imported);
        // Nothing can stand in for a global, a tag or a table.
        flags.set(Flags::UNRESOLVED, !is_expected || !(is_imported || is_function || symbol.kind == Kind::Data));
        self.symbol_mut(holder).flags = flags;
        if let (Some(ty @ Type::Function(_)), false) = (self.type_of(holder), is_imported) {
            let (reason, flags) =
                if is_weak { ("undefined_weak", Flags::NULL) } else { ("undefined", Flags::UNRESOLVED) };
            let trap = self.add_trap(reason, symbol.name, ty, flags);
            self.stand_ins.insert(holder, trap);
        }
        if flags.contains(Flags::UNRESOLVED) {
            self.unresolved.push(self.stand_in(holder));
        }
    }
}
