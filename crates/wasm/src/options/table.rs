//! Every option: this table drives parsing, `--help` and the reference page.

use bstr::ByteSlice;
use tsugi_base::options::{Applied, Group, Spec, Takes, Value};
use tsugi_report::lint::Level;

use super::{Alias, BuildId, DEFAULT_PAGE_SIZE, Options, Source, Unresolved, Wrap, default_memory_import};

type Specs = &'static [Spec<Options>];

pub static TABLE: &[Group<Options>] = &[
    Group { title: "Inputs", specs: INPUTS },
    Group { title: "Output", specs: OUTPUT },
    Group { title: "Symbols", specs: SYMBOLS },
    Group { title: "Exports", specs: EXPORTS },
    Group { title: "Memory and table", specs: MEMORY },
    Group { title: "Size", specs: SIZE },
    Group { title: "Link-time optimisation", specs: &tsugi_lto::specs() },
    Group { title: "Checks and reports", specs: REPORTS },
    Group { title: "Accepted without effect", specs: IGNORED },
    Group { title: "Refused", specs: REFUSED },
];

const INPUTS: Specs = &[
    Spec::value("l library", "NAME", "Link libNAME.so or libNAME.a, or the file after a colon", |o, v| {
        v.string().map(|name| o.add_input(Source::Library(name)))
    }),
    Spec::value("L library-path", "FOLDER", "Search this folder for libraries", |o, v| {
        push(&mut o.library_paths, tsugi_sys::existing_spelling(v.path()))
    }),
    Spec::flag("Bdynamic call_shared dy", "Let -l find shared libraries (default with -shared and -pie)", |o| {
        o.mode.dynamic = Some(true);
    }),
    Spec::flag("Bstatic static non_shared dn", "Let -l find only archives", |o| o.mode.dynamic = Some(false)),
    Spec::flag("whole-archive", "Link every member of the archives that follow", |o| o.mode.whole_archive = true),
    Spec::flag("no-whole-archive", "Link only the members that are needed (default)", |o| o.mode.whole_archive = false),
    Spec::checked_flag("start-lib", "Treat the objects that follow as archive members", |o| {
        if std::mem::replace(&mut o.mode.lazy, true) {
            Err("the --start-lib before it has not ended".into())
        } else {
            Ok(())
        }
    }),
    Spec::checked_flag("end-lib", "End --start-lib", |o| {
        if std::mem::take(&mut o.mode.lazy) { Ok(()) } else { Err("there is no --start-lib before it".into()) }
    }),
    Spec::flag("push-state", "Save the state of the options above", |o| o.saved_modes.push(o.mode)),
    Spec::checked_flag("pop-state", "Restore the saved state", |o| {
        set(&mut o.mode, o.saved_modes.pop().ok_or("there is no --push-state before it")?)
    }),
    Spec::value("m", "EMULATION", "wasm32 or wasm64; by default, that of the first object", |o, v| {
        set(&mut o.is_64, Some(v.choice(&[("wasm32", false), ("wasm64", true)])?))
    }),
    Spec::ignored("reproduce", Takes::Value, "Pack the link's files and command line into this tar archive"),
    Spec::ignored("reproduced-from", Takes::Value, "Repeat a packed link, which ran in this folder"),
    Spec::ignored("rsp-quoting", Takes::Value, "`posix` or `windows`, for response files; no effect inside one"),
];

const OUTPUT: Specs = &[
    Spec::value("o output", "FILE", "Write here, or to standard output for -; default a.out", |o, v| {
        set(&mut o.output, v.path())
    }),
    Spec::flag("r relocatable", "Make an object that can be linked again", |o| o.relocatable = true),
    Spec::flag("emit-relocs", "Keep the symbol table and relocations in the module", |o| o.emit_relocations = true),
    Spec::flag("shared", "Make a shared library", |o| o.shared = true),
    Spec::flag("pie", "Make a position-independent program", |o| o.pie = true),
    Spec::flag("no-pie", "Make a program with fixed addresses (default)", |o| o.pie = false),
    Spec::flag("Bsymbolic", "Bind a shared library's references to its own definitions", |o| o.symbolic = true),
    Spec::value("soname", "NAME", "The module's name in the name section", |o, v| {
        set(&mut o.soname, Some(v.string()?))
    }),
    Spec::value("rpath", "FOLDER", "Tell the loader to look for libraries here", |o, v| {
        push(&mut o.runtime_paths, v.string()?)
    }),
    Spec::optional("build-id", "KIND", "Add a build_id section: fast (default), sha1, uuid, 0xHEX or none", build_id),
    Spec::value("features", "LIST", "Allow only these target features", |o, v| {
        features(o.features.get_or_insert_default(), v)
    }),
    Spec::value("extra-features", "LIST", "Allow these besides the ones that the objects use", |o, v| {
        features(&mut o.extra_features, v)
    }),
    Spec::flag("demangle", "Demangle names in messages and the name section (default)", |o| o.demangle = true),
    Spec::flag("no-demangle", "Leave names mangled", |o| o.demangle = false),
    Spec::value("z", "KEYWORD", "stack-size=BYTES (default 65536), muldefs, or defs", keyword),
];

const SYMBOLS: Specs = &[
    Spec::value("e entry", "SYMBOL", "The entry point; default _start", |o, v| {
        set(&mut o.said.entry, Some(Some(v.string()?).filter(|name| !name.is_empty())))
    }),
    Spec::flag("no-entry", "There is no entry point", |o| o.said.entry = Some(None)),
    Spec::value("u undefined", "SYMBOL", "Link the archive member that defines this", |o, v| {
        push(&mut o.forced_undefined, v.string()?)
    }),
    Spec::value("wrap", "SYMBOL", "Send uses of SYMBOL to __wrap_SYMBOL, and of __real_SYMBOL to SYMBOL", |o, v| {
        let name = v.string()?;
        push(&mut o.wrapped, Wrap { wrapper: format!("__wrap_{name}"), real: format!("__real_{name}"), name })
    }),
    Spec::value("defsym", "NAME=VALUE", "Define NAME as a symbol, a data symbol plus a number, or an address", alias),
    Spec::flag("allow-undefined", "--import-undefined and --unresolved-symbols=ignore-all", |o| {
        o.said.allow_undefined = true
    }),
    Spec::flag("no-undefined", "Undo --allow-undefined", forbid_undefined),
    Spec::flag("import-undefined", "Import undefined functions", |o| o.import_undefined = true),
    Spec::value("allow-undefined-file", "FILE", "Import the symbols that FILE lists, one a line", |o, v| {
        push(&mut o.allowed_undefined_files, v.path())
    }),
    Spec::value("unresolved-symbols", "POLICY", "report-all (default), ignore-all or import-dynamic", |o, v| {
        use Unresolved::{Error, Ignore, ImportDynamic};
        set(
            &mut o.unresolved,
            v.choice(&[("report-all", Error), ("ignore-all", Ignore), ("import-dynamic", ImportDynamic)])?,
        )
    }),
    Spec::flag("warn-unresolved-symbols", "Report undefined symbols as warnings", |o| o.said.warn_unresolved = true),
    Spec::flag("error-unresolved-symbols", "Report them as errors (default)", |o| o.said.warn_unresolved = false),
    Spec::flag("allow-multiple-definition", "The first of several definitions wins", |o| o.allow_duplicates = true),
    Spec::flag("no-allow-multiple-definition", "Several definitions are an error (default)", |o| {
        o.allow_duplicates = false;
    }),
    Spec::flag("noinhibit-exec", "Report duplicate definitions as warnings", |o| o.duplicates_warn = true),
    Spec::flag("no-shlib-sigcheck", "Do not compare calls with shared libraries' signatures", |o| {
        o.skip_library_signatures = true;
    }),
];

const EXPORTS: Specs = &[
    Spec::value("export", "SYMBOL", "Export this symbol, which must exist", |o, v| push(&mut o.exports, v.string()?)),
    Spec::value("export-if-defined", "SYMBOL", "Export this symbol if it exists", |o, v| {
        push(&mut o.exports_if_defined, v.string()?)
    }),
    Spec::flag("export-all", "Export every symbol that is not local", |o| o.export_all = true),
    Spec::flag("E export-dynamic", "Export symbols of default visibility (default with -shared)", |o| {
        o.said.export_dynamic = Some(true);
    }),
    Spec::flag("no-export-dynamic", "Export only what is asked for", |o| o.said.export_dynamic = Some(false)),
];

const MEMORY: Specs = &[
    Spec::flag("stack-first", "Put the stack below the data, so that overflow traps (default)", |o| {
        o.stack_first = true
    }),
    Spec::flag("no-stack-first", "Put the stack above the data", |o| o.stack_first = false),
    Spec::value("global-base", "ADDRESS", "Where data starts; default after the stack, or 1024", |o, v| {
        set(&mut o.global_base, unless_zero(v)?)
    }),
    Spec::value("initial-heap", "BYTES", "Start with at least this much heap", |o, v| {
        set(&mut o.initial_heap, v.number()?)
    }),
    Spec::value("i initial-memory", "BYTES", "The memory's initial size", |o, v| {
        set(&mut o.initial_memory, unless_zero(v)?)
    }),
    Spec::value("max-memory", "BYTES", "The memory's maximum size", |o, v| set(&mut o.max_memory, unless_zero(v)?)),
    Spec::flag("no-growable-memory", "Make the initial size the maximum", |o| o.fixed_memory = true),
    Spec::value("page-size", "BYTES", "65536 (default) or 1", |o, v| match v.number()? {
        size @ (1 | DEFAULT_PAGE_SIZE) => set(&mut o.page_size, size),
        _ => Err("a page is 1 or 65536 bytes".into()),
    }),
    Spec::flag("shared-memory", "Share the memory between threads", |o| o.shared_memory = true),
    Spec::optional("import-memory", "MODULE,NAME", "Import the memory; default env,memory", |o, v| {
        let names = v.map(Value::text).transpose()?.map(|text| text.split_once(',').unwrap_or(("env", text)));
        set(
            &mut o.memory_import,
            Some(names.map_or_else(default_memory_import, |(module, name)| (module.into(), name.into()))),
        )
    }),
    Spec::optional("export-memory", "NAME", "Export the memory (default unless it is imported)", |o, v| {
        set(&mut o.memory_export, Some(v.map_or(Ok("memory"), Value::text)?.into()))
    }),
    Spec::value("table-base", "INDEX", "The first function pointer; default 1", |o, v| {
        let base = unless_zero(v)?.map(i32::try_from).transpose().map_err(|_| "it is too large")?;
        set(&mut o.said.table_base, base.map(i32::cast_unsigned))
    }),
    Spec::flag("import-table", "Import the function table", |o| o.import_table = true),
    Spec::flag("export-table", "Export the function table", |o| o.export_table = true),
    Spec::flag("growable-table", "Give the function table no maximum", |o| o.growable_table = true),
];

const SIZE: Specs = &[
    Spec::flag("gc-sections", "Remove unused functions and data (default)", |o| o.said.gc = Some(true)),
    Spec::flag("no-gc-sections", "Keep them", |o| o.said.gc = Some(false)),
    Spec::value("icf", "MODE", "all or safe: keep one body of identical functions; none (default)", |o, v| {
        set(&mut o.fold_functions, v.choice(&[("all", true), ("safe", true), ("none", false)])?)
    }),
    Spec::value("O", "LEVEL", "0 does not merge equal strings; default 1", |o, v| {
        set(&mut o.merge_strings, v.number()? > 0)
    }),
    Spec::flag("merge-data-segments", "Join .data.*, .rodata.* and .bss.* (default)", |o| o.merge_segments = true),
    Spec::flag("no-merge-data-segments", "Keep a segment for each name", |o| o.merge_segments = false),
    Spec::flag("compress-relocations", "Write relocated numbers in code without padding", |o| {
        o.compress_relocations = true;
    }),
    Spec::flag("S strip-debug", "Leave out debug information", |o| o.strip_debug = true),
    Spec::flag("s strip-all", "Leave out names, producers and target features too", |o| o.strip_all = true),
    Spec::value("keep-section", "NAME", "Keep name, producers or target_features despite --strip-all", |o, v| {
        push(&mut o.kept_sections, v.string()?)
    }),
];

const REPORTS: Specs = &[
    Spec::flag("validate", "Validate function bodies as well as the module's structure", |o| o.validate = true),
    Spec::flag("check-features", "Refuse objects whose target features conflict (default)", |o| {
        o.check_features = true
    }),
    Spec::flag("no-check-features", "Link them anyway", |o| o.check_features = false),
    Spec::value("no-lint", "NAME", "Silence the warnings of these names", |o, v| o.lints.set(v.text()?, Level::Off)),
    Spec::value("deny", "NAME", "Fail the link on a warning of these names", |o, v| {
        o.lints.set(v.text()?, Level::Deny)
    }),
    Spec::flag("fatal-warnings", "Treat warnings as errors", |o| o.fatal_warnings = true),
    Spec::flag("no-fatal-warnings", "Do not (default)", |o| o.fatal_warnings = false),
    Spec::value("diagnostics-format", "FORMAT", "`text`, or `json` for one object on each line", |_, v| {
        tsugi_base::diagnostics::choose_format(v.text()?)
    }),
    Spec::optional("color-diagnostics", "WHEN", "always, never, or auto: on a terminal, without NO_COLOR", |_, v| {
        tsugi_base::colour::choose(v)
    }),
    Spec::flag("no-color-diagnostics", "Never colour messages", |_| tsugi_base::colour::forbid()),
    Spec::flag("verbose", "Tell the files, passes, memory layout and sections of the link", |o| o.verbose = true),
    Spec::value("Map", "FILE", "Write a link map, to standard output for -", |o, v| set(&mut o.map, Some(v.path()))),
    Spec::flag("M print-map", "Print a link map", |o| o.map = Some("-".into())),
    Spec::value("report", "FILE", tsugi_report::Destinations::HELP, |o, v| o.reports.add(v)),
    Spec::value("why-extract", "FILE", "Write why each archive member was linked", |o, v| {
        set(&mut o.why_extract, Some(v.path()))
    }),
    Spec::flag("t trace", "Print the files that are linked", |o| o.trace_files = true),
    Spec::value("y trace-symbol", "SYMBOL", "Print the files that define or use this", |o, v| {
        push(&mut o.traced_symbols, v.string()?)
    }),
    Spec::flag("print-gc-sections", "Print what was removed as unused", |o| o.print_removed = true),
    Spec::flag("no-print-gc-sections", "Do not (default)", |o| o.print_removed = false),
    Spec::flag("print-icf-sections", "Print the functions that --icf folded", |o| o.print_folded = true),
    Spec::flag("time", "Print what each pass cost", |o| o.time = true),
    Spec::value("threads", "COUNT", "Use this many threads; default one for each core", |o, v| {
        set(&mut o.threads, Some(v.text()?.parse().map_err(|_| "it takes a positive number")?))
    }),
    Spec::flag("help", "Print the options", |o| o.print_help = true),
    Spec::flag("version", "Print the version", |o| (o.print_version, o.stop_after_version) = (true, true)),
    Spec::flag("v V", "Print the version, then link if there are inputs", |o| o.print_version = true),
];

const IGNORED: Specs = &[
    Spec::ignored("start-group ( end-group )", Takes::Nothing, "Every archive is searched, wherever it stands"),
    Spec::ignored("as-needed no-as-needed", Takes::Nothing, "Every shared library that is named is recorded"),
    Spec::ignored("experimental-pic", Takes::Nothing, "-shared and -pie need no permission"),
    Spec::ignored("error-limit", Takes::Value, "The first 50 errors are printed"),
];

const REFUSED: Specs = &[
    Spec::refused("T script", Takes::Value, "linker scripts are for ELF"),
    Spec::refused("version-script", Takes::Value, "WebAssembly has no symbol versions; use --export"),
];

fn set<T>(field: &mut T, value: T) -> Applied {
    *field = value;
    Ok(())
}

fn push<T>(list: &mut Vec<T>, value: T) -> Applied {
    list.push(value);
    Ok(())
}

/// Zero asks for the default.
fn unless_zero(value: Value<'_>) -> Result<Option<u64>, String> {
    Ok(Some(value.number()?).filter(|&number| number != 0))
}

fn features(list: &mut Vec<String>, value: Value<'_>) -> Applied {
    list.extend(value.text()?.split(',').filter(|name| !name.is_empty()).map(String::from));
    Ok(())
}

fn forbid_undefined(options: &mut Options) {
    (options.import_undefined, options.unresolved) = (false, Unresolved::Error);
    options.said.allow_undefined = false;
}

fn keyword(options: &mut Options, value: Value<'_>) -> Applied {
    match value.text()? {
        "muldefs" => options.allow_duplicates = true,
        "defs" => forbid_undefined(options),
        text => match text.strip_prefix("stack-size=") {
            Some(size) => options.stack_size = Value(size.into()).number()?,
            None => options.warnings.push(format!("`-z {text}` means nothing for WebAssembly, and is ignored")),
        },
    }
    Ok(())
}

fn build_id(options: &mut Options, value: Option<Value<'_>>) -> Applied {
    options.build_id = match value.map_or(Ok("fast"), Value::text)? {
        "fast" => Some(BuildId::Fast),
        "sha1" | "tree" => Some(BuildId::Sha1),
        "uuid" => Some(BuildId::Uuid),
        "none" => None,
        text => {
            let digits = text.strip_prefix("0x").ok_or("it takes fast, sha1, uuid, 0xHEX or none")?;
            let byte =
                |pair: &[u8]| pair.chars().try_fold(0, |byte, digit| Some(byte << 4 | digit.to_digit(16)? as u8));
            let bytes = digits.as_bytes().chunks(2).map(byte);
            Some(BuildId::Given(bytes.collect::<Option<_>>().ok_or("that is not hexadecimal")?))
        }
    };
    Ok(())
}

fn alias(options: &mut Options, value: Value<'_>) -> Applied {
    const SHAPE: &str = "it takes NAME=SYMBOL, NAME=SYMBOL+NUMBER or NAME=NUMBER";
    let (name, expression) = value.text()?.split_once('=').ok_or(SHAPE)?;
    let (target, offset) = match expression.trim().split_once('+') {
        Some((target, offset)) => (Some(target.trim()), offset),
        None if expression.trim().starts_with(|first: char| first.is_ascii_digit()) => (None, expression),
        None => (Some(expression.trim()), "0"),
    };
    if name.trim().is_empty() || target == Some("") {
        return Err(SHAPE.into());
    }
    let offset = Value(offset.trim().into()).number()?.try_into().map_err(|_| "the number needs more than 32 bits")?;
    push(&mut options.aliases, Alias { name: name.trim().into(), target: target.map(String::from), offset })
}
