//! What `REACHABLE_FROM` has moved is not there until start-up code has copied it, and that copying is often done with
//! the very `memcpy` that has moved. So start-up code gets second copies of the code that it calls.
//!
//! A constant gets none: its address could be kept, and be used later from RAM.

use std::collections::{BTreeMap, BTreeSet};

use bstr::ByteSlice;
use object::elf;
use tsugi_base::Diagnostic;
use tsugi_base::diagnostics::LINE_BREAK;
use tsugi_layout::{RuleId, SectionId};
use tsugi_stack::{Callee, FunctionId};

use super::code::Code;
use super::sections::SectionMap;
use crate::inputs::{INIT_TABLE, Place};
use crate::select::Draft;

/// The code that may run before the sections with moved contents are copied.
#[derive(Default)]
pub struct StartUp {
    /// Its sections that have moved, and could have a second copy.
    pub moved: BTreeSet<SectionId>,
    /// Its sections that have not moved, and call one of those.
    pub callers: BTreeSet<SectionId>,
    /// Each moved section that it needs, with the first section that does.
    needs: BTreeMap<SectionId, SectionId>,
    /// Otherwise it is not known where start-up ends, and all that the entry point calls is taken for it.
    ends_at_main: bool,
}

struct Search<'s> {
    code: &'s Code<'s>,
    draft: &'s Draft,
    map: SectionMap,
    /// The functions that the rules name. Whoever calls one knows that it is in RAM.
    routines: Vec<FunctionId>,
}

impl StartUp {
    pub fn find(code: &Code<'_>, draft: &Draft) -> Self {
        let (image, graph) = (code.image, code.graph);
        if image.layout.state.premises.reached.is_empty() {
            return Self::default();
        }
        let routines = draft.layout.program.rules_by_reach().filter_map(|(_, name, _)| code.function(name).ok());
        let routines = routines.filter(|&it| !graph.function(it).names().any(is_called_by_compilers));
        let search = Search { code, draft, map: SectionMap::new(image, draft), routines: routines.collect() };
        let section_of = |function| search.map.at(graph.function(function).address);
        let main = code.function("main").ok().and_then(section_of);
        let mut entries = BTreeSet::from_iter(code.entries().filter_map(section_of));
        // `ENTRY(main)` only keeps a linker quiet, where the vector table has another reset handler.
        if entries.len() > 1 {
            entries.retain(|&entry| Some(entry) != main);
        }
        let (whole, all) = search.walk(&entries, None);
        // A kernel that starts `main` as a thread does all of its own setting up before that, long after the copy.
        let main = main.filter(|main| !entries.contains(main) && all.contains(main));
        let (before_main, early) = search.walk(&entries, main);
        let copies = |sections: &BTreeSet<SectionId>| sections.iter().any(|&id| search.reads_a_load_address(id));
        if main.is_some() && (copies(&early) || !copies(&all)) { before_main } else { whole }
    }

    /// About what it still needs once it has its copies: one for each rule.
    pub fn complaints(&self, code: &Code<'_>) -> Vec<Diagnostic> {
        let (inputs, layout) = (code.image.inputs, code.image.layout);
        let mut by_rule = BTreeMap::<RuleId, Vec<SectionId>>::new();
        self.needs
            .keys()
            .for_each(|moved| by_rule.entry(layout.state.premises.reached[moved]).or_default().push(*moved));
        let complain = |(rule, all): (RuleId, Vec<SectionId>)| {
            let (rule, (&moved, others)) = (&layout.program.rules[rule], all.split_first()?);
            let user = self.needs[&moved];
            let (output, file) = (&layout.program.outputs[rule.output].name, inputs.origins[inputs.source_of(user)]);
            let [name, user] = [moved, user].map(|id| inputs.sections[id].name.as_bstr());
            let text = format!("`{name}` moves to `{output}`, but `{user}` in {file}");
            let message = match self.ends_at_main {
                true => Diagnostic::error(format!("{text} needs it before `main`")),
                false => Diagnostic::warning(format!("{text} needs it")).of_lint("needed-before-copy"),
            };
            let mut message = message
                .at(rule.syntax.as_ref()?.place.clone(), "")
                .note(format!("it is not there until `{output}` is copied"));
            if !others.is_empty() {
                let describe = |&id: &SectionId| {
                    format!("  `{}` of {}", inputs.sections[id].name.as_bstr(), inputs.origins[inputs.source_of(id)])
                };
                let lines = ["nor are these:".to_owned()].into_iter().chain(others.iter().map(describe));
                message = message.note(Vec::from_iter(lines).join(LINE_BREAK));
            }
            let is_code = |&id: &SectionId| inputs.sections[id].has(elf::SHF_EXECINSTR);
            if all.iter().any(is_code) {
                message = message.note(
                    "compile start-up code with -ffunction-sections and without -mlong-calls, and it gets a copy",
                );
            }
            if !all.iter().all(is_code) {
                message = message.note("give the routine a constant of its own, and compile with -fdata-sections");
            }
            Some(message.note(match self.ends_at_main {
                true => format!("if it is used only after that, put it into `{output}` by a plain rule"),
                false => "no call of `main` ends start-up; if the copy comes first, silence this warning".into(),
            }))
        };
        by_rule.into_iter().filter_map(complain).collect()
    }
}

/// A loop that copies or clears memory becomes such a call, without its author's knowing.
fn is_called_by_compilers(name: &str) -> bool {
    matches!(name.strip_prefix("__wrap_").unwrap_or(name), "memcpy" | "memmove" | "memset")
        || name.contains("__aeabi_mem")
}

impl Search<'_> {
    fn is_copied(&self, id: SectionId) -> bool {
        let state = &self.code.image.layout.state;
        state.positions[id].output.is_some_and(|it| state.outputs[it].is_copied())
    }

    fn has_moved(&self, id: SectionId) -> bool {
        self.code.image.layout.state.premises.reached.contains_key(&id) && self.is_copied(id)
    }

    fn reads_a_load_address(&self, id: SectionId) -> bool {
        let (image, layout) = (self.code.image, self.code.image.layout);
        let load_address = |rule: RuleId| layout.state.outputs[layout.program.rules[rule].output].load_address;
        image.inputs.relocations(id).iter().any(|relocation| {
            let key = image.inputs.key(image.inputs.sections[id].file, relocation.symbol);
            let value = image.addresses.of_key(key, 0);
            let mut images = layout.program.rules_by_reach().map(|(rule, ..)| load_address(rule));
            image.inputs.name_of(key) == INIT_TABLE.as_bytes()
                || (value.is_scripted && images.any(|it| it == value.address))
        })
    }

    /// Also returns all the sections that it has come to.
    fn walk(&self, entries: &BTreeSet<SectionId>, main: Option<SectionId>) -> (StartUp, BTreeSet<SectionId>) {
        let graph = self.code.graph;
        let mut found = StartUp { ends_at_main: main.is_some(), ..StartUp::default() };
        let homes = Vec::from_iter(self.routines.iter().filter_map(|&it| self.map.at(graph.function(it).address)));
        let (mut seen, mut pending) = (entries.clone(), Vec::from_iter(entries.iter().copied()));
        while let Some(user) = pending.pop() {
            for used in self.used_by(user).into_iter().filter(|&used| used != user && Some(used) != main) {
                let is_code = self.draft.inputs.sections[used].has(elf::SHF_EXECINSTR);
                if self.has_moved(used) {
                    found.needs.entry(used).or_insert(user);
                    if !is_code || homes.contains(&used) {
                        continue;
                    }
                    found.moved.insert(used);
                    found.callers.extend((!self.has_moved(user)).then_some(user));
                } else if !is_code || self.is_copied(used) {
                    continue;
                }
                pending.extend(seen.insert(used).then_some(used));
            }
        }
        (found, seen)
    }

    /// The code that a section calls, but for the routines, and the data whose addresses it takes.
    fn used_by(&self, id: SectionId) -> BTreeSet<SectionId> {
        let (image, graph, inputs) = (self.code.image, self.code.graph, &self.draft.inputs);
        let is_routine = |address| self.routines.iter().any(|&it| graph.function(it).address == address);
        let mut used = BTreeSet::new();
        for relocation in inputs.relocations_with_addends(id) {
            let (file, facts) = (inputs.sections[id].file, &inputs.target.cpu.relocations);
            let Place::Section(home) = inputs.definition(file, relocation.symbol).place else { continue };
            let addend = relocation.addend.wrapping_add((facts.lead)(relocation.kind));
            let target = image.addresses.target(file, relocation.symbol, addend).address.wrapping_add_signed(addend);
            let calls = (facts.use_of)(relocation.kind, inputs.target.is_64).is_branch()
                && !is_routine(target & inputs.target.last_address());
            used.extend((calls || !inputs.sections[home].has(elf::SHF_EXECINSTR)).then_some(home));
        }
        // Only the analysis tells a long call from an address that is passed on.
        let start = image.layout.state.address_of(id).unwrap_or(0) & inputs.target.last_address();
        let own = graph.functions[graph.functions.partition_point(|function| function.address < start)..].iter();
        let own = own.take_while(|function| function.address - start < image.inputs.sections[id].size);
        for call in own.flat_map(|function| &function.calls) {
            if let Callee::Direct(callee) = call.callee
                && !self.routines.contains(&callee)
            {
                used.extend(self.map.at(graph.function(callee).address));
            }
        }
        used
    }
}
