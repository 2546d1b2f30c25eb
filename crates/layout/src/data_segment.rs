//! `DATA_SEGMENT_ALIGN`, `DATA_SEGMENT_RELRO_END` and `DATA_SEGMENT_END`.
//!
//! A first walk measures the data segment. Its start may then be moved, to end RELRO on a page boundary or to save a
//! page, and the script is walked again.

use std::ops::Range;

use crate::align_up;
use crate::value::Stage;

#[derive(Clone, Default)]
pub(crate) struct DataSegment {
    /// The start that measuring chose.
    pub chosen_start: Option<u64>,
    pub start: Option<u64>,
    /// The first page boundary at or after the end of what precedes it.
    pub first_page: u64,
    pub end: u64,
    pub common_page_size: u64,
    /// Where RELRO ends, and how many bytes of the next section that includes.
    pub relro: Option<(u64, u64)>,
    pub relro_page_size: Option<u64>,
    /// It starts on a page boundary, and is not moved.
    pub is_fixed: bool,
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
            self.first_page = align_up(dot, max_page_size);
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
