//! Reads LLVM's bitcode as far as that is the same for every target: the [`bitstream`], and a module's [`summary()`].
//!
//! It needs no LLVM, and knows no instruction. Damaged input is an error that says at which byte, never a panic.

pub mod bitstream;
pub mod codes;
pub mod damage;
mod summary;

pub use self::summary::{Summary, SummarySymbol, name_in, summary};

/// Looks only at the first four bytes.
pub fn is_bitcode(bytes: &[u8]) -> bool {
    bytes.starts_with(b"BC\xc0\xde")
}
