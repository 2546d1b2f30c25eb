//! Intermediate code as the resolver sees it: an object that has symbols and nothing else.

use object::elf;
use tsugi_base::Result;
use tsugi_layout::InputFile;
use tsugi_lto::{Ir, Symbol, SymbolKind};

use super::encode::{COMMON, Encoder, Strings, SymbolEntry};
use super::object_file::Object;
use super::order::ByteOrder;
use super::variant::{Identity, Variant};

/// The one ordinary symbol in an object that holds only GCC's intermediate code.
pub const SLIM_MARKER: &[u8] = b"__gnu_lto_slim";

/// What bitcode is for.
pub fn identity_of(ir: Ir<'_>) -> Option<Identity> {
    let name = ir.architecture()?;
    let (machine, is_64) = match name.as_str() {
        "riscv32" => (elf::EM_RISCV, false),
        "riscv64" => (elf::EM_RISCV, true),
        "aarch64" | "aarch64_be" | "arm64" => (elf::EM_AARCH64, true),
        "i386" | "i486" | "i586" | "i686" => (elf::EM_386, false),
        "x86_64" => (elf::EM_X86_64, true),
        name if name.starts_with("arm") || name.starts_with("thumb") => (elf::EM_ARM, false),
        _ => return None,
    };
    Some(Identity { machine, is_64, order: ByteOrder::big_if(name.contains("eb") || name.ends_with("_be")) })
}

pub fn parse_bitcode(mut object: Object, ir: Ir<'static>) -> Result<Object> {
    let Some(Identity { machine, is_64, order }) = identity_of(ir) else {
        ir.names(&object.origin)?;
        let architecture = ir.architecture().unwrap_or_default();
        return Err(object.error(format!("it is bitcode for {architecture}, which is not supported in an ELF link")));
    };
    (object.kind, object.machine, object.is_64, object.ir) = (elf::ET_REL, machine, is_64, Some(ir));
    object.order = order;
    Ok(object)
}

/// Whether there is no machine code to fall back on.
pub fn is_slim(object: &Object) -> bool {
    object.section_count() == 0 || object.globals().any(|(index, _)| object.name_of(index) == SLIM_MARKER)
}

/// Stands in for a claimed file. The plugin's symbol `n` has the index `n`.
pub fn stand_in(variant: Variant, origin: InputFile<'static>, ir: Ir<'static>, symbols: &[Symbol]) -> Object {
    let mut table = vec![0; symbols.len() * variant.symbol_size() as usize];
    let (mut names, mut encoder) = (Strings::default(), Encoder::new(&mut table, variant.as_loaded()));
    for symbol in symbols {
        let is_weak = matches!(symbol.kind, SymbolKind::Weak | SymbolKind::WeakUndefined);
        let binding = if is_weak { elf::STB_WEAK } else { elf::STB_GLOBAL };
        let section = if symbol.kind == SymbolKind::Common { COMMON } else { symbol.is_defined().into() };
        let entry = SymbolEntry {
            binding,
            kind: elf::STT_NOTYPE,
            other: symbol.visibility,
            section,
            value: 1,
            size: symbol.size,
        };
        encoder.symbol(names.add(&symbol.name), &entry);
    }
    let mut object = Object::of_symbols(origin, variant.is_64, table.leak(), names.0.leak());
    (object.machine, object.order, object.ir) = (variant.machine, variant.order, Some(ir));
    object
}
