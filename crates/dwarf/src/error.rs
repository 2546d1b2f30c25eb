use std::fmt;

use crate::object::Place;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why an object's code cannot be followed. It is displayed without the place, whose section the caller can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error {
    pub place: Place,
    pub problem: Problem,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Problem {
    Unreadable(gimli::Error),
    /// With what was found.
    Damaged(&'static str),
    /// With what was found.
    Unsupported(&'static str),
    /// The relocations of a field do not say what its format does.
    UnexpectedReference,
    /// A distance has outgrown a field that cannot be widened.
    TooNarrow,
    /// A distance is no multiple of the unit that it is counted in.
    Misaligned,
    /// A function, a call site or a landing pad starts or ends inside replaced code.
    InsideReplacement,
    /// The same bytes describe two pieces of code.
    Shared,
}

impl Problem {
    pub(crate) fn at(self, place: Place) -> Error {
        Error { place, problem: self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.problem {
            Problem::Unreadable(error) => write!(out, "cannot be read: {error}"),
            Problem::Damaged(what) => write!(out, "is damaged: it has {what}"),
            Problem::Unsupported(what) => write!(out, "has {what}, which cannot be rewritten"),
            Problem::UnexpectedReference => out.write_str("has a relocation that does not suit its field"),
            Problem::TooNarrow => out.write_str("has a field that is too narrow for the new code"),
            Problem::Misaligned => out.write_str("counts in units that do not divide the new code"),
            Problem::InsideReplacement => out.write_str("needs an exact address inside replaced code"),
            Problem::Shared => out.write_str("describes two pieces of code with the same bytes"),
        }
    }
}

impl std::error::Error for Error {}
