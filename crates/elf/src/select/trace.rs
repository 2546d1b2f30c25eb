//! `--trace` and `--trace-symbol`.

use bstr::ByteSlice;
use tsugi_base::{add_line, diagnostics};

use crate::format::SymbolPlace;
use crate::inputs::{Inputs, split_version};
use crate::options::Options;

pub fn print(inputs: &Inputs, options: &Options) {
    if !options.traces_files && options.traced_symbols.is_empty() {
        return;
    }
    let mut text = String::new();
    let libraries = inputs.symbols.shared.libraries.iter().map(|library| &library.object);
    for object in inputs.files.iter().skip(1).map(|file| &file.object).chain(libraries) {
        if options.traces_files {
            add_line!(text, "{}", object.origin);
        }
        let named = object.globals().map(|(_, symbol)| (symbol, split_version(object.symbol_name(&symbol)).0));
        for (symbol, name) in named.filter(|(_, name)| options.traced_symbols.iter().any(|own| own.as_bytes() == *name))
        {
            let what = if symbol.place == SymbolPlace::Undefined { "reference to" } else { "definition of" };
            add_line!(text, "{}: {what} {}", object.origin, name.as_bstr());
        }
    }
    diagnostics::print(&text);
}
