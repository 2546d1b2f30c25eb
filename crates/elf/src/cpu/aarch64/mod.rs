//! AArch64.
//!
//! An address is a 4 KiB page, from `ADRP`, plus an offset in it. Branches reach 128 MiB, and further through a veneer.
//! Thread-local sequences have fixed registers, so the linker can rewrite them instruction by instruction.

mod code_models;
mod errata;
mod facts;
mod plt;
mod protection;
mod references;
mod relocate;
mod veneers;

use hashbrown::HashMap;
use object::elf;
use tsugi_base::{Diagnostics, Result};
use tsugi_layout::{FileId, SectionId};
use tsugi_machine_code::mapping::Mapping;

use self::protection::Protection;
use self::veneers::Kind;
use super::scanner::Scanner;
use super::veneers::{Pools, Veneer};
use super::{Cpu, Joining, StackFacts};
use crate::addresses::Placement;
use crate::format::{ByteOrder, swap_fields};
use crate::image::{Image, Relocator};
use crate::inputs::{Inputs, Made, OwnSymbol, Role};
use crate::options::Options;
use crate::target::{Target, Use};

#[derive(Default)]
pub struct AArch64 {
    protection: Protection,
    pools: Pools<Kind>,
    marks: errata::Marks,
    /// The erratum workarounds in each section, each with the section that its pool follows.
    patches: HashMap<SectionId, Vec<(SectionId, Veneer<Kind>)>>,
}

pub const TARGETS: &[Target] = facts::TARGETS;

impl Cpu for AArch64 {
    fn copy(&self) -> Box<dyn Cpu> {
        Box::new(Self { protection: self.protection.clone(), ..Self::default() })
    }

    fn scan(&self, scanner: &mut Scanner<'_>) {
        let mut skips_call = false;
        scanner.each(|scanner, relocation| match (std::mem::take(&mut skips_call), facts::use_of(relocation.kind)) {
            (true, Use::Call) => Use::Nothing,
            (_, asked @ Use::Slot(_)) if let Some(requested) = relocate::requested_slot(relocation.kind) => {
                let used = scanner.thread_local(requested, relocation);
                skips_call = used != asked && relocate::is_before_call(relocation.kind);
                used
            }
            (_, used) => used,
        });
    }

    fn harden_plt(
        &self,
        usual: crate::target::Abi,
        marks_branch_targets: bool,
        options: &Options,
    ) -> crate::target::Abi {
        if options.lld.authenticates_plt { plt::authenticating(usual, marks_branch_targets) } else { usual }
    }

    fn implied_features(&self, file: FileId) -> u32 {
        self.protection.implied_features(file)
    }

    fn joining_of(&self, property: u32) -> Option<Joining> {
        (property == protection::FEATURES).then_some(Joining::Feature)
    }

    fn own_property(&self, order: ByteOrder) -> Option<(u32, Vec<u8>)> {
        self.protection.schema_property(order)
    }

    fn add_veneers(&mut self, placement: &mut Placement<'_>) -> Result<()> {
        (self.pools, self.marks) = veneers::start(placement)?;
        self.revise_veneers(placement).map(drop)
    }

    fn revise_veneers(&mut self, placement: &mut Placement<'_>) -> Result<bool> {
        veneers::settle(&mut self.pools, &self.marks, self.protection.guards_branches, placement)
    }

    fn finish(&mut self, placement: &Placement<'_>) {
        let (addresses, by_veneer) = (&placement.addresses(), placement.options.arm.fixes_843419.1);
        veneers::sort(&mut self.pools, placement);
        let is_bodiless = |kind| veneers::is_bodiless(kind, by_veneer);
        self.pools.pack(addresses, veneers::POOL_HEADER, is_bodiless, |veneer, address| {
            veneers::size_at(veneer, address, self.protection.guards_branches, addresses)
        });
        for (_, _, &veneer) in self.pools.all() {
            if let Kind::Erratum { section, page_load, .. } = veneer.kind {
                let anchor = if page_load.is_some() { section } else { self.pools.anchor_of(section) };
                self.patches.entry(section).or_default().push((anchor, veneer));
            }
        }
    }

    fn relocate(&self, relocator: &mut Relocator<'_>, out: &mut [u8]) {
        self.relocate_only(relocator, out);
        for &(anchor, veneer) in self.patches.get(&relocator.section).into_iter().flatten() {
            let address = self.pools.address_of(anchor, veneer, &relocator.image.addresses).unwrap_or(0);
            errata::divert(veneer.kind, address, relocator, out);
        }
    }

    fn write_own(&self, image: &Image<'_>, section: SectionId, out: &mut [u8]) -> std::result::Result<(), String> {
        self.write_pool(image, section, out)
    }

    /// All code is little-endian, but not the literals of veneers.
    fn finish_big_endian(&self, image: &Image<'_>, section: SectionId, out: &mut [u8]) {
        if image.inputs.bodies[section].role == Role::Made(Made::ByCpu) {
            let is_literal =
                |own: &OwnSymbol| own.section == section && Mapping::parse(&own.name) == Some(Mapping::Data);
            let literals = self.own_symbols(image).into_iter().filter(is_literal);
            literals.for_each(|literal| swap_fields(&mut out[literal.offset as usize..], &[8]));
        }
    }

    fn own_symbols(&self, image: &Image<'_>) -> Vec<OwnSymbol> {
        veneers::symbols(&self.pools, self.protection.guards_branches, image)
    }

    fn stack_facts(&self, inputs: &Inputs) -> Option<StackFacts<'_>> {
        const RET: &[u8] = &0xd65f_03c0_u32.to_le_bytes();
        let absent_tail_call = Some((elf::R_AARCH64_JUMP26, RET));
        let facts =
            StackFacts { cpu: tsugi_stack::Cpu::AArch64, taking: Box::new(references::taking), absent_tail_call };
        (!inputs.target.order.is_big()).then_some(facts)
    }
}

impl AArch64 {
    pub fn new(inputs: &Inputs, options: &Options, diagnostics: &Diagnostics) -> Result<Self> {
        Ok(Self { protection: Protection::merge(inputs, options, diagnostics)?, ..Self::default() })
    }

    /// Applies the relocations, without the erratum workarounds.
    fn relocate_only(&self, relocator: &mut Relocator<'_>, out: &mut [u8]) {
        let section = relocator.section;
        relocator.each::<Self>(out, |site, out| self.apply(section, site, out));
    }
}
