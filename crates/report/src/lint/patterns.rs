//! Input section rules that do not take what they seem to.

use bstr::ByteSlice;
use hashbrown::{HashMap, HashSet};
use indexmap::IndexMap;
use tsugi_base::{Diagnostic, Finding};
use tsugi_layout::{Exclusions, FileIndex, InputFile, Layout, RuleId, SectionId, Switch, selects};
use tsugi_script::glob::Glob;
use tsugi_script::{FilePattern, InputRule, SectionPattern};

use super::{Findings, Link, SHADOWED_PATTERN};

/// How many of the other sections that a pattern shadows are named.
const MAX_NAMED: usize = 8;

fn written_rules(layout: &Layout) -> impl Iterator<Item = (RuleId, &InputRule)> {
    let rules = layout.program.rules.entries().filter(|(_, rule)| rule.copy_of.is_none());
    rules.filter_map(|(id, rule)| Some((id, rule.syntax.as_ref()?)))
}

fn takes_every_file(rule: &InputRule) -> bool {
    matches!(&rule.file, FilePattern::Name(name) if name.text() == "*")
}

fn spell(pattern: &FilePattern) -> String {
    let text = |glob: &Option<Glob>| glob.as_ref().map_or("", Glob::text).to_owned();
    match pattern {
        FilePattern::Name(name) => name.text().to_owned(),
        FilePattern::Member { archive, member } => format!("{}:{}", text(archive), text(member)),
    }
}

/// lld excludes an archive's members only if the pattern has a colon.
fn portable_exclusion(files: &[FilePattern]) -> String {
    let portable = |file: &FilePattern| match file {
        FilePattern::Name(name) if name.text().ends_with(".a") => format!("{}:*", name.text()),
        _ => spell(file),
    };
    format!("EXCLUDE_FILE({})", files.iter().map(portable).collect::<Vec<_>>().join(" "))
}

pub fn exclude_file_scope(layout: &Layout, link: Option<&Link<'_>>) -> Findings {
    let finding = |(id, rule): (RuleId, &InputRule)| {
        let first = rule.sections.iter().position(|pattern| !pattern.excluded_files.is_empty())?;
        let covered = &rule.sections[first];
        let bare = || rule.sections[first..].iter().filter(|pattern| pattern.excluded_files.is_empty());
        let mut uncovered = bare().next()?;
        let mut message = format!("EXCLUDE_FILE covers only `{}`", covered.name.text());
        if let Some(link) = link {
            let exclusions = Exclusions::new(&covered.excluded_files);
            let taker = |member: SectionId| {
                let section = &link.sections[member];
                let taker = bare().find(|pattern| pattern.name.matches(section.name));
                taker.filter(|_| section.size != 0 && exclusions.cover(link.files[section.file]))
            };
            let leaked = || layout.inputs_placed_by(id).filter(|&member| taker(member).is_some());
            uncovered = taker(leaked().next()?)?;
            let output = &layout.program.outputs[layout.program.rules[id].output].name;
            message += &format!(", so {} is in `{output}`", link.describe_all(leaked())?);
        }
        let warning = Diagnostic::advice(message).at(uncovered.place.clone(), "this takes the excluded files too");
        let for_both = portable_exclusion(&covered.excluded_files);
        // Moved ahead, it would cover the earlier patterns too, or under lld none.
        if first != 0 || layout.program.dialect.has(Switch::LeadingExcludeFile) {
            return Some(warning.note(format!("write `{for_both}` before each section pattern that it is to cover")));
        }
        let files: Vec<String> = covered.excluded_files.iter().map(spell).collect();
        let fix = format!("EXCLUDE_FILE({}) {}(...)", files.join(" "), spell(&rule.file));
        let warning = warning.note(format!("ahead of the file pattern it covers the whole list: `{fix}`"));
        Some(warning.note(format!("for lld as well, write `{for_both}` before each section pattern instead")))
    };
    let ignored = |(id, rule): (RuleId, &InputRule)| {
        let link =
            link.filter(|_| layout.program.dialect.has(Switch::LeadingExcludeFile) && !rule.excluded_files.is_empty())?;
        let exclusions = Exclusions::new(&rule.excluded_files);
        let leaked = link.describe_all(layout.inputs_placed_by(id).filter(|&member| {
            link.sections[member].size != 0 && exclusions.cover(link.files[link.sections[member].file])
        }))?;
        let output = &layout.program.outputs[layout.program.rules[id].output].name;
        let warning = Diagnostic::advice(format!("EXCLUDE_FILE covers nothing, so {leaked} is in `{output}`"))
            .at(rule.place.clone(), "lld ignores it ahead of the file pattern");
        Some(
            warning.note(format!(
                "write `{}` before each section pattern instead",
                portable_exclusion(&rule.excluded_files)
            )),
        )
    };
    written_rules(layout).filter_map(|rule| ignored(rule).or_else(|| finding(rule))).collect()
}

pub fn commas(layout: &Layout, link: Option<&Link<'_>>) -> Findings {
    let finding = |(id, rule): (RuleId, &InputRule)| {
        let meant = rule.comma_separated.as_deref().filter(|_| !layout.program.dialect.has(Switch::Commas))?;
        let mut message = "a comma is read as a part of the pattern that it touches".to_owned();
        if let Some(link) = link {
            let [as_read, as_meant] = [rule, meant].map(|rule| {
                Vec::from_iter(rule.patterns().map(|(name, excluded)| (name, excluded.map(Exclusions::new))))
            });
            let is_astray = |&member: &SectionId| {
                let (section, position) = (&link.sections[member], layout.state.positions[member]);
                let file = link.files[section.file];
                let takes = |patterns: &[(&Glob, [Exclusions<'_>; 2])]| {
                    patterns.iter().any(|(name, excluded)| {
                        name.matches(section.name) && !excluded.iter().any(|files| files.cover(file))
                    })
                };
                let is_here = position.output == Some(layout.program.rules[id].output);
                section.size != 0
                    && position.rule.is_some_and(|taker| taker >= id)
                    && selects(&rule.file, file)
                    && takes(&as_read) != takes(&as_meant)
                    && is_here != takes(&as_meant)
            };
            message += &format!(", which misplaces {}", link.describe_all(link.sections.ids().filter(is_astray))?);
        }
        let fix = rule.place.text().replace(',', " ").split_whitespace().collect::<Vec<_>>().join(" ");
        Some(Diagnostic::advice(message).at(rule.place.clone(), "").note(format!("leave the commas out: `{fix}`")))
    };
    written_rules(layout).filter_map(finding).collect()
}

/// The earliest patterns that take a name, or every name with some prefix, from every file.
#[derive(Default)]
struct Takers<'p> {
    /// The key's flag says that it is a prefix.
    first: HashMap<(&'p [u8], bool), (RuleId, &'p SectionPattern)>,
    prefix_lengths: Vec<usize>,
}

impl<'p> Takers<'p> {
    fn add(&mut self, rule: RuleId, pattern: &'p SectionPattern) {
        let prefix = pattern.name.prefix();
        let is_prefix = &pattern.name.text()[prefix.len()..] == "*";
        if is_prefix || pattern.name.is_literal() {
            self.first.entry((prefix, is_prefix)).or_insert((rule, pattern));
        }
        if is_prefix && !self.prefix_lengths.contains(&prefix.len()) {
            self.prefix_lengths.push(prefix.len());
        }
    }

    fn covering(&self, name: &'p Glob) -> Option<(RuleId, &'p SectionPattern)> {
        let prefixes = self.prefix_lengths.iter().filter_map(|&length| Some((name.prefix().get(..length)?, true)));
        let keys = prefixes.chain(name.is_literal().then_some((name.prefix(), false)));
        keys.filter_map(|key| self.first.get(&key).copied()).min_by_key(|&(rule, _)| rule)
    }
}

pub fn shadowed(layout: &Layout, link: Option<&Link<'_>>) -> Findings {
    let (mut takers, mut reported) = (Takers::default(), HashSet::new());
    // A wide rule gets one warning, with the names of the further sections that it leaves empty.
    let mut findings: IndexMap<RuleId, (Finding, Vec<String>)> = IndexMap::new();
    // A section that spills goes on to its later matches.
    // One of `OVERWRITE_SECTIONS` is meant to come first.
    let overwrites = layout.program.outputs.iter().any(|output| output.syntax.overwrites);
    if layout.state.settings.spills_between_regions || layout.state.settings.spills_from_the_end || overwrites {
        return Vec::new();
    }
    let output_of = |rule: RuleId| &layout.program.outputs[layout.program.rules[rule].output];
    for (id, rule) in written_rules(layout) {
        let output = output_of(id);
        let finding = |pattern| {
            let pattern: &SectionPattern = pattern;
            let (earlier, taker) =
                takers.covering(&pattern.name).filter(|_| !pattern.place.silences(SHADOWED_PATTERN))?;
            let winner = &output_of(earlier).name;
            // A plain repeat is a fallback. A narrower pattern shows that its author wanted something else.
            if *winner == output.name || (taker.name == pattern.name && takes_every_file(rule)) {
                return None;
            }
            let exclusions = [&rule.excluded_files, &pattern.excluded_files].map(|files| Exclusions::new(files));
            let taken = match link {
                Some(link) => link.describe_all(layout.inputs_placed_by(earlier).filter(|&member| {
                    let (section, file) = (&link.sections[member], link.files[link.sections[member].file]);
                    section.size != 0
                        && selects(&rule.file, file)
                        && pattern.name.matches(section.name)
                        && !exclusions.iter().any(|exclusions| exclusions.cover(file))
                }))?,
                None => format!("whatever matches `{}`", pattern.name.text()),
            };
            reported.insert((earlier, &output.name)).then_some(())?;
            let warning = Diagnostic::advice(format!("{taken} goes to `{winner}`, not to `{}`", output.name))
                .at(pattern.place.clone(), "this gets nothing")
                .at(taker.place.clone(), "because this comes first");
            let (wide, name) = (taker.name.text(), &output.name);
            let warning =
                warning.note(format!("the first match wins: rename the input section so that `{wide}` misses it"));
            let move_up = format!("or move `{name}` above `{winner}`, unless `{winner}` must start the image");
            Some((earlier, warning.note(move_up)))
        };
        if let Some((earlier, warning)) = rule.sections.iter().find_map(finding) {
            let add = |(_, others): &mut (_, Vec<_>)| others.push(format!("`{}`", output.name));
            findings.entry(earlier).and_modify(add).or_insert((warning, Vec::new()));
        }
        let is_unconditional = rule.excluded_files.is_empty() && rule.flags.is_empty();
        if takes_every_file(rule) && is_unconditional && output.syntax.constraint.is_none() {
            let plain = rule.sections.iter().filter(|pattern| pattern.excluded_files.is_empty());
            plain.for_each(|pattern| takers.add(id, pattern));
        }
    }
    let complete = |(warning, mut others): (Finding, Vec<String>)| {
        let more = others.split_off(others.len().min(MAX_NAMED)).len();
        let note = format!("the same rule also takes what is meant for {}", super::and_more(others.join(", "), more));
        if others.is_empty() { warning } else { warning.note(note) }
    };
    findings.into_values().map(complete).collect()
}

/// The first rule with each file pattern that passes `is_candidate` and selects no linked file.
fn unmatched<'l>(
    layout: &'l Layout,
    link: &Link<'_>,
    is_candidate: impl Fn(&FilePattern) -> bool,
) -> impl Iterator<Item = &'l InputRule> {
    let mut seen = HashSet::new();
    let rules = written_rules(layout).map(|(_, rule)| rule);
    let rules: Vec<&InputRule> = rules.filter(|rule| is_candidate(&rule.file) && seen.insert(&rule.file)).collect();
    let (index, mut is_matched) = (FileIndex::new(rules.iter().map(|rule| &rule.file)), vec![false; rules.len()]);
    for &file in link.files.iter().take_while(|_| !rules.is_empty()) {
        for &place in index.candidates(file).iter() {
            is_matched[place] = is_matched[place] || selects(&rules[place].file, file);
        }
    }
    rules.into_iter().zip(is_matched).filter_map(|(rule, is_matched)| (!is_matched).then_some(rule))
}

fn names_archive(pattern: &FilePattern) -> bool {
    matches!(pattern, FilePattern::Name(name) if name.text().ends_with(".a") && !name.is_literal())
}

pub fn archive_without_colon(layout: &Layout, link: &Link<'_>) -> Findings {
    let finding = |rule: &InputRule| {
        let mut archives = link.files.iter().filter_map(|file| file.archive);
        let archive = archives.find(|&name| selects(&rule.file, InputFile { name, archive: None }))?.as_bstr();
        let pattern = spell(&rule.file);
        let warning = Diagnostic::advice(format!("`{pattern}` takes nothing from {archive}"))
            .at(rule.place.clone(), "a file pattern is matched against the members' own names");
        Some(warning.note(format!("`{pattern}:*(...)` takes an archive's members")))
    };
    unmatched(layout, link, names_archive).filter_map(finding).collect()
}

pub fn unmatched_files(layout: &Layout, link: &Link<'_>) -> Findings {
    let finding = |rule: &InputRule| {
        Diagnostic::advice(format!("no linked file matches `{}`", spell(&rule.file)))
            .at(rule.place.clone(), "")
            .note("a pattern must match the whole path as the command line gives it; `--trace` lists the paths")
    };
    unmatched(layout, link, |_| true).map(finding).collect()
}
