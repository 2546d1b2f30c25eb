//! What Arm's pools hold: veneers for branches, and behind them the patches for the Cortex-A8 erratum.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Mutex;

use hashbrown::HashMap;
use object::elf;
use tsugi_base::demangle::demangle;
use tsugi_base::{Diagnostic, Diagnostics, Result};
use tsugi_layout::SectionId;
use tsugi_machine_code::mapping::Mapping;

use super::attributes::Core;
use super::branches::{self, Branch, BranchSite};
use super::descriptors::Trampoline;
use super::erratum::{self, Detour, Patch};
use crate::addresses::{Addresses, Placement};
use crate::cpu::veneers::{Pools, Veneer};
use crate::inputs::{EXECUTE_ONLY, OwnSymbol, Status, SymbolKey};

/// A little under the 4 MiB that the oldest Thumb calls reach, which leaves room for the pool itself.
const GROUP_SPAN: u64 = 4_170_000;
/// The empty sections that GNU ld makes first of all: `.glue_7` and its like.
const GLUE_SECTIONS: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Entry {
    Veneer(branches::Kind),
    Patch(Patch),
}

/// Why a branch that can be linked will fault when it runs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Hazard {
    ArmCode,
    LiteralInExecuteOnly,
}

#[derive(Default)]
pub struct ArmPools {
    pools: Pools<Entry>,
    /// The first branch with each hazard: its section, offset and target.
    hazards: Mutex<BTreeMap<Hazard, (SectionId, u64, SymbolKey)>>,
    /// By the section of their branches.
    detours: HashMap<SectionId, Vec<Detour>>,
}

fn size_of(veneers: &[Veneer<Entry>]) -> u64 {
    let size = |veneer: &Veneer<Entry>| match veneer.kind {
        Entry::Veneer(kind) => kind.size().next_multiple_of(8),
        Entry::Patch(patch) => patch.size(),
    };
    veneers.iter().map(size).sum()
}

impl ArmPools {
    pub fn new(core: &Core, placement: &Placement<'_>) -> Self {
        Self { pools: Pools::new(placement, GROUP_SPAN, core.fixes_cortex_a8), ..Self::default() }
    }

    /// Says whether anything has changed.
    pub fn settle(
        &mut self,
        core: &Core,
        trampoline: Option<Trampoline>,
        placement: &mut Placement<'_>,
    ) -> Result<bool> {
        let note = |hazard: Hazard, branch: (SectionId, u64, SymbolKey)| {
            let mut hazards = self.hazards.lock().unwrap();
            hazards.entry(hazard).and_modify(|first| *first = branch.min(*first)).or_insert(branch);
        };
        let needed = |pools: &Pools<Entry>, addresses: &Addresses<'_>, id: SectionId| {
            let inputs = addresses.inputs;
            let veneers = inputs.relocations(id).iter().filter_map(|relocation| {
                if let Some(trampoline) = trampoline
                    && let Some(call) =
                        trampoline.call(relocation.kind, id, addresses.of_offset(id, relocation.offset)?)
                {
                    return branches::veneer_for(call, addresses, core)
                        .map(|veneer| veneer.with(Entry::Veneer(veneer.kind)));
                }
                let (branch, offset) = (Branch::of(relocation.kind)?, relocation.offset);
                let addend = inputs.addend(id, &relocation).ok()?;
                let (target, place) =
                    (inputs.key(inputs.sections[id].file, relocation.symbol), addresses.of_offset(id, offset)?);
                if core.is_thumb_only && is_arm_function(target, addresses) {
                    note(Hazard::ArmCode, (id, offset, target));
                }
                let veneer =
                    branches::veneer_for(BranchSite { branch, section: id, place, target, addend }, addresses, core)?;
                if inputs.sections[id].flags & EXECUTE_ONLY != 0 && veneer.kind.has_literal() {
                    note(Hazard::LiteralInExecuteOnly, (id, offset, target));
                }
                Some(veneer.with(Entry::Veneer(veneer.kind)))
            });
            let patches = if core.fixes_cortex_a8 { erratum::find(core, id, addresses) } else { Vec::new() };
            let patches = patches.into_iter().map(|(patch, _)| Veneer::in_place(Entry::Patch(patch)));
            veneers.chain(patches).map(|veneer| (pools.anchor_of(id), veneer)).collect()
        };
        let has_changed = self.pools.settle(placement, needed, |entry| matches!(entry, Entry::Patch(_)), size_of)?;
        if has_changed {
            self.sort(core, placement);
        }
        Ok(has_changed)
    }

    fn sort(&mut self, core: &Core, placement: &Placement<'_>) {
        let inputs = &*placement.inputs;
        self.pools.sort(placement, GLUE_SECTIONS, |anchor, veneer, numbering| match veneer.kind {
            Entry::Veneer(kind) => {
                [veneer.gnu_stem(anchor, numbering, inputs), format!("+0_{}", kind.gnu_number(core)).into()].concat()
            }
            Entry::Patch(patch) => {
                format!("{:x}:{:x}", numbering.of_section(patch.section, inputs), patch.offset).into()
            }
        });
    }

    pub fn finish(&mut self, core: &Core, addresses: &Addresses<'_>) {
        self.pools.pack(
            addresses,
            0,
            |entry| matches!(entry, Entry::Patch(patch) if patch.is_thumb()),
            |veneer, _| match veneer.kind {
                Entry::Veneer(kind) => kind.size().next_multiple_of(4),
                Entry::Patch(patch) => patch.size(),
            },
        );
        for (_, _, veneer) in self.pools.all() {
            let Entry::Patch(Patch { section, .. }) = veneer.kind else { continue };
            // A patch that is no longer needed, but came too late to be withdrawn, stays empty.
            self.detours.entry(section).or_insert_with(|| {
                let detour = |(patch, target)| {
                    let veneer = Veneer::in_place(Entry::Patch(patch));
                    let address = self.pools.address_of(self.pools.anchor_of(section), veneer, addresses)?;
                    Some(Detour { patch, address, target })
                };
                erratum::find(core, section, addresses).into_iter().filter_map(detour).collect()
            });
        }
    }

    pub fn warn(&mut self, addresses: &Addresses<'_>, fatal_warnings: bool, diagnostics: &Diagnostics) {
        let inputs = addresses.inputs;
        for (&hazard, &(section, offset, target)) in &*self.hazards.get_mut().unwrap() {
            let name = demangle(inputs.name_of(target));
            let warning = match hazard {
                // GNU ld says nothing of this, so it must not fail a build that it accepts.
                Hazard::ArmCode if fatal_warnings => continue,
                Hazard::ArmCode => Diagnostic::warning(format!("`{name}` is Arm code, but the core runs only Thumb")).of_lint("arm-code-on-thumb-core")
                    .note("give the compiler the same -mcpu and -mthumb when it links, so that it picks its Thumb libraries"),
                Hazard::LiteralInExecuteOnly => {
                    Diagnostic::warning(format!("the veneer to `{name}` reads a literal from execute-only code")).of_lint("literal-in-execute-only")
                }
            };
            diagnostics.report(warning.note(format!("called in {}", inputs.describe(section, offset))));
        }
    }

    pub fn address_of(
        &self,
        from: SectionId,
        veneer: Veneer<branches::Kind>,
        addresses: &Addresses<'_>,
    ) -> Option<u64> {
        self.pools.address_of(self.pools.anchor_of(from), veneer.with(Entry::Veneer(veneer.kind)), addresses)
    }

    pub fn detours_from(&self, section: SectionId) -> &[Detour] {
        self.detours.get(&section).map_or(&[], Vec::as_slice)
    }

    pub fn write(&self, addresses: &Addresses<'_>, pool: SectionId, out: &mut [u8]) -> std::result::Result<(), String> {
        for (_, offset, veneer) in self.pools.all().filter(|&(section, ..)| section == pool) {
            let (address, out) = (addresses.of_offset(pool, offset).unwrap_or(0), &mut out[offset as usize..]);
            match veneer.kind {
                Entry::Veneer(kind) => branches::write_veneer(&veneer.with(kind), address, addresses, out),
                Entry::Patch(patch) => {
                    if let Some(detour) = self.detours_from(patch.section).iter().find(|detour| detour.patch == patch) {
                        let too_far = |_| "a patch for the Cortex-A8 erratum cannot reach its target";
                        detour.write(addresses, out).map_err(too_far)?;
                    }
                }
            }
        }
        Ok(())
    }

    pub fn symbols(&self, addresses: &Addresses<'_>) -> Vec<OwnSymbol> {
        let of_entry = |(section, offset, veneer): (SectionId, u64, &Veneer<Entry>)| match veneer.kind {
            Entry::Veneer(kind) => branches::symbols(&veneer.with(kind), section, offset, addresses),
            Entry::Patch(patch) => {
                vec![OwnSymbol::mapping(if patch.is_thumb() { Mapping::Thumb } else { Mapping::Arm }, section, offset)]
            }
        };
        self.pools.all().flat_map(of_entry).collect()
    }
}

fn is_arm_function(key: SymbolKey, addresses: &Addresses<'_>) -> bool {
    let value = addresses.of_key(key, 0);
    value.kind == elf::STT_FUNC && value.status == Status::Placed && value.pointer() & 1 == 0 && !value.is_dynamic
}
