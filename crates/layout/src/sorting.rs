//! The order of the sections that one rule takes.
//!
//! A section from a sorted pattern goes in front of the first section so far that is greater; one from an unsorted
//! pattern goes last. Both kinds may share a list.

use std::cmp::{Ordering, Reverse};

use tsugi_script::{InputRule, Reversal, SectionPattern, Sort};

use crate::matching::PatternId;
use crate::{Dialect, InputSection, Inputs, SectionId, Switch};

/// A section, and the pattern that matched it.
pub(crate) type Entry = (SectionId, PatternId);

/// `default` is what `--sort-section` asks for.
pub(crate) fn sort(
    entries: &mut Vec<Entry>,
    rule: &InputRule,
    default: Sort,
    dialect: Dialect,
    inputs: &Inputs<'_, '_>,
) {
    let turns_round = dialect.has(Switch::Reverse);
    let written = |pattern: &SectionPattern| match (pattern.sort, pattern.reversal) {
        (Sort::Unspecified, Some(_)) if turns_round => Sort::Never,
        (Sort::Unspecified, Some(_)) => Sort::Name,
        (sort, _) => sort,
    };
    let sorts: Vec<Sort> =
        rule.sections.iter().map(|pattern| with_default(written(pattern), pattern.name.text(), default)).collect();
    let reversal_of = |entry: &Entry| rule.sections[inputs.matcher.patterns[entry.1].index].reversal;
    let reverses = rule.sections.iter().any(|pattern| pattern.reversal.is_some());
    let sort_of =
        |entry: &Entry| Some(sorts[inputs.matcher.patterns[entry.1].index]).filter(|&sort| sort != Sort::Never);
    let section = |entry: &Entry| &inputs.sections[entry.0];
    let file_key = |entry: &Entry| {
        let file = inputs.files[section(entry).file];
        (file.archive.unwrap_or(file.name), file.name)
    };
    let by_file = |a: &Entry, b: &Entry| match (rule.sorts_files, rule.reverses_files) {
        (false, _) => Ordering::Equal,
        (true, false) => file_key(a).cmp(&file_key(b)),
        (true, true) => file_key(b).cmp(&file_key(a)),
    };
    let Some(&common) = sorts.iter().find(|&&sort| sort != Sort::Never || reverses) else {
        if rule.sorts_files {
            entries.sort_by(by_file);
        }
        return;
    };
    let ranks_ties = !dialect.has(Switch::PriorityTies);
    let order = |sort: Option<Sort>, a: &Entry, b: &Entry| {
        let [first, second] = if !turns_round && reversal_of(a).is_some() { [b, a] } else { [a, b] }.map(section);
        by_file(a, b).then_with(|| sort.map_or(Ordering::Equal, |sort| compare(sort, ranks_ties, first, second)))
    };
    // Numbered and unnumbered names together have no consistent order, which a library's sort cannot cope with.
    let is_numbered = |entry: &Entry| init_priority(section(entry).name).is_some();
    let is_total = !ranks_ties || !sorts.contains(&Sort::InitPriority) || entries.iter().all(is_numbered);
    // Nor have patterns that are sorted in opposite directions.
    let is_one_way = rule.sections.iter().all(|pattern| pattern.reversal.is_some() == reverses);
    if (dialect.has(Switch::SeparateSorts) && !rule.sorts_files && is_total) || (turns_round && reverses && is_total) {
        let groups = groups(rule, &sorts);
        let group = |entry: &Entry| groups[inputs.matcher.patterns[entry.1].index];
        entries.sort_by_key(group);
        for run in entries.chunk_by_mut(|a, b| group(a) == group(b)) {
            let reversal = reversal_of(&run[0]).filter(|_| turns_round);
            if reversal == Some(Reversal::Inside) {
                run.reverse();
            }
            run.sort_by(|a, b| order(sort_of(a), a, b));
            if reversal == Some(Reversal::Outside) {
                run.reverse();
            }
        }
    } else if is_total && is_one_way && sorts.iter().all(|&sort| sort == common) {
        entries.sort_by(|a, b| order(Some(common), a, b));
    } else if is_total
        && !reverses
        && !rule.sorts_files
        && sorts.iter().all(|&sort| sort == common || sort == Sort::Never)
    {
        // An unsorted section stays right behind the greatest section before it, so it can borrow that one's key.
        let mut greatest: Option<Entry> = None;
        let key_of = |entry: Entry| {
            let leader = greatest.filter(|leader| order(Some(common), &entry, leader).is_lt()).unwrap_or(entry);
            greatest = Some(leader);
            (if sort_of(&entry).is_some() { entry } else { leader }, entry)
        };
        let mut keyed: Vec<(Entry, Entry)> = entries.drain(..).map(key_of).collect();
        keyed.sort_by(|a, b| order(Some(common), &a.0, &b.0));
        entries.extend(keyed.into_iter().map(|(_, entry)| entry));
    } else {
        *entries = through_search_tree(entries, |entry, other| order(sort_of(entry), entry, other).is_lt());
    }
}

/// Where the order is not consistent, the result depends on which pairs are compared. GNU ld's is that of a binary
/// search tree that is never balanced.
fn through_search_tree(entries: &[Entry], precedes: impl Fn(&Entry, &Entry) -> bool) -> Vec<Entry> {
    let (mut lower, mut higher) = (vec![None; entries.len()], vec![None; entries.len()]);
    for new in 1..entries.len() {
        let mut next = Some(0);
        while let Some(node) = next {
            let child = if precedes(&entries[new], &entries[node]) { &mut lower[node] } else { &mut higher[node] };
            next = *child;
            child.get_or_insert(new);
        }
    }
    let (mut sorted, mut waiting) = (Vec::with_capacity(entries.len()), Vec::new());
    let mut next = (!entries.is_empty()).then_some(0);
    loop {
        waiting.extend(std::iter::successors(next, |&node| lower[node]));
        let Some(node) = waiting.pop() else { return sorted };
        sorted.push(entries[node]);
        next = higher[node];
    }
}

/// Numbers the parts of a list that are sorted alone: each `SORT(...)`, and each run of patterns between those.
fn groups(rule: &InputRule, sorts: &[Sort]) -> Vec<usize> {
    let mut groups = vec![0];
    for (pair, sorts) in rule.sections.windows(2).zip(sorts.windows(2)) {
        let is_plain =
            pair.iter().all(|it| it.sort == Sort::Unspecified && it.reversal.is_none()) && sorts[0] == sorts[1];
        groups.push(groups[groups.len() - 1] + usize::from(!is_plain && !pair[1].shares_sort));
    }
    groups
}

fn with_default(written: Sort, pattern: &str, default: Sort) -> Sort {
    match (written, default) {
        // The pieces of these two form one function.
        (Sort::Unspecified, _) if pattern == ".init" || pattern == ".fini" => Sort::Never,
        (Sort::Unspecified, Sort::Unspecified) => Sort::Never,
        (Sort::Unspecified, _) => default,
        (Sort::Name, Sort::Alignment) => Sort::NameThenAlignment,
        (Sort::Alignment, Sort::Name) => Sort::AlignmentThenName,
        _ => written,
    }
}

fn compare(sort: Sort, ranks_ties: bool, a: &InputSection<'_>, b: &InputSection<'_>) -> Ordering {
    let by_name = || a.name.cmp(b.name);
    let by_alignment = || Reverse(a.alignment_log2).cmp(&Reverse(b.alignment_log2));
    match sort {
        Sort::Unspecified | Sort::Never => Ordering::Equal,
        Sort::Name => by_name(),
        Sort::Alignment => by_alignment(),
        Sort::NameThenAlignment => by_name().then_with(by_alignment),
        Sort::AlignmentThenName => by_alignment().then_with(by_name),
        Sort::InitPriority if !ranks_ties => {
            let priority = |section: &InputSection<'_>| init_priority(section.name).unwrap_or(65536);
            priority(a).cmp(&priority(b))
        }
        Sort::InitPriority => match (init_priority(a.name), init_priority(b.name)) {
            (Some(first), Some(second)) => first.cmp(&second).then_with(by_name),
            _ => by_name(),
        },
    }
}

/// The number after the last dot. `.ctors` and `.dtors` count down from 65535.
fn init_priority(name: &[u8]) -> Option<u64> {
    let (stem, digits) = str::from_utf8(name).ok()?.rsplit_once('.')?;
    let number: u64 = digits.parse().ok()?;
    if stem == ".ctors" || stem == ".dtors" { 65535u64.checked_sub(number) } else { Some(number) }
}
