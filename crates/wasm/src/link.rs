//! The passes of a link, in order.

use tsugi_base::timing::Timer;
use tsugi_base::{Diagnostics, Result, threads};
use tsugi_sys::process::abandon;

use crate::layout::{Layout, customs, exports, indices, losses, memory};
use crate::options::Options;
use crate::symbols::{self, lto};
use crate::{features, gc, icf, input, ledger, output, report, scan, startup, trace};

pub fn link(options: &Options, diagnostics: &Diagnostics, timer: &Timer) -> Result<()> {
    let paths: Vec<_> = options.inputs.iter().map(|input| input::find(options, input)).collect();
    let found: Vec<_> = paths.iter().flatten().cloned().collect();
    let input_bytes = found.iter().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum();
    if !threads::is_tiny_link(input_bytes) {
        tsugi_sys::process::detach();
    }
    threads::start(options.threads, input_bytes)?;
    let files = timer.pass("open", || input::open(options, paths, diagnostics));
    ledger::complete_inputs(&found, files.is_ok());
    let files = options.check().and(files)?;
    trace::tell(options, |text| trace::files(&files, text));

    let mut inputs = timer.pass("read symbols", || input::read(options, &files, diagnostics))?;
    let optimised = match inputs.has_bitcode() {
        true => timer.pass("optimise", || lto::optimise(options, &mut inputs, diagnostics))?,
        false => Some(lto::Earlier::default()),
    };
    let Some(earlier) = optimised else { return Ok(()) };
    let mut program = symbols::resolve(options, inputs, &earlier, diagnostics, timer)?;

    let mut live = timer.pass("gc", || gc::mark(&program));
    gc::undefine_empty_bounds(&mut program, &live);
    let folded =
        if options.fold_functions { timer.pass("icf", || icf::fold(&program, &live)) } else { icf::Folded::default() };
    report::removals(&program, &live, &folded);
    let features = timer.pass("features", || features::settle(&program, &live, diagnostics));
    let (needs, (memory, customs)) = timer.pass("scan and lay out", || {
        let lay_out = || rayon::join(|| memory::lay_out(&program, &live, &features), || customs::lay_out(&program));
        rayon::join(|| scan::relocations(&program, &live, &folded, diagnostics), lay_out)
    });
    let memory = memory?;
    startup::require(&program, &mut live, &needs, &memory, &features);
    let indices = timer.pass("number", || indices::assign(&program, &live, &folded, &needs))?;
    let exports = timer.pass("export", || exports::choose(&program, &live, &indices, &features, diagnostics));
    diagnostics.check()?;

    let fixed_at_load = needs.fixed_at_load;
    let layout = Layout { program: &program, live: &live, features, memory, indices, exports, customs, fixed_at_load };
    let plan = || rayon::join(|| output::plan(&layout), || losses::report(&layout, diagnostics)).0;
    let module = timer.pass("plan sections", plan)?;
    trace::tell(options, |text| report::outcome(&module, &folded, text));
    options.map.iter().try_for_each(|path| report::map(&module, path))?;
    let written = module.write(diagnostics, timer);
    if !options.reports.is_empty() {
        timer.pass("report", || options.reports.write(report::record(&module, &folded, written.is_err())))?;
    }
    written?;

    abandon(module);
    abandon(layout);
    abandon((live, program));
    abandon(files);
    Ok(())
}
