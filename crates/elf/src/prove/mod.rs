//! Holds a layout against its own machine code: `STACK_DEPTH`, `REACHES`, `REACHABLE_FROM` and the limits of stacks.
//!
//! The answers come from the final code, with its veneers and relaxations, while the layout that gives that code may
//! depend on them. So a copy of the draft is laid out on some premises, its code is analysed, and what is found
//! becomes the premises of the next round. Only the round whose premises hold is kept, with its messages.

mod code;
mod limits;
mod questions;
mod reachable;
mod sections;
mod start_up;

use tsugi_base::{Diagnostic, Diagnostics, Error, Result};
use tsugi_layout::{Premises, Program};
use tsugi_report::stack::HintsFile;

use self::code::Code;
use self::questions::Answers;
use self::start_up::StartUp;
use crate::addresses::{Edits, ScriptView};
use crate::job::Job;
use crate::load::Goal;
use crate::options::Options;
use crate::place::Placed;
use crate::select::Draft;
use crate::synthesise::Tables;
use crate::write::Writer;
use crate::{banks, rewrite, stack};

/// Two or three are usual.
const MAX_ROUNDS: usize = 16;

/// Stands for every answer if the script cannot be walked with zero, as when it divides by one.
const SECOND_GUESS: u64 = 256;

/// What a round has to say if it is the last.
struct Findings {
    premises: Premises,
    answers: Answers,
    start_up: StartUp,
    messages: Vec<Diagnostic>,
}

pub fn lay_out(
    mut draft: Draft,
    tables: &Tables,
    hints: Option<&HintsFile>,
    goal: &Goal,
    job: Job<'_>,
) -> Result<Placed> {
    if hints.is_none() && job.options.limits.with_functions_of(&draft.layout.program).is_empty() {
        return banks::lay_out(draft, tables, goal, job);
    }
    let (mut premises, mut changing, mut has_copies) = (Premises::default(), None, false);
    for round in 0..MAX_ROUNDS {
        let said = Diagnostics::default();
        let placed = assuming(&draft, &premises)
            .and_then(|draft| banks::lay_out(draft, tables, goal, Job { diagnostics: &said, ..job }));
        if placed.is_err() && round == 0 {
            premises.guess = SECOND_GUESS;
            continue;
        }
        let outcome = placed.and_then(|placed| {
            let examine = || examine(&placed, &draft, hints, tables, goal, job.options);
            Ok((job.timer.pass("analyse the stack", examine)?, placed))
        });
        let (found, placed) = outcome.inspect_err(|_| Answers::default().pass_on(&said, job.diagnostics))?;
        changing = found.answers.first_unlike(&premises);
        let has_all_moved = found.premises.reached == premises.reached;
        if has_all_moved && !has_copies && !found.start_up.moved.is_empty() {
            rewrite::make_second_copies(&mut draft, &found.start_up.moved, &found.start_up.callers);
            has_copies = true;
        } else if has_all_moved && changing.is_none() {
            found.answers.pass_on(&said, job.diagnostics);
            job.diagnostics.report_all(found.messages);
            return Ok(placed);
        }
        premises = found.premises;
    }
    let place = changing.or_else(|| Some(draft.layout.program.rules_by_reach().next()?.2.clone()));
    let error = Diagnostic::error(format!("the layout and its machine code do not settle in {MAX_ROUNDS} rounds"));
    let error = place.into_iter().fold(error, |error, place| error.at(place, "this keeps changing"));
    Err(error.note("its value moves or changes the code that it is computed from").into())
}

/// Under `-r` the code is not final.
pub fn refuse_for_object(program: &Program, options: &Options) -> Result<()> {
    match options.limits.with_functions_of(program).is_empty() {
        true => Ok(()),
        false => Err(unanswerable(program, options, "under -r the code is not final; ask in the last link")),
    }
}

fn unanswerable(program: &Program, options: &Options, reason: &str) -> Error {
    let needs = |asker: &str| Diagnostic::error(format!("`{asker}` needs an analysis of the code, but {reason}"));
    match program.analysed_functions().first() {
        Some(&(_, place)) => needs(&place.on_one_line()).at(place.clone(), ""),
        None if options.limits.0.is_empty() => needs("--stack-hints"),
        None => needs("--max-stack"),
    }
    .into()
}

fn assuming(draft: &Draft, premises: &Premises) -> Result<Draft> {
    let mut copy = draft.clone();
    let Draft { inputs, layout, .. } = &mut copy;
    layout.state.premises = premises.clone();
    layout.state.asked.clear();
    // The bounds of a region may depend on an answer. The warnings of this step have been given already.
    layout.settle_constants(
        &mut ScriptView::new(&inputs.symbols, &inputs.definitions, &Edits::default()),
        &Diagnostics::default(),
    )?;
    Ok(copy)
}

fn examine(
    placed: &Placed,
    draft: &Draft,
    hints: Option<&HintsFile>,
    tables: &Tables,
    goal: &Goal,
    options: &Options,
) -> Result<Findings> {
    let image = placed.image(&tables.got, options);
    let graph = stack::graph(&Writer::new(&image, &placed.file, &placed.draft, tables), goal);
    let mut graph = graph.map_err(|reason| unanswerable(&image.layout.program, options, &reason.to_string()))?;
    // A hint may match nothing because a symbol is undefined, which only the writing of the output reports.
    let mut messages = hints.and_then(|hints| hints.apply(&mut graph).err()).unwrap_or_default().0;

    let code = Code::new(&image, &graph);
    let (mut premises, answers) = (image.layout.state.premises.clone(), Answers::find(&code));
    premises.answers.extend(answers.values());
    messages.extend(reachable::extend(&mut premises.reached, &code, draft));
    let start_up = StartUp::find(&code, draft);
    messages.extend(start_up.complaints(&code));
    messages.extend(limits::check(&code));
    Ok(Findings { premises, answers, start_up, messages })
}
