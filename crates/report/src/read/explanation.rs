//! The words of an explanation. `tsugi why` prints them, and the page shows them with links.

use std::borrow::Cow;
use std::iter::successors;

use hashbrown::HashMap;
use tsugi_base::units;

use super::facts::{Facts, Part, Subject, room_of};
use super::short_names::shorten;
use super::shrinking::Owners;
use crate::record::{Address, Dropped, Kind, Root, Span};

/// Longer lists lose their middle or their end.
const MAX_CHAIN: usize = 16;
const MAX_LIST: usize = 5;

pub struct Paragraph {
    pub topic: &'static str,
    pub lines: Vec<Phrase>,
    /// How many of the lines are shown unless the reader asks for all.
    pub shown: usize,
}

/// Words around the label of something that has its own explanation.
#[derive(PartialEq, Eq, Hash)]
pub struct Phrase {
    pub before: Cow<'static, str>,
    pub link: Option<Subject>,
    pub after: Cow<'static, str>,
    /// The link has no label: the words stand for what is left out, and its explanation goes on with that.
    pub is_sequel: bool,
}

fn words(text: impl Into<Cow<'static, str>>) -> Phrase {
    Phrase { before: text.into(), link: None, after: "".into(), is_sequel: false }
}

fn linked(before: impl Into<Cow<'static, str>>, link: Subject, after: impl Into<Cow<'static, str>>) -> Phrase {
    Phrase { before: before.into(), link: Some(link), after: after.into(), is_sequel: false }
}

fn sequel(text: impl Into<Cow<'static, str>>, link: Subject) -> Phrase {
    Phrase { is_sequel: true, ..linked(text, link, "") }
}

fn topic(topic: &'static str, lines: impl IntoIterator<Item = Phrase>) -> Paragraph {
    some_of(topic, usize::MAX, lines)
}

fn some_of(topic: &'static str, limit: usize, lines: impl IntoIterator<Item = Phrase>) -> Paragraph {
    let lines = Vec::from_iter(lines);
    Paragraph { topic, shown: limit.min(lines.len()), lines }
}

pub struct Explainer<'f> {
    pub facts: &'f Facts<'f>,
    /// The parts of each section, archive and file.
    contents: HashMap<Subject, Vec<&'f Part>>,
    owners: Owners<'f>,
}

impl<'f> Explainer<'f> {
    pub fn new(facts: &'f Facts<'f>) -> Self {
        let mut contents: HashMap<_, Vec<_>> = HashMap::new();
        for part in &facts.parts {
            let file = facts.report.inputs[part.input].file;
            let holders = [Subject::Section(part.section), Subject::File(file)];
            for holder in holders.into_iter().chain(facts.archive_of(file).map(Subject::Archive)) {
                contents.entry(holder).or_default().push(part);
            }
        }
        Self { facts, contents, owners: Owners::new(facts.report) }
    }

    /// The bytes that inputs give to a section, an archive or a file.
    pub fn size_of(&self, holder: Subject) -> u64 {
        super::total(self.contents.get(&holder).into_iter().flatten().map(|part| part.size))
    }

    /// A symbol's explanation goes on with that of its input.
    pub fn explain(&self, subject: Subject) -> Vec<Paragraph> {
        let paragraphs = match subject {
            Subject::Section(index) => {
                let statement = self.facts.report.sections[index].statement.iter().map(|line| words(line.to_string()));
                let [address, image, start_up] = self.addresses(index);
                let section = &self.facts.report.sections[index];
                let checksums = self.checksums(index, Span { address: section.address, size: section.size });
                vec![topic("statement", statement), address, image, start_up, checksums, self.largest(subject)]
            }
            Subject::Archive(index) => vec![self.first_members(index), self.largest(subject)],
            Subject::File(index) => vec![self.pulls(index), self.largest(subject)],
            Subject::Input(index) => self.input(index),
            Subject::Symbol(index) => {
                let report = self.facts.report;
                let spared = report
                    .shrinking
                    .as_ref()
                    .zip(report.symbols[index].address.filter(|_| report.symbols[index].size != 0));
                let reason = spared.and_then(|(shrinking, address)| shrinking.reason_to_leave(address));
                let spared = topic("not shrunk", reason.map(|reason| words(format!("because of {reason}"))));
                vec![
                    self.veneer(index),
                    self.definition(index),
                    spared,
                    checksum_topic(&report.checksums_behind(&report.symbols[index].name)),
                ]
            }
        };
        paragraphs.into_iter().filter(|paragraph| !paragraph.lines.is_empty()).collect()
    }

    fn veneer(&self, index: usize) -> Paragraph {
        let symbols = &self.facts.report.symbols;
        let Some(target) = symbols[index].leads_to else { return topic("veneer to", None) };
        let at = symbols[target].address.map(|address| format!(", at {address}")).unwrap_or_default();
        topic(
            "veneer to",
            [linked("", Subject::Symbol(target), at), words("for a branch that cannot get there itself")],
        )
    }

    fn definition(&self, index: usize) -> Paragraph {
        let (report, symbol) = (self.facts.report, &self.facts.report.symbols[index]);
        let weakly = if symbol.weak { ", weakly" } else { "" };
        let (title, phrase) = match (symbol.input, &symbol.assignment, &symbol.library) {
            (_, _, Some(library)) => ("imported", words(format!("from {library}"))),
            (Some(input), ..) => {
                let (own, bounds) = (&report.inputs[input], symbol.address.zip(report.inputs[input].address));
                let offset = bounds.filter(|&(address, start)| address != start && address.is_within(start, own.size));
                let offset = offset.map(|(address, start)| format!(", at offset {:#x}", address.0 - start.0));
                let source =
                    symbol.source.filter(|&source| source != own.file).and_then(|source| report.files.get(source));
                let source = source.map(|file| format!(", generated from {file}")).unwrap_or_default();
                ("defined in", linked("", Subject::Input(input), offset.unwrap_or_default() + weakly + &source))
            }
            (None, Some(assignment), _) => ("assigned", words(assignment.to_string())),
            (None, None, None) => ("defined", words("as a constant, or by the linker")),
        };
        topic(title, [phrase])
    }

    fn addresses(&self, index: usize) -> [Paragraph; 3] {
        let section = &self.facts.report.sections[index];
        let part = section.part.map(|part| format!(", {part},")).unwrap_or_default();
        let start = format!("{part} starts at {}: {}", section.address, section.address_reason);
        let image = section.load_reason.iter().map(|reason| words(format!("from {}: {reason}", section.load_address)));
        let start_up = section.at_start_up.iter().map(|text| words(text.clone()));
        [
            topic("section", [linked("", Subject::Section(index), start)]),
            topic("stored", image),
            topic("start-up", start_up),
        ]
    }

    /// `span` is a part of a section, by its run addresses.
    fn checksums(&self, index: usize, span: Span) -> Paragraph {
        let (report, section) = (self.facts.report, &self.facts.report.sections[index]);
        let address = Address(section.load_address.0.wrapping_add(span.address.0.wrapping_sub(section.address.0)));
        checksum_topic(&if section.stored { report.checksums_at(Span { address, ..span }) } else { Vec::new() })
    }

    fn largest(&self, holder: Subject) -> Paragraph {
        let parts = self.contents.get(&holder).map_or(&[][..], Vec::as_slice);
        some_of(
            "holds",
            MAX_LIST,
            parts.iter().map(|part| linked("", part.subject, format!(", {}", units::bytes(part.size)))),
        )
    }

    fn input(&self, index: usize) -> Vec<Paragraph> {
        let (facts, report, input) = (self.facts, self.facts.report, &self.facts.report.inputs[index]);
        let rule = input.rule.map(|rule| report.rules[rule].to_string());
        let fate = match input.dropped {
            Some(Dropped::Collected) => Some(("dropped", "by --gc-sections: nothing that stays refers to it".into())),
            Some(Dropped::Discarded) => Some(("dropped", format!("by /DISCARD/: {}", rule.unwrap_or_default()))),
            Some(Dropped::Duplicate) => Some(("dropped", "an earlier file has the same COMDAT group".into())),
            Some(Dropped::Folded) => Some(("folded", "--icf gave it the bytes of an identical section".into())),
            Some(Dropped::Merged) => Some(("merged", "it shares the bytes of an equal input".into())),
            Some(Dropped::Unallocated) => Some(("not loaded", "its output section is not allocated".into())),
            Some(Dropped::Other) => Some(("dropped", "the linker had no use for it".into())),
            None if report.kind == Kind::Elf => Some(("placed by", rule.unwrap_or("no rule: it is an orphan".into()))),
            None | Some(Dropped::Imported) => None,
        };
        let mut topics: Vec<Paragraph> =
            fate.map(|(title, text): (_, String)| topic(title, [words(text)])).into_iter().collect();
        let owners = input.address.filter(|_| input.size != 0).map_or(Vec::new(), |address| self.owners.of(address));
        let owner = |&(symbol, count): &(usize, usize)| {
            linked("", Subject::Symbol(symbol), if count == 1 { String::new() } else { format!(", in {count} places") })
        };
        topics.push(some_of("shared by", MAX_CHAIN, owners.iter().map(owner)));
        topics.push(topic("follows", self.neighbour(index)));
        topics.extend(input.section.into_iter().flat_map(|section| self.addresses(section)));
        let place = input.section.zip(input.address);
        topics.extend(place.map(|(section, address)| self.checksums(section, Span { address, size: input.size })));
        let is_gone = matches!(input.dropped, Some(Dropped::Collected | Dropped::Discarded | Dropped::Duplicate));
        let keeper = facts.keepers(index).next().filter(|_| !is_gone);
        topics.extend((!is_gone).then(|| self.chain(index)));
        // For what stays, only users that stay matter.
        let matters = |&user: &usize| is_gone || report.inputs[user].dropped != Some(Dropped::Collected);
        let users = facts.users[index].iter().copied().filter(|&it| Some(it) != keeper).filter(matters);
        let user = |user: usize| {
            let is_collected = report.inputs[user].dropped == Some(Dropped::Collected);
            let remark = if is_collected { ", which is dropped too".into() } else { self.through(user, index, None) };
            linked("", facts.referrer(user, index), remark)
        };
        topics.push(some_of(if keeper.is_some() { "other users" } else { "used by" }, MAX_LIST, users.map(user)));
        topics.push(topic("if unused", self.savings(index)));
        topics.push(self.pulls(input.file));
        topics
    }

    /// A line for each region, or none if only the input itself would go.
    fn savings(&self, index: usize) -> Vec<Phrase> {
        let (report, retained) = (self.facts.report, &self.facts.retained[index]);
        if retained.iter().eq(room_of(report, &report.inputs[index]).iter()) {
            return Vec::new();
        }
        let line = |(region, size): (Option<usize>, u64)| {
            let source = match region {
                Some(region) => format!(" from `{}`", report.regions[region].name),
                None if report.regions.is_empty() => String::new(),
                None => " from outside the regions".to_owned(),
            };
            words(format!("{} would go{source}", units::bytes(size)))
        };
        retained.iter().map(line).collect()
    }

    fn neighbour(&self, index: usize) -> Option<Phrase> {
        let before = self.facts.neighbours[index]?;
        let (input, other) = (&self.facts.report.inputs[index], &self.facts.report.inputs[before]);
        let gap = match (input.address?.0.saturating_sub(other.address?.0).saturating_sub(other.size), input.alignment)
        {
            (0, _) => String::new(),
            (gap, Some(alignment)) if gap < alignment.get() => {
                format!(", after {} that align it to {alignment}", units::bytes(gap))
            }
            (gap, _) => format!(", after a gap of {}", units::bytes(gap)),
        };
        Some(linked("", self.facts.stand_in(before), gap))
    }

    /// A section is kept as a whole, so a reference may be to a neighbour of what the reader has in mind.
    fn through(&self, user: usize, used: usize, expected: Option<Subject>) -> String {
        match self.facts.referent(user, used).filter(|&referent| Some(referent) != expected) {
            Some(Subject::Symbol(symbol)) => format!(", through `{}`", shorten(&self.facts.names[symbol])),
            _ => String::new(),
        }
    }

    fn chain(&self, index: usize) -> Paragraph {
        let facts = self.facts;
        let Some(chain) = facts.chains[index] else { return topic("kept", [words(unreached(facts))]) };
        let reason = root_reason(facts, chain.root);
        if chain.length == 0 {
            return topic("kept", [words(format!("it {reason}"))]);
        }
        let shown = if chain.length > MAX_CHAIN { MAX_CHAIN - 2 } else { MAX_CHAIN };
        let (mut lines, mut kept, mut last) = (Vec::new(), index, None);
        for keeper in facts.keepers(index).take(shown) {
            let referrer = facts.referrer(keeper, kept);
            lines.push(linked(if last.is_none() { "" } else { "<- " }, referrer, self.through(keeper, kept, last)));
            (kept, last) = (keeper, Some(referrer));
        }
        if let Some(next) = facts.referrers(kept).next() {
            let omitted = format!("<- {} more", chain.length - shown - 1);
            lines.extend([sequel(omitted, next), linked("<- ", facts.stand_in(chain.root), "")]);
        }
        lines.push(words(format!("which {reason}")));
        topic("kept by", lines)
    }

    fn pull(&self, file: usize) -> Option<Phrase> {
        let reason = self.facts.report.pull_of(file)?;
        Some(linked("", Subject::File(file), format!(" {reason}")))
    }

    fn pulls(&self, file: usize) -> Paragraph {
        let chain = successors(Some(file), |&at| self.facts.report.files[at].pulled_by);
        let line = |(count, at)| {
            Some(if count < MAX_CHAIN { self.pull(at)? } else { sequel("and so on", self.pull(at)?.link?) })
        };
        topic("pulled in", chain.enumerate().map_while(line).take(MAX_CHAIN + 1))
    }

    /// The members that were not needed by others of their archive.
    fn first_members(&self, archive: usize) -> Paragraph {
        let facts = self.facts;
        let is_first = |&file: &usize| {
            facts.report.files[file].pulled_by.is_none_or(|user| facts.archive_of(user) != Some(archive))
        };
        let members = facts.archives[archive].iter().copied().filter(is_first);
        some_of("pulled in", MAX_CHAIN, members.map(|file| self.pull(file).expect("every member has a reason")))
    }
}

fn checksum_topic(lines: &[String]) -> Paragraph {
    some_of("checksums", MAX_LIST, lines.iter().map(|line| words(line.clone())))
}

/// Why an input stays that no root reaches.
pub fn unreached(facts: &Facts<'_>) -> &'static str {
    if facts.report.gc_sections { "by the linker" } else { "only because there is no --gc-sections" }
}

/// Goes on from "it" or "which".
pub fn root_reason(facts: &Facts<'_>, root: usize) -> Cow<'static, str> {
    let input = &facts.report.inputs[root];
    let rule = input.rule.map(|rule| &facts.report.rules[rule]).filter(|rule| rule.text.starts_with("KEEP"));
    match input.root.unwrap_or(Root::Other) {
        Root::Entry => "holds the entry point",
        Root::Required => "is asked for by name, as with -u or EXTERN",
        Root::Keep if let Some(rule) = rule => return format!("is under {rule}").into(),
        Root::Keep => "matches a KEEP rule",
        Root::Exported => "is exported",
        Root::Constructor => "runs at start-up or at exit",
        Root::Retained => "is marked to be retained",
        Root::Script => "is named in the script",
        Root::Note => "is a note",
        Root::Linker => "is made by the linker",
        Root::Other => "must stay",
    }
    .into()
}
