//! Call frame information: a list of CIEs, which hold what functions share, and FDEs, which describe one function each.
//!
//! gimli reads it in a linked program, where pointers have values, and does not say where a field or an instruction
//! stands. This reads it in an object, and says only that. Splitting a section costs two loads for each record.

use std::ops::Range;

use gimli::{DwCfa, DwEhPe, Endianity, Reader};

use crate::field::Bytes;
use crate::object::{Machine, Width};

/// Where an FDE in `.eh_frame` holds the address of its code. The length of the code follows.
pub const CODE_FIELD: u32 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flavour {
    EhFrame,
    DebugFrame,
}

/// A record of `.eh_frame`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// With its length field.
    pub range: Range<u32>,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Cie,
    /// With the offset at which its CIE is said to start.
    Fde {
        cie: u32,
    },
    Terminator,
}

impl Record {
    /// The record that starts at an offset; the next starts at its end. `None` if it is damaged or has a 64-bit length.
    #[inline]
    pub fn at(section: &[u8], start: u32, machine: Machine) -> Option<Self> {
        let word = |offset: u32| Some(machine.endian().read_u32(section.get(offset as usize..)?.first_chunk::<4>()?));
        let (length, body) = (word(start)?, start.checked_add(4)?);
        let end = body.checked_add(length).filter(|&end| end as usize <= section.len())?;
        let kind = match length {
            0 => Kind::Terminator,
            1..12 => return None,
            _ => match word(body)? {
                0 => Kind::Cie,
                distance => Kind::Fde { cie: body.checked_sub(distance)? },
            },
        };
        Some(Self { range: start..end, kind })
    }
}

/// The size of a pointer in one of the `DW_EH_PE_` encodings. `None` if it depends on its value or its address.
pub fn pointer_size(encoding: u8, machine: Machine) -> Option<u8> {
    let sizes = [Some(machine.address_size), None, Some(2), Some(4), Some(8)];
    sizes.get(usize::from(encoding & 7))?.filter(|_| DwEhPe(encoding) != gimli::DW_EH_PE_aligned)
}

#[derive(Clone, Copy)]
pub struct Cie<'c> {
    /// The size of the address, and of the length, in its FDEs.
    pub pointer_size: u8,
    /// The unit of `DW_CFA_advance_loc`.
    pub(crate) code_alignment: u64,
    pub(crate) has_augmentation: bool,
    /// How its FDEs point to their exception tables, if they do.
    pub(crate) lsda_encoding: Option<u8>,
    instructions: Bytes<'c>,
}

fn block<'b>(bytes: &mut Bytes<'b>) -> gimli::Result<Bytes<'b>> {
    let length = bytes.read_uleb128()?;
    bytes.split(usize::try_from(length).unwrap_or(usize::MAX))
}

impl<'c> Cie<'c> {
    /// Reads a whole record of `.eh_frame`. `None` if it is not understood.
    pub fn parse(record: &'c [u8], machine: Machine) -> Option<Self> {
        Self::parse_body(Bytes::new(record.get(8..)?, machine.endian()), machine)
    }

    /// Reads from the version on.
    pub(crate) fn parse_body(mut rest: Bytes<'c>, mut machine: Machine) -> Option<Self> {
        let version = rest.read_u8().ok()?;
        let letters = rest.read_null_terminated_slice().ok()?.slice();
        if version == 4 {
            machine.address_size = rest.read_address_size().ok()?;
            rest.read_u8().ok().filter(|&segment_size| segment_size == 0)?;
        }
        let code_alignment = rest.read_uleb128().ok()?;
        // The data alignment, and the return address register.
        rest.skip_leb128().and_then(|()| if version == 1 { rest.skip(1) } else { rest.skip_leb128() }).ok()?;
        let has_augmentation = letters.first() == Some(&b'z');
        let mut data = if has_augmentation { block(&mut rest) } else { rest.split(0) }.ok()?;
        let (mut size, mut lsda_encoding) = (machine.address_size, None);
        for letter in letters {
            match letter {
                b'R' => size = pointer_size(data.read_u8().ok()?, machine)?,
                b'L' => lsda_encoding = Some(data.read_u8().ok()?).filter(|&it| DwEhPe(it) != gimli::DW_EH_PE_omit),
                b'P' => pointer_size(data.read_u8().ok()?, machine).and_then(|size| data.skip(size.into()).ok())?,
                b'z' | b'S' | b'B' | b'G' => {}
                _ => return None,
            }
        }
        Some(Self { pointer_size: size, code_alignment, has_augmentation, lsda_encoding, instructions: rest })
    }

    /// The whole words of no-operations that end the CIE, in bytes. Zero if its instructions are not understood.
    pub fn padding(&self) -> u32 {
        self.trailing(self.instructions).unwrap_or(0)
    }

    /// The same for a whole record of `.eh_frame` that is one of its FDEs.
    #[inline]
    pub fn padding_of_fde(&self, record: &[u8]) -> u32 {
        let padding = || {
            let behind_range = record.get(CODE_FIELD as usize + 2 * usize::from(self.pointer_size)..)?;
            let mut rest = Bytes::new(behind_range, self.instructions.endian());
            if self.has_augmentation {
                block(&mut rest).ok()?;
            }
            self.trailing(rest).ok()
        };
        record.ends_with(&[0; 4]).then(padding).flatten().unwrap_or(0)
    }

    /// A zero may be an operand too, so the instructions must be read.
    fn trailing(&self, mut rest: Bytes<'_>) -> gimli::Result<u32> {
        let mut padding = rest.len();
        while !rest.is_empty() {
            if self.read_instruction(&mut rest)? != Instruction::Nop {
                padding = rest.len();
            }
        }
        Ok(padding as u32 & !3)
    }

    /// Whether its own instructions are understood, and all apply to the first address of an FDE.
    pub(crate) fn stands_still(&self) -> bool {
        let mut rest = self.instructions;
        std::iter::from_fn(|| (!rest.is_empty()).then(|| self.read_instruction(&mut rest)))
            .all(|instruction| matches!(instruction, Ok(Instruction::Nop | Instruction::Rule)))
    }

    #[inline]
    pub(crate) fn read_instruction(&self, rest: &mut Bytes<'_>) -> gimli::Result<Instruction> {
        let opcode = rest.read_u8()?;
        let (numbers, has_block) = match DwCfa(if opcode < 0x40 { opcode } else { opcode & 0xc0 }) {
            gimli::DW_CFA_nop => return Ok(Instruction::Nop),
            gimli::DW_CFA_set_loc => return rest.skip(self.pointer_size.into()).map(|()| Instruction::SetLocation),
            gimli::DW_CFA_advance_loc => return Ok(Instruction::Advance(Width::Bits6)),
            gimli::DW_CFA_advance_loc1 | gimli::DW_CFA_advance_loc2 | gimli::DW_CFA_advance_loc4 => {
                let size = 1 << (opcode - gimli::DW_CFA_advance_loc1.0);
                return rest.skip(size.into()).map(|()| Instruction::Advance(Width::Bytes(size)));
            }
            gimli::DW_CFA_restore
            | gimli::DW_CFA_remember_state
            | gimli::DW_CFA_restore_state
            | gimli::DW_CFA_GNU_window_save => (0, false),
            gimli::DW_CFA_offset
            | gimli::DW_CFA_restore_extended
            | gimli::DW_CFA_undefined
            | gimli::DW_CFA_same_value
            | gimli::DW_CFA_def_cfa_register
            | gimli::DW_CFA_def_cfa_offset
            | gimli::DW_CFA_def_cfa_offset_sf
            | gimli::DW_CFA_GNU_args_size => (1, false),
            gimli::DW_CFA_offset_extended
            | gimli::DW_CFA_register
            | gimli::DW_CFA_def_cfa
            | gimli::DW_CFA_offset_extended_sf
            | gimli::DW_CFA_def_cfa_sf
            | gimli::DW_CFA_val_offset
            | gimli::DW_CFA_val_offset_sf
            | gimli::DW_CFA_GNU_negative_offset_extended => (2, false),
            gimli::DW_CFA_def_cfa_expression => (0, true),
            gimli::DW_CFA_expression | gimli::DW_CFA_val_expression => (1, true),
            unknown => return Err(gimli::Error::UnknownCallFrameInstruction(unknown)),
        };
        (0..numbers).try_for_each(|_| rest.skip_leb128())?;
        if has_block {
            block(rest)?;
        }
        Ok(Instruction::Rule)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Instruction {
    Nop,
    Advance(Width),
    SetLocation,
    /// It says where the frame or a register is.
    Rule,
}

#[cfg(test)]
mod tests {
    use super::{Cie, Kind, Record};
    use crate::Machine;

    const MACHINE: Machine = Machine { address_size: 8, is_big_endian: false };
    /// `zR` with 4-byte relative pointers, `DW_CFA_def_cfa` with the offset 0, and four no-operations.
    const CIE: &[u8] = b"\x14\0\0\0\0\0\0\0\x01zR\0\x01\x7c\x01\x01\x1b\x0c\x02\0\0\0\0\0";
    /// An advance of four bytes by 1, whose three zeros are no padding, and two no-operations.
    const FDE: &[u8] = b"\x14\0\0\0\x1c\0\0\0\0\0\0\0\x08\0\0\0\0\x04\x01\0\0\0\0\0";

    #[test]
    fn a_section_splits_into_its_records() {
        let section = [CIE, FDE, &[0; 4]].concat();
        let at = |start| Record::at(&section, start, MACHINE).map(|record| (record.range.end, record.kind));
        assert_eq!(
            [0, 24, 48].map(at),
            [(24, Kind::Cie), (48, Kind::Fde { cie: 0 }), (52, Kind::Terminator)].map(Some)
        );
        assert_eq!(Record::at(&CIE[..23], 0, MACHINE), None);
        assert_eq!(Record::at(FDE, 0, MACHINE), None);
    }

    #[test]
    fn operands_that_are_zero_are_no_padding() {
        let cie = Cie::parse(CIE, MACHINE).unwrap();
        assert_eq!((cie.pointer_size, cie.padding()), (4, 4));
        assert_eq!([cie.padding_of_fde(FDE), cie.padding_of_fde(&[FDE, &[0; 4]].concat())], [0, 4]);
    }
}
