//! `tsugi why --reaches`: the chain of calls and data by which a function touches a region.

use std::path::Path;

use hashbrown::HashSet;
use tsugi_base::demangle::demangle;
use tsugi_base::{Diagnostic, Result, add_line};
use tsugi_stack::{Graph, Reach};

use super::text::add_causes;
use super::{functions_named, open};
use crate::record::{Region, Report};
use crate::stack::answers::Answerer;
use crate::stack::wording;

/// Static functions can share a name, and each takes a pass over the graph.
const MAX_ANSWERS: usize = 10;

pub fn why_reaches(path: &Path, function: &str, region: &str, hints: Option<&Path>) -> Result<String> {
    let (report, analysis) = open(path, hints)?;
    answer(&analysis.graph, function, region_named(&report, region)?)
}

fn region_named<'r>(report: &'r Report, name: &str) -> Result<&'r Region> {
    report.regions.iter().find(|region| region.name == name).ok_or_else(|| {
        let names = Vec::from_iter(report.regions.iter().map(|region| format!("`{}`", region.name)));
        let known = match names.is_empty() {
            true => "its script has no MEMORY".into(),
            false => format!("its regions are {}", names.join(", ")),
        };
        Diagnostic::error(format!("the link has no region `{name}`")).note(known).into()
    })
}

pub(super) fn answer(graph: &Graph, query: &str, region: &Region) -> Result<String> {
    let addresses = region.origin.0..region.origin.0.saturating_add(region.length.unwrap_or(u64::MAX));
    let (functions, region) = (functions_named(graph, query)?, &region.name);
    let (mut answerer, mut paragraphs) = (Answerer::new(graph), Vec::new());
    for &(function, name) in functions.iter().take(MAX_ANSWERS) {
        let (reach, name, mut text) = (Reach::of(graph, function), demangle(name.as_bytes()), String::new());
        if let Some(chain) = reach.chain_into(&addresses) {
            add_line!(text, "`{name}` reaches `{region}`:");
            wording::chain(graph, &chain, region).iter().for_each(|step| add_line!(text, "  {step}"));
        } else if let causes @ [_, ..] = &answerer.causes(&reach.obstacles())?[..] {
            add_line!(text, "`{name}` may reach `{region}`, since not all that it does is known:");
            add_causes(&mut text, causes, &mut HashSet::new());
        } else {
            add_line!(text, "`{name}` reaches nothing in `{region}`, unless its caller hands it a pointer");
        }
        paragraphs.push(text);
    }
    let rest = functions.len().saturating_sub(MAX_ANSWERS);
    paragraphs.extend((rest != 0).then(|| format!("and {rest} more of that name\n")));
    Ok(paragraphs.join("\n"))
}
