//! Global names and their ids.
//!
//! The archives' indexes and the objects on the command line hold nearly every name of a link. Those are interned at
//! once and in parallel; after that, threads can look names up without locks.

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use hashbrown::HashMap;
use rayon::prelude::*;
use tsugi_base::intern::Interner;
use tsugi_base::shares::{joined, with_room};
use tsugi_base::{Id, IdVec};

use super::symbols::SymbolId;
use tsugi_script::glob::Glob;

use crate::format::{Object, SymbolPlace};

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

#[derive(Clone)]
pub struct Names {
    pub known: &'static Known,
    late: HashMap<&'static [u8], SymbolId>,
    texts: IdVec<SymbolId, &'static [u8]>,
}

impl Names {
    pub fn new(lists: &[&[&'static [u8]]]) -> Self {
        const IN_TASK: usize = 1 << 14;
        let (interner, firsts) = Interner::new(joined(lists));
        // The strings that come first get the ids, in their order.
        let new_in = |(task, firsts): (usize, &[u32])| -> Vec<u32> {
            firsts
                .iter()
                .zip(task * IN_TASK..)
                .filter(|&(&first, index)| first as usize == index)
                .map(|(&first, _)| first)
                .collect()
        };
        let new: Vec<u32> = firsts.par_chunks(IN_TASK).enumerate().map(new_in).collect::<Vec<_>>().concat();
        let numbers: Vec<AtomicU32> = firsts.par_iter().with_min_len(IN_TASK).map(|_| AtomicU32::new(0)).collect();
        let texts = with_room(new.par_iter().enumerate().with_min_len(IN_TASK).map(|(number, &first)| {
            numbers[first as usize].store(number as u32, Relaxed);
            interner.strings()[first as usize]
        }));
        let id_of = |&first: &u32| SymbolId::new(numbers[first as usize].load(Relaxed) as usize);
        let ids = firsts.par_iter().with_min_len(IN_TASK).map(id_of).collect();
        Self { known: Box::leak(Box::new(Known { interner, ids })), late: HashMap::new(), texts: texts.into() }
    }

    pub fn find(&self, name: &[u8]) -> Option<SymbolId> {
        self.known.find(name).or_else(|| self.late.get(name).copied())
    }

    pub fn intern(&mut self, name: &[u8]) -> SymbolId {
        self.find(name).unwrap_or_else(|| self.intern_unknown(name.to_vec().leak()))
    }

    pub fn reserve_late(&mut self, count: usize) {
        self.late.reserve(count);
    }

    /// For a name that [`Known`] does not have.
    pub fn intern_unknown(&mut self, name: &'static [u8]) -> SymbolId {
        *self.late.entry(name).or_insert_with(|| self.texts.push(name))
    }

    #[inline]
    pub fn text(&self, id: SymbolId) -> &'static [u8] {
        self.texts[id]
    }

    pub fn count(&self) -> usize {
        self.texts.len()
    }

    pub fn matching(&self, patterns: &[Glob]) -> impl Iterator<Item = SymbolId> {
        let candidates = self.ids().take_while(|_| !patterns.is_empty());
        candidates.filter(|&id| patterns.iter().any(|pattern| pattern.matches(self.text(id))))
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
