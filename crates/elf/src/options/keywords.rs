//! The keywords of `-z`.

use std::fmt::Write;

use object::elf;

use tsugi_base::options::{Applied, Value};
use tsugi_script::glob::Glob;

use super::Options;
use super::dynamic::CallPadding;

/// Spellings, meaning and effect.
type Keyword = (&'static str, &'static str, fn(&mut Options, u64));

/// A spelling that ends in `-size=` takes a number.
const KEYWORDS: &[Keyword] = &[
    ("max-page-size=", "The page size that segments are aligned for", |o, size| o.max_page_size = Some(size)),
    ("common-page-size=", "The page size that the layout is tuned for", |o, size| o.common_page_size = Some(size)),
    ("stack-size=", "The size in `PT_GNU_STACK`", |o, size| o.stack_size = size),
    ("execstack", "Mark the stack executable", |o, _| o.executable_stack = Some(true)),
    ("noexecstack", "Mark the stack not executable", |o, _| o.executable_stack = Some(false)),
    ("separate-code", "Keep code in segments of its own", |o, _| o.separates_code = Some(true)),
    ("noseparate-code", "Let code share a segment with read-only data", |o, _| o.separates_code = Some(false)),
    (
        "relro",
        "Make relocated data read-only after start-up. As GNU ld does, a static link ignores it under a name with `-elf-` or `-eabi-`",
        |o, _| o.has_relro = Some(true),
    ),
    ("norelro", "Leave it writable", |o, _| o.has_relro = Some(false)),
    ("now", "Bind all symbols at start-up", |o, _| o.binds_now = true),
    ("lazy", "Bind functions at their first call", |o, _| o.binds_now = false),
    ("muldefs", "Same as `--allow-multiple-definition`", |o, _| o.allows_multiple_definitions = true),
    ("start-stop-gc", "`__start_` and `__stop_` symbols keep no section alive", |o, _| {
        o.collects_start_stop = Some(true)
    }),
    ("nostart-stop-gc", "They do (the default, except in lld's dialect)", |o, _| o.collects_start_stop = Some(false)),
    ("defs", "Same as `--no-undefined`", |o, _| (o.dynamic.refuses_undefined, o.ignores_unresolved) = (true, false)),
    ("undefs", "Objects may leave symbols undefined (the default for a library)", |o, _| {
        (o.dynamic.refuses_undefined, o.ignores_unresolved) = (false, true)
    }),
    ("text", "Refuse dynamic relocations in read-only sections", |o, _| {
        o.dynamic.allows_text_relocations = Some(false)
    }),
    ("notext textoff", "Allow them without a warning", |o, _| o.dynamic.allows_text_relocations = Some(true)),
    ("nocopyreloc", "Refuse to copy a library's variable into the executable", |o, _| o.dynamic.refuses_copies = true),
    ("pack-relative-relocs", "Pack relative relocations into `.relr.dyn`", |o, _| o.dynamic.packs_relocations = true),
    ("nopack-relative-relocs", "Do not (the default)", |o, _| o.dynamic.packs_relocations = false),
    ("combreloc", "Sort the relocations in `.rela.dyn` (the default)", |o, _| {
        o.dynamic.keeps_relocations_apart = false
    }),
    ("nocombreloc", "Leave them in the order of the script's rules", |o, _| o.dynamic.keeps_relocations_apart = true),
    ("origin", "The output uses `$ORIGIN`", |o, _| o.dynamic.flags |= elf::DF_1_ORIGIN.0),
    ("nodelete", "The library is never unloaded", |o, _| o.dynamic.flags |= elf::DF_1_NODELETE.0),
    ("nodlopen", "`dlopen` refuses the library", |o, _| o.dynamic.flags |= elf::DF_1_NOOPEN.0),
    ("nodefaultlib", "The loader does not search its default folders", |o, _| o.dynamic.flags |= elf::DF_1_NODEFLIB.0),
    ("initfirst", "The library is initialised before the others", |o, _| o.dynamic.flags |= elf::DF_1_INITFIRST.0),
    ("interpose", "The library's symbols override other libraries'", |o, _| o.dynamic.flags |= elf::DF_1_INTERPOSE.0),
    ("global", "Its symbols serve libraries that are loaded later", |o, _| o.dynamic.flags |= elf::DF_1_GLOBAL.0),
    ("nodump", "`dldump` refuses the library", |o, _| o.dynamic.flags |= elf::DF_1_NODUMP.0),
    ("loadfltr", "Load a filter's libraries at once", |o, _| o.dynamic.flags |= elf::DF_1_LOADFLTR.0),
    ("unique", "`dlmopen` loads the library only once", |o, _| o.dynamic.is_loaded_once = true),
    ("nounique", "It loads a copy for each namespace (the default)", |o, _| o.dynamic.is_loaded_once = false),
    ("unique-symbol", "Number the local symbols of each name: `name.0`, `name.1`", |o, _| {
        o.sections.numbers_locals = true
    }),
    ("nounique-symbol", "Leave their names (the default)", |o, _| o.sections.numbers_locals = false),
    ("common", "With -r, common symbols have the type `STT_COMMON`", |o, _| {
        o.sections.common_type = Some(elf::STT_COMMON)
    }),
    ("nocommon", "They have the type `STT_OBJECT`", |o, _| o.sections.common_type = Some(elf::STT_OBJECT)),
    ("globalaudit", "Auditors watch every module", |o, _| o.dynamic.flags |= elf::DF_1_GLOBAUDIT.0),
    ("dynamic-undefined-weak", "The loader looks for missing weak symbols (the default)", |o, _| {
        o.dynamic.leaves_weak_zero = false
    }),
    ("nodynamic-undefined-weak", "In an executable they are zero", |o, _| o.dynamic.leaves_weak_zero = true),
    (
        "start-stop-visibility=protected",
        "Export `__start_` and `__stop_` symbols as protected (the default)",
        |o, _| o.dynamic.visibility_of_bounds = None,
    ),
    ("start-stop-visibility=default", "Export them as others; the output's own code still gets its own", |o, _| {
        o.dynamic.visibility_of_bounds = Some(elf::STV_DEFAULT.0)
    }),
    ("start-stop-visibility=hidden start-stop-visibility=internal", "Do not export them", |o, _| {
        o.dynamic.visibility_of_bounds = Some(elf::STV_HIDDEN.0)
    }),
    ("report-relative-reloc", "List the relative run-time relocations on standard error", |o, _| {
        o.dynamic.lists_relative_relocations = true
    }),
    ("ibt", "x86-64: mark the output as fit for indirect branch tracking", |o, _| o.dynamic.forced_features |= 1),
    ("shstk", "x86-64: mark it as fit for a shadow stack", |o, _| o.dynamic.forced_features |= 2),
    ("ibtplt", "x86-64: make a PLT that is fit for indirect branch tracking", |o, _| o.dynamic.marks_plt = true),
    ("lam-u48", "x86-64: mark it as fit for pointers with tags from bit 48 on", |o, _| o.dynamic.forced_features |= 12),
    ("lam-u57", "x86-64: the same from bit 57 on", |o, _| o.dynamic.forced_features |= 8),
    ("indirect-extern-access", "x86: mark the output as unfit for copy relocations, and make none", |o, _| {
        (o.dynamic.has_indirect_access, o.dynamic.refuses_copies) = (Some(true), true)
    }),
    ("noindirect-extern-access", "x86: leave that mark out", |o, _| o.dynamic.has_indirect_access = Some(false)),
    ("force-bti", "AArch64: mark the output as fit for BTI, and warn of objects that are not", |o, _| {
        o.dynamic.forced_features |= 1;
        o.dynamic.doubted_features |= 1;
    }),
    ("x86-64-baseline", "Record that the output needs this level of the instruction set", |o, _| {
        o.dynamic.needed_isa_levels |= 1
    }),
    ("x86-64-v2", "The same for level 2", |o, _| o.dynamic.needed_isa_levels |= 2),
    ("x86-64-v3", "The same for level 3", |o, _| o.dynamic.needed_isa_levels |= 4),
    ("x86-64-v4", "The same for level 4", |o, _| o.dynamic.needed_isa_levels |= 8),
    ("noextern-protected-data", "Ignored: it asks for what happens anyway", |_, _| {}),
];

/// The keywords that take `none`, `warning` or `error` for objects that lack some bits of the CPU's feature property.
const REPORTS: &[(&str, &str, u32)] = &[
    ("cet-report", "x86: objects that are not marked as fit for IBT and a shadow stack", 3),
    ("lam-report", "x86-64: objects that are not marked as fit for both kinds of tagged pointers", 12),
    ("lam-u48-report", "The same for tags from bit 48 on", 4),
    ("lam-u57-report", "The same for tags from bit 57 on", 8),
];

/// Linux needed it until 5.10, and passes it only to a linker whose `--help` offers it.
const OBSOLETE: &str = "noreloc-overflow";
const CALL_PADDING: &str = "call-nop=";
const TOMBSTONE: &str = "dead-reloc-in-nonalloc=";

pub fn apply(options: &mut Options, value: Value<'_>) -> Applied {
    let text = value.text()?;
    if text == OBSOLETE {
        return Err(format!(
            "`{OBSOLETE}` is obsolete: it lets addresses pass that no loader can relocate; compile with -fPIE"
        ));
    }
    if let Some(setting) = text.strip_prefix(TOMBSTONE) {
        let (pattern, number) = setting.rsplit_once('=').ok_or(format!("the form is {TOMBSTONE}PATTERN=N"))?;
        options.tombstones.push((Glob::new(pattern), Value(number.into()).number()?));
        return Ok(());
    }
    if let Some(padding) = text.strip_prefix(CALL_PADDING) {
        let (follows, byte) = match padding.split_once('-') {
            Some(("prefix", "addr")) => (false, 0x67),
            Some(("suffix", "nop")) => (true, 0x90),
            Some((side @ ("prefix" | "suffix"), byte)) => (side == "suffix", Value(byte.into()).number()?),
            _ => return Err(format!("`{padding}` is none of prefix-addr, suffix-nop, prefix-BYTE and suffix-BYTE")),
        };
        let byte = byte.try_into().map_err(|_| format!("{byte} is more than a byte"))?;
        options.dynamic.call_padding = Some(CallPadding { byte, follows });
        return Ok(());
    }
    if let Some((word, level)) = text.split_once('=')
        && let Some(&(.., bits)) = REPORTS.iter().find(|report| report.0 == word)
    {
        options.dynamic.report_features(bits, super::lld_keywords::report_level(level)?);
        return Ok(());
    }
    let (word, number) = text.split_at(text.find("-size=").map_or(text.len(), |at| at + "-size=".len()));
    let Some((.., effect)) =
        KEYWORDS.iter().find(|(spellings, ..)| spellings.split(' ').any(|spelling| spelling == word))
    else {
        return super::lld_keywords::apply(options, text);
    };
    let number = if word.ends_with('=') { Value(number.into()).number()? } else { 0 };
    if word.ends_with("page-size=") && !number.is_power_of_two() {
        return Err(format!("`{text}`: a page size is a power of two"));
    }
    effect(options, number);
    Ok(())
}

pub fn reference() -> String {
    let mut text = String::from("\n## Keywords of -z\n\n| keyword | meaning |\n| --- | --- |\n");
    for (spellings, meaning, _) in KEYWORDS {
        let _ = writeln!(text, "| `{}` | {meaning} |", spellings.replace("-size=", "-size=N").replace(' ', "`, `"));
    }
    for (word, subject, _) in REPORTS {
        let _ = writeln!(text, "| `{word}=LEVEL` | {subject}: `none` (the default), `warning` or `error` |");
    }
    let meaning = "x86: the spare byte of a call that no longer goes through the GOT: `prefix-addr` (the default), `suffix-nop`, `prefix-BYTE` or `suffix-BYTE`";
    let _ = writeln!(text, "| `{CALL_PADDING}PADDING` | {meaning} |");
    text += &super::lld_keywords::reference();
    let meaning = "Sections that match, and are not loaded, get N for the address of what is not in the output";
    text + &format!("| `{TOMBSTONE}PATTERN=N` | {meaning} |\n")
}
