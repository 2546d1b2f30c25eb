//! The order in which GNU ld visits a table of names.
//!
//! It lays out common symbols, GOT slots, veneers and secure gateways in that order, so the same image needs the same
//! order: by bucket of a hash table that starts with 4051 buckets and grows when three quarters full, and the newest
//! first within a bucket.

use hashbrown::HashMap;
use tsugi_base::{Id, IdVec};
use tsugi_layout::FileId;

use crate::inputs::{Entry, Event, Files, Inputs, State, SymbolId, SymbolKey, Symbols};
use crate::target::IndirectOrder;

const FIRST_SIZE: u64 = 4051;
/// The sizes that a table grows to, and that `--hash-size` is rounded up to.
const PRIMES: [u64; 21] = [
    31, 61, 127, 251, 509, 1021, 2039, 4093, 8191, 16381, 32749, 65521, 131071, 262139, 524287, 1048573, 2097143,
    4194301, 8388593, 16777213, 33554393,
];

fn hash(name: &[u8]) -> u64 {
    let mix = |hash: u64, value: u32| {
        let sum = hash.wrapping_add(value.wrapping_add(value << 17).into());
        sum ^ (sum >> 2)
    };
    mix(name.iter().fold(0, |hash, &byte| mix(hash, byte.into())), name.len() as u32)
}

/// The sizes that a table goes through until it holds `count` names.
fn sizes(count: usize, hash_size: Option<u64>) -> Vec<u64> {
    let first = hash_size.filter(|&size| size != 0);
    let mut sizes = Vec::from_iter(first.is_none().then_some(FIRST_SIZE));
    sizes.extend(PRIMES.into_iter().filter(|&size| size >= first.unwrap_or(FIRST_SIZE)));
    if sizes.is_empty() {
        sizes.push(PRIMES[PRIMES.len() - 1]);
    }
    sizes.truncate(1 + sizes.iter().take_while(|&&size| count as u64 > size * 3 / 4).count());
    sizes
}

/// Sorts some of the `count` names of a table. `entry_of` gives a name's hash, and how many were put in before it.
fn sort_entries<T>(things: &mut Vec<T>, count: usize, hash_size: Option<u64>, entry_of: impl Fn(&T) -> (u64, usize)) {
    let mut waiting: Vec<_> = things.drain(..).map(|thing| (entry_of(&thing), thing)).collect();
    waiting.sort_by_key(|((_, age), _)| *age);
    let (mut waiting, mut table) = (waiting.into_iter().peekable(), Vec::new());
    let sizes = sizes(count, hash_size);
    for &size in &sizes {
        let is_in_time = |age: usize| age as u64 <= size * 3 / 4 || Some(&size) == sizes.last();
        table.extend(std::iter::from_fn(|| waiting.next_if(|((_, age), _)| is_in_time(*age))));
        // A name goes to the front of its bucket, also when it moves to a larger table.
        table.reverse();
        table.sort_by_key(|((hash, _), _)| hash % size);
    }
    things.extend(table.into_iter().map(|(_, thing)| thing));
}

/// Sorts all the entries of a table, which are given in the order in which they were put in.
pub fn sort_table<T, Name: AsRef<[u8]>>(things: &mut Vec<T>, hash_size: Option<u64>, name_of: impl Fn(&T) -> Name) {
    let mut aged: Vec<(usize, T)> = things.drain(..).enumerate().collect();
    let count = aged.len();
    sort_entries(&mut aged, count, hash_size, |(age, thing)| (hash(name_of(thing).as_ref()), *age));
    things.extend(aged.into_iter().map(|(_, thing)| thing));
}

/// Sorts things by the global symbol that each belongs to. Those of one symbol keep their order.
pub fn sort<T>(things: &mut [T], files: &Files, symbols: &Symbols, symbol_of: impl Fn(&T) -> SymbolId) {
    if things.len() < 2 {
        return;
    }
    let (ages, count) = ages(files, symbols);
    let mut ids: Vec<SymbolId> = things.iter().map(&symbol_of).collect();
    ids.sort_unstable();
    ids.dedup();
    sort_entries(&mut ids, count, symbols.hash_size, |&id| (hash(symbols.names.text(id)), ages[id] as usize));
    let ranks: HashMap<SymbolId, usize> = ids.into_iter().zip(0..).collect();
    things.sort_by_cached_key(|thing| ranks[&symbol_of(thing)]);
}

/// For each global, how many others GNU ld has met before it; and how many it meets in all.
pub fn ages(files: &Files, symbols: &Symbols) -> (IdVec<SymbolId, u32>, usize) {
    let (mut ages, mut count) = (IdVec::filled(u32::MAX, symbols.resolutions.len()), 0);
    let mut meet = |id: SymbolId| {
        if ages[id] == u32::MAX {
            (ages[id], count) = (count, count + 1);
        }
    };
    for step in steps(files, symbols) {
        match step {
            Step::Event(Event::Name(id)) => meet(id),
            Step::Event(_) => {}
            Step::File(file) => files[file].globals.iter().copied().for_each(&mut meet),
        }
    }
    let late = symbols.resolutions.entries().filter(|(_, own)| own.state != State::Unseen || own.is_scripted);
    late.for_each(|(id, _)| meet(id));
    (ages, count as usize)
}

pub(super) enum Step {
    File(FileId),
    Event(Event),
}

/// The user's files in the order in which they were loaded, with what happened between them.
pub(super) fn steps(files: &Files, symbols: &Symbols) -> impl Iterator<Item = Step> {
    let events = symbols.history.iter().map(|moment| (moment.files_before, Step::Event(moment.event)));
    let files = files.entries().skip(1).map(|(id, file)| (file.loaded_as.index(), Step::File(id)));
    let mut steps: Vec<_> = events.chain(files).collect();
    steps.sort_by_key(|(files_before, _)| *files_before);
    steps.into_iter().map(|(_, step)| step)
}

/// Local symbols by file and index, then the module, then global symbols. On most CPUs, IFUNC symbols follow.
pub fn got_slots(mut slots: Vec<Entry>, inputs: &Inputs) -> Vec<Entry> {
    slots.sort_by_key(|&(key, slot)| {
        (key.map_or(1, |key| if matches!(key, SymbolKey::Local(..)) { 0 } else { 2 }), key, slot)
    });
    let mut globals: Vec<_> = slots
        .iter()
        .filter_map(|&(key, slot)| if let Some(SymbolKey::Global(id)) = key { Some((id, slot)) } else { None })
        .collect();
    sort(&mut globals, &inputs.files, &inputs.symbols, |&(id, _)| id);
    slots.truncate(slots.len() - globals.len());
    slots.extend(globals.into_iter().map(|(id, slot)| (Some(SymbolKey::Global(id)), slot)));
    let order = (inputs.target.cpu.dynamic.abi)(inputs.target.is_64, false).static_indirect.order;
    slots.sort_by_cached_key(|&(key, _)| {
        match key.filter(|&key| inputs.definition_of(key).kind == object::elf::STT_GNU_IFUNC) {
            Some(SymbolKey::Local(..)) if order != IndirectOrder::ByUse => 2,
            Some(SymbolKey::Global(_)) if order == IndirectOrder::ByStub => 1,
            _ => 0,
        }
    });
    slots
}
