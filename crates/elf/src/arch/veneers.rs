//! Where veneers go, on Arm and AArch64.
//!
//! The code of each output section is divided into groups that a branch can span. A group's veneers form a pool behind
//! one of its sections, inside the same output section, so start-up code that copies the section copies them too.
//! Veneers are only ever added, which makes the layout settle.

use std::hash::Hash;

use hashbrown::HashMap;
use object::elf;
use rayon::prelude::*;
use tsugi_base::Result;
use tsugi_layout::{InputSection, SectionId, Traits};

use crate::addresses::{Addresses, SymbolKey};
use crate::lay_out::{MAX_ROUNDS, Placement};
use crate::sections::{Body, Inputs, Made, made_section};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Veneer<Kind> {
    pub target: SymbolKey,
    pub addend: i64,
    pub kind: Kind,
}

pub struct Pool<Kind> {
    pub section: SectionId,
    pub veneers: Vec<Veneer<Kind>>,
    /// Each veneer's offset, once the layout is final.
    pub offsets: Vec<u64>,
}

pub struct Pools<Kind> {
    /// Every section of code, in the order of the output.
    pub code: Vec<SectionId>,
    /// The section that each one's pool follows.
    anchors: HashMap<SectionId, SectionId>,
    pub pools: Vec<Pool<Kind>>,
    pool_of_anchor: HashMap<SectionId, usize>,
    positions: HashMap<(SectionId, Veneer<Kind>), usize>,
}

impl<Kind> Default for Pools<Kind> {
    fn default() -> Self {
        Self {
            code: Vec::new(),
            anchors: HashMap::new(),
            pools: Vec::new(),
            pool_of_anchor: HashMap::new(),
            positions: HashMap::new(),
        }
    }
}

impl<Kind: Copy + Eq + Hash + Send + Sync> Pools<Kind> {
    /// `--stub-group-size` overrides `span`; if it is negative, a pool serves only the code before it.
    pub fn new(placement: &Placement<'_>, span: u64) -> Self {
        let (sections, layout) = (&placement.inputs.sections, &*placement.layout);
        let given = placement.options.arm.stub_group_size.unwrap_or(1);
        let span = if given.unsigned_abs() > 1 { given.unsigned_abs() } else { span };
        let start = |id: SectionId| layout.state.positions[id].offset;
        let end = |id: SectionId| start(id).wrapping_add(sections[id].size);
        let mut pools = Self::default();
        for output in layout.present_outputs().filter(|&id| layout.state.outputs[id].traits.contains(Traits::CODE)) {
            let code: Vec<SectionId> = layout
                .inputs_of(output)
                .filter(|&id| sections[id].has(elf::SHF_EXECINSTR) && !sections[id].is_vacated)
                .collect();
            let mut rest = &code[..];
            while let [first, others @ ..] = rest {
                let before = 1 + others.iter().take_while(|&&id| end(id).wrapping_sub(start(*first)) < span).count();
                let anchor = rest[before - 1];
                let after = rest[before..]
                    .iter()
                    .take_while(|&&id| given > 0 && end(id).wrapping_sub(end(anchor)) < span)
                    .count();
                pools.anchors.extend(rest.split_off(..before + after).into_iter().flatten().map(|&id| (id, anchor)));
            }
            pools.code.extend(code);
        }
        pools
    }

    pub fn anchor_of(&self, section: SectionId) -> SectionId {
        self.anchors.get(&section).copied().unwrap_or(section)
    }

    /// Adds what `needed` finds, and lays out again, until it finds nothing new. It pairs anchors with veneers.
    pub fn settle(
        &mut self,
        placement: &mut Placement<'_>,
        needed: impl Fn(&Self, &Addresses<'_>, SectionId) -> Vec<(SectionId, Veneer<Kind>)> + Sync,
        size_of: impl Fn(&[Veneer<Kind>]) -> u64,
    ) -> Result<()> {
        let mut last_grown = None;
        for _ in 0..MAX_ROUNDS {
            let addresses = placement.addresses();
            let is_new = |found: &(SectionId, Veneer<Kind>)| !self.positions.contains_key(found);
            let found: Vec<_> = self
                .code
                .par_iter()
                .with_min_len(64)
                .flat_map_iter(|&id| needed(self, &addresses, id))
                .filter(is_new)
                .collect();
            let Some(&(anchor, _)) = found.first() else { return Ok(()) };
            last_grown = placement.layout.state.positions[anchor].output;
            let new_pools: Vec<_> =
                found.into_iter().filter_map(|(anchor, veneer)| self.add(placement.inputs, anchor, veneer)).collect();
            placement.layout.insert_after(&new_pools);
            self.pools.iter().for_each(|pool| placement.inputs.sections[pool.section].size = size_of(&pool.veneers));
            placement.again()?;
        }
        Err(placement.unsettled(last_grown))
    }

    /// Returns the anchor and the pool's section, if the pool is new.
    fn add(&mut self, inputs: &mut Inputs, anchor: SectionId, veneer: Veneer<Kind>) -> Option<(SectionId, SectionId)> {
        let count = self.pools.len();
        let index = *self.pool_of_anchor.entry(anchor).or_insert(count);
        if index == count {
            let name = [inputs.sections[anchor].name, b".stub"].concat().leak();
            let section = inputs.add_section(code_section(name, 8), Body::made(Made::ByCpu), None);
            self.pools.push(Pool { section, veneers: Vec::new(), offsets: Vec::new() });
        }
        let veneers = &mut self.pools[index].veneers;
        self.positions.entry((anchor, veneer)).or_insert_with(|| {
            veneers.push(veneer);
            veneers.len() - 1
        });
        (index == count).then(|| (anchor, self.pools[index].section))
    }

    /// Packs each pool from `first_offset` on. `size_at` gives a veneer's size at an address.
    pub fn pack(&mut self, addresses: &Addresses<'_>, first_offset: u64, size_at: impl Fn(&Veneer<Kind>, u64) -> u64) {
        for pool in &mut self.pools {
            let (start, mut end) = (addresses.state.address_of(pool.section).unwrap_or(0), first_offset);
            let place = |veneer| {
                let offset = end;
                end += size_at(veneer, start.wrapping_add(offset));
                offset
            };
            pool.offsets = pool.veneers.iter().map(place).collect();
        }
    }

    pub fn address_of(&self, anchor: SectionId, veneer: Veneer<Kind>, addresses: &Addresses<'_>) -> Option<u64> {
        let pool = &self.pools[*self.pool_of_anchor.get(&anchor)?];
        addresses.of_offset(pool.section, pool.offsets[*self.positions.get(&(anchor, veneer))?])
    }

    /// Each veneer with its pool's section and its offset there.
    pub fn all(&self) -> impl Iterator<Item = (SectionId, u64, &Veneer<Kind>)> {
        self.pools.iter().flat_map(|pool| {
            pool.offsets.iter().zip(&pool.veneers).map(|(&offset, veneer)| (pool.section, offset, veneer))
        })
    }
}

/// An empty section of code that belongs to the linker's own file.
pub fn code_section(name: &'static [u8], alignment: u64) -> InputSection<'static> {
    made_section(tsugi_base::Id::new(0), name, elf::SHT_PROGBITS, elf::SHF_ALLOC.0 | elf::SHF_EXECINSTR.0, alignment)
}
