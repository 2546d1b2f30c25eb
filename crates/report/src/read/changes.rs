//! The lists of what differs between two links.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashSet;
use serde::Serialize;
use tsugi_base::demangle::demangle;
use tsugi_base::units;

use super::elf_file::Contents;
use super::facts::{Facts, Subject};
use super::total;
use crate::record::{Address, Report, Section, last_part};

pub struct List {
    pub title: &'static str,
    pub entries: Vec<Entry>,
}

/// One difference. The fields that are written are those of `tsugi diff --format json`.
#[derive(Default, Serialize)]
pub struct Entry {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change: Option<i128>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old_size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new_size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old_address: Option<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new_address: Option<Address>,
    /// Of a stack in the new link.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bounded: Option<bool>,
    /// How a sentence names it.
    #[serde(skip)]
    pub label: String,
    /// The rest of that sentence.
    pub detail: String,
    /// What explains it in the new link.
    #[serde(skip)]
    pub subject: Option<Subject>,
}

impl Entry {
    pub(super) fn new(name: &str, label: String, detail: String) -> Self {
        Self { name: name.to_owned(), label, detail, ..Self::default() }
    }

    pub(super) fn sized(self, old_size: Option<u64>, new_size: Option<u64>) -> Self {
        let change = i128::from(new_size.unwrap_or(0)) - i128::from(old_size.unwrap_or(0));
        Self { change: Some(change), old_size, new_size, ..self }
    }

    fn resized(name: &str, label: String, old: Option<u64>, new: Option<u64>) -> Self {
        Self::new(name, label, format!("{} -> {}", old.unwrap_or(0), new.unwrap_or(0))).sized(old, new)
    }
}

fn largest_first(entries: impl Iterator<Item = Entry>) -> Vec<Entry> {
    let mut entries: Vec<Entry> = entries.filter(|entry| entry.change != Some(0)).collect();
    entries.sort_by_key(|entry| (Reverse(entry.change.map(i128::abs)), Reverse(entry.change)));
    entries
}

/// A region's use includes its gaps, so what occupies it has a line too where that changes by another amount.
pub(super) fn totals(old: &Report, new: &Report) -> Vec<Entry> {
    let measured = |report: &Report| {
        let occupied = report.region_occupancy();
        let measures = |(index, (label, used)): (usize, (String, u64))| {
            let name = report.regions.get(index).map_or(&label, |region| &region.name).clone();
            ((label, name), [used, occupied.get(index).copied().unwrap_or(used)])
        };
        report.totals().into_iter().enumerate().map(measures).collect()
    };
    let mut entries = Vec::new();
    for ((label, name), before, after) in paired(measured(old), measured(new)) {
        let [used, occupied] = [(0, ""), (1, " without its gaps")].map(|(measure, remark)| {
            let [old, new] = [before, after].map(|sizes| sizes.map(|sizes| sizes[measure]));
            Entry::resized(&format!("{name}{remark}"), format!("{label}{remark}"), old, new)
        });
        let has_gaps = occupied.change != used.change;
        entries.extend((used.change != Some(0)).then_some(used));
        entries.extend(has_gaps.then_some(occupied));
    }
    entries
}

/// Every key of either map, with its value in each.
fn paired<K: Ord + Clone, V>(
    mut old: BTreeMap<K, V>,
    mut new: BTreeMap<K, V>,
) -> impl Iterator<Item = (K, Option<V>, Option<V>)> {
    let keys: BTreeSet<K> = old.keys().chain(new.keys()).cloned().collect();
    keys.into_iter().map(move |key| {
        let (old, new) = (old.remove(&key), new.remove(&key));
        (key, old, new)
    })
}

/// The indexes of the sections that are not empty, by name and, among those of one name, by order.
fn by_name(report: &Report) -> BTreeMap<(&str, usize), usize> {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    let sections = report.sections.iter().enumerate().filter(|(_, section)| section.size != 0);
    sections
        .map(|(index, section)| {
            ((&*section.name, *counts.entry(&section.name).and_modify(|count| *count += 1).or_default()), index)
        })
        .collect()
}

pub(super) fn sections(old: &Report, new: &Report) -> Vec<Entry> {
    let entry = |((name, _), before, after): ((&str, usize), Option<usize>, Option<usize>)| {
        let subject = after.map(Subject::Section);
        let (before, after) = (before.map(|index| &old.sections[index]), after.map(|index| &new.sections[index]));
        let [old_size, new_size] = [before, after].map(|section| section.map_or(0, |section| section.size));
        let mut notes = Vec::new();
        match before.zip(after) {
            None => notes.push(if after.is_some() { "new" } else { "gone" }.to_owned()),
            Some((before, after)) => {
                let image = |section: &Section| section.stored.then_some(section.load_address);
                let spell = |image: Option<Address>| image.map_or("none".into(), |address| address.to_string());
                let is_copied = [before, after].iter().any(|section| image(section) != Some(section.address));
                notes.extend((old_size != new_size).then(|| format!("{old_size} -> {new_size}")));
                notes.extend(
                    (before.address != after.address)
                        .then(|| format!("address {} -> {}", before.address, after.address)),
                );
                if is_copied && image(before) != image(after) {
                    notes.push(format!("load address {} -> {}", spell(image(before)), spell(image(after))));
                }
            }
        }
        let [old_address, new_address] = [before, after].map(|section| section.map(|section| section.address));
        let entry =
            Entry { old_address, new_address, subject, ..Entry::new(name, format!("`{name}`"), notes.join(", ")) };
        (!notes.is_empty()).then(|| entry.sized(before.map(|it| it.size), after.map(|it| it.size)))
    };
    paired(by_name(old), by_name(new)).filter_map(entry).collect()
}

pub(super) fn contents((old, before): (&Report, &Contents), (new, after): (&Report, &Contents)) -> Vec<Entry> {
    let differing = |name: &str, old: &String, new: &String| {
        (old != new).then(|| Entry::new(name, name.to_owned(), format!("{old} -> {new}")))
    };
    let entry = differing("entry point", &before.entry.to_string(), &after.entry.to_string());
    let sections = paired(by_name(old), by_name(new)).filter_map(|((name, _), old_index, new_index)| {
        let pairs = before.bytes[old_index?].iter().zip(&after.bytes[new_index?]);
        let mut offsets = pairs.enumerate().filter(|(_, (old, new))| old != new).map(|(offset, _)| offset as u64);
        let first = Address(new.sections[new_index?].address.0.wrapping_add(offsets.next()?));
        let detail = format!("differs in {}, first at {first}", units::bytes(1 + offsets.count() as u64));
        Some(Entry::new(name, format!("`{name}`"), detail))
    });
    differing("machine", &before.machine, &after.machine).into_iter().chain(entry).chain(sections).collect()
}

/// It also shows the growth that no symbol covers, such as that of strings.
pub(super) fn files(old: &Report, new: &Report) -> Vec<Entry> {
    let sizes = |report: &Report| {
        let mut sizes = vec![0u64; report.files.len()];
        for input in report.inputs.iter().filter(|input| input.section.is_some()) {
            sizes[input.file] = sizes[input.file].saturating_add(input.size);
        }
        let mut by_name: BTreeMap<String, (usize, u64)> = BTreeMap::new();
        for (index, (file, size)) in report.files.iter().zip(sizes).enumerate() {
            // Two builds may lie in different folders.
            let (_, sum) = by_name.entry(last_part(&file.to_string()).to_owned()).or_insert((index, 0));
            *sum = sum.saturating_add(size);
        }
        by_name
    };
    largest_first(paired(sizes(old), sizes(new)).map(|(name, old, new)| Entry {
        subject: new.map(|(index, _)| Subject::File(index)),
        ..Entry::resized(&name, name.clone(), old.map(|(_, size)| size), new.map(|(_, size)| size))
    }))
}

/// The indexes of the symbols that have addresses. Local symbols of one name count as one.
fn placed_symbols(report: &Report) -> BTreeMap<&str, Vec<usize>> {
    let mut symbols: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (index, symbol) in report.symbols.iter().enumerate().filter(|(_, symbol)| symbol.address.is_some()) {
        symbols.entry(&symbol.name).or_default().push(index);
    }
    symbols.values_mut().for_each(|namesakes| namesakes.sort_by_key(|&index| report.symbols[index].address));
    symbols
}

/// Those whose size changed, by how much it did, and those that only moved, by address.
pub(super) fn symbols(old: &Report, new: &Report) -> (Vec<Entry>, Vec<Entry>) {
    let facts = Facts::new(new);
    let (mut resized, mut moved) = (Vec::new(), Vec::new());
    for (name, before, after) in paired(placed_symbols(old), placed_symbols(new)) {
        let [old_size, new_size] = [(old, &before), (new, &after)]
            .map(|(report, indexes)| indexes.as_ref().map(|it| total(it.iter().map(|&at| report.symbols[at].size))));
        let (before, after) = (before.unwrap_or_default(), after.unwrap_or_default());
        let entry = |detail| Entry {
            subject: after.first().copied().map(Subject::Symbol),
            ..Entry::new(name, format!("`{}`", demangle(name.as_bytes())), detail)
        };
        let addresses = |(&from, &to): (&usize, &usize)| old.symbols[from].address.zip(new.symbols[to].address);
        if old_size.unwrap_or(0) != new_size.unwrap_or(0) {
            let keeper = after.first().and_then(|&at| facts.referrers(new.symbols[at].input?).next());
            let detail = match (old_size, new_size, keeper) {
                (None, _, Some(keeper)) => format!("new, kept by {}", facts.label(keeper)),
                (None, _, None) => "new".to_owned(),
                (_, None, _) => "gone".to_owned(),
                (Some(old_size), Some(new_size), _) => format!("{old_size} -> {new_size}"),
            };
            resized.push(entry(detail).sized(old_size, new_size));
        } else if let Some((from, to)) = before.iter().zip(&after).filter_map(addresses).find(|(from, to)| from != to) {
            moved.push(Entry { old_address: Some(from), new_address: Some(to), ..entry(format!("{from} -> {to}")) });
        }
    }
    moved.sort_by_key(|entry| entry.new_address);
    (largest_first(resized.into_iter()), moved)
}

/// Archive members and imports.
pub(super) fn newly_linked(old: &Report, new: &Report) -> Vec<Entry> {
    let known: HashSet<String> = old.files.iter().map(ToString::to_string).collect();
    let files = new.files.iter().map(ToString::to_string).enumerate().filter(|(_, name)| !known.contains(name));
    let members = files.filter_map(|(index, name)| {
        Some(Entry { subject: Some(Subject::File(index)), ..Entry::new(&name, name.clone(), new.pull_of(index)?) })
    });
    let [before, after] = [old, new].map(|report| {
        let symbols = report.symbols.iter().enumerate();
        BTreeMap::from_iter(symbols.filter_map(|(index, it)| Some(((&it.name, it.library.as_ref()?), index))))
    });
    let imports = after.iter().filter(|(import, _)| !before.contains_key(*import)).map(|((name, library), &index)| {
        let label = format!("`{}`", demangle(name.as_bytes()));
        Entry { subject: Some(Subject::Symbol(index)), ..Entry::new(name, label, format!("from {library}")) }
    });
    members.chain(imports).collect()
}
