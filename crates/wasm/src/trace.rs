//! What a link tells while it loads its inputs: `--trace`, `--trace-symbol`, `--why-extract` and `--verbose`.

use std::path::Path;

use tsugi_base::diagnostics::{print, print_to_stderr};
use tsugi_base::{Result, add_line, printable, units};

use crate::input::Files;
use crate::object::{Flags, Object, Symbol};
use crate::options::Options;
use crate::program::{Extraction, PerObject, Sources, SymbolRef};

/// `-` stands for the standard output.
pub fn save(path: &Path, text: &str) -> Result<()> {
    if path.as_os_str() == "-" {
        print(text);
        return Ok(());
    }
    tsugi_base::files::save(path, text.as_bytes())
}

/// Tells part of the story of the link, if `--verbose` asks for it.
pub fn tell(options: &Options, story: impl FnOnce(&mut String)) {
    if options.verbose {
        let mut text = String::new();
        story(&mut text);
        print_to_stderr(&text);
    }
}

pub fn files(files: &Files, text: &mut String) {
    add_line!(text, "files:");
    files
        .inputs
        .iter()
        .for_each(|file| add_line!(text, "  {} ({})", file.path.display(), units::bytes(file.bytes.len() as u64)));
}

/// Which objects were linked and why, and who mentions the traced symbols.
pub fn loading(
    options: &Options,
    objects: &PerObject<Object<'_>>,
    sources: &Sources,
    extractions: &[Extraction<'_>],
) -> Result<()> {
    let mut text = String::new();
    for (id, object) in objects.entries().skip(1).filter(|_| options.trace_files || !options.traced_symbols.is_empty())
    {
        if options.trace_files {
            add_line!(text, "{}", object.name);
        }
        let is_traced =
            |it: &Symbol<'_>| !it.has(Flags::LOCAL) && options.traced_symbols.iter().any(|name| name == it.name);
        for (index, symbol) in object.symbols.iter().enumerate().filter(|(_, symbol)| is_traced(symbol)) {
            let what =
                if symbol.is_defined() || symbol.has(Flags::IN_LIBRARY) { "definition of" } else { "reference to" };
            let file = &objects[sources.of_symbol(SymbolRef::new(id, index))].name;
            add_line!(text, "{file}: {what} {}", symbol.name);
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
        rows().for_each(|(cause, member, symbol)| add_line!(text, "  {member}, for `{symbol}` in {cause}"))
    });
    let Some(path) = &options.why_extract else { return Ok(()) };
    let mut text = String::from("reference\textracted\tsymbol\n");
    for (cause, member, symbol) in rows() {
        text += &([cause, member, &symbol].map(printable::line).join("\t") + "\n");
    }
    save(path, &text)
}
