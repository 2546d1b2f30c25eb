//! AArch64.
//!
//! An address is a 4 KiB page, from `ADRP`, plus an offset in it. Branches reach 128 MiB, and further through a veneer.
//! Thread-local sequences have fixed registers, so the linker can rewrite them instruction by instruction.

mod errata;
pub mod plt;
mod protection;
mod relocate;
mod veneers;

use hashbrown::HashMap;
use object::elf;
use tsugi_base::{Diagnostics, Result};
use tsugi_layout::{FileId, SectionId};

use super::veneers::{Pools, Veneer};
use super::{Cpu, Joining, tls_slot};
use crate::got::{Shape, Slot};
use crate::lay_out::Placement;
use crate::options::Options;
use crate::relocate::Relocator;
use crate::scan::{Scanner, Use};
use crate::sections::Inputs;
use crate::write::{Image, OwnSymbol};
use protection::Protection;
use veneers::Kind;

#[derive(Default)]
pub struct AArch64 {
    protection: Protection,
    pools: Pools<Kind>,
    marks: errata::Marks,
    /// The erratum workarounds in each section, each with the section that its pool follows.
    patches: HashMap<SectionId, Vec<(SectionId, Veneer<Kind>)>>,
}

impl Cpu for AArch64 {
    fn implied_features(&self, file: FileId) -> u32 {
        self.protection.implied_features(file)
    }

    fn joining_of(&self, property: u32) -> Option<Joining> {
        (property == protection::FEATURES).then_some(Joining::Feature)
    }

    fn own_property(&self) -> Option<(u32, Vec<u8>)> {
        self.protection.schema_property()
    }

    fn scan(&self, scanner: &mut Scanner<'_>) {
        let mut skips_call = false;
        scanner.each(|scanner, relocation| {
            let follows_relaxed = std::mem::take(&mut skips_call);
            match relocation.kind {
                elf::R_AARCH64_ABS64 => Use::Pointer,
                elf::R_AARCH64_ABS32 | elf::R_AARCH64_ABS16 => Use::Absolute,
                kind if (elf::R_AARCH64_MOVW_UABS_G0.0..=elf::R_AARCH64_MOVW_SABS_G2.0).contains(&kind.0) => {
                    Use::Absolute
                }
                kind if (elf::R_AARCH64_MOVW_PREL_G0.0..=elf::R_AARCH64_MOVW_PREL_G3.0).contains(&kind.0) => {
                    Use::Relative
                }
                elf::R_AARCH64_PREL64
                | elf::R_AARCH64_PREL32
                | elf::R_AARCH64_PREL16
                | elf::R_AARCH64_ADR_PREL_PG_HI21_NC
                | elf::R_AARCH64_ADR_PREL_PG_HI21
                | elf::R_AARCH64_ADR_PREL_LO21
                | elf::R_AARCH64_LD_PREL_LO19 => Use::Relative,
                elf::R_AARCH64_CALL26 if follows_relaxed => Use::Nothing,
                elf::R_AARCH64_CALL26
                | elf::R_AARCH64_JUMP26
                | elf::R_AARCH64_PLT32
                | elf::R_AARCH64_CONDBR19
                | elf::R_AARCH64_TSTBR14 => Use::Call,
                elf::R_AARCH64_ADR_GOT_PAGE
                | elf::R_AARCH64_LD64_GOT_LO12_NC
                | elf::R_AARCH64_LD64_GOTPAGE_LO15
                | elf::R_AARCH64_GOT_LD_PREL19
                | elf::R_AARCH64_GOTPCREL32 => Use::Slot(Slot::Address),
                elf::R_AARCH64_TLSIE_LD_GOTTPREL_PREL19 => Use::Slot(Slot::TlsOffset),
                elf::R_AARCH64_TLSLE_LDST128_TPREL_LO12 | elf::R_AARCH64_TLSLE_LDST128_TPREL_LO12_NC => {
                    Use::ThreadOffset
                }
                kind if (elf::R_AARCH64_TLSLE_MOVW_TPREL_G2.0..=elf::R_AARCH64_TLSLE_LDST64_TPREL_LO12_NC.0)
                    .contains(&kind.0) =>
                {
                    Use::ThreadOffset
                }
                kind if let Some(requested) = relocate::requested_slot(kind) => {
                    let slot = tls_slot(requested, || scanner.value(relocation), scanner.inputs.linkage);
                    skips_call = slot != Some(requested)
                        && matches!(kind, elf::R_AARCH64_TLSGD_ADD_LO12_NC | elf::R_AARCH64_TLSLD_ADD_LO12_NC);
                    slot.map_or(Use::Nothing, Use::Slot)
                }
                _ => Use::Nothing,
            }
        });
    }

    fn got_shape(&self) -> Shape {
        Shape { reserved_words: 1, reserved_plt_words: 3, is_based_on_plt: false }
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

    fn own_symbols(&self, image: &Image<'_>) -> Vec<OwnSymbol> {
        veneers::symbols(&self.pools, self.protection.guards_branches, image)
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
