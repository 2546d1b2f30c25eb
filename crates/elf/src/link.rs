//! The passes of a link, in order.

use std::path::Path;

use tsugi_base::timing::Timer;
use tsugi_base::{Diagnostic, Diagnostics, Result, diagnostics};
use tsugi_layout::{Layout, Matcher, Settings};

use crate::dynamic::Dynamic;
use crate::edits::{Edits, Frames};
use crate::input::{self, Item, Loaded, Requests};
use crate::lay_out::{self, Placement};
use crate::options::{Options, OutputKind};
use crate::rehearsal::Rehearsal;
use crate::resolve::{self, LtoSettings, Resolved};
use crate::sections::Inputs;
use crate::target::{Machine, Target};
use crate::write::{self, Image};
use crate::{
    arch, dialect, dynamic, explain, faults, gc, got, icf, ledger, listings, lto, notes, relocatable, report, scan,
};

pub fn link(options: &Options, diagnostics: &Diagnostics) -> Result<()> {
    let timer = Timer::start();
    let mut requests = Requests::default();
    let loaded = timer.pass("load", || input::load(options, &mut requests, diagnostics));
    let output = options.output.clone().or_else(|| requests.output.clone()).unwrap_or_else(|| "a.out".into());
    let outcome = ledger::add_files(loaded, &mut requests, &output, options).and_then(|loaded| {
        passes(loaded, &requests, &output, options, &timer, diagnostics)
            .inspect_err(|_| ledger::complete_after_failure(options))
    });
    if options.prints_time {
        diagnostics::print(&timer.table());
    }
    outcome
}

fn passes(
    loaded: Loaded,
    requests: &Requests,
    output: &Path,
    options: &Options,
    timer: &Timer,
    diagnostics: &Diagnostics,
) -> Result<()> {
    let Loaded { target, format, items, archives, mut program } = loaded;
    program.dialect = dialect::applied(options.dialect, &program);
    let (named_entry, default_entry) =
        (options.entry.as_ref().or(requests.entry.as_ref()), dialect::entry(&program, options));
    let entry = named_entry.or(default_entry.as_ref());
    let roots: Vec<&str> = options
        .undefined
        .iter()
        .chain(&options.required)
        .chain(&requests.externs)
        .chain(entry)
        .map(String::as_str)
        .collect();
    let matcher = Matcher::new(&program)?;
    let is_dynamic =
        options.dynamic.kind != OutputKind::Executable || items.iter().any(|item| matches!(item, Item::Shared(_)));
    let mut layout = Layout::new(program, settings(target, is_dynamic, options));

    let lto = LtoSettings { job: lto::job(options, output, diagnostics), matcher: &matcher, requests };
    let Resolved { files, symbols, duplicates, compiled, is_finished } = timer.pass("resolve symbols", || {
        resolve::resolve(target, (items, &archives), &roots, &mut layout, &lto, options, diagnostics)
    })?;
    if is_finished {
        return Ok(());
    }
    let mut inputs =
        timer.pass("match sections", || Inputs::new(target, files, symbols, &matcher, options, diagnostics))?;
    lto::trace(&mut inputs, &compiled, &matcher, options);
    listings::trace(&inputs, options);
    let as_loaded = options.lints.runs(tsugi_report::lint::PORTABILITY).then(|| layout.clone());
    let mut edits = Edits::default();
    lay_out::settle_constants(&mut inputs, &edits, &mut layout, diagnostics)?;
    faults::report_duplicates(&duplicates, &inputs, &layout, &matcher, diagnostics);
    faults::report_library_warnings(&inputs, diagnostics);
    let exports =
        timer.pass("choose exports", || dynamic::decide(&mut inputs, &layout, requests, options, diagnostics))?;
    let mut cpu = timer.pass("merge attributes", || arch::cpu(&inputs, options, diagnostics))?;
    let mut frames = timer.pass("parse unwind tables", || Frames::parse(&inputs));

    let start = inputs.symbols.find(entry.map_or(write::DEFAULT_ENTRY, String::as_str));
    let hooks = options.dynamic.start_and_end().into_iter().filter(|_| !options.sections.is_relocatable);
    let named = roots.iter().copied().chain(hooks).filter_map(|name| inputs.symbols.find(name));
    let kept: Vec<_> = named.chain(start).chain(cpu.roots()).chain(exports.iter().map(|export| export.0)).collect();
    let mut live = timer.pass("collect garbage", || {
        gc::live_sections(&inputs, &frames, &kept, &layout, (&matcher, &inputs.matches), options)
    });
    timer.pass("fold sections", || {
        icf::fold(&mut inputs, &mut live, (&frames, &kept), (&matcher, &layout.program), options)
    });
    lto::keep_early_debug_sections(&inputs, &compiled, &mut live);
    lto::report_lost(&inputs, &compiled, &live, (&matcher, &layout.program), diagnostics);
    let notes = notes::add(&mut inputs, &mut live, &*cpu, (&matcher, &layout.program), options, diagnostics);
    if options.sections.is_relocatable {
        let (matcher, frames, notes, cpu, kept) = (&matcher, &frames, &notes, &*cpu, &kept[..]);
        let partial = relocatable::Partial { inputs, layout, live, matcher, frames, notes, cpu, kept };
        return timer
            .pass("join objects", || relocatable::link(partial, (format, requests, output), options, diagnostics));
    }
    let mut needs = timer.pass("scan relocations", || scan::needs(&inputs, &live, &*cpu, &layout, &matcher, options));
    let demands = std::mem::take(&mut needs.demands);
    let got = timer.pass("plan the GOT", || got::Got::plan(&mut inputs, needs, &*cpu, &matcher));
    let dynamic = timer.pass("plan dynamic tables", || {
        let name = output.file_name().unwrap_or_default().as_encoded_bytes();
        Dynamic::plan((&mut inputs, &matcher), (exports, demands), (&got, &notes), requests, name, options, diagnostics)
    })?;
    check_plt_unwind_info(&inputs, options)?;
    cpu.add_sections(&mut inputs, &matcher, &layout.program)?;

    let gathered = inputs.sections.len();
    let mut placement = Placement { inputs: &mut inputs, edits: &mut edits, layout: &mut layout, options, diagnostics };
    timer.pass("place sections", || placement.gather(&live, &matcher))?;

    timer.pass("merge strings", || placement.merge());
    let file = timer.pass("assign addresses", || placement.settle(&mut *cpu, &mut frames, &notes))?;

    let finals = timer.pass("value symbols", || placement.addresses().all_globals());
    let image =
        Image::new(options, (&inputs, &edits, &finals), &layout, &file, (&frames, &got, &notes, &dynamic), &*cpu);
    check_required(&image, diagnostics);
    let written = timer.pass("write", || write::output(&image, format, entry, output, diagnostics));
    let rehearsal = Rehearsal { image: &image, live: &live, kept: &kept, gathered, loaded: as_loaded.as_ref() };
    timer.pass("lint", || explain::lint(&rehearsal, &matcher, named_entry.is_some(), diagnostics));
    // A map helps most when the link has failed.
    timer.pass("listings", || listings::write(&image, &live, requests, output))?;
    let reasons = report::Reasons { live: &live, matcher: &matcher, kept: &kept, entry: start };
    let written = written.and_then(|written| diagnostics.check_before_output(options.fatal_warnings).map(|()| written));
    timer.pass("report", || report::write(&image, &reasons, output, written.is_err(), diagnostics))?;
    let written = written?;
    cpu.write_side_files(&image)?;
    timer.pass("commit", || written.commit());
    tsugi_sys::process::abandon((inputs, edits, layout, frames, finals));
    Ok(())
}

pub fn check_required(image: &Image<'_>, diagnostics: &Diagnostics) {
    for name in image.options.required.iter().filter(|name| image.addresses.of_name(name).is_none()) {
        diagnostics.report(Diagnostic::error(format!("required symbol `{name}` is not defined")));
    }
}

/// GNU ld describes the PLT only on x86-64.
fn check_plt_unwind_info(inputs: &Inputs, options: &Options) -> Result<()> {
    if options.asks_for_plt_unwind_info && inputs.target.machine == Machine::X86_64 && !inputs.stubs.is_empty() {
        let error =
            Diagnostic::error("`--ld-generated-unwind-info` is not supported: the PLT gets no unwind information");
        return Err(error.note("exceptions do not need it; leave the option out").into());
    }
    Ok(())
}

fn settings(target: Target, is_dynamic: bool, options: &Options) -> Settings {
    let max_page_size =
        options.max_page_size.unwrap_or(target.max_page_size().max(options.common_page_size.unwrap_or(0)));
    Settings {
        max_page_size,
        common_page_size: options.common_page_size.unwrap_or(0x1000).min(max_page_size),
        has_relro: options.has_relro.unwrap_or(target.is_linux || is_dynamic),
        refuses_relro: options.has_relro == Some(false),
        segment_starts: options.segment_starts.clone(),
        spills_between_regions: options.spills_between_regions,
        emits_relocations: options.emits_relocations,
        has_small_data: target.machine == Machine::RiscV,
        trap: dialect::trap(target.machine),
        placeholders: dialect::placeholders(target),
    }
}
