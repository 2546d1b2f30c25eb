//! What debug information gets in place of the address of something that is not in the output.
//!
//! The custom is 0, and debuggers know it. But DWARF gives a function as an address and a length, so where the program
//! itself lies near 0, every collected function then lies over live code. The other custom, -1, is no cure: GDB and
//! addr2line add lengths and offsets to it, and arrive near 0 again. Such a program gets an address in a wide stretch
//! that it does not use, from which nothing wraps round and which ends no list.
//!
//! `-r` cannot know where the program will lie. It leaves the usual value as the addend of a relocation without a symbol,
//! which means that value to any linker, and tells the final link here that the address is dead.

use std::ops::Range;

use object::elf;
use tsugi_layout::{Layout, SectionId, Traits};

use crate::format::{Object, Problem, Symbol, SymbolPlace};
use crate::inputs::{Inputs, Role};
use crate::options::{Folding, Options};
use crate::quirks::has_default_script;

/// The room that is left for the largest dead section.
const ROOM: u64 = 1 << 28;
/// An address below this fits a field of any width.
const END: u64 = 1 << 32;
/// No function is this long, so a program that starts here is safe without a look at its sections.
const OUT_OF_REACH: u64 = 1 << 22;

#[derive(Clone, Copy)]
pub struct Tombstone {
    /// For code or data.
    pub address: u64,
    /// For an offset in another debug section, or among the thread-local variables.
    pub offset: u64,
    /// What either is unless something speaks against it.
    pub usual: u8,
}

pub struct Tombstones<'t> {
    inputs: &'t Inputs,
    options: &'t Options,
    /// Where dead code and data are said to be, if not at 0.
    unused_address: Option<u64>,
}

impl<'t> Tombstones<'t> {
    pub fn new(inputs: &'t Inputs, layout: &Layout, options: &'t Options) -> Self {
        // A program that a loader moves has only headers at 0, and a debugger must still know what is dead after the move.
        let is_moved = inputs.linkage.is_position_independent && has_default_script(&layout.program);
        let outputs = layout.present_outputs().map(|id| &layout.state.outputs[id]);
        let used: Vec<Range<u64>> = outputs
            .filter(|placed| placed.traits.contains(Traits::ALLOCATED) && placed.size != 0)
            .map(|placed| placed.address..placed.address.saturating_add(placed.size))
            .collect();
        let lowest = used.iter().map(|range| range.start).min().unwrap_or(u64::MAX);
        let is_at_risk =
            !is_moved && !options.sections.is_relocatable && is_in_reach_of_zero(lowest, inputs, layout, options);
        Self { inputs, options, unused_address: is_at_risk.then(|| unused_address(used)) }
    }

    /// Only a description can do without what it refers to.
    pub fn in_section(&self, id: SectionId) -> Result<Tombstone, Problem> {
        let section = &self.inputs.sections[id];
        if section.has(elf::SHF_ALLOC) {
            let is_unwind_data = matches!(self.inputs.bodies[id].role, Role::EhFrame | Role::StackFrames)
                || section.name.starts_with(b".gcc_except_table");
            return if is_unwind_data {
                Ok(Tombstone { address: 0, offset: 0, usual: 0 })
            } else {
                Err(Problem::Dropped)
            };
        }
        // Zero would end a list of ranges or locations early.
        let usual = u8::from(section.name == b".debug_ranges" || section.name == b".debug_loc");
        if let Some(&(_, value)) = self.options.tombstones.iter().rfind(|(pattern, _)| pattern.matches(section.name)) {
            return Ok(Tombstone { address: value, offset: value, usual });
        }
        let address = self.unused_address.filter(|_| section.name.starts_with(b".debug_")).unwrap_or(usual.into());
        Ok(Tombstone { address, offset: usual.into(), usual })
    }
}

/// Whether dead code, if it were at 0, could reach an address.
fn is_in_reach_of_zero(address: u64, inputs: &Inputs, layout: &Layout, options: &Options) -> bool {
    let reaches = |id: SectionId| {
        let section = &inputs.sections[id];
        // Live code stands for its copies that lost to it or were folded into it, whose sizes are not kept.
        let may_have_copies = section.has(elf::SHF_GROUP) || options.sections.folding != Folding::Nothing;
        (section.size > address && section.has(elf::SHF_EXECINSTR))
            && (may_have_copies || layout.state.positions[id].output.is_none())
    };
    address == 0 || (address < OUT_OF_REACH && inputs.sections.ids().any(reaches))
}

/// Whether a symbol of an object stands for an offset in a section that is not loaded, and not for an address.
pub fn is_offset(object: &Object, symbol: &Symbol) -> bool {
    matches!(symbol.place, SymbolPlace::Section(home) if !object.is_allocated(home))
}

/// The highest address with [`ROOM`] behind it, or else the start of the widest gap.
fn unused_address(mut used: Vec<Range<u64>>) -> u64 {
    used.sort_unstable_by_key(|range| range.start);
    let (mut gaps, mut start) = (Vec::new(), 0);
    for range in used.into_iter().filter(|range| range.start < END).chain(std::iter::once(END..END)) {
        gaps.extend((start < range.start).then_some(start..range.start));
        start = start.max(range.end);
    }
    let best = gaps.into_iter().max_by_key(|gap| (gap.end - gap.start).min(ROOM));
    best.map_or(END - ROOM, |gap| gap.end.saturating_sub(ROOM).max(gap.start))
}

#[cfg(test)]
mod tests {
    use super::unused_address;

    #[test]
    fn dead_code_goes_where_the_program_is_not() {
        assert_eq!(unused_address(vec![0..0x100, 0x2000_0000..0x2000_0100]), 0xf000_0000);
        assert_eq!(unused_address(vec![0xffff_0000..0xffff_0100, 0..0x100]), 0xefff_0000);
        assert_eq!(unused_address(vec![0..0x100, 0x200..0xffff_0000, 0x300..0x400]), 0xffff_0000);
        assert_eq!(unused_address(vec![0..0x100, 0xe000_0000..0x2_0000_0000]), 0xd000_0000);
    }
}
