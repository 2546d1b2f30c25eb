//! Answers `STACK_DEPTH` and `REACHES`.

use std::sync::Arc;

use tsugi_base::diagnostics::Severity;
use tsugi_base::{Diagnostic, Diagnostics, units};
use tsugi_layout::Premises;
use tsugi_report::stack::wording;
use tsugi_script::{Place, Question};
use tsugi_stack::{FunctionId, Reach};

use super::code::Code;

/// To the questions that a layout has asked.
#[derive(Default)]
pub struct Answers(Vec<Answer>);

struct Answer {
    question: Question,
    /// Never empty.
    places: Vec<Place>,
    verdict: Verdict,
}

struct Verdict {
    value: u64,
    /// The notes for an assertion that fails, or the error if the value only lets the layout go on.
    grounds: Result<Vec<String>, Diagnostic>,
}

impl Answers {
    pub fn find(code: &Code<'_>) -> Self {
        let state = &code.image.layout.state;
        let answer = |(question, places): (&Question, &Vec<Place>)| {
            let verdict = code.function(question.function()).and_then(|function| match question {
                Question::StackDepth { .. } => Ok(stack_depth(code, function)),
                Question::Reaches { region, .. } => reaches(code, function, region),
            });
            let unchanged = |error| Verdict { value: state.premises.value_of(question), grounds: Err(error) };
            Answer { question: question.clone(), places: places.clone(), verdict: verdict.unwrap_or_else(unchanged) }
        };
        Self(state.asked.iter().map(answer).collect())
    }

    pub fn values(&self) -> impl Iterator<Item = (Question, u64)> {
        self.0.iter().map(|answer| (answer.question.clone(), answer.verdict.value))
    }

    /// Where a question stands whose answer is not the one that was assumed.
    pub fn first_unlike(&self, premises: &Premises) -> Option<Place> {
        let unlike = self.0.iter().find(|answer| answer.verdict.value != premises.value_of(&answer.question));
        unlike.map(|answer| answer.places[0].clone())
    }

    /// Reports the questions that have no answer, and then what the layout has said. An error about an expression
    /// gets the grounds of the answers in it, or is left out if one of them is missing.
    pub fn pass_on(&self, said: &Diagnostics, diagnostics: &Diagnostics) {
        diagnostics.report_all(self.0.iter().filter_map(|answer| {
            Some(answer.verdict.grounds.as_ref().err()?.clone().at(answer.places[0].clone(), ""))
        }));
        said.revise(|message| {
            let quotes = |place: &Place| message.labels.iter().any(|(label, _)| encloses(label, place));
            let quoted = self.0.iter().filter(|it| message.severity == Severity::Error && it.places.iter().any(quotes));
            let grounds: Option<Vec<_>> = quoted.map(|answer| answer.verdict.grounds.as_ref().ok()).collect();
            diagnostics
                .report_all(grounds.map(|all| all.into_iter().flatten().fold(message.clone(), Diagnostic::note)));
            false
        });
    }
}

fn encloses(outer: &Place, inner: &Place) -> bool {
    Arc::ptr_eq(&outer.source, &inner.source)
        && outer.range.start <= inner.range.start
        && inner.range.end <= outer.range.end
}

fn stack_depth(code: &Code<'_>, function: FunctionId) -> Verdict {
    let value = code.stack_bytes(function);
    let path = || format!("`{}` needs {}: {}", code.name(function), units::bytes(value), code.deepest_path(function));
    let notes = || std::iter::once(path()).chain(code.exception_note(function, value)).collect();
    Verdict { value, grounds: code.unbounded(function).map_or_else(|| Ok(notes()), Err) }
}

fn reaches(code: &Code<'_>, function: FunctionId, region: &str) -> Result<Verdict, Diagnostic> {
    let layout = code.image.layout;
    let declared = layout.program.find_region(region).filter(|&id| layout.program.regions[id].syntax.is_some());
    let declared = declared.ok_or_else(|| Diagnostic::error(format!("region `{region}` is not declared")))?;
    let bounds = &layout.state.regions[declared];
    let reach = Reach::of(code.graph, function);
    if let Some(chain) = reach.chain_into(&(bounds.origin..bounds.origin.saturating_add(bounds.length))) {
        return Ok(Verdict { value: 1, grounds: Ok(wording::chain(code.graph, &chain, region)) });
    }
    let name = code.name(function);
    Ok(match &reach.obstacles()[..] {
        [] => Verdict { value: 0, grounds: Ok(vec![format!("`{name}` reaches nothing in `{region}`")]) },
        obstacles => {
            let error = Diagnostic::error(format!("cannot tell whether `{name}` reaches `{region}`"));
            Verdict { value: 1, grounds: Err(code.explain(error, obstacles)) }
        }
    })
}
