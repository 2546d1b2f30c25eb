//! `DATA_SEGMENT_ALIGN`, `DATA_SEGMENT_RELRO_END` and `DATA_SEGMENT_END`.
//!
//! A first walk measures the data segment. Its start may then be moved, to end RELRO on a page boundary or to save a
//! page, and the script is walked again.

use std::ops::Range;

use crate::evaluate::Stage;
use crate::{Layout, Traits, align_up};

#[derive(Clone, Default)]
pub(crate) struct DataSegment {
    /// The start that measuring chose.
    chosen_start: Option<u64>,
    start: Option<u64>,
    end: u64,
    common_page_size: u64,
    /// Where RELRO ends, and how many bytes of the next section that includes.
    relro: Option<(u64, u64)>,
    relro_page_size: Option<u64>,
    /// It starts on a page boundary, and is not moved.
    is_fixed: bool,
}

impl DataSegment {
    pub fn reset(&mut self, relro_page_size: Option<u64>) {
        *self = Self { relro_page_size, ..Self::default() };
    }

    /// The same offset in the next page, so that text and data can share a page of the file.
    pub fn start(&mut self, dot: u64, max_page_size: u64, common_page_size: u64, stage: Stage) -> u64 {
        let natural = align_up(dot, max_page_size).wrapping_add(dot & max_page_size.wrapping_sub(1));
        let start = self.chosen_start.unwrap_or(natural);
        if stage == Stage::Addresses {
            (self.start, self.common_page_size) = (Some(start), common_page_size);
        }
        start
    }

    pub fn start_at(&mut self, start: u64, stage: Stage) -> u64 {
        if stage == Stage::Addresses {
            (self.start, self.is_fixed) = (Some(start), true);
        }
        start
    }

    pub fn relro_end(&mut self, included: u64, address: u64, stage: Stage) -> u64 {
        let mut end = address.wrapping_add(included);
        if let (Some(page_size), Some(_)) = (self.relro_page_size, self.chosen_start) {
            end = align_up(end, page_size);
        }
        if stage == Stage::Addresses {
            self.relro = Some((end, included));
        }
        end.wrapping_sub(included)
    }

    pub fn end(&mut self, address: u64, stage: Stage) {
        if stage == Stage::Addresses {
            self.end = address;
        }
    }

    pub fn relro_range(&self) -> Option<Range<u64>> {
        self.relro_page_size.and(Some(self.start?..self.relro?.0))
    }
}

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
        let Some((start, (end, included))) = segment.start.zip(segment.relro) else { return false };
        let covered = start..end.wrapping_sub(included);
        !self.present_outputs().map(|id| &self.state.outputs[id]).any(|placed| {
            placed.traits.contains(Traits::ALLOCATED) && placed.extent() != 0 && covered.contains(&placed.address)
        })
    }
}
