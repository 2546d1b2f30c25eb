//! Tells a plugin what became of each symbol, and so which definitions it may inline and drop.

use bstr::ByteSlice;
use hashbrown::HashSet;
use tsugi_base::IdVec;
use tsugi_layout::{FileId, Program, Statement, Step};
use tsugi_lto::Resolution as Verdict;
use tsugi_script::{Expression, Term};

use super::Replay;
use super::lto::ClaimedFile;
use crate::format::{Object, SymbolPlace};
use crate::inputs::{Reach, State, SymbolId, split_version};
use crate::load::{DEFAULT_ENTRY, Patterns};
use crate::options::OutputKind;

struct Judge<'j> {
    replay: &'j Replay<'j>,
    /// The unit of each claimed file.
    units: IdVec<FileId, Option<usize>>,
    /// Something other than the unit that defines the name uses it.
    is_used_outside: IdVec<SymbolId, bool>,
    /// The names that a script assigns to, whatever files define.
    overridden: HashSet<SymbolId>,
    versions: Patterns<'j>,
    listed: Patterns<'j>,
}

/// For each open unit, a list for each of its files.
pub(super) fn decide(replay: &Replay<'_>, roots: &[&str], program: &Program) -> Vec<Vec<Vec<Verdict>>> {
    let (symbols, requests) = (&replay.resolved.symbols, replay.lto.settings.requests);
    let mut units = IdVec::filled(None, replay.resolved.files.len());
    for (number, open) in replay.lto.open.iter().enumerate() {
        open.files.iter().for_each(|file| units[file.id] = Some(number));
    }
    let read = read_by_script(program, |name, is_read| {
        let state = symbols.find(name).map_or(State::Unseen, |id| symbols.resolutions[id].state);
        state < State::Weak && (state > State::Unseen || is_read)
    });
    let assigned = program.assignments.iter().filter(|assignment| !assignment.is_provided);
    let assigned = assigned.map(|assignment| assignment.target.text.as_str()).filter(|name| !read.contains(name));
    let mut judge = Judge {
        replay,
        units,
        is_used_outside: IdVec::filled(false, symbols.resolutions.len()),
        overridden: assigned.filter_map(|name| symbols.find(name)).collect(),
        versions: Patterns::new(&requests.versions),
        listed: Patterns::new(&requests.exported),
    };
    let wrappers: Vec<String> = replay.options.wrapped.iter().map(|name| format!("__wrap_{name}")).collect();
    let hooks = replay.options.dynamic.start_and_end();
    let usual_entry = (replay.options.entry.is_none() && requests.entry.is_none()).then_some(DEFAULT_ENTRY);
    let named =
        roots.iter().copied().chain(read).chain(wrappers.iter().map(String::as_str)).chain(hooks).chain(usual_entry);
    let named = named.chain(replay.options.limits.with_functions_of(program));
    named.filter_map(|name| symbols.find(name)).for_each(|name| judge.is_used_outside[name] = true);
    replay.resolved.files.ids().for_each(|file| judge.note_uses(file));
    replay.lto.open.iter().map(|open| open.files.iter().map(|file| judge.verdicts(file)).collect()).collect()
}

/// The names in the script's expressions. A `PROVIDE` counts only if its own name is wanted:
/// `is_wanted` gets that name, and whether the script reads it.
pub(super) fn read_by_script<'p>(program: &'p Program, is_wanted: impl Fn(&str, bool) -> bool) -> HashSet<&'p str> {
    let mut names = HashSet::new();
    let note = |names: &mut HashSet<&'p str>, expression: &'p Expression| {
        expression.walk(&mut |part| {
            if let Term::Symbol(name) | Term::Defined(name) = &part.term {
                names.insert(name);
            }
        });
    };
    for output in program.outputs.iter() {
        let syntax = &output.syntax;
        let attributes = [&syntax.address, &syntax.load_address, &syntax.alignment, &syntax.input_alignment];
        attributes.into_iter().flatten().for_each(|expression| note(&mut names, expression));
        for step in &output.steps {
            match step {
                Step::Assert(assert) => note(&mut names, &assert.condition),
                Step::Data { value, .. } | Step::Fill(value) => note(&mut names, value),
                Step::Assign(_) | Step::Inputs(_) => {}
            }
        }
    }
    for statement in &program.statements {
        if let Statement::Assert(assert) = statement {
            note(&mut names, &assert.condition);
        }
    }
    let mut waiting: Vec<_> = program.assignments.iter().collect();
    loop {
        let count = waiting.len();
        waiting.retain(|assignment| {
            let name = assignment.target.text.as_str();
            let counts = !assignment.is_provided || is_wanted(name, names.contains(name));
            if counts {
                note(&mut names, &assignment.value);
            }
            !counts
        });
        if waiting.len() == count {
            return names;
        }
    }
}

impl Judge<'_> {
    fn unit_defining(&self, name: SymbolId) -> Option<usize> {
        let resolution = self.replay.resolved.symbols.resolutions[name];
        self.units[resolution.file.filter(|_| resolution.is_defined_by_file())?]
    }

    fn note_uses(&mut self, id: FileId) {
        let (file, symbols) = (&self.replay.resolved.files[id], &self.replay.resolved.symbols);
        let mut relocated = None;
        for ((index, symbol), &name) in file.object.globals().zip(&file.globals) {
            let Some(unit) = self.unit_defining(name) else { continue };
            let is_reference = symbol.place == SymbolPlace::Undefined;
            self.is_used_outside[name] |= match self.units[id] {
                // The compiler does not see that `__real_f` is `f`.
                Some(own) => own != unit || (is_reference && file.object.name_of(index) != symbols.names.text(name)),
                None if is_reference || !file.lost_groups.is_empty() => true,
                None => relocated.get_or_insert_with(|| file.object.relocated_symbols())[index as usize],
            };
        }
    }

    fn verdicts(&self, claimed: &ClaimedFile) -> Vec<Verdict> {
        let (file, symbols) = (&self.replay.resolved.files[claimed.id], &self.replay.resolved.symbols);
        let verdict = |(index, (&name, &defines)): (u32, (&SymbolId, &bool))| {
            let (resolution, is_overridden) = (symbols.resolutions[name], self.overridden.contains(&name));
            let is_inside = !is_overridden && self.unit_defining(name) == self.units[claimed.id];
            match (defines, is_inside) {
                (true, true) if (resolution.file, resolution.index) != (Some(claimed.id), index) => {
                    Verdict::LostToInside
                }
                (true, true) if self.replay.options.sections.is_relocatable => Verdict::Needed,
                (true, true) if self.is_used_outside[name] || resolution.reach.contains(Reach::USED) => Verdict::Needed,
                (true, true) if self.is_exported(name, &file.object) => Verdict::Exported,
                (true, true) => Verdict::Private,
                (true, false) => Verdict::LostToOutside,
                (false, true) => Verdict::DefinedInside,
                (false, false) if resolution.is_defined_here() => Verdict::DefinedOutside,
                (false, false) if resolution.reach.contains(Reach::PROVIDED) => Verdict::DefinedInLibrary,
                (false, false) => Verdict::Undefined,
            }
        };
        (0..).zip(file.globals.iter().zip(&claimed.defines)).map(verdict).collect()
    }

    fn is_exported(&self, id: SymbolId, definer: &Object) -> bool {
        let (symbols, options) = (&self.replay.resolved.symbols, self.replay.options);
        let (resolution, dynamic) = (symbols.resolutions[id], &options.dynamic);
        let name = split_version(symbols.names.text(id)).0;
        let has_own_version = definer.name_of(resolution.index).contains_str("@");
        let is_local = resolution.is_hidden()
            || dynamic.excludes(definer.origin)
            || (!has_own_version && self.versions.find(name).is_some_and(|(_, is_global)| !is_global));
        !is_local
            && (dynamic.kind == OutputKind::SharedLibrary
                || dynamic.exports_all
                || options.keeps_exported
                || resolution.reach.contains(Reach::PROVIDED)
                || self.listed.find(name).is_some()
                || dynamic.exported.iter().any(|glob| glob.matches(name)))
    }
}
