//! `tsugi size`: how full each region is, and with what.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use hashbrown::HashSet;
use tsugi_base::Result;

use super::keepers::retained_sizes;
use super::{load, table, total};
use crate::record::{Input, Report};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grouping {
    Section,
    Archive,
    Object,
    Symbol,
}

/// The tables list at most `top` rows.
pub fn size(path: &Path, grouping: Grouping, top: usize) -> Result<String> {
    let report = &load(path, Report::from_json)?;
    let mut rows = match grouping {
        Grouping::Section => by_section(report),
        Grouping::Archive => by_file(report, |input| {
            let file = &report.files[input.file];
            file.archive.as_ref().unwrap_or(&file.name).to_string()
        }),
        Grouping::Object => by_file(report, |input| report.files[input.file].to_string()),
        Grouping::Symbol => by_symbol(report),
    };
    let hidden = (rows.len() - 1).saturating_sub(top);
    rows.truncate(rows.len() - hidden);
    let rest = if hidden == 0 { String::new() } else { format!("and {hidden} more; --top shows them\n") };
    Ok(regions(report) + &table(&rows) + &rest)
}

fn heading(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.to_owned()).collect()
}

fn regions(report: &Report) -> String {
    let mut rows = vec![heading(&["used", "length", "full", "region"])];
    for (region, used) in report.regions.iter().zip(report.region_use()) {
        let share = format!("{:.1}%", used as f64 * 100.0 / region.length.max(1) as f64);
        rows.push(vec![used.to_string(), region.length.to_string(), share, region.name.clone()]);
    }
    if report.regions.is_empty() { String::new() } else { table(&rows) + "\n" }
}

/// The bytes of each output section that come from no input.
fn padding(report: &Report) -> Vec<u64> {
    let mut padding: Vec<u64> = report.sections.iter().map(|section| section.size).collect();
    for input in &report.inputs {
        if let Some(section) = input.section {
            padding[section] = padding[section].saturating_sub(input.size);
        }
    }
    padding
}

fn by_section(report: &Report) -> Vec<Vec<String>> {
    let mut rows = vec![heading(&["size", "padding", "address", "stored at", "region", "section"])];
    for (section, padding) in report.sections.iter().zip(padding(report)) {
        let homes: Vec<&str> = section.homes().map(|(region, _)| &*report.regions[region].name).collect();
        let stored = if section.stored { section.load_address.to_string() } else { "-".into() };
        let (size, address) = (section.size.to_string(), section.address.to_string());
        rows.push(vec![size, padding.to_string(), address, stored, homes.join("+"), section.name.clone()]);
    }
    rows
}

fn by_file(report: &Report, name_of: impl Fn(&Input) -> String) -> Vec<Vec<String>> {
    let regions: Vec<usize> =
        report.region_use().iter().enumerate().filter(|(_, used)| **used != 0).map(|(index, _)| index).collect();
    let inputs = report.inputs.iter().filter_map(|input| Some((name_of(input), input.section?, input.size)));
    let gaps = padding(report).into_iter().enumerate().map(|(section, size)| ("(padding)".to_owned(), section, size));
    let mut groups: BTreeMap<String, Vec<(usize, u64)>> = BTreeMap::new();
    for (name, section, size) in inputs.chain(gaps).filter(|&(_, _, size)| size != 0) {
        groups.entry(name).or_default().push((section, size));
    }
    let mut groups: Vec<_> =
        groups.into_iter().map(|(name, parts)| (total(parts.iter().map(|part| part.1)), parts, name)).collect();
    groups.sort_by_key(|group| Reverse(group.0));
    let titles: Vec<&str> = regions.iter().map(|&region| &*report.regions[region].name).collect();
    let row = |(size, parts, name): (u64, Vec<(usize, u64)>, String)| {
        let in_region = |&region: &usize| {
            let homes = parts
                .iter()
                .flat_map(|&(section, size)| report.sections[section].homes().map(move |(home, _)| (home, size)));
            total(homes.filter(|&(home, _)| home == region).map(|(_, size)| size)).to_string()
        };
        [size.to_string()].into_iter().chain(regions.iter().map(in_region)).chain([name]).collect()
    };
    [heading(&[&["size"], &titles[..], &["file"]].concat())].into_iter().chain(groups.into_iter().map(row)).collect()
}

fn by_symbol(report: &Report) -> Vec<Vec<String>> {
    let retained = retained_sizes(report);
    let mut seen = HashSet::new();
    let placed =
        report.symbols.iter().filter_map(|symbol| Some((symbol, symbol.input?, report.inputs[symbol.input?].section?)));
    // Of the names for one thing, the first stands for all.
    let mut symbols: Vec<_> =
        placed.filter(|&(symbol, input, _)| symbol.size != 0 && seen.insert((input, symbol.address))).collect();
    symbols.sort_by_key(|(symbol, ..)| Reverse(symbol.size));
    let rows = symbols.into_iter().map(|(symbol, input, section)| {
        let name = format!("{} in {}", symbol.readable_name(), report.files[report.inputs[input].file]);
        vec![symbol.size.to_string(), retained[input].to_string(), report.sections[section].name.clone(), name]
    });
    [heading(&["size", "if unused", "section", "symbol"])].into_iter().chain(rows).collect()
}
