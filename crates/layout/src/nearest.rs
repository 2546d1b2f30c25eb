//! The section that a symbol table lists an address under, when the address has no section of its own.

use std::sync::OnceLock;

use hashbrown::HashMap;

use crate::{AssignmentId, Layout, OutputId, ScriptSymbol, Statement, Traits};

pub struct NearestSections<'l> {
    layout: &'l Layout,
    /// Sorted. Of sections that start at one address, only the script's first.
    starts: Vec<(u64, OutputId)>,
    first: Option<OutputId>,
    neighbours: OnceLock<HashMap<AssignmentId, Option<OutputId>>>,
    sides: OnceLock<HashMap<OutputId, Sides>>,
}

/// The sections in the output between which the script has one that is not.
#[derive(Clone, Copy, Default)]
struct Sides {
    before: Option<OutputId>,
    after: Option<OutputId>,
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
        Self { layout, starts, first, neighbours: OnceLock::new(), sides: OnceLock::new() }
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

    /// The same by GNU ld's rule, which goes by the symbol's place in the script.
    pub fn of_symbol_to_gnu_ld(&self, symbol: &ScriptSymbol) -> Option<OutputId> {
        match symbol.assignment.and_then(|id| self.neighbours.get_or_init(|| self.find_neighbours()).get(&id)) {
            _ if !symbol.is_address_to_gnu_ld() => None,
            Some(&neighbour) if symbol.output().is_none() => neighbour,
            _ => match symbol.output() {
                Some(own) => self.in_place_of(own, self.layout.state.value_of(symbol)),
                None => self.of_symbol(symbol),
            },
        }
    }

    /// The section itself if it is in the output. Otherwise GNU ld takes the neighbour that is more like it.
    pub fn in_place_of(&self, own: OutputId, address: u64) -> Option<OutputId> {
        let outputs = &self.layout.state.outputs;
        if outputs[own].is_present() {
            return Some(own);
        }
        let sides = self.sides.get_or_init(|| self.find_sides()).get(&own).copied().unwrap_or_default();
        let Sides { before: Some(before), after: Some(after) } = sides else { return sides.before.or(sides.after) };
        let [traits, of_before, of_after] = [own, before, after].map(|id| outputs[id].traits);
        let (tells_apart, misfits) = (of_before ^ of_after, traits ^ of_after);
        let kind = Traits::ALLOCATED | Traits::THREAD_LOCAL;
        let takes_before = if tells_apart.intersects(kind | Traits::LOADED) {
            misfits.intersects(kind) || (of_before - of_after).contains(Traits::LOADED)
        } else if let Some(first) = [Traits::READ_ONLY, Traits::CODE].into_iter().find(|&it| tells_apart.contains(it)) {
            misfits.contains(first)
        } else {
            address < outputs[after].address
        };
        Some(if takes_before { before } else { after })
    }

    fn find_sides(&self) -> HashMap<OutputId, Sides> {
        let (mut sides, mut waiting, mut before) = (HashMap::new(), Vec::new(), None);
        for statement in &self.layout.program.statements {
            let &Statement::Output(id) = statement else { continue };
            if self.layout.state.outputs[id].is_present() {
                sides.extend(waiting.drain(..).map(|gone| (gone, Sides { before, after: Some(id) })));
                before = Some(id);
            } else {
                waiting.push(id);
            }
        }
        sides.extend(waiting.into_iter().map(|gone| (gone, Sides { before, after: None })));
        sides
    }

    /// An assignment between sections belongs to the one before it. It belongs to the next if `.` has been moved in
    /// between, unless a symbol such as `_end` has been met.
    fn find_neighbours(&self) -> HashMap<AssignmentId, Option<OutputId>> {
        let (program, outputs) = (&self.layout.program, &self.layout.state.outputs);
        let (mut neighbours, mut waiting) = (HashMap::new(), Vec::new());
        let (mut last_ordinary, mut has_met_section, mut has_moved, mut has_ended) = (None, false, false, false);
        for statement in &program.statements {
            match *statement {
                Statement::Assign(id) => {
                    let assignment = &program.assignments[id];
                    has_moved |= assignment.moves_dot();
                    has_ended |= assignment.target.text.trim_start_matches('_') == "end";
                    neighbours.insert(id, last_ordinary);
                    waiting.extend((!has_met_section || (has_moved && !has_ended)).then_some(id));
                }
                Statement::Output(id) if outputs[id].is_present() => {
                    if outputs[id].traits.contains(Traits::ALLOCATED) {
                        (has_met_section, has_moved) = (true, false);
                        last_ordinary =
                            Some(id).filter(|_| !outputs[id].traits.contains(Traits::THREAD_LOCAL)).or(last_ordinary);
                    }
                    neighbours.extend(waiting.drain(..).map(|waiting| (waiting, last_ordinary)));
                }
                _ => {}
            }
        }
        neighbours
    }
}
