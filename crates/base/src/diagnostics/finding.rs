//! Users silence and deny warnings by name, so none can be reported before it has one.

use super::{Diagnostic, Place, Severity};

/// What may be a warning. Only [`Finding::of_lint`] makes a [`Diagnostic`] of it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Finding(Diagnostic);

impl Diagnostic {
    pub fn warning(message: impl Into<String>) -> Finding {
        Self::of_severity(Severity::Warning, message)
    }

    pub fn advice(message: impl Into<String>) -> Finding {
        Self::of_severity(Severity::Advice, message)
    }

    pub fn of_severity(severity: Severity, message: impl Into<String>) -> Finding {
        Self::error(message).lowered_to(severity)
    }

    pub fn lowered_to(self, severity: Severity) -> Finding {
        Finding(Self { severity, ..self })
    }
}

impl Finding {
    /// `docs/lints.md` lists the names. An error stays without one, so that nothing can silence it.
    pub fn of_lint(self, name: &'static str) -> Diagnostic {
        Diagnostic { lint: (self.0.severity != Severity::Error).then_some(name), ..self.0 }
    }

    pub fn at(self, place: Place, label: impl Into<String>) -> Self {
        Self(self.0.at(place, label))
    }

    pub fn note(self, note: impl Into<String>) -> Self {
        Self(self.0.note(note))
    }
}
