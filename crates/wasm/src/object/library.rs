//! Shared libraries, of which only the exports matter to a link.

use foldhash::HashSet;
use wasmparser::{BinaryReader, Dylink0SectionReader, Dylink0Subsection, ExternalKind, SymbolFlags};

use super::sections::{Found, Numbering};
use super::{Flags, Kind, Object, Origin, Problem, Symbol, Type};

/// An object with one symbol for each export of `module`.
pub fn from_exports<'a>(
    module: Object<'a>,
    numbering: &Numbering<'a>,
    dylink: BinaryReader<'a>,
) -> Result<Object<'a>, Problem> {
    let mut thread_locals = HashSet::default();
    for subsection in Dylink0SectionReader::new(dylink) {
        if let Dylink0Subsection::ExportInfo(infos) = subsection? {
            thread_locals
                .extend(infos.iter().filter(|info| info.flags.contains(SymbolFlags::TLS)).map(|info| info.name));
        }
    }
    let mut library = Object { origin: Origin::SharedLibrary, is_64: module.is_64, ..Object::default() };
    for export in numbering.exports.iter().filter(|export| !is_private(export.name)) {
        let mut symbol =
            Symbol::new(export.name, Kind::Data, Flags::UNDEFINED | Flags::IN_LIBRARY | Flags::IMPORTABLE, 0);
        symbol.flags.set(Flags::TLS, thread_locals.contains(export.name));
        symbol.kind = match export.kind {
            ExternalKind::Func | ExternalKind::FuncExact => Kind::Function,
            ExternalKind::Tag => Kind::Tag,
            // An exported global holds the address of data.
            ExternalKind::Global => Kind::Data,
            ExternalKind::Table | ExternalKind::Memory => continue,
        };
        if symbol.kind != Kind::Data {
            let ty = match numbering.find(&module, symbol.kind, export.index)? {
                Found::Import(index) => module.imports[index as usize].ty,
                Found::Definition(index) if symbol.kind == Kind::Tag => module.declarations[index as usize].ty,
                Found::Definition(index) => Type::Function(module.functions[index as usize].signature),
            };
            symbol.index = library.add_import(export.name, ty);
        }
        library.symbols.push(symbol);
    }
    Ok(library)
}

/// Each module has its own symbols of these names.
fn is_private(name: &str) -> bool {
    name.starts_with("__start_")
        || name.starts_with("__stop_")
        || matches!(name, "__wasm_apply_data_relocs" | "__wasm_call_ctors" | "__dso_handle")
}
