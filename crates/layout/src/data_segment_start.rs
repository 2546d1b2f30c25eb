//! Moves the start of the data segment once it is measured, to end RELRO on a page boundary or to save a page.

use crate::{Layout, Traits, align_up};

impl Layout {
    /// After a measuring walk: moves the data segment's start if that helps, and says whether it did.
    pub(crate) fn move_data_segment(&mut self) -> bool {
        if !self.state.data_segment.is_fixed && self.has_nothing_to_protect() {
            self.state.data_segment.relro_page_size = None;
        }
        let segment = &self.state.data_segment;
        let Some(start) = segment.start.filter(|_| !segment.is_fixed) else { return false };
        let chosen = match (segment.relro_page_size, segment.relro) {
            (Some(page_size), Some((end, included))) => {
                let covered = start..end.wrapping_sub(included);
                let sections = self.present_outputs().rev().map(|id| &self.state.outputs[id]);
                let sections = sections
                    .filter(|placed| placed.traits.contains(Traits::ALLOCATED) && covered.contains(&placed.address));
                // Pack the sections downwards from the page boundary.
                let boundary = align_up(end, page_size).wrapping_sub(included);
                Some(
                    sections
                        .fold(boundary, |end, placed| end.wrapping_sub(placed.extent()) & !(placed.alignment() - 1)),
                )
            }
            // With no end to align, it is the start that goes on a page boundary.
            (Some(_), None) => Some(segment.first_page),
            _ => {
                let mask = segment.common_page_size.wrapping_sub(1);
                let (head, tail) = (start.wrapping_neg() & mask, segment.end & mask);
                let straddles = head != 0 && tail != 0 && start & !mask != segment.end & !mask;
                (straddles && head.saturating_add(tail) <= segment.common_page_size).then(|| {
                    let max_page_size = self.state.settings.max_page_size;
                    let page = start & !max_page_size.wrapping_sub(1);
                    page | (align_up(start, segment.common_page_size) & max_page_size.wrapping_sub(1))
                })
            }
        };
        self.state.data_segment.chosen_start = chosen;
        chosen.is_some()
    }

    /// RELRO without contents is left out, rather than given a page.
    fn has_nothing_to_protect(&self) -> bool {
        let segment = &self.state.data_segment;
        let Some(start) = segment.start else { return false };
        let (end, included) = segment.relro.unwrap_or((u64::MAX, 0));
        let covered = start..end.wrapping_sub(included);
        !self.present_outputs().map(|id| &self.state.outputs[id]).any(|placed| {
            placed.traits.contains(Traits::ALLOCATED) && placed.extent() != 0 && covered.contains(&placed.address)
        })
    }
}
