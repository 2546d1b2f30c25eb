//! Holds stacks against `--max-stack`, and against the sizes that hints give to tasks.

use tsugi_base::{Diagnostic, units};
use tsugi_stack::FunctionId;

use super::code::Code;

pub fn check(code: &Code<'_>) -> Vec<Diagnostic> {
    let of_options = code.image.options.limits.0.iter().filter_map(|limit| {
        let error = match code.function(&limit.function) {
            Ok(function) => excess(code, function, code.stack_bytes(function), limit.bytes)?,
            Err(error) => error,
        };
        Some(error.note(format!("the limit is from --max-stack={}={}", limit.function, limit.bytes)))
    });
    let of_hints = code.graph.roots.iter().filter_map(|root| {
        let error = excess(code, root.function, code.solution.task_bytes(root.function), root.limit?)?;
        Some(error.note("the limit is from its `task` line in the file of --stack-hints"))
    });
    of_options.chain(of_hints).collect()
}

/// `needed` is the function's bound, with whatever else its stack must hold.
fn excess(code: &Code<'_>, function: FunctionId, needed: u64, limit: u64) -> Option<Diagnostic> {
    code.unbounded(function).or_else(|| {
        let over = needed.checked_sub(limit).filter(|&over| over != 0)?;
        let (name, [needs, limit, over]) = (code.name(function), [needed, limit, over].map(units::bytes));
        let error = Diagnostic::error(format!("the stack of `{name}` needs {needs}: {over} over its limit of {limit}"))
            .note(format!("deepest path: {}", code.deepest_path(function)));
        Some(code.exception_note(function, needed).into_iter().fold(error, Diagnostic::note))
    })
}
