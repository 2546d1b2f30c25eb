//! The phases of a link, in order.

use tsugi_base::diagnostics::Severity;
use tsugi_base::timing::Timer;
use tsugi_base::{Diagnostics, Result, diagnostics};
use tsugi_report::lint::PORTABILITY;

use crate::job::Job;
use crate::load::{self, Goal, Loaded, Requests};
use crate::options::Options;
use crate::place::Trial;
use crate::what_if::{self, Alternative};
use crate::write::{self, Writer};
use crate::{banks, explain, ledger, prove, relocatable, resolve, rewrite, seal, select, stack, synthesise};

pub fn link(options: &Options, diagnostics: &Diagnostics) -> Result<()> {
    let job = Job { options, diagnostics, timer: &Timer::start() };
    let mut requests = Requests::default();
    let opened = job.timer.pass("load", || load::open(options, &mut requests, diagnostics));
    let output = requests.output_path(options);
    let time_trace = options.lld.listings.time_trace(&output);
    let outcome = ledger::add_files(opened, &mut requests, &output, options).and_then(|opened| {
        let outcome =
            Goal::new(opened, requests, output, options).and_then(|(goal, loaded)| phases(loaded, &goal, job));
        outcome.inspect_err(|_| ledger::complete_after_failure(options))
    });
    if options.guards.is_quiet {
        diagnostics.revise(|diagnostic| diagnostic.severity == Severity::Error);
    }
    if options.prints_time {
        diagnostics::print(&job.timer.table());
    }
    let trace = || job.timer.trace(options.lld.listings.shortest_traced_pass);
    outcome.and_then(|()| time_trace.map_or(Ok(()), |path| explain::causes::save(&path, &trace())))
}

fn phases(loaded: Loaded, goal: &Goal, job: Job<'_>) -> Result<()> {
    let (resolved, layout) = job.timer.pass("resolve symbols", || resolve::symbols(loaded, goal, job))?;
    if resolved.is_finished {
        return Ok(());
    }
    let hints = stack::hints(job.options)?;
    let as_loaded = job.options.lints.runs(PORTABILITY).then(|| layout.clone());
    let mut draft = select::sections(resolved, layout, goal, job)?;
    let alternative = Alternative::keep(&draft, goal, job);
    rewrite::code(&mut draft, &goal.matcher, |draft| what_if::taken_by_reach(draft, hints.as_ref(), goal, job), job);
    banks::prepare(&mut draft, goal, job)?;
    what_if::keep_far_loads(&mut draft, goal, job);
    let tables = synthesise::tables(&mut draft, goal, job)?;
    if job.options.sections.is_relocatable {
        prove::refuse_for_object(&draft.layout.program, job.options)?;
        return job.timer.pass("join objects", || relocatable::link(draft, &tables, goal, job));
    }
    let trial = as_loaded.map(|layout| Trial::new(&draft, layout));
    let mut placed = prove::lay_out(draft, &tables, hints.as_ref(), goal, job)?;
    alternative.into_iter().for_each(|alternative| alternative.compare(&mut placed, hints.as_ref(), goal, job));
    let trial = trial.map(|trial| trial.on_premises_of(&placed));
    seal::image(&mut placed, &tables, job);

    ledger::complete();
    let image = placed.image(&tables.got, job.options);
    let writer = Writer::new(&image, &placed.file, &placed.draft, &tables);
    let written = job.timer.pass("write", || write::output(&writer, goal, job.diagnostics));
    let analyse = || job.timer.pass("analyse for report", || stack::record(&writer, goal, hints.as_ref()));
    let stack = (!job.options.reports.is_empty()).then(analyse).transpose()?;
    let written = explain::link(written, &writer, &placed.draft, trial.as_ref(), stack, goal, job)?;
    writer.cpu.write_side_files(&image)?;
    job.timer.pass("commit", || written.commit());
    tsugi_sys::process::abandon(placed);
    Ok(())
}
