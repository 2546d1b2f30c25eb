//! The parallel work before the replay: listing the archives, giving names their ids, and parsing likely members.

use rayon::prelude::*;
use tsugi_base::{Diagnostics, Id, Result};

use super::libraries::{Index, Libraries, Listing, MemberId, Prepared};
use crate::format::{Object, SymbolPlace};
use crate::inputs::{Names, without_default_version};
use crate::load::{Item, OpenedArchive};

/// An item whose object has been given its ids.
pub enum Step {
    Object { prepared: Box<Prepared>, is_just_symbols: bool },
    Other(Item),
}

pub struct Survey<'s> {
    pub names: Names,
    pub libraries: Libraries<'s>,
    /// One for each archive.
    pub indexes: Vec<Index>,
    pub steps: Vec<Step>,
}

pub fn survey<'s>(
    items: Vec<Item>,
    archives: &'s [OpenedArchive],
    expects_ir: bool,
    diagnostics: &Diagnostics,
) -> Result<Survey<'s>> {
    let mut is_whole = vec![false; archives.len()];
    for item in &items {
        if let Item::Archive(index, mode) = item {
            is_whole[*index] |= mode.whole_archive;
        }
    }
    let listings =
        archives.par_iter().zip(is_whole).map(|(opened, is_whole)| Listing::new(opened, is_whole, expects_ir));
    let listings = diagnostics.gather(listings.collect())?;
    let names = intern_names(&items, &listings);
    let (known, listed) = (names.known, listings.iter().map(|listing| listing.names.len()).sum::<usize>());
    let (mut object_ids, archive_ids) = known.ids.split_at(known.ids.len() - listed);
    let (mut libraries, indexes) = Libraries::new(archives, listings, known, archive_ids, names.count());
    let mut prepare = |object: Object, is_just_symbols| {
        let ids = object_ids.split_off(..(object.symbol_count() - object.first_global) as usize).unwrap_or_default();
        if !archives.is_empty() {
            let defined = object.globals().zip(ids).filter(|((_, symbol), _)| symbol.place != SymbolPlace::Undefined);
            defined.for_each(|(_, &id)| libraries.note_defined(id));
        }
        let prepared = Box::new(Prepared { object, globals: ids.iter().copied().map(Some).collect() });
        Step::Object { prepared, is_just_symbols }
    };
    let step = |item| match item {
        Item::Object(object) => prepare(*object, false),
        Item::JustSymbols(object) => prepare(*object, true),
        other => Step::Other(other),
    };
    let steps = items.into_iter().map(step).collect();
    Ok(Survey { names, libraries, indexes, steps })
}

/// Interns the names of the objects, then those of the archives.
fn intern_names(items: &[Item], listings: &[Listing]) -> Names {
    let names_of = |item: &Item| -> Vec<&'static [u8]> {
        let (Item::Object(object) | Item::JustSymbols(object)) = item else { return Vec::new() };
        object.globals().map(|(_, symbol)| without_default_version(object.symbol_name(&symbol))).collect()
    };
    let of_objects: Vec<Vec<&'static [u8]>> = items.par_iter().map(names_of).collect();
    let lists: Vec<&[&'static [u8]]> =
        of_objects.iter().chain(listings.iter().map(|listing| &listing.names)).map(Vec::as_slice).collect();
    Names::new(&lists)
}

/// Sets the other threads to parse the members that the replay is likely to ask for.
pub fn look_ahead<'s>(steps: &[Step], libraries: &'s Libraries<'_>, scope: &rayon::Scope<'s>) {
    if rayon::current_num_threads() == 1 || libraries.archives.is_empty() {
        return;
    }
    for step in steps {
        match step {
            Step::Object { prepared, .. } => libraries.look_ahead(prepared, scope),
            Step::Other(Item::Archive(index, mode)) if mode.whole_archive => {
                libraries.ranges[*index].clone().for_each(|member| libraries.parse_ahead(MemberId::new(member), scope));
            }
            Step::Other(_) => {}
        }
    }
}
