//! Finds the few of many patterns that a name might match, without trying each.
//!
//! A name that matches a pattern holds each of its runs of plain characters. So a pattern is filed under one run, the
//! one that it shares with the fewest others, and a name is searched for the runs. The caller then tries what is found.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::glob::{Glob, Run};

/// Up to this many entries, trying all is quicker than a search.
const FEW: usize = 16;

/// A run's bytes, and the entry that is filed under it.
type Key = (Vec<u8>, usize);

#[derive(Default)]
pub struct GlobIndex {
    /// The entries that any name might match.
    unfiled: Vec<usize>,
    /// The runs that start a name, sorted.
    leading: Vec<Key>,
    /// The runs that may stand anywhere, sorted.
    floating: Vec<Key>,
    /// For each byte, whether a floating run starts with it. Empty if there is none.
    starts_floating: Vec<bool>,
}

impl GlobIndex {
    /// Entries are numbered in order. Each has the patterns that must all match, such as an archive's and a member's.
    pub fn new<'g, E: IntoIterator<Item = &'g Glob>>(entries: impl ExactSizeIterator<Item = E>) -> Self {
        if entries.len() <= FEW {
            return Self { unfiled: (0..entries.len()).collect(), ..Self::default() };
        }
        let entries: Vec<Vec<Run>> = entries.map(|globs| globs.into_iter().flat_map(Glob::runs).collect()).collect();
        let mut counts: HashMap<&Run, usize> = HashMap::new();
        entries.iter().flatten().for_each(|run| *counts.entry(run).or_default() += 1);
        let mut index = Self::default();
        for (entry, runs) in entries.iter().enumerate() {
            match runs.iter().min_by_key(|run| (counts[run], !run.is_leading, !run.bytes.len())) {
                None => index.unfiled.push(entry),
                Some(run) if run.is_leading => index.leading.push((run.bytes.clone(), entry)),
                Some(run) => {
                    index.starts_floating.resize(256, false);
                    index.starts_floating[usize::from(run.bytes[0])] = true;
                    index.floating.push((run.bytes.clone(), entry));
                }
            }
        }
        index.leading.sort_unstable();
        index.floating.sort_unstable();
        index
    }

    /// In order, every entry whose patterns each match one of the names, and perhaps some others.
    pub fn candidates(&self, names: &[&[u8]]) -> Cow<'_, [usize]> {
        let mut found = Vec::new();
        for name in names {
            find_prefixes(&self.leading, name, &mut found);
            if !self.floating.is_empty() {
                for start in (0..name.len()).filter(|&start| self.starts_floating[usize::from(name[start])]) {
                    find_prefixes(&self.floating, &name[start..], &mut found);
                }
            }
        }
        if found.is_empty() {
            return Cow::Borrowed(&self.unfiled);
        }
        found.extend(&self.unfiled);
        found.sort_unstable();
        found.dedup();
        Cow::Owned(found)
    }
}

/// Adds the entries of the keys that `text` starts with.
fn find_prefixes(mut keys: &[Key], text: &[u8], found: &mut Vec<usize>) {
    // The keys that are left agree with the text up to `depth`, and are longer than that.
    for (depth, &byte) in text.iter().enumerate() {
        let (Some(first), Some(last)) = (keys.first(), keys.last()) else { return };
        if !(first.0[depth]..=last.0[depth]).contains(&byte) {
            return;
        }
        if first.0[depth] != last.0[depth] {
            keys = &keys[keys.partition_point(|key| key.0[depth] < byte)..];
            keys = &keys[..keys.partition_point(|key| key.0[depth] == byte)];
        }
        while let [(run, entry), longer @ ..] = keys
            && run.len() == depth + 1
        {
            found.push(*entry);
            keys = longer;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Glob, GlobIndex};

    /// Every text of up to `length` pieces.
    fn texts(pieces: &[&str], length: usize) -> Vec<String> {
        let mut all = vec![String::new()];
        if length > 0 {
            let shorter = texts(pieces, length - 1);
            all.extend(pieces.iter().flat_map(|piece| shorter.iter().map(move |rest| format!("{piece}{rest}"))));
        }
        all
    }

    #[test]
    fn no_pattern_that_matches_is_missed() {
        let patterns = texts(&["a", "b", "*", "?", "[", "]", "[!a]", "\\"], 4);
        let globs: Vec<Glob> = patterns.iter().flat_map(|text| [Glob::new(text), Glob::literal(text)]).collect();
        let index = GlobIndex::new(globs.iter().map(|glob| [glob]));
        for name in texts(&["a", "b", "*", "[", "]", "\\"], 3) {
            let found = index.candidates(&[name.as_bytes()]);
            for (entry, glob) in globs.iter().enumerate().filter(|(_, glob)| glob.matches(name.as_bytes())) {
                assert!(found.binary_search(&entry).is_ok(), "{} on {name}", glob.text());
            }
        }
    }

    #[test]
    fn what_patterns_share_does_not_make_them_candidates() {
        let entries: Vec<_> = (0..100).map(|n| [Glob::new("*libdrivers.a"), Glob::new(&format!("*u{n}.*"))]).collect();
        let index = GlobIndex::new(entries.iter());
        assert_eq!(*index.candidates(&[b"lib/libdrivers.a", b"cpu42.c.obj"]), [42]);
    }
}
