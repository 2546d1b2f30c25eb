//! Replays the command line over interned names, to decide which archive members and COMDAT groups are linked.
//!
//! As in wasm-ld, an archive stays on offer after its place on the command line, and a member is linked at the moment
//! that it is first needed, so its contents come before those of the object that needed it.

use rayon::prelude::*;
use tsugi_base::diagnostics::Severity;
use tsugi_base::{Diagnostic, Id, IdVec};

use super::lto::Earlier;
use super::{Resolver, State};
use crate::builtin::Builtin;
use crate::object::{Flags, Kind, NameId, Origin};
use crate::program::{Extraction, ObjectId, PerObject, SymbolRef};

pub struct Progress<'a> {
    is_loaded: PerObject<bool>,
    /// In the order in which their loading began.
    pub loaded: Vec<ObjectId>,
    /// Objects whose symbols have all been entered.
    pub finished: Vec<ObjectId>,
    has_comdat: IdVec<NameId, bool>,
    pub extractions: Vec<Extraction<'a>>,
    pub constructors_are_called: bool,
}

impl Progress<'_> {
    pub fn new(object_count: usize, name_limit: usize) -> Self {
        Self {
            is_loaded: IdVec::filled(false, object_count),
            loaded: Vec::new(),
            finished: vec![ObjectId::linker()],
            has_comdat: IdVec::filled(false, name_limit),
            extractions: Vec::new(),
            constructors_are_called: false,
        }
    }
}

impl<'a> Resolver<'a, '_> {
    /// Generated objects come first, since each definition in them has already won.
    pub(super) fn load_command_line(&mut self, earlier: &Earlier<'_>) {
        earlier.generated.iter().for_each(|&object| self.load_object(object));
        for &object in &earlier.loaded {
            if !self.progress.is_loaded[object] {
                self.load_object(object);
            }
        }
        for object in self.objects.ids().skip(1) {
            match self.objects[object].origin {
                _ if self.progress.is_loaded[object] => {}
                Origin::Member => self.offer(object),
                Origin::Object | Origin::SharedLibrary => self.load_object(object),
            }
        }
    }

    /// Links the member that defines a name, if nothing else does.
    pub(super) fn demand(&mut self, name: &'a str, option: &'static str) {
        let entry = self.entry(name);
        if let Some(member) =
            entry.member.filter(|&member| entry.state <= State::Undefined && !self.progress.is_loaded[member])
        {
            self.progress.extractions.push(Extraction { cause: Err(option), member, symbol: name });
            self.load_object(member);
        }
    }

    fn offer(&mut self, member: ObjectId) {
        for index in 0..self.objects[member].symbols.len() {
            let symbol = &self.objects[member].symbols[index];
            let (Some(name), true, text) = (symbol.name_id, symbol.is_defined(), symbol.name) else { continue };
            let entry = self.touch(name);
            entry.member.get_or_insert(member);
            if let (State::Undefined, Some(reference)) = (entry.state, entry.holder) {
                let cause = Ok(self.sources.of_symbol(reference));
                self.progress.extractions.push(Extraction { cause, member, symbol: text });
                return self.load_object(member);
            }
        }
    }

    /// Enters an object's symbols. A chain of members can be as long as an archive, so the stack is explicit.
    fn load_object(&mut self, first: ObjectId) {
        let constructors = self.names.find(Builtin::CallConstructors.name());
        self.claim_comdats(first);
        let mut stack = vec![(first, 0)];
        'objects: while let Some((object, resume_at)) = stack.pop() {
            for index in resume_at..self.objects[object].symbols.len() {
                let Some(name) = self.objects[object].symbols[index].name_id else { continue };
                self.progress.constructors_are_called |= Some(name) == constructors;
                if let Some(member) = self.enter(SymbolRef::new(object, index), name) {
                    let symbol = self.objects[object].symbols[index].name;
                    let cause = Ok(self.sources.of_symbol(SymbolRef::new(object, index)));
                    self.progress.extractions.push(Extraction { cause, member, symbol });
                    self.claim_comdats(member);
                    stack.extend([(object, index + 1), (member, 0)]);
                    continue 'objects;
                }
            }
            self.progress.finished.push(object);
        }
    }

    fn claim_comdats(&mut self, object: ObjectId) {
        self.progress.is_loaded[object] = true;
        self.progress.loaded.push(object);
        for comdat in &mut self.objects[object].comdats {
            comdat.is_discarded =
                comdat.name_id.is_some_and(|name| std::mem::replace(&mut self.progress.has_comdat[name], true));
        }
    }

    /// Enters one symbol, and returns the member that must be linked for it.
    fn enter(&mut self, new: SymbolRef, name: NameId) -> Option<ObjectId> {
        let symbol = self.symbol(new);
        let is_defined = symbol.is_defined() && !self.objects[new.object].is_in_discarded_group(symbol);
        let state = match (is_defined, symbol.has(Flags::WEAK)) {
            _ if symbol.has(Flags::IN_LIBRARY) => State::InLibrary,
            (false, true) => State::WeakUndefined,
            (false, false) => State::Undefined,
            (true, true) => State::WeakDefined,
            (true, false) => State::Defined,
        };
        let old = *self.touch(name);
        if let (true, State::WeakDefined | State::Defined, Some(holder)) = (is_defined, old.state, old.holder)
            && !self.may_compete(holder, new, old.state == State::Defined && state == State::Defined)
        {
            return None;
        }
        if state <= old.state {
            return None;
        }
        let holder = if state > State::Undefined { Some(new) } else { old.holder.or(Some(new)) };
        (self.entries[name].state, self.entries[name].holder) = (state, holder);
        old.member.filter(|&member| state == State::Undefined && !self.progress.is_loaded[member])
    }

    /// Reports two definitions that clash. The first then stays.
    fn may_compete(&self, old: SymbolRef, new: SymbolRef, both_are_strong: bool) -> bool {
        let are_functions = self.symbol(old).kind == Kind::Function && self.symbol(new).kind == Kind::Function;
        if are_functions && self.type_of(old) != self.type_of(new) {
            self.diagnostics.report(self.mismatch(Severity::Warning, old, new).note("the first definition is used"));
            return false;
        }
        if both_are_strong && !self.options.allow_duplicates {
            let severity = Severity::error_if(!self.options.duplicates_warn);
            let duplicate = Diagnostic::of_severity(
                severity,
                format!("duplicate symbol `{}`", self.options.spell(self.symbol(new).name)),
            )
            .of_lint("duplicate-symbol");
            let places = [old, new].map(|symbol| format!("defined in {}", self.file_of(symbol)));
            self.diagnostics.report(places.into_iter().fold(duplicate, Diagnostic::note));
        }
        true
    }

    /// Drops the members that nothing needed, and numbers the other objects in output order.
    pub(super) fn keep_loaded(&mut self) {
        let mut new_ids = PerObject::filled(ObjectId::linker(), self.objects.len());
        for (position, &object) in self.progress.finished.iter().enumerate() {
            new_ids[object] = ObjectId::new(position);
        }
        self.objects = self.progress.finished.iter().map(|&object| std::mem::take(&mut self.objects[object])).collect();
        self.entries.par_iter_mut().with_min_len(1 << 14).for_each(|entry| {
            entry.holder.iter_mut().for_each(|holder| holder.object = new_ids[holder.object]);
        });
        self.sources.renumber(&new_ids);
        for extraction in &mut self.progress.extractions {
            (extraction.cause, extraction.member) =
                (extraction.cause.map(|id| new_ids[id]), new_ids[extraction.member]);
        }
        self.progress.extractions.sort_by_key(|extraction| extraction.member);
    }
}
