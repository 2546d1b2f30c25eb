//! Looks symbols up in version scripts and dynamic lists.

use std::path::PathBuf;

use hashbrown::HashMap;
use tsugi_base::demangle::demangle;
use tsugi_base::{Result, text};
use tsugi_script::glob_index::GlobIndex;
use tsugi_script::{VersionNode, VersionPattern};

/// GNU's tools leave a longer name mangled, so that is how `nm -C` prints it.
const LONGEST_DEMANGLED: usize = 1024;

/// The node that lists a symbol, and whether under `global:`.
pub type Listing = (usize, bool);

pub struct Patterns<'p> {
    /// By their text, and whether that is demangled. The strongest of each.
    names: HashMap<(&'p [u8], bool), Listing>,
    /// The strongest first: a bare `*` yields to any other, `local:` to `global:`, and an earlier node to a later one.
    wildcards: Vec<(&'p VersionPattern, usize)>,
    wildcard_index: GlobIndex,
    has_demangled: bool,
}

pub fn read<'p>(paths: impl IntoIterator<Item = &'p PathBuf>, read: &mut Vec<PathBuf>) -> Result<Vec<VersionNode>> {
    let mut nodes = Vec::new();
    for path in paths {
        let source = text::read(path)?.into_source(path);
        nodes.extend(tsugi_script::parse_version_script(source)?);
        read.push(path.clone());
    }
    Ok(nodes)
}

/// Among names without wildcards, a later node yields to an earlier one, and within a node `local:` to `global:`.
fn rank_of_name(&(node, is_global): &Listing) -> (usize, bool) {
    (node, !is_global)
}

impl<'p> Patterns<'p> {
    pub fn new(nodes: &'p [VersionNode]) -> Self {
        let mut patterns = Self {
            names: HashMap::new(),
            wildcards: Vec::new(),
            wildcard_index: GlobIndex::default(),
            has_demangled: false,
        };
        for (number, node) in nodes.iter().enumerate() {
            for pattern in &node.patterns {
                patterns.has_demangled |= pattern.is_demangled;
                if pattern.symbol.is_literal() {
                    let key = (pattern.symbol.text().as_bytes(), pattern.is_demangled);
                    let listing = (number, pattern.is_global);
                    let known = patterns.names.entry(key).or_insert(listing);
                    *known = std::cmp::min_by_key(*known, listing, rank_of_name);
                } else {
                    patterns.wildcards.push((pattern, number));
                }
            }
        }
        patterns
            .wildcards
            .sort_by_key(|&(pattern, number)| (pattern.symbol.text() == "*", !pattern.is_global, !number));
        patterns.wildcard_index = GlobIndex::new(patterns.wildcards.iter().map(|(pattern, _)| [&pattern.symbol]));
        patterns
    }

    /// The listing that decides: any name without wildcards comes before every pattern with some.
    pub fn find(&self, name: &[u8]) -> Option<Listing> {
        let spellings = self.spellings(name);
        self.exact(&spellings).min_by_key(rank_of_name).or_else(|| self.by_wildcard(&spellings).next())
    }

    pub fn find_exact(&self, name: &[u8]) -> Option<Listing> {
        self.exact(&self.spellings(name)).min_by_key(rank_of_name)
    }

    /// Something under `local:` matches, and nothing under `global:` does, however weakly.
    pub fn lists_only_as_local(&self, name: &[u8]) -> bool {
        let spellings = self.spellings(name);
        let listings = self.exact(&spellings).chain(self.by_wildcard(&spellings));
        listings.map(|(_, is_global)| is_global).max() == Some(false)
    }

    fn spellings<'n>(&self, name: &'n [u8]) -> Spellings<'n> {
        let demangled = if self.has_demangled { demangle(name) } else { String::new() };
        Spellings { name, demangled }
    }

    fn exact(&self, spellings: &Spellings<'_>) -> impl Iterator<Item = Listing> + use<> {
        let find = |is_demangled| self.names.get(&(spellings.text(is_demangled), is_demangled)).copied();
        let as_printed = (spellings.name.len() > LONGEST_DEMANGLED).then(|| self.names.get(&(spellings.name, true)));
        [find(false), self.has_demangled.then(|| find(true)).flatten(), as_printed.flatten().copied()]
            .into_iter()
            .flatten()
    }

    fn by_wildcard(&self, spellings: &Spellings<'_>) -> impl Iterator<Item = Listing> {
        let candidates = self.wildcard_index.candidates(&[spellings.name, spellings.demangled.as_bytes()]);
        let candidates = (0..candidates.len()).map(move |place| self.wildcards[candidates[place]]);
        let found = candidates.filter(|(pattern, _)| pattern.symbol.matches(spellings.text(pattern.is_demangled)));
        found.map(|(pattern, number)| (number, pattern.is_global))
    }
}

struct Spellings<'n> {
    name: &'n [u8],
    demangled: String,
}

impl Spellings<'_> {
    fn text(&self, is_demangled: bool) -> &[u8] {
        if is_demangled { self.demangled.as_bytes() } else { self.name }
    }
}
