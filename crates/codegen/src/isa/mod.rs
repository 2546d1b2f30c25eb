//! The instructions that can be selected: the standard ones of `tsugi_machine_code`, and those that `--isa` describes.
//!
//! Both kinds get their patterns from text in one format, so a custom instruction is selected as the others are.

mod parse;
mod pattern;

use std::sync::Arc;

use tsugi_base::diagnostics::{Provenance, Source};
use tsugi_base::{IdVec, Result, define_id};
pub use tsugi_machine_code::riscv::Op as Standard;

use self::pattern::Table;
pub use self::pattern::{Match, Rules};
use crate::register::Reg;
use crate::target::Core;

define_id!(pub CustomId);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Opcode {
    Standard(Standard),
    Custom(CustomId),
}

#[derive(Clone)]
pub struct Custom {
    pub name: String,
    pub encoding: Encoding,
}

#[derive(Clone, Default)]
pub struct Encoding {
    fixed_bits: u32,
    fixed_mask: u32,
    /// The lowest bit of `rd`, `rs1`, `rs2` and `rs3`.
    pub registers: [Option<u32>; 4],
    pub immediate: Option<Immediate>,
}

#[derive(Clone, Default)]
pub struct Immediate {
    is_signed: bool,
    /// The bits of the value that the encoding holds.
    mask: u32,
    slices: Vec<Slice>,
}

#[derive(Clone, Copy)]
struct Slice {
    from_bit: u32,
    width: u32,
    to_bit: u32,
}

impl Immediate {
    pub fn holds(&self, value: i32) -> bool {
        let (kept, spare) = (value as u32 & self.mask, self.mask.leading_zeros());
        value == if self.is_signed { (kept << spare) as i32 >> spare } else { kept as i32 }
    }
}

impl Encoding {
    pub fn encode(&self, rd: Reg, [rs1, rs2, rs3]: [Reg; 3], value: i32) -> u32 {
        assert!(
            self.immediate.as_ref().is_none_or(|immediate| immediate.holds(value)),
            "immediate {value} does not fit"
        );
        let registers = self
            .registers
            .iter()
            .zip([rd, rs1, rs2, rs3])
            .map(|(bit, register)| bit.map_or(0, |bit| register.0 << bit));
        let slices = self.immediate.iter().flat_map(|immediate| &immediate.slices);
        let slices = slices.map(|slice| (value as u32 >> slice.from_bit & !0 >> (32 - slice.width)) << slice.to_bit);
        registers.chain(slices).fold(self.fixed_bits, |word, field| word | field)
    }
}

/// The standard instructions, and any custom ones.
pub struct Isa {
    pub(crate) custom: IdVec<CustomId, Custom>,
    rules: Table,
}

impl Default for Isa {
    fn default() -> Self {
        let mut isa = Self { custom: IdVec::default(), rules: Table::default() };
        let text = include_str!("standard.isa").into();
        let source = Source { name: "built-in table".into(), provenance: Provenance::BuiltIn, text };
        parse::standard_table(&Arc::new(source), &mut isa.rules).expect("the built-in table is sound");
        isa
    }
}

impl Isa {
    /// Adds the instructions of an `--isa` file. An error shows each mistake in its line.
    pub fn extend(&mut self, source: Source) -> Result<()> {
        parse::custom_table(&Arc::new(source), &mut self.custom, &mut self.rules)
    }

    pub(crate) fn rules(&self, core: Core) -> Rules<'_> {
        Rules { table: &self.rules, core }
    }
}
