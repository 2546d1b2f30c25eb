//! `--fix-v4bx-interworking`: Armv4 has no `BX`, so the substitute runs one only for a Thumb address, which only a core
//! that has the instruction can be given.

use object::elf;

use super::{Finding, Substitute};
use crate::format::{Relocation, load32};

/// The assembler marks each `BX` with a relocation.
pub fn find(code: &[u8], relocations: impl Iterator<Item = Relocation>) -> Vec<Finding> {
    let finding = |relocation: Relocation| {
        let register = Some(load32(code, relocation.offset as usize).ok()? & 0xf).filter(|&register| register != 15)?;
        // tst r, #1; moveq pc, r; bx r
        let code = [0xe310_0001 | register << 16, 0x01a0_f000 | register, 0xe12f_ff10 | register]
            .map(u32::to_le_bytes)
            .concat();
        Some((
            relocation.offset,
            Ok(Substitute { code, way_back: None, shared_name: Some(format!("__bx_r{register}")) }),
        ))
    };
    relocations.filter(|relocation| relocation.kind == elf::R_ARM_V4BX).filter_map(finding).collect()
}
