//! `.eh_frame` and `.debug_frame`: the length of each function, and the steps between its changes to the frame.

use hashbrown::HashMap;
use tsugi_base::leb128;

use crate::cfi::{Cie, Flavour, Instruction, pointer_size};
use crate::code::{Address, Meaning};
use crate::editor::{Editor, in_units};
use crate::edits::Carried;
use crate::error::{Problem, Result};
use crate::exceptions::Table;
use crate::field::{Cursor, Field, fits, uleb128_size};
use crate::object::{FrameRow, Place, Width};

/// Adds the exception tables of rewritten functions to `tables`.
pub fn follow(editor: &mut Editor<'_, '_>, section: usize, flavour: Flavour, tables: &mut Vec<Table>) -> Result<()> {
    let (mut records, mut cies) = (editor.whole(section)?, HashMap::new());
    while !records.is_empty() {
        let mut record = records.unit()?;
        if record.body.is_empty() {
            continue;
        }
        editor.edits[section].measure(&record.length, record.body.offset()..record.body.end());
        let id = record.body.fixed(id_size(flavour, record.offset_size()))?;
        let Some(cie_place) = find_cie(editor, &id, flavour)? else { continue };
        let cie = match cies.get(&cie_place) {
            Some(&cie) => cie,
            None => *cies.entry(cie_place).or_insert(read_cie(editor, cie_place, flavour)?),
        };
        follow_fde(editor, record.body, &cie, tables)?;
    }
    Ok(())
}

fn id_size(flavour: Flavour, offset_size: u8) -> u8 {
    if flavour == Flavour::EhFrame { 4 } else { offset_size }
}

/// Keeps an FDE's pointer to its CIE right, and returns where it points. `None` if the record is a CIE.
fn find_cie(editor: &mut Editor<'_, '_>, id: &Field<'_>, flavour: Flavour) -> Result<Option<Place>> {
    let Place { section, offset } = id.place;
    let cie = match flavour {
        Flavour::DebugFrame if !id.is_constant() => return id.required_target().map(Some),
        Flavour::DebugFrame if id.stored == u64::MAX >> (64 - 8 * id.size) => return Ok(None),
        Flavour::EhFrame if id.distance()? == 0 => return Ok(None),
        Flavour::DebugFrame => id.stored,
        Flavour::EhFrame => offset.wrapping_sub(id.distance()?),
    };
    editor.edits[section].measure(id, if flavour == Flavour::EhFrame { cie..offset } else { 0..cie });
    Ok(Some(Place { section, offset: cie }))
}

fn read_cie<'o>(editor: &Editor<'_, 'o>, place: Place, flavour: Flavour) -> Result<Cie<'o>> {
    let mut record = editor.cursor(place)?.unit()?;
    record.body.skip(id_size(flavour, record.offset_size()).into())?;
    let cie = Cie::parse_body(record.body.rest(), editor.object.machine).filter(Cie::stands_still);
    cie.ok_or(Problem::Unsupported("an unknown kind of CIE").at(place))
}

fn follow_fde<'o>(
    editor: &mut Editor<'_, 'o>,
    mut body: Cursor<'o>,
    cie: &Cie<'_>,
    tables: &mut Vec<Table>,
) -> Result<()> {
    let Some(function) = editor.address(&body.fixed(cie.pointer_size)?, Meaning::Exact)? else { return Ok(()) };
    editor.distance(&body.fixed(cie.pointer_size)?, function, Meaning::Exact)?;
    if cie.has_augmentation {
        let length = body.number()?;
        let mut data = body.split(length)?;
        if let Some(encoding) = cie.lsda_encoding {
            let size = pointer_size(encoding, editor.object.machine);
            let size = size.filter(|_| !gimli::DwEhPe(encoding).is_indirect());
            let pointer =
                data.fixed(size.ok_or(Problem::Unsupported("an unusual pointer encoding").at(data.place()))?)?;
            if !pointer.is_constant() || pointer.stored != 0 {
                tables.push(Table { place: pointer.required_target()?, function });
            }
        }
    }
    let (section, end) = (body.place().section, body.end());
    let before = editor.edits[section].growth();
    follow_instructions(editor, body, cie, function)?;
    // The next record must stay aligned.
    let edits = &mut editor.edits[section];
    let padding = (before - edits.growth()).rem_euclid(if editor.object.machine.address_size == 8 { 8 } else { 4 });
    if padding != 0 {
        edits.replace(end..end, &[gimli::DW_CFA_nop.0; 8][..padding as usize], Carried::Nothing);
    }
    Ok(())
}

fn follow_instructions<'o>(
    editor: &mut Editor<'_, 'o>,
    mut rest: Cursor<'o>,
    cie: &Cie<'_>,
    mut at: Address,
) -> Result<()> {
    while !rest.is_empty() {
        let (place, mut ahead) = (rest.place(), rest.clone());
        match ahead.read(|bytes| cie.read_instruction(bytes))? {
            Instruction::Nop | Instruction::Rule => rest = ahead,
            Instruction::SetLocation => {
                rest.skip(1)?;
                let address = editor.address(&rest.fixed(cie.pointer_size)?, Meaning::Exact)?;
                at = address.ok_or(Problem::UnexpectedReference.at(place))?;
            }
            Instruction::Advance(width) => {
                rest.skip((width != Width::Bits6).into())?;
                let step = rest.field(width)?;
                let to = editor.reach(&step, at, cie.code_alignment, Meaning::AfterInstruction)?;
                let rows = editor.object.sections[to.section].frame_rows;
                let row = rows.get(rows.partition_point(|row| row.new.end < to.new));
                let row = row.filter(|row| row.new.end == to.new && row.new.start >= at.new);
                let stop = Address { new: row.map_or(to.new, |row| row.new.start), ..to };
                let distance = editor.span(&step, at, stop, cie.code_alignment)?;
                store_advance(editor, place, &step, distance)?;
                if let Some(row) = row {
                    let behind = step.range().end;
                    let bytes = row_bytes(row, in_units(row.new.end - row.new.start, cie.code_alignment, place)?);
                    editor.edits[place.section].replace(behind..behind, &bytes, Carried::Nothing);
                }
                at = to;
            }
        }
    }
    Ok(())
}

/// `length` is that of one instruction, in the CIE's units.
fn row_bytes(row: &FrameRow, length: u64) -> Vec<u8> {
    let set_size = |size: u32| {
        let mut bytes = vec![gimli::DW_CFA_def_cfa_offset.0; 1 + uleb128_size(size.into()) as usize];
        leb128::write_padded(&mut bytes[1..], u64::from(size));
        bytes
    };
    [set_size(row.size), vec![gimli::DW_CFA_advance_loc.0 | length as u8], set_size(row.size_otherwise)].concat()
}

fn store_advance(editor: &mut Editor<'_, '_>, instruction: Place, step: &Field<'_>, distance: u64) -> Result<()> {
    let has_room = if step.width == Width::Bits6 { distance < 0x40 } else { fits(distance, step.size) };
    let forms = [(gimli::DW_CFA_advance_loc1, 1u8), (gimli::DW_CFA_advance_loc2, 2), (gimli::DW_CFA_advance_loc4, 4)];
    match forms.into_iter().find(|&(_, size)| !has_room && fits(distance, size.into())) {
        Some((opcode, size)) => editor.widen(instruction.offset, step, opcode.0, Width::Bytes(size), distance),
        None => editor.store(step, distance)?,
    }
    Ok(())
}
