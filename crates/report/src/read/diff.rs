//! `tsugi diff`: what changed between two links, and whether that passes the gates.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use serde_json::Value;
use tsugi_base::{Result, bail, printable};

use super::changes::{self, Entry, List};
use super::elf_file::{self, Contents};
use super::gates::{self, Limit};
use super::stack::changes::{self as stacks, StackChange};
use super::{Answer, Format, load, markdown, size};
use crate::graph_record::StackRecord;
use crate::record::Report;

pub struct DiffRequest<'r> {
    pub format: Format,
    /// How many lines each list has at most.
    pub top: usize,
    pub max_growth: &'r [Limit],
    pub budgets: &'r [Limit],
    pub max_stack_growth: Option<u64>,
    /// Any difference fails.
    pub wants_none: bool,
}

/// One of the two files.
struct Side {
    report: Report,
    /// Of an ELF file.
    contents: Option<Contents>,
    analysis: stacks::Analysed,
}

impl Side {
    fn parse(bytes: &[u8], format: Format) -> std::result::Result<Self, String> {
        if bytes.starts_with(&object::elf::ELFMAG) {
            let (report, contents) = elf_file::read(bytes)?;
            let analysis = Err("only a report has one".into());
            return Ok(Self { report: report.prepared_for(format), contents: Some(contents), analysis });
        }
        let report = Report::from_json(bytes)?.prepared_for(format);
        Ok(Self { analysis: stacks::analysed(&report, bytes), report, contents: None })
    }
}

pub struct Comparison {
    pub(crate) old: Report,
    pub(crate) new: Report,
    pub(crate) is_of_elf_files: bool,
    /// Also the empty ones.
    pub(crate) lists: Vec<List>,
    pub(crate) failed_gates: Vec<String>,
}

/// Takes two reports or two ELF files.
pub fn diff(old: &Path, new: &Path, request: &DiffRequest<'_>) -> Result<Answer> {
    let comparison = Comparison::new(old, new, request)?;
    let text = match request.format {
        Format::Text => comparison.to_text(request.top),
        Format::Markdown => comparison.to_markdown(request.top),
        Format::Json => comparison.to_json(request.top),
    };
    Ok(comparison.into_answer(text))
}

impl Comparison {
    pub(crate) fn new(old_path: &Path, new_path: &Path, request: &DiffRequest<'_>) -> Result<Self> {
        let read = |path| load(path, |bytes| Side::parse(bytes, request.format));
        let (before, after) = (read(old_path)?, read(new_path)?);
        let stacks = stacks::between(&before.analysis, &after.analysis);
        let (old, mut new) = (before.report, after.report);
        let contents = match (&before.contents, &after.contents) {
            (Some(before), Some(after)) => changes::contents((&old, before), (&new, after)),
            (None, None) => Vec::new(),
            _ => bail!("a report cannot be compared with an ELF file; give two of one kind"),
        };
        let (resized, moved) = changes::symbols(&old, &new);
        let lists = [
            ("Totals", changes::totals(&old, &new)),
            ("Stacks", stacks.iter().flatten().map(StackChange::entry).collect()),
            ("Sections", changes::sections(&old, &new)),
            ("Contents", contents),
            ("Files", changes::files(&old, &new)),
            ("Symbols", resized),
            ("Newly linked", changes::newly_linked(&old, &new)),
            ("Moved", moved),
        ];
        let has_limits = !request.max_growth.is_empty() || !request.budgets.is_empty();
        let has_gate = has_limits || request.wants_none || request.max_stack_growth.is_some();
        let mut failed_gates = Vec::from_iter((new.failed && has_gate).then(|| super::failed_link(new_path)));
        failed_gates.extend(gates::overgrown(&old, &new, request.max_growth)?);
        failed_gates.extend(gates::over_budget(&new, request.budgets)?);
        match (request.max_stack_growth, stacks) {
            (None, _) => {}
            (Some(limit), Ok(changes)) => failed_gates.extend(changes.iter().filter_map(|change| change.excess(limit))),
            (Some(_), Err(reason)) => {
                failed_gates.push(format!("--max-stack-growth cannot compare the stacks: {reason}"))
            }
        }
        new.stack = after.analysis.ok().map(|analysis| StackRecord::Analysed(analysis.into()));
        let lists = lists.into_iter().map(|(title, entries)| List { title, entries }).collect();
        Ok(Self { old, new, is_of_elf_files: after.contents.is_some(), lists, failed_gates })
    }

    pub(crate) fn into_answer(self, text: String) -> Answer {
        Answer { text, differs: self.differs(), failed_gates: self.failed_gates }
    }

    fn differs(&self) -> bool {
        self.old.failed || self.new.failed || self.lists.iter().any(|list| !list.entries.is_empty())
    }

    /// A paragraph for each link that has failed, and for each list that is not empty.
    fn paragraphs(&self, render: impl Fn(&List) -> String) -> String {
        let failures = [("old", &self.old), ("new", &self.new)].into_iter().filter(|(_, report)| report.failed);
        let failures = failures.map(|(age, _)| format!("The {age} link failed, and wrote no output.\n"));
        let lists = self.lists.iter().filter(|list| !list.entries.is_empty()).map(render);
        if self.differs() { Vec::from_iter(failures.chain(lists)).join("\n") } else { "No difference\n".to_owned() }
    }

    fn to_text(&self, top: usize) -> String {
        let line = |Entry { change, label, detail, old_address, .. }: &Entry| match (change, old_address) {
            (Some(change), _) => format!("  {change:>+8}  {label}: {detail}\n"),
            (None, Some(_)) => format!("  {label}: {detail}\n"),
            (None, None) => format!("  {label} {detail}\n"),
        };
        self.paragraphs(|List { title, entries }| {
            let rest = (entries.len() > top).then(|| format!("  and {} more\n", entries.len() - top));
            format!("{title}\n{}", String::from_iter(entries.iter().take(top).map(line).chain(rest)))
        })
    }

    fn to_markdown(&self, top: usize) -> String {
        let paragraphs = self.paragraphs(|List { title, entries }| {
            let numbers = usize::from(entries.iter().any(|entry| entry.change.is_some()));
            let row = |entry: &Entry| {
                let change = entry.change.map(|change| format!("{change:+}"));
                change.into_iter().chain([&entry.label, &entry.detail].map(|text| markdown::sentence(text))).collect()
            };
            let heading = ["bytes", "what", "how"].map(str::to_owned);
            let table = markdown::table(&heading[1 - numbers..], entries.iter().take(top).map(row), numbers);
            let rest = (entries.len() > top).then(|| format!("\nand {} more\n", entries.len() - top));
            format!("#### {title}\n\n{table}{}", rest.unwrap_or_default())
        });
        markdown::failed_gates(&self.failed_gates) + &paragraphs
    }

    fn to_json(&self, top: usize) -> String {
        #[derive(Serialize)]
        struct Whole<'w> {
            format: &'static str,
            version: u64,
            differs: bool,
            old_failed: bool,
            new_failed: bool,
            failed_gates: &'w [String],
            regions: Vec<Value>,
            #[serde(flatten)]
            lists: BTreeMap<String, &'w [Entry]>,
            omitted: usize,
        }
        let shown = |entries: &[Entry]| top.min(entries.len());
        let regions = size::totals(&self.new).rows.into_iter().filter(|_| !self.new.regions.is_empty());
        let whole = Whole {
            format: "tsugi-diff",
            version: 1,
            differs: self.differs(),
            old_failed: self.old.failed,
            new_failed: self.new.failed,
            failed_gates: &self.failed_gates,
            regions: regions.map(|row| row.record).collect(),
            lists: (self.lists.iter())
                .map(|list| (list.title.to_lowercase().replace(' ', "_"), &list.entries[..shown(&list.entries)]))
                .collect(),
            omitted: self.lists.iter().map(|list| list.entries.len() - shown(&list.entries)).sum(),
        };
        printable::json(&serde_json::to_string(&whole).expect("every key is a string")) + "\n"
    }
}
