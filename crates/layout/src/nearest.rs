//! The section that a symbol table lists an address under, when the address has no section of its own.

use crate::{Layout, OutputId, ScriptSymbol, Traits};

pub struct NearestSections<'l> {
    layout: &'l Layout,
    /// Sorted. Of sections that start at one address, only the script's first.
    starts: Vec<(u64, OutputId)>,
    first: Option<OutputId>,
}

impl<'l> NearestSections<'l> {
    pub fn new(layout: &'l Layout) -> Self {
        let outputs = &layout.state.outputs;
        let allocated = layout.present_outputs().filter(|&id| outputs[id].traits.contains(Traits::ALLOCATED));
        let (thread_local, ordinary): (Vec<_>, Vec<_>) = allocated
            .map(|id| (outputs[id].address, id))
            .partition(|&(_, id)| outputs[id].traits.contains(Traits::THREAD_LOCAL));
        let mut starts = if ordinary.is_empty() { thread_local } else { ordinary };
        let first = starts.first().map(|&(_, id)| id);
        starts.sort_by_key(|&(address, _)| address);
        starts.dedup_by_key(|&mut (address, _)| address);
        Self { layout, starts, first }
    }

    /// The allocated section that starts closest below an address, or else the first.
    pub fn of_address(&self, address: u64) -> Option<OutputId> {
        let below = &self.starts[..self.starts.partition_point(|&(start, _)| start <= address)];
        below.last().map(|&(_, id)| id).or(self.first)
    }

    /// `None` if the symbol is a constant.
    pub fn of_symbol(&self, symbol: &ScriptSymbol) -> Option<OutputId> {
        let state = &self.layout.state;
        let own = symbol.output().filter(|&id| state.outputs[id].is_present());
        own.or_else(|| symbol.is_address().then(|| self.of_address(state.value_of(symbol)))?)
    }
}
