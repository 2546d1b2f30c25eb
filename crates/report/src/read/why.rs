//! `tsugi why`: how a symbol, section, file or address came to be where it is, or to be dropped.

use std::cmp::Reverse;
use std::path::Path;

use tsugi_base::{Diagnostic, Result, units};

use super::explanation::{Explainer, Paragraph, Phrase};
use super::facts::{Facts, Subject};
use super::load;
use super::short_names::shorten;
use crate::record::{Address, Kind, Report};

/// A name such as `.text` fits thousands of input sections.
const MAX_ANSWERS: usize = 10;

/// With `shows_all`, no list is cut short.
pub fn why(path: &Path, query: &str, shows_all: bool) -> Result<String> {
    let report = load(path, Report::from_json)?.into_printable();
    let query = &*tsugi_base::printable::line(query);
    let facts = &Facts::new(&report);
    let by_name = if Address::parse(query).is_some() { Vec::new() } else { named(facts, query) };
    // Fault handlers and map files print addresses without `0x`. A word such as `add` is more likely a name.
    let is_bare = by_name.is_empty() && query.contains(|letter: char| letter.is_ascii_digit());
    let address = Address::parse(query).or_else(|| Address::parse(&format!("0x{query}")).filter(|_| is_bare));
    let found = match address {
        Some(address) => (0..report.sections.len()).flat_map(|section| at(facts, section, address)).collect(),
        None => by_name.into_iter().map(|subject| (String::new(), subject)).collect::<Vec<_>>(),
    };
    if found.is_empty() {
        let between = address.and_then(|address| report.between_sections(address));
        return between.ok_or_else(|| not_found(facts, query).into());
    }
    let explainer = Explainer::new(facts);
    let limit = if shows_all { usize::MAX } else { MAX_ANSWERS };
    let answers =
        found.iter().take(limit).map(|(preface, subject)| preface.clone() + &answer(&explainer, *subject, shows_all));
    let rest = (found.len() > limit).then(|| format!("and {} more of that name\n", found.len() - limit));
    Ok(answers.chain(rest).collect::<Vec<_>>().join("\n"))
}

fn indexes<T>(items: impl IntoIterator<Item = T>, fits: impl Fn(T) -> bool) -> impl Iterator<Item = usize> {
    items.into_iter().enumerate().filter_map(move |(index, item)| fits(item).then_some(index))
}

/// Whether `path` is `query`, or ends with it after a slash.
fn is_path(path: &str, query: &str) -> bool {
    path.strip_suffix(query).is_some_and(|rest| rest.is_empty() || rest.ends_with(['/', '\\']))
}

fn named(facts: &Facts<'_>, query: &str) -> Vec<Subject> {
    let Report { sections, files, inputs, symbols, .. } = facts.report;
    // A C++ function may be named without its parameters, and a compiler's copy without its `.isra.0`.
    let is_stem =
        |name: &str| name.strip_prefix(query).is_some_and(|rest| rest.is_empty() || rest.starts_with(['(', '.']));
    let mut namesakes: Vec<usize> = indexes(symbols.iter().zip(&facts.names), |(symbol, name)| {
        symbol.name == query || is_stem(name) || is_stem(&shorten(name))
    })
    .collect();
    namesakes.sort_by_key(|&at| (symbols[at].address.is_none(), symbols[at].local));
    let mut found: Vec<_> = namesakes.into_iter().map(Subject::Symbol).collect();
    found.extend(indexes(sections, |section| section.name == query).map(Subject::Section));
    if found.is_empty() {
        let mut pieces: Vec<usize> = indexes(inputs, |input| input.name == query).collect();
        pieces.sort_by_key(|&at| (inputs[at].address.is_none(), Reverse(inputs[at].size)));
        found.extend(pieces.into_iter().map(Subject::Input));
        found.extend(indexes(files, |file| is_path(&file.name, query) || file.to_string() == query).map(Subject::File));
        found.extend(indexes(facts.archives.keys(), |archive| is_path(archive, query)).map(Subject::Archive));
    }
    found
}

/// What runs or is stored at an address in one section, each with a line that says so.
fn at(facts: &Facts<'_>, index: usize, query: Address) -> Vec<(String, Subject)> {
    let (report, section) = (facts.report, &facts.report.sections[index]);
    let mut places = Vec::new();
    if section.in_memory && query.is_within(section.address, section.size) {
        places.push((String::new(), query));
    }
    let is_apart = !section.in_memory || section.load_address != section.address;
    if section.stored && is_apart && query.is_within(section.load_address, section.size) {
        let (name, address) =
            (&section.name, Address(section.address.0.wrapping_add(query.0 - section.load_address.0)));
        let preface = match report.kind {
            Kind::Wasm if !section.in_memory => format!("offset {query} of the module is in `{name}`\n"),
            Kind::Wasm => format!("offset {query} of the module is in `{name}`, and is copied to {address}\n"),
            _ => format!("{query} is in the load image of `{name}`, and runs at {address}\n"),
        };
        places.push((preface, address));
    }
    let subject = |(preface, address): (String, Address)| {
        let holds = |start: Option<Address>, size| start.is_some_and(|start| address.is_within(start, size));
        let input = report.inputs.iter().position(|it| it.section == Some(index) && holds(it.address, it.size));
        let Some(input) = input else {
            return (format!("{preface}{address} is padding, or is not from an input\n"), Subject::Section(index));
        };
        // A label without a size, as assembly code has, reaches to the next one.
        let symbols = indexes(&report.symbols, |it| {
            it.input == Some(input) && (holds(it.address, it.size) || (it.size == 0 && it.address <= Some(address)))
        });
        let rank = |&at: &usize| (report.symbols[at].size != 0, report.symbols[at].address, !report.symbols[at].weak);
        let (subject, name, start) = match symbols.max_by_key(rank) {
            Some(at) => (Subject::Symbol(at), shorten(&facts.names[at]), report.symbols[at].address),
            None => (Subject::Input(input), report.inputs[input].name.clone(), report.inputs[input].address),
        };
        let offset = address.0 - start.unwrap_or(address).0;
        (if offset == 0 { preface } else { format!("{preface}{address} is `{name}` + {offset:#x}\n") }, subject)
    };
    places.into_iter().map(subject).collect()
}

fn not_found(facts: &Facts<'_>, query: &str) -> Diagnostic {
    if Address::parse(query).is_some() {
        return Diagnostic::error(format!("no section runs or is stored at {query}"));
    }
    let error = Diagnostic::error(format!("no linked symbol, section or file is named `{query}`"));
    let wanted = query.to_lowercase();
    let mut similar: Vec<_> = facts.names.iter().filter(|name| name.to_lowercase().contains(&wanted)).collect();
    similar.sort_by_key(|&name| (name.len(), name));
    similar.dedup();
    let similar: Vec<_> = similar.iter().take(5).map(|name| format!("`{}`", shorten(name))).collect();
    let error = if similar.is_empty() { error } else { error.note(format!("similar: {}", similar.join(", "))) };
    error.note("an archive member that nothing needs is not linked")
}

fn answer(explainer: &Explainer<'_>, subject: Subject, shows_all: bool) -> String {
    let (facts, report) = (explainer.facts, explainer.facts.report);
    let extent = |size, address: Option<Address>| match address {
        Some(address) if size == 0 => address.to_string(),
        Some(address) => format!("{} at {address}", units::bytes(size)),
        None => "has no address".to_owned(),
    };
    let mut paragraphs = explainer.explain(subject);
    let mut text = match subject {
        Subject::Symbol(index) => {
            let symbol = &report.symbols[index];
            paragraphs.extend(symbol.input.into_iter().flat_map(|input| explainer.explain(Subject::Input(input))));
            format!("`{}`: {}\n", facts.names[index], extent(symbol.size, symbol.address))
        }
        Subject::Input(index) => {
            format!("{}: {}\n", facts.label(subject), extent(report.inputs[index].size, report.inputs[index].address))
        }
        Subject::Section(index) => {
            let section = &report.sections[index];
            format!("section {}: {}\n", facts.label(subject), extent(section.size, Some(section.address)))
        }
        Subject::File(_) | Subject::Archive(_) => {
            format!("{}: {} in the output\n", facts.label(subject), units::bytes(explainer.size_of(subject)))
        }
    };
    for Paragraph { mut topic, mut lines, shown } in paragraphs {
        let omitted = if shows_all { 0 } else { lines.split_off(shown).len() };
        for Phrase { before, link, after, is_sequel } in lines {
            let label = link.filter(|_| !is_sequel).map(|link| facts.label(link)).unwrap_or_default();
            text += &format!("  {:12}{before}{label}{after}\n", std::mem::take(&mut topic));
        }
        if omitted != 0 {
            text += &format!("  {topic:12}and {omitted} more\n");
        }
    }
    text
}
