//! The record that `--report` writes.
//!
//! A module has two address spaces, which become two regions: its memory, and the offsets in its file. Code lies only
//! in the second, zeros and the stack only in the first, and data is stored in one and runs in the other.

use foldhash::HashMap;
use rayon::prelude::*;
use tsugi_base::Id;
use tsugi_report::record::{self, Address, Dropped, File, Input, Region, Report, Root, Section, Symbol};
use wasm_encoder::SectionId;

use crate::gc;
use crate::icf::Folded;
use crate::layout::Layout;
use crate::object::{Flags, Item, Kind, Object, Origin};
use crate::output::Module;
use crate::program::{FunctionRef, ObjectId, PerObject, Program, SegmentRef, SymbolRef};

const MODULE: usize = 0;
const MEMORY: usize = 1;

/// Each object's inputs are its functions, segments and declarations, and then its start-up needs.
/// Imports follow them all.
struct Recorder<'r> {
    module: &'r Module<'r>,
    program: &'r Program<'r>,
    folded: &'r Folded,
    first_inputs: PerObject<usize>,
    imports: HashMap<SymbolRef, usize>,
    /// The code section's index in the report, and where its contents start.
    code: Option<(usize, u64)>,
}

pub fn record(module: &Module<'_>, folded: &Folded, failed: bool) -> Report {
    let Layout { program, memory, indices, .. } = module.layout;
    let mut report = Report::new(record::Kind::Wasm);
    (report.output, report.failed) = (program.options.output.display().to_string(), failed);
    report.gc_sections = program.options.gc;
    let length = (!program.options.is_pic() && !program.options.relocatable).then_some(memory.heap.end);
    let region = |name: &str, length| Region { name: name.into(), origin: Address(0), length };
    report.regions = vec![region("module", None), region("memory", length)];
    report.sections = memory_sections(module);
    report.files = files(program);

    let (mut code, mut whole_sections) = (None, Vec::new());
    for section in module.sections.iter().filter(|section| section.id != SectionId::Data) {
        let (index, address) = (report.sections.len(), Address(section.range.start));
        let size = section.range.end - section.range.start;
        report.sections.push(Section {
            name: section.title(),
            address,
            load_address: address,
            size,
            alignment: 1,
            stored: true,
            load_region: Some(MODULE),
            address_reason: "an offset in the module, after the section before it".into(),
            ..Section::default()
        });
        if section.id == SectionId::Code {
            code = Some((index, section.contents_start));
        } else {
            let (name, root) = (section.title().into(), Some(Root::Linker));
            whole_sections.push(Input {
                name,
                size,
                section: Some(index),
                address: Some(address),
                root,
                ..Input::default()
            });
        }
    }

    let mut count = 0;
    let first_inputs = program.objects.iter().map(|it| (count, count += start_up_index(it) + 1).0).collect();
    let imports = indices.imports.iter().zip(count..).map(|(&(_, symbol), index)| (symbol, index)).collect();
    let recorder = Recorder { module, program, folded, first_inputs, imports, code };
    let objects = || (0..program.objects.len()).into_par_iter().map(ObjectId::new);
    report.inputs = objects().flat_map_iter(|id| recorder.inputs(id)).collect();
    report.symbols = objects().flat_map_iter(|id| recorder.symbols(id)).collect();
    for (import, symbol) in &indices.imports {
        let (name, library) = (program.symbol(*symbol).name.to_owned(), format!("{}.{}", import.module, import.field));
        let (input, library) = (Some(report.inputs.len()), Some(Box::new(library.into())));
        report.symbols.push(Symbol { name: name.clone().into(), input, library, ..Symbol::default() });
        report.inputs.push(Input { name: name.into(), dropped: Some(Dropped::Imported), ..Input::default() });
    }
    report.inputs.extend(whole_sections);
    recorder.mark_roots(&mut report.inputs);
    drop_shared_strings(&mut report.inputs, memory.segments.len());
    report
}

/// The output segments come first, so that their numbers are their indexes.
fn memory_sections(module: &Module<'_>) -> Vec<Section> {
    let Layout { program, memory, .. } = module.layout;
    let data = module.sections.iter().find(|section| section.id == SectionId::Data);
    let in_memory = |name: &str, address, size, alignment, address_reason| Section {
        name: name.into(),
        address: Address(address),
        load_address: Address(address),
        size,
        alignment,
        in_memory: true,
        region: Some(MEMORY),
        address_reason,
        ..Section::default()
    };
    let mut before =
        (memory.data.start, "the start of the data, which --global-base and the stack's size set".to_owned());
    let mut sections = Vec::new();
    for (number, segment) in memory.segments.iter().enumerate() {
        let after = (segment.address + segment.size, format!("the end of `{}`", segment.name));
        let ((free, mut reason), alignment) = (std::mem::replace(&mut before, after), 1 << segment.align_log2);
        if free != segment.address {
            reason += &format!(" ({free:#x}), rounded up to a multiple of {alignment}");
        }
        let mut section = in_memory(segment.name, segment.address, segment.size, alignment, reason);
        if let Some((data, offset)) = data.zip(module.segment_offsets.get(number)) {
            (section.stored, section.load_address) = (true, Address(data.contents_start + offset));
            (section.load_region, section.load_reason) =
                (Some(MODULE), Some("an offset in the module, in its DATA section".into()));
        }
        sections.push(section);
    }
    if !memory.stack.is_empty() {
        let reason = if program.options.stack_first { "the stack comes first" } else { "the end of the data" };
        sections.push(in_memory("stack", memory.stack.start, memory.stack.end - memory.stack.start, 16, reason.into()));
    }
    sections
}

fn files(program: &Program<'_>) -> Vec<File> {
    let file = |object: &Object<'_>| {
        let member = object.member.map(|member| String::from_utf8_lossy(member));
        let archive = member.as_ref().and_then(|member| object.name.strip_suffix(&format!("({member})")));
        let name = member.as_deref().unwrap_or(&object.name).to_owned().into();
        File {
            name,
            archive: archive.map(|archive| archive.to_owned().into()),
            pulled_for: None,
            pulled_by: None,
            hidden_bytes: 0,
        }
    };
    let mut files: Vec<File> = program.objects.iter().map(file).collect();
    for extraction in &program.extractions {
        let file = &mut files[extraction.member.index()];
        (file.pulled_for, file.pulled_by) =
            (Some(extraction.symbol.to_owned().into()), extraction.cause.ok().map(Id::index));
    }
    files
}

fn start_up_index(object: &Object<'_>) -> usize {
    object.functions.len() + object.segments.len() + object.declarations.len()
}

/// Of the strings that share bytes, the first and longest counts as their holder.
fn drop_shared_strings(inputs: &mut [Input], segment_count: usize) {
    let is_data = |input: &&mut Input| input.size != 0 && input.section.is_some_and(|section| section < segment_count);
    let mut data: Vec<&mut Input> = inputs.iter_mut().filter(is_data).collect();
    data.sort_by_key(|input| input.address);
    let mut end = 0;
    for input in data {
        match input.address.filter(|address| address.0 >= end) {
            Some(address) => end = address.0 + input.size,
            None => (input.section, input.address, input.dropped) = (None, None, Some(Dropped::Merged)),
        }
    }
}

impl Recorder<'_> {
    fn index(&self, id: ObjectId, item: Item) -> Option<usize> {
        let object = &self.program.objects[id];
        let own = match item {
            Item::Function(index) => index,
            Item::Segment(index) => object.functions.len() + index,
            Item::Declaration(index) => object.functions.len() + object.segments.len() + index,
            Item::Custom(_) | Item::None => return None,
        };
        Some(self.first_inputs[id] + own)
    }

    fn input_of(&self, symbol: SymbolRef) -> Option<usize> {
        self.index(symbol.object, self.program.symbol(symbol).item()).or_else(|| self.imports.get(&symbol).copied())
    }

    /// The address and size of a function's entry in the code section.
    fn entry(&self, function: FunctionRef) -> Option<(Address, u64)> {
        let (entry, (_, base)) = (self.module.code.entry(function)?, self.code?);
        Some((Address(base + entry.start), entry.end - entry.start))
    }

    fn inputs(&self, id: ObjectId) -> Vec<Input> {
        let (Layout { live, memory, .. }, object) = (self.module.layout, &self.program.objects[id]);
        let bound = |symbol: usize| self.input_of(self.program.bindings[id][symbol]);
        let retained = object.retained.iter().filter(|&&index| !object.is_discarded(object.segments[index].comdat));
        let mut start_up: Vec<u32> = (object.constructors.iter().filter_map(|it| bound(it.symbol_index as usize)))
            .chain(retained.filter_map(|&index| self.index(id, Item::Segment(index))))
            .map(|index| index as u32)
            .collect();
        // An archive member's constructors run only if something of it is live.
        let wakes = (object.origin == Origin::Member && !start_up.is_empty())
            .then(|| self.first_inputs[id] + start_up_index(object));
        let (mut inputs, mut targets) = (Vec::new(), Vec::new());
        let mut add = |item, name: &str, size: usize, comdat, uses: &mut dyn Iterator<Item = usize>, place: Input| {
            let own = self.first_inputs[id] + inputs.len();
            targets.extend(uses.chain(wakes).filter(|&target| target != own).map(|target| target as u32));
            let gone = if object.is_discarded(comdat) { Dropped::Duplicate } else { Dropped::Collected };
            inputs.push(Input {
                name: name.to_owned().into(),
                file: self.program.sources.of_item(id, item).index(),
                size: if place.section.is_some() { place.size } else { size as u64 },
                dropped: if live.item(id, item) { place.dropped } else { Some(gone) },
                references: Input::distinct(&mut targets),
                ..place
            });
        };
        let merged = || Input { dropped: Some(Dropped::Merged), ..Input::default() };
        for (index, function) in object.functions.iter().enumerate() {
            let own = FunctionRef::new(id, index);
            let leader = self.folded.get(&own).and_then(|it| self.index(it.object, Item::Function(it.index())));
            let place = self.entry(own).map_or_else(merged, |(address, size)| Input {
                size,
                section: self.code.map(|code| code.0),
                address: Some(address),
                ..Input::default()
            });
            let mut uses = function.chunk.relocations.into_iter().filter_map(|it| bound(it.symbol()?)).chain(leader);
            let (name, size) = (object.function_name(index), function.chunk.bytes.len());
            add(Item::Function(index), name, size, function.comdat, &mut uses, place);
        }
        for (index, segment) in object.segments.iter().enumerate() {
            let (own, bytes) = (SegmentRef::new(id, index), segment.chunk.bytes);
            // Merging scatters a segment that holds several strings.
            let is_whole = || !memory.is_merged(own) || memchr::memchr(0, bytes) == Some(bytes.len() - 1);
            let place = match live.segment(own) && is_whole() {
                true => Input {
                    size: bytes.len() as u64,
                    alignment: Input::alignment_from_log2(segment.align_log2),
                    section: Some(memory.locate(own, 0).0),
                    address: Some(Address(memory.address_in(own, 0))),
                    ..Input::default()
                },
                false => merged(),
            };
            let mut uses = segment.chunk.relocations.into_iter().filter_map(|it| bound(it.symbol()?));
            add(Item::Segment(index), segment.name, bytes.len(), segment.comdat, &mut uses, place);
        }
        for index in 0..object.declarations.len() {
            let name = object.declaration_name(index);
            add(Item::Declaration(index), name, 0, None, &mut std::iter::empty(), Input::default());
        }
        let is_awake =
            object.origin == Origin::Object || inputs.iter().any(|it| it.dropped != Some(Dropped::Collected));
        inputs.push(Input {
            name: "start-up".into(),
            file: id.index(),
            dropped: (!is_awake).then_some(Dropped::Collected),
            root: (object.origin == Origin::Object && !start_up.is_empty()).then_some(Root::Constructor),
            references: Input::distinct(&mut start_up),
            ..Input::default()
        });
        inputs
    }

    fn symbols(&self, id: ObjectId) -> impl Iterator<Item = Symbol> {
        let Layout { program, live, memory, .. } = self.module.layout;
        program.objects[id].symbols.iter().enumerate().filter_map(move |(index, symbol)| {
            let own = SymbolRef::new(id, index);
            let is_listed = symbol.is_defined() && symbol.kind != Kind::Section && !symbol.name.starts_with(".L");
            let is_live = (is_listed && program.bindings[id][index] == own).then(|| live.symbol(program, own))?;
            let (address, size) = match symbol.item() {
                _ if !is_live && id == ObjectId::linker() => return None,
                _ if !is_live => (None, symbol.size.into()),
                Item::Function(function) => {
                    let function = FunctionRef::new(id, function);
                    self.entry(*self.folded.get(&function).unwrap_or(&function))
                        .map_or((None, 0), |it| (Some(it.0), it.1))
                }
                Item::Segment(segment) => {
                    (Some(Address(memory.address_in(SegmentRef::new(id, segment), symbol.offset))), symbol.size.into())
                }
                _ => ((symbol.kind == Kind::Data).then(|| Address(memory.value(program, own))), 0),
            };
            let (local, weak, input) =
                (symbol.has(Flags::LOCAL), symbol.has(Flags::WEAK), self.index(id, symbol.item()));
            Some(Symbol { name: symbol.name.to_owned().into(), address, size, local, weak, input, ..Symbol::default() })
        })
    }

    fn mark_roots(&self, inputs: &mut [Input]) {
        let program = self.program;
        let named = program.named.iter().filter(|&&symbol| gc::is_root(program, symbol)).map(|&reference| {
            let root = match program.symbol(reference) {
                symbol if program.options.entry.as_deref() == Some(symbol.name) => Root::Entry,
                symbol if program.is_exported(symbol) => Root::Exported,
                _ => Root::Retained,
            };
            (reference, root)
        });
        for (symbol, root) in named.chain(program.call_destructors.map(|symbol| (symbol, Root::Constructor))) {
            if let Some(index) = self.input_of(symbol) {
                inputs[index].root = Some(inputs[index].root.map_or(root, |earlier| earlier.min(root)));
            }
        }
    }
}
