//! The options that warn of an unsafe or surprising output, or refuse it.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use bstr::ByteSlice;
use tsugi_base::Diagnostic;
use tsugi_base::diagnostics::Severity;
use tsugi_base::options::Spec;
use tsugi_layout::Dialect;

use super::Options;
use super::table::set;

/// What is named when it asks for an executable stack.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum StackWarnings {
    Off,
    #[default]
    Objects,
    /// `-z execstack` too.
    All,
}

#[derive(Default)]
pub struct Guards {
    pub stack_warnings: StackWarnings,
    pub refuses_executable_stack: bool,
    pub warns_of_rwx_segments: Option<bool>,
    pub refuses_rwx_segments: bool,
    pub warns_of_section_alignment: bool,
    pub stack_hints: Option<PathBuf>,
    pub warns_of_further_rules: bool,
    /// Errors that leave a complete file are only warnings.
    pub tolerates_errors: bool,
    pub is_quiet: bool,
    pub may_stay_undefined: Vec<String>,
    error_script: Option<PathBuf>,
}

impl Guards {
    /// For an error after which the link can go on.
    pub fn judge(&self, error: Diagnostic) -> Diagnostic {
        let is_excused = self.tolerates_errors && error.severity == Severity::Error && error.lint.is_none();
        if is_excused { error.lowered_to(Severity::Warning).of_lint("excused-error") } else { error }
    }

    pub fn excuses_undefined(&self, name: &[u8]) -> bool {
        self.may_stay_undefined.iter().any(|listed| listed.as_bytes() == name)
    }

    /// Lets `--error-handling-script` advise on something that is missing, ahead of the message about it.
    pub fn tell_script(&self, problem: &str, name: &[u8], message: Diagnostic) -> Diagnostic {
        let Some(script) = &self.error_script else { return message };
        match Command::new(script).arg(problem).arg(name.to_os_str_lossy()).stdin(Stdio::null()).status() {
            Ok(_) => message,
            Err(error) => message.note(format!("cannot run {}: {error}", script.display())),
        }
    }
}

pub const SPECS: &[Spec<Options>] = &[
    Spec::flag("warn-execstack-objects", "Warn of an object that asks for an executable stack (the default)", |o| {
        o.guards.stack_warnings = StackWarnings::Objects
    }),
    Spec::flag("warn-execstack", "Warn of `-z execstack` too", |o| o.guards.stack_warnings = StackWarnings::All),
    Spec::flag("no-warn-execstack", "Warn of neither", |o| o.guards.stack_warnings = StackWarnings::Off),
    Spec::flag("error-execstack", "Those warnings are errors", |o| o.guards.refuses_executable_stack = true),
    Spec::flag("no-error-execstack", "They are not (the default)", |o| o.guards.refuses_executable_stack = false),
    Spec::flag("warn-rwx-segments", "Warn of a segment that is both writable and executable", |o| {
        o.guards.warns_of_rwx_segments = Some(true)
    }),
    Spec::flag("no-warn-rwx-segments", "Do not look for one (the default)", |o| {
        o.guards.warns_of_rwx_segments = Some(false)
    }),
    Spec::flag("error-rwx-segments", "Refuse such a segment", |o| o.guards.refuses_rwx_segments = true),
    Spec::flag("no-error-rwx-segments", "Allow it (the default)", |o| o.guards.refuses_rwx_segments = false),
    Spec::flag("warn-section-align", "Warn when alignment moves the start of an output section", |o| {
        o.guards.warns_of_section_alignment = true
    }),
    Spec::flag(
        "noinhibit-exec",
        "Write the output despite undefined or duplicate symbols, overflows and failed assertions",
        |o| o.guards.tolerates_errors = true,
    ),
    Spec::flag(
        "w no-warnings",
        "Print no warnings, and let none fail the link; in GNU ld's dialect, also --noinhibit-exec",
        |o| {
            o.guards.is_quiet = true;
            o.guards.tolerates_errors |= o.dialect == Dialect::GNU;
        },
    ),
    Spec::value(
        "error-handling-script",
        "PROGRAM",
        "Run it with `undefined-symbol NAME` or `missing-lib NAME` on those errors",
        |o, v| set(&mut o.guards.error_script, Some(v.path())),
    ),
    Spec::value("max-stack", "FUNCTION=BYTES", "Fail if this function can need more stack; may be repeated", |o, v| {
        o.limits.add(v.text()?)
    }),
    Spec::value("stack-hints", "FILE", "Tell the stack analysis what the code cannot show", |o, v| {
        match o.guards.stack_hints.replace(v.path()) {
            Some(earlier) if earlier != v.path() => Err("a link takes one file of hints; join them".into()),
            _ => Ok(()),
        }
    }),
];
