//! Global names and their ids.
//!
//! The archives' indexes and the objects on the command line hold nearly every name of a link. Those are interned at
//! once and in parallel; after that, threads can look names up without locks.

use hashbrown::HashMap;
use tsugi_base::intern::Interner;
use tsugi_base::{Id, IdVec};

use super::SymbolId;

pub struct Known {
    interner: Interner<'static>,
    /// The id of each string that was interned.
    pub ids: Vec<SymbolId>,
}

impl Known {
    pub fn find(&self, name: &[u8]) -> Option<SymbolId> {
        self.interner.find(name).map(|first| self.ids[first as usize])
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
        let mut texts = IdVec::from(Vec::with_capacity(firsts.len()));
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
