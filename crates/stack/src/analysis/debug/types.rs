//! The type of the pointer that a call goes through.
//!
//! DWARF does not give it. But it says which variables are in which registers, and the walk says where the pointer was
//! loaded from: a member of what a typed register points to, a static variable, or a member of what those point to.

use std::cell::OnceCell;

use hashbrown::{HashMap, HashSet};
use tsugi_machine_code::Register;

use super::locations::{Directory, Local, Location};
use super::signatures::{Parameter, Signature};
use super::{Debug, EntryId};
use crate::analysis::flows::{Flow, Root, Target, Term, Variable, Walked};
use crate::analysis::image::positions;
use crate::analysis::origins::Origin;
use crate::analysis::whole::Whole;
use crate::program::SymbolKind;

/// How many loads and copies are followed back from a call.
const LONGEST_CHAIN: usize = 5;

pub struct Types<'a, 'd> {
    debug: &'a Debug<'d>,
    whole: Whole<'a>,
    walked: &'a [Walked],
    is_on_a_stack: &'a [bool],
    directory: &'a Directory,
    in_vtables: OnceCell<HashSet<usize>>,
    /// Of functions, each with whether it may have been cast.
    signatures: HashMap<usize, Option<(bool, Signature)>>,
    /// Of all the pointers that have been asked about.
    called: HashSet<Signature>,
    /// Of the function that was last asked about.
    scope: Option<(usize, Scope)>,
}

#[derive(Default)]
struct Scope {
    start: u64,
    locals: Vec<Local>,
    definitions: HashMap<Variable, Vec<Flow>>,
}

impl<'a, 'd> Types<'a, 'd> {
    pub fn new(
        debug: &'a Debug<'d>,
        directory: &'a Directory,
        whole: Whole<'a>,
        walked: &'a [Walked],
        is_on_a_stack: &'a [bool],
    ) -> Self {
        Self {
            debug,
            whole,
            walked,
            is_on_a_stack,
            directory,
            in_vtables: OnceCell::new(),
            signatures: HashMap::new(),
            called: HashSet::new(),
            scope: None,
        }
    }

    /// Functions that were folded into one can have had different types.
    fn entry_of(&self, function: usize) -> Option<EntryId> {
        let start = self.whole.code.functions[function].extent.start;
        let functions = &self.directory.functions;
        let symbols = self.whole.image.symbols_at(start).iter().filter(|symbol| symbol.kind == SymbolKind::Function);
        let [(_, entry)] = functions[positions(functions, &(start..start + 1), |it| it.0)] else { return None };
        // Libraries give a function a second name with a prefix, as in `vfprintf` and `__d_vfprintf`, or `putc` and `fputc`.
        let shortest = symbols.clone().map(|symbol| symbol.name).min_by_key(|name| name.len())?;
        let is_same = |name: &[u8]| matches!(name.strip_suffix(shortest), Some([] | [b'_', ..] | b"f"));
        (start != 0 && symbols.clone().all(|symbol| is_same(symbol.name))).then_some(entry)
    }

    /// A vtable that shares its input section with other data escapes as any table does, with these functions.
    fn in_vtables(&self) -> &HashSet<usize> {
        let Whole { image, origins, .. } = self.whole;
        self.in_vtables.get_or_init(|| {
            let vtables =
                image.symbols.iter().filter(|it| it.name.starts_with(b"_ZTV") || it.name.starts_with(b"_ZTC"));
            let entries = vtables.flat_map(|it| image.references_in(&(it.address..it.address.saturating_add(it.size))));
            entries
                .filter_map(
                    |index| if let Origin::Function(it) = origins.all[index] { Some(it as usize) } else { None },
                )
                .collect()
        })
    }

    /// Whether a call through a pointer of one of these types can call the function. Ask about all calls first.
    pub fn admits(&mut self, pointers: &[Signature], function: usize, is_virtual: bool) -> bool {
        if !is_virtual && !self.in_vtables().contains(&function) && pointers.iter().all(|pointer| pointer.is_of_vtable)
        {
            return false;
        }
        if !self.signatures.contains_key(&function) {
            let signature = self.entry_of(function).and_then(|entry| self.debug.signature(entry));
            // Where no call has its type, it was cast. So are functions that ignore their arguments, often.
            // But a handler that returns from an exception has no call of its type because the hardware calls it.
            let may_be_cast = |it: &Signature| {
                !self.walked[function].returns_from_exception
                    && (it.parameters.is_empty() || !self.called.iter().any(|other| other.agrees_with(it)))
            };
            self.signatures.insert(function, signature.map(|signature| (may_be_cast(&signature), signature)));
        }
        self.signatures[&function].as_ref().is_none_or(|(may_be_cast, callee)| {
            // Schedulers keep tasks and timers in the same lists, and `void *` would agree with a timer's callback.
            let may_be_task = self.is_on_a_stack[function] && callee.parameters == [Parameter::VoidPointer];
            let starts_tasks = |it: &Signature| {
                it.is_open || matches!(it.parameters[..], [Parameter::VoidPointer | Parameter::Anything])
            };
            if may_be_task && !self.whole.code.functions[function].may_return {
                return pointers.iter().any(starts_tasks);
            }
            // A thread may return, as in POSIX. It is no `int (*)(FILE *)`, which differs in the parameter and the result.
            let is_thread = may_be_task && callee.result == Some(Parameter::VoidPointer);
            let mut pointers =
                pointers.iter().filter(|it| !is_thread || it.result != Some(Parameter::Integer) || starts_tasks(it));
            pointers.any(|it| it.agrees_with(callee) || (*may_be_cast || it.is_open) && it.can_call(callee))
        })
    }

    /// `None` if any way by which the pointer arrives has no type.
    pub fn of_call(&mut self, function: usize, call: usize) -> Option<Vec<Signature>> {
        let walked = &self.walked[function];
        if self.scope.as_ref().is_none_or(|(known, _)| *known != function) {
            let locals = self.debug.locals(self.entry_of(function)?)?;
            let mut scope =
                Scope { start: self.whole.code.functions[function].extent.start, locals, ..Scope::default() };
            for &flow in &walked.flows {
                if let Flow::Copy { to, .. } | Flow::Load { to, .. } = flow {
                    scope.definitions.entry(to).or_default().push(flow);
                }
            }
            self.scope = Some((function, scope));
        }
        let site = &walked.calls[call];
        let Target::Pointer { value, register } = site.target else { return None };
        let scope = &self.scope.as_ref()?.1;
        let signatures = |pointers: Vec<EntryId>| {
            let mut found: Vec<_> = pointers.into_iter().filter_map(|it| self.debug.signature_of_pointer(it)).collect();
            found.sort_unstable();
            found.dedup();
            (!found.is_empty()).then_some(found)
        };
        let by_register = register.and_then(|register| signatures(self.in_register(scope, register, site.address)));
        let found = by_register.or_else(|| signatures(self.of_value(scope, value, 0)?))?;
        self.called.extend(found.iter().cloned());
        Some(found)
    }

    fn in_register(&self, scope: &Scope, register: Register, address: u64) -> Vec<EntryId> {
        let is_there = |local: &&Local| {
            local.location == Location::Register(register.number().into()) && local.range.contains(&address)
        };
        scope.locals.iter().filter(is_there).filter_map(|local| Some(self.debug.type_of(local.entry)?.0)).collect()
    }

    /// The types of a pointer, of which the term may have moved by whole elements.
    fn of_value(&self, scope: &Scope, term: Term, depth: usize) -> Option<Vec<EntryId>> {
        let Root::Variable(variable) = term.root else { return None };
        if let Some(&register) = self.whole.image.abi.arguments.get(variable as usize) {
            return Some(self.in_register(scope, register, scope.start));
        }
        let mut all = Vec::new();
        for flow in scope.definitions.get(&variable).filter(|flows| depth < LONGEST_CHAIN && flows.len() <= 4)? {
            let types = match *flow {
                Flow::Copy { from: Term { root: Root::Origin(Origin::Function(_)), .. }, .. } => continue,
                Flow::Copy { from: from @ Term { offset: 0, stride: 0, .. }, .. } => {
                    self.of_value(scope, from, depth + 1)?
                }
                Flow::Load { address, site: Some(site), .. } => {
                    let by_register =
                        self.members(self.in_register(scope, site.base, site.address), site.offset, site.is_indexed);
                    by_register.or_else(|| self.in_memory(scope, address, site.address, depth))?
                }
                _ => return None,
            };
            all.extend(Some(types).filter(|types| !types.is_empty())?);
        }
        Some(all)
    }

    fn members(&self, pointers: Vec<EntryId>, offset: i64, is_indexed: bool) -> Option<Vec<EntryId>> {
        let mut found = Vec::new();
        for (id, entry) in pointers.into_iter().filter_map(|pointer| self.debug.pointee(pointer)) {
            // Past the end of a structure may be another element, or a larger structure that it starts.
            let size = self.debug.size_of(id, &entry).filter(|_| entry.tag() == gimli::DW_TAG_pointer_type);
            if !is_indexed || size.is_some() {
                self.debug.pointers_at(
                    id,
                    size.and_then(|size| offset.checked_rem_euclid(size)).unwrap_or(offset),
                    0,
                    &mut found,
                );
            }
        }
        (!found.is_empty()).then_some(found)
    }

    fn in_memory(&self, scope: &Scope, address: Term, instruction: u64, depth: usize) -> Option<Vec<EntryId>> {
        let (variable, offset) = match address.root {
            Root::Variable(_) => {
                return self.members(self.of_value(scope, address, depth + 1)?, address.offset, address.stride != 0);
            }
            Root::Origin(Origin::Piece(piece)) => {
                let (place, variables) = (self.whole.image.abi.address(address.offset), &self.directory.variables);
                let within = self.whole.image.pieces[piece as usize].clone();
                let candidates = &variables[positions(variables, &within, |it| it.0)];
                // An index can lead to any variable of the input section.
                let candidates = Some(candidates).filter(|it| address.stride == 0 || it.len() == 1)?;
                let &(start, variable) = candidates.iter().rfind(|it| it.0 <= place)?;
                (variable, (place - start) as i64)
            }
            Root::Frame if address.stride == 0 => {
                let mut found = Vec::new();
                for local in scope.locals.iter().filter(|local| local.range.contains(&instruction)) {
                    let (Location::Frame(start), Some((id, entry))) = (local.location, self.debug.type_of(local.entry))
                    else {
                        continue;
                    };
                    if let Some(offset @ 0..) =
                        address.offset.checked_sub(start).filter(|_| entry.tag() != gimli::DW_TAG_array_type)
                    {
                        self.debug.pointers_at(id, offset, 0, &mut found);
                    }
                }
                return Some(found);
            }
            _ => return None,
        };
        let (id, entry) = self.debug.type_of(variable)?;
        let element = if entry.tag() == gimli::DW_TAG_array_type { self.debug.type_of(id) } else { None };
        let element_size = element.and_then(|(id, entry)| self.debug.size_of(id, &entry));
        if address.stride != 0 && element_size.and_then(|size| i64::from(address.stride).checked_rem(size)) != Some(0) {
            return None;
        }
        let mut found = Vec::new();
        self.debug.pointers_at(id, offset, 0, &mut found).map(|()| found)
    }
}
