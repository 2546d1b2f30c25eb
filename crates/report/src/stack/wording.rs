//! The sentences about a call graph that the linker's messages and the report's readers share.

use tsugi_base::demangle::demangle;
use tsugi_stack::{Callee, FunctionId, Graph, Link, Obstacle, Reached, SourceLine};

pub fn name(graph: &Graph, function: FunctionId) -> String {
    demangle(graph.function(function).name.as_bytes())
}

fn at(graph: &Graph, source: Option<SourceLine>) -> Option<String> {
    source.map(|source| format!(" at {}", graph.source_text(source)))
}

/// Like "`term` is recursive at parse.c:12: term -> factor -> term".
pub fn cause(graph: &Graph, Obstacle { function, cause, cycle }: &Obstacle) -> String {
    let at = at(graph, cause.source).unwrap_or_else(|| format!(" at {:#x}", cause.address));
    let text = format!("`{}` {}{at}", name(graph, *function), cause.kind.description());
    match cycle.len() {
        0 | 1 => text,
        _ => {
            let round = cycle.iter().chain([function]).map(|&step| name(graph, step));
            format!("{text}: {}", Vec::from_iter(round).join(" -> "))
        }
    }
}

/// A sentence for each link of a chain, and one for its end.
pub fn chain(graph: &Graph, chain: &[Link], region: &str) -> Vec<String> {
    let name = |link: &Link| demangle(link.to.name(graph).as_bytes());
    let step = |pair: &[Link]| {
        let (from, to) = (name(&pair[0]), name(&pair[1]));
        match (pair[0].to, pair[1].call) {
            (Reached::Function(caller), Some(call)) => {
                let call = graph.function(caller).calls[call];
                let at = at(graph, call.source).unwrap_or_default();
                match call.callee {
                    Callee::Direct(_) => format!("`{from}` calls `{to}`{at}"),
                    Callee::Indirect(_) => format!("`{from}` may call `{to}` through a pointer{at}"),
                }
            }
            (Reached::Function(_), None) => format!("`{from}` uses `{to}`"),
            (Reached::Data(_), _) => format!("`{from}` points to `{to}`"),
        }
    };
    let end = |link: &Link| format!("`{}` is in `{region}`, at {:#x}", name(link), link.to.addresses(graph).start);
    chain.windows(2).map(step).chain(chain.last().map(end)).collect()
}
