//! The one list of what a command reads and writes.
//!
//! Every file that is opened is an input, and so is every file that is named as one and never opened. Outputs wait
//! under temporary names. Only [`settle`], the command's last step, replaces or removes a file, and it spares every
//! input and every name that two outputs want. So no pass needs a guard of its own, and whatever can fail has failed
//! before the program appears. The one exception is an earlier program that [`settle`] is certain not to keep: the new
//! one may take over its pages.
//!
//! A new output takes two calls: [`add_output`] once its name is known, and [`save`](super::save),
//! [`save_on_success`](super::save_on_success) or [`hand_in`] with its contents.

use std::collections::hash_map::Entry;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use foldhash::{HashMap, HashSet};
use tsugi_sys::{Destination, FinishedFile, Identity, Symlink, reading};

use crate::{Diagnostic, Diagnostics, Error, Result};

static LEDGER: LazyLock<Mutex<Ledger>> = LazyLock::new(Mutex::default);

/// A failed link removes the earlier program and reports, so that nothing stale is flashed or measured.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The program, in any form. These appear last, and a failure of one takes the others away.
    Program,
    Report,
    /// A compiler's plugin writes it in place.
    Plugin,
    Other,
}

/// When a finished output appears.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum When {
    Always,
    OnSuccess,
}

/// How well the inputs are known.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Knowledge {
    /// Any file may yet turn out to be one.
    #[default]
    Partial,
    /// All are listed, among files that only might be.
    Superset,
    Exact,
}

#[derive(Default)]
struct Ledger {
    /// Beside those that [`reading::opened`] lists.
    named_inputs: Vec<PathBuf>,
    knowledge: Knowledge,
    outputs: Vec<Output>,
    /// The first output that is spelled so.
    output_by_path: HashMap<PathBuf, usize>,
}

struct Output {
    path: PathBuf,
    /// What asked for it, for messages.
    option: &'static str,
    role: Role,
    destination: Destination,
    finished: Option<FinishedFile>,
    when: When,
}

/// Why an output's name must be left alone.
#[derive(Clone, Copy)]
enum Clash {
    Input,
    /// With the output of this index.
    Output(usize),
}

fn ledger() -> MutexGuard<'static, Ledger> {
    LEDGER.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn cannot_write(path: &Path, error: io::Error) -> Error {
    Error::new(format!("cannot write {}: {error}", path.display()))
}

/// Notes an input that might never be opened.
pub fn add_input(path: &Path) {
    ledger().named_inputs.push(path.to_owned());
}

pub fn know_inputs(knowledge: Knowledge) {
    ledger().knowledge = knowledge;
}

pub fn knowledge() -> Knowledge {
    ledger().knowledge
}

/// One option may name one path twice.
pub fn add_output(path: &Path, option: &'static str, role: Role) {
    // Like other linkers, we leave the library that `libfoo.so` leads to as it is.
    let symlink = if role == Role::Program { Symlink::Replace } else { Symlink::Follow };
    ledger().add(path, option, role, Destination::of(path, symlink));
}

/// A command that fails before it has a program touches no file.
pub fn add_program(path: &Path) {
    add_output(path, "-o", Role::Program);
}

/// For the commands that take `-` to mean standard output.
pub fn add_program_or_standard_output(path: &Path) {
    if path != Path::new("-") {
        return add_program(path);
    }
    ledger().add(path, "-o", Role::Program, Destination::StandardOutput);
}

/// Notes that an option prints its text, which must not get into the program or be replaced by it.
pub fn add_listing_on_standard_output(option: &'static str) {
    ledger().add(Path::new("standard output"), option, Role::Other, Destination::StandardOutput);
}

pub fn has_program() -> bool {
    ledger().has_program()
}

pub(super) fn destination(path: &Path) -> Destination {
    ledger().output(path).destination.clone()
}

/// Whether the file of this name will be replaced or removed, however the command ends.
pub(super) fn is_doomed(path: &Path) -> bool {
    let ledger = ledger();
    let is_free = |&index: &usize| ledger.outputs[index].is_stale_after_failure() && ledger.clashes()[index].is_none();
    ledger.knowledge != Knowledge::Partial
        && ledger.has_program()
        && ledger.output_by_path.get(path).is_some_and(is_free)
}

pub fn hand_in(path: &Path, file: FinishedFile, when: When) {
    let mut ledger = ledger();
    let output = ledger.output(path);
    (output.finished, output.when) = (Some(file), when);
}

/// Fails if a plugin would write over an input or another output.
pub fn check_before_plugin() -> Result<()> {
    let ledger = ledger();
    let is_at_risk = |(output, clash): (&Output, Option<Clash>)| output.role == Role::Plugin && clash.is_some();
    if ledger.outputs.iter().all(|output| output.role != Role::Plugin)
        || !ledger.outputs.iter().zip(ledger.clashes()).any(is_at_risk)
    {
        return Ok(());
    }
    Err(Error(ledger.refusals(&ledger.clashes())))
}

/// Shows one output and touches no other file, for a command that cannot go on to [`settle`].
pub fn publish_alone(path: &Path) -> Result<()> {
    let mut ledger = ledger();
    let Some(&index) = ledger.output_by_path.get(path) else { return Ok(()) };
    if ledger.clashes()[index].is_some() || ledger.outputs[index].may_be_input(ledger.knowledge) {
        return Ok(());
    }
    ledger.outputs[index].publish()
}

/// Ends a command that has had this outcome: gives the outputs their names, or removes the stale ones.
pub fn settle(outcome: Result<()>, diagnostics: &Diagnostics) -> Result<()> {
    let mut ledger = std::mem::take(&mut *ledger());
    let settled = if outcome.is_ok() || ledger.has_program() { ledger.settle(outcome, diagnostics) } else { outcome };
    // A fuzzer runs many links in one process.
    tsugi_sys::process::abandon(std::mem::take(&mut *reading::opened()));
    settled
}

impl Ledger {
    fn has_program(&self) -> bool {
        self.outputs.iter().any(|output| output.role == Role::Program)
    }

    fn add(&mut self, path: &Path, option: &'static str, role: Role, destination: Destination) {
        let first = *self.output_by_path.entry(path.to_owned()).or_insert(self.outputs.len());
        if self.outputs.get(first).is_none_or(|first| first.option != option) {
            let (path, when) = (path.to_owned(), When::OnSuccess);
            self.outputs.push(Output { path, option, role, destination, finished: None, when });
        }
    }

    /// A file that is written without having been announced joins the list then.
    fn output(&mut self, path: &Path) -> &mut Output {
        if !self.output_by_path.contains_key(path) {
            self.add(path, "the link", Role::Other, Destination::of(path, Symlink::Follow));
        }
        &mut self.outputs[self.output_by_path[path]]
    }

    /// One entry for each output.
    fn clashes(&self) -> Vec<Option<Clash>> {
        let identities: Vec<_> = self.outputs.iter().map(|output| output.destination.identity()).collect();
        let mut clashes = vec![None; identities.len()];
        let mut owners: HashMap<&Identity, usize> = HashMap::default();
        for (index, output) in self.outputs.iter().enumerate() {
            match identities[index].as_ref().map(|identity| owners.entry(identity)) {
                Some(Entry::Vacant(free)) => _ = free.insert(index),
                Some(Entry::Occupied(taken)) if !output.can_share_with(&self.outputs[*taken.get()]) => {
                    let owner = *taken.get();
                    (clashes[index], clashes[owner]) = (Some(Clash::Output(owner)), Some(Clash::Output(index)));
                }
                _ => {}
            }
        }

        let opened = reading::opened();
        // A thin archive may name thousands of files. Those that were opened need no second look.
        let opened_paths: HashSet<_> = opened.iter().map(|file| file.path.as_os_str()).collect();
        let unopened = self.named_inputs.iter().filter(|path| !opened_paths.contains(path.as_os_str()));
        let unopened = unopened.filter_map(|path| Identity::of(&reading::real_path(path)));
        let inputs = opened.iter().filter_map(|file| file.identity.clone()).chain(unopened);
        let wanted_inputs: HashSet<_> = inputs.filter(|input| owners.contains_key(input)).collect();
        for (clash, identity) in clashes.iter_mut().zip(&identities) {
            if identity.as_ref().is_some_and(|identity| wanted_inputs.contains(identity)) {
                *clash = Some(Clash::Input);
            }
        }
        clashes
    }

    fn refusals(&self, clashes: &[Option<Clash>]) -> Vec<Diagnostic> {
        let refusal = |(index, output): (usize, &Output)| {
            let (path, option) = (output.path.display(), output.option);
            match clashes[index]? {
                Clash::Input if self.knowledge == Knowledge::Superset => None,
                Clash::Input => Some(
                    Diagnostic::error(format!("the output {path} is also an input"))
                        .note(format!("{option} would replace it; write to another name, and rename that afterwards")),
                ),
                Clash::Output(other) => (other < index).then(|| {
                    Diagnostic::error(format!("{} and {option} would both write {path}", self.outputs[other].option))
                }),
            }
        };
        self.outputs.iter().enumerate().filter_map(refusal).collect()
    }

    fn settle(&mut self, outcome: Result<()>, diagnostics: &Diagnostics) -> Result<()> {
        if outcome.is_ok() {
            self.knowledge = Knowledge::Exact;
        }
        let (clashes, knowledge) = (self.clashes(), self.knowledge);
        let mut has_failed = outcome.is_err() || clashes.iter().any(Option::is_some);
        let mut errors = outcome.err().unwrap_or_default().0;
        let refusals = self.refusals(&clashes).into_iter();
        let refusals: Vec<_> = refusals.filter(|new| errors.iter().all(|old| old.message != new.message)).collect();
        errors.extend(refusals);

        let mut free = Vec::new();
        for (output, clash) in self.outputs.iter_mut().zip(clashes) {
            match clash {
                None if !output.may_be_input(knowledge) => free.push(output),
                None => diagnostics.report_all(output.warn_of_staleness()),
                Some(Clash::Input) if knowledge == Knowledge::Superset => {
                    diagnostics.report_all(output.warn_of_staleness());
                }
                Some(_) => {}
            }
        }
        // Writing to a stream may fail or wait, and renaming hardly does. The program comes last of all.
        free.sort_by_key(|it| (it.role == Role::Program, matches!(it.destination, Destination::File(_)), it.when));
        for output in &mut free {
            if (!has_failed || output.when == When::Always)
                && let Err(error) = output.publish()
            {
                errors.extend(error.0);
                has_failed = true;
            }
        }
        if !has_failed {
            return Ok(());
        }
        for output in free.iter().filter(|output| output.is_stale_after_failure()) {
            output.destination.remove();
            if output.replaces_a_file() {
                let path = output.path.display();
                errors.push(Diagnostic::error(format!("{path} is left from an earlier link, and cannot be removed")));
            }
        }
        Err(Error(errors))
    }
}

impl Output {
    /// Listings may follow each other on standard output.
    fn can_share_with(&self, other: &Self) -> bool {
        [self, other].iter().all(|output| {
            output.role != Role::Program
                && matches!(output.destination, Destination::StandardOutput | Destination::StandardError)
        })
    }

    fn replaces_a_file(&self) -> bool {
        matches!(&self.destination, Destination::File(path) if path.exists())
    }

    fn may_be_input(&self, knowledge: Knowledge) -> bool {
        knowledge == Knowledge::Partial && self.replaces_a_file()
    }

    fn is_stale_after_failure(&self) -> bool {
        matches!(self.role, Role::Program | Role::Report) && self.when == When::OnSuccess
    }

    fn warn_of_staleness(&self) -> Option<Diagnostic> {
        (self.replaces_a_file() && (self.is_stale_after_failure() || self.finished.is_some())).then(|| {
            Diagnostic::warning(format!("{} is left as it was, because it may be an input", self.path.display()))
                .of_lint("stale-output")
        })
    }

    fn publish(&mut self) -> Result<()> {
        let Some(file) = self.finished.take() else { return Ok(()) };
        file.publish(&self.destination).map_err(|error| cannot_write(&self.path, error))
    }
}
