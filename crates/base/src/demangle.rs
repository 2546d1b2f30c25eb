//! Symbol names as their authors wrote them.
//!
//! Version scripts list C++ names as `nm -C` prints them, and a name that differs by one space is not exported. No
//! crate has that spelling, so the Itanium C++ ABI's grammar is read here: `parse` builds a `tree`, `print` spells it.

mod operators;
mod parse;
mod print;
#[cfg(test)]
mod tests;
mod tree;

use std::fmt::{self, Write};

/// A mangled name can refer to its own parts, so a few hundred bytes can stand for terabytes. Spelling one may cost
/// this many steps and bytes for each of its own.
const WORK_FOR_EACH_BYTE: usize = 256;

/// The Rust or C++ spelling of a mangled name; any other name unchanged, as is one that is too costly to spell.
pub fn demangle(name: &[u8]) -> String {
    let text = String::from_utf8_lossy(name);
    let limit = text.len() * WORK_FOR_EACH_BYTE;
    let cpp = || print::spell(&parse::symbol(&text)?, limit);
    rust(&text, limit).or_else(cpp).unwrap_or_else(|| text.into_owned())
}

fn rust(name: &str, limit: usize) -> Option<String> {
    // Only its hash tells a name of Rust's older scheme from a C++ variable.
    let has_hash = || {
        let is_hash = |rest: &[u8]| rest.get(16) == Some(&b'E') && rest[..16].iter().all(u8::is_ascii_hexdigit);
        name.rmatch_indices("17h").any(|(start, mark)| is_hash(&name.as_bytes()[start + mark.len()..]))
    };
    if !(name.starts_with("_R") || name.starts_with("_ZN") && has_hash()) {
        return None;
    }
    let mut out = Bounded { text: String::new(), limit };
    write!(out, "{:#}", rustc_demangle::try_demangle(name).ok()?).ok()?;
    Some(out.text)
}

struct Bounded {
    text: String,
    limit: usize,
}

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.text += text;
        if self.text.len() > self.limit { Err(fmt::Error) } else { Ok(()) }
    }
}
