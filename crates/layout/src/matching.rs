//! Which rule takes an input section. The first in the script wins.
//!
//! Section patterns hang in a trie under their literal prefixes, so a name meets only the patterns that it might match.
//! File patterns are settled once for each file, and a pattern for certain files is met only by their sections.

use hashbrown::HashMap;
use object::elf;
use tsugi_base::diagnostics::Provenance;
use tsugi_base::{IdVec, Result, define_id};
use tsugi_script::glob::Glob;
use tsugi_script::{InputRule, Name, Sort};

use crate::file_patterns::{FileFilter, FileFilters};
use crate::{InputFile, InputSection, Program, RuleId, Site, Switch, error_at};

define_id!(
    /// A section pattern. Ids follow the order of the script, with `OVERWRITE_SECTIONS` first.
    pub PatternId
);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Match {
    pub(crate) pattern: Option<PatternId>,
    /// Any `KEEP` that matches protects a section, even one behind the rule that takes it.
    pub is_kept: bool,
}

pub(crate) struct Pattern {
    pub rule: RuleId,
    /// Its place in the rule's list.
    pub index: usize,
    name: Glob,
    filter: usize,
    /// If not, it only keeps.
    takes: bool,
    keeps: bool,
    required_flags: u32,
    forbidden_flags: u32,
}

#[derive(Default)]
struct Node {
    /// The node behind each byte from `first_byte` on. Zero, the root, stands for none.
    children: Vec<u32>,
    first_byte: u8,
    /// Those whose filter is open.
    open: Vec<PatternId>,
    /// The others, sorted by their filter.
    selective: Vec<(usize, PatternId)>,
}

pub struct Matcher {
    pub(crate) patterns: IdVec<PatternId, Pattern>,
    filters: FileFilters,
    trie: Vec<Node>,
    /// The pattern that stands for each `REACHABLE_FROM` rule, and for `INIT_TABLE`. No name matches it.
    by_reach: HashMap<RuleId, PatternId>,
}

/// A matcher with the file patterns settled for one file.
pub struct FileMatcher<'m> {
    matcher: &'m Matcher,
    /// The filters that single the file out, in order.
    singled_out_by: Vec<usize>,
}

impl Matcher {
    pub fn new(program: &Program) -> Result<Self> {
        let (mut patterns, mut trie, mut by_reach) = (IdVec::default(), vec![Node::default()], HashMap::new());
        let (mut filters, mut filter_indexes) = (Vec::new(), HashMap::new());
        let mut rules: Vec<_> = program.rules.entries().filter(|(_, rule)| rule.copy_of.is_none()).collect();
        let is_built_in = |syntax: &InputRule| syntax.place.source.provenance == Provenance::BuiltIn;
        rules.sort_by_key(|(_, rule)| {
            !program.outputs[rule.output].syntax.overwrites || rule.syntax.as_ref().is_some_and(is_built_in)
        });
        for (rule, syntax) in rules.into_iter().filter_map(|(id, rule)| Some((id, rule.syntax.as_ref()?))) {
            let (required_flags, forbidden_flags) = flag_masks(&syntax.flags)?;
            if syntax.reachable_from.is_some() || program.init_table == Some(rule) {
                let (name, takes, keeps) = (Glob::new(""), true, false);
                let pattern =
                    Pattern { rule, index: 0, name, filter: 0, takes, keeps, required_flags, forbidden_flags };
                by_reach.insert(rule, patterns.push(pattern));
            }
            let dialect = program.dialect_at(Site::Rule(rule));
            let syntax = dialect.reading_of(syntax);
            let (joins_names, mut own) = (dialect.has(Switch::MemberNames), &[][..]);
            for (index, section) in syntax.sections.iter().enumerate() {
                let is_plain = |index: usize| syntax.sections[index].sort == Sort::Unspecified;
                let continues = index != 0 && (section.shares_sort || (is_plain(index) && is_plain(index - 1)));
                if !(dialect.has(Switch::ExcludeFileReach) && continues && section.excluded_files.is_empty()) {
                    own = &section.excluded_files;
                }
                let leading = if dialect.has(Switch::LeadingExcludeFile) { &[] } else { &syntax.excluded_files[..] };
                let excluded = [leading, own].concat();
                let keeps_excluded = syntax.keeps && !excluded.is_empty() && dialect.has(Switch::ImplicitKeep);
                for (excluded, takes) in
                    std::iter::once((excluded, true)).chain(keeps_excluded.then(|| (Vec::new(), false)))
                {
                    let filter = *filter_indexes
                        .entry(FileFilter { file: syntax.file.clone(), excluded, joins_names })
                        .or_insert_with_key(|filter| {
                            filters.push(filter.clone());
                            filters.len() - 1
                        });
                    let (name, keeps) = (section.name.clone(), syntax.keeps);
                    let pattern = Pattern { rule, index, name, filter, takes, keeps, required_flags, forbidden_flags };
                    let (id, node) = (patterns.push(pattern), node_for(&mut trie, section.name.prefix()));
                    if filters[filter].is_open() {
                        node.open.push(id);
                    } else {
                        node.selective.push((filter, id));
                    }
                }
            }
        }
        trie.iter_mut().for_each(|node| node.selective.sort_unstable());
        Ok(Self { patterns, filters: FileFilters::new(filters), trie, by_reach })
    }

    pub fn for_file(&self, file: InputFile<'_>) -> FileMatcher<'_> {
        FileMatcher { matcher: self, singled_out_by: self.filters.singling_out(file) }
    }

    /// Whether the rule that takes a section belongs to `/DISCARD/`.
    pub fn discards(&self, found: Match, program: &Program) -> bool {
        self.rule_of(found).is_some_and(|rule| program.outputs[program.rules[rule].output].discards())
    }

    /// Gives a section to a `REACHABLE_FROM` rule or to `INIT_TABLE`, whatever else matches it.
    pub fn reassign(&self, found: &mut Match, rule: RuleId) {
        found.pattern = Some(self.by_reach[&rule]);
    }

    pub fn rule_of(&self, found: Match) -> Option<RuleId> {
        found.pattern.map(|pattern| self.patterns[pattern].rule)
    }
}

fn node_for<'t>(trie: &'t mut Vec<Node>, prefix: &[u8]) -> &'t mut Node {
    let node = prefix.iter().fold(0, |node, &byte| {
        trie[node].child(byte).unwrap_or_else(|| {
            let child = trie.len();
            trie.push(Node::default());
            trie[node].add_child(byte, child);
            child
        })
    });
    &mut trie[node]
}

impl Node {
    #[inline]
    fn child(&self, byte: u8) -> Option<usize> {
        let child = *self.children.get(usize::from(byte).wrapping_sub(self.first_byte.into()))?;
        (child != 0).then_some(child as usize)
    }

    fn add_child(&mut self, byte: u8, child: usize) {
        let first_byte = if self.children.is_empty() { byte } else { self.first_byte.min(byte) };
        self.children.splice(..0, (first_byte..self.first_byte).map(|_| 0));
        self.first_byte = first_byte;
        let index = usize::from(byte - first_byte);
        self.children.resize(self.children.len().max(index + 1), 0);
        self.children[index] = child as u32;
    }
}

impl FileMatcher<'_> {
    /// Equal for two files that no file pattern tells apart.
    pub fn class(&self) -> &[usize] {
        &self.singled_out_by
    }

    pub fn first(&self, section: &InputSection<'_>) -> Match {
        let mut found = Match::default();
        self.for_each_match(section, |id, pattern| {
            if pattern.takes {
                found.pattern = Some(found.pattern.map_or(id, |earlier| earlier.min(id)));
            }
            found.is_kept |= pattern.keeps;
        });
        found
    }

    /// Every pattern that matches, in the order of the script.
    pub(crate) fn all(&self, section: &InputSection<'_>) -> Vec<PatternId> {
        let mut found = Vec::new();
        self.for_each_match(section, |id, pattern| found.extend(pattern.takes.then_some(id)));
        found.sort_unstable();
        found
    }

    #[inline]
    fn for_each_match(&self, section: &InputSection<'_>, mut visit: impl FnMut(PatternId, &Pattern)) {
        let mut node = &self.matcher.trie[0];
        let mut bytes = section.name.iter();
        let mut offer = |id: PatternId| {
            let pattern = &self.matcher.patterns[id];
            let flags = section.flags & (pattern.required_flags | pattern.forbidden_flags);
            if flags == pattern.required_flags && pattern.name.matches_after_prefix(section.name) {
                visit(id, pattern);
            }
        };
        loop {
            for &id in &node.open {
                if self.singled_out_by.binary_search(&self.matcher.patterns[id].filter).is_err() {
                    offer(id);
                }
            }
            if !node.selective.is_empty() {
                self.for_each_admitting(&node.selective, &mut offer);
            }
            let Some(child) = bytes.next().and_then(|&byte| node.child(byte)) else { return };
            node = &self.matcher.trie[child];
        }
    }

    /// Either list may be long, so the shorter is looked up in the other.
    fn for_each_admitting(&self, selective: &[(usize, PatternId)], mut visit: impl FnMut(PatternId)) {
        if selective.len() <= self.singled_out_by.len() {
            let admitting = selective.iter().filter(|(filter, _)| self.singled_out_by.binary_search(filter).is_ok());
            return admitting.for_each(|&(_, id)| visit(id));
        }
        for &own in &self.singled_out_by {
            let from_own = &selective[selective.partition_point(|&(filter, _)| filter < own)..];
            from_own.iter().take_while(|&&(filter, _)| filter == own).for_each(|&(_, id)| visit(id));
        }
    }
}

/// The flags that `INPUT_SECTION_FLAGS` requires, and those that it forbids.
pub(crate) fn flag_masks(flags: &[(Name, bool)]) -> Result<(u32, u32)> {
    let mut masks = (0, 0);
    for (name, must_be_set) in flags {
        let flag = match name.text.as_str() {
            "SHF_WRITE" => elf::SHF_WRITE.0,
            "SHF_ALLOC" => elf::SHF_ALLOC.0,
            "SHF_EXECINSTR" => elf::SHF_EXECINSTR.0,
            "SHF_MERGE" => elf::SHF_MERGE.0,
            "SHF_STRINGS" => elf::SHF_STRINGS.0,
            "SHF_INFO_LINK" => elf::SHF_INFO_LINK.0,
            "SHF_LINK_ORDER" => elf::SHF_LINK_ORDER.0,
            "SHF_OS_NONCONFORMING" => elf::SHF_OS_NONCONFORMING.0,
            "SHF_GROUP" => elf::SHF_GROUP.0,
            "SHF_TLS" => elf::SHF_TLS.0,
            "SHF_GNU_RETAIN" => elf::SHF_GNU_RETAIN.0,
            "SHF_EXCLUDE" => elf::SHF_EXCLUDE.0,
            "SHF_ARM_PURECODE" => 0x2000_0000,
            other => return Err(error_at(&name.place, format!("`{other}` is not a section flag"))),
        };
        *(if *must_be_set { &mut masks.0 } else { &mut masks.1 }) |= flag as u32;
    }
    Ok(masks)
}
