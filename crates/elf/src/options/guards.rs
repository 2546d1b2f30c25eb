//! The options that warn of an unsafe or surprising output, or refuse it.

use std::path::PathBuf;

use tsugi_base::options::Spec;

use super::Options;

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
