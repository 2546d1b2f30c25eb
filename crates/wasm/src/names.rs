//! Names of symbols and COMDAT groups become integers, on all threads at once.

use foldhash::HashMap;
use rayon::prelude::*;
use tsugi_base::Id;
use tsugi_base::intern::Interner;

use crate::object::{Flags, NameId, Object, Symbol};

pub struct Names<'a> {
    in_objects: Interner<'a>,
    /// Names that only the command line or the linker has.
    others: HashMap<&'a str, NameId>,
}

fn is_global(symbol: &Symbol<'_>) -> bool {
    !symbol.has(Flags::LOCAL)
}

impl<'a> Names<'a> {
    /// Gives every global symbol and COMDAT group its `name_id`.
    pub fn assign(objects: &mut [Object<'a>]) -> Self {
        let names_of = |object: &Object<'a>| -> Vec<&'a [u8]> {
            let symbols = object.symbols.iter().filter(|symbol| is_global(symbol)).map(|symbol| symbol.name);
            symbols.chain(object.comdats.iter().map(|comdat| comdat.name)).map(str::as_bytes).collect()
        };
        let names: Vec<_> = objects.par_iter().map(names_of).collect();
        let (in_objects, firsts) = Interner::new(names.concat());
        (objects, split_like(&firsts, &names)).into_par_iter().for_each(|(object, firsts)| {
            let symbols =
                object.symbols.iter_mut().filter(|symbol| is_global(symbol)).map(|symbol| &mut symbol.name_id);
            let ids = symbols.chain(object.comdats.iter_mut().map(|comdat| &mut comdat.name_id));
            ids.zip(firsts).for_each(|(id, &first)| *id = Some(NameId::new(first as usize)));
        });
        Self { in_objects, others: HashMap::default() }
    }

    pub fn find(&self, name: &str) -> Option<NameId> {
        let in_objects = self.in_objects.find(name.as_bytes()).map(|first| NameId::new(first as usize));
        in_objects.or_else(|| self.others.get(name).copied())
    }

    pub fn intern(&mut self, name: &'a str) -> NameId {
        let next = NameId::new(self.limit());
        self.find(name).unwrap_or_else(|| *self.others.entry(name).or_insert(next))
    }

    /// Every id so far is below this.
    pub fn limit(&self) -> usize {
        self.in_objects.strings().len() + self.others.len()
    }
}

/// Cuts the results for joined lists back into one slice for each list.
fn split_like<'r, T>(mut results: &'r [u32], lists: &[Vec<T>]) -> Vec<&'r [u32]> {
    lists.iter().map(|list| results.split_off(..list.len()).expect("there is a result for each item")).collect()
}
