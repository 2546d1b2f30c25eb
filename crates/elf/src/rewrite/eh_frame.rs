//! Edits `.eh_frame`, and indexes it in `.eh_frame_hdr`.
//!
//! In an output section of that name, the FDEs of dropped or empty code go, equal CIEs merge, padding is trimmed and only
//! the last terminator stays. Anywhere else the inputs are copied whole.

use std::hash::Hash;

use hashbrown::HashMap;
use rayon::prelude::*;
use tsugi_dwarf::cfi::{self, CODE_FIELD};
use tsugi_layout::{FileId, Layout, SectionId, State, Switch, align_up};

use crate::addresses::{Addresses, Cuts, Edit, Edits};
use crate::format::{Relocation, swap_records};
use crate::image::Image;
use crate::inputs::{Inputs, Place, Role, SymbolId};
use crate::select::{FrameTable, Frames, Record, RecordKind, STUB_FDE_OFFSET, StubFrames};

/// `DW_EH_PE_omit`
const OMITTED: u8 = 0xff;
const TERMINATOR_SIZE: u64 = 4;
/// lld sets the records of one object right behind those of another.
pub const LLD_ALIGNMENT: u64 = 4;

/// What a CIE's relocation refers to.
#[derive(PartialEq, Eq, Hash)]
enum Referent {
    Global(SymbolId),
    Local(Option<SectionId>, u64),
}

impl FrameTable {
    fn kept_fdes(&self) -> impl Iterator<Item = (&Record, u32)> {
        self.records.iter().filter_map(|record| match record.kind {
            RecordKind::Fde { cie, .. } if record.is_kept => Some((record, cie)),
            _ => None,
        })
    }

    /// Such an FDE would hide that of the next function, which has the same address.
    fn covers_nothing(&self, fde: &Record, data: &[u8]) -> bool {
        let size = usize::from(fde.field_size);
        let field = fde.range.start as usize + CODE_FIELD as usize + size;
        size != 0
            && data[..fde.range.end as usize].get(field..field + size).is_some_and(|length| length == &[0; 8][..size])
            && self.relocations_of(fde).iter().all(|relocation| relocation.offset != field as u64)
    }

    /// Gives padding back where an FDE with 8-byte fields needs it to stay aligned.
    fn align_wide_records(&mut self) {
        let (mut offset, mut earlier_padding) = (0, None::<&mut u32>);
        for record in self.records.iter_mut().filter(|record| record.is_kept) {
            if record.field_size == 8
                && matches!(record.kind, RecordKind::Fde { .. })
                && offset % 8 == 4
                && let Some(padding @ 4..) = earlier_padding
            {
                (*padding, offset) = (*padding - 4, offset + 4);
            }
            offset += record.range.end - record.range.start - record.padding;
            earlier_padding = Some(&mut record.padding);
        }
    }

    /// Keeps the FDEs of placed code, and their CIEs.
    fn choose(&mut self, inputs: &Inputs, state: &State) {
        self.is_edited = true;
        let (data, machine) = (inputs.bodies[self.section].data, inputs.target.for_dwarf());
        self.records.iter_mut().for_each(|record| record.is_kept = false);
        for index in 0..self.records.len() {
            if let RecordKind::Fde { cie, code: Some(code) } = self.records[index].kind
                && state.positions[code].output.is_some()
                && !self.covers_nothing(&self.records[index], data)
            {
                let [own, shared] = [index, cie as usize].map(|index| {
                    &data[self.records[index].range.start as usize..self.records[index].range.end as usize]
                });
                let parsed = || cfi::Cie::parse(shared, machine);
                if !std::mem::replace(&mut self.records[cie as usize].is_kept, true) {
                    self.records[cie as usize].padding = parsed().map_or(0, |cie| cie.padding());
                }
                (self.records[index].is_kept, self.records[index].padding) =
                    (true, own.ends_with(&[0; 4]).then(parsed).flatten().map_or(0, |cie| cie.padding_of_fde(own)));
            }
        }
    }
}

impl Frames {
    fn table(&self, inputs: &Inputs, id: SectionId) -> Option<&FrameTable> {
        self.tables[inputs.sections[id].file].iter().find(|table| table.section == id && table.is_edited)
    }

    /// Cuts the records that go. Returns each section's new size, which the first layout does not see yet.
    pub fn edit(&mut self, inputs: &Inputs, layout: &Layout, edits: &mut Edits) -> Vec<(SectionId, u64)> {
        let follows_lld = layout.program.dialect.has(Switch::FrameRecords);
        let anywhere = || inputs.with_role(Role::EhFrame).find_map(|id| layout.state.positions[id].output);
        let Some(output) = (if follows_lld { anywhere() } else { layout.present_output_named(".eh_frame") }) else {
            return Vec::new();
        };
        let in_output = self
            .tables
            .par_iter_mut()
            .flatten()
            .filter(|table| layout.state.positions[table.section].output == Some(output));
        in_output.for_each(|table| {
            table.choose(inputs, &layout.state);
            if follows_lld {
                table.records.iter_mut().for_each(|record| record.padding = 0);
            }
        });
        self.of_stubs.retain(|own| layout.state.positions[own.records].output == Some(output));
        self.unindexed = self.unreadable.iter().copied().find(|&id| layout.state.positions[id].output == Some(output));
        let members: Vec<SectionId> =
            layout.inputs_of(output).filter(|&id| !follows_lld || inputs.bodies[id].role == Role::EhFrame).collect();
        self.first = members.first().copied().filter(|_| follows_lld);
        let mut first_cies = HashMap::new();
        for &id in &members {
            let file = inputs.sections[id].file;
            let Some(table) = self.tables[file].iter_mut().find(|table| table.section == id) else { continue };
            for index in table.others.iter().map(|&index| index as usize) {
                let record = &table.records[index];
                match record.kind {
                    RecordKind::Terminator => {
                        table.records[index].is_kept = members.last() == Some(&id)
                            && table.records.get(index + 1).is_none_or(|next| next.kind != RecordKind::Terminator)
                    }
                    RecordKind::Cie(_, start) if record.is_kept => {
                        let bytes =
                            &inputs.bodies[id].data[start as usize + 4..(record.range.end - record.padding) as usize];
                        let referents: Vec<_> = table
                            .relocations_of(record)
                            .iter()
                            .map(|relocation| referent(inputs, file, relocation))
                            .collect();
                        let (section, offset) = *first_cies.entry((bytes, referents)).or_insert((id, start));
                        table.records[index].kind = RecordKind::Cie(section, offset);
                        table.records[index].is_kept = (section, offset) == (id, start);
                    }
                    _ => {}
                }
            }
            if table.others.iter().any(|&index| table.records[index as usize].field_size == 8) {
                table.align_wide_records();
            }
        }
        let cut = |record: &Record| {
            if record.is_kept { record.range.end - record.padding } else { record.range.start }.into()
                ..record.range.end.into()
        };
        let cuts_of = |&id: &SectionId| Some(Cuts::new(self.table(inputs, id)?.records.iter().map(cut)));
        let mut sizes = Vec::new();
        for (&id, cuts) in members.iter().zip(members.par_iter().map(cuts_of).collect::<Vec<_>>()) {
            sizes.push((id, inputs.sections[id].size - cuts.as_ref().map_or(0, Cuts::total)));
            cuts.into_iter().for_each(|cuts| edits.set(id, Edit::Cut(cuts)));
        }
        if follows_lld {
            let is_open =
                |table: &FrameTable| table.records.last().is_none_or(|last| last.kind != RecordKind::Terminator);
            self.terminated = members.last().copied().filter(|&id| self.table(inputs, id).is_some_and(is_open));
            if let Some((_, size)) = sizes.last_mut().filter(|_| self.terminated.is_some()) {
                *size += TERMINATOR_SIZE;
            }
        }
        // Zeros between two sections would read as a terminator, so each but the last is padded from within.
        let last = sizes.iter().rposition(|&(_, size)| size > TERMINATOR_SIZE).unwrap_or(0);
        let alignment = if follows_lld { LLD_ALIGNMENT } else { layout.state.outputs[output].alignment() };
        sizes[..last].iter_mut().for_each(|(_, size)| *size = align_up(*size, alignment));
        sizes
    }

    /// Completes an edited section whose kept records have been copied to `out`.
    pub fn patch(&self, id: SectionId, addresses: &Addresses<'_>, out: &mut [u8]) {
        let (Some(table), Some(cuts)) = (self.table(addresses.inputs, id), addresses.edits.cuts(id)) else { return };
        let order = addresses.inputs.target.order;
        let mut set = |offset: u64, value: u64| out[offset as usize..][..4].copy_from_slice(&order.u32(value as u32));
        let own_address = addresses.state.address_of(id).unwrap_or(0);
        for (record, cie) in table.kept_fdes() {
            let RecordKind::Cie(section, offset) = table.records[cie as usize].kind else { continue };
            let field = cuts.start(record.range.start.into()) + 4;
            set(field, (own_address + field).wrapping_sub(addresses.of_offset(section, offset.into()).unwrap_or(0)));
        }
        // Each record reaches to the next, and the last to the section's end.
        let mut end = addresses.inputs.sections[id].size;
        if self.terminated == Some(id) {
            end -= TERMINATOR_SIZE;
            set(end, 0);
        }
        for record in table.records.iter().rev().filter(|record| record.is_kept) {
            let start = cuts.start(record.range.start.into());
            set(start, if record.kind == RecordKind::Terminator { 0 } else { end - start - 4 });
            end = start;
        }
    }

    fn edited(&self) -> impl ParallelIterator<Item = &FrameTable> {
        self.tables.par_iter().flatten().filter(|table| table.is_edited)
    }

    pub fn header_size(&self) -> u64 {
        if self.unindexed.is_some() {
            return 8;
        }
        12 + 8 * (self.edited().map(|table| table.kept_fdes().count()).sum::<usize>() + self.of_stubs.len()) as u64
    }

    /// Writes `.eh_frame_hdr`: where `.eh_frame` is, and its FDEs sorted by the address of their code.
    pub fn write_header(
        &self,
        own_address: u64,
        frames_address: u64,
        image: &Image<'_>,
        out: &mut [u8],
    ) -> Result<(), &'static str> {
        let addresses = &image.addresses;
        let relative = |address: u64| {
            let distance = address.wrapping_sub(own_address);
            if addresses.inputs.target.is_64 { i32::try_from(distance as i64).ok() } else { Some(distance as i32) }
        };
        let entries_of = |table: &FrameTable| -> Vec<Option<[i32; 2]>> {
            let file = addresses.inputs.sections[table.section].file;
            let entry = |(record, _): (&Record, u32)| {
                let code = table
                    .relocations_of(record)
                    .iter()
                    .find(|relocation| relocation.offset == u64::from(record.range.start + CODE_FIELD))?;
                let addend = addresses.inputs.addend(table.section, code).ok()?;
                let target = image.address_of(file, code.symbol, addend);
                Some([
                    relative(target.wrapping_add_signed(addend))?,
                    relative(addresses.of_offset(table.section, record.range.start.into())?)?,
                ])
            };
            table.kept_fdes().map(entry).collect()
        };
        const TOO_FAR: &str = "`.eh_frame_hdr` is more than 2 GiB away from code or from `.eh_frame`";
        let indexed = self.edited().filter(|_| self.unindexed.is_none());
        let mut entries: Vec<[i32; 2]> = indexed.flat_map_iter(entries_of).collect::<Option<_>>().ok_or(TOO_FAR)?;
        for &StubFrames { stubs, records } in self.of_stubs.iter().filter(|_| self.unindexed.is_none()) {
            let [code, fde] = [(stubs, 0), (records, STUB_FDE_OFFSET.into())]
                .map(|(id, offset)| relative(addresses.of_offset(id, offset)?));
            entries.push([code.ok_or(TOO_FAR)?, fde.ok_or(TOO_FAR)?]);
        }
        if addresses.inputs.target.is_64 {
            entries.par_sort_unstable();
        } else {
            // A distance may wrap around the address space, and unwinders compare addresses.
            entries.par_sort_unstable_by_key(|&[code, fde]| ((own_address as u32).wrapping_add_signed(code), fde));
        }
        // Version 1; then the encodings of the pointer (relative), the count (plain) and the table (from this section).
        let [count, table] = if self.unindexed.is_some() { [OMITTED; 2] } else { [0x03, 0x3b] };
        let head = [relative(frames_address.wrapping_sub(4)).ok_or(TOO_FAR)?, entries.len() as i32];
        let Some((encodings, words)) = out.split_first_chunk_mut() else { return Ok(()) };
        *encodings = [1, 0x1b, count, table];
        for (field, value) in words.chunks_exact_mut(4).zip(head.iter().chain(entries.as_flattened())) {
            field.copy_from_slice(&value.to_le_bytes());
        }
        if addresses.inputs.target.order.is_big() {
            swap_records(words, &[4]);
        }
        Ok(())
    }
}

fn referent(inputs: &Inputs, file: FileId, relocation: &Relocation) -> (Referent, i64) {
    let definition = inputs.definition(file, relocation.symbol);
    let section = if let Place::Section(section) = definition.place { Some(section) } else { None };
    (
        inputs.files[file]
            .global(relocation.symbol)
            .map_or(Referent::Local(section, definition.value), Referent::Global),
        relocation.addend,
    )
}
