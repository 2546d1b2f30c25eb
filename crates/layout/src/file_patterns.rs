//! Which files a rule's file pattern selects, and which its `EXCLUDE_FILE` leaves out.

use std::borrow::Cow;

use tsugi_script::FilePattern;
use tsugi_script::glob::Glob;
use tsugi_script::glob_index::GlobIndex;

use crate::InputFile;

/// Finds the few of many file patterns that might concern a file.
pub struct FileIndex(GlobIndex);

impl FileIndex {
    pub fn new<'p>(patterns: impl ExactSizeIterator<Item = &'p FilePattern>) -> Self {
        let globs = |pattern: &'p FilePattern| -> [Option<&'p Glob>; 2] {
            match pattern {
                FilePattern::Name(name) => [Some(name).filter(|name| name.text() != "*"), None],
                FilePattern::Member { archive, member } => [archive.as_ref(), member.as_ref()],
            }
        };
        Self(GlobIndex::new(patterns.map(|pattern| globs(pattern).into_iter().flatten())))
    }

    /// The places in the list of all that select or exclude the file in either dialect, and perhaps of some others.
    pub fn candidates(&self, file: InputFile<'_>) -> Cow<'_, [usize]> {
        match file.archive {
            Some(archive) => self.0.candidates(&[file.name, archive, &[archive, b":", file.name].concat()]),
            None => self.0.candidates(&[file.name]),
        }
    }
}

/// The list of an `EXCLUDE_FILE`, to be asked about many files.
pub struct Exclusions<'p> {
    patterns: &'p [FilePattern],
    index: FileIndex,
}

impl<'p> Exclusions<'p> {
    pub fn new(patterns: &'p [FilePattern]) -> Self {
        Self { patterns, index: FileIndex::new(patterns.iter()) }
    }

    pub fn cover(&self, file: InputFile<'_>) -> bool {
        self.index.candidates(file).iter().any(|&place| excludes(&self.patterns[place], file))
    }
}

/// EXCLUDE_FILE also matches a member by its archive's name; a wildcard that selects files does not.
fn excludes(pattern: &FilePattern, file: InputFile<'_>) -> bool {
    selects(pattern, file)
        || matches!((pattern, file.archive), (FilePattern::Name(name), Some(archive)) if name.matches(archive))
}

pub fn selects(pattern: &FilePattern, file: InputFile<'_>) -> bool {
    match pattern {
        FilePattern::Name(name) => name.matches(file.name),
        FilePattern::Member { archive, member } => {
            let archive_matches = match (archive, file.archive) {
                (Some(pattern), Some(name)) => pattern.matches(name),
                (pattern, name) => pattern.is_none() && name.is_none(),
            };
            archive_matches && member.as_ref().is_none_or(|member| member.matches(file.name))
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct FileFilter {
    pub file: FilePattern,
    pub excluded: Vec<FilePattern>,
    /// A member goes by the name `archive:member`.
    pub joins_names: bool,
}

impl FileFilter {
    /// Whether it admits every file that it does not exclude.
    pub fn is_open(&self) -> bool {
        matches!(&self.file, FilePattern::Name(name) if name.text() == "*" && !name.is_literal())
    }

    fn selects(&self, pattern: &FilePattern, file: InputFile<'_>) -> bool {
        match (pattern, file.archive) {
            (FilePattern::Name(name), Some(archive)) if self.joins_names => {
                name.text() == "*" || name.matches(&[archive, b":", file.name].concat())
            }
            _ => selects(pattern, file),
        }
    }

    fn excludes(&self, pattern: &FilePattern, file: InputFile<'_>) -> bool {
        match pattern {
            _ if !self.joins_names => excludes(pattern, file),
            // `archive:` means all members only where it selects.
            FilePattern::Member { member: None, .. } => false,
            _ => self.selects(pattern, file),
        }
    }
}

/// All the filters of a script.
pub(crate) struct FileFilters {
    filters: Vec<FileFilter>,
    /// The patterns in the index, in the order of their filters.
    mentions: Vec<Mention>,
    index: FileIndex,
}

struct Mention {
    filter: usize,
    /// Its place in the filter's exclusions. `None` for the pattern that selects.
    exclusion: Option<usize>,
}

impl FileFilters {
    pub fn new(filters: Vec<FileFilter>) -> Self {
        let mut mentions = Vec::new();
        for (number, filter) in filters.iter().enumerate() {
            let places = (!filter.is_open()).then_some(None).into_iter().chain((0..filter.excluded.len()).map(Some));
            mentions.extend(places.map(|exclusion| Mention { filter: number, exclusion }));
        }
        let index = FileIndex::new(mentions.iter().map(|mention| {
            let filter = &filters[mention.filter];
            mention.exclusion.map_or(&filter.file, |place| &filter.excluded[place])
        }));
        Self { filters, mentions, index }
    }

    /// In order, the filters that single a file out: the open ones that exclude it, and the others that admit it.
    pub fn singling_out(&self, file: InputFile<'_>) -> Vec<usize> {
        if self.mentions.is_empty() {
            return Vec::new();
        }
        let singles_out = |candidates: &[usize]| {
            let number = self.mentions[candidates[0]].filter;
            let (filter, exclusions) =
                (&self.filters[number], candidates.iter().map(|&it| self.mentions[it].exclusion));
            let is_excluded = || exclusions.clone().flatten().any(|it| filter.excludes(&filter.excluded[it], file));
            let is_admitted = || filter.selects(&filter.file, file) && !is_excluded();
            if filter.is_open() { is_excluded() } else { is_admitted() }.then_some(number)
        };
        let candidates = self.index.candidates(file);
        let by_filter = candidates.chunk_by(|&a, &b| self.mentions[a].filter == self.mentions[b].filter);
        by_filter.filter_map(singles_out).collect()
    }
}
