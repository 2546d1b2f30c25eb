//! Splits `.eh_frame` into its records: CIEs, which hold what functions share, and FDEs, which describe one function each.

use std::ops::Range;

use rayon::prelude::*;
use tsugi_base::IdVec;
use tsugi_dwarf::cfi::{self, CODE_FIELD};
use tsugi_layout::{FileId, SectionId};

use crate::format::Relocation;
use crate::inputs::{FileTable, Inputs, Place, Role};

#[derive(Clone)]
pub struct Record {
    pub range: Range<u32>,
    /// Indexes into the section's relocations.
    pub relocations: Range<u32>,
    pub kind: RecordKind,
    pub is_kept: bool,
    /// How many whole words of no-operation padding end it, in bytes.
    pub padding: u32,
    /// The size of an FDE's address and length. A CIE has that of its FDEs, or zero if it is not understood.
    pub field_size: u8,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RecordKind {
    /// With the section and offset of the equal CIE that stands for it.
    Cie(SectionId, u32),
    /// With the index of its CIE among the section's records.
    Fde {
        cie: u32,
        code: Option<SectionId>,
    },
    Terminator,
}

#[derive(Clone)]
pub struct FrameTable {
    pub section: SectionId,
    pub records: Vec<Record>,
    /// The indexes of the few records that are not FDEs.
    pub others: Vec<u32>,
    /// The relocations, by offset.
    pub relocations: Vec<Relocation>,
    pub is_edited: bool,
}

/// A table of stubs, and the linker's own section of `.eh_frame` that has a CIE and an FDE for it.
#[derive(Clone, Copy)]
pub struct StubFrames {
    pub stubs: SectionId,
    pub records: SectionId,
}

pub const STUB_FDE_OFFSET: u32 = 24;

#[derive(Clone)]
pub struct Frames {
    /// The parsed `.eh_frame` sections of each file.
    pub tables: IdVec<FileId, Vec<FrameTable>>,
    /// Those that are damaged, have 64-bit lengths or describe code outside their file, sorted. They are copied whole.
    pub unreadable: Vec<SectionId>,
    /// One of those that is in the output's `.eh_frame`. A table of the others' FDEs would hide its own.
    pub unindexed: Option<SectionId>,
    /// Where the records start, if that need not be the start of an output section `.eh_frame`.
    pub first: Option<SectionId>,
    /// The section that has grown by a terminator.
    pub terminated: Option<SectionId>,
    pub of_stubs: Vec<StubFrames>,
}

fn parse(inputs: &Inputs, section: SectionId) -> Option<FrameTable> {
    let (data, file) = (inputs.bodies[section].data, inputs.sections[section].file);
    let machine = inputs.target.for_dwarf();
    let mut relocations = Vec::with_capacity(inputs.relocations(section).count());
    relocations.extend(inputs.relocations(section).iter());
    relocations.sort_by_key(|relocation| relocation.offset);
    let mut records: Vec<Record> = Vec::with_capacity(relocations.len() + 1);
    let (mut start, mut first_relocation, mut others) = (0u32, 0, Vec::<u32>::new());
    while (start as usize) < data.len() {
        let cfi::Record { range: Range { end, .. }, kind } = cfi::Record::at(data, start, machine)?;
        let count =
            relocations[first_relocation..].iter().take_while(|relocation| relocation.offset < end.into()).count();
        let own = &relocations[first_relocation..][..count];
        let kind = match kind {
            cfi::Kind::Terminator => RecordKind::Terminator,
            cfi::Kind::Cie => RecordKind::Cie(section, start),
            cfi::Kind::Fde { cie: cie_start } => {
                let position = others.binary_search_by_key(&cie_start, |&other| records[other as usize].range.start);
                let cie = others[position.ok()?] as usize;
                matches!(records[cie].kind, RecordKind::Cie(..)).then_some(())?;
                let relocation = own.iter().find(|relocation| relocation.offset == u64::from(start + CODE_FIELD))?;
                // The file's own definition counts: where its group lost, the winner has an FDE too.
                let symbol = inputs.files[file].object.symbol(relocation.symbol);
                let code = match inputs.definition_in(file, &symbol).place {
                    Place::Section(code) => Some(code),
                    // `-r` leaves no symbol where it has dropped the code.
                    Place::Absolute if relocation.symbol != 0 => return None,
                    _ => None,
                };
                RecordKind::Fde { cie: cie as u32, code }
            }
        };
        let field_size = match kind {
            RecordKind::Cie(..) => {
                cfi::Cie::parse(&data[start as usize..end as usize], machine).map_or(0, |cie| cie.pointer_size)
            }
            RecordKind::Fde { cie, .. } => records[cie as usize].field_size,
            RecordKind::Terminator => 0,
        };
        others.extend((!matches!(kind, RecordKind::Fde { .. })).then_some(records.len() as u32));
        records.push(Record {
            range: start..end,
            relocations: first_relocation as u32..(first_relocation + count) as u32,
            kind,
            is_kept: true,
            padding: 0,
            field_size,
        });
        (start, first_relocation) = (end, first_relocation + count);
    }
    Some(FrameTable { section, records, others, relocations, is_edited: false })
}

impl FrameTable {
    pub fn relocations_of(&self, record: &Record) -> &[Relocation] {
        &self.relocations[record.relocations.start as usize..record.relocations.end as usize]
    }
}

impl Frames {
    pub fn parse(inputs: &Inputs) -> Self {
        let of_file = |table: &FileTable| -> (Vec<FrameTable>, Vec<SectionId>) {
            let (mut tables, mut unreadable) = (Vec::new(), Vec::new());
            for &id in table.unusual.iter().filter(|&&id| inputs.bodies[id].role == Role::EhFrame) {
                match parse(inputs, id) {
                    Some(table) => tables.push(table),
                    None => unreadable.push(id),
                }
            }
            (tables, unreadable)
        };
        let (tables, unreadable): (Vec<_>, Vec<_>) = inputs.tables.par_iter().map(of_file).unzip();
        Self {
            tables: tables.into(),
            unreadable: unreadable.concat(),
            unindexed: None,
            first: None,
            terminated: None,
            of_stubs: Vec::new(),
        }
    }

    /// What unwinding through each section of code needs: pairs of that section and a symbol index.
    pub fn references_in(&self, file: FileId) -> impl Iterator<Item = (SectionId, u32)> {
        self.tables[file].iter().flat_map(|table| {
            let fdes = table.records.iter().filter_map(|record| match record.kind {
                RecordKind::Fde { cie, code: Some(code) } => Some((code, record, &table.records[cie as usize])),
                _ => None,
            });
            fdes.flat_map(move |(code, fde, cie)| {
                let others = table
                    .relocations_of(fde)
                    .iter()
                    .filter(|relocation| relocation.offset > (fde.range.start + CODE_FIELD + 4).into());
                others.chain(table.relocations_of(cie)).map(move |relocation| (code, relocation.symbol))
            })
        })
    }
}
