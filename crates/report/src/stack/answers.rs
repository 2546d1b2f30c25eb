//! What a call graph says about stacks, by name. The text, the JSON, `diff` and the page all show these records.

use std::collections::BTreeSet;

use serde::Serialize;
use tsugi_base::demangle::demangle;
use tsugi_stack::{
    Callee, CauseKind, FunctionId, Graph, Level, Obstacle, Root, RootKind, Solution, Step, settling_hint,
};

use super::wording;
use crate::graph_record::Analysis;
use crate::record::Address;

/// Each answer takes a pass over the graph, and can name all of it. These keep a few answers about any graph, and all
/// answers about a real one, within seconds.
const MAX_VISITS: usize = 400_000_000;
const MAX_TEXT_BYTES: usize = 128 << 20;

/// What a step or a cause takes besides its names.
const RECORD_BYTES: usize = 128;

/// The answers would pass a limit.
pub struct TooMany;

#[derive(Serialize)]
pub struct Named {
    /// The symbol.
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub demangled: Option<String>,
    pub address: Address,
}

impl Named {
    pub fn new(name: &str, address: u64) -> Self {
        let demangled = Some(demangle(name.as_bytes())).filter(|demangled| demangled != name);
        Self { name: name.into(), demangled, address: Address(address) }
    }

    pub fn of(graph: &Graph, function: FunctionId) -> Self {
        Self::new(&graph.function(function).name, graph.function(function).address)
    }

    pub fn shown(&self) -> &str {
        self.demangled.as_ref().unwrap_or(&self.name)
    }
}

#[derive(Serialize)]
pub struct Answer {
    #[serde(flatten)]
    pub function: Named,
    /// `None` for a function that no stack starts with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<RootKind>,
    /// The path and the exception frames. If it is not bounded, the bound of the rest.
    pub bytes: u64,
    pub bounded: bool,
    /// On Cortex-M: what an exception pushes before a handler starts, or onto a task's stack with a switch of context.
    pub exception_bytes: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exceptions: Vec<u32>,
    /// It is a handler that the program installs while it runs.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub installed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<u64>,
    /// One of the program's calls through a pointer may reach it.
    #[serde(skip)]
    pub may_be_callback: bool,
    pub path: Vec<Frame>,
    pub causes: Vec<Cause>,
}

#[derive(Serialize)]
pub struct Frame {
    #[serde(flatten)]
    pub function: Named,
    /// What it has on the stack while the next one runs.
    pub frame: u64,
    pub times: u64,
    /// It reaches the next one through a pointer.
    pub indirect: bool,
    /// Of that call, or else of the function.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

#[derive(Serialize)]
pub struct Cause {
    pub kind: CauseKind,
    pub function: String,
    pub address: Address,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    pub message: String,
    pub hint: String,
    /// It is a recursion that passes a call through a pointer.
    #[serde(skip)]
    pub may_only_seem: bool,
}

/// The main stack of a Cortex-M.
#[derive(Serialize)]
pub struct Nesting {
    pub bytes: u64,
    pub bounded: bool,
    /// The entry point, and then the handlers that can be active at once.
    pub levels: Vec<NestedLevel>,
    pub causes: Vec<Cause>,
}

#[derive(Serialize)]
pub struct NestedLevel {
    #[serde(flatten)]
    pub function: Named,
    pub bytes: u64,
    pub times: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<u64>,
}

pub struct Answerer<'g> {
    pub graph: &'g Graph,
    solution: Solution<'g>,
    is_called_through_a_pointer: Vec<bool>,
    visits_per_answer: usize,
    visits_left: usize,
    text_bytes_left: usize,
}

impl<'g> Answerer<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        let calls: usize = graph.functions.iter().map(|function| 1 + function.calls.len()).sum();
        let visits_per_answer = calls + graph.target_sets.iter().map(|set| 1 + set.len()).sum::<usize>();
        let (visits_left, text_bytes_left) = (MAX_VISITS, MAX_TEXT_BYTES);
        let is_called_through_a_pointer = graph.called_through_pointers();
        Self {
            graph,
            solution: Solution::of(graph),
            is_called_through_a_pointer,
            visits_per_answer,
            visits_left,
            text_bytes_left,
        }
    }

    /// Every root, in the graph's order.
    pub fn roots(&mut self) -> Result<Vec<Answer>, TooMany> {
        if self.visits_per_answer.saturating_mul(self.graph.roots.len()) > self.visits_left {
            return Err(TooMany);
        }
        self.graph.roots.iter().map(|root| self.answer(root.function, Some(root))).collect()
    }

    /// `root` is the function's, if it has one.
    pub fn answer(&mut self, function: FunctionId, root: Option<&Root>) -> Result<Answer, TooMany> {
        self.visits_left = self.visits_left.checked_sub(self.visits_per_answer).ok_or(TooMany)?;
        let bound = self.solution.bound_as(function, root.map(|root| root.kind));
        let bytes = self.solution.bytes_as(function, root.map(|root| root.kind));
        Ok(Answer {
            function: self.named(function)?,
            kind: root.map(|root| root.kind),
            bytes,
            bounded: bound.is_bounded(),
            exception_bytes: bytes - bound.bytes,
            exceptions: root.map(|root| root.exceptions.clone()).unwrap_or_default(),
            installed: root.is_some_and(|root| root.is_installed),
            limit: root.and_then(|root| root.limit),
            may_be_callback: self.is_called_through_a_pointer[function.index()],
            path: bound.path.iter().map(|step| self.frame(step)).collect::<Result<_, _>>()?,
            causes: self.causes(&bound.obstacles)?,
        })
    }

    /// `None` but on a Cortex-M with handlers.
    pub fn nesting(&mut self) -> Result<Option<Nesting>, TooMany> {
        let nested = self.solution.nested().filter(|it| !it.levels.is_empty() || self.graph.unknown_handlers.is_some());
        let Some(nested) = nested else { return Ok(None) };
        let entries = self.graph.roots.iter().filter(|root| root.kind == RootKind::Entry);
        let entries = entries.map(|root| (root.function, self.solution.bytes(root.function)));
        let base = entries.max_by_key(|&(_, bytes)| bytes);
        let base = base.map(|(handler, bytes)| Level { handler, priority: None, bytes, times: 1 });
        let levels = base.into_iter().chain(nested.levels).map(|Level { handler, priority, bytes, times }| {
            Ok(NestedLevel { function: self.named(handler)?, bytes, times, priority })
        });
        let (levels, causes) = (levels.collect::<Result<_, _>>()?, self.causes(&nested.obstacles)?);
        Ok(Some(Nesting { bytes: nested.bytes, bounded: causes.is_empty(), levels, causes }))
    }

    fn spend(&mut self, text_bytes: usize) -> Result<(), TooMany> {
        self.text_bytes_left = self.text_bytes_left.checked_sub(text_bytes + RECORD_BYTES).ok_or(TooMany)?;
        Ok(())
    }

    fn named(&mut self, function: FunctionId) -> Result<Named, TooMany> {
        let named = Named::of(self.graph, function);
        self.spend(named.name.len() + named.shown().len()).map(|()| named)
    }

    fn frame(&mut self, step: &Step) -> Result<Frame, TooMany> {
        let function = self.graph.function(step.function);
        let call = step.call.map(|call| function.calls[call]);
        let source = call.and_then(|call| call.source).or(function.source).map(|line| self.graph.source_text(line));
        self.spend(source.as_ref().map_or(0, String::len))?;
        let indirect = call.is_some_and(|call| matches!(call.callee, Callee::Indirect(_)));
        Ok(Frame { function: self.named(step.function)?, frame: step.bytes, times: step.times, indirect, source })
    }

    pub fn causes(&mut self, obstacles: &[Obstacle]) -> Result<Vec<Cause>, TooMany> {
        let graph = self.graph;
        let describe = |obstacle: &Obstacle| {
            let cause = Cause {
                kind: obstacle.cause.kind,
                function: graph.function(obstacle.function).name.clone(),
                address: Address(obstacle.cause.address),
                source: obstacle.cause.source.map(|line| graph.source_text(line)),
                message: wording::cause(graph, obstacle),
                hint: settling_hint(graph, obstacle),
                may_only_seem: obstacle.pointer_caller.is_some(),
            };
            self.spend(2 * (cause.message.len() + cause.hint.len())).map(|()| cause)
        };
        obstacles.iter().map(describe).collect()
    }
}

/// What the bounds rest on, each as a clause.
pub fn assumptions(Analysis { graph, hints }: &Analysis) -> Vec<String> {
    let mut all = vec![
        "the program is memory-safe, writes no code, and keeps to the calling convention".to_owned(),
        "a pointer leads only to a function whose address the program takes, and is not made up from a number".into(),
        "arithmetic on a pointer stays inside its object, or between the script's symbols that mark out a table".into(),
        "functions with the names of the C library's, such as `memcpy` and `longjmp`, do what C says".into(),
    ];
    if !graph.files.is_empty() {
        all.push("where DWARF gives types, a function is called only through a pointer of a compatible type".into());
    }
    all.push(match graph.exception_frames {
        Some(_) => {
            "handlers nest unless hints give them one priority, and none is installed but in the image's vector table or one that VTOR points to".into()
        }
        None => "no interrupt is counted: add the bounds of the handlers that run on the same stack".into(),
    });
    if !graph.diversions.is_empty() {
        let names = Vec::from_iter(graph.diversions.iter().map(|&id| format!("`{}`", wording::name(graph, id))));
        all.push(format!("handlers return into {} on a task's stack, one at a time", names.join(", ")));
    }
    let known = graph.recursion_limits.iter().filter(|limit| limit.is_built_in).flat_map(|limit| &limit.functions);
    let known: BTreeSet<FunctionId> = known.copied().collect();
    if !known.is_empty() {
        let names = Vec::from_iter(known.into_iter().map(|id| format!("`{}`", wording::name(graph, id))));
        all.push(format!("the recursion of {} goes no deeper than in newlib and picolibc", names.join(", ")));
    }
    all.extend(hints.as_ref().map(|hints| format!("the hints in {} are true", hints.file)));
    all
}
