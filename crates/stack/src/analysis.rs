//! From a program to its graph.

use crate::graph::{Cause, CauseKind, Function, FunctionId, Graph, Root, RootKind};
use crate::program::{Program, SymbolKind};

/// No code is read yet, so every function is unbounded.
pub fn analyse(program: &Program) -> Graph {
    let mut graph = Graph::default();
    for symbol in program.symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Function) {
        if Some(symbol.address) == program.entry && graph.roots.is_empty() {
            graph.roots.push(Root::new(FunctionId(graph.functions.len() as u32), RootKind::Entry));
        }
        graph.functions.push(Function {
            name: String::from_utf8_lossy(symbol.name).into_owned(),
            address: symbol.address,
            size: symbol.size,
            causes: vec![Cause { kind: CauseKind::UnknownCode, address: symbol.address, source: None }],
            ..Function::default()
        });
    }
    graph
}
