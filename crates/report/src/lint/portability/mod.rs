//! What GNU ld and lld make of one script differently.
//!
//! Starting from GNU ld's layout, the switches are turned on one by one. Where one changes the layout, bisection finds
//! the statement at which it does. That is a root difference: the switch stays off there, so that its consequences
//! disappear, and the search goes on behind it.

mod facts;

use hashbrown::{HashMap, HashSet};
use tsugi_base::diagnostics::{Place, Severity};
use tsugi_base::{Diagnostic, Diagnostics, Finding, Result};
use tsugi_layout::{
    DIFFERENCES, Dialect, Difference, Layout, ObjectSymbol, OutputId, Program, Site, Statement, Step, Switch, Traits,
};
use tsugi_script::{Linker, Oddity};

use super::{Findings, Link};
use crate::placement::declared_region;
use facts::{Fact, Section, first_difference};

/// Each costs some ten layouts, and no more than this many warnings are printed anyway.
const MAX_FINDINGS: usize = 50;

/// How to lay a link out again.
pub struct Trials<'t> {
    /// The scripts as they were read.
    pub program: &'t Program,
    pub lay_out: &'t dyn Fn(Program, &Diagnostics) -> Result<Layout>,
    /// Whether the script or the command line names the entry point.
    pub has_entry: bool,
}

pub fn differences(layout: &Layout, link: Option<&Link<'_>>) -> Findings {
    let mut findings: Findings = layout.program.oddities.iter().map(odd_syntax).collect();
    let questions = layout.program.analysed_functions().into_iter().map(|(_, place)| place);
    findings.extend(questions.chain(&layout.program.extensions).map(|place| {
        Diagnostic::advice(format!("this script needs Tsugi: GNU ld and lld do not know `{}`", place.on_one_line()))
            .at(place.clone(), "")
            .note("to share the script with them, keep such lines in a file that only Tsugi's link includes")
    }));
    // Neither linker has a layout for a script with words about the image.
    let link = link.filter(|_| layout.program.extensions.is_empty());
    if let Some((link, trials)) = link.and_then(|link| Some((link, link.trials?))) {
        findings.extend(default_entry(layout, link).filter(|_| !trials.has_entry));
        findings.extend(compare(link, trials));
    }
    findings
}

fn odd_syntax(oddity: &Oddity) -> Finding {
    let linker = if oddity.refused_by == Linker::Gnu { "GNU ld 2.40" } else { "lld" };
    Diagnostic::advice(format!("{linker} does not accept `{}` here", oddity.place.on_one_line()))
        .at(oddity.place.clone(), "")
        .note(oddity.remedy)
}

fn default_entry(layout: &Layout, link: &Link<'_>) -> Option<Finding> {
    let pointer = |name: &str| {
        let address = match link.objects.symbol(name) {
            _ if let Some(symbol) = layout.state.script_symbol(name) => layout.state.value_of(symbol),
            ObjectSymbol::InSection(section, offset) => layout.state.address_of(section)?.wrapping_add(offset),
            ObjectSymbol::Absolute(address) => address,
            _ => return None,
        };
        Some(address | u64::from(link.objects.is_thumb(name)))
    };
    let text = layout.present_output_named(".text").map(|id| layout.state.outputs[id].address);
    let (gnu, lld) = (pointer("start").or(text).unwrap_or(0), pointer("_start").unwrap_or(0));
    let difference = DIFFERENCES.iter().find(|difference| difference.switch == Switch::DefaultEntry)?;
    let message = format!("the entry point is {gnu:#x} with GNU ld, and {lld:#x} with lld");
    (gnu != lld).then(|| Diagnostic::advice(message).note(cause(difference)).note(difference.remedy))
}

fn cause(Difference { name, gnu, lld, .. }: &Difference) -> String {
    format!("{name}: GNU ld {gnu}; lld {lld}")
}

fn compare(link: &Link<'_>, trials: &Trials<'_>) -> Findings {
    let [(gnu, gnu_errors), (lld, lld_errors)] = [Dialect::GNU, Dialect::LLD].map(|dialect| {
        let mut program = trials.program.clone();
        program.dialect = dialect;
        let (diagnostics, mut errors) = (Diagnostics::default(), Vec::new());
        let layout = (trials.lay_out)(program, &diagnostics).map_err(|error| diagnostics.report_all(error.0)).ok();
        diagnostics.revise(|said| {
            errors.extend((said.severity == Severity::Error).then(|| said.clone()));
            false
        });
        (layout, errors)
    });
    let mut findings = Vec::new();
    if let Some(gnu) = &gnu
        && lld.as_ref().is_none_or(|lld| first_difference(gnu, lld, link).is_some())
    {
        let (lld, sites) = (lld.as_ref(), sites(trials.program));
        let dialects = vec![Dialect::GNU; sites.len()];
        let mut search = Search { link, trials, gnu, lld, sites, dialects, reported: HashSet::new(), findings };
        DIFFERENCES.iter().for_each(|difference| search.trace(difference));
        findings = search.findings;
        if let (true, Some(lld)) = (findings.is_empty(), lld) {
            let message = first_difference(gnu, lld, link).map(|fact| fact.describe(gnu, lld, link));
            findings
                .extend(message.map(|message| Diagnostic::advice(message).note("several rules cause this together")));
        }
    }
    // If both refuse, the link itself says why.
    let refusal = match (gnu_errors.into_iter().next(), lld_errors.into_iter().next()) {
        (Some(error), None) => Some(("GNU ld", error)),
        (None, Some(error)) => Some(("lld", error)),
        _ => None,
    };
    findings.extend(refusal.map(|(linker, mut error)| {
        error.message = format!("{linker} refuses this link: {}", error.message);
        error.lowered_to(Severity::Advice)
    }));
    findings
}

/// In the order of the script.
fn sites(program: &Program) -> Vec<Site> {
    let mut sites = vec![Site::Link];
    for statement in &program.statements {
        match *statement {
            Statement::Assign(id) => sites.push(Site::Assignment(id)),
            Statement::Output(id) => {
                sites.push(Site::Output(id));
                sites.extend(program.outputs[id].steps.iter().filter_map(|step| match *step {
                    Step::Assign(id) => Some(Site::Assignment(id)),
                    Step::Inputs(id) => Some(Site::Rule(id)),
                    _ => None,
                }));
            }
            _ => {}
        }
    }
    sites
}

struct Search<'s> {
    link: &'s Link<'s>,
    trials: &'s Trials<'s>,
    gnu: &'s Layout,
    /// `None` if lld has no layout for this link.
    lld: Option<&'s Layout>,
    sites: Vec<Site>,
    /// For each site, the switches that have been found to change nothing.
    dialects: Vec<Dialect>,
    reported: HashSet<String>,
    findings: Findings,
}

impl Search<'_> {
    /// The outcome with a switch on at some further sites; `None` if that is still GNU ld's layout.
    fn change(&self, switch: Switch, at: std::ops::Range<usize>) -> Option<Result<Layout>> {
        let mut program = self.trials.program.clone();
        for (index, (&site, &dialect)) in self.sites.iter().zip(&self.dialects).enumerate() {
            program.set_dialect_at(site, if at.contains(&index) { dialect.with(switch) } else { dialect });
        }
        let outcome = (self.trials.lay_out)(program, &Diagnostics::default());
        let is_same = outcome.as_ref().is_ok_and(|layout| first_difference(self.gnu, layout, self.link).is_none());
        (!is_same).then_some(outcome)
    }

    fn trace(&mut self, difference: &Difference) {
        let (switch, mut start) = (difference.switch, 0);
        while self.findings.len() < MAX_FINDINGS {
            let mut outcome = self.change(switch, start..self.sites.len());
            // The switch is harmless up to `harmless`, and not up to `harmful`.
            let (mut harmless, mut harmful) =
                (if outcome.is_some() { start } else { self.sites.len() }, self.sites.len());
            while harmless + 1 < harmful {
                let middle = harmless.midpoint(harmful);
                match self.change(switch, start..middle) {
                    None => harmless = middle,
                    changed => (harmful, outcome) = (middle, changed),
                }
            }
            self.dialects[start..harmless].iter_mut().for_each(|dialect| *dialect = dialect.with(switch));
            let Some(outcome) = outcome else { return };
            // A statement that is refused is reported once, with the reason.
            if let Ok(changed) = outcome {
                self.report(difference, self.sites[harmless], &changed);
            }
            start = harmful;
        }
    }

    fn report(&mut self, difference: &Difference, site: Site, changed: &Layout) {
        let (gnu, link, lld) = (self.gnu, self.link, self.lld.unwrap_or(changed));
        let own = match site {
            Site::Assignment(id) => vec![Fact::Symbol(&gnu.program.assignments[id].target.text)],
            Site::Output(id) => [Fact::Address, Fact::LoadAddress].map(|fact| fact(Section::Written(id))).into(),
            _ => Vec::new(),
        };
        let mut facts =
            if difference.switch == Switch::Orphans { moved_orphans(gnu, changed, link) } else { Vec::new() };
        if facts.is_empty() {
            let own = own.into_iter().find(|fact| fact.differs(gnu, changed, link));
            facts.extend(own.or_else(|| first_difference(gnu, changed, link)).map(|fact| (fact, 0)));
        }
        // A later rule may undo what this one does.
        for (fact, companions) in facts.into_iter().filter(|(fact, _)| fact.differs(gnu, lld, link)) {
            let message = fact.describe(gnu, lld, link);
            // Once an orphan is known to lie elsewhere, nothing else about it is news.
            let orphan = fact
                .section(gnu)
                .map(|id| &gnu.program.outputs[id])
                .filter(|output| output.is_orphan && site == Site::Link);
            if self.reported.insert(orphan.map_or_else(|| message.clone(), |output| output.name.to_string())) {
                let section = if let Site::Output(id) = site { Some(id) } else { fact.section(gnu) };
                let place = self.place_of(site, difference.switch, fact);
                let mut warning =
                    place.into_iter().fold(Diagnostic::advice(message), |warning, place| warning.at(place, ""));
                if companions != 0 {
                    warning = warning.note(format!("orphans that move with it: {companions}"));
                }
                self.findings.push(warning.note(cause(difference)).note(remedy(difference, section, gnu, lld)));
            }
        }
    }

    fn place_of(&self, site: Site, switch: Switch, fact: Fact<'_>) -> Option<Place> {
        let program = &self.gnu.program;
        let of_rule = |id| program.rules[id].syntax.as_ref().map(|rule| rule.place.clone());
        let id = match (site, fact) {
            (Site::Assignment(id), _) => return Some(program.assignments[id].value.place.clone()),
            (Site::Rule(id), _) => return of_rule(id),
            (Site::Output(id), _) => id,
            (Site::Link, Fact::Home(input) | Fact::Input(input)) => {
                return of_rule(self.link.matcher.rule_of(self.link.matches[input])?);
            }
            (Site::Link, _) => fact.section(self.gnu).filter(|&id| !program.outputs[id].is_orphan)?,
        };
        let syntax = &program.outputs[id].syntax;
        let part = match switch {
            Switch::RegionCounter | Switch::RegionGrowth | Switch::ExactAddress => syntax.address.as_ref(),
            Switch::DotInLoadAddress => syntax.load_address.as_ref(),
            Switch::Subalign => syntax.input_alignment.as_ref(),
            Switch::WordFill => syntax.trailer.fill.as_ref(),
            _ => None,
        };
        Some(part.map_or(&syntax.name.place, |part| &part.place).clone())
    }
}

/// The orphans that follow another section of the script, or are stored in another way. Of those that move together,
/// it gives the first, and how many others there are.
fn moved_orphans<'l>(gnu: &'l Layout, lld: &'l Layout, link: &Link<'_>) -> Vec<(Fact<'l>, usize)> {
    let surroundings = |layout: &'l Layout| {
        let mut before = None;
        layout.present_outputs().filter_map(move |id| {
            let (output, placed) = (&layout.program.outputs[id], &layout.state.outputs[id]);
            Section::of(id, layout).find(layout)?;
            if !output.is_orphan {
                before = Some(id);
            }
            let is_copied = placed.traits.contains(Traits::LOADED) && placed.load_address != placed.address;
            output.is_orphan.then(|| (Section::of(id, layout), (before, is_copied)))
        })
    };
    let others: HashMap<_, _> = surroundings(lld).collect();
    let moved = surroundings(gnu).filter_map(|(section, from)| {
        let to = others.get(&section).filter(|&&to| to != from)?;
        let fact = [Fact::Address(section), Fact::LoadAddress(section)]
            .into_iter()
            .find(|fact| fact.differs(gnu, lld, link))?;
        Some((fact, from, *to))
    });
    let moved: Vec<_> = moved.collect();
    moved
        .chunk_by(|a, b| (a.1, a.2) == (b.1, b.2))
        .map(|group| (group[0].0, group.len() - 1))
        .take(MAX_FINDINGS)
        .collect()
}

/// Fills a remedy in with the values that keep GNU ld's layout.
fn remedy(difference: &Difference, section: Option<OutputId>, gnu: &Layout, lld: &Layout) -> String {
    let Some(id) = section else { return difference.remedy.to_owned() };
    if difference.switch == Switch::Orphans && gnu.program.outputs[id].is_orphan {
        return orphan_remedy(id, gnu);
    }
    let (output, placed) = (&gnu.program.outputs[id], &gnu.state.outputs[id]);
    let twin = if output.is_orphan { Section::of(id, gnu).find(lld) } else { Some(id) };
    let other = twin.map_or(1, |id| lld.state.outputs[id].alignment());
    let name_of = |region| declared_region(gnu, region).map(|id| gnu.program.regions[id].name.clone());
    let value_of = |placeholder| match placeholder {
        "ALIGNMENT" => Some(placed.alignment().max(other).to_string()),
        "ADDRESS" => Some(format!("{:#x}", placed.address)),
        "REGION" => name_of(placed.region),
        "STORE" => name_of(output.load_region).or_else(|| Some("REGION".to_owned())),
        ".name" => Some(output.name.to_string()),
        _ => None,
    };
    // Word by word, since a name that is filled in may hold a placeholder.
    let is_break = |letter: char| !letter.is_ascii_alphabetic() && letter != '.';
    let fill = |piece| {
        let word = str::trim_end_matches(piece, is_break);
        value_of(word).unwrap_or_else(|| word.to_owned()) + &piece[word.len()..]
    };
    difference.remedy.split_inclusive(is_break).map(fill).collect()
}

/// A statement does not inherit its regions, as the orphan did. Nor does start-up code copy it, as it does the anchor.
fn orphan_remedy(id: OutputId, gnu: &Layout) -> String {
    let (output, placed) = (&gnu.program.outputs[id], &gnu.state.outputs[id]);
    let (name, anchor) = (&output.name, output.anchor.map(|anchor| &gnu.program.outputs[anchor].name));
    let is_copied = placed.traits.contains(Traits::LOADED) && placed.load_address != placed.address;
    if let Some(anchor) = anchor.filter(|_| is_copied) {
        return format!("add `*({name})` to the rules of `{anchor}`, among what start-up code copies");
    }
    let region = declared_region(gnu, placed.region).map(|id| format!(" > {}", gnu.program.regions[id].name));
    let place = anchor.map(|anchor| format!(", below `{anchor}`"));
    format!(
        "give it a statement of its own{}: `{name} : {{ *({name}) }}{}`",
        place.unwrap_or_default(),
        region.unwrap_or_default()
    )
}
