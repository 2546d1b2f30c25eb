//! `tsugi size`: how full each region is, and with what.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Map, Value, json};
use tsugi_base::{Result, printable};

use super::facts::{Facts, Part, Subject};
use super::gates::{self, Limit};
use super::short_names::shorten;
use super::table::{Row, Table};
use super::{Answer, Format, load, markdown, total};
use crate::record::{File, Report, Section};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grouping {
    Section,
    Archive,
    Object,
    Symbol,
    /// Whole inputs, in order of what would go with them.
    IfUnused,
}

pub struct SizeRequest<'r> {
    pub grouping: Grouping,
    /// The second table lists only what lies there.
    pub region: Option<&'r str>,
    /// How many rows it has at most.
    pub top: usize,
    pub format: Format,
    pub budgets: &'r [Limit],
}

pub fn size(path: &Path, request: &SizeRequest<'_>) -> Result<Answer> {
    let report = &load(path, Report::from_json)?.prepared_for(request.format);
    let tables = tables(report, request)?;
    let mut failed_gates = gates::over_budget(report, request.budgets)?;
    failed_gates.extend((report.failed && !request.budgets.is_empty()).then(|| super::failed_link(path)));
    let failure = if report.failed { "The link failed, and wrote no output.\n\n" } else { "" };
    let joined = |render: fn(&Table) -> String| Vec::from_iter(tables.iter().map(render)).join("\n");
    let text = match request.format {
        Format::Text => failure.to_owned() + &joined(Table::to_text),
        Format::Markdown => markdown::failed_gates(&failed_gates) + failure + &joined(Table::to_markdown),
        Format::Json => {
            let mut whole = json!({
                "format": "tsugi-size", "version": 1, "failed": report.failed, "failed_gates": failed_gates,
                "regions": [], "omitted": tables[1].omitted,
            });
            for table in tables {
                whole[table.key] = table.rows.into_iter().map(|row| row.record).collect();
            }
            printable::json(&whole.to_string()) + "\n"
        }
    };
    Ok(Answer { text, failed_gates, differs: false })
}

/// The totals, the table that was asked for, and any about the image and `--shrink`.
fn tables(report: &Report, &SizeRequest { grouping, region, top, .. }: &SizeRequest<'_>) -> Result<Vec<Table>> {
    let region = region.map(|name| gates::region_named(report, name)).transpose()?;
    let is_in_region = |section: &Section| region.is_none_or(|region| section.homes().any(|(home, _)| home == region));
    let is_shown: &[bool] = &report.sections.iter().map(is_in_region).collect::<Vec<_>>();
    let archive_name = |file: &File| match &file.archive {
        Some(archive) => crate::record::last_part(archive).to_owned(),
        None => file.to_string(),
    };
    let listing = match grouping {
        Grouping::Section => by_section(report, is_shown, top),
        Grouping::Archive => by_file(report, is_shown, archive_name, top),
        Grouping::Object => by_file(report, is_shown, File::to_string, top),
        Grouping::Symbol | Grouping::IfUnused => by_symbol(report, is_shown, region, grouping, top),
    };
    let mut tables = vec![totals(report), listing];
    if grouping == Grouping::Section && region.is_none() {
        let shrinking = report.shrinking.iter().flat_map(|it| [it.savings_table(), it.left_alone_table()]);
        tables.extend(
            [report.image_table(top)].into_iter().chain(shrinking).filter(|it| it.rows.len() + it.omitted != 0),
        );
    }
    Ok(tables)
}

pub(super) fn totals(report: &Report) -> Table {
    if report.regions.is_empty() {
        let row = |(name, size): (String, u64)| Row {
            record: json!({ "name": name, "size": size }),
            cells: vec![size.to_string(), name],
        };
        return Table::new("totals", &["size", "total"], report.totals().into_iter().map(row), usize::MAX);
    }
    let figures = report.region_use().into_iter().zip(report.region_occupancy()).zip(report.widest_gaps());
    let rows = report.regions.iter().zip(figures).map(|(region, ((used, occupied), gap))| {
        let [length, share] = region.length.map_or(["-".into(), "-".into()], |length| {
            [length.to_string(), format!("{:.1}%", used as f64 * 100.0 / length.max(1) as f64)]
        });
        let record = json!({
            "name": region.name, "origin": region.origin, "length": region.length, "used": used, "occupied": occupied,
        });
        // A stack or a checksum that is pinned to the end makes any region look full.
        let name = match region.length.and_then(|length| length.checked_sub(used)) {
            Some(rest) if gap > rest.max(used / 16) => format!("{}, with {gap} free in a gap", region.name),
            _ => region.name.clone(),
        };
        Row { cells: vec![used.to_string(), length, share, name], record }
    });
    Table::new("regions", &["used", "length", "full", "region"], rows, usize::MAX)
}

fn by_section(report: &Report, is_shown: &[bool], top: usize) -> Table {
    let padding = report.padding();
    let row = |index: usize| {
        let (section, padding) = (&report.sections[index], padding[index]);
        let homes: Vec<&str> = section.homes().map(|(region, _)| &*report.regions[region].name).collect();
        let record = json!({
            "name": section.name, "size": section.size, "padding": padding, "regions": homes,
            "address": section.in_memory.then_some(section.address),
            "load_address": section.stored.then_some(section.load_address),
        });
        let homes = if homes.is_empty() { "-".into() } else { homes.join("+") };
        let stored = match (section.stored, &section.load_reason) {
            (true, _) => section.load_address.to_string(),
            (false, Some(_)) => "packed".into(),
            (false, None) => "-".into(),
        };
        let address = if section.in_memory { section.address.to_string() } else { "-".into() };
        let name = section.part.map_or(section.name.clone(), |part| format!("{}, {part}", section.name));
        Row { cells: vec![section.size.to_string(), padding.to_string(), address, stored, homes, name], record }
    };
    let shown: Vec<usize> = (0..is_shown.len()).filter(|&index| is_shown[index]).collect();
    let heading = ["size", "padding", "address", "stored at", "region", "section"];
    Table::new("rows", &heading, shown.into_iter().map(row), top)
}

fn by_file(report: &Report, is_shown: &[bool], name_of: impl Fn(&File) -> String, top: usize) -> Table {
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
            total(homes.filter(|&(home, _)| home == region).map(|(_, size)| size))
        };
        let shares: Vec<u64> = regions.iter().map(in_region).collect();
        let by_region: Map<_, _> =
            titles.iter().zip(&shares).map(|(&name, &size)| (name.into(), size.into())).collect();
        Row {
            cells: [size].iter().chain(&shares).map(u64::to_string).chain([name.to_owned()]).collect(),
            record: json!({ "name": name, "size": size, "regions": by_region }),
        }
    };
    Table::new("rows", &[&["size"], &titles[..], &["file"]].concat(), groups.into_iter().map(row), top)
}

/// "If unused" counts the bytes in one region: `region`, or else the one where the row's section runs.
fn by_symbol(report: &Report, is_shown: &[bool], region: Option<usize>, grouping: Grouping, top: usize) -> Table {
    let facts = Facts::new(report);
    let counted = |part: &Part| region.or_else(|| report.sections[part.section].own_region());
    // A symbol that shares its input section cannot go by itself.
    let retained = |part: &Part| (part.size == report.inputs[part.input].size).then(|| &facts.retained[part.input]);
    let if_unused = |part: &Part| retained(part).map(|shares| shares.of(counted(part)));
    let parts: Vec<Part> = if grouping == Grouping::IfUnused {
        // Code in flash may be all that keeps a buffer in RAM, so it is listed for that region too.
        let mut parts: Vec<Part> = facts.whole_inputs().filter(|part| if_unused(part) != Some(0)).collect();
        parts.sort_by_key(|part| Reverse(if_unused(part)));
        parts
    } else {
        facts.parts.iter().copied().filter(|part| is_shown[part.section]).collect()
    };
    let row = |part: &Part| {
        let (input, section) = (&report.inputs[part.input], &report.sections[part.section].name);
        let file = report.files[input.file].to_string();
        let (mut name, symbol) = match part.subject {
            Subject::Symbol(symbol) => (format!("{} in {file}", shorten(&facts.names[symbol])), Some(symbol)),
            _ => (format!("({} of {file})", input.name), None),
        };
        let shares = retained(part).filter(|_| region.is_none()).into_iter().flat_map(|shares| shares.iter());
        for (other, size) in shares.filter(|&(other, _)| other != counted(part)) {
            let place =
                other.map_or("outside the regions".into(), |other| format!("in {}", report.regions[other].name));
            name += &format!("; also {size} {place}");
        }
        let record: Value = json!({
            "name": symbol.map(|at| &report.symbols[at].name), "demangled": symbol.map(|at| &facts.names[at]),
            "input": input.name, "file": file, "section": section, "size": part.size, "if_unused": if_unused(part),
        });
        let gain = if_unused(part).map_or("-".into(), |size| size.to_string());
        Row { cells: vec![part.size.to_string(), gain, section.clone(), name], record }
    };
    Table::new("rows", &["size", "if unused", "section", "symbol"], parts.iter().map(row), top)
}
