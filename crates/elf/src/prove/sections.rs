//! From the addresses of the analysis back to input sections.

use std::ops::Range;

use tsugi_layout::SectionId;

use crate::image::Image;
use crate::select::Draft;

/// The loaded sections of the draft, by address. Veneers are not among them: they follow their callers.
pub struct SectionMap(Vec<(Range<u64>, SectionId)>);

impl SectionMap {
    pub fn new(image: &Image<'_>, draft: &Draft) -> Self {
        let state = &image.layout.state;
        let extent = |id: SectionId| {
            state.positions[id].output.filter(|&output| state.outputs[output].has_values())?;
            let start = state.address_of(id)? & image.inputs.target.last_address();
            Some((start..start.saturating_add(image.inputs.sections[id].size), id))
        };
        let mut extents = Vec::from_iter(draft.inputs.sections.ids().filter_map(extent).filter(|it| !it.0.is_empty()));
        extents.sort_by_key(|(addresses, _)| addresses.start);
        Self(extents)
    }

    pub fn within(&self, addresses: Range<u64>) -> impl Iterator<Item = SectionId> {
        let first = self.0.partition_point(|(extent, _)| extent.end <= addresses.start);
        self.0[first..].iter().take_while(move |(extent, _)| extent.start < addresses.end).map(|&(_, id)| id)
    }

    pub fn at(&self, address: u64) -> Option<SectionId> {
        self.within(address..address.saturating_add(1)).next()
    }
}
