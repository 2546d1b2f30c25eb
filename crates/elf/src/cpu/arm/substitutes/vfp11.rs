//! The VFP11 hands an operation on denormal numbers to support code, but only after the next instruction has started,
//! or in vector mode the next two. If those overwrite an operand, the support code reads the wrong value. The branch back
//! from a substitute keeps the two far enough apart.

use std::ops::Range;

use super::{Finding, Substitute};
use crate::format::load32;

/// A bit for each single-precision register. A double-precision one covers two.
type Registers = u64;

/// `reach` is how many instructions may start too early.
pub fn find(code: &[u8], run: Range<usize>, reach: usize) -> Vec<Finding> {
    let instructions: Vec<u32> = run.clone().step_by(4).map_while(|at| load32(&code[..run.end], at).ok()).collect();
    let finding = |(index, &instruction): (usize, &u32)| {
        let operands = operands_at_risk(instruction);
        let mut next = instructions[index + 1..].iter().take(reach);
        (operands != 0 && next.any(|&next| written_by(next) & operands != 0)).then(|| {
            let code = [instruction, 0].map(u32::to_le_bytes).concat();
            ((run.start + 4 * index) as u64, Ok(Substitute { code, way_back: Some(4), shared_name: None }))
        })
    };
    instructions.iter().enumerate().filter_map(finding).collect()
}

/// A register's number is in a field of four bits and a further one.
#[derive(Clone, Copy)]
struct Field {
    four: u32,
    one: u32,
}

const D: Field = Field { four: 12, one: 22 };
const N: Field = Field { four: 16, one: 7 };
const M: Field = Field { four: 0, one: 5 };

impl Field {
    /// `words` registers of single precision, from the one that the field names.
    fn span(self, instruction: u32, is_double: bool, words: u32) -> Registers {
        let (four, one) = (instruction >> self.four & 0xf, instruction >> self.one & 1);
        let first = if is_double { 2 * (one << 4 | four) } else { four << 1 | one };
        ((1 << words.min(32)) - 1) << first
    }

    fn register(self, instruction: u32, is_double: bool) -> Registers {
        self.span(instruction, is_double, 1 + u32::from(is_double))
    }
}

enum Operation {
    MultiplyAndAdd,
    Binary,
    SquareRoot,
    ChangePrecision,
}

fn is_double(instruction: u32) -> bool {
    instruction & 0x100 != 0
}

fn is_for_unit(instruction: u32) -> bool {
    instruction & 0x0c00_0e00 == 0x0c00_0a00 && instruction >> 28 != 0xf
}

fn operation(instruction: u32) -> Option<Operation> {
    (is_for_unit(instruction) && instruction & 0x0300_0010 == 0x0200_0000).then_some(())?;
    Some(match (instruction >> 20 & 0xb, instruction & 0x000f_00c0) {
        (0 | 1, _) => Operation::MultiplyAndAdd,
        (2 | 3 | 8, _) => Operation::Binary,
        (0xb, 0x0001_00c0) => Operation::SquareRoot,
        (0xb, 0x0007_00c0) => Operation::ChangePrecision,
        _ => return None,
    })
}

/// The operands of an instruction that can underflow.
fn operands_at_risk(instruction: u32) -> Registers {
    let [d, n, m] = [D, N, M].map(|field| field.register(instruction, is_double(instruction)));
    match operation(instruction) {
        Some(Operation::MultiplyAndAdd) => d | n | m,
        Some(Operation::Binary) => n | m,
        Some(Operation::ChangePrecision) if is_double(instruction) => m,
        _ => 0,
    }
}

fn written_by(instruction: u32) -> Registers {
    let is_double = is_double(instruction);
    match operation(instruction) {
        Some(Operation::ChangePrecision) => D.register(instruction, !is_double),
        Some(_) => D.register(instruction, is_double),
        None if !is_for_unit(instruction) => 0,
        // VMOV from two core registers, and from one.
        None if instruction & 0x03f0_0000 == 0x0040_0000 => M.span(instruction, is_double, 2),
        None if instruction & 0x03d0_0010 == 0x0200_0010 => N.register(instruction, is_double),
        // VLDR, and VLDM.
        None if instruction & 0x0330_0000 == 0x0110_0000 => D.register(instruction, is_double),
        None if instruction & 0x0210_0000 == 0x0010_0000 && instruction & 0x0180_0000 != 0 => {
            D.span(instruction, is_double, instruction & 0xff)
        }
        None => 0,
    }
}
