//! `tsugi diff`: what changed between two links.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use hashbrown::HashSet;
use tsugi_base::demangle::demangle;
use tsugi_base::{Result, bail, units};

use super::elf_file::{self, Contents};
use super::facts::Facts;
use super::growth::{self, Growth};
use super::stack::changes::{self, StackChange};
use super::{load, total};
use crate::record::{Address, Report, Section, Symbol, last_part};

pub struct Difference {
    /// Empty if nothing differs.
    pub text: String,
    pub growth: Vec<Growth>,
    /// Or else why they cannot be compared.
    pub stacks: std::result::Result<Vec<StackChange>, String>,
    /// The new report is of a link that wrote no output.
    pub has_failed: bool,
}

/// One of the two files.
struct Side {
    report: Report,
    /// Of an ELF file.
    contents: Option<Contents>,
    analysis: changes::Analysed,
}

impl Side {
    fn parse(bytes: &[u8]) -> std::result::Result<Self, String> {
        if bytes.starts_with(&object::elf::ELFMAG) {
            let (report, contents) = elf_file::read(bytes)?;
            let analysis = Err("only a report has one".into());
            return Ok(Self { report: report.into_printable(), contents: Some(contents), analysis });
        }
        let report = Report::from_json(bytes)?.into_printable();
        Ok(Self { analysis: changes::analysed(&report, bytes), report, contents: None })
    }
}

/// Takes two reports or two ELF files. Each list has at most `top` lines.
pub fn diff(old: &Path, new: &Path, top: usize) -> Result<Difference> {
    let (old, new) = (load(old, Side::parse)?, load(new, Side::parse)?);
    let stacks = changes::between(&old.analysis, &new.analysis);
    let ((old, old_contents), (new, new_contents)) = ((old.report, old.contents), (new.report, new.contents));
    let contents = match (old_contents, new_contents) {
        (Some(old_contents), Some(new_contents)) => contents((&old, &old_contents), (&new, &new_contents)),
        (None, None) => Vec::new(),
        _ => bail!("a report cannot be compared with an ELF file; give two of one kind"),
    };
    let (resized, moved) = symbols(&old, &new);
    let lists = [
        ("Totals", totals(&old, &new)),
        ("Stacks", stacks.iter().flatten().map(StackChange::line).collect()),
        ("Sections", sections(&old, &new)),
        ("Contents", contents),
        ("Files", files(&old, &new)),
        ("Symbols", resized),
        ("Newly linked", newly_linked(&old, &new)),
        ("Moved", moved),
    ];
    let paragraph = |(title, lines): &(&str, Vec<String>)| {
        let shown: String = lines.iter().take(top).map(|line| format!("  {line}\n")).collect();
        let rest = if lines.len() > top { format!("  and {} more\n", lines.len() - top) } else { String::new() };
        format!("{title}\n{shown}{rest}")
    };
    let failures = [("old", &old), ("new", &new)].into_iter().filter(|(_, report)| report.failed);
    let failures = failures.map(|(age, _)| format!("The {age} link failed, and wrote no output.\n"));
    let paragraphs: Vec<String> =
        failures.chain(lists.iter().filter(|(_, lines)| !lines.is_empty()).map(paragraph)).collect();
    Ok(Difference { text: paragraphs.join("\n"), growth: growth::between(&old, &new), stacks, has_failed: new.failed })
}

/// A region's use includes its gaps, so what occupies it has a line too where that changes by another amount.
fn totals(old: &Report, new: &Report) -> Vec<String> {
    let measured = |report: &Report| {
        let occupied = report.region_occupancy();
        let totals = report.totals().into_iter().enumerate();
        totals.map(|(index, (name, used))| (name, [used, occupied.get(index).copied().unwrap_or(used)])).collect()
    };
    let mut lines = Vec::new();
    for (name, before, after) in paired(measured(old), measured(new)) {
        let [[old_use, old_bytes], [new_use, new_bytes]] = [before, after].map(Option::unwrap_or_default);
        if old_use != new_use {
            lines.push(format!("{} {name}: {old_use} -> {new_use}", change(old_use, new_use)));
        }
        if new_bytes.wrapping_sub(old_bytes) != new_use.wrapping_sub(old_use) {
            lines.push(format!("{} {name} without its gaps: {old_bytes} -> {new_bytes}", change(old_bytes, new_bytes)));
        }
    }
    lines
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

fn change(old: u64, new: u64) -> String {
    format!("{:>+8} ", i128::from(new) - i128::from(old))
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

fn sections(old: &Report, new: &Report) -> Vec<String> {
    let line = |((name, _), before, after): ((&str, usize), Option<usize>, Option<usize>)| {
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
        (!notes.is_empty()).then(|| format!("{} `{name}`: {}", change(old_size, new_size), notes.join(", ")))
    };
    paired(by_name(old), by_name(new)).filter_map(line).collect()
}

fn contents((old, before): (&Report, &Contents), (new, after): (&Report, &Contents)) -> Vec<String> {
    let entry = (before.entry != after.entry).then(|| format!("entry point {} -> {}", before.entry, after.entry));
    let machine = (before.machine != after.machine).then(|| format!("machine {} -> {}", before.machine, after.machine));
    let sections = paired(by_name(old), by_name(new)).filter_map(|((name, _), old_index, new_index)| {
        let pairs = before.bytes[old_index?].iter().zip(&after.bytes[new_index?]);
        let mut offsets = pairs.enumerate().filter(|(_, (old, new))| old != new).map(|(offset, _)| offset as u64);
        let first = Address(new.sections[new_index?].address.0.wrapping_add(offsets.next()?));
        Some(format!("`{name}` differs in {}, first at {first}", units::bytes(1 + offsets.count() as u64)))
    });
    machine.into_iter().chain(entry).chain(sections).collect()
}

/// It also shows the growth that no symbol covers, such as that of strings.
fn files(old: &Report, new: &Report) -> Vec<String> {
    let sizes = |report: &Report| {
        let mut sizes = vec![0u64; report.files.len()];
        for input in report.inputs.iter().filter(|input| input.section.is_some()) {
            sizes[input.file] = sizes[input.file].saturating_add(input.size);
        }
        let mut by_name: BTreeMap<String, u64> = BTreeMap::new();
        for (file, size) in report.files.iter().zip(sizes) {
            // Two builds may lie in different folders.
            let sum = by_name.entry(last_part(&file.to_string()).to_owned()).or_default();
            *sum = sum.saturating_add(size);
        }
        by_name
    };
    let line = |(name, old, new): (String, Option<u64>, Option<u64>)| {
        let (old, new) = (old.unwrap_or(0), new.unwrap_or(0));
        (old != new).then(|| (Reverse(old.abs_diff(new)), format!("{} {name}: {old} -> {new}", change(old, new))))
    };
    in_order(paired(sizes(old), sizes(new)).filter_map(line).collect())
}

/// Local symbols of one name count as one.
fn placed_symbols(report: &Report) -> BTreeMap<&str, Vec<&Symbol>> {
    let mut symbols: BTreeMap<&str, Vec<&Symbol>> = BTreeMap::new();
    for symbol in report.symbols.iter().filter(|symbol| symbol.address.is_some()) {
        symbols.entry(&symbol.name).or_default().push(symbol);
    }
    symbols.values_mut().for_each(|namesakes| namesakes.sort_by_key(|symbol| symbol.address));
    symbols
}

/// Those whose size changed, by how much it did, and those that only moved, by address.
fn symbols(old: &Report, new: &Report) -> (Vec<String>, Vec<String>) {
    let facts = Facts::new(new);
    let (mut resized, mut moved) = (Vec::new(), Vec::new());
    for (name, before, after) in paired(placed_symbols(old), placed_symbols(new)) {
        let (before, after) = (before.unwrap_or_default(), after.unwrap_or_default());
        let [old_size, new_size] = [&before, &after].map(|symbols| total(symbols.iter().map(|symbol| symbol.size)));
        let name = || demangle(name.as_bytes());
        if old_size != new_size {
            let keeper = after.first().and_then(|symbol| facts.keepers(symbol.input?).next());
            let note = match (before.is_empty(), after.is_empty(), keeper) {
                (true, _, Some(keeper)) => format!("new, kept by {}", facts.label(facts.stand_in(keeper))),
                (true, _, None) => "new".to_owned(),
                (_, true, _) => "gone".to_owned(),
                _ => format!("{old_size} -> {new_size}"),
            };
            resized.push((
                Reverse(old_size.abs_diff(new_size)),
                format!("{} `{}`: {note}", change(old_size, new_size), name()),
            ));
        } else if let Some((from, to)) = before
            .iter()
            .zip(&after)
            .filter_map(|(from, to)| from.address.zip(to.address))
            .find(|(from, to)| from != to)
        {
            moved.push((to, format!("`{}`: {from} -> {to}", name())));
        }
    }
    (in_order(resized), in_order(moved))
}

fn in_order<Key: Ord>(mut lines: Vec<(Key, String)>) -> Vec<String> {
    lines.sort_unstable();
    lines.into_iter().map(|(_, line)| line).collect()
}

/// Archive members and imports.
fn newly_linked(old: &Report, new: &Report) -> Vec<String> {
    let known: HashSet<String> = old.files.iter().map(ToString::to_string).collect();
    let files = new.files.iter().enumerate().filter(|(_, file)| !known.contains(&file.to_string()));
    let members = files.filter_map(|(index, file)| Some(format!("{file} {}", new.pull_of(index)?)));
    let imports = |report: &Report| -> BTreeSet<String> {
        let line = |it: &Symbol| {
            it.library.as_ref().map(|library| format!("`{}` from {library}", demangle(it.name.as_bytes())))
        };
        report.symbols.iter().filter_map(line).collect()
    };
    members.chain(imports(new).difference(&imports(old)).cloned()).collect()
}
