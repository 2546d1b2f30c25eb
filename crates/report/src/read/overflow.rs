//! What a message about a full region adds: the largest parts, and why each is there.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use tsugi_base::diagnostics::LINE_BREAK;
use tsugi_base::{Diagnostic, units};

use super::explanation::{root_reason, unreached};
use super::facts::{Facts, Part, Subject};
use super::total;
use crate::record::{Input, Report};

const MAX_PARTS: usize = 5;

/// Adds to the message about the region of this name.
pub fn explain_overflow(report: &Report, region: &str, message: &mut Diagnostic) {
    let facts = &Facts::new(report);
    let is_inside = |section: usize| report.sections[section].homes().any(|(at, _)| report.regions[at].name == region);
    let parts: Vec<&Part> = facts.parts.iter().filter(|part| is_inside(part.section)).collect();
    let describe = |part: &&Part| (part.size, facts.label(part.subject), Some(cause(facts, part.input)));
    let mut largest: Vec<_> = parts.iter().take(MAX_PARTS).map(describe).collect();
    for (index, size) in report.padding().into_iter().enumerate().filter(|&(at, size)| size != 0 && is_inside(at)) {
        largest.push((
            size,
            format!("room that the script reserves or pads in {}", facts.label(Subject::Section(index))),
            None,
        ));
    }
    largest.sort_by_key(|&(size, ..)| Reverse(size));
    let (mut listing, notes) = (vec!["the largest parts:".to_owned()], &mut message.notes);
    for (size, name, cause) in largest.into_iter().take(MAX_PARTS) {
        listing.push(format!("{:>11}  {name}", units::size(size)));
        listing.extend(cause.map(|cause| format!("{:15}{cause}", "")));
    }

    notes.extend((listing.len() > 1).then(|| listing.join(LINE_BREAK)));

    let mut archives: Vec<(u64, usize)> = (0..facts.archives.len()).map(|archive| (0, archive)).collect();
    for part in &parts {
        facts.archive_of(report.inputs[part.input].file).into_iter().for_each(|at| archives[at].0 += part.size);
    }
    archives.sort_by_key(|&(size, _)| Reverse(size));
    let shares = archives.iter().take(MAX_PARTS).filter(|&&(size, _)| size != 0);
    let shares: Vec<_> =
        shares.map(|&(size, at)| format!("{} {}", facts.archive_name(at), units::size(size))).collect();
    notes.extend((!shares.is_empty()).then(|| format!("from archives: {}", shares.join(", "))));

    notes.extend(orphans(report, is_inside));

    let unused = total(parts.iter().filter(|part| facts.chains[part.input].is_none()).map(|part| part.size));
    if !report.gc_sections && unused != 0 && facts.chains.iter().flatten().any(|chain| chain.length != 0) {
        notes.push(format!("--gc-sections would remove {} that nothing uses", units::size(unused)));
    }
}

/// A script from before `-ffunction-sections` has `*(.text)`, and so leaves each function a section of its own.
fn orphans(report: &Report, is_inside: impl Fn(usize) -> bool) -> Option<String> {
    let family = |input: &Input| {
        let is_orphan = input.section.is_some_and(|at| is_inside(at) && report.sections[at].statement.is_none());
        let stem = input.name.strip_prefix('.')?.split_once('.')?.0;
        [".text", ".rodata", ".data", ".bss"].into_iter().find(|family| is_orphan && family[1..] == *stem)
    };
    let found = Vec::from_iter(report.inputs.iter().filter_map(|input| Some((family(input)?, input.size))));
    let size = total(found.iter().map(|&(_, size)| size));
    let families = BTreeSet::from_iter(found.into_iter().map(|(family, _)| family));
    let rules = Vec::from_iter(families.into_iter().map(|family| format!("`*({family}.*)`"))).join(", ");
    let cost = "--shrink, PACK and `> A | B` pass them by";
    (size != 0).then(|| format!("{} are orphans, so {cost}; the script lacks {rules}", units::size(size)))
}

/// The chain of references, as far as the user's own code: that is where they can cut it.
fn cause(facts: &Facts<'_>, input: usize) -> String {
    let file = |input: usize| facts.report.inputs[input].file;
    let Some(chain) = facts.chains[input] else {
        let pull = facts.report.pull_of(file(input)).map(|pull| format!("linked {pull}, and ")).unwrap_or_default();
        return format!("{pull}kept {}", unreached(facts));
    };
    let keepers: Vec<usize> = facts.keepers(input).collect();
    let own = keepers.iter().position(|&keeper| facts.archive_of(file(keeper)).is_none());
    let last = own.unwrap_or(keepers.len().saturating_sub(1));
    let mut links: Vec<String> = facts.referrers(input).take(last + 1).map(|it| facts.label(it)).collect();
    if links.len() > 2 {
        links.splice(..links.len() - 2, ["...".to_owned()]);
    }
    match (links.join(" <- "), root_reason(facts, chain.root)) {
        (_, reason) if keepers.is_empty() => format!("which {reason}"),
        (links, reason) if last + 1 == keepers.len() => format!("kept by {links}, which {reason}"),
        (links, _) => format!("kept by {links}"),
    }
}
