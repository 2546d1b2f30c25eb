//! Where a section is stored, and how far that moves the regions' cursors.

use tsugi_base::Result;

use crate::addresses::Walk;
use crate::program::OverlayRole;
use crate::value::Stage;
use crate::{OutputId, Placed, RegionId, Switch, Traits, align_up};

impl Walk<'_, '_> {
    /// `padding` is how far alignment moved the run address.
    pub fn load_address(&mut self, id: OutputId, padding: u64, alignment_log2: u8) -> Result<()> {
        let behind_previous_part = if self.script.state.banks.is_used { self.prepare_image(id) } else { None };
        let script = &mut self.script;
        let output = &script.program.outputs[id];
        let (address, size) = (script.state.outputs[id].address, script.state.outputs[id].size);
        let region = script.state.outputs[id].region.unwrap_or(RegionId::unbounded());
        let precedent = script.state.regions[region].precedent.map(|precedent| &script.state.outputs[precedent]);
        let precedent_address = precedent.map(|precedent| precedent.address);
        let load_address = if let Some(behind) = behind_previous_part {
            behind
        } else if let Some(explicit) = &output.syntax.load_address {
            let dot = if script.dialect.has(Switch::DotInLoadAddress) { address } else { 0 };
            script.try_address(explicit, dot, Stage::Addresses)?.unwrap_or(0)
        } else if let Some(load_region) = output.load_region {
            let cursor = script.state.regions[load_region].cursor;
            if output.syntax.aligns_with_input {
                cursor.wrapping_add(padding)
            } else if script.dialect.has(Switch::LoadAlignment) {
                let start = if load_region == region { cursor.max(address) } else { cursor.wrapping_add(padding) };
                align_up(start, script.state.outputs[id].start_alignment())
            } else if load_region == region {
                align_up(cursor, 1 << alignment_log2)
            } else {
                // In another region only an explicit ALIGN applies, so flash images are packed tightly.
                align_up(cursor, 1 << script.alignment_log2(output.syntax.alignment.as_ref())?.unwrap_or(0))
            }
        } else if script.dialect.has(Switch::LoadInheritance) {
            match self.previous {
                Some((previous, _)) if output.overlay == OverlayRole::Later => {
                    let previous = &script.state.outputs[previous];
                    previous.load_address.wrapping_add(previous.size)
                }
                Some((previous, distance))
                    if script.program.outputs[previous].load_region.is_none()
                        && own_region(&script.state.outputs[previous]) == region =>
                {
                    address.wrapping_add(distance)
                }
                _ => address,
            }
        } else if let Some(precedent) = precedent
            && script.state.outputs[id].traits.contains(Traits::ALLOCATED)
            && !(size != 0 && address < precedent.address && address.wrapping_add(size) <= precedent.address)
        {
            let distance = if output.overlay == OverlayRole::Later {
                precedent.size
            } else {
                address.wrapping_sub(precedent.address)
            };
            align_up(precedent.load_address.wrapping_add(distance), 1 << alignment_log2)
        } else {
            address
        };
        let placed = &mut script.state.outputs[id];
        (placed.load_address, placed.has_load_address) = (load_address, true);
        placed.banked.nominal_load_address = None;
        self.previous = Some((id, load_address.wrapping_sub(address)));
        let is_telling =
            size != 0 || precedent_address.map_or(load_address != address, |earlier| script.dot >= earlier);
        let sets_precedent = (placed.traits.occupies_memory() && is_telling) || output.overlay == OverlayRole::First;
        if sets_precedent && output.load_region.is_none() {
            script.state.regions[region].precedent = Some(id);
        }
        Ok(())
    }

    /// `start` is the section's address before it was aligned.
    pub fn advance_regions(&mut self, id: OutputId, start: u64) {
        let script = &mut self.script;
        let (dialect, state) = (script.dialect, &mut *script.state);
        let packed_end = state.place_image(id);
        let (output, placed) = (&script.program.outputs[id], &state.outputs[id]);
        let Some(region) = placed.region.filter(|_| placed.traits.intersects(Traits::ALLOCATED | Traits::LOADED))
        else {
            return;
        };
        if dialect.has(Switch::UnallocatedAtZero) && !placed.traits.contains(Traits::ALLOCATED) {
            return;
        }
        let cursor = state.regions[region].cursor;
        let counts_in_full = dialect.has(Switch::ThreadLocals) && placed.traits.is_tls_zeros();
        let only_grows = dialect.has(Switch::RegionGrowth) && output.overlay == OverlayRole::None && start < cursor;
        let end = if region != RegionId::unbounded() && (counts_in_full || only_grows) {
            cursor.wrapping_add(placed.end().wrapping_sub(start))
        } else {
            script.dot
        };
        // Aligning the image of a section that is stored in its own region takes room too.
        let is_padded = dialect.has(Switch::LoadAlignment) && output.load_region == Some(region);
        let end = if is_padded { end.wrapping_add(placed.load_address.wrapping_sub(placed.address)) } else { end };
        let mut advance = |region: RegionId, end: u64, is_load_image: bool| {
            let region = &mut state.regions[region];
            region.cursor = end;
            if !region.admits_end(end) {
                region.misfit.get_or_insert((id, is_load_image));
            }
        };
        advance(region, end, false);
        if let Some(load_region) = output.load_region.filter(|&load_region| load_region != region) {
            if let Some(end) = packed_end {
                advance(load_region, end, true);
            } else if placed.traits.contains(Traits::LOADED) || output.syntax.aligns_with_input {
                advance(load_region, placed.load_address.wrapping_add(placed.extent()), true);
            } else if dialect.has(Switch::LoadedZeros) {
                advance(load_region, placed.load_address.wrapping_add(placed.size), true);
            }
        }
    }

    /// A segment has one distance between run and load addresses. The cursors have already moved as if it had not.
    pub fn follow_segment_leader(&mut self, id: OutputId) {
        let outputs = &mut self.script.state.outputs;
        if let Some(leader) = outputs[id].segment_leader {
            let distance = outputs[leader].load_address.wrapping_sub(outputs[leader].address);
            outputs[id].load_address = outputs[id].address.wrapping_add(distance);
        }
    }
}

fn own_region(placed: &Placed) -> RegionId {
    placed.region.filter(|_| placed.traits.contains(Traits::ALLOCATED)).unwrap_or(RegionId::unbounded())
}
