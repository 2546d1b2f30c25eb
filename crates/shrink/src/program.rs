//! All the code of a link, analysed. Sections go by their index among the inputs.

use std::ops::Range;

use hashbrown::HashMap;
use rayon::prelude::*;
use tsugi_machine_code::{Code, Condition, Flow, Function, InstructionSet, Placed, Register, RelocationKind, Target};

use crate::exemptions;
use crate::input::Input;
use crate::outcome::{LeftAlone, Why};

/// Well within the megabyte that `jal` reaches, the least of the four-byte calls.
const NEIGHBOURHOOD_SIZE: u64 = 768 << 10;

pub struct Program<'a> {
    pub sections: Vec<Analysed<'a>>,
}

pub struct Analysed<'a> {
    pub input: &'a Input<'a>,
    pub code: Code<'a>,
    /// For each function.
    pub exemptions: Vec<Option<Why>>,
    /// For each instruction, where it branches to or what it calls, if that is in the program's code. Of a pair, the
    /// second has it.
    pub destinations: Vec<Option<Spot>>,
    /// A short branch of the input leads from it, to it or across it, so it must stay beside its neighbours.
    is_tied: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Spot {
    pub section: usize,
    pub offset: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FunctionId {
    pub section: usize,
    pub index: usize,
}

impl<'a> Program<'a> {
    pub fn analyse(inputs: &'a [Input<'a>]) -> Self {
        let index_of = inputs.iter().enumerate().map(|(index, input)| (input.number, index)).collect();
        let analyse = |(section, input): (usize, &'a Input<'a>)| {
            let code = Code::analyse(input.section);
            let destinations = code.instructions.iter().map(|it| destination(&code, section, it, &index_of)).collect();
            Analysed { input, exemptions: exemptions::of_functions(input, &code), code, destinations, is_tied: false }
        };
        let mut program = Self { sections: inputs.par_iter().enumerate().map(analyse).collect() };
        program.tie_short_branches();
        program
    }

    /// Assembly, also inline, can reach another section with a branch that no veneer extends. It counts on the order of a
    /// plain link.
    fn tie_short_branches(&mut self) {
        let spans = self.sections.par_iter().enumerate().flat_map_iter(|(section, analysed)| {
            let branches = analysed.code.instructions.iter().zip(&analysed.destinations);
            branches.filter_map(move |(placed, &to)| {
                let other = to?.section;
                (other != section && is_short(analysed.code.section.set, placed))
                    .then(|| section.min(other)..section.max(other) + 1)
            })
        });
        let mut spans: Vec<_> = spans.collect();
        spans.sort_unstable_by_key(|span| span.start);
        let mut done = 0;
        for span in spans {
            for analysed in &mut self.sections[span.start.max(done)..span.end.max(done)] {
                analysed.is_tied = true;
                analysed.exemptions.iter_mut().for_each(|why| *why = why.or(Some(Why::OutOfReach)));
            }
            done = span.end.max(done);
        }
    }

    pub fn function_at(&self, Spot { section, offset }: Spot) -> Option<FunctionId> {
        let functions = &self.sections[section].code.functions;
        let index = functions.partition_point(|function| function.range.end <= offset);
        (index < functions.len()).then_some(FunctionId { section, index })
    }

    pub fn function(&self, id: FunctionId) -> &Function {
        &self.sections[id.section].code.functions[id.index]
    }

    pub fn functions(&self) -> impl Iterator<Item = FunctionId> {
        let counts = self.sections.iter().map(|analysed| analysed.code.functions.len()).enumerate();
        counts.flat_map(|(section, count)| (0..count).map(move |index| FunctionId { section, index }))
    }

    /// A section that is too large for one lies in none.
    pub fn neighbourhoods(&self) -> Vec<Range<usize>> {
        let (mut all, mut size) = (Vec::<Range<usize>>::new(), 0u64);
        for (index, section) in self.sections.iter().enumerate().filter(|(_, section)| !section.is_too_large()) {
            let (input, own) = (section.input, section.extent());
            size = size.saturating_add(input.gap).saturating_add(own);
            let joins = |last: &&mut Range<usize>| {
                last.end == index && self.sections[last.start].input.group == input.group && size <= NEIGHBOURHOOD_SIZE
            };
            match all.last_mut().filter(joins) {
                Some(last) => last.end += 1,
                None => {
                    all.push(index..index + 1);
                    size = own;
                }
            }
        }
        all
    }

    pub fn left_alone(&self) -> Vec<LeftAlone> {
        let mut all = Vec::new();
        for analysed in &self.sections {
            for (function, exemption) in analysed.code.functions.iter().zip(&analysed.exemptions) {
                let why = exemption.or(analysed.is_too_large().then_some(Why::OutOfReach));
                let section = analysed.input.number;
                all.extend(why.map(|why| LeftAlone { section, old: function.range.clone(), why }));
            }
        }
        all
    }
}

fn destination(code: &Code<'_>, section: usize, placed: &Placed, index_of: &HashMap<u32, usize>) -> Option<Spot> {
    if placed.target.is_none() && !placed.is_relocated {
        return None;
    }
    let (start, kind) = match placed.flow() {
        Flow::Jump { .. } | Flow::Call { .. } => (placed.offset, RelocationKind::Relative),
        Flow::IndirectJump { .. } | Flow::IndirectCall { .. } => {
            (placed.offset.checked_sub(4)?, RelocationKind::CallPair)
        }
        _ => return None,
    };
    if let Some(offset) = placed.target {
        return Some(Spot { section, offset });
    }
    code.relocations_in(start..start + 1).find_map(|(_, relocation)| {
        let Target::At(place) = relocation.target else { return None };
        let section = *index_of.get(&place.section)?;
        (relocation.kind == kind).then_some(Spot { section, offset: place.offset })
    })
}

/// Whether a branch reaches only a few kilobytes.
fn is_short(set: InstructionSet, placed: &Placed) -> bool {
    let is_conditional = placed.instruction.condition() != Condition::Always;
    placed.end() - placed.offset == 2 || matches!(set, InstructionSet::RiscV(_)) && is_conditional
}

impl Analysed<'_> {
    fn extent(&self) -> u64 {
        self.input.section.alignment.saturating_add(self.input.section.bytes.len() as u64)
    }

    fn is_too_large(&self) -> bool {
        self.extent() > NEIGHBOURHOOD_SIZE
    }

    /// Whether its last instruction leads to the next section. A last call is one that does not return.
    pub fn runs_on(&self) -> bool {
        let end = self.code.instructions.last().map_or(0, Placed::end);
        let last = self.code.instructions.iter().rfind(|it| !it.is_padding && !it.instruction.does_nothing());
        let goes_on = |last: &Placed| last.flow() == Flow::Next || last.instruction.condition() != Condition::Always;
        end == self.input.section.bytes.len() as u64 && last.is_none_or(goes_on)
    }

    /// Whether it is known not to run on, nor to need the next section near.
    pub fn stops(&self) -> bool {
        self.code.frozen.is_none() && !self.runs_on() && !self.is_tied
    }
}

pub fn link_of(placed: &Placed) -> Option<Register> {
    match placed.flow() {
        Flow::Call { link, .. } | Flow::IndirectCall { link, .. } => Some(link),
        _ => None,
    }
}
