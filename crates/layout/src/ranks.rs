//! Orphans under [`Switch::Orphans`](crate::Switch): each goes beside the section whose properties agree with its own
//! for longest, compared in a fixed order.

use object::elf;

use crate::statement_list::{Node, StatementList};
use crate::{Layout, OutputId, Statement, Traits};

/// A section's properties, the weightiest first. Without a script, sections would stand in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank([bool; 10]);

impl Rank {
    const UNALLOCATED: Self = Self([true, false, false, false, false, false, false, false, false, false]);

    fn likeness(self, other: Self) -> usize {
        self.0.iter().zip(other.0).take_while(|(own, other)| *own == other).count()
    }
}

impl Layout {
    /// Whether lld makes a writable section read-only once it is relocated.
    pub fn is_relro(&self, id: OutputId) -> bool {
        const NAMES: [&str; 11] = [
            ".got",
            ".dynamic",
            ".data.rel.ro",
            ".bss.rel.ro",
            ".ctors",
            ".dtors",
            ".jcr",
            ".eh_frame",
            ".preinit_array",
            ".init_array",
            ".fini_array",
        ];
        let placed = &self.state.outputs[id];
        let is_array = matches!(placed.kind, Some(elf::SHT_PREINIT_ARRAY | elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY));
        let is_named = NAMES.iter().any(|name| self.program.outputs[id].name == *name);
        !self.state.settings.refuses_relro
            && placed.traits & (Traits::ALLOCATED | Traits::READ_ONLY) == Traits::ALLOCATED
            && (is_array || is_named || placed.takes_got || placed.traits.contains(Traits::THREAD_LOCAL))
    }

    fn rank(&self, id: OutputId) -> Rank {
        let (placed, name) = (&self.state.outputs[id], &self.program.outputs[id].name);
        if !placed.traits.contains(Traits::ALLOCATED) {
            return Rank::UNALLOCATED;
        }
        let (is_writable, is_code) = (!placed.traits.contains(Traits::READ_ONLY), placed.traits.contains(Traits::CODE));
        let (is_variable, is_constant) = (is_writable && !is_code, !is_writable && !is_code);
        let kind = placed.section_type();
        let (is_zeros, is_interpreter) = (kind == elf::SHT_NOBITS, name == ".interp");
        let is_plain_constant = is_constant && kind == elf::SHT_PROGBITS && !is_interpreter;
        let is_table = is_constant && !is_plain_constant;
        // Small data meets small zeros, within reach of the global pointer.
        let is_late = self.state.settings.has_small_data && (name == ".sdata" || (is_zeros && name != ".sbss"));
        Rank([
            false,
            is_variable,
            is_code && is_writable,
            is_code && !is_writable,
            is_plain_constant,
            is_variable && !self.is_relro(id),
            is_variable && !placed.traits.contains(Traits::THREAD_LOCAL),
            is_zeros,
            is_table && !is_interpreter,
            is_late || (is_table && kind != elf::SHT_NOTE),
        ])
    }

    pub(crate) fn insert_by_rank(&mut self, orphans: &[OutputId], list: &mut StatementList) {
        let mut orphans: Vec<(Rank, OutputId)> = orphans.iter().map(|&id| (self.rank(id), id)).collect();
        orphans.sort_by_key(|&(rank, _)| rank);
        for equals in orphans.chunk_by(|a, b| a.0 == b.0) {
            let (mut place, anchor) = self.place_for(equals[0].0, list);
            for &(_, id) in equals {
                place = list.insert(place, Statement::Output(id));
                self.program.outputs[id].anchor = anchor;
            }
        }
    }

    /// The node that orphans of this rank follow, and the section that they resemble.
    fn place_for(&self, rank: Rank, list: &StatementList) -> (Node, Option<OutputId>) {
        let has_inputs = |id: &OutputId| {
            let placed = &self.state.outputs[*id];
            placed.has_inputs || placed.takes_table || (placed.has_placeholder && placed.is_mentioned)
        };
        let sections: Vec<(OutputId, Rank)> = list.outputs().filter(has_inputs).map(|id| (id, self.rank(id))).collect();
        let best = sections.iter().map(|(_, other)| rank.likeness(*other)).max().unwrap_or(0);
        let is_best = |(_, other): &(OutputId, Rank)| rank.likeness(*other) == best;
        let below = sections.iter().rposition(|section| is_best(section) && section.1 <= rank);
        let Some(anchor) = below.or_else(|| sections.iter().position(is_best).filter(|_| best != 0)) else {
            return (list.last, None);
        };
        // In front of its anchor, an orphan might fall into another region or segment.
        let is_confined = self.program.regions.len() > 1 || !self.program.program_headers.is_empty();
        let equals = sections[anchor..].iter().take_while(|section| is_best(section)).count();
        let place = match if below.is_some() || is_confined { anchor + equals } else { anchor } {
            count if count == sections.len() => list.last,
            0 => list.after_symbols(list.after_start_address(self), self),
            count => list.after_symbols(list.node_of(sections[count - 1].0), self),
        };
        (place, Some(sections[anchor].0))
    }
}
