//! Worst-case stack bounds, and what a function can reach, from linked machine code. Nothing here knows a linker or
//! an object format. `docs/stack-analysis.md` has the method, and what it assumes.
//!
//! ```text
//! let mut graph = analyse(&program);            // Program: bytes, symbols, references, DWARF
//! Hints::parse(text)?.apply(&mut graph)?;       // what only the user knows
//! let solution = Solution::of(&graph);          // the graph can be stored, and solved later
//! for root in &graph.roots { solution.bound(root.function); }
//! solution.nested();                            // Cortex-M: the main stack with interrupts nested
//! Reach::of(&graph, function).chain_into(&region);
//! ```
//!
//! A bound is never low. What cannot be proved is a [`Cause`], and the bound is then that of the rest.
//!
//! [`Graph`] holds indexes. Call [`Graph::is_consistent`] on one that was read from a file before anything else.

mod analysis;
mod graph;
mod hints;
mod library;
mod program;
mod reach;
mod solver;

pub use analysis::analyse;
pub use graph::{
    Call, Callee, Cause, CauseKind, DataId, Datum, ExceptionFrames, Function, FunctionId, Graph, RecursionLimit, Root,
    RootKind, SourceLine, TargetSetId, UnknownHandlers,
};
pub use hints::{HintError, HintErrorKind, Hints, settling_hint};
pub use program::{Cpu, Program, Reference, ReferenceKind, Section, Symbol, SymbolKind};
pub use reach::{Link, Reach, Reached};
pub use solver::{Bound, Level, Nested, Obstacle, Solution, Step};
