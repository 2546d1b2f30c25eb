//! What a link tells about itself when asked: traces, `--why-extract`, `--verbose` and the map.

use std::fmt::Write;
use std::path::Path;

use tsugi_base::diagnostics::print;
use tsugi_base::{Error, Result, units};
use wasm_encoder::SectionId;

use crate::gc::Live;
use crate::icf::Folded;
use crate::input::Files;
use crate::layout::Layout;
use crate::layout::segments::Member;
use crate::object::{Flags, Item, Kind, Object, Origin};
use crate::options::Options;
use crate::output::Module;
use crate::output::code::size_width;
use crate::program::{FunctionRef, ObjectId, PerObject, Program, SegmentRef, SymbolRef};
use crate::symbols::Extraction;

/// Appends a formatted line to a string.
macro_rules! line {
    ($text:expr, $($format:tt)*) => { _ = writeln!($text, $($format)*) };
}

fn save(path: &Path, text: &str) -> Result<()> {
    if path.as_os_str() == "-" {
        print(text);
        return Ok(());
    }
    std::fs::write(path, text).map_err(|error| Error::new(format!("cannot write {}: {error}", path.display())))
}

/// Tells part of the story of the link, if `--verbose` asks for it.
pub fn tell(options: &Options, story: impl FnOnce(&mut String)) {
    if options.verbose {
        let mut text = String::new();
        story(&mut text);
        // With standard error closed there is nobody to tell.
        let _ = std::io::Write::write_all(&mut std::io::stderr(), text.as_bytes());
    }
}

pub fn files(files: &Files, text: &mut String) {
    line!(text, "files:");
    files
        .inputs
        .iter()
        .for_each(|file| line!(text, "  {} ({})", file.path.display(), units::bytes(file.bytes.len() as u64)));
}

/// Which objects were linked and why, and who mentions the traced symbols.
pub fn loading(options: &Options, objects: &PerObject<Object<'_>>, extractions: &[Extraction<'_>]) -> Result<()> {
    let mut text = String::new();
    for object in objects.iter().skip(1).filter(|_| options.trace_files || !options.traced_symbols.is_empty()) {
        if options.trace_files {
            line!(text, "{}", object.name);
        }
        for symbol in object
            .symbols
            .iter()
            .filter(|it| !it.has(Flags::LOCAL) && options.traced_symbols.iter().any(|name| name == it.name))
        {
            let what =
                if symbol.is_defined() || symbol.has(Flags::IN_LIBRARY) { "definition of" } else { "reference to" };
            line!(text, "{}: {what} {}", object.name, symbol.name);
        }
    }
    print(&text);
    let rows = || {
        extractions.iter().map(|it| {
            (
                it.cause.map_or_else(|option| option, |id| &objects[id].name),
                &objects[it.member].name,
                options.spell(it.symbol),
            )
        })
    };
    tell(options, |text| {
        rows().for_each(|(cause, member, symbol)| line!(text, "  {member}, for `{symbol}` in {cause}"))
    });
    let Some(path) = &options.why_extract else { return Ok(()) };
    let mut text = String::from("reference\textracted\tsymbol\n");
    rows().for_each(|(cause, member, symbol)| line!(text, "{cause}\t{member}\t{symbol}"));
    save(path, &text)
}

/// `--print-gc-sections` and `--print-icf-sections`.
pub fn removals(program: &Program<'_>, live: &Live, folded: &Folded) {
    let options = program.options;
    let mut text = String::new();
    for (id, object) in program.objects.entries().skip(1).filter(|_| options.print_removed || options.print_folded) {
        let mut removed = |name: &str, comdat| {
            if options.print_removed && !object.is_discarded(comdat) {
                line!(text, "removing unused section {}:({})", object.name, options.spell(name));
            }
        };
        let functions =
            || object.functions.iter().enumerate().map(|(index, function)| (FunctionRef::new(id, index), function));
        functions()
            .filter(|&(it, _)| !live.function(it))
            .for_each(|(it, function)| removed(object.function_name(it.index()), function.comdat));
        let segments =
            object.segments.iter().enumerate().filter(|&(index, _)| !live.segment(SegmentRef::new(id, index)));
        segments.for_each(|(_, segment)| removed(segment.name, segment.comdat));
        for (_, declaration) in
            object.declarations.iter().enumerate().filter(|&(index, _)| !live.declaration(id, index))
        {
            removed(declaration.symbol.map_or("", |symbol| object.symbols[symbol as usize].name), None);
        }
        for (function, leader) in
            functions().filter_map(|(it, _)| Some((it, *folded.get(&it).filter(|_| options.print_folded)?)))
        {
            line!(text, "folding {} into {}", function_title(program, function), function_title(program, leader));
        }
    }
    print(&text);
}

fn function_title(program: &Program<'_>, function: FunctionRef) -> String {
    let object = &program.objects[function.object];
    format!("{}:({})", object.name, program.options.spell(object.function_name(function.index())))
}

/// What each pass decided, the memory layout, and the sections.
pub fn outcome(module: &Module<'_>, folded: &Folded, text: &mut String) {
    let Layout { program, live, memory, indices, exports, features, .. } = module.layout;
    let inputs = || program.objects.entries().skip(1);
    let members = inputs().filter(|(_, object)| object.origin == Origin::Member).count();
    let functions =
        || inputs().flat_map(|(id, object)| (0..object.functions.len()).map(move |index| FunctionRef::new(id, index)));
    let segments =
        || inputs().flat_map(|(id, object)| (0..object.segments.len()).map(move |index| SegmentRef::new(id, index)));
    let symbols: usize = inputs().map(|(_, object)| object.symbols.len()).sum();
    line!(text, "passes:");
    line!(text, "  resolve: objects {}, of which archive members {members}; symbols {symbols}", inputs().count());
    let (live_functions, live_segments) =
        (functions().filter(|&it| live.function(it)), segments().filter(|&it| live.segment(it)));
    let (functions, segments) =
        ((live_functions.count(), functions().count()), (live_segments.count(), segments().count()));
    line!(
        text,
        "  gc: functions kept {} of {}; data segments kept {} of {}",
        functions.0,
        functions.1,
        segments.0,
        segments.1
    );
    if program.options.fold_functions {
        line!(text, "  icf: functions folded {}", folded.len());
    }
    line!(text, "  features: {}", features.iter().copied().collect::<Vec<_>>().join(" "));
    line!(text, "  scan: table slots {}; address globals {}", indices.table.len(), indices.own_got.len());
    line!(
        text,
        "  number: types {}; imports {}; exports {}",
        indices.types.len(),
        indices.imports.len(),
        exports.list.len()
    );

    line!(text, "memory:");
    let mut rows = vec![(memory.data.start, "global base".to_owned(), None)];
    rows.extend(
        memory.segments.iter().map(|segment| (segment.address, format!("data {}", segment.name), Some(segment.size))),
    );
    rows.push((memory.data.end, "data end".into(), None));
    if !memory.stack.is_empty() {
        let position = if program.options.stack_first { 0 } else { rows.len() };
        rows.insert(position, (memory.stack.start, "stack".into(), Some(memory.stack.end - memory.stack.start)));
    }
    rows.push((memory.heap.start.next_multiple_of(16), "heap base".into(), None));
    for (address, name, size) in rows {
        line!(text, "  {name:<24} = {address}{}", size.map_or_else(String::new, |size| format!(", size {size}")));
    }
    let page = program.options.page_size;
    line!(text, "  {:<24} = {}", "initial pages", memory.heap.end / page);
    line!(
        text,
        "  {:<24} = {}",
        "maximum pages",
        memory.maximum.map_or("none".into(), |size| (size / page).to_string())
    );

    line!(text, "sections:");
    for section in &module.sections {
        line!(
            text,
            "  {:<24} offset {:<10} size {}",
            section.title(),
            section.range.start,
            section.range.end - section.range.start
        );
    }
    line!(text, "writing {} ({})", program.options.output.display(), units::bytes(module.size()));
}

/// The map, in wasm-ld's columns, which size tools read.
pub fn map(module: &Module<'_>, path: &Path) -> Result<()> {
    let Layout { program, memory, indices, .. } = module.layout;
    let mut text = String::from("    Addr      Off     Size Out     In      Symbol\n");
    let mut row = |address: Option<u64>, offset: u64, size: u64, depth: usize, title: &str| {
        let address = address.map_or("-".into(), |address| format!("{address:x}"));
        line!(text, "{address:>8} {offset:8x} {size:8x} {:1$}{title}", "", 8 * depth);
    };
    let by_item = program.map(|id, object| {
        let mut by_item: foldhash::HashMap<Item, Vec<usize>> = foldhash::HashMap::default();
        for (index, symbol) in object.symbols.iter().enumerate().filter(|_| id != ObjectId::linker()) {
            if program.bindings[id][index] == SymbolRef::new(id, index) {
                by_item.entry(symbol.item()).or_default().push(index);
            }
        }
        by_item
    });
    let symbols = |id: ObjectId, item| {
        by_item[id].get(&item).into_iter().flatten().map(move |&index| &program.objects[id].symbols[index])
    };
    for section in &module.sections {
        row(None, section.range.start, section.range.end - section.range.start, 0, &section.title());
        match section.id {
            SectionId::Global => {
                for &(id, index) in &indices.declared {
                    let (object, declaration) = (&program.objects[id], &program.objects[id].declarations[index]);
                    if let (Kind::Global, Some(symbol)) = (declaration.ty.kind(), declaration.symbol) {
                        row(
                            Some(indices.of_declaration((id, index)).into()),
                            0,
                            0,
                            1,
                            object.symbols[symbol as usize].name,
                        );
                    }
                }
            }
            SectionId::Code => {
                let all = program
                    .objects
                    .ids()
                    .flat_map(|id| indices.bodies(id).map(move |(own, _)| FunctionRef::new(id, own)));
                for (function, body) in all.filter_map(|function| Some((function, module.code.body(function)?))) {
                    let start = body.start - size_width(body.end - body.start);
                    let (offset, size) = (section.contents_start() + start, body.end - start);
                    row(None, offset, size, 1, &function_title(program, function));
                    for symbol in symbols(function.object, Item::Function(function.index())) {
                        row(None, offset, size, 2, &program.options.spell(symbol.name));
                    }
                }
            }
            _ => {}
        }
        // Zeros take no room in the file, so there may be no data section to list them under.
        let lists_data = section.id == SectionId::Data || (section.id == SectionId::Code && memory.entries.is_empty());
        for (number, segment) in memory.segments.iter().enumerate().filter(|_| lists_data) {
            let in_file = |offset| {
                module.segment_offsets.get(number).map_or(0, |start| section.contents_start() + start + offset)
            };
            row(Some(segment.address), in_file(0), segment.size, 0, segment.name);
            for &(offset, member) in &segment.members {
                let mut inner = |within: u64, size, depth, title: &str| {
                    row(Some(segment.address + offset + within), in_file(offset + within), size, depth, title)
                };
                let Member::Input(input) = member else {
                    inner(0, segment.strings.size, 1, &format!("<internal>:({})", segment.name));
                    continue;
                };
                let (object, own) =
                    (&program.objects[input.object], &program.objects[input.object].segments[input.index()]);
                inner(0, own.chunk.bytes.len() as u64, 1, &format!("{}:({})", object.name, own.name));
                for symbol in symbols(input.object, Item::Segment(input.index())) {
                    inner(symbol.offset.into(), symbol.size.into(), 2, &program.options.spell(symbol.name));
                }
            }
        }
    }
    save(path, &text)
}
