//! From a program to its graph.

mod abi;
mod code;
mod data;
mod debug;
mod decode;
mod diversions;
mod flows;
mod image;
mod origins;
mod points_to;
mod roles;
mod roots;
mod targets;
mod vector_table;
mod walk;
mod whole;

use rayon::prelude::*;

use self::code::Code;
use self::data::Data;
use self::debug::{Debug, Directory};
use self::flows::{Target, Walked};
use self::image::Image;
use self::origins::Origins;
use self::points_to::Solver;
use self::roles::Role;
use self::targets::IndirectCalls;
use self::whole::Whole;
use crate::graph::{Call, Callee, Cause, CauseKind, Function, FunctionId, Graph, UnknownHandlers};
use crate::library;
use crate::program::{Cpu, Program, SymbolKind};

/// What newlib's semihosting start-up code pushes at the most: a word for each word of a command line of 255 bytes,
/// a null pointer, and padding.
const NEWLIB_ARGUMENT_BYTES: u64 = 4 * (128 + 1 + 1);

pub fn analyse(program: &Program) -> Graph {
    let image = Image::new(program);
    let code = Code::new(&image);
    let origins = Origins::new(&image, &code);
    let whole = Whole { image: &image, code: &code, origins: &origins, entries: &[] };
    let tables = vector_table::addresses(whole);
    let entries = roots::entries(whole, &tables, program.is_entry_a_default);
    let whole = Whole { entries: &entries, ..whole };
    let (walked, debug) = rayon::join(
        || code.functions.par_iter().map(|function| walk::function(whole, function)).collect::<Vec<_>>(),
        || Debug::read(&program.debug_sections),
    );
    let vtor_use = walked.iter().enumerate().find_map(|(function, it)| Some((function, it.vtor_use?)));
    let can_install = vtor_use.is_some() || tables.iter().any(|&table| !image.is_constant(table));
    let has_pointer_calls =
        walked.iter().flat_map(|it| &it.calls).any(|it| matches!(it.target, Target::Pointer { .. }));
    // The solver keeps only one thread busy.
    let (mut solver, directory) = rayon::join(
        || (has_pointer_calls || can_install).then(|| Solver::solve(whole, &walked)),
        || if has_pointer_calls { debug.directory() } else { Directory::default() },
    );
    let indirect = IndirectCalls::find(whole, &walked, solver.as_ref(), &debug, &directory);
    let installed = solver.as_mut().filter(|_| image.abi.cpu == Cpu::Thumb).map(|it| it.installed_handlers(&tables));
    let installed = installed.unwrap_or_default();

    let mut data = Data::new(whole);
    let functions = walked.iter().enumerate().map(|(index, walked)| Function {
        data: data.of_function(index, walked),
        ..function(whole, index, walked, &indirect)
    });
    let mut graph = Graph { functions: functions.collect(), target_sets: indirect.sets, ..Graph::default() };
    graph.data = data.finish();
    graph.roots = roots::find(whole, &walked, &graph, &tables, &installed.vectors);
    if installed.is_incomplete {
        let entry = graph.roots.first().map(|root| (root.function.index(), graph.function(root.function).address));
        graph.unknown_handlers = vtor_use.or(entry).map(|(function, address)| UnknownHandlers {
            function: FunctionId(function as u32),
            cause: cause(address, CauseKind::UnknownHandlers),
        });
    }
    graph.exception_frames = roots::exception_frames(whole, &walked);
    graph.diversions = diversions::find(&walked);
    for (function, address) in roots::stack_changes(whole, &walked, &graph.roots) {
        graph.functions[function].causes.push(cause(address, CauseKind::ChangedStackPointer));
    }
    for function in &mut graph.functions {
        function.causes.sort_by_key(|cause| (cause.kind, cause.address));
        // One hint settles all of a kind, but a call's targets can be given line by line.
        function
            .causes
            .dedup_by(|a, b| a.kind == b.kind && (a.kind != CauseKind::UnknownTarget || a.address == b.address));
    }
    debug.add_source_lines(&mut graph);
    library::narrow_known_calls(&mut graph);
    library::limit_known_recursions(&mut graph);
    if let Some(solver) = &solver {
        roots::drop_callbacks(&mut graph, &walked, &solver.has_escaped);
    }
    graph
}

fn cause(address: u64, kind: CauseKind) -> Cause {
    Cause { kind, address, source: None }
}

fn function(whole: Whole, index: usize, walked: &Walked, indirect: &IndirectCalls) -> Function {
    let routine = &whole.code.functions[index];
    let extent = &routine.extent;
    let symbols = whole.image.symbols_at(extent.start);
    let is_alias = |kind| kind == SymbolKind::Function || symbols[0].kind != SymbolKind::Function;
    let aliases = symbols.iter().skip(1).filter(|symbol| is_alias(symbol.kind));
    let mut function = Function {
        name: whole.image.name_of(extent.start),
        aliases: aliases.map(|symbol| String::from_utf8_lossy(symbol.name).into_owned()).collect(),
        address: extent.start,
        size: extent.end - extent.start,
        frame: walked.frame,
        causes: walked.causes.iter().map(|&(address, kind)| cause(address, kind)).collect(),
        ..Function::default()
    };
    for (position, call) in walked.calls.iter().enumerate() {
        let callee = match call.target {
            Target::Function(callee) => Callee::Direct(FunctionId(callee)),
            _ => {
                let (set, is_foreign) = indirect.of(index, position);
                function.causes.extend(is_foreign.then_some(cause(call.address, CauseKind::UnknownTarget)));
                Callee::Indirect(set)
            }
        };
        function.calls.push(Call {
            address: call.address,
            depth: call.depth,
            callee,
            is_tail: call.is_tail,
            source: None,
        });
    }
    function.calls.sort_by_key(|call| call.address);
    function.calls.dedup();
    let pushes_arguments = routine.role == Role::StartsUp && function.names().any(|name| name == "_mainCRTStartup");
    if pushes_arguments && function.causes.iter().any(|cause| cause.kind == CauseKind::VariableFrame) {
        function.causes.retain(|cause| cause.kind != CauseKind::VariableFrame);
        function.frame += NEWLIB_ARGUMENT_BYTES;
        function.calls.iter_mut().for_each(|call| call.depth += NEWLIB_ARGUMENT_BYTES);
    }
    function
}
