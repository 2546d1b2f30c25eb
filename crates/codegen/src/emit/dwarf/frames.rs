//! `.debug_frame`. gimli's table of frames writes lengths and steps as numbers, which relaxation would falsify, so this
//! lays the entries out itself, with a pair of relocations for each.

use gimli::LittleEndian;
use gimli::constants::*;
use gimli::write::{EndianVec, Result, Writer};

use crate::debug::Description;
use crate::emit::data::{Data, Sum};
use crate::ir::GlobalId;
use crate::register::Reg;
use crate::symbol::Symbol;

pub const SECTION: &str = ".debug_frame";
/// Saved registers lie at multiples of this.
const DATA_FACTOR: i32 = -4;

struct Table {
    bytes: EndianVec<LittleEndian>,
    pointers: Vec<(u32, Sum)>,
}

pub fn section(functions: &[(GlobalId, &Description)]) -> Result<Data> {
    let mut table = Table { bytes: EndianVec::new(LittleEndian), pointers: Vec::new() };
    if !functions.is_empty() {
        table.entry(Table::common_information)?;
    }
    for &(id, description) in functions {
        table.entry(|table| table.frame_description(id, description))?;
    }
    Ok(Data { size: table.bytes.len() as u32, bytes: table.bytes.into_vec(), pointers: table.pointers })
}

impl Table {
    fn entry(&mut self, fill: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let start = self.bytes.len();
        self.bytes.write_u32(0)?;
        fill(self)?;
        while !self.bytes.len().is_multiple_of(4) {
            self.bytes.write_u8(DW_CFA_nop.0)?;
        }
        self.bytes.write_u32_at(start, (self.bytes.len() - start - 4) as u32)
    }

    fn word(&mut self, plus: Symbol, minus: Option<Symbol>) -> Result<()> {
        self.pointers.push((self.bytes.len() as u32, Sum { plus: Some(plus), minus, addend: 0 }));
        self.bytes.write_u32(0)
    }

    fn common_information(&mut self) -> Result<()> {
        const VERSION: u8 = 3;
        const NO_AUGMENTATION: u8 = 0;
        const CODE_FACTOR: u8 = 1;
        self.bytes.write_u32(u32::MAX)?;
        self.bytes.write(&[VERSION, NO_AUGMENTATION, CODE_FACTOR])?;
        self.bytes.write_sleb128(DATA_FACTOR.into())?;
        self.bytes.write(&[Reg::RA.0 as u8, DW_CFA_def_cfa.0, Reg::SP.0 as u8, 0])
    }

    fn frame_description(&mut self, id: GlobalId, description: &Description) -> Result<()> {
        let place = |label| Symbol::Place(id, label);
        let (mut since, mut state) = (description.extent.start, description.layout.states[0]);
        self.word(Symbol::Section(SECTION), None)?;
        self.word(place(since), None)?;
        self.word(place(description.extent.end), Some(place(since)))?;
        for &(label, next) in &description.unwinding {
            self.bytes.write_u8(DW_CFA_advance_loc4.0)?;
            self.word(place(label), Some(place(since)))?;
            if (next.base, next.offset) != (state.base, state.offset) {
                self.bytes.write(&[DW_CFA_def_cfa.0, next.base.0 as u8])?;
                self.bytes.write_uleb128(next.offset as u64)?;
            }
            for &(register, offset) in &description.layout.saved {
                match [state, next].map(|state| state.saved & register.bit() != 0) {
                    [false, true] => {
                        self.bytes.write_u8(DW_CFA_offset.0 | register.0 as u8)?;
                        self.bytes.write_uleb128((offset / DATA_FACTOR) as u64)?;
                    }
                    [true, false] => self.bytes.write_u8(DW_CFA_restore.0 | register.0 as u8)?,
                    _ => {}
                }
            }
            (since, state) = (label, next);
        }
        Ok(())
    }
}
