//! What only the user knows, a line each:
//!
//! ```text
//! calls dispatch = on_open on_close   # all that the indirect calls in `dispatch` can call; may be nothing
//! calls shell.c:42 = command_*        # those of one source line
//! recursion walk = 8                  # at most 8 calls of `walk` are under way at once
//! recursion term factor = 20          # of these two, counted together
//! frame parse = 256                   # the most that `parse` itself has on the stack
//! task worker = 2K                    # it has a stack of its own; the size may be left out
//! priority UART_IRQHandler = 3        # handlers of one priority do not interrupt each other
//! installed = on_dma on_timer         # all the handlers that are installed at run time; may be none
//! ```
//!
//! A function is named by its symbol or its demangled name, in quotes if that has spaces. `*` matches any text.

mod apply;
mod parse;
#[cfg(test)]
mod tests;

use std::fmt;
use std::ops::Range;

use crate::graph::{CauseKind, Graph};
use crate::solver::Obstacle;

#[derive(Clone, Debug, Default)]
pub struct Hints(Vec<Hint>);

#[derive(Clone, Debug)]
struct Hint {
    subjects: Vec<Word>,
    statement: Statement,
}

#[derive(Clone, Debug)]
enum Statement {
    Calls(Vec<Word>),
    Recursion(u64),
    Frame(u64),
    Task(Option<u64>),
    Priority(u64),
    Installed(Vec<Word>),
}

#[derive(Clone, Debug)]
struct Word {
    text: String,
    span: Range<usize>,
}

impl Hints {
    pub fn parse(text: &str) -> Result<Self, Vec<HintError>> {
        parse::hints(text).map(Self)
    }

    /// Afterwards the graph alone gives the hinted bounds. A hint that matches nothing is an error.
    pub fn apply(&self, graph: &mut Graph) -> Result<(), Vec<HintError>> {
        let errors = apply::all(&self.0, graph);
        if errors.is_empty() { Ok(()) } else { Err(errors) }
    }
}

/// The line that would settle it, with a word in capitals for the user to fill in.
pub fn settling_hint(graph: &Graph, obstacle: &Obstacle) -> String {
    let name = &graph.function(obstacle.function).name;
    let name = if name.contains(parse::ends_a_word) { format!("\"{name}\"") } else { name.clone() };
    match obstacle.cause.kind {
        CauseKind::Recursion => format!("recursion {name} = DEPTH"),
        CauseKind::UnknownTarget => format!("calls {name} = TARGETS"),
        CauseKind::UnknownHandlers => "installed = HANDLERS".into(),
        CauseKind::VariableFrame | CauseKind::ChangedStackPointer | CauseKind::UnknownCode => {
            format!("frame {name} = BYTES")
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HintError {
    /// In bytes of the text.
    pub span: Range<usize>,
    pub kind: HintErrorKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HintErrorKind {
    UnclosedQuote,
    StrayEquals,
    UnknownKeyword(String),
    /// With the form that it should have.
    Form(&'static str),
    NoFunction,
    NotANumber(String),
    ZeroDepth,
    NoSuchFunction(String),
    NoIndirectCall(String),
    NotRecursive(String),
    NotAHandler(String),
    /// With the bytes that the code is seen to use.
    FrameTooSmall(String, u64),
    Repeated(String),
}

impl HintErrorKind {
    fn at(self, span: &Range<usize>) -> HintError {
        HintError { span: span.clone(), kind: self }
    }
}

impl fmt::Display for HintError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        use HintErrorKind::*;
        match &self.kind {
            UnclosedQuote => write!(out, "this quote is not closed"),
            StrayEquals => write!(out, "a hint has one `=`, after its functions"),
            UnknownKeyword(word) => {
                write!(
                    out,
                    "unknown hint `{word}`: expected `calls`, `recursion`, `frame`, `task`, `priority` or `installed`"
                )
            }
            Form(form) => write!(out, "expected `{form}`"),
            NoFunction => write!(out, "this hint names no function"),
            NotANumber(word) => write!(out, "expected a number such as 200, 0x80 or 2K, and found `{word}`"),
            ZeroDepth => write!(out, "the depth of a recursion counts the first call, so it is at least 1"),
            NoSuchFunction(name) => write!(out, "no function in the program matches `{name}`"),
            NoIndirectCall(name) => write!(out, "there is no indirect call in `{name}`"),
            NotRecursive(name) => write!(out, "`{name}` is not recursive"),
            NotAHandler(name) => write!(out, "`{name}` is not an interrupt handler"),
            FrameTooSmall(name, bytes) => write!(out, "the code of `{name}` already uses {bytes} bytes of stack"),
            Repeated(name) => write!(out, "an earlier hint already says this about `{name}`"),
        }
    }
}

impl std::error::Error for HintError {}
