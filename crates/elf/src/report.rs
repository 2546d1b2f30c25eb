//! Builds the record that `--report` writes.

use std::path::Path;

use object::elf;
use rayon::prelude::*;
use tsugi_base::{Id, IdVec, Result};
use tsugi_layout::{FileId, Matcher, SectionId};
use tsugi_report::Outline;
use tsugi_report::record::{Address, Dropped, File, Input, Report, Root, Symbol};

use crate::addresses::Value;
use crate::gc::{Graph, Live};
use crate::resolve::SymbolId;
use crate::sections::Place;
use crate::write::{Image, side_file};

/// What a link knows about why sections stay.
pub struct Reasons<'r> {
    pub live: &'r Live,
    pub matcher: &'r Matcher,
    /// The symbols that must stay, and which of them is the entry.
    pub kept: &'r [SymbolId],
    pub entry: Option<SymbolId>,
}

/// Each section's index among the report's inputs.
type Indexes = IdVec<SectionId, Option<usize>>;

pub fn write(image: &Image<'_>, reasons: &Reasons<'_>, output: &Path) -> Result<()> {
    if image.options.reports.is_empty() {
        return Ok(());
    }
    let report = build(image, reasons, output);
    let json = report.to_json();
    // The process is about to end.
    std::mem::forget(report);
    image.options.reports.iter().try_for_each(|path| side_file(path, &json))
}

fn build(image: &Image<'_>, reasons: &Reasons<'_>, output: &Path) -> Report {
    let inputs = image.inputs;
    let mut outline = Outline::new(image.layout);
    let is_listed = |&id: &SectionId| match image.layout.state.positions[id].output {
        Some(output) if outline.sections[output].is_some() => true,
        _ => inputs.sections[id].has(elf::SHF_ALLOC),
    };
    let listed: Vec<SectionId> = inputs.sections.ids().filter(is_listed).collect();
    let mut indexes = Indexes::filled(None, inputs.sections.len());
    listed.iter().enumerate().for_each(|(index, &id)| indexes[id] = Some(index));
    let mut symbols: Vec<Symbol> = (0..inputs.files.len())
        .into_par_iter()
        .flat_map_iter(|file| defined_in(image, FileId::new(file), &indexes))
        .collect();
    for id in inputs.symbols.resolutions.ids() {
        if let Some(symbol) = image.addresses.script_symbol(id) {
            symbols.push(Symbol {
                name: String::from_utf8_lossy(inputs.symbols.names.text(id)),
                address: address(image, image.addresses.of_global(id)),
                assignment: symbol.assignment.map(|assignment| Box::new(outline.assignment(assignment))),
                ..Symbol::default()
            });
        }
    }
    let files = inputs.files.iter().map(|file| File {
        name: String::from_utf8_lossy(file.object.origin.name),
        archive: file.object.origin.archive.map(String::from_utf8_lossy),
        pulled_for: file.pulled_by.map(|(symbol, _)| String::from_utf8_lossy(inputs.symbols.names.text(symbol))),
        pulled_by: file.pulled_by.and_then(|(_, user)| Some(user?.index())),
    });
    Report {
        output: output.display().to_string(),
        gc_sections: image.options.collects_garbage,
        files: files.collect(),
        inputs: describe_inputs(image, reasons, &outline, &listed, &indexes),
        symbols,
        ..outline.report
    }
}

fn address(image: &Image<'_>, value: Value) -> Option<Address> {
    value.is_defined().then(|| Address(value.address & image.inputs.target.last_address()))
}

fn describe_inputs(
    image: &Image<'_>,
    reasons: &Reasons<'_>,
    outline: &Outline<'_>,
    listed: &[SectionId],
    indexes: &Indexes,
) -> Vec<Input> {
    let (inputs, layout, Outline { sections, rules, .. }) = (image.inputs, image.layout, outline);
    let graph = Graph::new(inputs, image.frames, layout, image.options);
    let mut roots = IdVec::filled(None, inputs.sections.len());
    for id in graph.roots(reasons.kept, layout, image.options) {
        roots[id] = Some(if inputs.matches[id].is_kept { Root::Keep } else { Root::Other });
    }
    let required = reasons.kept.iter().map(|&symbol| (symbol, Root::Required));
    for (symbol, root) in required.chain(reasons.entry.map(|symbol| (symbol, Root::Entry))) {
        if let Place::Section(id) = inputs.definitions[symbol].place {
            roots[id] = Some(root);
        }
    }
    let describe = |&id: &SectionId| {
        let (section, position) = (&inputs.sections[id], layout.state.positions[id]);
        let is_collected = image.options.collects_garbage && reasons.live.get(id.index()) == Some(&false);
        let dropped = match position.output {
            Some(_) => None,
            None if reasons.matcher.discards(inputs.matches[id], &layout.program) => Some(Dropped::Discarded),
            None => Some(if is_collected { Dropped::Collected } else { Dropped::Other }),
        };
        let mut references = Vec::new();
        if !is_collected {
            graph.for_each_successor(id, &mut |target| references.extend(indexes[target].filter(|_| target != id)));
            references.sort_unstable();
            references.dedup();
        }
        Input {
            name: String::from_utf8_lossy(section.name),
            file: section.file.index(),
            size: section.size,
            section: position.output.and_then(|output| sections[output]),
            address: layout.state.address_of(id).map(Address),
            rule: position.rule.or(reasons.matcher.rule_of(inputs.matches[id])).and_then(|rule| rules[rule]),
            dropped,
            root: if section.is_synthetic { Some(Root::Linker) } else { roots[id] },
            references,
        }
    };
    listed.par_iter().with_min_len(1024).map(describe).collect()
}

/// A file's functions and variables, and the global definitions of its own that won.
fn defined_in<'i>(image: &'i Image<'_>, file: FileId, indexes: &'i Indexes) -> impl Iterator<Item = Symbol> + 'i {
    let (inputs, owner) = (image.inputs, &image.inputs.files[file]);
    (1..owner.object.symbol_count()).filter_map(move |index| {
        let (entry, global) = (owner.object.symbol(index), owner.global(index));
        let is_listed = match global.map(|id| inputs.symbols.resolutions[id]) {
            Some(winner) => {
                winner.is_defined_by_file() && !winner.is_scripted && (winner.file, winner.index) == (Some(file), index)
            }
            None => matches!(entry.kind, elf::STT_FUNC | elf::STT_OBJECT | elf::STT_TLS),
        };
        let definition = is_listed.then(|| inputs.definition(file, index))?;
        let input = match definition.place {
            Place::Section(section) => Some(indexes[section]?),
            Place::Absolute => None,
            _ => return None,
        };
        Some(Symbol {
            name: String::from_utf8_lossy(owner.object.symbol_name(&entry)),
            address: address(image, image.addresses.of_definition(definition)),
            size: image.addresses.edited_size(definition, entry.size),
            local: global.is_none(),
            input,
            assignment: None,
        })
    })
}
