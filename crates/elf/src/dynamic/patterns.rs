//! Looks symbols up in version scripts and dynamic lists.

use std::path::PathBuf;

use hashbrown::HashMap;
use tsugi_base::Result;
use tsugi_base::demangle::demangle;
use tsugi_script::{VersionNode, VersionPattern};

use crate::input::map_file;

/// The node that lists a symbol, and whether under `global:`.
pub type Listing = (usize, bool);

pub struct Patterns<'p> {
    /// By their text, and whether that is demangled.
    names: HashMap<(&'p [u8], bool), Listing>,
    /// The strongest first: a bare `*` yields to any other, `local:` to `global:`, and an earlier node to a later one.
    wildcards: Vec<(&'p VersionPattern, usize)>,
    has_demangled: bool,
}

pub fn read<'p>(paths: impl IntoIterator<Item = &'p PathBuf>, read: &mut Vec<PathBuf>) -> Result<Vec<VersionNode>> {
    let mut nodes = Vec::new();
    for path in paths {
        let source = tsugi_script::source(path.display().to_string(), map_file(path)?);
        nodes.extend(tsugi_script::parse_version_script(source)?);
        read.push(path.clone());
    }
    Ok(nodes)
}

impl<'p> Patterns<'p> {
    pub fn new(nodes: &'p [VersionNode]) -> Self {
        let mut patterns = Self { names: HashMap::new(), wildcards: Vec::new(), has_demangled: false };
        for (number, node) in nodes.iter().enumerate() {
            for pattern in &node.patterns {
                patterns.has_demangled |= pattern.is_demangled;
                if pattern.symbol.is_literal() {
                    let key = (pattern.symbol.text().as_bytes(), pattern.is_demangled);
                    patterns.names.entry(key).or_insert((number, pattern.is_global));
                } else {
                    patterns.wildcards.push((pattern, number));
                }
            }
        }
        patterns
            .wildcards
            .sort_by_key(|&(pattern, number)| (pattern.symbol.text() == "*", !pattern.is_global, !number));
        patterns
    }

    pub fn find(&self, name: &[u8]) -> Option<Listing> {
        let demangled = if self.has_demangled { demangle(name) } else { String::new() };
        let text = |is_demangled| if is_demangled { demangled.as_bytes() } else { name };
        let exact = |is_demangled| self.names.get(&(text(is_demangled), is_demangled)).copied();
        exact(false).or_else(|| exact(true)).or_else(|| {
            let found = self.wildcards.iter().find(|(pattern, _)| pattern.symbol.matches(text(pattern.is_demangled)));
            found.map(|&(pattern, number)| (number, pattern.is_global))
        })
    }
}
