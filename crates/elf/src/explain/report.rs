//! Builds the record that `--report` writes, and that explains a region's overflow.

mod veneer_targets;

use std::path::Path;

use bstr::ByteSlice;
use object::elf;
use rayon::prelude::*;
use tsugi_base::diagnostics::Kind;
use tsugi_base::{Diagnostics, Id, IdVec, Result};
use tsugi_image::{Packing, overlap};
use tsugi_layout::{FileId, InputSection, Matcher, SectionId};
use tsugi_machine_code::mapping;
use tsugi_report::record::{Address, Dropped, File, Input, Report, Root, Symbol};
use tsugi_report::stack::StackRecord;
use tsugi_report::{Outline, read};

use super::sites::{self, Indexes};
use crate::addresses::Edit;
use crate::cpu::Cpu;
use crate::image::Image;
use crate::inputs::{OwnSymbol, Place, Reach, Routine, SymbolId, Value};
use crate::select::{Draft, Graph};

/// What a link knows about why sections stay.
pub struct Reasons<'r> {
    pub draft: &'r Draft,
    pub matcher: &'r Matcher,
}

pub fn write(
    image: &Image<'_>,
    reasons: &Reasons<'_>,
    output: &Path,
    failed: bool,
    stack: Option<StackRecord>,
    diagnostics: &Diagnostics,
) -> Result<()> {
    if image.options.reports.is_empty() && !image.layout.has_misfit() {
        return Ok(());
    }
    let mut report = Report { output: output.display().to_string(), failed, stack, ..build(image, reasons) };
    report.shorten_paths();
    diagnostics.revise(|diagnostic| {
        if let Kind::RegionOverflow(region) = diagnostic.kind.clone() {
            read::explain_overflow(&report, &region, diagnostic);
        }
        true
    });
    image.options.reports.write(report)
}

fn build(image: &Image<'_>, reasons: &Reasons<'_>) -> Report {
    let inputs = image.inputs;
    let mut outline = Outline::new(image.layout);
    describe_start_up(image, &mut outline);
    let is_listed = |&id: &SectionId| match image.layout.state.positions[id].output {
        Some(output) if outline.sections[output].is_some() => true,
        _ => inputs.sections[id].has(elf::SHF_ALLOC) || may_lack_flags(&inputs.sections[id]),
    };
    let listed: Vec<SectionId> = inputs.sections.ids().filter(is_listed).collect();
    let mut indexes = Indexes::filled(None, inputs.sections.len());
    listed.iter().zip(0..).for_each(|(&id, index)| indexes[id] = Some(index));
    let files = (0..inputs.files.len()).into_par_iter().map(FileId::new);
    let graph = Graph::new(inputs, &reasons.draft.frames, image.layout, image.options);
    let (mut described, mut symbols): (_, Vec<Symbol>) = rayon::join(
        || describe_inputs(image, reasons, &graph, &outline, &listed, &indexes),
        || files.flat_map_iter(|file| defined_in(image, file, &indexes)).collect(),
    );
    symbols.extend(inputs.symbols.resolutions.ids().filter_map(|id| defined_elsewhere(image, &mut outline, id)));
    let first_own = symbols.len();
    symbols.extend(made_by_the_linker(image, &*reasons.draft.cpu, &indexes));
    veneer_targets::add(&mut symbols, first_own, &described);
    sites::add(&mut described, &symbols, &listed, &indexes, image, &graph);
    let files = inputs.files.iter().map(|file| File {
        name: file.object.origin.name.to_str_lossy(),
        archive: file.object.origin.archive.map(ByteSlice::to_str_lossy),
        pulled_for: file.pulled_by.map(|(symbol, _)| inputs.symbols.names.text(symbol).to_str_lossy()),
        pulled_by: file.pulled_by.and_then(|(_, user)| Some(user?.index())),
        hidden_bytes: 0,
    });
    let gc_sections = image.options.collects_garbage;
    Report {
        shrinking: super::shrinking::describe(image),
        gc_sections,
        files: files.collect(),
        inputs: described,
        symbols,
        ..outline.report
    }
}

/// Veneers, shared pieces and the like, under the names that the symbol table has for them.
fn made_by_the_linker(image: &Image<'_>, cpu: &dyn Cpu, indexes: &Indexes) -> Vec<Symbol> {
    let own = cpu.own_symbols(image);
    let is_code = |own: &&OwnSymbol| own.kind == elf::STT_FUNC || own.size != 0;
    let describe = |own: &OwnSymbol| Symbol {
        name: own.name.to_str_lossy().into_owned().into(),
        address: image.addresses.of_offset(own.section, own.offset & !1).map(Address),
        size: own.size,
        local: true,
        input: indexes[own.section].map(|index| index as usize),
        ..Symbol::default()
    };
    image.inputs.own_symbols.iter().chain(&own).filter(is_code).map(describe).collect()
}

/// Says of each section that start-up code might serve what `INIT_TABLE` does to it.
fn describe_start_up(image: &Image<'_>, outline: &mut Outline<'_>) {
    let layout = image.layout;
    for id in layout.present_outputs().filter(|_| layout.program.init_table.is_some()) {
        let (Some(index), placed) = (outline.sections[id], &layout.state.outputs[id]) else { continue };
        let own = placed.address..placed.end();
        let shared = image.inputs.initialisers.iter().filter_map(|it| Some((it.routine, overlap(&it.to, &own)?)));
        let (routines, ranges): (Vec<Routine>, Vec<_>) = shared.unzip();
        let size: u64 = ranges.iter().map(|range| range.end - range.start).sum();
        let action = match routines.first() {
            None if own.is_empty() || (placed.has_values() && !placed.is_copied()) => continue,
            None => "leaves it alone".into(),
            Some(Routine::Copy) => "copies it".into(),
            Some(Routine::Unpack(Packing::Zeros)) => "unpacks it from runs of zeros".into(),
            Some(Routine::Unpack(Packing::Lz)) => "decompresses it".into(),
            Some(Routine::Clear) if size == placed.size => "clears it".into(),
            Some(Routine::Clear) => {
                let ranges: Vec<_> = ranges.iter().map(|it| format!("{:#x} to {:#x}", it.start, it.end)).collect();
                format!("clears only {}", ranges.join(", "))
            }
        };
        outline.report.sections[index].at_start_up = Some(format!("INIT_TABLE {action}"));
    }
}

/// The sections of the routines that these entries of `INIT_TABLE` call.
fn sections_of<'i>(
    image: &'i Image<'_>,
    routines: impl Iterator<Item = Routine> + 'i,
) -> impl Iterator<Item = SectionId> {
    routines.filter_map(|routine| image.inputs.section_defining(routine.symbol()))
}

/// Assembly code that gives a section no flags makes one of these, and its author will wonder where it went.
fn may_lack_flags(section: &InputSection<'_>) -> bool {
    section.kind == elf::SHT_PROGBITS && section.size != 0 && !section.has(elf::SHF_MERGE) && !section.is_debug()
}

fn address(image: &Image<'_>, value: Value) -> Option<Address> {
    value.is_defined().then(|| Address(value.address & image.inputs.target.last_address()))
}

fn roots(image: &Image<'_>, reasons: &Reasons<'_>, graph: &Graph<'_>) -> IdVec<SectionId, Option<Root>> {
    let inputs = image.inputs;
    let mut roots = IdVec::filled(None, inputs.sections.len());
    for id in graph.roots(&reasons.draft.kept, image.layout, image.options) {
        roots[id] = Some(match &inputs.sections[id] {
            _ if inputs.matches[id].is_kept => Root::Keep,
            section if section.has(elf::SHF_GNU_RETAIN) => Root::Retained,
            section if section.kind == elf::SHT_NOTE => Root::Note,
            _ if image.options.keeps_exported => Root::Exported,
            _ => Root::Script,
        });
    }
    let is_exported = |id: SymbolId| inputs.symbols.resolutions[id].reach.contains(Reach::EXPORTED);
    let named =
        reasons.draft.kept.iter().map(|&id| (id, if is_exported(id) { Root::Exported } else { Root::Required }));
    for (symbol, root) in named.chain(reasons.draft.entry.map(|symbol| (symbol, Root::Entry))) {
        // A script's symbol, too, may stand for one in a section.
        if let Place::Section(id) = inputs.definitions[image.addresses.model_of(symbol)].place {
            roots[id] = Some(root);
        }
    }
    // These are kept until the layout is known, and then only by the table.
    let routines = Routine::ALL.into_iter().filter(|_| image.layout.program.init_table.is_some());
    sections_of(image, routines).for_each(|id| roots[id] = roots[id].filter(|&root| root != Root::Required));
    roots
}

fn describe_inputs(
    image: &Image<'_>,
    reasons: &Reasons<'_>,
    graph: &Graph<'_>,
    outline: &Outline<'_>,
    listed: &[SectionId],
    indexes: &Indexes,
) -> Vec<Input> {
    let (inputs, layout, Outline { sections, rules, .. }) = (image.inputs, image.layout, outline);
    let roots = roots(image, reasons, graph);
    let describe = |targets: &mut Vec<u32>, &id: &SectionId| {
        let (section, position) = (&inputs.sections[id], layout.state.positions[id]);
        let output = position.output.and_then(|output| sections[output]);
        let is_merged = || section.is_vacated && matches!(image.addresses.edits.get(id), Some(Edit::Merged(_)));
        let dropped = match position.output {
            _ if is_merged() => Some(Dropped::Merged),
            None if inputs.tables[section.file].id(inputs.bodies[id].index).is_some_and(|home| home != id) => {
                Some(Dropped::Folded)
            }
            Some(_) if output.is_some() => None,
            Some(_) if section.size != 0 => Some(Dropped::Unallocated),
            _ if reasons.matcher.discards(inputs.matches[id], &layout.program) => Some(Dropped::Discarded),
            _ if image.options.collects_garbage && reasons.draft.live.get(id.index()) == Some(&false) => {
                Some(Dropped::Collected)
            }
            _ => Some(Dropped::Other),
        };
        graph.for_each_successor(id, &mut |target| {
            targets.extend(indexes[target].filter(|index| target != id && targets.last() != Some(index)));
        });
        if !inputs.initialisers.is_empty() && position.rule == layout.program.init_table {
            let routines = inputs.initialisers.iter().map(|entry| entry.routine);
            targets.extend(sections_of(image, routines).filter_map(|routine| indexes[routine]));
        }
        Input {
            name: section.name.to_str_lossy(),
            file: inputs.source_of(id).index(),
            size: section.size,
            alignment: Input::alignment_from_log2(section.alignment_log2).filter(|_| dropped.is_none()),
            section: output.filter(|_| dropped.is_none()),
            address: layout.state.address_of(id).filter(|_| dropped.is_none()).map(Address),
            rule: position.rule.or(reasons.matcher.rule_of(inputs.matches[id])).and_then(|rule| rules[rule]),
            dropped,
            root: if section.is_synthetic { Some(Root::Linker) } else { roots[id] },
            references: Input::distinct(targets),
            sites: Box::default(),
        }
    };
    listed.par_iter().with_min_len(256).map_init(Vec::new, describe).collect()
}

/// A file's functions, variables and the like, and the global definitions of its own that won.
fn defined_in<'i>(image: &'i Image<'_>, file: FileId, indexes: &'i Indexes) -> impl Iterator<Item = Symbol> + 'i {
    let (inputs, owner) = (image.inputs, &image.inputs.files[file]);
    (1..owner.object.symbol_count()).filter_map(move |index| {
        let (entry, global) = (owner.object.symbol(index), owner.global(index));
        let is_listed = match global.map(|id| inputs.symbols.resolutions[id]) {
            Some(winner) => {
                winner.is_defined_by_file() && !winner.is_scripted && (winner.file, winner.index) == (Some(file), index)
            }
            None => !matches!(entry.kind, elf::STT_SECTION | elf::STT_FILE),
        };
        let name = is_listed.then(|| owner.object.symbol_name(&entry))?;
        // These are the assembler's own labels, and the marks between code and data.
        if global.is_none()
            && (mapping::is_reserved(name) || matches!(name, [] | [b'.', b'L', ..] | [b'L', b'0', 1, ..]))
        {
            return None;
        }
        let definition = inputs.definition(file, index);
        let input = match definition.place {
            Place::Section(section) => Some(indexes[section]? as usize),
            Place::Absolute if global.is_some() => None,
            _ => return None,
        };
        Some(Symbol {
            name: name.to_str_lossy(),
            address: address(image, image.addresses.of_definition(definition)),
            size: image.addresses.edited_size(definition, entry.size),
            local: global.is_none(),
            weak: entry.is_weak(),
            source: inputs.sources.of_symbol(file, index).map(Id::index),
            input,
            ..Symbol::default()
        })
    })
}

/// A symbol of the script, or one that the program takes from a shared library.
fn defined_elsewhere(image: &Image<'_>, outline: &mut Outline<'_>, id: SymbolId) -> Option<Symbol> {
    let (symbols, resolution) = (&image.inputs.symbols, image.inputs.symbols.resolutions[id]);
    let named = || Symbol { name: symbols.names.text(id).to_str_lossy(), ..Symbol::default() };
    if let Some(symbol) = image.addresses.script_symbol(id) {
        let assignment = symbol.assignment.map(|assignment| Box::new(outline.assignment(assignment)));
        return Some(Symbol { address: address(image, image.addresses.of_global(id)), assignment, ..named() });
    }
    let is_imported = resolution.reach.contains(Reach::PROVIDED) && resolution.file.is_some();
    let import = (is_imported && !resolution.is_defined_here()).then(|| symbols.shared.imports.get(&id))??;
    Some(Symbol { library: Some(Box::new(symbols.shared.library(*import).name.to_str_lossy())), ..named() })
}
