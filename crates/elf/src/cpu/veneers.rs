//! Where veneers go, on Arm and AArch64.
//!
//! The code of each output section is divided into groups that a branch can span. A group's veneers form a pool behind
//! one of its sections, inside the same output section, so start-up code that copies the section copies them too.
//! Within a pool they stand as in GNU ld's hash table, under names that hold its numbers for sections.
//! Veneers are only ever added, which makes the layout settle; a CPU may ask for exceptions in the first rounds.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::ops::Range;

use hashbrown::{HashMap, HashSet};
use object::elf;
use rayon::prelude::*;
use tsugi_base::{Id, Result};
use tsugi_layout::{Dialect, InputSection, SectionId, Traits};

use crate::addresses::{Addresses, MAX_ROUNDS, Placement};
use crate::inputs::{Body, Inputs, Made, Place, SymbolKey, made_section};
use crate::quirks::gnu_numbers::Numbering;
use crate::quirks::gnu_order;

/// After this many rounds no veneer is withdrawn, which ends any see-saw.
const FREE_ROUNDS: usize = 16;
/// GNU ld's number for the section of constants.
const ABSOLUTE_SECTION: u32 = 2;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Veneer<Kind> {
    pub target: SymbolKey,
    pub addend: i64,
    pub kind: Kind,
}

impl<Kind> Veneer<Kind> {
    /// One that stands in for an instruction, which its kind names, and leads to no symbol.
    pub fn in_place(kind: Kind) -> Self {
        Self { target: SymbolKey::Local(Id::new(0), 0), addend: 0, kind }
    }

    pub fn with<Other>(&self, kind: Other) -> Veneer<Other> {
        Veneer { target: self.target, addend: self.addend, kind }
    }

    /// How GNU ld's name for a branch's veneer starts: with the pool and the target.
    pub fn gnu_stem(&self, anchor: SectionId, numbering: &Numbering, inputs: &Inputs) -> Vec<u8> {
        let target = match (self.target, inputs.definition_of(self.target).place) {
            (SymbolKey::Global(id), _) => inputs.symbols.names.text(id).to_vec(),
            (SymbolKey::Local(_, index), Place::Section(home)) => {
                format!("{:x}:{index:x}", numbering.of_section(home, inputs)).into()
            }
            (SymbolKey::Local(_, index), _) => format!("{ABSOLUTE_SECTION:x}:{index:x}").into(),
        };
        [format!("{:08x}_", numbering.of_section(anchor, inputs)).as_bytes(), &target].concat()
    }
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
    /// The part of `code` that each output section has.
    runs: Vec<Range<usize>>,
    /// The section that each one's pool follows.
    anchors: HashMap<SectionId, SectionId>,
    pub pools: Vec<Pool<Kind>>,
    pool_of_anchor: HashMap<SectionId, usize>,
    positions: HashMap<(SectionId, Veneer<Kind>), usize>,
    /// The anchors and veneers of all pools, in the order in which they were found.
    pub found: Vec<(SectionId, Veneer<Kind>)>,
    /// The same, as they are to stand.
    order: Vec<(SectionId, Veneer<Kind>)>,
    rounds: usize,
}

impl<Kind> Default for Pools<Kind> {
    fn default() -> Self {
        Self {
            code: Vec::new(),
            runs: Vec::new(),
            anchors: HashMap::new(),
            pools: Vec::new(),
            pool_of_anchor: HashMap::new(),
            positions: HashMap::new(),
            found: Vec::new(),
            order: Vec::new(),
            rounds: 0,
        }
    }
}

impl<Kind: Copy + Eq + Hash + Send + Sync> Pools<Kind> {
    /// `--stub-group-size` overrides `span`. If it is negative, or with `only_behind`, a pool serves only the code before it.
    pub fn new(placement: &Placement<'_>, span: u64, only_behind: bool) -> Self {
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
                    .take_while(|&&id| given > 0 && !only_behind && end(id).wrapping_sub(end(anchor)) < span)
                    .count();
                pools.anchors.extend(rest.split_off(..before + after).into_iter().flatten().map(|&id| (id, anchor)));
            }
            pools.runs.push(pools.code.len()..pools.code.len() + code.len());
            pools.code.extend(code);
        }
        pools
    }

    pub fn anchor_of(&self, section: SectionId) -> SectionId {
        self.anchors.get(&section).copied().unwrap_or(section)
    }

    /// The section of code that holds an address, and the offset in it.
    pub fn code_at(&self, address: u64, addresses: &Addresses<'_>) -> Option<(SectionId, u64)> {
        self.runs.iter().find_map(|run| {
            let code = &self.code[run.clone()];
            let &id = code[..code.partition_point(|&id| addresses.state.address_of(id) <= Some(address))].last()?;
            let offset = address.wrapping_sub(addresses.state.address_of(id)?);
            (offset < addresses.inputs.sections[id].size).then_some((id, offset))
        })
    }

    /// Adds what `needed` finds, and lays out again, until nothing changes. It pairs anchors with veneers. Those for
    /// which `lapses` holds go when they are no longer found. Says whether anything has changed.
    pub fn settle(
        &mut self,
        placement: &mut Placement<'_>,
        needed: impl Fn(&Self, &Addresses<'_>, SectionId) -> Vec<(SectionId, Veneer<Kind>)> + Sync,
        lapses: impl Fn(Kind) -> bool,
        size_of: impl Fn(&[Veneer<Kind>]) -> u64,
    ) -> Result<bool> {
        let mut last_changed = None;
        let mut code = self.code.clone();
        code.sort_unstable();
        for round in 0..MAX_ROUNDS {
            let addresses = placement.addresses();
            let mut found: Vec<_> =
                code.par_iter().with_min_len(64).flat_map_iter(|&id| needed(self, &addresses, id)).collect();
            let shrunk = if self.rounds < FREE_ROUNDS { self.withdraw(&found, &lapses) } else { None };
            found.retain(|found| !self.positions.contains_key(found));
            let Some(anchor) = found.first().map(|found| found.0).or(shrunk) else { return Ok(round > 0) };
            last_changed = placement.layout.state.positions[anchor].output;
            self.rounds += 1;
            let new_pools: Vec<_> =
                found.into_iter().filter_map(|(anchor, veneer)| self.add(placement.inputs, anchor, veneer)).collect();
            placement.layout.insert_after(&new_pools);
            self.pools.iter().for_each(|pool| placement.inputs.sections[pool.section].size = size_of(&pool.veneers));
            placement.again()?;
        }
        Err(placement.unsettled(last_changed))
    }

    /// Removes the veneers that have lapsed, and returns the anchor of one. An emptied pool stays, with its alignment.
    fn withdraw(&mut self, found: &[(SectionId, Veneer<Kind>)], lapses: impl Fn(Kind) -> bool) -> Option<SectionId> {
        let kept: HashSet<_> = found.iter().filter(|found| lapses(found.1.kind)).collect();
        let gone = self.positions.extract_if(|entry, _| lapses(entry.1.kind) && !kept.contains(entry));
        let anchors: BTreeSet<SectionId> = gone.map(|(entry, _)| entry.0).collect();
        self.found.retain(|entry| self.positions.contains_key(entry));
        for &anchor in &anchors {
            let veneers = &mut self.pools[self.pool_of_anchor[&anchor]].veneers;
            veneers.retain(|&veneer| self.positions.contains_key(&(anchor, veneer)));
            self.positions.extend(veneers.iter().enumerate().map(|(position, &veneer)| ((anchor, veneer), position)));
        }
        anchors.first().copied()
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
            self.found.push((anchor, veneer));
            veneers.push(veneer);
            veneers.len() - 1
        });
        (index == count).then(|| (anchor, self.pools[index].section))
    }

    /// Puts the veneers in GNU ld's order. `name_of` gives its name for one behind an anchor; `own_sections` is as for
    /// [`Numbering::new`].
    pub fn sort(
        &mut self,
        placement: &Placement<'_>,
        own_sections: u32,
        name_of: impl Fn(SectionId, &Veneer<Kind>, &Numbering) -> Vec<u8>,
    ) {
        let options = placement.options;
        self.order = self.found.clone();
        if options.dialect == Dialect::GNU && self.pools.iter().any(|pool| pool.veneers.len() > 1) {
            let numbering = Numbering::new(placement.inputs, options, own_sections);
            gnu_order::sort_table(&mut self.order, options.hash_size, |(anchor, own)| {
                name_of(*anchor, own, &numbering)
            });
        }
    }

    /// Packs each sorted pool from `first_offset` on. `size_at` gives a veneer's size at an address.
    pub fn pack(
        &mut self,
        addresses: &Addresses<'_>,
        first_offset: u64,
        goes_last: impl Fn(Kind) -> bool,
        size_at: impl Fn(&Veneer<Kind>, u64) -> u64,
    ) {
        self.pools.iter_mut().for_each(|pool| pool.offsets = vec![0; pool.veneers.len()]);
        self.order.sort_by_key(|(_, veneer)| goes_last(veneer.kind));
        let mut ends = vec![first_offset; self.pools.len()];
        for entry @ (anchor, veneer) in &self.order {
            let index = self.pool_of_anchor[anchor];
            let (pool, end) = (&mut self.pools[index], &mut ends[index]);
            pool.offsets[self.positions[entry]] = *end;
            *end += size_at(veneer, addresses.state.address_of(pool.section).unwrap_or(0).wrapping_add(*end));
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
    made_section(Id::new(0), name, elf::SHT_PROGBITS, elf::SHF_ALLOC.0 | elf::SHF_EXECINSTR.0, alignment)
}
