//! The sentences about a call graph that the linker's messages and the report's readers share.

use tsugi_base::demangle::demangle;
use tsugi_stack::{Callee, FunctionId, Graph, Link, Obstacle, Reached, SourceLine};

pub fn name(graph: &Graph, function: FunctionId) -> String {
    demangle(graph.function(function).name.as_bytes())
}

fn at(graph: &Graph, source: Option<SourceLine>) -> Option<String> {
    source.map(|source| format!(" at {}", short_path(&graph.source_text(source))))
}

/// A path that is absolute, or that climbs out of the folder of a build, says little but in its last folder and its name.
pub fn short_path(path: &str) -> &str {
    const SLASHES: [char; 2] = ['/', '\\'];
    let path = path.trim_start_matches("./");
    let is_plain = |part: &str| !matches!(part, "" | "." | "..") && !part.ends_with(':');
    if path.split(SLASHES).all(is_plain) {
        return path;
    }
    let kept = path.rsplit(SLASHES).take(2).take_while(|part| is_plain(part));
    let length = kept.map(str::len).reduce(|name, folder| folder + 1 + name);
    length.map_or(path, |length| &path[path.len() - length..])
}

/// Like "`term` is recursive at parse.c:12: term -> factor -> term".
pub fn cause(graph: &Graph, Obstacle { function, cause, cycle, pointer_caller }: &Obstacle) -> String {
    let at = at(graph, cause.source).unwrap_or_else(|| format!(" at {:#x}", cause.address));
    let text = format!("`{}` {}{at}", name(graph, *function), cause.kind.description());
    let text = match cycle.len() {
        0 | 1 => text,
        _ => {
            let round = cycle.iter().chain([function]).map(|&step| name(graph, step));
            format!("{text}: {}", Vec::from_iter(round).join(" -> "))
        }
    };
    text + &pointer_caller.map(|it| format!(", through a pointer in `{}`", name(graph, it))).unwrap_or_default()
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

#[cfg(test)]
mod tests {
    #[test]
    fn only_paths_from_outside_the_project_are_cut() {
        for (path, short) in [
            ("./src/usb/core.c:3", "src/usb/core.c:3"),
            ("./../../newlib/libc/search/qsort.c:329", "search/qsort.c:329"),
            ("/home/you/rtos/tasks.c:1", "rtos/tasks.c:1"),
            ("C:\\sdk\\hal\\uart.c:9", "hal\\uart.c:9"),
            ("demo/../main.c:2", "main.c:2"),
            ("/main.c:2", "main.c:2"),
            ("/", "/"),
        ] {
            assert_eq!(super::short_path(path), short);
        }
    }
}
