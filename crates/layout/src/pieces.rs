//! What a finished output section consists of, in order and without holes.

use tsugi_base::IdVec;

use crate::{InputSection, Layout, OutputId, SectionId, Step};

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

impl Layout {
    pub fn pieces(&self, id: OutputId, sections: &IdVec<SectionId, InputSection<'_>>) -> Vec<Piece<'_>> {
        let placed = &self.state.outputs[id];
        let mut fill = placed.fill.as_deref();
        let mut pieces = Vec::new();
        for (step, statement) in self.program.outputs[id].steps.iter().enumerate() {
            let (mut end, next) = (placed.step_offset(step), placed.step_offset(step + 1));
            let mut add = |offset, size, content| pieces.push(Piece { offset, size, content, step });
            match statement {
                Step::Fill(_) => fill = Some(placed.step_bytes(step)),
                Step::Data { .. } => add(end, next.wrapping_sub(end), Content::Data(placed.step_bytes(step))),
                Step::Assign(_) if next > end => add(end, next - end, Content::Gap(fill)),
                Step::Assign(_) | Step::Assert(_) => {}
                Step::Inputs(rule) => {
                    for member in self.inputs_placed_by(*rule) {
                        let (offset, size) = (self.state.positions[member].offset, sections[member].size);
                        if offset > end {
                            add(end, offset - end, Content::Gap(fill));
                        }
                        add(offset, size, Content::Input(member));
                        end = offset.wrapping_add(size);
                    }
                }
            }
        }
        pieces
    }
}
