//! Errors for bitcode that no compiler writes. They are made where the damage shows, and learn its place on the way out.

use tsugi_base::diagnostics::Kind;
use tsugi_base::{Diagnostic, Error};

pub fn damaged(what: impl Into<Box<str>>) -> Error {
    let what = what.into();
    Diagnostic::error(format!("damaged bitcode: {what}")).of_kind(Kind::UnlocatedDamage(what)).into()
}

/// Returns [`damaged`] with a formatted message.
#[macro_export]
macro_rules! bail_damaged {
    ($($format:tt)*) => { return Err($crate::damage::damaged(format!($($format)*))) };
}

/// Gives damage its place, unless it has a closer one already.
pub(crate) fn located(mut error: Error, byte: usize) -> Error {
    for diagnostic in &mut error.0 {
        if let Kind::UnlocatedDamage(what) = &diagnostic.kind {
            *diagnostic = Diagnostic::error(format!("damaged bitcode at byte {byte:#x}: {what}"));
        }
    }
    error
}
