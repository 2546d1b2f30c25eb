//! Veneers for far branches, and for the instructions that erratum workarounds move out of line.
//!
//! A veneer ends in an indirect branch. Under BTI that must arrive at a landing pad, which compilers leave out of a
//! function that is only called directly. Such a function gets one in its own pool, with a direct branch behind it.

use std::hash::Hash;

use hashbrown::HashMap;
use object::elf;
use tsugi_base::Result;
use tsugi_base::demangle::demangle;
use tsugi_layout::SectionId;
use tsugi_machine_code::mapping::Mapping;

use super::relocate::{NOP, page, with_address};
use super::{AArch64, errata};
use crate::addresses::{Addresses, Placement};
use crate::cpu::veneers::{Pools, Veneer};
use crate::format::{bits, fits_signed, load32};
use crate::image::{Image, Relocator};
use crate::inputs::{OwnSymbol, Place, Status, SymbolKey, Value};

const GROUP_SPAN: u64 = 127 << 20;
/// A branch over the pool, for code that falls through, and a `nop` that keeps literals aligned.
pub const POOL_HEADER: u64 = 8;
const LONG_SIZE: u64 = 24;
const ERRATUM_SIZE: u64 = 8;
const LANDING_PAD_SIZE: u64 = 8;
const BTI_C: u32 = 0xd503_245f;
/// Where `br x16` may arrive: `bti c`, `bti j`, `bti jc`, `paciasp` and `pacibsp`.
const LANDING_PADS: [u32; 5] = [BTI_C, 0xd503_249f, 0xd503_24df, 0xd503_233f, 0xd503_237f];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Branch,
    LandingPad,
    /// The instruction at `offset` runs in the veneer instead. For 843419, `page_load` is the `ADRP`'s offset.
    Erratum {
        section: SectionId,
        offset: u64,
        page_load: Option<u64>,
    },
}

pub fn branch(distance: i64) -> u32 {
    0x1400_0000 | bits(distance, 27, 2)
}

#[inline(always)]
pub fn for_branch(target: SymbolKey, addend: i64, distance: i64, callee: &Value) -> Option<Veneer<Kind>> {
    let is_far = !fits_signed(distance, 28) && !callee.is_missing() && callee.status != Status::Dropped;
    is_far.then_some(Veneer { target, addend, kind: Kind::Branch })
}

/// The landing pad that a far branch's target lacks, and the section that its pool follows.
fn landing_pad(
    pools: &Pools<Kind>,
    far: &Veneer<Kind>,
    addresses: &Addresses<'_>,
) -> Option<(SectionId, Veneer<Kind>)> {
    let callee = addresses.callee(far.target, far.addend);
    // Stubs in the PLT have their own.
    if callee.is_dynamic || callee.kind == elf::STT_GNU_IFUNC {
        return None;
    }
    let definition = addresses.inputs.definition_of(far.target);
    let (home, offset) = match definition.place {
        // Overlays share their addresses, so the symbol's own section is the better witness.
        Place::Section(home) if !callee.is_scripted && far.addend == 0 => (home, definition.value),
        Place::Section(home) if definition.kind == elf::STT_SECTION => (home, far.addend as u64),
        _ => pools.code_at(target_of(far, addresses), addresses)?,
    };
    let first = load32(addresses.inputs.bodies[home].data, offset as usize).ok()?;
    (addresses.inputs.sections[home].has(elf::SHF_EXECINSTR) && !LANDING_PADS.contains(&first))
        .then(|| (pools.anchor_of(home), far.with(Kind::LandingPad)))
}

/// The room that a pool gets. `by_veneer` says whether erratum 843419 may use it.
fn size_of(veneers: &[Veneer<Kind>], by_veneer: bool) -> u64 {
    let sizes = veneers.iter().map(|veneer| match veneer.kind {
        Kind::Branch => LONG_SIZE,
        Kind::LandingPad => LANDING_PAD_SIZE,
        _ if is_bodiless(veneer.kind, by_veneer) => 0,
        Kind::Erratum { .. } => ERRATUM_SIZE,
    });
    // Whole pages, so that a pool does not move other code onto the page offsets that erratum 843419 depends on.
    let step = if by_veneer { 0x1000 } else { 8 };
    Some(sizes.sum::<u64>()).filter(|&size| size != 0).map_or(0, |size| (size + POOL_HEADER).next_multiple_of(step))
}

/// A workaround that may only turn `ADRP` into `ADR` needs no code in the pool.
pub fn is_bodiless(kind: Kind, by_veneer: bool) -> bool {
    !by_veneer && matches!(kind, Kind::Erratum { page_load: Some(_), .. })
}

pub fn start(placement: &mut Placement<'_>) -> Result<(Pools<Kind>, errata::Marks)> {
    let options = &placement.options.arm;
    let (fixes_multiply, (by_address, by_veneer)) = (options.fixes_835769, options.fixes_843419);
    let mut pools = Pools::new(placement, GROUP_SPAN, false);
    let fixes_any = fixes_multiply || by_address || by_veneer;
    let marks = if fixes_any { errata::Marks::new(placement.inputs) } else { errata::Marks::default() };
    if fixes_multiply {
        let needed = |pools: &Pools<Kind>, addresses: &Addresses<'_>, id: SectionId| {
            errata::multiplies(id, &marks, addresses).map(|veneer| (pools.anchor_of(id), veneer)).collect()
        };
        pools.settle(placement, needed, |_| false, |veneers| size_of(veneers, by_veneer))?;
    }
    Ok((pools, marks))
}

/// Adds the veneers that depend on addresses, and says whether there were any.
pub fn settle(
    pools: &mut Pools<Kind>,
    marks: &errata::Marks,
    guards_branches: bool,
    placement: &mut Placement<'_>,
) -> Result<bool> {
    let (by_address, by_veneer) = placement.options.arm.fixes_843419;
    let needed = |pools: &Pools<Kind>, addresses: &Addresses<'_>, id: SectionId| {
        let inputs = addresses.inputs;
        let branches = inputs
            .relocations(id)
            .iter()
            .filter(|relocation| matches!(relocation.kind, elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26));
        let far = branches.filter_map(|relocation| {
            let target = inputs.key(inputs.sections[id].file, relocation.symbol);
            let callee = addresses.callee(target, relocation.addend);
            let distance = callee
                .address
                .wrapping_add_signed(relocation.addend)
                .wrapping_sub(addresses.of_offset(id, relocation.offset)?);
            for_branch(target, relocation.addend, distance as i64, &callee)
        });
        let page_loads =
            (by_address || by_veneer).then(|| errata::page_loads(id, marks, addresses)).into_iter().flatten();
        let with_pad = |veneer| {
            let pad = guards_branches.then(|| landing_pad(pools, &veneer, addresses)).flatten();
            [(pools.anchor_of(id), veneer)].into_iter().chain(pad)
        };
        far.flat_map(with_pad).chain(page_loads.map(|veneer| (id, veneer))).collect()
    };
    pools.settle(placement, needed, |_| false, |veneers| size_of(veneers, by_veneer))
}

/// Puts the pools in GNU ld's order.
pub fn sort(pools: &mut Pools<Kind>, placement: &Placement<'_>) {
    let inputs = &*placement.inputs;
    // It looks for the errata before it looks at any branch.
    pools.found.sort_by_key(|(_, veneer)| !matches!(veneer.kind, Kind::Erratum { .. }));
    let is_multiply = |kind: &Kind| matches!(kind, Kind::Erratum { page_load: None, .. });
    let multiplies: HashMap<Kind, usize> =
        pools.found.iter().map(|(_, veneer)| veneer.kind).filter(is_multiply).zip(0..).collect();
    pools.sort(placement, 0, |anchor, veneer, numbering| match veneer.kind {
        Kind::Branch | Kind::LandingPad => {
            [veneer.gnu_stem(anchor, numbering, inputs), format!("+{:x}", veneer.addend).into()].concat()
        }
        Kind::Erratum { page_load: None, .. } => format!("__erratum_835769_veneer_{}", multiplies[&veneer.kind]).into(),
        Kind::Erratum { section, offset, .. } => {
            let file = numbering.of_file(inputs.sections[section].file);
            format!("e843419@{file:04x}_{:08x}_{offset:x}", numbering.of_section(section, inputs)).into()
        }
    });
}

fn target_of(veneer: &Veneer<Kind>, addresses: &Addresses<'_>) -> u64 {
    addresses.callee(veneer.target, veneer.addend).address.wrapping_add_signed(veneer.addend)
}

/// The distance in pages, if `ADRP` can span it.
fn pages_to(target: u64, address: u64) -> Option<i64> {
    Some(page(target).wrapping_sub(page(address)) as i64 >> 12).filter(|&pages| fits_signed(pages, 21))
}

/// Whether `ADRP` reaches the target, and under BTI any landing pad, which is within a branch's reach of it.
fn is_short(veneer: &Veneer<Kind>, address: u64, guards_branches: bool, addresses: &Addresses<'_>) -> bool {
    let (target, margin) = (target_of(veneer, addresses), if guards_branches { 1 << 27 } else { 0 });
    [target.wrapping_sub(margin), target.wrapping_add(margin)].iter().all(|&end| pages_to(end, address).is_some())
}

/// Room is made for the long form. Where the short one will do, the next veneer moves up.
pub fn size_at(veneer: &Veneer<Kind>, address: u64, guards_branches: bool, addresses: &Addresses<'_>) -> u64 {
    match veneer.kind {
        Kind::Branch if is_short(veneer, address, guards_branches, addresses) => 16,
        Kind::Branch => LONG_SIZE,
        Kind::LandingPad => LANDING_PAD_SIZE,
        Kind::Erratum { .. } => ERRATUM_SIZE,
    }
}

impl AArch64 {
    pub(super) fn write_pool(
        &self,
        image: &Image<'_>,
        pool: SectionId,
        out: &mut [u8],
    ) -> std::result::Result<(), String> {
        if self.pools.pools.iter().all(|other| other.section != pool) {
            return Ok(());
        }
        let (addresses, size, guards_branches) = (&image.addresses, out.len(), self.protection.guards_branches);
        let mut put = |offset: u64, words: &[u32]| {
            out.chunks_exact_mut(4)
                .skip(offset as usize / 4)
                .zip(words)
                .for_each(|(to, word)| to.copy_from_slice(&word.to_le_bytes()));
        };
        put(0, &[branch(size as i64), NOP]);
        let mut relocated = HashMap::new();
        for (_, at, veneer) in with_bodies(&self.pools, image).filter(|&(section, ..)| section == pool) {
            let address = addresses.of_offset(pool, at).unwrap_or(0);
            if veneer.kind == Kind::LandingPad {
                let distance = target_of(veneer, addresses).wrapping_sub(address).wrapping_sub(4) as i64;
                if !fits_signed(distance, 28) {
                    let name = demangle(image.inputs.name_of(veneer.target));
                    return Err(format!(
                        "`{name}` needs a BTI landing pad, and its section leaves no room within reach"
                    ));
                }
                put(at, &[BTI_C, branch(distance)]);
                continue;
            }
            let Kind::Erratum { section, offset, .. } = veneer.kind else {
                let pad = guards_branches.then(|| landing_pad(&self.pools, veneer, addresses)).flatten();
                let pad = pad.and_then(|(anchor, pad)| self.pools.address_of(anchor, pad, addresses));
                let target = pad.unwrap_or_else(|| target_of(veneer, addresses));
                let literal = target.wrapping_sub(address).wrapping_sub(4);
                match pages_to(target, address).filter(|_| is_short(veneer, address, guards_branches, addresses)) {
                    // adrp x16; add x16, x16; br x16
                    Some(pages) => put(
                        at,
                        &[
                            with_address(0x9000_0010, pages),
                            0x9100_0210 | bits(target as i64, 11, 0) << 10,
                            0xd61f_0200,
                        ],
                    ),
                    // ldr x16, literal; adr x17, .; add x16, x16, x17; br x16
                    None => put(
                        at,
                        &[0x5800_0090, 0x1000_0011, 0x8b11_0210, 0xd61f_0200, literal as u32, (literal >> 32) as u32],
                    ),
                }
                continue;
            };
            let start = addresses.of_offset(section, 0).unwrap_or(0);
            let bytes = relocated.entry(section).or_insert_with(|| {
                let (mut bytes, file) =
                    (image.inputs.bodies[section].data.to_vec(), image.inputs.sections[section].file);
                // The section's own task reports its faults.
                self.relocate_only(
                    &mut Relocator { image, section, file, address: start, faults: &mut Vec::new() },
                    &mut bytes,
                );
                bytes
            });
            put(
                at,
                &[
                    load32(bytes, offset as usize).unwrap_or(NOP),
                    branch(start.wrapping_add(offset).wrapping_sub(address) as i64),
                ],
            );
        }
        Ok(())
    }
}

fn with_bodies<'p>(
    pools: &'p Pools<Kind>,
    image: &Image<'_>,
) -> impl Iterator<Item = (SectionId, u64, &'p Veneer<Kind>)> + use<'p> {
    let by_veneer = image.options.arm.fixes_843419.1;
    pools.all().filter(move |(.., veneer)| !is_bodiless(veneer.kind, by_veneer))
}

pub fn symbols(pools: &Pools<Kind>, guards_branches: bool, image: &Image<'_>) -> Vec<OwnSymbol> {
    let addresses = &image.addresses;
    let mut symbols: Vec<OwnSymbol> =
        pools.pools.iter().map(|pool| OwnSymbol::mapping(Mapping::Code { isa: None }, pool.section, 0)).collect();
    for (section, offset, veneer) in with_bodies(pools, image) {
        let address = addresses.of_offset(section, offset).unwrap_or(0);
        let size = size_at(veneer, address, guards_branches, addresses);
        let name = match veneer.kind {
            Kind::Branch => [b"__", addresses.inputs.name_of(veneer.target), b"_veneer"].concat(),
            Kind::LandingPad => [b"__", addresses.inputs.name_of(veneer.target), b"_bti_veneer"].concat(),
            Kind::Erratum { page_load, .. } => {
                format!("__erratum_{}_veneer_{address:x}", if page_load.is_some() { 843_419 } else { 835_769 }).into()
            }
        };
        symbols.extend([
            OwnSymbol { name, section, offset, size, kind: elf::STT_FUNC },
            OwnSymbol::mapping(Mapping::Code { isa: None }, section, offset),
        ]);
        symbols.extend((size == LONG_SIZE).then(|| OwnSymbol::mapping(Mapping::Data, section, offset + 16)));
    }
    symbols
}
