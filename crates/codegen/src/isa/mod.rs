//! The instruction table: each instruction's encoding, and the patterns that select it.
//!
//! RV32I and M are written in the format that `--isa` reads, so a custom instruction is handled as they are.

mod parse;
mod pattern;

use std::sync::Arc;

use tsugi_base::diagnostics::{Provenance, Source};
use tsugi_base::{Id, IdVec, Result, define_id};

pub use self::pattern::{Match, Rules};
use crate::control::Test;
use crate::register::Reg;

define_id!(pub Opcode);

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Base,
    Multiply,
    Custom,
}

#[derive(Clone)]
pub struct Instruction {
    pub name: String,
    pub origin: Origin,
    pub encoding: Encoding,
}

#[derive(Clone, Default)]
pub struct Encoding {
    pub fixed_bits: u32,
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

/// The instructions that the back end places itself.
pub struct Named {
    pub add: Opcode,
    pub addi: Opcode,
    pub slli: Opcode,
    pub srli: Opcode,
    pub lui: Opcode,
    pub auipc: Opcode,
    pub jal: Opcode,
    pub jalr: Opcode,
    pub lw: Opcode,
    pub sw: Opcode,
    /// By the logarithm of the size: signed, then unsigned.
    pub loads: [[Opcode; 2]; 3],
    pub stores: [Opcode; 3],
    branches: [Opcode; 6],
}

impl Named {
    pub fn branch(&self, test: Test) -> Opcode {
        self.branches[test as usize]
    }
}

/// RV32I, the M extension, and any custom instructions.
pub struct Isa {
    pub(crate) instructions: IdVec<Opcode, Instruction>,
    pub(crate) named: Named,
    /// Without M, and with it.
    rules: [Rules; 2],
}

impl Default for Isa {
    fn default() -> Self {
        let (mut instructions, mut rules) = Default::default();
        for (text, origin) in [(include_str!("rv32i.isa"), Origin::Base), (include_str!("rv32m.isa"), Origin::Multiply)]
        {
            let source = Source { name: "built-in table".into(), provenance: Provenance::BuiltIn, text: text.into() };
            parse::table(&Arc::new(source), origin, &mut instructions, &mut rules)
                .expect("the built-in table is sound");
        }
        let find = |name| find(&instructions, name);
        let [add, addi, slli, srli, lui, auipc, jal, jalr, lw, sw] =
            ["add", "addi", "slli", "srli", "lui", "auipc", "jal", "jalr", "lw", "sw"].map(find);
        let loads = [["lb", "lbu"], ["lh", "lhu"], ["lw", "lw"]].map(|pair| pair.map(find));
        let (stores, branches) = (["sb", "sh", "sw"].map(find), ["beq", "bne", "blt", "bge", "bltu", "bgeu"].map(find));
        let named = Named { add, addi, slli, srli, lui, auipc, jal, jalr, lw, sw, loads, stores, branches };
        Self { instructions, named, rules }
    }
}

impl Isa {
    /// Adds the instructions of an `--isa` file. An error shows each mistake in its line.
    pub fn extend(&mut self, source: Source) -> Result<()> {
        parse::table(&Arc::new(source), Origin::Custom, &mut self.instructions, &mut self.rules)
    }

    pub(crate) fn rules(&self, has_multiply: bool) -> &Rules {
        &self.rules[usize::from(has_multiply)]
    }

    pub(crate) fn find(&self, name: &str) -> Opcode {
        find(&self.instructions, name)
    }
}

fn find(instructions: &[Instruction], name: &str) -> Opcode {
    Opcode::new(instructions.iter().position(|instruction| instruction.name == name).expect("the base table has it"))
}
