//! The commands that read a report's call graph: `tsugi stack`, `tsugi why --reaches`, and a part of `tsugi diff`.

pub(super) mod changes;
mod reaches;
#[cfg(test)]
mod tests;
mod text;

use std::path::Path;

use serde::Serialize;
use tsugi_base::demangle::demangle;
use tsugi_base::{Diagnostic, Error, Result};
use tsugi_stack::{FunctionId, Graph};

pub use self::reaches::why_reaches;
use super::load;
use super::short_names::shorten;
use crate::record::{Kind, Report};
use crate::stack::answers::{Answer, Answerer, Named, Nesting, TooMany, assumptions};
use crate::stack::{Analysis, HintsFile, StackRecord, Unanalysed};

/// A program with an RTOS has dozens of stacks, and their paths would bury the bounds and the causes.
const MOST_PATHS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StackFormat {
    /// With the deepest paths only if there are few stacks, or if functions are named.
    Text,
    TextWithAllPaths,
    Json,
}

#[derive(Serialize)]
struct Listing {
    roots: Vec<Answer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    nested: Option<Nesting>,
    assumptions: Vec<String>,
}

#[derive(Serialize)]
struct FunctionFrame<'g> {
    #[serde(flatten)]
    function: Named,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    aliases: &'g [String],
    frame: u64,
}

/// Without `functions`, it lists every root. `hints` takes the place of the link's own.
pub fn stack(path: &Path, functions: &[String], hints: Option<&Path>, format: StackFormat) -> Result<String> {
    let (_, analysis) = open(path, hints)?;
    let listing = list(&analysis, functions)?;
    Ok(match format {
        StackFormat::Json => json(&listing, &analysis.graph),
        StackFormat::Text if functions.is_empty() && listing.roots.len() > MOST_PATHS => text::overview(&listing),
        StackFormat::Text | StackFormat::TextWithAllPaths => text::listing(&listing),
    })
}

fn open(path: &Path, hints: Option<&Path>) -> Result<(Report, Analysis)> {
    let (report, record) = load(path, |json| Ok((Report::from_json(json)?, StackRecord::from_json(json)?)))?;
    let analysis = analysis_of(&report, record)
        .map_err(|reason| Error::new(format!("{} has no call graph: {reason}", path.display())))?;
    match hints {
        Some(hints) => Ok((report, analysis.with_hints(&HintsFile::read(hints)?)?)),
        None => Ok((report, analysis)),
    }
}

fn analysis_of(report: &Report, record: Option<StackRecord>) -> std::result::Result<Analysis, String> {
    match record {
        Some(StackRecord::Analysed(analysis)) => Ok(*analysis),
        Some(StackRecord::Unanalysed(reason)) => Err(reason.to_string()),
        None if report.kind == Kind::Wasm => Err(Unanalysed::Cpu.to_string()),
        None => Err("it was written before reports had one; link again with --report".into()),
    }
}

impl From<TooMany> for Error {
    fn from(_: TooMany) -> Self {
        Error::new("the answer would pass the limit on its size; name a few functions")
    }
}

fn list(analysis: &Analysis, queries: &[String]) -> Result<Listing> {
    let (graph, assumptions) = (&analysis.graph, assumptions(analysis));
    let mut answerer = Answerer::new(graph);
    if queries.is_empty() {
        return Ok(Listing { roots: answerer.roots()?, nested: answerer.nesting()?, assumptions });
    }
    let root_of: hashbrown::HashMap<_, _> = graph.roots.iter().map(|root| (root.function, root)).collect();
    let mut roots = Vec::new();
    for query in queries {
        for (function, name) in functions_named(graph, query)? {
            let answer = answerer.answer(function, root_of.get(&function).copied())?;
            roots.push(Answer { function: Named::new(name, answer.function.address.0), ..answer });
        }
    }
    Ok(Listing { roots, nested: None, assumptions })
}

/// Each with the one of its names that fits. Failing the name itself, a C++ function may be named without its
/// parameters, and a compiler's copy without its `.isra.0`.
fn functions_named<'g>(graph: &'g Graph, query: &str) -> Result<Vec<(FunctionId, &'g str)>> {
    let matching = |fits: &dyn Fn(&str) -> bool| {
        let fitting = |id| Some((id, graph.function(id).names().find(|name| fits(name))?));
        Some(Vec::from_iter(graph.function_ids().filter_map(fitting))).filter(|found| !found.is_empty())
    };
    let is_stem =
        |name: &str| name.strip_prefix(query).is_some_and(|rest| rest.is_empty() || rest.starts_with(['(', '.']));
    let found = matching(&|name| name == query).or_else(|| {
        matching(&|name| {
            let demangled = demangle(name.as_bytes());
            is_stem(&demangled) || is_stem(&shorten(&demangled))
        })
    });
    found.ok_or_else(|| {
        let error = Diagnostic::error(format!("the program has no function `{query}`"));
        error.note("one that was inlined everywhere, or that nothing uses, has no code of its own").into()
    })
}

fn json(listing: &Listing, graph: &Graph) -> String {
    #[derive(Serialize)]
    struct Whole<'w> {
        #[serde(flatten)]
        listing: &'w Listing,
        functions: Vec<FunctionFrame<'w>>,
    }
    let functions = graph.function_ids().zip(&graph.functions).map(|(id, function)| FunctionFrame {
        function: Named::of(graph, id),
        aliases: &function.aliases,
        frame: function.frame,
    });
    let whole = Whole { listing, functions: functions.collect() };
    serde_json::to_string_pretty(&whole).expect("every key is a string") + "\n"
}
