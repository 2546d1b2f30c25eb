//! The standard sections before the code: types, imports, functions, tables, memory, tags, globals, exports, elements.

use wasm_encoder::{Encode, EntityType, GlobalType, MemoryType, SectionId, TableType, TagKind, TagType};

use super::{List, Part, Section, encoded};
use crate::builtin::{Builtin, Role};
use crate::layout::Layout;
use crate::object::{Kind, Signature, Type};
use crate::options::DEFAULT_PAGE_SIZE;
use crate::program::SymbolRef;
use crate::startup::{self, Sum};

const PLAIN_TYPES: &str = "types that name other types are refused as they are read";

pub(super) fn sections<'l>(layout: &Layout<'l>) -> Vec<Section<'l>> {
    let Layout { program, indices, memory, exports, .. } = layout;
    let options = program.options;
    let number = |id, number: Option<u32>| number.map(|number| Section::new(id, vec![Part::bytes(encoded(&number))]));
    let own_memory = options.memory_import.is_none().then(|| memory_type(layout));
    let exports = List::of(&exports.list, |bytes, export| {
        export.name.encode(bytes);
        export.kind.encode(bytes);
        export.index.encode(bytes);
    });
    let has_passive_data = options.shared_memory && !memory.entries.is_empty();
    let sections = [
        Section::list(SectionId::Type, List::of(&indices.types, |bytes, signature| bytes.extend(signature.0))),
        Section::list(SectionId::Import, imports(layout)),
        functions(layout),
        Section::list(SectionId::Table, declared(layout, Kind::Table)),
        Section::list(SectionId::Memory, List::of(own_memory, |bytes, memory| memory.encode(bytes))),
        Section::list(SectionId::Tag, declared(layout, Kind::Tag)),
        Section::list(SectionId::Global, globals(layout)),
        Section::list(SectionId::Export, exports),
        number(SectionId::Start, startup::start_function(layout)),
        Section::list(SectionId::Element, elements(layout)),
        number(SectionId::DataCount, has_passive_data.then_some(memory.entries.len() as u32)),
    ];
    sections.into_iter().flatten().collect()
}

fn memory_type(layout: &Layout<'_>) -> MemoryType {
    let options = layout.program.options;
    MemoryType {
        minimum: layout.memory.heap.end / options.page_size,
        maximum: layout.memory.maximum.map(|size| size / options.page_size),
        memory64: layout.program.is_64,
        shared: options.shared_memory,
        page_size_log2: (options.page_size != DEFAULT_PAGE_SIZE).then(|| options.page_size.ilog2()),
    }
}

fn type_index<'l>(layout: &Layout<'l>, signature: Signature<'l>) -> u32 {
    layout.indices.type_index(signature).expect("the types of all declarations are interned")
}

fn entity<'l>(layout: &Layout<'l>, ty: Type<'l>, symbol: Option<SymbolRef>) -> EntityType {
    let Layout { program, indices, .. } = layout;
    match ty {
        Type::Function(signature) => EntityType::Function(type_index(layout, signature)),
        Type::Tag(signature) => {
            EntityType::Tag(TagType { kind: TagKind::Exception, func_type_idx: type_index(layout, signature) })
        }
        Type::Global(global) => EntityType::Global(global.try_into().expect(PLAIN_TYPES)),
        Type::Table(table) => {
            let mut table: TableType = table.try_into().expect(PLAIN_TYPES);
            if symbol.is_some() && symbol == program.builtin(Builtin::FunctionTable) {
                let options = program.options;
                table.minimum = u64::from(options.table_base) + indices.table.len() as u64;
                table.maximum = (!options.import_table && !options.growable_table).then_some(table.minimum);
            }
            EntityType::Table(table)
        }
    }
}

fn imports(layout: &Layout<'_>) -> List {
    let memory = layout.program.options.memory_import.iter();
    let memory =
        memory.map(|(module, field)| (module.as_str(), field.as_str(), EntityType::Memory(memory_type(layout))));
    let others = layout.indices.imports.iter();
    let others = others.map(|&(import, symbol)| (import.module, import.field, entity(layout, import.ty, Some(symbol))));
    List::of(memory.chain(others), |bytes, (module, field, entity)| {
        module.encode(bytes);
        field.encode(bytes);
        entity.encode(bytes);
    })
}

fn functions<'l>(layout: &Layout<'l>) -> Option<Section<'l>> {
    let encode = |bytes: &mut Vec<u8>, signature| type_index(layout, signature).encode(bytes);
    let mut pieces = layout.program.map(|id, object| {
        List::of(layout.indices.bodies(id).map(|(index, _)| object.functions[index].signature), encode)
    });
    let wrappers = List::of(layout.exports.wrapped.iter().map(|&function| layout.program.signature(function)), encode);
    let (count, parts) = List::joined(pieces.drain(..).chain([wrappers]));
    (count > 0).then(|| Section::new(SectionId::Function, parts))
}

/// The tables, tags or globals that objects define, the linker's among them.
fn declared(layout: &Layout<'_>, kind: Kind) -> List {
    let program = layout.program;
    let all = layout.indices.declared.iter().map(|&(id, index)| (id, &program.objects[id].declarations[index]));
    List::of(all.filter(|(_, declaration)| declaration.ty.kind() == kind), |bytes, (id, declaration)| {
        let symbol = declaration.symbol.map(|index| SymbolRef::new(id, index as usize));
        // A definition is encoded as an import is, less the byte that gives its kind.
        bytes.extend(&encoded(&entity(layout, declaration.ty, symbol))[1..]);
        match symbol.map(|symbol| program.role(symbol)) {
            Some(Role::Builtin(builtin)) if kind == Kind::Global => {
                let constant = layout.memory.builtin_value(program.options, builtin);
                bytes.extend(startup::initialiser(layout, Sum { base: None, constant }));
            }
            _ => bytes.extend(declaration.initialiser),
        }
    })
}

fn globals(layout: &Layout<'_>) -> List {
    let Layout { program, indices, exports, memory, .. } = layout;
    let mut list = declared(layout, Kind::Global);
    let val_type = program.pointer_type().try_into().expect(PLAIN_TYPES);
    let mut add = |mutable, sum| {
        GlobalType { val_type, mutable, shared: false }.encode(list.entry());
        list.bytes.extend(startup::initialiser(layout, sum));
    };
    for &symbol in &indices.own_got {
        match startup::address_of(layout, symbol) {
            sum if startup::is_set_at_start(layout, sum) => add(true, Sum { base: None, ..sum }),
            sum => add(false, sum),
        }
    }
    exports
        .addresses
        .iter()
        .for_each(|&symbol| add(false, Sum { base: None, constant: memory.value(program, symbol) }));
    list
}

fn elements(layout: &Layout<'_>) -> List {
    const ACTIVE_IN_FIRST_TABLE: u8 = 0;
    const ACTIVE: u8 = 2;
    const DECLARED: u8 = 3;
    const FUNCTION_REFERENCES: u8 = 0;
    let Layout { program, indices, .. } = layout;
    let encode = |bytes: &mut Vec<u8>, &function| {
        indices.of(program, function).expect("live functions have indices").encode(bytes)
    };
    let mut list = List::default();
    if let Some(table) = indices.builtin(program, Builtin::FunctionTable).filter(|_| !indices.table.is_empty()) {
        let base = Sum {
            base: program.options.is_pic().then_some(Builtin::TableBase),
            constant: program.options.table_base.into(),
        };
        let (bytes, offset) = (list.entry(), startup::initialiser(layout, base));
        bytes.extend(match table {
            0 => [vec![ACTIVE_IN_FIRST_TABLE], offset].concat(),
            _ => [vec![ACTIVE], encoded(&table), offset, vec![FUNCTION_REFERENCES]].concat(),
        });
        List::of(&indices.table, encode).encode(bytes);
    }
    if !indices.references.is_empty() {
        list.entry().extend([DECLARED, FUNCTION_REFERENCES]);
        List::of(&indices.references, encode).encode(&mut list.bytes);
    }
    list
}
