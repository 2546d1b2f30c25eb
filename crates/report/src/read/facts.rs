//! What follows from a report, worked out once for all who explain it.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::iter::successors;

use indexmap::IndexMap;
use rayon::prelude::*;
use tsugi_base::demangle::demangle;

use super::graph::{self, Chain, Shares};
use super::short_names::shorten;
use crate::record::{Address, Input, Report, last_part};

/// Something that has an explanation. Each holds an index.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Subject {
    Section(usize),
    Archive(usize),
    File(usize),
    Input(usize),
    Symbol(usize),
}

/// A symbol's bytes, or those of an input that no symbol covers. Every placed byte of an input is in one part.
#[derive(Clone, Copy)]
pub struct Part {
    pub subject: Subject,
    pub input: usize,
    pub section: usize,
    pub size: u64,
}

pub struct Facts<'r> {
    pub report: &'r Report,
    /// Each symbol's, demangled.
    pub names: Vec<Cow<'r, str>>,
    pub chains: Vec<Option<Chain>>,
    pub users: Vec<Vec<usize>>,
    /// For each input: what would go if it were unused.
    pub retained: Vec<Shares>,
    /// The largest first.
    pub parts: Vec<Part>,
    /// For each input: the one before it in its output section.
    pub neighbours: Vec<Option<usize>>,
    /// Each archive's path, with its members.
    pub archives: IndexMap<&'r str, Vec<usize>>,
    /// For each input that holds just one function or variable: its best name.
    sole: Vec<Option<usize>>,
    /// For each input: the best name for each of its stretches, in order.
    marks: Vec<Vec<usize>>,
}

impl<'r> Facts<'r> {
    pub fn new(report: &'r Report) -> Self {
        let readable =
            |name: &'r str| if name.starts_with('_') { demangle(name.as_bytes()).into() } else { name.into() };
        let users = graph::users(&report.inputs);
        let mut archives: IndexMap<_, Vec<_>> = IndexMap::new();
        for (index, file) in report.files.iter().enumerate() {
            file.archive.iter().for_each(|archive| archives.entry(&**archive).or_default().push(index));
        }
        let mut facts = Self {
            report,
            names: report.symbols.par_iter().map(|symbol| readable(&symbol.name)).collect(),
            chains: graph::shortest_chains(&report.inputs),
            retained: graph::retained_sizes(&report.inputs, &users, |input| room_of(report, input)),
            users,
            parts: Vec::new(),
            neighbours: neighbours(report),
            archives,
            sole: vec![None; report.inputs.len()],
            marks: vec![Vec::new(); report.inputs.len()],
        };
        facts.divide();
        facts
    }

    /// Divides each input among its symbols.
    fn divide(&mut self) {
        let Report { symbols, inputs, .. } = self.report;
        let mut held = vec![Vec::new(); inputs.len()];
        for (index, symbol) in symbols.iter().enumerate() {
            symbol.input.iter().for_each(|&input| held[input].push(index));
        }
        for (index, (input, mut held)) in inputs.iter().zip(held).enumerate() {
            // Of the names for one thing, a strong, global and short one stands for all.
            held.sort_by_key(|&at| {
                let symbol = &symbols[at];
                (symbol.address, Reverse(symbol.size), symbol.weak, symbol.local, symbol.name.len())
            });
            let sized = held.iter().copied().filter(|&at| symbols[at].size != 0);
            let (Some(section), Some(Address(start))) = (input.section, input.address) else {
                // What has no address shows by its size, or by being alone, that it fills the input.
                let fills = |&at: &usize| held.len() == 1 || (input.size != 0 && symbols[at].size == input.size);
                self.sole[index] = held.iter().copied().find(fills);
                continue;
            };
            let is_clear_of = |&before: &usize, at: usize| {
                let bounds = symbols[before].address.zip(symbols[at].address);
                bounds.is_some_and(|(before_at, own)| !own.is_within(before_at, symbols[before].size.max(1)))
            };
            for &at in held.iter().filter(|&&at| symbols[at].address >= input.address) {
                if self.marks[index].last().is_none_or(|before| is_clear_of(before, at)) {
                    self.marks[index].push(at);
                }
            }
            let (first, mut covered, mut rest) = (self.parts.len(), 0, input.size);
            for at in sized {
                // A merged string's symbol may point into another input.
                let offset = symbols[at].address.and_then(|address| address.0.checked_sub(start));
                let Some(offset) = offset.filter(|&offset| offset < input.size) else { continue };
                let end = offset.saturating_add(symbols[at].size).min(input.size);
                if end > covered {
                    let size = end - offset.max(covered);
                    self.parts.push(Part { subject: Subject::Symbol(at), input: index, section, size });
                    (covered, rest) = (end, rest - size);
                }
            }
            /// What an assembler may add after a function to align it.
            const SLACK: u64 = 16;
            match &mut self.parts[first..] {
                [Part { subject: Subject::Symbol(at), size, .. }] if rest < SLACK && rest < *size => {
                    (self.sole[index], *size) = (Some(*at), input.size);
                }
                _ if rest != 0 => {
                    self.parts.push(Part { subject: Subject::Input(index), input: index, section, size: rest });
                }
                _ => {}
            }
        }
        self.parts.sort_by_key(|part| Reverse(part.size));
    }

    /// An input's one symbol if it has just one, since people know that name better.
    pub fn stand_in(&self, input: usize) -> Subject {
        self.sole[input].map_or(Subject::Input(input), Subject::Symbol)
    }

    /// The inputs that are in the output, each as one part.
    pub fn whole_inputs(&self) -> impl Iterator<Item = Part> {
        self.report.inputs.iter().enumerate().filter_map(|(index, input)| {
            Some(Part { subject: self.stand_in(index), input: index, section: input.section?, size: input.size })
        })
    }

    /// A label without a size, as assembly code has, reaches to the next symbol.
    pub fn symbol_at(&self, input: usize, address: Address) -> Option<usize> {
        let (marks, symbols) = (&self.marks[input], &self.report.symbols);
        let &last = marks[..marks.partition_point(|&at| symbols[at].address <= Some(address))].last()?;
        (symbols[last].size == 0 || address.is_within(symbols[last].address?, symbols[last].size)).then_some(last)
    }

    fn symbol_at_offset(&self, input: usize, offset: Option<u32>) -> Option<Subject> {
        let address = self.report.inputs[input].address?.0.checked_add(offset?.into())?;
        self.symbol_at(input, Address(address)).map(Subject::Symbol)
    }

    /// The function or variable in `user` that refers to `used`, as far as the report tells.
    pub fn referrer(&self, user: usize, used: usize) -> Subject {
        self.symbol_at_offset(user, self.report.inputs[user].site_of(used).from).unwrap_or(self.stand_in(user))
    }

    /// What that reference names, if `used` holds several things.
    pub fn referent(&self, user: usize, used: usize) -> Option<Subject> {
        self.symbol_at_offset(used, self.report.inputs[user].site_of(used).to).filter(|_| self.sole[used].is_none())
    }

    /// For each of an input's keepers: what in it refers to the one before.
    pub fn referrers(&self, input: usize) -> impl Iterator<Item = Subject> {
        let kept = [input].into_iter().chain(self.keepers(input));
        self.keepers(input).zip(kept).map(|(keeper, kept)| self.referrer(keeper, kept))
    }

    /// The inputs that keep this one, the nearest first.
    pub fn keepers(&self, input: usize) -> impl Iterator<Item = usize> {
        successors(Some(input), |&at| self.chains[at]?.keeper).skip(1)
    }

    pub fn archive_of(&self, file: usize) -> Option<usize> {
        self.archives.get_index_of(self.report.files[file].archive.as_deref()?)
    }

    pub fn archive_name(&self, archive: usize) -> &'r str {
        last_part(self.archives.keys()[archive])
    }

    /// How a sentence names it: "`f` in a.o".
    pub fn label(&self, subject: Subject) -> String {
        let Report { sections, files, inputs, symbols, .. } = self.report;
        match subject {
            Subject::Section(index) => format!("`{}`", sections[index].name),
            Subject::Archive(index) => self.archive_name(index).to_owned(),
            Subject::File(index) => files[index].to_string(),
            Subject::Input(index) => format!("`{}` of {}", inputs[index].name, files[inputs[index].file]),
            Subject::Symbol(index) => match symbols[index].input {
                Some(input) => format!("`{}` in {}", shorten(&self.names[index]), files[inputs[input].file]),
                None => format!("`{}`", shorten(&self.names[index])),
            },
        }
    }
}

/// Initialised data takes room where it runs and where it is stored.
pub fn room_of(report: &Report, input: &Input) -> Shares {
    let mut shares = Shares::default();
    if let Some(section) = input.section.map(|section| &report.sections[section]) {
        section.homes().for_each(|(region, _)| shares.add(Some(region), input.size));
        if section.homes().next().is_none() {
            // `.tbss` takes no room itself, but sizes the block that a script reserves beside it.
            shares.add(section.region, input.size);
        }
    }
    shares
}

fn neighbours(report: &Report) -> Vec<Option<usize>> {
    let inputs = &report.inputs;
    let mut order: Vec<usize> = (0..inputs.len()).filter(|&at| inputs[at].section.is_some()).collect();
    order.sort_by_key(|&at| (inputs[at].section, inputs[at].address, inputs[at].size != 0));
    let (mut neighbours, mut last) = (vec![None; inputs.len()], None);
    for at in order {
        neighbours[at] = last.filter(|&last: &usize| inputs[last].section == inputs[at].section);
        last = if inputs[at].size == 0 { last } else { Some(at) };
    }
    neighbours
}
