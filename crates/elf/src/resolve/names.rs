//! Global names and their ids.
//!
//! The archives' indexes and the objects on the command line hold nearly every name of a link. Those are interned at
//! once and in parallel; after that, threads can look names up without locks.

use std::ops::Range;

use hashbrown::HashMap;
use tsugi_base::intern::Interner;
use tsugi_base::{Id, IdVec};

use super::SymbolId;
use crate::input::{Object, SymbolPlace};

pub struct Known {
    interner: Interner<'static>,
    /// The id of each string that was interned.
    pub ids: Vec<SymbolId>,
}

impl Known {
    pub fn find(&self, name: &[u8]) -> Option<SymbolId> {
        self.interner.find(name).map(|first| self.ids[first as usize])
    }

    /// The id of each of an object's globals. An archive's index nearly always has a member's definitions in the
    /// member's own order, so a comparison with the strings that are `listed` for it saves looking those up.
    pub fn globals_of(&self, object: &Object, mut listed: Range<usize>) -> Vec<Option<SymbolId>> {
        let mut ids = Vec::with_capacity((object.symbol_count() - object.first_global) as usize);
        let mut others = Vec::new();
        for (index, symbol) in object.globals() {
            object.prefetch_symbol_name(index + 6);
            self.interner.strings().get(listed.start).inspect(|next| tsugi_sys::prefetch_beyond(**next));
            let likely = if symbol.place == SymbolPlace::Undefined { None } else { listed.next() };
            let found = likely.filter(|&likely| object.is_named(&symbol, self.interner.strings()[likely]));
            others.extend(found.is_none().then_some((ids.len(), symbol)));
            ids.push(found.map(|found| self.ids[found]));
        }
        let names = others.iter().map(|(index, symbol)| (*index, without_default_version(object.symbol_name(symbol))));
        self.interner.find_all(names, |index, first| ids[index] = first.map(|first| self.ids[first as usize]));
        ids
    }
}

pub struct Names {
    pub(super) known: &'static Known,
    late: HashMap<&'static [u8], SymbolId>,
    texts: IdVec<SymbolId, &'static [u8]>,
}

impl Names {
    pub(super) fn new(strings: Vec<&'static [u8]>) -> Self {
        let (interner, firsts) = Interner::new(strings);
        // Late names come on top.
        let count = firsts.iter().enumerate().filter(|&(index, &first)| first as usize == index).count();
        let mut texts = IdVec::from(Vec::with_capacity(count + count / 4));
        let mut ids: Vec<SymbolId> = Vec::with_capacity(firsts.len());
        for (index, &first) in firsts.iter().enumerate() {
            ids.push(if first as usize == index { texts.push(interner.strings()[index]) } else { ids[first as usize] });
        }
        Self { known: Box::leak(Box::new(Known { interner, ids })), late: HashMap::new(), texts }
    }

    pub fn find(&self, name: &[u8]) -> Option<SymbolId> {
        self.known.find(name).or_else(|| self.late.get(name).copied())
    }

    pub(super) fn intern(&mut self, name: &[u8]) -> SymbolId {
        self.find(name).unwrap_or_else(|| self.intern_unknown(name.to_vec().leak()))
    }

    /// For a name that [`Known`] does not have.
    pub(super) fn intern_unknown(&mut self, name: &'static [u8]) -> SymbolId {
        *self.late.entry(name).or_insert_with(|| self.texts.push(name))
    }

    #[inline]
    pub fn text(&self, id: SymbolId) -> &'static [u8] {
        self.texts[id]
    }

    pub fn count(&self) -> usize {
        self.texts.len()
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = SymbolId> + use<> {
        (0..self.count()).map(SymbolId::new)
    }
}

/// `name@@VERSION` is the default version, and so defines the plain name.
#[inline]
pub fn without_default_version(name: &'static [u8]) -> &'static [u8] {
    match memchr::memchr(b'@', name) {
        Some(at) if name.get(at + 1) == Some(&b'@') => &name[..at],
        _ => name,
    }
}
