//! `tsugi why`: how a symbol, section, file or address came to be where it is, or to be dropped.

use std::iter::successors;
use std::path::Path;

use tsugi_base::{Diagnostic, Result, units};

use super::keepers::{label, retained_sizes, shortest_chains, sole_symbols};
use super::{load, total};
use crate::record::{Address, Dropped, Report, Root, Section, Symbol};

/// A name such as `.text` fits thousands of input sections.
const MAX_ANSWERS: usize = 10;

struct Answer<'a> {
    report: &'a Report,
    keepers: Vec<Option<usize>>,
    retained: Vec<u64>,
    sole: Vec<Option<usize>>,
    text: String,
}

#[derive(Clone, Copy)]
enum Subject<'a> {
    Symbol(&'a Symbol),
    Section(&'a Section),
    Input(usize),
    File(usize),
}

pub fn why(path: &Path, query: &str) -> Result<String> {
    let report = &load(path, Report::from_json)?;
    let (keepers, retained, sole) = (shortest_chains(report), retained_sizes(report), sole_symbols(report));
    let mut answer = Answer { report, keepers, retained, sole, text: String::new() };
    let subjects = match Address::parse(query) {
        Some(address) => answer.at(address),
        None => named(report, query),
    };
    if subjects.is_empty() {
        return Err(not_found(report, query).into());
    }
    for (count, &subject) in subjects.iter().take(MAX_ANSWERS).enumerate() {
        answer.text += if count == 0 { "" } else { "\n" };
        answer.explain(subject);
    }
    if let hidden @ 1.. = subjects.len().saturating_sub(MAX_ANSWERS) {
        answer.text += &format!("\nand {hidden} more of that name\n");
    }
    Ok(answer.text)
}

fn named<'a>(report: &'a Report, query: &str) -> Vec<Subject<'a>> {
    let fits = |symbol: &&Symbol| {
        // A C++ function may be named without its parameters.
        let is_prefix =
            |name: String| name.strip_prefix(query).is_some_and(|rest| rest.is_empty() || rest.starts_with('('));
        symbol.name == query || is_prefix(symbol.readable_name())
    };
    let sections = report.sections.iter().filter(|section| section.name == query).map(Subject::Section);
    let mut found: Vec<_> = report.symbols.iter().filter(fits).map(Subject::Symbol).chain(sections).collect();
    if found.is_empty() {
        found.extend((0..report.inputs.len()).filter(|&index| report.inputs[index].name == query).map(Subject::Input));
        let files = report.files.iter().enumerate();
        let files = files.filter(|(_, file)| Path::new(&*file.name).ends_with(query) || file.to_string() == query);
        found.extend(files.map(|(index, _)| Subject::File(index)));
    }
    found
}

fn not_found(report: &Report, query: &str) -> Diagnostic {
    if Address::parse(query).is_some() {
        return Diagnostic::error(format!("no section runs or is stored at {query}"));
    }
    let error = Diagnostic::error(format!("no linked symbol, section or file is named `{query}`"));
    let names = report.symbols.iter().map(Symbol::readable_name);
    let similar: Vec<_> = names.filter(|name| name.contains(query)).take(5).map(|name| format!("`{name}`")).collect();
    if similar.is_empty() {
        error.note("an archive member that nothing needs is not linked; an address starts with 0x")
    } else {
        error.note(format!("similar: {}", similar.join(", ")))
    }
}

impl<'a> Answer<'a> {
    fn line(&mut self, topic: &str, text: impl std::fmt::Display) {
        self.text += &format!("  {topic:12}{text}\n");
    }

    fn at(&mut self, query: Address) -> Vec<Subject<'a>> {
        let report = self.report;
        let mut found = Vec::new();
        for (index, section) in report.sections.iter().enumerate() {
            let address = if section.in_memory && query.is_within(section.address, section.size) {
                query
            } else if section.stored && query.is_within(section.load_address, section.size) {
                let address = Address(section.address.0.wrapping_add(query.0 - section.load_address.0));
                self.text += &format!("{query} is in the load image of `{}`, and runs at {address}\n", section.name);
                address
            } else {
                continue;
            };
            let holds = |start: Option<Address>, size| start.is_some_and(|start| address.is_within(start, size));
            let input =
                report.inputs.iter().position(|input| input.section == Some(index) && holds(input.address, input.size));
            let Some(input) = input else {
                self.text += &format!("{address} is padding, or data that the script gives\n");
                found.push(Subject::Section(section));
                continue;
            };
            let mut symbols = report.symbols.iter().filter(|symbol| symbol.input == Some(input));
            found.push(
                symbols
                    .find(|symbol| holds(symbol.address, symbol.size.max(1)))
                    .map_or(Subject::Input(input), Subject::Symbol),
            );
        }
        found
    }

    fn explain(&mut self, subject: Subject<'a>) {
        let report = self.report;
        let extent = |size, address: Option<Address>| match address {
            Some(address) if size == 0 => format!("{address}"),
            Some(address) => format!("{} at {address}", units::bytes(size)),
            None => "not in the output".to_owned(),
        };
        match subject {
            Subject::Symbol(symbol) => {
                self.text += &format!("`{}`: {}\n", symbol.readable_name(), extent(symbol.size, symbol.address));
                match (symbol.input, &symbol.assignment) {
                    (Some(input), _) => {
                        self.line("defined in", report.describe_input(input));
                        self.input(input);
                    }
                    (None, Some(assignment)) => self.line("assigned", assignment),
                    (None, None) => self.line("defined", "as a constant, or by the linker"),
                }
            }
            Subject::Section(section) => {
                self.text += &format!("section `{}`: {}\n", section.name, extent(section.size, Some(section.address)));
                section.statement.iter().for_each(|statement| self.line("statement", statement));
                self.section(section);
            }
            Subject::Input(index) => {
                let input = &report.inputs[index];
                self.text += &format!("{}: {}\n", report.describe_input(index), extent(input.size, input.address));
                self.input(index);
            }
            Subject::File(file) => {
                let placed = report.inputs.iter().filter(|input| input.file == file && input.section.is_some());
                let size = units::bytes(total(placed.map(|input| input.size)));
                self.text += &format!("{}: {size} in the output\n", report.files[file]);
                self.file(file);
            }
        }
    }

    fn section(&mut self, section: &Section) {
        self.line("section", format!("`{}` starts at {}: {}", section.name, section.address, section.address_reason));
        if let Some(reason) = &section.load_reason {
            self.line("stored", format!("from {}: {reason}", section.load_address));
        }
    }

    fn input(&mut self, index: usize) {
        let (report, input) = (self.report, &self.report.inputs[index]);
        let rule = input.rule.map(|rule| report.rules[rule].to_string());
        match (input.dropped, input.section) {
            (Some(Dropped::Collected), _) => self.line("dropped", "by --gc-sections: nothing that stays refers to it"),
            (Some(Dropped::Discarded), _) => {
                self.line("dropped", format!("by /DISCARD/: {}", rule.unwrap_or_default()))
            }
            (Some(Dropped::Other), _) => {
                self.line("dropped", "the linker merged it into another, or had no use for it")
            }
            (None, section) => {
                self.line("placed by", rule.unwrap_or_else(|| "no rule: it is an orphan".into()));
                if let Some(section) = section {
                    self.neighbour(index);
                    self.section(&report.sections[section]);
                }
                self.chain(index);
            }
        }
        self.file(input.file);
    }

    fn neighbour(&mut self, index: usize) {
        let (report, input) = (self.report, &self.report.inputs[index]);
        let earlier = report.inputs.iter().enumerate();
        let earlier = earlier
            .filter(|(_, other)| other.section == input.section && other.size != 0 && other.address < input.address);
        if let Some((before, other)) = earlier.max_by_key(|(_, other)| other.address) {
            let [start, next] = [other.address, input.address].map(|address| address.unwrap_or_default().0);
            let gap = match (next - start).saturating_sub(other.size) {
                0 => String::new(),
                gap => format!(", after a gap of {}", units::bytes(gap)),
            };
            self.line("follows", label(report, &self.sole, before) + &gap);
        }
    }

    fn chain(&mut self, index: usize) {
        let report = self.report;
        let chain: Vec<usize> =
            successors(Some(index), |&at| self.keepers[at].filter(|&keeper| keeper != at)).collect();
        let last = &report.inputs[chain[chain.len() - 1]];
        let reason = match (last.root, last.rule) {
            (None, _) if report.gc_sections => return self.line("kept", "by the linker"),
            (None, _) => return self.line("kept", "only because there is no --gc-sections"),
            (Some(Root::Entry), _) => "holds the entry point".to_owned(),
            (Some(Root::Required), _) => "holds a symbol that must stay, such as one of -u or EXTERN".to_owned(),
            (Some(Root::Keep), Some(rule)) if report.rules[rule].text.starts_with("KEEP") => {
                format!("is under {}", report.rules[rule])
            }
            (Some(Root::Keep), _) => "matches a KEEP rule".to_owned(),
            (Some(Root::Linker), _) => "is made by the linker".to_owned(),
            (Some(Root::Other), _) => {
                "is a note, is marked to be retained, is exported or is used by the script".to_owned()
            }
        };
        for (count, &keeper) in chain.iter().enumerate().skip(1) {
            let text = label(report, &self.sole, keeper);
            if count == 1 { self.line("kept by", text) } else { self.line("", format!("<- {text}")) }
        }
        if chain.len() == 1 {
            self.line("kept", format!("it {reason}"))
        } else {
            self.line("", format!("which {reason}"))
        }
        if self.retained[index] > report.inputs[index].size {
            self.line("if unused", format!("{} would go", units::bytes(self.retained[index])));
        }
    }

    fn file(&mut self, index: usize) {
        let files = &self.report.files;
        // The limit ends a cycle in a damaged report.
        let chain = successors(Some(&files[index]), |file| Some(&files[file.pulled_by?])).take(files.len());
        for (count, file) in chain.filter(|file| file.archive.is_some()).enumerate() {
            self.line(if count == 0 { "pulled in" } else { "" }, format!("{file} {}", self.report.pull_of(file)));
        }
    }
}
