//! Errors and warnings: where, what, and what to do.
//!
//! Parallel passes return their findings and report them afterwards, so the order never depends on threads.

mod finding;
mod silencing;

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use annotate_snippets::{AnnotationKind, Group, Renderer, Snippet};
use serde_json::json;

pub use self::finding::Finding;
use crate::printable;

/// How many errors, or warnings of one name, are printed before the rest are only counted.
const PRINT_LIMIT: usize = 50;

static PRINTS_JSON: AtomicBool = AtomicBool::new(false);
static FOLLOWS_VISUAL_STUDIO: AtomicBool = AtomicBool::new(false);
static ERROR_LIMIT: AtomicUsize = AtomicUsize::new(PRINT_LIMIT);
static PRINT_FAILURE: OnceLock<std::io::Error> = OnceLock::new();

/// Applies `--diagnostics-format` to the whole process.
pub fn choose_format(name: &str) -> std::result::Result<(), String> {
    if !matches!(name, "text" | "json") {
        return Err(format!("`{name}` is neither `text` nor `json`"));
    }
    PRINTS_JSON.store(name == "json", Relaxed);
    Ok(())
}

/// Applies `--error-limit` to the whole process. Zero is no limit.
pub fn limit_errors(count: u64) {
    ERROR_LIMIT.store(usize::try_from(count).ok().filter(|&count| count != 0).unwrap_or(usize::MAX), Relaxed);
}

/// Applies `--vs-diagnostics` to the whole process.
pub fn follow_visual_studio() {
    FOLLOWS_VISUAL_STUDIO.store(true, Relaxed);
}

/// Starts a new line of a note. No name can hold it, while a line end in a name must not start one.
pub const LINE_BREAK: &str = "\0";

/// Where a text comes from.
#[derive(Debug, PartialEq, Eq)]
pub enum Provenance {
    File(PathBuf),
    /// An option's value, such as that of `--defsym`.
    CommandLine,
    /// Part of Tsugi, such as the default script.
    BuiltIn,
    /// The statement that is made up for an orphan section.
    Orphan,
}

/// A text that messages can point into.
#[derive(Debug)]
pub struct Source {
    /// Only for people to read. Any file may have the same name.
    pub name: String,
    pub provenance: Provenance,
    pub text: String,
}

impl Source {
    pub fn of_file(path: &Path, text: String) -> Self {
        Self { name: path.display().to_string(), provenance: Provenance::File(path.to_owned()), text }
    }

    /// The 1-based line of a byte offset.
    pub fn line_of(&self, offset: usize) -> usize {
        1 + self.text.as_bytes()[..offset.min(self.text.len())].iter().filter(|&&byte| byte == b'\n').count()
    }
}

/// A range of a source file.
#[derive(Clone, Debug)]
pub struct Place {
    pub source: Arc<Source>,
    pub range: Range<usize>,
}

impl Place {
    pub fn text(&self) -> &str {
        &self.source.text[self.range.clone()]
    }

    pub fn on_one_line(&self) -> String {
        self.text().split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// A warning that `--fatal-warnings` does not count, since GNU ld would not give it.
    Advice,
    Warning,
    Error,
}

impl Severity {
    /// Otherwise a warning.
    pub fn error_if(is_fatal: bool) -> Self {
        if is_fatal { Self::Error } else { Self::Warning }
    }
}

/// What the command line asks for the warnings of one name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Off,
    Warn,
    Deny,
}

/// What a diagnostic is about, for code that adds to it later.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The region of this name is too small.
    RegionOverflow(Box<str>),
    /// A file is damaged, and the message does not say yet at which byte. It holds what is wrong.
    UnlocatedDamage(Box<str>),
    Other,
}

/// Other crates cannot build one from its fields, so a warning can come only from a [`Finding`], and has a name.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Diagnostic {
    pub severity: Severity,
    pub kind: Kind,
    /// The name by which the command line can silence or deny it.
    pub lint: Option<&'static str>,
    pub message: String,
    pub labels: Vec<(Place, String)>,
    pub notes: Vec<String>,
}

impl Diagnostic {
    pub fn error(message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            kind: Kind::Other,
            lint: None,
            message: message.into(),
            labels: Vec::new(),
            notes: Vec::new(),
        }
    }

    pub fn of_kind(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    /// Underlines a place. The label may be empty. An orphan has no line to point at, so its label becomes a note.
    pub fn at(mut self, place: Place, label: impl Into<String>) -> Self {
        let label = label.into();
        if place.source.provenance != Provenance::Orphan {
            self.labels.push((place, label));
        } else if !label.is_empty() {
            self.notes.push(format!("`{}` is an orphan: {label}", place.text()));
        }
        self
    }

    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    fn render(&self, renderer: &Renderer) -> String {
        let level = match self.severity {
            Severity::Advice | Severity::Warning => annotate_snippets::Level::WARNING,
            Severity::Error => annotate_snippets::Level::ERROR,
        };
        let snippets = self.labels.iter().map(|(place, label)| {
            let annotation = AnnotationKind::Primary.span(place.range.clone());
            Snippet::source(&place.source.text)
                .path(printable::line(&place.source.name))
                .annotation(annotation.label((!label.is_empty()).then(|| printable::line(label))))
        });
        let lines_of = |note: &str| Vec::from_iter(note.split(LINE_BREAK).map(printable::line)).join("\n");
        let notes = self.notes.iter().map(|note| annotate_snippets::Level::NOTE.no_name().message(lines_of(note)));
        let title = level.primary_title(printable::line(&self.message));
        let title = self.lint.into_iter().fold(title, |title, lint| title.id(lint));
        let text = renderer.render(&[Group::with_title(title).elements(snippets).elements(notes)]);
        // The renderer replaces ESC in a quoted line, so those that are left are its colours. It misses other codes.
        printable::except(&text, &['\n', '\x1b']).into_owned()
    }

    /// What Visual Studio expects in front of `error:`.
    fn origin(&self) -> String {
        let Some((Place { source, range }, _)) = self.labels.first() else { return "tsugi: ".into() };
        format!("{}({}): ", printable::line(&source.name), source.line_of(range.start))
    }

    fn to_json_line(&self) -> String {
        let label = |(place, label): &(Place, String)| {
            let [start, end] = [place.range.start, place.range.end].map(|offset| {
                let column = place.source.text[..offset].chars().rev().take_while(|&letter| letter != '\n').count();
                json!({ "line": place.source.line_of(offset), "column": column + 1 })
            });
            json!({ "file": place.source.name, "start": start, "end": end, "label": label })
        };
        let object = json!({
            "severity": if self.severity == Severity::Error { "error" } else { "warning" },
            "lint": self.lint,
            "message": self.message,
            "places": self.labels.iter().map(label).collect::<Vec<_>>(),
            "notes": Vec::from_iter(self.notes.iter().map(|note| note.replace(LINE_BREAK, "\n"))),
        });
        printable::json(&object.to_string()) + "\n"
    }
}

/// Why a link stopped. It is empty when the reasons are already in [`Diagnostics`].
#[derive(Debug, Default)]
pub struct Error(pub Vec<Diagnostic>);

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Diagnostic::error(message).into()
    }
}

/// The messages alone, for a caller that puts them in a sentence of its own.
impl std::fmt::Display for Error {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.0.iter().map(|diagnostic| diagnostic.message.as_str()).collect::<Vec<_>>().join("; "))
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

/// Returns an [`Error`] with a formatted message.
#[macro_export]
macro_rules! bail {
    ($($format:tt)*) => { return Err($crate::Error::new(format!($($format)*))) };
}

/// Collects what a run has to say, so that one run can show several errors.
#[derive(Default)]
pub struct Diagnostics {
    reported: Mutex<Vec<Diagnostic>>,
    levels: Mutex<BTreeMap<&'static str, Level>>,
}

impl Diagnostics {
    /// Warnings of other names stay as they are.
    pub fn choose_levels(&self, levels: impl Iterator<Item = (&'static str, Level)>) {
        *self.levels.lock().unwrap_or_else(PoisonError::into_inner) = levels.collect();
    }

    /// Drops the warnings that an option or a script's comment silences, and makes errors of those that are denied.
    /// This waits for the end of a link, so that a denied warning still leaves a map and a report.
    pub fn apply_levels(&self) {
        self.drop_silenced();
        for diagnostic in self.lock().iter_mut().filter(|diagnostic| self.level_of(diagnostic) == Level::Deny) {
            diagnostic.severity = Severity::Error;
        }
    }

    fn drop_silenced(&self) {
        self.revise(|diagnostic| self.level_of(diagnostic) != Level::Off);
    }

    fn level_of(&self, diagnostic: &Diagnostic) -> Level {
        match diagnostic.lint {
            None => Level::Warn,
            Some(name) if diagnostic.labels.iter().any(|(place, _)| place.silences(name)) => Level::Off,
            Some(name) => *self.levels.lock().unwrap_or_else(PoisonError::into_inner).get(name).unwrap_or(&Level::Warn),
        }
    }

    pub fn report(&self, diagnostic: Diagnostic) {
        self.report_all([diagnostic]);
    }

    pub fn report_all(&self, diagnostics: impl IntoIterator<Item = Diagnostic>) {
        self.lock().extend(diagnostics);
    }

    /// Keeps the diagnostics that `keep` accepts. It may change them.
    pub fn revise(&self, keep: impl FnMut(&mut Diagnostic) -> bool) {
        self.lock().retain_mut(keep);
    }

    pub fn is_empty(&self) -> bool {
        self.lock().is_empty()
    }

    /// The values of a parallel pass, or all of its errors.
    pub fn gather<T>(&self, results: Vec<Result<T>>) -> Result<Vec<T>> {
        let values =
            results.into_iter().filter_map(|result| result.map_err(|error| self.report_all(error.0)).ok()).collect();
        self.check().map(|()| values)
    }

    /// Stops the link if an error has been reported.
    pub fn check(&self) -> Result<()> {
        if self.has(Severity::Error) { Err(Error::default()) } else { Ok(()) }
    }

    /// The last check before the output appears: `--fatal-warnings` makes warnings count too.
    pub fn check_before_output(&self, fatal_warnings: bool) -> Result<()> {
        self.apply_levels();
        self.check().and_then(|()| check_printed())?;
        if fatal_warnings && self.has(Severity::Warning) {
            bail!("warnings are errors under --fatal-warnings");
        }
        Ok(())
    }

    /// Prints and forgets what has been reported. Colour follows the terminal and `NO_COLOR`.
    pub fn print(&self) {
        if !self.is_empty() {
            crate::progress::hide();
            // With standard error closed there is nobody left to tell.
            let _ = anstream::stderr().write_all(self.take_text().as_bytes());
        }
    }

    /// Renders and forgets what has been reported.
    pub fn take_text(&self) -> String {
        self.drop_silenced();
        let reported = std::mem::take(&mut *self.lock());
        if PRINTS_JSON.load(Relaxed) {
            return reported.iter().map(Diagnostic::to_json_line).collect();
        }
        let renderer = Renderer::styled();
        let mut text = String::new();
        for (is_error, plural) in [(false, "warnings"), (true, "errors")] {
            let limit = if is_error { ERROR_LIMIT.load(Relaxed) } else { PRINT_LIMIT };
            // Each name has a limit of its own, so that a flood of one kind hides no other.
            let mut counts: BTreeMap<Option<&str>, usize> = BTreeMap::new();
            for diagnostic in reported.iter().filter(|diagnostic| (diagnostic.severity == Severity::Error) == is_error)
            {
                let count = counts.entry(diagnostic.lint).or_default();
                *count += 1;
                if *count <= limit {
                    if FOLLOWS_VISUAL_STUDIO.load(Relaxed) {
                        text += &diagnostic.origin();
                    }
                    text += &diagnostic.render(&renderer);
                    text.push('\n');
                }
            }
            for (name, count) in counts.into_iter().filter(|&(_, count)| count > limit) {
                let named = name.map(|name| format!(" named {name}")).unwrap_or_default();
                text += &format!("and {} more {plural}{named}\n", count - limit);
            }
        }
        text
    }

    fn has(&self, severity: Severity) -> bool {
        self.lock().iter().any(|diagnostic| diagnostic.severity == severity)
    }

    fn lock(&self) -> std::sync::MutexGuard<'_, Vec<Diagnostic>> {
        self.reported.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn print_to_stderr(text: &str) {
    crate::progress::hide();
    let _ = std::io::stderr().write_all(printable::lines(text).as_bytes());
}

/// Prints to standard output. A reader that has gone away, such as `head`, is not an error.
pub fn print(text: &str) {
    crate::progress::hide();
    let mut stdout = std::io::stdout().lock();
    if let Err(error) = stdout.write_all(printable::lines(text).as_bytes()).and_then(|()| stdout.flush())
        && error.kind() != ErrorKind::BrokenPipe
    {
        PRINT_FAILURE.get_or_init(|| error);
    }
}

/// Fails if [`print`] has lost text, since a map that is cut short would pass for a whole one.
pub fn check_printed() -> Result<()> {
    PRINT_FAILURE.get().map_or(Ok(()), |error| Err(Error::new(format!("cannot write to standard output: {error}"))))
}
