//! What a finished output section consists of, in order and without holes.

use tsugi_base::IdVec;

use crate::{InputSection, Layout, OutputId, RuleId, SectionId, Step, Switch};

#[derive(Clone, Copy)]
pub struct Piece<'l> {
    /// From the start of the output section.
    pub offset: u64,
    pub size: u64,
    pub content: Content<'l>,
    /// The index of the step that it comes from.
    pub step: usize,
}

#[derive(Clone, Copy)]
pub enum Content<'l> {
    Input(SectionId),
    Data(&'l [u8]),
    /// Padding, with the fill pattern that the script gives. The pattern starts afresh in each gap.
    Gap(Option<&'l [u8]>),
}

/// The pieces of one step, or some of them.
pub struct Stretch<'l> {
    pub offset: u64,
    pub size: u64,
    step: usize,
    /// What fills it, apart from its inputs.
    filler: Content<'l>,
    /// The same up to its first input.
    leading_filler: Content<'l>,
    inputs: Option<(RuleId, &'l [SectionId])>,
}

type Sections<'a> = IdVec<SectionId, InputSection<'a>>;

impl Layout {
    pub fn pieces(&self, id: OutputId, sections: &Sections<'_>) -> Vec<Piece<'_>> {
        let mut pieces = Vec::new();
        for stretch in self.stretches(id, sections, u64::MAX) {
            self.for_each_piece(&stretch, sections, |piece| pieces.push(piece));
        }
        pieces
    }

    /// Divides a section into stretches of about `size` bytes, without a look at each of its inputs.
    pub fn stretches(&self, id: OutputId, sections: &Sections<'_>, size: u64) -> Vec<Stretch<'_>> {
        let (placed, positions) = (&self.state.outputs[id], &self.state.positions);
        let mut fill = placed.fill.as_deref();
        let mut stretches: Vec<Stretch<'_>> = Vec::new();
        for (step, statement) in self.program.outputs[id].steps.iter().enumerate() {
            let (mut start, next) = (placed.step_offset(step), placed.step_offset(step + 1));
            let mut add = |offset: u64, end: u64, filler, inputs| {
                stretches.push(Stretch {
                    offset,
                    size: end.wrapping_sub(offset),
                    step,
                    filler,
                    leading_filler: filler,
                    inputs,
                })
            };
            match statement {
                Step::Fill(_) if !placed.continued_fill.is_empty() => {}
                Step::Fill(_) => fill = Some(placed.step_bytes(step)),
                Step::Data { .. } => add(start, next, Content::Data(placed.step_bytes(step)), None),
                Step::Assign(_) if next > start => {
                    let filler =
                        if self.is_padded_orphan(id, step + 1) { Content::Data(&[]) } else { Content::Gap(fill) };
                    add(start, next, filler, None)
                }
                Step::Assign(_) | Step::Assert(_) => {}
                &Step::Inputs(rule) if self.state.settings.spills_between_regions => {
                    add(start, next, Content::Gap(fill), Some((rule, &self.members[rule][..])))
                }
                &Step::Inputs(rule) => {
                    let mut rest = &self.members[rule][..];
                    while !rest.is_empty() {
                        let count = rest.partition_point(|&member| positions[member].offset.wrapping_sub(start) < size);
                        let (members, last) = (&rest[..count.max(1)], rest[count.max(1) - 1]);
                        let end = positions[last].offset.wrapping_add(sections[last].size);
                        add(start, end, Content::Gap(fill), Some((rule, members)));
                        (start, rest) = (end, &rest[members.len()..]);
                    }
                }
            }
        }
        if let length @ 1.. = placed.continued_fill.len() / 2 {
            let mut last_input_end = 0;
            for stretch in &mut stretches {
                if let Content::Gap(_) = stretch.filler {
                    let phase = stretch.offset.wrapping_sub(last_input_end) as usize % length;
                    stretch.leading_filler = Content::Gap(Some(&placed.continued_fill[phase..][..length]));
                }
                last_input_end = stretch.inputs.map_or(last_input_end, |_| stretch.offset.wrapping_add(stretch.size));
            }
        }
        stretches
    }

    /// GNU ld has one record for a gap and the padding of an orphan right behind it, and fills only the padding.
    fn is_padded_orphan(&self, id: OutputId, step: usize) -> bool {
        let Some(&Step::Inputs(rule)) = self.program.outputs[id].steps.get(step) else { return false };
        let first = self.members[rule].first().filter(|_| self.program.rules[rule].syntax.is_none());
        let is_padded = |&first| self.state.positions[first].offset != self.state.outputs[id].step_offset(step);
        !self.program.dialect.has(Switch::Orphans) && first.is_some_and(is_padded)
    }

    #[inline]
    pub fn for_each_piece<'l>(&self, stretch: &Stretch<'l>, sections: &Sections<'_>, mut visit: impl FnMut(Piece<'l>)) {
        let mut add = |offset, size, content| visit(Piece { offset, size, content, step: stretch.step });
        let Some((rule, members)) = stretch.inputs else {
            return add(stretch.offset, stretch.size, stretch.leading_filler);
        };
        let (mut end, mut filler) = (stretch.offset, stretch.leading_filler);
        for &member in members {
            let (position, size) = (self.state.positions[member], sections[member].size);
            if self.state.settings.spills_between_regions && position.rule != Some(rule) {
                continue;
            }
            if position.offset > end {
                add(end, position.offset - end, filler);
            }
            add(position.offset, size, Content::Input(member));
            (end, filler) = (position.offset.wrapping_add(size), stretch.filler);
        }
    }
}

impl<'l> Stretch<'l> {
    /// Its inputs; and, where sections may spill, some that went elsewhere.
    pub fn candidates(&self) -> &'l [SectionId] {
        self.inputs.map_or(&[], |(_, members)| members)
    }
}
