//! Every option. Each is implemented, listed as harmless, or refused by name.

use std::num::NonZeroUsize;

use tsugi_base::options::{Applied, Group, Spec, Takes, Value};
use tsugi_layout::{Dialect, OrphanHandling};
use tsugi_report::lint::Level;
use tsugi_script::Sort;
use tsugi_script::glob::Glob;
use tsugi_sys::reading;

use super::{Argument, BuildId, CommonOrder, Discard, Options, Paging, Strength, Strip, Target2, Unresolved, keywords};

pub static TABLE: &[Group<Options>] = &[
    Group { title: "Inputs", specs: INPUTS },
    Group { title: "Symbols", specs: SYMBOLS },
    Group { title: "Layout", specs: LAYOUT },
    Group { title: "Output", specs: OUTPUT },
    Group { title: "Partial links, folding, shrinking, ordering and compression", specs: super::sections::SPECS },
    Group { title: "Dynamic linking", specs: super::dynamic::SPECS },
    Group { title: "Link-time optimisation", specs: super::lto::SHARED },
    Group { title: "Link-time optimisation and scripts; the built-in back end", specs: super::lto::SPECS },
    Group { title: "Arm and AArch64", specs: ARM },
    Group { title: "Safety checks and stack limits", specs: super::guards::SPECS },
    Group { title: "Listings and messages", specs: LISTINGS },
    Group { title: "From lld and later GNU ld", specs: super::lld::SPECS },
    Group { title: "Link-time optimisation, from lld", specs: super::lto::FROM_LLD },
    Group { title: "Accepted and ignored", specs: IGNORED },
    Group { title: "Accepted and ignored, from lld", specs: super::lld::IGNORED },
    Group { title: "Refused", specs: REFUSED },
];

pub(super) fn set<T>(field: &mut T, value: T) -> Applied {
    *field = value;
    Ok(())
}

pub(super) fn add<T>(list: &mut Vec<T>, value: T) -> Applied {
    list.push(value);
    Ok(())
}

/// Addresses on the command line are hexadecimal, with or without `0x`.
fn address(text: &str) -> Result<u64, String> {
    let digits = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")).unwrap_or(text);
    u64::from_str_radix(digits, 16).map_err(|_| format!("`{text}` is not a hexadecimal address"))
}

fn section_start(options: &mut Options, name: &str, value: Value<'_>) -> Applied {
    let start = address(value.text()?)?;
    options.section_starts.push((format!(".{name}"), start));
    add(&mut options.segment_starts, (name.to_owned(), start))
}

fn segment_start(options: &mut Options, name: &str, value: Value<'_>) -> Applied {
    add(&mut options.segment_starts, (name.to_owned(), address(value.text()?)?))
}

fn build_id(style: &str) -> Result<Option<BuildId>, String> {
    let fixed = |digits: &str| {
        let digits: Vec<u32> =
            digits.replace(['-', ':'], "").chars().map(|digit| digit.to_digit(16)).collect::<Option<_>>()?;
        let bytes = digits.chunks_exact(2).map(|pair| (pair[0] * 16 + pair[1]) as u8).collect();
        (!digits.is_empty() && digits.len().is_multiple_of(2)).then_some(BuildId::Fixed(bytes))
    };
    Ok(Some(match style {
        "none" => return Ok(None),
        "default" => BuildId::Hash(20, Strength::Quick),
        "sha1" | "tree" => BuildId::Hash(20, Strength::Cryptographic),
        "md5" => BuildId::Hash(16, Strength::Cryptographic),
        "uuid" => BuildId::Random,
        "fast" => BuildId::Hash(8, Strength::Quick),
        _ => style.strip_prefix("0x").and_then(fixed).ok_or_else(|| format!("`{style}` is not a style of build id"))?,
    }))
}

const INPUTS: &[Spec<Options>] = &[
    Spec::value("T script", "FILE", "Read a linker script, in place of the default one", |o, v| {
        add(&mut o.arguments, Argument::Script(v.path(), o.mode))
    }),
    Spec::value("dT default-script", "FILE", "Use this script if there is no -T", |o, v| {
        set(&mut o.default_script, Some(v.path()))
    }),
    Spec::value("l library", "NAME", "Search for libNAME, or with `:NAME` for that file", |o, v| {
        add(&mut o.arguments, Argument::Library(v.string()?, o.mode))
    }),
    Spec::value("L library-path", "DIR", "Search this folder for libraries and scripts", |o, v| {
        add(&mut o.search_dirs, v.path())
    }),
    Spec::value("Y", "DIRS", "Search these folders, with colons between them, after those of -L", |o, v| {
        let list = v.text()?;
        o.last_search_dirs.extend(list.strip_prefix("P,").unwrap_or(list).split(':').map(Into::into));
        Ok(())
    }),
    Spec::value("sysroot", "DIR", "What `=` and `$SYSROOT` mean at the start of a path", |o, v| {
        set(&mut o.sysroot, Some(v.path()))
    }),
    Spec::flag("nostdlib", "Search only the folders given by -L", |o| o.ignores_script_search_dirs = true),
    Spec::value("m", "EMULATION", "The target; by default that of the first object", |o, v| {
        set(&mut o.emulation, Some(v.string()?))
    }),
    Spec::flag("( start-group", "Search the archives up to --end-group until nothing more is found", |o| {
        o.arguments.push(Argument::GroupStart)
    }),
    Spec::flag(") end-group", "End a group", |o| o.arguments.push(Argument::GroupEnd)),
    Spec::flag("whole-archive", "Link every member of the archives that follow", |o| o.mode.whole_archive = true),
    Spec::flag("no-whole-archive", "Link only the members that are needed", |o| o.mode.whole_archive = false),
    Spec::flag("Bstatic static dn non_shared", "-l finds only archives", |o| o.mode.is_static = true),
    Spec::flag("Bdynamic dy call_shared", "-l finds shared libraries too", |o| o.mode.is_static = false),
    Spec::value("a", "KEYWORD", "`archive` is -Bstatic; `shared` and `default` are -Bdynamic", |o, v| {
        set(&mut o.mode.is_static, v.choice(&[("archive", true), ("shared", false), ("default", false)])?)
    }),
    Spec::flag("as-needed", "Record the shared libraries that follow only if they are used", |o| {
        o.mode.as_needed = true
    }),
    Spec::flag("no-as-needed", "Record them always", |o| o.mode.as_needed = false),
    Spec::flag(
        "copy-dt-needed-entries add-needed",
        "Also take symbols from what the shared libraries that follow need",
        |o| o.mode.lends_dependencies = true,
    ),
    Spec::flag("no-copy-dt-needed-entries no-add-needed", "Only from the libraries themselves (the default)", |o| {
        o.mode.lends_dependencies = false
    }),
    Spec::flag("push-state", "Save the state of options such as --whole-archive, -Bstatic and --as-needed", |o| {
        o.saved_modes.push(o.mode)
    }),
    Spec::checked_flag("pop-state", "Restore them", |o| {
        set(&mut o.mode, o.saved_modes.pop().ok_or("there is no --push-state before it")?)
    }),
    Spec::value(
        "b format",
        "FORMAT",
        "`binary` takes the files that follow as raw data; `default` ends that",
        |o, v| match v.text()? {
            name if name == "binary" || name == "default" || name.starts_with("elf") => {
                set(&mut o.mode.is_binary, name == "binary")
            }
            name => Err(format!("the input format `{name}` is not supported")),
        },
    ),
    Spec::value("just-symbols", "FILE", "Take the addresses of a linked file's symbols, and nothing else", |o, v| {
        if v.path().is_dir() {
            return add(&mut o.dynamic.run_paths, v.string()?);
        }
        add(&mut o.arguments, Argument::JustSymbols(v.path()))
    }),
    Spec::value("R", "PATH", "The same for a file that exists; for any other path, -rpath", |o, v| {
        if reading::real_path(&v.path()).metadata().is_ok_and(|found| !found.is_dir()) {
            return add(&mut o.arguments, Argument::JustSymbols(v.path()));
        }
        add(&mut o.dynamic.run_paths, v.string()?)
    }),
    Spec::flag("disable-multiple-abs-defs", "Refuse a second definition of a symbol from --just-symbols", |o| {
        o.refuses_clash_with_addresses = true
    }),
    Spec::flag(
        "accept-unknown-input-arch",
        "Link objects that name no machine, as `objcopy -O elf32-little` makes them",
        |o| o.accepts_unknown_machine = true,
    ),
    Spec::flag("no-accept-unknown-input-arch", "Refuse them (the default)", |o| o.accepts_unknown_machine = false),
    Spec::flag("no-warn-mismatch", "Link objects whose ABIs differ", |o| o.allows_mismatch = true),
    Spec::ignored("reproduce", Takes::Value, "Pack the link's files and command line into this tar archive"),
    Spec::ignored("reproduced-from", Takes::Value, "Repeat a packed link, which ran in this folder"),
    Spec::ignored("rsp-quoting", Takes::Value, "`posix` or `windows`, for response files; no effect inside one"),
];

const SYMBOLS: &[Spec<Options>] = &[
    Spec::value("e entry", "SYMBOL", "The entry point: a symbol or a number", |o, v| {
        set(&mut o.entry, Some(v.string()?))
    }),
    Spec::value("u undefined", "SYMBOL", "Pull this symbol from an archive, and keep it", |o, v| {
        add(&mut o.undefined, v.string()?)
    }),
    Spec::value("require-defined", "SYMBOL", "The same, and it must be found", |o, v| {
        add(&mut o.required, v.string()?)
    }),
    Spec::value("defsym", "SYMBOL=VALUE", "Define a symbol, as a script would", |o, v| {
        add(&mut o.arguments, Argument::Definition(v.string()?))
    }),
    Spec::value("wrap", "SYMBOL", "Send references to __wrap_SYMBOL, and __real_SYMBOL to the original", |o, v| {
        add(&mut o.wrapped, v.string()?)
    }),
    Spec::flag("allow-multiple-definition", "Let the first of several definitions win", |o| {
        o.allows_multiple_definitions = true
    }),
    Spec::flag("no-allow-multiple-definition", "Refuse several definitions (the default)", |o| {
        o.allows_multiple_definitions = false
    }),
    Spec::value(
        "unresolved-symbols",
        "METHOD",
        "report-all, ignore-all, ignore-in-object-files or ignore-in-shared-libs",
        |o, v| {
            let methods = [
                ("report-all", false),
                ("ignore-all", true),
                ("ignore-in-object-files", true),
                ("ignore-in-shared-libs", false),
            ];
            o.dynamic.allows_undefined_in_libraries = Some(matches!(v.text()?, "ignore-all" | "ignore-in-shared-libs"));
            set(&mut o.ignores_unresolved, v.choice(&methods)?)
        },
    ),
    Spec::value("ignore-unresolved-symbol", "SYMBOL", "This symbol may stay undefined", |o, v| {
        add(&mut o.guards.may_stay_undefined, v.string()?)
    }),
    Spec::flag("warn-unresolved-symbols", "Undefined symbols are warnings", |o| o.unresolved = Unresolved::Warn),
    Spec::flag("error-unresolved-symbols", "Undefined symbols are errors (the default)", |o| {
        o.unresolved = Unresolved::Error
    }),
    Spec::flag("warn-common", "Warn when a common symbol meets another definition", |o| o.warns_of_common = true),
    Spec::value("hash-size", "COUNT", "Order common symbols and GOT slots as GNU ld does with this option", |o, v| {
        set(&mut o.hash_size, Some(v.number()?))
    }),
    Spec::flag("reduce-memory-overheads", "The same as --hash-size=1021, unless that option is given", |o| {
        o.hash_size.get_or_insert(1021);
    }),
    Spec::optional("sort-common", "ORDER", "Order common symbols by alignment: descending or ascending", |o, v| {
        let orders = [("descending", CommonOrder::Descending), ("ascending", CommonOrder::Ascending)];
        set(&mut o.common_order, Some(v.map_or(Ok(CommonOrder::Descending), |v| v.choice(&orders))?))
    }),
];

const LAYOUT: &[Spec<Options>] = &[
    Spec::flag("gc-sections", "Remove the sections that nothing refers to", |o| o.collects_garbage = true),
    Spec::flag("no-gc-sections", "Keep them (the default)", |o| o.collects_garbage = false),
    Spec::flag("gc-keep-exported", "Keep every global symbol that is not hidden", |o| o.keeps_exported = true),
    Spec::value("section-start", "SECTION=ADDRESS", "Place an output section", |o, v| {
        let (name, start) = v.text()?.split_once('=').ok_or("the form is SECTION=ADDRESS")?;
        add(&mut o.section_starts, (name.to_owned(), address(start)?))
    }),
    Spec::value("Ttext", "ADDRESS", "Place .text", |o, v| section_start(o, "text", v)),
    Spec::value("Tdata", "ADDRESS", "Place .data", |o, v| section_start(o, "data", v)),
    Spec::value("Tbss", "ADDRESS", "Place .bss", |o, v| section_start(o, "bss", v)),
    Spec::value("Ttext-segment image-base", "ADDRESS", "Where the default script starts", |o, v| {
        segment_start(o, "text-segment", v)
    }),
    Spec::value("Trodata-segment", "ADDRESS", "Where the default script starts a segment of read-only data", |o, v| {
        segment_start(o, "rodata-segment", v)
    }),
    Spec::optional(
        "unique",
        "PATTERN",
        "Give each input section that matches, or else each orphan, its own output section",
        |o, v| match v {
            Some(pattern) => add(&mut o.sections.unique.patterns, Glob::new(pattern.text()?)),
            None => set(&mut o.sections.unique.covers_orphans, true),
        },
    ),
    Spec::value("Tldata-segment", "ADDRESS", "x86-64: where the default script starts large data", |o, v| {
        segment_start(o, "ldata-segment", v)
    }),
    Spec::value("sort-section", "KEY", "Sort every section pattern by name or by alignment", |o, v| {
        set(&mut o.section_sort, Some(v.choice(&[("name", Sort::Name), ("alignment", Sort::Alignment)])?))
    }),
    Spec::value("orphan-handling", "MODE", "For sections that no rule takes: place, warn, error or discard", |o, v| {
        use OrphanHandling::{Discard, Error, Place, Warn};
        set(&mut o.orphans, v.choice(&[("place", Place), ("warn", Warn), ("error", Error), ("discard", Discard)])?)
    }),
    Spec::flag("enable-non-contiguous-regions", "A section that does not fit goes to its next matching rule", |o| {
        o.spills_between_regions = true
    }),
    Spec::flag("enable-non-contiguous-regions-warnings", "Warn of each section that has such a further rule", |o| {
        o.guards.warns_of_further_rules = true
    }),
    Spec::flag("check-sections", "Refuse overlapping sections (the default)", |o| o.skips_section_checks = false),
    Spec::flag("no-check-sections", "Allow them", |o| o.skips_section_checks = true),
    Spec::flag("relax", "Shorten instruction sequences (the default)", |o| o.skips_relaxation = false),
    Spec::flag("no-relax", "Leave them", |o| o.skips_relaxation = true),
    Spec::value("dialect", "LINKER", "Read scripts as `gnu` ld does (the default) or as `lld` does", |o, v| {
        o.dialect = match v.text()? {
            "gnu" => Dialect::GNU,
            "lld" => Dialect::LLD,
            other => return Err(format!("`{other}` is neither `gnu` nor `lld`")),
        };
        Ok(())
    }),
    Spec::flag("relax-gp", "RISC-V: reach data through gp (the default, except in lld's dialect)", |o| {
        (o.skips_gp_relaxation, o.asks_for_gp_relaxation) = (false, true)
    }),
    Spec::flag("no-relax-gp", "RISC-V: leave gp alone", |o| o.skips_gp_relaxation = true),
    Spec::flag("n nmagic", "Do not align segments to pages", |o| {
        (o.paging, o.mode.is_static) = (Paging::Unpaged, true)
    }),
    Spec::flag("N omagic", "The same, and make .text writable", |o| {
        (o.paging, o.mode.is_static) = (Paging::WritableText, true)
    }),
    Spec::flag("no-omagic", "Align segments to pages (the default)", |o| o.paging = Paging::Paged),
    Spec::value("z", "KEYWORD", "Apply a keyword, such as now, relro or max-page-size=N", keywords::apply),
];

const OUTPUT: &[Spec<Options>] = &[
    Spec::value("o output", "FILE", "The output file; a.out by default", |o, v| set(&mut o.output, Some(v.path()))),
    Spec::value("oformat", "FORMAT", "binary, ihex, srec, or the target's ELF format", |o, v| {
        set(&mut o.format, Some(v.string()?))
    }),
    Spec::value("also", "FILE", "Write the image as FILE.bin, .hex, .srec or .uf2 too; may repeat", |o, v| {
        o.also.add(v)
    }),
    Spec::value("uf2-family", "NAME", "The chip that a .uf2 file is for, such as RP2040, or its number", |o, v| {
        o.also.set_family(&v.string()?)
    }),
    Spec::flag("EB", "Link big-endian objects, and take the second format of OUTPUT_FORMAT", |o| {
        o.is_big_endian = Some(true)
    }),
    Spec::flag("EL", "Link little-endian objects, and take the third", |o| o.is_big_endian = Some(false)),
    Spec::flag("s strip-all", "Leave out symbols and debug information", |o| o.strip = Strip::All),
    Spec::flag("S strip-debug", "Leave out debug information", |o| o.strip = Strip::Debug),
    Spec::flag("x discard-all", "Leave out local symbols", |o| o.discard = Some(Discard::Locals)),
    Spec::flag("X discard-locals", "Leave out the assembler's temporary symbols (the default)", |o| {
        o.discard = Some(Discard::Temporaries)
    }),
    Spec::flag("discard-none", "Keep all local symbols", |o| o.discard = Some(Discard::Nothing)),
    Spec::optional(
        "build-id",
        "STYLE",
        "Add a build id: default or sha1 (20 bytes), md5 (16), fast (8), uuid (16, random), 0xHEX or none",
        |o, v| set(&mut o.build_id, build_id(v.map_or(Ok("default"), Value::text)?)?),
    ),
    Spec::flag("eh-frame-hdr", "Add the index that unwinders search", |o| o.has_eh_frame_hdr = true),
    Spec::flag("no-eh-frame-hdr", "Add none (the default)", |o| o.has_eh_frame_hdr = false),
    Spec::flag(
        "ld-generated-unwind-info",
        "x86: describe the PLT in `.eh_frame`, for profilers and signal handlers",
        |o| o.asks_for_plt_unwind_info = true,
    ),
    Spec::flag("no-ld-generated-unwind-info", "Do not (the default); exceptions do not need it", |o| {
        o.asks_for_plt_unwind_info = false
    }),
    Spec::flag("q emit-relocs", "Keep the relocations in the output", |o| o.emits_relocations = true),
    Spec::value("threads", "COUNT", "How many threads to use; by default one for each core", |o, v| {
        set(
            &mut o.threads,
            Some(NonZeroUsize::new(v.number()?.min(1024) as usize).ok_or("at least one thread is needed")?),
        )
    }),
    Spec::flag("no-threads", "Use one thread", |o| o.threads = Some(NonZeroUsize::MIN)),
    Spec::flag("no-fork", "Run as one process; by default a child frees the memory after the link has returned", |o| {
        o.stays_attached = true
    }),
];

const ARM: &[Spec<Options>] = &[
    Spec::flag("be8", "Make the instructions of a big-endian image little-endian", |o| o.arm.is_be8 = true),
    Spec::flag("target1-abs", "R_ARM_TARGET1 is absolute (the default)", |o| o.arm.target1_is_relative = false),
    Spec::flag("target1-rel", "R_ARM_TARGET1 is relative", |o| o.arm.target1_is_relative = true),
    Spec::value("target2", "TYPE", "R_ARM_TARGET2 is rel, abs or got-rel", |o, v| {
        set(
            &mut o.arm.target2,
            Some(v.choice(&[
                ("rel", Target2::Relative),
                ("abs", Target2::Absolute),
                ("got-rel", Target2::GotRelative),
            ])?),
        )
    }),
    Spec::flag(
        "long-plt",
        "In a static link, IFUNC stubs reach their slots at any distance, as all other stubs do",
        |o| o.arm.has_long_plt = true,
    ),
    Spec::value(
        "thumb-entry",
        "SYMBOL",
        "The entry point, which is Thumb code even if its symbol does not say so",
        |o, v| {
            o.arm.enters_in_thumb = true;
            set(&mut o.entry, Some(v.string()?))
        },
    ),
    Spec::flag("use-blx", "Call between Arm and Thumb with BLX, whatever the architecture", |o| o.arm.uses_blx = true),
    Spec::flag("fix-arm1176", "Avoid BLX on Armv5 and Armv6, for an ARM1176 erratum (default)", |o| {
        o.arm.trusts_arm1176 = false
    }),
    Spec::flag("no-fix-arm1176", "Use BLX from Armv5 on", |o| o.arm.trusts_arm1176 = true),
    Spec::flag("fix-cortex-a8", "Work around the Cortex-A8 branch erratum (default for Armv7-A)", |o| {
        o.arm.fixes_cortex_a8 = Some(true)
    }),
    Spec::flag("no-fix-cortex-a8", "Do not work around it", |o| o.arm.fixes_cortex_a8 = Some(false)),
    Spec::flag("pic-veneer", "Use position-independent veneers", |o| o.arm.has_pic_veneers = true),
    Spec::flag("fix-v4bx", "Replace BX by MOV PC, for Armv4", |o| o.arm.fixes_v4bx = true),
    Spec::flag("fix-v4bx-interworking", "Replace it by a branch to code that uses BX only for a Thumb address", |o| {
        (o.arm.fixes_v4bx, o.sections.errata.interworks_on_v4) = (true, true)
    }),
    Spec::value(
        "vfp11-denorm-fix",
        "MODE",
        "Work around the VFP11's erratum: none (the default), scalar or vector",
        |o, v| {
            set(
                &mut o.sections.errata.vfp11_reach,
                v.choice(&[("none", None), ("scalar", Some(1)), ("vector", Some(2))])?,
            )
        },
    ),
    Spec::optional(
        "fix-stm32l4xx-629360",
        "LOADS",
        "Work around the STM32L4's erratum on loads of more than eight words: default, all or none",
        |o, v| {
            let loads = [("default", Some(8)), ("all", Some(0)), ("none", None)];
            set(&mut o.sections.errata.longest_load, v.map_or(Ok(Some(8)), |v| v.choice(&loads))?)
        },
    ),
    Spec::value(
        "stub-group-size",
        "BYTES",
        "How much code shares one group of veneers; if negative, only code before it",
        |o, v| {
            let digits = v.0.strip_prefix(b"-");
            let size = Value(digits.map_or(v.0, Into::into)).number()?.min(1 << 32) as i64;
            set(&mut o.arm.stub_group_size, Some(if digits.is_some() { -size } else { size }))
        },
    ),
    Spec::flag("no-merge-exidx-entries", "Keep neighbouring unwind entries that are equal", |o| {
        o.arm.keeps_equal_exidx_entries = true
    }),
    Spec::flag("no-enum-size-warning", "Do not warn of objects with different enum sizes", |o| {
        o.arm.allows_enum_size_mismatch = true
    }),
    Spec::flag("no-wchar-size-warning", "Do not warn of objects with different wchar_t sizes", |o| {
        o.arm.allows_wchar_size_mismatch = true
    }),
    Spec::flag("cmse-implib", "TrustZone: the import libraries list a secure image's gateways", |o| {
        o.arm.is_cmse_implib = true
    }),
    Spec::value("in-implib", "FILE", "Keep the secure gateways where this import library has them", |o, v| {
        set(&mut o.arm.in_implib, Some(v.path()))
    }),
    Spec::value("out-implib", "FILE", "Write an import library", |o, v| set(&mut o.arm.out_implib, Some(v.path()))),
    Spec::flag("fix-cortex-a53-835769", "Work around the Cortex-A53's multiply-accumulate erratum", |o| {
        o.arm.fixes_835769 = true
    }),
    Spec::optional("fix-cortex-a53-843419", "HOW", "Work around its ADRP erratum: full, adr or adrp", |o, v| {
        let ways = [("full", (true, true)), ("adr", (true, false)), ("adrp", (false, true))];
        set(&mut o.arm.fixes_843419, v.map_or(Ok((true, true)), |v| v.choice(&ways))?)
    }),
];

const LISTINGS: &[Spec<Options>] = &[
    Spec::value("Map", "FILE", "Write a link map in GNU ld's format; `%` stands for the output's path", |o, v| {
        set(&mut o.map, Some(v.path()))
    }),
    Spec::flag("M print-map", "Print the link map", |o| o.map = Some("-".into())),
    Spec::flag("print-map-discarded", "The map lists the sections that are left out (the default)", |o| {
        o.sections.hides_discarded = false
    }),
    Spec::flag("no-print-map-discarded", "It does not", |o| o.sections.hides_discarded = true),
    Spec::flag("cref", "Add a table of who defines and who uses each symbol", |o| o.prints_cross_references = true),
    Spec::optional("demangle", "STYLE", "Spell C++ and Rust names as in the source (the default)", |o, _| {
        set(&mut o.lists_mangled_names, false)
    }),
    Spec::flag("no-demangle", "Leave them mangled in the map and in that table; messages always spell them out", |o| {
        o.lists_mangled_names = true
    }),
    Spec::flag("print-memory-usage", "Print how full each region is", |o| o.prints_memory_usage = true),
    Spec::optional("print-gc-sections", "FILE", "List the sections that are removed", |o, v| {
        o.prints_garbage = true;
        set(&mut o.lld.listings.garbage, v.map(Value::path))
    }),
    Spec::flag("no-print-gc-sections", "Do not list them (the default)", |o| o.prints_garbage = false),
    Spec::value("report", "FILE", tsugi_report::Destinations::HELP, |o, v| o.reports.add(v)),
    Spec::value("lint", "NAME", "Run these lints too; `all` is every lint", |o, v| o.lints.set(v.text()?, Level::Warn)),
    Spec::value("no-lint", "NAME", "Silence the lints or warnings of these names", |o, v| {
        o.lints.set(v.text()?, Level::Off)
    }),
    Spec::value("deny", "NAME", "Fail the link on a lint or a warning of these names", |o, v| {
        o.lints.set(v.text()?, Level::Deny)
    }),
    Spec::value("diagnostics-format", "FORMAT", "`text`, or `json` for one object on each line", |_, v| {
        tsugi_base::diagnostics::choose_format(v.text()?)
    }),
    Spec::optional("color-diagnostics", "WHEN", "always, never, or auto: on a terminal, without NO_COLOR", |_, v| {
        tsugi_base::colour::choose(v)
    }),
    Spec::flag("no-color-diagnostics", "Never colour messages", |_| tsugi_base::colour::forbid()),
    Spec::flag("t trace", "List the files that are linked", |o| o.traces_files = true),
    Spec::value("y trace-symbol", "SYMBOL", "List the files that mention a symbol", |o, v| {
        add(&mut o.traced_symbols, v.string()?)
    }),
    Spec::optional("verbose", "LEVEL", "Print the version, the default script if it is used, and the files", |o, _| {
        (o.prints_version, o.traces_files) = (true, true);
        set(&mut o.is_verbose, true)
    }),
    Spec::value("dependency-file", "FILE", "Write the files that were read, as a Make rule", |o, v| {
        set(&mut o.dependency_file, Some(v.path()))
    }),
    Spec::flag("fatal-warnings", "A warning fails the link", |o| o.fatal_warnings = true),
    Spec::flag("no-fatal-warnings", "It does not (the default)", |o| o.fatal_warnings = false),
    Spec::flag("time", "Print what each pass cost", |o| o.prints_time = true),
    Spec::flag("print-output-format", "Print the target's name for OUTPUT_FORMAT", |o| o.prints_format = true),
    Spec::flag("print-sysroot", "Print the sysroot, if there is one", |o| o.prints_sysroot = true),
    Spec::flag("help target-help", "Print the options", |o| o.prints_help = true),
    Spec::flag("v V", "Print the version, then link", |o| o.prints_version = true),
    Spec::flag("version", "Print the version", |o| (o.prints_version, o.stops_after_version) = (true, true)),
];

const IGNORED: &[Spec<Options>] = &[
    Spec::ignored("O", Takes::Value, "The output is the same at every level"),
    Spec::ignored("g Qy nostartfiles", Takes::Nothing, "They change nothing in an executable"),
    // Without a number, GNU ld reads `-G` as `-shared`, and what follows it is an input.
    Spec::value("G gpsize", "BYTES", "It concerns other processors", |_, v| v.number().map(drop)),
    Spec::ignored("A architecture", Takes::Value, "It concerns other processors"),
    Spec::ignored("max-cache-size", Takes::Value, "It tunes GNU ld's own use of memory"),
    Spec::ignored("warn-once", Takes::Nothing, "Each undefined symbol is reported once anyway"),
    Spec::ignored("no-warn-search-mismatch", Takes::Nothing, "It turns off a warning that is not given"),
    Spec::ignored("no-keep-memory stats", Takes::Nothing, "They tune GNU ld's own use of memory"),
    Spec::ignored("flto", Takes::OptionalValue, "It is meant for the compiler"),
    Spec::ignored("flto-partition fuse-ld", Takes::Value, "They are meant for the compiler"),
    Spec::ignored("assert", Takes::Value, "GNU ld ignores it too"),
    Spec::ignored("qmagic map-whole-files no-map-whole-files", Takes::Nothing, "GNU ld ignores them too"),
    Spec::ignored(
        "strip-discarded no-strip-discarded",
        Takes::Nothing,
        "With either, GNU ld lists no symbol of a discarded ELF section",
    ),
    Spec::ignored(
        "embedded-relocs warn-multiple-gp warn-alternate-em warn-constructors",
        Takes::Nothing,
        "They concern other processors and formats",
    ),
    Spec::ignored(
        "ctf-variables no-ctf-variables",
        Takes::Nothing,
        "They tune the merging of `.ctf` sections, which are only joined",
    ),
    Spec::ignored("ctf-share-types", Takes::Value, "So does this"),
];

const REFUSED: &[Spec<Options>] = &[
    Spec::refused("c mri-script", Takes::Value, "MRI's command language is obsolete; write a linker script"),
    Spec::refused(
        "split-by-file split-by-reloc",
        Takes::OptionalValue,
        "it is obsolete, and served the limits of COFF",
    ),
    Spec::refused("task-link", Takes::Value, "it is obsolete, and served COFF; use -r"),
    Spec::refused("force-exe-suffix", Takes::Nothing, "it is obsolete, and served Windows; name the file with -o"),
    Spec::refused("traditional-format", Takes::Nothing, "it is obsolete, and served the debugger of SunOS"),
    Spec::refused("version-exports-section", Takes::Value, "it is obsolete; use --version-script"),
];
