//! Linker scripts: text in, syntax tree with spans out.
//!
//! This crate knows no ELF and evaluates nothing. It accepts what GNU ld or lld accepts, and Tsugi's own words. Nesting
//! is bounded here, so code that walks a tree may recurse.

mod commands;
mod expression;
pub mod glob;
pub mod glob_index;
mod image;
mod later;
mod scanner;
mod sections;
mod syntax;
#[cfg(test)]
mod tests;
mod version;

use std::sync::Arc;

use tsugi_base::Result;
use tsugi_base::diagnostics::Provenance;
use tsugi_base::diagnostics::Source;

use scanner::Scanner;
pub use syntax::*;

/// Finds the files that `INCLUDE` names.
pub trait Includes {
    /// Notes a `SEARCH_DIR`, which applies to the rest of the script.
    fn add_search_dir(&mut self, folder: &str);
    fn read(&mut self, name: &str) -> Result<Source>;
}

pub fn parse(source: Source, includes: &mut dyn Includes) -> Result<Vec<Command>> {
    commands::Parser::new(Scanner::new(Arc::new(source)), includes).script()
}

/// Parses the `symbol=expression` of `--defsym`.
pub fn parse_definition(text: &str) -> Result<Assignment> {
    let mut scanner = Scanner::new(Arc::new(Source {
        name: "--defsym".into(),
        provenance: Provenance::CommandLine,
        text: text.into(),
    }));
    let Some(assignment) = scanner.plain_assignment()? else { return Err(scanner.expected("`symbol=expression`")) };
    if scanner.at_end() { Ok(assignment) } else { Err(scanner.expected("the end of the expression")) }
}

/// Parses the file that `--version-script` or `--dynamic-list` names.
pub fn parse_version_script(source: Source) -> Result<Vec<VersionNode>> {
    let mut scanner = Scanner::new(Arc::new(source));
    let nodes = scanner.version_nodes()?;
    if scanner.at_end() { Ok(nodes) } else { Err(scanner.expected("a version name")) }
}
