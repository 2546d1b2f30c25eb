//! `.ARM.exidx`: a sorted index in which each entry covers the code from its address to the next entry's.
//!
//! So an entry that repeats the one before it can go, and code without entries needs one before it that says
//! "cannot unwind".

use hashbrown::HashMap;
use object::elf;
use tsugi_layout::{InputSection, Layout, SectionId, Switch};

use crate::addresses::{Cuts, Edit, Placement};
use crate::format::{Encoder, Relocation};
use crate::image::Image;
use crate::inputs::{Body, Inputs, Made};
use crate::options::Options;

const ENTRY_SIZE: u64 = 8;
const CANNOT_UNWIND: u32 = 1;
/// The unwinding instructions are in the entry itself, not in a table.
const INLINE: u32 = 1 << 31;

/// The index section of each section of code that has one.
fn indexes(inputs: &Inputs, layout: &Layout) -> HashMap<SectionId, SectionId> {
    let is_index =
        |&id: &SectionId| inputs.sections[id].kind == elf::SHT_ARM_EXIDX && layout.state.positions[id].output.is_some();
    inputs.describers().filter(is_index).filter_map(|id| Some((inputs.described_by(id)?, id))).collect()
}

fn is_code(inputs: &Inputs, id: SectionId) -> bool {
    let section = &inputs.sections[id];
    section.kind == elf::SHT_PROGBITS && section.has(elf::SHF_EXECINSTR) && !section.is_synthetic
}

/// The relocation that gives an index's first entry its address.
fn first_address(inputs: &Inputs, index: SectionId) -> Option<Relocation> {
    inputs.relocations(index).iter().find(|relocation| relocation.offset == 0 && relocation.kind == elf::R_ARM_PREL31)
}

/// Whether the entry before this code would be taken to describe its first bytes.
fn starts_without_entry(inputs: &Inputs, code: SectionId, index: Option<SectionId>) -> bool {
    let first_covered = index.and_then(|index| {
        let relocation = first_address(inputs, index)?;
        let addend = inputs.addend(index, &relocation).ok()?;
        Some(inputs.definition(inputs.sections[index].file, relocation.symbol).value.wrapping_add_signed(addend))
    });
    // The lowest bit only marks Thumb code.
    inputs.sections[code].size != 0 && first_covered.is_none_or(|offset| offset > 1)
}

/// For `-r`: closes the entries before code that has none, since the final link will see only the joined section.
pub fn close_joined(inputs: &mut Inputs, layout: &Layout) {
    let index_of = indexes(inputs, layout);
    for output in layout.program.ordered_outputs().filter(|_| !index_of.is_empty()) {
        let mut open = None;
        for code in layout.inputs_of(output).filter(|&id| is_code(inputs, id)).collect::<Vec<_>>() {
            let index = index_of.get(&code).copied();
            if let Some((index, code)) = open.take_if(|_| starts_without_entry(inputs, code, index)) {
                append_closing_entry(inputs, index, code);
            }
            if let Some(index) = index
                && let Some(last_word) = inputs.bodies[index].data.last_chunk::<4>()
            {
                open = (inputs.target.order.number(last_word) != u64::from(CANNOT_UNWIND)).then_some((index, code));
            }
        }
    }
}

fn append_closing_entry(inputs: &mut Inputs, index: SectionId, code: SectionId) {
    let Some(first) = first_address(inputs, index) else { return };
    let start = inputs.definition(inputs.sections[index].file, first.symbol).value;
    let addend = inputs.sections[code].size.wrapping_sub(start) as i64;
    let entry = [addend as u32 & !INLINE, CANNOT_UNWIND];
    inputs.append(index, &inputs.target.order.words(&entry), Relocation { addend, ..first });
}

/// Where an entry that says "cannot unwind" takes effect.
#[derive(Clone, Copy)]
enum Boundary {
    Start(SectionId),
    End(SectionId),
}

/// The entries that the linker adds, by the index section that they end.
#[derive(Clone, Default)]
pub struct AddedEntries(HashMap<SectionId, Vec<Boundary>>);

pub fn edit(placement: &mut Placement<'_>) -> AddedEntries {
    let (inputs, layout) = (&*placement.inputs, &*placement.layout);
    let index_of = indexes(inputs, layout);
    if index_of.is_empty() {
        return AddedEntries::default();
    }
    let is_placed = |id: SectionId| layout.state.positions[id].output.is_some();
    // No exception passes through what rewriting adds, so that needs no entry to part it from the code before.
    let own = inputs.tables.iter().flat_map(|table| table.sections());
    let mut code: Vec<_> = own.filter(|&id| is_code(inputs, id) && is_placed(id)).collect();
    code.sort_by_cached_key(|&id| layout.state.address_of(id));
    let edit = if layout.program.dialect.has(Switch::UnwindIndex) { edit_by_section } else { edit_by_entry };
    let added = edit(placement, code, &index_of);
    added
        .0
        .iter()
        .for_each(|(&index, entries)| placement.inputs.sections[index].size += entries.len() as u64 * ENTRY_SIZE);
    added
}

/// Whether an entry with this second word says nothing new after one with the same.
fn may_merge(word: u32, options: &Options) -> bool {
    word == CANNOT_UNWIND || (word & INLINE != 0 && !options.arm.keeps_equal_exidx_entries)
}

/// lld's way: all code is covered, an input goes only as a whole, and the last code's end is always marked.
fn edit_by_section(
    placement: &mut Placement<'_>,
    mut code: Vec<SectionId>,
    index_of: &HashMap<SectionId, SectionId>,
) -> AddedEntries {
    let Placement { inputs, edits, layout, options, .. } = placement;
    code.retain(|id| inputs.sections[*id].size != 0 || index_of.contains_key(id));
    let Some(mut last) = code.iter().find_map(|id| index_of.get(id)).copied() else { return AddedEntries::default() };
    let (mut added, mut in_force) = (HashMap::<_, Vec<_>>::new(), None);
    for &id in &code {
        let Some(&index) = index_of.get(&id) else {
            match in_force.replace(CANNOT_UNWIND) {
                Some(CANNOT_UNWIND) if !options.arm.keeps_equal_exidx_entries => {}
                Some(_) => added.entry(last).or_default().push(Boundary::Start(id)),
                None => {
                    let first = InputSection { size: 0, is_synthetic: true, ..inputs.sections[last] };
                    let first = inputs.add_section(first, Body::made(Made::ByCpu), None);
                    // It describes nothing, so it is sorted to the front.
                    layout.insert_after(&[(last, first)]);
                    added.entry(first).or_default().push(Boundary::Start(id));
                    last = first;
                }
            }
            continue;
        };
        let data = inputs.bodies[index].data;
        let words: Vec<u32> = data
            .chunks_exact(ENTRY_SIZE as usize)
            .map(|entry| inputs.target.order.number(&entry[4..]) as u32)
            .collect();
        let repeats = |&word: &u32| in_force == Some(word) && may_merge(word, options);
        if inputs.sections[id].size == 0 || (!options.arm.keeps_equal_exidx_entries && words.iter().all(repeats)) {
            inputs.sections[index].size = 0;
            edits.set(index, Edit::Cut(Cuts::new(std::iter::once(0..data.len() as u64))));
        } else {
            in_force = words.last().copied();
        }
        last = index;
    }
    added
        .entry(last)
        .or_default()
        .extend(code.iter().rfind(|&&id| inputs.sections[id].size != 0).map(|&id| Boundary::End(id)));
    AddedEntries(added)
}

fn edit_by_entry(
    placement: &mut Placement<'_>,
    code: Vec<SectionId>,
    index_of: &HashMap<SectionId, SectionId>,
) -> AddedEntries {
    let (Placement { inputs, edits, options, .. }, mut closing) = (placement, HashMap::new());
    // The second word of the entry in force, and the last index section with its code.
    let (mut in_force, mut last) = (None, None);
    for id in code {
        let index = index_of.get(&id).copied();
        if last.is_some()
            && starts_without_entry(inputs, id, index)
            && in_force.replace(CANNOT_UNWIND) != Some(CANNOT_UNWIND)
        {
            closing.extend(last);
        }
        let Some(index) = index else { continue };
        let data = inputs.bodies[index].data;
        let repeats = (0..data.len() as u64 / ENTRY_SIZE).map(|entry| entry * ENTRY_SIZE).filter(|&offset| {
            let word = inputs.target.order.load(data, offset as usize + 4, 4).unwrap_or(0) as u32;
            in_force.replace(word) == Some(word) && may_merge(word, options)
        });
        let cuts = Cuts::new(repeats.map(|offset| offset..offset + ENTRY_SIZE));
        if cuts.total() != 0 {
            inputs.sections[index].size -= cuts.total();
            edits.set(index, Edit::Cut(cuts));
        }
        last = Some((index, id));
    }
    closing.extend(last.filter(|_| in_force != Some(CANNOT_UNWIND)));
    AddedEntries(closing.into_iter().map(|(index, code)| (index, vec![Boundary::End(code)])).collect())
}

impl AddedEntries {
    #[inline]
    pub fn write(&self, image: &Image<'_>, section: SectionId, out: &mut [u8]) {
        let Some(entries) = self.0.get(&section) else { return };
        let first = out.len() - entries.len() * ENTRY_SIZE as usize;
        for (at, &entry) in (first..).step_by(ENTRY_SIZE as usize).zip(entries) {
            let boundary = match entry {
                Boundary::Start(code) => image.addresses.of_offset(code, 0),
                Boundary::End(code) => image.addresses.of_offset(code, image.inputs.sections[code].size),
            };
            let place = image.layout.state.address_of(section).unwrap_or(0).wrapping_add(at as u64);
            let distance = boundary.unwrap_or(0).wrapping_sub(place) as u32 & !INLINE;
            Encoder::new(&mut out[at..], image.inputs.target.variant).u32(distance).u32(CANNOT_UNWIND);
        }
    }
}
