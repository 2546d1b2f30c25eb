//! The link map, in wasm-ld's columns, which size tools read.

use std::path::Path;

use foldhash::HashMap;
use tsugi_base::{Result, add_line};
use wasm_encoder::SectionId;

use super::function_title;
use crate::layout::segments::Member;
use crate::object::{Item, Symbol};
use crate::output::{Module, Section};
use crate::program::{FunctionRef, ObjectId, PerObject, SymbolRef};
use crate::trace::save;

pub fn map(module: &Module<'_>, path: &Path) -> Result<()> {
    let program = module.layout.program;
    let symbols = program.map(|id, object| {
        let mut by_item: HashMap<_, Vec<_>> = HashMap::default();
        for (index, symbol) in object.symbols.iter().enumerate() {
            if id != ObjectId::linker() && program.bindings[id][index] == SymbolRef::new(id, index) {
                by_item.entry(symbol.item()).or_default().push(*symbol);
            }
        }
        by_item
    });
    let mut text = String::from("    Addr      Off     Size Out     In      Symbol\n");
    let map = Map { module, symbols };
    for section in &module.sections {
        row(&mut text, None, section.range.start, section.range.end - section.range.start, 0, &section.title());
        match section.id {
            SectionId::Global => {
                let globals = module.layout.indices.named_globals(program);
                globals.for_each(|(index, name)| row(&mut text, Some(index.into()), 0, 0, 1, name));
            }
            SectionId::Code => map.functions(&mut text, section),
            _ => {}
        }
        // Zeros take no room in the file, so there may be no data section to list them under.
        if section.id == if module.layout.memory.entries.is_empty() { SectionId::Code } else { SectionId::Data } {
            map.segments(&mut text, section);
        }
    }
    save(path, &text)
}

fn row(text: &mut String, address: Option<u64>, offset: u64, size: u64, depth: usize, title: &str) {
    let address = address.map_or("-".into(), |address| format!("{address:x}"));
    add_line!(text, "{address:>8} {offset:8x} {size:8x} {:1$}{title}", "", 8 * depth);
}

struct Map<'m> {
    module: &'m Module<'m>,
    /// The winning symbols of each function and segment.
    symbols: PerObject<HashMap<Item, Vec<Symbol<'m>>>>,
}

impl Map<'_> {
    fn functions(&self, text: &mut String, section: &Section<'_>) {
        let (program, indices) = (self.module.layout.program, &self.module.layout.indices);
        let all =
            program.objects.ids().flat_map(|id| indices.bodies(id).map(move |(own, _)| FunctionRef::new(id, own)));
        for (function, entry) in all.filter_map(|function| Some((function, self.module.code.entry(function)?))) {
            let (offset, size) = (section.contents_start + entry.start, entry.end - entry.start);
            row(text, None, offset, size, 1, &function_title(program, function));
            for symbol in self.symbols[function.object].get(&Item::Function(function.index())).into_iter().flatten() {
                row(text, None, offset, size, 2, &program.options.spell(symbol.name));
            }
        }
    }

    fn segments(&self, text: &mut String, section: &Section<'_>) {
        let program = self.module.layout.program;
        for (number, segment) in self.module.layout.memory.segments.iter().enumerate() {
            let start = self.module.segment_offsets.get(number).map(|start| section.contents_start + start);
            let mut add = |offset: u64, size, depth, title: &str| {
                row(text, Some(segment.address + offset), start.map_or(0, |start| start + offset), size, depth, title);
            };
            add(0, segment.size, 0, segment.name);
            for &(offset, member) in &segment.members {
                let Member::Input(input) = member else {
                    add(offset, segment.strings.size, 1, &format!("<internal>:({})", segment.name));
                    continue;
                };
                let (file, own) = (program.file_of_segment(input), program.segment(input));
                add(offset, own.chunk.bytes.len() as u64, 1, &format!("{file}:({})", own.name));
                for symbol in self.symbols[input.object].get(&Item::Segment(input.index())).into_iter().flatten() {
                    add(offset + u64::from(symbol.offset), symbol.size.into(), 2, &program.options.spell(symbol.name));
                }
            }
        }
    }
}
