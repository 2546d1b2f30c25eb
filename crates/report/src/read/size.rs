//! `tsugi size`: how full each region is, and with what.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use tsugi_base::{Diagnostic, Result};

use super::facts::{Facts, Part, Subject};
use super::short_names::shorten;
use super::{load, total};
use crate::record::{File, Input, Report, Section};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grouping {
    Section,
    Archive,
    Object,
    Symbol,
    /// Whole inputs, in order of what would go with them.
    IfUnused,
}

type Rows = Vec<Vec<String>>;

/// The second table lists at most `top` rows, of what lies in `region` if one is named.
pub fn size(path: &Path, grouping: Grouping, region: Option<&str>, top: usize) -> Result<String> {
    let report = &load(path, Report::from_json)?.into_printable();
    let region = region.map(|name| region_named(report, name)).transpose()?;
    let is_in_region = |section: &Section| region.is_none_or(|region| section.homes().any(|(home, _)| home == region));
    let is_shown: &[bool] = &report.sections.iter().map(is_in_region).collect::<Vec<_>>();
    let mut rows = match grouping {
        Grouping::Section => by_section(report, is_shown),
        Grouping::Archive => by_file(report, is_shown, |file| match &file.archive {
            Some(archive) => crate::record::last_part(archive).to_owned(),
            None => file.to_string(),
        }),
        Grouping::Object => by_file(report, is_shown, File::to_string),
        Grouping::Symbol | Grouping::IfUnused => by_symbol(report, is_shown, region, grouping),
    };
    let rest = rest_after(rows.len() - 1, top);
    rows.truncate(top.saturating_add(1));
    let failure = if report.failed { "The link failed, and wrote no output.\n\n" } else { "" };
    let image = if grouping == Grouping::Section && region.is_none() {
        image_table(report, top) + &shrinking_tables(report)
    } else {
        String::new()
    };
    Ok(format!("{failure}{}\n{}{rest}{image}", table(&totals(report)), table(&rows)))
}

/// Nothing, unless the script has reserved ranges, filled gaps or checksums.
fn image_table(report: &Report, top: usize) -> String {
    let mut rows = report.image_rows();
    if rows.is_empty() {
        return String::new();
    }
    let rest = rest_after(rows.len(), top);
    rows.truncate(top);
    rows.insert(0, heading(&["size", "address", "image"]));
    format!("\n{}{rest}", table(&rows))
}

fn shrinking_tables(report: &Report) -> String {
    let Some(shrinking) = &report.shrinking else { return String::new() };
    let saved = (heading(&["saved", "by --shrink"]), shrinking.saving_rows());
    let left = (heading(&["size", "functions", "left alone because of"]), shrinking.left_alone_rows());
    let filled = [saved, left].into_iter().filter(|(_, rows)| !rows.is_empty());
    filled.map(|(heading, rows)| format!("\n{}", table(&[vec![heading], rows].concat()))).collect()
}

fn rest_after(count: usize, top: usize) -> String {
    if count <= top { String::new() } else { format!("and {} more; --top shows them\n", count - top) }
}

fn region_named(report: &Report, name: &str) -> Result<usize> {
    let names: Vec<&str> = report.regions.iter().map(|region| &*region.name).collect();
    names.iter().position(|&known| known == name).ok_or_else(|| {
        let known = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
        Diagnostic::error(format!("there is no region `{name}`")).note(format!("regions: {known}")).into()
    })
}

fn heading(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.to_owned()).collect()
}

/// Right-aligns every column but the last, which holds names of any length.
fn table(rows: &Rows) -> String {
    /// `format!` refuses widths past 65,535, and a wide column helps nobody.
    const MAX_WIDTH: usize = 40;
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count().min(MAX_WIDTH)).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows[0].len() - 1).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells: String = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:>width$}  ")).collect();
        format!("{cells}{}\n", row[widths.len()])
    };
    rows.iter().map(line).collect()
}

fn totals(report: &Report) -> Rows {
    if report.regions.is_empty() {
        let rows = report.totals().into_iter().map(|(name, size)| vec![size.to_string(), name]);
        return [heading(&["size", "total"])].into_iter().chain(rows).collect();
    }
    let mut rows = vec![heading(&["used", "length", "full", "region"])];
    for (region, used) in report.regions.iter().zip(report.region_use()) {
        let [length, share] = region.length.map_or(["-".into(), "-".into()], |length| {
            [length.to_string(), format!("{:.1}%", used as f64 * 100.0 / length.max(1) as f64)]
        });
        rows.push(vec![used.to_string(), length, share, region.name.clone()]);
    }
    rows
}

fn by_section(report: &Report, is_shown: &[bool]) -> Rows {
    let mut rows = vec![heading(&["size", "padding", "address", "stored at", "region", "section"])];
    for ((section, padding), _) in report.sections.iter().zip(report.padding()).zip(is_shown).filter(|it| *it.1) {
        let homes: Vec<&str> = section.homes().map(|(region, _)| &*report.regions[region].name).collect();
        let homes = if homes.is_empty() { "-".into() } else { homes.join("+") };
        let stored = match (section.stored, &section.load_reason) {
            (true, _) => section.load_address.to_string(),
            (false, Some(_)) => "packed".into(),
            (false, None) => "-".into(),
        };
        let address = if section.in_memory { section.address.to_string() } else { "-".into() };
        let name = section.part.map_or(section.name.clone(), |part| format!("{}, {part}", section.name));
        rows.push(vec![section.size.to_string(), padding.to_string(), address, stored, homes, name]);
    }
    rows
}

fn by_file(report: &Report, is_shown: &[bool], name_of: impl Fn(&File) -> String) -> Rows {
    let names: Vec<String> = report.files.iter().map(name_of).collect();
    let inputs = report.inputs.iter().filter_map(|input| Some((&*names[input.file], input.section?, input.size)));
    let gaps = report.padding().into_iter().enumerate().map(|(section, size)| ("(padding)", section, size));
    let mut groups: BTreeMap<&str, Vec<(usize, u64)>> = BTreeMap::new();
    for (name, section, size) in inputs.chain(gaps).filter(|&(_, section, size)| size != 0 && is_shown[section]) {
        groups.entry(name).or_default().push((section, size));
    }
    let mut groups: Vec<_> =
        groups.into_iter().map(|(name, parts)| (total(parts.iter().map(|part| part.1)), parts, name)).collect();
    groups.sort_by_key(|group| Reverse(group.0));
    let regions: Vec<usize> =
        report.region_use().iter().enumerate().filter(|(_, used)| **used != 0).map(|(index, _)| index).collect();
    let titles: Vec<&str> = regions.iter().map(|&region| &*report.regions[region].name).collect();
    let row = |(size, parts, name): (u64, Vec<(usize, u64)>, &str)| {
        let in_region = |&region: &usize| {
            let homes = parts
                .iter()
                .flat_map(|&(section, size)| report.sections[section].homes().map(move |(home, _)| (home, size)));
            total(homes.filter(|&(home, _)| home == region).map(|(_, size)| size)).to_string()
        };
        [size.to_string()].into_iter().chain(regions.iter().map(in_region)).chain([name.to_owned()]).collect()
    };
    [heading(&[&["size"], &titles[..], &["file"]].concat())].into_iter().chain(groups.into_iter().map(row)).collect()
}

/// "If unused" counts the bytes in one region: `region`, or else the one where the row's section runs.
fn by_symbol(report: &Report, is_shown: &[bool], region: Option<usize>, grouping: Grouping) -> Rows {
    let facts = Facts::new(report);
    let own_region = |section: &Section| section.homes().next().map(|(home, _)| home).or(section.region);
    let counted = |part: &Part| region.or_else(|| own_region(&report.sections[part.section]));
    // A symbol that shares its input section cannot go by itself.
    let retained = |part: &Part| (part.size == report.inputs[part.input].size).then(|| &facts.retained[part.input]);
    let if_unused = |part: &Part| retained(part).map(|shares| shares.of(counted(part)));
    let parts: Vec<Part> = if grouping == Grouping::IfUnused {
        let whole = |(index, input): (usize, &Input)| {
            Some(Part { subject: facts.stand_in(index), input: index, section: input.section?, size: input.size })
        };
        // Code in flash may be all that keeps a buffer in RAM, so it is listed for that region too.
        let inputs = report.inputs.iter().enumerate().filter_map(whole);
        let mut parts: Vec<Part> = inputs.filter(|part| if_unused(part) != Some(0)).collect();
        parts.sort_by_key(|part| Reverse(if_unused(part)));
        parts
    } else {
        facts.parts.iter().copied().filter(|part| is_shown[part.section]).collect()
    };
    let row = |part: &Part| {
        let input = &report.inputs[part.input];
        let mut name = match part.subject {
            Subject::Symbol(symbol) => format!("{} in {}", shorten(&facts.names[symbol]), report.files[input.file]),
            _ => format!("({} of {})", input.name, report.files[input.file]),
        };
        let shares = retained(part).filter(|_| region.is_none()).into_iter().flat_map(|shares| shares.iter());
        for (other, size) in shares.filter(|&(other, _)| other != counted(part)) {
            let place =
                other.map_or("outside the regions".into(), |other| format!("in {}", report.regions[other].name));
            name += &format!("; also {size} {place}");
        }
        let gain = if_unused(part).map_or("-".into(), |size| size.to_string());
        vec![part.size.to_string(), gain, report.sections[part.section].name.clone(), name]
    };
    [heading(&["size", "if unused", "section", "symbol"])].into_iter().chain(parts.iter().map(row)).collect()
}
