//! The `linking` and `reloc.*` sections, which make the output an object again.

use std::collections::BTreeMap;

use rayon::prelude::*;
use wasm_encoder::{Encode, SectionId};

use super::{List, Module, Part, Section, subsection};
use crate::gc;
use crate::layout::Layout;
use crate::layout::segments::Member;
use crate::object::{Chunk, Flags, Item, Kind};
use crate::program::{CustomRef, FunctionRef, ObjectId, PerObject, SegmentRef, SymbolRef};
use crate::relocation::{Meaning, Relocation};

const VERSION: u8 = 2;
const SEGMENT_INFO: u8 = 5;
const INIT_FUNCTIONS: u8 = 6;
const COMDAT_INFO: u8 = 7;
const SYMBOL_TABLE: u8 = 8;

struct SymbolTable {
    entries: List,
    numbers: PerObject<Vec<Option<u32>>>,
    /// The symbols of the custom sections come last, in their order.
    first_section: u32,
}

/// `first_custom` is the position among the module's sections of the first that came from the objects' custom ones.
pub(super) fn sections<'l>(module: &Module<'l>, first_custom: usize) -> Vec<Section<'l>> {
    let Layout { program, memory, customs, indices, live, .. } = module.layout;
    let table = symbol_table(module.layout, first_custom);
    let mut linking = vec![VERSION];
    subsection(&mut linking, SYMBOL_TABLE, &table.entries);
    let segments = List::of(&memory.entries, |bytes, run| {
        let segment = &memory.segments[run.start];
        segment.name.encode(bytes);
        bytes.extend([segment.align_log2, segment.flags]);
    });
    subsection(&mut linking, SEGMENT_INFO, &segments);
    let constructors = gc::constructors(program, live)
        .into_iter()
        .filter_map(|(priority, symbol)| Some([priority, table.number(symbol)?]));
    subsection(
        &mut linking,
        INIT_FUNCTIONS,
        &List::of(constructors, |bytes, pair| pair.iter().for_each(|it| it.encode(bytes))),
    );
    subsection(&mut linking, COMDAT_INFO, &comdats(module.layout));

    let mut sections = vec![Section::custom("linking", vec![Part::bytes(linking)])];
    for (number, section) in module.sections.iter().enumerate() {
        // Each chunk of the section, with its object and its offset.
        let mut chunks: Vec<(ObjectId, &Chunk<'_>, u64)> = Vec::new();
        match section.id {
            SectionId::Code => {
                for (id, object) in program.objects.entries() {
                    let start = |own| module.code.body(FunctionRef::new(id, own)).map_or(0, |body| body.start);
                    chunks.extend(indices.bodies(id).map(|(own, _)| (id, &object.functions[own].chunk, start(own))));
                }
            }
            SectionId::Data => {
                for (segment, start) in memory.segments.iter().zip(&module.segment_offsets) {
                    chunks.extend(segment.members.iter().filter_map(|&(offset, member)| {
                        let Member::Input(input) = member else { return None };
                        Some((input.object, &program.segment(input).chunk, start + offset))
                    }));
                }
            }
            _ if number >= first_custom => {
                let chunk = |piece: CustomRef| &program.custom(piece).chunk;
                let members = &customs.sections[number - first_custom].members;
                chunks.extend(members.iter().map(|&(offset, piece)| (piece.object, chunk(piece), offset)));
            }
            _ => {}
        }
        let pieces = chunks.par_iter().fold(List::default, |mut list, &(id, chunk, start)| {
            let checked = chunk.relocations.filter(|it| program.objects[id].check_relocation(chunk, it).is_ok());
            for mut relocation in checked.filter_map(|relocation| retarget(module, &table, id, relocation)) {
                relocation.offset = start as u32 + (relocation.offset - chunk.start);
                relocation.encode(list.entry());
            }
            list
        });
        if let (1.., mut parts) = List::joined(pieces.collect::<Vec<_>>()) {
            parts.insert(0, Part::bytes(super::encoded(&number)));
            let target = if section.id == SectionId::Custom { section.name.clone() } else { section.title() };
            sections.push(Section::custom(&format!("reloc.{target}"), parts));
        }
    }
    sections
}

impl SymbolTable {
    fn number(&self, symbol: SymbolRef) -> Option<u32> {
        self.numbers[symbol.object][symbol.index()]
    }
}

/// The relocation in the output's terms, unless what it names is not in the output.
fn retarget(module: &Module<'_>, table: &SymbolTable, id: ObjectId, mut relocation: Relocation) -> Option<Relocation> {
    let Layout { program, indices, customs, .. } = module.layout;
    let (object, index) = (&program.objects[id], relocation.index as usize);
    relocation.index = match relocation.meaning {
        Meaning::TypeIndex => indices.type_index(object.types[index])?,
        Meaning::SectionOffset => {
            let Item::Custom(own) = object.symbols[index].item() else { return None };
            let (section, offset) = customs.locate(CustomRef::new(id, own), relocation.addend)?;
            relocation.addend = offset as i64;
            table.first_section + section as u32
        }
        Meaning::CodeOffset => table.number(SymbolRef::new(id, index))?,
        _ => table.number(program.bindings[id][index])?,
    };
    Some(relocation)
}

fn symbol_table(layout: &Layout<'_>, first_custom: usize) -> SymbolTable {
    let program = layout.program;
    let mut numbers = program.map(|_, object| vec![None; object.symbols.len()]);
    let mut entries = List::default();
    let mut add = |symbol: SymbolRef, flags: Flags| {
        let number = &mut numbers[symbol.object][symbol.index()];
        if number.is_none()
            && layout.live.symbol(program, symbol)
            && encode_symbol(layout, symbol, flags, &mut entries.bytes).is_some()
        {
            *number = Some(entries.count);
            entries.count += 1;
        }
    };
    program.named.iter().for_each(|&symbol| add(symbol, program.symbol(symbol).flags));
    for (id, object) in program.objects.entries() {
        let has_debug_information = object.customs.iter().any(|custom| custom.is_debug());
        for (index, symbol) in object.symbols.iter().enumerate().filter(|(_, symbol)| symbol.is_defined()) {
            // A function that lost its name to another is still there, and its debug information needs a symbol.
            if symbol.has(Flags::LOCAL) || (symbol.kind == Kind::Function && has_debug_information) {
                let flags = if symbol.has(Flags::LOCAL) { symbol.flags } else { Flags::LOCAL };
                add(SymbolRef::new(id, index), flags);
            }
        }
    }
    let first_section = entries.count;
    for section in first_custom..first_custom + layout.customs.sections.len() {
        entries.entry().extend([Kind::Section as u8, Flags::LOCAL.bits() as u8]);
        section.encode(&mut entries.bytes);
    }
    SymbolTable { entries, numbers, first_section }
}

/// Appends nothing for a symbol that the module does not have.
fn encode_symbol(layout: &Layout<'_>, reference: SymbolRef, mut flags: Flags, bytes: &mut Vec<u8>) -> Option<()> {
    let Layout { program, indices, memory, .. } = layout;
    let symbol = program.symbol(reference);
    if symbol.kind != Kind::Data {
        let index = indices.of_definition(program, reference).or_else(|| indices.of(program, reference))?;
        let is_renamed = !symbol.is_defined() && program.import_of(reference)?.field != symbol.name;
        flags.set(Flags::EXPLICIT_NAME, is_renamed || flags.contains(Flags::EXPLICIT_NAME));
        bytes.push(symbol.kind as u8);
        [(flags & Flags::IN_FILES).bits(), index].iter().for_each(|number| number.encode(bytes));
        if symbol.is_defined() || flags.contains(Flags::EXPLICIT_NAME) {
            symbol.name.encode(bytes);
        }
        return Some(());
    }
    bytes.push(symbol.kind as u8);
    (flags & Flags::IN_FILES).bits().encode(bytes);
    symbol.name.encode(bytes);
    if symbol.is_defined() {
        let (entry, offset) = match symbol.item() {
            Item::Segment(index) => {
                let segment = SegmentRef::new(reference.object, index);
                let entry = memory.entries.partition_point(|run| run.end <= memory.locate(segment, 0).0);
                (
                    entry,
                    memory.address_in(segment, symbol.offset) - memory.segments[memory.entries[entry].start].address,
                )
            }
            _ => (0, memory.value(program, reference)),
        };
        [entry as u64, offset, symbol.size.into()].iter().for_each(|number| number.encode(bytes));
    }
    Some(())
}

fn comdats(layout: &Layout<'_>) -> List {
    const DATA: u8 = 0;
    const FUNCTION: u8 = 1;
    let mut groups: BTreeMap<&str, List> = BTreeMap::new();
    let mut add = |name, kind, index: u32| {
        let bytes = groups.entry(name).or_default().entry();
        bytes.push(kind);
        index.encode(bytes);
    };
    for (id, object) in layout.program.objects.entries() {
        for (own, index) in layout.indices.bodies(id) {
            object.functions[own].comdat.inspect(|&comdat| add(object.comdats[comdat as usize].name, FUNCTION, index));
        }
    }
    (0..)
        .zip(&layout.memory.segments)
        .for_each(|(index, segment)| _ = segment.comdat.map(|name| add(name, DATA, index)));
    List::of(groups, |bytes, (name, members)| {
        name.encode(bytes);
        bytes.push(0);
        members.encode(bytes);
    })
}
