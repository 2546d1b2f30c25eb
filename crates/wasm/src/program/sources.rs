//! Which bitcode file each part of a generated object came from, so that messages and reports name the user's files.
//!
//! Only names tell. What the compiler made up or renamed, such as a string literal, stays with the generated object.

use foldhash::{HashMap, HashSet};

use super::{ObjectId, PerObject, SymbolRef};
use crate::object::{Flags, Item, Object};

#[derive(Clone, Default)]
pub struct Sources {
    symbols: HashMap<SymbolRef, ObjectId>,
    items: HashMap<(ObjectId, Item), ObjectId>,
}

/// The bitcode files that have one name.
#[derive(Default)]
pub struct Mentions {
    /// Its global definition, which won.
    pub winner: Option<ObjectId>,
    pub local_definers: Vec<ObjectId>,
    pub users: Vec<ObjectId>,
}

impl Mentions {
    /// The compiler makes globals local when it can, so a local symbol may have been either.
    fn definer(&self, is_local: bool) -> Option<ObjectId> {
        match (self.winner, &self.local_definers[..]) {
            (Some(winner), locals) if !is_local || locals.is_empty() => Some(winner),
            (None, &[only]) => Some(only),
            _ => None,
        }
    }
}

impl Sources {
    /// The file that defines or uses a symbol, as the user knows it.
    pub fn of_symbol(&self, symbol: SymbolRef) -> ObjectId {
        self.symbols.get(&symbol).copied().unwrap_or(symbol.object)
    }

    pub fn of_item(&self, object: ObjectId, item: Item) -> ObjectId {
        self.items.get(&(object, item)).copied().unwrap_or(object)
    }

    pub fn add(&mut self, id: ObjectId, generated: &Object<'_>, mentions: &HashMap<&[u8], Mentions>) {
        // ThinLTO adds a suffix to the locals that it shares between modules.
        let find = |name: &str| mentions.get(name.split_once(".llvm.").map_or(name, |(own, _)| own).as_bytes());
        let symbols = || generated.symbols.iter().enumerate().map(|(index, it)| (SymbolRef::new(id, index), it));
        let mut definers = HashSet::default();
        for (reference, symbol) in symbols().filter(|(_, symbol)| symbol.is_defined()) {
            if let Some(source) = find(symbol.name).and_then(|found| found.definer(symbol.has(Flags::LOCAL))) {
                self.symbols.insert(reference, source);
                self.items.entry((id, symbol.item())).or_insert(source);
                definers.insert(source);
            }
        }
        for (reference, symbol) in symbols().filter(|(_, symbol)| !symbol.is_defined()) {
            let users = find(symbol.name).map_or(&[][..], |found| &found.users);
            let user = users.iter().find(|user| definers.contains(user)).or(users.first());
            self.symbols.extend(user.map(|&user| (reference, user)));
        }
    }

    pub fn renumber(&mut self, new_ids: &PerObject<ObjectId>) {
        let symbol = |old: SymbolRef| SymbolRef::new(new_ids[old.object], old.index());
        self.symbols = self.symbols.drain().map(|(old, source)| (symbol(old), new_ids[source])).collect();
        self.items = self.items.drain().map(|((id, item), source)| ((new_ids[id], item), new_ids[source])).collect();
    }
}
