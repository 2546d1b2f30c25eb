//! Data that start-up code does not copy or clear, because it lies outside the pair of symbols that the code goes by.
//!
//! A linker cannot tell what the code does with a symbol. So a pair is guessed from the names and values of the symbols
//! that the program uses, and where none is found nothing is reported.

use std::cmp::Reverse;
use std::ops::Range;

use hashbrown::{HashMap, HashSet};
use tsugi_base::Diagnostic;
use tsugi_base::diagnostics::Place;
use tsugi_layout::{AssignmentId, Layout, OutputId, SectionId, Statement, Traits, end_names};
use tsugi_script::{SectionProperty, Term};

use super::images::copied;
use super::{Findings, Link};
use crate::placement::{bounds, region_at};

/// The two names of a pair share a start, as `__bss_start` and `__bss_end` do, or an end, as `_sbss` and `_ebss` do.
pub(super) fn likeness(one: &str, other: &str) -> usize {
    let is_same = |(one, other): &(u8, u8)| one == other;
    one.bytes().zip(other.bytes()).take_while(is_same).count()
        + one.bytes().rev().zip(other.bytes().rev()).take_while(is_same).count()
}

fn ends_in(name: &str, words: &[&str]) -> bool {
    let name = name.trim_end_matches('_').to_ascii_lowercase();
    words.iter().any(|word| name.ends_with(word))
}

pub(super) fn is_start(name: &str) -> bool {
    ends_in(name, &["start", "begin", "base"])
}

/// A script's symbol that the program uses.
struct Mark<'l> {
    name: &'l str,
    value: u64,
    /// The section that it is assigned in.
    output: Option<OutputId>,
    place: &'l Place,
}

struct Pair<'l> {
    /// The section at whose start it starts.
    host: OutputId,
    start: &'l str,
    end: &'l str,
    end_place: &'l Place,
    range: Range<u64>,
}

/// What start-up code can know of the layout.
struct StartUp<'l> {
    /// In the order of the script.
    marks: Vec<Mark<'l>>,
    /// The sections whose addresses the script writes into a table.
    listed: HashSet<&'l [u8]>,
    pairs: Vec<Pair<'l>>,
}

impl<'l> StartUp<'l> {
    fn new(layout: &'l Layout, link: &Link<'_>, hosts: impl Iterator<Item = OutputId>) -> Self {
        let (mut in_tables, mut listed) = (HashSet::new(), HashSet::new());
        for expression in layout.program.data_expressions() {
            expression.walk(&mut |part| match &part.term {
                Term::Symbol(name) => drop(in_tables.insert(name.as_str())),
                Term::OfSection(SectionProperty::Address | SectionProperty::LoadAddress, name) => {
                    listed.insert(name.as_bytes());
                }
                _ => {}
            });
        }
        let mut used: Vec<_> =
            layout.state.script_symbols().filter(|(name, _)| link.uses(name) || in_tables.contains(name)).collect();
        used.sort_by_key(|(_, symbol)| symbol.assignment);
        let marks = used.into_iter().filter_map(|(name, symbol)| {
            let place = &layout.program.assignments[symbol.assignment?].target.place;
            Some(Mark { name, value: layout.state.value_of(symbol), output: symbol.output(), place })
        });
        let mut start_up = Self { marks: marks.collect(), listed, pairs: Vec::new() };
        for host in hosts {
            let pair = start_up.pair_at(layout, host);
            start_up.pairs.extend(pair);
        }
        start_up
    }

    fn pair_at(&self, layout: &Layout, host: OutputId) -> Option<Pair<'l>> {
        let placed = &layout.state.outputs[host];
        let limit = placed.region.and_then(|region| bounds(layout, region)).map_or(u64::MAX, |range| range.end);
        let end_by = |mark: &Mark<'_>| {
            let is_size = ends_in(mark.name, &["size", "len", "length"]);
            let end = if is_size { placed.address.checked_add(mark.value)? } else { mark.value };
            let is_image = placed.is_copied() && end == placed.load_address;
            ((placed.address..=limit).contains(&end) && !is_image && !is_start(mark.name)).then_some(end)
        };
        // The end of the section before lies at the same address.
        let is_spent = |mark: &Mark<'_>| self.pairs.iter().any(|pair| pair.end == mark.name);
        // So may empty sections, which have a pair only if it is their own.
        let is_at_start =
            |mark: &Mark<'_>| mark.value == placed.address && (placed.size != 0 || mark.output == Some(host));
        let starts = self.marks.iter().filter(|mark| is_at_start(mark) && !is_spent(mark));
        let pairs = starts.flat_map(|start| {
            let ends = self.marks.iter().filter(move |end| end.name != start.name && !is_spent(end));
            ends.filter_map(move |end| Some((start, end, end_by(end)?)))
        });
        let (start, end, value) =
            pairs.min_by_key(|&(start, end, value)| (Reverse(likeness(start.name, end.name)), value))?;
        Some(Pair { host, start: start.name, end: end.name, end_place: end.place, range: placed.address..value })
    }

    fn serves(&self, layout: &Layout, link: &Link<'_>, section: SectionId, output: OutputId) -> bool {
        let start = layout.state.address_of(section).unwrap_or_default();
        let last = start.saturating_add(link.sections[section].size - 1);
        self.listed.contains(&layout.program.outputs[output].name[..])
            || self.pairs.iter().any(|pair| pair.range.contains(&start) && pair.range.contains(&last))
    }
}

pub fn uncopied_got(layout: &Layout, link: &Link<'_>) -> Findings {
    let is_got = |&id: &SectionId| link.sections[id].size != 0 && link.sections[id].name == b".got";
    let mut gots = copied(layout).filter_map(|(output, ..)| Some((output, layout.inputs_of(output).find(is_got)?)));
    let Some((output, got)) = gots.next().filter(|_| layout.program.init_table.is_none()) else { return Vec::new() };
    let (placed, region) = (&layout.state.outputs, layout.state.outputs[output].region);
    let is_empty_neighbour = |id: OutputId| placed[id].size == 0 && placed[id].exists() && placed[id].region == region;
    let hosts = layout.program.ordered_outputs().filter(|&id| is_empty_neighbour(id) || placed[id].is_copied());
    let start_up = StartUp::new(layout, link, hosts);
    let has_own_source = start_up.marks.iter().any(|mark| Some(mark.value) == layout.state.load_address_of(got));
    let address = layout.state.address_of(got).unwrap_or_default();
    let nearest = start_up.pairs.iter().min_by_key(|pair| pair.range.end.abs_diff(address));
    let Some(Pair { host, start, end, end_place, .. }) =
        nearest.filter(|_| !has_own_source && !start_up.serves(layout, link, got, output))
    else {
        return Vec::new();
    };
    let (host, statement) = (&layout.program.outputs[*host].name, &layout.program.outputs[output].syntax.name.place);
    let warning = Diagnostic::advice(format!("`.got` runs at {address:#x}, and nothing seems to copy it there"))
        .at((*end_place).clone(), format!("it lies outside `{start}`..`{end}`"))
        .at(statement.clone(), "code that is compiled with -fPIC or -fPIE reads addresses from it")
        .note(format!("put `*(.got.plt) *(.got)` among the rules of `{host}`, between `{start}` and `{end}`"));
    vec![warning]
}

/// Between sections, `.` is where the last one ended, in whichever region that is.
pub fn in_two_regions(layout: &Layout, link: &Link<'_>) -> Findings {
    let program = &layout.program;
    let marks = StartUp::new(layout, link, std::iter::empty()).marks;
    let by_name: HashMap<&str, &Mark<'_>> = marks.iter().map(|mark| (mark.name, mark)).collect();
    let finding = |id: AssignmentId, next: OutputId| {
        let (assignment, placed) = (&program.assignments[id], &layout.state.outputs[next]);
        let start = by_name.get(&*assignment.target.text).filter(|_| assignment.value.place.text() == ".")?;
        let is_its_end = |end: &&Mark<'_>| end.value == placed.end() || end.output == Some(next);
        let end = end_names(start.name).find_map(|name| by_name.get(&*name).copied().filter(is_its_end))?;
        let holds = |range: &Range<u64>, value| (range.start..=range.end).contains(&value);
        let mut regions = program.regions.ids().filter_map(|region| bounds(layout, region));
        if start.value == placed.load_address || regions.any(|it| holds(&it, start.value) && holds(&it, end.value)) {
            return None;
        }
        let [here, there] = [start.value, placed.address].map(|address| region_at(layout, address, None));
        let (name, section) = (start.name, &program.outputs[next].name);
        let [here, there] = [here?, there?].map(|region| &program.regions[region].name);
        let warning = Diagnostic::advice(format!("`{name}` is in `{here}`, but `{}` is in `{there}`", end.name))
            .at(start.place.clone(), format!("`.` is {:#x} here, behind the section above", start.value));
        Some(warning.note(format!("write `{name} = ADDR({section});`")))
    };
    let (mut findings, mut next) = (Vec::new(), None);
    for statement in program.statements.iter().rev() {
        match *statement {
            Statement::Output(id) if layout.state.outputs[id].size != 0 => next = Some(id),
            Statement::Assign(id) => findings.extend(next.and_then(|next| finding(id, next))),
            _ => {}
        }
    }
    findings.reverse();
    findings
}

pub fn spilled_outside_bounds(layout: &Layout, link: &Link<'_>) -> Findings {
    if !layout.state.settings.spills_between_regions {
        return Vec::new();
    }
    let (outputs, placed) = (&layout.program.outputs, &layout.state.outputs);
    let first_choice = |id: SectionId| Some(layout.program.rules[link.matcher.rule_of(link.matches[id])?].output);
    let start_up = StartUp::new(layout, link, layout.program.ordered_outputs().filter(|&id| placed[id].exists()));
    let finding = |home: OutputId| {
        let verb = if placed[home].traits.contains(Traits::LOADED) { "copies" } else { "clears" };
        let pair_of = |id| start_up.pairs.iter().find(|pair| pair.host != home && Some(pair.host) == first_choice(id));
        let missed = || {
            let members = layout.inputs_of(home).filter(|&id| link.sections[id].size != 0);
            members.filter(|&id| pair_of(id).is_some() && !start_up.serves(layout, link, id, home))
        };
        let Pair { start, end, end_place, .. } = pair_of(missed().next()?)?;
        let (name, sections) = (&outputs[home].name, link.describe_all(missed())?);
        let warning = Diagnostic::advice(format!("{sections} has spilled to `{name}`, outside `{start}`..`{end}`"))
            .at((*end_place).clone(), format!("code that {verb} up to here misses it"))
            .at(outputs[home].syntax.name.place.clone(), "no pair of symbols in use encloses this");
        Some(warning.note(format!("give `{name}` a pair of its own, and see that start-up code {verb} it too")))
    };
    let needs_start_up = |&id: &OutputId| {
        placed[id].traits.occupies_memory() && (placed[id].is_copied() || !placed[id].traits.contains(Traits::LOADED))
    };
    layout.present_outputs().filter(needs_start_up).filter_map(finding).collect()
}
