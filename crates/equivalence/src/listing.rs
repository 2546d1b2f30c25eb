//! A section of the old code, divided into steps and data.

use std::ops::Range;

use tsugi_machine_code::mapping::Mapping;
use tsugi_machine_code::thumb::ItState;
use tsugi_machine_code::{InstructionSet, riscv};

use crate::program::{Code, Place, Section};
use crate::references::WaysIn;
use crate::step::{Action, Step, Table};

pub struct Listing<'a> {
    pub number: u32,
    pub section: &'a Section<'a>,
    pub code: &'a Code<'a>,
    pub steps: Vec<Step>,
    /// No stretch goes past the start of a function.
    pub data: Vec<Range<u64>>,
    /// Where they start, in order. The first starts with the section.
    pub functions: Vec<u64>,
    pub ways_in: WaysIn,
    /// Where control can come other than from the step before, in order.
    pub labels: Vec<u64>,
    /// Where each instruction set starts.
    sets: Vec<(u64, InstructionSet)>,
    /// What literal loads and `adr` name, in order.
    named: Vec<u64>,
}

impl<'a> Listing<'a> {
    pub fn of(number: u32, section: &'a Section<'a>, ways_in: WaysIn) -> Option<Self> {
        let (code, length) = (section.code.as_ref()?, section.bytes.len() as u64);
        let mut functions: Vec<u64> = code.functions.iter().copied().filter(|&at| at < length).chain([0]).collect();
        functions.sort_unstable();
        functions.dedup();
        let marks = code.mappings.iter().filter(|mark| mark.0 < length).map(|&(at, mapping)| (at, Some(mapping)));
        let mut marks: Vec<_> = marks.chain(functions.iter().map(|&at| (at, None))).chain([(length, None)]).collect();
        marks.sort_by_key(|mark| mark.0);

        let (steps, data, labels, sets, named) = Default::default();
        let mut listing = Self { number, section, code, steps, data, functions, ways_in, labels, sets, named };
        let (mut start, mut current) = (0, Some(code.set));
        for (at, mapping) in marks {
            let next = mapping.map_or(current, |mapping| set_of(mapping, code.set));
            if at > start && (next != current || mapping.is_none()) {
                listing.add(start..at, current);
                start = at;
            }
            current = next;
        }
        listing.named.sort_unstable();
        listing.labels = listing.find_labels();
        Some(listing)
    }

    fn find_labels(&self) -> Vec<u64> {
        let outer = [&self.functions, &self.code.labels, &self.ways_in.branched_to, &self.ways_in.pointed_at];
        let mut labels: Vec<u64> = outer.into_iter().flatten().copied().collect();
        for step in &self.steps {
            match step.action {
                Action::Jump(target) | Action::Branch(target) | Action::Call { target, .. } => {
                    labels.extend(target.place().filter(|place| place.section == self.number).map(|place| place.offset))
                }
                Action::Switch(table) => labels.extend(self.cases(table).map(|index| self.steps[index].start)),
                _ => {}
            }
        }
        labels.sort_unstable();
        labels
    }

    fn add(&mut self, range: Range<u64>, set: Option<InstructionSet>) {
        let Some(set) = set else { return self.data.push(range) };
        self.sets.push((range.start, set));
        self.steps.reserve((range.end - range.start) as usize * 2 / 5);
        let (mut offset, mut it_state) = (range.start, ItState::default());
        while let Some(step) =
            Step::read(self.section, self.place(offset), set, it_state).filter(|it| it.end <= range.end)
        {
            if let Action::Literal { target, .. } | Action::TakeAddress(target) = step.action {
                self.named
                    .extend(target.place().filter(|place| place.section == self.number).map(|place| place.offset));
            }
            (offset, it_state) = (step.end, step.it_state_after(it_state));
            self.steps.push(step);
        }
    }

    pub fn place(&self, offset: u64) -> Place {
        Place { section: self.number, offset }
    }

    pub fn index_at(&self, offset: u64) -> Option<usize> {
        self.steps.binary_search_by_key(&offset, |step| step.start).ok()
    }

    /// The step that starts where another ends.
    pub fn next(&self, index: usize) -> Option<usize> {
        self.steps.get(index + 1).is_some_and(|next| next.start == self.steps[index].end).then_some(index + 1)
    }

    pub fn set_at(&self, offset: u64) -> InstructionSet {
        self.sets[..self.sets.partition_point(|set| set.0 <= offset)].last().map_or(self.code.set, |set| set.1)
    }

    pub fn function_at(&self, offset: u64) -> usize {
        self.functions.partition_point(|&start| start <= offset) - 1
    }

    pub fn data_at(&self, offset: u64) -> Option<usize> {
        let index = self.data.partition_point(|data| data.end <= offset);
        self.data.get(index).is_some_and(|data| data.start <= offset).then_some(index)
    }

    /// The steps that a table leads to. It ends with its data, at a literal, or at padding, which leads to no step.
    pub fn cases(&self, table: Table) -> impl Iterator<Item = usize> {
        let data_end = self.data_at(table.start).map_or(table.start, |index| self.data[index].end);
        let literal = self.named.get(self.named.partition_point(|&at| at < table.start));
        let count = (literal.map_or(data_end, |&at| at.min(data_end)) - table.start) / u64::from(table.width);
        (0..count).map_while(move |index| self.index_at(table.destination(self.section, index)?))
    }
}

/// `None` for data, and for code that is not decoded.
fn set_of(mapping: Mapping<'_>, default: InstructionSet) -> Option<InstructionSet> {
    match mapping {
        Mapping::Data | Mapping::Arm => None,
        Mapping::Thumb | Mapping::Code { isa: None } => Some(default),
        Mapping::Code { isa: Some(name) } => riscv::Isa::parse(name).map(InstructionSet::RiscV),
    }
}
