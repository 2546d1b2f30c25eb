//! The report as one HTML page that needs no other file.
//!
//! Every explanation is worded here, by the code that serves `tsugi why`. The script in `page/` only draws and
//! searches; `page/data.js` describes what it is given.

use std::borrow::Cow;
use std::hash::Hash;
use std::path::Path;

use hashbrown::DefaultHashBuilder;
use indexmap::IndexSet;
use serde::Serialize;
use tsugi_base::{Result, bail, printable};

use crate::graph_record::{Analysis, StackRecord};
use crate::json::append;
use crate::read::explanation::{Explainer, Phrase};
use crate::read::facts::{Facts, Subject};
use crate::read::short_names::shorten;
use crate::read::{self, Comparison, DiffRequest};
use crate::record::{Address, Dropped, FilledGap, Input, Region, Report, Reserved, Section};
use crate::stack::answers::{Answer, Answerer, Nesting, assumptions};

/// Each after those that it imports.
const MODULES: [&str; 11] = [
    include_str!("page/data.js"),
    include_str!("page/view.js"),
    include_str!("page/dom.js"),
    include_str!("page/regions.js"),
    include_str!("page/stack.js"),
    include_str!("page/tiles.js"),
    include_str!("page/treemap.js"),
    include_str!("page/search.js"),
    include_str!("page/lists.js"),
    include_str!("page/why.js"),
    include_str!("page/main.js"),
];

#[derive(Serialize)]
struct Data<'d> {
    output: &'d str,
    linker: &'d str,
    failed: bool,
    regions: Vec<(&'d Region, u64)>,
    sections: &'d [Section],
    reserved: &'d [Reserved],
    filled_gaps: &'d [FilledGap],
    items: Vec<Item<'d>>,
    parts: Vec<(usize, usize, u64)>,
    inputs: Vec<Fate>,
    paragraphs: Vec<&'d PooledParagraph>,
    phrases: Vec<(&'d str, Option<usize>, Option<&'d str>)>,
    spellings: Vec<(usize, &'d str, Cow<'d, str>)>,
    locals: Vec<usize>,
    stack: Option<Stacks>,
    changes: Option<Changes<'d>>,
}

/// Its topic, its phrases, and how many of them are shown at first.
type PooledParagraph = (&'static str, Vec<usize>, usize);

/// An input's item, the item that stands for it, its section or else why it has none, and what would go with it.
#[derive(Serialize)]
struct Fate(usize, usize, Option<usize>, Option<Dropped>, Vec<(Option<usize>, u64)>);

#[derive(Serialize)]
struct Changes<'d> {
    earlier: String,
    failed_gates: &'d [String],
    /// What the earlier link used of each region, by name.
    regions: Vec<(&'d str, u64)>,
    lists: Vec<(&'static str, Vec<Change<'d>>)>,
}

/// Its bytes, label, detail and item.
#[derive(Serialize)]
struct Change<'d>(Option<i128>, &'d str, &'d str, Option<usize>);

#[derive(Serialize)]
struct Stacks {
    roots: Vec<Answer>,
    /// How many more roots there are.
    omitted: usize,
    nested: Option<Nesting>,
    assumptions: Vec<String>,
}

/// More than a Cortex-M has handlers.
const MAX_STACKS: usize = 600;

fn stacks(analysis: &Analysis) -> Stacks {
    let (all, mut answerer) = (&analysis.graph.roots, Answerer::new(&analysis.graph));
    let nested = answerer.nesting().ok().flatten();
    let roots = all.iter().take(MAX_STACKS).map_while(|root| answerer.answer(root.function, Some(root)).ok());
    let roots: Vec<Answer> = roots.collect();
    Stacks { omitted: all.len() - roots.len(), roots, nested, assumptions: assumptions(analysis) }
}

/// Its kind, name, size, address, owner and paragraphs.
#[derive(Serialize)]
struct Item<'d>(&'static str, &'d str, u64, Option<Address>, Option<usize>, Vec<usize>);

/// Most explanations share most of their words.
type Pool<T> = IndexSet<T, DefaultHashBuilder>;

fn pooled<T: Hash + Eq>(pool: &mut Pool<T>, value: T) -> usize {
    pool.insert_full(value).0
}

pub fn html(report: &Report) -> Vec<Vec<u8>> {
    around(&data(report, None))
}

/// `tsugi diff --format html`: the new link's page, with what has changed.
pub fn page_of_changes(old: &Path, new: &Path, request: &DiffRequest<'_>) -> Result<read::Answer> {
    let comparison = Comparison::new(old, new, request)?;
    if comparison.is_of_elf_files {
        bail!("a page needs two reports, not ELF files; link with --report=FILE.json");
    }
    let data = printable::json(&String::from_utf8_lossy(&data(&comparison.new, Some((old, &comparison)))));
    Ok(comparison.into_answer(String::from_utf8_lossy(&around(data.as_bytes()).concat()).into_owned()))
}

/// The modules become one, so their names must differ.
fn without_imports(module: &str) -> &str {
    module.rsplit_once(".js\";\n").map_or(module, |(_, rest)| rest)
}

fn around(data: &[u8]) -> Vec<Vec<u8>> {
    let script = MODULES.map(without_imports).join("\n");
    let page = include_str!("page/page.html")
        .replacen("<!-- style -->", concat!("<style>\n", include_str!("page/page.css"), "</style>"), 1)
        .replacen("<!-- script -->", &format!("<script type=\"module\">\n{script}</script>"), 1);
    let (head, tail) = page.split_once("\"data\"</script>").expect("the page has a place for its data");
    // In JSON a `<` can only be in a string. With none left, no name can end the script or open a comment.
    let data = bstr::ByteSlice::replace(data, "<", "\\u003c");
    vec![head.into(), data, format!("</script>{tail}").into()]
}

fn data(report: &Report, earlier: Option<(&Path, &Comparison)>) -> Vec<u8> {
    let facts = &Facts::new(report);
    let explainer = Explainer::new(facts);
    let Report { sections, files, inputs, symbols, .. } = report;
    let first_archive = sections.len();
    let first_file = first_archive + facts.archives.len();
    let first_input = first_file + files.len();
    let first_symbol = first_input + inputs.len();
    let id = |subject| match subject {
        Subject::Section(index) => index,
        Subject::Archive(index) => first_archive + index,
        Subject::File(index) => first_file + index,
        Subject::Input(index) => first_input + index,
        Subject::Symbol(index) => first_symbol + index,
    };
    let subjects = ((0..sections.len()).map(Subject::Section))
        .chain((0..facts.archives.len()).map(Subject::Archive))
        .chain((0..files.len()).map(Subject::File))
        .chain((0..inputs.len()).map(Subject::Input))
        .chain((0..symbols.len()).map(Subject::Symbol));

    let (mut paragraphs, mut phrases) = (Pool::default(), Pool::<Phrase>::default());
    let item = |subject| {
        let why = explainer.explain(subject).into_iter().map(|paragraph| {
            let lines: Vec<usize> = paragraph.lines.into_iter().map(|line| pooled(&mut phrases, line)).collect();
            pooled(&mut paragraphs, (paragraph.topic, lines, paragraph.shown))
        });
        let (kind, name, size, address, owner) = match subject {
            Subject::Section(at) => {
                ("section", &*sections[at].name, sections[at].size, Some(sections[at].address), None)
            }
            Subject::Archive(at) => ("archive", facts.archive_name(at), explainer.size_of(subject), None, None),
            Subject::File(at) => {
                ("file", &*files[at].name, explainer.size_of(subject), None, facts.archive_of(at).map(Subject::Archive))
            }
            Subject::Input(at) => {
                ("input", &*inputs[at].name, inputs[at].size, inputs[at].address, Some(Subject::File(inputs[at].file)))
            }
            Subject::Symbol(at) => {
                let symbol = &symbols[at];
                ("symbol", &*facts.names[at], symbol.size, symbol.address, symbol.input.map(Subject::Input))
            }
        };
        Item(kind, name, size, address, owner.map(id), why.collect())
    };
    let items = subjects.map(item).collect();
    let mangled = symbols
        .iter()
        .zip(&facts.names)
        .enumerate()
        .filter(|(_, (symbol, name))| symbol.name != **name || shorten(name) != **name);
    let fate = |(index, input): (usize, &Input)| {
        let gains = facts.retained[index].iter().filter(|_| input.section.is_some()).collect();
        Fate(id(Subject::Input(index)), id(facts.stand_in(index)), input.section, input.dropped, gains)
    };
    let changes = earlier.map(|(path, Comparison { old, lists, failed_gates, .. })| {
        let lists = lists.iter().filter(|list| !list.entries.is_empty()).map(|list| {
            let entries = list.entries.iter().map(|it| Change(it.change, &it.label, &it.detail, it.subject.map(id)));
            (list.title, entries.collect())
        });
        let regions = old.regions.iter().map(|region| &*region.name).zip(old.region_use()).collect();
        Changes { earlier: path.display().to_string(), failed_gates, regions, lists: lists.collect() }
    });
    let data = Data {
        output: &report.output,
        linker: &report.linker,
        failed: report.failed,
        regions: report.regions.iter().zip(report.region_use()).collect(),
        sections,
        reserved: &report.reserved,
        filled_gaps: &report.filled_gaps,
        items,
        parts: facts.parts.iter().map(|part| (id(part.subject), part.section, part.size)).collect(),
        inputs: inputs.iter().enumerate().map(fate).collect(),
        paragraphs: paragraphs.iter().collect(),
        phrases: phrases
            .iter()
            .map(|it| (&*it.before, it.link.map(id), (!it.is_sequel).then_some(&*it.after)))
            .collect(),
        spellings: mangled
            .map(|(index, (symbol, name))| (first_symbol + index, &*symbol.name, shorten(name)))
            .collect(),
        locals: (0..symbols.len()).filter(|&at| symbols[at].local).map(|at| first_symbol + at).collect(),
        changes,
        stack: match &report.stack {
            Some(StackRecord::Analysed(analysis)) => Some(stacks(analysis)),
            _ => None,
        },
    };
    let mut json = Vec::new();
    append(&mut json, &data);
    json
}
