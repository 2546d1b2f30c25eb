//! The options that lld has and GNU ld 2.40 has not. They work in both dialects.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use object::elf;
use tsugi_base::diagnostics::{self, Severity};
use tsugi_base::options::{Applied, Spec, Takes, Value};
use tsugi_base::{Result, bail};
use tsugi_script::glob::Glob;

use super::table::{add, set};
use super::{Argument, Compression, Options, Paging, call_graph};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shuffle {
    Reverse,
    Seeded(u64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TagChecks {
    Synchronous,
    Asynchronous,
}

/// What Android's loader is told about the memory tagging extension.
#[derive(Default)]
pub struct MemoryTags {
    pub checks: Option<TagChecks>,
    pub covers_heap: bool,
    pub covers_stack: bool,
}

/// The files that explain a link. `-` is standard output.
#[derive(Default)]
pub struct Listings {
    pub extractions: Option<PathBuf>,
    pub archives: Option<PathBuf>,
    pub garbage: Option<PathBuf>,
    pub symbol_order: Option<PathBuf>,
    pub live_symbols: Vec<Glob>,
    traces_time: bool,
    time_trace: Option<PathBuf>,
    /// In microseconds.
    pub shortest_traced_pass: u64,
}

#[derive(Default)]
pub struct LldOptions {
    pub links_dependent_libraries: Option<bool>,
    pub remappings: Vec<(Glob, PathBuf)>,
    pub undefined_patterns: Vec<Glob>,
    pub keeps_commons: bool,
    pub forgets_uniqueness: bool,
    pub warns_of_back_references: bool,
    pub excused_archives: Vec<Glob>,
    pub warns_of_resolvers_in_changed_text: bool,

    pub joins_constants_with_code: bool,
    pub separates_unreadable_code: bool,
    pub hides_code: bool,
    pub separates_loads: bool,
    pub keeps_text_prefixes: bool,
    pub omits_stack_header: bool,
    pub openbsd_markers: [Option<elf::ProgramType>; 2],
    pub shuffles: Vec<(Glob, Shuffle)>,
    pub padding_seed: Option<u64>,
    pub call_graph_order: Vec<String>,

    pub has_gdb_index: bool,
    pub omits_section_table: bool,
    pub stores_version: bool,
    pub has_read_only_tags: bool,
    pub uses_android_tags: bool,
    /// Whether run-time relocations are asked to have addends.
    pub wants_explicit_addends: Option<bool>,
    pub packs_for_android: bool,
    pub relocates_calls_of_ifuncs: bool,
    pub lets_data_addresses_differ: bool,
    pub lets_function_addresses_differ: bool,
    pub split_stack_extra: Option<u32>,

    pub memory_tags: MemoryTags,
    /// The bits of the CPU's feature property that are cleared whatever the objects say.
    pub cleared_features: u32,
    pub authenticates_plt: bool,
    pub has_retpoline_plt: bool,
    /// `None` leaves the usual warning.
    pub unsigned_objects: Option<Option<Severity>>,
    pub unguarded_libraries: Option<Severity>,
    pub readable_code: Option<Severity>,

    pub listings: Listings,
    /// The options that were given and are only for some machines.
    pub(super) restricted: Vec<(String, &'static [elf::Machine])>,
}

impl LldOptions {
    pub fn check_machine(&self, machine: elf::Machine, description: &str) -> Result<()> {
        if let Some((option, _)) = self.restricted.iter().find(|(_, machines)| !machines.contains(&machine)) {
            bail!("`{option}` is for another processor than {description}");
        }
        Ok(())
    }

    /// The file to read in place of this one; `None` if that is `/dev/null`.
    pub fn remapped(&self, path: PathBuf) -> Option<PathBuf> {
        let matching = || self.remappings.iter().filter(|(from, _)| from.matches(path.as_os_str().as_encoded_bytes()));
        match matching().rfind(|(from, _)| from.is_literal()).or_else(|| matching().next()) {
            Some((_, to)) => (to != Path::new("/dev/null")).then(|| to.clone()),
            None => Some(path),
        }
    }

    fn add_remapping(&mut self, text: &[u8]) -> Applied {
        let form = || format!("`{}` is not of the form PATTERN=FILE", text.as_bstr());
        let (from, to) = text.split_once_str("=").filter(|(_, to)| !to.is_empty()).ok_or_else(form)?;
        add(&mut self.remappings, (Glob::new(Value(from.into()).text()?), Value(to.into()).path()))
    }
}

impl Listings {
    pub fn time_trace(&self, output: &Path) -> Option<PathBuf> {
        self.traces_time.then(|| self.time_trace.clone().unwrap_or_else(|| output.with_added_extension("time-trace")))
    }
}

/// Replaces each `%` and two hexadecimal digits by that byte.
pub(super) fn percent_decoded(text: &str) -> Result<String> {
    let mut parts = text.split('%');
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        let digits = part.get(..2).filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()));
        let Some(byte) = digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) else {
            bail!("option `--package-metadata`: two hexadecimal digits must follow each `%`")
        };
        bytes.extend([byte].iter().chain(&part.as_bytes()[2..]));
    }
    Ok(bytes.to_str_lossy().into())
}

fn add_shuffle(options: &mut Options, value: Value<'_>) -> Applied {
    let (pattern, seed) = value.text()?.rsplit_once('=').ok_or("the form is PATTERN=SEED")?;
    let shuffle = match if seed == "-1" { None } else { Some(Value(seed.into()).number()?) } {
        None => Shuffle::Reverse,
        Some(0) => Shuffle::Seeded(uuid::Uuid::new_v4().as_u64_pair().1),
        Some(seed) => Shuffle::Seeded(seed),
    };
    add(&mut options.lld.shuffles, (Glob::new(pattern), shuffle))
}

fn add_compression(options: &mut Options, value: Value<'_>) -> Applied {
    let (pattern, method) = value.text()?.rsplit_once('=').ok_or("the form is PATTERN=METHOD[:LEVEL]")?;
    let (method, level) = method.split_once(':').map_or((method, None), |(method, level)| (method, Some(level)));
    let methods = [("none", None), ("zlib", Some(Compression::Zlib)), ("zstd", Some(Compression::Zstd))];
    let method = Value(method.into()).choice(&methods)?;
    let highest = if method == Some(Compression::Zlib) { 9 } else { 22 };
    let level = level.map(|level| Value(level.into()).number()).transpose()?.map(|level| level.min(highest) as u32);
    add(&mut options.sections.compressed, (Glob::new(pattern), method, level))
}

pub const SPECS: &[Spec<Options>] = &[
    Spec::checked_flag(
        "start-lib",
        "Link the objects up to --end-lib only if they are needed, like an archive's",
        |o| {
            if std::mem::replace(&mut o.mode.is_member, true) { Err("it cannot be nested".into()) } else { Ok(()) }
        },
    ),
    Spec::checked_flag("end-lib", "End such a list", |o| {
        o.arguments.push(Argument::EndOfMembers);
        if std::mem::take(&mut o.mode.is_member) { Ok(()) } else { Err("there is no --start-lib before it".into()) }
    }),
    Spec::flag("dependent-libraries", "Link the libraries that objects name (the default in lld's dialect)", |o| {
        o.lld.links_dependent_libraries = Some(true)
    }),
    Spec::flag("no-dependent-libraries", "Do not", |o| o.lld.links_dependent_libraries = Some(false)),
    Spec::value("remap-inputs", "PATTERN=FILE", "Read FILE for each input that matches; /dev/null skips it", |o, v| {
        o.lld.add_remapping(v.0)
    }),
    Spec::value("remap-inputs-file", "FILE", "The same for each line of a file", |o, v| {
        o.sections.read_lines(v.path())?.iter().try_for_each(|line| o.lld.add_remapping(line))
    }),
    Spec::value("undefined-glob", "PATTERN", "Pull the symbols that match from archives, and keep them", |o, v| {
        add(&mut o.lld.undefined_patterns, Glob::new(v.text()?))
    }),
    Spec::flag("fortran-common", "A common symbol pulls in a member that initialises it (the default)", |o| {
        o.lld.keeps_commons = false
    }),
    Spec::flag("no-fortran-common", "It does not", |o| o.lld.keeps_commons = true),
    Spec::flag("gnu-unique", "Keep the binding `STB_GNU_UNIQUE` (the default)", |o| o.lld.forgets_uniqueness = false),
    Spec::flag("no-gnu-unique", "Make it `STB_GLOBAL`", |o| o.lld.forgets_uniqueness = true),
    Spec::flag("warn-backrefs", "In lld's dialect, warn when a file needs an archive that stands before it", |o| {
        o.lld.warns_of_back_references = true
    }),
    Spec::flag("no-warn-backrefs", "Do not (the default)", |o| o.lld.warns_of_back_references = false),
    Spec::value("warn-backrefs-exclude", "PATTERN", "Do not for these archives", |o, v| {
        add(&mut o.lld.excused_archives, Glob::new(v.text()?))
    }),
    Spec::flag("no-warn-common", "Undo --warn-common", |o| o.warns_of_common = false),
    Spec::flag("warn-ifunc-textrel", "Warn of IFUNC symbols beside dynamic relocations in read-only sections", |o| {
        o.lld.warns_of_resolvers_in_changed_text = true
    }),
    Spec::flag("no-warn-ifunc-textrel", "Do not (the default)", |o| o.lld.warns_of_resolvers_in_changed_text = false),
    Spec::flag("ignore-data-address-equality", "A program may copy a library's protected variable", |o| {
        o.lld.lets_data_addresses_differ = true
    }),
    Spec::flag("ignore-function-address-equality", "It may give a protected function an address of its own", |o| {
        o.lld.lets_function_addresses_differ = true
    }),
    Spec::value(
        "split-stack-adjust-size",
        "BYTES",
        "x86-64: what code of -fsplit-stack must have left to call other code; 16384 in lld's dialect",
        |o, v| set(&mut o.lld.split_stack_extra, Some(v.number()?.try_into().map_err(|_| "it is 4 GiB or more")?)),
    ),
    Spec::flag("rosegment", "Keep read-only data out of the code's segment", |o| {
        (o.lld.joins_constants_with_code, o.separates_code) = (false, Some(true))
    }),
    Spec::flag("no-rosegment", "Let them share one", |o| {
        (o.lld.joins_constants_with_code, o.separates_code) = (true, Some(false))
    }),
    Spec::flag(
        "xosegment",
        "In lld's dialect, under a script: keep execute-only code out of other code's segment",
        |o| o.lld.separates_unreadable_code = true,
    ),
    Spec::flag("no-xosegment", "Let them share one (the default)", |o| o.lld.separates_unreadable_code = false),
    Spec::flag("execute-only", "AArch64: make the code's segments unreadable", |o| {
        (o.lld.hides_code, o.separates_code) = (true, Some(true));
        o.lld.restricted.push(("--execute-only".into(), &[elf::EM_AARCH64]));
    }),
    Spec::flag("no-execute-only", "Leave them readable (the default)", |o| {
        o.lld.hides_code = false;
        o.lld.restricted.retain(|(option, _)| option != "--execute-only");
    }),
    Spec::flag("no-nmagic", "Undo --nmagic", |o| {
        if o.paging == Paging::Unpaged {
            o.paging = Paging::Paged;
        }
    }),
    Spec::flag("merge-exidx-entries", "Undo --no-merge-exidx-entries", |o| o.arm.keeps_equal_exidx_entries = false),
    Spec::value("call-graph-ordering-file", "FILE", "Put functions beside their callers: `FROM TO COUNT`", |o, v| {
        set(&mut o.lld.call_graph_order, call_graph::order(&o.sections.read_lines(v.path())?)?)
    }),
    Spec::value("print-symbol-order", "FILE", "Write that order, as --symbol-ordering-file takes it", |o, v| {
        set(&mut o.lld.listings.symbol_order, Some(v.path()))
    }),
    Spec::value(
        "shuffle-sections",
        "PATTERN=SEED",
        "Shuffle the sections that match, in each rule that does not sort; 0 is a random seed, and -1 reverses",
        add_shuffle,
    ),
    Spec::value(
        "randomize-section-padding",
        "SEED",
        "Put padding behind one in 16 sections of code or data",
        |o, v| set(&mut o.lld.padding_seed, Some(v.number()?)),
    ),
    Spec::flag("gdb-index", "Add the index with which GDB starts quickly", |o| o.lld.has_gdb_index = true),
    Spec::flag("no-gdb-index", "Add none (the default)", |o| o.lld.has_gdb_index = false),
    Spec::value(
        "compress-sections",
        "PATTERN=METHOD",
        "Compress the sections that match and are not loaded: none, zlib or zstd, and perhaps `:LEVEL`",
        add_compression,
    ),
    Spec::flag("enable-linker-version", "LINKER_VERSION in a script stores Tsugi's name and version", |o| {
        o.lld.stores_version = true
    }),
    Spec::flag("disable-linker-version", "It stores nothing (the default)", |o| o.lld.stores_version = false),
    Spec::flag("use-android-relr-tags", "Describe `.relr.dyn` by Android's own tags", |o| {
        o.lld.uses_android_tags = true
    }),
    Spec::flag("no-use-android-relr-tags", "By the standard ones (the default)", |o| o.lld.uses_android_tags = false),
    Spec::value("android-memtag-mode", "MODE", "AArch64: Android checks memory tags: sync, async or none", |o, v| {
        let modes = [("sync", Some(TagChecks::Synchronous)), ("async", Some(TagChecks::Asynchronous)), ("none", None)];
        o.lld.memory_tags.checks = v.choice(&modes)?;
        let option = (format!("--android-memtag-mode={}", v.0), &[elf::EM_AARCH64][..]);
        o.lld.restricted.extend(o.lld.memory_tags.checks.map(|_| option));
        Ok(())
    }),
    Spec::flag("android-memtag-heap", "With that option: tag the heap", |o| o.lld.memory_tags.covers_heap = true),
    Spec::flag("android-memtag-stack", "With that option: tag the stack", |o| o.lld.memory_tags.covers_stack = true),
    Spec::value("why-extract", "FILE", "List each archive member with the reference that pulled it in", |o, v| {
        set(&mut o.lld.listings.extractions, Some(v.path()))
    }),
    Spec::value("print-archive-stats", "FILE", "List how many members of each archive are linked", |o, v| {
        set(&mut o.lld.listings.archives, Some(v.path()))
    }),
    Spec::value("why-live", "PATTERN", "Print what keeps these symbols from being collected", |o, v| {
        add(&mut o.lld.listings.live_symbols, Glob::new(v.text()?))
    }),
    Spec::optional("time-trace", "FILE", "Write the passes' times for Chrome's viewer; OUTPUT.time-trace", |o, v| {
        o.lld.listings.traces_time = true;
        set(&mut o.lld.listings.time_trace, v.map(Value::path))
    }),
    Spec::value("time-trace-granularity", "MICROSECONDS", "Leave out shorter passes", |o, v| {
        set(&mut o.lld.listings.shortest_traced_pass, v.number()?)
    }),
    Spec::value(
        "error-limit",
        "COUNT",
        "Print this many errors and count the rest; 0 is all, 50 the default",
        |_, v| v.number().map(diagnostics::limit_errors),
    ),
    Spec::flag("vs-diagnostics", "Start each message as Visual Studio expects: `FILE(LINE): error: `", |_| {
        diagnostics::follow_visual_studio()
    }),
];

pub const IGNORED: &[Spec<Options>] = &[
    Spec::ignored("mmap-output-file no-mmap-output-file", Takes::Nothing, "They tune how lld writes its output"),
    Spec::ignored(
        "branch-to-branch no-branch-to-branch optimize-bb-jumps no-optimize-bb-jumps",
        Takes::Nothing,
        "They only let lld save some jumps",
    ),
    Spec::ignored(
        "call-graph-profile-sort bp-compression-sort bp-startup-sort irpgo-profile",
        Takes::Value,
        "They only tune the order of functions; --symbol-ordering-file sets one",
    ),
    Spec::ignored("bp-compression-sort-startup-functions verbose-bp-section-orderer", Takes::Nothing, "So do these"),
    Spec::ignored(
        "debug-names no-debug-names",
        Takes::Nothing,
        "`.debug_names` keeps an index for each object, which debuggers read as well",
    ),
    Spec::ignored(
        "toc-optimize no-toc-optimize pcrel-optimize no-pcrel-optimize no-power10-stubs",
        Takes::Nothing,
        "They concern PowerPC",
    ),
    Spec::ignored("power10-stubs", Takes::OptionalValue, "So does this"),
    Spec::ignored(
        "thinlto-distributor thinlto-distributor-arg thinlto-remote-compiler thinlto-remote-compiler-arg \
         thinlto-remote-compiler-prepend-arg",
        Takes::Value,
        "ThinLTO compiles the same code, but on this machine",
    ),
    Spec::ignored(
        "lto-aa-pipeline",
        Takes::Value,
        "It only chooses the alias analyses; the plugin runs the usual ones",
    ),
    Spec::ignored("lto-known-safe-vtables", Takes::Value, "It makes exceptions to a check that is not needed"),
];
