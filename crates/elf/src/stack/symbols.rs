//! The names of the program's addresses, whichever of them the output's symbol table keeps.

use std::borrow::Cow;

use object::elf;
use rayon::prelude::*;
use tsugi_base::Id;
use tsugi_layout::{FileId, OutputId, SectionId, Traits};
use tsugi_machine_code::mapping::Mapping;
use tsugi_stack::{Symbol, SymbolKind};

use crate::inputs::{Definition, INIT_TABLE, Made, OwnSymbol, Place, Role, State, Status, SymbolId, Table};
use crate::write::Writer;

pub struct Name {
    text: Cow<'static, [u8]>,
    address: u64,
    size: u64,
    kind: elf::SymbolType,
    is_global: bool,
}

pub fn all(writer: &Writer<'_>) -> Vec<Name> {
    let inputs = writer.inputs;
    let files = (0..inputs.files.len()).into_par_iter().map(FileId::new);
    let mut names: Vec<Name> = files.flat_map_iter(|file| locals(writer, file)).collect();
    names.extend(inputs.symbols.resolutions.ids().filter_map(|id| global(writer, id)));
    let own = writer.cpu.own_symbols(writer).into_iter().chain(inputs.own_symbols.iter().cloned());
    let own = own.filter(|symbol| !is_table_of_stubs(writer, symbol.section));
    names.extend(own.chain(stubs(writer)).filter_map(|OwnSymbol { name, section, offset, size, kind }| {
        let value = if kind == elf::STT_FUNC { offset & !1 } else { offset };
        in_section(
            writer,
            name.into(),
            Definition { place: Place::Section(section), value, kind, is_thumb: false },
            size,
        )
    }));
    names
}

/// Tells the marks between code and data from the other names.
pub fn divide<'a>(writer: &Writer<'_>, names: &'a [Name]) -> (Vec<Symbol<'a>>, Vec<(u64, Mapping<'a>)>) {
    let (mut symbols, mut mappings) = (Vec::new(), Vec::new());
    for &Name { ref text, address, size, kind, is_global } in names {
        let address = address & writer.inputs.target.last_address();
        let kind = match kind {
            _ if let Some(mapping) = Mapping::parse(text) => {
                mappings.push((address, mapping));
                continue;
            }
            elf::STT_FUNC | elf::STT_GNU_IFUNC => SymbolKind::Function,
            elf::STT_OBJECT | elf::STT_COMMON => SymbolKind::Object,
            elf::STT_NOTYPE => SymbolKind::Label,
            _ => continue,
        };
        symbols.push(Symbol { name: text, address, size, kind, is_global });
    }
    symbols.extend(constants_among_variables(writer));
    (symbols, mappings)
}

/// A jump table that is copied to RAM is still a jump table. Other sections may lack `SHF_WRITE` by oversight, or be
/// in RAM so that they can be patched, as vector tables are.
fn constants_among_variables(writer: &Writer<'_>) -> Vec<Symbol<'static>> {
    let (inputs, layout) = (writer.inputs, writer.layout);
    let span = |id: SectionId| {
        let section = &inputs.sections[id];
        let is_constant = layout.state.premises.reached.contains_key(&id) || section.name.starts_with(b".rodata");
        let address = layout.state.address_of(id)? & inputs.target.last_address();
        let span = Symbol { name: b"", address, size: section.size, kind: SymbolKind::Constants, is_global: false };
        (is_constant && !section.has(elf::SHF_WRITE) && section.size != 0).then_some(span)
    };
    let holds_variables = |&id: &OutputId| {
        layout.state.outputs[id].has_values() && !layout.state.outputs[id].traits.contains(Traits::READ_ONLY)
    };
    layout.present_outputs().filter(holds_variables).flat_map(|id| layout.inputs_of(id)).filter_map(span).collect()
}

fn in_section(writer: &Writer<'_>, text: Cow<'static, [u8]>, definition: Definition, size: u64) -> Option<Name> {
    let (Place::Section(section), state) = (definition.place, &writer.layout.state) else { return None };
    let traits = state.outputs[state.positions[section].output?].traits;
    // A mark at the very end of a section would be taken for one of the next.
    let is_idle_mark = text.starts_with(b"$")
        && writer.addresses.edits.locate(section, definition.value).1 >= writer.inputs.sections[section].size;
    if !traits.contains(Traits::ALLOCATED) || traits.contains(Traits::THREAD_LOCAL) || is_idle_mark {
        return None;
    }
    let address = writer.addresses.of_offset(section, definition.value)?;
    let size = writer.addresses.edited_size(definition, size);
    Some(Name { text, address, size, kind: definition.kind, is_global: false })
}

fn locals<'w>(writer: &'w Writer<'_>, file: FileId) -> impl Iterator<Item = Name> + 'w {
    let object = &writer.inputs.files[file].object;
    (1..object.first_global).filter_map(move |index| {
        let symbol = object.symbol(index);
        match object.symbol_name(&symbol) {
            // The assembler's own labels.
            [] | [b'.', b'L', ..] | [b'L', b'0', 1, ..] => None,
            text => in_section(writer, text.into(), writer.inputs.definition_in(file, &symbol), symbol.size),
        }
    })
}

fn global(writer: &Writer<'_>, id: SymbolId) -> Option<Name> {
    let (inputs, value) = (writer.inputs, writer.addresses.of_global(id));
    let text: Cow<'static, [u8]> = inputs.symbols.names.text(id).into();
    if value.is_scripted {
        // Like a weak alias, it should not hide the name that the code has for the address.
        let name = Name { text, address: value.address, size: 0, kind: value.kind, is_global: false };
        return (value.status == Status::Placed).then_some(name);
    }
    let name = match inputs.definitions[id] {
        // Start-up code walks this table alone, and not the vector table that may share its section.
        table @ Definition { place: Place::Section(section), .. } if *text == *INIT_TABLE.as_bytes() => {
            in_section(writer, text, Definition { kind: elf::STT_OBJECT, ..table }, inputs.sections[section].size)?
        }
        definition => in_section(writer, text, definition, inputs.entry_of(id).size)?,
    };
    Some(Name { is_global: inputs.symbols.resolutions[id].state != State::Weak, ..name })
}

fn is_table_of_stubs(writer: &Writer<'_>, id: SectionId) -> bool {
    matches!(writer.inputs.bodies[id].role, Role::Made(Made::Dynamic(Table::Calls | Table::IndirectCalls)))
}

/// Where the stub of an indirect function leads is decided at run time. As data, it ends every bound that needs it.
fn stubs(writer: &Writer<'_>) -> Vec<OwnSymbol> {
    let stubs = writer.inputs.stubs.iter().filter(|(_, stub)| is_table_of_stubs(writer, stub.0));
    let names = stubs.flat_map(|(&key, &(section, offset, _))| {
        let name = [writer.inputs.name_of(key), b"@plt"].concat();
        [
            OwnSymbol { name, section, offset, size: 4, kind: elf::STT_FUNC },
            OwnSymbol::mapping(Mapping::Data, section, offset & !1),
        ]
    });
    names.collect()
}
