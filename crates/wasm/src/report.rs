//! What a link tells of its result when asked: what it removed, the end of `--verbose`, the map and the report.

use tsugi_base::diagnostics::print;
use tsugi_base::{add_line, units};

use crate::gc::Live;
use crate::icf::Folded;
use crate::layout::Layout;
use crate::object::{Item, Origin};
use crate::output::Module;
use crate::program::{FunctionRef, Program, SegmentRef};

mod map;
mod record;

pub use self::map::map;
pub use self::record::record;

/// `--print-gc-sections` and `--print-icf-sections`.
pub fn removals(program: &Program<'_>, live: &Live, folded: &Folded) {
    let options = program.options;
    let mut text = String::new();
    for (id, object) in program.objects.entries().skip(1).filter(|_| options.print_removed || options.print_folded) {
        let mut removed = |item, name: &str, comdat| {
            if options.print_removed && !object.is_discarded(comdat) && !live.item(id, item) {
                add_line!(text, "removing unused section {}:({})", program.file_of(id, item), options.spell(name));
            }
        };
        for (index, function) in object.functions.iter().enumerate() {
            removed(Item::Function(index), object.function_name(index), function.comdat);
        }
        for (index, segment) in object.segments.iter().enumerate() {
            removed(Item::Segment(index), segment.name, segment.comdat);
        }
        for index in 0..object.declarations.len() {
            removed(Item::Declaration(index), object.declaration_name(index), None);
        }
        for function in (0..object.functions.len()).map(|index| FunctionRef::new(id, index)) {
            if let Some(&leader) = folded.get(&function).filter(|_| options.print_folded) {
                let [function, leader] = [function, leader].map(|it| function_title(program, it));
                add_line!(text, "folding {function} into {leader}");
            }
        }
    }
    print(&text);
}

fn function_title(program: &Program<'_>, function: FunctionRef) -> String {
    let name = program.objects[function.object].function_name(function.index());
    format!("{}:({})", program.file_of(function.object, Item::Function(function.index())), program.options.spell(name))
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
    add_line!(text, "passes:");
    add_line!(text, "  resolve: objects {}, of which archive members {members}; symbols {symbols}", inputs().count());
    let (live_functions, live_segments) =
        (functions().filter(|&it| live.function(it)), segments().filter(|&it| live.segment(it)));
    let (functions, segments) =
        ((live_functions.count(), functions().count()), (live_segments.count(), segments().count()));
    add_line!(
        text,
        "  gc: functions kept {} of {}; data segments kept {} of {}",
        functions.0,
        functions.1,
        segments.0,
        segments.1
    );
    if program.options.fold_functions {
        add_line!(text, "  icf: functions folded {}", folded.len());
    }
    add_line!(text, "  features: {}", features.iter().copied().collect::<Vec<_>>().join(" "));
    add_line!(text, "  scan: table slots {}; address globals {}", indices.table.len(), indices.own_got.len());
    add_line!(
        text,
        "  number: types {}; imports {}; exports {}",
        indices.types.len(),
        indices.imports.len(),
        exports.list.len()
    );

    add_line!(text, "memory:");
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
        add_line!(text, "  {name:<24} = {address}{}", size.map_or_else(String::new, |size| format!(", size {size}")));
    }
    let page = program.options.page_size;
    add_line!(text, "  {:<24} = {}", "initial pages", memory.heap.end / page);
    add_line!(
        text,
        "  {:<24} = {}",
        "maximum pages",
        memory.maximum.map_or("none".into(), |size| (size / page).to_string())
    );

    add_line!(text, "sections:");
    for section in &module.sections {
        add_line!(
            text,
            "  {:<24} offset {:<10} size {}",
            section.title(),
            section.range.start,
            section.range.end - section.range.start
        );
    }
    add_line!(text, "writing {} ({})", program.options.output.display(), units::bytes(module.size()));
}
