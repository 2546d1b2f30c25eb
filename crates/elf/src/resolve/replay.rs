//! Goes through the inputs in order, as GNU ld does: an archive is searched where it stands, and only there.

mod archives;
mod dependent;
mod files;
pub mod lto;
mod order;
mod redirected;
mod verdicts;
mod watch;

use hashbrown::HashMap;
use tsugi_base::demangle::demangle;
use tsugi_base::shares::filled;
use tsugi_base::{Diagnostic, Diagnostics, Id, IdVec, Result, bail};
use tsugi_layout::{FileId, InputFile, Layout, ObjectSymbol, Objects, SectionId, Switch};

use self::lto::Compiled;
use self::order::{Group, Mention};
use self::redirected::Redirected;
use super::libraries::{Index, Libraries, MemberId};
use super::survey::{Step, Survey, look_ahead, survey};
use super::{dependencies, thread_locals};
use crate::format::{Object, SymbolPlace};
use crate::inputs::{Event, File, Files, Moment, Resolution, State, SymbolId, Symbols};
use crate::job::Job;
use crate::load::{Goal, Item, Loaded};
use crate::options::Options;
use crate::target::Target;

/// Two definitions of one name. The first is kept.
pub struct Duplicate {
    pub symbol: SymbolId,
    pub definitions: [(FileId, u32); 2],
}

pub struct Resolved {
    pub files: Files,
    pub symbols: Symbols,
    pub duplicates: Vec<Duplicate>,
    pub compiled: Vec<Compiled>,
    /// A plugin has written all that was asked for, such as ThinLTO's indexes.
    pub is_finished: bool,
}

struct Replay<'r> {
    target: Target,
    options: &'r Options,
    diagnostics: &'r Diagnostics,
    libraries: &'r Libraries<'r>,
    indexes: Vec<Index>,
    is_linked: IdVec<MemberId, bool>,
    /// The members that were passed over because a name of theirs had a weak definition.
    outranked: Index,
    /// The file and group that own each COMDAT name.
    group_owners: IdVec<SymbolId, Option<(FileId, u32)>>,
    wrapped: HashMap<SymbolId, SymbolId>,
    /// How many names have become needed. A search is repeated only while this grows.
    needs: usize,
    /// The names that some file defines as thread-local.
    thread_locals: Vec<SymbolId>,
    mentions: Vec<Mention>,
    groups: Vec<Group>,
    lto: lto::Progress<'r>,
    dependent: dependent::Dependent,
    resolved: Resolved,
}

/// Also returns the layout, in which the assignments among the files have been run.
pub fn symbols(
    Loaded { items, archives, mut layout }: Loaded,
    goal: &Goal,
    job: Job<'_>,
) -> Result<(Resolved, Layout)> {
    let Job { options, diagnostics, .. } = job;
    let (target, archives, roots) = (goal.target, &archives[..], Vec::from_iter(goal.roots.iter().map(String::as_str)));
    let settings = &lto::Settings {
        job: lto::job(options, &goal.output, diagnostics),
        matcher: &goal.matcher,
        requests: &goal.requests,
    };
    let lto = lto::Progress::new(settings, &items, Redirected::new(options, &layout.program));
    let Survey { names, libraries, indexes, steps } = survey(items, archives, lto.is_expected(), diagnostics)?;
    let symbols = Symbols {
        resolutions: filled(Resolution::default(), names.count()).into(),
        names,
        shared: Default::default(),
        commons: HashMap::new(),
        passed_over: HashMap::new(),
        hidden_handlers: Vec::new(),
        hash_size: options.hash_size,
        dependent_files: Vec::new(),
        history: Vec::new(),
    };
    let mut replay = Replay {
        target,
        options,
        diagnostics,
        libraries: &libraries,
        indexes,
        outranked: Vec::new(),
        is_linked: IdVec::filled(false, libraries.member_count()),
        group_owners: filled(None, symbols.resolutions.len()).into(),
        wrapped: HashMap::new(),
        needs: 0,
        thread_locals: Vec::new(),
        mentions: Vec::new(),
        groups: Vec::new(),
        dependent: Default::default(),
        lto,
        resolved: Resolved {
            files: Files::default(),
            symbols,
            duplicates: Vec::new(),
            compiled: Vec::new(),
            is_finished: false,
        },
    };
    rayon::in_place_scope(|scope| {
        look_ahead(&steps, &libraries, scope);
        replay.run(steps, &roots, &mut layout)
    })?;
    if !replay.resolved.is_finished {
        thread_locals::check(&replay.thread_locals, &replay.resolved, diagnostics);
    }
    diagnostics.check()?;
    let Replay { mut resolved, outranked, .. } = { replay };
    let undefined =
        resolved.symbols.resolutions.entries().filter(|(_, resolution)| resolution.state == State::Undefined);
    resolved.symbols.passed_over =
        undefined.filter_map(|(id, _)| Some((id, libraries.archive_defining(id)?))).collect();
    resolved.symbols.hidden_handlers = libraries.hidden_handlers(&outranked, &resolved.symbols);
    // Freeing the members that were parsed in vain would only cost time.
    tsugi_sys::process::abandon(libraries);
    Ok((resolved, layout))
}

impl Replay<'_> {
    fn run(&mut self, steps: Vec<Step>, roots: &[&str], layout: &mut Layout) -> Result<()> {
        let own = Object::empty(InputFile { name: b"linker stubs", archive: None });
        self.resolved.files.push(File {
            object: own,
            globals: Vec::new(),
            lost_groups: Vec::new(),
            pulled_by: None,
            is_just_symbols: false,
            loaded_as: FileId::new(0),
        });
        for name in &self.options.wrapped {
            let [plain, wrapper, real] = ["", "__wrap_", "__real_"]
                .map(|prefix| self.resolved.symbols.intern(format!("{prefix}{name}").as_bytes()));
            self.wrapped.extend([(plain, wrapper), (real, plain)]);
        }
        roots.iter().for_each(|name| self.need_name(name));
        let offered = self.names_by_pattern(|id| self.libraries.archive_defining(id).is_some());
        offered.iter().for_each(|name| self.need_name(name));
        // The first mention in each open group, and how many names were needed when it opened.
        let mut groups: Vec<(usize, usize)> = Vec::new();
        let (ignores_order, mut deferred) = (layout.program.dialect.has(Switch::ArchiveOrder), Vec::new());
        for step in steps {
            match step {
                Step::Object { prepared, is_just_symbols } => self.add_file(*prepared, None, is_just_symbols),
                Step::Other(Item::Archive(archive, mode)) if mode.whole_archive => {
                    self.note_archive(archive, None, mode);
                    self.libraries.ranges[archive]
                        .clone()
                        .for_each(|member| self.add_member(MemberId::new(member), None));
                }
                Step::Other(Item::Archive(archive, mode)) => {
                    self.note_archive(archive, Some(self.mentions.len()), mode);
                    self.mentions.push(Mention { archive, files_before: self.resolved.files.len(), last_member: None });
                    self.search_at(self.mentions.len() - 1);
                }
                Step::Other(Item::Shared(library)) => {
                    self.check_kind(&library.object, true)?;
                    self.needs += 1;
                    self.resolved.symbols.add_library(*library);
                }
                Step::Other(Item::Assignments(range)) if ignores_order => deferred.push(range),
                Step::Other(Item::Assignments(range)) => self.run_assignments(range, layout)?,
                Step::Other(Item::GroupStart) => groups.push((self.mentions.len(), self.needs)),
                Step::Other(_) => {
                    let Some((first, needs)) = groups.pop() else {
                        bail!("--end-group has no --start-group before it")
                    };
                    self.search_group(first, needs);
                }
            }
        }
        while let Some((first, needs)) = groups.pop() {
            self.diagnostics.report(
                Diagnostic::warning("--start-group has no --end-group; the group ends with the command line")
                    .of_lint("unclosed-group"),
            );
            self.search_group(first, needs);
        }
        if ignores_order {
            let found_in_order = self.resolved.files.len();
            self.search_everything(&deferred, layout)?;
            self.warn_of_back_references(found_in_order);
        }
        let before = self.resolved.files.len();
        self.add_dependent_libraries()?;
        if ignores_order && self.resolved.files.len() > before {
            self.search_everything(&deferred, layout)?;
        }
        while !self.lto.open.is_empty() {
            // The optimiser must keep what the libraries' own libraries use.
            dependencies::read(&mut self.resolved.symbols, self.target, self.options);
            self.note(Event::Compiling);
            let kept = self.names_by_pattern(|id| self.resolved.symbols.resolutions[id].is_defined_by_file());
            self.optimise(&[roots, &kept].concat(), &layout.program)?;
            if !self.resolved.is_finished {
                self.add_dependent_libraries()?;
            }
        }
        dependencies::borrow(&mut self.resolved.symbols, self.target, self.options);
        self.resolved.symbols.finish_libraries();
        Ok(())
    }

    fn note(&mut self, event: Event) {
        self.resolved.symbols.history.push(Moment { files_before: self.resolved.files.len(), event });
    }

    /// The names that `--undefined-glob` matches, among those that pass a test.
    fn names_by_pattern(&self, test: impl Fn(SymbolId) -> bool) -> Vec<&'static str> {
        let names = &self.resolved.symbols.names;
        let matching = names.matching(&self.options.lld.undefined_patterns).filter(|&id| test(id));
        matching.filter_map(|id| str::from_utf8(names.text(id)).ok()).collect()
    }

    /// The files from `first` on are members that a search in order has not found.
    fn warn_of_back_references(&self, first: usize) {
        let (files, lld) = (&self.resolved.files, &self.options.lld);
        for file in files.iter().skip(first).filter(|_| lld.warns_of_back_references) {
            let (member, Some((id, Some(user)))) = (file.object.origin, file.pulled_by) else { continue };
            let is_excused = lld.excused_archives.iter().any(|it| it.matches(member.archive.unwrap_or(member.name)));
            if user.index() < first && !is_excused {
                let (name, user) = (demangle(self.resolved.symbols.names.text(id)), files[user].object.origin);
                let warning = Diagnostic::warning(format!("backward reference: {user} needs `{name}` from {member}"))
                    .of_lint("backward-reference");
                self.diagnostics.report(warning.note("GNU ld would not find it; name the archive after that file"));
            }
        }
    }

    fn need_name(&mut self, name: &str) {
        let id = self.resolved.symbols.intern(name.as_bytes());
        self.note(Event::Name(id));
        let resolution = &mut self.resolved.symbols.resolutions[id];
        if resolution.state == State::Unseen {
            resolution.state = State::Undefined;
            self.needs += 1;
        }
    }

    fn run_assignments(&mut self, range: std::ops::Range<usize>, layout: &mut Layout) -> Result<()> {
        layout.assign_while_loading(range.clone(), &mut self.resolved)?;
        for assignment in &layout.program.assignments.as_slice()[range] {
            if layout.state.script_symbol(&assignment.target.text).is_some() {
                let id = self.resolved.symbols.intern(assignment.target.text.as_bytes());
                self.resolved.symbols.resolutions[id].is_scripted = true;
                self.note(Event::Name(id));
            }
            assignment.value.walk(&mut |part| {
                if let tsugi_script::Term::Symbol(name) = &part.term
                    && layout.state.is_wanted(name)
                {
                    self.need_name(name);
                }
            });
        }
        Ok(())
    }

    /// Lets every archive serve what is still undefined, and only then the scripts, which may need more in turn.
    fn search_everything(&mut self, assignments: &[std::ops::Range<usize>], layout: &mut Layout) -> Result<()> {
        let mut needs = None;
        while needs != Some(self.needs) {
            self.search_group(0, usize::MAX);
            needs = Some(self.needs);
            assignments.iter().try_for_each(|range| self.run_assignments(range.clone(), layout))?;
        }
        Ok(())
    }
}

/// While files are being loaded, sections have no ids: only constants have values.
impl Objects for Resolved {
    fn symbol(&self, name: &str) -> ObjectSymbol {
        let resolution = self.symbols.find(name).map(|id| self.symbols.resolutions[id]).unwrap_or_default();
        match (resolution.state, resolution.file) {
            (State::Unseen, _) => ObjectSymbol::Unmentioned,
            (State::WeakUndefined | State::Undefined, _) | (_, None) => ObjectSymbol::Wanted,
            (_, Some(file)) => match self.files[file].object.symbol(resolution.index) {
                symbol if symbol.place == SymbolPlace::Absolute || self.files[file].is_just_symbols => {
                    ObjectSymbol::Absolute(symbol.value)
                }
                symbol => ObjectSymbol::InSection(SectionId::new(0), symbol.value),
            },
        }
    }
}
