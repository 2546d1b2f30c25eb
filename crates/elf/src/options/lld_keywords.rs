//! The keywords of `-z` that lld has and GNU ld 2.40 has not.

use std::fmt::Write;

use object::elf::{self, Machine};
use tsugi_base::diagnostics::Severity;
use tsugi_base::options::{Applied, Value};

use super::Options;

const ANY: &[Machine] = &[];
const AARCH64: &[Machine] = &[elf::EM_AARCH64];
const RISCV: &[Machine] = &[elf::EM_RISCV];

/// Bits of each CPU's feature property.
const IBT: u32 = 1;
const SHSTK: u32 = 2;
const BTI: u32 = 1;
pub const GCS: u32 = 4;
const UNLABELED_PADS: u32 = 1;
const SHADOW_STACK: u32 = 2;
const LABELED_PADS: u32 = 4;

const PT_OPENBSD_WXNEEDED: elf::ProgramType = elf::ProgramType(0x65a3_dbe7);
const PT_OPENBSD_NOBTCFI: elf::ProgramType = elf::ProgramType(0x65a3_dbe8);

struct Keyword<Effect> {
    spellings: &'static str,
    machines: &'static [Machine],
    meaning: &'static str,
    effect: Effect,
}

type Plain = Keyword<fn(&mut Options)>;
/// One that takes `none`, `warning` or `error`.
type Report = Keyword<fn(&mut Options, Option<Severity>)>;

const fn plain(
    spellings: &'static str,
    machines: &'static [Machine],
    meaning: &'static str,
    effect: fn(&mut Options),
) -> Plain {
    Keyword { spellings, machines, meaning, effect }
}

const fn report(
    spellings: &'static str,
    machines: &'static [Machine],
    meaning: &'static str,
    effect: fn(&mut Options, Option<Severity>),
) -> Report {
    Keyword { spellings, machines, meaning, effect }
}

/// Of the bits in `mask`, forces some on and some off, and leaves the rest to the objects.
fn mark(options: &mut Options, mask: u32, on: u32, off: u32) {
    options.dynamic.forced_features = options.dynamic.forced_features & !mask | on;
    options.lld.cleared_features = options.lld.cleared_features & !mask | off;
}

const PADS: u32 = UNLABELED_PADS | LABELED_PADS;

const KEYWORDS: &[Plain] = &[
    plain("separate-loadable-segments", ANY, "As `separate-code`, and no two segments share a page of the file", |o| {
        (o.separates_code, o.lld.separates_loads) = (Some(true), true)
    }),
    plain("keep-text-section-prefix", ANY, "Without a script, `.text.hot` and its like stay sections", |o| {
        o.lld.keeps_text_prefixes = true
    }),
    plain("nokeep-text-section-prefix", ANY, "They go into `.text` (the default)", |o| {
        o.lld.keeps_text_prefixes = false
    }),
    plain("nognustack", ANY, "Write no `PT_GNU_STACK`", |o| o.lld.omits_stack_header = true),
    plain("nobtcfi", ANY, "Add `PT_OPENBSD_NOBTCFI`", |o| o.lld.openbsd_markers[0] = Some(PT_OPENBSD_NOBTCFI)),
    plain("wxneeded", ANY, "Add `PT_OPENBSD_WXNEEDED`", |o| o.lld.openbsd_markers[1] = Some(PT_OPENBSD_WXNEEDED)),
    plain("nosectionheader", ANY, "Write only the headers and what is loaded", |o| o.lld.omits_section_table = true),
    plain("sectionheader", ANY, "Write the sections too (the default)", |o| o.lld.omits_section_table = false),
    plain("rodynamic", ANY, "`.dynamic` is read-only, and has no `DT_DEBUG`", |o| o.lld.has_read_only_tags = true),
    plain("copyreloc", ANY, "Undo `nocopyreloc`", |o| o.dynamic.refuses_copies = false),
    plain("rel", ANY, "Run-time relocations have their addends in the words that they change", |o| {
        o.lld.wants_explicit_addends = Some(false)
    }),
    plain("rela", ANY, "They have them in their table", |o| o.lld.wants_explicit_addends = Some(true)),
    plain(
        "ifunc-noplt",
        &[elf::EM_X86_64, elf::EM_386, elf::EM_AARCH64],
        "x86 and AArch64: the loader relocates each call of an exported IFUNC symbol; it needs `notext`",
        |o| o.lld.relocates_calls_of_ifuncs = true,
    ),
    plain("force-ibt", &[elf::EM_X86_64, elf::EM_386], "x86: as `ibt`, and warn of objects without the mark", |o| {
        mark(o, IBT, IBT, 0);
        o.dynamic.doubted_features |= IBT;
    }),
    // Such a stub arrives by a return that matches no call.
    plain(
        "retpolineplt",
        &[elf::EM_X86_64],
        "x86-64: the PLT jumps by retpolines; the output is not marked for CET",
        |o| {
            mark(o, IBT | SHSTK, 0, IBT | SHSTK);
            o.lld.has_retpoline_plt = true;
        },
    ),
    plain("pac-plt", AARCH64, "AArch64: the PLT authenticates its slots", |o| o.lld.authenticates_plt = true),
    plain("nopac-plt", ANY, "It does not (the default)", |o| o.lld.authenticates_plt = false),
    plain("gcs=always", AARCH64, "AArch64: mark the output as fit for a guarded control stack", |o| {
        mark(o, GCS, GCS, 0)
    }),
    plain("gcs=never", AARCH64, "Never mark it", |o| mark(o, GCS, 0, GCS)),
    plain("gcs=implicit", AARCH64, "Mark it if every object is (the default)", |o| mark(o, GCS, 0, 0)),
    plain("zicfiss=always", RISCV, "RISC-V: mark the output as fit for a shadow stack", |o| {
        mark(o, SHADOW_STACK, SHADOW_STACK, 0)
    }),
    plain("zicfiss=never", RISCV, "Never mark it", |o| mark(o, SHADOW_STACK, 0, SHADOW_STACK)),
    plain("zicfiss=implicit", RISCV, "Mark it if every object is (the default)", |o| mark(o, SHADOW_STACK, 0, 0)),
    plain("zicfilp=unlabeled", RISCV, "RISC-V: mark the output as having landing pads without labels", |o| {
        mark(o, PADS, UNLABELED_PADS, LABELED_PADS)
    }),
    plain("zicfilp=func-sig", RISCV, "As having them with labels", |o| mark(o, PADS, LABELED_PADS, UNLABELED_PADS)),
    plain("zicfilp=never", RISCV, "Never mark it", |o| mark(o, PADS, 0, PADS)),
    plain("zicfilp=implicit", RISCV, "Mark it if every object is (the default)", |o| mark(o, PADS, 0, 0)),
    plain(
        "lrodata-after-bss nolrodata-after-bss keep-data-section-prefix nokeep-data-section-prefix",
        ANY,
        "Ignored: they only tune the order of data. `.lrodata` always follows `.bss`",
        |_| {},
    ),
    plain("hazardplt", ANY, "Ignored: it concerns MIPS", |_| {}),
];

const REPORTS: &[Report] = &[
    report("bti-report", AARCH64, "AArch64: objects that are not marked for BTI", |o, level| {
        o.dynamic.report_features(BTI, level)
    }),
    report("gcs-report", AARCH64, "AArch64: objects that are not marked for a guarded control stack", |o, level| {
        o.dynamic.report_features(GCS, level)
    }),
    report("gcs-report-dynamic", AARCH64, "AArch64: libraries that are not, if the output is", |o, level| {
        o.lld.unguarded_libraries = level
    }),
    report("pauth-report", AARCH64, "AArch64: code without a schema, beside code that signs pointers", |o, level| {
        o.lld.unsigned_objects = Some(level)
    }),
    report(
        "execute-only-report",
        &[elf::EM_AARCH64, elf::EM_ARM],
        "Arm and AArch64: code that is not marked as execute-only",
        |o, level| o.lld.readable_code = level,
    ),
    report("zicfiss-report", RISCV, "RISC-V: objects that are not marked for a shadow stack", |o, level| {
        o.dynamic.report_features(SHADOW_STACK, level)
    }),
    report("zicfilp-unlabeled-report", RISCV, "RISC-V: the same for landing pads without labels", |o, level| {
        o.dynamic.report_features(UNLABELED_PADS, level)
    }),
    report("zicfilp-func-sig-report", RISCV, "RISC-V: the same for landing pads with labels", |o, level| {
        o.dynamic.report_features(LABELED_PADS, level)
    }),
];

fn find<'k, Effect>(table: &'k [Keyword<Effect>], word: &str) -> Option<&'k Keyword<Effect>> {
    table.iter().find(|keyword| keyword.spellings.split(' ').any(|spelling| spelling == word))
}

/// The value of any keyword that ends in `-report`.
pub fn report_level(text: &str) -> Result<Option<Severity>, String> {
    Value(text.into()).choice(&[("none", None), ("warning", Some(Severity::Warning)), ("error", Some(Severity::Error))])
}

pub fn apply(options: &mut Options, text: &str) -> Applied {
    let machines = if let Some(keyword) = find(KEYWORDS, text) {
        (keyword.effect)(options);
        keyword.machines
    } else if let Some((word, level)) = text.split_once('=')
        && let Some(keyword) = find(REPORTS, word)
    {
        let level = report_level(level)?;
        (keyword.effect)(options, level);
        if level.is_some() { keyword.machines } else { ANY }
    } else {
        return Err(format!("the keyword `{text}` is not supported"));
    };
    options.lld.restricted.extend((!machines.is_empty()).then(|| (format!("-z {text}"), machines)));
    Ok(())
}

/// Rows for the reference page.
pub fn reference() -> String {
    let mut text = String::new();
    for Keyword { spellings, meaning, .. } in KEYWORDS {
        let _ = writeln!(text, "| `{}` | {meaning} |", spellings.replace(' ', "`, `"));
    }
    for Keyword { spellings, meaning, .. } in REPORTS {
        let _ = writeln!(text, "| `{spellings}=LEVEL` | {meaning}: `none`, `warning` or `error` |");
    }
    text
}
