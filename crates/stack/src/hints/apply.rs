//! Writes hints into a graph.

use std::cell::OnceCell;
use std::mem::{Discriminant, discriminant};

use hashbrown::{HashMap, HashSet};
use tsugi_base::demangle::demangle;

use super::{Hint, HintError, HintErrorKind, Statement, Word};
use crate::graph::{Callee, CauseKind, FunctionId, Graph, RecursionLimit, Root, RootKind, SourceLine, TargetSetId};
use crate::library;
use crate::solver::cycles_of;

pub fn all(hints: &[Hint], graph: &mut Graph) -> Vec<HintError> {
    // Whether a function is recursive is judged before `calls` narrows the graph, and after it widens it.
    let mut recursive = HashSet::from_iter(cycles_of(graph).concat());
    let mut editor = Editor { graph, demangled: OnceCell::new(), said: HashSet::new(), hinted_sets: HashMap::new() };
    let mut errors = Vec::new();
    for hint in hints {
        if let Statement::Calls(targets) = &hint.statement {
            errors.extend(editor.set_targets(&hint.subjects, targets).err());
        }
    }
    let installed = hints.iter().filter_map(|hint| match &hint.statement {
        Statement::Installed(handlers) => Some(&handlers[..]),
        _ => None,
    });
    if let lists @ [_, ..] = &Vec::from_iter(installed)[..] {
        errors.extend(editor.set_installed(&lists.concat()).err());
    }
    recursive.extend(cycles_of(editor.graph).concat());
    errors.extend(hints.iter().filter_map(|hint| editor.describe_functions(hint, &recursive).err()));
    library::limit_known_recursions(editor.graph);
    errors.sort_by_key(|error| error.span.start);
    errors
}

struct Editor<'a> {
    graph: &'a mut Graph,
    demangled: OnceCell<Vec<String>>,
    said: HashSet<(Discriminant<Statement>, FunctionId)>,
    /// By function and call. Several hints on one call add up.
    hinted_sets: HashMap<(FunctionId, usize), TargetSetId>,
}

impl Editor<'_> {
    fn functions(&self, word: &Word) -> Result<Vec<FunctionId>, HintError> {
        let graph = &*self.graph;
        let demangled = self
            .demangled
            .get_or_init(|| graph.functions.iter().map(|function| demangle(function.name.as_bytes())).collect());
        let names = |id: FunctionId| graph.function(id).names().chain([demangled[id.index()].as_str()]);
        // The `*` of a C++ parameter is no wildcard.
        let mut found: Vec<_> = graph.function_ids().filter(|&id| names(id).any(|name| name == word.text)).collect();
        if found.is_empty() {
            found.extend(graph.function_ids().filter(|&id| names(id).any(|name| matches(&word.text, name))));
        }
        if found.is_empty() { Err(HintErrorKind::NoSuchFunction(word.text.clone()).at(&word.span)) } else { Ok(found) }
    }

    fn set_targets(&mut self, subjects: &[Word], names: &[Word]) -> Result<(), HintError> {
        let targets = names.iter().map(|name| self.functions(name)).collect::<Result<Vec<_>, _>>()?.concat();
        for subject in subjects {
            let line = subject.text.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse::<u32>().ok()?)));
            let callers = if line.is_some() { self.graph.function_ids().collect() } else { self.functions(subject)? };
            let Graph { functions, target_sets, files, .. } = &mut *self.graph;
            let is_meant = |source: Option<SourceLine>| {
                line.is_none_or(|(file, line)| {
                    source
                        .is_some_and(|source| source.line == line && ends_with_path(&files[source.file as usize], file))
                })
            };
            let mut has_matched = false;
            for caller in callers {
                let function = &mut functions[caller.index()];
                for (index, call) in function.calls.iter_mut().enumerate() {
                    if matches!(call.callee, Callee::Indirect(_)) && is_meant(call.source) {
                        let set = *self.hinted_sets.entry((caller, index)).or_insert_with(|| {
                            target_sets.push(Vec::new());
                            TargetSetId(target_sets.len() as u32 - 1)
                        });
                        target_sets[set.index()].extend(&targets);
                        call.callee = Callee::Indirect(set);
                        has_matched = true;
                    }
                }
                function.causes.retain(|cause| cause.kind != CauseKind::UnknownTarget || !is_meant(cause.source));
            }
            if !has_matched {
                return Err(HintErrorKind::NoIndirectCall(subject.text.clone()).at(&subject.span));
            }
        }
        Ok(())
    }

    fn set_installed(&mut self, names: &[Word]) -> Result<(), HintError> {
        let handlers = names.iter().map(|name| self.functions(name)).collect::<Result<Vec<_>, _>>()?.concat();
        let roots = &mut self.graph.roots;
        for root in roots.iter_mut().filter(|root| root.is_installed && !handlers.contains(&root.function)) {
            *root = Root::new(root.function, RootKind::Task);
        }
        roots.retain(|root| root.kind != RootKind::Task || !handlers.contains(&root.function));
        for handler in handlers {
            if roots.iter().all(|root| root.function != handler) {
                roots.push(Root { is_installed: true, ..Root::new(handler, RootKind::Handler) });
            }
        }
        roots.sort_by_key(|root| root.kind as u8);
        self.graph.unknown_handlers = None;
        Ok(())
    }

    fn describe_functions(&mut self, hint: &Hint, recursive: &HashSet<FunctionId>) -> Result<(), HintError> {
        if matches!(hint.statement, Statement::Calls(_) | Statement::Installed(_)) {
            return Ok(());
        }
        let mut all = Vec::new();
        for subject in &hint.subjects {
            let mut functions = self.functions(subject)?;
            let is_handler =
                |id| self.graph.roots.iter().any(|root| root.function == id && root.kind == RootKind::Handler);
            let if_none: fn(String) -> HintErrorKind = match hint.statement {
                Statement::Recursion(_) => {
                    functions.retain(|id| recursive.contains(id));
                    HintErrorKind::NotRecursive
                }
                Statement::Priority(_) => {
                    functions.retain(|&id| is_handler(id));
                    HintErrorKind::NotAHandler
                }
                _ => HintErrorKind::NoSuchFunction,
            };
            if functions.is_empty() {
                return Err(if_none(subject.text.clone()).at(&subject.span));
            }
            for &id in &functions {
                self.describe(id, &hint.statement).map_err(|kind| kind.at(&subject.span))?;
            }
            all.extend(functions);
        }
        if let Statement::Recursion(depth) = hint.statement {
            let limits = &mut self.graph.recursion_limits;
            limits.iter_mut().for_each(|limit| limit.functions.retain(|id| !all.contains(id)));
            limits.retain(|limit| !limit.functions.is_empty());
            limits.push(RecursionLimit { functions: all, depth, is_built_in: false });
        }
        Ok(())
    }

    fn describe(&mut self, id: FunctionId, statement: &Statement) -> Result<(), HintErrorKind> {
        let (function, roots) = (&mut self.graph.functions[id.index()], &mut self.graph.roots);
        if !self.said.insert((discriminant(statement), id)) {
            return Err(HintErrorKind::Repeated(function.name.clone()));
        }
        match *statement {
            Statement::Frame(bytes) if bytes < function.frame => {
                return Err(HintErrorKind::FrameTooSmall(function.name.clone(), function.frame));
            }
            Statement::Frame(bytes) => {
                let added = bytes - function.frame;
                function.calls.iter_mut().for_each(|call| call.depth = call.depth.saturating_add(added));
                function.frame = bytes;
                function.causes.retain(|cause| cause.kind == CauseKind::UnknownTarget);
            }
            Statement::Task(limit) => match roots.iter_mut().find(|root| root.function == id) {
                Some(root) => root.limit = limit,
                None => roots.push(Root { limit, ..Root::new(id, RootKind::Task) }),
            },
            Statement::Priority(priority) => {
                roots.iter_mut().filter(|root| root.function == id).for_each(|root| root.priority = Some(priority));
            }
            Statement::Calls(_) | Statement::Recursion(_) | Statement::Installed(_) => {}
        }
        Ok(())
    }
}

fn ends_with_path(path: &str, end: &str) -> bool {
    path.strip_suffix(end).is_some_and(|folder| folder.is_empty() || folder.ends_with(['/', '\\']))
}

fn matches(pattern: &str, name: &str) -> bool {
    let mut parts = pattern.split('*');
    let (Some(first), Some(last)) = (parts.next(), parts.next_back()) else { return false };
    let middle = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    middle.and_then(|middle| parts.try_fold(middle, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}
